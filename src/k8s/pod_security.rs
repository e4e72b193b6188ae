//! The commonest ways in which a pod breaks the Pod Security level that its namespace enforces.

use super::{
    meta::Meta,
    pod::{Container, PodSpec, SecurityContext},
};

pub const ENFORCE_LABEL: &str = "pod-security.kubernetes.io/enforce";
/// In a namespace that has it, OpenShift fills in what `restricted` requires before the check.
const SCC_ANNOTATION: &str = "openshift.io/sa.scc.uid-range";

/// What the pod does that the namespace forbids.
pub fn violation(namespace: &Meta, spec: &PodSpec) -> Option<String> {
    let level = namespace.label(ENFORCE_LABEL).filter(|level| *level != "privileged")?;
    let of_pod = [
        (spec.host_network, "it uses hostNetwork"),
        (spec.host_pid, "it uses hostPID"),
        (spec.host_ipc, "it uses hostIPC"),
        (spec.volumes.iter().any(|it| it.host_path.is_some()), "it mounts a hostPath"),
    ];
    if let Some((_, what)) = of_pod.into_iter().find(|(breaks, _)| *breaks) {
        return Some(what.to_owned());
    }
    let strict = level == "restricted" && namespace.annotation(SCC_ANNOTATION).is_none();
    let unset = SecurityContext::default();
    let pod = spec.security_context.as_deref().unwrap_or(&unset);
    spec.all_containers().find_map(|Container { name, security_context, .. }| {
        let own = security_context.as_deref().unwrap_or(&unset);
        let drops_all = own.capabilities.drop.iter().any(|it| it == "ALL");
        let non_root = own.run_as_non_root.or(pod.run_as_non_root) == Some(true);
        let seccomp = own.seccomp_profile.or(pod.seccomp_profile).is_some();
        let broken = [
            (own.privileged == Some(true), "is privileged"),
            (
                strict && own.allow_privilege_escalation != Some(false),
                "does not set allowPrivilegeEscalation to false",
            ),
            (strict && !drops_all, "does not drop ALL capabilities"),
            (strict && !non_root, "does not set runAsNonRoot"),
            (strict && !seccomp, "has no seccompProfile"),
        ];
        let (_, what) = broken.into_iter().find(|(breaks, _)| *breaks)?;
        Some(format!("container {name} {what}"))
    })
}
