//! From the hardware to our ClusterQueues, with the flavors and the Topology that they name.

use std::collections::BTreeSet;

use super::{
    Apis, budgets,
    capacity::Capacity,
    cluster_queue, cohorts, coverage,
    departments::Departments,
    drift,
    flavor_moves::FlavorMoves,
    flavor_plan::{self, FlavorPlan},
    flavors,
    flavors_by::Chooser,
    floors,
    groups::Groups,
    hardware::Hardware,
    members::{Member, Members, PerMember, Role},
    node_advice,
    other_queues::OtherQueues,
    policies,
    quota_plan::{self, QuotaPlan},
    reclaim_pause::Step,
    retired_flavors,
    routing::Routing,
    summary::{self, QuotaSummary},
};
use crate::{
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
    quota::{
        calendar::{self, Boundary},
        node_sets::PODS,
    },
    text::some_of,
};

pub struct Planner<'a> {
    pub context: &'a Context<'a>,
    pub apis: Apis,
    pub members: &'a Members<'a>,
    pub departments: &'a Departments<'a>,
    pub routing: &'a Routing<'a>,
}

#[derive(Default)]
pub struct Planned<'a> {
    pub objects: Vec<Desired>,
    /// What admitted work holds, if the queues were planned with it in view. Only then may LocalQueues move.
    pub holdings: Option<(Question, &'a Holdings)>,
}

impl<'a> Planner<'a> {
    /// If the queues stay as they are for now, so do the sums in `summary`.
    pub fn plan(
        &self,
        mappings: &[Mapping],
        summary: &mut QuotaSummary,
        report: &mut Report,
    ) -> Planned<'a> {
        let Self { context, apis, members, .. } = *self;
        let api = apis.cluster_queues;
        let mut hardware = Hardware::measure(context, api, mappings, report);
        let floors = &floors::valid(context, &hardware, report);
        self.report_obstacles(report);
        for member in &members.theirs {
            drift::report_theirs(context, member, &hardware, floors, report);
        }
        if members.ours.iter().all(Member::is_terminating) {
            *summary = QuotaSummary::default();
            return Planned::default();
        }

        let chooser = Chooser { context, api, floors, members, stored: members.stored_layout() };
        let choice = chooser.choose(&mut hardware, report);
        let (hardware, by) = (&hardware, choice.by);
        let coverage =
            &coverage::Planner { context, api, by, hardware, floors, members }.plan(report);
        let flavors = flavor_plan::Planner { context, apis, members, hardware, floors, coverage }
            .plan(&choice, report);

