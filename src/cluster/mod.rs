//! Facts about a cluster, from watches and from files.
//!
//! A [`Cluster`] is one table for each [`Source`], holding a small fact for each object. What
//! is too costly to keep watching is asked as a [`Question`] when a plan depends on it.

pub(crate) mod enrolment;
pub mod facts;
pub(crate) mod history;
pub(crate) mod live;
pub mod offline;
pub(crate) mod overlay;
pub(crate) mod plain_kueue;
pub mod questions;
pub(crate) mod selector;
pub(crate) mod slices;
pub mod source;

use std::{collections::BTreeMap, time::SystemTime};

use facts::{
    AdminBinding, Csv, Definition, Exists, FeatureGate, LegacyConfigMap, LiveKueue, Namespace,
    OperatorCondition, Stack, ViewerRole,
    cluster_extension::ClusterExtension,
    device_class::DeviceClass,
    node::Node,
    node_group::{Machine, MachineGroup, NodePool},
    plain_kueue::{KueueConfigMap, KueueDeployment, NamespaceLabels},
    queues::{AdmissionCheck, ClusterQueue, Cohort, Flavor, LocalQueue, PriorityClass, Topology},
    usage_record::HeldInADay,
};
use history::CapacityHistory;
use k8s_openapi::jiff::Timestamp;
use plain_kueue::PlainKueue;
use questions::{Answer, Question};
use serde_json::value::RawValue;
use slices::Slice;

use crate::{
    api::{
        names::{PLAIN_KUEUE, STACK_NAME},
        status::StackStatus,
    },
    k8s::{daemon_set::DaemonSet, meta::Key, release::Release},
    kueue::{config::KueueSpec, framework::JobOperator, queues::QueueApi},
    store::{AnyTable, FactTable},
};

