//! How many reviews one user, or one namespace, may ask for.

use std::{
    collections::HashMap,
    sync::Mutex,
    time::{Duration, Instant},
};

use crate::webhooks::lock;

pub struct RateLimit {
    whose: &'static str,
    per_second: u32,
    burst: u32,
    /// By name: when they will have their whole burst again.
    rested: Mutex<HashMap<String, Instant>>,
}

impl RateLimit {
    pub fn new(whose: &'static str, per_second: u32, burst: u32) -> Self {
        Self { whose, per_second, burst, rested: Mutex::default() }
    }

    pub fn take(&self, name: &str, now: Instant) -> Result<(), String> {
        let Self { whose, per_second, burst, rested } = self;
        let mut all = lock(rested);
        all.retain(|_, rested| *rested > now);
        let rested = all.entry(name.to_owned()).or_insert(now);
        let cost = Duration::from_secs(1) / *per_second;
        if *rested + cost > now + cost * *burst {
            return Err(format!(
                "{whose} may ask for {per_second} reviews a second, or {burst} at once; try again shortly"
            ));
        }
        *rested += cost;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_user_has_a_burst_and_then_a_steady_rate_and_takes_nothing_from_another() {
        let (limit, now) = (RateLimit::new("one user", 2, 20), Instant::now());
        let allowed = |user, at| (0..100).filter(|_| limit.take(user, at).is_ok()).count();

        assert_eq!(
            [allowed("a", now), allowed("b", now), allowed("a", now + Duration::from_secs(1))],
            [20, 20, 2]
        );
    }
}
