//! From the hardware to our ClusterQueues, with the flavors and the Topology that they name.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    Apis,
    capacity::Capacity,
    cluster_queue,
    coverage::{Coverage, GroupOf},
    draining::{self, Drained, Draining},
    drift, flavors, floors,
    groups::Groups,
    hardware::Hardware,
    layout::Layout,
    members::{Member, Members, Role},
    policies,
    routing::Routing,
    summary::{self, QuotaSummary},
    taints::TaintRules,
    teams, topology,
};
use crate::{
    api::status::QuotaStatus,
    cluster::{
        facts::quota_origins::QuotaOrigins,
        questions::{Answer, Question, holdings::Holdings},
    },
    kueue::{mapping::Mapping, resource_groups::quotas},
    plan::{
        commands,
        context::Context,
        desired::{Action, Desired},
        report::{Report, Topic, Verdict, why},
    },
    quota::node_sets::PODS,
    text::some_of,
};

pub struct Planner<'a> {
    pub context: &'a Context<'a>,
    pub apis: Apis,
    pub members: &'a Members<'a>,
    pub routing: &'a Routing<'a>,
}

#[derive(Default)]
pub struct Planned<'a> {
    pub objects: Vec<Desired>,
    /// What admitted work holds, if the queues were planned with it in view. Only then may LocalQueues move.
    pub holdings: Option<(Question, &'a Holdings)>,
}

impl<'a> Planner<'a> {
    /// `summary` is left as it is wherever the queues are.
    pub fn plan(
        &self,
        mappings: &[Mapping],
        summary: &mut QuotaSummary,
        report: &mut Report,
    ) -> Planned<'a> {
        let Self { context, apis, members, routing } = *self;
        let hardware = Hardware::measure(context, apis.cluster_queues, mappings, report);
        let floors = floors::valid(context, &hardware, report);
        self.report_obstacles(report);
        for member in &members.theirs {
            drift::report_theirs(context, member, &hardware, &floors, report);
        }
        if members.ours.iter().all(Member::is_terminating) {
            *summary = QuotaSummary::default();
            return Planned::default();
        }

        let stored = members.live().find_map(|queue| queue.origins.layout.as_deref());
        let coverage = Coverage::plan(
            context,
            apis.cluster_queues,
            &hardware,
            &floors,
            (members, stored),
            report,
        );
        let rules = TaintRules {
            flavors: &context.asked.flavors,
            hardware: &hardware,
            coverage: &coverage,
        };
        let mut layout = Layout::plan(context, &hardware, &coverage, &floors, stored, report);
        let topology =
            topology::Planner { context, rules: &rules, floors: &floors, members, stored };
        let topology = topology.plan(apis.flavors, &mut layout, report);
        let mut capacity = Capacity::count(context, &hardware, &layout, &floors, members, report);
        (summary.history, summary.changes_at) =
            (std::mem::take(&mut capacity.history), capacity.changes_at);

        let doubtful = draining::doubtful_flavors(&capacity, members);
        let question = Question::Holdings { api: apis.cluster_queues, placed: doubtful.clone() };
        let Some(holdings) = self.holdings(&question, &doubtful, report) else {
            return Planned::default();
        };
        let shares = teams::divide_all(&capacity, (&layout, &coverage), members, report);
        let mut nominal = shares.nominal.clone();
        let draining = Draining {
            context,
            hardware: &hardware,
            layout: &layout,
            members,
            routing,
            doubtful: &doubtful,
        };
        let drained = draining.apply(holdings, &mut capacity, &mut nominal, report);
        report.polled.extend((!drained.is_empty()).then(|| question.clone()));

