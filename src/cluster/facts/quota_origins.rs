//! What a ClusterQueue's quota does not show of where it came from. It is stored in an annotation,
//! without which nothing leaves the queue and no limit rises.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{
    api::{names::ORIGINS_ANNOTATION, quota::FlavorsBy},
    k8s::{
        managed_fields::Ownership,
        meta::{Labels, Meta},
        quantity::Quantity,
    },
    kueue::resource_groups::ResourceQuota,
};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct QuotaOrigins {
    /// Resources that only `minimumQuota` has ever brought.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) minimum_quota_only: BTreeSet<String>,
    /// Lending limits as their author wrote them, while they are cut to the quota. By flavor and resource.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) lending_limits: BTreeMap<String, BTreeMap<String, Quantity>>,
    /// The resources of which a spent budget lets it borrow nothing. Each has the borrowing limits
    /// that it would have otherwise, by flavor.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) spent: BTreeMap<String, BTreeMap<String, Quantity>>,
    /// The quota for `pods` as its author wrote it, while `minimumQuota` raises it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) pods: Option<Quantity>,
    /// On one of our queues, unless flavors are by vendor.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) layout: Option<Box<StoredLayout>>,
    /// Flavors in which this queue may hold what now counts under another.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) draining: BTreeSet<String>,
    /// On the queue of a team, or of a former team.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) team: Option<TeamLimits>,
    /// Under `sharing`, the [`SHARES_VERSION`] by which its quota was worked out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) shares: Option<u32>,
    /// On the queue of a team: from now on, the team label is enough to enrol a namespace.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) enrols: bool,
    /// While reclaim is paused, the quota that it had before its flavors changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) former_quota: Option<FormerQuota>,
}

/// Raise it with any release that gives a team less for the same stack and hardware, so that the
/// upgrade exposes no running work.
pub(crate) const SHARES_VERSION: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct FormerQuota {
    /// By flavor and resource, where it has fallen.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub amounts: BTreeMap<String, BTreeMap<String, Quantity>>,
    /// When the last Workload was admitted under it, in seconds since 1970. Nothing while quota is
    /// still being moved.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_admission: Option<u64>,
}

impl FormerQuota {
    pub(crate) fn raise(&mut self, flavor: &str, resource: &str, amount: Quantity) {
        let of_flavor = self.amounts.entry(flavor.to_owned()).or_default();
        let recorded = of_flavor.entry(resource.to_owned()).or_default();
        *recorded = amount.max(*recorded);
    }
}

/// Which limits of a team's queue come from `sharing`, and so go when it no longer asks for them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct TeamLimits {
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub borrowing: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub lending: bool,
}

/// The flavors that the settings have produced, so that one outlasts its nodes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct StoredLayout {
    pub by: FlavorsBy,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model_label: Option<String>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub labels: BTreeSet<String>,
    /// By the flavor's name without a topology.
    pub pools: BTreeMap<String, Pool>,
    /// By the same name, the flavor with a topology that stands for it.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub with_topology: BTreeMap<String, String>,
    /// The vendor's flavor, for each accelerator whose name does not tell its vendor.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub vendors: BTreeMap<String, String>,
    /// While the default may be about to become `Vendor`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unlabelled: Option<UnlabelledNode>,
    /// The sign of an autoscaler for which the topology of these levels is withheld.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub autoscaler: Option<SeenAutoscaler>,
}

/// An accelerator node that no label tells apart.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct UnlabelledNode {
    pub name: String,
    /// In seconds since 1970.
    pub since: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct SeenAutoscaler {
    pub sign: String,
    pub levels: Vec<String>,
}

/// The nodes of one flavor.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Pool {
    /// The name of the vendor's flavor.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vendor: Option<String>,
    /// What the flavor selects.
    #[serde(skip_serializing_if = "Labels::is_empty")]
    pub labels: Labels,
}

impl QuotaOrigins {
    pub(super) fn of(metadata: &Meta<Ownership>) -> Self {
        let annotation = metadata.annotations.get(ORIGINS_ANNOTATION);
        annotation.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }

    /// Kueue refuses a lending limit above the quota, so it is cut, and remembered.
    pub(crate) fn cut_lending_limit(&mut self, flavor: &str, quota: &mut ResourceQuota) {
        if let Some(limit) = quota.lending_limit.filter(|limit| *limit > quota.nominal_quota) {
            let of_flavor = self.lending_limits.entry(flavor.to_owned()).or_default();
            of_flavor.entry(quota.name.clone()).or_insert(limit);
            quota.lending_limit = Some(quota.nominal_quota);
        }
    }

    pub(crate) fn lending_limit_as_written(
        &self,
        flavor: &str,
        quota: &ResourceQuota,
    ) -> Option<Quantity> {
        let remembered = self.lending_limits.get(flavor).and_then(|all| all.get(&quota.name));
        let is_cut = quota.lending_limit == Some(quota.nominal_quota);
        quota.lending_limit.max(remembered.copied().filter(|_| is_cut))
    }

    pub(crate) fn stop_borrowing(&mut self, flavor: &str, quota: &mut ResourceQuota) {
        let otherwise = quota.borrowing_limit.replace(Quantity::ZERO);
        self.spent
            .entry(quota.name.clone())
            .or_default()
            .extend(otherwise.map(|limit| (flavor.to_owned(), limit)));
    }

    pub(crate) fn borrowing_limit_as_written(
        &self,
        flavor: &str,
        quota: &ResourceQuota,
    ) -> Option<Quantity> {
        self.spent
            .get(&quota.name)
            .map_or(quota.borrowing_limit, |limits| limits.get(flavor).copied())
    }

    pub(crate) fn annotation(&self) -> Option<String> {
        serde_json::to_string(self).ok().filter(|_| *self != Self::default())
    }
}
