//! Which ClusterQueue each namespace's LocalQueue is to point to.

use std::collections::{BTreeMap, BTreeSet};

use super::members::{Member, Members};
use crate::{
    api::sharing::Sharing,
    cluster::{
        Cluster,
        facts::{
            Namespace,
            ownership::Adoption,
            queues::{LocalQueue, NamespaceSelector},
        },
    },
    k8s::meta::{Key, Labels, Name},
    kueue::names::MANAGED_LABEL,
    plan::context::Context,
    store::Entry,
};

/// The namespaces that may use a team's queue.
pub fn team_selector(sharing: &Sharing, team: &str) -> NamespaceSelector {
    let labels = [(MANAGED_LABEL, "true"), (sharing.namespace_label(), team)];
    let match_labels = Labels::from(labels.map(|(key, value)| (key.to_owned(), value.to_owned())));
    NamespaceSelector { match_labels, ..NamespaceSelector::default() }
}

pub struct Routing<'a> {
    cluster: &'a Cluster,
    label: Option<&'a str>,
    pub default: Name,
    /// Each listed team, with its queue unless that is someone else's and may not take its namespaces.
    teams: BTreeMap<&'a str, Option<Name>>,
    former: BTreeSet<&'a str>,
}

impl<'a> Routing<'a> {
    pub fn new(context: &Context<'a>, members: &'a Members<'a>) -> Self {
        let sharing = context.asked.sharing.as_ref();
        let selects_its_team = |member: &Member<'_>| {
            member.queue().zip(sharing).is_some_and(|(queue, sharing)| {
                let given = team_selector(sharing, member.name()).match_labels;
                let mut asked = queue.selector.match_labels.iter();
                queue.has_selector
                    && queue.selector.match_expressions.is_empty()
                    && asked.all(|(key, value)| given.get(key) == Some(value))
            })
        };
        let ours = members.ours.iter().map(|member| (member, true));
        let all =
            ours.chain(members.theirs.iter().map(|member| (member, selects_its_team(member))));
        let teams = all.filter(|(member, _)| member.team().is_some());
        let former = members.ours.iter().filter(|member| member.is_former());
        Self {
            cluster: context.cluster,
            label: sharing.map(Sharing::namespace_label),
            default: Name::from_ref(&members.default_name),
            teams: teams
                .map(|(member, usable)| {
                    (member.name(), usable.then(|| Name::from_ref(member.name())))
                })
                .collect(),
            former: former.map(Member::name).collect(),
        }
    }

    /// The value of its team label, which may name no team.
    pub fn team_of<'n>(&self, namespace: &'n Entry<Namespace>) -> Option<&'n str> {
        namespace.label(self.label?)
    }

    pub fn team_names(&self) -> impl Iterator<Item = &'a str> {
        self.teams.keys().copied()
    }

    pub fn is_listed(&self, team: &str) -> bool {
        self.teams.contains_key(team)
    }

    pub fn is_former(&self, team: &str) -> bool {
        self.former.contains(team)
    }

    /// Whether a LocalQueue of ours still points to a former team's queue.
    pub fn has_namespaces_of_former_teams(&self) -> bool {
        let mut ours = self.cluster.local_queues.facts().filter(|queue| queue.claim.ours);
        !self.former.is_empty()
            && ours.any(|queue| self.former.contains(queue.cluster_queue.as_str()))
    }

    /// Where a new LocalQueue points.
    pub fn destination(&self, namespace: &Entry<Namespace>) -> &Name {
        let own = self.team_of(namespace).and_then(|team| self.teams.get(team)?.as_ref());
        own.unwrap_or(&self.default)
    }

    /// Where a LocalQueue of ours belongs. One that points to its own team's queue stays there.
    pub fn place_of<'s>(&'s self, namespace: &Entry<Namespace>, queue: &'s LocalQueue) -> &'s Name {
        let team = self.team_of(namespace).filter(|team| self.is_listed(team));
        if team == Some(queue.cluster_queue.as_str()) {
            &queue.cluster_queue
        } else {
            self.destination(namespace)
        }
    }

    /// Whether it is `sharing` that asks for this move. Any other is left to the administrator.
    pub fn moves(&self, from: &str, to: &str) -> bool {
        let is_gone =
            || self.label.is_some() && self.cluster.cluster_queues.named(from).found().is_none();
        from != to
            && (self.is_listed(to)
                || self.is_listed(from)
                || self.former.contains(from)
                || is_gone())
    }

    /// What pointing a LocalQueue from one ClusterQueue to another would do to its running work.
    pub fn harm(&self, from: &str, to: &str) -> Option<String> {
        let queue = |name| self.cluster.cluster_queues.named(name).found().map(|entry| &entry.fact);
        let (from, target) = (queue(from), queue(to)?);
        let new_check = target
            .checks
            .iter()
            .find(|check| from.is_none_or(|from| !from.checks.contains(*check)));
        match new_check {
            _ if target.drains => {
                Some(format!("ClusterQueue {to} has the stop policy HoldAndDrain"))
            }
            Some(check) => Some(format!("ClusterQueue {to} has the admission check {check}")),
            None => None,
        }
    }

    /// The ClusterQueue to which new work of a LocalQueue with running work is charged once the plan is applied.
    pub fn charged_to(&self, key: &Key) -> Option<&Name> {
        let namespace = self.cluster.namespaces.named(&key.namespace).found()?;
        let is_managed = self.cluster.enrolment(&key.namespace, namespace.fact).is_managed()
            && !namespace.terminating;
        let Some(queue) = self.cluster.local_queues.by_key(key).map(|entry| &entry.fact) else {
            return is_managed.then(|| self.destination(namespace));
        };
        let (from, to) = (&queue.cluster_queue, self.place_of(namespace, queue));
        let is_offered = queue.claim.adoption == Adoption::Offered;
        let moves = is_managed
            && !queue.stopped
            && (is_offered || (queue.claim.ours && self.moves(from, to)));
        Some(if moves && self.harm(from, to).is_none() { to } else { from })
    }
}
