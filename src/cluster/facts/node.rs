//! What we keep of a node.

use std::collections::BTreeMap;

use internment::ArcIntern;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{
    cluster::table::Fact,
    k8s::{
        json::parse_object,
        meta::{Name, Resource},
        quantity::Quantity,
        taint::Taint,
    },
};

/// Nothing that a heartbeat, a cordon or a change of readiness touches.
#[derive(Debug, PartialEq)]
pub struct Node {
    /// Closed to workloads by a taint, as control plane or infra.
    pub reserved: bool,
    pub allocatable: Box<[(Name, Quantity)]>,
    pub taint_keys: Box<[Name]>,
    pub(crate) taints: Box<[ArcIntern<Taint>]>,
}

impl Fact for Node {
    fn read(json: &RawValue) -> Result<Self, String> {
        #[derive(Default, Deserialize)]
        struct Spec {
            taints: Option<Vec<Taint>>,
        }
        #[derive(Default, Deserialize)]
        struct Status {
            allocatable: Option<BTreeMap<Name, Quantity>>,
        }
        let Resource::<Spec, Status> { spec, status, .. } = parse_object(json)?;
        let mut taints = spec.taints.unwrap_or_default();
        taints.retain(|taint| !taint.key.starts_with("node.kubernetes.io/"));
        let reserves = |taint: &Taint| {
            let role = taint.key.strip_prefix("node-role.kubernetes.io/");
            taint.repels() && matches!(role, Some("control-plane" | "master" | "infra"))
        };
        let reserved = taints.iter().any(reserves);
        Ok(Self {
            reserved,
            allocatable: status.allocatable.into_iter().flatten().collect(),
            taint_keys: taints.iter().map(|taint| Name::from_ref(taint.key.as_str())).collect(),
            taints: taints.into_iter().map(ArcIntern::new).collect(),
        })
    }
}
