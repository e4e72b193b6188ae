//! A small cluster to explain: namespace `team`, LocalQueue `main`, ClusterQueue `shared` with
//! 4 cpu and 16Gi in `default-flavor`. Objects are addressed as `Kind/name`.

use serde_json::{Value, json};

use super::report::Report;
use crate::support::{
    objects::{self, object},
    steward::{self, Outcome},
};

pub const QUEUE_LABEL: &str = "kueue.x-k8s.io/queue-name";

#[derive(Clone)]
pub struct World {
    pub version: &'static str,
    pub objects: Vec<Value>,
}

pub fn in_both_versions(test: impl Fn(&mut World)) {
    for version in ["v1beta1", "v1beta2"] {
        println!("in {version}");
        test(&mut World::new(version));
    }
}

pub fn condition(kind: &str, holds: bool, reason: &str, message: &str) -> Value {
    json!({
        "type": kind, "status": if holds { "True" } else { "False" }, "reason": reason,
        "message": message, "lastTransitionTime": "2026-01-01T00:00:00Z",
    })
}

pub fn cpu(amount: u32) -> Value {
    json!({"cpu": amount.to_string()})
}

pub fn container(name: &str, requests: Value) -> Value {
    json!({"name": name, "image": "main", "resources": {"requests": requests}})
}

/// One resource group of cpu alone.
pub fn cpu_in(flavors: &[(&str, u32)]) -> Value {
    let flavors = flavors.iter().map(|(name, quota)| {
        json!({"name": name, "resources": [{"name": "cpu", "nominalQuota": quota.to_string()}]})
    });
    json!([{"coveredResources": ["cpu"], "flavors": flavors.collect::<Vec<_>>()}])
}

pub fn uid(address: &str) -> String {
    format!("uid-{}", address.replace('/', "-"))
}

fn address(object: &Value) -> String {
    format!("{}/{}", object["kind"].as_str().unwrap(), object["metadata"]["name"].as_str().unwrap())
}

impl World {
    pub fn new(version: &'static str) -> Self {
        let mut world = Self { version, objects: Vec::new() };
        let quotas = json!([{"name": "cpu", "nominalQuota": "4"}, {"name": "memory", "nominalQuota": "16Gi"}]);
        let groups = json!([{"coveredResources": ["cpu", "memory"], "flavors": [{"name": "default-flavor", "resources": quotas}]}]);
        world
            .add(objects::managed_namespace("team"))
            .add_queued("ResourceFlavor", "default-flavor", json!({"spec": {}}))
            .add_queued(
                "ClusterQueue",
                "shared",
                json!({"spec": {"namespaceSelector": {}, "resourceGroups": groups}}),
            )
            .add_queued("LocalQueue", "team/main", json!({"spec": {"clusterQueue": "shared"}}));
        world
    }

    pub fn by_version<T>(&self, v1beta1: T, v1beta2: T) -> T {
        if self.version == "v1beta1" { v1beta1 } else { v1beta2 }
    }

    pub fn add(&mut self, mut object: Value) -> &mut Self {
        object["metadata"]["uid"] = uid(&address(&object)).into();
        self.objects.push(object);
        self
    }

    /// Adds one of Kueue's own kinds.
    pub fn add_queued(&mut self, kind: &str, name: &str, rest: Value) -> &mut Self {
        self.add(object((&format!("kueue.x-k8s.io/{}", self.version), kind), name, rest))
    }

    pub fn at(&mut self, wanted: &str) -> &mut Value {
        let found = self.objects.iter_mut().find(|object| address(object) == wanted);
        found.unwrap_or_else(|| panic!("no {wanted}"))
    }

    pub fn edit(&mut self, address: &str, patch: Value) -> &mut Self {
        json_patch::merge(self.at(address), &patch);
        self
    }

    pub fn spec(&mut self, address: &str, spec: Value) -> &mut Self {
        self.edit(address, json!({"spec": spec}))
    }

    pub fn label(&mut self, address: &str, key: &str, value: impl Into<Value>) -> &mut Self {
        self.edit(address, json!({"metadata": {"labels": {key: value.into()}}}))
    }

    pub fn conditions(&mut self, address: &str, conditions: &[Value]) -> &mut Self {
        self.edit(address, json!({"status": {"conditions": conditions}}))
    }

    /// Removes every object whose address starts so.
    pub fn remove(&mut self, prefix: &str) -> &mut Self {
        self.objects.retain(|object| !address(object).starts_with(prefix));
        self
    }

    pub fn own(&mut self, owned: &str, owner: &str) -> &mut Self {
        let owner = self.at(owner);
        let reference = json!({
            "apiVersion": owner["apiVersion"], "kind": owner["kind"], "controller": true,
            "name": owner["metadata"]["name"], "uid": owner["metadata"]["uid"],
        });
        self.edit(owned, json!({"metadata": {"ownerReferences": [reference]}}))
    }

    pub fn kueue(&mut self, frameworks: &[&str]) -> &mut Self {
        self.add(objects::kueue(json!({"integrations": {"frameworks": frameworks}})))
    }

