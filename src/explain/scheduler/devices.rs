//! DRA devices on nodes, under the names by which Kueue charges them.

use std::collections::{BTreeSet, HashMap};

use crate::{
    cluster::slices::Slice,
    explain::snapshot::Snapshot,
    k8s::{dra::AllocatedDevice, quantity::Quantity},
    kueue::mapping::Mapping,
    quota::{accelerator::Vendor, inventory::Inventory},
};

/// An amount of one resource on one node.
pub struct OnNode<'a> {
    pub node: &'a str,
    pub resource: &'a str,
    pub amount: Quantity,
}

#[derive(Default)]
pub struct Devices<'a> {
    pub supply: Vec<OnNode<'a>>,
    /// By namespace and pod: what its claims were given.
    pub claimed: HashMap<(&'a str, &'a str), Vec<OnNode<'a>>>,
    /// Every resource that devices stand behind.
    pub resources: BTreeSet<&'a str>,
    /// Those of which there may be more than was counted, or some on no one node.
    pub uncounted: BTreeSet<&'a str>,
    pub accelerators: BTreeSet<&'a str>,
    /// By extended resource: the name of its class's mapping.
    mapped_names: HashMap<&'a str, &'a str>,
}

impl<'a> Devices<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let mut devices = Self::default();
        let mapped = snapshot.mappings().iter();
        let mut mappings: Vec<_> = mapped.map(|it| (it.name.as_str(), it.clone())).collect();
        for (class, definition) in snapshot.device_classes.within("") {
            let Some(resource) = definition.spec.extended_resource_name.as_deref() else {
                continue;
            };
            match mappings.iter().find(|(_, mapping)| mapping.has_class(class)) {
                Some(&(name, _)) => drop(devices.mapped_names.insert(resource, name)),
                None => {
                    mappings.push((resource, Mapping::whole_devices(resource, &[class.into()])))
                }
            }
        }
        let inventory = Inventory::take(&snapshot.hardware);
        for &(resource, ref mapping) in &mappings {
            let supply = inventory.supply(mapping);
            devices.resources.insert(resource);
            devices.accelerators.extend(supply.vendor.map(|_| resource));
            let unseen = mapping.device_class_names.iter().any(|it| inventory.survey(it).is_none());
            if unseen || supply.provisional || supply.by_node.contains_key(&None) {
                devices.uncounted.insert(resource);
            }
            let on_nodes = supply.by_node.into_iter();
            devices.supply.extend(on_nodes.filter_map(|(node, amount)| {
                Some(OnNode { node: node?.as_str(), resource, amount })
            }));
        }
        devices.count_claims(snapshot, &mappings);
        devices
    }

    fn count_claims(&mut self, snapshot: &'a Snapshot, mappings: &[(&'a str, Mapping)]) {
        let mut pools: HashMap<(&str, &str), Vec<&Slice>> = HashMap::new();
        for slice in snapshot.hardware.slices.facts() {
            pools.entry((&slice.driver, &slice.pool.name)).or_default().push(slice);
        }
        let locate = |class: &str, given: &AllocatedDevice| {
            let &(resource, ref mapping) = mappings.iter().find(|(_, it)| it.has_class(class))?;
            let mut slices = pools.get(&(given.driver.as_str(), given.pool.as_str()))?.iter();
            let (slice, device) = slices.find_map(|&slice| {
                Some((slice, slice.devices.iter().find(|it| it.name == given.device)?))
            })?;
            let amount = match mapping.counter() {
                Some(counter) => {
                    device.consumes.iter().filter_map(|it| it.amount(&counter.name)).sum()
                }
                None => Quantity::units(1),
            };
            let node = slice.node.as_ref().or(device.node.as_ref())?;
            Some(OnNode { node: node.as_str(), resource, amount })
        };
        for namespace in snapshot.device_claims.namespaces() {
            for (_, claim) in snapshot.device_claims.within(namespace) {
                let held = claim.devices.iter().filter_map(|(class, given)| locate(class, given));
                let pod = claim.pod.as_deref().unwrap_or_default();
                self.claimed.entry((namespace, pod)).or_default().extend(held);
            }
        }
    }

    /// The name under which a node's or a pod's resource is counted.
    pub fn name_of<'n>(&self, resource: &'n str) -> &'n str
    where
        'a: 'n,
    {
        self.mapped_names.get(resource).copied().unwrap_or(resource)
    }

    pub fn is_accelerator(&self, resource: &str) -> bool {
        self.accelerators.contains(resource) || Vendor::of_name(resource).is_some()
    }
}
