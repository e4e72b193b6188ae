//! What we keep of operators, namespaces, nodes and the other plain kinds.

pub(crate) mod cluster_extension;
pub(crate) mod device_class;
pub(crate) mod node;
pub(crate) mod node_group;
pub(crate) mod ownership;
pub(crate) mod plain_kueue;
pub(crate) mod queues;
pub(crate) mod quota_origins;
pub(crate) mod usage_record;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

use crate::{
    api::{
        last_good,
        names::{
            JOBSET_OPERATOR, KUEUE_OPERATOR, LEADER_WORKER_SET_OPERATOR, LEGACY_CONFIG_KEY,
            MIGRATED_ANNOTATION, TEAM_LABEL,
        },
        stack::{StackSpec, UnknownField, unknown_fields},
        status::{StackStatus, Truth},
    },
    k8s::{
        json::parse_object,
        managed_fields::{Ownership, dotted},
        meta::{self, Key, Meta, Resource, Unread},
        schema::Schema,
    },
    kueue::{
        config::KueueSpec,
        names::{BATCH_USER_LABEL, MANAGED_LABEL, OLD_MANAGED_LABEL},
        queues::opts_in,
    },
    store::Fact,
};

/// The operators that decisions depend on.
pub const PACKAGES: [&str; 3] = [KUEUE_OPERATOR, JOBSET_OPERATOR, LEADER_WORKER_SET_OPERATOR];

#[derive(Debug, PartialEq)]
pub struct Exists;

impl Fact for Exists {
    fn read(_: &RawValue) -> Result<Self, String> {
        Ok(Self)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stack {
    pub generation: Option<i64>,
    /// As it counts: beside a mistake, Kueue's settings are the last good ones, if there are any.
    pub spec: StackSpec,
    pub status: StackStatus,
    pub(crate) uses_last_good_settings: bool,
    /// What the status is to have.
    pub(crate) last_good_settings: Option<String>,
}

impl Fact for Stack {
    fn read(json: &RawValue) -> Result<Self, String> {
        let Resource::<StackSpec, StackStatus> { metadata, mut spec, status } = parse_object(json)?;
        let (whole, kueue): (Value, _) = (parse_object(json)?, &mut spec.components.kueue);
        kueue.unknown_fields = unknown_fields(&whole);
        let is_mistaken = kueue.unknown_fields.iter().any(UnknownField::is_meant_for_kueue);
        let last_good_settings =
            if is_mistaken { status.last_good_settings.clone() } else { last_good::record(&whole) };
        let record = last_good_settings.as_deref().filter(|_| is_mistaken);
        let substitute = record.and_then(|record| last_good::in_place_of(kueue, record));
        let uses_last_good_settings = substitute.is_some();
        if let Some(substitute) = substitute {
            *kueue = substitute;
        }
        let generation = metadata.generation;
        Ok(Self { generation, spec, status, uses_last_good_settings, last_good_settings })
    }
}

/// A CRD: the versions that it serves, with their schemas.
#[derive(Debug, PartialEq)]
pub struct Definition {
    pub generation: i64,
    schemas: BTreeMap<String, Schema>,
}

impl Definition {
    pub fn versions(&self) -> impl Iterator<Item = &str> {
        self.schemas.keys().map(String::as_str)
    }

    pub fn schema(&self, version: &str) -> Option<&Schema> {
        self.schemas.get(version)
    }
}

impl Fact for Definition {
    fn read(json: &RawValue) -> Result<Self, String> {
        #[derive(Default, Deserialize)]
        struct Spec {
            versions: Vec<Version>,
        }
        #[derive(Deserialize)]
        struct Version {
            name: String,
            served: bool,
            schema: Validation,
        }
        #[derive(Deserialize)]
        struct Validation {
            #[serde(rename = "openAPIV3Schema")]
            root: Schema,
        }
        let object: Resource<Spec> = parse_object(json)?;
        let served = object.spec.versions.into_iter().filter(|version| version.served);
        let schemas = served.map(|version| (version.name, version.schema.root)).collect();
        Ok(Self { generation: object.metadata.generation.unwrap_or_default(), schemas })
    }
}

fn is_of_our_packages(key: &Key) -> bool {
    key.name.split_once('.').is_some_and(|(package, _)| PACKAGES.contains(&package))
}

#[derive(Debug, PartialEq)]
pub struct Csv {
    pub copied: bool,
    pub succeeded: bool,
}

impl Fact for Csv {
    fn read(json: &RawValue) -> Result<Self, String> {
        #[derive(Default, Deserialize)]
        struct Status {
            phase: Option<String>,
            reason: Option<String>,
        }
        let Resource::<Unread, Status> { metadata, status, .. } = parse_object(json)?;
        Ok(Self {
            copied: metadata.labels.contains_key("olm.copiedFrom")
                || status.reason.as_deref() == Some("Copied"),
            succeeded: status.phase.as_deref() == Some("Succeeded"),
        })
    }

    fn is_relevant(key: &Key) -> bool {
        is_of_our_packages(key)
    }
}

#[derive(Debug, PartialEq)]
pub struct OperatorCondition {
    pub controller: Option<meta::Owner>,
}

impl Fact for OperatorCondition {
    fn read(json: &RawValue) -> Result<Self, String> {
        let object: Resource = parse_object(json)?;
        Ok(Self { controller: object.metadata.controller().cloned() })
    }

    fn is_relevant(key: &Key) -> bool {
        is_of_our_packages(key)
    }
}

#[derive(Debug, Default, PartialEq)]
pub struct LiveKueue {
    pub spec: KueueSpec,
    pub ownership: Ownership,
    pub annotations: BTreeMap<String, String>,
    pub conditions: Vec<KueueCondition>,
}

#[derive(Debug, PartialEq, Deserialize)]
pub struct KueueCondition {
    pub r#type: String,
    pub status: Truth,
    pub reason: Option<String>,
    pub message: Option<String>,
}

impl Fact for LiveKueue {
    fn read(json: &RawValue) -> Result<Self, String> {
        #[derive(Default, Deserialize)]
        struct Status {
            conditions: Option<Vec<KueueCondition>>,
        }
        let Resource::<_, Status, Ownership> { metadata, spec, status } = parse_object(json)?;
        let Meta { managed_fields: ownership, annotations, .. } = metadata;
        Ok(Self { spec, ownership, annotations, conditions: status.conditions.unwrap_or_default() })
    }
}

#[derive(Debug, PartialEq)]
pub struct FeatureGate {
    pub partitionable_devices: bool,
}

impl Fact for FeatureGate {
    /// Judged as kueue-operator judges it, which is by the spec and not by the status.
    fn read(json: &RawValue) -> Result<Self, String> {
        #[derive(Default, Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Spec {
            feature_set: Option<String>,
            custom_no_upgrade: Option<Custom>,
        }
        #[derive(Deserialize)]
        struct Custom {
            enabled: Option<Vec<String>>,
        }
        let Resource::<Spec> { spec, .. } = parse_object(json)?;
        let enabled = spec.custom_no_upgrade.and_then(|custom| custom.enabled).unwrap_or_default();
        let custom = spec.feature_set.as_deref() == Some("CustomNoUpgrade");
        Ok(Self {
            partitionable_devices: custom
                && enabled.iter().any(|gate| gate == "DRAPartitionableDevices"),
        })
    }
}

#[derive(Debug, PartialEq)]
pub struct LegacyConfigMap {
    pub text: Option<String>,
}

impl Fact for LegacyConfigMap {
    fn read(json: &RawValue) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct ConfigMap {
            data: Option<BTreeMap<String, String>>,
        }
        let ConfigMap { data } = parse_object(json)?;
        Ok(Self { text: data.unwrap_or_default().remove(LEGACY_CONFIG_KEY) })
    }
}

