//! What we keep of a DeviceClass.

use serde_json::value::RawValue;

use crate::{
    cluster::selector::Selector,
    k8s::{dra, json::parse_object},
    store::Fact,
};

#[derive(Debug, PartialEq)]
pub struct DeviceClass {
    /// A device must satisfy them all.
    pub selectors: Vec<Selector>,
    pub extended_resource_name: Option<String>,
}

impl Fact for DeviceClass {
    fn read(json: &RawValue) -> Result<Self, String> {
        let dra::DeviceClass { spec, .. } = parse_object(json)?;
        // A selector of a newer kind becomes one that cannot be evaluated.
        let texts =
            spec.selectors.into_iter().flatten().map(|selector| selector.cel.unwrap_or_default());
        Ok(Self {
            selectors: texts.map(|cel| Selector::new(&cel.expression)).collect(),
            extended_resource_name: spec.extended_resource_name.filter(|name| !name.is_empty()),
        })
    }
}
