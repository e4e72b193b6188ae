//! What the explainer's `/metrics` shows. It needs no login, so no label names a namespace, a job or a node.

use std::{
    fmt,
    sync::{Mutex, atomic::AtomicU64},
};

use prometheus_client::{
    encoding::text::{encode_eof, encode_registry},
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};

use super::{counters::Counters, notices::Notices};
use crate::{
    explain::{
        diagnose::finding::Reason,
        usage::{Usage, Warning},
    },
    k8s::quantity::Quantity,
    webhooks::{self, lock},
};

const PREFIX: &str = "queue_steward";

type Amounts = Family<Vec<(&'static str, String)>, Gauge<f64, AtomicU64>>;

pub struct Metrics {
    registry: Registry,
    /// Those of the last survey, which replaces them all at once.
    figures: Mutex<Registry>,
    filled: Gauge,
    events: Family<[(&'static str, &'static str); 1], Counter>,
    events_pending: Gauge,
    pub surveys: Counter,
    pub leader: Gauge,
    pub recording_failing: Gauge,
    pub counters: Counters,
    pub webhooks: webhooks::Metrics,
}

impl Default for Metrics {
    fn default() -> Self {
        let mut registry = Registry::with_prefix(PREFIX);
        let (webhooks, (figures, filled, events, events_pending, surveys, leader)) =
            (webhooks::Metrics::register(&mut registry), Default::default());
        let (recording_failing, counters) = (Gauge::default(), Counters::default());
        registry.register_collector(Box::new(counters.clone()));
        let mut metrics = Self {
            registry,
            figures,
            filled,
            events,
            events_pending,
            surveys,
            leader,
            recording_failing,
            counters,
            webhooks,
        };
        let own = metrics.registry.sub_registry_with_prefix("explainer");
        own.register("ready", "1 once the cache is filled", metrics.filled.clone());
        own.register("leader", "1 on the replica that writes", metrics.leader.clone());
        own.register(
            "recording_failing",
            "1 while records cannot be written",
            metrics.recording_failing.clone(),
        );
        own.register(
            "surveys",
            "Times that answers were worked out again",
            metrics.surveys.clone(),
        );
        own.register("events", "Events by outcome", metrics.events.clone());
        own.register(
            "events_pending",
            "Events that have yet to be written",
            metrics.events_pending.clone(),
        );
        for outcome in ["written", "failed"] {
            metrics.events.get_or_create(&[("outcome", outcome)]).inc_by(0);
        }
        metrics
    }
}

impl Metrics {
    pub fn render(&self) -> Result<String, fmt::Error> {
        let mut text = String::new();
        encode_registry(&mut text, &self.registry)?;
        if self.is_filled() {
            encode_registry(&mut text, &lock(&self.figures))?;
        }
        encode_eof(&mut text)?;
        Ok(text)
    }

    pub fn is_filled(&self) -> bool {
        self.filled.get() == 1
    }

    pub fn set_filled(&self, is_filled: bool) {
        self.filled.set(is_filled.into());
    }

    pub fn count_event(&self, is_written: bool) {
        self.events
            .get_or_create(&[("outcome", if is_written { "written" } else { "failed" })])
            .inc();
    }

    pub fn set_events_pending(&self, count: usize) {
        self.events_pending.set(count.try_into().unwrap_or(i64::MAX));
    }

    pub fn set_figures(&self, notices: &Notices, usage: &Usage<'_>) {
        let mut registry = Registry::with_prefix(PREFIX);
        let mut family = |name: &str, help: &str| {
            let amounts = Amounts::default();
            registry.register(name, help, amounts.clone());
            move |labels: &[(&'static str, &str)], amount: Quantity| {
                let labels = labels.iter().map(|&(key, value)| (key, value.to_owned())).collect();
                amounts.get_or_create(&labels).inc_by(amount.as_f64());
            }
        };
        let waiting_jobs = family("waiting_jobs", "Jobs that wait, by their first cause");
        for (notice, _) in notices.lock().iter().flat_map(|all| all.values()) {
            let helps = notice
                .outlook
                .waiting_helps()
                .map_or("maybe", |helps| if helps { "yes" } else { "no" });
            let labels = [
                ("queue", notice.queue.as_str()),
                ("reason", &notice.reason.to_string()),
                ("waiting_helps", helps),
            ];
            waiting_jobs(&labels, Quantity::units(1));
        }
        let idle = family("idle_devices", "Accelerators on nodes in service that no pod has");
        let stranded = family("stranded_devices", "Idle accelerators where no waiting pod fits");
        let accelerators = || usage.flavors.iter().filter(|row| row.is_accelerator);
        for row in accelerators() {
            let labels = [("flavor", row.flavor), ("resource", row.resource)];
            row.on_nodes.idle.into_iter().for_each(|amount| idle(&labels, amount));
            row.on_nodes.stranded.into_iter().for_each(|amount| stranded(&labels, amount));
        }
        // A job may ask for a resource of any name, so only those that have quota are labels.
        let wanted = family("waiting_devices", "Accelerators that jobs without quota ask for");
        for line in &usage.waiting {
            for (resource, amount) in line
                .requests
                .iter()
                .filter(|(name, _)| accelerators().any(|row| row.resource == *name))
            {
                wanted(&[("queue", line.queue), ("resource", resource)], *amount);
            }
        }
        let held =
            family("quota_without_node", "Quota that is held by work whose pods find no node");
        for warning in &usage.warnings {
            if let Warning::AdmittedNotRunning { queue, amounts, why: Some(why), .. } = warning
                && [Reason::FitsNoNode, Reason::Fragmented, Reason::Unschedulable]
                    .contains(&why.reason)
            {
                amounts.iter().for_each(|&(resource, amount)| {
                    held(&[("queue", queue), ("resource", resource)], amount)
                });
            }
        }
        *lock(&self.figures) = registry;
    }
}
