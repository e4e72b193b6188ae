use serde_json::{from_value, json};

use super::*;
use crate::{
    k8s::meta::Name,
    kueue::queues::QueueApi,
    plan::desired::{Content, KueueContent, Marks},
};

const SECOND: Duration = Duration::from_secs(1);
const API: QueueApi = QueueApi::V1beta2;

fn new(namespace: &str, content: Content) -> Desired {
    Desired::new(Key::new(namespace, "one"), content, Action::Create)
}

fn kueue() -> Desired {
    let content = KueueContent { spec: Default::default(), annotations: BTreeMap::new() };
    new("", Content::Kueue(Box::new(content)))
}

fn flavor() -> Desired {
    new(
        "",
        Content::Flavor {
            traits: None,
            api: API,
            marks: Marks::NEW,
            tolerations: Vec::new(),
            nodes: Default::default(),
        },
    )
}

fn cluster_queue() -> Desired {
    let (groups, origins, namespaces, policies) = Default::default();
    new(
        "",
        Content::ClusterQueue {
            api: API,
            marks: Marks::NEW,
            selector: true,
            groups,
            origins,
            namespaces,
            policies,
        },
    )
}

fn local_queue(namespace: usize) -> Desired {
    let content =
        Content::LocalQueue { api: API, marks: Marks::NEW, cluster_queue: Name::from_ref("one") };
    new(&namespace.to_string(), content)
}

fn refusal(code: u16) -> CallError {
    CallError::Refused(from_value(json!({"code": code})).unwrap())
}

/// What goes out for a plan of `changes`.
fn sent(scheduler: &mut Scheduler, changes: &[Desired], now: Instant) -> Vec<Desired> {
    scheduler.schedule(changes.to_vec(), false, &mut Cluster::default(), now);
    std::iter::from_fn(|| scheduler.next(true, |_| true)).collect()
}

#[test]
fn each_object_is_written_after_those_that_it_names() {
    let (mut scheduler, now) = (Scheduler::new(Duration::ZERO), Instant::now());
    let all = [kueue(), flavor(), cluster_queue(), local_queue(0)];

    for (done, next) in all.iter().enumerate() {
        assert_eq!(sent(&mut scheduler, &all[done..], now), all[done..=done]);
        assert_eq!(sent(&mut scheduler, &all[done..], now), [], "it is in flight");
        scheduler.record(next, None, now);
    }
}

#[test]
fn the_kueue_resource_waits_to_stand_still_and_for_open_questions() {
    let (mut scheduler, now) = (Scheduler::new(2 * SECOND), Instant::now());

    assert_eq!(sent(&mut scheduler, &[kueue()], now), []);
    assert_eq!(scheduler.alarm(), Some(now + 2 * SECOND));
    scheduler.schedule(vec![kueue()], true, &mut Cluster::default(), now + 2 * SECOND);
    assert_eq!(scheduler.next(true, |_| true), None);
    assert_eq!(sent(&mut scheduler, &[kueue()], now + 2 * SECOND), [kueue()]);
}

#[test]
fn a_refusal_delays_its_own_object_and_an_outage_its_whole_kind() {
    for (code, others) in [(403, vec![local_queue(1)]), (503, vec![])] {
        let (mut scheduler, now) = (Scheduler::new(SECOND), Instant::now());
        let both = [local_queue(0), local_queue(1)];
        scheduler.record(&both[0], Some(&refusal(code)), now);

        assert_eq!(sent(&mut scheduler, &both, now), others);
        assert!(sent(&mut scheduler, &both, now + SECOND).contains(&both[0]));
    }
}

#[test]
fn only_writes_in_bulk_go_on_from_a_stale_plan_and_none_on_a_stale_answer() {
    let (mut scheduler, now) = (Scheduler::new(SECOND), Instant::now());
    let guarded = Desired { rests_on: vec![Question::CatchAllQueues], ..local_queue(0) };

    scheduler.schedule(
        vec![flavor(), guarded, local_queue(1)],
        false,
        &mut Cluster::default(),
        now,
    );

    let sent: Vec<_> = std::iter::from_fn(|| scheduler.next(false, |_| false)).collect();
    assert_eq!(sent, [local_queue(1)]);
}

#[test]
fn a_write_to_the_kueue_resource_is_under_way_until_its_answer_has_come() {
    let (mut scheduler, now) = (Scheduler::new(Duration::ZERO), Instant::now());
    sent(&mut scheduler, &[kueue()], now);

    sent(&mut scheduler, &[], now);
    assert!(scheduler.is_busy());
    scheduler.record(&kueue(), None, now);
    sent(&mut scheduler, &[], now);
    assert!(!scheduler.is_busy());
}
