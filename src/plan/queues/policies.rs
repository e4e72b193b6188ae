//! A queue's cohort and preemption policies, and which of them an administrator has set.

use super::members::{Member, Members, Role};
use crate::{
    api::{names::STEWARD, quota::Reclaim},
    cluster::facts::{
        ownership::{Adoption, FieldOwner},
        queues::{
            ClusterQueue, PREFERENCE, Policies, Policy, RECLAIM_WITHIN_COHORT, WHEN_CAN_BORROW,
            WITHIN_CLUSTER_QUEUE,
        },
    },
    k8s::meta::Name,
    kueue::{capabilities::Feature, queues::QueueApi},
    plan::context::Context,
};

pub const NEVER: &str = "Never";
const TRY_NEXT_FLAVOR: &str = "TryNextFlavor";

/// Nothing for a field that we do not apply.
pub type Applied = Policies<Option<Name>>;

/// What every queue of ours should have. `is_winding_down` keeps the cohort after `sharing` has
/// gone, since only within one does Kueue count what a queue has borrowed from another.
pub fn wanted(
    context: &Context<'_>,
    api: QueueApi,
    members: &Members<'_>,
    is_winding_down: bool,
) -> Applied {
    let (sharing, priorities) = (context.asked.sharing.as_ref(), context.asked.priorities.as_ref());
    let default =
        members.ours.iter().chain(&members.theirs).find(|it| matches!(it.role, Role::Default));
    let live = default.and_then(Member::queue).map(|queue| &queue.policies.cohort.value);
    let cohort = live.filter(|name| !name.is_empty()).cloned().unwrap_or(Name::from_ref(STEWARD));
    let prefers_to_reclaim = sharing.is_some_and(|it| it.reclaim != Reclaim::Never)
        && api == QueueApi::V1beta2
        && context.capabilities.offers(Feature::PREFERENCE);
    Policies {
        cohort: (sharing.is_some() || is_winding_down).then_some(cohort),
        reclaim_within_cohort: sharing.map(|it| Name::new(format!("{:?}", it.reclaim))),
        within_cluster_queue: priorities.map(|it| Name::new(format!("{:?}", it.preempt))),
        // A team uses its own quota in any flavor before it borrows.
        when_can_borrow: sharing.map(|_| Name::from_ref(TRY_NEXT_FLAVOR)),
        // And it takes back what it has lent.
        preference: prefers_to_reclaim.then(|| Name::from_ref("PreemptionOverBorrowing")),
    }
}

/// Whether it reclaims, by a policy that we can take back.
pub fn reclaims_by_our_policy(queue: &ClusterQueue) -> bool {
    let Policy { value, owner } = &queue.policies.reclaim_within_cohort;
    owner.is_us(queue.claim.adoption) && **value != NEVER && !queue.preempts_to_borrow
}

#[derive(Debug, Default)]
pub struct Planned {
    pub before: Applied,
    pub after: Applied,
    /// The queue will be in a cohort, be it an administrator's.
    pub in_cohort: bool,
    /// Each field that stays someone else's and differs.
    pub drift: Vec<String>,
    /// A field changes that an adoption has left its first writer a co-owner of.
    pub force: bool,
}

pub fn plan(member: &Member<'_>, wanted: &Applied) -> Planned {
    let Some(queue) = member.queue() else {
        return Planned {
            after: wanted.clone(),
            in_cohort: wanted.cohort.is_some(),
            ..Planned::default()
        };
    };
    let (live, mut drift, mut force) = (&queue.policies, Vec::new(), false);
    // A first adoption leaves what its author chose. Handing back a queue of ours asks for all of it.
    let is_handed_back = member.handed_over && queue.claim.ours;
    let mut field = |path: &str, live: &Policy, wanted: &Option<Name>, defaults: &[&str]| {
        let is_default = live.value.is_empty() || defaults.contains(&live.value.as_str());
        let agrees = wanted.as_ref() == Some(&live.value);
        // `kubectl create` makes its user the owner of defaults too, so an adoption takes those.
        let (had, takes) = match &live.owner {
            FieldOwner::Us => (true, true),
            FieldOwner::Shared(_) => {
                (true, agrees || member.handed_over || queue.claim.adoption == Adoption::Done)
            }
            FieldOwner::Nobody => (false, is_default),
            FieldOwner::Other(_) => {
                (false, is_handed_back || (member.handed_over && (is_default || agrees)))
            }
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
        force |= is_replaced && matches!(live.owner, FieldOwner::Shared(_));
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
    // Kueue refuses a preference beside any other way of choosing a flavor.
    let tries_every_flavor = queue.tries_next_flavor_to_preempt
        && (borrow.1.is_some() || *live.when_can_borrow.value == TRY_NEXT_FLAVOR);
    let preferred = wanted.preference.clone().filter(|_| tries_every_flavor);
    let preference = field(PREFERENCE, &live.preference, &preferred, &[]);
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
            preference: preference.0,
        },
        after: Policies {
            cohort: cohort.1,
            reclaim_within_cohort: reclaim_field.1,
            within_cluster_queue: within.1,
            when_can_borrow: borrow.1,
            preference: preference.1,
        },
        force,
        drift,
    }
}
