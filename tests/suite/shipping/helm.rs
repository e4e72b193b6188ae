//! The chart, and the base in another namespace.

use std::{path::Path, process::Command};

use queue_steward::client::yaml;
use serde_json::{Value, json};

use super::{
    generate, only,
    permissions::{rights_in, rights_without_webhooks},
};
use crate::support::{
    control_plane::{ADMIN, ControlPlane, program, repository},
    objects::{self, CLUSTER_QUEUE, CLUSTER_ROLE, DEPLOYMENT, FLAVOR, LOCAL_QUEUE, STACK, stack},
    operator::Operator,
    plain_kueue::USUAL_FRAMEWORKS,
    process::{Scratch, free_port},
    records::{MadeUp, USAGE_RECORD},
    rig::{items, quota, text},
};

/// Whether it succeeded, and what it printed.
fn helm(home: &Scratch, kubeconfig: &Path, line: &str) -> (bool, String) {
    let mut helm = Command::new(program("helm"));
    helm.args(line.split(' ')).current_dir(repository()).env_clear();
    let output =
        helm.env("HOME", home.path("home")).env("KUBECONFIG", kubeconfig).output().unwrap();
    let printed = if output.status.success() {
        output.stdout
    } else {
        [output.stdout, output.stderr].concat()
    };
    (output.status.success(), String::from_utf8(printed).unwrap())
}

fn without_cluster(line: &str) -> (bool, String) {
    helm(&Scratch::create(), Path::new("/dev/null"), line)
}

fn rendered(flags: &str) -> Vec<Value> {
    let (done, text) =
        without_cluster(&format!("template any deploy/chart --kube-version=1.29.4-eks-1 {flags}"));
    assert!(done, "{text}");
    yaml::documents(&text).map(Result::unwrap).filter(|object| !object.is_null()).collect()
}

fn base_in(namespace: &str) -> Vec<Value> {
    let scratch = Scratch::create();
    scratch.write(
        "overlay/kustomization.yaml",
        format!("namespace: {namespace}\nresources: [../base]\n"),
    );
    std::os::unix::fs::symlink(repository().join("deploy/base"), scratch.path("base")).unwrap();
    generate::kustomize(&program("kubectl"), &scratch.path("overlay")).unwrap()
}

#[test]
fn the_chart_lints_and_refuses_a_misspelt_value() {
    let all = "--set webhooks.enabled=false,monitoring.enabled=true,kueue.configMapName=a";
    for flags in ["--strict", &format!("--strict {all}")] {
        let (done, text) = without_cluster(&format!("lint deploy/chart {flags}"));
        assert!(done, "{text}");
    }
    let (done, text) = without_cluster("lint deploy/chart --set webhook.enabled=true");
    assert!(!done && text.contains("webhook"), "{text}");
}

#[test]
fn without_webhooks_the_chart_grants_nothing_for_a_certificate() {
    let chart = rendered("-n chosen --set webhooks.enabled=false");

    let mut expected = rights_without_webhooks();
    expected.retain(|right| right.resource != "queuereviews");
    assert_eq!(rights_in(&chart), expected);
    assert!(!json!(chart).to_string().contains("webhook"));
}

#[test]
fn without_the_explainer_the_chart_has_only_the_operator() {
    let chart = rendered("-n chosen --set explainer.enabled=false");

    let [operator, explainer] = super::olm::programs(&chart);

    // The base has its Namespace too.
    assert_eq!((operator.len() + 1, explainer.len()), (super::base().len(), 0));
}

#[test]
fn each_alert_links_to_a_heading_of_the_manual() {
    let site = "https://example.com/blob/main/";
    let chart = rendered(&format!("--set monitoring.enabled=true,monitoring.sourceUrl={site}"));
    let groups = items(&only(&chart, "PrometheusRule")["spec"]["groups"]);

    for alert in groups.iter().flat_map(|group| items(&group["rules"])) {
        let link = text(&alert["annotations"]["runbook_url"]);
        let (page, heading) =
            link.strip_prefix(site).and_then(|path| path.split_once('#')).expect(&link);
        let page = std::fs::read_to_string(repository().join(page)).unwrap().to_lowercase();
        assert!(page.contains(&format!("## {heading}\n")), "{link}");
    }
}

