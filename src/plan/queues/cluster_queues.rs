//! From the hardware to our ClusterQueues, with the flavors and the Topology that they name.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    Apis,
    capacity::Capacity,
    cluster_queue,
    coverage::{Coverage, GroupOf},
    draining::{Drained, Draining, FlavorMoves},
    drift, flavors,
    flavors_by::Chooser,
    floors,
    groups::Groups,
    hardware::Hardware,
    layout::{self, Layout, Rules},
    members::{Member, Members, Role},
    node_advice,
    other_queues::OtherQueues,
    policies,
    reclaim_pause::{self, Pause, Step},
    routing::Routing,
    summary::{self, QuotaSummary},
    taints::TaintRules,
    teams::Divider,
    topology,
};
use crate::{
    api::status::QuotaStatus,
    cluster::{
        facts::quota_origins::{QuotaOrigins, SHARES_VERSION},
        questions::{Answer, Question, holdings::Holdings},
    },
    k8s::meta::Name,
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
        let mut hardware = Hardware::measure(context, apis.cluster_queues, mappings, report);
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
        let api = apis.cluster_queues;
        let choice = Chooser { context, api, floors: &floors, members, stored }
            .choose(&mut hardware, report);
        let (by, asked) = (choice.by, &context.asked.flavors);
        let coverage =
            Coverage::plan(context, (api, by), &hardware, &floors, (members, stored), report);
        let rules = TaintRules { by, flavors: asked, hardware: &hardware, coverage: &coverage };
        let layouts =
            layout::Planner { context, api, hardware: &hardware, floors: &floors, members, stored };
        let topologies =
            topology::Planner { context, rules: &rules, floors: &floors, members, stored };
        let required_labels = &topology::required_labels(&asked.topology);
        let with_topology = Rules { by, flavors: asked, coverage: &coverage, required_labels };
        let (layout, topology) = topologies.plan(apis.flavors, &layouts, with_topology, report);
        let mut capacity = Capacity::count(context, &hardware, &layout, &floors, members, report);
        OtherQueues { context, hardware: &hardware, members }.subtract(&mut capacity, report);
        summary.history = std::mem::take(&mut capacity.history);
        summary.changes_at = capacity.changes_at.into_iter().chain(choice.changes_at()).min();

        let FlavorMoves { doubtful, is_due } =
            FlavorMoves::find(&capacity, (&layout, &hardware), members);
        let question = Question::Holdings { api, placed: doubtful.clone() };
        let Some(holdings) = self.holdings(&question, &doubtful, report) else {
            return Planned::default();
        };
        let divider = Divider {
            capacity: &capacity,
            layout: &layout,
            coverage: &coverage,
            hardware: &hardware,
            members,
        };
        let shares = divider.divide(report);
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
        let pauses = reclaim_pause::Planner {
            context,
            members,
            capacity: &capacity,
            nominal: &nominal,
            holdings,
        };
        let pause = pauses.plan(is_due || members.have_older_shares(), report);
        let is_draining = !drained.is_empty() || pause.step != Step::None;
        report.polled.extend(is_draining.then(|| question.clone()));

        let retired = self.retired(&layout, topology.is_some(), &drained);
        let is_winding_down = !drained.former_queues.is_empty() || self.former_queues_have_quota();
        let mut planner = cluster_queue::Planner {
            context,
            api,
            groups: Groups {
                layout: &layout,
                capacity: &capacity,
                shares: &shares,
                nominal: &nominal,
                retired: &retired,
                pods_floor: floors.get(PODS).copied().unwrap_or_default(),
                has_topology: topology.is_some(),
            },
            policies: policies::wanted(context, api, members, is_winding_down),
        };
        if let Some(reclaim) =
            planner.policies.reclaim_within_cohort.as_mut().filter(|_| pause.step != Step::None)
        {
            *reclaim = Name::from_ref(policies::NEVER);
        }
        let mut origins = QuotaOrigins {
            minimum_quota_only: coverage.minimum_quota_only.clone(),
            layout: layout.stored(),
            shares: context.asked.sharing.as_ref().map(|_| SHARES_VERSION),
            ..QuotaOrigins::default()
        };
        if let Some(stored) = &mut origins.layout {
            (stored.unlabelled, stored.autoscaler) =
                (choice.unlabelled, topologies.seen_autoscaler());
        }
        let mut queues = self.queues(&planner, origins, &drained, &pause, report);
        if is_draining || !doubtful.is_empty() {
            for queue in queues.iter_mut().filter(|queue| queue.is_change()) {
                queue.rests_on.push(question.clone());
            }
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
        summary.exposed.retain(|exposed| {
            let former =
                members.position(&exposed.queue).and_then(|it| pause.former_quota.get(&it));
            let amounts = former.and_then(|former| former.amounts.get(&exposed.flavor));
            amounts.is_none_or(|amounts| !amounts.contains_key(&exposed.resource))
        });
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
        node_advice::report(&layout, &rules, &floors, report);
        objects.extend(queues);
        let sums = capacity
            .rows
            .iter()
            .zip(&nominal)
            .filter(|(row, _)| row.terms().iter().any(|it| !it.2.is_zero()));
        summary.sums = sums
            .map(|(row, parts)| QuotaStatus { quota: parts.iter().copied().sum(), ..row.clone() })
            .collect();
        let holdings = (pause.step != Step::StopReclaiming).then_some((question, holdings));
        Planned { objects, holdings }
    }

    /// `common` is what every queue records, but for the layout, which only the first does.
    fn queues(
        &self,
        planner: &cluster_queue::Planner<'_>,
        mut common: QuotaOrigins,
        drained: &Drained,
        pause: &Pause,
        report: &mut Report,
    ) -> Vec<Desired> {
        let mut layout = common.layout.take();
        let mut queues = Vec::new();
        for (index, member) in
            self.members.ours.iter().enumerate().filter(|(_, it)| !it.is_terminating())
        {
            let former_quota = pause.former_quota.get(&index).cloned();
            if pause.step == Step::StopReclaiming {
                queues.extend(former_quota.and_then(|former| planner.paused(member, former)));
                continue;
            }
            let origins = QuotaOrigins {
                layout: layout.take(),
                draining: drained.flavors.get(&index).cloned().unwrap_or_default(),
                former_quota,
                ..common.clone()
            };
            queues.push(planner.plan(index, member, origins, report));
        }
        queues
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
                .found()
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
