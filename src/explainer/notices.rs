//! What each waiting object is to be told.

use std::{
    collections::HashMap,
    hash::{DefaultHasher, Hash, Hasher},
    sync::{Mutex, MutexGuard},
    time::Instant,
};

use super::cache::Scope;
use crate::{
    explain::{
        Explainer, Explanation,
        diagnose::finding::Reason,
        forecast::Outlook,
        present::{finding::in_one_line, viewer::Viewer},
    },
    k8s::meta::{Key, Name},
    webhooks::lock,
};

#[derive(Clone)]
pub struct Notice {
    pub key: Key,
    pub api_version: Name,
    pub kind: Name,
    pub uid: String,
    /// Empty if it reaches no ClusterQueue.
    pub queue: Name,
    pub reason: Reason,
    pub outlook: Outlook,
    /// A hash of the object and its cause, and not of amounts or a place in line, which keep changing.
    pub cause: u64,
    pub message: String,
}

impl Notice {
    /// `api_version` is that of its kind, if that is watched.
    pub fn of<'a>(
        model: &Explainer<'a>,
        waiting: &Explanation<'a>,
        api_version: Option<&str>,
    ) -> Option<Self> {
        let (id, finding, reference) = (waiting.id, waiting.obstacle()?, model.reference(waiting));
        let mut cause = DefaultHasher::new();
        (reference.uid, finding.group(), finding.outlook.waiting_helps()).hash(&mut cause);
        Some(Self {
            key: Key::new(id.namespace, id.name),
            api_version: Name::from_ref(api_version.or(reference.api_version)?),
            kind: Name::from_ref(id.kind),
            uid: Some(reference.uid).filter(|uid| !uid.is_empty())?.to_owned(),
            queue: Name::from_ref(model.queue_of(waiting).unwrap_or_default()),
            reason: finding.reason,
            outlook: finding.outlook,
            cause: cause.finish(),
            message: in_one_line(
                Viewer { confined_to: Some(id.namespace), context: None },
                id,
                finding,
            ),
        })
    }
}

/// By UID, each with when its cause was first seen.
pub type ByUid = HashMap<String, (Notice, Instant)>;

/// Nothing while what waits is not known.
#[derive(Default)]
pub struct Notices(Mutex<Option<ByUid>>);

impl Notices {
    pub fn lock(&self) -> MutexGuard<'_, Option<ByUid>> {
        lock(&self.0)
    }

    pub fn withdraw(&self) {
        *self.lock() = None;
    }

    pub fn replace(&self, scope: &Scope, found: Vec<Notice>, now: Instant) {
        let mut guard = self.lock();
        let all = guard.get_or_insert_default();
        let old = all.extract_if(|_, (notice, _)| scope.includes(&notice.key.namespace));
        let since: HashMap<u64, Instant> =
            old.map(|(_, (notice, since))| (notice.cause, since)).collect();
        for notice in found {
            let since = since.get(&notice.cause).copied().unwrap_or(now);
            all.insert(notice.uid.clone(), (notice, since));
        }
    }
}
