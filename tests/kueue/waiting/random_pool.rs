//! Seeded random nodes, queues and jobs. Pools share nothing, so many can run in one cluster.

use fastrand::Rng;
use queue_steward::kueue::names::PRIORITY_CLASS_LABEL;
use serde_json::{Value, json};

use super::{GPU, cluster_queue, in_cohort, local_queue};
use crate::{
    cluster::{
        Cluster,
        objects::{Build, daemon_set, deployment, job, node},
    },
    support::objects::{managed_namespace, object},
};

const POOL: &str = "example.com/pool";
const RACK: &str = "example.com/rack";
const MODEL: &str = "nvidia.com/gpu.product";
const HOST: &str = "kubernetes.io/hostname";

#[derive(Clone, Copy, PartialEq)]
enum Flavors {
    One,
    ByModel,
    WithTopology,
}

struct Machine {
    cpu: u32,
    gpus: u32,
    model: &'static str,
}

pub struct Pool {
    name: String,
    random: Rng,
    flavors: Flavors,
    machines: Vec<Machine>,
    /// Each has a ClusterQueue of its name.
    pub namespaces: Vec<String>,
    jobs_made: usize,
}

impl Pool {
    pub async fn create(cluster: &Cluster, seed: u64) -> Self {
        let (name, mut random) = (format!("pool-{seed}"), Rng::with_seed(seed));
        random.u64(..);
        let machine = |number| Machine {
            cpu: random.choice([16, 32]).unwrap(),
            gpus: random.choice(if number == 0 { [4, 8, 8] } else { [0, 4, 8] }).unwrap(),
            model: random.choice(["A100-80GB", "H100-80GB"]).unwrap(),
        };
        let machines = (0..2 + seed % 2).map(machine).collect();
        let flavors = [Flavors::One, Flavors::ByModel, Flavors::WithTopology][seed as usize % 3];
        let namespaces = (0..random.u8(1..=4)).map(|team| format!("{name}-team-{team}")).collect();
        let mut pool = Self { name, random, flavors, machines, namespaces, jobs_made: 0 };
        let objects = [pool.nodes(), pool.queues(cluster), pool.tenants()].concat();
        cluster.apply_all(&objects).await;
        pool
    }

    fn one_in(&mut self, count: u32) -> bool {
        self.random.u32(..count) == 0
    }

    fn pick<T>(&mut self, choices: impl IntoIterator<Item = T>) -> T {
        self.random.choice(Vec::from_iter(choices)).unwrap()
    }

    fn nodes(&self) -> Vec<Value> {
        let made =
            self.machines.iter().enumerate().map(|(number, Machine { cpu, gpus, model })| {
                let resources = json!({"cpu": cpu.to_string(), GPU: gpus.to_string()});
                let node = node(&format!("{}-node-{number}", self.name), resources)
                    .labelled(POOL, &self.name)
                    .labelled(RACK, ["a", "b"][number % 2]);
                if *gpus > 0 { node.labelled(MODEL, model) } else { node }
            });
        made.collect()
    }

    fn queues(&mut self, cluster: &Cluster) -> Vec<Value> {
        let name = self.name.clone();
        let flavor = |name: &str, labels| {
            object(cluster.kind("ResourceFlavor"), name, json!({"spec": {"nodeLabels": labels}}))
        };
        let mut objects = vec![flavor(&name, json!({POOL: name}))];
        if self.flavors == Flavors::WithTopology {
            let levels = json!({"spec": {"levels": [{"nodeLabel": RACK}, {"nodeLabel": HOST}]}});
            objects[0]["spec"]["topologyName"] = name.as_str().into();
            objects.push(object(cluster.kind("Topology"), &name, levels));
        }
        let percent = self.pick([75, 100, 100, 100, 125]);
        let teams = self.namespaces.len() as u32;
        let share = |total: u32| total * percent / 100 / teams;
        let cpu = share(self.machines.iter().map(|it| it.cpu).sum());
        let gpus = |model: &str| {
            share(
                self.machines.iter().filter(|it| it.model.contains(model)).map(|it| it.gpus).sum(),
            )
        };
        let mut queue = cluster_queue(cluster, "", &name, &[("cpu", cpu), (GPU, gpus(""))]);
        if self.flavors == Flavors::ByModel {
            let quotas = ["A100-80GB", "H100-80GB"].map(|model| {
                let name = format!("{name}-{}", model.to_lowercase());
                objects.push(flavor(&name, json!({POOL: self.name, MODEL: model})));
                json!({"name": name, "resources": [{"name": GPU, "nominalQuota": gpus(model)}]})
            });
            queue = cluster_queue(cluster, "", &name, &[("cpu", cpu)]);
            let groups = queue["spec"]["resourceGroups"].as_array_mut().unwrap();
            groups.push(json!({"coveredResources": [GPU], "flavors": quotas}));
        }
        if teams > 2 {
            objects.extend([0, 1].map(|number| self.department(cluster, number)));
        }
        for (number, team) in self.namespaces.clone().into_iter().enumerate() {
            let mut queue = queue.clone().with(json!({"metadata": {"name": team}, "spec": {
                "queueingStrategy": if self.one_in(5) { "StrictFIFO" } else { "BestEffortFIFO" },
                "preemption": {"withinClusterQueue": self.pick(["Never", "LowerPriority"])},
            }}));
            // Under fair sharing, Kueue 0.14 crashes when a queue that has no cohort tries to preempt.
            if teams > 1 || cluster.supplied.minor == 14 {
                let cohort = if teams > 2 {
                    format!("{name}-department-{}", number / 2)
                } else {
                    name.clone()
                };
                queue = in_cohort(cluster, queue, &cohort);
                let (spec, reclaim) =
                    (&mut queue["spec"], self.pick(["Never", "LowerPriority", "Any", "Any"]));
                spec["preemption"]["reclaimWithinCohort"] = reclaim.into();
                if reclaim != "Never" && self.one_in(4) {
                    spec["preemption"]["borrowWithinCohort"] = json!({"policy": "LowerPriority"});
                }
                spec["fairSharing"] = json!({"weight": self.pick([1, 1, 2])});
                let group = spec["resourceGroups"].as_array_mut().unwrap().last_mut().unwrap();
                let quota =
                    group["flavors"][0]["resources"].as_array_mut().unwrap().last_mut().unwrap();
                match self.random.u8(..5) {
                    0 => quota["borrowingLimit"] = 1.into(),
                    1 => quota["lendingLimit"] = 0.into(),
                    _ => {}
                }
            }
            objects.extend([managed_namespace(&team), queue, local_queue(cluster, &team, &team)]);
        }
        objects
    }

