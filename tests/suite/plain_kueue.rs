//! The operator and the commands beside a Kueue that kueue-operator does not run, and the moves
//! between ways of installing.

use serde_json::{Value, json};

use crate::support::{
    control_plane::{ADMIN, ControlPlane, OPERATOR, USER, repository},
    crds,
    objects::{self, CLUSTER_QUEUE, FLAVOR, KUEUE, LOCAL_QUEUE, NAMESPACE, object, stack},
    operator::Operator,
    plain_kueue::{
        MANAGER, USUAL_FRAMEWORKS, by_helm, config_file, config_map, extension, extension_crd,
        manager,
    },
    rig::{find, quota},
    steward,
    wait::until,
};

const PREFIX: &str = "kueue-system/kueue";

async fn uids(plane: &ControlPlane) -> Vec<Value> {
    let mut uids = Vec::new();
    for kind in [FLAVOR, CLUSTER_QUEUE, LOCAL_QUEUE] {
        uids.extend(plane.list(kind).await.iter().map(|it| it["metadata"]["uid"].clone()));
    }
    uids
}

async fn wait_for_operators(plane: &ControlPlane, expected: Value) {
    let what = format!("the operators {expected}");
    plane.wait_for_status(&what, |status| status["operators"] == expected).await;
}

#[tokio::test]
async fn queues_outlive_the_moves_from_helm_to_kueue_operator_to_olm_v1() {
    let plane = ControlPlane::start().await;
    plane.install_steward().await;
    plane
        .apply_all(&[objects::managed_namespace("team"), objects::node("a", json!({"cpu": "4"}))])
        .await;
    plane.apply(&objects::deployment("default/unrelated", 1)).await;
    let operator = Operator::start(&plane, &[]).await;
    plane.apply(&stack(json!({"autoCreateQueues": true}))).await;
    plane.wait_for_condition("Ready", "False/KueueOperatorNotInstalled").await;

    plane.install_plain_kueue(PREFIX, "").await;
    plane.wait_for_decision("kueue/cluster", "Conflict/Drift").await;
    plane.apply(&config_map(PREFIX, &config_file("v1beta2", USUAL_FRAMEWORKS))).await;
    plane.wait_for_condition("KueueConfigured", "True/InStep").await;
    plane.wait_for_condition("Ready", "True/InStep").await;
    wait_for_operators(
        &plane,
        json!([{"name": "kueue", "version": "0.19.2", "namespace": "kueue-system"}]),
    )
    .await;
    let before = uids(&plane).await;
    assert_eq!(before.len(), 3);

    plane.install_olm().await;
    plane.install_kueue_operator(4).await;
    let advice = plane.wait_for_decision("kueue/cluster", "Conflict/MultipleKueues").await;
    operator.settled().await;
    assert!(plane.kueue().await.is_null(), "a second Kueue was started");
    // Left behind, it would refuse every pod.
    let webhooks = ("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration");
    let labels = json!({"metadata": {"labels": {"app.kubernetes.io/name": "kueue"}}});
    plane.apply(&object(webhooks, "kueue", labels)).await;
    plane.follow_advice(&advice);
    assert!(plane.get(webhooks, "kueue").await.is_null());
    let kueue = plane.wait_for(KUEUE, "cluster", |it| !it.is_null()).await;
    plane.wait_for_condition("Ready", "True/InStep").await;

    plane.remove_csv("kueue-operator.v1.4.0").await;
    plane.wait_for_condition("Ready", "False/KueueOperatorNotInstalled").await;
    plane.install_crds(&[extension_crd()]).await;
    plane.apply(&extension("kueue-operator", "1.4.1", "Succeeded")).await;
    wait_for_operators(
        &plane,
        json!([{"name": "kueue-operator", "version": "1.4.1", "namespace": "extensions"}]),
    )
    .await;
    plane.wait_for_condition("Ready", "True/InStep").await;

    assert_eq!(uids(&plane).await, before);
    assert_eq!(
        plane.kueue().await["metadata"]["resourceVersion"],
        kueue["metadata"]["resourceVersion"]
    );
    for request in plane.requests_by(OPERATOR) {
        let narrowed = match request.resource.as_str() {
            "configmaps" => ["kueue-manager-config", "cluster-autoscaler-status"]
                .iter()
                .any(|name| request.uri.contains(name)),
            // The guard's one-off lists keep nothing.
            "deployments" => request.verb == "list" || request.uri.contains("controller-manager"),
            _ => continue,
        };
        assert!(narrowed && ["list", "watch"].contains(&request.verb.as_str()), "{request:?}");
    }
}

