//! What this cluster can take. Under kueue-operator a setting needs both the operator's version and
//! the CRD's schema; without it, Kueue's version and its feature gates.

use serde_json::{Value, json};

use super::{
    other_kueues,
    report::{Report, Why, why},
    versions::{Installed, Operators},
};
use crate::{
    api::names::KUEUE_OPERATOR,
    cluster::{Cluster, plain_kueue::PlainKueue, source::Source},
    k8s::{release::Release, schema::Schema},
    kueue::{
        capabilities::{Availability, Feature},
        config::{FRAMEWORKS, KueueSpec, MAPPINGS},
        framework::{Framework, OnWhen},
    },
    store::{AnyTable, Health},
};

const FIRST_RELEASE: Release = Release::new(1, 0);
const LONGER_FRAMEWORK_LIST_SINCE: Release = Release::new(1, 4);
const DRA_SINCE_KUBERNETES: Release = Release::new(1, 34);

#[derive(Clone, Debug, PartialEq)]
pub enum Support {
    Yes,
    No(Why),
    /// Adds nothing and removes nothing.
    Unknown(Why),
}

impl Support {
    /// A definite no outweighs an unknown; otherwise the first objection stands.
    pub fn and(self, other: Self) -> Self {
        match (&self, &other) {
            (Self::Yes, _) | (Self::Unknown(_), Self::No(_)) => other,
            _ => self,
        }
    }

    pub fn is_no(&self) -> bool {
        matches!(self, Self::No(_))
    }

    pub fn unreadable(source: Source) -> Self {
        Self::Unknown(unreadable(source))
    }
}

pub fn unreadable(source: Source) -> Why {
    why!(ReadFailed, "{} cannot be read", source.label())
}

#[derive(Debug)]
pub struct Capabilities<'a> {
    cluster: &'a Cluster,
    backend: Backend<'a>,
    schema: Option<&'a Schema>,
}

