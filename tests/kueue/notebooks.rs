//! A change to a notebook gets a warning exactly when Kueue refuses it on the StatefulSet.

use queue_steward::kueue::names::{PRIORITY_CLASS_LABEL, QUEUE_NAME_LABEL};
use serde_json::{Value, json};

use crate::{
    cluster::{
        Cluster, STATEFUL_SET,
        objects::{Build, node, stateful_set},
    },
    support::{
        notebooks::{NOTEBOOK, hardware_profile_crd, notebook_crd},
        objects::{managed_namespace, object},
    },
};

/// Each as a merge patch that fits a Notebook and its StatefulSet alike, and whether Kueue refuses it.
fn changes(container: &Value) -> Vec<(&'static str, Value, bool)> {
    let pod = |patch| json!({}).with_pod_spec(patch);
    let main = |patch| pod(json!({"containers": [container.clone().with(patch)]}));
    let zone = json!({"matchExpressions": [{"key": "zone", "operator": "Exists"}]});
    let affinity =
        json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [zone]}});
    let spread =
        json!({"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "ScheduleAnyway"});
    let claim = json!({"name": "gpu", "resourceClaimTemplateName": "gpu"});
    let cpu = |requests, limits| json!({"resources": {"requests": {"cpu": requests}, "limits": {"cpu": limits}}});
    vec![
        ("image", main(json!({"image": "newer"})), false),
        ("limits", main(cpu("1", "2")), false),
        ("requests", main(cpu("2", "2")), true),
        ("ports", main(json!({"ports": [{"containerPort": 8888}]})), true),
        ("node selector", pod(json!({"nodeSelector": {"zone": "a"}})), true),
        ("tolerations", pod(json!({"tolerations": [{"operator": "Exists"}]})), true),
        ("affinity", pod(json!({"affinity": {"nodeAffinity": affinity}})), true),
        ("topology spread", pod(json!({"topologySpreadConstraints": [spread]})), true),
        ("resource claims", pod(json!({"resourceClaims": [claim]})), true),
        ("runtime class", pod(json!({"runtimeClassName": "sandbox"})), true),
        ("another queue", json!({}).in_queue("other"), true),
        (
            "removing the queue default",
            json!({"metadata": {"labels": {QUEUE_NAME_LABEL: null}}}),
            false,
        ),
    ]
}

#[tokio::test]
#[ignore = "needs Kueue"]
async fn a_change_to_a_running_notebook_is_warned_of_exactly_when_kueue_refuses_it() {
    let cluster = Cluster::start().await;
    cluster.install_crds(&[notebook_crd(), hardware_profile_crd()]).await;
    cluster.apply_all(&[managed_namespace("team"), node("cpu", json!({}))]).await;
    cluster.configure(json!({"autoCreateQueues": true})).await;
    for (name, value) in [("low", 1), ("high", 2)] {
        cluster
            .apply(&object(cluster.kind("WorkloadPriorityClass"), name, json!({"value": value})))
            .await;
    }
    cluster.at_rest().await;

    let mut seen = Vec::new();
    let mut expected = Vec::new();
    for (name, labels) in [
        ("team/labelled", json!({QUEUE_NAME_LABEL: "default", PRIORITY_CLASS_LABEL: "low"})),
        ("team/unlabelled", json!({PRIORITY_CLASS_LABEL: "low"})),
    ] {
        // The notebook controller's part: a StatefulSet with the Notebook's labels and pod.
        let metadata = json!({"metadata": {"labels": labels}});
        let set = stateful_set(name, json!({"cpu": "1"})).with(metadata.clone());
        let pod = &set["spec"]["template"]["spec"];
        cluster.submit(&object(NOTEBOOK, name, metadata).with_pod_spec(pod.clone())).await;
        cluster.submit(&set).await;
        cluster.wait_for(STATEFUL_SET, name, |now| now["status"]["readyReplicas"] == 1).await;

        let mut changes = changes(&pod["containers"][0]);
        let priority = json!({}).labelled(PRIORITY_CLASS_LABEL, "high");
        changes.push(("another priority class", priority, cluster.supplied.minor < 15));
        for (change, patch, refused) in changes {
            let kueue = cluster.dry_run_edit(STATEFUL_SET, name, &patch).await;
            let ours = cluster.dry_run_edit(NOTEBOOK, name, &patch).await;
            assert!(ours.accepted, "{change}: {ours:?}");
            let by_kueue = kueue.object["message"]
                .as_str()
                .is_some_and(|why| why.contains("vstatefulset.kb.io"));
            assert_eq!(kueue.accepted, !by_kueue, "{change}: {kueue:?}");
            let warned = ours.warnings.iter().any(|warning| warning.contains("delete statefulset"));
            seen.push(format!("{name}, {change}: refused {by_kueue}, warned {warned}"));
            expected.push(format!("{name}, {change}: refused {refused}, warned {refused}"));
        }
    }

    seen.retain(|line| !expected.contains(line));
    assert!(seen.is_empty(), "{seen:#?}");
}