    /// A Cohort under the pool's own. Some limit the cpu that they borrow or lend.
    fn department(&mut self, cluster: &Cluster, number: u8) -> Value {
        let mut spec =
            json!({"parentName": self.name, "fairSharing": {"weight": self.pick([1, 1, 3])}});
        if let Some(limit) = self.pick([None, None, Some("borrowingLimit"), Some("lendingLimit")]) {
            let quota = json!({"name": "cpu", "nominalQuota": 0, limit: 4});
            let flavors = json!([{"name": self.name, "resources": [quota]}]);
            spec["resourceGroups"] = json!([{"coveredResources": ["cpu"], "flavors": flavors}]);
        }
        object(
            cluster.kind("Cohort"),
            &format!("{}-department-{number}", self.name),
            json!({"spec": spec}),
        )
    }

    /// What takes room on nodes or limits a namespace, and is not a job.
    fn tenants(&mut self) -> Vec<Value> {
        let (team, here) = (self.namespaces[0].clone(), json!({"nodeSelector": {POOL: self.name}}));
        let mut objects = Vec::new();
        if self.one_in(3) {
            let agent = daemon_set(&format!("default/{}", self.name), json!({"cpu": 1}));
            objects.push(agent.with_pod_spec(here.clone()));
        }
        objects.extend(match self.random.u8(..12) {
            0 | 1 => {
                let limits =
                    json!({"spec": {"limits": [{"type": "Container", "max": {"cpu": "6"}}]}});
                Some(object(("v1", "LimitRange"), &format!("{team}/ceiling"), limits))
            }
            2 => {
                let hard = json!({"spec": {"hard": {"requests.cpu": "30"}}});
                Some(object(("v1", "ResourceQuota"), &format!("{team}/budget"), hard))
            }
            3 => Some(
                deployment(&format!("{team}/server"), json!({"cpu": 1, GPU: 1})).in_queue("main"),
            ),
            4 => {
                let name = format!("default/{}-server", self.name);
                Some(deployment(&name, json!({"cpu": 1, GPU: 1})).with_pod_spec(here))
            }
            _ => None,
        });
        objects
    }

    /// About one in eight has a mistake in it.
    pub fn job(&mut self) -> Value {
        self.jobs_made += 1;
        let name = format!("{}/job-{}", self.pick(self.namespaces.clone()), self.jobs_made);
        let (largest, model) = (self.machines[0].gpus, self.machines[0].model);
        let gpus = self.pick([0, 1, 1, 2, 2, 4, 4, largest]);
        let pods = if gpus < 4 { self.pick([1, 1, 2, 3]) } else { 1 };
        let mut resources = json!({"cpu": self.pick([1, 2, 4, 8])});
        if gpus > 0 {
            resources[GPU] = gpus.into();
        }
        let (mut queue, mut spec, mut level) = ("main", json!({}), None);
        if gpus > 0 && self.flavors != Flavors::One && self.one_in(5) {
            spec["nodeSelector"] = json!({MODEL: model});
        }
        if self.flavors == Flavors::WithTopology && self.one_in(2) {
            level = Some(self.pick([RACK, HOST]));
        }
        match self.random.u8(..56) {
            0 => resources["cpu"] = 33.into(),
            1 => resources[GPU] = 64.into(),
            2 => resources["example.com/fpga"] = 1.into(),
            3 => spec["nodeSelector"] = json!({MODEL: "H100-80G"}),
            4 => {
                spec["volumes"] =
                    json!([{"name": "data", "persistentVolumeClaim": {"claimName": "gone"}}])
            }
            5 => queue = "mian",
            6 => level = Some("example.com/aisle"),
            _ => {}
        }
        let mut job = job(&name, pods, resources).in_queue(queue).with_pod_spec(spec);
        if let Some(level) = level {
            let annotations = json!({"kueue.x-k8s.io/podset-required-topology": level});
            job["spec"]["template"]["metadata"] = json!({"annotations": annotations});
        }
        if self.one_in(6) { job.labelled(PRIORITY_CLASS_LABEL, "urgent") } else { job }
    }
}
