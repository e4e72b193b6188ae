//! What has become of our writes to one object: failures to back off from, and fights to leave.

use std::time::Duration;

use tokio::time::Instant;

use crate::{
    client::{backoff::Backoff, requests::CallError},
    cluster::Setback,
};

const FIGHT_WINDOW: Duration = Duration::from_secs(600);
const UNDONE_BEFORE_PAUSE: usize = 3;
/// A conflict usually means only that our cache was a moment behind.
const CONFLICTS_BEFORE_REPORT: u32 = 3;

#[derive(Debug, Default)]
pub struct History {
    failures: Backoff,
    failure: Option<String>,
    retry_at: Option<Instant>,
    /// What keeps being deleted keeps coming back, but ever more slowly.
    creations: Backoff,
    create_at: Option<Instant>,
    last_write: Option<(u64, Instant)>,
    /// The last write has not been seen undone.
    standing: bool,
    undone: Vec<Instant>,
}

impl History {
    pub fn succeeded(&mut self, fingerprint: u64, created: bool, now: Instant) {
        self.recovered();
        if created {
            self.create_at = Some(now + self.creations.fail());
        }
        if self.last_write.is_some_and(|(last, _)| last != fingerprint) {
            self.undone.clear();
        }
        (self.last_write, self.standing) = (Some((fingerprint, now)), !created);
    }

    pub fn failed(&mut self, error: &CallError, now: Instant) {
        self.retry_at = Some(now + self.failures.after(error));
        let passing =
            error.code() == Some(409) && self.failures.failures() < CONFLICTS_BEFORE_REPORT;
        if !passing {
            self.failure = Some(error.to_string());
        }
    }

    /// Nothing unless the last write failed.
    pub fn retry_at(&self) -> Option<Instant> {
        self.retry_at
    }

    /// Whether the object was created so lately that creating it again has to wait.
    pub fn defers_creation(&self, now: Instant) -> bool {
        self.create_at.is_some_and(|at| now < at)
    }

    pub fn forget_creations(&mut self) {
        (self.creations, self.create_at) = (Backoff::default(), None);
    }

    pub fn recovered(&mut self) {
        (self.failures, self.failure, self.retry_at) = (Backoff::default(), None, None);
    }

    /// For a write that is wanted now: when it may be sent, and what there is to report.
    pub fn consider(
        &mut self,
        fingerprint: u64,
        creates: bool,
        now: Instant,
    ) -> (Instant, Option<Setback>) {
        let again = self.last_write.is_some_and(|(last, _)| last == fingerprint);
        if again && std::mem::take(&mut self.standing) {
            self.undone.push(now);
        }
        self.undone.retain(|&at| now < at + FIGHT_WINDOW);
        match self.undone.first() {
            Some(&first) if again && self.undone.len() >= UNDONE_BEFORE_PAUSE => {
                (first + FIGHT_WINDOW, Some(Setback::Paused))
            }
            _ => {
                let earliest = self.retry_at.max(self.create_at.filter(|_| creates));
                (earliest.unwrap_or(now), self.failure.clone().map(Setback::Failed))
            }
        }
    }

    pub fn is_worth_keeping(&self, now: Instant) -> bool {
        self.undone
            .last()
            .copied()
            .max(self.last_write.map(|(_, at)| at))
            .is_some_and(|at| now < at + FIGHT_WINDOW)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);

    /// Writes and has it undone at each of these minutes.
    fn undone_at(start: Instant, minutes: &[u32]) -> (History, Option<Setback>) {
        let (mut history, mut setback) = (History::default(), None);
        for &minute in minutes {
            history.succeeded(7, false, start + minute * MINUTE);
            setback = history.consider(7, false, start + minute * MINUTE).1;
        }
        (history, setback)
    }

    #[test]
    fn a_write_undone_three_times_in_ten_minutes_pauses_until_they_have_passed() {
        let start = Instant::now();
        let (mut history, setback) = undone_at(start, &[0, 1, 2]);

        assert_eq!(setback, Some(Setback::Paused));
        assert_eq!(
            history.consider(7, false, start + 9 * MINUTE),
            (start + 10 * MINUTE, Some(Setback::Paused))
        );
        assert_eq!(history.consider(7, false, start + 10 * MINUTE).1, None);
    }

    #[test]
    fn slower_undoing_or_another_write_is_no_fight() {
        let start = Instant::now();

        assert_eq!(undone_at(start, &[0, 6, 12]).1, None);
        assert_eq!(undone_at(start, &[0, 1, 2]).0.consider(8, false, start + 3 * MINUTE).1, None);
    }
}
