//! Which job framework needs which release, CRD or operator. A new framework is one row.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::capabilities::Feature;
use crate::k8s::release::Release;

/// When a framework is on without anybody asking for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnWhen {
    Always,
    CrdInstalled,
    /// Its operator's `cluster` resource exists. Asking cannot replace that.
    OperatorConfigured(JobOperator),
    /// The schema lists it, but Kueue does not start with it.
    Never,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JobOperator {
    JobSet,
    LeaderWorkerSet,
}

impl JobOperator {
    pub fn kind(self) -> &'static str {
        match self {
            Self::JobSet => "JobSetOperator",
            Self::LeaderWorkerSet => "LeaderWorkerSetOperator",
        }
    }
}

#[derive(Debug)]
pub struct Row {
    /// Its name in the `Kueue` resource.
    pub name: &'static str,
    /// Its name in Kueue's own configuration file.
    pub integration: &'static str,
    pub group: &'static str,
    pub kind: &'static str,
    pub plural: &'static str,
    /// The first kueue-operator that has it.
    pub since: Release,
    pub on_when: OnWhen,
    /// Kueue queues it through its pods.
    pub needs_pod: bool,
}

/// Another kind that a framework's controller watches. Kueue starts the controller once the
/// framework's own kind is served, and exits if this one is not.
#[derive(Debug)]
pub(crate) struct Watched {
    pub crd: &'static str,
    pub version: &'static str,
    /// The first Kueue that watches it.
    pub since: Feature,
}

const JOB_SETS: Watched =
    Watched { crd: "jobsets.jobset.x-k8s.io", version: "v1alpha2", since: Feature::since(0, 14) };
const TRAINING_RUNTIMES: Watched = Watched {
    crd: "trainingruntimes.trainer.kubeflow.org",
    version: "v1alpha1",
    since: Feature::since(0, 14),
};
const CLUSTER_TRAINING_RUNTIMES: Watched =
    Watched { crd: "clustertrainingruntimes.trainer.kubeflow.org", ..TRAINING_RUNTIMES };
const RAY_CLUSTERS: Watched =
    Watched { crd: "rayclusters.ray.io", version: "v1", since: Feature::since(0, 15) };

macro_rules! frameworks {
    ($($name:ident: $integration:literal, $group:literal, $version:literal, $kind:literal,
       $plural:literal, ($major:literal, $minor:literal), $on_when:expr, $needs_pod:literal,
       $watches:expr;)*) => {
        /// A kind of job that Kueue can queue.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Serialize, Deserialize, JsonSchema)]
        pub enum Framework { $($name),* }

        impl Framework {
            /// In the order in which they get a place in a list that is too short for all.
            pub const ALL: &[Self] = &[$(Self::$name),*];

            pub fn row(self) -> &'static Row {
                use {JobOperator::*, OnWhen::*};
                match self {
                    $(Self::$name => const {
                        &Row {
                            name: stringify!($name),
                            integration: $integration,
                            group: $group,
                            kind: $kind,
                            plural: $plural,
                            since: Release::new($major, $minor),
                            on_when: $on_when,
                            needs_pod: $needs_pod,
                        }
                    }),*
                }
            }

            /// The one version of its kind that Kueue queues.
            pub(crate) fn version(self) -> &'static str {
                match self { $(Self::$name => $version),* }
            }

            pub(crate) fn watches(self) -> &'static [Watched] {
                match self { $(Self::$name => &$watches),* }
            }
        }
    };
}

