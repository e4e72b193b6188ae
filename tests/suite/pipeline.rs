//! `plan --live` and `--require-ready` with the read-only role, and how short a plan is.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::{
    control_plane::{ControlPlane, Options, USER, has_dra, repository},
    crds,
    fleet::{MODEL, labelled},
    objects::{self, CLUSTER_ROLE_BINDING, KUEUE, STACK, node, object, stack},
    operator::Operator,
    proxy::{Fault, Proxy},
    rig::{find, mappings, names, quota, text},
    steward::{self, Outcome},
    wait::until,
};

/// kueue-operator 1.4 and one node, with the shipped role bound to [`USER`].
async fn cluster() -> ControlPlane {
    let plane = ControlPlane::with_kueue_operator(4).await;
    plane
        .apply(&labelled(node("a", json!({"cpu": "4", "nvidia.com/gpu": "8"})), MODEL, "T4"))
        .await;
    plane.apply_all(&crds::read_objects(&repository().join("deploy/pipeline/role.yaml"))).await;
    let of_rbac =
        |kind, name| json!({"apiGroup": "rbac.authorization.k8s.io", "kind": kind, "name": name});
    let binding = json!({
        "roleRef": of_rbac("ClusterRole", "queue-steward-planner"),
        "subjects": [of_rbac("User", USER)],
    });
    plane.apply(&object(CLUSTER_ROLE_BINDING, "planner", binding)).await;
    let first = async || plan_live(&plane, &[stack(json!({}))], &[]);
    until("the role to be in force", first, |outcome| outcome.code == Some(0)).await;
    plane
}

fn plan_live(plane: &ControlPlane, files: &[Value], args: &[&str]) -> Outcome {
    let kubeconfig = plane.kubeconfig(USER);
    let common = ["plan", "--live", "-f", "-", "--kubeconfig", kubeconfig.to_str().unwrap()];
    steward::run(common.iter().chain(args), json!(files).to_string())
}

#[tokio::test]
async fn files_are_laid_over_the_cluster_with_a_role_that_only_lists() {
    let plane = cluster().await;
    plane.install_crds(&crds::queues("v1beta2")).await;
    // It needs no nodes, so they are read only because the file's stack does.
    plane.apply(&stack(json!({}))).await;
    let files = [stack(json!({"autoCreateQueues": true})), node("b", json!({"cpu": "2"}))];

    let report = plan_live(&plane, &files, &["-o", "json"]).json();

    let queue = find(&report["objects"], "kind", "ClusterQueue");
    assert_eq!([quota(queue, "cpu"), quota(queue, "nvidia.com/gpu")], ["6", "8"]);
    assert_eq!(plane.writes_by(USER), []);
    let misspelt = plan_live(&plane, &[stack(json!({"autoCreateQueue": true}))], &[]);
    assert!(misspelt.code == Some(1) && misspelt.stderr.contains("unknown field"), "{misspelt:?}");

    if has_dra() {
        let asked = stack(json!({"dra": {"deviceClassMappings": [objects::gpu_memory_mapping()]}}));
        let files = [asked, objects::counters_gate(true)];
        let report = plan_live(&plane, &files, &["--require-ready", "-o", "json"]).json();
        let kueue = find(&report["objects"], "kind", "Kueue");
        assert_eq!(mappings(kueue), names("gpu.memory=gpu.example.com:memory"));
        assert!(report["notes"].to_string().contains("selectors"), "{report}");
    }
}

#[tokio::test]
async fn require_ready_fails_on_what_stays_unmet_and_not_on_a_kueue_that_starts() {
    let plane = cluster().await;
    let gate = |stack: Value| plan_live(&plane, &[stack], &["--require-ready", "--check"]);

    // There is no Kueue yet, and so no CRD for the queues.
    assert_eq!(gate(stack(json!({"autoCreateQueues": true}))).code, Some(2));
    let too_wide = gate(stack(json!({"autoCreateQueues": true, "adminGroups": [""]})));
    assert!(too_wide.code == Some(3) && too_wide.stderr.contains("GroupTooWide"), "{too_wide:?}");
    let removed = gate(stack(json!({"managementState": "Removed"})));
    assert!(removed.code == Some(3) && removed.stderr.contains("Removed"), "{removed:?}");
    let mut trainer = stack(json!({}));
    trainer["spec"]["components"]["trainer"] = json!({"managementState": "Managed"});
    let trainer = gate(trainer);
    assert!(trainer.code == Some(3) && trainer.stderr.contains("TrainerReady"), "{trainer:?}");

    let _operator = Operator::start(&plane, &[]).await;
    plane.set_stack(&stack(json!({}))).await;
    for (reason, code) in [("UnavailableReplicas", 0), ("MissingDependency", 3)] {
        let degraded = json!({"type": "Degraded", "status": "True", "reason": reason, "lastTransitionTime": "2025-01-01T00:00:00Z"});
        plane.set_status(KUEUE, "cluster", &json!({"conditions": [degraded]})).await;
        assert_eq!(gate(stack(json!({}))).code, Some(code), "{reason}");
    }
}

