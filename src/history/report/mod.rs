//! A report: the records of a period, added up. It is also what `report -o json` prints.

mod csv;
mod grid;
mod html;
pub mod read;
pub mod sums;
mod text;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde::{Deserialize, Serialize};

pub use self::{csv::csv, html::html, text::text};
use super::period::{DAY, date, seconds};
use crate::api::{review::By, status::BudgetStatus};

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub from: Time,
    pub to: Time,
    /// The part of the period, since recording began, that was watched.
    pub coverage: f64,
    /// Only if that was within the period.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recorded_since: Option<Time>,
    /// Only if the rows are those of one namespace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    pub by: By,
    /// The resources that are accelerators.
    pub accelerators: Vec<String>,
    pub usage: Vec<UsageRow>,
    pub waits: Vec<WaitsRow>,
    pub hardware: Vec<HardwareRow>,
    /// The hardware of the main resources, day by day.
    pub daily: Vec<HardwareRow>,
    /// As they stand now, if the period reaches today.
    pub budgets: Vec<BudgetStatus>,
    /// The records that are left out.
    pub damaged: Vec<Damaged>,
}

/// What a row stands for, under the key that `--by` names.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Subject {
    Team(String),
    Namespace(String),
    Flavor(String),
    Day(String),
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct UsageRow {
    #[serde(flatten)]
    pub subject: Subject,
    pub resource: String,
    pub hours: f64,
    pub borrowed_hours: f64,
    /// A namespace has no quota of its own.
    pub quota_hours: Option<f64>,
    pub preempted_hours: f64,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WaitsRow {
    #[serde(flatten)]
    pub subject: Subject,
    pub admitted: u64,
    pub preempted: u64,
    pub median_seconds: Option<u64>,
    pub p90_seconds: Option<u64>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HardwareRow {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub day: Option<String>,
    pub flavor: String,
    pub resource: String,
    pub hours: f64,
    pub used_hours: f64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Damaged {
    pub record: String,
    pub problem: String,
}

impl Subject {
    fn new(by: By, name: String) -> Self {
        match by {
            By::Team => Self::Team(name),
            By::Namespace => Self::Namespace(name),
            By::Flavor => Self::Flavor(name),
            By::Day => Self::Day(name),
        }
    }

    fn name(&self) -> &str {
        let (Self::Team(name) | Self::Namespace(name) | Self::Flavor(name) | Self::Day(name)) =
            self;
        name
    }
}

impl UsageRow {
    fn part_of_share(&self) -> Option<f64> {
        part(self.hours, self.quota_hours?)
    }
}

impl HardwareRow {
    fn idle_hours(&self) -> f64 {
        (self.hours - self.used_hours).max(0.0)
    }

    fn part_used(&self) -> Option<f64> {
        part(self.used_hours, self.hours)
    }
}

impl Report {
    /// Those that text and HTML show: the accelerators that there were, the most used first, or else cpu.
    fn main_resources(&self) -> Vec<&str> {
        let had = |name: &&str| {
            self.hardware.iter().any(|row| row.resource == *name)
                || self.usage.iter().any(|row| row.resource == *name)
        };
        let held = |name: &str| {
            self.usage.iter().filter(|row| row.resource == name).map(|row| row.hours).sum::<f64>()
        };
        let mut accelerators =
            Vec::from_iter(self.accelerators.iter().map(String::as_str).filter(had));
        accelerators.sort_by(|one, other| held(other).total_cmp(&held(one)));
        if accelerators.is_empty() { vec!["cpu"] } else { accelerators }
    }

    fn usage_of(&self, resource: &str) -> Vec<&UsageRow> {
        let mut rows = Vec::from_iter(self.usage.iter().filter(|row| row.resource == resource));
        if self.by != By::Day {
            rows.sort_by(|one, other| other.hours.total_cmp(&one.hours));
        }
        rows
    }

    fn period(&self) -> String {
        let (from, to) = (date(seconds(self.from.0)), seconds(self.to.0));
        match to % DAY {
            0 => format!("{from} through {}, in UTC", date(to.saturating_sub(1))),
            _ => format!("{from} to {} UTC", self.to.0.strftime("%Y-%m-%d %H:%M")),
        }
    }

    /// What the figures cover, and what they leave out.
    pub fn remarks(&self) -> Vec<String> {
        let namespace = self.namespace.iter().map(|name| format!("Hours and waits are those of namespace {name}. Shares and hardware are everybody's."));
        let since = self
            .recorded_since
            .iter()
            .map(|time| format!("Recording began at {} UTC.", time.0.strftime("%Y-%m-%d %H:%M")));
        let gaps = (self.coverage < 1.0).then(|| {
            format!(
                "{}% of the time was watched. Of the rest, only work that still existed afterwards is counted, and no share or hardware.",
                (self.coverage * 1000.0).floor() / 10.0
            )
        });
        namespace
            .chain(since)
            .chain(gaps)
            .chain(self.damaged.iter().map(Damaged::sentence))
            .collect()
    }
}

impl Damaged {
    pub fn sentence(&self) -> String {
        format!("The record {} is damaged, and is left out: {}.", self.record, self.problem)
    }
}

fn part(amount: f64, whole: f64) -> Option<f64> {
    (whole > 0.0).then(|| amount / whole)
}
