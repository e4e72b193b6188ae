//! Keeping a snapshot current, from one watch for each kind.

use serde_json::value::RawValue;

use super::{
    KUEUE, NAMESPACE, PROFILE, QUEUEING, STACK, job_kinds,
    reader::{FORBIDDEN, Kind, ONLY_BY_NAME, why},
    wants::{LIMITS, POD_NEEDS},
};
use crate::{
    client::{discovery::Served, requests::Collection, watch::Event},
    explain::{Snapshot, events::REASONS, node::Node, snapshot::NODE_GROUPS},
    k8s::{
        event,
        json::parse_object,
        meta::{Id, Key},
        names::group_of,
    },
    kueue::names::QUEUE_GROUP,
};

const STILL_LISTING: &str = "still being listed";
/// A field selector cannot list what it wants, so this leaves out the Events that are most common.
const FEWER_EVENTS: &str = "reason!=Scheduled,reason!=Pulling,reason!=Pulled,reason!=Created,reason!=Started,\
                            reason!=SuccessfulCreate,reason!=Pending,reportingComponent!=queue-steward.io/explainer";

/// Every kind that some rule reads.
pub fn kinds<'k>() -> impl Iterator<Item = Kind<'k>> {
    let others = [
        ("", "Event"),
        ("", "Node"),
        ("", "PersistentVolume"),
        ("apps", "DaemonSet"),
        ("batch", "CronJob"),
        ("resource.k8s.io", "ResourceClaim"),
        ("resource.k8s.io", "ResourceSlice"),
        (QUEUE_GROUP, "Topology"),
    ];
    let groups = NODE_GROUPS.map(|source| (source.kind().group(), source.kind().kind));
    let listed = QUEUEING.into_iter().chain(job_kinds()).chain(LIMITS).chain(POD_NEEDS);
    listed.chain([NAMESPACE, KUEUE, STACK, PROFILE]).chain(others).chain(groups)
}

pub fn collection(served: &Served) -> Collection {
    let all = served.collection(None);
    match served.kind() {
        "Event" => Collection { fields: Some(FEWER_EVENTS.to_owned()), ..all },
        "ServiceAccount" => all.metadata_only(),
        _ => all,
    }
}

/// An event of a watch on a whole kind, which can be sent to another thread.
pub enum Update {
    Listing,
    Put(Box<RawValue>),
    Synced,
    Deleted(Box<RawValue>),
    Failed(String),
    /// Its CRD has gone.
    Unserved,
}

impl From<Event<'_>> for Update {
    fn from(event: Event<'_>) -> Self {
        match event {
            Event::Listing => Self::Listing,
            Event::Listed(json) | Event::Changed(json) => Self::Put(json.to_owned()),
            Event::Synced { .. } => Self::Synced,
            Event::Deleted(json) => Self::Deleted(json.to_owned()),
            Event::Failed { error, .. } => Self::Failed(why(error)),
        }
    }
}

/// Where an update has changed something that a rule reads.
#[derive(Debug, PartialEq)]
pub enum Touched {
    Nothing,
    Namespace(String),
    Cluster,
}

impl Snapshot {
    /// From a relist or a failure until the next `Synced`, the kind is unknown. An error is an
    /// object that could not be read.
    pub fn apply(
        &mut self,
        api_version: &str,
        kind: &str,
        update: impl Into<Update>,
    ) -> Result<Touched, String> {
        let group = group_of(api_version);
        let (json, is_deleted) = match update.into() {
            Update::Put(json) => (json, false),
            Update::Deleted(json) => (json, true),
            Update::Listing => return Ok(self.forget(group, kind, Some(STILL_LISTING.to_owned()))),
            Update::Failed(why) => return Ok(self.forget(group, kind, Some(why))),
            Update::Unserved => return Ok(self.forget(group, kind, None)),
            Update::Synced => {
                self.mark_listed(group, kind, None);
                self.sight.unread.remove(kind);
                self.sight.read.insert(kind.to_owned());
                return Ok(Touched::Cluster);
            }
        };
        let Key { namespace, name } = Key::of(&json).map_err(|error| error.to_string())?;
        let id = Id { namespace: &namespace, group, kind, name: &name };
        let is_idle = match (group, kind) {
            ("", "Node") => {
                !is_deleted
                    && self.nodes.named(&name).found() == Some(&parse_object::<Node>(&json)?)
            }
            ("", "Event") => {
                !REASONS.contains(&parse_object::<event::Event>(&json)?.reason.as_str())
            }
            _ => false,
        };
        if is_idle {
            return Ok(Touched::Nothing);
        } else if is_deleted {
            self.remove(id, &json)?;
        } else {
            self.add(id, api_version, &json)?;
        }
        Ok(if namespace.is_empty() { Touched::Cluster } else { Touched::Namespace(namespace) })
    }

    fn forget(&mut self, group: &str, kind: &str, why: Option<String>) -> Touched {
        self.forget_kind(group, kind);
        match why {
            Some(why) => self.sight.unread.insert(kind.to_owned(), why),
            None => self.sight.unread.remove(kind),
        };
        Touched::Cluster
    }

    /// Whether everything was read that decides if a new job can ever run. Other jobs do not.
    pub fn knows_all_that_admits(&self) -> bool {
        let mut unread = self.sight.unread.keys();
        unread.all(|what| what == "Event" || job_kinds().any(|(_, kind)| kind == what))
    }

    /// Whether its reader was refused something, which the explainer may know.
    pub fn lacks_rights(&self) -> bool {
        self.sight.unread.values().any(|why| [FORBIDDEN, ONLY_BY_NAME].contains(&why.as_str()))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json, value::to_raw_value};

