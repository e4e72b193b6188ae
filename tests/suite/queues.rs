//! Queues, quota, namespaces and access.

use serde_json::{Value, json};

use crate::support::{
    control_plane::{ControlPlane, OPERATOR},
    crds,
    fleet::{MODEL, labelled},
    objects::{
        self, CLUSTER_QUEUE, CLUSTER_ROLE, CLUSTER_ROLE_BINDING, DEPLOYMENT, FLAVOR, LOCAL_QUEUE,
        NAMESPACE, WORKLOAD, managed_namespace, node, object, stack,
    },
    operator::Operator,
    requests::name_of,
    rig::{condition, items, message, quota, text, verdict},
    wait::eventually,
};

fn with_queues() -> Value {
    stack(json!({"autoCreateQueues": true}))
}

fn exists(object: &Value) -> bool {
    !object.is_null()
}

#[tokio::test]
async fn queues_follow_the_cluster_and_stay_the_same_objects_from_v1beta1_to_v1beta2() {
    let plane = ControlPlane::with_kueue_operator(2).await;
    let operator = Operator::start(&plane, &[]).await;
    plane
        .apply_all(&[
            node("a", json!({"cpu": "7500m", "memory": "30Gi"})),
            managed_namespace("team"),
        ])
        .await;
    assert_eq!(
        condition(&plane.set_stack(&with_queues()).await, "QueuesReady"),
        "False/DependencyMissing"
    );
    assert!(exists(&plane.kueue().await));

    plane.install_crds(&crds::queues("v1beta1")).await;
    plane.wait_for_condition("QueuesReady", "True/InStep").await;
    plane
        .apply(&labelled(node("b", json!({"cpu": "500m", "nvidia.com/gpu": "4"})), MODEL, "T4"))
        .await;
    let old = "kueue.x-k8s.io/v1beta1";
    let queue = plane
        .wait_for((old, CLUSTER_QUEUE.1), "default", |queue| quota(queue, "nvidia.com/gpu") == "4")
        .await;
    assert_eq!(quota(&queue, "cpu"), "8");
    assert_eq!(
        queue["spec"]["namespaceSelector"],
        json!({"matchLabels": {"kueue.openshift.io/managed": "true"}})
    );
    operator.settled().await;
    let of_queues = |plane: &ControlPlane| {
        let writes = plane
            .writes_by(OPERATOR)
            .into_iter()
            .filter(|write| write.uri.contains("kueue.x-k8s.io"));
        writes.map(|write| write.resource).collect::<Vec<_>>()
    };
    assert_eq!(
        of_queues(&plane),
        ["resourceflavors", "clusterqueues", "localqueues", "resourceflavors", "clusterqueues"]
    );

    let identities = async |version: &str| {
        let mut all = Vec::new();
        for kind in [FLAVOR.1, CLUSTER_QUEUE.1, LOCAL_QUEUE.1] {
            let objects = plane.list((version, kind)).await;
            assert!(objects.iter().all(|object| object["metadata"]["ownerReferences"].is_null()));
            all.extend(
                objects.iter().map(|object| (name_of(object), text(&object["metadata"]["uid"]))),
            );
        }
        all
    };
    let before = identities(old).await;
    plane.install_kueue_operator(3).await;
    plane.install_crds(&crds::queues("v1beta2")).await;
    eventually("a watch on v1beta2", async || {
        plane
            .requests_by(OPERATOR)
            .iter()
            .any(|request| request.verb == "watch" && request.uri.contains("v1beta2/clusterqueues"))
    })
    .await;
    plane.apply(&node("c", json!({"cpu": "2"}))).await;
    plane.wait_for(CLUSTER_QUEUE, "default", |queue| quota(queue, "cpu") == "10").await;
    operator.settled().await;
    assert_eq!((before.len(), identities(CLUSTER_QUEUE.0).await), (4, before));
    assert_eq!(of_queues(&plane).len(), 6);
    assert!(
        plane.writes_by(OPERATOR).iter().any(|write| write.uri.contains("v1beta2/clusterqueues"))
    );
}

