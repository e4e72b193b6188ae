//! The planner: from a stack and a cluster's facts to the objects that should exist, and why.
//!
//! It does no I/O and reads no clock. Where it needs to know more it asks a [`Question`] and
//! meanwhile takes the cautious side; the caller answers and plans again.

mod access;
mod backend;
mod capabilities;
mod changed;
mod commands;
mod components;
mod conditions;
mod context;
pub mod desired;
mod devices;
mod disruption;
mod draft;
mod fair_sharing;
mod frameworks;
mod legacy;
mod namespaces;
pub(crate) mod observed;
mod omissions;
mod origins;
mod other_kueues;
mod plain_kueue;
mod queues;
mod quota_tables;
pub mod render;
mod report;
mod settings;
mod typos;
mod versions;

use std::collections::BTreeSet;

use capabilities::Capabilities;
use context::Context;
use desired::Desired;
pub use plain_kueue::KueueConfig;
use queues::QuotaSummary;
use report::{Report, Topic, Verdict, why};
use versions::Operators;

use crate::{
    api::{
        stack::{KueueComponent, ManagementState},
        status::{Condition, Decision, OperatorStatus, Reason},
    },
    cluster::{
        Cluster, Setback,
        facts::Stack,
        offline::Snapshot,
        questions::{Answer, Question},
    },
    quota::inventory::Inventory,
};

#[derive(Debug, Default, PartialEq)]
pub struct Plan {
    /// In an order in which they can be applied. Those that are right already are here too.
    pub objects: Vec<Desired>,
    pub decisions: Vec<Decision>,
    /// As they will be once the objects are applied.
    pub conditions: Vec<Condition>,
    pub operators: Vec<OperatorStatus>,
    pub frameworks: Vec<String>,
    /// Everything that the plan rests on, answered or not.
    pub questions: BTreeSet<Question>,
    /// Checks that could not be made.
    pub notes: BTreeSet<String>,
    /// For a Kueue without kueue-operator, the file that it should have, or why that is unknown.
    pub kueue_config: Option<Result<KueueConfig, String>>,
    /// The subjects that are withheld with nothing amiss, such as a framework that nobody asked for.
    pub harmless: BTreeSet<String>,
    /// The subjects that are withheld only until Kueue has started.
    pub(crate) awaiting_kueue: BTreeSet<String>,
    /// What was asked for, and would not be in force even once Kueue has started.
    pub unmet: Vec<String>,
    /// The questions to ask again and again, because their answer changes as work ends.
    pub polled: BTreeSet<Question>,
    pub quota: QuotaSummary,
}

impl Plan {
    pub fn changes(&self) -> impl Iterator<Item = &Desired> {
        self.objects.iter().filter(|desired| desired.is_change())
    }

    /// Whether the decision calls for nobody's attention.
    pub(crate) fn is_expected(&self, decision: &Decision) -> bool {
        decision.is_enabled() || self.harmless.contains(&decision.subject)
    }

    pub fn restarts_kueue(&self) -> bool {
        self.objects.iter().any(Desired::restarts_kueue)
    }

    pub fn unanswered(&self, cluster: &Cluster) -> Vec<Question> {
        let open = self.questions.iter().filter(|question| !cluster.answers.contains_key(question));
        open.cloned().collect()
    }

    /// The cause, if a question about running work or served kinds could not be answered.
    pub fn failed_look<'a>(&self, cluster: &'a Cluster) -> Option<&'a str> {
        let asked =
            self.questions.iter().filter(|question| !matches!(question, Question::Selector(_)));
        asked.filter_map(|question| cluster.answers.get(question)).find_map(|answer| match answer {
            Answer::Failed(cause) => Some(cause.as_str()),
            _ => None,
        })
    }
}

