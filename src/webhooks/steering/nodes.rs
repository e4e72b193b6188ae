//! Whether a pool has nodes that a pod set selects.
//!
//! Every node's labels would take too much memory. So this lists a few nodes by selector, and
//! keeps the answer for a moment, which is enough for a burst of like jobs.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex},
    time::Duration,
};

use foldhash::HashMap;
use futures::future::join_all;
use k8s_openapi::{
    api::core::v1::NodeSelectorRequirement, apimachinery::pkg::apis::meta::v1::ListMeta,
};
use kube::{Client, api::ListParams};
use serde::Deserialize;
use tokio::{
    sync::{OnceCell, Semaphore},
    time::Instant,
};

use crate::{
    client::requests::{CallError, Collection, timely},
    k8s::{
        meta::{InternedLabels, Resource},
        names::{is_dns_subdomain, is_label_value, is_qualified_name},
        selector::{NodeConstraints, satisfies},
    },
    steering::{
        affinity::{on_labels, on_name, requirement},
        decide::Matches,
        pool::{Group, NodeMatch, Pool},
    },
    webhooks::cache::{in_time, lock},
};

const KEPT_FOR: Duration = Duration::from_secs(10);
const MAX_KEPT: usize = 256;
const MAX_SELECTOR_BYTES: usize = 4 << 10;
const MAX_TERMS: usize = 8;
const LISTS_AT_ONCE: usize = 8;
/// A selector that picks no more nodes than this is settled by one list.
const FIRST_NODES: u32 = 8;

/// The nodes that meet all of these.
#[derive(Clone, Default)]
struct Selection {
    on_labels: Vec<NodeSelectorRequirement>,
    on_name: Vec<NodeSelectorRequirement>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Query {
    labels: String,
    fields: String,
    limit: u32,
    /// The labels that are kept of each node.
    keys: BTreeSet<String>,
}

struct Page {
    nodes: Vec<InternedLabels>,
    is_last: bool,
}

/// Reviews that ask the same share one request. A failure is kept too, to spare a server in trouble.
type Shared = Arc<OnceCell<Option<Arc<Page>>>>;

pub struct Nodes {
    client: Client,
    recent: Mutex<HashMap<Query, (Instant, Shared)>>,
    turns: Semaphore,
}

impl Nodes {
    pub fn new(client: Client) -> Self {
        Self { client, recent: Mutex::default(), turns: Semaphore::new(LISTS_AT_ONCE) }
    }

    pub async fn matches(&self, wanted: &NodeConstraints, pools: &[(&Group, &Pool)]) -> Matches {
        let selections = Selection::of_pod(wanted);
        if pools.is_empty() || selections.len() > MAX_TERMS {
            return Matches::new();
        }
        let members: Vec<Selection> =
            pools.iter().map(|(group, pool)| Selection::of_pool(group, pool)).collect();
        let keys =
            members.iter().flat_map(|selection| &selection.on_labels).map(|rule| rule.key.clone());
        let keys: BTreeSet<String> = keys.collect();
        let first =
            join_all(selections.iter().map(|selection| self.list(selection, FIRST_NODES, &keys)))
                .await;
        let matches = members.iter().map(|members| self.matches_in(members, &selections, &first));
        pools.iter().map(|(_, pool)| pool.name.clone()).zip(join_all(matches).await).collect()
    }

    /// `first` has the first nodes of each of `selections`.
    async fn matches_in(
        &self,
        members: &Selection,
        selections: &[Selection],
        first: &[Option<Arc<Page>>],
    ) -> NodeMatch {
        if first.iter().flatten().flat_map(|page| &page.nodes).any(|node| members.has(node)) {
            return NodeMatch::Some;
        }
        for (selection, first) in selections.iter().zip(first) {
            let Some(first) = first else { return NodeMatch::Unknown };
            if !first.is_last {
                match self.exists(&selection.and(members)).await {
                    Some(true) => return NodeMatch::Some,
                    Some(false) => {}
                    None => return NodeMatch::Unknown,
                }
            }
        }
        if self.exists(members).await == Some(true) { NodeMatch::None } else { NodeMatch::Unknown }
    }

    async fn exists(&self, selection: &Selection) -> Option<bool> {
        let page = self.list(selection, 1, &BTreeSet::new()).await?;
        let found = !page.nodes.is_empty();
        (found || page.is_last).then_some(found)
    }

