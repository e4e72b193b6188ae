//! The object names, labels and annotations that we rely on.

use crate::k8s::managed_fields::FIELD_MANAGER;

/// Our field manager, and the value of our `managed-by` label.
pub const STEWARD: &str = FIELD_MANAGER;
/// The name of its Deployment, its Lease and its webhook configurations.
pub const EXPLAINER: &str = "queue-steward-explainer";
pub const STACK_NAME: &str = "default";
/// The name of every OpenShift singleton: the `Kueue`, the FeatureGate, the job operators.
pub const SINGLETON_NAME: &str = "cluster";

pub const KUEUE_OPERATOR: &str = "kueue-operator";
/// In `status.operators`, a Kueue that kueue-operator does not run.
pub(crate) const PLAIN_KUEUE: &str = "kueue";
/// The name of its CSVs, which is not that of its package.
pub const JOBSET_OPERATOR: &str = "jobset-operator";
pub(crate) const JOBSET_PACKAGE: &str = "job-set";
pub const LEADER_WORKER_SET_OPERATOR: &str = "leader-worker-set";

pub const HARDWARE_PROFILE_ANNOTATION: &str = "opendatahub.io/hardware-profile-name";
pub const HARDWARE_PROFILE_NAMESPACE_ANNOTATION: &str = "opendatahub.io/hardware-profile-namespace";
pub const NOTEBOOK_STOPPED_ANNOTATION: &str = "kubeflow-resource-stopped";

pub const MANAGED_BY_LABEL: &str = "app.kubernetes.io/managed-by";
pub(crate) const TEAM_LABEL: &str = "queue-steward.io/team";
/// On a job: the `maxRunTime` under which it was submitted, in seconds.
pub const MAX_RUN_TIME_LABEL: &str = "queue-steward.io/max-run-time";
pub const DEFAULT_FLAVOR: &str = "default-flavor";

/// The node labels that name an accelerator's model, in the order in which they are tried. Each has
/// the flavor of its vendor, unless it serves for any.
pub(crate) const MODEL_LABELS: [(&str, Option<&str>); 12] = [
    ("nvidia.com/gpu.product", Some("nvidia-gpu-flavor")),
    ("amd.com/gpu.product-name", Some("amd-gpu-flavor")),
    ("beta.amd.com/gpu.product-name", Some("amd-gpu-flavor")),
    ("habana.ai/product.name", Some("intel-gpu-flavor")),
    ("gpu.intel.com/product", Some("intel-gpu-flavor")),
    ("cloud.google.com/gke-tpu-accelerator", Some("google-gpu-flavor")),
    ("karpenter.k8s.aws/instance-accelerator-name", Some("aws-gpu-flavor")),
    ("cloud.google.com/gke-accelerator", None),
    ("eks.amazonaws.com/instance-gpu-name", None),
    ("karpenter.k8s.aws/instance-gpu-name", None),
    ("karpenter.azure.com/sku-gpu-name", None),
    ("cluster-api/accelerator", None),
];

/// GKE's slices and shared GPUs keep the model label of whole ones, and have these beside it.
pub(crate) const PARTITION_LABELS: [&str; 3] = [
    "cloud.google.com/gke-gpu-partition-size",
    "cloud.google.com/gke-gpu-sharing-strategy",
    "cloud.google.com/gke-max-shared-clients-per-gpu",
];

pub(crate) const KARPENTER_POOL_LABEL: &str = "karpenter.sh/nodepool";
pub(crate) const GKE_POOL_LABEL: &str = "cloud.google.com/gke-nodepool";
const EKS_POOL_LABEL: &str = "eks.amazonaws.com/nodegroup";
const AKS_POOL_LABEL: &str = "kubernetes.azure.com/agentpool";
pub(crate) const CLOUD_POOL_LABELS: [&str; 3] = [GKE_POOL_LABEL, EKS_POOL_LABEL, AKS_POOL_LABEL];

/// The node labels that may tell apart an accelerator pool with no model label, in the order in
/// which they are tried.
pub(crate) const POOL_LABELS: [&str; 10] = [
    KARPENTER_POOL_LABEL,
    "nvidia.com/gpu.present",
    "feature.node.kubernetes.io/pci-10de.present",
    "feature.node.kubernetes.io/amd-gpu",
    "k8s.amazonaws.com/accelerator",
    "accelerator",
    "node.kubernetes.io/instance-type",
    GKE_POOL_LABEL,
    EKS_POOL_LABEL,
    AKS_POOL_LABEL,
];

/// Cluster Autoscaler keeps a ConfigMap of this name in its own namespace.
pub(crate) const AUTOSCALER_STATUS: &str = "cluster-autoscaler-status";

pub const ADOPT_ANNOTATION: &str = "queue-steward.io/adopt";
/// On a namespace: `true` once we have given it the managed label, and `false` if we never will.
pub const MIGRATED_ANNOTATION: &str = "queue-steward.io/label-migrated";
pub const ORIGINS_ANNOTATION: &str = "queue-steward.io/origins";
pub const INJECTED_ANNOTATION: &str = "queue-steward.io/injected";
pub const LEGACY_ANNOTATION: &str = "queue-steward.io/legacy-config";

pub const LEGACY_CONFIG_MAP: &str = "kueue-manager-config";
pub const LEGACY_CONFIG_KEY: &str = "controller_manager_config.yaml";

pub const BATCH_ADMIN_ROLE: &str = "kueue-batch-admin-role";
pub const QUEUE_VIEWER_ROLE: &str = "kueue-clusterqueue-viewer-role";
// kueue-operator deletes bindings that have "kueue" in their name.
pub const ADMIN_BINDING: &str = "queue-steward-batch-admins";
pub const VIEWER_BINDING: &str = "queue-steward-viewers";
/// The ClusterRole that we ship for `viewerGroups`.
pub const VIEWER_ROLE: &str = "queue-steward-viewer";
