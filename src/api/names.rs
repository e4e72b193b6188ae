//! The object names, labels and annotations that we rely on.

/// Our field manager, and the value of our `managed-by` label.
pub const STEWARD: &str = "queue-steward";
pub const STACK_NAME: &str = "default";
/// The name of every OpenShift singleton: the `Kueue`, the FeatureGate, the job operators.
pub const SINGLETON_NAME: &str = "cluster";

pub const KUEUE_OPERATOR: &str = "kueue-operator";
/// The name of its CSVs, which is not that of its package.
pub const JOBSET_OPERATOR: &str = "jobset-operator";
pub(crate) const JOBSET_PACKAGE: &str = "job-set";
pub const LEADER_WORKER_SET_OPERATOR: &str = "leader-worker-set";

pub const QUEUE_GROUP: &str = "kueue.x-k8s.io";
/// Kueue gives a LocalQueue of this name every workload of its namespace that names none.
pub const CATCH_ALL_QUEUE: &str = "default";
pub const QUEUE_NAME_LABEL: &str = "kueue.x-k8s.io/queue-name";
pub const PRIORITY_CLASS_LABEL: &str = "kueue.x-k8s.io/priority-class";
pub const MANAGED_LABEL: &str = "kueue.openshift.io/managed";
pub const OLD_MANAGED_LABEL: &str = "kueue-managed";
pub const MANAGED_BY_LABEL: &str = "app.kubernetes.io/managed-by";
pub const BATCH_USER_LABEL: &str = "rbac.kueue.x-k8s.io/batch-user";

pub const HARDWARE_PROFILE_ANNOTATION: &str = "opendatahub.io/hardware-profile-name";
pub const HARDWARE_PROFILE_NAMESPACE_ANNOTATION: &str = "opendatahub.io/hardware-profile-namespace";
pub const NOTEBOOK_STOPPED_ANNOTATION: &str = "kubeflow-resource-stopped";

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

/// The `apps` of `apps/v1`. The core group, as in `v1`, is empty.
pub fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

pub fn is_dns_label(text: &str) -> bool {
    text.len() <= 63 && is_word(text, |c| c.is_ascii_lowercase() || c.is_ascii_digit(), "-")
}

pub fn is_dns_subdomain(text: &str) -> bool {
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    text.len() <= 253 && text.split('.').all(|part| is_word(part, plain, "-"))
}

/// The form of label keys and resource names: `[subdomain/]name`.
pub fn is_qualified_name(text: &str) -> bool {
    let name = match text.split_once('/') {
        Some((prefix, _)) if !is_dns_subdomain(prefix) => return false,
        Some((_, name)) => name,
        None => text,
    };
    name.len() <= 63 && is_word(name, |c| c.is_ascii_alphanumeric(), "-_.")
}

fn is_word(text: &str, plain: impl Fn(char) -> bool + Copy, inside: &str) -> bool {
    text.starts_with(plain)
        && text.ends_with(plain)
        && text.chars().all(|c| plain(c) || inside.contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn qualified_names_follow_kubernetes() {
        for good in ["gpu", "gpu.memory", "nvidia.com/gpu", "a.b/C_d"] {
            assert!(is_qualified_name(good), "{good}");
        }
        for bad in ["", "/a", "a/", "A.b/c", "a/b/c", "-a", "a b", &"a".repeat(64)] {
            assert!(!is_qualified_name(bad), "{bad}");
        }
    }
}
