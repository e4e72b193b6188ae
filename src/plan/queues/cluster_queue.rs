//! One ClusterQueue of ours: what it should be, and what it takes to get there.

use super::{
    groups::{self, Groups},
    marks,
    members::{Member, Role},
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
    kueue::queues::QueueApi,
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
    pub policies: Applied,
}

/// Whether we apply a selector and, unless it is that of all managed namespaces, which.
type Selector = (bool, Option<NamespaceSelector>);

impl Planner<'_> {
    /// `origins` is what the queue is to record, besides what its own limits need.
    pub fn plan(
        &self,
        index: usize,
        member: &Member<'_>,
        mut origins: QuotaOrigins,
        report: &mut Report,
    ) -> Desired {
        let policies = policies::plan(member, &self.policies);
        let mut groups = self.groups.of(index, member, policies.in_cohort, &mut origins);
        let mut drift = policies.drift;
        let (selector_before, selector) = self.selector(member, &mut drift);
        if !drift.is_empty() {
            let why = why!(
                Drift,
                "{}. That stays as it is. To hand it to queue-steward: {}",
                drift.join("; "),
                commands::hand_over(Source::ClusterQueues, &member.key)
            );
            report.add(Topic::ClusterQueue, member.name(), Verdict::conflict(why));
        }
        let content = |marks, (selector, namespaces): Selector, groups, origins, policies| {
            Content::ClusterQueue {
                api: self.api,
                marks,
                selector,
                groups,
                origins,
                namespaces,
                policies,
            }
        };
        let Some(live) = member.live else {
            let content = content(Marks::NEW, selector, groups, origins, policies.after);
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
        let before = || {
            content(
                old_marks,
                selector_before,
                queue.groups.clone(),
                queue.origins.clone(),
                policies.before,
            )
        };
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
            content(marks, selector, groups, origins, policies.after),
            action,
        )
    }

    /// A queue that is ours already, as it is but for `former_quota` and with its reclaim paused.
    pub fn paused(&self, member: &Member<'_>, former_quota: FormerQuota) -> Option<Desired> {
        let live = member.live.filter(|_| !member.handed_over)?;
        let queue = &live.fact;
        let ((selector, namespaces), _) = self.selector(member, &mut Vec::new());
        let before = policies::plan(member, &self.policies).before;
        let mut after = before.clone();
        if policies::reclaims_by_our_policy(queue) {
            after.reclaim_within_cohort = Some(Name::from_ref(policies::NEVER));
        }
        let content = |origins, policies| Content::ClusterQueue {
            api: self.api,
            marks: marks(queue.claim, false).0,
            selector,
            groups: queue.groups.clone(),
            origins,
            namespaces: namespaces.clone(),
            policies,
        };
        let origins = QuotaOrigins { former_quota: Some(former_quota), ..queue.origins.clone() };
        let (before, after) = (content(queue.origins.clone(), before), content(origins, after));
        let force = queue.claim.adoption == Adoption::Done;
        let action = if before == after {
            Action::Keep
        } else {
            Action::update(&live.revision, force, Some(before))
        };
        Some(Desired::new(member.key.clone(), after, action))
    }

    /// As it is, and as it should be.
    fn selector(&self, member: &Member<'_>, drift: &mut Vec<String>) -> (Selector, Selector) {
        let sharing = self.context.asked.sharing.as_ref();
        let wanted = member.team().zip(sharing).map(|(team, it)| team_selector(it, &team.name));
        let Some(queue) = member.queue() else { return ((false, None), (true, wanted)) };
        let is_ours = has_our_selector(queue);
        let live = |shown: bool| (shown, shown.then(|| queue.selector.clone()));
        match (member.role, wanted) {
            (Role::Team(_), Some(wanted)) => {
                let agrees = queue.has_selector && queue.selector == wanted;
                if member.handed_over
                    || (is_ours && (agrees || queue.selector_holder == FieldOwner::Us))
                {
                    return (live(queue.has_selector), (true, Some(wanted)));
                }
                let owner = queue.selector_holder.name();
                drift.extend(
                    (!agrees).then(|| {
                        format!("its namespaceSelector, set by {owner}, is not the team's")
                    }),
                );
                (live(is_ours), (false, None))
            }
            (Role::Former, _) => (live(is_ours), live(is_ours)),
            // It was a team's queue before it became the default.
            _ if is_ours && queue.origins.team.is_some() => (live(true), (true, None)),
            // A queue without a selector selects nothing.
            _ => ((is_ours, None), (is_ours || (member.handed_over && !queue.has_selector), None)),
        }
    }
}

fn has_our_selector(queue: &ClusterQueue) -> bool {
    queue.has_selector && matches!(queue.selector_holder, FieldOwner::Us | FieldOwner::Shared(_))
}
