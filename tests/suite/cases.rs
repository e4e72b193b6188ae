//! Whole clusters with known results, live and offline: one of our own, and those in
//! `QUEUE_STEWARD_SHARED/cases`.

use std::path::Path;

use queue_steward::{client::yaml, k8s::quantity::Quantity};
use serde_json::{Value, json};

use crate::support::{
    control_plane::ControlPlane,
    crds,
    objects::{self, CLUSTER_QUEUE, KUEUE, counters_gate, stack},
    operator::Operator,
    requests::{kind_of, name_of},
    rig::{find, frameworks, items, mappings, quotas, text},
    steward,
};

struct Case {
    objects: Vec<Value>,
    stack: Value,
    expected: Value,
}

fn read_yaml(path: &Path) -> Value {
    yaml::documents(&std::fs::read_to_string(path).unwrap()).next().unwrap().unwrap()
}

fn with_queues() -> Value {
    stack(json!({"autoCreateQueues": true}))
}

/// The shared cases give quota by vendor, and count a cordoned node.
fn with_queues_by_vendor() -> Value {
    let capacity = json!({"subtractUnavailable": false});
    stack(json!({"autoCreateQueues": true, "flavors": {"by": "Vendor"}, "capacity": capacity}))
}

fn own_cases() -> Vec<Case> {
    let quota = json!({"default-flavor": {"cpu": 4, "memory": "1Gi", "ephemeral-storage": 0}, "amd-gpu-flavor": {"amd.com/gpu": 2}});
    let node = objects::node("a", json!({"cpu": "4", "memory": "1Gi", "amd.com/gpu": "2"}));
    let expected = json!({"mappings": {}, "quota": quota});
    vec![Case { objects: vec![node], stack: with_queues(), expected }]
}

fn shared_cases() -> Vec<Case> {
    let shared = crds::shared().expect("QUEUE_STEWARD_SHARED is not set").join("cases");
    let mut cases = Vec::new();
    for expected in items(&read_yaml(&shared.join("devices/expected.yaml"))) {
        let gates: &[bool] = match expected["counters"].as_str().unwrap() {
            "supported" => &[true],
            "not supported" => &[false],
            _ => &[true, false],
        };
        for &on in gates {
            let mut objects =
                crds::read_objects(&shared.join("devices").join(text(&expected["file"])));
            objects.push(counters_gate(on));
            cases.push(Case {
                objects,
                stack: with_queues_by_vendor(),
                expected: expected.clone(),
            });
        }
    }
    let mut objects = vec![
        objects::namespace("opendatahub"),
        crds::open("tekton.dev", "PipelineRun", "Namespaced", &["v1"]),
    ];
    objects.extend(crds::read_objects(&shared.join("legacy/configmap.yaml")));
    let stack = stack(json!({"legacyConfig": {"namespace": "opendatahub"}}));
    cases.push(Case { objects, stack, expected: read_yaml(&shared.join("legacy/expected.yaml")) });
    cases
}

fn check(expected: &Value, kueue: &Value, queue: &Value, decisions: &Value) {
    if let Some(wanted) = expected["mappings"].as_object() {
        let describe = |(name, mapping): (&String, &Value)| {
            let counter = mapping["counter"]
                .as_str()
                .map(|counter| format!(":{counter}"))
                .unwrap_or_default();
            format!(
                "{name}={}{counter}",
                items(&mapping["classes"]).iter().map(text).collect::<Vec<_>>().join("+")
            )
        };
        assert_eq!(mappings(kueue), wanted.iter().map(describe).collect());
    }
    for (flavor, wanted) in expected["quota"].as_object().into_iter().flatten() {
        let wanted: std::collections::BTreeMap<String, Quantity> =
            serde_json::from_value(wanted.clone()).unwrap();
        let got = quotas(queue).into_iter().filter(|((on, name), _)| {
            on == flavor || (flavor == "any" && wanted.contains_key(name))
        });
        assert_eq!(
            got.map(|((_, name), amount)| (name, amount))
                .collect::<std::collections::BTreeMap<_, _>>(),
            wanted,
            "{flavor}"
        );
    }
    if !expected["config"].is_null() {
        let mut config = kueue["spec"]["config"].clone();
        config["integrations"]["frameworks"] = json!(frameworks(kueue));
        assert_eq!(config, expected["config"]);
    }
    for name in items(&expected["withheld"]).iter().map(text) {
        let is_it = |decision: &Value| {
            decision["outcome"] == "Withheld"
                && text(&decision["subject"]).ends_with(&format!("/{name}"))
        };
        assert!(items(decisions).iter().any(is_it), "{name}");
    }
}

#[test]
fn our_own_case_gives_its_result_offline() {
    check_offline(own_cases());
}

#[tokio::test]
async fn our_own_case_gives_its_result_live() {
    check_live(own_cases()).await;
}

#[test]
#[ignore = "needs the cases in QUEUE_STEWARD_SHARED"]
fn each_shared_case_gives_its_result_offline() {
    check_offline(shared_cases());
}

#[tokio::test]
#[ignore = "needs the cases in QUEUE_STEWARD_SHARED, and Kubernetes 1.34"]
async fn each_shared_case_gives_its_result_live() {
    check_live(shared_cases()).await;
}

fn check_offline(cases: Vec<Case>) {
    for Case { objects, stack, expected } in cases {
        let input: String =
            objects.iter().chain([&stack, &crds::kueue(5)]).map(Value::to_string).collect();

        let plan = steward::run(
            ["plan", "-f", "-", "-o", "json", "--assume", "kueue-operator=1.5.0"],
            input,
        )
        .json();

        let of_kind = |kind| find(&plan["objects"], "kind", kind);
        check(&expected, of_kind("Kueue"), of_kind("ClusterQueue"), &plan["decisions"]);
    }
}

async fn check_live(cases: Vec<Case>) {
    let plane = ControlPlane::with_kueue_operator(5).await;
    plane.install_crds(&crds::queues("v1beta2")).await;
    let _operator = Operator::start(&plane, &[]).await;
    for Case { objects, stack: asked, expected } in cases {
        let (definitions, rest): (Vec<Value>, Vec<Value>) =
            objects.into_iter().partition(|object| kind_of(object) == objects::CRD);
        plane.install_crds(&definitions).await;
        plane.apply_all(&rest).await;

        let status = plane.set_stack(&asked).await;

        let queue = plane.get(CLUSTER_QUEUE, "default").await;
        check(&expected, &plane.kueue().await, &queue, &status["decisions"]);
        plane.set_stack(&stack(json!({"managementState": "Removed"}))).await;
        plane.delete(KUEUE, "cluster").await;
        for object in rest.iter().chain([&queue]).filter(|object| !object.is_null()) {
            plane.delete(kind_of(object), &name_of(object)).await;
        }
    }
}
