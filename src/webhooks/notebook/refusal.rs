//! Foreseeing that Kueue will refuse to let a Notebook's change reach its StatefulSet.
//!
//! Only the notebook controller would see that error, in its log.

use super::model::{Notebook, Placement};
use crate::{
    kueue::{
        capabilities::Feature, config::takes_unlabelled, framework::Framework,
        names::CATCH_ALL_QUEUE, pod_shape::PodShape,
    },
    text::shell_word,
    webhooks::kueue::Kueue,
};

/// An update of a Notebook, as far as Kueue's StatefulSet webhook has a say in it.
pub struct Change<'a> {
    old: &'a Notebook,
    new: &'a Notebook,
    shape: Option<&'static str>,
    pod_requests: bool,
}

/// How Kueue treats the StatefulSets of a namespace that it manages.
#[derive(Clone, Copy)]
pub struct Policy {
    pub has_default_queue: bool,
    pub manages_unlabelled: bool,
    pub has_newer_rules: bool,
}

impl Policy {
    /// `None` if Kueue is known not to see them.
    pub async fn of(namespace: &str, kueue: &Kueue) -> Option<Self> {
        let ((installation, managed), default_queue) =
            tokio::join!(kueue.for_namespace(namespace), kueue.has_default_queue(namespace));
        let spec = installation.spec();
        if managed == Some(false) || spec.is_some_and(|spec| !spec.lists(Framework::StatefulSet)) {
            return None;
        }
        let build = kueue.build(&installation, namespace).await;
        Some(Self {
            has_default_queue: default_queue == Some(true),
            manages_unlabelled: spec.is_some_and(|spec| takes_unlabelled(&spec.settings)),
            has_newer_rules: build.has(Feature::NEWER_STATEFUL_SET_RULES),
        })
    }

    /// Kueue labels a StatefulSet again on every update, so no label is the same as `default`.
    fn queue_of<'a>(&self, placement: &'a Placement) -> Option<&'a str> {
        placement.queue.as_deref().or(self.has_default_queue.then_some(CATCH_ALL_QUEUE))
    }
}

impl<'a> Change<'a> {
    /// Each notebook comes with its JSON. `None` if no policy would refuse the update.
    pub fn between(
        (old, old_json): (&'a Notebook, &str),
        (new, new_json): (&'a Notebook, &str),
    ) -> Option<Self> {
        let before = PodShape::of_notebook(old_json).ok()?;
        let after = PodShape::of_notebook(new_json).ok()?;
        let (shape, pod_requests) =
            (before.change_in(&after), before.pod_requests_change_in(&after));
        let changed = shape.is_some() || pod_requests || old.placement != new.placement;
        (changed && !new.terminating).then_some(Self { old, new, shape, pod_requests })
    }

    pub fn warning(&self, policy: Policy) -> Option<String> {
        let reason = self.reason(policy)?;
        // Stopping is no way out: the controller sends it in the same update that is refused.
        Some(format!(
            "Kueue will refuse this change to the notebook's StatefulSet: {reason}. To apply it, \
             have the StatefulSet recreated, which restarts a running notebook: kubectl delete \
             statefulset {} -n {}",
            shell_word(&self.new.name),
            shell_word(&self.new.namespace),
        ))
    }

    fn reason(&self, policy: Policy) -> Option<String> {
        let (from, to, running) = (&self.old.placement, &self.new.placement, self.old.running);
        let (old_queue, new_queue) = (policy.queue_of(from), policy.queue_of(to));
        let queued = new_queue.is_some() || policy.manages_unlabelled;
        if old_queue.is_some() && new_queue.is_none() {
            return Some("its queue label cannot be removed".to_owned());
        }
        if let Some(what) = self.shape.filter(|_| queued) {
            return Some(format!("its {what} cannot change, even while it is stopped"));
        }
        let prioritised = (from.priority_class.is_some(), to.priority_class.is_some());
        let reprioritised = from.priority_class != to.priority_class;
        [
            (prioritised == (true, false), "its priority class cannot be removed"),
            (running && old_queue != new_queue, "its queue cannot change while it runs"),
            (
                running && prioritised == (false, true),
                "it cannot gain a priority class while it runs",
            ),
            (
                running && reprioritised && !policy.has_newer_rules,
                "its priority class cannot change while it runs",
            ),
            (
                queued && self.pod_requests && policy.has_newer_rules,
                "from kueue-operator 1.4, the requests of the pod as a whole cannot change",
            ),
        ]
        .into_iter()
        .find_map(|(applies, reason)| applies.then(|| reason.to_owned()))
    }
}
