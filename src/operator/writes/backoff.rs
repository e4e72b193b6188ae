//! One backoff for all the writes of a kind.
//!
//! Each object backs off by itself too, but 5,000 LocalQueues that each retry every 16 seconds
//! are still 300 requests a second.

use tokio::time::Instant;

use crate::client::{backoff::Backoff, requests::CallError};

#[derive(Debug)]
pub struct KindBackoff {
    backoff: Backoff,
    until: Instant,
    /// The cause, if it is one that a write not yet tried would meet too.
    outage: Option<String>,
}

impl KindBackoff {
    pub fn new(now: Instant) -> Self {
        Self { backoff: Backoff::default(), until: now, outage: None }
    }

    pub fn failed(&mut self, error: &CallError, now: Instant) {
        // Requests that were in flight together fail together, and count once.
        if now >= self.until {
            self.until = now + self.backoff.after(error);
        }
        self.outage = error.is_outage().then(|| error.to_string());
    }

    /// When a write may go, if this backoff applies to it. A refusal may be about one object alone,
    /// so it costs the others nothing until they have been refused themselves.
    pub fn until(&self, has_failed: bool) -> Option<Instant> {
        (has_failed || self.outage.is_some()).then_some(self.until)
    }

    pub fn outage(&self) -> Option<&String> {
        self.outage.as_ref()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use serde_json::{from_value, json};

    use super::*;

    fn after_sixteen(code: u16, now: Instant) -> KindBackoff {
        let error = CallError::Refused(from_value(json!({"code": code})).unwrap());
        let mut backoff = KindBackoff::new(now);
        (0..16).for_each(|_| backoff.failed(&error, now));
        backoff
    }

    #[test]
    fn a_refusal_slows_only_retries_and_an_outage_slows_every_write() {
        let now = Instant::now();
        let (refused, throttled) = (after_sixteen(403, now), after_sixteen(429, now));

        assert_eq!(refused.until(false), None);
        for until in [refused.until(true), throttled.until(false)] {
            assert!(until > Some(now) && until <= Some(now + Duration::from_millis(250)));
        }
    }
}
