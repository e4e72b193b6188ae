//! A small cluster for the tests of the rules that need a whole plan around them.

use serde_json::{Value, json};

use crate::{
    api::{names::KUEUE_OPERATOR, status::QuotaStatus},
    client::files,
    cluster::offline::Snapshot,
    k8s::{quantity::Quantity, release::Release},
    kueue::resource_groups::quotas,
    plan::{self, Plan},
};

pub const GPU: &str = "nvidia.com/gpu";
pub const MODEL: &str = "nvidia.com/gpu.product";
const KUEUE: &str = "kueue.x-k8s.io/v1beta2";

/// Of two objects with one name, the later counts.
#[derive(Clone)]
pub struct TestCluster(Vec<Value>);

/// The nodes `a100` and `h100` with 8 GPUs each, and `cpu` with none. Each has 16 cpu.
pub fn cluster(settings: Value) -> TestCluster {
    let node = |name: &str, labels: Value, gpus: &str| {
        let status = json!({
            "allocatable": {"cpu": "16", "memory": "64Gi", GPU: gpus},
            "conditions": [{"type": "Ready", "status": "True"}],
        });
        json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels}, "status": status})
    };
    let nodes = vec![
        node("a100", json!({MODEL: "A100"}), "8"),
        node("h100", json!({MODEL: "H100"}), "8"),
        node("cpu", json!({}), "0"),
    ];
    TestCluster(nodes).with_settings(settings)
}

impl TestCluster {
    fn with(mut self, api_version: &str, kind: &str, mut object: Value) -> Self {
        object["apiVersion"] = api_version.into();
        object["kind"] = kind.into();
        self.0.push(object);
        self
    }

    pub fn with_settings(self, mut kueue: Value) -> Self {
        kueue["managementState"] = "Managed".into();
        kueue["autoCreateQueues"] = true.into();
        let stack =
            json!({"metadata": {"name": "default"}, "spec": {"components": {"kueue": kueue}}});
        self.with("queue-steward.io/v1alpha1", "DataScienceStack", stack)
    }

    /// Someone else's ClusterQueue, with GPUs in a flavor of the same name.
    pub fn with_other_queue(self, name: &str, gpus: u32, node_labels: Value) -> Self {
        let flavor = json!({"name": name, "resources": [{"name": GPU, "nominalQuota": gpus}]});
        let spec = json!({"resourceGroups": [{"coveredResources": [GPU], "flavors": [flavor]}]});
        let flavor = json!({"metadata": {"name": name}, "spec": {"nodeLabels": node_labels}});
        self.with(KUEUE, "ClusterQueue", json!({"metadata": {"name": name}, "spec": spec})).with(
            KUEUE,
            "ResourceFlavor",
            flavor,
        )
    }

    /// The admitted Workload `train`, which has one pod.
    pub fn with_workload(self, queue: &str, flavor: &str, gpus: u32) -> Self {
        let template = json!({"spec": {"containers": [{"name": "main"}]}});
        let assignment = json!({"name": "main", "count": 1, "flavors": {GPU: flavor}, "resourceUsage": {GPU: gpus}});
        let conditions =
            ["QuotaReserved", "Admitted"].map(|name| json!({"type": name, "status": "True"}));
        let workload = json!({
            "metadata": {"namespace": "lab", "name": "train"},
            "spec": {"queueName": "default", "podSets": [{"name": "main", "count": 1, "template": template}]},
            "status": {"admission": {"clusterQueue": queue, "podSetAssignments": [assignment]}, "conditions": conditions},
        });
        self.with(KUEUE, "Workload", workload)
    }

    /// The pod of `train`.
    pub fn with_pod_on(self, node: &str) -> Self {
        let pod = json!({
            "metadata": {"namespace": "lab", "name": "train", "annotations": {"kueue.x-k8s.io/workload": "train"}},
            "spec": {"nodeName": node, "containers": [{"name": "main"}]},
        });
        self.with("v1", "Pod", pod)
    }

    pub fn plan(&self) -> Plan {
        let mut snapshot = Snapshot::default();
        let text: String = self.0.iter().map(Value::to_string).collect();
        files::read_text("the test's cluster", &text, &mut |object| snapshot.add(object)).unwrap();
        snapshot.cluster.assumed.operators.insert(KUEUE_OPERATOR.to_owned(), Release::new(1, 4));
        plan::offline(&mut snapshot).unwrap()
    }

    /// With the flavors and queues of its plan, as ours.
    pub fn applied(mut self) -> Self {
        let plan = self.plan();
        for desired in plan.changes().filter(|desired| desired.content.api_version() == KUEUE) {
            let mut object = desired.manifest();
            object["metadata"]["managedFields"] = json!([{"manager": "queue-steward", "operation": "Apply", "fieldsV1": fields(&object)}]);
            self.0.push(object);
        }
        self
    }

    /// One term of a resource's sums, as `flavor=amount` wherever it is not zero.
    pub fn term(&self, resource: &str, term: impl Fn(&QuotaStatus) -> Quantity) -> String {
        let plan = self.plan();
        let sums = plan.quota.sums.iter().filter(|sum| sum.resource == resource);
        listed(sums.map(|sum| (sum.flavor.as_str(), term(sum))))
    }

    /// The GPUs that a queue is to get, in the same form.
    pub fn gpus_of(&self, queue: &str) -> String {
        let plan = self.plan();
        let mut named = plan.objects.iter().filter(|desired| desired.key.name == queue);
        let (_, groups) = named.find_map(|desired| desired.quota()).unwrap();
        let gpus = quotas(groups).filter(|(_, quota)| quota.name == GPU);
        listed(gpus.map(|(flavor, quota)| (flavor, quota.nominal_quota)))
    }

    /// The reason of a subject's decision.
    pub fn reason(&self, subject: &str) -> Option<String> {
        let mut decisions = self.plan().decisions.into_iter();
        decisions.find(|decision| decision.subject == subject).map(|decision| decision.reason)
    }
}

fn listed<'a>(amounts: impl Iterator<Item = (&'a str, Quantity)>) -> String {
    let shown = amounts.filter(|(_, amount)| !amount.is_zero());
    Vec::from_iter(shown.map(|(flavor, amount)| format!("{flavor}={amount}"))).join(" ")
}

/// As `fieldsV1` names them, with each list as one field.
fn fields(value: &Value) -> Value {
    let all = value.as_object().into_iter().flatten();
    Value::Object(all.map(|(key, value)| (format!("f:{key}"), fields(value))).collect())
}
