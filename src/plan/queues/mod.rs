//! The flavors, the ClusterQueue and the LocalQueues of `autoCreateQueues`.

mod cluster_queue;
mod drift;
mod flavors;
mod floors;
mod groups;
mod local_queues;
mod quota;

use quota::Hardware;

use super::{
    capabilities::unreadable,
    context::Context,
    desired::{Desired, Marks},
    report::{Report, Topic, Verdict, Why, why},
};
use crate::{
    api::names::KUEUE_OPERATOR,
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

/// `kueue` is the spec that Kueue will run with.
pub fn plan(context: &Context<'_>, kueue: Option<&KueueSpec>, report: &mut Report) -> Vec<Desired> {
    if !context.asked.auto_create_queues {
        return Vec::new();
    }
    let apis = match apis(context, kueue, report) {
        Ok(apis) => apis,
        Err(why) => {
            report.add(
                Topic::ClusterQueue,
                context.asked.cluster_queue_name(),
                Verdict::withheld(why).blocking(),
            );
            return Vec::new();
        }
    };
    let (cluster, name) = (context.cluster, cluster_queue::name(context, report));
    let mut objects = Vec::new();
    let unknown =
        [(Source::Nodes, cluster.nodes.is_known()), (Source::Flavors, cluster.flavors.is_known())];
    if let Some((source, _)) = unknown.into_iter().find(|(_, known)| !known) {
        report.add(Topic::ClusterQueue, &name, Verdict::withheld(unreadable(source)));
    } else {
        let hardware = Hardware::measure(context, kueue.map_or(&[], |spec| &spec.mappings), report);
        objects = cluster_queue::plan(context, apis, &name, &hardware, report);
    }
    let exists =
        cluster.cluster_queues.named(&name).map_or(!objects.is_empty(), |queue| !queue.terminating);
    objects.extend(local_queues::plan(context, apis.local_queues, exists.then_some(&name), report));
    objects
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
