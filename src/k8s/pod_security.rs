//! The commonest ways in which a pod breaks the Pod Security level that its namespace enforces.

use super::{
    meta::Meta,
    pod::{Container, PodSpec, SecurityContext},
};

pub const ENFORCE_LABEL: &str = "pod-security.kubernetes.io/enforce";
/// In a namespace that has it, OpenShift fills in what `restricted` requires before the check.
const SCC_ANNOTATION: &str = "openshift.io/sa.scc.uid-range";

/// A field of a pod that has a value which the level forbids.
#[derive(Clone, Copy, Debug)]
pub struct Violation<'a> {
    pub level: &'a str,
    /// Nothing for a field of the pod itself.
    pub container: Option<&'a str>,
    pub field: &'static str,
    /// Nothing if the field must not be set.
    pub must_be: Option<&'static str>,
}

pub fn violation<'a>(namespace: &'a Meta, spec: &'a PodSpec) -> Option<Violation<'a>> {
    let level = namespace.label(ENFORCE_LABEL).filter(|level| *level != "privileged")?;
    let of_pod = [
        (spec.host_network, "hostNetwork"),
        (spec.host_pid, "hostPID"),
        (spec.host_ipc, "hostIPC"),
        (spec.volumes.iter().any(|volume| volume.host_path.is_some()), "hostPath"),
    ];
    if let Some((_, field)) = of_pod.into_iter().find(|(breaks, _)| *breaks) {
        return Some(Violation { level, container: None, field, must_be: None });
    }
    let strict = level == "restricted" && namespace.annotation(SCC_ANNOTATION).is_none();
    let unset = SecurityContext::default();
    let pod = spec.security_context.as_deref().unwrap_or(&unset);
    spec.all_containers().find_map(|Container { name, security_context, .. }| {
        let own = security_context.as_deref().unwrap_or(&unset);
        let drops_all = own.capabilities.drop.iter().any(|it| it == "ALL");
        let non_root = own.run_as_non_root.or(pod.run_as_non_root) == Some(true);
        let seccomp = own.seccomp_profile.or(pod.seccomp_profile).is_some();
        let escalates = own.allow_privilege_escalation != Some(false);
        let rules = [
            (own.privileged == Some(true), "privileged", None),
            (strict && escalates, "allowPrivilegeEscalation", Some("false")),
            (strict && !drops_all, "capabilities.drop", Some("[ALL]")),
            (strict && !non_root, "runAsNonRoot", Some("true")),
            (strict && !seccomp, "seccompProfile.type", Some("RuntimeDefault")),
        ];
        let (_, field, must_be) = rules.into_iter().find(|(breaks, ..)| *breaks)?;
        Some(Violation { level, container: Some(name), field, must_be })
    })
}
