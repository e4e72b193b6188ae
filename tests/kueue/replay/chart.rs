//! queue-steward as its chart installs it.

use std::process::Command;

use serde_json::{Value, json};

use crate::{
    cluster::Cluster,
    support::{
        control_plane::{ADMIN, program, repository},
        crds,
        notebooks::webhook_configurations,
        objects::{DEPLOYMENT, running_job},
        operator::Operator,
        process::free_port,
        requests::{kind_of, name_of},
        rig::{items, text},
        wait::eventually,
    },
};

const NAMESPACE: &str = "steward";

/// Puts the chart's installation in the place of the cluster's own. No pod can run here, so the
/// binary runs beside the API server, with the account and the arguments of the chart's Deployment.
pub async fn install(cluster: &mut Cluster) {
    cluster.stop_steward().await;
    let rights = crds::read_objects(&repository().join("deploy/base/rbac.yaml"));
    for object in rights.iter().chain(&webhook_configurations()) {
        cluster.delete(kind_of(object), &name_of(object)).await;
    }
    cluster.remove_crd("datasciencestacks.queue-steward.io").await;

    let mut helm = Command::new(program("helm"));
    helm.args(["install", "steward", "deploy/chart", "--create-namespace", "-n", NAMESPACE]);
    // Its pods would take room on the trace's nodes.
    helm.arg("--set=replicas=0,explainer.enabled=false").current_dir(repository()).env_clear();
    helm.env("HOME", cluster.scratch.path("home")).env("KUBECONFIG", cluster.kubeconfig(ADMIN));
    let installed = helm.output().unwrap();
    assert!(installed.status.success(), "{installed:?}");
    let port = free_port();
    point_webhooks_at_loopback(cluster, port).await;
    assert!(cluster.shell("kubectl wait --for=condition=Established crd --all").status.success());

    let deployment = cluster.get(DEPLOYMENT, &format!("{NAMESPACE}/queue-steward")).await;
    let pod = &deployment["spec"]["template"]["spec"];
    let kubeconfig = kubeconfig_of(cluster, &text(&pod["serviceAccountName"]));
    let kubeconfig = cluster.scratch.write("kubeconfig-chart", kubeconfig.to_string());
    let mut args = Vec::from_iter(items(&pod["containers"][0]["args"]).iter().map(text));
    args.retain(|arg| arg != "run" && !arg.contains("-bind="));
    args.push(format!("--webhook-bind=127.0.0.1:{port}"));
    let args = Vec::from_iter(args.iter().map(String::as_str));
    cluster.steward = Operator::start_with(cluster, &kubeconfig, &args).await;
    let probe = running_job("default/probe");
    let warned = async || !cluster.dry_run(&probe).await.warnings.is_empty();
    eventually("the chart's webhooks to answer", warned).await;
}

async fn point_webhooks_at_loopback(cluster: &Cluster, port: u16) {
    for shipped in webhook_configurations() {
        let (kind, name) = (kind_of(&shipped), name_of(&shipped));
        let installed = cluster.get(kind, &name).await;
        let patch = items(&installed["webhooks"]).iter().enumerate().map(|(index, webhook)| {
            let url = format!("https://127.0.0.1:{port}{}", text(&webhook["clientConfig"]["service"]["path"]));
            json!({"op": "replace", "path": format!("/webhooks/{index}/clientConfig"), "value": {"url": url}})
        });
        cluster.edit(kind, &name, &patch.collect()).await;
    }
}

fn kubeconfig_of(cluster: &Cluster, account: &str) -> Value {
    let line = format!("kubectl create token {account} -n {NAMESPACE} --duration=12h");
    let token = String::from_utf8(cluster.shell(&line).stdout).unwrap();
    let mut config: Value =
        serde_json::from_slice(&std::fs::read(cluster.kubeconfig(ADMIN)).unwrap()).unwrap();
    config["users"][0]["user"]["token"] = token.trim().into();
    config["contexts"][0]["context"]["namespace"] = NAMESPACE.into();
    config
}
