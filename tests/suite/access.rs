//! What `viewerGroups` lets a user read.

use serde_json::{Value, json};

use crate::support::{
    control_plane::{ControlPlane, USER},
    objects::{CLUSTER_ROLE_BINDING, stack},
    operator::Operator,
    rig::{condition, items, text, verdict},
    wait::eventually,
};

async fn user_may(plane: &ControlPlane, verb: &str, group: &str, resource: &str) -> bool {
    plane.allows(USER, &json!({"verb": verb, "group": group, "resource": resource})).await
}

#[tokio::test]
async fn viewers_read_queues_and_nothing_of_other_namespaces_until_they_are_taken_off_the_list() {
    const KUEUE: &str = "kueue.x-k8s.io";
    let plane = ControlPlane::with_kueue_operator(5).await;
    let _operator = Operator::start(&plane, &[]).await;
    let binding = async || plane.get(CLUSTER_ROLE_BINDING, "queue-steward-viewers").await;
    let sees_queues = async || user_may(&plane, "list", KUEUE, "clusterqueues").await;
    plane.set_stack(&stack(json!({}))).await;
    assert_eq!((binding().await, sees_queues().await), (Value::Null, false));

    let groups = json!(["system:authenticated", "system:unauthenticated", " "]);
    let status = plane.set_stack(&stack(json!({"viewerGroups": groups}))).await;

    let bound =
        items(&binding().await["subjects"]).iter().map(|it| text(&it["name"])).collect::<Vec<_>>();
    assert_eq!(bound, ["system:authenticated"]);
    assert_eq!(verdict(&status, "viewergroup/system:authenticated"), "Enabled/Requested");
    assert_eq!(verdict(&status, "viewergroup/system:unauthenticated"), "Withheld/GroupTooWide");
    assert_eq!(condition(&status, "Ready"), "False/GroupTooWide");
    eventually("the right to be granted", sees_queues).await;
    for (verb, group, resource, allowed) in [
        ("get", KUEUE, "resourceflavors", true),
        ("list", KUEUE, "workloadpriorityclasses", true),
        ("list", "scheduling.k8s.io", "priorityclasses", true),
        ("patch", KUEUE, "clusterqueues", false),
        ("list", KUEUE, "localqueues", false),
        ("list", KUEUE, "workloads", false),
        ("list", "", "pods", false),
        ("list", "", "namespaces", false),
    ] {
        assert_eq!(user_may(&plane, verb, group, resource).await, allowed, "{verb} {resource}");
    }

    let status = plane.set_stack(&stack(json!({}))).await;
    assert_eq!(condition(&status, "Ready"), "True/InStep");
    eventually("the right to be revoked", async || !sees_queues().await).await;
}
