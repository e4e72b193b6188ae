use serde_json::{Value, json};

use super::*;
use crate::history::{figures::Held, period::timestamp};

const HOUR: u64 = 3600;
const START: u64 = 1000 * HOUR;
const GPU: &str = "nvidia.com/gpu";

/// Times are in minutes from [`START`].
struct Watch(Timeline);

fn at(minute: u64) -> u64 {
    START + minute * 60
}

fn condition(name: &str, holds: bool, reason: &str, minute: u64) -> Value {
    let status = if holds { "True" } else { "False" };
    json!({"type": name, "status": status, "reason": reason, "lastTransitionTime": timestamp(at(minute)).to_string()})
}

/// Of four pods with 15 GPUs each, so that a minute of it is one GPU-hour.
fn reserved(minute: u64) -> Value {
    let assignment =
        json!({"name": "main", "count": 4, "flavors": {GPU: "h100"}, "resourceUsage": {GPU: 60}});
    json!({"admission": {"clusterQueue": "vision", "podSetAssignments": [assignment]}, "conditions": [condition("QuotaReserved", true, "", minute)]})
}

fn with(mut status: Value, condition: Value) -> Value {
    status["conditions"].as_array_mut().unwrap().push(condition);
    status
}

fn preempted(minute: u64) -> Value {
    json!({"conditions": [condition("QuotaReserved", false, "Pending", minute), condition("Evicted", true, "Preempted", minute)]})
}

fn queue(gpus: u32) -> Value {
    let flavors = json!([{"name": "h100", "resources": [{"name": GPU, "nominalQuota": gpus}]}]);
    json!({"spec": {"cohortName": "all", "resourceGroups": [{"flavors": flavors}]}})
}

impl Watch {
    fn from(minute: u64) -> Self {
        let mut watch = Self(Timeline::default());
        watch.start(minute);
        watch
    }

    fn start(&mut self, minute: u64) {
        self.0.start_watching(at(minute));
        self.quota(minute, 60);
        self.0.observe_hardware(
            [("h100", GPU, Quantity::units(240))].into_iter(),
            [GPU].into_iter(),
            at(minute),
        );
    }

    fn quota(&mut self, minute: u64, gpus: u32) {
        self.0.observe_queue(
            "vision",
            Some(&serde_json::from_value(queue(gpus)).unwrap()),
            at(minute),
        );
    }

    /// A null status deletes it. Each Workload is in a namespace of its name, and was made at minute 0.
    fn see(&mut self, minute: u64, name: &str, status: Value) {
        let metadata = json!({"namespace": name, "name": name, "uid": name, "creationTimestamp": timestamp(START).to_string()});
        let spec = json!({"podSets": [{"name": "main", "count": 4, "template": {}}]});
        let workload: Workload =
            serde_json::from_value(json!({"metadata": metadata, "spec": spec, "status": status}))
                .unwrap();
        let seen = Seen { workload: &workload, namespace_uid: "1", queue: "vision" };
        self.0.observe_workload(
            &Key::new(name, name),
            (!status.is_null()).then_some(seen),
            at(minute),
        );
    }

    fn figures(&self, from: u64, until: u64) -> Figures {
        let mut sum = Figures::default();
        sum.add(self.0.figures(Period { from, until }).0);
        sum
    }

    /// For each namespace: its hours, and those of them that were borrowed and preempted.
    fn hours(&self, until: u64) -> Vec<[f64; 3]> {
        let hours =
            |Held { all, borrowed, preempted }| [all, borrowed, preempted].map(Consumption::hours);
        self.figures(START, at(until)).held.into_iter().map(|(_, held)| hours(held)).collect()
    }
}

#[test]
fn work_counts_from_its_reservation_until_it_finishes_or_is_deleted() {
    let mut watch = Watch::from(0);
    watch.see(2, "a", reserved(1));
    watch.see(12, "a", with(reserved(1), condition("Finished", true, "", 11)));
    watch.see(20, "b", reserved(20));
    watch.see(25, "b", Value::Null);
    watch.see(30, "a", Value::Null);

    assert_eq!(watch.hours(40), [[10.0, 0.0, 0.0], [5.0, 0.0, 0.0]]);
}

#[test]
fn finished_pods_stop_counting_and_a_preemption_takes_all_that_the_admission_held() {
    let (mut watch, mut half_done) = (Watch::from(0), reserved(0));
    half_done["reclaimablePods"] = json!([{"name": "main", "count": 2}]);
    watch.see(0, "a", reserved(0));
    watch.see(10, "a", half_done);
    watch.see(20, "a", preempted(20));
    watch.see(21, "a", preempted(20));
    watch.see(27, "a", reserved(27));

    assert_eq!(watch.hours(30), [[18.0, 0.0, 15.0]]);
    let (_, waits) = &watch.figures(START, at(30)).waits[0];
    assert_eq!(
        (waits.preempted, Vec::from_iter(waits.admitted.clone())),
        (1, vec![(0, 1), (420, 1)])
    );
}

