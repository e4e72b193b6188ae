//! The flavors that count no node any more, and stay listed in our ClusterQueues at zero.

use std::collections::BTreeMap;

use super::{
    coverage::GroupOf,
    draining::Drains,
    flavor_plan::FlavorPlan,
    layout::{Group, Layout},
    members::Members,
};
use crate::plan::context::Context;

/// By name, with each one's resource group.
pub type Retired = BTreeMap<String, GroupOf>;

/// Those that an admission check names and then those that work holds, as far as there is room.
pub fn still_listed(
    context: &Context<'_>,
    members: &Members<'_>,
    FlavorPlan { layout, topology, .. }: &FlavorPlan<'_>,
    drains: &Drains,
) -> Retired {
    let checked = members.live().flat_map(|queue| &queue.checked_flavors);
    // One plain flavor would close all those with a topology to jobs that ask for none.
    let held = drains.flavors.values().flatten().filter(|name| {
        context.cluster.flavors.named(name).found().is_some_and(|live| {
            !live.terminating && (live.fact.topology.is_some() || topology.is_none())
        })
    });
    let mut retired = Retired::new();
    for name in checked.chain(held) {
        let is_listed =
            retired.contains_key(name) || layout.flavors().any(|flavor| flavor.name == *name);
        let has_room = layout.flavors().count() + retired.len() < layout.max_flavors;
        if !is_listed
            && has_room
            && let Some(group) = group_for(name, layout, members, &retired)
        {
            retired.insert(name.clone(), group);
        }
    }
    retired
}

/// Among the groups that have room, the first with a resource that the flavor had, or else the first.
fn group_for(
    name: &str,
    layout: &Layout<'_>,
    members: &Members<'_>,
    retired: &Retired,
) -> Option<GroupOf> {
    let mut live_groups = members.live().flat_map(|queue| &queue.groups);
    let before = live_groups.find(|group| group.flavors.iter().any(|flavor| flavor.name == name));
    let had =
        |resource: &String| before.is_some_and(|group| group.covered_resources.contains(resource));
    let has_room = |group: &&Group<'_>| {
        let retired_here = retired.values().filter(|of| **of == group.of).count();
        group.flavors.len() + retired_here < group.max_flavors
    };
    let open = layout.groups.iter().filter(has_room);
    open.min_by_key(|group| !group.resources.iter().any(had)).map(|group| group.of)
}
