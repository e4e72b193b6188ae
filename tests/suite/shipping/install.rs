//! Both ways to install, on a real API server. OLM and a kubelet do not run here.

use std::process::Command;

use serde_json::{Value, json};

use super::{alerts, base, built, bundle, csv, files_in, only, programs, texts};
use crate::support::{
    control_plane::{ADMIN, ControlPlane, OPERATOR, program, repository},
    crds, fleet,
    objects::object,
    operator::Operator,
    process::{Process, free_port},
    records,
    rig::{find, items, text},
    steward,
    wait::eventually,
};

fn named<'a>(kind: &str, name: &Value) -> &'a Value {
    let found = base().iter().find(|it| it["kind"] == kind && it["metadata"]["name"] == *name);
    found.unwrap_or_else(|| panic!("the base has no {kind} {name}"))
}

fn template() -> &'static Value {
    &only(base(), "Deployment")["spec"]["template"]
}

fn container() -> &'static Value {
    &template()["spec"]["containers"][0]
}

fn flag(name: &str) -> String {
    let args = texts(&container()["args"]);
    args.iter().find_map(|arg| arg.strip_prefix(&format!("--{name}="))).expect(name).to_owned()
}

fn selects(selector: &Value, object: &Value) -> bool {
    let labels = &object["metadata"]["labels"];
    selector.as_object().unwrap().iter().all(|(key, value)| labels[key] == *value)
}

fn alerts() -> Vec<Value> {
    alerts::of_group("queue-steward")
}

#[test]
fn each_webhook_reaches_the_port_that_the_binary_serves() {
    let webhooks: Vec<_> = base().iter().flat_map(|object| items(&object["webhooks"])).collect();
    assert!(!webhooks.is_empty());
    for webhook in webhooks {
        let called = &webhook["clientConfig"]["service"];
        let service = &named("Service", &called["name"])["spec"];

        assert!(selects(&service["selector"], template()));
        assert_eq!(service["ports"][0]["port"], called["port"]);
        assert_eq!(flag("webhook-bind"), format!("0.0.0.0:{}", service["ports"][0]["targetPort"]));
    }
}

#[test]
fn probes_and_scrapes_reach_the_port_that_the_binary_serves() {
    let monitoring = built("deploy/monitoring");
    let monitor = &only(&monitoring, "ServiceMonitor")["spec"];
    let scraped = base().iter().filter(|it| selects(&monitor["selector"]["matchLabels"], it));
    let scraped: Vec<_> = scraped.cloned().collect();
    let service = only(&scraped, "Service");
    let port = find(&service["spec"]["ports"], "name", &text(&monitor["endpoints"][0]["port"]));

    assert!(selects(&service["spec"]["selector"], template()));
    assert_eq!(flag("http-bind"), format!("0.0.0.0:{}", port["targetPort"]));
    for probe in ["livenessProbe", "readinessProbe"] {
        let name = text(&container()[probe]["httpGet"]["port"]);
        assert_eq!(find(&container()["ports"], "name", &name)["containerPort"], port["targetPort"]);
    }
    let job = format!("up{{job={}}}", service["metadata"]["name"]);
    assert!(text(&find(&json!(alerts()), "alert", "QueueStewardDown")["expr"]).contains(&job));
}

#[test]
fn the_explainer_has_its_own_pods_services_and_account_and_only_its_own_kind_fails_closed() {
    let explainer = &programs()[1];
    let own = &only(explainer, "Deployment")["spec"]["template"];

    for (objects, selected, other) in [(base(), template(), own), (explainer, own, template())] {
        for service in objects.iter().filter(|object| object["kind"] == "Service") {
            let selector = &service["spec"]["selector"];
            assert!(selects(selector, selected) && !selects(selector, other), "{service}");
        }
    }
    assert_eq!(
        own["spec"]["serviceAccountName"],
        only(explainer, "ServiceAccount")["metadata"]["name"]
    );
    let webhooks = explainer.iter().flat_map(|object| items(&object["webhooks"]));
    let closed = webhooks
        .filter(|webhook| webhook["failurePolicy"] != "Ignore" || webhook["timeoutSeconds"] != 2);
    let guarded = Vec::from_iter(
        closed
            .flat_map(|webhook| items(&webhook["rules"]))
            .flat_map(|rule| texts(&rule["resources"])),
    );
    assert_eq!(guarded, ["queuereviews"]);
}