    pub fn workload(&mut self, name: &str, queue: &str, requests: Value) -> &mut Self {
        let template = json!({"spec": {"containers": [container("main", requests)]}});
        let pod_sets = json!([{"name": "main", "count": 1, "template": template}]);
        let spec = json!({"queueName": queue, "priority": 0, "podSets": pod_sets});
        self.add_queued("Workload", &format!("team/{name}"), json!({"spec": spec}))
    }

    /// A suspended Job, and a Workload of the same name about which Kueue has said nothing.
    pub fn job_in(&mut self, queue: &str, name: &str, requests: Value) -> &mut Self {
        let pod =
            json!({"restartPolicy": "Never", "containers": [container("main", requests.clone())]});
        let job = json!({"metadata": {"labels": {QUEUE_LABEL: queue}}, "spec": {"suspend": true, "template": {"spec": pod}}});
        self.add(object(objects::JOB, &format!("team/{name}"), job))
            .workload(name, queue, requests)
            .own(&format!("Workload/{name}"), &format!("Job/{name}"))
    }

    pub fn job(&mut self, name: &str, requests: Value) -> &mut Self {
        self.job_in("main", name, requests)
    }

    /// Merges into the pod spec of a Workload's first pod set.
    pub fn pod_spec(&mut self, workload: &str, patch: Value) -> &mut Self {
        let workload = self.at(&format!("Workload/{workload}"));
        json_patch::merge(&mut workload["spec"]["podSets"][0]["template"]["spec"], &patch);
        self
    }

    pub fn refuse(&mut self, workload: &str, message: &str) -> &mut Self {
        let refusal = condition("QuotaReserved", false, "Pending", message);
        self.conditions(&format!("Workload/{workload}"), &[refusal])
    }

    pub fn reserve(&mut self, workload: &str, cores: u32) -> &mut Self {
        let assignment = json!({"name": "main", "count": 1, "flavors": {"cpu": "default-flavor"}, "resourceUsage": cpu(cores)});
        let admission = json!({"clusterQueue": "shared", "podSetAssignments": [assignment]});
        let conditions = [condition("QuotaReserved", true, "QuotaReserved", "")];
        self.edit(
            &format!("Workload/{workload}"),
            json!({"status": {"admission": admission, "conditions": conditions}}),
        )
    }

    pub fn admit(&mut self, workload: &str, cores: u32) -> &mut Self {
        let conditions = ["QuotaReserved", "Admitted"].map(|kind| condition(kind, true, kind, ""));
        self.reserve(workload, cores).conditions(&format!("Workload/{workload}"), &conditions)
    }

    pub fn pod(&mut self, name: &str, owner: &str) -> &mut Self {
        let pod = json!({"spec": {"containers": [container("main", cpu(1))]}, "status": {"phase": "Running"}});
        self.add(object(("v1", "Pod"), &format!("team/{name}"), pod))
            .own(&format!("Pod/{name}"), owner)
    }

    /// A gated pod, and a Workload of the same name.
    pub fn queued_pod(&mut self, name: &str, owner: &str, queue: &str) -> &mut Self {
        let gates = json!([{"name": "kueue.x-k8s.io/admission"}]);
        self.pod(name, owner)
            .edit(
                &format!("Pod/{name}"),
                json!({"spec": {"schedulingGates": gates}, "status": {"phase": "Pending"}}),
            )
            .workload(name, queue, cpu(1))
            .own(&format!("Workload/{name}"), &format!("Pod/{name}"))
    }

    /// An admitted Job with a running pod, `<name>-0`.
    pub fn running_job(&mut self, name: &str, cores: u32) -> &mut Self {
        let job = format!("Job/{name}");
        self.job(name, cpu(cores)).admit(name, cores).spec(&job, json!({"suspend": false}));
        self.pod(&format!("{name}-0"), &job)
    }

    /// A Deployment, ReplicaSet or StatefulSet of one replica.
    pub fn replicated(&mut self, kind: &str, name: &str, queue: &str) -> &mut Self {
        let mut made = objects::deployment(&format!("team/{name}"), 1);
        made["kind"] = kind.into();
        self.add(made).label(&format!("{kind}/{name}"), QUEUE_LABEL, queue)
    }

    /// Deployment `model`, ReplicaSet `model-a` and the gated pod `model-a-0`.
    pub fn deployment(&mut self, queue: &str) -> &mut Self {
        self.replicated("Deployment", "model", queue)
            .replicated("ReplicaSet", "model-a", queue)
            .own("ReplicaSet/model-a", "Deployment/model")
            .queued_pod("model-a-0", "ReplicaSet/model-a", queue)
    }

    pub fn dump(&self) -> String {
        json!({"apiVersion": "v1", "kind": "List", "items": self.objects}).to_string()
    }

    pub fn command(&self, command: &str, args: &[&str]) -> Outcome {
        steward::run([&[command, "-f", "-"], args].concat(), self.dump())
    }

    pub fn run(&self, args: &[&str]) -> Outcome {
        self.command("explain", args)
    }

    pub fn explain(&self, target: &str) -> Report {
        Report(self.run(&[target, "-o", "json"]).json())
    }
}