#[derive(Clone, Copy, Debug)]
enum Backend<'a> {
    Operator(&'a Installed),
    Plain(&'a PlainKueue),
}

impl<'a> Capabilities<'a> {
    /// An error says why nothing at all may be written.
    pub fn open(
        cluster: &'a Cluster,
        operators: &'a Operators,
        report: &mut Report,
    ) -> Result<Self, Why> {
        require_readable(cluster, operators)?;
        other_kueues::check(cluster, operators, report)?;
        if let Some(plain) = operators.plain() {
            let capabilities = Self { cluster, backend: Backend::Plain(plain), schema: None };
            return match capabilities.feature("queue-steward", Feature::OLDEST_PLAIN) {
                Support::No(why) => Err(why),
                _ => Ok(capabilities),
            };
        }
        let Some(operator) = operators.get(KUEUE_OPERATOR) else {
            if cluster.offline {
                report.note(
                    "The input has no Deployment of Kueue and, for kueue-operator, neither an \
                     OperatorCondition with its CSV nor a ClusterExtension. Add them, or pass \
                     --assume kueue-operator=VERSION.",
                );
            }
            return Err(why!(
                KueueOperatorNotInstalled,
                "kueue-operator is not installed, and no other Kueue runs. Install one: on OpenShift, the \
                 Red Hat build of Kueue (OLM package kueue-operator) from OperatorHub, and \
                 cert-manager, which it needs; elsewhere, Kueue with Helm or from its \
                 release manifests"
            ));
        };
        let capabilities = Self { cluster, backend: Backend::Operator(operator), schema: None };
        if let Support::No(why) = capabilities.release("queue-steward", FIRST_RELEASE) {
            return Err(why);
        }
        Ok(Self { schema: kueue_schema(cluster, report)?, ..capabilities })
    }

    /// The Kueue, if kueue-operator does not run it.
    pub fn plain(&self) -> Option<&'a PlainKueue> {
        match self.backend {
            Backend::Plain(plain) => Some(plain),
            Backend::Operator(_) => None,
        }
    }

    /// What Kueue runs with now, if it runs and that is known.
    pub fn live_spec(&self) -> Option<&'a KueueSpec> {
        self.plain().map_or(self.cluster.kueue_spec(), PlainKueue::spec)
    }

    /// Whether this is that kueue-operator or a later one, or a Kueue as new as theirs.
    pub fn has(&self, release: Release) -> bool {
        match self.backend {
            Backend::Operator(operator) => {
                operator.version.is_some_and(|version| version >= release)
            }
            Backend::Plain(plain) => plain.build.has(Feature::of_operator(release)),
        }
    }

    /// Whether Kueue is known to have it.
    pub fn offers(&self, feature: Feature) -> bool {
        self.feature("", feature) == Support::Yes
    }

    pub fn feature(&self, what: &str, feature: Feature) -> Support {
        let Some(PlainKueue { key, build, deployment, .. }) = self.plain() else {
            return match feature.first_operator() {
                Some(since) => self.release(what, since),
                None => {
                    Support::No(why!(VersionTooOld, "no kueue-operator is known to offer {what}"))
                }
            };
        };
        let needs = format!("{what} needs Kueue {}", feature.releases());
        match build.availability(feature) {
            Availability::Yes => Support::Yes,
            Availability::TooOld => {
                let found = build.version.unwrap_or(build.oldest);
                Support::No(why!(VersionTooOld, "{needs}; found {found}"))
            }
            Availability::GateOff(gate) => {
                let place = match deployment.gates {
                    Some(_) => "its flag --feature-gates",
                    None => "featureGates in its configuration",
                };
                Support::No(why!(
                    DependencyMissing,
                    "{what} needs Kueue's feature gate {gate}, which is off; turn it on in {place}"
                ))
            }
            Availability::VersionUnknown => {
                Support::Unknown(why!(VersionUnknown, "{needs}; the version of {key} is unknown"))
            }
            Availability::GatesUnknown => Support::unreadable(Source::KueueConfig),
        }
    }

    /// Whether Kueue can have the framework in its list.
    pub fn framework(&self, framework: Framework) -> Support {
        let row = framework.row();
        let Some(plain) = self.plain() else {
            let path = format!("{FRAMEWORKS}.*");
            return self.versioned(row.name, row.since, &path, Some(&json!(row.name)));
        };
        let obstacle = plain.obstacle_to(framework).map_or(Support::Yes, |obstacle| {
            Support::No(why!(
                WouldStopKueue,
                "Kueue does not start with {framework} while, in its configuration, {obstacle}"
            ))
        });
        self.feature(row.name, framework.feature()).and(obstacle)
    }

    /// Only kueue-operator asks for a job operator's resource, or loses a framework's name. Without
    /// it a framework costs the administrator an edit, so none is proposed whose CRD is absent.
    pub fn on_when(&self, framework: Framework) -> OnWhen {
        match (self.backend, framework.row().on_when) {
            (Backend::Plain(_), _) if framework.crd().is_some() => OnWhen::CrdInstalled,
            (_, on_when) => on_when,
        }
    }

    /// `since` is a kueue-operator. Without one, it stands for the Kueue that it runs.
    pub fn release(&self, what: &str, since: Release) -> Support {
        let Backend::Operator(Installed { version, highest, source }) = self.backend else {
            return self.feature(what, Feature::of_operator(since));
        };
        let needs = format!("{what} needs kueue-operator {} or later", since.series());
        match version {
            Some(version) if *version >= since => Support::Yes,
            // Every release that serves the v1 resource has what the first one had.
            None if since <= FIRST_RELEASE => Support::Yes,
            None => Support::Unknown(why!(
                VersionUnknown,
                "{needs}; the version of {} does not parse",
                source.name
            )),
            Some(version) if highest.is_none_or(|highest| highest >= since) => Support::Unknown(
                why!(VersionTooOld, "{needs}; found {version}, with an upgrade under way"),
            ),
            Some(version) => Support::No(why!(VersionTooOld, "{needs}; found {version}")),
        }
    }

    /// Whether the CRD has `path`, and takes `value` there if one is given.
    pub fn schema(&self, what: &str, path: &str, value: Option<&Value>) -> Support {
        let Some(root) = self.schema else { return Support::Yes };
        let checked = match (root.at(path), value) {
            (None, _) => Err(format!("it has no {path}")),
            (Some(schema), Some(value)) => schema.check(path, value),
            (Some(_), None) => Ok(()),
        };
        match checked {
            Ok(()) => Support::Yes,
            Err(problem) => Support::No(why!(
                NotInSchema,
                "the installed Kueue CRD does not take {what}: {problem}"
            )),
        }
    }

    /// An upgrade brings the CRD first. Waiting for the version too keeps it to one restart.
    pub fn max_frameworks(&self) -> usize {
        if self.plain().is_some() {
            return usize::MAX;
        }
        let by_release = if self.has(LONGER_FRAMEWORK_LIST_SINCE) { 18 } else { 14 };
        let by_schema = self.schema.and_then(|root| root.at(FRAMEWORKS)?.max_items);
        by_schema.unwrap_or(by_release).min(by_release)
    }

    pub fn mappings(&self) -> Support {
        let what = "a DeviceClass mapping";
        let classes = &self.cluster.device_classes;
        let served = match self.cluster.assumed.kubernetes {
            Some(version) => Some(version >= DRA_SINCE_KUBERNETES),
            None => classes.is_known().then(|| *classes.health() != Health::Absent),
        };
        let api = match served {
            Some(true) => Support::Yes,
            Some(false) => Support::No(why!(
                DRAUnavailable,
                "{what} needs resource.k8s.io/v1 (Kubernetes 1.34, OpenShift 4.21), which is not served"
            )),
            None => Support::unreadable(Source::DeviceClasses),
        };
        match self.feature(what, Feature::MAPPINGS) {
            Support::Yes => self.schema(what, MAPPINGS, None),
            objection => objection,
        }
        .and(api)
    }

    pub fn counters(&self) -> Support {
        if self.plain().is_some() {
            return match self.feature("a counter source", Feature::COUNTERS) {
                Support::No(why) => Support::No(why!(CountersUnsupported, "{}", why.message)),
                other => other,
            };
        }
        let feature_gate = &self.cluster.feature_gate;
        let gate = match feature_gate.only() {
            _ if !feature_gate.is_known() => Support::unreadable(Source::FeatureGate),
            Some(gate) if gate.fact.partitionable_devices => Support::Yes,
            _ => Support::No(why!(
                CountersUnsupported,
                "counters need FeatureGate/cluster to have featureSet CustomNoUpgrade with \
                 DRAPartitionableDevices enabled"
            )),
        };
        self.schema("a counter source", &format!("{MAPPINGS}.*.sources"), None).and(gate)
    }

    /// Checks the release, then the schema. An unknown release is the reason given, and removes nothing.
    pub fn versioned(
        &self,
        what: &str,
        since: Release,
        path: &str,
        value: Option<&Value>,
    ) -> Support {
        match self.release(what, since) {
            Support::Yes => self.schema(what, path, value),
            objection => objection,
        }
    }
}

