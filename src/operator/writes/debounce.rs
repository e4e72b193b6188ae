//! Turning a burst of changes to the `Kueue` resource into one write.

use std::time::Duration;

use tokio::time::Instant;

/// A cluster that never stands still gets its write after this many settling times.
pub const MAX_SETTLING_TIMES: u32 = 5;

#[derive(Debug)]
pub struct Debounce {
    quiet: Duration,
    burst: Option<Burst>,
}

#[derive(Debug)]
struct Burst {
    fingerprint: u64,
    began: Instant,
    changed: Instant,
}

impl Debounce {
    pub fn new(quiet: Duration) -> Self {
        Self { quiet, burst: None }
    }

    /// Notes the write that is wanted now, and says when it is due.
    pub fn due(&mut self, fingerprint: u64, now: Instant) -> Instant {
        let burst = self.burst.get_or_insert(Burst { fingerprint, began: now, changed: now });
        if burst.fingerprint != fingerprint {
            (burst.fingerprint, burst.changed) = (fingerprint, now);
        }
        (burst.changed + self.quiet).min(burst.began + self.quiet * MAX_SETTLING_TIMES)
    }

    pub fn end(&mut self) {
        self.burst = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_change_delays_the_write_up_to_five_settling_times() {
        let (start, second) = (Instant::now(), Duration::from_secs(1));
        let mut debounce = Debounce::new(2 * second);

        assert_eq!(debounce.due(1, start), start + 2 * second);
        assert_eq!(debounce.due(1, start + second), start + 2 * second);
        assert_eq!(debounce.due(2, start + second), start + 3 * second);
        assert_eq!(debounce.due(3, start + 9 * second), start + 10 * second);
        debounce.end();
        assert_eq!(debounce.due(3, start + 20 * second), start + 22 * second);
    }
}
