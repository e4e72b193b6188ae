//! Mappings, asked for and discovered.

use serde_json::{Value, json};

use crate::support::{
    control_plane::{ControlPlane, OPERATOR, has_dra},
    crds,
    objects::{
        self, CLUSTER_QUEUE, DEVICE_CLASS, KUEUE, NODE, RESOURCE_SLICE, counter_mapping,
        counters_gate, driver_class, gpu_memory_mapping, node, partitioned_slice, slice, stack,
    },
    operator::Operator,
    rig::{condition, mappings, message, names, quota, verdict},
};

const GPU: &str = "gpu.example.com";

fn asking_for(list: Value) -> Value {
    stack(json!({"dra": {"deviceClassMappings": list}}))
}

const NEEDS_DRA: &str = "this test needs Kubernetes 1.34; on an older one, pass --skip devices::";

#[tokio::test]
async fn a_counter_mapping_follows_the_gate_and_a_bad_one_withholds_only_itself() {
    let plane = ControlPlane::with_kueue_operator(4).await;
    let _operator = Operator::start(&plane, &[]).await;
    assert!(has_dra(), "{NEEDS_DRA}");
    // It parses, so only the API server can tell that it is wrong.
    let bad = counter_mapping("bad.memory", "bad.example.com", "device.drivr == 'x'");
    let status = plane.set_stack(&asking_for(json!([gpu_memory_mapping(), bad]))).await;
    assert_eq!(verdict(&status, "mapping/gpu.memory"), "Fallback/CountersUnsupported");
    assert_eq!(verdict(&status, "mapping/bad.memory"), "Withheld/CountersUnsupported");

    for _ in 0..2 {
        assert_eq!(mappings(&plane.kueue().await), names("gpu=gpu.example.com"));
        plane.apply(&counters_gate(true)).await;
        assert!(
            plane
                .wait_for_decision("mapping/bad.memory", "Withheld/InvalidSelector")
                .await
                .contains("drivr")
        );
        assert_eq!(mappings(&plane.kueue().await), names("gpu.memory=gpu.example.com:memory"));
        plane.apply(&counters_gate(false)).await;
        plane.wait_for_decision("mapping/gpu.memory", "Fallback/CountersUnsupported").await;
    }
    assert_eq!(plane.generation().await, Some(5));
    assert_eq!(
        plane.requests_by(OPERATOR).iter().filter(|request| request.is_dry_run()).count(),
        2,
        "once an expression"
    );

    let classes = "/spec/config/resources/deviceClassMappings/0/deviceClassNames/-";
    plane
        .edit(
            KUEUE,
            "cluster",
            &json!([{"op": "add", "path": classes, "value": "theirs.example.com"}]),
        )
        .await;
    plane.apply(&counters_gate(true)).await;
    plane.wait_for_decision("mapping/gpu.memory", "Conflict/OwnedByOther").await;
    let mut also_a_framework = asking_for(json!([gpu_memory_mapping()]));
    also_a_framework["spec"]["components"]["kueue"]["frameworks"] = json!({"enable": ["TFJob"]});
    let status = plane.set_stack(&also_a_framework).await;
    assert_eq!(verdict(&status, "framework/TFJob"), "Enabled/Requested");
    assert_eq!(mappings(&plane.kueue().await), names("gpu=gpu.example.com+theirs.example.com"));
    plane.follow_advice(&message(&status, "mapping/gpu.memory"));
    plane.wait_for_decision("mapping/gpu.memory", "Enabled/Requested").await;

    assert_eq!(condition(&plane.set_stack(&stack(json!({}))).await, "Ready"), "True/InStep");
    assert!(plane.kueue().await["spec"]["config"]["resources"].is_null());
    assert!(plane.writes_by(OPERATOR).iter().all(|write| write.code < 300));
}

