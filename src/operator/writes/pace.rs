//! Letting a few writes go at once and the rest at intervals, so that a pool that scales by
//! hundreds of nodes does not cost a write for each.

use std::time::Duration;

use tokio::time::Instant;

const BURST: u32 = 4;
const INTERVAL: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, Default)]
pub struct Pace {
    /// When a whole burst is allowed again.
    rested_at: Option<Instant>,
}

impl Pace {
    pub fn free_at(&self, now: Instant) -> Instant {
        let owed = self.rested_at.map_or(Duration::ZERO, |at| at.saturating_duration_since(now));
        now + owed.saturating_sub(INTERVAL * (BURST - 1))
    }

    pub fn count(&mut self, now: Instant) {
        self.rested_at = Some(self.rested_at.unwrap_or(now).max(now) + INTERVAL);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn four_writes_go_at_once_and_then_one_in_five_seconds() {
        let (mut pace, start) = (Pace::default(), Instant::now());
        let mut now = start;

        let seconds = [(); 7].map(|()| {
            now = pace.free_at(now);
            pace.count(now);
            (now - start).as_secs()
        });

        assert_eq!(seconds, [0, 0, 0, 0, 5, 10, 15]);
        assert_eq!(pace.free_at(now + INTERVAL), now + INTERVAL);
    }
}
