//! What an explanation consists of.

use std::fmt;

use serde::Serialize;

use super::line::Place;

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

/// Whether waiting will help.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outlook {
    Stuck,
    Clears,
    Unsure,
    /// Nothing waits: it runs, in a queue or outside one, has finished or was stopped.
    Settled,
    /// Worth knowing, but not what holds it up.
    Aside,
}

impl Outlook {
    pub fn waits(self) -> bool {
        matches!(self, Self::Stuck | Self::Clears | Self::Unsure)
    }

    pub fn waiting_helps(self) -> Option<bool> {
        match self {
            Self::Stuck => Some(false),
            Self::Clears => Some(true),
            Self::Unsure | Self::Settled | Self::Aside => None,
        }
    }

    pub fn sentence(self) -> Option<&'static str> {
        match self {
            Self::Stuck => Some("Waiting will not help."),
            Self::Clears => Some("Waiting will help."),
            Self::Unsure => Some("Waiting may help."),
            Self::Settled | Self::Aside => None,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Fix {
    /// What the command does, and who may run it.
    pub advice: String,
    /// One line for a POSIX shell. Empty where no command can make the change.
    pub command: String,
}

#[derive(Clone, Debug)]
pub struct Finding {
    pub reason: Reason,
    /// What it lies with, such as `ClusterQueue gpu`. Findings that share it share a remedy.
    pub cause: String,
    pub message: String,
    pub outlook: Outlook,
    pub fix: Option<Fix>,
    pub place: Option<Place>,
}

impl Finding {
    /// One that waiting will not cure.
    pub fn new(reason: Reason, cause: impl Into<String>, message: impl Into<String>) -> Self {
        let (cause, message) = (cause.into(), message.into());
        Self { reason, cause, message, outlook: Outlook::Stuck, fix: None, place: None }
    }

    pub fn outlook(self, outlook: Outlook) -> Self {
        Self { outlook, ..self }
    }

    pub fn fix(self, advice: impl Into<String>, command: String) -> Self {
        Self { fix: Some(Fix { advice: advice.into(), command }), ..self }
    }

    /// A fix that no command can make.
    pub fn advise(self, advice: impl Into<String>) -> Self {
        self.fix(advice, String::new())
    }

    /// Withdraws a promise, for the reason that `sentence` gives.
    pub fn doubt(self, sentence: impl AsRef<str>) -> Self {
        let outlook = if self.outlook == Outlook::Clears { Outlook::Unsure } else { self.outlook };
        self.and(sentence).outlook(outlook)
    }

    /// Adds a sentence to the message.
    pub fn and(mut self, sentence: impl AsRef<str>) -> Self {
        if !sentence.as_ref().is_empty() {
            self.message = format!("{} {}", self.message, sentence.as_ref());
        }
        self
    }
}
