//! Which namespaces are managed, and which are to be given the managed label.

use super::{Cluster, facts::Namespace};
use crate::api::names::TEAM_LABEL;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Enrolment {
    Managed,
    /// It is to be given the managed label, and counts as managed already.
    Due,
    /// Its team label would enrol it, but it may have opted out. That is yet to be recorded on it.
    Declined,
    Unmanaged,
}

impl Enrolment {
    pub fn is_managed(self) -> bool {
        matches!(self, Self::Managed | Self::Due)
    }
}

impl Cluster {
    pub(crate) fn enrolment(&self, name: &str, labels: Namespace) -> Enrolment {
        match labels {
            Namespace::Managed => Enrolment::Managed,
            Namespace::OldLabelOnly => Enrolment::Due,
            Namespace::TeamLabelOnly if self.enrols_by_team() => {
                // A LocalQueue of ours shows that it had the managed label until now.
                let was_managed =
                    self.local_queues.within(name).any(|(_, queue)| queue.fact.claim.seems_ours());
                if was_managed || self.teams_predate_enrolment() {
                    Enrolment::Declined
                } else {
                    Enrolment::Due
                }
            }
            Namespace::TeamLabelOnly | Namespace::OptedOut | Namespace::Unlabelled => {
                Enrolment::Unmanaged
            }
        }
    }

    /// A `namespaceLabel` of the administrator's own may mean other things too.
    fn enrols_by_team(&self) -> bool {
        let asks = self.stack().map(|stack| &stack.spec.components.kueue).is_some_and(|kueue| {
            kueue.auto_create_queues
                && kueue.sharing.iter().any(|sharing| sharing.namespace_label() == TEAM_LABEL)
        });
        asks && self.cluster_queues.is_known() && self.local_queues.is_known()
    }

    /// Whether the teams' queues were last written by a release in which the team label was not enough.
    fn teams_predate_enrolment(&self) -> bool {
        let origins = || self.cluster_queues.facts().map(|queue| &queue.origins);
        origins().any(|origins| origins.team.is_some()) && !origins().any(|origins| origins.enrols)
    }

    /// Whether the teams' queues may say that the team label is enough. After an upgrade, that waits
    /// until every namespace that had only this label has been marked.
    pub(crate) fn may_enrol_from_now(&self) -> bool {
        let mut namespaces = self.namespaces.iter().filter(|(_, entry)| !entry.terminating);
        !self.teams_predate_enrolment()
            || !namespaces
                .any(|(key, entry)| self.enrolment(&key.name, entry.fact) == Enrolment::Declined)
    }
}
