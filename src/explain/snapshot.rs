//! Everything that was read, and how far "it is not here" means "it does not exist".

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use serde_json::value::RawValue;

use super::{
    events::Events, installation::Installation, node::Node, objects::Objects,
    profile::HardwareProfile, progress::Progress,
};
pub use crate::store::Lookup;
use crate::{
    api::{
        names::{SINGLETON_NAME, STACK_NAME},
        sharing::Sharing,
        stack::{ManagementState, StackSpec},
        status::StackStatus,
    },
    client::files,
    cluster::{Cluster, facts::ownership::has_our_quota, plain_kueue::PlainKueue, source::Source},
    k8s::{
        daemon_set::DaemonSet,
        dra::{Claim, ClaimTemplate, DeviceClass},
        json::parse_object,
        limit_range::LimitRange,
        meta::{Id, Key, Resource, Unread},
        pod::{PodSpec, RuntimeClass},
        resource_quota::ResourceQuota,
        volume::{Volume, VolumeClaim},
    },
    kueue::{
        capabilities::Build,
        config::{Kueue, takes_unlabelled},
        job::Object,
        mapping::Mapping,
        names::{QUEUE_GROUP, QUEUE_NAME_LABEL},
        queues::{
            AdmissionCheck, ClusterQueue, Cohort, Flavor, LocalQueue, Namespace, PriorityClass,
            Topology,
        },
        scheduler_settings::SchedulerSettings,
        workload::Workload,
    },
    store::{AnyTable, Coverage, Health, RawObject, Table},
};

/// What the reader could and could not see.
#[derive(Debug, Default)]
pub struct Visibility {
    pub read: BTreeSet<String>,
    /// Why, by kind.
    pub unread: BTreeMap<String, String>,
    pub from_files: bool,
}

#[derive(Debug, Default)]
pub struct Snapshot {
    pub namespaces: Table<Namespace>,
    pub kueues: Table<Kueue>,
    pub installation: Installation,
    pub stacks: Table<Resource<StackSpec, StackStatus>>,
    pub workloads: Table<Workload>,
    pub local_queues: Table<LocalQueue>,
    pub cluster_queues: Table<ClusterQueue>,
    pub cohorts: Table<Cohort>,
    pub flavors: Table<Flavor>,
    pub checks: Table<AdmissionCheck>,
    pub workload_priorities: Table<PriorityClass>,
    pub pod_priorities: Table<PriorityClass>,
    pub limit_ranges: Table<LimitRange>,
    pub runtime_classes: Table<RuntimeClass>,
    pub device_classes: Table<DeviceClass>,
    pub claim_templates: Table<ClaimTemplate>,
    pub profiles: Table<HardwareProfile>,
    /// Of every other kind.
    objects: Objects,
    /// Kueue's API is `v1beta1`.
    pub old_queue_api: bool,
    /// The server has no `kueue.x-k8s.io` at all.
    pub no_queue_api: bool,
    pub sight: Visibility,
    /// `profiles`, whole, for `check` to apply.
    pub(super) profile_documents: Table<Box<RawValue>>,
    pub(super) topologies: Table<Topology>,
    pub(super) nodes: Table<Node>,
    pub(super) daemon_sets: Table<DaemonSet>,
    pub(super) resource_quotas: Table<ResourceQuota>,
    pub(super) service_accounts: Table<Unread>,
    pub(super) volume_claims: Table<VolumeClaim>,
    pub(super) volumes: Table<Volume>,
    pub(super) device_claims: Table<Claim>,
    pub(super) events: Events,
    /// DeviceClasses, ResourceSlices and autoscalers' groups, in the form that `quota` counts from.
    pub(super) hardware: Cluster,
    /// Where every pod is among `objects`.
    pub(super) pods: Coverage,
    /// By namespace and Workload: how many are ahead of it, from Kueue's visibility API.
    pub(super) positions: BTreeMap<String, BTreeMap<String, usize>>,
}

const POD: (&str, &str) = ("", "Pod");
const PROFILE: (&str, &str) = ("infrastructure.opendatahub.io", "HardwareProfile");