        let mut capacity =
            Capacity::count(context, hardware, &flavors.layout, floors, members, report);
        OtherQueues { context, hardware, members }.subtract(&mut capacity, report);
        summary.history = std::mem::take(&mut capacity.history);
        let calendar =
            calendar::after(members.teams().map(|(_, team)| team), context.cluster.time());
        let next_boundary = calendar.first().map(|boundary| boundary.at.into());
        summary.changes_at =
            [capacity.changes_at, choice.changes_at(), next_boundary].into_iter().flatten().min();
        summary.calendar = calendar.iter().map(Boundary::status).collect();
        self.share_out(&flavors, capacity, summary, report)
    }

    /// Divides the capacity, once it is known what running work holds.
    fn share_out(
        &self,
        flavors: &FlavorPlan<'_>,
        capacity: Capacity<'_>,
        summary: &mut QuotaSummary,
        report: &mut Report,
    ) -> Planned<'a> {
        let Self { context, apis, members, departments, routing } = *self;
        let moves = &FlavorMoves::find(&capacity, flavors, members);
        let question =
            Question::Holdings { api: apis.cluster_queues, placed: moves.may_drain.clone() };
        let Some(holdings) = self.holdings(&question, moves, report) else {
            return Planned::default();
        };
        let quota = quota_plan::Planner {
            context,
            members,
            departments,
            routing,
            flavors,
            moves,
            holdings,
        }
        .plan(capacity, report);
        if quota.waits_for_work() {
            report.polled.insert(question.clone());
        }

        summary.changes_at =
            summary.changes_at.into_iter().chain(budgets::renewed_at(&quota.budgets)).min();

        let mut queues = self.queues(flavors, &quota, report);
        if quota.waits_for_work() || !moves.may_drain.is_empty() {
            for queue in queues.iter_mut().filter(|queue| queue.is_change()) {
                queue.rests_on.push(question.clone());
            }
        }
        let updates_a_queue = queues.iter().any(|queue| matches!(queue.action, Action::Update(_)));
        if updates_a_queue && !context.is_managed() {
            // A new queue beside the others as they are would promise their hardware twice.
            for queue in queues.iter().filter(|queue| queue.is_change()) {
                drift::report_unmanaged(context, &queue.key, members, flavors, report);
            }
            *summary = QuotaSummary::default();
            return Planned::default();
        }
        for member in &members.ours {
            report.add(Topic::ClusterQueue, member.name(), in_step(member));
        }

        summary::note_new_preemption(context, members, report);
        summary.exposed = summary::exposed(context, &quota, members, holdings);
        summary.queues = queues.iter().map(|queue| queue.key.name.clone()).collect();
        summary.sums = summary::sums(&quota);
        summary.teams = summary::teams(context, &quota, flavors.coverage, members, departments);
        summary.departments = summary::departments(context, &quota, &summary.teams);
        summary.columns = summary::columns(&quota.capacity, flavors.coverage, &summary.teams);

        let mut objects = Vec::from_iter(flavors.topology.clone());
        objects.extend(flavors::plan(context, apis.flavors, flavors, report));
        node_advice::report(&flavors.layout, &flavors.taint_rules, flavors.floors, report);
        let cohorts = cohorts::Planner {
            context,
            api: apis.cluster_queues,
            members,
            departments,
            flavors,
            quota: &quota,
        };
        objects.extend(
            departments.ours.iter().filter_map(|department| cohorts.plan(department, report)),
        );
        objects.extend(queues);
        let may_move_local_queues = quota.pause.step != Step::StopReclaiming;
        Planned { objects, holdings: may_move_local_queues.then_some((question, holdings)) }
    }

    fn queues(
        &self,
        flavors: &FlavorPlan<'_>,
        quota: &QuotaPlan<'_>,
        report: &mut Report,
    ) -> Vec<Desired> {
        let Self { context, apis, members, .. } = *self;
        let QuotaPlan { drains, pause, .. } = quota;
        let retired = retired_flavors::still_listed(context, members, flavors, drains);
        let planner = cluster_queue::Planner {
            context,
            api: apis.cluster_queues,
            groups: Groups { flavors, quota, retired },
            policies: self.policies(quota),
        };
        // Only the first queue records the layout.
        let mut layout = flavors.to_store.clone();
        let enrols = context.cluster.may_enrol_from_now();
        let mut queues = Vec::new();
        for (id, member) in members.staying() {
            let former_quota = pause.former_quota.get(&id).cloned();
            if pause.step == Step::StopReclaiming {
                queues.extend(former_quota.and_then(|former| planner.paused(id, member, former)));
                continue;
            }
            let origins = QuotaOrigins {
                minimum_quota_only: flavors.coverage.minimum_quota_only.clone(),
                layout: layout.take(),
                draining: drains.flavors.get(&id).cloned().unwrap_or_default(),
                shares: context.asked.sharing.as_ref().map(|_| SHARES_VERSION),
                enrols: enrols && !matches!(member.role, Role::Default),
                former_quota,
                ..QuotaOrigins::default()
            };
            queues.push(planner.plan(id, member, origins, report));
        }
        queues
    }

    fn policies(&self, quota: &QuotaPlan<'_>) -> PerMember<policies::Applied> {
        let Self { context, apis, members, departments, .. } = *self;
        let is_winding_down =
            !quota.drains.former_queues.is_empty() || self.former_queues_have_quota();
        let all = members.ours.iter().map(|member| {
            let mut wanted = policies::wanted(
                context,
                apis.cluster_queues,
                member,
                departments,
                is_winding_down,
            );
            if quota.pause.step != Step::None && wanted.reclaim_within_cohort.is_some() {
                wanted.reclaim_within_cohort = Some(Name::from_ref(policies::NEVER));
            }
            wanted
        });
        all.collect()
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
        let former = self.members.ours.iter().filter(|member| member.is_former());
        let mut quotas = former.filter_map(Member::queue).flat_map(|queue| quotas(&queue.groups));
        quotas.any(|(_, quota)| quota.name != PODS && quota.nominal_quota.is_positive())
    }

    /// What admitted work holds, where that matters. Nothing while no quota may move.
    fn holdings(
        &self,
        question: &Question,
        moves: &FlavorMoves,
        report: &mut Report,
    ) -> Option<&'a Holdings> {
        static NONE: Holdings = Holdings { all: Vec::new(), unobserved: BTreeSet::new() };
        let Self { context, members, .. } = *self;
        let mut former = members.ours.iter().filter(|member| member.is_former());
        let is_shared = context.asked.sharing.is_some() && members.live().next().is_some();
        let is_winding_down = self.former_queues_have_quota()
            || former.any(|member| member.queue().is_some_and(|queue| !queue.in_use.is_empty()))
            || self.routing.has_namespaces_of_former_teams();
        if !(is_shared || is_winding_down || !moves.may_drain.is_empty()) {
            return Some(&NONE);
        }
        if is_winding_down {
            report.polled.insert(question.clone());
        }
        let answered = context.cluster.answers.contains_key(question);
        let verdict = match report.ask(context.cluster, question.clone()) {
            Ok(Answer::Holdings(holdings)) => {
                let is_ours = |name: &&String| {
                    members.named(name).is_some_and(|id| !members.ours[id].is_terminating())
                };
                let unobserved = some_of(holdings.unobserved.iter().filter(is_ours), 3);
                if unobserved.is_empty() {
                    return Some(holdings);
                }
                report.polled.insert(question.clone());
                Verdict::withheld(why!(
                    Pending,
                    "Kueue has not yet seen the last change to ClusterQueue {unobserved}. Quota \
                     moves between flavors once it has"
                ))
            }
            Ok(_) => return Some(&NONE),
            Err(cause) if answered => Verdict::withheld(why!(
                ReadFailed,
                "the running Workloads cannot be read, so no quota changes: {cause}"
            )),
            Err(cause) => Verdict::withheld(why!(
                Pending,
                "no quota changes until the running Workloads have been read: {cause}"
            )),
        };
        report.add(Topic::ClusterQueue, &members.default_name, verdict.blocking());
        None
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
