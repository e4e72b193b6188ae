//! What budgets need of a day's record.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

use crate::{
    history::{
        figures::Consumption,
        period::{self, DAY},
        record::{Record, day_of},
    },
    k8s::meta::{Key, Name},
    store::Fact,
};

/// No budget's period is longer.
const DAYS_READ: u64 = 32;

/// By ClusterQueue and resource, in that order. Nothing if the record is damaged.
#[derive(Debug, PartialEq)]
pub struct HeldInADay(Option<Box<[(Name, Name, Consumption)]>>);

impl HeldInADay {
    pub(crate) fn is_damaged(&self) -> bool {
        self.0.is_none()
    }

    pub(crate) fn by(&self, queue: &str, resource: &str) -> Consumption {
        let rows = self.0.as_deref().unwrap_or_default();
        let found = rows.binary_search_by_key(&(queue, resource), |(queue, resource, _)| {
            (queue.as_str(), resource.as_str())
        });
        found.map(|place| rows[place].2).unwrap_or_default()
    }
}

impl Fact for HeldInADay {
    fn read(json: &RawValue) -> Result<Self, String> {
        let name = Key::of(json).map_err(|error| error.to_string())?.name;
        let Ok(record) = Record::read(&name, json) else { return Ok(Self(None)) };
        let mut sums = BTreeMap::<_, Consumption>::new();
        for ((owner, of), held) in record.figures.held {
            *sums.entry((owner.queue, of.resource)).or_default() += held.all;
        }
        Ok(Self(Some(
            sums.into_iter().map(|((queue, resource), sum)| (queue, resource, sum)).collect(),
        )))
    }

    fn is_relevant(key: &Key) -> bool {
        day_of(&key.name).is_some_and(|day| day.from + DAYS_READ * DAY > period::now())
    }
}