/// The kinds whose absence from a set of files is worth a word.
const EXPECTED_IN_FILES: [&str; 8] = [
    "Namespace",
    "Kueue",
    "Workload",
    "LocalQueue",
    "ClusterQueue",
    "ResourceFlavor",
    "Pod",
    "Node",
];

impl Snapshot {
    /// Files say nothing of a kind that they have no object of, and everything of one that they do.
    /// An object that needs a namespace and has none, as in a manifest, is in `default_namespace`.
    pub(crate) fn from_files(
        inputs: &[PathBuf],
        default_namespace: &str,
        progress: &Progress,
    ) -> Result<Self, files::Error> {
        let mut snapshot = Self::default();
        snapshot.sight.from_files = true;
        files::read(inputs, |document| {
            progress.count_one();
            let (group, kind) = (document.group(), document.kind);
            let noted = snapshot.installation.add((group, kind), document.json);
            noted.map_err(|problem| document.invalid(problem))?;
            let namespace = match is_namespaced(group, kind) {
                Some(false) => "",
                Some(true) => document.namespace.unwrap_or(default_namespace),
                None if document.json.get().contains(QUEUE_NAME_LABEL) => {
                    document.namespace.unwrap_or(default_namespace)
                }
                None => match document.namespace {
                    Some(namespace) => namespace,
                    None => return Ok(()),
                },
            };
            let id = Id { namespace, group, kind, name: document.name };
            let added = snapshot.add(id, document.api_version, document.json);
            added.map_err(|problem| document.invalid(problem))?;
            match kind {
                // Nobody dumps every namespace's profiles, and a notebook may name any of them.
                "HardwareProfile" => {}
                // A dump may have everybody's Workloads, and these of one namespace alone.
                "ServiceAccount" | "PersistentVolumeClaim" => {
                    snapshot.mark_listed(group, kind, Some(namespace));
                }
                _ => snapshot.mark_listed(group, kind, None),
            }
            if !snapshot.sight.read.contains(kind) {
                snapshot.sight.read.insert(kind.to_owned());
            }
            Ok(())
        })?;
        if snapshot.installation.as_resource().is_some() {
            snapshot.sight.read.insert("Kueue".to_owned());
        }
        let Visibility { read, unread, .. } = &mut snapshot.sight;
        let missing = EXPECTED_IN_FILES.into_iter().filter(|kind| !read.contains(*kind));
        unread.extend(missing.map(|kind| (kind.to_owned(), "not in the input".to_owned())));
        Ok(snapshot)
    }

    /// The jobs, pods and owners.
    pub fn objects(&self) -> impl Iterator<Item = &Object> {
        self.objects.iter()
    }

    pub(super) fn objects_in(&self, namespace: &str) -> impl Iterator<Item = &Object> {
        self.objects().filter(move |object| object.metadata.namespace == namespace)
    }

    /// Replaces any object of the same name. An error names the field.
    pub fn add(&mut self, id: Id<'_>, api_version: &str, json: &RawValue) -> Result<(), String> {
        let Id { namespace, group, kind, name } = id;
        if group == QUEUE_GROUP && ["Workload", "LocalQueue", "ClusterQueue"].contains(&kind) {
            self.old_queue_api = api_version.ends_with("/v1beta1");
        }
        let source = hardware_source(group, kind);
        if let Some(source) = source.filter(|_| is_countable(group, api_version)) {
            self.hardware.table_mut(source).load(json)?;
        }
        let key = || Key::new(namespace, name);
        if (group, kind) == PROFILE {
            self.profile_documents.put(RawObject::at(key(), json))?;
        }
        if let Some(table) = self.table(group, kind) {
            table.put(RawObject::at(key(), json))?;
        }
        if is_event(group, kind) {
            self.events.add(namespace, parse_object(json)?);
        } else if id.is(QUEUE_GROUP, "Workload") {
            if let Some(workload) = self.workloads.by_key_mut(&key()) {
                namespace.clone_into(&mut workload.metadata.namespace);
                workload.compact();
            }
        } else if !self.is_context(group, kind) {
            let object = Object::parse(group, kind, json);
            if (group, kind) == POD {
                match &object {
                    Ok(_) => self.pods.unreadable.remove(&key()),
                    Err(problem) => self.pods.unreadable.insert(key(), problem.clone()),
                };
            }
            let mut object = object?;
            namespace.clone_into(&mut object.metadata.namespace);
            self.objects.put(object);
        }
        Ok(())
    }

