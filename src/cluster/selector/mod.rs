//! Evaluating CEL device selectors as the scheduler would.
//!
//! Two caches keep this off the cost of a plan. A slice remembers what each selector made of it,
//! and a selector is run once for all the devices that agree in what it reads.

mod compile;
mod evaluate;

use std::{
    collections::{BTreeSet, HashMap},
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Mutex, OnceLock, PoisonError},
};

use compile::compile;
use evaluate::evaluate;
use internment::ArcIntern;
use kube_cel::cel::IdedExpr;

use super::slices::{Device, Property, Selection, Slice};
use crate::k8s::meta::Name;

/// Far more selectors than a cluster has at once. Edited ones would otherwise pile up.
const MAX_CACHED_SELECTORS: usize = 512;

#[derive(Debug)]
pub struct Selector {
    text: Name,
    program: OnceLock<Result<Program, String>>,
}

impl PartialEq for Selector {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

#[derive(Debug)]
struct Program {
    expression: IdedExpr,
    /// The attributes and capacities that it reads, if it names them all.
    reads: Option<BTreeSet<String>>,
    results: Mutex<HashMap<Input, Result<bool, String>>>,
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Input {
    driver: Name,
    shareable: bool,
    properties: Vec<ArcIntern<Property>>,
}

impl Selector {
    pub fn new(text: &str) -> Self {
        Self { text: Name::from_ref(text), program: OnceLock::new() }
    }

    pub fn syntax_error(&self) -> Option<&str> {
        self.program().err()
    }

    pub fn select(&self, slice: &Slice) -> Selection {
        let mut known = slice.selections.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, selection)) = known.iter().find(|(text, _)| *text == self.text) {
            return selection.clone();
        }
        let picks = slice.devices.iter().map(|device| self.matches(&slice.driver, device));
        let selection = Selection::new(picks.collect());
        if known.len() >= MAX_CACHED_SELECTORS {
            known.clear();
        }
        known.push((self.text.clone(), selection.clone()));
        selection
    }

    /// False if the driver's name alone rules its devices out.
    pub fn may_select(&self, driver: &Name) -> bool {
        self.matches(driver, &Device::default()) != Ok(false)
    }

    fn program(&self) -> Result<&Program, &str> {
        self.program.get_or_init(|| compile(&self.text)).as_ref().map_err(String::as_str)
    }

    fn matches(&self, driver: &Name, device: &Device) -> Result<bool, String> {
        let program = self.program()?;
        let is_read = |property: &&ArcIntern<Property>| {
            let name = property.name.rsplit('/').next().unwrap_or_default();
            program.reads.as_ref().is_none_or(|reads| reads.contains(name))
        };
        let properties = device.properties.iter().filter(is_read).cloned().collect();
        let input = Input { driver: driver.clone(), shareable: device.shareable, properties };
        let mut results = program.results.lock().unwrap_or_else(PoisonError::into_inner);
        if results.len() >= MAX_CACHED_SELECTORS {
            results.clear();
        }
        let run = |input: &Input| {
            or_unsupported(catch_unwind(AssertUnwindSafe(|| evaluate(&program.expression, input))))
        };
        results.entry(input).or_insert_with_key(run).clone()
    }
}

/// The library panics on constructs that it lacks, and anyone's DeviceClass may hold one.
fn or_unsupported<T>(result: std::thread::Result<Result<T, String>>) -> Result<T, String> {
    result.unwrap_or_else(|_| Err("it uses CEL that cannot be evaluated here".to_owned()))
}

#[cfg(test)]
mod tests {
    use serde_json::{json, value::to_raw_value};

    use super::*;
    use crate::store::Fact;

    fn picks(selector: &str) -> Result<Vec<bool>, String> {
        let device = |kind: &str, version: &str, memory: &str, cores: i64| {
            json!({
                "name": kind,
                "attributes": {"type": {"string": kind}, "cuda": {"version": version}, "pci.io/cores": {"int": cores}},
                "capacity": {"memory": {"value": memory}},
            })
        };
        let devices = [device("gpu", "9.0.0", "80Gi", 8), device("mig", "10.1.0", "10Gi", 1)];
        let pool = json!({"name": "node", "resourceSliceCount": 1});
        let slice = json!({"spec": {"driver": "gpu.io", "pool": pool, "devices": devices}});
        let slice = Slice::read(&to_raw_value(&slice).unwrap()).unwrap();
        Selector::new(selector).select(&slice).as_ref().clone().map(Vec::from)
    }

    #[test]
    fn selectors_see_what_the_scheduler_shows_them() {
        for selector in [
            "device.driver == 'gpu.io' && device.attributes['gpu.io'].type == 'gpu'",
            "device.attributes[\"gpu.io\"]['type'] in ['gpu', 'vfio']",
            "device.attributes['pci.io'].cores > 4 && !device.allowMultipleAllocations",
            "device.capacity['gpu.io'].memory.compareTo(quantity('40Gi')) >= 0",
            "device.attributes['gpu.io'].cuda.isLessThan(semver('10.0.0'))",
            "cel.bind(own, device.attributes['gpu.io'], own.type.startsWith('g'))",
            "device.attributes['gpu.io'].exists(name, name == 'type' && device.attributes['gpu.io'][name] == 'gpu')",
            "device.attributes['gpu.io'].?type.orValue('') == 'gpu'",
        ] {
            assert_eq!(picks(selector), Ok(vec![true, false]), "{selector}");
        }
    }

    #[test]
    fn another_drivers_domain_is_an_empty_map() {
        for selector in [
            "has(device.attributes['other.io'].type)",
            "'type' in device.attributes['other.io']",
            "'other.io' in device.attributes",
            "device.attributes['other.io'].type == 'x' && device.driver == 'other.io'",
        ] {
            assert_eq!(picks(selector), Ok(vec![false, false]), "{selector}");
        }
    }

    #[test]
    fn what_cannot_be_evaluated_is_unknown() {
        let chains =
            ["1+", "true?true:", "!", "a."].map(|link| link.repeat(10_000 / link.len()) + "b");
        for chain in chains {
            assert!(picks(&chain).is_err());
        }
        let nested = format!("{}true{}", "(".repeat(2000), ")".repeat(2000));
        for selector in [
            "device.attributes['gpu.io'].absent == 1",
            "device.driver",
            "1 +",
            "a.B{}",
            "",
            &nested,
        ] {
            assert!(picks(selector).is_err(), "{selector}");
        }
    }
}
