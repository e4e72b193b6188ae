//! What would come of it if Kueue tried a Workload: its flavors, and the work that it would stop.

use std::collections::BTreeMap;

use super::{
    flavors::Choice,
    placement::{Pods, Room},
    preemption::Preemptor,
    snapshot::Snapshot,
};
use crate::{
    k8s::quantity::Quantity,
    kueue::{
        queues::ClusterQueue,
        workload::{PodSet, Workload},
    },
    quota::ledger::{FlavorResource, Ledger, Usage},
};

pub struct Attempt<'t, 'a> {
    pub snapshot: &'a Snapshot,
    pub ledger: &'t Ledger<'a>,
    pub queue: &'a ClusterQueue,
    pub workload: &'a Workload,
    pub usage: &'t Usage<'a>,
    /// The work behind `usage`, in the queue's whole cohort.
    pub admitted: &'t [&'a Workload],
    /// Without it, a topology is taken to have room.
    pub room: Option<&'t Room<'t, 'a>>,
}

#[derive(Clone, Default)]
pub struct Admission<'a> {
    /// For each choice, in order: the pod set, how many pods of it, and the flavor.
    pub flavors: Vec<(&'a PodSet, i64, &'a str)>,
    pub needs: BTreeMap<FlavorResource<'a>, Quantity>,
    pub victims: Vec<&'a Workload>,
    borrows: bool,
}

impl<'a> Attempt<'_, 'a> {
    pub fn admission(&self, choices: &[Choice<'a>]) -> Option<Admission<'a>> {
        let fungibility = &self.queue.spec.flavor_fungibility;
        choices.iter().try_fold(Admission::default(), |so_far, choice| {
            let mut options = Vec::new();
            for option in choice.allowed.iter().filter_map(|it| self.with(&so_far, choice, it)) {
                let preempts = option.victims.len() > so_far.victims.len();
                let tries_next = (option.borrows && fungibility.when_can_borrow == "TryNextFlavor")
                    || (preempts
                        && !["Preempt", "MayStopSearch"].contains(&&*fungibility.when_can_preempt));
                if !tries_next {
                    return Some(option);
                }
                options.push(match fungibility.preference == "PreemptionOverBorrowing" {
                    true => ((option.borrows, preempts), option),
                    false => ((preempts, option.borrows), option),
                });
            }
            options.into_iter().min_by_key(|(rank, _)| *rank).map(|(_, option)| option)
        })
    }

    fn with(
        &self,
        so_far: &Admission<'a>,
        choice: &Choice<'a>,
        flavor: &'a str,
    ) -> Option<Admission<'a>> {
        let mut next = so_far.clone();
        next.flavors.push((choice.pod_set, choice.count, flavor));
        for &(resource, amount) in &choice.needs {
            *next.needs.entry(FlavorResource { flavor, resource }).or_default() += amount;
        }
        let Self { ledger, queue, workload, .. } = *self;
        let needs: Vec<_> = next.needs.iter().map(|(pool, amount)| (*pool, *amount)).collect();
        let mut placed =
            self.room.map(|room| next.pods(self.snapshot, room, workload)).unwrap_or_default();
        placed.retain(|pods| pods.topology.is_some());
        let has_nodes = |gone: &[&'a Workload]| {
            self.room.filter(|_| !placed.is_empty()).is_none_or(|room| {
                let mut room = room.clone();
                room.evict(gone);
                placed.iter().all(|pods| room.place(pods))
            })
        };
        let preemptor = Preemptor { ledger, queue, workload, needs: &needs };
        next.victims = preemptor.victims(self.usage, self.admitted, has_nodes)?;
        let mut after = self.usage.clone();
        next.victims.iter().for_each(|victim| ledger.charge_workload(&mut after, victim, -1));
        let own: Vec<_> = needs.iter().copied().filter(|(pool, _)| pool.flavor == flavor).collect();
        next.borrows = Preemptor { needs: &own, ..preemptor }.borrows(&after);
        Some(next)
    }
}

impl<'a> Admission<'a> {
    /// The pods of each pod set that has a flavor, as they would go to the scheduler.
    pub fn pods(
        &self,
        snapshot: &'a Snapshot,
        room: &Room<'_, 'a>,
        workload: &Workload,
    ) -> Vec<Pods<'a>> {
        let by_pod_set = self.flavors.chunk_by(|a, b| std::ptr::eq(a.0, b.0));
        let pods = by_pod_set.map(|chosen| {
            let (pod_set, count, _) = chosen[0];
            let flavors: Vec<_> = chosen.iter().map(|(.., flavor)| *flavor).collect();
            let (namespace, spec) = (&workload.metadata.namespace, &pod_set.template.spec);
            Pods::of_spec(snapshot, room.fleet, namespace, spec, count)
                .in_flavors(snapshot, pod_set, &flavors)
        });
        pods.collect()
    }
}
