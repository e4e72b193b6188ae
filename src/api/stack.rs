//! `DataScienceStack`, the one resource that configures queue-steward.

use std::{collections::BTreeMap, sync::LazyLock, time::Duration};

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, JSONSchemaProps, JSONSchemaPropsOrArray, ValidationRule,
};
use kube::{CustomResource, CustomResourceExt};
use schemars::{JsonSchema, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use super::unknown_fields::UnknownField;
use super::{
    names::STACK_NAME,
    quota::{Capacity, Flavors, Priorities},
    sharing::Sharing,
    status::StackStatus,
    unknown_fields,
    values::quantity,
};
use crate::{
    k8s::{json::or_default, quantity::Quantity, schema::Schema},
    kueue::{
        framework::Framework,
        mapping::{LABEL, Mapping, QUALIFIED_NAME, SUBDOMAIN},
    },
};

pub const API_VERSION: &str = "queue-steward.io/v1alpha1";

/// What this cluster needs from Kueue. The spec of a DataScienceCluster is accepted as it is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(group = "queue-steward.io", version = "v1alpha1", kind = "DataScienceStack")]
#[kube(shortname = "dss", status = "StackStatus")]
#[kube(
    doc = "Keeps Kueue's configuration and queues in step with the cluster. There is one, named default."
)]
#[kube(
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].reason"}"#,
    printcolumn = r#"{"name":"Kueue-Operator","type":"string","jsonPath":".status.operators[?(@.name==\"kueue-operator\")].version"}"#,
    printcolumn = r#"{"name":"Accelerators","type":"string","priority":1,"jsonPath":".status.summary.accelerators"}"#,
    printcolumn = r#"{"name":"Teams","type":"string","priority":1,"jsonPath":".status.summary.teams"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
