//! What holds now, as opposed to what will once a plan is applied.

use std::collections::BTreeSet;

use super::{
    Plan,
    components::needs,
    conditions::{
        DEVICES_MAPPED, KUEUE_AVAILABLE, KUEUE_CONFIGURED, QUEUES_READY, READY, condition,
    },
    desired::{Action, Content, Desired},
    report::{Report, Topic, Verdict, Why, subject, why},
};
use crate::{
    api::{
        names::{ADMIN_BINDING, VIEWER_BINDING},
        stack::{KueueComponent, ManagementState},
        status::{Condition, Outcome, Reason, Truth},
    },
    cluster::{Cluster, facts::Stack, source::Source},
};

/// Objects that we should keep, and that no write can bring back until their deletion has ended.
pub(super) fn report_terminating(asked: &KueueComponent, cluster: &Cluster, report: &mut Report) {
    for (key, queue) in cluster.local_queues.iter().filter(|(_, queue)| queue.terminating) {
        let namespace = cluster.namespaces.named(&key.namespace).found();
        let managed = namespace.is_some_and(|namespace| {
            cluster.enrolment(&key.namespace, namespace.fact).is_managed() && !namespace.terminating
        });
        let kept = key.name == asked.local_queue_name() || queue.fact.claim.seems_ours();
        if asked.auto_create_queues && managed && kept {
            report.add(Topic::LocalQueue, &key.to_string(), Verdict::terminating());
        }
    }
    for (name, groups, binding) in [
        (ADMIN_BINDING, &asked.admin_groups, cluster.admin_binding.only()),
        (VIEWER_BINDING, &asked.viewer_groups, cluster.viewer_binding.only()),
    ] {
        if !groups.is_empty() && binding.is_some_and(|binding| binding.terminating) {
            report.add(Topic::Access, name, Verdict::terminating());
        }
    }
}

