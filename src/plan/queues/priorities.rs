//! The WorkloadPriorityClasses of `priorities`.

use super::{is_handed_over, marks};
use crate::{
    api::{
        quota::{Preempt, PriorityClass},
        sharing::Reclaim,
    },
    cluster::{
        questions::{Answer, Question},
        source::Source,
    },
    k8s::meta::Key,
    kueue::{capabilities::Feature, queues::QueueApi},
    plan::{
        capabilities::{Support, unreadable},
        commands,
        context::Context,
        desired::{Action, Content, Desired, Marks},
        report::{Report, Topic, Verdict, why},
    },
    store::{AnyTable, Health},
    text::some_of,
};

/// A class's new value goes to the Workloads that name it. 0.15.0 to 0.15.2 lack this, and are
/// warned needlessly.
const VALUE_REACHES_WORKLOADS: Feature = Feature::since(0, 15);
/// A class of [`DEFAULT_CLASS`] is given to jobs that name none, with no feature gate being set.
const CLASS_DEFAULTING: Feature = Feature::since(0, 20);
const DEFAULT_CLASS: &str = "default";

pub fn plan(context: &Context<'_>, api: QueueApi, report: &mut Report) -> Vec<Desired> {
    let live = &context.cluster.priority_classes;
    let mut asked: Vec<&PriorityClass> =
        context.asked.priorities.iter().flat_map(|priorities| &priorities.classes).collect();
    asked.sort_by_key(|class| &class.name);
    let obstacle = match live.health() {
        _ if !live.is_known() => Some(unreadable(Source::PriorityClasses)),
        Health::Absent if context.cluster.assumed.operators.is_empty() => {
            Some(why!(DependencyMissing, "Kueue's WorkloadPriorityClass CRD is not installed"))
        }
        _ => None,
    };
    let mut objects = Vec::new();
    for class in &asked {
        let (verdict, planned) = match &obstacle {
            Some(why) => (Verdict::withheld(why.clone()), None),
            None => keep(context, api, class),
        };
        let ranks_all = (class.name == DEFAULT_CLASS).then(|| default_class_effect(context));
        if planned.as_ref().is_some_and(Desired::is_change) {
            note_new_value(context, api, class, report);
            if let Some(effect) = ranks_all {
                report.note(format!("The priority class {DEFAULT_CLASS} is special: {effect}."));
            }
        }
        report.add(Topic::PriorityClass, &class.name, verdict.and(ranks_all).blocking());
        objects.extend(planned);
    }
    if preempts_by_priority(context)
        && (objects.iter().any(Desired::is_change) || is_edited(context))
    {
        report.note(
            "A job that names no priority class has the value of its pods' PriorityClass, or else \
             of the globalDefault one, or else 0. It preempts and is preempted by that value.",
        );
    }
    if obstacle.is_none() {
        let unlisted =
            live.iter().filter(|(key, _)| asked.iter().all(|class| class.name != key.name));
        objects.extend(unlisted.filter_map(|(key, _)| delete_unlisted(context, api, key, report)));
    }
    objects
}

/// A class of ours that is no longer listed goes once no unfinished Workload names it.
fn delete_unlisted(
    context: &Context<'_>,
    api: QueueApi,
    key: &Key,
    report: &mut Report,
) -> Option<Desired> {
    let live = context.cluster.priority_classes.by_key(key)?;
    let class = &live.fact;
    if !class.claim.ours || !class.value_holder.is_us(class.claim.adoption) || live.terminating {
        return None;
    }
    if !context.is_managed() {
        let why = why!(Drift, "it is no longer listed, but the stack is Unmanaged");
        report.add(Topic::PriorityClass, &key.name, Verdict::conflict(why));
        return None;
    }
    let question = Question::UnfinishedOfClass { api, class: key.name.clone() };
    let obstacle = match report.ask(context.cluster, question.clone()) {
        Err(cause) => Some(format!("Workloads cannot be read ({cause})")),
        Ok(Answer::Objects(found)) => (found.examples(|_| true))
            .map(|examples| format!("unfinished work names it, such as {examples}")),
        Ok(_) => {
            report.note("Not checked: whether Workloads name the priority classes to delete. The input has no Workload.");
            None
        }
    };
    if let Some(obstacle) = obstacle {
        let why = why!(Retained, "it is no longer listed, and stays while {obstacle}");
        report.add(Topic::PriorityClass, &key.name, Verdict::enabled(why));
        return None;
    }
    let why = why!(Retained, "it is no longer listed, and is to be deleted");
    report.add(Topic::PriorityClass, &key.name, Verdict::enabled(why));
    Some(Desired {
        key: key.clone(),
        content: Content::PriorityClass { api, marks: Marks::NEW, value: class.value },
        action: Action::Delete(live.revision.clone()),
        rests_on: vec![question],
    })
}