        let retired = self.retired(&layout, topology.is_some(), &drained);
        let pods_floor = floors.get(PODS).copied().unwrap_or_default();
        let is_winding_down = !drained.former_queues.is_empty() || self.former_queues_have_quota();
        let planner = cluster_queue::Planner {
            context,
            api: apis.cluster_queues,
            groups: Groups {
                layout: &layout,
                capacity: &capacity,
                shares: &shares,
                nominal: &nominal,
                retired: &retired,
                pods_floor,
            },
            policies: policies::wanted(context, members, is_winding_down),
        };
        let mut stored = layout.stored();
        let mut queues = Vec::new();
        for (index, member) in
            members.ours.iter().enumerate().filter(|(_, it)| !it.is_terminating())
        {
            let origins = QuotaOrigins {
                minimum_quota_only: coverage.minimum_quota_only.clone(),
                layout: stored.take(),
                draining: drained.flavors.get(&index).cloned().unwrap_or_default(),
                ..QuotaOrigins::default()
            };
            let mut queue = planner.plan(index, member, origins, report);
            let depends_on_work = !doubtful.is_empty() || !drained.is_empty();
            queue.rests_on.extend((depends_on_work && queue.is_change()).then(|| question.clone()));
            queues.push(queue);
        }
        if !context.is_managed()
            && queues.iter().any(|queue| matches!(queue.action, Action::Update(_)))
        {
            // A new queue beside the others as they are would promise their hardware twice.
            for queue in queues.iter().filter(|queue| queue.is_change()) {
                drift::report_unmanaged(context, &queue.key, members, &hardware, &floors, report);
            }
            *summary = QuotaSummary::default();
            return Planned::default();
        }
        for member in &members.ours {
            report.add(Topic::ClusterQueue, member.name(), in_step(member));
        }

