//! Writing the stack's status, when it has changed and says what is really in force.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use k8s_openapi::jiff::Timestamp;
use kube::{
    Client,
    api::{Patch, PatchParams},
};
use serde_json::{json, value::RawValue};
use tokio::{task::JoinSet, time::Instant};

use super::{
    events,
    metrics::Metrics,
    next_of, quota_changes,
    writes::{debounce::MAX_SETTLING_TIMES, pace::Pace},
};
use crate::{
    api::{
        names::{STACK_NAME, STEWARD},
        status::{Decision, StackStatus},
    },
    client::{
        backoff::Backoff,
        requests::{CallError, Collection, DEADLINE, call},
    },
    cluster::{Cluster, facts::Stack, source::Source},
    plan::{Plan, observed::is_kueue_available},
    store::{AnyTable, Entry, Revision},
};

const MAX_SIMILAR_DECISIONS: usize = 32;
const MAX_DECISIONS: usize = 200;
const MAX_QUOTA_ROWS: usize = 1024;
/// kueue-operator's conditions name no generation, so after a new spec `Available` is about the old
/// pods until it notices. It says so by reporting the rollout, unless that is too quick to be seen.
const RESTART_NOTICED_WITHIN: Duration = Duration::from_secs(10);

/// What is left of a budget changes with every record, so by itself it is written only this often.
const BUDGET_INTERVAL: Duration = Duration::from_secs(60);

pub type Done = Result<Box<RawValue>, CallError>;

pub struct Publisher {
    client: Client,
    metrics: Arc<Metrics>,
    /// A cluster that never leaves us idle must still get its status.
    max_hold: Duration,
    held_since: Option<Instant>,
    /// Until when an `Available` may date from before our last restart of Kueue.
    restart_unnoticed_until: Option<Instant>,
    failing: bool,
    repeats: Backoff,
    retry_at: Option<Instant>,
    /// The last status sent. Needing it again means that it did not land, or did not last.
    sent: Option<StackStatus>,
    /// The subjects that the stored status withholds for a reason that is worth no warning.
    harmless: BTreeSet<String>,
    /// Since the last status, a ClusterQueue has been written.
    pub wrote_quota: bool,
    /// Slows a status that differs only in its quota sums, since those change with every node.
    pace: Pace,
    next_budget_write: Option<Instant>,
    alarm: Option<Instant>,
    task: JoinSet<Done>,
}

impl Publisher {
    pub fn new(client: Client, settle: Duration, metrics: Arc<Metrics>) -> Self {
        Self {
            client,
            metrics,
            max_hold: settle * MAX_SETTLING_TIMES + DEADLINE * 2,
            held_since: None,
            restart_unnoticed_until: None,
            failing: false,
            repeats: Backoff::default(),
            retry_at: None,
            sent: None,
            harmless: BTreeSet::new(),
            wrote_quota: false,
            pace: Pace::default(),
            next_budget_write: None,
            alarm: None,
            task: JoinSet::new(),
        }
    }

    pub fn expect_restart(&mut self) {
        self.restart_unnoticed_until = Some(Instant::now() + RESTART_NOTICED_WITHIN);
    }

