//! What Kueue and Kubernetes' scheduler would do now. It has numbers and objects, and no English.
//!
//! A [`PendingWorkload`](requests::PendingWorkload) is what Kueue charges and the flavors that it
//! may choose. [`Scheduler::try_admit`] holds one against a [`State`](state::State): the cluster
//! as it is, or as a forecast supposes it to be.

pub mod admit;
pub mod devices;
mod fair_sharing;
pub mod flavors;
pub mod lines;
pub mod nodes;
pub mod placement;
pub mod pods;
pub mod preemption;
pub mod quota;
pub mod requests;
pub mod state;
#[cfg(test)]
mod tests;

use std::{
    cell::{OnceCell, RefCell},
    collections::BTreeSet,
    rc::Rc,
};

use self::{
    lines::Lines,
    nodes::Nodes,
    quota::{MemberId, QuotaTree},
    state::{Holdings, State},
};
use super::{graph::Graph, memo::Memo, snapshot::Snapshot, wanted::Want};
use crate::kueue::{
    capabilities::Build,
    queues::{AdmissionCheck, ClusterQueue},
    scheduler_settings::SchedulerSettings,
};

pub struct Scheduler<'a> {
    pub snapshot: &'a Snapshot,
    pub graph: Graph<'a>,
    pub build: Build,
    pub settings: SchedulerSettings,
    pub quota: QuotaTree<'a>,
    pub holdings: Holdings<'a>,
    pub lines: Lines<'a>,
    nodes: OnceCell<Nodes<'a>>,
    /// By the root of each tree of cohorts.
    states: Memo<MemberId, Rc<State<'a>>>,
    wanted: RefCell<BTreeSet<Want>>,
}

impl<'a> Scheduler<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let (build, settings) = (snapshot.build(), snapshot.scheduler_settings());
        let holdings = Holdings::new(snapshot.workloads.all());
        let quota =
            QuotaTree::new(snapshot.cluster_queues.all(), snapshot.cohorts.all(), |queue| {
                holdings.usage_of(queue)
            });
        Self {
            snapshot,
            graph: Graph::new(snapshot),
            lines: Lines::new(snapshot, &build, &settings),
            build,
            settings,
            quota,
            holdings,
            nodes: OnceCell::new(),
            states: Memo::default(),
            wanted: RefCell::default(),
        }
    }

    /// The work that has quota now, in the queue's whole tree of cohorts.
    pub fn state(&self, queue: &ClusterQueue) -> Rc<State<'a>> {
        self.want(Want::AllWorkloads);
        let root = self.quota.root(self.quota.member(queue.name()));
        self.states.get_or(&root, || {
            let queues = self.quota.queues_under(root);
            let admitted = queues.iter().flat_map(|queue| self.holdings.of(queue.name()));
            Rc::new(State::present(admitted.cloned().collect()))
        })
    }

    /// Nothing if nodes were not read. A cluster that shows none runs its pods elsewhere.
    pub fn nodes(&self) -> Option<&Nodes<'a>> {
        self.want(Want::Nodes);
        let table = &self.snapshot.nodes;
        (table.is_listed() && table.all().next().is_some())
            .then(|| self.nodes.get_or_init(|| Nodes::new(self.snapshot, &self.graph)))
    }

    /// As [`Self::nodes`], and nothing for a queue that sends its work to other clusters.
    pub fn nodes_for(&self, queue: Option<&ClusterQueue>) -> Option<&Nodes<'a>> {
        if self.has_check(queue, AdmissionCheck::is_multikueue) { None } else { self.nodes() }
    }

    pub fn has_check(
        &self,
        queue: Option<&ClusterQueue>,
        is_it: fn(&AdmissionCheck) -> bool,
    ) -> bool {
        let names = queue.into_iter().flat_map(ClusterQueue::checks);
        names.filter_map(|name| self.snapshot.checks.named(name).found()).any(is_it)
    }

    pub fn sees_all_pods(&self) -> bool {
        self.want(Want::AllPods);
        self.snapshot.pods.is_total()
    }

    /// Notes something costly that a rule would have liked to know.
    pub fn want(&self, want: Want) {
        self.wanted.borrow_mut().insert(want);
    }

    pub fn take_wanted(&self) -> BTreeSet<Want> {
        self.wanted.take()
    }
}
