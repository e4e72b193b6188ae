//! A queue's cohort and preemption policies, and which of them an administrator has set.

use super::members::{Member, Members, Role};
use crate::{
    api::names::STEWARD,
    cluster::facts::{
        ownership::FieldOwner,
        queues::{Policies, Policy, RECLAIM_WITHIN_COHORT, WHEN_CAN_BORROW, WITHIN_CLUSTER_QUEUE},
    },
    k8s::meta::Name,
    plan::context::Context,
};

const NEVER: &str = "Never";

/// Nothing for a field that we do not apply.
pub type Applied = Policies<Option<Name>>;

/// What every queue of ours should have. `is_winding_down` keeps the cohort after `sharing` has
/// gone, since only within one does Kueue count what a queue has borrowed from another.
pub fn wanted(context: &Context<'_>, members: &Members<'_>, is_winding_down: bool) -> Applied {
    let (sharing, priorities) = (context.asked.sharing.as_ref(), context.asked.priorities.as_ref());
    let default =
        members.ours.iter().chain(&members.theirs).find(|it| matches!(it.role, Role::Default));
    let live = default.and_then(Member::queue).map(|queue| &queue.policies.cohort.value);
    let cohort = live.filter(|name| !name.is_empty()).cloned().unwrap_or(Name::from_ref(STEWARD));
    Policies {
        cohort: (sharing.is_some() || is_winding_down).then_some(cohort),
        reclaim_within_cohort: sharing.map(|it| Name::new(format!("{:?}", it.reclaim))),
        within_cluster_queue: priorities.map(|it| Name::new(format!("{:?}", it.preempt))),
        // A team uses its own quota in any flavor before it borrows.
        when_can_borrow: sharing.map(|_| Name::from_ref("TryNextFlavor")),
    }
}

#[derive(Debug, Default)]
pub struct Planned {
    pub before: Applied,
    pub after: Applied,
    /// The queue will be in a cohort, be it an administrator's.
    pub in_cohort: bool,
    /// Each field that stays someone else's and differs.
    pub drift: Vec<String>,
}

pub fn plan(member: &Member<'_>, wanted: &Applied) -> Planned {
    let Some(queue) = member.queue() else {
        return Planned {
            after: wanted.clone(),
            in_cohort: wanted.cohort.is_some(),
            ..Planned::default()
        };
    };
    let (live, mut drift) = (&queue.policies, Vec::new());
    let mut field = |path: &str, live: &Policy, wanted: &Option<Name>, defaults: &[&str]| {
        let is_default = live.value.is_empty() || defaults.contains(&live.value.as_str());
        let agrees = wanted.as_ref() == Some(&live.value);
        // `kubectl create` makes its user the owner of defaults too, so an adoption takes those.
        let (had, takes) = match &live.owner {
            FieldOwner::Us => (true, true),
            FieldOwner::Shared(_) => (true, agrees || member.handed_over),
            FieldOwner::Nobody => (false, is_default),
            FieldOwner::Other(_) => (false, is_default && member.handed_over),
        };
        if let Some(wanted) = wanted.as_ref().filter(|_| !takes && !agrees) {
            drift.push(format!(
                "{path} is {:?}, set by {}, and not {wanted}",
                live.value.as_str(),
                live.owner.name()
            ));
        }
        let after = wanted.clone().filter(|_| takes);
        let is_replaced = after.is_some() && !agrees && !live.value.is_empty();
        ((had || is_replaced).then(|| live.value.clone()), after)
    };
    // Kueue refuses `Never` beside a policy of preempting to borrow, and would refuse the quota with it.
    let must_reclaim = queue.preempts_to_borrow
        && wanted.reclaim_within_cohort.as_ref().is_none_or(|it| **it == NEVER);
    let reclaim = match must_reclaim && live.reclaim_within_cohort.owner == FieldOwner::Us {
        true => &Some(live.reclaim_within_cohort.value.clone()),
        false => &wanted.reclaim_within_cohort,
    };
    let cohort = field("the cohort", &live.cohort, &wanted.cohort, &[]);
    let reclaim_field =
        field(RECLAIM_WITHIN_COHORT, &live.reclaim_within_cohort, reclaim, &[NEVER]);
    let within = field(
        WITHIN_CLUSTER_QUEUE,
        &live.within_cluster_queue,
        &wanted.within_cluster_queue,
        &[NEVER],
    );
    let borrow = field(
        WHEN_CAN_BORROW,
        &live.when_can_borrow,
        &wanted.when_can_borrow,
        &["Borrow", "MayStopSearch"],
    );
    if *reclaim != wanted.reclaim_within_cohort {
        drift.push(format!(
            "{RECLAIM_WITHIN_COHORT} cannot be {NEVER} while borrowWithinCohort is set"
        ));
    }
    let keeps_their_cohort = live.cohort.owner != FieldOwner::Us && !live.cohort.value.is_empty();
    Planned {
        in_cohort: cohort.1.is_some() || keeps_their_cohort,
        before: Policies {
            cohort: cohort.0,
            reclaim_within_cohort: reclaim_field.0,
            within_cluster_queue: within.0,
            when_can_borrow: borrow.0,
        },
        after: Policies {
            cohort: cohort.1,
            reclaim_within_cohort: reclaim_field.1,
            within_cluster_queue: within.1,
            when_can_borrow: borrow.1,
        },
        drift,
    }
}
