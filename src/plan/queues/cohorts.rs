//! The Cohort of each department. It has limits and no quota: that stays on the teams' queues.

use super::{
    capacity::{PerRow, totals},
    departments::Departments,
    flavor_plan::FlavorPlan,
    groups, is_handed_over, marks,
    members::Members,
    policies,
    quota_plan::QuotaPlan,
    reclaim_pause::Step,
};
use crate::{
    api::sharing::Department,
    cluster::facts::ownership::FieldOwner,
    k8s::{meta::Key, quantity::Quantity},
    kueue::{
        queues::QueueApi,
        resource_groups::{FlavorQuota, ResourceGroup, ResourceQuota},
    },
    plan::{
        context::Context,
        desired::{Action, Content, Desired, Marks},
        report::{Report, Topic, Verdict, why},
    },
};

pub struct Planner<'a> {
    pub context: &'a Context<'a>,
    pub api: QueueApi,
    pub members: &'a Members<'a>,
    pub departments: &'a Departments<'a>,
    pub flavors: &'a FlavorPlan<'a>,
    pub quota: &'a QuotaPlan<'a>,
}

impl Planner<'_> {
    pub fn plan(&self, department: &Department, report: &mut Report) -> Option<Desired> {
        let Self { context, api, departments, .. } = *self;
        let (key, name) = (Key::named(&department.name), &department.name);
        let teams = context.asked.sharing.iter().flat_map(|sharing| sharing.teams_of(name));
        let share = teams.map(|team| team.share).sum();
        let (parent, groups, weight) =
            (departments.common.clone(), self.groups(department), policies::weight(context, share));
        let in_step = Verdict::enabled(why!(InStep, "its teams' shares come to {share}"));
        let Some(live) = context.cluster.cohorts.by_key(&key) else {
            report.add(Topic::Department, name, in_step);
            let content = Content::Cohort { api, marks: Marks::NEW, parent, groups, weight };
            return Some(Desired::new(key, content, Action::Create));
        };

        let (cohort, handed_over) = (&live.fact, is_handed_over(context, live.fact.claim));
        let has_our_weight = matches!(cohort.weight.owner, FieldOwner::Us | FieldOwner::Shared(_));
        let live_weight = has_our_weight.then(|| cohort.weight.value.clone());
        let is_changed = groups::differ(&groups, &cohort.groups)
            || (&parent, &weight) != (&cohort.parent.value, &live_weight);
        if is_changed && !context.is_managed() {
            let why =
                why!(Drift, "its Cohort no longer matches the cluster, but the stack is Unmanaged");
            report.add(Topic::Department, name, Verdict::conflict(why));
            return None;
        }
        report.add(Topic::Department, name, in_step);
        let (old_marks, marks) = marks(cohort.claim, handed_over);
        let before = || Content::Cohort {
            api,
            marks: old_marks,
            parent: cohort.parent.value.clone(),
            groups: cohort.groups.clone(),
            weight: live_weight,
        };
        let action = if handed_over {
            Action::adopt(&live.revision, before(), cohort.former_manager.as_ref())
        } else if is_changed && self.quota.pause.step != Step::StopReclaiming {
            Action::update(&live.revision, old_marks.adopted, Some(before()))
        } else {
            Action::Keep
        };
        Some(Desired::new(key, Content::Cohort { api, marks, parent, groups, weight }, action))
    }

    /// The most quota that its queues have at any step from here, so that no order of writes takes
    /// them past the limit. A preview shows only the last step.
    fn most_quota(&self, name: &str) -> PerRow<Quantity> {
        let QuotaPlan { capacity, nominal, .. } = self.quota;
        let mut sums: PerRow<Quantity> = capacity.rows.iter().map(|_| Quantity::ZERO).collect();
        for (id, member) in self.members.staying() {
            let will_be_in = **self.departments.cohort_of(member) == name;
            let live = member.queue().filter(|queue| {
                self.context.cluster.operator.is_some() && *queue.policies.cohort.value == name
            });
            if !will_be_in && live.is_none() {
                continue;
            }
            let live = totals(live.into_iter());
            for (row, status) in capacity.rows.iter_enumerated() {
                let planned = if will_be_in { nominal[row][id] } else { Quantity::ZERO };
                sums[row] += planned.max(
                    live.get(&(&*status.flavor, &*status.resource)).copied().unwrap_or_default(),
                );
            }
        }
        sums
    }

    fn groups(&self, department: &Department) -> Vec<ResourceGroup> {
        let lending_limit = (department.lend == Some(false)).then_some(Quantity::ZERO);
        if department.limit.is_none() && lending_limit.is_none() {
            return Vec::new();
        }
        let of_queues = self.most_quota(&department.name);
        let limits = |flavor: &str, resource: &String| {
            let capped = department.limit.zip(self.quota.capacity.row(flavor, resource));
            ResourceQuota {
                name: resource.clone(),
                nominal_quota: Quantity::ZERO,
                borrowing_limit: capped
                    .map(|(limit, row)| self.quota.limit_of(row, limit).above(of_queues[row])),
                lending_limit,
            }
        };
        let groups = self.flavors.layout.groups.iter().map(|group| {
            let flavors = group.flavors.iter().map(|flavor| FlavorQuota {
                name: flavor.name.clone(),
                resources: group
                    .resources
                    .iter()
                    .map(|resource| limits(&flavor.name, resource))
                    .collect(),
            });
            ResourceGroup {
                covered_resources: group.resources.to_vec(),
                flavors: flavors.collect(),
            }
        });
        groups.collect()
    }
}