    /// While `working` the status is about to change again, so it is held back for a while.
    pub fn consider(&mut self, plan: Plan, working: bool, cluster: &Cluster) {
        let now = Instant::now();
        self.alarm = None;
        let held_since = self.held_since.take().unwrap_or(now);
        let Some(stack) =
            cluster.stacks.named(STACK_NAME).found().filter(|stack| !stack.terminating)
        else {
            self.metrics.set_quota(&[], &[]);
            return self.metrics.set_status(&[], &[]);
        };
        let available = is_kueue_available(&plan.conditions);
        let reports_rollouts = cluster.kueue.only().is_some_and(|kueue| {
            kueue.fact.conditions.iter().any(|condition| condition.r#type == "Progressing")
        });
        self.restart_unnoticed_until.take_if(|at| *at <= now || !available || !reports_rollouts);
        let longest = held_since + self.max_hold;
        let hold_until = if working {
            longest
        } else {
            self.restart_unnoticed_until.unwrap_or(now).min(longest)
        };
        let stored = &stack.fact.status;
        let misleads = stored.observed_generation == stack.fact.generation
            && is_kueue_available(&stored.conditions)
            && !available;
        if now < hold_until && !misleads {
            (self.held_since, self.alarm) = (Some(held_since), Some(hold_until));
            return self.store_settings(stack, now);
        }
        self.metrics.set_status(&plan.decisions, &plan.conditions);
        let harmless = &plan.harmless | &plan.awaiting_kueue;
        self.metrics.set_quota(&plan.quota.sums, &plan.quota.teams);
        let status = status_of(plan, &stack.fact);
        if status == stack.fact.status {
            self.harmless = harmless;
            return;
        }
        if !self.task.is_empty() || !cluster.stacks.is_known() {
            return;
        }
        if without_hours(&status) == without_hours(stored) {
            if self.next_budget_write > Some(now) {
                // The next record causes another plan, and is at most a minute away.
                return;
            }
            self.next_budget_write = Some(now + BUDGET_INTERVAL);
        }
        if self.sent.as_ref().is_some_and(|sent| !says_the_same(sent, &status)) && !self.failing {
            (self.repeats, self.retry_at) = (Backoff::default(), None);
        }
        if let Some(retry_at) = self.retry_at.filter(|at| *at > now) {
            self.alarm = Some(retry_at);
            return;
        }
        let mut news =
            events::news((&stored.decisions, &self.harmless), (&status.decisions, &harmless));
        let follows_amounts = stored.quota != status.quota
            && stored.conditions == status.conditions
            && !self.wrote_quota;
        if follows_amounts && news.is_empty() {
            if self.pace.free_at(now) > now {
                self.alarm = Some(self.pace.free_at(now));
                return;
            }
            self.pace.count(now);
        }
        if follows_amounts && stored.quota.is_empty() {
            // An earlier release's status had no sums. Adding them is worth no Event.
            news.retain(|new| {
                stored.decisions.iter().any(|old| old.subject == new.decision.subject)
            });
        }
        // When we stop keeping quota the sums leave the status, though no quota has changed.
        let has_sums = !stored.quota.is_empty() && !status.quota.is_empty();
        if std::mem::take(&mut self.wrote_quota) || has_sums {
            let changes =
                quota_changes::between(stored, &status).into_iter().take(MAX_SIMILAR_DECISIONS);
            news.extend(changes.map(|decision| events::News { decision, is_warning: false }));
        }
        let (client, metrics, of) =
            (self.client.clone(), self.metrics.clone(), stack.revision.clone());
        (self.sent, self.harmless) = (Some(status.clone()), harmless);
        self.task.spawn(async move {
            // Events go first, so that whoever sees the new status finds its Events too.
            events::publish(&client, &of, news, &metrics).await;
            write(&client, &of, &status).await
        });
    }

    /// New settings are stored as soon as we act on them, ahead of the rest of the status. A typo in
    /// the next edit would otherwise bring back the older ones, and move quota back with them.
    fn store_settings(&mut self, stack: &Entry<Stack>, now: Instant) {
        let Stack { status: stored, last_good_settings: settings, .. } = &stack.fact;
        let is_outdated =
            stored.last_good_settings.is_some() && stored.last_good_settings != *settings;
        if !is_outdated || !self.task.is_empty() {
            return;
        }
        let is_repeat = self.sent.as_ref().is_some_and(|sent| sent.last_good_settings == *settings);
        if let Some(retry_at) = self.retry_at.filter(|at| is_repeat && *at > now) {
            self.alarm = self.alarm.min(Some(retry_at));
            return;
        }
        let status = StackStatus { last_good_settings: settings.clone(), ..stored.clone() };
        let (client, of) = (self.client.clone(), stack.revision.clone());
        self.sent = Some(status.clone());
        self.task.spawn(async move { write(&client, &of, &status).await });
    }

    pub async fn next_done(&mut self) -> Done {
        next_of(&mut self.task).await
    }

    pub fn record(&mut self, done: Done, cluster: &mut Cluster) {
        self.failing = done.is_err();
        match done {
            Ok(stack) => {
                cluster.stacks.written(&stack);
                self.retry_at = Some(Instant::now() + self.repeats.fail());
                self.metrics.wrote(Source::Stack.kind().kind, false);
            }
            Err(error) => {
                self.retry_at = Some(Instant::now() + self.repeats.after(&error));
                self.metrics.failed("status");
                tracing::warn!(cause = error.to_string(), "cannot write the status");
            }
        }
    }

    pub fn alarm(&self) -> Option<Instant> {
        self.alarm
    }

    pub fn is_busy(&self) -> bool {
        self.alarm.is_some() || !self.task.is_empty()
    }
}

fn says_the_same(one: &StackStatus, other: &StackStatus) -> bool {
    let timeless = |status: &StackStatus| {
        let mut status = status.clone();
        status.conditions.iter_mut().for_each(|condition| condition.last_transition_time = None);
        status
    };
    timeless(one) == timeless(other)
}

fn without_hours(status: &StackStatus) -> StackStatus {
    let mut status = status.clone();
    for budget in status.teams.iter_mut().flat_map(|team| &mut team.budgets) {
        (budget.used_hours, budget.left_hours) = (0.0, f64::from(!budget.is_spent()));
    }
    status
}

fn status_of(plan: Plan, stack: &Stack) -> StackStatus {
    let Plan { mut conditions, decisions, operators, frameworks, mut quota, .. } = plan;
    quota.sums.truncate(MAX_QUOTA_ROWS);
    for condition in &mut conditions {
        let same = stack
            .status
            .conditions
            .iter()
            .find(|old| (&old.r#type, old.status) == (&condition.r#type, condition.status));
        let since = same.and_then(|old| old.last_transition_time.clone());
        condition.last_transition_time = since.or_else(|| Some(format!("{:.0}", Timestamp::now())));
    }
    StackStatus {
        observed_generation: stack.generation,
        operators,
        frameworks,
        decisions: bounded(decisions),
        conditions,
        quota: quota.sums,
        teams: quota.teams,
        departments: quota.departments,
        summary: quota.columns,
        last_good_settings: stack.last_good_settings.clone(),
    }
}

/// Keeps the first few decisions of each topic, outcome and reason, and counts the rest.
fn bounded(decisions: Vec<Decision>) -> Vec<Decision> {
    let mut kept = Vec::new();
    let mut runs: BTreeMap<(String, String, String), (usize, usize)> = BTreeMap::new();
    for decision in decisions {
        let (topic, name) = decision.subject.split_once('/').unwrap_or_default();
        let (shown, hidden) = runs
            .entry((topic.to_owned(), decision.outcome.clone(), decision.reason.clone()))
            .or_default();
        if name == "*" || (*shown < MAX_SIMILAR_DECISIONS && kept.len() < MAX_DECISIONS) {
            *shown += 1;
            kept.push(decision);
        } else {
            *hidden += 1;
        }
    }
    let summaries = runs.into_iter().filter(|(_, (_, hidden))| *hidden > 0).map(
        |((topic, outcome, reason), (_, hidden))| {
            let message =
                format!("and {hidden} more like it; `queue-steward plan -v` lists them all");
            Decision { subject: format!("{topic}/*"), outcome, reason, message }
        },
    );
    kept.extend(summaries);
    kept
}

async fn write(client: &Client, of: &Revision, status: &StackStatus) -> Done {
    let patch = serde_json::from_value(json!([
        {"op": "test", "path": "/metadata/uid", "value": of.uid},
        {"op": "add", "path": "/status", "value": status},
    ]))?;
    let kind = Source::Stack.kind();
    let params = PatchParams { field_manager: Some(STEWARD.to_owned()), ..PatchParams::default() };
    let request = Collection::new(kind.api_version, kind.plural).request();
    let request =
        request.patch_subresource("status", STACK_NAME, &params, &Patch::Json::<()>(patch))?;
    Ok(RawValue::from_string(call(client, request).await?)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_run_is_summed_up_and_hides_no_other_kind_of_decision() {
        let decision = |name: usize, reason: &str| Decision {
            subject: format!("localqueue/{name}"),
            outcome: "Withheld".to_owned(),
            reason: reason.to_owned(),
            message: String::new(),
        };
        let all = (0..5000)
            .map(|name| decision(name, "WouldDisrupt"))
            .chain([decision(5000, "WriteFailed")]);

        let kept = bounded(all.collect());

        assert_eq!(kept.len(), 34);
        assert_eq!(kept[32].reason, "WriteFailed");
        assert!(kept[33].message.contains("4968 more"));
        assert_eq!(bounded(kept.clone()), kept);
    }
}
