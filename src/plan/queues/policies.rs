//! A queue's cohort and preemption policies, and which of them an administrator has set.

use super::{
    departments::Departments,
    members::{Member, Role},
};
use crate::{
    api::{sharing::Reclaim, values::Percent},
    cluster::facts::{
        ownership::{Adoption, FieldOwner},
        queues::{
            ADMISSION_MODE, ClusterQueue, PREFERENCE, Policies, Policy, RECLAIM_WITHIN_COHORT,
            WEIGHT, WHEN_CAN_BORROW, WITHIN_CLUSTER_QUEUE,
        },
    },
    k8s::meta::Name,
    kueue::{capabilities::Feature, queues::QueueApi},
    plan::{
        context::Context,
        fair_sharing::{FairSharing, USAGE_BASED},
    },
};

pub const NEVER: &str = "Never";
const TRY_NEXT_FLAVOR: &str = "TryNextFlavor";

/// Nothing for a field that we do not apply.
pub type Applied = Policies<Option<Name>>;

/// What a queue of ours should have. `is_winding_down` keeps the cohort after `sharing` has
/// gone, since only within one does Kueue count what a queue has borrowed from another.
pub fn wanted(
    context: &Context<'_>,
    api: QueueApi,
    member: &Member<'_>,
    departments: &Departments<'_>,
    is_winding_down: bool,
) -> Applied {
    let (sharing, priorities) = (context.asked.sharing.as_ref(), context.asked.priorities.as_ref());
    let cohort = departments.wanted_for(member).clone();
    let share = match member.role {
        Role::Team(team) => team.share,
        Role::Default => sharing
            .iter()
            .flat_map(|sharing| &sharing.teams)
            .map(|team| team.share)
            .sum::<Percent>()
            .rest(),
        Role::Former => Percent::default(),
    };
    let prefers_to_reclaim = sharing.is_some_and(|sharing| sharing.reclaim != Reclaim::Never)
        && api == QueueApi::V1beta2
        && context.capabilities.offers(Feature::PREFERENCE);
    Policies {
        cohort: (sharing.is_some() || is_winding_down).then_some(cohort),
        reclaim_within_cohort: sharing.map(|sharing| Name::new(format!("{:?}", sharing.reclaim))),
        within_cluster_queue: priorities
            .map(|priorities| Name::new(format!("{:?}", priorities.preempt))),
        // A team uses its own quota in any flavor before it borrows.
        when_can_borrow: sharing.map(|_| Name::from_ref(TRY_NEXT_FLAVOR)),
        // And it takes back what it has lent.
        preference: prefers_to_reclaim.then(|| Name::from_ref("PreemptionOverBorrowing")),
        weight: weight(context, share),
        admission_mode: FairSharing::WithinTeams
            .is_for_queues(context)
            .then(|| Name::from_ref(USAGE_BASED)),
    }
}

