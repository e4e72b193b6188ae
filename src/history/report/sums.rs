//! Adding up records, one at a time.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::value::RawValue;

use super::{Damaged, HardwareRow, Report, Subject, UsageRow, WaitsRow};
use crate::{
    api::{review::By, status::BudgetStatus},
    history::{
        figures::{Consumption, Figures, FlavorResource, Hardware, Held, Owner, Waits},
        period::{DAY, Period, date, timestamp},
        record::Record,
    },
    k8s::meta::Name,
};

/// A record that is further behind the clock than this is not being written.
const MAX_LAG_SECONDS: u64 = 90;
const MERGED_NAMESPACES: &str = "(others)";
const UNKNOWN: &str = "(unknown)";

#[derive(Clone, Debug)]
pub struct Request {
    pub period: Period,
    pub by: By,
    /// Only the work of the namespace of this name, and of this UID if one is given.
    pub namespace: Option<(String, Option<String>)>,
}

/// What is known of the records around the period.
#[derive(Clone, Copy)]
pub struct Extent {
    /// From the first day that has a record to the end of the last.
    pub days: Option<Period>,
    /// Nothing for files, which were exported at an unknown time.
    pub now: Option<u64>,
}

pub struct Sums {
    request: Request,
    /// Of the records that have been added.
    counted: Option<Period>,
    watched_seconds: u64,
    held: HashMap<(Name, Name), Held>,
    /// By subject, queue and resource.
    quota: HashMap<(Name, Name, Name), Consumption>,
    queues: HashSet<Name>,
    waits: HashMap<Name, Waits>,
    hardware: BTreeMap<(FlavorResource, Name), Hardware>,
    accelerators: BTreeSet<Name>,
    damaged: Vec<Damaged>,
}

impl Sums {
    pub fn new(request: Request) -> Self {
        let (counted, watched_seconds, held, quota, queues, waits, hardware, accelerators, damaged) =
            Default::default();
        Self {
            request,
            counted,
            watched_seconds,
            held,
            quota,
            queues,
            waits,
            hardware,
            accelerators,
            damaged,
        }
    }

    /// Takes the records of the period in the order of their names.
    pub fn add(&mut self, name: &str, object: &RawValue) {
        let is_later = |record: Record| match self.counted {
            Some(counted) if record.period.from < counted.until => {
                Err("it overlaps the one before".to_owned())
            }
            _ => Ok(record),
        };
        match Record::read(name, object).and_then(is_later) {
            Ok(Record { period, watched_seconds, figures, .. }) => {
                self.counted =
                    Some(Period { from: self.counted.unwrap_or(period).from, until: period.until });
                self.watched_seconds += watched_seconds;
                self.add_figures(Name::new(date(period.from).to_string()), figures);
            }
            Err(problem) => self.damaged.push(Damaged { record: name.to_owned(), problem }),
        }
    }

    fn includes(&self, owner: &Owner) -> bool {
        self.request.namespace.as_ref().is_none_or(|(name, uid)| {
            owner
                .namespace
                .split_once('/')
                .is_some_and(|(own, own_uid)| own == name && uid.iter().all(|uid| uid == own_uid))
        })
    }

    fn add_figures(
        &mut self,
        day: Name,
        Figures { held, quota, hardware, waits, accelerators }: Figures,
    ) {
        let by = self.request.by;
        let subject = |owner: &Owner, flavor: &Name| match by {
            By::Team => owner.queue.clone(),
            By::Namespace => owner.namespace.clone(),
            By::Flavor => flavor.clone(),
            By::Day => day.clone(),
        };
        for ((owner, of), held) in held {
            if self.includes(&owner) {
                *self.held.entry((subject(&owner, &of.flavor), of.resource)).or_default() += held;
                self.queues.insert(owner.queue);
            }
        }
        let mut owner = Owner { namespace: Name::default(), queue: Name::default() };
        for ((queue, of), quota) in quota.into_iter().filter(|_| by != By::Namespace) {
            owner.queue = queue.clone();
            *self.quota.entry((subject(&owner, &of.flavor), queue, of.resource)).or_default() +=
                quota;
        }
        for ((owner, flavor), waits) in waits {
            if self.includes(&owner) {
                *self.waits.entry(subject(&owner, &flavor)).or_default() += waits;
            }
        }
        for (of, hardware) in hardware {
            *self.hardware.entry((of, day.clone())).or_default() += hardware;
        }
        self.accelerators.extend(accelerators);
    }