#[tokio::test]
async fn a_driver_restarts_kueue_once_and_its_nodes_and_reinstalls_never() {
    let plane = ControlPlane::with_kueue_operator(5).await;
    let operator = Operator::start(&plane, &["--settle=1500ms"]).await;
    assert!(has_dra(), "{NEEDS_DRA}");
    plane.install_crds(&crds::queues("v1beta2")).await;
    plane.apply(&counters_gate(true)).await;
    let capacity = json!({"subtractUnavailable": false});
    plane.set_stack(&stack(json!({"autoCreateQueues": true, "capacity": capacity}))).await;
    let counted = async |resource: &str, amount: &str| {
        plane.wait_for(CLUSTER_QUEUE, "default", |queue| quota(queue, resource) == amount).await;
        operator.settled().await;
    };

    let classes = [GPU, "a.example.com", "b.example.com", "c.example.com", "dra.net"];
    plane.apply_all(&classes.map(driver_class)).await;
    plane.wait_for_decision("deviceclass/dra.net", "Enabled/Discovered").await;
    assert_eq!((mappings(&plane.kueue().await).len(), plane.generation().await), (5, Some(2)));

    plane.apply_all(&[node("a", json!({"cpu": "8"})), partitioned_slice("a", GPU)]).await;
    counted("gpu.example.com/memory", "80Gi").await;
    assert_eq!(plane.generation().await, Some(3), "first devices change the unit, once");

    plane
        .apply_all(&[
            node("b", json!({"cpu": "8"})),
            partitioned_slice("b", GPU),
            slice("b", "dra.net", 4),
        ])
        .await;
    counted("dra.net", "4").await;
    plane.edit(NODE, "b", &json!({"spec": {"unschedulable": true}})).await;
    let next_generation = |name: &str, device: &str| {
        let mut slice = slice("b", "dra.net", 0);
        slice["metadata"]["name"] = name.into();
        slice["spec"]["devices"] = json!([{"name": device}]);
        slice["spec"]["pool"] = json!({"name": "b", "generation": 2, "resourceSliceCount": 2});
        slice
    };
    operator.after(plane.apply(&next_generation("first-half", "x"))).await;
    assert_eq!(
        quota(&plane.get(CLUSTER_QUEUE, "default").await, "dra.net"),
        "4",
        "an incomplete pool"
    );
    plane.apply(&next_generation("second-half", "y")).await;
    counted("dra.net", "2").await;

    for class in classes {
        plane.delete(DEVICE_CLASS, class).await;
    }
    for slice in plane.list(RESOURCE_SLICE).await {
        plane.delete(RESOURCE_SLICE, slice["metadata"]["name"].as_str().unwrap()).await;
    }
    plane.delete(NODE, "b").await;
    plane.wait_for_decision("deviceclass/dra.net", "Enabled/Retained").await;
    plane.apply_all(&classes.map(driver_class)).await;
    plane.wait_for_decision("deviceclass/dra.net", "Enabled/Discovered").await;
    plane.apply(&partitioned_slice("a", GPU)).await;
    counted("gpu.example.com/memory", "80Gi").await;
    assert_eq!(plane.generation().await, Some(3));

    let before = mappings(&plane.kueue().await);
    let nics = (0..14).map(|index| driver_class(&format!("nic{index:02}.net")));
    plane.apply_all(&nics.chain([driver_class("vfio.gpu.nvidia.com")]).collect::<Vec<_>>()).await;
    plane.wait_for_decision("deviceclass/nic10.net", "Withheld/LimitExceeded").await;
    let full = mappings(&plane.kueue().await);
    assert!(
        full.len() == 16
            && full.is_superset(&before)
            && full.contains("vfio.gpu.nvidia.com=vfio.gpu.nvidia.com"),
        "{full:?}"
    );
}

#[tokio::test]
async fn the_dra_api_may_arrive_and_leave_while_the_operator_runs() {
    let mut plane = ControlPlane::with_kueue_operator(4).await;
    let _operator = Operator::start(&plane, &[]).await;
    assert!(has_dra(), "{NEEDS_DRA}");
    plane.apply(&objects::driver_class("dra.net")).await;
    plane.set_stack(&asking_for(json!([gpu_memory_mapping()]))).await;

    let off =
        ["--runtime-config=resource.k8s.io/v1=false", "--feature-gates=DRAExtendedResource=false"]
            .map(String::from);
    for (flags, expected, mapped) in
        [(&off[..], "Withheld/DRAUnavailable", 0), (&[], "Fallback/CountersUnsupported", 2)]
    {
        plane.stop_api_server();
        plane.options.api_server_flags = flags.to_vec();
        plane.start_api_server().await;

        plane.wait_for_decision("mapping/gpu.memory", expected).await;
        plane.wait_for(KUEUE, "cluster", |kueue| mappings(kueue).len() == mapped).await;
    }
}
