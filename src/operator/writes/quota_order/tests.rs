use std::collections::BTreeMap;

use fastrand::Rng;

use super::*;
use crate::{
    kueue::{
        queues::QueueApi,
        resource_groups::{FlavorQuota, ResourceGroup, ResourceQuota},
    },
    plan::desired::Marks,
    store::Revision,
};

/// A queue's GPUs in each of the flavors `f0`, `f1` and so on.
type Gpus = Vec<i64>;

fn content(gpus: &[i64]) -> Content {
    let flavor = |(index, count): (usize, &i64)| {
        let (name, nominal_quota) = ("gpu".to_owned(), Quantity::units(*count));
        let resources = [ResourceQuota { name, nominal_quota, ..Default::default() }].into();
        FlavorQuota { name: format!("f{index}"), resources }
    };
    let flavors = gpus.iter().enumerate().map(flavor).collect();
    let groups = vec![ResourceGroup { covered_resources: vec!["gpu".to_owned()], flavors }];
    let (api, marks, (origins, namespaces, policies)) =
        (QueueApi::V1beta2, Marks::NEW, Default::default());
    Content::ClusterQueue { api, marks, selector: true, groups, origins, namespaces, policies }
}

fn change(queue: usize, before: &[i64], after: &[i64]) -> Desired {
    let action = match before {
        [] => Action::Create,
        _ => Action::update(&Revision::default(), false, Some(content(before))),
    };
    Desired::new(Key::named(&queue.to_string()), content(after), action)
}

fn gpus(desired: &Desired) -> Gpus {
    let all = quotas(desired.quota().unwrap().1);
    all.map(|(_, quota)| quota.nominal_quota.as_f64() as i64).collect()
}

fn allowed(changes: &[Desired], sent: &[&Desired], stuck: &[usize]) -> Vec<Option<Desired>> {
    let steps = steps(changes, sent, |key| stuck.contains(&key.name.parse().unwrap()));
    let write = |(step, whole): (Step, &Desired)| match step {
        Step::Whole => Some(whole.clone()),
        Step::Part(part) => Some(*part),
        Step::Wait => None,
    };
    steps.into_iter().zip(changes).map(write).collect()
}

/// What each queue is given now. Empty if it waits.
fn given(changes: &[Desired], sent: &[&Desired], stuck: &[usize]) -> Vec<Gpus> {
    let writes = allowed(changes, sent, stuck);
    writes.iter().map(|it| it.as_ref().map(gpus).unwrap_or_default()).collect()
}

#[test]
fn a_raise_waits_for_the_lower_that_pays_for_it() {
    let changes = [change(0, &[2], &[6]), change(1, &[6], &[2])];

    assert_eq!(given(&changes, &[], &[]), [vec![], vec![2]]);
    assert_eq!(given(&changes[..1], &[], &[]), [[6]]);
}

#[test]
fn a_refused_lower_holds_back_only_what_it_would_have_freed() {
    let changes = [change(0, &[6], &[4]), change(1, &[2], &[8]), change(2, &[], &[1])];

    assert_eq!(given(&changes, &[], &[0]), [vec![4], vec![7], vec![]]);
}

#[test]
fn a_flavor_grows_only_after_the_one_that_it_replaces_has_shrunk() {
    let step = allowed(&[change(0, &[8, 0], &[0, 8])], &[], &[]).remove(0).unwrap();

    assert_eq!(gpus(&step), [0, 0]);
    let Content::ClusterQueue { origins, .. } = step.content else { panic!("{step:?}") };
    assert_eq!(Vec::from_iter(origins.draining), ["f0"]);
}

#[test]
fn a_raise_that_may_yet_land_is_not_given_to_another_queue() {
    let unanswered = change(0, &[2], &[6]);

    assert_eq!(given(&[change(1, &[2], &[6])], &[&unanswered], &[]), [[0; 0]]);
    assert_eq!(given(std::slice::from_ref(&unanswered), &[&unanswered], &[]), [[6]]);
}

/// Each round lands some of the allowed writes in any order, as a kill or a refusal would.
#[test]
fn no_single_write_takes_a_sum_above_both_the_old_and_the_new_capacity() {
    for seed in 0..2000 {
        let random = &mut Rng::with_seed(seed);
        let (queues, flavors) = (random.usize(1..6), random.usize(1..4));
        let mut draw = || (0..flavors).map(|_| random.i64(0..9)).collect::<Gpus>();
        let target: Vec<Gpus> = (0..queues).map(|_| draw()).collect();
        let mut live: Vec<Gpus> = (0..queues).map(|_| draw()).collect();
        live.iter_mut().filter(|_| random.u8(..5) == 0).for_each(Vec::clear);
        let sums = |queues: &[Gpus]| {
            let mut sums = BTreeMap::<Option<usize>, i64>::new();
            for (flavor, count) in queues.iter().flat_map(|it| it.iter().enumerate()) {
                for key in [None, Some(flavor)] {
                    *sums.entry(key).or_default() += count;
                }
            }
            sums
        };
        let (old, new) = (sums(&live), sums(&target));
        let stuck: Vec<usize> = (0..queues).filter(|_| random.u8(..4) == 0).collect();

        for round in 0..60 {
            let stuck = if round < 10 { &stuck[..] } else { &[] };
            let open: Vec<usize> = (0..queues).filter(|&it| live[it] != target[it]).collect();
            let changes: Vec<_> =
                open.iter().map(|&it| change(it, &live[it], &target[it])).collect();
            let mut writes: Vec<_> = open.into_iter().zip(given(&changes, &[], stuck)).collect();
            writes.retain(|(queue, gpus)| !gpus.is_empty() && !stuck.contains(queue));
            random.shuffle(&mut writes);
            writes.truncate(random.usize(1..=queues));
            for (queue, gpus) in writes {
                live[queue] = gpus;
                for (key, sum) in sums(&live) {
                    assert!(Some(&sum) <= old.get(&key).max(new.get(&key)), "seed {seed}: {key:?}");
                }
            }
        }
        assert_eq!(live, target, "seed {seed}");
    }
}
