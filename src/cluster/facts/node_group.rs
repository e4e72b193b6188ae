//! What we keep of the objects from which autoscalers make nodes.

use k8s_openapi::api::core::v1::NodeSelectorRequirement;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{
    api::names::KARPENTER_POOL_LABEL,
    k8s::{
        json::{or_default, parse_object},
        meta::{Amounts, Key, Labels, Meta, Name, Resource, Unread, WithSpec},
        names::{is_label_value, is_qualified_name},
        quantity::Quantity,
        taint::Taint,
    },
    store::Fact,
};

const OPENSHIFT: &str = "machine.openshift.io";
const CLUSTER_API: &str = "cluster.x-k8s.io";
pub const DECLARED_CAPACITY: &str = "capacity.cluster-autoscaler.kubernetes.io";
/// What the cluster autoscaler takes a GPU of no stated type for.
const USUAL_GPU: &str = "nvidia.com/gpu";

/// What a node says of the object that made it.
#[derive(Debug, PartialEq)]
pub struct NodeOwner {
    /// Its OpenShift Machine.
    pub machine: Option<Key>,
    /// The name of its Cluster API MachineSet.
    pub machine_set: Option<Name>,
    /// The namespace and name of its Cluster API Cluster.
    pub cluster_namespace: Option<Name>,
    pub cluster: Option<Name>,
    pub node_pool: Option<Name>,
}

impl NodeOwner {
    pub(super) fn of(node: &Meta) -> Option<Self> {
        let machine = node.annotation("machine.openshift.io/machine");
        let is_of_a_set = node.annotation("cluster.x-k8s.io/owner-kind") == Some("MachineSet");
        let named = |key| node.annotation(key).map(Name::from_ref);
        let owner = Self {
            machine: machine
                .and_then(|path| path.split_once('/'))
                .map(|(ns, name)| Key::new(ns, name)),
            machine_set: named("cluster.x-k8s.io/owner-name").filter(|_| is_of_a_set),
            cluster_namespace: named("cluster.x-k8s.io/cluster-namespace"),
            cluster: named("cluster.x-k8s.io/cluster-name"),
            node_pool: node.label(KARPENTER_POOL_LABEL).map(Name::from_ref),
        };
        let names = [&owner.machine_set, &owner.cluster, &owner.node_pool];
        (owner.machine.is_some() || names.iter().any(|name| name.is_some())).then_some(owner)
    }
}

/// An OpenShift Machine.
#[derive(Debug, PartialEq)]
pub struct Machine {
    pub(crate) machine_set: Option<Name>,
}

impl Fact for Machine {
    fn read(json: &RawValue) -> Result<Self, String> {
        let Resource::<Unread> { metadata, .. } = parse_object(json)?;
        let set = metadata.label("machine.openshift.io/cluster-api-machineset");
        Ok(Self { machine_set: set.map(Name::from_ref) })
    }
}

/// How far a group of nodes may grow.
#[derive(Debug, PartialEq)]
pub(crate) enum Bound {
    /// It does not autoscale.
    Fixed,
    Nodes {
        least: i64,
        most: i64,
    },
    /// The annotation of this key is missing or no number.
    Unstated(String),
    /// Karpenter's limits. A resource without one is unbounded.
    Totals(Amounts),
}

/// What a new node of a group is declared to be.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Template {
    pub capacity: Amounts,
    pub labels: Labels,
    pub taints: Vec<Taint>,
}

impl Template {
    /// Annotations are free text, and a flavor with an invalid label or taint would be refused.
    fn without_invalid(mut self) -> Self {
        self.capacity.retain(|name, amount| amount.is_positive() && is_qualified_name(name));
        self.labels.retain(|key, value| is_qualified_name(key) && is_label_value(value));
        self.taints.retain(|taint| is_qualified_name(&taint.key) && is_label_value(&taint.value));
        self.taints.retain(|taint| taint.repels() && !taint.is_temporary());
        self
    }
}

/// A MachineSet of OpenShift or Cluster API, or a MachineDeployment.
#[derive(Debug, PartialEq)]
pub struct MachineGroup {
    pub(crate) bound: Bound,
    pub(crate) template: Template,
    /// The MachineDeployment that owns a MachineSet.
    pub(crate) deployment: Option<String>,
    /// Its Cluster API Cluster.
    pub(crate) cluster: Option<String>,
    pub(crate) has_ready_nodes: bool,
}

