//! What we keep of a ResourceSlice.

use std::{collections::BTreeMap, sync::Mutex};

use internment::ArcIntern;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{
    k8s::{
        json::parse_object,
        meta::{Name, Resource},
        quantity::Quantity,
    },
    store::Fact,
};

#[derive(Debug, PartialEq)]
pub struct Slice {
    pub driver: Name,
    pub pool: Pool,
    pub node: Option<Name>,
    pub devices: Box<[Device]>,
    pub counter_sets: Box<[ArcIntern<CounterSet>]>,
    pub(super) selections: Selections,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pool {
    pub name: Name,
    #[serde(default)]
    pub generation: i64,
    pub resource_slice_count: usize,
}

#[derive(Debug, Default, PartialEq)]
pub struct Device {
    pub name: Name,
    /// Where the slice leaves the node to each device.
    pub node: Option<Name>,
    /// Any number of claims may hold it at once.
    pub shareable: bool,
    pub properties: Box<[ArcIntern<Property>]>,
    pub consumes: Box<[ArcIntern<CounterSet>]>,
}

/// An attribute or a capacity.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Property {
    /// `domain/name`, or only `name` in the driver's own domain.
    pub name: Name,
    pub value: PropertyValue,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub enum PropertyValue {
    Int(i64),
    Bool(bool),
    Text(Box<str>),
    Version(Box<str>),
    Capacity(Box<str>),
}

/// What a pool has of some counters, or what a device draws from them.
#[derive(Debug, PartialEq, Eq, Hash, Deserialize)]
pub struct CounterSet {
    #[serde(alias = "counterSet")]
    pub name: String,
    #[serde(default)]
    counters: BTreeMap<String, Amount>,
}

#[derive(Debug, PartialEq, Eq, Hash, Deserialize)]
struct Amount {
    value: Quantity,
}

impl CounterSet {
    pub fn amount(&self, counter: &str) -> Option<Quantity> {
        self.counters.get(counter).map(|amount| amount.value)
    }
}

impl Device {
    /// The counter sets from which it draws `counter`.
    pub fn draws<'a>(&'a self, counter: &str) -> impl Iterator<Item = &'a str> {
        let sets = self.consumes.iter().filter(move |set| set.amount(counter).is_some());
        sets.map(|set| set.name.as_str())
    }
}

impl Fact for Slice {
    fn read(json: &RawValue) -> Result<Self, String> {
        #[derive(Default, Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Spec {
            driver: Name,
            pool: Pool,
            node_name: Option<Name>,
            devices: Option<Vec<PublishedDevice>>,
            shared_counters: Option<Box<[ArcIntern<CounterSet>]>>,
        }
        let Resource::<Spec> { spec, .. } = parse_object(json)?;
        Ok(Self {
            driver: spec.driver,
            pool: spec.pool,
            node: spec.node_name,
            devices: spec.devices.into_iter().flatten().map(Device::from).collect(),
            counter_sets: spec.shared_counters.unwrap_or_default(),
            selections: Selections::default(),
        })
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PublishedDevice {
    name: Name,
    node_name: Option<Name>,
    allow_multiple_allocations: Option<bool>,
    attributes: Option<BTreeMap<Name, Attribute>>,
    capacity: Option<BTreeMap<Name, Amount>>,
    consumes_counters: Option<Box<[ArcIntern<CounterSet>]>>,
}

#[derive(Deserialize)]
struct Attribute {
    int: Option<i64>,
    bool: Option<bool>,
    string: Option<Box<str>>,
    version: Option<Box<str>>,
}

impl From<PublishedDevice> for Device {
    fn from(device: PublishedDevice) -> Self {
        let (attributes, capacity) =
            (device.attributes.unwrap_or_default(), device.capacity.unwrap_or_default());
        // A list that grew and was then shrunk would keep a gap behind it, for each of thousands of devices.
        let mut properties = Vec::with_capacity(attributes.len() + capacity.len());
        let attributes = attributes.into_iter().filter_map(|(name, attribute)| {
            let Attribute { int, bool, string, version } = attribute;
            let value = (int.map(PropertyValue::Int))
                .or(bool.map(PropertyValue::Bool))
                .or(string.map(PropertyValue::Text))
                .or(version.map(PropertyValue::Version))?;
            Some(Property { name, value })
        });
        let capacity = capacity.into_iter().map(|(name, amount)| Property {
            name,
            value: PropertyValue::Capacity(amount.value.to_string().into()),
        });
        properties.extend(attributes.chain(capacity).map(ArcIntern::new));
        Self {
            name: device.name,
            node: device.node_name,
            shareable: device.allow_multiple_allocations.unwrap_or(false),
            properties: properties.into(),
            consumes: device.consumes_counters.unwrap_or_default(),
        }
    }
}

/// Which devices of a slice a selector picks, or why that is unknown.
pub type Selection = ArcIntern<Result<Box<[bool]>, String>>;

#[derive(Debug, Default)]
pub(super) struct Selections(pub Mutex<Vec<(Name, Selection)>>);

impl PartialEq for Selections {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}
