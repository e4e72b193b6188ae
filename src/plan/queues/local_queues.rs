//! One LocalQueue in each managed namespace.

use std::collections::{BTreeMap, BTreeSet};

use super::{cluster_queues::Planned, is_handed_over, marks, routing::Routing};
use crate::{
    api::status::TeamStatus,
    cluster::{
        enrolment::Enrolment,
        facts::{Namespace, queues::LocalQueue},
        questions::{Answer, Question},
        source::Source,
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
        desired::{Action, Content, Desired, Marks, Replacement, Update},
        disruption::{Change, Guard},
        namespaces,
        report::{Report, Topic, Verdict, why},
    },
    store::Entry,
    text::nearest,
};

/// One small list shows that a namespace is idle, and so free to move. Past this many moves, reading
/// what all work holds is cheaper.
const MAX_MOVES_CHECKED_SINGLY: usize = 8;

type Live<'a> = (&'a Key, &'a Entry<LocalQueue>);

struct Planner<'a> {
    context: &'a Context<'a>,
    api: QueueApi,
    guard: Guard<'a>,
    routing: &'a Routing<'a>,
    queues: &'a Planned<'a>,
    /// The ClusterQueues that exist or are about to.
    usable: BTreeSet<&'a str>,
    /// How many LocalQueues are to move, so far.
    moves: usize,
    report: &'a mut Report,
}

/// Also counts the namespaces of each of `teams`.
pub fn plan(
    context: &Context<'_>,
    api: QueueApi,
    (routing, queues): (&Routing<'_>, &Planned<'_>),
    teams: &mut [TeamStatus],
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
    let live =
        cluster.cluster_queues.iter().filter(|(_, queue)| !queue.terminating).map(|(key, _)| key);
    let planned =
        queues.objects.iter().filter(|desired| desired.content.source() == Source::ClusterQueues);
    let usable =
        live.chain(planned.map(|desired| &desired.key)).map(|key| key.name.as_str()).collect();
    let mut members = BTreeMap::<&str, usize>::new();
    // What a default queue freezes is the same under either label policy.
    let guard = Guard::for_any_framework(context, false);
    let mut planner = Planner { context, api, guard, routing, queues, usable, moves: 0, report };
    // The plan's other objects join these thousands, which are then never copied.
    let mut objects =
        Vec::with_capacity(cluster.namespaces.iter().count() + queues.objects.len() + 128);
    for (key, namespace) in
        cluster.namespaces.iter().filter(|(_, namespace)| !namespace.terminating)
    {
        while groups.next_if(|group| group[0].0.namespace < key.name).is_some() {}
        let queues = groups.next_if(|group| group[0].0.namespace == key.name).unwrap_or_default();
        match cluster.enrolment(&key.name, namespace.fact) {
            Enrolment::Managed | Enrolment::Due => {}
            // Until that is recorded, only its LocalQueue shows that it has opted out.
            Enrolment::Declined => continue,
            Enrolment::Unmanaged => {
                objects.extend(queues.iter().filter_map(|&queue| planner.retire(queue)));
                continue;
            }
        }
        objects.extend(planner.provide((&key.name, namespace), queues));
        match routing.team_of(namespace) {
            Some(team) if routing.is_listed(team) => *members.entry(team).or_default() += 1,
            Some(team) => planner.report_unknown_team(key, team),
            None => {}
        }
    }
    for team in teams {
        team.namespaces = members.get(team.name.as_str()).copied().unwrap_or_default();
    }
    objects
}

