//! Pending work that Kueue would admit and that would then not end, and what it means for the rest.

use std::collections::BTreeSet;

use fastrand::Rng;
use serde_json::{Value, json};

use super::{
    hardware::{GPU, MODEL, gpus, gpus_in},
    world::{World, cpu_in, in_both_versions},
};
use crate::support::objects::object;

impl World {
    pub fn quota(&mut self, count: u32) -> &mut Self {
        let groups = gpus_in(&[("default-flavor", count)]);
        self.spec("ClusterQueue/shared", json!({"resourceGroups": groups}))
    }

    pub fn priority(&mut self, workload: &str, priority: usize) -> &mut Self {
        self.spec(&format!("Workload/{workload}"), json!({"priority": priority}))
    }

    /// Kueue admits it, and no node matches it.
    fn misspelt_job(&mut self, name: &str, count: u32) -> &mut Self {
        self.job(name, gpus(count)).pod_spec(name, json!({"nodeSelector": {MODEL: "H100-80G"}}))
    }

    pub fn with_volume(&mut self, workload: &str) -> &mut Self {
        let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "corpus"}}]);
        self.pod_spec(workload, json!({"volumes": volumes}))
    }

    /// A StatefulSet whose Workload is pending.
    fn server(&mut self, requests: Value) -> &mut Self {
        self.replicated("StatefulSet", "model", "main").workload("model", "main", requests);
        self.own("Workload/model", "StatefulSet/model")
    }

    /// Only node `a` has four GPUs, and `first` is on it. `second` has the one GPU of node `small`.
    fn one_large_node(&mut self) -> &mut Self {
        self.two_gpu_nodes().remove("Node/b").node("small", gpus(1)).quota(5);
        self.job_on("a", "first", 4).job_on("small", "second", 1)
    }

    /// `first` has all four GPUs of the quota. `typo` wants them next, and then `train` wants three.
    fn behind_a_typo(&mut self) -> &mut Self {
        self.two_gpu_nodes().quota(4).job_on("a", "first", 4);
        self.misspelt_job("typo", 4).priority("typo", 1).job("train", gpus(3))
    }
}

#[test]
fn work_that_can_never_run_may_take_the_quota_unless_a_strict_line_has_it_behind() {
    in_both_versions(|world| {
        let report = world.behind_a_typo().explain("job/train");
        report.is(&["WaitingForQuota"]).waiting_helps(()).says("such as job/typo");

        world.spec("ClusterQueue/shared", json!({"queueingStrategy": "StrictFIFO"}));
        world.priority("train", 2).explain("job/train").waiting_helps(true);
    });
}

#[test]
fn the_answer_is_open_where_it_depends_on_which_job_ends_first_unless_it_can_preempt() {
    in_both_versions(|world| {
        world.two_gpu_nodes().quota(4).job_on("a", "first", 2).job_on("b", "second", 2);
        world.misspelt_job("typo", 2).job("train", gpus(4));
        for name in ["first", "second", "train"] {
            world.priority(name, 1);
        }
        world.explain("job/train").waiting_helps(()).says("such as job/typo");

        let preemption = json!({"preemption": {"withinClusterQueue": "LowerPriority"}});
        world.spec("ClusterQueue/shared", preemption).explain("job/train").waiting_helps(true);
    });
}

#[test]
fn work_that_a_time_limit_would_stop_gives_the_quota_back() {
    let gangs = json!({"config": {"gangScheduling": {"policy": "ByWorkload"}}});
    for (address, spec) in [
        ("Job/typo", json!({"activeDeadlineSeconds": 60})),
        ("Workload/typo", json!({"maximumExecutionTimeSeconds": 60})),
        ("Kueue/cluster", gangs),
    ] {
        let world = &mut World::new("v1beta2");
        world.behind_a_typo().kueue(&["BatchJob"]).explain("job/train").waiting_helps(());
        world.spec(address, spec).explain("job/train").waiting_helps(true);
    }
}

#[test]
fn a_volume_claim_that_was_not_seen_withdraws_the_promise_from_its_job_and_from_what_is_behind() {
    let claim = |name| object(("v1", "PersistentVolumeClaim"), &format!("team/{name}"), json!({}));
    let world = &mut World::new("v1beta2");
    world.two_gpu_nodes().quota(4).job_on("a", "first", 4).job("train", gpus(3));
    world.job("reader", gpus(4)).priority("reader", 1).with_volume("reader");
    world.explain("job/reader").waiting_helps(()).says("PersistentVolumeClaim corpus");
    world.explain("job/train").waiting_helps(()).says("such as job/reader");

    world.add(claim("other")).explain("job/train").waiting_helps(()).says("such as job/reader");
    world.add(claim("corpus")).explain("job/train").waiting_helps(true);
}