    use super::*;
    use crate::{client::requests::CallError, explain::events::FAILED_CREATE, store::Lookup};

    const KUEUE: &str = "kueue.x-k8s.io/v1beta2";
    const SYNCED: Event = Event::Synced { version: "1" };

    fn object(name: &str, mut fields: Value) -> Box<RawValue> {
        fields["metadata"] = json!({"namespace": "team", "name": name});
        to_raw_value(&fields).unwrap()
    }

    fn list(snapshot: &mut Snapshot, api_version: &str, kind: &str, names: &[&str]) {
        snapshot.apply(api_version, kind, Event::Listing).unwrap();
        for name in names {
            snapshot.apply(api_version, kind, Event::Listed(&object(name, json!({})))).unwrap();
        }
        snapshot.apply(api_version, kind, SYNCED).unwrap();
    }

    fn ids(snapshot: &Snapshot) -> Vec<String> {
        snapshot.objects().map(|object| object.id().to_string()).collect()
    }

    #[test]
    fn a_change_replaces_a_job_and_a_deletion_removes_it() {
        let mut snapshot = Snapshot::default();
        list(&mut snapshot, "batch/v1", "Job", &["one", "two"]);
        let suspended = object("one", json!({"spec": {"suspend": true}}));

        snapshot.apply("batch/v1", "Job", Event::Changed(&suspended)).unwrap();
        assert_eq!(snapshot.objects().map(|job| job.suspended).collect::<Vec<_>>(), [true, false]);

        snapshot.apply("batch/v1", "Job", Event::Deleted(&suspended)).unwrap();
        assert_eq!(ids(&snapshot), ["job/two"]);
    }

    #[test]
    fn a_nodes_heartbeat_touches_nothing_and_its_failure_touches_the_cluster() {
        let mut snapshot = Snapshot::default();
        let mut report = |ready: &str, time: &str| {
            let conditions = json!([{"type": "Ready", "status": ready, "lastHeartbeatTime": time}]);
            let node = json!({"metadata": {"name": "a"}, "status": {"conditions": conditions}});
            snapshot.apply("v1", "Node", Update::Put(to_raw_value(&node).unwrap())).unwrap()
        };

        let touched = [report("True", "1"), report("True", "2"), report("False", "3")];

        assert_eq!(touched, [Touched::Cluster, Touched::Nothing, Touched::Cluster]);
    }

    #[test]
    fn a_deleted_workload_is_absent() {
        let mut snapshot = Snapshot::default();
        list(&mut snapshot, KUEUE, "Workload", &["one"]);
        assert!(snapshot.workloads.get("team", "one").found().is_some());

        snapshot.apply(KUEUE, "Workload", Event::Deleted(&object("one", json!({})))).unwrap();

        assert!(snapshot.workloads.get("team", "one").is_absent());
    }

    #[test]
    fn a_relist_forgets_what_it_did_not_mention_of_its_own_kind() {
        let mut snapshot = Snapshot::default();
        list(&mut snapshot, "batch/v1", "Job", &["goes"]);
        list(&mut snapshot, "v1", "Pod", &["stays", "goes"]);
        list(&mut snapshot, KUEUE, "LocalQueue", &["goes"]);

        list(&mut snapshot, "v1", "Pod", &["stays"]);
        list(&mut snapshot, KUEUE, "LocalQueue", &[]);

        assert_eq!(ids(&snapshot), ["job/goes", "pod/stays"]);
        assert!(snapshot.local_queues.get("team", "goes").is_absent());
    }

    #[test]
    fn a_kind_is_unknown_from_a_failure_until_it_is_listed_again() {
        let mut snapshot = Snapshot::default();
        list(&mut snapshot, KUEUE, "LocalQueue", &["one"]);

        let failed = Event::Failed { error: &CallError::TimedOut, earlier_failures: 0 };
        snapshot.apply(KUEUE, "LocalQueue", failed).unwrap();
        assert!(matches!(snapshot.local_queues.get("team", "one"), Lookup::Unknown));
        assert!(snapshot.was_denied("LocalQueue"));

        list(&mut snapshot, KUEUE, "LocalQueue", &[]);
        assert!(snapshot.local_queues.is_total() && !snapshot.was_denied("LocalQueue"));
    }

    #[test]
    fn not_all_pods_are_known_while_one_is_unreadable() {
        let mut snapshot = Snapshot::default();
        list(&mut snapshot, "v1", "Pod", &[]);
        let odd = object("odd", json!({"spec": {"containers": 7}}));

        assert!(snapshot.apply("v1", "Pod", Event::Changed(&odd)).is_err());
        assert!(!snapshot.pods.is_total());

        snapshot.apply("v1", "Pod", Event::Deleted(&odd)).unwrap();
        assert!(snapshot.pods.is_total());
    }

    #[test]
    fn an_event_outlasts_the_deletion_of_an_earlier_one_about_the_same_job() {
        let [earlier, later] = ["2026-01-01T00:00:00Z", "2026-01-02T00:00:00Z"].map(|time| {
            let about = json!({"kind": "Job", "name": "one"});
            object(
                time,
                json!({"reason": FAILED_CREATE, "involvedObject": about, "lastTimestamp": time}),
            )
        });
        let mut snapshot = Snapshot::default();
        snapshot.apply("v1", "Event", Event::Changed(&later)).unwrap();

        snapshot.apply("v1", "Event", Event::Deleted(&earlier)).unwrap();
        assert!(snapshot.events.reports_pod_trouble("team"));

        snapshot.apply("v1", "Event", Event::Deleted(&later)).unwrap();
        assert!(!snapshot.events.reports_pod_trouble("team"));
    }
}