#[tokio::test]
async fn explain_goes_by_kueues_own_selector_and_configuration() {
    let plane = ControlPlane::start().await;
    plane.install_crds(&crds::queue_kinds("v1beta2", &["Workload"])).await;
    plane.install_plain_kueue(PREFIX, "").await;
    let mut job = objects::running_job("team/job");
    job["spec"]["suspend"] = json!(true);
    plane.apply_all(&[objects::namespace("team"), job]).await;
    let explain = async |user: &str| {
        let kubeconfig = plane.kubeconfig(user);
        let args = ["explain", "job/job", "-n", "team", "-o", "json", "--kubeconfig"];
        steward::run(args.into_iter().chain(kubeconfig.to_str()), "").stdout
    };
    let configure = async |settings: &str| {
        plane.apply(&config_map(PREFIX, &config_file("v1beta2", settings))).await;
    };

    let said =
        until("discovery", async || explain(ADMIN).await, |it| it.contains("LocalQueue")).await;
    assert!(!said.contains("NamespaceNotManaged") && !said.contains("KueueUnavailable"), "{said}");

    let rules = json!([{"apiGroups": ["", "batch", "kueue.x-k8s.io"], "resources": ["namespaces", "jobs", "workloads", "localqueues"], "verbs": ["get", "list"]}]);
    plane.apply(&object(objects::CLUSTER_ROLE, "user", json!({"rules": rules}))).await;
    assert!(
        plane
            .shell("kubectl create rolebinding user -n team --clusterrole=user --user=user")
            .status
            .success()
    );
    let said = until(
        "the user's rights",
        async || explain(USER).await,
        |it| it.contains("LocalQueueMissing"),
    )
    .await;
    assert!(!said.contains("NamespaceNotManaged") && said.contains("Kueue's Deployment"), "{said}");

    configure("managedJobsNamespaceSelector: {matchLabels: {batch: 'on'}}").await;
    let said = explain(ADMIN).await;
    assert!(said.contains("managedJobsNamespaceSelector is batch=on"), "{said}");
    assert!(said.contains("kubectl patch namespace/team"), "{said}");
    plane.edit(NAMESPACE, "team", &json!({"metadata": {"labels": {"batch": "on"}}})).await;
    assert!(!explain(ADMIN).await.contains("NamespaceNotManaged"));

    configure("integrations: {frameworks: [pod]}").await;
    let said = explain(ADMIN).await;
    assert!(said.contains("FrameworkDisabled") && said.contains("plan -o kueue-config"), "{said}");

    plane.scale(MANAGER, 0).await;
    assert!(explain(ADMIN).await.contains("is scaled to zero"));
}