impl Fact for MachineGroup {
    fn read(json: &RawValue) -> Result<Self, String> {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Spec {
            cluster_name: Option<String>,
            template: WithSpec<MachineSpec>,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct MachineSpec {
            #[serde(deserialize_with = "or_default")]
            metadata: Meta,
            #[serde(deserialize_with = "or_default")]
            taints: Vec<Taint>,
        }
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Status {
            ready_replicas: Option<i64>,
        }
        let Resource::<Spec, Status> { metadata, spec, status } = parse_object(json)?;
        let MachineSpec { metadata: Meta { mut labels, .. }, mut taints } = spec.template.spec;
        let listed = |name: &str| {
            let text = metadata.annotation(&format!("{DECLARED_CAPACITY}/{name}"));
            text.unwrap_or_default().split(',').map(str::trim)
        };
        let pairs = listed("labels").filter_map(|pair| pair.split_once('='));
        labels.extend(pairs.map(|(key, value)| (key.to_owned(), value.to_owned())));
        taints.extend(listed("taints").filter_map(|text| {
            let (pair, effect) = text.split_once(':')?;
            let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
            Some(Taint { key: key.into(), value: value.into(), effect: effect.into() })
        }));
        let owner = metadata.owner().filter(|owner| owner.kind == "MachineDeployment");
        Ok(Self {
            bound: bound(&metadata),
            template: Template { capacity: capacity(&metadata), labels, taints }.without_invalid(),
            deployment: owner.map(|owner| owner.name.clone()),
            cluster: spec.cluster_name,
            has_ready_nodes: status.ready_replicas > Some(0),
        })
    }
}

fn bound(metadata: &Meta) -> Bound {
    for domain in [OPENSHIFT, CLUSTER_API] {
        let key = |end| format!("{domain}/cluster-api-autoscaler-node-group-{end}-size");
        let [least, most] = ["min", "max"].map(|end| metadata.annotation(&key(end)));
        let number = |text: Option<&str>| text?.parse::<u32>().ok().map(i64::from);
        match number(most) {
            Some(most) => return Bound::Nodes { least: number(least).unwrap_or(0), most },
            None if least.or(most).is_some() => return Bound::Unstated(key("max")),
            None => {}
        }
    }
    Bound::Fixed
}

fn capacity(metadata: &Meta) -> Amounts {
    let text = |domain: &str, name: &str| metadata.annotation(&format!("{domain}/{name}"));
    let declared = |name| text(DECLARED_CAPACITY, name)?.parse::<Quantity>().ok();
    let openshift = |name| text(OPENSHIFT, name)?.parse::<Quantity>().ok();
    let amounts = [
        ("cpu", declared("cpu").or(openshift("vCPU"))),
        ("memory", declared("memory").or(openshift("memoryMb").map(|mib| mib.times(1 << 20)))),
        ("ephemeral-storage", declared("ephemeral-disk")),
        (
            text(DECLARED_CAPACITY, "gpu-type").unwrap_or(USUAL_GPU),
            declared("gpu-count").or(openshift("GPU")),
        ),
    ];
    amounts.into_iter().filter_map(|(name, amount)| Some((name.to_owned(), amount?))).collect()
}

/// Karpenter's.
#[derive(Debug, PartialEq)]
pub struct NodePool {
    pub(crate) bound: Bound,
    pub(crate) template: Template,
    /// The keys of the taints that its nodes have only until they have started.
    pub(crate) startup_taints: Vec<String>,
}

impl Fact for NodePool {
    fn read(json: &RawValue) -> Result<Self, String> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Spec {
            #[serde(deserialize_with = "or_default")]
            limits: Amounts,
            replicas: Option<i64>,
            template: Resource<ClaimSpec>,
        }
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct ClaimSpec {
            #[serde(deserialize_with = "or_default")]
            startup_taints: Vec<Taint>,
            #[serde(deserialize_with = "or_default")]
            requirements: Vec<NodeSelectorRequirement>,
            #[serde(deserialize_with = "or_default")]
            taints: Vec<Taint>,
        }
        let Resource::<Spec> { metadata, spec, .. } = parse_object(json)?;
        let Resource { metadata: Meta { mut labels, .. }, spec: claim, .. } = spec.template;
        labels.insert(KARPENTER_POOL_LABEL.to_owned(), metadata.name);
        for rule in claim.requirements {
            if let ("In", Some([only])) = (rule.operator.as_str(), rule.values.as_deref()) {
                labels.insert(rule.key, only.clone());
            }
        }
        Ok(Self {
            startup_taints: claim.startup_taints.into_iter().map(|taint| taint.key).collect(),
            // A NodePool with `replicas` keeps that many nodes, whatever is pending.
            bound: if spec.replicas.is_some() { Bound::Fixed } else { Bound::Totals(spec.limits) },
            template: Template { capacity: Amounts::new(), labels, taints: claim.taints }
                .without_invalid(),
        })
    }
}