#[tokio::test]
async fn queues_of_others_and_edited_quota_are_left_until_they_are_handed_over() {
    let plane = ControlPlane::with_kueue_operator(5).await;
    plane.install_crds(&crds::queues("v1beta2")).await;
    let mut gpu_node = node("a", json!({"cpu": "8", "memory": "8Gi", "nvidia.com/gpu": "2"}));
    gpu_node["spec"]["taints"] = json!([{"key": "nvidia.com/gpu", "effect": "NoSchedule"}]);
    plane.apply_all(&[gpu_node, managed_namespace("team")]).await;
    let mut theirs = Vec::new();
    for object in [
        objects::cluster_queue("default", &[("cpu", "1"), ("memory", "1Gi")]),
        object(FLAVOR, "nvidia-gpu-flavor", json!({"spec": {}})),
        object(LOCAL_QUEUE, "team/default", json!({"spec": {"clusterQueue": "default"}})),
    ] {
        theirs.push(plane.try_create_as("opendatahub", &object).await.unwrap());
    }
    let operator = Operator::start(&plane, &[]).await;

    let status = plane.set_stack(&with_queues()).await;
    assert_eq!(plane.get(CLUSTER_QUEUE, "default").await, theirs[0]);
    assert_eq!(verdict(&status, "clusterqueue/default"), "Conflict/OwnedByOther");
    assert_eq!(verdict(&status, "quota/nvidia.com/gpu"), "Withheld/NotCovered");

    plane.follow_advice(&message(&status, "clusterqueue/default"));
    let advice = plane.wait_for_decision("flavor/nvidia-gpu-flavor", "Conflict/OwnedByOther").await;
    let adopted = plane.get(CLUSTER_QUEUE, "default").await;
    assert_eq!([quota(&adopted, "cpu"), quota(&adopted, "nvidia.com/gpu")], ["8", "2"]);
    assert_eq!(
        (&adopted["metadata"]["uid"], &adopted["spec"]["namespaceSelector"]),
        (&theirs[0]["metadata"]["uid"], &json!({}))
    );
    assert_eq!(
        [
            plane.get(FLAVOR, "nvidia-gpu-flavor").await,
            plane.get(LOCAL_QUEUE, "team/default").await
        ],
        theirs[1..]
    );
    plane.follow_advice(&advice);
    plane
        .wait_for(FLAVOR, "nvidia-gpu-flavor", |flavor| {
            flavor["spec"]["tolerations"][0]["key"] == "nvidia.com/gpu"
        })
        .await;
    plane.follow_advice(&message(&status, "localqueue/team/default"));
    plane
        .wait_for(LOCAL_QUEUE, "team/default", |queue| {
            queue["metadata"]["labels"]["app.kubernetes.io/managed-by"] == "queue-steward"
        })
        .await;

    let cpu = "/spec/resourceGroups/0/flavors/0/resources/0/nominalQuota";
    let edited = plane
        .edit(CLUSTER_QUEUE, "default", &json!([{"op": "replace", "path": cpu, "value": "3"}]))
        .await;
    plane.apply(&node("b", json!({"cpu": "8", "amd.com/gpu": "1"}))).await;
    plane.wait_for_decision("quota/amd.com/gpu", "Withheld/NotCovered").await;
    assert_eq!(plane.get(CLUSTER_QUEUE, "default").await, edited);
    plane.follow_advice(
        &plane.wait_for_decision("clusterqueue/default", "Conflict/OwnedByOther").await,
    );
    plane.wait_for(CLUSTER_QUEUE, "default", |queue| quota(queue, "cpu") == "16").await;

    let renamed = stack(json!({"autoCreateQueues": true, "defaultClusterQueueName": "shared"}));
    let steps = message(&plane.set_stack(&renamed).await, "clusterqueue/shared");
    for command in steps.split('`').filter(|part| part.starts_with("kubectl")) {
        plane.follow_advice(command);
    }
    plane
        .wait_for(LOCAL_QUEUE, "team/default", |queue| queue["spec"]["clusterQueue"] == "shared")
        .await;
    assert_eq!(operator.metric("errors_total{operation=\"write\"}"), Some(0.0));
}

