//! What we keep of a node.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{
    facts::{Name, Object, Skip},
    files::parse_object,
    table::Fact,
};
use crate::api::quantity::Quantity;

/// Nothing that a heartbeat, a cordon or a change of readiness touches.
#[derive(Debug, PartialEq)]
pub struct Node {
    /// Tainted `NoSchedule` as control plane or infra.
    pub reserved: bool,
    pub allocatable: Box<[(Name, Quantity)]>,
    pub taint_keys: Box<[Name]>,
}

impl Fact for Node {
    fn read(json: &RawValue) -> Result<Self, String> {
        #[derive(Default, Deserialize)]
        struct Spec {
            taints: Option<Vec<Taint>>,
        }
        #[derive(Deserialize)]
        struct Taint {
            key: String,
            effect: String,
        }
        #[derive(Default, Deserialize)]
        struct Status {
            allocatable: Option<BTreeMap<Name, Quantity>>,
        }
        let Object::<Skip, Spec, Status> { spec, status, .. } = parse_object(json)?;
        let taints = spec.taints.unwrap_or_default();
        let reserves = |taint: &Taint| {
            let role = taint.key.strip_prefix("node-role.kubernetes.io/");
            taint.effect == "NoSchedule"
                && matches!(role, Some("control-plane" | "master" | "infra"))
        };
        let reserved = taints.iter().any(reserves);
        let keys = taints.into_iter().map(|taint| taint.key);
        Ok(Self {
            reserved,
            allocatable: status.allocatable.into_iter().flatten().collect(),
            taint_keys: keys
                .filter(|key| !key.starts_with("node.kubernetes.io/"))
                .map(Name::new)
                .collect(),
        })
    }
}