        summary.exposed =
            summary::exposed(context, (&capacity, &nominal), members, holdings, report);
        summary.queues = queues.iter().map(|queue| queue.key.name.clone()).collect();
        summary.teams = summary::teams(&capacity, &coverage, members, &nominal);
        summary.columns = summary::columns(&capacity, &coverage, &summary.teams);
        let name = topology.as_ref().map(|topology| topology.key.name.clone());
        let mut objects = Vec::from_iter(topology);
        objects.extend(flavors::plan(
            context,
            apis.flavors,
            (&layout, name.as_deref()),
            &rules,
            report,
        ));
        objects.extend(queues);
        let sums = capacity
            .rows
            .iter()
            .zip(&nominal)
            .filter(|(row, _)| row.terms().iter().any(|it| !it.2.is_zero()));
        summary.sums = sums
            .map(|(row, parts)| QuotaStatus { quota: parts.iter().copied().sum(), ..row.clone() })
            .collect();
        Planned { objects, holdings: Some((question, holdings)) }
    }

    /// What keeps a queue from admitting, and that no write of ours mends.
    fn report_obstacles(&self, report: &mut Report) {
        for member in self.members.ours.iter().chain(&self.members.theirs) {
            let verdict = if member.is_terminating() {
                Verdict::terminating()
            } else if member.queue().is_some_and(|queue| !queue.has_selector) && !member.handed_over
            {
                Verdict::conflict(why!(
                    NamespaceNotSelected,
                    "it has no namespaceSelector, so it admits nothing. To select the managed namespaces: {}",
                    commands::select_managed(&member.key)
                ))
            } else {
                continue;
            };
            report.add(Topic::ClusterQueue, member.name(), verdict.blocking());
        }
    }

    fn former_queues_have_quota(&self) -> bool {
        let former = self.members.ours.iter().filter(|member| matches!(member.role, Role::Former));
        let mut quotas = former.filter_map(Member::queue).flat_map(|queue| quotas(&queue.groups));
        quotas.any(|(_, quota)| quota.name != PODS && quota.nominal_quota.is_positive())
    }

    /// What admitted work holds, where that matters. Nothing while no quota may move.
    fn holdings(
        &self,
        question: &Question,
        doubtful: &BTreeSet<String>,
        report: &mut Report,
    ) -> Option<&'a Holdings> {
        static NONE: Holdings = Holdings { all: Vec::new(), unobserved: BTreeSet::new() };
        let Self { context, members, .. } = *self;
        let mut former = members.ours.iter().filter(|member| matches!(member.role, Role::Former));
        let is_shared = context.asked.sharing.is_some() && members.live().next().is_some();
        let is_winding_down = self.former_queues_have_quota()
            || former.any(|member| member.queue().is_some_and(|queue| !queue.in_use.is_empty()))
            || self.routing.has_namespaces_of_former_teams();
        if !(is_shared || is_winding_down || !doubtful.is_empty()) {
            return Some(&NONE);
        }
        report.polled.extend(is_winding_down.then(|| question.clone()));
        let answered = context.cluster.answers.contains_key(question);
        let verdict = match report.ask(context.cluster, question.clone()) {
            Ok(Answer::Holdings(holdings)) => {
                let is_ours = |name: &&String| {
                    members.position(name).is_some_and(|it| !members.ours[it].is_terminating())
                };
                let unobserved = some_of(holdings.unobserved.iter().filter(is_ours), 3);
                if unobserved.is_empty() {
                    return Some(holdings);
                }
                report.polled.insert(question.clone());
                Verdict::withheld(why!(
                    Pending,
                    "quota moves between flavors once Kueue has seen the last change to ClusterQueue {unobserved}"
                ))
            }
            Ok(_) => return Some(&NONE),
            Err(cause) if answered => Verdict::withheld(why!(
                ReadFailed,
                "quota stays as it is while what running work holds cannot be read: {cause}"
            )),
            Err(cause) => Verdict::withheld(why!(
                Pending,
                "quota waits to hear what running work holds: {cause}"
            )),
        };
        report.add(Topic::ClusterQueue, &members.default_name, verdict.blocking());
        None
    }

    /// The flavors that count no node any more and stay listed, each with its group: those that an
    /// admission check names and, while there is room, those that are held.
    fn retired(
        &self,
        layout: &Layout<'_>,
        has_topology: bool,
        drained: &Drained,
    ) -> BTreeMap<String, GroupOf> {
        let (members, flavors) = (self.members, &self.context.cluster.flavors);
        let checked = members.live().flat_map(|queue| &queue.checked_flavors);
        // One plain flavor would close all those with a topology to jobs that ask for none.
        let held = drained.flavors.values().flatten().filter(|name| {
            flavors
                .named(name)
                .is_some_and(|it| !it.terminating && (it.fact.topology.is_some() || !has_topology))
        });
        let mut retired = BTreeMap::new();
        for name in checked.chain(held) {
            if retired.contains_key(name) || layout.flavors().any(|flavor| flavor.name == *name) {
                continue;
            }
            let mut groups = members.live().flat_map(|queue| &queue.groups);
            let before =
                groups.find(|group| group.flavors.iter().any(|flavor| flavor.name == *name));
            let had = |resource: &String| {
                before.is_some_and(|it| it.covered_resources.contains(resource))
            };
            let has_room = |of, room, listed: usize| {
                listed + retired.values().filter(|it| **it == of).count() < room
            };
            let open = layout.groups.iter().filter(|it| has_room(it.of, it.room, it.flavors.len()));
            let group = open.min_by_key(|group| !group.resources.iter().any(had));
            if let Some(group) =
                group.filter(|_| layout.flavors().count() + retired.len() < layout.room)
            {
                retired.insert(name.clone(), group.of);
            }
        }
        retired
    }
}

fn in_step(member: &Member<'_>) -> Verdict {
    Verdict::enabled(match member.role {
        Role::Default => why!(InStep, "its quota follows the cluster"),
        Role::Team(team) => why!(InStep, "its quota follows the team's share of {}", team.share),
        Role::Former => {
            why!(Retained, "its team is no longer listed, so it has no quota. It can be deleted")
        }
    })
}
