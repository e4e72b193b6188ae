//! The one ClusterQueue.

use std::collections::HashSet;

use super::{Apis, drift, flavors, floors, groups, is_handed_over, marks, quota::Hardware};
use crate::{
    api::names::{MANAGED_BY_LABEL, STEWARD},
    cluster::{
        facts::{
            ownership::{Adoption, FieldOwner},
            queues::{ClusterQueue, QuotaOrigins},
        },
        source::Source,
    },
    k8s::{meta::Key, release::Release},
    kueue::{
        queues::QueueApi,
        resource_groups::{ResourceGroup, ResourceQuota, quotas},
    },
    plan::{
        commands,
        context::Context,
        desired::{Action, Content, Desired, Marks},
        report::{Report, Topic, Verdict, why},
    },
};

const LARGER_GROUPS_SINCE: Release = Release::new(1, 2);

/// The name that was asked for, unless we already keep a queue of another.
pub fn name(context: &Context<'_>, report: &mut Report) -> String {
    let (queues, asked) = (&context.cluster.cluster_queues, context.asked.cluster_queue_name());
    let is_ours = |queue: &ClusterQueue| queue.claim.seems_ours() || queue.is_kept_by_us();
    if queues
        .named(asked)
        .is_some_and(|queue| is_ours(&queue.fact) || is_handed_over(context, queue.fact.claim))
    {
        return asked.to_owned();
    }
    let Some((old, _)) = queues.iter().find(|(_, queue)| is_ours(&queue.fact)) else {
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

/// The queue, after the flavors that it names.
pub fn plan(
    context: &Context<'_>,
    apis: Apis,
    name: &str,
    hardware: &Hardware<'_>,
    report: &mut Report,
) -> Vec<Desired> {
    let (api, key) = (apis.cluster_queues, Key::named(name));
    let most = most_resources(context, api);
    let say = |report: &mut Report, verdict| report.add(Topic::ClusterQueue, name, verdict);
    let in_step = Verdict::enabled(why!(InStep, "its quota follows the cluster"));
    let floors = floors::valid(context, hardware, report);
    let quota_for =
        |live, report: &mut Report| groups::plan(context, hardware, &floors, live, most, report);
    let content =
        |marks, selector, groups: &[ResourceGroup], origins: &QuotaOrigins| Content::ClusterQueue {
            api,
            marks,
            selector,
            groups: groups.to_vec(),
            origins: origins.clone(),
        };
    let (quota, content, action) = match context.cluster.cluster_queues.get(&key) {
        None => {
            let quota = quota_for(None, report);
            let content = content(Marks::NEW, true, &quota.groups, &quota.origins);
            (quota, content, Action::Create)
        }
        Some(live) if live.terminating => {
            say(
                report,
                Verdict::withheld(why!(
                    Terminating,
                    "it is being deleted, and is created again once it has gone"
                ))
                .blocking(),
            );
            return Vec::new();
        }
        Some(live) => {
            let (queue, handed_over) = (&live.fact, is_handed_over(context, live.fact.claim));
            if !queue.has_selector && !handed_over {
                let why = why!(
                    NamespaceNotSelected,
                    "it has no namespaceSelector, so it admits nothing. To select the managed namespaces: {}",
                    commands::select_managed(&key)
                );
                say(report, Verdict::conflict(why).blocking());
            }
            if !queue.is_kept_by_us() && !handed_over {
                drift::report_theirs(context, &key, queue, hardware, &floors, report);
                return Vec::new();
            }
            let mut quota = quota_for(Some(queue), report);
            let changed = meaning(&quota.groups) != meaning(&queue.groups);
            if changed && !context.is_managed() {
                drift::report_unmanaged(context, &key, queue, hardware, &floors, report);
                return Vec::new();
            }
            let had_selector = queue.has_selector
                && matches!(queue.selector_holder, FieldOwner::Us | FieldOwner::Shared(_));
            // A queue without a selector selects nothing.
            let selector = had_selector || (handed_over && !queue.has_selector);
            let (old_marks, marks) = marks(queue.claim, handed_over);
            if !changed {
                quota.groups.clone_from(&queue.groups);
            }
            let before = content(old_marks, had_selector, &queue.groups, &queue.origins);
            let force =
                queue.claim.adoption == Adoption::Done && queue.groups_holder != FieldOwner::Us;
            let action = if handed_over {
                Action::adopt(&live.revision, before, queue.former_manager.as_ref())
            } else if changed || (context.is_managed() && quota.origins != queue.origins) {
                Action::update(&live.revision, force, Some(before))
            } else {
                Action::Keep
            };
            let content = content(marks, selector, &quota.groups, &quota.origins);
            (quota, content, action)
        }
    };
    say(report, in_step);
    let mut objects = flavors::plan(context, apis.flavors, &quota, hardware, report);
    objects.push(Desired::new(key, content, action));
    objects
}

fn most_resources(context: &Context<'_>, api: QueueApi) -> usize {
    let crd = context.cluster.cluster_queue_crd.only();
    let by_schema = crd.and_then(|crd| {
        crd.fact.schema(api.version())?.at("spec.resourceGroups.*.coveredResources")?.max_items
    });
    by_schema.unwrap_or(if context.capabilities.has(LARGER_GROUPS_SINCE) { 64 } else { 16 })
}

/// Without the order, which changes nothing while each resource has one flavor.
fn meaning(groups: &[ResourceGroup]) -> HashSet<(&str, &ResourceQuota)> {
    quotas(groups).collect()
}
