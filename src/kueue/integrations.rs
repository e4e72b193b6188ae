//! Which kinds a Kueue configuration queues.

use super::{
    capabilities::{Build, Feature},
    config::{KueueSpec, SettingValue},
    framework::Framework,
};
use crate::k8s::meta::NOTEBOOK;

#[derive(Clone, Copy, Debug)]
pub struct JobKind<'a> {
    pub group: &'a str,
    pub version: Option<&'a str>,
    pub kind: &'a str,
}

/// Why Kueue does not queue a kind.
#[derive(Debug, PartialEq)]
pub enum NotQueued {
    NoFramework,
    /// The framework is for this other API version, so turning it on does not help.
    OtherVersion(&'static str),
    Disabled(Vec<Framework>),
    /// Pod is only implied. Kueue's webhook then gates every pod that names a queue, and its
    /// controller admits only those of a queued Deployment, StatefulSet or LeaderWorkerSet.
    PodOnlyImplied,
}

impl KueueSpec {
    pub(crate) fn lists(&self, framework: Framework) -> bool {
        self.frameworks.iter().any(|name| name == framework.name())
    }

    fn implies_pod(&self, build: &Build) -> bool {
        let mut parents = Framework::ALL.iter().filter(|framework| framework.row().needs_pod);
        build.has(Feature::POD_IMPLIED) && parents.any(|&parent| self.lists(parent))
    }

    /// `None` if this Kueue queues the kind.
    pub(crate) fn not_queued(&self, job: JobKind<'_>, build: &Build) -> Option<NotQueued> {
        if self.is_external(job) {
            return None;
        }
        if (job.group, job.kind) == NOTEBOOK {
            return self.not_queued(JobKind::of(Framework::StatefulSet), build);
        }
        let Some(own) = Framework::of_kind(job.group, job.kind) else {
            return Some(NotQueued::NoFramework);
        };
        let row = own.row();
        if job.version.is_some_and(|version| version != own.version()) {
            return Some(NotQueued::OtherVersion(own.version()));
        }
        let pod = (row.needs_pod && !build.has(Feature::POD_IMPLIED)).then_some(Framework::Pod);
        let off: Vec<_> =
            [own].into_iter().chain(pod).filter(|&framework| !self.lists(framework)).collect();
        match off[..] {
            [] => None,
            [Framework::Pod] if self.implies_pod(build) => Some(NotQueued::PodOnlyImplied),
            _ => Some(NotQueued::Disabled(off)),
        }
    }

    fn is_external(&self, job: JobKind<'_>) -> bool {
        self.settings.iter().any(|setting| match &setting.value {
            SettingValue::Entry(entry) if setting.path == "integrations.externalFrameworks" => {
                entry.get("group").is_some_and(|group| group == job.group)
                    && entry.get("resource").is_some_and(|resource| job.is_served_as(resource))
            }
            _ => false,
        })
    }
}

impl JobKind<'_> {
    pub fn of(framework: Framework) -> Self {
        Self { group: framework.row().group, version: None, kind: framework.row().kind }
    }

    /// Files do not say what a kind's resource is called, so any regular plural counts.
    fn is_served_as(&self, resource: &str) -> bool {
        let kind = self.kind.to_lowercase();
        let ending = |stem: &str| resource.strip_prefix(stem);
        matches!(ending(&kind), Some("" | "s" | "es"))
            || kind.strip_suffix('y').and_then(ending) == Some("ies")
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::{Framework::*, NotQueued::*, *};
    use crate::k8s::release::Release;

    fn ask(integrations: &Value, minor: u64, kind: &str) -> Option<NotQueued> {
        let [group, version, kind] = kind.split('/').collect::<Vec<_>>()[..] else { panic!() };
        let job = JobKind { group, version: Some(version), kind };
        let spec = json!({"config": {"integrations": integrations}});
        serde_json::from_value::<KueueSpec>(spec)
            .unwrap()
            .not_queued(job, &Build::of_operator(Release::new(1, minor)))
    }

    #[test]
    fn a_notebook_needs_stateful_set_and_before_1_3_pod() {
        let (none, set) = (json!({}), json!({"frameworks": ["StatefulSet"]}));
        let notebook = "kubeflow.org/v1/Notebook";

        assert_eq!(ask(&none, 2, notebook), Some(Disabled(vec![StatefulSet, Pod])));
        assert_eq!(ask(&none, 3, notebook), Some(Disabled(vec![StatefulSet])));
        assert_eq!(ask(&set, 2, notebook), Some(Disabled(vec![Pod])));
        assert_eq!(ask(&set, 3, notebook), None);
    }

    #[test]
    fn an_implied_pod_framework_does_not_queue_a_bare_pod() {
        for parent in ["Deployment", "StatefulSet", "LeaderWorkerSet"] {
            let implied = json!({"frameworks": [parent]});

            assert_eq!(ask(&implied, 2, "/v1/Pod"), Some(Disabled(vec![Pod])));
            assert_eq!(ask(&implied, 3, "/v1/Pod"), Some(PodOnlyImplied));
            assert_eq!(ask(&json!({"frameworks": [parent, "Pod"]}), 3, "/v1/Pod"), None);
        }
    }

    #[test]
    fn an_external_framework_is_matched_by_group_and_resource() {
        let external = json!({"externalFrameworks": [
            {"group": "ray.io", "resource": "rayjobs"},
            {"group": "example.com", "resource": "studies"},
        ]});

        assert_eq!(ask(&external, 5, "ray.io/v1/RayJob"), None);
        assert_eq!(ask(&external, 5, "ray.io/v1/RayCluster"), Some(Disabled(vec![RayCluster])));
        assert_eq!(ask(&external, 5, "example.com/v1/Study"), None);
        assert_eq!(ask(&external, 5, "example.com/v1/Run"), Some(NoFramework));
        assert_eq!(ask(&external, 5, "example.org/v1/Study"), Some(NoFramework));
    }

    #[test]
    fn a_framework_queues_only_its_own_api_version() {
        let on = json!({"frameworks": ["MPIJob"]});

        assert_eq!(ask(&on, 5, "kubeflow.org/v2beta1/MPIJob"), None);
        assert_eq!(ask(&on, 5, "kubeflow.org/v1/MPIJob"), Some(OtherVersion("v2beta1")));
    }
}
