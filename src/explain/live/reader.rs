//! Single reads. One that fails is noted in the snapshot, and is never taken for absence.

use std::{cell::RefCell, collections::HashMap};

use futures::{StreamExt, stream};
use kube::Client;
use serde_json::value::RawValue;

use crate::{
    client::{
        discovery::{AT_ONCE, Directory, Served},
        requests::CallError,
    },
    explain::{Snapshot, progress::Progress},
    k8s::meta::{Id, Key},
    kueue::names::QUEUE_GROUP,
    text::clipped,
};

pub const ONLY_BY_NAME: &str = "readable only by name";
pub const FORBIDDEN: &str = "forbidden";

/// A group and a kind.
pub type Kind<'a> = (&'a str, &'a str);

pub struct List<'a> {
    kind: Kind<'a>,
    namespace: Option<&'a str>,
    /// A field selector that leaves out only what no rule looks at.
    fields: Option<String>,
    /// Its failure is not worth a word.
    is_optional: bool,
}

impl<'a> List<'a> {
    pub fn of(kind: Kind<'a>, namespace: Option<&'a str>) -> Self {
        Self { kind, namespace, fields: None, is_optional: false }
    }

    pub fn picking(self, fields: String) -> Self {
        Self { fields: Some(fields), ..self }
    }

    pub fn optional(self) -> Self {
        Self { is_optional: true, ..self }
    }
}

/// A list that was made.
struct Tried {
    namespace: Option<String>,
    fields: Option<String>,
    succeeded: bool,
}

pub struct Reader<'c> {
    pub client: &'c Client,
    progress: &'c Progress,
    pub directory: Directory,
    pub snapshot: Snapshot,
    /// By group and kind.
    tried: HashMap<String, HashMap<String, Vec<Tried>>>,
}

impl<'c> Reader<'c> {
    pub fn new(client: &'c Client, directory: Directory, progress: &'c Progress) -> Self {
        Self { client, progress, directory, snapshot: Snapshot::default(), tried: HashMap::new() }
    }

    fn tries(&self, (group, kind): Kind<'_>) -> &[Tried] {
        self.tried.get(group).and_then(|it| it.get(kind)).map_or(&[], Vec::as_slice)
    }

    fn tries_mut(&mut self, (group, kind): Kind<'_>) -> &mut Vec<Tried> {
        self.tried.entry(group.to_owned()).or_default().entry(kind.to_owned()).or_default()
    }

    pub fn has_tried(&self, kind: Kind<'_>) -> bool {
        !self.tries(kind).is_empty()
    }

    pub fn has_listed(&self, kind: Kind<'_>) -> bool {
        self.tries(kind).iter().any(|it| it.succeeded)
    }

    pub async fn get(&mut self, kind: Kind<'_>, namespace: &str, name: &str) {
        let Some(served) = self.served(kind) else { return };
        let answer =
            served.collection(Some(namespace)).get::<Box<RawValue>>(self.client, name).await;
        let outcome = match answer {
            Ok(Some(json)) => add(&mut self.snapshot, &served, &json),
            Ok(None) => {
                if let Some(table) = self.snapshot.table(kind.0, kind.1) {
                    table.mark_absent(Key::new(namespace, name));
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

    pub async fn list(&mut self, kinds: &[Kind<'_>], namespace: Option<&str>) {
        self.list_each(kinds.iter().map(|&kind| List::of(kind, namespace)).collect()).await;
    }

    /// Makes each list once, and says whether any of them brought something.
    pub async fn list_each(&mut self, lists: Vec<List<'_>>) -> bool {
        let mut wanted = Vec::new();
        for mut list in lists {
            let served = self.served(list.kind);
            list.namespace =
                list.namespace.filter(|_| served.as_ref().is_some_and(Served::is_namespaced));
            let covers = |it: &Tried| {
                (it.namespace.as_deref() == list.namespace
                    || (it.namespace.is_none() && it.succeeded))
                    && (it.fields.is_none() || it.fields == list.fields)
            };
            if !self.tries(list.kind).iter().any(covers) {
                let tries = self.tries_mut(list.kind);
                tries.push(Tried {
                    namespace: list.namespace.map(str::to_owned),
                    fields: list.fields.clone(),
                    succeeded: false,
                });
                let number = tries.len() - 1;
                let is_useful = |it: &Served| {
                    it.is_namespaced() || self.snapshot.is_context(list.kind.0, list.kind.1)
                };
                wanted.extend(served.filter(is_useful).map(|served| (served, list, number)));
            }
        }
        let (client, progress, snapshot) =
            (self.client, self.progress, &RefCell::new(&mut self.snapshot));
        let reads = wanted.into_iter().map(|(served, list, number)| async move {
            let mut collection = served.collection(list.namespace).in_pages_of(500);
            collection.fields.clone_from(&list.fields);
            if !needs_body(&served, &mut snapshot.borrow_mut()) {
                collection = collection.metadata_only();
            }
            // One odd object must not hide the rest.
            let mut parsed = Ok(());
            let listed = collection.list(client, |json| {
                progress.count_one();
                if let Err(problem) = add(&mut snapshot.borrow_mut(), &served, json) {
                    parsed = Err(problem);
                }
                Ok(())
            });
            let outcome = listed.await.map(drop).map_err(|error| why(&error)).and(parsed);
            (list, number, outcome)
        });
        let outcomes: Vec<_> = stream::iter(reads).buffer_unordered(AT_ONCE).collect().await;
        let brought =
            outcomes.iter().any(|(list, _, outcome)| outcome.is_ok() || !list.is_optional);
        for (List { kind, namespace, is_optional, .. }, number, outcome) in outcomes {
            self.tries_mut(kind)[number].succeeded = outcome.is_ok();
            match outcome {
                Ok(()) => {
                    self.snapshot.mark_listed(kind.0, kind.1, namespace);
                    self.note(kind.1, Ok(()));
                }
                Err(_) if is_optional => {}
                Err(why) if namespace.is_none() && self.has_listed(kind) => {
                    self.note(&format!("other namespaces' {}s", kind.1), Err(why))
                }
                Err(why) => self.note(kind.1, Err(why)),
            }
        }
        brought
    }

    pub fn note_failure(&mut self, kind: &str, error: &CallError) {
        self.note(kind, Err(why(error)));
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
        || ["apps", "batch"].contains(&id.group)
        || id.is(QUEUE_GROUP, "Workload")
        || (snapshot.is_context(id.group, id.kind) && id.kind != "ServiceAccount")
}

fn add(snapshot: &mut Snapshot, served: &Served, json: &RawValue) -> Result<(), String> {
    let Key { namespace, name } = Key::of(json).map_err(|error| error.to_string())?;
    let id = Id { namespace: &namespace, group: served.group(), kind: served.kind(), name: &name };
    let added = snapshot.add(id, &served.api_version, json);
    added.map_err(|problem| clipped(&format!("{} is unreadable: {problem}", id.seen_from("")), 200))
}

pub fn why(error: &CallError) -> String {
    match error.code() {
        Some(403) => FORBIDDEN.to_owned(),
        _ => clipped(&error.to_string(), 200),
    }
}
