//! The queues that `sharing` keeps.

use serde_json::{Value, json};

use super::{
    hardware::{gpus, gpus_in},
    world::{World, in_both_versions},
};
use crate::support::objects::stack;

/// Teams `vision`, which the namespace is in, and `speech` each have four of eight GPUs.
pub fn teams<'w>(world: &'w mut World, reclaim: &str) -> &'w mut World {
    let cohort = world.by_version("cohort", "cohortName");
    let owned = json!({"manager": "queue-steward", "operation": "Apply", "fieldsV1": {"f:spec": {"f:resourceGroups": {}}}});
    let teams = ["vision", "speech"].map(|name| {
        let metadata = json!({"labels": {"app.kubernetes.io/managed-by": "queue-steward"}, "managedFields": [owned]});
        let spec = json!({
            cohort: "queue-steward", "resourceGroups": gpus_in(&[("default-flavor", 4)]),
            "namespaceSelector": {"matchLabels": {"queue-steward.io/team": name}},
            "preemption": {"reclaimWithinCohort": reclaim},
        });
        world.add_queued("ClusterQueue", name, json!({"metadata": metadata, "spec": spec}));
        json!({"name": name, "share": "50%"})
    });
    world
        .remove("ClusterQueue/shared")
        .spec("LocalQueue/main", json!({"clusterQueue": "vision"}))
        .label("Namespace/team", "queue-steward.io/team", "vision")
        .add(stack(
            json!({"autoCreateQueues": true, "sharing": {"reclaim": reclaim, "teams": teams}}),
        ))
}

pub fn held<'w>(world: &'w mut World, team: &str, count: u32) -> &'w mut World {
    let name = format!("{team}-work");
    world.job_on("a", &name, count).admission(&name, json!({"clusterQueue": team}))
}

/// Sets a field of a team in the stack, and the field of its queue that the operator makes of it.
fn set(
    world: &mut World,
    team: usize,
    (field, value): (&str, Value),
    (limit, amount): (&str, u32),
) {
    let entry = &mut world.at("DataScienceStack/default")["spec"]["components"]["kueue"]["sharing"]
        ["teams"][team];
    entry[field] = value;
    let queue = format!("ClusterQueue/{}", entry["name"].as_str().unwrap());
    world.at(&queue)["spec"]["resourceGroups"][0]["flavors"][0]["resources"][0][limit] =
        amount.into();
}

#[test]
fn a_team_whose_share_is_used_up_has_to_borrow() {
    in_both_versions(|world| {
        held(held(teams(world, "Any"), "vision", 4), "speech", 4).job("train", gpus(1));
        let report = world.explain("job/train");
        report.says(
            "The share of team vision (50%) is 4 nvidia.com/gpu, and it uses 4. So job/train has to borrow",
        );
        report.says("by team speech (4)").omits("reclaim");
    });
}

#[test]
fn a_borrowed_share_names_the_borrower_and_says_whether_it_is_reclaimed() {
    in_both_versions(|world| {
        for (reclaim, said, is_patched) in [
            ("Any", "Kueue will reclaim it", false),
            ("LowerPriority", "only from work of lower priority", true),
            ("Never", "Kueue does not take it back", true),
        ] {
            let mut world = world.clone();
            held(teams(&mut world, reclaim), "speech", 7).job("train", gpus(2));
            let report = world.explain("job/train");
            report
                .is(&["WaitingForQuota"])
                .waiting_helps(true)
                .says("borrowed by team speech (3)")
                .says(said);
            let patches = report.fix().starts_with("kubectl patch dss")
                && report.fix().contains(r#"{"reclaim":"Any"}"#);
            assert_eq!(patches, is_patched, "{report:?}");
        }
    });
}

#[test]
fn a_borrower_that_never_ends_leaves_a_promise_only_where_the_share_is_reclaimed() {
    in_both_versions(|world| {
        for (reclaim, helps) in [("Any", json!(true)), ("Never", json!(null))] {
            let mut world = world.clone();
            teams(&mut world, reclaim).deployment("main").charge("model-a-0", "default-flavor", 8);
            world.admission("model-a-0", json!({"clusterQueue": "speech"})).job("train", gpus(2));
            world.spec("Workload/model-a-0", json!({"queueName": "elsewhere"}));
            world.pod_spec("model-a-0", json!({"restartPolicy": "Always"}));
            world.explain("job/train").waiting_helps(helps);
        }
    });
}

#[test]
fn every_fix_changes_the_stack_or_the_namespace_and_never_a_queue_that_is_kept() {
    in_both_versions(|world| {
        teams(world, "Any").job("train", gpus(6));
        let (mut limited, mut keeping, mut outside) = (world.clone(), world.clone(), world.clone());
        set(&mut limited, 0, ("limit", "62.5%".into()), ("borrowingLimit", 1));
        set(&mut keeping, 1, ("lend", false.into()), ("lendingLimit", 0));
        outside.label("Namespace/team", "queue-steward.io/team", ());
        world.pod_set("train", json!({"count": 2}));
        for (world, said) in [
            (&limited, r#"/sharing/teams/0/limit","value":"75%""#),
            (&keeping, r#"/sharing/teams/1/lend","value":true"#),
            (&outside, "label namespace/team queue-steward.io/team=vision"),
            (world, "can add nodes"),
        ] {
            world.explain("job/train").waiting_helps(false).says(said).omits("clusterqueue/");
        }
    });
}

#[test]
fn a_team_at_its_limit_is_told_so_while_others_have_quota_idle() {
    in_both_versions(|world| {
        held(teams(world, "Any"), "vision", 5).job("train", gpus(1));
        set(world, 0, ("limit", "62.5%".into()), ("borrowingLimit", 1));
        let report = world.explain("job/train");
        report.waiting_helps(true).says("limit of 62.5%").says(r#"/limit","value":"75%""#);
    });
}
