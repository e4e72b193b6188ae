//! The kinds that a plan reads, and where on the server each one is.

use std::hash::{DefaultHasher, Hash, Hasher};

use kube::core::Version;

pub use super::Source;
use super::{Cluster, facts::Definition, plain_kueue};
use crate::{
    api::{
        names::{
            ADMIN_BINDING, AUTOSCALER_STATUS, LEGACY_CONFIG_MAP, MODEL_LABELS, PARTITION_LABELS,
            POOL_LABELS, QUEUE_VIEWER_ROLE, SINGLETON_NAME, STACK_NAME, VIEWER_BINDING,
        },
        quota::Capacity,
        stack::{self, Discovery, ManagementState},
    },
    client::requests::Collection,
    history::record,
    k8s::{meta::Key, node::OS_LABEL},
    kueue::{config, names::QUEUE_GROUP, queues::QueueApi},
    store::{FactTable, Kept},
};

const CLUSTER_API: &str = "cluster.x-k8s.io/v1beta2";

#[derive(Clone, Copy, Debug)]
pub struct Kind {
    /// For Kueue's own kinds only the group: the cluster decides the version.
    pub api_version: &'static str,
    pub kind: &'static str,
    pub plural: &'static str,
    /// The one object that matters, if the others do not.
    pub name: Option<&'static str>,
}

impl Kind {
    pub fn group(self) -> &'static str {
        match self.api_version {
            "v1" => "",
            other => other.split_once('/').map_or(other, |(group, _)| group),
        }
    }
}

/// Whether and where to read a source, given what is known so far.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Location {
    Unneeded,
    Absent,
    /// With what identifies the kind's CRD. A watch does not outlive its CRD, and one that was
    /// opened under an older schema drops the fields that a newer one has.
    At(Collection, Box<str>),
}

impl Source {
    pub fn kind(self) -> Kind {
        let all = |api_version, kind, plural| Kind { api_version, kind, plural, name: None };
        let one = |kind: Kind, name| Kind { name: Some(name), ..kind };
        let crd =
            all("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions");
        let singleton =
            |api_version, kind, plural| one(all(api_version, kind, plural), SINGLETON_NAME);
        let (operators, rbac) = ("operator.openshift.io/v1", "rbac.authorization.k8s.io/v1");
        let binding = all(rbac, "ClusterRoleBinding", "clusterrolebindings");
        match self {
            Self::Crds => crd,
            Self::Stack => {
                one(all(stack::API_VERSION, "DataScienceStack", "datasciencestacks"), STACK_NAME)
            }
            Self::KueueCrd => one(crd, "kueues.kueue.openshift.io"),
            Self::FlavorCrd => one(crd, "resourceflavors.kueue.x-k8s.io"),
            Self::ClusterQueueCrd => one(crd, "clusterqueues.kueue.x-k8s.io"),
            Self::LocalQueueCrd => one(crd, "localqueues.kueue.x-k8s.io"),
            Self::Csvs => all(
                "operators.coreos.com/v1alpha1",
                "ClusterServiceVersion",
                "clusterserviceversions",
            ),
            Self::OperatorConditions => {
                all("operators.coreos.com/v2", "OperatorCondition", "operatorconditions")
            }
            Self::ClusterExtensions => {
                all("olm.operatorframework.io/v1", "ClusterExtension", "clusterextensions")
            }
            Self::KueueDeployments => all("apps/v1", "Deployment", "deployments"),
            Self::KueueConfig => all("v1", "ConfigMap", "configmaps"),
            Self::NamespaceLabels => all("v1", "Namespace", "namespaces"),
            Self::Kueue => singleton(config::API_VERSION, "Kueue", "kueues"),
            Self::FeatureGate => singleton("config.openshift.io/v1", "FeatureGate", "featuregates"),
            Self::JobSetOperator => singleton(operators, "JobSetOperator", "jobsetoperators"),
            Self::LeaderWorkerSetOperator => {
                singleton(operators, "LeaderWorkerSetOperator", "leaderworkersetoperators")
            }
            Self::LegacyConfig => one(all("v1", "ConfigMap", "configmaps"), LEGACY_CONFIG_MAP),
            Self::Namespaces => all("v1", "Namespace", "namespaces"),
            Self::Nodes => all("v1", "Node", "nodes"),
            Self::AutoscalerStatus => one(all("v1", "ConfigMap", "configmaps"), AUTOSCALER_STATUS),
            Self::AdmissionChecks => all(QUEUE_GROUP, "AdmissionCheck", "admissionchecks"),
            Self::DaemonSets => all("apps/v1", "DaemonSet", "daemonsets"),
            Self::MachineSets => all("machine.openshift.io/v1beta1", "MachineSet", "machinesets"),
            Self::Machines => all("machine.openshift.io/v1beta1", "Machine", "machines"),
            Self::ClusterApiSetCrd => one(crd, "machinesets.cluster.x-k8s.io"),
            Self::ClusterApiDeploymentCrd => one(crd, "machinedeployments.cluster.x-k8s.io"),
            Self::ClusterApiSets => all(CLUSTER_API, "MachineSet", "machinesets"),
            Self::ClusterApiDeployments => {
                all(CLUSTER_API, "MachineDeployment", "machinedeployments")
            }
            Self::NodePools => all("karpenter.sh/v1", "NodePool", "nodepools"),
            Self::Topologies => all(QUEUE_GROUP, "Topology", "topologies"),
            Self::PriorityClasses => {
                all(QUEUE_GROUP, "WorkloadPriorityClass", "workloadpriorityclasses")
            }
            Self::DeviceClasses => all("resource.k8s.io/v1", "DeviceClass", "deviceclasses"),
            Self::Slices => all("resource.k8s.io/v1", "ResourceSlice", "resourceslices"),
            Self::Flavors => all(QUEUE_GROUP, "ResourceFlavor", "resourceflavors"),
            Self::Cohorts => all(QUEUE_GROUP, "Cohort", "cohorts"),
            Self::ClusterQueues => all(QUEUE_GROUP, "ClusterQueue", "clusterqueues"),
            Self::LocalQueues => all(QUEUE_GROUP, "LocalQueue", "localqueues"),
            Self::UsageRecords => all(stack::API_VERSION, record::KIND, "usagerecords"),
            Self::AdminBinding => one(binding, ADMIN_BINDING),
            Self::ViewerBinding => one(binding, VIEWER_BINDING),
            Self::ViewerRole => one(all(rbac, "ClusterRole", "clusterroles"), QUEUE_VIEWER_ROLE),
        }
    }

