//! A `UsageRecord`, and its stored format. Its CRD is `deploy/base/usage-record.yaml`.

use std::{
    collections::{BTreeMap, HashSet},
    io::{self, Read, Write},
};

use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use indexmap::IndexSet;
use k8s_openapi::{ByteString, apimachinery::pkg::apis::meta::v1::Time, jiff::civil::Date};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{
    figures::{Consumption, Figures, FlavorResource, Hardware, Held, Owner, Waits},
    period::{self, DAY, Period},
};
use crate::k8s::{json::parse_object, meta::Name};

pub const KIND: &str = "UsageRecord";
const FORMAT: u32 = 1;
/// In base64 that is the CRD's limit of 768 KiB, and half of etcd's.
const MAX_COMPRESSED_BYTES: usize = 576 << 10;
const MAX_JSON_BYTES: usize = 16 << 20;

#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    /// Within one day.
    pub period: Period,
    pub watched_seconds: u64,
    pub keep_days: Option<u32>,
    pub figures: Figures,
}

/// Everything but the figures, which can be read even where those are damaged.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Header {
    format: u32,
    from: Time,
    until: Time,
    watched_seconds: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub keep_days: Option<u32>,
}

#[derive(Debug, Serialize)]
pub struct Spec {
    #[serde(flatten)]
    header: Header,
    data: ByteString,
}

#[derive(Deserialize)]
struct Object<T> {
    spec: T,
}

/// A place in [`Data::names`].
type NameId = usize;
/// Namespace, queue, flavor, resource; held, borrowed, preempted.
type HeldRow = (NameId, NameId, NameId, NameId, Consumption, Consumption, Consumption);
/// Namespace, queue, flavor; preemptions, and each wait with its number of admissions.
type WaitsRow = (NameId, NameId, NameId, u64, Vec<(u64, u64)>);

#[derive(Serialize, Deserialize)]
struct Data {
    held: Vec<HeldRow>,
    /// Flavor, resource; the queues, and the quota of each. The same queues again compress to nothing.
    quota: Vec<(NameId, NameId, Vec<NameId>, Vec<Consumption>)>,
    /// Flavor, resource; hardware, used.
    hardware: Vec<(NameId, NameId, Consumption, Consumption)>,
    waits: Vec<WaitsRow>,
    accelerators: Vec<NameId>,
    names: Vec<Name>,
}

/// The day of a record, by its name. That is the date, with the time if the day has an earlier record.
pub fn day_of(name: &str) -> Option<Period> {
    let from = period::start_of(name.get(..10)?.parse::<Date>().ok()?);
    Some(Period { from, until: from + DAY })
}

impl Header {
    pub fn read(object: &RawValue) -> Result<Self, String> {
        parse_object::<Object<Self>>(object).map(|object| object.spec)
    }

    pub fn period(&self) -> Period {
        Period { from: period::seconds(self.from.0), until: period::seconds(self.until.0) }
    }
}

impl Record {
    /// An error says how it is damaged.
    pub fn read(name: &str, object: &RawValue) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Compressed {
            data: ByteString,
        }
        let header = Header::read(object)?;
        let period = header.period();
        if header.format != FORMAT {
            return Err(format!("this release does not read its format, {}", header.format));
        } else if day_of(name).and_then(|day| period.within(day)) != Some(period)
            || header.watched_seconds > period.length()
        {
            return Err("its times do not agree with each other, or with its name".to_owned());
        }
        let ByteString(compressed) = parse_object::<Object<Compressed>>(object)?.spec.data;
        let mut json = Vec::new();
        let read =
            GzDecoder::new(&compressed[..]).take(MAX_JSON_BYTES as u64 + 1).read_to_end(&mut json);
        if read.map_err(|error| format!("spec.data: {error}"))? > MAX_JSON_BYTES {
            return Err(format!("spec.data is over the limit of {} MiB", MAX_JSON_BYTES >> 20));
        }
        let data: Data =
            serde_json::from_slice(&json).map_err(|error| format!("spec.data: {error}"))?;
        let figures =
            data.into_figures().ok_or("spec.data refers to a name that it does not have")?;
        Ok(Self {
            period,
            watched_seconds: header.watched_seconds,
            keep_days: header.keep_days,
            figures,
        })
    }

    /// Where it would be too large, the namespaces that held the least are counted together.
    pub fn into_spec(mut self) -> io::Result<Spec> {
        loop {
            let json = serde_json::to_vec(&Data::of(&self.figures))?;
            let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
            encoder.write_all(&json)?;
            let compressed = encoder.finish()?;
            if compressed.len() <= MAX_COMPRESSED_BYTES && json.len() <= MAX_JSON_BYTES {
                let [from, until] =
                    [self.period.from, self.period.until].map(|time| Time(period::timestamp(time)));
                let header = Header {
                    format: FORMAT,
                    from,
                    until,
                    watched_seconds: self.watched_seconds,
                    keep_days: self.keep_days,
                };
                return Ok(Spec { header, data: ByteString(compressed) });
            }
            let namespaces = self.figures.namespaces();
            if namespaces.is_empty() {
                return Err(io::Error::other(
                    "the queues' figures alone are too many for one record",
                ));
            }
            let kept: HashSet<_> = namespaces[..namespaces.len() * 3 / 4].iter().collect();
            self.figures.merge_namespaces(|name| kept.contains(name));
        }
    }
}