impl Planner<'_> {
    fn say(&mut self, key: &Key, verdict: Verdict) {
        self.report.add(Topic::LocalQueue, &key.to_string(), verdict);
    }

    fn report_unknown_team(&mut self, namespace: &Key, team: &str) {
        let default = &self.routing.default;
        let why = why!(
            TeamUnknown,
            "its label names the team {team:?}, which sharing.teams does not list, so it uses ClusterQueue {default}"
        );
        let meant =
            nearest(team, self.routing.team_names()).map(|meant| format!("did you mean {meant}?"));
        self.report.add(Topic::Namespace, &namespace.name, Verdict::fallback(why).and(meant));
    }

    fn provide(
        &mut self,
        (name, namespace): (&str, &Entry<Namespace>),
        queues: &[Live<'_>],
    ) -> Option<Desired> {
        let asked = self.context.asked.local_queue_name();
        let named = queues.iter().find(|(key, _)| key.name == asked);
        let Some(&(key, live)) =
            named.or_else(|| queues.iter().find(|(_, queue)| queue.fact.claim.seems_ours()))
        else {
            let cluster_queue = self.routing.destination(namespace);
            let is_usable = self.usable.contains(cluster_queue.as_str());
            return is_usable.then(|| self.create(Key::new(name, asked), cluster_queue))?;
        };
        let cluster_queue = self.routing.place_of(namespace, &live.fact);
        if live.terminating || !self.usable.contains(cluster_queue.as_str()) {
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
                "the stack asks for a LocalQueue named {asked}, which is not created while this \
                 one exists. To move, let its workloads finish and run: {}",
                delete()
            );
            self.say(key, Verdict::conflict(why).blocking());
        }
        if handed_over && feeds != cluster_queue {
            return self.replace((key, live), cluster_queue, true);
        }
        if self.routing.moves(feeds, cluster_queue) {
            if let Some(moved) = self.replace((key, live), cluster_queue, false) {
                return Some(moved);
            }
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

    /// A LocalQueue cannot change its ClusterQueue, so it is deleted and made again.
    fn replace(&mut self, (key, live): Live<'_>, to: &Name, handed_over: bool) -> Option<Desired> {
        let (queue, from) = (&live.fact, &live.fact.cluster_queue);
        let stay = |report: &mut Report, verdict: Verdict| {
            let verdict =
                verdict.and(Some(format!("so it still feeds ClusterQueue {from}, and not {to}")));
            report.add(Topic::LocalQueue, &key.to_string(), verdict);
            None
        };
        if !self.context.is_managed() {
            return stay(self.report, Verdict::conflict(why!(Drift, "the stack is Unmanaged")));
        }
        let (question, holdings) = self.queues.holdings.as_ref()?;
        let own = Question::UnfinishedIn { api: self.api, queue: key.clone() };
        self.moves += 1;
        let is_idle = self.moves <= MAX_MOVES_CHECKED_SINGLY && {
            let answered = self.context.cluster.answers.contains_key(&own);
            match self.report.ask(self.context.cluster, own.clone()) {
                Err(_) if !answered => return None,
                answer => matches!(answer, Ok(Answer::Objects(found)) if found.is_empty()),
            }
        };
        // What work holds is read only under `sharing`, or while quota moves.
        let runs_work = !is_idle && (handed_over || holdings.has_work_of(key));
        if queue.stopped {
            return stay(
                self.report,
                Verdict::withheld(why!(
                    WouldDisrupt,
                    "it has a stopPolicy, which a new LocalQueue would lack"
                )),
            );
        }
        if let Some(harm) = runs_work.then(|| self.routing.harm(from, to)).flatten() {
            self.report.polled.extend([question.clone(), own]);
            let why = why!(WouldDisrupt, "{harm}, which would apply to its running work at once");
            return stay(self.report, Verdict::withheld(why));
        }
        // One that is offered to us is made again with that offer, and adopted then.
        let marks = marks(queue.claim, false).0;
        let content =
            |to: &Name| Content::LocalQueue { api: self.api, marks, cluster_queue: to.clone() };
        let after_quota_of = if runs_work { vec![from.clone(), to.clone()] } else { Vec::new() };
        let update = Update {
            replacement: Some(Replacement { after_quota_of }),
            ..Update::new(&live.revision, false, Some(content(from)))
        };
        let rests_on = if is_idle {
            vec![own]
        } else {
            Vec::from_iter(self.report.questions.get(question).cloned())
        };
        Some(Desired {
            key: key.clone(),
            content: content(to),
            action: Action::Update(Box::new(update)),
            rests_on,
        })
    }

    fn create(&mut self, key: Key, cluster_queue: &Name) -> Option<Desired> {
        if namespaces::is_held_back(self.report, &key.namespace) {
            let why = why!(
                WouldDisrupt,
                "this LocalQueue is created once its namespace has the managed label. The \
                 decision namespace/{} says why it has none",
                key.namespace
            );
            self.say(&key, Verdict::withheld(why));
            return None;
        }
        let mut rests_on = Vec::new();
        if key.name == CATCH_ALL_QUEUE {
            match self.guard.check(Change::CreateDefaultQueue(&key.namespace), self.report) {
                Ok(questions) => rests_on = questions,
                Err(objection) => {
                    let why = why!(
                        WouldDisrupt,
                        "{objection}. Let Jobs finish, and scale the others to zero and label them {QUEUE_NAME_LABEL}, or choose another defaultLocalQueueName"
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