/// The subjects of the Warning events about the stack.
async fn warnings(plane: &ControlPlane) -> BTreeSet<String> {
    let events = plane.list(("events.k8s.io/v1", "Event")).await.into_iter();
    let ours = events.filter(|it| it["regarding"]["kind"] == STACK.1 && it["type"] == "Warning");
    ours.map(|it| text(&it["note"]).split(' ').next().unwrap().to_owned()).collect()
}

#[tokio::test]
async fn what_waits_for_kueue_to_start_warns_only_if_it_outlasts_that() {
    let plane = ControlPlane::with_olm(Options::default()).await;
    plane.install_silent_kueue_operator(4).await;
    let proxy = Proxy::start(&plane);
    // As while Kueue's webhooks do not answer yet.
    proxy.inject(Fault::Refuse(500), |call| call.is_write() && call.is_for("resourceflavors"));
    let _operator = Operator::start_with(&plane, &proxy.kubeconfig, &[]).await;

    plane
        .apply_all(&[node("a", json!({"cpu": "4"})), stack(json!({"autoCreateQueues": true}))])
        .await;
    plane.wait_for_decision("clusterqueue/default", "Withheld/DependencyMissing").await;
    plane.install_crds(&crds::queues("v1beta2")).await;
    plane.wait_for_decision("flavor/default-flavor", "Withheld/WriteFailed").await;
    assert_eq!(warnings(&plane).await, names(""));

    plane.report_kueue(&[("Available", "True")]).await;
    plane.wait_for_condition("KueueAvailable", "True/InStep").await;
    assert_eq!(warnings(&plane).await, names("flavor/default-flavor"));
}

#[tokio::test]
async fn an_unchanged_plan_is_short_changed_decisions_are_marked_and_only_trouble_warns() {
    let plane = cluster().await;
    plane.install_crds(&crds::queues("v1beta2")).await;
    let _operator = Operator::start(&plane, &[]).await;
    let current = stack(json!({"autoCreateQueues": true, "adminGroups": ["old"]}));
    plane.set_stack(&current).await;

    let short = plan_live(&plane, std::slice::from_ref(&current), &[]).stdout;
    assert!(short.lines().count() <= 5 && short.ends_with("No changes.\n"), "{short}");
    let full = plan_live(&plane, &[current], &["-v"]).stdout;
    assert!(full.contains("\n  framework/RayJob ") && full.contains("\n  Ready "), "{full}");
    assert_eq!(warnings(&plane).await, names(""));

    let frameworks = json!({"enable": ["RayJob", "JobSet"]});
    let edited = [stack(
        json!({"autoCreateQueues": true, "adminGroups": ["new"], "frameworks": frameworks}),
    )];
    let shown = plan_live(&plane, &edited, &[]).stdout;
    let marked = shown.lines().filter(|line| line.starts_with(['+', '-', '~']));
    let marked = marked.map(|line| Vec::from_iter(line.split_whitespace().take(3)).join(" "));
    assert_eq!(
        Vec::from_iter(marked),
        ["~ framework/RayJob Enabled", "+ admingroup/new Enabled", "- admingroup/old Enabled"]
    );
    let report = plan_live(&plane, &edited, &["-o", "json"]).json();
    let changed = find(&report["changedDecisions"], "subject", "framework/RayJob");
    assert_eq!(
        [&changed["before"]["reason"], &changed["after"]["reason"]],
        ["Default", "Requested"]
    );

    plane
        .set_stack(&stack(json!({"frameworks": {"enable": ["JaxJob"]}, "adminGroups": [""]})))
        .await;
    assert_eq!(warnings(&plane).await, names("admingroup/ framework/JaxJob"));
}
