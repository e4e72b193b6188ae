//! What the webhooks keep of a ClusterQueue. There may be hundreds, so most of it is interned.

use std::sync::Arc;

use foldhash::HashMap;
use internment::ArcIntern;
use serde::Deserialize;

use crate::{
    api::sharing::Department,
    cluster::facts::ownership::has_our_quota,
    k8s::{meta::Name, quantity::Quantity},
    kueue::{queues, resource_groups},
};

#[derive(Debug, Deserialize)]
#[serde(from = "queues::ClusterQueue")]
pub struct ClusterQueue {
    pub name: Name,
    pub is_ours: bool,
    pub cohort: Option<Name>,
    pub checks: Vec<Name>,
    pub groups: ArcIntern<Vec<ResourceGroup>>,
    /// Without those that are zero and have no limit.
    quotas: ArcIntern<Vec<Quota>>,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct ResourceGroup {
    pub resources: Vec<Name>,
    pub flavors: Vec<Name>,
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Quota {
    of: FlavorResource,
    nominal: Quantity,
    limits: Option<ArcIntern<Limits>>,
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Limits {
    borrowing: Option<Quantity>,
    lending: Option<Quantity>,
}

pub type FlavorResource = (Name, Name);

impl From<queues::ClusterQueue> for ClusterQueue {
    fn from(queue: queues::ClusterQueue) -> Self {
        let groups = queue.spec.resource_groups.iter().map(|group| ResourceGroup {
            resources: group.covered_resources.iter().map(Name::from_ref).collect(),
            flavors: group.flavors.iter().map(|flavor| Name::from_ref(&flavor.name)).collect(),
        });
        let quotas = resource_groups::quotas(&queue.spec.resource_groups).map(|(flavor, quota)| {
            let (borrowing, lending) = (quota.borrowing_limit, quota.lending_limit);
            Quota {
                of: (Name::from_ref(flavor), Name::from_ref(&quota.name)),
                nominal: quota.nominal_quota,
                limits: borrowing.or(lending).map(|_| Limits { borrowing, lending }.into()),
            }
        });
        let mut quotas: Vec<Quota> =
            quotas.filter(|quota| quota.nominal.is_positive() || quota.limits.is_some()).collect();
        quotas.shrink_to_fit();
        Self {
            name: Name::from_ref(queue.name()),
            is_ours: has_our_quota(&queue.metadata),
            cohort: queue.cohort().map(Name::from_ref),
            checks: queue.checks().map(Name::from_ref).collect(),
            groups: ArcIntern::new(groups.collect()),
            quotas: ArcIntern::new(quotas),
        }
    }
}

impl ClusterQueue {
    /// Whether it can borrow all that `other` lends. Under a department's limit it may get less, and
    /// then only its own department counts.
    fn borrows_from(&self, other: &Self, departments: &[Department]) -> bool {
        let department =
            |queue: &Self| departments.iter().find(|it| queue.cohort.as_deref() == Some(&it.name));
        let (own, theirs) = (department(self), department(other));
        let crosses_departments = own.or(theirs).is_some()
            && self.is_ours
            && other.is_ours
            && own.is_none_or(|own| own.limit.is_none())
            && theirs.is_none_or(|theirs| theirs.lend != Some(false));
        self.cohort.is_some()
            && other.cohort.is_some()
            && other.name != self.name
            && (other.cohort == self.cohort || crosses_departments)
    }

    /// The most that it could hold if the rest of its cohorts, which are among `all`, were idle.
    pub fn max_quota(
        &self,
        all: &[Arc<Self>],
        departments: &[Department],
    ) -> HashMap<FlavorResource, Quantity> {
        let mut most = HashMap::<FlavorResource, Quantity>::default();
        let lends = |other: &&Arc<Self>| self.borrows_from(other, departments);
        for quota in all.iter().filter(lends).flat_map(|other| other.quotas.iter()) {
            let limit = quota.limits.as_ref().and_then(|limits| limits.lending);
            *most.entry(quota.of.clone()).or_default() += limit.unwrap_or(quota.nominal);
        }
        for quota in self.quotas.iter() {
            let lent = most.entry(quota.of.clone()).or_default();
            let limit = quota.limits.as_ref().and_then(|limits| limits.borrowing);
            *lent = quota.nominal + limit.map_or(*lent, |limit| limit.min(*lent));
        }
        most
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn queue(name: &str, cohort: &str, mut quota: Value) -> Arc<ClusterQueue> {
        quota["name"] = "cpu".into();
        let group = json!({"flavors": [{"name": "small", "resources": [quota]}]});
        let spec = json!({"cohortName": cohort, "resourceGroups": [group]});
        serde_json::from_value(json!({"metadata": {"name": name}, "spec": spec})).unwrap()
    }

    #[test]
    fn a_queue_can_have_its_own_quota_and_what_its_cohort_lends_up_to_its_limit() {
        let all = [
            queue("empty", "teams", json!({"nominalQuota": 0})),
            queue("capped", "teams", json!({"nominalQuota": 4, "borrowingLimit": 1})),
            queue("keeps", "teams", json!({"nominalQuota": 8, "lendingLimit": 2})),
            queue("alone", "", json!({"nominalQuota": 16})),
            queue("also-alone", "", json!({"nominalQuota": 32})),
        ];
        let cpu = (Name::from_ref("small"), Name::from_ref("cpu"));

        let most = all.each_ref().map(|queue| queue.max_quota(&all, &[])[&cpu].to_string());

        assert_eq!(most, ["6", "5", "12", "16", "32"]);
    }

    #[test]
    fn a_queue_borrows_across_departments_that_neither_limit_nor_keep() {
        let all = [("open", 1), ("capped", 2), ("keeps", 4), ("common", 8)].map(|(name, cpu)| {
            let queue = Arc::into_inner(queue(name, name, json!({"nominalQuota": cpu}))).unwrap();
            Arc::new(ClusterQueue { is_ours: true, ..queue })
        });
        let departments = json!([{"name": "open"}, {"name": "capped", "limit": "20%"}, {"name": "keeps", "lend": false}]);
        let departments: Vec<Department> = serde_json::from_value(departments).unwrap();
        let cpu = (Name::from_ref("small"), Name::from_ref("cpu"));

        let most =
            all.each_ref().map(|queue| queue.max_quota(&all, &departments)[&cpu].to_string());

        assert_eq!(most, ["11", "2", "15", "11"]);
    }
}
