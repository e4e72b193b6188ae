//! The resource groups of our ClusterQueue, from the hardware, the floors and what the queue has now.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    floors::{self, PODS},
    quota::{BASICS, Hardware},
};
use crate::{
    api::names::DEFAULT_FLAVOR,
    cluster::facts::queues::{ClusterQueue, QuotaOrigins},
    k8s::quantity::Quantity,
    kueue::resource_groups::{FlavorQuota, ResourceGroup, ResourceQuota, quotas},
    plan::{
        context::Context,
        report::{Report, Topic, Verdict, why},
    },
    quota::accelerator::Vendor,
};

const MOST_RESOURCES_IN_ALL: usize = 256;

#[derive(Debug, Default)]
pub struct Quota {
    pub groups: Vec<ResourceGroup>,
    pub origins: QuotaOrigins,
    /// Resources that the queue covers now, and will not.
    pub leaving: BTreeSet<String>,
}

/// What a live queue has of one resource, over all its flavors.
struct Covered<'a> {
    first_flavor: &'a str,
    nominal: Quantity,
    borrowing_limit: Option<Quantity>,
    lending_limit: Option<Quantity>,
}

fn covered(queue: &ClusterQueue) -> BTreeMap<&str, Covered<'_>> {
    let mut by_resource: BTreeMap<&str, Vec<_>> = BTreeMap::new();
    for (flavor, quota) in quotas(&queue.groups) {
        by_resource.entry(&quota.name).or_default().push((flavor, quota));
    }
    let as_written = |flavor: &str, quota: &ResourceQuota| {
        let remembered =
            queue.origins.lending_limits.get(flavor).and_then(|all| all.get(&quota.name));
        let is_cut = quota.lending_limit == Some(quota.nominal_quota);
        quota.lending_limit.max(remembered.copied().filter(|_| is_cut))
    };
    let sum = |all: Vec<(&'_ str, &ResourceQuota)>| {
        // A flavor with no limit lends all of its quota, and borrows without end.
        let lent = all
            .iter()
            .map(|(flavor, quota)| as_written(flavor, quota).unwrap_or(quota.nominal_quota));
        (
            all.iter().map(|(_, quota)| quota.nominal_quota).sum(),
            all.iter().map(|(_, quota)| quota.borrowing_limit).sum(),
            all.iter().any(|(_, quota)| quota.lending_limit.is_some()).then(|| lent.sum()),
        )
    };
    let summed = by_resource.into_iter().map(|(name, all)| {
        let first_flavor = all[0].0;
        let (nominal, borrowing_limit, lending_limit) = sum(all);
        (name, Covered { first_flavor, nominal, borrowing_limit, lending_limit })
    });
    summed.collect()
}

/// `most` is how many resources one group may cover.
pub fn plan(
    context: &Context<'_>,
    hardware: &Hardware<'_>,
    floors: &BTreeMap<&str, Quantity>,
    live: Option<&ClusterQueue>,
    most: usize,
    report: &mut Report,
) -> Quota {
    let mut quota = Quota::default();
    let mut covered = live.map(covered).unwrap_or_default();
    let is_in_use = |name: &str| live.is_some_and(|queue| queue.in_use.contains(name));
    let only_from_floors =
        live.map(|queue| floors::only_from_floors(context, hardware, queue)).unwrap_or_default();
    for &name in &only_from_floors {
        let stays = floors.contains_key(name) || is_in_use(name) || hardware.unseen;
        if name == PODS || !stays {
            covered.remove(name);
            quota.leaving.insert(name.to_owned());
        }
    }
    let wanted = hardware.offered().chain(floors.keys().copied().filter(|name| *name != PODS));
    let mut names: Vec<&str> =
        BASICS.into_iter().chain(covered.keys().copied()).chain(wanted).collect();
    names.sort_by_key(|name| {
        (basic_rank(name), !covered.contains_key(name), !floors.contains_key(name), *name)
    });
    names.dedup();

    let mut groups: BTreeMap<Option<&Vendor>, Vec<ResourceQuota>> = BTreeMap::new();
    for name in names {
        let stock = hardware.stocks.get(name).cloned().unwrap_or_default();
        let old = covered.get(name);
        let vendor = stock.vendor.or_else(|| Vendor::of_name(name));
        let vendor = match old.map(|old| old.first_flavor) {
            // Moving a resource to another flavor would hide what is in use of it.
            Some(DEFAULT_FLAVOR) if is_in_use(name) => None,
            Some(flavor) => Vendor::of_flavor(flavor).or(vendor),
            None => vendor,
        };
        let full = groups.values().map(Vec::len).sum::<usize>() >= MOST_RESOURCES_IN_ALL
            || groups.get(&vendor).is_some_and(|group| group.len() >= most);
        if full {
            let why = why!(
                LimitExceeded,
                "a resource group covers at most {most} resources, so workloads that ask for {name} wait"
            );
            report.add(
                Topic::Quota,
                name,
                Verdict::withheld(why).vital_if(floors.contains_key(name)),
            );
            continue;
        }
        let before = old.map_or(Quantity::ZERO, |old| old.nominal);
        let counted = match name {
            PODS => live.and_then(|queue| queue.origins.pods).unwrap_or(before).min(before),
            _ if stock.provisional || hardware.unseen => stock.total.max(before),
            _ => stock.total,
        };
        let nominal_quota =
            counted.max(floors.get(name).copied().unwrap_or_default()).min(Quantity::MAX);
        if name == PODS && nominal_quota > counted {
            quota.origins.pods = Some(counted);
        }
        let is_new = old.is_none() && !hardware.offers(name) && !BASICS.contains(&name);
        if is_new || only_from_floors.contains(name) {
            quota.origins.minimum_quota_only.insert(name.to_owned());
        }
        // Kueue refuses a lending limit above the quota.
        let lending_limit = old.and_then(|old| old.lending_limit);
        if let Some(limit) = lending_limit.filter(|limit| *limit > nominal_quota) {
            let of_flavor = quota.origins.lending_limits.entry(flavor_of(vendor).to_owned());
            of_flavor.or_default().insert(name.to_owned(), limit);
        }
        groups.entry(vendor).or_default().push(ResourceQuota {
            name: name.to_owned(),
            nominal_quota,
            borrowing_limit: old.and_then(|old| old.borrowing_limit),
            lending_limit: lending_limit.map(|limit| limit.min(nominal_quota)),
        });
    }
    let group = |(vendor, mut resources): (Option<&Vendor>, Vec<ResourceQuota>)| {
        resources
            .sort_by(|a, b| (basic_rank(&a.name), &a.name).cmp(&(basic_rank(&b.name), &b.name)));
        let covered_resources = resources.iter().map(|quota| quota.name.clone()).collect();
        let name = flavor_of(vendor).to_owned();
        ResourceGroup { covered_resources, flavors: vec![FlavorQuota { name, resources }] }
    };
    Quota { groups: groups.into_iter().map(group).collect(), ..quota }
}

fn flavor_of(vendor: Option<&Vendor>) -> &'static str {
    vendor.map_or(DEFAULT_FLAVOR, |vendor| vendor.flavor)
}

fn basic_rank(name: &str) -> usize {
    BASICS.iter().position(|basic| *basic == name).unwrap_or(BASICS.len())
}
