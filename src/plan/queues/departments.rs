//! Which Cohort each queue of ours belongs in: its department's, or the common one.

use std::collections::BTreeMap;

use super::{
    is_handed_over,
    members::{Member, Members},
};
use crate::{
    api::sharing::Department,
    cluster::{
        facts::{ownership::FieldOwner, queues::Cohort},
        source::Source,
    },
    k8s::meta::{Key, Name},
    kueue::capabilities::Feature,
    plan::{
        capabilities::Support,
        commands,
        context::Context,
        fair_sharing::FairSharing,
        report::{Report, Topic, Verdict, why},
    },
    store::{AnyTable, Health},
    text::some_of,
};

pub struct Departments<'a> {
    pub common: Name,
    /// Those whose Cohort we keep.
    pub ours: Vec<&'a Department>,
    /// By name, those whose Cohort their teams can join.
    joinable: BTreeMap<&'a str, Name>,
}

impl<'a> Departments<'a> {
    pub fn find(context: &Context<'a>, members: &Members<'_>, report: &mut Report) -> Self {
        let listed = context.asked.sharing.as_ref().map_or(&[][..], |sharing| &sharing.departments);
        let mut departments =
            Self { common: members.common_cohort(), ours: Vec::new(), joinable: BTreeMap::new() };
        for department in listed {
            let (name, key) = (department.name.as_str(), Key::named(&department.name));
            let live = context.cluster.cohorts.by_key(&key);
            let is_in_place = live.is_some_and(|live| live.fact.parent.value == departments.common);
            let is_joinable = match obstacle(context, members, &key) {
                Some(mut verdict) => {
                    if !is_in_place {
                        verdict
                            .why
                            .message
                            .insert_str(0, "its teams are in no department for now: ");
                    }
                    report.add(Topic::Department, name, verdict.blocking());
                    is_in_place
                }
                None => {
                    departments.ours.push(department);
                    is_in_place || !context.cluster.setbacks.contains_key(&(Source::Cohorts, key))
                }
            };
            if is_joinable {
                departments.joinable.insert(name, Name::from_ref(name));
            }
        }
        for (key, cohort) in context.cluster.cohorts.iter() {
            if cohort.fact.claim.ours && listed.iter().all(|department| department.name != key.name)
            {
                let why = why!(
                    Retained,
                    "it is no longer listed. Once no queue is in it, its Cohort can be deleted"
                );
                report.add(Topic::Department, &key.name, Verdict::enabled(why));
            }
        }
        departments
    }

    /// The Cohort that the stack asks for.
    pub fn wanted_for(&self, member: &Member<'_>) -> &Name {
        let department = member.team().and_then(|team| team.department.as_deref());
        department.and_then(|name| self.joinable.get(name)).unwrap_or(&self.common)
    }

    /// The Cohort that the queue will be in. One that an administrator has chosen stays.
    pub fn cohort_of<'s>(&'s self, member: &'s Member<'_>) -> &'s Name {
        let chosen = member.queue().filter(|queue| {
            let cohort = &queue.policies.cohort;
            let is_ours = cohort.owner.is_us(queue.claim.adoption)
                || (member.handed_over && queue.claim.ours);
            !cohort.value.is_empty() && !is_ours
        });
        chosen.map_or_else(|| self.wanted_for(member), |queue| &queue.policies.cohort.value)
    }

    /// The department that the queue will be in.
    pub fn of(&self, member: &Member<'_>) -> Option<&Name> {
        self.joinable.get(self.cohort_of(member).as_str())
    }

    /// Whether a queue is to go from one Cohort to another.
    pub fn moves_a_queue(&self, members: &Members<'_>) -> bool {
        members.staying().any(|(_, member)| {
            let live = member.queue().map(|queue| &queue.policies.cohort.value);
            live.is_some_and(|live| !live.is_empty() && live != self.cohort_of(member))
        })
    }
}

/// Why we cannot keep this Cohort.
fn obstacle(context: &Context<'_>, members: &Members<'_>, key: &Key) -> Option<Verdict> {
    let cohorts = &context.cluster.cohorts;
    if let Support::No(why) = context.capabilities.feature("a department", Feature::COHORTS) {
        return Some(Verdict::withheld(why));
    }
    if *cohorts.health() == Health::Absent && context.cluster.assumed.operators.is_empty() {
        return Some(Verdict::withheld(why!(
            DependencyMissing,
            "Kueue's Cohort CRD is not installed"
        )));
    }
    let Some(live) = cohorts.by_key(key) else { return name_in_use(context, members, &key.name) };
    if live.terminating {
        return Some(Verdict::terminating());
    }
    let owner =
        other_owner(context, &live.fact).filter(|_| !is_handed_over(context, live.fact.claim))?;
    Some(Verdict::conflict(why!(
        OwnedByOther,
        "its Cohort is owned by {} and is left as it is. To hand it to queue-steward: {}",
        owner.name(),
        commands::hand_over(Source::Cohorts, key)
    )))
}

/// A cohort needs no object. Making one would put whatever names it among our queues.
fn name_in_use(context: &Context<'_>, members: &Members<'_>, name: &str) -> Option<Verdict> {
    let cluster = context.cluster;
    let is_a_teams = |queue: &str| {
        members.ours.iter().chain(&members.theirs).any(|member| member.name() == queue)
    };
    let queues = cluster
        .cluster_queues
        .iter()
        .filter(|(key, queue)| *queue.fact.policies.cohort.value == name && !is_a_teams(&key.name));
    let cohorts = cluster.cohorts.iter().filter(|(_, cohort)| *cohort.fact.parent.value == name);
    let users = some_of(queues.map(|(key, _)| key).chain(cohorts.map(|(key, _)| key)), 4);
    let why = why!(
        NameTaken,
        "a cohort of this name is in use by {users}. Give the department another name"
    );
    (!users.is_empty()).then(|| Verdict::conflict(why))
}

/// Whoever owns a field that we would write.
fn other_owner<'c>(context: &Context<'_>, cohort: &'c Cohort) -> Option<&'c FieldOwner> {
    let weight = FairSharing::BetweenTeams.is_for_queues(context).then_some(&cohort.weight.owner);
    let optional = [&cohort.groups_holder]
        .into_iter()
        .chain(weight)
        .filter(|owner| **owner != FieldOwner::Nobody);
    optional.chain([&cohort.parent.owner]).find(|owner| !owner.is_us(cohort.claim.adoption))
}