#[test]
fn in_any_namespace_the_chart_is_the_base() {
    let content = |objects: Vec<Value>| {
        let mut objects: Vec<Value> =
            objects.into_iter().filter(|it| it["kind"] != "Namespace").collect();
        for object in &mut objects {
            let metadata = &mut object["metadata"];
            *metadata = json!([metadata["namespace"], metadata["name"]]);
            if let Some(Value::Array(rules)) = object.get_mut("rules") {
                rules.sort_by_key(Value::to_string);
            }
        }
        objects.sort_by_key(|object| format!("{}{}", object["kind"], object["metadata"]));
        objects
    };
    let base = base_in("chosen");
    assert_eq!(only(&base, "Namespace")["metadata"]["name"], "chosen");

    let (chart, base) = (content(rendered("-n chosen")), content(base));

    assert_eq!(chart.len(), base.len());
    chart.iter().zip(&base).for_each(|(chart, base)| assert_eq!(chart, base));
}

#[tokio::test]
async fn the_chart_installs_upgrades_and_uninstalls_and_the_queues_the_stack_and_the_records_stay()
{
    let plane = ControlPlane::start().await;
    plane.install_plain_kueue("batch/batch-kueue", USUAL_FRAMEWORKS).await;
    plane
        .apply_all(&[objects::managed_namespace("team"), objects::node("a", json!({"cpu": "4"}))])
        .await;
    let run = |line: &str| {
        let (done, text) =
            helm(&plane.scratch, &plane.kubeconfig(ADMIN), &format!("{line} -n chosen"));
        assert!(done, "{line}: {text}");
    };

    run("install steward deploy/chart --create-namespace");
    let token = plane.shell("kubectl create token queue-steward -n chosen").stdout;
    let mut config: Value =
        serde_json::from_slice(&std::fs::read(plane.kubeconfig(ADMIN)).unwrap()).unwrap();
    config["users"][0]["user"]["token"] = String::from_utf8(token).unwrap().trim().into();
    config["contexts"][0]["context"]["namespace"] = "chosen".into();
    let kubeconfig = plane.scratch.write("kubeconfig-chart", config.to_string());
    assert!(plane.shell("kubectl wait --for=condition=Established crd --all").status.success());
    let bind = format!("--webhook-bind=127.0.0.1:{}", free_port());
    let flags = ["--leader-elect", &bind, "--webhook-cert-secret=queue-steward-webhook-tls"];
    let mut operator = Operator::start_with(&plane, &kubeconfig, &flags).await;
    let webhook = ("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration");
    let trusted = plane.get(webhook, "queue-steward").await;
    assert!(trusted["webhooks"][0]["clientConfig"]["caBundle"].is_string(), "{trusted}");
    plane.apply(&stack(json!({"autoCreateQueues": true}))).await;
    let advice = plane.wait_for_decision("kueue/cluster", "Withheld/ReadFailed").await;

    run(&format!("upgrade steward deploy/chart {}", &advice[advice.find("--set").unwrap()..]));
    plane.wait_for_condition("Ready", "True/InStep").await;
    assert_eq!(quota(&plane.get(CLUSTER_QUEUE, "default").await, "cpu"), "4");

    assert_eq!(plane.get(webhook, "queue-steward").await["webhooks"], trusted["webhooks"]);
    assert_eq!(operator.process.log().matches("validatingwebhookconfigurations").count(), 1);

    operator.process.terminate().await;
    plane.apply(&MadeUp::on("2026-03-01").object()).await;
    run("uninstall steward");
    for (kind, name) in [
        (webhook, "queue-steward"),
        (CLUSTER_ROLE, "queue-steward"),
        (DEPLOYMENT, "chosen/queue-steward"),
    ] {
        assert!(plane.get(kind, name).await.is_null(), "{kind:?} is left");
    }
    for (kind, name) in [
        (STACK, "default"),
        (USAGE_RECORD, "2026-03-01"),
        (CLUSTER_QUEUE, "default"),
        (FLAVOR, "default-flavor"),
        (LOCAL_QUEUE, "team/default"),
    ] {
        assert!(!plane.get(kind, name).await.is_null(), "{kind:?} has gone");
    }
    run("install steward deploy/chart");
}