pub fn plan(stack: &Stack, cluster: &Cluster) -> Plan {
    let components = &stack.spec.components;
    let mut report = Report::default();
    let spelling = typos::check_fields(stack, &mut report);
    if components.kueue.management_state == ManagementState::Removed {
        let conditions = conditions::when_removed(stack, &report);
        let unmet = conditions::unmet_when_removed(&report, cluster);
        return Plan { conditions, decisions: report.decisions(), unmet, ..Plan::default() };
    }
    let operators = Operators::discover(cluster);
    let mut plan = Plan { operators: operators.statuses(), ..Plan::default() };
    report_failed_reads(&components.kueue, cluster, &mut report);
    if components.kueue.auto_create_queues {
        (plan.quota.sums, plan.quota.teams) =
            (stack.status.quota.clone(), stack.status.teams.clone());
        plan.quota.departments.clone_from(&stack.status.departments);
        plan.quota.columns.clone_from(&stack.status.summary);
    }

    let obstacle = match spelling
        .and_then(|()| Capabilities::open(cluster, &operators, &mut report))
    {
        Ok(capabilities) => {
            let inventory = Inventory::take(cluster);
            let context =
                Context { cluster, components, asked: &components.kueue, capabilities, inventory };
            plan_objects(&context, &mut plan, &mut report);
            None
        }
        Err(why) => {
            report.add(Topic::Kueue, "cluster", Verdict::withheld(why.clone()).blocking());
            plan.frameworks =
                cluster.kueue_spec().map_or(Vec::new(), |spec| spec.frameworks.clone());
            Some(why)
        }
    };
    typos::check_legacy_namespace(&components.kueue, cluster, &mut report);
    observed::report_terminating(&components.kueue, cluster, &mut report);
    report_stuck_writes(&plan, cluster, &mut report);
    if cluster.offline {
        omissions::note(cluster, operators.plain(), &components.kueue, &mut report);
    }
    plan.conditions = conditions::once_applied(
        stack,
        cluster,
        &operators,
        &plan.frameworks,
        obstacle.as_ref(),
        &report,
    );
    plan.unmet =
        conditions::unmet(stack, cluster, &plan.conditions, plan.restarts_kueue(), &report);
    plan.awaiting_kueue = conditions::awaiting_kueue(&plan.conditions, cluster, &report);
    (plan.decisions, plan.harmless) = (report.decisions(), report.harmless());
    if obstacle.is_some_and(|why| why.reason == Reason::ReadFailed) {
        keep_last_decisions(stack, &mut plan);
    }
    (plan.questions, plan.polled, plan.notes) = (report.questions, report.polled, report.notes);
    plan
}

fn report_failed_reads(asked: &KueueComponent, cluster: &Cluster, report: &mut Report) {
    for (source, cause) in cluster.failures() {
        let label = source.label();
        let is_optional = source.is_optional(&asked.capacity);
        let consequence = if is_optional {
            "quota is counted without it"
        } else {
            "what depends on it stays as it is"
        };
        let why = why!(ReadFailed, "cannot read {label}, so {consequence}: {cause}");
        report.add(Topic::Watch, &label, Verdict::withheld(why).blocking_if(!is_optional));
    }
}

fn plan_objects(context: &Context<'_>, plan: &mut Plan, report: &mut Report) {
    let kueue = match context.capabilities.plain() {
        None => backend::plan(context, report),
        Some(plain) => {
            let (kueue, file) = plain_kueue::plan(context, plain, report);
            plan.kueue_config = Some(file);
            kueue
        }
    };
    let in_force = kueue.in_force.as_ref();
    let namespaces = namespaces::plan(context, in_force, report);
    plan.objects = queues::plan(context, in_force, &mut plan.quota, report);
    plan.objects.splice(..0, kueue.object.into_iter().chain(namespaces));
    plan.objects.extend(access::plan(context, report));
    plan.frameworks = kueue.in_force.map(|spec| spec.frameworks).unwrap_or_default();
}

/// The plan for the stack in some files, with its questions answered from them. Nothing if they have no stack.
pub fn offline(snapshot: &mut Snapshot) -> Option<Plan> {
    loop {
        let plan = plan(snapshot.cluster.stack()?, &snapshot.cluster);
        match plan.unanswered(&snapshot.cluster) {
            open if open.is_empty() => return Some(plan),
            open => snapshot.answer(open),
        }
    }
}

fn report_stuck_writes(plan: &Plan, cluster: &Cluster, report: &mut Report) {
    for desired in plan.changes() {
        let (source, key) = desired.id();
        let verdict = match cluster.setbacks.get(&(source, key.clone())) {
            None => continue,
            Some(Setback::Failed(cause)) => Verdict::withheld(why!(
                WriteFailed,
                "the write failed and will be tried again: {cause}"
            )),
            Some(Setback::Paused) => Verdict::conflict(why!(
                Drift,
                "our write was undone three times in ten minutes, so it is paused until those ten \
                 minutes have passed. `kubectl get {} {} --show-managed-fields -o yaml` names the \
                 other writer: stop it, or make it and the stack agree",
                source.kind().plural,
                key.name,
            )),
        };
        report.replace(Topic::of(source), &key.to_string(), verdict.blocking());
    }
}

/// While we cannot read, the last decisions are still the ones in force.
fn keep_last_decisions(stack: &Stack, plan: &mut Plan) {
    let status = &stack.status;
    let lasting = |decision: &&Decision| {
        !["field/", "watch/", "kueue/"].iter().any(|topic| decision.subject.starts_with(topic))
    };
    plan.decisions.extend(status.decisions.iter().filter(lasting).cloned());
    if plan.operators.is_empty() {
        plan.operators = status.operators.clone();
    }
    if plan.frameworks.is_empty() {
        plan.frameworks = status.frameworks.clone();
    }
}
