//! The ClusterQueues among which the capacity is divided.

use std::collections::BTreeSet;

use typed_index_collections::TiVec;

use super::is_handed_over;
use crate::{
    api::{
        names::{MANAGED_BY_LABEL, STEWARD},
        sharing::Team,
        values::Percent,
    },
    cluster::{
        facts::{
            queues::ClusterQueue,
            quota_origins::{SHARES_VERSION, StoredLayout},
        },
        source::Source,
    },
    k8s::meta::{Key, Name},
    plan::{
        commands,
        context::Context,
        report::{Report, Topic, Verdict, Why, why},
    },
    quota::index::index_type,
    store::Entry,
};

index_type!(
    /// One of the ClusterQueues that are ours.
    MemberId
);

pub type PerMember<T> = TiVec<MemberId, T>;

#[derive(Clone, Copy, Debug)]
pub enum Role<'a> {
    Default,
    Team(&'a Team),
    /// Its team has been taken off the list.
    Former,
}

#[derive(Debug)]
pub struct Member<'a> {
    pub key: Key,
    pub role: Role<'a>,
    pub live: Option<&'a Entry<ClusterQueue>>,
    pub handed_over: bool,
}

impl<'a> Member<'a> {
    pub fn name(&self) -> &str {
        &self.key.name
    }

    pub fn queue(&self) -> Option<&'a ClusterQueue> {
        self.live.map(|live| &live.fact)
    }

    pub fn team(&self) -> Option<&'a Team> {
        if let Role::Team(team) = self.role { Some(team) } else { None }
    }

    pub fn is_former(&self) -> bool {
        matches!(self.role, Role::Former)
    }

    pub fn is_terminating(&self) -> bool {
        self.live.is_some_and(|live| live.terminating)
    }
}

#[derive(Debug)]
pub struct Members<'a> {
    pub default_name: String,
    /// The default queue if it is ours, then the teams' by name, then former teams'.
    pub ours: PerMember<Member<'a>>,
    /// Those of the default's name or a team's that are someone else's.
    pub theirs: Vec<Member<'a>>,
}

impl<'a> Members<'a> {
    pub fn find(context: &Context<'a>, report: &mut Report) -> Self {
        let queues = &context.cluster.cluster_queues;
        let mut teams: Vec<&Team> =
            context.asked.sharing.iter().flat_map(|sharing| &sharing.teams).collect();
        teams.sort_by_key(|team| &team.name);
        let listed: BTreeSet<&str> = teams.iter().map(|team| team.name.as_str()).collect();
        let default_name = default_name(context, &listed, report);
        let former = queues.iter().filter(|(key, queue)| {
            queue.fact.origins.team.is_some()
                && queue.fact.is_kept_by_us()
                && !queue.terminating
                && !listed.contains(key.name.as_str())
                && key.name != default_name
        });
        let named = [(&default_name, Role::Default)].into_iter();
        let named = named.chain(teams.iter().map(|team| (&team.name, Role::Team(team))));
        let all =
            named.chain(former.map(|(key, _)| (&key.name, Role::Former))).map(|(name, role)| {
                let live = queues.named(name).found();
                let handed_over =
                    live.is_some_and(|queue| is_handed_over(context, queue.fact.claim));
                Member { key: Key::named(name), role, live, handed_over }
            });
        let (ours, theirs): (Vec<_>, _) = all.partition(|member| {
            member.handed_over
                || member.is_terminating()
                || member.queue().is_none_or(ClusterQueue::is_kept_by_us)
        });
        Self { default_name, ours: ours.into(), theirs }
    }