pub(crate) fn is_kueue_available(conditions: &[Condition]) -> bool {
    conditions
        .iter()
        .any(|condition| condition.r#type == KUEUE_AVAILABLE && condition.status == Truth::True)
}

impl Plan {
    /// Takes back whatever the plan says that rests on `pending` writes, or on Kueue starting.
    pub(crate) fn limit_to_observed(
        &mut self,
        pending: &Pending,
        stack: &Stack,
        cluster: &Cluster,
    ) {
        if stack.spec.components.kueue.management_state == ManagementState::Removed {
            return;
        }
        let is_plain = self.kueue_config.is_some();
        if cluster.kueue.is_known() && !is_plain {
            self.frameworks =
                cluster.kueue_spec().map_or(Vec::new(), |spec| spec.frameworks.clone());
        }
        let mut unmet = pending.unmet.clone();
        let is_off = |name: &str| !self.frameworks.iter().any(|live| live == name);
        for need in needs(&stack.spec.components) {
            if let Some(off) = need.frameworks.iter().find(|framework| is_off(framework.name())) {
                let component = need.component;
                let why = why!(
                    Pending,
                    "{component} needs {off}, which the Kueue resource does not list"
                );
                unmet.push((need.condition, why));
            }
        }
        let unreported = self.conditions.iter().any(|condition| {
            condition.r#type == KUEUE_AVAILABLE && condition.status == Truth::Unknown
        });
        if unreported {
            let reporter = if is_plain { "its Deployment" } else { "kueue-operator" };
            let why = why!(NotReported, "{reporter} has not yet reported Kueue available");
            unmet.push((READY, why));
        }
        for (name, why) in unmet {
            let mut all = self.conditions.iter_mut();
            if let Some(held) =
                all.find(|condition| condition.r#type == name && condition.status == Truth::True)
            {
                *held = condition(stack, name, (Truth::False, why));
            }
        }

        if pending.changes_quota {
            self.quota.limit_to_observed(&stack.status, cluster);
        }

        let enabled = Outcome::Enabled.to_string();
        for decision in self.decisions.iter_mut().filter(|decision| decision.outcome == enabled) {
            if pending.subjects.contains(&decision.subject) {
                decision.outcome = Outcome::Withheld.to_string();
                decision.reason = Reason::Pending.to_string();
                decision.message = "it is planned, and not yet in force".to_owned();
            }
        }
    }
}

/// What a plan's writes have yet to bring about.
pub(crate) struct Pending {
    /// The conditions that do not hold until then.
    unmet: Vec<(&'static str, Why)>,
    /// The decisions that are not in force until then.
    subjects: BTreeSet<String>,
    changes_quota: bool,
}

impl Pending {
    pub(crate) fn of(changes: &[Desired], cluster: &Cluster) -> Self {
        let changes_quota = changes.iter().any(|desired| desired.quota().is_some());
        // While a pool scales, quota is always a few seconds behind. That must not make Ready false.
        let is_ready = cluster.stack().is_some_and(|stack| {
            let mut conditions = stack.status.conditions.iter();
            stack.status.observed_generation == stack.generation
                && conditions.any(|condition| {
                    condition.r#type == QUEUES_READY && condition.status == Truth::True
                })
        });
        let changes: Vec<&Desired> = changes
            .iter()
            .filter(|desired| !(is_ready && desired.changes_only_amounts()))
            .collect();
        let live = cluster.kueue_spec().map(|spec| spec.sorted()).unwrap_or_default();
        let planned = changes.iter().find_map(|desired| {
            let after = match &desired.action {
                Action::Update(update) => update.after.as_ref(),
                _ => None,
            };
            match after.unwrap_or(&desired.content) {
                Content::Kueue(kueue) => Some(kueue.spec.sorted()),
                _ => None,
            }
        });
        let planned = planned.as_ref().unwrap_or(&live);

        let mut subjects = BTreeSet::new();
        for name in planned.frameworks.iter().filter(|name| !live.frameworks.contains(name)) {
            subjects.insert(subject(Topic::Framework, name));
        }
        for mapping in planned.mappings.iter().filter(|mapping| !live.mappings.contains(mapping)) {
            subjects.insert(subject(Topic::Mapping, &mapping.name));
            let classes = mapping.device_class_names.iter();
            subjects.extend(classes.map(|class| subject(Topic::DeviceClass, class)));
        }
        // LocalQueues and namespaces come in thousands, and have no decision while all is well.
        let in_bulk = [Source::LocalQueues, Source::Namespaces];
        let few = changes.iter().filter(|desired| !in_bulk.contains(&desired.content.source()));
        subjects.extend(few.map(|desired| subject_of(desired)));

        let queues = [
            Source::PriorityClasses,
            Source::Topologies,
            Source::Flavors,
            Source::Cohorts,
            Source::ClusterQueues,
            Source::LocalQueues,
        ];
        let remapped = planned.mappings != live.mappings;
        let areas: [(&str, &[Source]); 4] = [
            (READY, Source::ALL),
            (KUEUE_CONFIGURED, &[Source::Kueue]),
            (DEVICES_MAPPED, if remapped { &[Source::Kueue] } else { &[] }),
            (QUEUES_READY, &queues),
        ];
        let unmet = areas.into_iter().filter_map(|(name, sources)| {
            let mut due =
                changes.iter().filter(|desired| sources.contains(&desired.content.source()));
            Some((name, describe(due.next()?, due.count())))
        });
        Self { unmet: unmet.collect(), subjects, changes_quota }
    }
}

fn subject_of(desired: &Desired) -> String {
    subject(Topic::of(desired.content.source()), &desired.key.to_string())
}

fn describe(first: &Desired, others: usize) -> Why {
    let more = if others == 0 { String::new() } else { format!(" (and {others} more)") };
    let state = match first.action {
        Action::Create => {
            "it does not exist, and is about to be created. If this lasts or recurs, something \
             else keeps deleting it"
        }
        Action::Delete(_) => "it has yet to be deleted",
        Action::Update(_) | Action::Keep => "it has yet to be updated",
    };
    why!(Pending, "{}{more}: {state}", subject_of(first))
}
