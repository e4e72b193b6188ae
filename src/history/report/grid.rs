//! The tables of a report, with their numbers as people read them.

use super::{HardwareRow, UsageRow, WaitsRow};
use crate::api::{review::By, status::BudgetStatus};

/// For people: `12,345`, `812.5` or `0.004`.
pub fn hours(hours: f64) -> String {
    match hours {
        ..=0.0 => "0".to_owned(),
        ..0.1 => format!("{hours:.3}"),
        ..999.95 => format!("{hours:.1}"),
        _ => {
            let digits = format!("{hours:.0}").into_bytes();
            Vec::from_iter(digits.rchunks(3).rev().map(String::from_utf8_lossy)).join(",")
        }
    }
}

pub fn percent(part: Option<f64>) -> String {
    part.map_or("-".to_owned(), |part| format!("{:.0}%", part * 100.0))
}

pub fn wait(seconds: Option<u64>) -> String {
    seconds.map_or("-".to_owned(), crate::text::span)
}

/// A table that text and HTML both show. A title that starts with `>` is of a column of numbers.
pub struct Grid {
    pub titles: Vec<String>,
    pub rows: Vec<Vec<String>>,
}

impl Grid {
    fn new<const N: usize>(titles: [&str; N], rows: impl Iterator<Item = [String; N]>) -> Self {
        Self { titles: titles.map(str::to_uppercase).into(), rows: rows.map(Vec::from).collect() }
    }

    pub fn of_usage(by: By, rows: &[&UsageRow]) -> Self {
        let cells = rows.iter().map(|row| {
            let (share, name) =
                (row.quota_hours.map_or("-".to_owned(), hours), row.subject.name().to_owned());
            [
                name,
                hours(row.hours),
                share,
                percent(row.part_of_share()),
                hours(row.borrowed_hours),
                hours(row.preempted_hours),
            ]
        });
        Self::new([by.name(), ">hours", ">share", ">of share", ">borrowed", ">preempted"], cells)
    }

    pub fn of_waits(by: By, rows: &[WaitsRow]) -> Self {
        let cells = rows.iter().map(|row| {
            [
                row.subject.name().to_owned(),
                row.admitted.to_string(),
                row.preempted.to_string(),
                wait(row.median_seconds),
                wait(row.p90_seconds),
            ]
        });
        Self::new([by.name(), ">admitted", ">preempted", ">median wait", ">90% within"], cells)
    }

    /// Each row is named by its day, if it has one.
    pub fn of_hardware<'a>(first: &str, rows: impl Iterator<Item = &'a HardwareRow>) -> Self {
        let cells = rows.map(|row| {
            let name = row.day.as_ref().unwrap_or(&row.flavor).clone();
            [
                name,
                hours(row.hours),
                hours(row.used_hours),
                hours(row.idle_hours()),
                percent(row.part_used()),
            ]
        });
        Self::new([first, ">hardware", ">held", ">idle", ">in use"], cells)
    }

    pub fn of_budgets(budgets: &[BudgetStatus]) -> Self {
        Self::new(BudgetStatus::TITLES, budgets.iter().map(BudgetStatus::cells))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn hours_are_rounded_for_people_and_never_to_nothing() {
        assert_eq!(
            [0.0, 0.004, 812.54, 999.96, 1_234_567.8].map(super::hours),
            ["0", "0.004", "812.5", "1,000", "1,234,568"]
        );
    }
}
