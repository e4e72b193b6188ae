//! Single reads. One that fails is noted in the snapshot, and is never taken for absence.

use std::{cell::RefCell, collections::HashMap};

use futures::{StreamExt, stream};
use kube::Client;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::Kind;
use crate::{
    client::{
        discovery::{AT_ONCE, Directory, Served},
        requests::CallError,
    },
    explain::Snapshot,
    k8s::meta::Id,
    text::clipped,
};

pub const ONLY_BY_NAME: &str = "readable only by name";

pub struct Reader<'c> {
    client: &'c Client,
    pub directory: Directory,
    pub snapshot: Snapshot,
    /// Whether the list succeeded, by group and kind.
    tried: HashMap<String, HashMap<String, bool>>,
}

impl<'c> Reader<'c> {
    pub fn new(client: &'c Client, directory: Directory) -> Self {
        Self { client, directory, snapshot: Snapshot::default(), tried: HashMap::new() }
    }

    fn outcome(&self, (group, kind): Kind<'_>) -> Option<bool> {
        self.tried.get(group)?.get(kind).copied()
    }

    pub fn has_tried(&self, kind: Kind<'_>) -> bool {
        self.outcome(kind).is_some()
    }

    pub fn has_listed(&self, kind: Kind<'_>) -> bool {
        self.outcome(kind) == Some(true)
    }

    pub async fn get(&mut self, kind: Kind<'_>, namespace: &str, name: &str) {
        let Some(served) = self.served(kind) else { return };
        let answer =
            served.collection(Some(namespace)).get::<Box<RawValue>>(self.client, name).await;
        let outcome = match answer {
            Ok(Some(json)) => add(&mut self.snapshot, &served, &json),
            Ok(None) => {
                if let Some(table) = self.snapshot.table(kind.0, kind.1) {
                    table.mark_absent(namespace, name);
                }
                Ok(())
            }
            Err(error) => Err(why(&error)),
        };
        let sight = &mut self.snapshot.sight;
        if outcome.is_ok()
            && let Some(why) = sight.unread.get_mut(kind.1)
        {
            *why = ONLY_BY_NAME.to_owned();
        }
        self.note(kind.1, outcome);
    }

    /// Looks for a Kueue that kueue-operator does not run, unless its `resource` may exist.
    pub async fn read_installation(&mut self, resource: Kind<'_>) {
        let unserved = matches!(self.directory.find(resource.0, resource.1), Ok(None));
        let absent = self.snapshot.kueue().is_absent();
        if (unserved || absent)
            && !self.snapshot.no_queue_api
            && let Err((what, error)) = self.snapshot.installation.read(self.client, unserved).await
        {
            self.note(what, Err(why(&error)));
        }
    }

    /// Lists each kind once.
    pub async fn list(&mut self, kinds: &[Kind<'_>], namespace: Option<&str>) {
        let mut wanted = Vec::new();
        for &kind in kinds {
            if !self.has_tried(kind) {
                self.tried.entry(kind.0.to_owned()).or_default().insert(kind.1.to_owned(), false);
                wanted.extend(self.served(kind).filter(|it| {
                    it.is_namespaced() || self.snapshot.table(kind.0, kind.1).is_some()
                }));
            }
        }
        for (served, outcome) in self.list_all(wanted, namespace).await {
            let (group, kind) = (served.group(), served.kind());
            if outcome.is_ok() {
                self.tried.entry(group.to_owned()).or_default().insert(kind.to_owned(), true);
                if let Some(table) = self.snapshot.table(group, kind) {
                    table.mark_complete();
                }
            }
            self.note(kind, outcome);
        }
    }

    /// Widens kinds that were listed in one namespace to all of them.
    pub async fn list_elsewhere(&mut self, kinds: &[Kind<'_>]) {
        let listed: Vec<_> = kinds.iter().filter(|&&kind| self.has_listed(kind)).collect();
        let wanted = listed.into_iter().filter_map(|&kind| self.served(kind)).collect();
        for (served, outcome) in self.list_all(wanted, None).await {
            if let Err(why) = outcome {
                self.note(&format!("other namespaces' {}s", served.kind()), Err(why));
            }
        }
    }

    async fn list_all(
        &mut self,
        kinds: Vec<Served>,
        namespace: Option<&str>,
    ) -> Vec<(Served, Result<(), String>)> {
        let (client, snapshot) = (self.client, &RefCell::new(&mut self.snapshot));
        let lists = kinds.into_iter().map(|served| async move {
            let mut collection = served.collection(namespace).in_pages_of(500);
            if !needs_body(&served, &mut snapshot.borrow_mut()) {
                collection = collection.metadata_only();
            }
            // One odd object must not hide the rest.
            let mut parsed = Ok(());
            let listed = collection.list(client, |json| {
                if let Err(problem) = add(&mut snapshot.borrow_mut(), &served, json) {
                    parsed = Err(problem);
                }
                Ok(())
            });
            let outcome = listed.await.map(drop).map_err(|error| why(&error)).and(parsed);
            (served, outcome)
        });
        stream::iter(lists).buffer_unordered(AT_ONCE).collect().await
    }

    fn served(&mut self, (group, kind): Kind<'_>) -> Option<Served> {
        self.directory.find(group, kind).unwrap_or_else(|problem| {
            self.note(kind, Err(clipped(&problem, 200)));
            None
        })
    }

    fn note(&mut self, kind: &str, outcome: Result<(), String>) {
        let sight = &mut self.snapshot.sight;
        match outcome {
            Ok(()) => drop(sight.read.insert(kind.to_owned())),
            Err(why) => drop(sight.unread.insert(kind.to_owned(), why)),
        }
    }
}

/// Of an owner that we know nothing about, the labels and owner references are enough.
fn needs_body(served: &Served, snapshot: &mut Snapshot) -> bool {
    let id = Id { namespace: "", group: served.group(), kind: served.kind(), name: "" };
    id.framework().is_some()
        || id.is_notebook()
        || id.group == "apps"
        || snapshot.table(id.group, id.kind).is_some()
}

fn add(snapshot: &mut Snapshot, served: &Served, json: &RawValue) -> Result<(), String> {
    #[derive(Deserialize)]
    struct Head {
        metadata: Names,
    }
    #[derive(Deserialize)]
    struct Names {
        name: String,
        #[serde(default)]
        namespace: String,
    }
    let Head { metadata: Names { name, namespace } } =
        serde_json::from_str(json.get()).map_err(|error| error.to_string())?;
    let id = Id { namespace: &namespace, group: served.group(), kind: served.kind(), name: &name };
    let added = snapshot.add(id, &served.api_version, json);
    added.map_err(|problem| clipped(&format!("{} is unreadable: {problem}", id.seen_from("")), 200))
}

fn why(error: &CallError) -> String {
    match error.code() {
        Some(403) => "forbidden".to_owned(),
        _ => clipped(&error.to_string(), 200),
    }
}
