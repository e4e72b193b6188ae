//! Which devices exist, and which of them each class selects.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashMapExt, HashSet, HashSetExt};

use super::accelerator::{VENDORS, Vendor};
use crate::{
    cluster::{
        Cluster,
        facts::device_class::DeviceClass,
        selector::Selector,
        slices::{Device, Slice},
    },
    k8s::{meta::Name, quantity::Quantity},
    kueue::mapping::{Counter, Mapping},
};

/// Kueue charges a claim one whole device even if it shares it. A shared device counts as this many, so
/// that its quota never runs out.
pub const CLAIMS_PER_SHARED_DEVICE: i64 = 1_000_000;

#[derive(Debug)]
pub struct Inventory<'a> {
    /// The slices of each pool's highest generation, each with the number of its pool.
    slices: Vec<(usize, &'a Slice)>,
    pools: Vec<Pool>,
    surveys: BTreeMap<&'a str, Survey<'a>>,
}

/// A pool at its highest generation.
#[derive(Debug)]
struct Pool {
    generation: i64,
    slices: usize,
}

/// A device, by its slice's position in the inventory and its own in that slice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Pick {
    slice: u32,
    device: u32,
}

/// What one class selects.
#[derive(Debug)]
pub struct Survey<'a> {
    pub class: &'a DeviceClass,
    picks: Vec<Pick>,
    pub drivers: BTreeSet<&'a Name>,
    /// A pool that it may select from is incomplete.
    pub incomplete: bool,
    /// Why there may be more devices than were counted.
    pub unknown: Option<String>,
    pub vendor: Option<&'static Vendor>,
}

/// What a mapping's devices come to.
#[derive(Debug, Default)]
pub struct Supply<'a> {
    /// `None` holds the devices that belong to no one node.
    pub by_node: HashMap<Option<&'a Name>, Quantity>,
    /// There may be more.
    pub provisional: bool,
    pub unknown: Option<String>,
    pub vendor: Option<&'static Vendor>,
}

impl<'a> Inventory<'a> {
    pub fn take(cluster: &'a Cluster) -> Self {
        let all: Vec<&Slice> = cluster.slices.facts().collect();
        let mut numbers: HashMap<(&Name, &Name), usize> = HashMap::with_capacity(all.len());
        let (mut pools, mut slices) = (Vec::<Pool>::new(), Vec::with_capacity(all.len()));
        for slice in all {
            let number = *numbers.entry((&slice.driver, &slice.pool.name)).or_insert(pools.len());
            let first = Pool { generation: slice.pool.generation, slices: 1 };
            match pools.get_mut(number) {
                None => pools.push(first),
                Some(pool) if pool.generation < first.generation => *pool = first,
                Some(pool) => pool.slices += usize::from(pool.generation == first.generation),
            }
            slices.push((number, slice));
        }
        slices.retain(|(number, slice)| slice.pool.generation == pools[*number].generation);
        let unsettled_drivers: BTreeSet<&Name> = (slices.iter())
            .filter(|(number, slice)| slice.pool.resource_slice_count != pools[*number].slices)
            .map(|(_, slice)| &slice.driver)
            .collect();
        let survey = |name, class| {
            let mut survey = Survey::of(name, class, &slices, &unsettled_drivers);
            if !cluster.slices.is_known() {
                survey.unknown = Some("ResourceSlices cannot be read".to_owned());
            }
            (name, survey)
        };
        let classes = cluster.device_classes.iter();
        Self {
            surveys: classes.map(|(key, class)| survey(key.name.as_str(), &class.fact)).collect(),
            slices,
            pools,
        }
    }

