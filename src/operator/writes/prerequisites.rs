//! What a write has to wait for: the objects that it names, earlier in the same plan.

use std::collections::HashSet;

use crate::{
    cluster::source::Source,
    plan::desired::{Action, Content, Desired},
};

#[derive(Default)]
pub struct Prerequisites {
    kueue: bool,
    new_topology: bool,
    new_flavor: bool,
    narrowed_cohorts: HashSet<String>,
    new_cluster_queues: HashSet<String>,
    changed_cluster_queues: HashSet<String>,
    namespaces: HashSet<String>,
}

impl Prerequisites {
    /// `kueue` says that the `Kueue` resource may be about to change.
    pub fn new(kueue: bool) -> Self {
        Self { kueue, ..Self::default() }
    }

    pub fn holds_back(&self, desired: &Desired) -> bool {
        match &desired.content {
            // A resource once covered stays covered, so quota must not follow mappings that may change.
            Content::Flavor { nodes, .. } => {
                self.kueue || (self.new_topology && nodes.topology.is_some())
            }
            // A missing flavor would stop the whole queue. A missing Cohort would cut it off from
            // the queues that it borrows from, which would then give that hardware out again.
            Content::ClusterQueue { policies, .. } => {
                let mut cohort = policies.cohort.iter();
                self.kueue
                    || self.new_flavor
                    || cohort.any(|name| self.narrowed_cohorts.contains(name.as_str()))
            }
            Content::LocalQueue { cluster_queue, .. } => {
                let is_missing = self.new_cluster_queues.contains(cluster_queue.as_str());
                match desired.replacement() {
                    Some(replacement) => {
                        let mut awaited = replacement.after_quota_of.iter();
                        is_missing
                            || awaited
                                .any(|name| self.changed_cluster_queues.contains(name.as_str()))
                    }
                    None => {
                        desired.action == Action::Create
                            && (is_missing || self.namespaces.contains(&desired.key.namespace))
                    }
                }
            }
            _ => false,
        }
    }

    pub fn add(&mut self, desired: &Desired, setback: bool) {
        let (creates, name) = (desired.action == Action::Create, || desired.key.name.clone());
        match desired.content.source() {
            Source::Kueue => self.kueue |= !setback,
            Source::Topologies => self.new_topology |= creates,
            Source::Flavors => self.new_flavor |= creates,
            // The planner keeps queues out of a Cohort that cannot be made.
            Source::Cohorts if !setback && desired.narrows_cohort() => {
                _ = self.narrowed_cohorts.insert(name())
            }
            Source::ClusterQueues if creates => drop(self.new_cluster_queues.insert(name())),
            Source::ClusterQueues => drop(self.changed_cluster_queues.insert(name())),
            Source::Namespaces => drop(self.namespaces.insert(name())),
            _ => {}
        }
    }
}