impl Data {
    fn of(figures: &Figures) -> Self {
        let Figures { held, quota, hardware, waits, accelerators } = figures;
        let mut by_flavor = BTreeMap::<_, (Vec<_>, Vec<_>)>::new();
        for ((queue, of), sum) in quota {
            by_flavor.entry(of).or_default().extend([(queue, *sum)]);
        }
        let mut names = IndexSet::new();
        let mut id = |name: &Name| names.insert_full(name.clone()).0;
        Self {
            accelerators: accelerators.iter().map(&mut id).collect(),
            hardware: hardware
                .iter()
                .map(|(of, sums)| (id(&of.flavor), id(&of.resource), sums.all, sums.used))
                .collect(),
            quota: by_flavor
                .into_iter()
                .map(|(of, (queues, sums))| {
                    (
                        id(&of.flavor),
                        id(&of.resource),
                        queues.into_iter().map(&mut id).collect(),
                        sums,
                    )
                })
                .collect(),
            held: (held.iter())
                .map(|((owner, of), held)| {
                    (
                        id(&owner.namespace),
                        id(&owner.queue),
                        id(&of.flavor),
                        id(&of.resource),
                        held.all,
                        held.borrowed,
                        held.preempted,
                    )
                })
                .collect(),
            waits: (waits.iter())
                .map(|((owner, flavor), waits)| {
                    (
                        id(&owner.namespace),
                        id(&owner.queue),
                        id(flavor),
                        waits.preempted,
                        Vec::from_iter(waits.admitted.clone()),
                    )
                })
                .collect(),
            names: names.into_iter().collect(),
        }
    }

    fn into_figures(self) -> Option<Figures> {
        let Self { held, quota, hardware, waits, accelerators, names } = self;
        let name = |id: NameId| names.get(id).cloned();
        let owner =
            |namespace, queue| Some(Owner { namespace: name(namespace)?, queue: name(queue)? });
        let of = |flavor, resource| {
            Some(FlavorResource { flavor: name(flavor)?, resource: name(resource)? })
        };
        Some(Figures {
            held: (held.into_iter())
                .map(|(namespace, queue, flavor, resource, all, borrowed, preempted)| {
                    Some((
                        (owner(namespace, queue)?, of(flavor, resource)?),
                        Held { all, borrowed, preempted },
                    ))
                })
                .collect::<Option<_>>()?,
            quota: (quota.into_iter())
                .flat_map(|(flavor, resource, queues, sums)| {
                    let rows = queues.into_iter().zip(sums);
                    rows.map(move |(queue, sum)| Some(((name(queue)?, of(flavor, resource)?), sum)))
                })
                .collect::<Option<_>>()?,
            hardware: (hardware.into_iter())
                .map(|(flavor, resource, all, used)| {
                    Some((of(flavor, resource)?, Hardware { all, used }))
                })
                .collect::<Option<_>>()?,
            waits: (waits.into_iter())
                .map(|(namespace, queue, flavor, preempted, admitted)| {
                    Some((
                        (owner(namespace, queue)?, name(flavor)?),
                        Waits { preempted, admitted: admitted.into_iter().collect() },
                    ))
                })
                .collect::<Option<_>>()?,
            accelerators: accelerators.into_iter().map(name).collect::<Option<_>>()?,
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{json, value::to_raw_value};

    use super::*;

    #[test]
    fn a_record_that_is_too_large_keeps_the_queues_sums_and_the_largest_namespaces() {
        let mut random = fastrand::Rng::with_seed(1);
        let of = FlavorResource { flavor: Name::from_ref("h100"), resource: Name::from_ref("gpu") };
        let held = (1..=4000).map(|number| {
            let uid: String = (0..200).map(|_| random.alphanumeric()).collect();
            let owner = Owner {
                namespace: Owner::namespace_key(&number.to_string(), &uid),
                queue: Name::from_ref("vision"),
            };
            (
                (owner, of.clone()),
                Held { all: Consumption::of(f64::from(number), 3600.0), ..Held::default() },
            )
        });
        let figures = Figures { held: held.collect(), ..Figures::default() };
        let record = Record {
            period: Period { from: 0, until: DAY },
            watched_seconds: DAY,
            keep_days: None,
            figures,
        };

        let spec = json!({"spec": record.into_spec().unwrap()});

        assert!(spec["spec"]["data"].as_str().unwrap().len() <= 768 << 10);
        let figures = Record::read("1970-01-01", &to_raw_value(&spec).unwrap()).unwrap().figures;
        assert_eq!(
            figures.held.iter().map(|(_, held)| held.all.hours()).sum::<f64>(),
            4000.0 * 4001.0 / 2.0
        );
        let namespaces = figures.namespaces();
        assert!(
            namespaces.len() < 4000 && namespaces[0].starts_with("4000/"),
            "{}",
            namespaces.len()
        );
    }
}
