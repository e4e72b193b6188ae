//! The few Events that tell what no object's status does.

use std::collections::BTreeMap;

use crate::k8s::{event::Event, meta::Id};

/// A controller could not create a pod.
pub const FAILED_CREATE: &str = "FailedCreate";
/// The same, from Kubeflow's training operator.
pub const FAILED_CREATE_POD: &str = "FailedCreatePod";
pub const FAILED_MOUNT: &str = "FailedMount";
pub const FAILED_SCHEDULING: &str = "FailedScheduling";
/// The cluster autoscaler is adding a node for a pod.
pub const TRIGGERED_SCALE_UP: &str = "TriggeredScaleUp";
/// Kueue suspended a job, or deleted a pod.
pub const STOPPED: &str = "Stopped";
/// The scheduler deleted a pod to make room for another.
pub const PREEMPTED: &str = "Preempted";

pub const REASONS: [&str; 7] = [
    FAILED_CREATE,
    FAILED_CREATE_POD,
    FAILED_MOUNT,
    FAILED_SCHEDULING,
    TRIGGERED_SCALE_UP,
    STOPPED,
    PREEMPTED,
];

/// The latest of each reason for each object, by namespace and then by `reason/kind/name`.
#[derive(Debug, Default)]
pub struct Events(BTreeMap<String, BTreeMap<String, Event>>);

/// Whoever writes an Event chooses its kind, and a slash there must not pass for ours.
fn key(reason: &str, kind: &str, name: &str) -> String {
    format!("{reason}/{}/{name}", kind.replace('/', "?"))
}

impl Events {
    pub fn add(&mut self, namespace: &str, event: Event) {
        if !REASONS.contains(&event.reason.as_str()) {
            return;
        }
        let events = self.0.entry(namespace.to_owned()).or_default();
        let key = key(&event.reason, &event.involved_object.kind, &event.involved_object.name);
        if events.get(&key).is_none_or(|known| known.time() <= event.time()) {
            events.insert(key, event);
        }
    }

    /// Leaves a later event of the same reason about the same object.
    pub fn remove(&mut self, namespace: &str, event: &Event) {
        let Some(events) = self.0.get_mut(namespace) else { return };
        let key = key(&event.reason, &event.involved_object.kind, &event.involved_object.name);
        if events.get(&key).is_some_and(|known| known.time() <= event.time()) {
            events.remove(&key);
        }
        if events.is_empty() {
            self.0.remove(namespace);
        }
    }

    /// Nothing if it is about an earlier object of that name. An empty `uid` stands for any.
    pub fn latest(&self, reason: &str, id: Id<'_>, uid: &str) -> Option<&Event> {
        let event = self.0.get(id.namespace)?.get(&key(reason, id.kind, id.name))?;
        let about = &event.involved_object.uid;
        (uid.is_empty() || about.is_empty() || about == uid).then_some(event)
    }

    /// Those about pods whose names begin with `prefix`.
    pub fn of_pods(
        &self,
        reason: &str,
        namespace: &str,
        prefix: &str,
    ) -> impl Iterator<Item = &Event> + use<'_> {
        let start = key(reason, "Pod", prefix);
        let from = self.0.get(namespace).map(|events| events.range(start.clone()..));
        let matching =
            from.into_iter().flatten().take_while(move |(key, _)| key.starts_with(&start));
        matching.map(|(_, event)| event)
    }

    /// Each pod that Kueue or the scheduler stopped.
    pub fn stopped_pods(&self) -> impl Iterator<Item = Id<'_>> {
        self.0.keys().flat_map(|namespace| {
            let events = [STOPPED, PREEMPTED].map(|reason| self.of_pods(reason, namespace, ""));
            events.into_iter().flatten().map(|event| Id {
                namespace,
                group: "",
                kind: "Pod",
                name: &event.involved_object.name,
            })
        })
    }

    /// Whether some pod of the namespace could lately not be created or placed.
    pub fn reports_pod_trouble(&self, namespace: &str) -> bool {
        let mut events = self.0.get(namespace).into_iter().flat_map(BTreeMap::values);
        events.any(|it| [FAILED_CREATE, FAILED_SCHEDULING].contains(&it.reason.as_str()))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_event_about_another_kind_never_passes_for_one_about_a_pod() {
        let mut events = Events::default();
        for (kind, name) in [("Pod/web-", "x"), ("Pod", "web-0")] {
            let event = json!({"reason": STOPPED, "involvedObject": {"kind": kind, "name": name}});
            events.add("team", serde_json::from_str(&event.to_string()).unwrap());
        }

        let found = events.of_pods(STOPPED, "team", "web-");

        assert_eq!(Vec::from_iter(found.map(|event| &*event.involved_object.name)), ["web-0"]);
    }
}