    /// `json` is its last state. Events are kept by what they say, and not by name.
    pub fn remove(&mut self, id: Id<'_>, json: &RawValue) -> Result<(), String> {
        let key = Key::new(id.namespace, id.name);
        self.for_each_table(id.group, id.kind, |table| _ = table.remove(&key));
        self.objects.remove(id);
        if (id.group, id.kind) == POD {
            self.pods.unreadable.remove(&key);
        } else if is_event(id.group, id.kind) {
            self.events.remove(id.namespace, &parse_object(json)?);
        }
        Ok(())
    }

    /// Removes every object of a kind, which is then unknown.
    pub(super) fn forget_kind(&mut self, group: &str, kind: &str) {
        self.for_each_table(group, kind, |table| _ = table.set_health(Health::Unread));
        self.objects.remove_kind(group, kind);
        if (group, kind) == POD {
            self.pods = Coverage::default();
        } else if is_event(group, kind) {
            self.events = Events::default();
        }
        self.sight.read.remove(kind);
    }

    /// Whether the kind is only looked up, and is never what runs pods.
    pub(super) fn is_context(&mut self, group: &str, kind: &str) -> bool {
        // A DaemonSet is both a load on nodes and something that a user may ask about.
        let runs_pods = [(QUEUE_GROUP, "Workload"), ("apps", "DaemonSet")].contains(&(group, kind));
        (self.table(group, kind).is_some() && !runs_pods)
            || is_event(group, kind)
            || hardware_source(group, kind).is_some()
    }

    /// Notes that every object of a kind was added, of one namespace or of all.
    pub(super) fn mark_listed(&mut self, group: &str, kind: &str, namespace: Option<&str>) {
        self.for_each_table(group, kind, |table| table.mark_listed(namespace));
        if (group, kind) == POD {
            self.pods.add(namespace);
        }
    }

    fn for_each_table(&mut self, group: &str, kind: &str, change: impl Fn(&mut dyn AnyTable)) {
        if let Some(source) = hardware_source(group, kind) {
            change(self.hardware.table_mut(source));
        }
        if (group, kind) == PROFILE {
            change(&mut self.profile_documents);
        }
        if let Some(table) = self.table(group, kind) {
            change(table);
        }
    }

    pub fn table(&mut self, group: &str, kind: &str) -> Option<&mut dyn AnyTable> {
        Some(match (group, kind) {
            ("", "Namespace") => &mut self.namespaces,
            ("", "LimitRange") => &mut self.limit_ranges,
            ("", "Node") => &mut self.nodes,
            ("", "ResourceQuota") => &mut self.resource_quotas,
            ("", "ServiceAccount") => &mut self.service_accounts,
            ("", "PersistentVolumeClaim") => &mut self.volume_claims,
            ("", "PersistentVolume") => &mut self.volumes,
            ("apps", "DaemonSet") => &mut self.daemon_sets,
            (QUEUE_GROUP, "Topology") => &mut self.topologies,
            ("resource.k8s.io", "ResourceClaim") => &mut self.device_claims,
            ("kueue.openshift.io", "Kueue") => &mut self.kueues,
            ("queue-steward.io", "DataScienceStack") => &mut self.stacks,
            (QUEUE_GROUP, "Workload") => &mut self.workloads,
            (QUEUE_GROUP, "LocalQueue") => &mut self.local_queues,
            (QUEUE_GROUP, "ClusterQueue") => &mut self.cluster_queues,
            (QUEUE_GROUP, "Cohort") => &mut self.cohorts,
            (QUEUE_GROUP, "ResourceFlavor") => &mut self.flavors,
            (QUEUE_GROUP, "AdmissionCheck") => &mut self.checks,
            (QUEUE_GROUP, "WorkloadPriorityClass") => &mut self.workload_priorities,
            ("scheduling.k8s.io", "PriorityClass") => &mut self.pod_priorities,
            ("node.k8s.io", "RuntimeClass") => &mut self.runtime_classes,
            ("resource.k8s.io", "DeviceClass") => &mut self.device_classes,
            ("resource.k8s.io", "ResourceClaimTemplate") => &mut self.claim_templates,
            PROFILE => &mut self.profiles,
            _ => return None,
        })
    }