    /// Its name in logs, metrics and decisions.
    pub fn label(self) -> String {
        match self.kind() {
            _ if self == Self::KueueConfig => "configmaps.kueue".to_owned(),
            _ if self == Self::AutoscalerStatus => "configmaps.autoscaler".to_owned(),
            _ if self == Self::NamespaceLabels => "namespaces.labels".to_owned(),
            Kind { kind: "CustomResourceDefinition", name: Some(name), .. } => {
                format!("crd.{name}")
            }
            _ if self == Self::ViewerBinding => "viewerbinding".to_owned(),
            kind if kind.api_version == CLUSTER_API => format!("{}.{}", kind.plural, kind.group()),
            kind => kind.plural.to_owned(),
        }
    }

    /// Whether "not found" is the only way to learn that the kind is not served.
    pub fn may_be_unserved(self) -> bool {
        matches!(self, Self::Stack | Self::DeviceClasses | Self::Slices | Self::Cohorts)
    }

    /// Whether only one part of the quota depends on it, so that the rest goes on without it.
    pub fn is_optional(self, asked: &Capacity) -> bool {
        (self == Self::DaemonSets && asked.subtracts_daemon_sets())
            || (self.is_of_an_autoscaler() && asked.follows_autoscalers())
            || matches!(self, Self::AutoscalerStatus | Self::AdmissionChecks | Self::UsageRecords)
    }

    fn is_of_an_autoscaler(self) -> bool {
        matches!(
            self,
            Self::MachineSets
                | Self::Machines
                | Self::ClusterApiSetCrd
                | Self::ClusterApiDeploymentCrd
                | Self::ClusterApiSets
                | Self::ClusterApiDeployments
                | Self::NodePools
        )
    }

    /// What the stack's settings need of its objects, besides their facts.
    pub(crate) fn kept(self, cluster: &Cluster) -> Kept {
        let mut kept = Kept::default();
        let Some(kueue) = cluster.stack().map(|stack| &stack.spec.components.kueue) else {
            return kept;
        };
        match self {
            Self::Namespaces => {
                kueue.sharing.iter().for_each(|sharing| kept.label(sharing.namespace_label()))
            }
            Self::Nodes => {
                let flavors = &kueue.flavors;
                MODEL_LABELS.iter().for_each(|(key, _)| kept.label(key));
                POOL_LABELS.iter().chain(&PARTITION_LABELS).for_each(|key| kept.label(key));
                flavors.model_label.iter().chain(&flavors.labels).for_each(|key| kept.label(key));
                for level in &flavors.topology {
                    kept.label(OS_LABEL);
                    kept.label_among(level, &[]);
                }
                cluster.daemon_sets.facts().for_each(|set| kept.labels_read_by(&set.constraints));
                // They say which nodes the quota of other people's ClusterQueues stands for.
                for (key, value) in cluster.flavors.facts().flat_map(|flavor| &flavor.node_labels) {
                    kept.label_among(key, std::slice::from_ref(value));
                }
                kept.node_group = Self::NodePools.is_needed(cluster);
            }
            _ => {}
        }
        kept
    }

