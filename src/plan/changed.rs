//! How a plan's decisions differ from those in the stack's status.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::api::status::Decision;

/// A subject whose outcome or reason is not what the status has.
#[derive(Serialize)]
pub struct Changed<'a> {
    pub subject: &'a str,
    /// Nothing if the subject is new.
    pub before: Option<&'a Decision>,
    /// Nothing if the subject goes.
    pub after: Option<&'a Decision>,
}

/// By subject. With no `stored` decision there is nothing to compare with, and none has changed.
pub fn decisions<'a>(
    stored: &'a [Decision],
    planned: &'a [Decision],
) -> BTreeMap<&'a str, Changed<'a>> {
    if stored.is_empty() {
        return BTreeMap::new();
    }
    // The status sums up a long run of like decisions under a subject such as `localqueue/*`.
    let (summaries, named): (Vec<_>, Vec<_>) =
        stored.iter().partition(|decision| decision.subject.ends_with("/*"));
    let is_summed_up = |decision: &Decision| {
        summaries.iter().any(|summary| {
            decision.subject.starts_with(summary.subject.trim_end_matches('*'))
                && summary.agrees_with(decision)
        })
    };
    let by_subject = |decision: &'a Decision| (decision.subject.as_str(), decision);
    let named: BTreeMap<_, _> = named.into_iter().map(by_subject).collect();
    let planned: BTreeMap<_, _> = planned.iter().map(by_subject).collect();
    let subjects: BTreeSet<&str> = named.keys().chain(planned.keys()).copied().collect();
    let changed = subjects.into_iter().filter_map(|subject| {
        let (before, after) = (named.get(subject).copied(), planned.get(subject).copied());
        let is_same = after.is_some_and(|after| {
            before.map_or_else(|| is_summed_up(after), |before| before.agrees_with(after))
        });
        (!is_same).then_some((subject, Changed { subject, before, after }))
    });
    changed.collect()
}
