//! LocalQueues that are someone else's, and through which `sharing` lets no work start.

use std::collections::BTreeSet;

use super::{cluster_queues::Planned, routing::Routing};
use crate::{
    kueue::names::MANAGED_LABEL,
    plan::{
        context::Context,
        desired::Content,
        report::{Report, Topic, Verdict, why},
    },
    text::shell_word,
};

/// Ours follow their namespace. These stay on a team's queue that refuses them, or that has no quota.
pub fn report(
    context: &Context<'_>,
    routing: &Routing<'_>,
    queues: &Planned<'_>,
    report: &mut Report,
) {
    let (cluster, sharing) = (context.cluster, context.asked.sharing.as_ref());
    let with_our_selector: BTreeSet<&str> = (queues.objects.iter())
        .filter(|desired| matches!(desired.content, Content::ClusterQueue { selector: true, .. }))
        .map(|desired| desired.key.name.as_str())
        .collect();
    for (key, queue) in cluster
        .local_queues
        .iter()
        .filter(|(_, queue)| !queue.fact.claim.ours && !queue.terminating)
    {
        let team = queue.fact.cluster_queue.as_str();
        let Some(namespace) = cluster.namespaces.named(&key.namespace).found() else { continue };
        let is_member = cluster.enrolment(&key.namespace, namespace.fact).is_managed()
            && routing.team_of(namespace) == Some(team);
        let why = match sharing {
            _ if routing.is_former(team) => why!(
                TeamUnknown,
                "it is someone else's and feeds ClusterQueue {team}, whose team is no longer listed, \
                 so new work in it gets no quota. Make it again on ClusterQueue {}",
                routing.destination(namespace)
            ),
            Some(sharing)
                if !is_member && routing.is_listed(team) && with_our_selector.contains(team) =>
            {
                why!(
                    NamespaceNotSelected,
                    "it feeds ClusterQueue {team}, which admits only from that team's namespaces, so new \
                 work in it waits. If this is one: kubectl label namespace {} --overwrite \
                 {MANAGED_LABEL}=true {}",
                    shell_word(&key.namespace),
                    shell_word(&format!("{}={team}", sharing.namespace_label()))
                )
            }
            _ => continue,
        };
        report.add(Topic::LocalQueue, &key.to_string(), Verdict::conflict(why));
    }
}
