//! What we keep of a DeviceClass.

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{
    cluster::{selector::Selector, table::Fact},
    k8s::{json::parse_object, meta::Resource},
    kueue::mapping::Cel,
};

#[derive(Debug, PartialEq)]
pub struct DeviceClass {
    /// A device must satisfy them all.
    pub selectors: Vec<Selector>,
    pub extended_resource_name: Option<String>,
}

impl Fact for DeviceClass {
    fn read(json: &RawValue) -> Result<Self, String> {
        #[derive(Default, Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Spec {
            selectors: Option<Vec<CelSelector>>,
            extended_resource_name: Option<String>,
        }
        #[derive(Deserialize)]
        struct CelSelector {
            cel: Option<Cel>,
        }
        let Resource::<Spec> { spec, .. } = parse_object(json)?;
        // A selector of a newer kind becomes one that cannot be evaluated.
        let texts = spec.selectors.into_iter().flatten().map(|selector| selector.cel);
        let selector =
            |cel: Option<Cel>| Selector::new(&cel.map(|cel| cel.expression).unwrap_or_default());
        Ok(Self {
            selectors: texts.map(selector).collect(),
            extended_resource_name: spec.extended_resource_name.filter(|name| !name.is_empty()),
        })
    }
}