/// The fair sharing weight of a queue or Cohort that has this share.
pub fn weight(context: &Context<'_>, share: Percent) -> Option<Name> {
    FairSharing::BetweenTeams.is_for_queues(context).then(|| Name::new(share.number().to_string()))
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
    let live = &queue.policies;
    let mut fields =
        Fields { queue, handed_over: member.handed_over, drift: Vec::new(), force: false };
    let reclaim_policy = possible_reclaim_policy(queue, wanted);
    let cohort = fields.plan("the cohort", &live.cohort, &wanted.cohort, &[]);
    let reclaim =
        fields.plan(RECLAIM_WITHIN_COHORT, &live.reclaim_within_cohort, &reclaim_policy, &[NEVER]);
    let preempt = fields.plan(
        WITHIN_CLUSTER_QUEUE,
        &live.within_cluster_queue,
        &wanted.within_cluster_queue,
        &[NEVER],
    );
    let borrow = fields.plan(
        WHEN_CAN_BORROW,
        &live.when_can_borrow,
        &wanted.when_can_borrow,
        &["Borrow", "MayStopSearch"],
    );
    // Kueue refuses a preference beside any other way of choosing a flavor.
    let tries_every_flavor = queue.tries_next_flavor_to_preempt
        && (borrow.after.is_some() || *live.when_can_borrow.value == TRY_NEXT_FLAVOR);
    let preferred = wanted.preference.clone().filter(|_| tries_every_flavor);
    let preference = fields.plan(PREFERENCE, &live.preference, &preferred, &[]);
    let weight = fields.plan(WEIGHT, &live.weight, &wanted.weight, &["1"]);
    let admission_mode =
        fields.plan(ADMISSION_MODE, &live.admission_mode, &wanted.admission_mode, &[]);
    let Fields { mut drift, force, .. } = fields;
    if reclaim_policy != wanted.reclaim_within_cohort {
        drift.push(format!(
            "{RECLAIM_WITHIN_COHORT} cannot be {NEVER} while borrowWithinCohort is set"
        ));
    }
    let keeps_their_cohort = live.cohort.owner != FieldOwner::Us && !live.cohort.value.is_empty();
    Planned {
        in_cohort: cohort.after.is_some() || keeps_their_cohort,
        before: Policies {
            cohort: cohort.before,
            reclaim_within_cohort: reclaim.before,
            within_cluster_queue: preempt.before,
            when_can_borrow: borrow.before,
            preference: preference.before,
            weight: weight.before,
            admission_mode: admission_mode.before,
        },
        after: Policies {
            cohort: cohort.after,
            reclaim_within_cohort: reclaim.after,
            within_cluster_queue: preempt.after,
            when_can_borrow: borrow.after,
            preference: preference.after,
            weight: weight.after,
            admission_mode: admission_mode.after,
        },
        force,
        drift,
    }
}

/// Kueue refuses `Never` beside a policy of preempting to borrow, and would refuse the quota with it.
fn possible_reclaim_policy(queue: &ClusterQueue, wanted: &Applied) -> Option<Name> {
    let (live, wanted) = (&queue.policies.reclaim_within_cohort, &wanted.reclaim_within_cohort);
    let would_not_reclaim = wanted.as_ref().is_none_or(|policy| **policy == NEVER);
    if queue.preempts_to_borrow && would_not_reclaim && live.owner == FieldOwner::Us {
        Some(live.value.clone())
    } else {
        wanted.clone()
    }
}

/// What we apply of one field.
struct Field {
    before: Option<Name>,
    after: Option<Name>,
}

/// Plans the policies of one live queue, a field at a time.
struct Fields<'a> {
    queue: &'a ClusterQueue,
    handed_over: bool,
    drift: Vec<String>,
    force: bool,
}

impl Fields<'_> {
    /// `defaults` are the values that the API server gives the field by itself.
    fn plan(
        &mut self,
        path: &str,
        live: &Policy,
        wanted: &Option<Name>,
        defaults: &[&str],
    ) -> Field {
        let is_default = live.value.is_empty() || defaults.contains(&live.value.as_str());
        let agrees = wanted.as_ref() == Some(&live.value);
        let may_set = self.may_set(&live.owner, is_default, agrees);
        if let Some(wanted) = wanted
            && !may_set
            && !agrees
        {
            let (value, owner) = (live.value.as_str(), live.owner.name());
            self.drift.push(format!("{path} is {value:?}, set by {owner}, and not {wanted}"));
        }
        let after = wanted.clone().filter(|_| may_set);
        let is_replaced = after.is_some() && !agrees && !live.value.is_empty();
        self.force |= is_replaced && matches!(live.owner, FieldOwner::Shared(_));
        let was_ours = matches!(live.owner, FieldOwner::Us | FieldOwner::Shared(_));
        Field { before: (was_ours || is_replaced).then(|| live.value.clone()), after }
    }

    fn may_set(&self, owner: &FieldOwner, is_default: bool, agrees: bool) -> bool {
        let claim = self.queue.claim;
        match owner {
            FieldOwner::Us => true,
            FieldOwner::Shared(_) => agrees || self.handed_over || claim.adoption == Adoption::Done,
            FieldOwner::Nobody => is_default,
            // Handing back a queue of ours asks for every field. A first adoption leaves what its
            // author chose, but takes defaults, which `kubectl create` makes that author's too.
            FieldOwner::Other(_) => self.handed_over && (claim.ours || is_default || agrees),
        }
    }
}
