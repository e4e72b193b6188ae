//! One ClusterQueue of ours: what it should be, and what it takes to get there.

use super::{
    groups::{self, Groups},
    marks,
    members::{Member, MemberId, PerMember, Role},
    policies::{self, Applied},
    routing::team_selector,
};
use crate::{
    cluster::{
        facts::{
            ownership::{Adoption, FieldOwner},
            queues::{ClusterQueue, NamespaceSelector},
            quota_origins::{FormerQuota, QuotaOrigins},
        },
        source::Source,
    },
    k8s::meta::Name,
    kueue::{queues::QueueApi, resource_groups::ResourceGroup},
    plan::{
        commands,
        context::Context,
        desired::{Action, Content, Desired, Marks},
        report::{Report, Topic, Verdict, why},
    },
};

pub struct Planner<'a> {
    pub context: &'a Context<'a>,
    pub api: QueueApi,
    pub groups: Groups<'a>,
    pub policies: PerMember<Applied>,
}

/// What we apply as a queue's `namespaceSelector`.
#[derive(Clone, PartialEq)]
enum Selector {
    NotOurs,
    ManagedNamespaces,
    Of(NamespaceSelector),
}

impl Planner<'_> {
    /// `origins` is what the queue is to record, besides what its own limits need.
    pub fn plan(
        &self,
        id: MemberId,
        member: &Member<'_>,
        mut origins: QuotaOrigins,
        report: &mut Report,
    ) -> Desired {
        let policies = policies::plan(member, &self.policies[id]);
        let mut groups = self.groups.of(id, member, policies.in_cohort, &mut origins);
        let mut drift = policies.drift;
        let (selector_before, selector) = self.selector(member, &mut drift);
        report_drift(member, &drift, report);
        let Some(live) = member.live else {
            let content = self.content(Marks::NEW, selector, groups, origins, policies.after);
            return Desired::new(member.key.clone(), content, Action::Create);
        };
        let queue = &live.fact;
        let regrouped = groups::differ(&groups, &queue.groups);
        if !regrouped && groups != queue.groups {
            groups.clone_from(&queue.groups);
        }
        let changed = regrouped
            || (&selector, &policies.after) != (&selector_before, &policies.before)
            || (self.context.is_managed() && origins != queue.origins);
        let (old_marks, marks) = marks(queue.claim, member.handed_over);
        let before = || self.live_content(queue, old_marks, selector_before, policies.before);
        let force = policies.force
            || (queue.claim.adoption == Adoption::Done && queue.groups_holder != FieldOwner::Us);
        let action = if member.handed_over {
            Action::adopt(&live.revision, before(), queue.former_manager.as_ref())
        } else if changed {
            Action::update(&live.revision, force, Some(before()))
        } else {
            Action::Keep
        };
        Desired::new(
            member.key.clone(),
            self.content(marks, selector, groups, origins, policies.after),
            action,
        )
    }

    /// A queue that is ours already, as it is but for `former_quota` and with its reclaim paused.
    pub fn paused(
        &self,
        id: MemberId,
        member: &Member<'_>,
        former_quota: FormerQuota,
    ) -> Option<Desired> {
        let live = member.live.filter(|_| !member.handed_over)?;
        let queue = &live.fact;
        let (selector, _) = self.selector(member, &mut Vec::new());
        let (marks, _) = marks(queue.claim, false);
        let mut policies = policies::plan(member, &self.policies[id]).before;
        let before = self.live_content(queue, marks, selector.clone(), policies.clone());
        if policies::reclaims_by_our_policy(queue) {
            policies.reclaim_within_cohort = Some(Name::from_ref(policies::NEVER));
        }
        let origins = QuotaOrigins { former_quota: Some(former_quota), ..queue.origins.clone() };
        let after = self.content(marks, selector, queue.groups.clone(), origins, policies);
        let force = queue.claim.adoption == Adoption::Done;
        let action = if before == after {
            Action::Keep
        } else {
            Action::update(&live.revision, force, Some(before))
        };
        Some(Desired::new(member.key.clone(), after, action))
    }

    fn live_content(
        &self,
        queue: &ClusterQueue,
        marks: Marks,
        selector: Selector,
        policies: Applied,
    ) -> Content {
        self.content(marks, selector, queue.groups.clone(), queue.origins.clone(), policies)
    }

    fn content(
        &self,
        marks: Marks,
        selector: Selector,
        groups: Vec<ResourceGroup>,
        origins: QuotaOrigins,
        policies: Applied,
    ) -> Content {
        let (selector, namespaces) = match selector {
            Selector::NotOurs => (false, None),
            Selector::ManagedNamespaces => (true, None),
            Selector::Of(namespaces) => (true, Some(namespaces)),
        };
        Content::ClusterQueue {
            api: self.api,
            marks,
            selector,
            groups,
            origins: Box::new(origins),
            namespaces,
            policies,
        }
    }

    /// As it is, and as it should be.
    fn selector(&self, member: &Member<'_>, drift: &mut Vec<String>) -> (Selector, Selector) {
        let sharing = self.context.asked.sharing.as_ref();
        let of_team =
            member.team().zip(sharing).map(|(team, sharing)| team_selector(sharing, &team.name));
        let Some(queue) = member.queue() else {
            return (Selector::NotOurs, of_team.map_or(Selector::ManagedNamespaces, Selector::Of));
        };
        let is_ours = has_our_selector(queue);
        let live_if = |counts: bool| {
            if counts { Selector::Of(queue.selector.clone()) } else { Selector::NotOurs }
        };
        match (member.role, of_team) {
            (Role::Team(_), Some(of_team)) => {
                let agrees = queue.has_selector && queue.selector == of_team;
                if member.handed_over
                    || (is_ours && (agrees || queue.selector_holder == FieldOwner::Us))
                {
                    return (live_if(queue.has_selector), Selector::Of(of_team));
                }
                if !agrees {
                    let owner = queue.selector_holder.name();
                    drift.push(format!("its namespaceSelector, set by {owner}, is not the team's"));
                }
                (live_if(is_ours), Selector::NotOurs)
            }
            (Role::Former, _) => (live_if(is_ours), live_if(is_ours)),
            // It was a team's queue before it became the default.
            _ if is_ours && queue.origins.team.is_some() => {
                (Selector::Of(queue.selector.clone()), Selector::ManagedNamespaces)
            }
            _ if is_ours => (Selector::ManagedNamespaces, Selector::ManagedNamespaces),
            // A queue without a selector selects nothing.
            _ if member.handed_over && !queue.has_selector => {
                (Selector::NotOurs, Selector::ManagedNamespaces)
            }
            _ => (Selector::NotOurs, Selector::NotOurs),
        }
    }
}

fn report_drift(member: &Member<'_>, drift: &[String], report: &mut Report) {
    if drift.is_empty() {
        return;
    }
    let why = why!(
        Drift,
        "{}. That stays as it is. To hand it to queue-steward: {}",
        drift.join("; "),
        commands::hand_over(Source::ClusterQueues, &member.key)
    );
    report.add(Topic::ClusterQueue, member.name(), Verdict::conflict(why));
}

fn has_our_selector(queue: &ClusterQueue) -> bool {
    queue.has_selector && matches!(queue.selector_holder, FieldOwner::Us | FieldOwner::Shared(_))
}