#[test]
fn what_is_above_the_quota_of_the_time_is_borrowed_by_all_of_the_queues_work_alike() {
    let mut watch = Watch::from(0);
    watch.see(0, "a", reserved(0));
    watch.see(10, "b", reserved(10));
    watch.quota(20, 120);

    assert_eq!(watch.hours(30), [[30.0, 5.0, 0.0], [20.0, 5.0, 0.0]]);
    assert_eq!(watch.figures(START, at(30)).quota[0].1.hours(), 40.0);
}

#[test]
fn after_a_gap_work_that_still_exists_is_caught_up_once_and_nothing_else_is_guessed() {
    let mut watch = Watch::from(0);
    ["gone", "preempted", "runs"].into_iter().for_each(|name| watch.see(0, name, reserved(0)));
    watch.0.stop_watching(at(10) - 1);
    watch.start(30);
    watch.see(30, "runs", reserved(0));
    watch.see(30, "preempted", preempted(15));
    watch.see(30, "short", with(reserved(12), condition("Finished", true, "", 14)));

    let figures = watch.figures(START, at(40));

    assert_eq!(
        Vec::from_iter(figures.held.iter().map(|(_, held)| held.all.hours())),
        [10.0, 10.0, 40.0, 2.0]
    );
    assert_eq!(watch.0.figures(Period { from: START, until: at(40) }).1, 20 * 60);
    let (_, hardware) = figures.hardware[0];
    assert_eq!([hardware.all.hours(), hardware.used.hours()], [80.0, 40.0]);
    let count = |of: fn(&crate::history::figures::Waits) -> u64| {
        figures.waits.iter().map(|(_, waits)| of(waits)).sum::<u64>()
    };
    assert_eq!([count(|waits| waits.admissions()), count(|waits| waits.preempted)], [4, 1]);
}

#[test]
fn after_a_gap_borrowing_counts_from_the_last_change_of_the_queue_and_its_quota_does_not() {
    let mut watch = Watch(Timeline::default());
    watch.0.start_watching(at(30));
    let owner = |field: &str, minute| json!({"time": timestamp(at(minute)).to_string(), "fieldsV1": {field: {}}});
    let mut queue = queue(15);
    queue["metadata"]["managedFields"] =
        json!([owner("f:spec", 5), owner("f:spec", 20), owner("f:status", 29)]);
    watch.0.observe_queue("vision", Some(&serde_json::from_value(queue).unwrap()), at(30));
    watch.see(30, "runs", reserved(0));

    assert_eq!(watch.hours(40), [[40.0, 15.0, 0.0]]);
    assert_eq!(watch.figures(START, at(40)).quota[0].1.hours(), 2.5);
}

#[test]
fn what_has_been_dropped_from_memory_does_not_count_as_watched() {
    let mut watch = Watch::from(0);
    watch.see(0, "a", reserved(0));
    watch.see(5, "a", Value::Null);

    watch.0.advance(at(90) + LAG_SECONDS);

    let (figures, watched) = watch.0.figures(Period { from: START, until: at(90) });
    assert_eq!((figures.held.len(), watched), (0, HOUR));
}

#[test]
fn an_admission_that_is_seen_late_is_still_counted() {
    let mut watch = Watch::from(0);
    watch.0.advance(at(5) + LAG_SECONDS);

    watch.see(6, "a", reserved(4));

    assert_eq!(watch.figures(at(5), at(7)).waits[0].1.admissions(), 1);
}

#[test]
fn however_time_is_cut_up_the_pieces_add_up_to_the_whole() {
    for seed in 0..100 {
        let (mut random, mut watch) = (fastrand::Rng::with_seed(seed), Watch::from(0));
        for minute in 0..50 {
            let name = ["a", "b", "c", "d"][random.usize(..4)];
            match random.u8(..6) {
                0 => watch.see(minute, name, preempted(minute)),
                1 => watch.see(minute, name, Value::Null),
                2 => watch.quota(minute, random.u32(..200)),
                _ => watch.see(minute, name, reserved(minute)),
            }
        }
        let (mut pieces, mut from) = (Figures::default(), START);
        while from < at(55) {
            let until = (from + random.u64(1..400)).min(at(55));
            pieces.add(watch.figures(from, until));
            from = until;
        }

        let whole = watch.figures(START, at(55));

        assert_eq!(
            (&pieces.quota, &pieces.hardware, &pieces.waits),
            (&whole.quota, &whole.hardware, &whole.waits),
            "seed {seed}"
        );
        assert_eq!(pieces.held.len(), whole.held.len(), "seed {seed}");
        for ((_, pieces), (_, whole)) in pieces.held.iter().zip(&whole.held) {
            assert_eq!((pieces.all, pieces.preempted), (whole.all, whole.preempted), "seed {seed}");
            assert!((pieces.borrowed.hours() - whole.borrowed.hours()).abs() < 1e-4, "seed {seed}");
        }
    }
}
