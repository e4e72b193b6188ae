//! How long to wait before trying again.

use std::time::Duration;

use super::requests::CallError;

const FIRST_DELAY: Duration = Duration::from_millis(250);
const MAX_DELAY: Duration = Duration::from_secs(16);

/// Doubles with each failure, with jitter so that retries do not arrive together.
#[derive(Clone, Copy, Debug, Default)]
pub struct Backoff {
    failures: u32,
}

impl Backoff {
    pub fn failures(self) -> u32 {
        self.failures
    }

    /// Counts a failure, and says how long to wait after it.
    pub fn fail(&mut self) -> Duration {
        let delay = FIRST_DELAY.saturating_mul(2u32.saturating_pow(self.failures)).min(MAX_DELAY);
        self.failures = self.failures.saturating_add(1);
        delay.mul_f64(1.0 - fastrand::f64() / 4.0)
    }

    /// As [`fail`](Self::fail), but no sooner than the server asked.
    pub fn after(&mut self, error: &CallError) -> Duration {
        self.fail().max(error.retry_after().min(MAX_DELAY))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn the_wait_doubles_up_to_a_limit() {
        let mut backoff = Backoff::default();

        for most in [250, 500, 1000, 2000, 4000, 8000, 16_000, 16_000].map(Duration::from_millis) {
            assert!((most * 3 / 4..=most).contains(&backoff.fail()), "{most:?}");
        }
    }

    #[test]
    fn the_server_may_ask_for_a_longer_wait_up_to_the_same_limit() {
        let wait = |seconds: u32| {
            let status = json!({"code": 429, "details": {"retryAfterSeconds": seconds}});
            Backoff::default().after(&CallError::Refused(from_value(status).unwrap()))
        };

        assert_eq!([wait(3), wait(3600)], [Duration::from_secs(3), MAX_DELAY]);
    }
}
