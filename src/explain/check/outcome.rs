//! What `check` finds of one manifest.

use serde::Serialize;

use crate::{
    explain::{diagnose::finding::Finding, forecast::doubt::Doubt, scheduler::lines::Place},
    k8s::{meta::Id, quantity::Quantity},
};

#[derive(Clone)]
pub struct Judgement<'a> {
    pub id: Id<'a>,
    pub outcome: Outcome<'a>,
    pub findings: Vec<Finding<'a>>,
    pub preempts: Vec<Id<'a>>,
    pub place: Option<Place>,
    pub most_now: Vec<MostNow<'a>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Verdict {
    Starts,
    Waits,
    Unknown,
    Never,
}

#[derive(Clone)]
pub enum Outcome<'a> {
    /// With no queue, it runs outside Kueue.
    Starts {
        queue: Option<&'a str>,
        flavors: Vec<&'a str>,
    },
    Waits(Wait<'a>),
    Unknown(Unknown<'a>),
    Never,
}

#[derive(Clone)]
pub enum Wait<'a> {
    ForKueue,
    /// Its queue could not be read, and Kueue has refused one like it.
    LikeAnother,
    ForItsTurn,
    ForQuota(&'a str),
    ForCheck(&'a str),
    ForGate,
    ForPodGroup,
    ForReadiness(Id<'a>),
    ForTopology,
    ForRoom,
    ForNewNode,
    ForResourceQuota,
    InPart {
        started: i64,
        replicas: i64,
    },
}

#[derive(Clone)]
pub enum Unknown<'a> {
    Unread(Id<'a>),
    NoPodTemplate,
    CohortUnread,
    NodesUnread,
    PreemptionUnread,
    Targets,
    /// What it frees by preemption could go to this.
    Race(Id<'a>),
    UsageOrder,
    PartialAdmission,
    TooManyReplicas(i64),
    SeeFindings,
    Doubt(Doubt<'a>),
}

/// The most of a resource with which a job would start now in one flavor.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct MostNow<'a> {
    pub flavor: &'a str,
    pub resource: &'a str,
    pub amount: Quantity,
}

impl Outcome<'_> {
    pub fn verdict(&self) -> Verdict {
        match self {
            Self::Starts { .. } => Verdict::Starts,
            Self::Waits(_) => Verdict::Waits,
            Self::Unknown(_) => Verdict::Unknown,
            Self::Never => Verdict::Never,
        }
    }
}
