//! Pending work that could keep quota from other work.

use crate::{
    explain::flavors::Choice, k8s::quantity::Quantity, kueue::workload::Workload,
    quota::ledger::FlavorResource,
};

/// Pending work that might be admitted and then not end, or for which Kueue reserves quota.
pub struct Rival<'a> {
    pub workload: &'a Workload,
    pub queue: &'a str,
    /// In every flavor that it could get.
    pub needs: Vec<(FlavorResource<'a>, Quantity)>,
    /// It keeps the quota while it waits, without being admitted.
    pub only_reserves: bool,
}

/// What `choices` need in each flavor where that is within `limit`.
pub fn in_each_flavor<'a>(
    choices: &[Choice<'a>],
    limit: impl Fn(FlavorResource<'a>) -> Quantity,
) -> Vec<(FlavorResource<'a>, Quantity)> {
    let options = choices.iter().flat_map(|Choice { needs, allowed, .. }| {
        allowed.iter().map(move |&flavor| {
            needs
                .iter()
                .map(move |&(resource, amount)| (FlavorResource { flavor, resource }, amount))
        })
    });
    options
        .filter(|pools| pools.clone().all(|(pool, need)| need <= limit(pool)))
        .flatten()
        .collect()
}
