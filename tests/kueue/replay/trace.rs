//! Samples of Alibaba's cluster-trace-gpu-v2023 (Weng et al., "Beware of Fragmentation", USENIX ATC
//! 2023), as Nodes and Jobs.

use std::{collections::BTreeMap, path::Path};

use serde_json::{Value, json};

use crate::{
    cluster::objects::{self, Build, GPU, MODEL_LABEL},
    support::crds,
};

const NODES_IN_A_SAMPLE: usize = 24;

#[derive(Clone, Debug, PartialEq)]
pub struct Resources {
    cpu_milli: u32,
    memory_mib: u32,
    pub gpus: u32,
}

#[derive(Clone, Debug)]
pub struct Node {
    name: String,
    allocatable: Resources,
    model: String,
}

#[derive(Clone, Debug)]
pub struct Task {
    pub name: String,
    /// A part of a GPU counts as one.
    pub requests: Resources,
    /// Empty if it accepts any.
    models: Vec<String>,
}

pub struct Trace {
    pub nodes: Vec<Node>,
    pub tasks: Vec<Task>,
}

type Row = BTreeMap<String, String>;

/// The trace quotes no cell.
fn rows(file: &Path) -> Vec<Row> {
    let text = std::fs::read_to_string(file).unwrap_or_else(|error| panic!("{file:?}: {error}"));
    let mut lines = text.lines().map(|line| line.split(',').map(str::to_owned));
    let titles = lines.next().expect("a line of titles");
    lines.map(|cells| titles.clone().zip(cells).collect()).collect()
}

impl Resources {
    fn read(row: &Row, gpu_column: &str) -> Self {
        let number = |column: &str| row[column].parse().unwrap();
        Self {
            cpu_milli: number("cpu_milli"),
            memory_mib: number("memory_mib"),
            gpus: number(gpu_column),
        }
    }

    fn to_json(&self) -> Value {
        let Self { cpu_milli, memory_mib, gpus } = self;
        json!({"cpu": format!("{cpu_milli}m"), "memory": format!("{memory_mib}Mi")})
            .with(json!({GPU: (*gpus > 0).then(|| gpus.to_string())}))
    }
}

impl Node {
    /// One with GPUs has the labels of NVIDIA's GPU operator, and the usual taint.
    pub fn manifest(&self) -> Value {
        let node = objects::node(&self.name, self.allocatable.to_json());
        if self.allocatable.gpus == 0 {
            return node;
        }
        node.labelled(MODEL_LABEL, &self.model)
            .labelled("nvidia.com/gpu.present", "true")
            .tainted(GPU, "present")
    }
}

impl Task {
    /// A Job of one pod that names no queue. It tolerates the GPU taint only if it asks for a GPU.
    pub fn job(&self, namespace: &str) -> Value {
        let mut job =
            objects::job(&format!("{namespace}/{}", self.name), 1, self.requests.to_json());
        if self.requests.gpus > 0 {
            job = job.with_pod_spec(json!({"tolerations": [{"key": GPU, "operator": "Exists"}]}));
        }
        if !self.models.is_empty() {
            let model = json!({"key": MODEL_LABEL, "operator": "In", "values": self.models});
            let required = json!({"nodeSelectorTerms": [{"matchExpressions": [model]}]});
            let affinity = json!({"requiredDuringSchedulingIgnoredDuringExecution": required});
            job = job.with_pod_spec(json!({"affinity": {"nodeAffinity": affinity}}));
        }
        job
    }

    pub fn is_shaped_like(&self, other: &Self) -> bool {
        (&self.requests, &self.models) == (&other.requests, &other.models)
    }
}

impl Trace {
    pub fn read() -> Self {
        let shared = crds::shared();
        let shared = shared.expect("QUEUE_STEWARD_SHARED names the directory that has traces/");
        let directory = shared.join("traces/alibaba-2023");
        let nodes = rows(&directory.join("nodes.csv")).into_iter().map(|row| Node {
            name: row["sn"].clone(),
            allocatable: Resources::read(&row, "gpu"),
            model: row["model"].clone(),
        });
        let tasks = rows(&directory.join("tasks.csv")).into_iter().map(|row| Task {
            name: row["name"].clone(),
            requests: Resources::read(&row, "num_gpu"),
            models: row["gpu_spec"].split_terminator('|').map(str::to_owned).collect(),
        });
        Self { nodes: nodes.collect(), tasks: tasks.collect() }
    }

    pub fn gpus(&self) -> u32 {
        self.nodes.iter().map(|node| node.allocatable.gpus).sum()
    }

    /// Nodes drawn at random, and tasks drawn at random until they ask for exactly those nodes' GPUs.
    ///
    /// Tasks without a GPU are kept as they come. One that accepts no model of the sample is passed
    /// over, and so is one that would ask for more GPUs than are left.
    pub fn sample(&self, seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut nodes, mut drawn) = (self.nodes.clone(), self.tasks.clone());
        random.shuffle(&mut nodes);
        random.shuffle(&mut drawn);
        nodes.truncate(NODES_IN_A_SAMPLE);
        let mut sample = Self { nodes, tasks: Vec::new() };
        let mut left = sample.gpus();
        for task in drawn {
            let has_a_model = task.models.is_empty()
                || sample.nodes.iter().any(|node| task.models.contains(&node.model));
            if left > 0 && has_a_model && task.requests.gpus <= left {
                left -= task.requests.gpus;
                sample.tasks.push(task);
            }
        }
        assert_eq!(left, 0, "the trace has too few tasks");
        sample
    }
}
