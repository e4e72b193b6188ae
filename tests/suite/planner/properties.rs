//! What holds of every plan, along seeded histories of a cluster.

use std::collections::BTreeSet;

use fastrand::Rng;
use queue_steward::k8s::schema::Schema;
use serde_json::{Value, json};

use super::world::{World, world};
use crate::support::{
    crds,
    objects::{self, CLUSTER_QUEUE, FEATURE_GATE, STACK, object},
    random,
    requests::kind_of,
    rig::{frameworks, items, mappings, quotas, text},
};

/// Calls `check` with each state, before and after its plan has been applied.
fn along_histories(seeds: std::ops::Range<u64>, check: impl Fn(&mut Rng, u32, &World, &World)) {
    for seed in seeds {
        println!("seed {seed}");
        let random = &mut Rng::with_seed(seed);
        let minor = [0, 1, 2, 3, 4, 4, 4, 5, 5, 5][random.usize(..10)];
        let mut state = world(minor).with(objects::node("first", json!({"cpu": "1"})));
        if random.bool() {
            state = state.written_by("admin", random::kueue(random, minor));
        }
        if random.bool() {
            let kinds = ["MPIJob", "PaddleJob", "TFJob", "XGBoostJob"].into_iter();
            let operators = ["JobSetOperator", "LeaderWorkerSetOperator"]
                .map(|kind| object(("operator.openshift.io/v1", kind), "cluster", json!({})));
            let nics = (0..random.usize(10..16))
                .map(|index| objects::driver_class(&format!("nic{index}.net")));
            state = kinds
                .fold(state, |state, kind| state.with_crd("kubeflow.org", kind))
                .with_all(operators)
                .with_all(nics);
        }
        for _ in 0..4 {
            state.objects.retain(|object| {
                !["DeviceClass", "ResourceSlice"].contains(&kind_of(object).1) || random.u8(..6) > 0
            });
            state = state.with_all(
                (0..random.usize(..12)).map(|_| random::arrival(random)).collect::<Vec<_>>(),
            );
            if random.bool() {
                state = state.with(random::stack(random));
            }
            let next = state.clone().applied();
            check(random, minor, &state, &next);
            state = next;
        }
    }
}

fn seeds(first: u64) -> std::ops::Range<u64> {
    let count = std::env::var("QUEUE_STEWARD_SEEDS").map_or(25, |count| count.parse().unwrap());
    first..first + count
}

#[test]
fn the_output_fits_the_releases_schema_and_adds_nothing_that_stops_kueue() {
    along_histories(seeds(1000), |_, minor, before, after| {
        let kueue = after.kueue();
        if kueue.is_null() {
            return;
        }
        let root = crds::kueue(minor)["spec"]["versions"][0]["schema"]["openAPIV3Schema"].clone();
        serde_json::from_value::<Schema>(root)
            .unwrap()
            .at("spec")
            .unwrap()
            .check("spec", &kueue["spec"])
            .unwrap();
        assert!(!before.report()["decisions"].to_string().contains("does not take the result"));

        let list = items(&kueue["spec"]["config"]["resources"]["deviceClassMappings"]);
        let classes: Vec<String> =
            list.iter().flat_map(|mapping| items(&mapping["deviceClassNames"])).map(text).collect();
        assert_eq!(
            BTreeSet::from_iter(&classes).len(),
            classes.len(),
            "a class is in two mappings"
        );
        assert!(!frameworks(kueue).contains("JaxJob"));
        let gate_on =
            after.get(FEATURE_GATE, "cluster")["spec"] == objects::counters_gate(true)["spec"];
        let theirs = items(&kueue["metadata"]["managedFields"])
            .iter()
            .filter(|entry| entry["manager"] == "admin");
        let theirs: String = theirs.map(Value::to_string).collect();
        for mapping in list.iter().filter(|mapping| {
            !theirs.contains(&format!(r#"\"name\":\"{}\""#, text(&mapping["name"])))
        }) {
            assert!(gate_on || mapping["sources"].is_null(), "{mapping}");
            assert!(!mapping.to_string().contains("true &&"), "{mapping}");
        }
    });
}

#[test]
fn a_plan_is_a_fixed_point() {
    along_histories(seeds(2000), |_, _, before, after| {
        assert_eq!(
            after.report()["changes"],
            json!([]),
            "{:?}\n{:?}\n{:?}\n{}",
            mappings(before.kueue()),
            mappings(after.kueue()),
            mappings(after.clone().applied().kueue()),
            after.get(STACK, "default")
        );
        let covered = |world: &World| {
            BTreeSet::from_iter(
                quotas(world.get(CLUSTER_QUEUE, "default")).into_keys().map(|(_, name)| name),
            )
        };
        assert!(covered(after).is_superset(&covered(before)));
    });
}

#[test]
fn the_order_of_the_input_makes_no_difference() {
    along_histories(seeds(3000), |random, _, before, _| {
        let mut shuffled = before.clone().edit(STACK, "default", |stack| {
            for list in ["frameworks/enable", "frameworks/disable", "dra/deviceClassMappings"] {
                if let Some(Value::Array(list)) =
                    stack.pointer_mut(&format!("/spec/components/kueue/{list}"))
                {
                    random.shuffle(list);
                }
            }
        });
        random.shuffle(&mut shuffled.objects);

        assert_eq!(shuffled.report(), before.report());
    });
}
