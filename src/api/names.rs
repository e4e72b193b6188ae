//! The object names, labels and annotations that we rely on.

use crate::k8s::managed_fields::FIELD_MANAGER;

/// Our field manager, and the value of our `managed-by` label.
pub const STEWARD: &str = FIELD_MANAGER;
pub const STACK_NAME: &str = "default";
/// The name of every OpenShift singleton: the `Kueue`, the FeatureGate, the job operators.
pub const SINGLETON_NAME: &str = "cluster";

pub const KUEUE_OPERATOR: &str = "kueue-operator";
/// The name of its CSVs, which is not that of its package.
pub const JOBSET_OPERATOR: &str = "jobset-operator";
pub(crate) const JOBSET_PACKAGE: &str = "job-set";
pub const LEADER_WORKER_SET_OPERATOR: &str = "leader-worker-set";

pub const HARDWARE_PROFILE_ANNOTATION: &str = "opendatahub.io/hardware-profile-name";
pub const HARDWARE_PROFILE_NAMESPACE_ANNOTATION: &str = "opendatahub.io/hardware-profile-namespace";
pub const NOTEBOOK_STOPPED_ANNOTATION: &str = "kubeflow-resource-stopped";

pub const MANAGED_BY_LABEL: &str = "app.kubernetes.io/managed-by";
pub const DEFAULT_FLAVOR: &str = "default-flavor";

pub const ADOPT_ANNOTATION: &str = "queue-steward.io/adopt";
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

#[doc(hidden)]
pub use crate::released::names::*;