    pub fn locate(self, cluster: &Cluster) -> Location {
        if !self.is_needed(cluster) {
            return Location::Unneeded;
        }
        let kind = self.kind();
        let all = Collection::new(kind.api_version, kind.plural);
        let collection = kind.name.map_or(all.clone(), |name| all.named(name));
        let crd = cluster.crds.named(&format!("{}.{}", kind.plural, kind.group())).found();
        let crd_uid = crd.map(|crd| crd.revision.uid.clone());
        let custom = |collection| match crd_uid.clone() {
            Some(uid) => Location::At(collection, uid),
            None if cluster.crds.is_known() => Location::Absent,
            None => Location::Unneeded,
        };
        let defined = |definition: &FactTable<Definition>, api_version: Option<String>| match (
            definition.only(),
            api_version,
        ) {
            (Some(crd), Some(api_version)) => Location::At(
                Collection { api_version, ..collection.clone() },
                format!("{}/{}", crd.revision.uid, crd.fact.generation).into(),
            ),
            _ if definition.is_known() => Location::Absent,
            _ => Location::Unneeded,
        };
        let built_in = |collection| Location::At(collection, Box::default());
        // A table that is to keep other labels has to be listed again.
        let keeping = |collection| {
            let mut hasher = DefaultHasher::new();
            self.kept(cluster).hash(&mut hasher);
            Location::At(collection, hasher.finish().to_string().into())
        };
        match self {
            // The stack is read even if CRDs cannot be listed, so that its status can say that.
            Self::Stack => Location::At(collection, crd_uid.unwrap_or_default()),
            // CRDs run to megabytes, and `kubectl apply` keeps a copy in an annotation.
            Self::Crds => built_in(collection.metadata_only().in_pages_of(50)),
            // OLM copies each cluster-wide CSV into every namespace.
            Self::Csvs => custom(collection.labelled("!olm.copiedFrom").in_pages_of(10)),
            Self::OperatorConditions | Self::JobSetOperator | Self::LeaderWorkerSetOperator => {
                custom(collection.metadata_only())
            }
            Self::ClusterExtensions => custom(collection),
            Self::UsageRecords => custom(collection.in_pages_of(5)),
            Self::KueueDeployments => built_in(plain_kueue::deployments()),
            Self::KueueConfig => match cluster.plain_kueue().and_then(|kueue| kueue.config_map()) {
                Some(key) => built_in(plain_kueue::config_map(&key)),
                None => Location::Unneeded,
            },
            Self::NamespaceLabels => match cluster.plain_kueue() {
                Some(kueue) if kueue.selects_by_label() => built_in(collection.metadata_only()),
                _ => Location::Unneeded,
            },
            Self::FeatureGate | Self::MachineSets | Self::NodePools => custom(collection),
            Self::Machines => custom(collection.metadata_only()),
            Self::ClusterApiSetCrd | Self::ClusterApiDeploymentCrd => {
                match kind.name.and_then(|name| cluster.crds.named(name).found()) {
                    Some(_) => built_in(collection),
                    None => Location::Absent,
                }
            }
            Self::ClusterApiSets | Self::ClusterApiDeployments => {
                let definition = match self {
                    Self::ClusterApiSets => &cluster.cluster_api_set_crd,
                    _ => &cluster.cluster_api_deployment_crd,
                };
                let served = definition.facts().flat_map(Definition::versions);
                let newest = served.max_by_key(|version| Version::parse(version).priority());
                defined(definition, newest.map(|version| format!("{}/{version}", kind.group())))
            }
            // They come with the ClusterQueue's CRD, and in its version.
            Self::Topologies | Self::PriorityClasses | Self::AdmissionChecks | Self::Cohorts => {
                match self.queue_api(cluster) {
                    Some(api) => {
                        custom(Collection { api_version: api.api_version(), ..collection })
                    }
                    None => Location::Absent,
                }
            }
            Self::Kueue => {
                let served =
                    cluster.kueue_crd.only().is_some_and(|crd| crd.fact.schema("v1").is_some());
                defined(&cluster.kueue_crd, served.then(|| kind.api_version.to_owned()))
            }
            Self::Flavors | Self::ClusterQueues | Self::LocalQueues => {
                let definition = self.queue_definition(cluster);
                match defined(definition, self.queue_api(cluster).map(QueueApi::api_version)) {
                    // A team's queue lists every flavor.
                    Location::At(all, crd) if self == Self::ClusterQueues => {
                        Location::At(all.in_pages_of(50), crd)
                    }
                    location => location,
                }
            }
            Self::LegacyConfig => {
                let key = legacy_config_key(cluster);
                built_in(collection.within(key.as_ref().map(|key| key.namespace.as_str())))
            }
            Self::ViewerRole | Self::AutoscalerStatus => built_in(collection.metadata_only()),
            Self::Namespaces => keeping(collection.metadata_only()),
            // A page is held whole, and those of the largest objects decide the peak of memory.
            Self::Nodes => keeping(collection.in_pages_of(100)),
            Self::DaemonSets => built_in(collection.in_pages_of(50)),
            // A slice that lists every partition of its GPUs is far larger than a node.
            Self::Slices => built_in(collection.in_pages_of(50)),
            Self::KueueCrd
            | Self::FlavorCrd
            | Self::ClusterQueueCrd
            | Self::LocalQueueCrd
            | Self::DeviceClasses
            | Self::AdminBinding
            | Self::ViewerBinding => built_in(collection),
        }
    }

