//! The objects that a plan wants, and what it takes to get each of them.

use std::{
    collections::BTreeMap,
    hash::{DefaultHasher, Hash, Hasher},
};

use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    api::{
        names::{
            ADOPT_ANNOTATION, BATCH_ADMIN_ROLE, MANAGED_BY_LABEL, MIGRATED_ANNOTATION,
            ORIGINS_ANNOTATION, STEWARD, VIEWER_ROLE,
        },
        pool::{POOL_ANNOTATION, PoolTraits},
    },
    cluster::{
        facts::{
            Subject,
            ownership::ADOPTED,
            queues::{NamespaceSelector, Policies},
            quota_origins::QuotaOrigins,
        },
        questions::Question,
        source::Source,
    },
    k8s::{
        meta::{Key, Labels, Name},
        taint::{Taint, Toleration},
    },
    kueue::{
        config::KueueSpec,
        names::{BATCH_USER_LABEL, MANAGED_LABEL},
        queues::{QueueApi, managed_namespaces},
        resource_groups::{ResourceGroup, quotas},
    },
    store::Revision,
};

#[derive(Clone, Debug, PartialEq)]
pub struct Desired {
    pub key: Key,
    /// Only the fields that we apply.
    pub content: Content,
    pub action: Action,
    /// The questions about running work that this depends on. It is written only on fresh answers.
    pub rests_on: Vec<Question>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Keep,
    Create,
    Update(Box<Update>),
    Delete(Revision),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Update {
    pub of: Revision,
    /// Only for an object that was handed to us.
    pub force: bool,
    pub before: Option<Content>,
    /// The result, where others' fields make that more than what we apply.
    pub after: Option<Content>,
    /// Set if this carries out an adoption.
    pub adoption: Option<Adopting>,
    /// Set if the object has to be deleted and made again.
    pub replacement: Option<Replacement>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Replacement {
    /// The ClusterQueues whose quota must first allow for the work that runs.
    pub after_quota_of: Vec<Name>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Adopting {
    /// The `managed-by` label that is overwritten.
    pub former_manager: Option<Name>,
}

impl Update {
    pub(crate) fn new(of: &Revision, force: bool, before: Option<Content>) -> Self {
        Self { of: of.clone(), force, before, after: None, adoption: None, replacement: None }
    }

    /// The fields that change, as they are now.
    pub(crate) fn manifest_before(&self, key: &Key) -> Option<Value> {
        let mut object = self.before.as_ref()?.manifest(key);
        if let Some(Adopting { former_manager }) = &self.adoption {
            object["metadata"]["annotations"][ADOPT_ANNOTATION] = json!("true");
            if let Some(manager) = former_manager {
                object["metadata"]["labels"][MANAGED_BY_LABEL] = json!(manager);
            }
        }
        Some(object)
    }
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub enum Content {
    Kueue(Box<KueueContent>),
    Flavor {
        api: QueueApi,
        marks: Marks,
        tolerations: Vec<Toleration>,
        nodes: FlavorNodes,
        traits: Option<Box<PoolTraits>>,
    },
    Topology {
        api: QueueApi,
        levels: Vec<String>,
    },
    PriorityClass {
        api: QueueApi,
        marks: Marks,
        value: i64,
    },
    Cohort {
        api: QueueApi,
        marks: Marks,
        parent: Name,
        /// Limits only. The quota is on the queues.
        groups: Vec<ResourceGroup>,
        weight: Option<Name>,
    },
    ClusterQueue {
        api: QueueApi,
        marks: Marks,
        selector: bool,
        groups: Vec<ResourceGroup>,
        origins: Box<QuotaOrigins>,
        /// What the selector selects, unless that is every managed namespace.
        namespaces: Option<NamespaceSelector>,
        policies: Policies<Option<Name>>,
    },
    LocalQueue {
        api: QueueApi,
        marks: Marks,
        cluster_queue: Name,
    },
    ManagedNamespace,
    /// Only the record that its team label does not enrol it.
    DeclinedNamespace,
    AdminBinding(Vec<Subject>),
    ViewerBinding(Vec<Subject>),
    ViewerRole,
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub struct KueueContent {
    pub spec: KueueSpec,
    pub annotations: BTreeMap<&'static str, String>,
}

/// What a flavor says of its nodes.
#[derive(Clone, Debug, Default, PartialEq, Hash, Serialize)]
pub struct FlavorNodes {
    #[serde(rename = "nodeLabels", skip_serializing_if = "Labels::is_empty")]
    pub labels: Labels,
    #[serde(rename = "nodeTaints", skip_serializing_if = "Vec::is_empty")]
    pub taints: Vec<Taint>,
    #[serde(rename = "topologyName", skip_serializing_if = "Option::is_none")]
    pub topology: Option<String>,
}

/// Our label, and the record that an adoption has been carried out.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub struct Marks {
    pub label: bool,
    pub adopted: bool,
}

impl Marks {
    pub const NEW: Self = Self { label: true, adopted: false };
}

impl Action {
    pub fn update(of: &Revision, force: bool, before: Option<Content>) -> Self {
        Self::Update(Box::new(Update::new(of, force, before)))
    }

    pub(crate) fn adopt(of: &Revision, before: Content, former_manager: Option<&Name>) -> Self {
        let adoption = Some(Adopting { former_manager: former_manager.cloned() });
        Self::Update(Box::new(Update { adoption, ..Update::new(of, true, Some(before)) }))
    }
}

impl Content {
    pub fn source(&self) -> Source {
        match self {
            Self::Kueue(_) => Source::Kueue,
            Self::Flavor { .. } => Source::Flavors,
            Self::Topology { .. } => Source::Topologies,
            Self::PriorityClass { .. } => Source::PriorityClasses,
            Self::ClusterQueue { .. } => Source::ClusterQueues,
            Self::LocalQueue { .. } => Source::LocalQueues,
            Self::Cohort { .. } => Source::Cohorts,
            Self::ManagedNamespace | Self::DeclinedNamespace => Source::Namespaces,
            Self::AdminBinding(_) => Source::AdminBinding,
            Self::ViewerBinding(_) => Source::ViewerBinding,
            Self::ViewerRole => Source::ViewerRole,
        }
    }

    pub fn api_version(&self) -> String {
        match self {
            Self::Flavor { api, .. }
            | Self::Topology { api, .. }
            | Self::PriorityClass { api, .. }
            | Self::Cohort { api, .. }
            | Self::ClusterQueue { api, .. }
            | Self::LocalQueue { api, .. } => api.api_version(),
            _ => self.source().kind().api_version.to_owned(),
        }
    }

    /// What is sent with server-side apply. It never has an owner reference.
    pub fn manifest(&self, key: &Key) -> Value {
        let mut object = match self {
            Self::Kueue(kueue) if kueue.annotations.is_empty() => {
                json!({"spec": kueue.spec.to_json()})
            }
            Self::Kueue(kueue) => {
                json!({"metadata": {"annotations": kueue.annotations}, "spec": kueue.spec.to_json()})
            }
            Self::Flavor { marks, tolerations, nodes, traits, .. } => {
                let mut spec = json!(nodes);
                if !tolerations.is_empty() {
                    spec["tolerations"] = json!(tolerations);
                }
                let mut object = marked(marks, json!({"spec": spec}));
                if let Some(traits) = traits {
                    object["metadata"]["annotations"][POOL_ANNOTATION] =
                        json!(json!(traits).to_string());
                }
                object
            }
            Self::Topology { levels, .. } => {
                let levels: Value = levels.iter().map(|key| json!({"nodeLabel": key})).collect();
                marked(&Marks::NEW, json!({"spec": {"levels": levels}}))
            }
            Self::PriorityClass { marks, value, .. } => marked(marks, json!({"value": value})),
            Self::ClusterQueue { api, marks, selector, groups, origins, namespaces, policies } => {
                let mut spec = policy_fields(*api, policies);
                spec["resourceGroups"] = json!(groups);
                if *selector {
                    spec["namespaceSelector"] =
                        namespaces.as_ref().map_or_else(managed_namespaces, |chosen| json!(chosen));
                }
                let mut object = marked(marks, json!({"spec": spec}));
                if let Some(origins) = origins.annotation() {
                    object["metadata"]["annotations"][ORIGINS_ANNOTATION] = json!(origins);
                }
                object
            }
            Self::Cohort { marks, parent, groups, weight, .. } => {
                let mut spec = json!({"parentName": parent, "resourceGroups": groups});
                if let Some(weight) = weight {
                    spec["fairSharing"]["weight"] = json!(weight);
                }
                marked(marks, json!({"spec": spec}))
            }
            Self::DeclinedNamespace => {
                json!({"metadata": {"annotations": {MIGRATED_ANNOTATION: "false"}}})
            }
            Self::LocalQueue { marks, cluster_queue, .. } => {
                marked(marks, json!({"spec": {"clusterQueue": cluster_queue}}))
            }
            Self::ManagedNamespace => json!({"metadata": {
                "labels": {MANAGED_LABEL: "true"},
                "annotations": {MIGRATED_ANNOTATION: "true"},
            }}),
            Self::AdminBinding(subjects) => binding(BATCH_ADMIN_ROLE, subjects),
            Self::ViewerBinding(subjects) => binding(VIEWER_ROLE, subjects),
            Self::ViewerRole => json!({"metadata": {"labels": {BATCH_USER_LABEL: "true"}}}),
        };
        object["apiVersion"] = json!(self.api_version());
        object["kind"] = json!(self.source().kind().kind);
        object["metadata"]["name"] = json!(key.name);
        if !key.namespace.is_empty() {
            object["metadata"]["namespace"] = json!(key.namespace);
        }
        object
    }
}

fn marked(marks: &Marks, mut object: Value) -> Value {
    if marks.label {
        object["metadata"]["labels"][MANAGED_BY_LABEL] = json!(STEWARD);
    }
    if marks.adopted {
        object["metadata"]["annotations"][ADOPT_ANNOTATION] = json!(ADOPTED);
    }
    object
}

/// A ClusterQueue's spec with only its policies.
fn policy_fields(api: QueueApi, policies: &Policies<Option<Name>>) -> Value {
    let cohort = if api == QueueApi::V1beta1 { "cohort" } else { "cohortName" };
    let mut spec = json!({});
    for (path, value) in [
        (&[cohort][..], &policies.cohort),
        (&["preemption", "reclaimWithinCohort"], &policies.reclaim_within_cohort),
        (&["preemption", "withinClusterQueue"], &policies.within_cluster_queue),
        (&["flavorFungibility", "whenCanBorrow"], &policies.when_can_borrow),
        (&["flavorFungibility", "preference"], &policies.preference),
        (&["fairSharing", "weight"], &policies.weight),
        (&["admissionScope", "admissionMode"], &policies.admission_mode),
    ] {
        if let Some(value) = value {
            *path.iter().fold(&mut spec, |parent, field| &mut parent[field]) = json!(value);
        }
    }
    spec
}

fn binding(role: &str, subjects: &[Subject]) -> Value {
    let of_rbac = |kind: &str, name: &str| json!({"apiGroup": "rbac.authorization.k8s.io", "kind": kind, "name": name});
    json!({
        "metadata": {"labels": {MANAGED_BY_LABEL: STEWARD}},
        "roleRef": of_rbac("ClusterRole", role),
        "subjects": Value::from_iter(subjects.iter().map(|one| of_rbac(&one.kind, &one.name))),
    })
}

impl Desired {
    pub fn new(key: Key, content: Content, action: Action) -> Self {
        Self { key, content, action, rests_on: Vec::new() }
    }

    pub fn id(&self) -> (Source, Key) {
        (self.content.source(), self.key.clone())
    }

    pub fn manifest(&self) -> Value {
        self.content.manifest(&self.key)
    }

    pub fn is_change(&self) -> bool {
        self.action != Action::Keep
    }

    pub(crate) fn replacement(&self) -> Option<&Replacement> {
        if let Action::Update(update) = &self.action { update.replacement.as_ref() } else { None }
    }

    /// A ClusterQueue's quota, as it is and as it is to be.
    pub(crate) fn quota(&self) -> Option<(&[ResourceGroup], &[ResourceGroup])> {
        let Content::ClusterQueue { groups, .. } = &self.content else { return None };
        let before = match &self.action {
            Action::Create => &[],
            Action::Update(update) => match &update.before {
                Some(Content::ClusterQueue { groups, .. }) => &groups[..],
                _ => &[],
            },
            Action::Keep | Action::Delete(_) => groups,
        };
        Some((before, groups))
    }

    /// Whether it changes the amounts of a ClusterQueue or a Cohort and nothing else, as when a node comes or goes.
    pub(crate) fn changes_only_amounts(&self) -> bool {
        fn all_but_amounts(content: &Content) -> Option<impl PartialEq> {
            let Content::ClusterQueue {
                marks,
                selector,
                origins,
                namespaces,
                policies,
                groups,
                api: _,
            } = content
            else {
                return None;
            };
            let rows = Vec::from_iter(quotas(groups).map(|(flavor, quota)| (flavor, &quota.name)));
            let QuotaOrigins { former_quota, draining, .. } = &**origins;
            Some((marks, selector, former_quota, draining, namespaces, policies, rows))
        }
        fn all_but_limits(content: &Content) -> Option<impl PartialEq> {
            let Content::Cohort { marks, parent, groups, weight, api: _ } = content else {
                return None;
            };
            let rows = quotas(groups).map(|(flavor, quota)| {
                (flavor, &quota.name, quota.borrowing_limit.is_some(), quota.lending_limit)
            });
            Some((marks, parent, weight, Vec::from_iter(rows)))
        }
        let Action::Update(update) = &self.action else { return false };
        let Some(before) = &update.before else { return false };
        all_but_amounts(before).is_some_and(|before| Some(before) == all_but_amounts(&self.content))
            || all_but_limits(before)
                .is_some_and(|before| Some(before) == all_but_limits(&self.content))
    }

    /// Whether a queue that joins this Cohort, or grows in it, has to wait for the write.
    pub(crate) fn narrows_cohort(&self) -> bool {
        let Content::Cohort { groups, .. } = &self.content else { return false };
        let Action::Update(update) = &self.action else { return self.action == Action::Create };
        let Some(Content::Cohort { groups: before, .. }) = &update.before else { return true };
        let mut pairs = quotas(before).zip(quotas(groups));
        !self.changes_only_amounts()
            || pairs.any(|((_, old), (_, new))| new.borrowing_limit < old.borrowing_limit)
    }

    /// Whether every namespace may get just the same change.
    pub(crate) fn is_one_of_many(&self) -> bool {
        let adopts = matches!(&self.action, Action::Update(update) if update.adoption.is_some());
        matches!(self.content.source(), Source::LocalQueues | Source::Namespaces) && !adopts
    }

    pub fn verb(&self) -> &'static str {
        match self.action {
            Action::Keep => "keep",
            Action::Create => "create",
            Action::Update(_) => "update",
            Action::Delete(_) => "delete",
        }
    }

    /// A change of annotations alone makes no new generation.
    pub fn restarts_kueue(&self) -> bool {
        let Action::Update(update) = &self.action else { return false };
        matches!(
            (&update.before, &update.after),
            (Some(Content::Kueue(before)), Some(Content::Kueue(after))) if before.spec != after.spec
        )
    }

    /// Equal for two writes that mean the same to the same object.
    pub fn fingerprint(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        self.verb().hash(&mut hasher);
        if let Action::Update(update) = &self.action {
            update.of.uid.hash(&mut hasher);
        }
        match &self.content {
            Content::Kueue(kueue) => (kueue.spec.sorted(), &kueue.annotations).hash(&mut hasher),
            other => other.hash(&mut hasher),
        }
        hasher.finish()
    }
}
