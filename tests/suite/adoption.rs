//! What `plan` shows of an adoption is exactly what the API server then changes.

use std::collections::BTreeMap;

use fastrand::Rng;
use queue_steward::{client::yaml, k8s::quantity::Quantity};
use serde_json::{Value, json};

use crate::support::{
    control_plane::ControlPlane,
    crds,
    objects::{CLUSTER_QUEUE, FLAVOR, node, object, stack},
    operator::Operator,
    requests::{Kind, kind_of, name_of},
    rig::items,
};

const GPU: &str = "nvidia.com/gpu";
const ADOPTED: [(Kind, &str); 2] = [(FLAVOR, "nvidia-gpu-flavor"), (CLUSTER_QUEUE, "default")];

fn some<T>(random: &mut Rng, all: impl IntoIterator<Item = T>) -> Vec<T> {
    all.into_iter().filter(|_| random.bool()).collect()
}

fn offered(random: &mut Rng, (kind, name): (Kind, &str), spec: Value) -> Value {
    let manager = random.choice(["opendatahub", "queue-steward"]).unwrap();
    let labels: Value = some(random, [("app.kubernetes.io/managed-by", manager), ("team", "a")])
        .into_iter()
        .collect();
    let metadata = json!({"labels": labels, "annotations": {"queue-steward.io/adopt": "true"}});
    object(kind, name, json!({"metadata": metadata, "spec": spec}))
}

fn random_flavor(random: &mut Rng) -> Value {
    let tolerations = [
        json!({"key": GPU, "operator": "Equal", "value": "true"}),
        json!({"key": "spot", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 5}),
        json!({"key": GPU, "operator": "Exists", "effect": "NoSchedule"}),
    ];
    let fields = [
        ("tolerations", json!(tolerations[..random.usize(1..=3)])),
        ("nodeLabels", json!({"zone": "a"})),
        ("nodeTaints", json!([{"key": "spot", "effect": "NoSchedule"}])),
    ];
    let spec = some(random, fields).into_iter().collect();
    offered(random, ADOPTED[0], spec)
}

fn random_queue(random: &mut Rng) -> Value {
    let in_cohort = random.u8(..4) > 0;
    let mut groups = Vec::new();
    for (covered, flavors) in [
        (&["cpu", "memory", "pods"][..random.usize(1..=3)], ["default-flavor", "spot"]),
        (&[GPU], ["nvidia-gpu-flavor", "a100"]),
    ] {
        let flavors = some(random, flavors);
        let mut quota = |name: &&str| {
            let nominal = random.u32(..20);
            let mut quota = json!({"name": name, "nominalQuota": nominal});
            for (limit, most) in [("lendingLimit", nominal), ("borrowingLimit", 30)] {
                if in_cohort && random.bool() {
                    quota[limit] = format!("{}m", 1000 * random.u32(..=most)).into();
                }
            }
            quota
        };
        let mut flavor = |name| json!({"name": name, "resources": covered.iter().map(&mut quota).collect::<Value>()});
        if !flavors.is_empty() {
            let flavors: Value = flavors.into_iter().map(&mut flavor).collect();
            groups.push(json!({"coveredResources": covered, "flavors": flavors}));
        }
    }
    let fields = [
        ("namespaceSelector", json!({"matchLabels": {"team": "a"}})),
        ("queueingStrategy", json!("StrictFIFO")),
        ("preemption", json!({"withinClusterQueue": "LowerPriority"})),
    ];
    let mut spec: Value = some(random, fields).into_iter().collect();
    spec["resourceGroups"] = groups.into();
    if in_cohort {
        spec["cohortName"] = "all".into();
    }
    offered(random, ADOPTED[1], spec)
}

/// How many times each line of YAML is added, or with a negative count removed.
#[derive(Debug, Default, PartialEq)]
struct Lines(BTreeMap<String, i32>);

impl Lines {
    /// A line that only opens a map or list counts for nothing: others' fields may be below it.
    fn count(&mut self, line: &str, by: i32) {
        let line = line.trim_start_matches([' ', '-']);
        if !line.ends_with([':', '}', ']']) {
            *self.0.entry(line.to_owned()).or_default() += by;
            self.0.retain(|_, count| *count != 0);
        }
    }

    fn count_object(&mut self, object: &Value, by: i32) {
        let metadata = &object["metadata"];
        let mut parts = json!([metadata["labels"], metadata["annotations"], object["spec"]]);
        respell_quantities(&mut parts);
        let text = yaml::to_string(&parts).unwrap();
        text.lines().filter(|line| *line != "- null").for_each(|line| self.count(line, by));
    }

    /// From the diffs of the objects that are updated.
    fn of_plan(text: &str) -> Self {
        let mut lines = Self::default();
        for diff in text.split("\n\n").filter(|diff| diff.starts_with("update ")) {
            for line in diff.lines() {
                match line.split_at(4) {
                    ("  + ", added) => lines.count(added, 1),
                    ("  - ", removed) => lines.count(removed, -1),
                    _ => {}
                }
            }
        }
        lines
    }
}

fn respell_quantities(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(respell_quantities),
        Value::Object(fields) => {
            for (name, value) in fields {
                if name == "nominalQuota" || name.ends_with("Limit") {
                    *value = json!(serde_json::from_value::<Quantity>(value.take()).unwrap());
                }
                respell_quantities(value);
            }
        }
        _ => {}
    }
}

#[tokio::test]
async fn what_plan_shows_of_any_adoption_is_exactly_what_changes() {
    let plane = ControlPlane::with_kueue_operator(5).await;
    plane.install_crds(&crds::queues("v1beta2")).await;
    let mut gpu_node = node("a", json!({"cpu": "8", "memory": "8Gi", GPU: "4"}));
    gpu_node["spec"]["taints"] = json!([{"key": GPU, "value": "present", "effect": "NoSchedule"}]);
    plane.apply(&gpu_node).await;
    let operator = Operator::start(&plane, &[]).await;
    plane.set_stack(&stack(json!({"autoCreateQueues": true}))).await;
    drop(operator);

    let mut limits_seen = 0;
    for seed in 0..20 {
        let random = &mut Rng::with_seed(seed);
        let mut changed = Lines::default();
        for theirs in [random_flavor(random), random_queue(random)] {
            plane.delete(kind_of(&theirs), &name_of(&theirs)).await;
            let created = match random.bool() {
                true => plane.try_create_as("kubectl-create", &theirs).await,
                false => plane.try_apply(&theirs).await,
            };
            changed.count_object(&created.unwrap(), -1);
        }

        let shown = plane.plan(&[]).stdout;
        for planned in items(&plane.plan(&["-o", "json"]).json()["objects"]) {
            if ADOPTED.contains(&(kind_of(planned), &name_of(planned))) {
                let applied = plane.try_apply_as("queue-steward", "&force=true", planned).await;
                changed.count_object(&applied.unwrap(), 1);
                limits_seen += usize::from(planned["spec"].to_string().contains("Limit"));
            }
        }

        assert_eq!(Lines::of_plan(&shown), changed, "seed {seed}:\n{shown}");
        assert_eq!(plane.plan(&["-o", "json"]).json()["changes"], json!([]), "seed {seed}");
    }
    assert!(limits_seen > 5, "only {limits_seen} adopted queues kept a limit");
}