    fn queue_definition(self, cluster: &Cluster) -> &FactTable<Definition> {
        match self {
            Self::Flavors => &cluster.flavor_crd,
            Self::LocalQueues => &cluster.local_queue_crd,
            _ => &cluster.cluster_queue_crd,
        }
    }

    /// For one of Kueue's own kinds, the newest API that its CRD serves.
    pub fn queue_api(self, cluster: &Cluster) -> Option<QueueApi> {
        let crd = self.queue_definition(cluster).only()?;
        crd.fact.versions().filter_map(QueueApi::parse).max()
    }

    fn is_needed(self, cluster: &Cluster) -> bool {
        if matches!(self, Self::Crds | Self::Stack) {
            return true;
        }
        let Some(kueue) = cluster.stack().map(|stack| &stack.spec.components.kueue) else {
            return false;
        };
        // An object that is no longer asked for keeps its decision until it has been deleted.
        let has_decision = |topic: &str| {
            let mut decisions =
                cluster.stack().into_iter().flat_map(|stack| &stack.status.decisions);
            decisions.any(|decision| decision.subject.starts_with(topic))
        };
        kueue.management_state != ManagementState::Removed
            && match self {
                Self::LegacyConfig => kueue.legacy_config.is_some(),
                Self::Slices => kueue.auto_create_queues || kueue.dra.discovery == Discovery::Auto,
                Self::Nodes
                | Self::Flavors
                | Self::FlavorCrd
                | Self::AutoscalerStatus
                | Self::AdmissionChecks
                | Self::LocalQueues
                | Self::LocalQueueCrd => kueue.auto_create_queues,
                Self::DaemonSets => {
                    kueue.auto_create_queues && kueue.capacity.subtracts_daemon_sets()
                }
                Self::Topologies => kueue.auto_create_queues && !kueue.flavors.topology.is_empty(),
                // A topology is withheld where a pool autoscales, so it needs them too.
                _ if self.is_of_an_autoscaler() => {
                    (kueue.auto_create_queues && kueue.capacity.follows_autoscalers())
                        || Self::Topologies.is_needed(cluster)
                }
                Self::PriorityClasses => {
                    kueue.auto_create_queues
                        && (kueue.priorities.is_some() || has_decision("priorityclass/"))
                }
                Self::UsageRecords => {
                    let mut teams = kueue.sharing.iter().flat_map(|sharing| &sharing.teams);
                    kueue.auto_create_queues && teams.any(|team| !team.budgets.is_empty())
                }
                Self::Cohorts => {
                    let is_asked =
                        kueue.sharing.iter().any(|sharing| !sharing.departments.is_empty());
                    kueue.auto_create_queues && (is_asked || has_decision("department/"))
                }
                _ => true,
            }
    }
}

fn legacy_config_key(cluster: &Cluster) -> Option<Key> {
    let legacy = cluster.stack()?.spec.components.kueue.legacy_config.as_ref()?;
    Some(Key::new(&legacy.namespace, LEGACY_CONFIG_MAP))
}