/// What a namespace's labels say. [`Enrolment`](super::enrolment::Enrolment) is what follows from it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Namespace {
    Managed,
    /// It has the older label, and has never been given the current one.
    OldLabelOnly,
    /// The same with our own team label.
    TeamLabelOnly,
    /// Its managed label has another value, or somebody has taken off the one that we gave it.
    OptedOut,
    Unlabelled,
}

impl Fact for Namespace {
    fn read(json: &RawValue) -> Result<Self, String> {
        let Resource::<Unread> { metadata, .. } = parse_object(json)?;
        Ok(match (metadata.label(MANAGED_LABEL), metadata.annotation(MIGRATED_ANNOTATION)) {
            (managed, _) if opts_in(managed) => Self::Managed,
            (None, Some("false")) => Self::Unlabelled,
            (Some(_), _) | (_, Some(_)) => Self::OptedOut,
            _ if metadata.label(OLD_MANAGED_LABEL) == Some("true") => Self::OldLabelOnly,
            _ if metadata.label(TEAM_LABEL).is_some() => Self::TeamLabelOnly,
            _ => Self::Unlabelled,
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Subject {
    pub kind: String,
    pub name: String,
}

/// The ClusterRoleBinding of `adminGroups` or of `viewerGroups`.
#[derive(Debug, PartialEq)]
pub struct AdminBinding {
    pub role: String,
    pub subjects: Vec<Subject>,
    /// Whose the subjects are, if they are not ours.
    pub theirs: Option<String>,
}

impl Fact for AdminBinding {
    fn read(json: &RawValue) -> Result<Self, String> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Binding {
            metadata: Meta<Ownership>,
            role_ref: Subject,
            subjects: Option<Vec<Subject>>,
        }
        let Binding { metadata, role_ref, subjects } = parse_object(json)?;
        let subjects = subjects.unwrap_or_default();
        let owned = if subjects.is_empty() { "roleRef" } else { "subjects" };
        Ok(Self {
            role: role_ref.name,
            subjects,
            theirs: metadata.managed_fields.theirs(&dotted(owned)),
        })
    }
}

#[derive(Debug, PartialEq)]
pub struct ViewerRole {
    pub batch_user_label: Option<String>,
}

impl Fact for ViewerRole {
    fn read(json: &RawValue) -> Result<Self, String> {
        let Resource::<Unread> { mut metadata, .. } = parse_object(json)?;
        Ok(Self { batch_user_label: metadata.labels.remove(BATCH_USER_LABEL) })
    }
}