#[tokio::test]
async fn namespaces_opt_in_and_out_and_one_that_fails_holds_up_no_other() {
    let plane = ControlPlane::with_kueue_operator(5).await;
    plane
        .install_crds(&crds::queue_kinds(
            "v1beta2",
            &["ResourceFlavor", "ClusterQueue", "LocalQueue", "Workload"],
        ))
        .await;
    plane.apply(&node("a", json!({"cpu": "4"}))).await;
    let older =
        object(NAMESPACE, "older", json!({"metadata": {"labels": {"kueue-managed": "true"}}}));
    let many: Vec<Value> =
        (0..12).map(|index| managed_namespace(&format!("team-{index}"))).collect();
    plane.apply_all(&many).await;
    plane
        .apply_all(&[
            older,
            objects::namespace("plain"),
            managed_namespace("leaving"),
            managed_namespace("a-full"),
        ])
        .await;
    plane.apply_all(&[managed_namespace("serving"), objects::deployment("serving/web", 1)]).await;
    plane.delete(NAMESPACE, "leaving").await;
    let limit = json!({"count/localqueues.kueue.x-k8s.io": "0"});
    let limit = json!({"spec": {"hard": limit}, "status": {"hard": limit, "used": limit}});
    plane.apply(&object(("v1", "ResourceQuota"), "a-full/none", limit)).await;
    let operator = Operator::start(&plane, &[]).await;

    plane.apply(&with_queues()).await;
    assert!(
        plane
            .wait_for_decision("localqueue/a-full/default", "Withheld/WriteFailed")
            .await
            .contains("quota")
    );
    assert!(
        plane
            .wait_for_decision("localqueue/serving/default", "Withheld/WouldDisrupt")
            .await
            .contains("serving/web")
    );
    let mut expected: Vec<String> = many
        .iter()
        .map(name_of)
        .chain(["older".to_owned()])
        .map(|name| name + "/default")
        .collect();
    expected.sort();
    assert_eq!(plane.list(LOCAL_QUEUE).await.iter().map(name_of).collect::<Vec<_>>(), expected);

    plane.delete(("v1", "ResourceQuota"), "a-full/none").await;
    plane.edit(DEPLOYMENT, "serving/web", &json!({"spec": {"replicas": 0}})).await;
    plane.wait_for_condition("QueuesReady", "True/InStep").await;
    assert_eq!(plane.list(LOCAL_QUEUE).await.len(), expected.len() + 2);

    let pod_set = json!({"name": "main", "count": 1, "template": objects::pod_template()});
    plane
        .apply(&object(
            WORKLOAD,
            "older/train",
            json!({"spec": {"queueName": "default", "podSets": [pod_set]}}),
        ))
        .await;
    plane
        .edit(
            NAMESPACE,
            "older",
            &json!({"metadata": {"labels": {"kueue.openshift.io/managed": null}}}),
        )
        .await;
    assert!(
        plane
            .wait_for_decision("localqueue/older/default", "Enabled/Retained")
            .await
            .contains("older/train")
    );
    let finished = json!({"type": "Finished", "status": "True", "reason": "Succeeded", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"});
    plane.set_status(WORKLOAD, "older/train", &json!({"conditions": [finished]})).await;
    plane.wait_for(LOCAL_QUEUE, "older/default", Value::is_null).await;
    operator.settled().await;
    assert!(
        plane.get(NAMESPACE, "older").await["metadata"]["labels"]["kueue.openshift.io/managed"]
            .is_null(),
        "opting out sticks"
    );
}

#[tokio::test]
async fn admin_groups_are_bound_but_never_everybody_and_the_viewer_role_is_labelled() {
    let plane = ControlPlane::with_kueue_operator(5).await;
    let _operator = Operator::start(&plane, &[]).await;
    let bound = async |groups: Value| {
        let status = plane.set_stack(&stack(json!({"adminGroups": groups}))).await;
        let binding = plane.get(CLUSTER_ROLE_BINDING, "queue-steward-batch-admins").await;
        assert_eq!(binding["roleRef"]["name"], "kueue-batch-admin-role");
        (
            items(&binding["subjects"])
                .iter()
                .map(|subject| text(&subject["name"]))
                .collect::<Vec<_>>()
                .join(" "),
            condition(&status, "Ready"),
        )
    };

    let with_everybody =
        json!(["ml", "system:authenticated", "", "system:unauthenticated", "ops", "ml"]);
    assert_eq!(bound(with_everybody).await, ("ml ops".into(), "False/GroupTooWide".into()));
    assert_eq!(bound(json!([])).await, (String::new(), "True/InStep".into()));
    assert_eq!(bound(json!(["ops"])).await, ("ops".into(), "True/InStep".into()));

    let rule = |resource, verbs: &[&str]| json!({"apiGroups": ["kueue.x-k8s.io"], "resources": [resource], "verbs": verbs});
    let rules = json!([
        rule("clusterqueues", &["get", "list", "watch"]),
        rule("clusterqueues/status", &["get"])
    ]);
    let name = "kueue-clusterqueue-viewer-role";
    plane.apply(&object(CLUSTER_ROLE, name, json!({"rules": rules}))).await;
    let role = plane
        .wait_for(CLUSTER_ROLE, name, |role| {
            role["metadata"]["labels"]["rbac.kueue.x-k8s.io/batch-user"] == "true"
        })
        .await;
    assert_eq!(role["rules"], rules);
}
