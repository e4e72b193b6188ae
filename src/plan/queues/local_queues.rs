//! One LocalQueue in each managed namespace.

use super::{is_handed_over, marks};
use crate::{
    cluster::{
        facts::{Namespace, queues::LocalQueue},
        questions::{Answer, Question},
        source::Source,
        table::Entry,
    },
    k8s::meta::{Key, Name},
    kueue::{
        names::{CATCH_ALL_QUEUE, QUEUE_NAME_LABEL},
        queues::QueueApi,
    },
    plan::{
        capabilities::unreadable,
        commands,
        context::Context,
        desired::{Action, Content, Desired, Marks},
        disruption::{Change, Guard},
        namespaces,
        report::{Report, Topic, Verdict, why},
    },
};

type Live<'a> = (&'a Key, &'a Entry<LocalQueue>);

struct Planner<'a> {
    context: &'a Context<'a>,
    api: QueueApi,
    guard: Guard<'a>,
    report: &'a mut Report,
}

/// `cluster_queue` is nothing while there is none to point at.
pub fn plan(
    context: &Context<'_>,
    api: QueueApi,
    cluster_queue: Option<&String>,
    report: &mut Report,
) -> Vec<Desired> {
    let cluster = context.cluster;
    let known = [
        (Source::Namespaces, cluster.namespaces.is_known()),
        (Source::LocalQueues, cluster.local_queues.is_known()),
    ];
    if let Some((source, _)) = known.into_iter().find(|(_, known)| !known) {
        report.add(
            Topic::LocalQueue,
            context.asked.local_queue_name(),
            Verdict::withheld(unreadable(source)),
        );
        return Vec::new();
    }
    let all: Vec<Live<'_>> = cluster.local_queues.iter().collect();
    // Both tables are in the order of namespaces, so one pass pairs them.
    let mut groups = all.chunk_by(|a, b| a.0.namespace == b.0.namespace).peekable();
    let cluster_queue = cluster_queue.map(|name| Name::from_ref(name.as_str()));
    // What a default queue freezes is the same under either label policy.
    let guard = Guard::for_any_framework(context, false);
    let mut planner = Planner { context, api, guard, report };
    let mut objects = Vec::with_capacity(all.len());
    for (key, namespace) in
        cluster.namespaces.iter().filter(|(_, namespace)| !namespace.terminating)
    {
        while groups.next_if(|group| group[0].0.namespace < key.name).is_some() {}
        let queues = groups.next_if(|group| group[0].0.namespace == key.name).unwrap_or_default();
        match (namespace.fact, &cluster_queue) {
            (Namespace::Unmanaged, _) => {
                objects.extend(queues.iter().filter_map(|&queue| planner.retire(queue)))
            }
            (_, Some(cluster_queue)) => {
                objects.extend(planner.provide(&key.name, queues, cluster_queue))
            }
            (_, None) => {}
        }
    }
    objects
}