#[test]
fn two_replicas_with_a_read_only_root_survive_a_drain() {
    let budget = &only(base(), "PodDisruptionBudget")["spec"];

    assert_eq!(only(base(), "Deployment")["spec"]["replicas"], 2);
    assert!(selects(&budget["selector"]["matchLabels"], template()));
    assert_eq!(budget["maxUnavailable"], 1);
    assert_eq!(container()["securityContext"]["readOnlyRootFilesystem"], true);
    assert!(!template().to_string().contains("runAsUser"), "OpenShift would refuse the pod");
}

#[tokio::test]
async fn the_base_installs_and_its_operator_exposes_what_the_alerts_read() {
    let plane = ControlPlane::start().await;
    let stand_in = |kind| crds::open("monitoring.coreos.com", kind, "Namespaced", &["v1"]);
    plane.install_crds(&["ServiceMonitor", "PrometheusRule"].map(stand_in)).await;

    for directory in ["deploy/base", "deploy/monitoring"] {
        let mut kubectl = Command::new(program("kubectl"));
        kubectl.args(["apply", "--validate=strict", "--warnings-as-errors", "-k", directory]);
        kubectl.arg("--cache-dir").arg(plane.scratch.path("kubectl"));
        let output = kubectl
            .current_dir(repository())
            .env("KUBECONFIG", plane.kubeconfig(ADMIN))
            .output()
            .unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }

    for (name, objects) in ["operator", "explainer"].into_iter().zip(programs()) {
        let template = &only(objects, "Deployment")["spec"]["template"];
        assert_restricted_but_admitted(&plane, &format!("queue-steward/{name}"), template).await;
    }
    plane.install_crds(&[only(base(), "CustomResourceDefinition").clone()]).await;
    for sample in files_in("deploy/samples") {
        let stack = crds::read_objects(&sample).remove(0);
        let accepted = plane.try_apply_as("admin", "&dryRun=All", &stack).await;
        assert_eq!(accepted.unwrap()["spec"], stack["spec"], "{sample:?}");
    }

    plane.install_olm().await;
    plane.install_kueue_operator(4).await;
    plane.install_crds(&[fleet::kueue_crds("v1beta2"), records::crds()].concat()).await;
    plane.apply(&fleet::node("a", "", 0)).await;
    let operator = start_as_deployed(&plane).await;
    // A metric is exposed only once it has a series, which takes quota and a team with a budget.
    let mut settings = json!({"sharing": fleet::sharing(&[("vision", "50%")])});
    settings["sharing"]["teams"][0]["budgets"] =
        json!([{"resource": "cpu", "hours": 1, "per": "Day"}]);
    plane.apply(&fleet::stack(settings.clone())).await;
    plane.wait_for_condition("Ready", "True/InStep").await;
    settings["managementState"] = "Unmanaged".into();
    settings["frameworks"] = json!({"enable": ["MPIJob"]});
    plane.set_stack(&fleet::stack(settings)).await;
    operator.settled().await;

    for probe in ["livenessProbe", "readinessProbe"] {
        assert!(operator.get(&text(&container()[probe]["httpGet"]["path"])).is_some(), "{probe}");
    }
    let lease = plane.get(("coordination.k8s.io/v1", "Lease"), "queue-steward/queue-steward").await;
    assert!(lease["spec"]["holderIdentity"].is_string(), "two replicas need --leader-elect");
    assert_eq!(operator.metric("webhook_certificate_failing"), Some(0.0));
    let metrics = operator.get("/metrics").unwrap();
    alerts::assert_fit("queue-steward", &metrics, "metrics.md");
}