    /// The namespaces that were read, or that something read is in.
    pub(crate) fn known_namespaces(&self) -> BTreeSet<&str> {
        (self.namespaces.within("").map(|(name, _)| name))
            .chain(self.objects.iter().map(|object| object.metadata.namespace.as_str()))
            .chain(self.workloads.namespaces())
            .chain(self.local_queues.namespaces())
            .chain(self.limit_ranges.namespaces())
            .chain(self.claim_templates.namespaces())
            .chain(self.profiles.namespaces())
            .collect()
    }

    /// The `Kueue` resource or, without kueue-operator, Kueue's configuration in the same shape.
    pub fn kueue(&self) -> Lookup<'_, Kueue> {
        if self.is_plain() {
            self.installation.as_resource().map_or(Lookup::Unknown, Lookup::Found)
        } else {
            self.kueues.named(SINGLETON_NAME)
        }
    }

    /// Whether Kueue runs without kueue-operator.
    pub(crate) fn is_plain(&self) -> bool {
        self.kueues.named(SINGLETON_NAME).found().is_none() && self.installation.is_plain()
    }

    pub(crate) fn plain_kueue(&self) -> Option<&PlainKueue> {
        self.installation.plain().filter(|_| self.is_plain())
    }

    /// What Kueue can do, by its own version, the one in the stack's status, or the queue API.
    pub(crate) fn build(&self) -> Build {
        self.known_build().unwrap_or_else(|| Build::of_queue_api(!self.old_queue_api))
    }

    /// The newest Kueue that it could be instead, where [`Self::build`] is only the oldest.
    pub(super) fn newest_build(&self) -> Option<Build> {
        (self.known_build().is_none() && !self.old_queue_api).then(Build::newest)
    }

    fn known_build(&self) -> Option<Build> {
        let own = self
            .plain_kueue()
            .map(|kueue| kueue.build.clone())
            .filter(|build| build.version.is_some());
        let stack = self.stacks.named(STACK_NAME).found();
        own.or_else(|| stack?.status.kueue_operator().map(Build::of_operator))
    }

    /// Whether Kueue manages the namespace, if that is known.
    pub(crate) fn manages(&self, namespace: &str) -> Option<bool> {
        let found = self.namespaces.named(namespace).found();
        if self.is_plain() {
            self.plain_kueue()?.manages(namespace, found.map(|it| it.metadata.labels.clone()))
        } else {
            found.map(Namespace::is_managed)
        }
    }

    /// Whether a job there is expected to go through a queue, even if it names none.
    pub(crate) fn is_opted_in(&self, namespace: &str) -> bool {
        let takes_all = self.kueue().found().is_some_and(|it| takes_unlabelled(&it.spec.settings));
        self.namespaces.named(namespace).found().is_some_and(Namespace::is_managed)
            || (takes_all && self.manages(namespace) == Some(true))
    }

    pub(super) fn mappings(&self) -> &[Mapping] {
        self.kueue().found().map_or(&[], |kueue| &kueue.spec.mappings)
    }

    pub(super) fn scheduler_settings(&self) -> SchedulerSettings {
        let of_file = |kueue: &PlainKueue| {
            Some(SchedulerSettings::of_file(
                &kueue.config.as_ref().ok()?.file.settings,
                &kueue.build,
            ))
        };
        let known = if self.is_plain() {
            self.plain_kueue().and_then(of_file)
        } else {
            self.kueue().found().map(|kueue| SchedulerSettings::of_resource(&kueue.spec))
        };
        known.unwrap_or_default()
    }

    /// Whether Kueue's settings may exist, and the reader was refused them.
    pub(super) fn hides_settings(&self) -> bool {
        ["Kueue", "Kueue's Deployment", "Kueue's ConfigMap"]
            .iter()
            .any(|kind| self.was_denied(kind))
    }

    /// The ClusterQueue in which a Workload has quota.
    pub(super) fn cluster_queue_of(&self, workload: &Workload) -> Option<&ClusterQueue> {
        self.cluster_queues.named(&workload.status.admission.as_ref()?.cluster_queue).found()
    }

    /// Whether Kueue places the pods that it admits in this flavor.
    pub(super) fn has_topology(&self, flavor: &str) -> bool {
        self.flavors.named(flavor).found().is_some_and(|it| it.spec.topology_name.is_some())
    }

    pub(super) fn runtime_class_of(&self, spec: &PodSpec) -> Option<&RuntimeClass> {
        self.runtime_classes.named(spec.runtime_class_name.as_deref()?).found()
    }

    /// The stack, if the operator acts on changes to it.
    pub fn managed_stack(&self) -> Option<&Resource<StackSpec, StackStatus>> {
        let stack = self.stacks.named(STACK_NAME).found()?;
        (stack.spec.components.kueue.management_state == ManagementState::Managed).then_some(stack)
    }

    /// Whether the operator keeps this quota. An edit by hand would end that for good.
    pub fn keeps_quota_of(&self, queue: &ClusterQueue) -> bool {
        let settings = self.managed_stack().map(|stack| &stack.spec.components.kueue);
        // Whoever cannot see the stack must not be told to take its queue over.
        let unseen = matches!(self.stacks.named(STACK_NAME), Lookup::Unknown);
        (unseen || settings.is_some_and(|settings| settings.auto_create_queues))
            && has_our_quota(&queue.metadata)
    }

    /// The ClusterQueue in which a Workload has, or would get, its quota.
    pub fn cluster_queue_name<'a>(&'a self, workload: &'a Workload) -> Option<&'a str> {
        if let Some(admission) = &workload.status.admission {
            return Some(&admission.cluster_queue);
        }
        let queue = self.local_queues.get(&workload.metadata.namespace, &workload.spec.queue_name);
        Some(&queue.found()?.spec.cluster_queue)
    }

    pub fn queue_api_version(&self) -> String {
        format!("{QUEUE_GROUP}/{}", if self.old_queue_api { "v1beta1" } else { "v1beta2" })
    }

    pub(super) fn sharing(&self) -> Option<&Sharing> {
        self.managed_stack()?.spec.components.kueue.sharing.as_ref()
    }

    /// Whether an attempt to read the kind failed, which says less than its absence from files.
    pub fn was_denied(&self, kind: &str) -> bool {
        !self.sight.from_files && self.sight.unread.contains_key(kind)
    }
}