impl Planner<'_> {
    fn say(&mut self, key: &Key, verdict: Verdict) {
        self.report.add(Topic::LocalQueue, &key.to_string(), verdict);
    }

    fn provide(
        &mut self,
        namespace: &str,
        queues: &[Live<'_>],
        cluster_queue: &Name,
    ) -> Option<Desired> {
        let asked = self.context.asked.local_queue_name();
        let named = queues.iter().find(|(key, _)| key.name == asked);
        let Some(&(key, live)) =
            named.or_else(|| queues.iter().find(|(_, queue)| queue.fact.claim.seems_ours()))
        else {
            return self.create(Key::new(namespace, asked), cluster_queue);
        };
        if live.terminating {
            return None;
        }
        let (queue, handed_over) = (&live.fact, is_handed_over(self.context, live.fact.claim));
        let feeds = &queue.cluster_queue;
        if !queue.claim.ours && !handed_over {
            let hand_over = commands::hand_over(Source::LocalQueues, key);
            let why = why!(
                OwnedByOther,
                "it is someone else's, feeds ClusterQueue {feeds} and is left as it is. To hand it to queue-steward: {hand_over}"
            );
            self.say(key, Verdict::conflict(why).harmless());
            return None;
        }
        let delete = || commands::kubectl("delete", Source::LocalQueues, key);
        if key.name != asked {
            let why = why!(
                Drift,
                "it is still kept, and {asked} is not created beside it. To move, let its workloads finish and run: {}",
                delete()
            );
            self.say(key, Verdict::conflict(why).blocking());
        } else if feeds != cluster_queue {
            let why = why!(
                Drift,
                "it feeds ClusterQueue {feeds}, and cannot be changed to {cluster_queue}. To move, let its workloads finish and run: {}",
                delete()
            );
            self.say(key, Verdict::conflict(why));
        }
        let (old_marks, marks) = marks(queue.claim, handed_over);
        let content =
            |marks| Content::LocalQueue { api: self.api, marks, cluster_queue: feeds.clone() };
        let action = if handed_over {
            Action::adopt(&live.revision, content(old_marks), queue.former_manager.as_ref())
        } else {
            Action::Keep
        };
        Some(Desired::new(key.clone(), content(marks), action))
    }

    fn create(&mut self, key: Key, cluster_queue: &Name) -> Option<Desired> {
        if namespaces::is_held_back(self.report, &key.namespace) {
            let why = why!(
                WouldDisrupt,
                "it waits for the managed label, which the decision namespace/{} holds back",
                key.namespace
            );
            self.say(&key, Verdict::withheld(why));
            return None;
        }
        let mut rests_on = Vec::new();
        if key.name == CATCH_ALL_QUEUE {
            match self.guard.check(Change::CreateDefaultQueue(&key.namespace), self.report) {
                Ok(looks) => rests_on = looks,
                Err(objection) => {
                    let why = why!(
                        WouldDisrupt,
                        "{objection}. Scale those to zero and label them {QUEUE_NAME_LABEL}, or choose another defaultLocalQueueName"
                    );
                    self.say(&key, Verdict::withheld(why));
                    return None;
                }
            }
        }
        let content = Content::LocalQueue {
            api: self.api,
            marks: Marks::NEW,
            cluster_queue: cluster_queue.clone(),
        };
        Some(Desired { key, content, action: Action::Create, rests_on })
    }

    /// Left in an unmanaged namespace, a LocalQueue can strand the jobs that it catches.
    fn retire(&mut self, (key, live): Live<'_>) -> Option<Desired> {
        if !live.fact.claim.ours || live.terminating {
            return None;
        }
        if !self.context.is_managed() {
            self.say(
                key,
                Verdict::conflict(why!(
                    Drift,
                    "its namespace has opted out, but the stack is Unmanaged"
                )),
            );
            return None;
        }
        let question = Question::UnfinishedWorkloads { queue: key.clone() };
        let obstacle = match self.report.ask(self.context.cluster, question.clone()) {
            Err(cause) => Some(format!("its workloads cannot be read ({cause})")),
            Ok(Answer::Objects(unfinished)) => unfinished
                .examples(|_| true)
                .map(|examples| format!("it has unfinished workloads, such as {examples}")),
            Ok(_) => {
                self.report.note("Not checked: whether the LocalQueues to delete have unfinished workloads. The input has no Workload.");
                None
            }
        };
        if let Some(obstacle) = obstacle {
            self.say(
                key,
                Verdict::enabled(why!(
                    Retained,
                    "its namespace has opted out, but it stays while {obstacle}"
                )),
            );
            return None;
        }
        let content = Content::LocalQueue {
            api: self.api,
            marks: Marks::NEW,
            cluster_queue: live.fact.cluster_queue.clone(),
        };
        Some(Desired {
            key: key.clone(),
            content,
            action: Action::Delete(live.revision.clone()),
            rests_on: vec![question],
        })
    }
}
