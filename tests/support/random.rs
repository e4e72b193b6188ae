//! Seeded stacks and cluster objects, drawn from few names so that they collide often.

use fastrand::Rng;
use queue_steward::kueue::framework::Framework;
use serde_json::{Value, json};

use super::objects::{self, counter_mapping, object};

const CLASSES: [&str; 6] =
    ["gpu.example.com", "gpu.nvidia.com", "mig.nvidia.com", "dra.net", "dra.cpu", "gpu.amd.com"];
const MAPPING_NAMES: [&str; 5] =
    ["gpu", "gpu.memory", "nvidia.com/gpu", "dra.net", "gpu.example.com/memory"];

pub const LEGACY_FILES: [&str; 6] = [
    "waitForPodsReady: {enable: true, timeout: 2m, requeuingStrategy: {backoffLimitCount: 3}}\nfairSharing: {enable: true}",
    "waitForPodsReady: {enable: false}\nmanageJobsWithoutQueueName: false\nintegrations: {labelKeysToCopy: [team, cost, Bad_Key]}",
    "admissionFairSharing: {usageHalfLifeTime: 1h, usageSamplingInterval: 5m, resourceWeights: {cpu: 1, memory: 0.5}}",
    "integrations: {frameworks: [kubeflow.org/tfjob, kubeflow.org/jaxjob], labelKeysToCopy: [cost]}",
    "resources: {deviceClassMappings: [{name: gpu, deviceClassNames: [gpu.amd.com]}]}\nmultiKueue: {externalFrameworks: [{name: Job.v1.batch}]}",
    "broken: [",
];

fn pick<'a>(random: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[random.usize(..choices.len())]
}

fn some<T: Clone>(random: &mut Rng, all: &[T], most: usize) -> Vec<T> {
    let mut all = all.to_vec();
    random.shuffle(&mut all);
    all.truncate(random.usize(..=most));
    all
}

/// Valid together: no name or class is in two.
pub fn mappings(random: &mut Rng, with_fallbacks: bool) -> Vec<Value> {
    let pairs = some(random, &MAPPING_NAMES, 3).into_iter().zip(some(random, &CLASSES, 6));
    let mapping = |(name, class)| {
        let mut mapping =
            counter_mapping(name, class, pick(random, &["true", "device.driver != ''", "true &&"]));
        match random.u8(..3) {
            0 => mapping = json!({"name": name, "deviceClassNames": [class]}),
            1 if with_fallbacks => {
                mapping["fallbackName"] = pick(random, &["whole", "gpu.nvidia.com"]).into()
            }
            _ => {}
        }
        mapping
    };
    pairs.map(mapping).collect()
}

pub fn stack(random: &mut Rng) -> Value {
    let mut enable = some(random, Framework::ALL, 8);
    let disable = enable.split_off(enable.len() * 2 / 3);
    let mut kueue = json!({
        "frameworks": {"enable": enable, "disable": disable},
        "dra": {"discovery": pick(random, &["Auto", "Auto", "Disabled"]), "deviceClassMappings": mappings(random, true)},
        "autoCreateQueues": random.u8(..4) > 0,
    });
    if random.bool() {
        kueue["legacyConfig"] = json!({"namespace": "default"});
    }
    objects::stack(kueue)
}

/// A `Kueue` resource as an administrator might write it for kueue-operator `1.<minor>`.
pub fn kueue(random: &mut Rng, minor: u32) -> Value {
    let mut frameworks =
        some(random, &["Pod", "Deployment", "RayJob", "TFJob", "JobSet", "MPIJob"], 4);
    frameworks.push("BatchJob");
    let mut config = json!({"integrations": {"frameworks": frameworks}});
    let mappings = mappings(random, false);
    if minor >= 4 && !mappings.is_empty() {
        config["resources"] = json!({"deviceClassMappings": mappings});
    }
    match random.u8(..5) {
        0 => config["gangScheduling"] = json!({"policy": "None"}),
        1 => {
            config["gangScheduling"] =
                json!({"policy": "ByWorkload", "byWorkload": {"admission": "Parallel"}})
        }
        2 => config["integrations"]["labelKeysToCopy"] = json!([{"key": "cost"}, {"key": "mine"}]),
        _ => {}
    }
    objects::kueue(config)
}

/// Something that comes to a cluster, or changes in it. Its kind is served wherever DRA is.
pub fn arrival(random: &mut Rng) -> Value {
    let (class, node) = (pick(random, &CLASSES), pick(random, &["a", "b", "c"]));
    match random.u8(..10) {
        0 => objects::counters_gate(random.u8(..3) > 0),
        1 => objects::legacy_config("default", pick(random, &LEGACY_FILES)),
        2 => objects::node(
            node,
            json!({"cpu": random.u8(1..).to_string(), "nvidia.com/gpu": random.u8(..3).to_string()}),
        ),
        3 => objects::managed_namespace(node),
        4 => objects::slice(node, class, random.usize(..4)),
        5 | 6 => objects::partitioned_slice(node, class),
        7 => {
            let selectors = &objects::driver_class(class)["spec"]["selectors"];
            object(
                objects::DEVICE_CLASS,
                class,
                json!({"spec": {"selectors": selectors, "extendedResourceName": "nvidia.com/gpu"}}),
            )
        }
        _ => objects::driver_class(class),
    }
}

/// `sharing` for the teams `a` to `d`, with departments, whole nodes and dated guarantees of the
/// flavors `a100` and `h100`. Of 2030, each guarantee holds for some months.
pub fn organisation(random: &mut Rng) -> Value {
    let mut left = 100;
    let teams = ["a", "b", "c", "d"].map(|name| {
        let share = random.u32(..=left.min(45));
        left -= share;
        let mut team = json!({"name": name, "share": format!("{share}%")});
        if let Some(department) = ["east", "west"].get(random.usize(..3)) {
            team["department"] = json!(department);
        }
        if random.u8(..3) == 0 {
            let flavor = ["a100", "h100"][random.usize(..2)];
            let mut guarantee = match random.bool() {
                true => json!({"flavor": flavor, "nodes": random.u8(..3)}),
                false => json!({"flavor": flavor, "resource": "nvidia.com/gpu", "amount": random.u8(..12)}),
            };
            for (field, months) in [("from", 1..7), ("until", 7..13)] {
                if random.bool() {
                    guarantee[field] = format!("2030-{:02}-01T00:00:00Z", random.u8(months)).into();
                }
            }
            team["guarantees"] = json!([guarantee]);
        }
        (team, share)
    });
    let departments = ["east", "west"].map(|name| {
        let own = teams.iter().filter(|(team, _)| team["department"] == name);
        let limit = random.u32(own.map(|(_, share)| share).sum::<u32>()..=100);
        json!({"name": name, "limit": format!("{limit}%"), "lend": random.bool()})
    });
    let teams = teams.map(|(team, _)| team);
    json!({"reclaim": "Any", "wholeNodes": random.bool(), "departments": departments, "teams": teams})
}