frameworks! {
    BatchJob: "batch/job", "batch", "v1", "Job", "jobs", (1, 0), Always, false, [];
    Deployment: "deployment", "apps", "v1", "Deployment", "deployments", (1, 0), Always, true, [];
    Pod: "pod", "", "v1", "Pod", "pods", (1, 0), Always, false, [];
    PyTorchJob: "kubeflow.org/pytorchjob", "kubeflow.org", "v1", "PyTorchJob", "pytorchjobs", (1, 0), Always, false, [];
    RayCluster: "ray.io/raycluster", "ray.io", "v1", "RayCluster", "rayclusters", (1, 0), Always, false, [];
    RayJob: "ray.io/rayjob", "ray.io", "v1", "RayJob", "rayjobs", (1, 0), Always, false, [RAY_CLUSTERS];
    StatefulSet: "statefulset", "apps", "v1", "StatefulSet", "statefulsets", (1, 0), Always, true, [];
    TrainJob: "trainer.kubeflow.org/trainjob", "trainer.kubeflow.org", "v1alpha1", "TrainJob", "trainjobs", (1, 2), Always, false, [JOB_SETS, TRAINING_RUNTIMES, CLUSTER_TRAINING_RUNTIMES];
    SparkApplication: "sparkoperator.k8s.io/sparkapplication", "sparkoperator.k8s.io", "v1beta2", "SparkApplication", "sparkapplications", (1, 4), Always, false, [];
    RayService: "ray.io/rayservice", "ray.io", "v1", "RayService", "rayservices", (1, 4), CrdInstalled, false, [RAY_CLUSTERS];
    MPIJob: "kubeflow.org/mpijob", "kubeflow.org", "v2beta1", "MPIJob", "mpijobs", (1, 0), CrdInstalled, false, [];
    PaddleJob: "kubeflow.org/paddlejob", "kubeflow.org", "v1", "PaddleJob", "paddlejobs", (1, 0), CrdInstalled, false, [];
    TFJob: "kubeflow.org/tfjob", "kubeflow.org", "v1", "TFJob", "tfjobs", (1, 0), CrdInstalled, false, [];
    XGBoostJob: "kubeflow.org/xgboostjob", "kubeflow.org", "v1", "XGBoostJob", "xgboostjobs", (1, 0), CrdInstalled, false, [];
    AppWrapper: "workload.codeflare.dev/appwrapper", "workload.codeflare.dev", "v1beta2", "AppWrapper", "appwrappers", (1, 0), CrdInstalled, false, [];
    JobSet: "jobset.x-k8s.io/jobset", "jobset.x-k8s.io", "v1alpha2", "JobSet", "jobsets", (1, 0), OperatorConfigured(JobSet), false, [];
    LeaderWorkerSet: "leaderworkerset.x-k8s.io/leaderworkerset", "leaderworkerset.x-k8s.io", "v1", "LeaderWorkerSet", "leaderworkersets", (1, 0), OperatorConfigured(LeaderWorkerSet), true, [];
    JaxJob: "kubeflow.org/jaxjob", "kubeflow.org", "v1", "JAXJob", "jaxjobs", (1, 1), Never, false, [];
}

impl Framework {
    pub fn name(self) -> &'static str {
        self.row().name
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::find(|row| row.name == name)
    }

    pub fn of_integration(integration: &str) -> Option<Self> {
        Self::find(|row| row.integration == integration)
    }

    pub fn of_kind(group: &str, kind: &str) -> Option<Self> {
        Self::find(|row| row.group == group && row.kind == kind)
    }

    /// Whether its objects are services, which run until somebody stops them.
    pub(crate) fn is_service(self) -> bool {
        use Framework::*;
        matches!(self, Deployment | StatefulSet | LeaderWorkerSet | RayCluster | RayService)
    }

    /// The name of its CRD, unless Kubernetes itself has the kind.
    pub fn crd(self) -> Option<String> {
        let Row { group, plural, .. } = self.row();
        group.contains('.').then(|| format!("{plural}.{group}"))
    }

    /// What Kueue itself needs for it. Some reached kueue-operator a release later.
    pub(crate) fn feature(self) -> Feature {
        match self {
            Self::RayService => Feature::since(0, 17),
            Self::SparkApplication => Feature::SPARK,
            _ => Feature::of_operator(self.row().since),
        }
    }

    /// The apiVersion that Kueue queues.
    pub(crate) fn api_version(self) -> String {
        match self.row().group {
            "" => self.version().to_owned(),
            group => format!("{group}/{}", self.version()),
        }
    }

    /// Whether some framework depends on the versions that this CRD serves.
    pub(crate) fn any_depends_on(crd: &str) -> bool {
        Self::ALL.iter().any(|framework| {
            framework.crd().as_deref() == Some(crd)
                || framework.watches().iter().any(|watched| watched.crd == crd)
        })
    }

    fn find(matches: impl Fn(&Row) -> bool) -> Option<Self> {
        Self::ALL.iter().copied().find(|framework| matches(framework.row()))
    }
}

impl fmt::Display for Framework {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