macro_rules! cluster {
    ($($source:ident => $field:ident: $fact:ty,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Source { $($source),* }

        #[derive(Debug, Default)]
        pub struct Cluster {
            $(pub $field: FactTable<$fact>,)*
            pub answers: BTreeMap<Question, Answer>,
            /// Our own writes that fail, or are paused.
            pub setbacks: BTreeMap<(Source, Key), Setback>,
            pub assumed: Assumptions,
            /// The facts come from files, which may leave out what the cluster has.
            pub offline: bool,
            /// The time of the plan. Without it every loss of capacity has only just begun.
            pub now: Option<SystemTime>,
            /// Nothing for a preview, which shows the end of a change and not its steps.
            pub operator: Option<RunningOperator>,
            /// From the last plan.
            pub capacity_history: CapacityHistory,
        }

        impl Cluster {
            pub fn table(&self, source: Source) -> &dyn AnyTable {
                match source { $(Source::$source => &self.$field,)* }
            }

            pub fn table_mut(&mut self, source: Source) -> &mut dyn AnyTable {
                match source { $(Source::$source => &mut self.$field,)* }
            }
        }

        impl Source {
            pub const ALL: &[Self] = &[$(Self::$source),*];
        }
    };
}

cluster! {
    Crds => crds: Exists,
    Stack => stacks: Stack,
    KueueCrd => kueue_crd: Definition,
    FlavorCrd => flavor_crd: Definition,
    ClusterQueueCrd => cluster_queue_crd: Definition,
    LocalQueueCrd => local_queue_crd: Definition,
    Csvs => csvs: Csv,
    OperatorConditions => operator_conditions: OperatorCondition,
    ClusterExtensions => cluster_extensions: ClusterExtension,
    Kueue => kueue: LiveKueue,
    KueueDeployments => kueue_deployments: KueueDeployment,
    KueueConfig => kueue_config: KueueConfigMap,
    NamespaceLabels => namespace_labels: NamespaceLabels,
    FeatureGate => feature_gate: FeatureGate,
    JobSetOperator => jobset_operator: Exists,
    LeaderWorkerSetOperator => leader_worker_set_operator: Exists,
    LegacyConfig => legacy_config: LegacyConfigMap,
    Namespaces => namespaces: Namespace,
    DaemonSets => daemon_sets: DaemonSet,
    Flavors => flavors: Flavor,
    Nodes => nodes: Node,
    AutoscalerStatus => autoscaler_status: Exists,
    MachineSets => machine_sets: MachineGroup,
    Machines => machines: Machine,
    ClusterApiSetCrd => cluster_api_set_crd: Definition,
    ClusterApiDeploymentCrd => cluster_api_deployment_crd: Definition,
    ClusterApiSets => cluster_api_sets: MachineGroup,
    ClusterApiDeployments => cluster_api_deployments: MachineGroup,
    NodePools => node_pools: NodePool,
    DeviceClasses => device_classes: DeviceClass,
    Slices => slices: Slice,
    Topologies => topologies: Topology,
    PriorityClasses => priority_classes: PriorityClass,
    AdmissionChecks => admission_checks: AdmissionCheck,
    Cohorts => cohorts: Cohort,
    ClusterQueues => cluster_queues: ClusterQueue,
    LocalQueues => local_queues: LocalQueue,
    UsageRecords => usage_records: HeldInADay,
    AdminBinding => admin_binding: AdminBinding,
    ViewerBinding => viewer_binding: AdminBinding,
    ViewerRole => viewer_role: ViewerRole,
}

/// The operator that carries a plan out, and plans again after each write.
#[derive(Clone, Copy, Debug)]
pub struct RunningOperator {
    pub serves_webhooks: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Setback {
    Failed(String),
    /// Someone keeps undoing the write.
    Paused,
}

/// What `plan --assume` and files put in the place of facts.
#[derive(Clone, Debug, Default)]
pub struct Assumptions {
    pub operators: BTreeMap<String, Release>,
    pub kubernetes: Option<Release>,
    /// The API of the queue objects in files that lack their CRDs.
    pub queue_api: Option<QueueApi>,
    /// The moment for which guarantees and budgets are planned.
    pub time: Option<Timestamp>,
}

impl Cluster {
    pub fn stack(&self) -> Option<&Stack> {
        self.stacks.named(STACK_NAME).found().map(|entry| &entry.fact)
    }

    /// The moment for which guarantees and budgets are planned.
    pub(crate) fn time(&self) -> Timestamp {
        self.assumed.time.or_else(|| self.now?.try_into().ok()).unwrap_or_default()
    }

    /// Takes an object from a file. As on the API server, a stack's manifest leaves its status alone.
    fn load(&mut self, source: Source, json: &RawValue) -> Result<(), String> {
        let stored = self.stack().filter(|_| source == Source::Stack).map(|it| it.status.clone());
        self.table_mut(source).load(json)?;
        if let Some(stored) = stored
            && let Some(stack) = self.stacks.by_key_mut(&Key::named(STACK_NAME))
            && stack.fact.status == StackStatus::default()
        {
            stack.fact.status = stored;
        }
        Ok(())
    }

    /// The spec of the `Kueue` resource, if there is one.
    pub(crate) fn kueue_spec(&self) -> Option<&KueueSpec> {
        self.kueue.only().map(|kueue| &kueue.fact.spec)
    }

    /// The one Kueue that kueue-operator does not run, if there is exactly one.
    pub(crate) fn plain_kueue(&self) -> Option<PlainKueue> {
        let found = PlainKueue::find(&self.kueue_deployments, &self.kueue_config)?;
        Some(match self.assumed.operators.get(PLAIN_KUEUE) {
            Some(&version) => found.at(version),
            None => found,
        })
    }

    /// The table that holds a job operator's `cluster` resource, with its source.
    pub fn job_operator(&self, operator: JobOperator) -> (Source, &FactTable<Exists>) {
        match operator {
            JobOperator::JobSet => (Source::JobSetOperator, &self.jobset_operator),
            JobOperator::LeaderWorkerSet => {
                (Source::LeaderWorkerSetOperator, &self.leader_worker_set_operator)
            }
        }
    }

    /// Each source that could not be read, with the cause.
    pub fn failures(&self) -> impl Iterator<Item = (Source, String)> {
        Source::ALL.iter().filter_map(|&source| Some((source, self.table(source).failure()?)))
    }
}