pub struct StackSpec {
    /// Kueue, and the components that need it. Other components are kept and ignored.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "is_default")]
    pub components: Components,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-preserve-unknown-fields" = true))]
pub struct Components {
    /// How Kueue is to be configured.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "is_default")]
    pub kueue: KueueComponent,
    /// Kubeflow Trainer: needs TrainJob and the JobSet operator.
    pub trainer: Option<Component>,
    /// Kubeflow Training Operator: needs PyTorchJob.
    pub trainingoperator: Option<Component>,
    /// KubeRay: needs RayJob and RayCluster.
    pub ray: Option<Component>,
    /// Notebooks: need StatefulSet and Pod.
    pub workbenches: Option<Component>,
    /// KServe: needs Deployment and Pod.
    pub kserve: Option<Component>,
    /// The Spark operator: needs SparkApplication.
    pub sparkoperator: Option<Component>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-preserve-unknown-fields" = true))]
pub struct Component {
    /// Managed states a need for the component's frameworks. Any other value disables nothing.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "is_default")]
    pub management_state: ManagementState,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ManagementState {
    Managed,
    Unmanaged,
    #[default]
    Removed,
}

// No field has a default in the schema: the rule below must see only what the user wrote.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.managementState) || !(has(self.frameworks) || has(self.dra) || has(self.autoCreateQueues) || has(self.minimumQuota) || has(self.adminGroups) || has(self.viewerGroups) || has(self.legacyConfig) || has(self.flavors) || has(self.capacity) || has(self.sharing) || has(self.priorities) || has(self.history))",
    "message": "managementState is required with these settings: Managed, Unmanaged or Removed",
}]))]
pub struct KueueComponent {
    /// Managed keeps the Kueue resource and the queues in step. Unmanaged creates what is missing and reports drift. Removed, the default, stops and leaves everything as it is.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "is_default")]
    pub management_state: ManagementState,
    /// Job frameworks to turn on or off, whatever is discovered.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "is_default")]
    pub frameworks: FrameworkChoices,
    /// How devices from Dynamic Resource Allocation are charged.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "is_default")]
    pub dra: Dra,
    /// Keep a ClusterQueue that fits the hardware, and a LocalQueue in each managed namespace. Off by default.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "is_default")]
    pub auto_create_queues: bool,
    /// The ClusterQueue's name; "default" if not set.
    #[schemars(length(max = 253), regex(pattern = SUBDOMAIN))]
    pub default_cluster_queue_name: Option<String>,
    /// The LocalQueues' name; "default" if not set. A LocalQueue named default also takes the workloads that name no queue.
    #[schemars(length(max = 253), regex(pattern = SUBDOMAIN))]
    pub default_local_queue_name: Option<String>,
    /// The least quota for a resource, for node pools that autoscale. It also covers a resource that no node has yet.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "is_default")]
    #[schemars(schema_with = "quantities")]
    pub minimum_quota: BTreeMap<String, Quantity>,
    /// How nodes are divided into ResourceFlavors. Needs autoCreateQueues.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "is_default")]
    pub flavors: Flavors,
    /// What counts as quota, besides the nodes' allocatable resources. Needs autoCreateQueues.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "is_default")]
    pub capacity: Capacity,
    /// Which team gets which share of the quota. Needs autoCreateQueues.
    pub sharing: Option<Sharing>,
    /// Priority classes, and preemption within a queue. Needs autoCreateQueues.
    pub priorities: Option<Priorities>,
    /// The record of who held what, which `queue-steward report` reads.
    pub history: Option<History>,
    /// Groups to bind to kueue-batch-admin-role. Groups that hold everybody are refused.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "is_default")]
    #[schemars(length(max = 64), inner(length(max = 256)))]
    pub admin_groups: Vec<String>,
    /// Groups that may read ClusterQueues, flavors and priority classes, and nothing of other namespaces. It may name system:authenticated.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "is_default")]
    #[schemars(length(max = 64), inner(length(max = 256)))]
    pub viewer_groups: Vec<String>,
    /// Carry over the settings of an earlier Kueue installation.
    pub legacy_config: Option<LegacyConfig>,
    /// What was meant to configure Kueue but is misspelt or misplaced, anywhere in the stack.
    #[serde(skip)]
    pub unknown_fields: Vec<UnknownField>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(self.enable) || !has(self.disable) || !self.enable.exists(f, f in self.disable)",
    "message": "a framework cannot be both enabled and disabled",
}]))]
pub struct FrameworkChoices {
    /// Turn these on where the cluster supports them, even if that suspends running jobs.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "is_default")]
    #[schemars(length(max = 32), extend("x-kubernetes-list-type" = "set"))]
    pub enable: Vec<Framework>,
    /// Keep these off. This wins over any component's need.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "is_default")]
    #[schemars(length(max = 32), extend("x-kubernetes-list-type" = "set"))]
    pub disable: Vec<Framework>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Dra {
    /// Auto, the default, maps every DeviceClass that nobody has mapped. Disabled maps no more, and keeps those that it has.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "is_default")]
    pub discovery: Discovery,
    /// Mappings in the Kueue resource's own shape, each with an optional fallbackName.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "is_default")]
    #[schemars(length(max = 16), extend(
        "x-kubernetes-list-type" = "map",
        "x-kubernetes-list-map-keys" = ["name"],
        "x-kubernetes-validations" = [{
            "rule": "self.all(a, a.deviceClassNames.all(c, self.exists_one(b, c in b.deviceClassNames)))",
            "message": "a DeviceClass cannot be in two mappings",
        }, {
            "rule": "self.all(a, !has(a.fallbackName) || !self.exists(b, b.name == a.fallbackName && has(b.sources) && size(b.sources) > 0))",
            "message": "a fallbackName cannot be the name of a mapping with a counter: its quota is in another unit",
        }],
    ))]
    pub device_class_mappings: Vec<RequestedMapping>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Discovery {
    #[default]
    Auto,
    Disabled,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RequestedMapping {
    #[serde(flatten)]
    pub mapping: Mapping,
    /// Where counters are unsupported, count whole devices under this name. Without it the mapping is withheld there.
    #[schemars(length(max = 253), regex(pattern = QUALIFIED_NAME))]
    pub fallback_name: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct History {
    /// How long records are kept; 400 if not set. With 0 nothing is recorded, and nothing is deleted.
    #[schemars(range(min = 0, max = 3660), with = "Option<i32>")]
    pub keep_days: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LegacyConfig {
    /// The namespace of the ConfigMap kueue-manager-config.
    #[schemars(length(max = 63), regex(pattern = LABEL))]
    pub namespace: String,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

fn quantities(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
    json_schema!({"type": "object", "maxProperties": 64, "additionalProperties": quantity(generator)})
}

impl KueueComponent {
    pub fn loss_delay(&self) -> Duration {
        // With these settings a reboot would otherwise move quota, and could set off preemption.
        let needs_one = self.sharing.is_some() || self.capacity.subtracts_unavailable();
        let default = Duration::from_secs(if needs_one { 600 } else { 0 });
        self.capacity.loss_delay.map_or(default, |delay| delay.0)
    }

    /// Nothing where the stack leaves it to us.
    pub(crate) fn keep_days(&self) -> Option<u32> {
        self.history.as_ref()?.keep_days
    }

    pub fn cluster_queue_name(&self) -> &str {
        self.default_cluster_queue_name.as_deref().unwrap_or("default")
    }

    pub fn local_queue_name(&self) -> &str {
        self.default_local_queue_name.as_deref().unwrap_or("default")
    }
}

pub fn crd() -> CustomResourceDefinition {
    let mut crd = DataScienceStack::crd();
    let schemas = crd.spec.versions.iter_mut().filter_map(|version| version.schema.as_mut());
    for root in schemas.filter_map(|schema| schema.open_api_v3_schema.as_mut()) {
        unknown_fields::preserve(root);
        drop_null_choices(root);
        if let Some(spec) = root.properties.as_mut().and_then(|fields| fields.get_mut("spec")) {
            allow_emptying(spec);
        }
        root.x_kubernetes_validations = Some(vec![ValidationRule {
            rule: format!("self.metadata.name == '{STACK_NAME}'"),
            message: Some(format!("the DataScienceStack must be named {STACK_NAME}")),
            ..ValidationRule::default()
        }]);
    }
    crd
}

/// An optional enum is generated with a choice of null, which many readers of a CRD refuse.
fn drop_null_choices(schema: &mut JSONSchemaProps) {
    if let Some(choices) = &mut schema.enum_ {
        choices.retain(|choice| !choice.0.is_null());
    }
    if let Some(JSONSchemaPropsOrArray::Schema(item)) = &mut schema.items {
        drop_null_choices(item);
    }
    schema.properties.iter_mut().flatten().for_each(|(_, field)| drop_null_choices(field));
}

/// Lets a block, and each optional one within it, be null. YAML's bare `key:` is a null, and
/// server-side apply makes one of a block whose last field it has removed.
fn allow_emptying(block: &mut JSONSchemaProps) {
    block.nullable = Some(true);
    match &mut block.items {
        Some(JSONSchemaPropsOrArray::Schema(item)) => allow_emptying_within(item),
        _ => allow_emptying_within(block),
    }
}

fn allow_emptying_within(shape: &mut JSONSchemaProps) {
    let required = shape.required.as_deref().unwrap_or_default();
    for (name, field) in shape.properties.iter_mut().flatten() {
        if matches!(field.type_.as_deref(), Some("object" | "array")) && !required.contains(name) {
            allow_emptying(field);
        }
    }
}

pub(crate) fn unknown_fields(stack: &Value) -> Vec<UnknownField> {
    static SCHEMA: LazyLock<Value> = LazyLock::new(|| {
        let mut crd = serde_json::json!(DataScienceStack::crd());
        crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"].take()
    });
    unknown_fields::find(&SCHEMA, stack)
}

/// Refuses what the API server would refuse of a stack that has not been through it, and its
/// unknown fields. Those of a stored stack are left to the plan, so that a dump can still be read.
pub fn validate(stack: &Value) -> Result<(), String> {
    let unknown: Vec<_> = unknown_fields(stack).iter().map(ToString::to_string).collect();
    if !unknown.is_empty() && stack["metadata"]["uid"].is_null() {
        return Err(unknown.join("; "));
    }
    let crd = serde_json::to_value(crd()).map_err(|error| error.to_string())?;
    let root = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
    let spec = &root["properties"]["spec"];
    let schema = Schema::deserialize(spec).map_err(|error| error.to_string())?;
    schema.check("spec", &stack["spec"])?;
    let name = stack["metadata"]["name"].as_str().unwrap_or_default();
    let checked =
        serde_json::json!({"metadata": {"name": name}, "spec": without_nulls(&stack["spec"])});
    kube_cel::Validator::new().validate(root, &checked, None).map_err(|errors| {
        let problems = errors.into_vec().into_iter().map(|error| match error.field_path.as_str() {
            "" => format!("metadata.name: {}", error.message),
            path => format!("{path}: {}", error.message),
        });
        problems.collect::<Vec<_>>().join("; ")
    })
}

fn without_nulls(value: &Value) -> Value {
    match value {
        Value::Object(fields) => {
            let set = fields.iter().filter(|(_, value)| !value.is_null());
            set.map(|(field, value)| (field.clone(), without_nulls(value))).collect()
        }
        Value::Array(items) => items.iter().map(without_nulls).collect(),
        other => other.clone(),
    }
}
