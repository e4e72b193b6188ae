//! What this cluster can take. A setting needs both the operator's version and the CRD's schema.

use serde_json::Value;

use super::{
    report::{Report, Why, why},
    versions::{Installed, Operators},
};
use crate::{
    api::names::KUEUE_OPERATOR,
    cluster::{
        Cluster,
        source::Source,
        table::{AnyTable, Health},
    },
    k8s::{release::Release, schema::Schema},
    kueue::config::{FRAMEWORKS, MAPPINGS},
};

const FIRST_RELEASE: Release = Release::new(1, 0);
const MAPPINGS_SINCE: Release = Release::new(1, 4);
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
    operator: &'a Installed,
    schema: Option<&'a Schema>,
}

impl<'a> Capabilities<'a> {
    /// An error says why nothing at all may be written.
    pub fn open(
        cluster: &'a Cluster,
        operators: &'a Operators,
        report: &mut Report,
    ) -> Result<Self, Why> {
        let known = [
            (Source::Stack, cluster.stacks.is_known()),
            (Source::Crds, cluster.crds.is_known()),
            (Source::Csvs, cluster.csvs.is_known()),
            (Source::OperatorConditions, cluster.operator_conditions.is_known()),
            (Source::KueueCrd, cluster.kueue_crd.is_known()),
            (Source::Kueue, cluster.kueue.is_known()),
        ];
        if let Some((source, _)) = known.into_iter().find(|(_, known)| !known) {
            return Err(why!(
                ReadFailed,
                "nothing is changed while {}",
                unreadable(source).message
            ));
        }
        let Some(operator) = operators.get(KUEUE_OPERATOR) else {
            if cluster.offline {
                report.note(
                    "The input has no OperatorCondition with its CSV for kueue-operator. Add them, \
                     or pass --assume kueue-operator=VERSION.",
                );
            }
            return Err(why!(
                KueueOperatorNotInstalled,
                "kueue-operator is not installed. Install the Red Hat build of Kueue (OLM package \
                 kueue-operator) from OperatorHub, and cert-manager, which it needs"
            ));
        };
        let mut capabilities = Self { cluster, operator, schema: None };
        if let Support::No(why) = capabilities.release("queue-steward", FIRST_RELEASE) {
            return Err(why);
        }
        let assumed = cluster.assumed.operators.contains_key(KUEUE_OPERATOR);
        match cluster.kueue_crd.only() {
            _ if assumed && !cluster.offline => {
                report.note(
                    "Not checked: the Kueue CRD's schema, which the assumed release will replace.",
                );
            }
            None if cluster.offline => {
                report.note("Not checked: the Kueue CRD's schema. The input has no Kueue CRD.")
            }
            Some(crd) if !crd.terminating => {
                let missing =
                    || why!(NotInSchema, "the Kueue CRD does not serve kueue.openshift.io/v1");
                capabilities.schema = Some(crd.fact.schema("v1").ok_or_else(missing)?);
            }
            _ => {
                return Err(why!(
                    DependencyMissing,
                    "kueue-operator's CRD kueues.kueue.openshift.io is not installed"
                ));
            }
        }
        Ok(capabilities)
    }

    pub fn has(&self, release: Release) -> bool {
        self.operator.version.is_some_and(|version| version >= release)
    }

    pub fn release(&self, what: &str, since: Release) -> Support {
        let needs = format!("{what} needs kueue-operator {} or later", since.series());
        let Installed { version, highest, csv } = self.operator;
        match version {
            Some(version) if *version >= since => Support::Yes,
            // Every release that serves the v1 resource has what the first one had.
            None if since <= FIRST_RELEASE => Support::Yes,
            None => Support::Unknown(why!(
                VersionUnknown,
                "{needs}; the version of {} does not parse",
                csv.name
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
    pub fn most_frameworks(&self) -> usize {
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
        self.versioned(what, MAPPINGS_SINCE, MAPPINGS, None).and(api)
    }

    pub fn counters(&self) -> Support {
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
