//! Keeping a snapshot current, from one watch for each kind.

use serde_json::value::RawValue;

use super::reader::why;
use crate::{
    client::watch::Event,
    explain::Snapshot,
    k8s::{
        meta::{Id, Key},
        names::group_of,
    },
};

const STILL_LISTING: &str = "still being listed";

impl Snapshot {
    /// Takes one event of a watch on a whole kind. From a relist or a failure until the next
    /// `Synced`, the kind is unknown. An error is an object that could not be read.
    pub fn apply(&mut self, api_version: &str, kind: &str, event: Event<'_>) -> Result<(), String> {
        let group = group_of(api_version);
        match event {
            Event::Listing => self.forget_kind(group, kind, STILL_LISTING.to_owned()),
            Event::Failed { error, .. } => self.forget_kind(group, kind, why(error)),
            Event::Synced { .. } => {
                self.mark_listed(group, kind, None);
                self.sight.unread.remove(kind);
                self.sight.read.insert(kind.to_owned());
            }
            Event::Listed(json) | Event::Changed(json) => {
                let Key { namespace, name } = key_of(json)?;
                self.add(
                    Id { namespace: &namespace, group, kind, name: &name },
                    api_version,
                    json,
                )?;
            }
            Event::Deleted(json) => {
                let Key { namespace, name } = key_of(json)?;
                self.remove(Id { namespace: &namespace, group, kind, name: &name }, json)?;
            }
        }
        Ok(())
    }
}

fn key_of(json: &RawValue) -> Result<Key, String> {
    Key::of(json).map_err(|error| error.to_string())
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
