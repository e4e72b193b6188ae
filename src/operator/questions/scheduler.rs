//! When each question is asked, and asked again for as long as its answer stands in the way.
//! It is given the time, and sends nothing itself.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use tokio::time::Instant;

use crate::cluster::{
    Cluster,
    questions::{Answer, Question},
};

/// How old an answer about running work may be when a write relies on it.
const MAX_ANSWER_AGE: Duration = Duration::from_secs(1);
const MIN_REPEAT_INTERVAL: Duration = Duration::from_secs(1);
const MAX_REPEAT_INTERVAL: Duration = Duration::from_secs(20);
/// A question is asked again no sooner than this many times as long as it took.
const REST_FACTOR: u32 = 20;

#[derive(Debug)]
struct OpenQuestion {
    since: Instant,
    /// Nothing until it has been answered.
    fresh_until: Option<Instant>,
    due: Option<Instant>,
    in_flight: bool,
    /// Keeps a slow question from loading the server all the time.
    earliest_repeat: Option<Instant>,
    polled: bool,
    /// Set if we wrote something while it was in flight, so that its answer may be out of date.
    outdated: Option<Outdated>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outdated {
    /// It serves until there is a new one.
    Approximate,
    /// No plan may rest on it.
    Unusable,
}

#[derive(Default)]
pub struct Scheduler {
    open: BTreeMap<Question, OpenQuestion>,
    alarm: Option<Instant>,
    /// Some open question has no answer yet.
    is_waiting: bool,
    /// One of those concerns the `Kueue` resource.
    is_waiting_for_kueue: bool,
}

impl Scheduler {
    /// Takes the questions of a new plan, and forgets the answers that it has no use for.
    pub fn follow(&mut self, questions: BTreeSet<Question>, cluster: &mut Cluster, now: Instant) {
        self.open.retain(|question, _| questions.contains(question));
        // Whether an expression compiles never changes.
        let lasting =
            |answer: &Answer| matches!(answer, Answer::Compiles | Answer::DoesNotCompile(_));
        cluster.answers.retain(|question, answer| lasting(answer) || questions.contains(question));
        self.is_waiting = false;
        self.is_waiting_for_kueue = false;
        for question in questions {
            let answered = cluster.answers.contains_key(&question);
            self.is_waiting |= !answered;
            self.is_waiting_for_kueue |= !answered && question.concerns_kueue();
            let due = (!answered).then_some(now);
            self.open.entry(question).or_insert(OpenQuestion {
                since: now,
                fresh_until: None,
                due,
                in_flight: false,
                earliest_repeat: None,
                polled: false,
                outdated: None,
            });
        }
        self.reset_alarm();
    }

    /// Takes those of the plan's questions that are to be asked again and again, ever more slowly.
    pub fn poll(&mut self, polled: &BTreeSet<Question>, now: Instant) {
        for (question, open) in &mut self.open {
            let was_polled = std::mem::replace(&mut open.polled, polled.contains(question));
            if open.polled && !was_polled {
                open.since = now;
                open.due = open.due.or(open.earliest_repeat.filter(|_| !open.in_flight));
            }
        }
        self.reset_alarm();
    }

    /// Asks the questions that `concerns` picks again, since the cluster has changed under their answers.
    pub fn outdate(
        &mut self,
        concerns: impl Fn(&Question) -> bool,
        how: Outdated,
        cluster: &mut Cluster,
        now: Instant,
    ) {
        for (question, open) in self.open.iter_mut().filter(|(question, _)| concerns(question)) {
            let mut due = open.earliest_repeat.unwrap_or(now);
            if how == Outdated::Unusable {
                cluster.answers.remove(question);
                (open.fresh_until, due) = (None, now);
            }
            if open.in_flight {
                open.outdated = open.outdated.max(Some(how));
            } else {
                open.due = open.due.into_iter().chain([due]).min();
            }
        }
        self.reset_alarm();
    }

    pub fn is_waiting(&self) -> bool {
        self.is_waiting
    }

    pub fn is_waiting_for_kueue(&self) -> bool {
        self.is_waiting_for_kueue
    }

    /// Whether the answer is recent enough to write on. If not, it is asked again.
    pub fn confirm(&mut self, question: &Question, now: Instant) -> bool {
        let Some(open) = self.open.get_mut(question) else { return false };
        let fresh = open.fresh_until.is_some_and(|until| now <= until);
        if !fresh && !open.in_flight {
            (open.due, self.alarm) = (Some(now), Some(now));
        }
        fresh
    }

    pub fn alarm(&self) -> Option<Instant> {
        self.alarm
    }

    /// The questions to ask now.
    pub fn take_due(&mut self, now: Instant) -> Vec<Question> {
        if self.alarm.is_none_or(|alarm| alarm > now) {
            return Vec::new();
        }
        // Those that are nearly due come along, so that many namespaces stay one request.
        let soon = now + MIN_REPEAT_INTERVAL / 2;
        let due = self.open.iter_mut().filter(|(_, open)| open.due.is_some_and(|due| due <= soon));
        let due = due.map(|(question, open)| {
            (open.due, open.in_flight) = (None, true);
            question.clone()
        });
        let due = due.collect();
        self.reset_alarm();
        due
    }

