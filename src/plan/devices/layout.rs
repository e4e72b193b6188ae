//! The list of mappings while it is being changed. No change leaves it invalid.

use std::collections::BTreeMap;

use crate::{
    kueue::{
        config::mapping_path,
        mapping::{MAX_CLASSES, MAX_MAPPINGS, Mapping},
    },
    plan::{
        commands,
        draft::Draft,
        report::{Verdict, why},
    },
};

#[derive(Clone)]
pub struct Layout<'a> {
    draft: &'a Draft<'a>,
    pub mappings: Vec<Mapping>,
    /// By name, the owners of the mappings of which someone else owns any part. Those stay as they are.
    frozen: BTreeMap<&'a str, String>,
}

impl<'a> Layout<'a> {
    pub fn of(draft: &'a Draft<'a>) -> Self {
        let live = draft.live;
        let owner = |mapping: &'a Mapping| {
            Some((mapping.name.as_str(), live.ownership.theirs(&mapping_path(&mapping.name, &[]))?))
        };
        Self {
            draft,
            mappings: live.spec.mappings.clone(),
            frozen: live.spec.mappings.iter().filter_map(owner).collect(),
        }
    }

    pub fn owner(&self, mapping: &Mapping) -> Option<&str> {
        self.frozen.get(mapping.name.as_str()).map(String::as_str)
    }

    pub fn of_class(&self, class: &str) -> Option<&Mapping> {
        self.mappings.iter().find(|mapping| mapping.has_class(class))
    }

    /// Takes classes out of our mappings. A mapping goes with its last class.
    pub fn release(&mut self, goes: impl Fn(&Mapping, &str) -> bool) {
        for mapping in self
            .mappings
            .iter_mut()
            .filter(|mapping| !self.frozen.contains_key(mapping.name.as_str()))
        {
            let whole = mapping.clone();
            mapping.device_class_names.retain(|class| !goes(&whole, class));
        }
        self.mappings.retain(|mapping| !mapping.device_class_names.is_empty());
    }

    /// Charges the classes of `wanted` as it says, or changes nothing and says why.
    ///
    /// With `may_change_unit`, a mapping of ours of that name and another unit is replaced.
    /// Classes of `spare` are dropped, first to last, as far as that makes room.
    pub fn place(
        &mut self,
        wanted: &Mapping,
        may_change_unit: bool,
        spare: &[&str],
    ) -> Result<(), Verdict> {
        if self.mappings.iter().any(|mapping| mapping.includes(wanted)) {
            return Ok(());
        }
        if let Some(defect) = wanted.defect() {
            return Err(Verdict::withheld(why!(NotInSchema, "{defect}")));
        }
        let in_the_way = |mapping: &&Mapping| mapping.overlaps(wanted);
        if let Some((theirs, owner)) =
            self.mappings.iter().filter(in_the_way).find_map(|one| Some((one, self.owner(one)?)))
        {
            return Err(Verdict::conflict(why!(
                OwnedByOther,
                "the mapping {} is in the way, and is owned by {owner}. To remove it: {}",
                theirs.name,
                commands::remove_mapping(self.draft, &theirs.name)
            )));
        }

        let mut next = self.clone();
        let classes = next.add(wanted, may_change_unit)?;
        if classes > MAX_CLASSES {
            next.release(|mapping, class| mapping.name == wanted.name && spare.contains(&class));
        }
        next.drop_spare_mappings(spare);
        next.check_limits(wanted)?;
        *self = next;
        Ok(())
    }

    /// Returns how many classes the mapping then has, which may be too many.
    fn add(&mut self, wanted: &Mapping, may_change_unit: bool) -> Result<usize, Verdict> {
        self.release(|mapping, class| {
            let other_unit = mapping.name == wanted.name && mapping.sources != wanted.sources;
            (may_change_unit && other_unit)
                || (wanted.has_class(class) && (other_unit || mapping.name != wanted.name))
        });
        match self.mappings.iter_mut().find(|mapping| mapping.name == wanted.name) {
            Some(other) if other.sources != wanted.sources => Err(Verdict::conflict(why!(
                NameTaken,
                "the mapping {} already charges {}",
                other.name,
                other.unit()
            ))),
            Some(shared) => {
                let new = wanted.device_class_names.iter().filter(|class| !shared.has_class(class));
                shared.device_class_names.extend(new.cloned().collect::<Vec<_>>());
                Ok(shared.device_class_names.len())
            }
            None => {
                self.mappings.push(wanted.clone());
                Ok(wanted.device_class_names.len())
            }
        }
    }

    /// While there are too many mappings, drops those that have only `spare` classes.
    fn drop_spare_mappings(&mut self, spare: &[&str]) {
        let is_all_spare = |mapping: &Mapping| {
            mapping.device_class_names.iter().all(|class| spare.contains(&class.as_str()))
        };
        for class in spare {
            if self.mappings.len() > MAX_MAPPINGS {
                self.release(|mapping, _| mapping.has_class(class) && is_all_spare(mapping));
            }
        }
    }

    fn check_limits(&self, wanted: &Mapping) -> Result<(), Verdict> {
        if self.mappings.iter().any(|mapping| mapping.device_class_names.len() > MAX_CLASSES) {
            return Err(Verdict::withheld(why!(
                LimitExceeded,
                "the mapping {} is full at {MAX_CLASSES} classes",
                wanted.name
            )));
        }
        if self.mappings.len() > MAX_MAPPINGS {
            return Err(Verdict::withheld(why!(
                LimitExceeded,
                "Kueue takes at most {MAX_MAPPINGS} mappings; make room by putting several classes under \
                 one name in dra.deviceClassMappings"
            )));
        }
        Ok(())
    }
}