pub(super) const NODE_GROUPS: [Source; 4] =
    [Source::MachineSets, Source::ClusterApiSets, Source::ClusterApiDeployments, Source::NodePools];

/// For a kind of which the planner's own facts are kept.
fn hardware_source(group: &str, kind: &str) -> Option<Source> {
    [Source::DeviceClasses, Source::Slices]
        .into_iter()
        .chain(NODE_GROUPS)
        .find(|it| it.kind().kind == kind && it.kind().group() == group)
}

/// Before `v1`, a ResourceSlice describes its devices in another shape.
fn is_countable(group: &str, api_version: &str) -> bool {
    group != "resource.k8s.io" || api_version.ends_with("/v1")
}

fn is_event(group: &str, kind: &str) -> bool {
    kind == "Event" && ["", "events.k8s.io"].contains(&group)
}

pub(super) fn is_namespaced(group: &str, kind: &str) -> Option<bool> {
    let id = Id { namespace: "", group, kind, name: "" };
    match (group, kind) {
        (QUEUE_GROUP, _) => Some(["Workload", "LocalQueue"].contains(&kind)),
        (_, "LimitRange" | "ResourceClaimTemplate" | "HardwareProfile")
        | ("", "ResourceQuota" | "ServiceAccount" | "PersistentVolumeClaim") => Some(true),
        ("", "Namespace" | "Node" | "PersistentVolume")
        | ("kueue.openshift.io" | "queue-steward.io" | "node.k8s.io", _)
        | ("scheduling.k8s.io", "PriorityClass")
        | ("karpenter.sh", "NodePool")
        | ("resource.k8s.io", "DeviceClass" | "ResourceSlice") => Some(false),
        ("apps" | "batch", _) => Some(true),
        _ => (id.framework().is_some() || id.is_notebook()).then_some(true),
    }
}