fn preempts_by_priority(context: &Context<'_>) -> bool {
    let asked = context.asked;
    asked.priorities.as_ref().is_some_and(|priorities| priorities.preempt == Preempt::LowerPriority)
        || asked.sharing.as_ref().is_some_and(|sharing| sharing.reclaim == Reclaim::LowerPriority)
}

/// Whether the settings differ from those that the status last recorded.
fn is_edited(context: &Context<'_>) -> bool {
    context
        .cluster
        .stack()
        .is_some_and(|stack| stack.last_good_settings != stack.status.last_good_settings)
}

fn default_class_effect(context: &Context<'_>) -> &'static str {
    match context.capabilities.feature("a default priority class", CLASS_DEFAULTING) {
        Support::Yes => "Kueue gives it to every new job that names no class",
        Support::No(_) | Support::Unknown(_) => {
            "from 0.20, or with the gate WorkloadPriorityClassDefaulting, Kueue gives it to every \
             new job that names no class"
        }
    }
}

/// Says which work a change of the class's value reaches. It was asked for by name, so it goes ahead.
fn note_new_value(
    context: &Context<'_>,
    api: QueueApi,
    class: &PriorityClass,
    report: &mut Report,
) {
    let (name, new) = (&class.name, i64::from(class.value));
    let live = context.cluster.priority_classes.named(name).found();
    let Some(old) = live.map(|live| live.fact.value).filter(|old| *old != new) else { return };
    let change = format!("The priority class {name} goes from {old} to {new}");
    if context.capabilities.feature("a new priority", VALUE_REACHES_WORKLOADS).is_no() {
        return report
            .note(format!("{change}. This Kueue gives the new value to new Workloads only."));
    }
    let question = Question::UnfinishedOfClass { api, class: name.clone() };
    let reached = match report.ask(context.cluster, question) {
        Ok(Answer::Objects(found)) if found.is_empty() => return,
        Ok(Answer::Objects(found)) => {
            format!("Among them: {}", some_of(found.within(None).map(|workload| &workload.key), 12))
        }
        Ok(_) => "Not checked: which those are. The input has no Workload.".to_owned(),
        Err(cause) => format!("Not checked: which those are ({cause})."),
    };
    let effect = if !preempts_by_priority(context) {
        "That reorders those that wait"
    } else if new < old {
        "Those that run may then be preempted by work that now ranks higher"
    } else {
        "Those that wait may then preempt running work that now ranks lower"
    };
    report.note(format!(
        "{change}, and so do the unfinished Workloads that name it. {effect}. {reached}"
    ));
}

fn keep(context: &Context<'_>, api: QueueApi, asked: &PriorityClass) -> (Verdict, Option<Desired>) {
    let (key, value) = (Key::named(&asked.name), i64::from(asked.value));
    let in_step = Verdict::enabled(why!(InStep, "its value is {value}"));
    let content = |marks, value| Content::PriorityClass { api, marks, value };
    let Some(live) = context.cluster.priority_classes.by_key(&key) else {
        return (in_step, Some(Desired::new(key, content(Marks::NEW, value), Action::Create)));
    };
    let (class, handed_over) = (&live.fact, is_handed_over(context, live.fact.claim));
    let objection = if live.terminating {
        Verdict::terminating()
    } else if !(handed_over || class.value_holder.is_us(class.claim.adoption)) {
        let why = why!(
            OwnedByOther,
            "its value of {} is owned by {} and is left as it is. To hand it to queue-steward: {}",
            class.value,
            class.value_holder.name(),
            commands::hand_over(Source::PriorityClasses, &key)
        );
        Verdict::conflict(why).harmless_if(class.value == value)
    } else if class.value != value && !context.is_managed() {
        Verdict::conflict(why!(
            Drift,
            "its value is {} and not {value}, but the stack is Unmanaged",
            class.value
        ))
    } else {
        let (old_marks, marks) = marks(class.claim, handed_over);
        let before = content(old_marks, class.value);
        let action = if handed_over {
            Action::adopt(&live.revision, before, class.former_manager.as_ref())
        } else if class.value == value {
            Action::Keep
        } else {
            Action::update(&live.revision, old_marks.adopted, Some(before))
        };
        return (in_step, Some(Desired::new(key, content(marks, value), action)));
    };
    (objection, None)
}