    /// Returns the questions whose answer is no longer what it was.
    pub fn record(
        &mut self,
        answers: Vec<(Question, Answer)>,
        took: Duration,
        cluster: &mut Cluster,
        now: Instant,
    ) -> BTreeSet<Question> {
        let mut overturned = BTreeSet::new();
        let rest = (took * REST_FACTOR).min(MAX_REPEAT_INTERVAL * 3);
        for (question, answer) in answers {
            let Some(open) = self.open.get_mut(&question) else { continue };
            let outdated = open.outdated.take();
            open.in_flight = false;
            if outdated == Some(Outdated::Unusable) {
                (open.due, self.alarm) = (Some(now), Some(now));
                continue;
            }
            let age = (now - open.since) / 4;
            let (soon, later) = (
                MIN_REPEAT_INTERVAL.max(rest),
                age.clamp(MIN_REPEAT_INTERVAL, MAX_REPEAT_INTERVAL).max(rest),
            );
            let again = match &answer {
                Answer::Objects(found) if !found.is_empty() => Some(later),
                Answer::Failed(_) | Answer::Plural(None) => {
                    Some((age * 2).clamp(MIN_REPEAT_INTERVAL, MAX_REPEAT_INTERVAL))
                }
                _ if outdated.is_some() => Some(soon),
                _ => open.polled.then_some(later),
            };
            (open.due, open.earliest_repeat) = (again.map(|wait| now + wait), Some(now + soon));
            open.fresh_until = Some(now + MAX_ANSWER_AGE.max(rest.min(MAX_REPEAT_INTERVAL / 4)));
            if cluster.answers.get(&question).is_some_and(|old| *old != answer) {
                overturned.insert(question.clone());
            }
            self.alarm = self.alarm.into_iter().chain(open.due).min();
            cluster.answers.insert(question, answer);
        }
        overturned
    }

    fn reset_alarm(&mut self) {
        self.alarm = self.open.values().filter_map(|open| open.due).min();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{cluster::questions::Sample, k8s::meta::Key};

    const QUESTION: Question = Question::CatchAllQueues;

    fn answered(answer: Answer, took: Duration, now: Instant) -> (Scheduler, Cluster) {
        let (mut scheduler, mut cluster) = (Scheduler::default(), Cluster::default());
        scheduler.follow([QUESTION].into(), &mut cluster, now);
        assert!(scheduler.is_waiting());
        assert_eq!([scheduler.take_due(now), scheduler.take_due(now)], [vec![QUESTION], vec![]]);
        scheduler.record(vec![(QUESTION, answer)], took, &mut cluster, now);
        (scheduler, cluster)
    }

    #[test]
    fn an_all_clear_is_asked_again_only_when_a_write_needs_it_fresh() {
        let now = Instant::now();
        let (mut scheduler, _) = answered(Answer::Objects(Sample::default()), Duration::ZERO, now);

        assert!(scheduler.confirm(&QUESTION, now + MAX_ANSWER_AGE));
        assert_eq!(scheduler.alarm(), None);
        assert!(!scheduler.confirm(&QUESTION, now + 2 * MAX_ANSWER_AGE));
        assert_eq!(scheduler.take_due(now + 2 * MAX_ANSWER_AGE), [QUESTION]);
    }

    #[test]
    fn an_obstacle_is_asked_about_again_and_the_less_often_the_more_it_costs() {
        let (now, mut found) = (Instant::now(), Sample::default());
        found.add("LocalQueue", &Key::new("team", "default"));
        let again = |took| answered(Answer::Objects(found.clone()), took, now).0.alarm();

        assert_eq!(again(Duration::ZERO), Some(now + MIN_REPEAT_INTERVAL));
        assert_eq!(again(Duration::from_secs(2)), Some(now + Duration::from_secs(40)));
    }

    #[test]
    fn a_polled_question_is_asked_again_whatever_its_answer() {
        let now = Instant::now();
        let (mut scheduler, mut cluster) = answered(Answer::NotChecked, Duration::ZERO, now);

        scheduler.poll(&[QUESTION].into(), now);
        assert_eq!(scheduler.take_due(now + MIN_REPEAT_INTERVAL), [QUESTION]);
        let (later, same) = (now + 10 * MAX_REPEAT_INTERVAL, vec![(QUESTION, Answer::NotChecked)]);
        scheduler.record(same, Duration::ZERO, &mut cluster, later);
        assert_eq!(scheduler.alarm(), Some(later + MAX_REPEAT_INTERVAL));
    }

    #[test]
    fn an_answer_that_was_sought_before_a_write_is_not_used_after_it() {
        let now = Instant::now();
        let (mut scheduler, mut cluster) = answered(Answer::NotChecked, Duration::ZERO, now);

        scheduler.outdate(|_| true, Outdated::Unusable, &mut cluster, now);
        assert_eq!(scheduler.take_due(now), [QUESTION]);
        scheduler.outdate(|_| true, Outdated::Unusable, &mut cluster, now);
        scheduler.record(vec![(QUESTION, Answer::NotChecked)], Duration::ZERO, &mut cluster, now);

        assert!(cluster.answers.is_empty() && !scheduler.confirm(&QUESTION, now));
        assert_eq!(scheduler.take_due(now), [QUESTION]);
    }

    #[test]
    fn a_changed_answer_is_reported_and_one_that_no_plan_needs_is_forgotten() {
        let now = Instant::now();
        let (mut scheduler, mut cluster) = answered(Answer::NotChecked, Duration::ZERO, now);
        let failed = vec![(QUESTION, Answer::Failed(String::new()))];

        assert_eq!(scheduler.record(failed, Duration::ZERO, &mut cluster, now), [QUESTION].into());
        scheduler.follow(BTreeSet::new(), &mut cluster, now);
        assert!(cluster.answers.is_empty() && scheduler.alarm().is_none());
    }
}
