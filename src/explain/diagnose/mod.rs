//! From objects and forecasts to findings: each a typed cause, with its notes and its fix.
//!
//! The rules follow a job's way through Kueue. Kueue's own messages are read last, where the
//! objects say too little.

pub mod cause;
mod checks;
pub mod departments;
mod devices;
pub mod enrolment;
pub mod eviction;
pub mod finding;
pub mod fix;
pub mod inadmissible;
pub mod kueue;
mod kueue_message;
pub mod lifecycle;
pub mod notebook;
pub mod pending;
pub mod pods;
mod queues;
pub mod teams;
pub mod unit;
mod waiting;

use std::{collections::HashMap, rc::Rc};

use self::cause::{Holders, Note};
use super::{
    memo::Memo,
    scheduler::quota::{FlavorResource, MemberId},
};
use crate::kueue::workload::Workload;

/// What the rules work out once for all the Workloads that are alike.
#[derive(Default)]
pub struct Memos<'a> {
    holders: Memo<(MemberId, FlavorResource<'a>), Rc<Holders<'a>>>,
    fair_shares: Memo<MemberId, Option<f64>>,
    /// By ClusterQueue.
    neighbours: Memo<&'a str, Option<Note<'a>>>,
    /// By namespace: the Workloads on which Kueue has written a complaint.
    answered: Memo<&'a str, Rc<HashMap<kueue_message::Shape<'a>, &'a Workload>>>,
}

/// The candidate that `typed` may be a slip for. It is more generous than [`crate::text::nearest`],
/// since a queue or a class has few neighbours.
pub fn nearest<'n>(typed: &str, candidates: impl Iterator<Item = &'n str>) -> Option<&'n str> {
    // Each of ten thousand Workloads may ask.
    let most = (typed.len() / 3).max(2);
    let candidates = candidates
        .take(256)
        .filter(|name| *name != typed && name.len().abs_diff(typed.len()) <= most);
    let scored = candidates.map(|name| (strsim::damerau_levenshtein(typed, name), name));
    scored.min().filter(|(distance, _)| *distance <= most).map(|(_, name)| name)
}