    pub fn survey(&self, class: &str) -> Option<&Survey<'a>> {
        self.surveys.get(class)
    }

    pub fn classes(&self) -> impl Iterator<Item = (&'a str, &Survey<'a>)> {
        self.surveys.iter().map(|(name, survey)| (*name, survey))
    }

    pub fn devices<'s>(&'s self, survey: &'s Survey<'a>) -> impl Iterator<Item = &'a Device> + 's {
        survey
            .picks
            .iter()
            .map(|&Pick { slice, device }| &self.slices[slice as usize].1.devices[device as usize])
    }

    pub fn vendor(&self, mapping: &Mapping) -> Option<&'static Vendor> {
        let classes = || mapping.device_class_names.iter();
        Vendor::of_name(&mapping.name)
            .or_else(|| classes().filter_map(|class| self.survey(class)?.vendor).min())
            .or_else(|| classes().filter_map(|class| Vendor::of_name(class)).min())
            .or_else(|| Vendor::of_driver(&mapping.counter()?.driver))
    }

    pub fn supply(&self, mapping: &Mapping) -> Supply<'a> {
        let surveys = || mapping.device_class_names.iter().filter_map(|class| self.survey(class));
        let mut picks = surveys().map(|survey| &survey.picks[..]).collect::<Vec<_>>().concat();
        if surveys().count() > 1 {
            picks.sort_unstable();
            picks.dedup();
        }
        let mut supply = Supply {
            by_node: HashMap::with_capacity(picks.len().min(self.slices.len())),
            provisional: surveys().any(|survey| survey.incomplete),
            unknown: surveys().find_map(|survey| survey.unknown.clone()),
            vendor: self.vendor(mapping),
        };
        match mapping.counter() {
            Some(counter) => self.add_counters(counter, &picks, &mut supply),
            None => self.add_devices(&picks, &mut supply),
        }
        supply.provisional |= supply.unknown.is_some();
        supply
    }

    fn add_devices(&self, picks: &[Pick], supply: &mut Supply<'a>) {
        let mut counted = HashSet::new();
        for run in picks.chunk_by(|a, b| a.slice == b.slice) {
            let (pool, slice) = self.slices[run[0].slice as usize];
            // The API server keeps names unique within a slice, but not across a pool.
            let alone = self.pools[pool].slices == 1;
            let devices = run.iter().map(|pick| &slice.devices[pick.device as usize]);
            let devices = devices.filter(|&device| alone || counted.insert((pool, &device.name)));
            let claims =
                |device: &Device| if device.shareable { CLAIMS_PER_SHARED_DEVICE } else { 1 };
            match &slice.node {
                Some(node) => {
                    *supply.by_node.entry(Some(node)).or_default() +=
                        Quantity::units(devices.map(claims).sum());
                }
                None => devices
                    .for_each(|device| supply.add(slice, device, Quantity::units(claims(device)))),
            }
        }
    }

    /// Partitions overlap, so what counts is each counter set that they draw on, once.
    fn add_counters(&self, counter: &Counter, picks: &[Pick], supply: &mut Supply<'a>) {
        let sets = self.slices.iter().flat_map(|(pool, slice)| {
            slice.counter_sets.iter().filter_map(move |set| {
                Some(((*pool, set.name.as_str()), set.amount(&counter.name)?))
            })
        });
        let mut uncounted: HashMap<(usize, &str), Quantity> = sets.collect();
        let selector = Selector::new(counter.selector());
        let picks = picks
            .iter()
            .map(|&Pick { slice, device }| (self.slices[slice as usize], device as usize));
        for ((pool, slice), index) in
            picks.filter(|((_, slice), _)| *slice.driver == counter.driver)
        {
            let device = &slice.devices[index];
            match selector.select(slice).as_ref() {
                Ok(picked) if picked[index] => {
                    for amount in
                        device.draws(&counter.name).filter_map(|set| uncounted.remove(&(pool, set)))
                    {
                        supply.add(slice, device, amount);
                    }
                }
                Ok(_) => {}
                Err(cause) => supply.unknown = Some(unevaluated(cause)),
            }
        }
    }
}

impl<'a> Supply<'a> {
    fn add(&mut self, slice: &'a Slice, device: &'a Device, amount: Quantity) {
        *self.by_node.entry(slice.node.as_ref().or(device.node.as_ref())).or_default() += amount;
    }
}

impl<'a> Survey<'a> {
    fn of(
        name: &str,
        class: &'a DeviceClass,
        slices: &[(usize, &'a Slice)],
        unsettled_drivers: &BTreeSet<&Name>,
    ) -> Self {
        let mut survey = Self {
            class,
            picks: Vec::new(),
            drivers: BTreeSet::new(),
            incomplete: false,
            unknown: None,
            vendor: None,
        };
        let (mut picked, mut last_driver) = (Vec::new(), None);
        for (number, (_, slice)) in slices.iter().enumerate() {
            picked.clear();
            picked.extend(0..slice.devices.len());
            // As in the scheduler, a later selector sees only what the earlier ones let through.
            for selector in &class.selectors {
                match selector.select(slice).as_ref() {
                    _ if picked.is_empty() => break,
                    Ok(picks) => picked.retain(|&index| picks[index]),
                    Err(cause) => {
                        survey.unknown.get_or_insert_with(|| unevaluated(cause));
                        picked.clear();
                    }
                }
            }
            if !picked.is_empty() {
                if last_driver.replace(&slice.driver) != Some(&slice.driver) {
                    survey.drivers.insert(&slice.driver);
                }
                survey.picks.extend(
                    picked.iter().map(|&index| Pick { slice: number as u32, device: index as u32 }),
                );
            }
        }
        let may_select =
            |driver: &Name| class.selectors.iter().all(|selector| selector.may_select(driver));
        survey.incomplete = unsettled_drivers
            .iter()
            .any(|driver| survey.drivers.contains(driver) || may_select(driver));
        // With no devices yet, a selector that admits only known drivers still tells the vendor.
        let by_selector = || {
            let admits = |driver: &&str| may_select(&Name::from_ref(*driver));
            VENDORS
                .iter()
                .find(|vendor| vendor.drivers.iter().any(admits))
                .filter(|_| !admits(&"no.such.driver"))
        };
        survey.vendor = (class.extended_resource_name.as_deref().and_then(Vendor::of_name))
            .or_else(|| Vendor::of_name(name))
            .or_else(|| survey.drivers.iter().find_map(|driver| Vendor::of_driver(driver)))
            .or_else(by_selector);
        survey
    }

    pub fn is_empty(&self) -> bool {
        self.picks.is_empty()
    }
}

fn unevaluated(cause: &str) -> String {
    format!("a selector cannot be evaluated ({cause})")
}
