//! What an explanation consists of.

use std::{collections::HashMap, fmt, mem::discriminant};

use serde::Serialize;

use super::{
    cause::{Cause, Note, Speaker},
    fix::{Advice, Fix, Step},
};
use crate::{
    explain::{
        forecast::{Outlook, doubt::Doubt},
        scheduler::lines::Place,
    },
    k8s::meta::Id,
};

/// In the order of the chain, so that sorting puts the root cause first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub enum Reason {
    Stopped,
    KueueUnavailable,
    NamespaceNotManaged,
    FrameworkDisabled,
    QueueLabelMissing,
    PriorityClassMissing,
    AdmissionCheckRejected,
    LocalQueueMissing,
    ClusterQueueMissing,
    FlavorMissing,
    QueueStopped,
    CohortLoop,
    NamespaceNotSelected,
    InvalidRequest,
    UnsupportedDeviceRequest,
    DeviceClassUnmapped,
    ResourceNotCovered,
    NoMatchingFlavor,
    FitsNoNode,
    ExceedsQuota,
    PodsRefused,
    HeldByStuckWork,
    AdmissionCheckPending,
    Preempted,
    Evicted,
    Fragmented,
    WaitingForQuota,
    Unschedulable,
    StaleQueueName,
    StalePriority,
    RunsSkipped,
    Unrecognized,
    Running,
    Scheduled,
    Finished,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

#[derive(Clone, Debug)]
pub struct Finding<'a> {
    pub reason: Reason,
    pub cause: Cause<'a>,
    /// The object that it lies with. Findings that share one share a remedy.
    pub about: Option<Id<'a>>,
    pub notes: Vec<Note<'a>>,
    pub outlook: Outlook,
    pub fix: Option<Fix<'a>>,
    pub place: Option<Place>,
}

impl<'a> Finding<'a> {
    /// One that waiting will not cure.
    pub fn new(reason: Reason, cause: Cause<'a>) -> Self {
        let outlook = Outlook::WillNotHelp;
        Self { reason, cause, about: None, notes: Vec::new(), outlook, fix: None, place: None }
    }

    pub fn about(self, object: Id<'a>) -> Self {
        Self { about: Some(object), ..self }
    }

    pub fn outlook(self, outlook: Outlook) -> Self {
        Self { outlook, ..self }
    }

    pub fn fix(self, advice: Advice<'a>, steps: impl IntoIterator<Item = Step<'a>>) -> Self {
        Self { fix: Some(Fix { advice, steps: steps.into_iter().collect() }), ..self }
    }

    pub fn note(mut self, note: impl Into<Option<Note<'a>>>) -> Self {
        self.notes.extend(note.into());
        self
    }

    pub fn quote(self, speaker: Speaker<'a>, text: &'a str) -> Self {
        self.note((!text.trim().is_empty()).then_some(Note::Says(speaker, text)))
    }

    /// Withdraws a promise.
    pub fn doubt(self, doubt: Doubt<'a>) -> Self {
        let outlook =
            if self.outlook == Outlook::WillHelp { Outlook::MayHelp } else { self.outlook };
        self.note(Note::Doubt(doubt)).outlook(outlook)
    }

    pub fn doubts(self, doubts: impl IntoIterator<Item = Doubt<'a>>) -> Self {
        doubts.into_iter().fold(self, Self::doubt)
    }

    /// The same for findings that one remedy would cure.
    pub fn group(&self) -> impl Eq + std::hash::Hash + use<'a> {
        (self.reason, discriminant(&self.cause), self.about, self.cause.detail().map(str::to_owned))
    }
}

/// A promise must not contradict anything else that stands in the way.
pub fn reconcile(findings: &mut [Finding<'_>]) {
    let worst = findings.iter().map(|finding| finding.outlook).min();
    for finding in findings {
        let passes = (Reason::Preempted..=Reason::WaitingForQuota).contains(&finding.reason);
        finding.outlook = match (finding.outlook, worst) {
            (Outlook::WillHelp, Some(Outlook::WillNotHelp)) => Outlook::Incidental,
            (Outlook::MayHelp, Some(Outlook::WillNotHelp)) if passes => Outlook::Incidental,
            (Outlook::WillHelp, Some(Outlook::MayHelp)) => Outlook::MayHelp,
            (outlook, _) => outlook,
        };
    }
}

/// One finding for each cause, however many replicas share it, root cause first.
pub fn condense<'a>(all: impl IntoIterator<Item = Finding<'a>>) -> Vec<Finding<'a>> {
    let (mut places, mut distinct) = (HashMap::new(), Vec::<(Finding<'a>, usize)>::new());
    for finding in all {
        let place = *places.entry(finding.group()).or_insert(distinct.len());
        match distinct.get_mut(place) {
            Some((first, repeats)) => {
                *repeats += 1;
                if finding.place.is_some() && finding.place < first.place {
                    *first = finding;
                }
            }
            None => distinct.push((finding, 0)),
        }
    }
    let counted = distinct
        .into_iter()
        .map(|(finding, repeats)| finding.note((repeats > 0).then_some(Note::Repeats(repeats))));
    let mut findings: Vec<_> = counted.collect();
    if findings.iter().any(|finding| finding.outlook.waits()) {
        findings.retain(|finding| ![Reason::Running, Reason::Finished].contains(&finding.reason));
    }
    // A permanent obstacle outranks everything that comes after a queue has been found.
    findings.sort_by_key(|finding| {
        let may_pass =
            finding.reason >= Reason::FitsNoNode && finding.outlook != Outlook::WillNotHelp;
        (finding.outlook == Outlook::Incidental, may_pass, finding.reason)
    });
    findings
}
