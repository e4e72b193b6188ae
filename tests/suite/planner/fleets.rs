//! What holds for every fleet and every setting, on seeded random ones.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use queue_steward::k8s::quantity::Quantity;
use serde_json::{Value, json};

use super::world::{World, world};
use crate::support::{
    crds,
    fleet::{GPU, HOSTNAME, labelled, node, sharing, tainted},
    objects::{CLUSTER_QUEUE, FLAVOR},
    requests::{kind_of, name_of},
    rig::{items, quotas, text},
};

const SEEDS: u64 = 60;
const ZONE: &str = "example.com/zone";
/// Some spell one name, some a name that is taken, and some none that is valid.
const MODELS: [&str; 9] = [
    "A100",
    "a100",
    "A_100",
    "A-100",
    "H100",
    "default-flavor",
    "a..b",
    "",
    "NVIDIA-RTX-PRO-6000-Blackwell-Server-Edition-MIG-1g.24gb-SHARED",
];

fn random_node(random: &mut Rng, number: usize) -> Value {
    let model = MODELS[random.usize(..MODELS.len())];
    let mut node = node(&format!("n{number}"), model, random.u32(..9));
    node["status"]["allocatable"]["cpu"] = format!("{}m", random.u32(1..99_000)).into();
    if let Some(zone) = random.choice([Some("East"), Some("east"), Some(""), None]).flatten() {
        node = labelled(node, ZONE, zone);
    }
    match random.choice([GPU, ZONE, "repair", "", ""]).unwrap() {
        "" => node,
        key => tainted(node, key),
    }
}

fn random_settings(random: &mut Rng) -> Value {
    let layouts = [
        json!({"by": "Vendor"}),
        json!({"by": "Model"}),
        json!({"by": "Pool"}),
        json!({"by": "Pool", "labels": [ZONE]}),
        json!({"by": "Pool", "labels": [ZONE], "topology": [HOSTNAME]}),
    ];
    let shares = [(); 3].map(|()| format!("{}%", f64::from(random.u32(..333)) / 10.0));
    let mut teams = sharing(&[("a", &shares[0]), ("b", &shares[1]), ("c", &shares[2])]);
    (teams["teams"][0]["limit"], teams["teams"][1]["lend"]) = (json!("60%"), json!(false));
    let flavors = random.choice(layouts);
    json!({"flavors": flavors, "sharing": (random.u8(..4) > 0).then_some(teams), "capacity": {"lossDelay": "0s"}})
}

/// An empty cluster with random settings, and the nodes to put in it.
fn draw(seed: u64) -> (World, Vec<Value>, Rng) {
    let mut random = Rng::with_seed(seed);
    let nodes = (0..random.usize(1..14)).map(|number| random_node(&mut random, number)).collect();
    let kinds = ["ResourceFlavor", "ClusterQueue", "LocalQueue", "Topology"];
    let crds = kinds.map(|kind| crds::open("kueue.x-k8s.io", kind, "Cluster", &["v1beta2"]));
    let world = world(4).with_all(crds).setting(random_settings(&mut random));
    (world, nodes, random)
}

fn queues(world: &World) -> BTreeMap<String, &Value> {
    let queues = world.objects.iter().filter(|it| kind_of(it).1 == CLUSTER_QUEUE.1);
    queues.map(|queue| (name_of(queue), queue)).collect()
}

fn amount(value: &Value) -> Quantity {
    value.as_str().map_or(Quantity::ZERO, |it| it.parse().unwrap())
}

#[test]
fn the_queues_and_flavors_sum_to_exactly_what_the_nodes_have() {
    for seed in 0..SEEDS {
        let (world, nodes, _) = draw(seed);
        let world = world.with_all(nodes.clone()).applied();

        let all: Vec<_> = queues(&world).into_values().flat_map(quotas).collect();
        for resource in ["cpu", "memory", GPU] {
            let given = all.iter().filter(|((_, name), _)| name == resource).map(|it| it.1);
            let there = nodes.iter().map(|it| amount(&it["status"]["allocatable"][resource]));
            assert_eq!(given.sum::<Quantity>(), there.sum(), "seed {seed}: {resource}");
        }
        assert_eq!(world.plan().changes().count(), 0, "seed {seed}");
    }
}

