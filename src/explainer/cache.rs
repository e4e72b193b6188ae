//! The snapshot that the watches keep, and which namespaces' answers may be out of date.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem::take,
    sync::Arc,
    time::{Duration, Instant},
};

use crate::{
    client::discovery::Served,
    explain::{
        Installation, Snapshot,
        live::watched::{Touched, Update},
    },
    k8s::{meta::Id, names::group_of},
    kueue::names::QUEUE_GROUP,
};

/// A change in a namespace has that namespace's answers worked out again this soon.
const NAMESPACE_INTERVAL: Duration = Duration::from_secs(1);
/// Any change can alter others' quota or room, and those are worked out this soon.
const CLUSTER_INTERVAL: Duration = Duration::from_secs(15);
/// However fast a large cluster changes, surveys of each sort take at most one part in this many of the time.
const IDLE_PARTS: u32 = 4;

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Kind {
    pub api_version: String,
    pub name: String,
}

impl Kind {
    pub fn of(served: &Served) -> Self {
        Self { api_version: served.api_version.clone(), name: served.kind().to_owned() }
    }
}

pub enum Change {
    Watched(Arc<Kind>, Update),
    /// It follows the start of every watch. `unread` is a part of the installation, with the cause.
    Discovered {
        installation: Box<Installation>,
        unread: Option<(&'static str, String)>,
        has_queue_api: bool,
    },
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Listing,
    Synced,
    Failed,
}

#[derive(Default)]
pub struct Cache {
    pub snapshot: Snapshot,
    kinds: BTreeMap<Arc<Kind>, State>,
    is_discovered: bool,
    unread: Option<&'static str>,
}

impl Cache {
    /// Any other kind that cannot be read, such as one whose conversion webhook is down, is only
    /// unknown to the rules. Events add little, and their watch expires often.
    pub fn is_filled(&self) -> bool {
        let is_needed = |kind: &Kind| {
            group_of(&kind.api_version) == QUEUE_GROUP
                || ["Namespace", "Node", "Pod", "DataScienceStack"].contains(&&*kind.name)
        };
        let is_enough = |(kind, state): (&Arc<Kind>, &State)| match state {
            State::Synced => true,
            State::Listing => kind.name == "Event",
            State::Failed => !is_needed(kind),
        };
        self.is_discovered && self.kinds.iter().all(is_enough)
    }

    pub fn api_version(&self, id: Id<'_>) -> Option<&str> {
        let kind = self.kinds.keys().find(|kind| id.is(group_of(&kind.api_version), &kind.name))?;
        Some(&kind.api_version)
    }

    pub fn apply(&mut self, change: Change) -> Touched {
        let snapshot = &mut self.snapshot;
        match change {
            Change::Watched(kind, update) => {
                match update {
                    // Each new try of a failed watch begins so.
                    Update::Listing if self.kinds.get(&kind) == Some(&State::Failed) => None,
                    Update::Listing => self.kinds.insert(kind.clone(), State::Listing),
                    Update::Synced => self.kinds.insert(kind.clone(), State::Synced),
                    Update::Failed(_) => self.kinds.insert(kind.clone(), State::Failed),
                    Update::Unserved => self.kinds.remove(&kind),
                    Update::Put(_) | Update::Deleted(_) => None,
                };
                snapshot.apply(&kind.api_version, &kind.name, update).unwrap_or_else(|cause| {
                    tracing::warn!(kind = kind.name, cause, "cannot read an object");
                    Touched::Cluster
                })
            }
            Change::Discovered { installation, unread, has_queue_api } => {
                let is_same = self.is_discovered
                    && snapshot.installation.plain() == installation.plain()
                    && snapshot.no_queue_api != has_queue_api
                    && self.unread == unread.as_ref().map(|(what, _)| *what);
                (snapshot.installation, snapshot.no_queue_api, self.is_discovered) =
                    (*installation, !has_queue_api, true);
                if let Some(what) = self.unread.take() {
                    snapshot.sight.unread.remove(what);
                }
                if let Some((what, why)) = unread {
                    snapshot.sight.unread.insert(self.unread.insert(what).to_owned(), why);
                }
                if is_same { Touched::Nothing } else { Touched::Cluster }
            }
        }
    }
}

pub enum Scope {
    Namespaces(BTreeSet<String>),
    Cluster,
}

impl Scope {
    pub fn includes(&self, namespace: &str) -> bool {
        match self {
            Self::Namespaces(names) => names.contains(namespace),
            Self::Cluster => true,
        }
    }
}

/// When to work out what again. While nothing changes, nothing is.
#[derive(Default)]
pub struct Schedule {
    namespaces: BTreeSet<String>,
    has_changed: bool,
    next_for_namespaces: Option<Instant>,
    next_for_cluster: Option<Instant>,
}

impl Schedule {
    pub fn note(&mut self, touched: Touched) {
        self.has_changed |= touched != Touched::Nothing;
        if let Touched::Namespace(name) = touched {
            self.namespaces.insert(name);
        }
    }

    pub fn is_due(&self, now: Instant) -> bool {
        self.is_cluster_due(now)
            || (!self.namespaces.is_empty() && self.next_for_namespaces <= Some(now))
    }

    fn is_cluster_due(&self, now: Instant) -> bool {
        self.has_changed && self.next_for_cluster <= Some(now)
    }

    pub fn take_due(&mut self, now: Instant) -> Option<Scope> {
        let namespaces = self.is_due(now).then(|| take(&mut self.namespaces))?;
        if self.is_cluster_due(now) {
            self.has_changed = false;
            return Some(Scope::Cluster);
        }
        Some(Scope::Namespaces(namespaces))
    }

    pub fn done(&mut self, scope: &Scope, began: Instant, took: Duration) {
        self.next_for_namespaces = Some(began + NAMESPACE_INTERVAL.max(took * IDLE_PARTS));
        if matches!(scope, Scope::Cluster) {
            self.next_for_cluster = Some(began + CLUSTER_INTERVAL.max(took * IDLE_PARTS));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_is_worked_out_for_its_namespace_at_once_and_for_the_others_later() {
        let (mut schedule, start) = (Schedule::default(), Instant::now());
        let after = |seconds| start + Duration::from_secs(seconds);
        schedule.done(&Scope::Cluster, start, Duration::ZERO);
        schedule.note(Touched::Nothing);
        assert!(schedule.take_due(after(60)).is_none());

        schedule.note(Touched::Namespace("a".to_owned()));

        let soon = schedule.take_due(after(1)).unwrap();
        assert!(soon.includes("a") && !soon.includes("b"));
        assert!(schedule.take_due(after(14)).is_none());
        assert!(schedule.take_due(after(15)).unwrap().includes("b"));
        assert!(schedule.take_due(after(60)).is_none());
    }
}
