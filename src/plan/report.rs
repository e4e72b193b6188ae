//! Collecting what the planner decides, asks and could not check.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    api::status::{Decision, Outcome, Reason},
    cluster::{
        Cluster,
        questions::{Answer, Question},
        source::Source,
    },
    text::{clipped, printable},
};

const MAX_MESSAGE_LENGTH: usize = 1536;
const MAX_SUBJECT_LENGTH: usize = 384;

#[derive(Clone, Debug, PartialEq)]
pub struct Why {
    pub reason: Reason,
    pub message: String,
}

macro_rules! why {
    ($reason:ident, $($message:tt)+) => {
        $crate::plan::report::Why {
            reason: $crate::api::status::Reason::$reason,
            message: format!($($message)+),
        }
    };
}
pub(super) use why;

/// The first part of a decision's subject. Decisions are listed in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Topic {
    Field,
    Watch,
    Kueue,
    Framework,
    Mapping,
    DeviceClass,
    Legacy,
    Sharing,
    Department,
    Team,
    Budget,
    ClusterQueue,
    Topology,
    Flavor,
    Quota,
    Capacity,
    Autoscaler,
    Taint,
    Webhook,
    PriorityClass,
    LocalQueue,
    Namespace,
    AdminGroup,
    ViewerGroup,
    Access,
}

impl Topic {
    pub fn of(written: Source) -> Self {
        match written {
            Source::Kueue => Self::Kueue,
            Source::Flavors => Self::Flavor,
            Source::Topologies => Self::Topology,
            Source::PriorityClasses => Self::PriorityClass,
            Source::Cohorts => Self::Department,
            Source::ClusterQueues => Self::ClusterQueue,
            Source::LocalQueues => Self::LocalQueue,
            Source::Namespaces => Self::Namespace,
            _ => Self::Access,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Verdict {
    pub outcome: Outcome,
    pub why: Why,
    /// Something is amiss, so the condition of its area is false.
    pub is_problem: bool,
    /// It was asked for by name, or Kueue depends on it, so a problem makes `Ready` false too.
    pub blocks_ready: bool,
}

impl Verdict {
    fn new(outcome: Outcome, why: Why, is_problem: bool) -> Self {
        Self { outcome, why, is_problem, blocks_ready: false }
    }

    pub fn enabled(why: Why) -> Self {
        Self::new(Outcome::Enabled, why, false)
    }

    pub fn fallback(why: Why) -> Self {
        Self::new(Outcome::Fallback, why, false)
    }

    pub fn withheld(why: Why) -> Self {
        Self::new(Outcome::Withheld, why, true)
    }

    pub fn conflict(why: Why) -> Self {
        Self::new(Outcome::Conflict, why, true)
    }

    /// For an object of ours that cannot be made again yet.
    pub fn terminating() -> Self {
        Self::withheld(why!(
            Terminating,
            "it is being deleted, and is created again once it has gone"
        ))
        .blocking()
    }

    /// Worth saying, but as it should be.
    pub fn harmless(self) -> Self {
        self.harmless_if(true)
    }

    pub fn harmless_if(self, harmless: bool) -> Self {
        Self { is_problem: self.is_problem && !harmless, ..self }
    }

    pub fn blocking(self) -> Self {
        self.blocking_if(true)
    }

    pub fn blocking_if(self, blocks_ready: bool) -> Self {
        Self { blocks_ready, ..self }
    }

    pub fn and(mut self, more: Option<impl AsRef<str>>) -> Self {
        if let Some(more) = more {
            self.why.message = format!("{}; {}", self.why.message, more.as_ref());
        }
        self
    }
}

#[derive(Clone, Debug, Default)]
pub struct Report {
    pub verdicts: BTreeMap<(Topic, String), Verdict>,
    pub questions: BTreeSet<Question>,
    /// Those whose answer changes as work ends, which no watch shows.
    pub polled: BTreeSet<Question>,
    pub notes: BTreeSet<String>,
}

impl Report {
    /// A subject has one verdict: the first, unless a later one is graver.
    pub fn add(&mut self, topic: Topic, name: &str, verdict: Verdict) {
        let gravity =
            |verdict: &Verdict| (verdict.is_problem, verdict.is_problem && verdict.blocks_ready);
        if self.get(topic, name).is_none_or(|old| gravity(old) < gravity(&verdict)) {
            self.replace(topic, name, verdict);
        }
    }

    pub fn replace(&mut self, topic: Topic, name: &str, verdict: Verdict) {
        self.verdicts.insert((topic, name.to_owned()), verdict);
    }

    pub fn absorb(&mut self, other: Self) {
        for ((topic, name), verdict) in other.verdicts {
            self.add(topic, &name, verdict);
        }
        self.questions.extend(other.questions);
        self.polled.extend(other.polled);
        self.notes.extend(other.notes);
    }

    pub fn get(&self, topic: Topic, name: &str) -> Option<&Verdict> {
        self.verdicts.get(&(topic, name.to_owned()))
    }

    pub fn note(&mut self, note: impl Into<String>) {
        self.notes.insert(note.into());
    }

    /// The answer, or why there is none.
    pub fn ask<'a>(
        &mut self,
        cluster: &'a Cluster,
        question: Question,
    ) -> Result<&'a Answer, &'a str> {
        let answer = cluster.answers.get(&question);
        self.questions.insert(question);
        match answer {
            None => Err("the check is still under way"),
            Some(Answer::Failed(cause)) => Err(cause),
            Some(answer) => Ok(answer),
        }
    }

    pub fn harmless(&self) -> BTreeSet<String> {
        let all = self.verdicts.iter();
        let harmless =
            all.filter(|(_, verdict)| verdict.outcome == Outcome::Withheld && !verdict.is_problem);
        harmless.map(|((topic, name), _)| subject(*topic, name)).collect()
    }

    pub fn decisions(&self) -> Vec<Decision> {
        let decision = |((topic, name), verdict): (&(Topic, String), &Verdict)| Decision {
            subject: subject(*topic, name),
            outcome: verdict.outcome.to_string(),
            reason: verdict.why.reason.to_string(),
            message: tidy(&verdict.why.message),
        };
        self.verdicts.iter().map(decision).collect()
    }
}

pub fn subject(topic: Topic, name: &str) -> String {
    clipped(
        &printable(&format!("{}/{name}", format!("{topic:?}").to_lowercase())),
        MAX_SUBJECT_LENGTH,
    )
}

/// Messages quote other people's text, of any length and with any characters.
pub fn tidy(message: &str) -> String {
    clipped(&printable(message), MAX_MESSAGE_LENGTH)
}