#[test]
fn each_node_adds_to_one_flavor_that_selects_it_and_costs_no_team_a_device() {
    for seed in 0..SEEDS {
        let (world, nodes, mut random) = draw(seed);
        let twin = nodes[random.usize(..nodes.len())].clone();
        let before = world.with_all(nodes).applied();
        let mut added = twin.clone();
        added["metadata"]["name"] = "added".into();

        let after = before.clone().with(added).applied();

        let mut grown = BTreeMap::<String, BTreeSet<String>>::new();
        for (name, queue) in queues(&after) {
            let old = quotas(before.get(CLUSTER_QUEUE, &name));
            for (key, now) in quotas(queue) {
                // Its cpu goes with its part of the devices, which rounding can make smaller.
                let may_fall =
                    key.1 != GPU && quotas(queue).contains_key(&(key.0.clone(), GPU.into()));
                assert!(
                    name == "default" || may_fall || now >= old[&key],
                    "seed {seed}: {name} {key:?}"
                );
                if now > old[&key] {
                    grown.entry(key.1).or_default().insert(key.0);
                }
            }
        }
        assert!(grown.contains_key("cpu"), "seed {seed}");
        for flavors in grown.into_values() {
            assert_eq!(flavors.len(), 1, "seed {seed}: {flavors:?}");
            let labels = &after.get(FLAVOR, flavors.first().unwrap())["spec"]["nodeLabels"];
            for (key, value) in labels.as_object().into_iter().flatten() {
                assert_eq!(twin["metadata"]["labels"][key], *value, "seed {seed}");
            }
        }
    }
}

#[test]
fn names_and_order_do_not_depend_on_which_node_came_first() {
    for seed in 0..SEEDS / 2 {
        let (world, mut nodes, mut random) = draw(seed);
        let at_once = world.clone().with_all(nodes.clone()).applied();
        random.shuffle(&mut nodes);

        let one_by_one = nodes.into_iter().fold(world, |world, node| world.with(node).applied());

        let quota = |world: &World| ["cpu", GPU].map(|resource| world.quota("default", resource));
        assert_eq!(quota(&one_by_one), quota(&at_once), "seed {seed}");
    }
}

/// The rules of Kueue's webhooks, which its CRDs alone do not have.
#[test]
fn every_plan_passes_kueues_validation() {
    let is_label = |name: &str| {
        let is_part = |part: &str| {
            !part.is_empty()
                && part.trim_matches('-') == part
                && part
                    .bytes()
                    .all(|it| it.is_ascii_lowercase() || it.is_ascii_digit() || it == b'-')
        };
        name.len() <= 63 && name.split('.').all(is_part)
    };
    for seed in 0..SEEDS {
        let (world, nodes, mut random) = draw(seed);
        let first = world.with_all(nodes).applied();
        let second = first.clone().setting(random_settings(&mut random)).applied();

        for world in [first, second] {
            for spec in queues(&world).into_values().map(|queue| &queue["spec"]) {
                let (mut listed, mut covered) = (BTreeSet::new(), BTreeSet::new());
                for group in items(&spec["resourceGroups"]) {
                    let resources = items(&group["coveredResources"]);
                    assert!(resources.iter().all(|it| covered.insert(text(it))), "seed {seed}");
                    for flavor in items(&group["flavors"]) {
                        let (name, quotas) = (text(&flavor["name"]), items(&flavor["resources"]));
                        let its = &world.get(FLAVOR, &name)["spec"];
                        assert!(its.is_object() && is_label(&name), "seed {seed}: {name}");
                        assert!(its["topologyName"].is_null() || its["nodeLabels"].is_object());
                        assert!(listed.insert(name), "seed {seed}");
                        assert!(quotas.iter().map(|it| &it["name"]).eq(resources), "seed {seed}");
                        for quota in quotas {
                            let limits = [&quota["borrowingLimit"], &quota["lendingLimit"]];
                            assert!(
                                spec["cohortName"].is_string()
                                    || limits.iter().all(|it| it.is_null()),
                                "seed {seed}"
                            );
                            assert!(limits.iter().all(|it| amount(it) >= Quantity::ZERO));
                            assert!(amount(limits[1]) <= amount(&quota["nominalQuota"]));
                        }
                    }
                }
            }
        }
    }
}
