//! Kueue's group and labels.

pub const QUEUE_GROUP: &str = "kueue.x-k8s.io";
/// Kueue gives a LocalQueue of this name every workload of its namespace that names none.
pub const CATCH_ALL_QUEUE: &str = "default";
pub const QUEUE_NAME_LABEL: &str = "kueue.x-k8s.io/queue-name";
pub const PRIORITY_CLASS_LABEL: &str = "kueue.x-k8s.io/priority-class";
pub const MAX_EXEC_TIME_LABEL: &str = "kueue.x-k8s.io/max-exec-time-seconds";
/// A label, or in newer releases an annotation.
pub(crate) const PREBUILT_WORKLOAD: &str = "kueue.x-k8s.io/prebuilt-workload-name";
pub const MANAGED_LABEL: &str = "kueue.openshift.io/managed";
pub const OLD_MANAGED_LABEL: &str = "kueue-managed";
pub const BATCH_USER_LABEL: &str = "rbac.kueue.x-k8s.io/batch-user";

/// The controllers that must each take their name off before Kueue considers a job.
pub(crate) const GATED_BY_ANNOTATION: &str = "kueue.x-k8s.io/admission-gated-by";
/// On the Workload of an elastic job that has grown: `namespace/name` of the one that it replaces.
pub(crate) const SLICE_REPLACEMENT_ANNOTATION: &str =
    "kueue.x-k8s.io/workload-slice-replacement-for";
pub(crate) const POD_GROUP_LABEL: &str = "kueue.x-k8s.io/pod-group-name";
pub(crate) const POD_GROUP_SIZE_ANNOTATION: &str = "kueue.x-k8s.io/pod-group-total-count";

/// Kueue's webhook puts it on the pods that it takes, when they are created.
pub(crate) const KUEUE_POD_LABEL: &str = "kueue.x-k8s.io/managed";
/// Kueue puts it on the pods of a Deployment, StatefulSet or LeaderWorkerSet that it queues.
pub(crate) const PARENT_ANNOTATION: &str = "kueue.x-k8s.io/pod-suspending-parent";
