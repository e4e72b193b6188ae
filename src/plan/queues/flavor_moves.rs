//! Where hardware goes from one flavor to another.

use std::collections::BTreeSet;

use super::{capacity::Capacity, flavor_plan::FlavorPlan, members::Members};

pub struct FlavorMoves {
    /// The flavors in which work may hold what now counts under another, or more than its queue is
    /// left: those that are retired, those that shrink while another grows, and those that were found
    /// to be so before.
    pub may_drain: BTreeSet<String>,
    /// Some quota has yet to leave its flavor.
    pub is_due: bool,
}

impl FlavorMoves {
    pub fn find(capacity: &Capacity<'_>, flavors: &FlavorPlan<'_>, members: &Members<'_>) -> Self {
        let growing: BTreeSet<&str> = (capacity.rows.iter())
            .filter(|row| row.sum() > capacity.live_quota(row))
            .map(|row| row.resource.as_str())
            .collect();
        let listed: BTreeSet<&str> = capacity.rows.iter().map(|row| row.flavor.as_str()).collect();
        let draining: BTreeSet<&str> =
            members.live().flat_map(|queue| &queue.origins.draining).map(String::as_str).collect();
        let mut may_drain: BTreeSet<String> = draining.iter().map(ToString::to_string).collect();
        for former in members.live().filter_map(|queue| queue.origins.former_quota.as_ref()) {
            may_drain.extend(former.amounts.keys().cloned());
        }
        let mut is_due = false;
        for (&(flavor, resource), &live) in &capacity.live {
            let is_leaving = match capacity.row(flavor, resource) {
                Some(row) => capacity.rows[row].sum() < live && growing.contains(resource),
                None => {
                    capacity.by_resource.contains_key(resource)
                        && (live.is_positive() || !listed.contains(flavor))
                }
            };
            if is_leaving {
                let is_extra_quota =
                    draining.contains(flavor) && may_get_extra_quota(flavors, flavor, resource);
                is_due |= live.is_positive() && !is_extra_quota;
                may_drain.insert(flavor.to_owned());
            }
        }
        Self { may_drain, is_due }
    }
}

/// Whether a flavor may have quota beyond its hardware, for work that it admitted and that runs on
/// another flavor's nodes.
///
/// After a move from flavors by vendor, the cpu of every GPU job is still charged to the flavor of
/// the cpu nodes, and would fill it for days. Only a flavor that confines no pod can be given more.
pub fn may_get_extra_quota(flavors: &FlavorPlan<'_>, name: &str, resource: &str) -> bool {
    !flavors.hardware.is_accelerator(resource)
        && flavors.layout.flavors().any(|flavor| {
            flavor.name == name && flavor.pool.labels.is_empty() && !flavor.capacity.sets.is_empty()
        })
}