#[tokio::test]
async fn where_we_are_not_installed_plan_previews_the_recommended_stack_with_read_rights() {
    let plane = ControlPlane::start().await;
    plane.install_plain_kueue(PREFIX, "").await;
    plane.apply(&objects::node("a", json!({"cpu": "4"}))).await;
    let mut role = crds::read_objects(&repository().join("deploy/pipeline/role.yaml")).remove(0);
    let rules = role["rules"].as_array_mut().unwrap();
    rules.retain(|rule| rule["apiGroups"] != json!(["queue-steward.io"]));
    plane.apply(&role).await;
    let bind =
        "kubectl create clusterrolebinding a --clusterrole=queue-steward-planner --user=user";
    assert!(plane.shell(bind).status.success());
    let kubeconfig = plane.kubeconfig(USER);
    let plan = |flags: &str| {
        let words = ["plan", "--kubeconfig", kubeconfig.to_str().unwrap()];
        steward::run(words.into_iter().chain(flags.split_whitespace()), "")
    };

    let shown = until("the user's rights", async || plan(""), |it| it.code == Some(0)).await.stdout;

    let sample = std::fs::read_to_string(repository().join("deploy/samples/gpu-cluster.yaml"));
    assert!(shown.starts_with(&sample.unwrap()), "{shown}");
    let report = plan("-o json").json();
    assert_eq!(quota(find(&report["objects"], "kind", "ClusterQueue"), "cpu"), "4");
    assert!(report["notes"].to_string().contains("recommended stack"), "{report}");
    assert!(plan("-o kueue-config").stdout.contains("- deployment\n"));
    for flags in ["-o yaml", "--require-ready"] {
        let refused = plan(flags);
        assert!(refused.code == Some(1) && refused.stderr.contains("--recommended"), "{refused:?}");
    }
    assert!(plan("-o yaml --recommended").stdout.contains("kind: ClusterQueue"));
    assert_eq!(plane.writes_by(USER), []);

    plane.install_steward().await;
    plane.apply(&stack(json!({}))).await;
    assert!(!plane.plan(&[]).stdout.contains("create ClusterQueue"));
    assert!(plane.plan(&["--recommended"]).stdout.contains("create ClusterQueue default"));
}

fn print_config(objects: &[Value], flags: &str) -> steward::Outcome {
    let line = format!("plan -f - -o kueue-config {flags}");
    steward::run(line.split_whitespace(), json!(objects).to_string())
}

#[test]
fn kueue_config_prints_only_the_file_and_says_how_to_apply_it() {
    let kueue = by_helm(manager(PREFIX, ":v0.14.8"), "kueue", "0.14.8");
    let with = |text: &str| [kueue.clone(), config_map(PREFIX, text)];
    let file = config_file("v1beta1", "# ours\n");

    let first = print_config(&with(&file), "--recommended --check");
    let again = print_config(&with(&first.stdout), "--recommended --check");

    assert!(first.code == Some(2) && first.stdout.starts_with(&file), "{first:?}");
    assert!(first.stderr.contains("helm upgrade kueue "), "{first:?}");
    assert_eq!((again.code, &again.stdout), (Some(0), &first.stdout));
    assert!(!again.stderr.contains("helm"), "{again:?}");

    let asking = stack(json!({"frameworks": {"enable": ["RayService"]}}));
    let files = [&with(&file)[..], &[asking]].concat();
    let (now, later) = (print_config(&files, ""), print_config(&files, "--assume kueue=0.17"));
    assert!(now.stderr.contains("Left out: framework/RayService"), "{now:?}");
    assert!(!now.stdout.contains("rayservice") && later.stdout.contains("rayservice"), "{later:?}");
}

#[test]
fn kueue_config_prints_nothing_where_there_is_no_file_to_start_from() {
    let (asking, kueue) = (stack(json!({})), manager(PREFIX, ":v0.19.2"));
    let removed = stack(json!({"managementState": "Removed"}));
    let cases = [
        (vec![asking.clone()], "", "no other Kueue runs"),
        (vec![asking.clone()], "--assume kueue-operator=1.4.0", "from the Kueue resource"),
        (vec![asking.clone(), kueue.clone()], "", "kueue-manager-config does not exist"),
        (vec![asking, kueue.clone(), config_map(PREFIX, "a: [")], "", "is invalid"),
        (vec![removed, kueue], "", "Removed"),
    ];
    for (objects, flags, cause) in cases {
        let refused = print_config(&objects, flags);

        assert_eq!((refused.code, refused.stdout.as_str()), (Some(1), ""));
        assert!(refused.stderr.contains(cause), "{refused:?}");
    }
}