#[tokio::test]
async fn the_bundle_installs_in_any_namespace_and_its_role_stays_there() {
    let plane = ControlPlane::start().await;
    let olm = |kind: &str, version| {
        let stand_in = || crds::open("operators.coreos.com", kind, "Namespaced", &[version]);
        crds::real_or(&format!("olm/{}s", kind.to_lowercase()), stand_in)
    };
    let kinds = ["ClusterServiceVersion", "CatalogSource", "Subscription"];
    plane.install_crds(&kinds.map(|kind| olm(kind, "v1alpha1"))).await;
    plane.install_crds(&[olm("OperatorGroup", "v1")]).await;
    plane.apply_all(&crds::read_objects(&repository().join("deploy/olm/subscription.yaml"))).await;
    let mut chosen = only(base(), "Namespace").clone();
    chosen["metadata"]["name"] = json!("chosen");
    plane.apply(&chosen).await;

    for mut manifest in bundle() {
        if manifest["kind"] == "CustomResourceDefinition" {
            plane.install_crds(&[manifest]).await;
        } else {
            if manifest["kind"] != "ClusterRole" {
                manifest["metadata"]["namespace"] = json!("chosen");
            }
            plane.apply(&manifest).await;
        }
    }

    let csv = csv();
    let spec = &csv["spec"]["install"]["spec"]["deployments"][0]["spec"];
    plane.apply(&object(("apps/v1", "Deployment"), "chosen/ours", json!({"spec": spec}))).await;
    assert_restricted_but_admitted(&plane, "chosen/replica", &spec["template"]).await;
    let args = texts(&spec["template"]["spec"]["containers"][0]["args"]);
    let certificate = Vec::from_iter(args.iter().filter(|arg| arg.starts_with("--webhook-cert")));
    assert_eq!(certificate, ["--webhook-cert-dir=/tmp/k8s-webhook-server/serving-certs"], "OLM's");

    let examples = text(&csv["metadata"]["annotations"]["alm-examples"]);
    let examples: Vec<Value> = serde_json::from_str(&examples).unwrap();
    assert_eq!(plane.apply(&examples[0]).await["spec"], examples[0]["spec"]);

    let account = text(&spec["template"]["spec"]["serviceAccountName"]);
    let may_create_leases = async |namespace: &str| {
        let creating = json!({
            "verb": "create", "group": "coordination.k8s.io", "resource": "leases",
            "namespace": namespace,
        });
        plane.allows(&format!("system:serviceaccount:chosen:{account}"), &creating).await
    };
    eventually("the bundle's Role to apply", async || may_create_leases("chosen").await).await;
    assert!(!may_create_leases("default").await);
}

async fn assert_restricted_but_admitted(plane: &ControlPlane, name: &str, template: &Value) {
    let pod = object(("v1", "Pod"), name, template.clone());
    let mut lax = pod.clone();
    lax["spec"]["securityContext"] = json!({});

    let refusal = plane.try_apply(&lax).await.unwrap_err().to_string();

    assert!(refusal.contains("restricted"), "{refusal}");
    plane.apply(&pod).await;
}

/// The Deployment's own arguments, but on loopback.
async fn start_as_deployed(plane: &ControlPlane) -> Operator {
    let http_port = free_port();
    let args = texts(&container()["args"]).into_iter().map(|arg| match arg.split_once('=') {
        Some((name @ "--http-bind", _)) => format!("{name}=127.0.0.1:{http_port}"),
        Some((name @ "--webhook-bind", _)) => format!("{name}=127.0.0.1:{}", free_port()),
        _ => arg,
    });
    let mut command = steward::command();
    command.args(args).arg("--settle=100ms").env("KUBECONFIG", plane.kubeconfig(OPERATOR));
    let process = Process::start(&mut command, &plane.scratch.path("operator.log"));
    let mut operator = Operator { process, http_port };
    eventually("the operator to lead", async || {
        operator.process.assert_running();
        operator.metric("leader") == Some(1.0)
    })
    .await;
    operator
}
