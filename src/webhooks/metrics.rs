//! The webhooks' part of `/metrics`.

use std::time::Instant;

use prometheus_client::{
    metrics::{counter::Counter, family::Family, gauge::Gauge, histogram::Histogram},
    registry::Registry,
};

use super::review::Verdict;

/// Beyond the `timeoutSeconds` that we ship.
const BUCKETS: [f64; 10] = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1.0, 2.5, 5.0];

type Labels<const N: usize> = [(&'static str, &'static str); N];

#[derive(Clone, Copy, Debug)]
pub(super) enum Outcome {
    Allowed,
    Warned,
    Patched,
    Denied,
    Invalid,
    Abandoned,
}

#[derive(Clone, Debug)]
pub(crate) struct Metrics {
    requests: Family<Labels<2>, Counter>,
    seconds: Family<Labels<1>, Histogram>,
    certificate_failing: Gauge,
}

/// One request. It is counted when dropped, so one that the API server gave up on is counted too.
pub(super) struct Observation<'a> {
    metrics: &'a Metrics,
    hook: &'static str,
    started: Instant,
    pub outcome: Outcome,
}

impl Outcome {
    const NAMES: [&str; 6] = ["allowed", "warned", "patched", "denied", "invalid", "abandoned"];

    pub fn of(verdict: &Verdict) -> Self {
        match verdict {
            Verdict::Deny(_) => Self::Denied,
            Verdict::Allow { patch, .. } if !patch.is_empty() => Self::Patched,
            Verdict::Allow { warnings, .. } if !warnings.is_empty() => Self::Warned,
            Verdict::Allow { .. } => Self::Allowed,
        }
    }
}

impl Default for Metrics {
    fn default() -> Self {
        let seconds = Family::<_, _>::new_with_constructor(|| Histogram::new(BUCKETS));
        Self { requests: Family::default(), seconds, certificate_failing: Gauge::default() }
    }
}

impl Metrics {
    pub(crate) fn register(registry: &mut Registry) -> Self {
        let metrics = Self::default();
        let Self { requests, seconds, certificate_failing } = metrics.clone();
        registry.register("webhook_requests", "Admission requests by outcome", requests);
        registry.register("webhook_duration_seconds", "Time to answer one", seconds);
        let help = "1 while the webhooks' certificate cannot be loaded, renewed or made trusted";
        registry.register("webhook_certificate_failing", help, certificate_failing);
        metrics
    }

    pub(super) fn set_certificate_failing(&self, failing: bool) {
        self.certificate_failing.set(failing.into());
    }

    /// A counter that first appears at 1 hides that increase from Prometheus.
    pub(super) fn start_at_zero(&self, hook: &'static str) {
        let webhook = ("webhook", hook);
        drop(self.seconds.get_or_create(&[webhook]));
        for outcome in Outcome::NAMES {
            self.requests.get_or_create(&[webhook, ("outcome", outcome)]).inc_by(0);
        }
    }

    pub(super) fn observe(&self, hook: &'static str) -> Observation<'_> {
        Observation { metrics: self, hook, started: Instant::now(), outcome: Outcome::Abandoned }
    }
}

impl Drop for Observation<'_> {
    fn drop(&mut self) {
        let (webhook, outcome) = (("webhook", self.hook), Outcome::NAMES[self.outcome as usize]);
        self.metrics.requests.get_or_create(&[webhook, ("outcome", outcome)]).inc();
        self.metrics
            .seconds
            .get_or_create(&[webhook])
            .observe(self.started.elapsed().as_secs_f64());
    }
}
