//! Whether a Workload ever runs, if nothing new is submitted. It has no English.
//!
//! Work that ends by itself only delays others. So the scheduler is run on the cluster as it will
//! be once all such work has ended, in the best case and in the worst:
//!
//! - In the best case, only work that can never run is left. Refused there, it never runs.
//! - In the worst, all that may not end is left too, pending or not, and it is in every flavor and
//!   on any node that it could get. Admitted and placed there, it is sure to run.
//!
//! Between the two, the answer is a [`Doubt`](doubt::Doubt).

pub mod complaint;
mod crowding;
pub mod doubt;
mod ending;
pub mod growth;
pub mod lasting;
pub mod moving_quota;
pub mod node_problems;
pub mod pod_refusals;
pub mod pod_state;
pub mod promise;
pub mod prospect;
pub mod resource_quotas;

use std::{cell::OnceCell, collections::HashSet, ops::Deref, rc::Rc, time::SystemTime};

use k8s_openapi::jiff::Timestamp;

use self::{
    crowding::Crowd,
    lasting::Lasting,
    node_problems::{Fit, Lack, Shortage},
    promise::{Blockers, Scenario},
    prospect::{Prospect, ProspectKey},
};
use super::{
    memo::Memo,
    scheduler::{
        Scheduler,
        admit::{Admission, Refusal},
        flavors::AdmissionKey,
        pods::Pods,
        quota::MemberId,
    },
    snapshot::Snapshot,
};
use crate::quota::calendar::Boundary;

/// Whether waiting will help.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outlook {
    WillNotHelp,
    MayHelp,
    WillHelp,
    /// Nothing waits: it runs, in a queue or outside one, has finished or was stopped.
    NotWaiting,
    /// Worth knowing, but not what holds it up.
    Incidental,
}

impl Outlook {
    pub fn waits(self) -> bool {
        self <= Self::WillHelp
    }

    pub fn waiting_helps(self) -> Option<bool> {
        match self {
            Self::WillNotHelp => Some(false),
            Self::WillHelp => Some(true),
            Self::MayHelp | Self::NotWaiting | Self::Incidental => None,
        }
    }
}

pub type Attempt<'a> = Result<Admission<'a>, Refusal<'a>>;

/// The scheduler, and what has been worked out with it for all the Workloads that are alike.
pub struct Forecaster<'a> {
    scheduler: Scheduler<'a>,
    pub now: Timestamp,
    calendar: OnceCell<Vec<Boundary<'a>>>,
    attempts: Memo<(Scenario, AdmissionKey<'a>), Rc<Attempt<'a>>>,
    deadlines: Memo<AdmissionKey<'a>, Option<SystemTime>>,
    /// By the root of each tree of cohorts.
    lasting: Memo<MemberId, Rc<Lasting<'a>>>,
    blockers: Memo<MemberId, Blockers<'a>>,
    prospects: Memo<ProspectKey<'a>, Rc<Prospect<'a>>>,
    fits: Memo<Pods<'a>, Fit>,
    lacks: Memo<Pods<'a>, Rc<Lack<'a>>>,
    shortages: Memo<Pods<'a>, Rc<Shortage<'a>>>,
    unread_pods: OnceCell<Crowd<'a>>,
    with_lasting_pods: OnceCell<HashSet<&'a str>>,
}

impl<'a> Forecaster<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let (attempts, deadlines, lasting, blockers, prospects, fits, lacks, shortages) =
            Default::default();
        let (scheduler, unread_pods, with_lasting_pods) =
            (Scheduler::new(snapshot), OnceCell::new(), OnceCell::new());
        Self {
            scheduler,
            now: Timestamp::now(),
            calendar: OnceCell::new(),
            attempts,
            deadlines,
            lasting,
            blockers,
            prospects,
            fits,
            lacks,
            shortages,
            unread_pods,
            with_lasting_pods,
        }
    }
}

impl<'a> Deref for Forecaster<'a> {
    type Target = Scheduler<'a>;

    fn deref(&self) -> &Scheduler<'a> {
        &self.scheduler
    }
}