    async fn list(
        &self,
        selection: &Selection,
        limit: u32,
        keys: &BTreeSet<String>,
    ) -> Option<Arc<Page>> {
        let (labels, fields) = selection.selectors()?;
        let query = Query { labels, fields, limit, keys: keys.clone() };
        let shared = self.share(&query);
        let fetch = async || in_time(self.fetch(&query)).await.ok().map(Arc::new);
        // Whoever is fetching it may have a later deadline.
        in_time(async { Ok(shared.get_or_init(fetch).await.clone()) }).await.ok()?
    }

    fn share(&self, query: &Query) -> Shared {
        let mut recent = lock(&self.recent);
        recent.retain(|_, (asked, _)| asked.elapsed() < KEPT_FOR);
        if recent.len() >= MAX_KEPT && !recent.contains_key(query) {
            return Shared::default();
        }
        recent.entry(query.clone()).or_insert_with(|| (Instant::now(), Shared::default())).1.clone()
    }

    async fn fetch(&self, query: &Query) -> Result<Page, CallError> {
        #[derive(Deserialize)]
        struct List {
            metadata: ListMeta,
            items: Option<Vec<Resource>>,
        }
        let _turn = self.turns.acquire().await;
        let params = ListParams::default().labels(&query.labels).fields(&query.fields);
        let request = Collection::new("v1", "nodes").request();
        let request = request.list_metadata(&params.limit(query.limit))?;
        let List { metadata, items } =
            serde_json::from_str(&timely(self.client.request_text(request)).await?)?;
        let nodes = items.into_iter().flatten().map(|Resource { mut metadata, .. }| {
            metadata.labels.retain(|key, _| query.keys.contains(key));
            InternedLabels::new(metadata.labels)
        });
        Ok(Page {
            nodes: nodes.collect(),
            is_last: metadata.continue_.is_none_or(|token| token.is_empty()),
        })
    }
}

impl Selection {
    /// One for each term of its affinity.
    fn of_pod(wanted: &NodeConstraints) -> Vec<Self> {
        let selector =
            wanted.node_selector.iter().map(|(key, value)| requirement(key, "In", value));
        let name = wanted.node_name.iter().map(|name| requirement("metadata.name", "In", name));
        let common = Self { on_labels: selector.collect(), on_name: name.collect() };
        if wanted.terms.is_empty() {
            return vec![common];
        }
        let of_term =
            |term| Self { on_labels: on_labels(term).to_vec(), on_name: on_name(term).to_vec() };
        wanted.terms.iter().map(|term| common.and(&of_term(term))).collect()
    }

    fn of_pool(group: &Group, pool: &Pool) -> Self {
        Self { on_labels: group.nodes_of(pool), on_name: Vec::new() }
    }

    fn and(&self, other: &Self) -> Self {
        Self {
            on_labels: [&self.on_labels[..], &other.on_labels].concat(),
            on_name: [&self.on_name[..], &other.on_name].concat(),
        }
    }

    fn has(&self, node: &InternedLabels) -> bool {
        self.on_labels.iter().all(|rule| satisfies(node.get(&rule.key), rule))
    }

    /// As a label selector and a field selector. Users write these, and some have no such form.
    fn selectors(&self) -> Option<(String, String)> {
        let labels = self.on_labels.iter().map(label_selector).collect::<Option<Vec<_>>>()?;
        let fields = self.on_name.iter().map(field_selector).collect::<Option<Vec<_>>>()?;
        let (labels, fields) = (labels.join(","), fields.join(","));
        (labels.len() + fields.len() <= MAX_SELECTOR_BYTES).then_some((labels, fields))
    }
}

fn label_selector(rule: &NodeSelectorRequirement) -> Option<String> {
    let (key, values) = (&rule.key, rule.values.as_deref().unwrap_or_default());
    if !is_qualified_name(key) || !values.iter().all(|value| is_label_value(value)) {
        return None;
    }
    Some(match (rule.operator.as_str(), values) {
        ("In", [_, ..]) => format!("{key} in ({})", values.join(",")),
        ("NotIn", [_, ..]) => format!("{key} notin ({})", values.join(",")),
        ("Exists", []) => key.clone(),
        ("DoesNotExist", []) => format!("!{key}"),
        ("Gt", [bound]) => format!("{key}>{bound}"),
        ("Lt", [bound]) => format!("{key}<{bound}"),
        _ => return None,
    })
}

fn field_selector(rule: &NodeSelectorRequirement) -> Option<String> {
    match (rule.key.as_str(), rule.operator.as_str(), rule.values.as_deref()?) {
        ("metadata.name", "In", [name]) if is_dns_subdomain(name) => {
            Some(format!("metadata.name={name}"))
        }
        ("metadata.name", "NotIn", [name]) if is_dns_subdomain(name) => {
            Some(format!("metadata.name!={name}"))
        }
        _ => None,
    }
}
