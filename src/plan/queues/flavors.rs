//! The ResourceFlavors that our ClusterQueue names.

use std::collections::BTreeSet;

use super::{groups::Quota, is_handed_over, marks, quota::Hardware};
use crate::{
    cluster::{
        facts::{ownership::FieldOwner, queues::Flavor},
        source::Source,
    },
    k8s::{
        meta::Key,
        taint::{Taint, Toleration},
    },
    kueue::{queues::QueueApi, resource_groups::ResourceGroup},
    plan::{
        commands,
        context::Context,
        desired::{Action, Content, Desired, Marks},
        report::{Report, Topic, Verdict, why},
    },
    quota::accelerator::Vendor,
    text::some_of,
};

const MOST_TOLERATIONS: usize = 8;

pub fn plan(
    context: &Context<'_>,
    api: QueueApi,
    quota: &Quota,
    hardware: &Hardware<'_>,
    report: &mut Report,
) -> Vec<Desired> {
    let named = quota
        .groups
        .iter()
        .flat_map(|group| group.flavors.iter().map(move |flavor| (&flavor.name, group)));
    let planned = named.filter_map(|(name, group)| {
        let key = Key::named(name);
        let taints = Taints::of(name, group, hardware, &quota.leaving);
        let (content, action) = flavor(context, api, &key, &taints, report)?;
        Some(Desired::new(key, content, action))
    });
    planned.collect()
}

/// What a flavor should tolerate.
struct Taints<'a> {
    /// Nodes have them now.
    seen: Vec<&'a Taint>,
    /// A pool that scales up from zero may have taints of these taints.
    expected: Vec<&'a str>,
    /// Resources that leave the queue, and take their toleration with them.
    leaving: &'a BTreeSet<String>,
}

impl<'a> Taints<'a> {
    fn of(
        flavor: &str,
        group: &'a ResourceGroup,
        hardware: &Hardware<'a>,
        leaving: &'a BTreeSet<String>,
    ) -> Self {
        let vendor = Vendor::of_flavor(flavor);
        let covered =
            || group.covered_resources.iter().map(String::as_str).filter(|_| vendor.is_some());
        let is_vendors = |taint: &&Taint| {
            (vendor.is_some() && Vendor::of_name(&taint.key) == vendor)
                || covered().any(|name| name == taint.key)
        };
        Self {
            seen: hardware.taints.iter().copied().filter(is_vendors).collect(),
            expected: covered().filter(|name| name.contains('/')).collect(),
            leaving,
        }
    }

    /// The key of a toleration that looks like one of ours, if no node has a taint of it.
    fn unused_key<'t>(&self, toleration: &'t Toleration) -> Option<&'t str> {
        let key = toleration.key.as_deref()?;
        let is_used = self.seen.iter().any(|taint| taint.key == key);
        (*toleration == Toleration::of_key(key) && !is_used).then_some(key)
    }

    /// Only an unused toleration of ours is taken away: when its resource leaves, or its place is needed.
    fn added_to(&self, live: &[Toleration]) -> Vec<Toleration> {
        let mut all = live.to_vec();
        all.retain(|one| self.unused_key(one).is_none_or(|key| !self.leaving.contains(key)));
        for taint in &self.seen {
            if taint.is_tolerated_by(&all) {
                continue;
            }
            let is_spare = |one: &Toleration| {
                self.unused_key(one).is_some_and(|key| self.expected.contains(&key))
            };
            if all.len() >= MOST_TOLERATIONS
                && let Some(spare) = all.iter().rposition(is_spare)
            {
                all.remove(spare);
            }
            if all.len() < MOST_TOLERATIONS {
                all.push(Toleration::of_key(&taint.key));
            }
        }
        for key in &self.expected {
            if all.len() < MOST_TOLERATIONS && !all.iter().any(|one| one.is_for(key)) {
                all.push(Toleration::of_key(key));
            }
        }
        all
    }

    fn untolerated(&self, tolerations: &[Toleration]) -> Option<String> {
        let missing = self.seen.iter().filter(|taint| !taint.is_tolerated_by(tolerations));
        let missing = some_of(missing, MOST_TOLERATIONS);
        (!missing.is_empty())
            .then(|| format!("it does not tolerate the taint {missing}, so pods must"))
    }
}

fn flavor(
    context: &Context<'_>,
    api: QueueApi,
    key: &Key,
    taints: &Taints<'_>,
    report: &mut Report,
) -> Option<(Content, Action)> {
    let live = context.cluster.flavors.get(key);
    // Kueue refuses every change to the tolerations of a flavor that has a topology.
    let frozen = live.filter(|live| live.fact.topology.is_some());
    let tolerations = match frozen {
        Some(live) => live.fact.tolerations.clone(),
        None => taints.added_to(live.map_or(&[], |live| &live.fact.tolerations)),
    };
    let verdict = match taints.untolerated(&tolerations) {
        Some(gap) if frozen.is_some() => {
            Verdict::conflict(why!(Drift, "it has a topology, so it cannot be changed; {gap}"))
        }
        Some(gap) => Verdict::withheld(why!(
            LimitExceeded,
            "a flavor takes at most {MOST_TOLERATIONS} tolerations; {gap}"
        )),
        None => Verdict::enabled(why!(InStep, "it fits the cluster's nodes")),
    };
    let (verdict, planned) = match live {
        None => (
            verdict,
            Some((Content::Flavor { api, marks: Marks::NEW, tolerations }, Action::Create)),
        ),
        Some(live) if live.terminating => (
            Verdict::withheld(why!(
                Terminating,
                "it is being deleted, and is created again once it has gone"
            ))
            .blocking(),
            None,
        ),
        Some(live) => {
            let (flavor, handed_over) = (&live.fact, is_handed_over(context, live.fact.claim));
            let changed = tolerations != flavor.tolerations;
            if !handed_over && !is_kept_by_us(flavor) {
                (theirs(key, flavor, taints), None)
            } else if changed && !context.is_managed() {
                (
                    Verdict::conflict(why!(
                        Drift,
                        "it lacks tolerations, but the stack is Unmanaged"
                    )),
                    None,
                )
            } else {
                let (old_marks, marks) = marks(flavor.claim, handed_over);
                let before = Content::Flavor {
                    api,
                    marks: old_marks,
                    tolerations: flavor.tolerations.clone(),
                };
                let force = matches!(flavor.tolerations_holder, FieldOwner::Shared(_));
                let action = if handed_over {
                    Action::adopt(&live.revision, before, flavor.former_manager.as_ref())
                } else if changed {
                    Action::update(&live.revision, force, Some(before))
                } else {
                    Action::Keep
                };
                (verdict, Some((Content::Flavor { api, marks, tolerations }, action)))
            }
        }
    };
    report.add(Topic::Flavor, &key.name, verdict);
    planned
}

fn is_kept_by_us(flavor: &Flavor) -> bool {
    let holder = &flavor.tolerations_holder;
    flavor.claim.ours && (*holder == FieldOwner::Nobody || holder.is_us(flavor.claim.adoption))
}

fn theirs(key: &Key, flavor: &Flavor, taints: &Taints<'_>) -> Verdict {
    let gap = taints.untolerated(&flavor.tolerations);
    let harmless = gap.is_none();
    Verdict::conflict(why!(OwnedByOther, "it is someone else's, and is used as it is"))
        .and(gap)
        .and(
            flavor
                .has_node_labels
                .then_some("its node labels confine workloads to part of what the quota counts"),
        )
        .and(Some(format!(
            "to hand it to queue-steward: {}",
            commands::hand_over(Source::Flavors, key)
        )))
        .harmless_if(harmless)
}