    /// An error is for a period of which there is nothing to say.
    pub fn finish(self, extent: Extent, mut budgets: Vec<BudgetStatus>) -> Result<Report, String> {
        let Request { period, by, ref namespace } = self.request;
        let Some(counted) = self.counted else { return Err(self.why_nothing(extent)) };
        if let Some((name, _)) =
            namespace.as_ref().filter(|_| self.held.is_empty() && self.waits.is_empty())
        {
            return Err(format!("namespace {name} held no quota {}", days(period)));
        }
        let is_first =
            self.damaged.is_empty() && extent.days.is_none_or(|days| days.from >= period.from);
        let began = if is_first {
            counted.from
        } else {
            period.from.max(extent.days.map_or(0, |days| days.from))
        };
        let has_later =
            extent.days.is_some_and(|days| days.until > counted.until.next_multiple_of(DAY));
        let end = match extent.now {
            Some(now) if now.min(period.until) > counted.until + MAX_LAG_SECONDS => now,
            None if has_later => extent.days.map_or(0, |days| days.until),
            _ => counted.until,
        };
        let end = end.min(period.until);
        let is_current = extent.now.map_or(!has_later, |now| period.contains(now));
        budgets.retain(|budget| {
            is_current
                && (namespace.is_none() || self.queues.contains(&Name::from_ref(&budget.team)))
        });
        let mut report = Report {
            from: Time(timestamp(period.from)),
            to: Time(timestamp(end)),
            coverage: self.watched_seconds as f64 / (end - began) as f64,
            recorded_since: (began > period.from).then(|| Time(timestamp(began))),
            namespace: namespace.as_ref().map(|(name, _)| name.clone()),
            by,
            accelerators: self.accelerators.iter().map(ToString::to_string).collect(),
            usage: self.usage_rows(),
            waits: self.waits_rows(),
            hardware: self.hardware_rows(),
            daily: Vec::new(),
            budgets,
            damaged: self.damaged,
        };
        let main = report.main_resources();
        let daily =
            self.hardware.iter().filter(|((of, _), _)| main.contains(&of.resource.as_str()));
        report.daily = daily.map(|((of, day), sums)| hardware_row(Some(day), of, *sums)).collect();
        Ok(report)
    }

    fn why_nothing(&self, extent: Extent) -> String {
        let period = days(self.request.period);
        match (self.damaged.first(), extent.days) {
            (Some(damaged), _) => format!("no record {period} can be read. {}", damaged.sentence()),
            (None, Some(all)) => format!("there are no records {period}. There are some {}", days(all)),
            (None, None) if extent.now.is_none() => "the input has no UsageRecord; export them with `kubectl get usagerecords -o json`".to_owned(),
            (None, None) => "there are no records yet. The explainer writes them once Kueue is installed, unless history.keepDays is 0".to_owned(),
        }
    }

    /// Namespaces of one name share a row.
    fn shown<'n>(&self, subject: &'n Name) -> &'n str {
        match subject.split_once('/') {
            Some((name, _)) if self.request.by == By::Namespace => name,
            _ if !subject.is_empty() => subject,
            _ if self.request.by == By::Namespace => MERGED_NAMESPACES,
            _ => UNKNOWN,
        }
    }

    fn usage_rows(&self) -> Vec<UsageRow> {
        let mut rows = BTreeMap::<(&str, &str), (Held, Consumption)>::new();
        for ((subject, resource), held) in &self.held {
            rows.entry((self.shown(subject), resource)).or_default().0 += *held;
        }
        for ((subject, queue, resource), quota) in &self.quota {
            if self.request.namespace.is_none() || self.queues.contains(queue) {
                rows.entry((self.shown(subject), resource)).or_default().1 += *quota;
            }
        }
        let by = self.request.by;
        let rows = rows.into_iter().map(|((name, resource), (held, quota))| UsageRow {
            subject: Subject::new(by, name.to_owned()),
            resource: resource.to_owned(),
            hours: held.all.hours(),
            borrowed_hours: held.borrowed.hours(),
            quota_hours: (by != By::Namespace).then(|| quota.hours()),
            preempted_hours: held.preempted.hours(),
        });
        rows.collect()
    }

    fn waits_rows(&self) -> Vec<WaitsRow> {
        let mut rows = BTreeMap::<&str, Waits>::new();
        for (subject, waits) in &self.waits {
            *rows.entry(self.shown(subject)).or_default() += waits.clone();
        }
        let rows = rows.into_iter().map(|(name, waits)| WaitsRow {
            subject: Subject::new(self.request.by, name.to_owned()),
            admitted: waits.admissions(),
            preempted: waits.preempted,
            median_seconds: waits.percentile(50),
            p90_seconds: waits.percentile(90),
        });
        rows.collect()
    }

    fn hardware_rows(&self) -> Vec<HardwareRow> {
        let mut rows = BTreeMap::<&FlavorResource, Hardware>::new();
        for ((of, _), sums) in &self.hardware {
            *rows.entry(of).or_default() += *sums;
        }
        rows.into_iter().map(|(of, sums)| hardware_row(None, of, sums)).collect()
    }
}

fn hardware_row(day: Option<&Name>, of: &FlavorResource, sums: Hardware) -> HardwareRow {
    let (flavor, resource) = (of.flavor.to_string(), of.resource.to_string());
    HardwareRow {
        day: day.map(ToString::to_string),
        flavor,
        resource,
        hours: sums.all.hours(),
        used_hours: sums.used.hours(),
    }
}

fn days(period: Period) -> String {
    format!("from {} through {}", date(period.from), date(period.until - 1))
}
