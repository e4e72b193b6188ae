//! The flavors, Cohorts, ClusterQueues, LocalQueues and priority classes of `autoCreateQueues`.

mod autoscaling;
mod budgets;
mod capacity;
mod cluster_queue;
mod cluster_queues;
mod cohorts;
mod coverage;
mod departments;
mod draining;
mod drift;
mod flavor_moves;
mod flavor_plan;
mod flavors;
mod flavors_by;
mod floors;
mod groups;
mod guarantees;
mod hardware;
mod layout;
mod local_queues;
mod members;
mod moving_quota;
mod node_advice;
mod other_queues;
mod policies;
mod pool_traits;
mod priorities;
mod quota_plan;
mod reclaim_pause;
mod retired_flavors;
mod routing;
mod run_time;
mod stranded;
mod summary;
mod taints;
mod team_advice;
mod teams;
mod topology;

use cluster_queues::{Planned, Planner};
use departments::Departments;
use members::Members;
use routing::Routing;
pub use summary::QuotaSummary;

use super::{
    capabilities::unreadable,
    context::Context,
    desired::{Desired, Marks},
    report::{Report, Topic, Verdict, Why, why},
};
use crate::{
    api::{names::KUEUE_OPERATOR, stack::KueueComponent},
    cluster::{
        facts::ownership::{Adoption, ManagedBy},
        source::Source,
    },
    k8s::release::Release,
    kueue::{config::KueueSpec, queues::QueueApi},
};

const V1BETA2_SINCE: Release = Release::new(1, 3);

/// The version in which each kind is written. They differ for a moment in an upgrade.
#[derive(Clone, Copy, Debug)]
struct Apis {
    flavors: QueueApi,
    cluster_queues: QueueApi,
    local_queues: QueueApi,
}

/// `kueue` is the spec that Kueue will run with. `summary` starts as what the status last said.
pub fn plan(
    context: &Context<'_>,
    kueue: Option<&KueueSpec>,
    summary: &mut QuotaSummary,
    report: &mut Report,
) -> Vec<Desired> {
    let (cluster, asked) = (context.cluster, context.asked);
    if !asked.auto_create_queues {
        report_unused_settings(asked, report);
        return Vec::new();
    }
    let apis = match apis(context, kueue, report) {
        Ok(apis) => apis,
        Err(why) => {
            report.add(
                Topic::ClusterQueue,
                asked.cluster_queue_name(),
                Verdict::withheld(why).blocking(),
            );
            return Vec::new();
        }
    };
    let members = Members::find(context, report);
    let routing = Routing::new(context, &members);
    let has_teams = asked.sharing.is_some() || members.ours.len() > 1;
    let has_departments = asked.sharing.iter().any(|sharing| !sharing.departments.is_empty());
    run_time::report(context, report);
    let known = [
        (Source::Nodes, cluster.nodes.is_known()),
        (Source::Flavors, cluster.flavors.is_known()),
        (Source::Topologies, asked.flavors.topology.is_empty() || cluster.topologies.is_known()),
        (Source::Cohorts, !has_departments || cluster.cohorts.is_known()),
        (Source::Namespaces, !has_teams || cluster.namespaces.is_known()),
        (Source::LocalQueues, !has_teams || cluster.local_queues.is_known()),
    ];
    let departments;
    let mut queues = Planned::default();
    if let Some((source, _)) = known.into_iter().find(|(_, known)| !known) {
        report.add(
            Topic::ClusterQueue,
            &members.default_name,
            Verdict::withheld(unreadable(source)),
        );
    } else if let Some(why) = members.objection(context) {
        report.add(Topic::Sharing, "teams", Verdict::conflict(why).blocking());
    } else {
        departments = Departments::find(context, &members, report);
        let planner = Planner {
            context,
            apis,
            members: &members,
            departments: &departments,
            routing: &routing,
        };
        queues = planner.plan(kueue.map_or(&[], |spec| &spec.mappings), summary, report);
    }
    if has_teams {
        stranded::report(context, &routing, &queues, report);
    }
    let mut objects = local_queues::plan(
        context,
        apis.local_queues,
        (&routing, &queues),
        &mut summary.teams,
        report,
    );
    let classes = priorities::plan(context, apis.cluster_queues, report);
    objects.splice(..0, classes.into_iter().chain(queues.objects));
    objects
}

fn report_unused_settings(asked: &KueueComponent, report: &mut Report) {
    let settings = [
        ("flavors", asked.flavors != Default::default()),
        ("capacity", asked.capacity != Default::default()),
        ("sharing", asked.sharing.is_some()),
        ("priorities", asked.priorities.is_some()),
    ];
    for (name, _) in settings.into_iter().filter(|(_, is_set)| *is_set) {
        let why = why!(
            DependencyMissing,
            "{name} has no effect while autoCreateQueues is off; set it to true"
        );
        report.add(
            Topic::Field,
            &format!("spec.components.kueue.{name}"),
            Verdict::withheld(why).blocking(),
        );
    }
}

fn apis(
    context: &Context<'_>,
    kueue: Option<&KueueSpec>,
    report: &mut Report,
) -> Result<Apis, Why> {
    let cluster = context.cluster;
    if kueue.is_none() {
        let awaited =
            context.capabilities.plain().map_or("the Kueue resource", |_| "Kueue's configuration");
        return Err(why!(DependencyMissing, "queues wait for {awaited}"));
    }
    if !cluster.cluster_queues.is_known() {
        return Err(unreadable(Source::ClusterQueues));
    }
    let previewing = cluster.offline || cluster.assumed.operators.contains_key(KUEUE_OPERATOR);
    let by_release =
        if context.capabilities.has(V1BETA2_SINCE) { QueueApi::V1beta2 } else { QueueApi::V1beta1 };
    let mut api = |source: Source| match source.queue_api(cluster) {
        Some(api) => Ok(api),
        None if previewing => {
            let api = cluster.assumed.queue_api.unwrap_or(by_release);
            report.note(format!(
                "Not checked: which queue API is served. Without Kueue's CRDs, {} is assumed.",
                api.version()
            ));
            Ok(api)
        }
        None => Err(why!(
            DependencyMissing,
            "queues wait for the {} CRD, which comes with Kueue; kueue-operator installs it once the Kueue resource exists",
            source.kind().kind
        )),
    };
    Ok(Apis {
        flavors: api(Source::Flavors)?,
        cluster_queues: api(Source::ClusterQueues)?,
        local_queues: api(Source::LocalQueues)?,
    })
}

/// Whether the object is being handed to us now.
fn is_handed_over(context: &Context<'_>, claim: ManagedBy) -> bool {
    context.is_managed() && claim.adoption == Adoption::Offered
}

/// The marks that an existing object has, and those that it gets.
fn marks(claim: ManagedBy, handed_over: bool) -> (Marks, Marks) {
    let before = Marks { label: claim.ours, adopted: claim.adoption == Adoption::Done };
    (before, if handed_over { Marks { label: true, adopted: true } } else { before })
}

#[cfg(test)]
mod tests;
