//! What `/metrics` shows. No label takes its values from nodes, namespaces or workloads.

use std::{sync::atomic::AtomicU64, time::Duration};

use prometheus_client::{
    encoding::text::encode,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::{Metric, Registry},
};

use crate::{
    api::status::{Condition, Decision, Outcome, QuotaStatus, TeamStatus, Truth},
    cluster::source::Source,
    store::{AnyTable, Health},
    webhooks,
};

type By<const N: usize, M> = Family<[(&'static str, String); N], M>;
type Amount = Gauge<f64, AtomicU64>;

#[derive(Debug)]
pub struct Metrics {
    registry: Registry,
    reconciles: Counter,
    reconcile_seconds: Histogram,
    errors: By<1, Counter>,
    writes: By<1, Counter>,
    restarts: Counter,
    decisions: By<2, Gauge>,
    outcomes: By<1, Gauge>,
    conditions: By<1, Gauge>,
    watches: By<1, Gauge>,
    quota: By<2, Amount>,
    quota_terms: By<3, Amount>,
    team_quota: By<2, Amount>,
    team_namespaces: By<1, Amount>,
    budget_used: By<3, Amount>,
    leader: Gauge,
    settled: Gauge,
    pub(crate) webhooks: webhooks::Metrics,
}

impl Default for Metrics {
    fn default() -> Self {
        fn add<M: Metric + Clone + Default>(to: &mut Registry, name: &str, help: &str) -> M {
            let metric = M::default();
            to.register(name, help, metric.clone());
            metric
        }
        let mut registry = Registry::with_prefix("queue_steward");
        let to = &mut registry;
        let reconcile_seconds = Histogram::new(exponential_buckets(0.001, 4.0, 7));
        to.register("reconcile_duration_seconds", "Time to make a plan", reconcile_seconds.clone());
        let metrics = Self {
            reconciles: add(to, "reconciles", "Plans made"),
            reconcile_seconds,
            errors: add(to, "errors", "Failed requests"),
            writes: add(to, "writes", "Successful writes, the Lease aside"),
            restarts: add(to, "kueue_restarts", "Writes that changed the Kueue resource's spec"),
            outcomes: add(to, "decisions", "Current decisions by outcome"),
            decisions: add(to, "decision_reasons", "Current decisions by outcome and reason"),
            conditions: add(to, "condition", "The stack's conditions: 1 true, 0 false, -1 unknown"),
            watches: add(to, "watch_healthy", "0 while a watch is failing"),
            quota: add(to, "quota", "Nominal quota over the ClusterQueues that we keep"),
            quota_terms: add(to, "quota_terms", "The terms that add up to the quota"),
            team_quota: add(to, "team_quota", "A team's nominal quota over all flavors"),
            team_namespaces: add(to, "team_namespaces", "A team's managed namespaces"),
            budget_used: add(to, "budget_used_ratio", "The part of a budget that a team has used"),
            leader: add(to, "leader", "1 on the replica that writes"),
            settled: add(to, "settled", "1 while the leader has nothing under way"),
            webhooks: webhooks::Metrics::register(to),
            registry,
        };
        // A counter that first appears at 1 hides that increase from Prometheus.
        for operation in ["watch", "look", "write", "status", "event"] {
            metrics.errors.get_or_create(&[("operation", operation.to_owned())]).inc_by(0);
        }
        metrics.writes.get_or_create(&[("kind", Source::Kueue.kind().kind.to_owned())]).inc_by(0);
        metrics
    }
}

impl Metrics {
    pub fn render(&self) -> Result<String, std::fmt::Error> {
        let mut text = String::new();
        encode(&mut text, &self.registry)?;
        Ok(text)
    }

    /// A standby knows nothing of the cluster, so it reports nothing of it.
    pub fn set_leader(&self, leading: bool) {
        self.leader.set(leading.into());
        if !leading {
            self.watches.clear();
            self.set_status(&[], &[]);
            self.set_quota(&[], &[]);
            self.set_settled(false);
        }
    }

    pub(super) fn reconciled(&self, took: Duration) {
        self.reconciles.inc();
        self.reconcile_seconds.observe(took.as_secs_f64());
    }

    pub(super) fn failed(&self, operation: &'static str) {
        self.errors.get_or_create(&[("operation", operation.to_owned())]).inc();
    }

    pub(super) fn wrote(&self, kind: &'static str, restarts_kueue: bool) {
        self.writes.get_or_create(&[("kind", kind.to_owned())]).inc();
        self.restarts.inc_by(restarts_kueue.into());
    }

    pub(super) fn set_settled(&self, settled: bool) {
        self.settled.set(settled.into());
    }

    pub(super) fn set_watch(&self, source: Source, table: &dyn AnyTable) {
        let labels = [("resource", source.label())];
        match table.health() {
            Health::Syncing => {}
            Health::Unread => drop(self.watches.remove(&labels)),
            _ => drop(self.watches.get_or_create(&labels).set(table.failure().is_none().into())),
        }
    }

    pub(super) fn set_quota(&self, sums: &[QuotaStatus], teams: &[TeamStatus]) {
        self.quota.clear();
        self.quota_terms.clear();
        self.team_quota.clear();
        self.team_namespaces.clear();
        self.budget_used.clear();
        for sum in sums {
            let (flavor, resource) =
                (("flavor", sum.flavor.clone()), ("resource", sum.resource.clone()));
            for (term, adds, amount) in
                sum.terms().into_iter().filter(|(.., amount)| !amount.is_zero())
            {
                let labels = [flavor.clone(), resource.clone(), ("term", term.to_owned())];
                let amount = if adds { amount.as_f64() } else { -amount.as_f64() };
                self.quota_terms.get_or_create(&labels).set(amount);
            }
            self.quota.get_or_create(&[flavor, resource]).set(sum.quota.as_f64());
        }
        for TeamStatus { name, namespaces, quota, budgets, .. } in teams {
            for budget in budgets {
                let labels = [
                    ("team", name.clone()),
                    ("resource", budget.resource.clone()),
                    ("per", budget.per.clone()),
                ];
                self.budget_used.get_or_create(&labels).set(budget.used_hours / budget.hours);
            }
            self.team_namespaces.get_or_create(&[("team", name.clone())]).set(*namespaces as f64);
            for (resource, amount) in quota {
                let labels = [("team", name.clone()), ("resource", resource.clone())];
                self.team_quota.get_or_create(&labels).set(amount.as_f64());
            }
        }
    }

    pub(super) fn set_status(&self, decisions: &[Decision], conditions: &[Condition]) {
        self.decisions.clear();
        self.conditions.clear();
        for outcome in [Outcome::Enabled, Outcome::Withheld, Outcome::Fallback, Outcome::Conflict] {
            self.outcomes.get_or_create(&[("outcome", outcome.to_string())]).set(0);
        }
        for Decision { outcome, reason, .. } in decisions {
            self.outcomes.get_or_create(&[("outcome", outcome.clone())]).inc();
            self.decisions
                .get_or_create(&[("outcome", outcome.clone()), ("reason", reason.clone())])
                .inc();
        }
        for condition in conditions {
            let value = match condition.status {
                Truth::True => 1,
                Truth::False => 0,
                Truth::Unknown => -1,
            };
            self.conditions.get_or_create(&[("type", condition.r#type.clone())]).set(value);
        }
    }
}
