//! The WorkloadPriorityClasses of `priorities`.

use super::{is_handed_over, marks};
use crate::{
    api::quota::PriorityClass,
    cluster::{
        questions::{Answer, Question},
        source::Source,
        table::{AnyTable, Health},
    },
    k8s::meta::Key,
    kueue::queues::QueueApi,
    plan::{
        capabilities::unreadable,
        commands,
        context::Context,
        desired::{Action, Content, Desired, Marks},
        report::{Report, Topic, Verdict, why},
    },
};

pub fn plan(context: &Context<'_>, api: QueueApi, report: &mut Report) -> Vec<Desired> {
    let live = &context.cluster.priority_classes;
    let mut asked: Vec<&PriorityClass> =
        context.asked.priorities.iter().flat_map(|it| &it.classes).collect();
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
        report.add(Topic::PriorityClass, &class.name, verdict.blocking());
        objects.extend(planned);
    }
    let unlisted = live.iter().filter(|(key, _)| asked.iter().all(|class| class.name != key.name));
    for (key, live) in unlisted.filter(|_| obstacle.is_none()) {
        let class = &live.fact;
        if !class.claim.ours || !class.value_holder.is_us(class.claim.adoption) || live.terminating
        {
            continue;
        }
        let say =
            |report: &mut Report, verdict| report.add(Topic::PriorityClass, &key.name, verdict);
        if !context.is_managed() {
            say(
                report,
                Verdict::conflict(why!(
                    Drift,
                    "it is no longer listed, but the stack is Unmanaged"
                )),
            );
            continue;
        }
        let question = Question::UnfinishedOfClass { api, class: key.name.clone() };
        let obstacle = match report.ask(context.cluster, question.clone()) {
            Err(cause) => Some(format!("Workloads cannot be read ({cause})")),
            Ok(Answer::Objects(found)) => {
                found.examples(|_| true).map(|it| format!("unfinished work names it, such as {it}"))
            }
            Ok(_) => {
                report.note("Not checked: whether Workloads name the priority classes to delete. The input has no Workload.");
                None
            }
        };
        let fate = obstacle
            .as_ref()
            .map_or("is to be deleted".to_owned(), |it| format!("stays while {it}"));
        say(report, Verdict::enabled(why!(Retained, "it is no longer listed, and {fate}")));
        let content = Content::PriorityClass { api, marks: Marks::NEW, value: class.value };
        let delete = Desired::new(key.clone(), content, Action::Delete(live.revision.clone()));
        objects.extend(obstacle.is_none().then(|| Desired { rests_on: vec![question], ..delete }));
    }
    objects
}

fn keep(context: &Context<'_>, api: QueueApi, asked: &PriorityClass) -> (Verdict, Option<Desired>) {
    let (key, value) = (Key::named(&asked.name), i64::from(asked.value));
    let in_step = Verdict::enabled(why!(InStep, "its value is {value}"));
    let content = |marks, value| Content::PriorityClass { api, marks, value };
    let Some(live) = context.cluster.priority_classes.get(&key) else {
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
        let action = match class.value == value {
            _ if handed_over => {
                Action::adopt(&live.revision, before, class.former_manager.as_ref())
            }
            true => Action::Keep,
            false => Action::update(&live.revision, old_marks.adopted, Some(before)),
        };
        return (in_step, Some(Desired::new(key, content(marks, value), action)));
    };
    (objection, None)
}