#[test]
fn a_pending_server_may_keep_the_room_on_nodes_where_the_quota_is_enough_for_both() {
    in_both_versions(|world| {
        world.one_large_node().job("train", gpus(4)).explain("job/train").waiting_helps(true);
        world.server(gpus(1)).explain("job/train").waiting_helps(()).says("could keep the room");
        world.node("c", gpus(4)).explain("job/train").waiting_helps(true);
    });
}

#[test]
fn a_job_that_a_server_could_keep_from_its_node_would_keep_its_quota_from_others() {
    let world = &mut World::new("v1beta2");
    world.one_large_node().job("wide", gpus(4)).priority("wide", 1).job("train", gpus(2));
    world.explain("job/train").waiting_helps(true);
    world.server(gpus(1)).explain("job/train").waiting_helps(());
}

#[test]
fn a_server_may_take_the_node_that_an_admitted_job_waits_for_and_so_its_quota_from_others() {
    let world = &mut World::new("v1beta2");
    world.two_gpu_nodes().remove("Node/b").quota(6).job_on("a", "first", 2);
    world.unplaced_job("wide", 4).job("train", gpus(2));
    for job in ["job/wide", "job/train"] {
        world.explain(job).waiting_helps(true);
        world.clone().server(gpus(1)).explain(job).waiting_helps(());
    }
}

#[test]
fn a_server_that_may_be_preempted_may_come_back_on_another_node() {
    let world = &mut World::new("v1beta2");
    world.one_large_node().replicated("StatefulSet", "second", "main");
    world.own("Workload/second", "StatefulSet/second").priority("first", 1);
    world.job("train", gpus(4)).job("urgent", gpus(1)).priority("urgent", 1);
    world.explain("job/train").waiting_helps(true);

    let preemption = json!({"preemption": {"withinClusterQueue": "LowerPriority"}});
    world.spec("ClusterQueue/shared", preemption);
    world.explain("job/train").waiting_helps(()).says("such as statefulset/second");

    // With two large nodes, it leaves one of them free wherever it is.
    world.remove("Node/small").node("small", gpus(4)).explain("job/train").waiting_helps(true);
}

#[test]
fn a_server_is_reclaimed_and_may_move_only_if_its_queue_borrows() {
    for (lent, expected) in [(1, Some(true)), (0, None)] {
        let world = &mut World::new("v1beta2");
        world.one_large_node().quota(5 - lent).replicated("StatefulSet", "second", "side");
        world.own("Workload/second", "StatefulSet/second").job("train", gpus(4));
        let groups = gpus_in(&[("default-flavor", lent)]);
        let spec = json!({"cohortName": "all", "namespaceSelector": {}, "resourceGroups": groups});
        world.add_queued("ClusterQueue", "other", json!({"spec": spec}));
        world.admission("second", json!({"clusterQueue": "other"}));
        let reclaims = json!({"cohortName": "all", "preemption": {"reclaimWithinCohort": "Any"}});
        world.spec("ClusterQueue/shared", reclaims).explain("job/train").waiting_helps(expected);
    }
}

#[test]
fn many_servers_that_may_be_preempted_leave_as_much_room_as_they_do_now() {
    let world = &mut World::new("v1beta2");
    world.node("a", gpus(100)).quota(100).job_on("a", "first", 30).priority("first", 1);
    for name in (0..70).map(|number| format!("model-{number}")) {
        world.job_on("a", &name, 1).replicated("StatefulSet", &name, "main");
        world.own(&format!("Workload/{name}"), &format!("StatefulSet/{name}"));
    }
    let preemption = json!({"preemption": {"withinClusterQueue": "LowerPriority"}});
    world.spec("ClusterQueue/shared", preemption);
    world.job("urgent", gpus(1)).priority("urgent", 1).job("train", gpus(30));
    world.explain("job/train").waiting_helps(true);
}

#[test]
fn a_pending_servers_pod_closes_one_node_at_most_though_it_could_do_that_in_two_ways() {
    let world = &mut World::new("v1beta2");
    let both = |cpu: u32, count: u32| json!({"cpu": cpu.to_string(), GPU: count.to_string()});
    let mut groups = gpus_in(&[("default-flavor", 8)]);
    groups.as_array_mut().unwrap().push(cpu_in(&[("plain", 16)])[0].take());
    world.add_queued("ResourceFlavor", "plain", json!({}));
    world.node("a", both(8, 4)).node("b", both(8, 4));
    world.spec("ClusterQueue/shared", json!({"resourceGroups": groups}));
    world.job_on("a", "first", 4).job_on("b", "second", 4).job("train", both(8, 4));
    world.server(both(1, 1)).explain("job/train").waiting_helps(true);

    world.pod_set("model", json!({"count": 2})).explain("job/train").waiting_helps(());
}