    /// Those of ours that exist.
    pub fn live(&self) -> impl Iterator<Item = &'a ClusterQueue> + Clone {
        self.ours.iter().filter_map(Member::queue)
    }

    /// The flavors that earlier plans have produced.
    pub fn stored_layout(&self) -> Option<&'a StoredLayout> {
        self.live().find_map(|queue| queue.origins.layout.as_deref())
    }

    /// Whether an earlier release worked out the teams' quota.
    pub fn have_older_shares(&self) -> bool {
        let mut teams =
            self.ours.iter().filter(|member| member.team().is_some()).filter_map(Member::queue);
        teams.any(|queue| {
            queue.origins.team.is_some() && queue.origins.shares < Some(SHARES_VERSION)
        })
    }

    /// The default queue's cohort, or else ours.
    pub fn common_cohort(&self) -> Name {
        let default = self
            .ours
            .iter()
            .chain(&self.theirs)
            .find(|member| matches!(member.role, Role::Default));
        let live = default.and_then(Member::queue).map(|queue| &queue.policies.cohort.value);
        live.filter(|name| !name.is_empty()).cloned().unwrap_or(Name::from_ref(STEWARD))
    }

    pub fn named(&self, name: &str) -> Option<MemberId> {
        self.ours.position(|member| member.name() == name)
    }

    /// The default queue, if it is ours.
    pub fn default(&self) -> Option<MemberId> {
        self.ours.first_key().filter(|&first| matches!(self.ours[first].role, Role::Default))
    }

    pub fn teams(&self) -> impl Iterator<Item = (MemberId, &'a Team)> {
        self.ours.iter_enumerated().filter_map(|(id, member)| Some((id, member.team()?)))
    }

    /// Those of ours that are not being deleted.
    pub fn staying(&self) -> impl Iterator<Item = (MemberId, &Member<'a>)> {
        self.ours.iter_enumerated().filter(|(_, member)| !member.is_terminating())
    }

    /// Why `sharing` cannot be carried out at all, if so.
    pub fn objection(&self, context: &Context<'_>) -> Option<Why> {
        let teams = &context.asked.sharing.as_ref()?.teams;
        let in_all: Percent = teams.iter().map(|team| team.share).sum();
        let mut names = BTreeSet::from([&self.default_name]);
        let problem = match teams.iter().map(|team| &team.name).find(|name| !names.insert(name)) {
            Some(name) if *name == self.default_name => {
                format!("the team {name} has the name of the default ClusterQueue")
            }
            Some(name) => format!("the team {name} is listed twice"),
            None if in_all > Percent::ALL => {
                format!("the teams' shares come to {in_all}, which is over 100%")
            }
            None => return self.objection_to_departments(context),
        };
        Some(why!(
            Overcommitted,
            "{problem}, so the queues stay as they are. Correct sharing.teams"
        ))
    }

    fn objection_to_departments(&self, context: &Context<'_>) -> Option<Why> {
        let (cohorts, common) = (&context.cluster.cohorts, self.common_cohort());
        let parent = |name: &&Name| Some(&cohorts.named(name).found()?.fact.parent.value);
        // A department of such a name would be its own ancestor, and Kueue admits nothing under a loop.
        let above = std::iter::successors(Some(&common), parent).take(cohorts.all().len() + 1);
        let above: BTreeSet<&str> = above.map(|name| name.as_str()).collect();
        let mut listed = BTreeSet::new();
        let problem = context.asked.sharing.as_ref()?.departments.iter().find_map(|department| {
            let name = department.name.as_str();
            if above.contains(name) {
                Some(format!("the department {name} has the name of a cohort that all the queues are under"))
            } else {
                (!listed.insert(name)).then(|| format!("the department {name} is listed twice"))
            }
        })?;
        Some(why!(
            NameTaken,
            "{problem}, so the queues stay as they are. Correct sharing.departments"
        ))
    }
}

/// The name that was asked for, unless we already keep a default queue of another.
fn default_name(context: &Context<'_>, teams: &BTreeSet<&str>, report: &mut Report) -> String {
    let (queues, asked) = (&context.cluster.cluster_queues, context.asked.cluster_queue_name());
    let is_ours = |queue: &ClusterQueue| queue.claim.seems_ours() || queue.is_kept_by_us();
    if queues
        .named(asked)
        .found()
        .is_some_and(|queue| is_ours(&queue.fact) || is_handed_over(context, queue.fact.claim))
    {
        return asked.to_owned();
    }
    let Some((old, _)) = queues.iter().find(|(key, queue)| {
        is_ours(&queue.fact) && queue.fact.origins.team.is_none() && !teams.contains(&*key.name)
    }) else {
        return asked.to_owned();
    };
    let why = why!(
        Drift,
        "a LocalQueue cannot change its ClusterQueue, so {old} is still kept and {asked} is not created. \
         To move: let the workloads finish, run `{}`, then `kubectl delete localqueue -A -l {MANAGED_BY_LABEL}={STEWARD}`",
        commands::kubectl("delete", Source::ClusterQueues, old)
    );
    report.add(Topic::ClusterQueue, asked, Verdict::conflict(why).blocking());
    old.name.clone()
}