fn require_readable(cluster: &Cluster, operators: &Operators) -> Result<(), Why> {
    // Creating the Kueue resource beside a Kueue that we cannot see would start a second one.
    let has_resource = operators.get(KUEUE_OPERATOR).is_some() && cluster.kueue.only().is_some();
    let known = [
        (Source::Stack, cluster.stacks.is_known()),
        (Source::Crds, cluster.crds.is_known()),
        (Source::Csvs, cluster.csvs.is_known()),
        (Source::OperatorConditions, cluster.operator_conditions.is_known()),
        (Source::ClusterExtensions, cluster.cluster_extensions.is_known()),
        (Source::KueueCrd, cluster.kueue_crd.is_known()),
        (Source::Kueue, cluster.kueue.is_known()),
        (Source::KueueDeployments, has_resource || cluster.kueue_deployments.is_known()),
    ];
    match known.into_iter().find(|(_, known)| !known) {
        Some((source, _)) => {
            Err(why!(ReadFailed, "nothing is changed while {}", unreadable(source).message))
        }
        None => Ok(()),
    }
}

/// The schema of kueue-operator's CRD. Nothing in a preview that has to do without it.
fn kueue_schema<'a>(cluster: &'a Cluster, report: &mut Report) -> Result<Option<&'a Schema>, Why> {
    if cluster.assumed.operators.contains_key(KUEUE_OPERATOR) && !cluster.offline {
        report.note("Not checked: the Kueue CRD's schema, which the assumed release will replace.");
        return Ok(None);
    }
    match cluster.kueue_crd.only() {
        None if cluster.offline => {
            report.note("Not checked: the Kueue CRD's schema. The input has no Kueue CRD.");
            Ok(None)
        }
        Some(crd) if !crd.terminating => match crd.fact.schema("v1") {
            Some(schema) => Ok(Some(schema)),
            None => Err(why!(NotInSchema, "the Kueue CRD does not serve kueue.openshift.io/v1")),
        },
        _ => Err(why!(
            DependencyMissing,
            "kueue-operator's CRD kueues.kueue.openshift.io is not installed"
        )),
    }
}