#[test]
fn pods_that_would_never_start_may_fill_a_resource_quota() {
    let budget = |hard: u32| {
        let hard = json!({format!("requests.{GPU}"): hard.to_string()});
        object(("v1", "ResourceQuota"), "team/budget", json!({"spec": {"hard": hard}}))
    };
    let world = &mut World::new("v1beta2");
    world.two_gpu_nodes().job_on("a", "first", 4).job_on("b", "second", 4);
    world.misspelt_job("typo", 4).job("train", gpus(3));
    world.clone().add(budget(7)).explain("job/train").waiting_helps(true);
    world.add(budget(6)).explain("job/train").waiting_helps(()).says("fill ResourceQuota budget");
}

#[test]
fn room_that_kueue_keeps_in_a_topology_for_pods_that_never_start_is_not_promised() {
    in_both_versions(|world| {
        world.two_gpu_nodes().remove("Node/b").topology();
        world.add(object(("v1", "PersistentVolumeClaim"), "team/other", json!({})));
        world.unplaced_job("reader", 2).with_volume("reader").job("train", gpus(3));
        world.refuse("train", "topology \"hosts\" doesn't allow to fit any of 1 pod(s)");
        let report = world.explain("job/train");
        report.is(&["Fragmented"]).waiting_helps(()).says("keeps room on nodes for job/reader");
    });
}

#[test]
fn room_that_kueue_reserves_in_a_topology_for_another_queues_head_is_named() {
    in_both_versions(|world| {
        world.beside_a_strict_queue().topology().job_in("side", "head", gpus(4));
        world.job("train", gpus(1));
        world.refuse("train", "topology \"hosts\" doesn't allow to fit any of 1 pod(s)");
        let report = world.explain("job/train");
        report.is(&["Fragmented"]).waiting_helps(true).says("keeps room on nodes for job/head");
    });
}

#[test]
fn nothing_is_reserved_for_a_head_that_kueue_could_never_admit() {
    let world = &mut World::new("v1beta2");
    world.beside_a_strict_queue().job("train", gpus(2));
    world.refuse("train", "Workload no longer fits after processing another workload");
    world.job_in("side", "head", json!({GPU: "4", "example.com/fpga": "1"}));
    world.explain("job/train").waiting_helps(true).omits("job/head");
}

#[derive(Clone, Copy)]
struct Job {
    gpus: u32,
    can_run: bool,
}

/// For each way in which things can end: the places of the jobs in `line` that never get quota.
fn left_waiting(held: &[Job], line: &[(usize, Job)], is_strict: bool) -> BTreeSet<Vec<usize>> {
    let free = 8 - held.iter().map(|it| it.gpus).sum::<u32>();
    let mut tried = line.iter().take(if is_strict { 1 } else { line.len() });
    let mut ends = BTreeSet::new();
    if let Some(next) = tried.position(|(_, job)| job.gpus <= free) {
        let rest = [&line[..next], &line[next + 1..]].concat();
        ends = left_waiting(&[held, &[line[next].1]].concat(), &rest, is_strict);
    }
    for ended in (0..held.len()).filter(|&it| held[it].can_run && !line.is_empty()) {
        ends.extend(left_waiting(&[&held[..ended], &held[ended + 1..]].concat(), line, is_strict));
    }
    if ends.is_empty() {
        ends.insert(line.iter().map(|(place, _)| *place).collect());
    }
    ends
}

#[test]
fn in_one_queue_an_answer_is_certain_only_where_every_order_agrees() {
    let mut answers = BTreeSet::new();
    for seed in 0..40 {
        let (mut random, mut world) = (Rng::with_seed(seed), World::new("v1beta2"));
        let is_strict = seed % 4 == 0;
        let strategy = if is_strict { "StrictFIFO" } else { "BestEffortFIFO" };
        world.two_gpu_nodes().spec("ClusterQueue/shared", json!({"queueingStrategy": strategy}));
        let part = random.u32(1..4);
        world.job_on("a", "first", 4).job_on("b", "second", part).job_on("b", "third", 4 - part);
        let held = [4, part, 4 - part].map(|gpus| Job { gpus, can_run: true });
        let job = |place| (place, Job { gpus: random.u32(2..=4), can_run: random.bool() });
        let line = Vec::from_iter((0..6).map(job));
        for (place, job) in &line {
            let name = format!("job-{place}");
            match job.can_run {
                true => world.job(&name, gpus(job.gpus)),
                false => world.misspelt_job(&name, job.gpus),
            };
            world.priority(&name, line.len() - place);
        }

        let (ends, report) = (left_waiting(&held, &line, is_strict), world.explain("-A"));
        for (place, _) in line.iter().filter(|(_, job)| job.can_run) {
            let runs = BTreeSet::from_iter(ends.iter().map(|left| !left.contains(place)));
            let expected = Value::from(runs.first().copied().filter(|_| runs.len() == 1));
            let object = format!("job/job-{place}");
            let said = report.findings().iter().find(|it| it["object"] == object).unwrap();
            let helps = &said["waitingHelps"];
            assert!(helps.is_null() || *helps == expected, "seed {seed}: {said:#}");
            answers.insert(helps.to_string());
        }
    }
    assert_eq!(Vec::from_iter(answers), ["null", "true"]);
}
