//! What a ClusterQueue would do with a new Workload, where nothing rules it out for good.

use super::{
    Forecast, Judgement, MostNow, Outcome, Verdict, in_resource_quota, manifest::Candidate, place,
};
use crate::{
    explain::{
        attempt::{Admission, Attempt},
        demand::{Size, demands},
        finding::Reason,
        flavors::{Choice, choices},
        graph::Unit,
        placement::{Pods, Room, When},
        rules::{self, holders, reservation},
        wanted::Want,
    },
    k8s::quantity::Quantity,
    kueue::{queues::ClusterQueue, workload::Workload},
    quota::ledger::FlavorResource,
    text::some_of,
};

/// Of a Deployment's replicas, no more are placed one by one.
const MOST_COPIES: i64 = 1000;

fn unknown(message: impl Into<String>) -> Outcome {
    (Verdict::Unknown, message.into())
}

impl<'a> Forecast<'_, 'a> {
    pub(super) fn in_queue(
        &mut self,
        candidate: &'a Candidate<'a>,
        unit: &Unit<'a>,
        out: &mut Judgement<'a>,
    ) -> Outcome {
        let (explainer, workload) = (self.explainer, &candidate.workload);
        let (snapshot, has) = (explainer.snapshot, |reason| {
            out.findings.iter().any(|it| it.reason == reason && it.outlook.waits())
        });
        if has(Reason::KueueUnavailable) {
            return (Verdict::Waits, "It would wait for Kueue to come back.".to_owned());
        }
        let name = snapshot.cluster_queue_name(workload);
        let Some(queue) = name.and_then(|name| snapshot.cluster_queues.named(name).found()) else {
            return match (has(Reason::WaitingForQuota) || has(Reason::Fragmented), name) {
                (true, _) => (Verdict::Waits, "It would wait, as one like it does.".to_owned()),
                (_, Some(name)) => unknown(format!(
                    "ClusterQueue {name} could not be read, so its quota is not known."
                )),
                (_, None) => {
                    unknown(format!("LocalQueue {} could not be read.", workload.spec.queue_name))
                }
            };
        };
        let choices = choices(
            snapshot,
            queue,
            workload,
            &demands(snapshot, workload, queue.covers("pods"), Size::Full),
        );
        let behind_head = rules::is_behind_head(explainer, queue, workload);
        let is_behind = behind_head == Some(true)
            || (queue.is_strict() && self.waited_in.contains(queue.name()));
        let mut flavors = Vec::new();
        for started in 0..candidate.copies.min(MOST_COPIES) {
            let stopped = match is_behind {
                true => {
                    Err((Verdict::Waits, "It would wait its turn in a StrictFIFO line.".to_owned()))
                }
                false => self.admit(candidate, queue, &choices, out),
            };
            match stopped {
                Ok(admission) => {
                    flavors.extend(admission.flavors.iter().map(|(.., flavor)| *flavor))
                }
                Err((Verdict::Waits, message)) => {
                    self.waited_in.insert(queue.name());
                    if !is_behind {
                        self.reserving.extend(reservation::for_head(explainer, queue, workload));
                    }
                    out.place = Some(explainer.lines.place(workload));
                    out.most_now = self.most_now(queue, workload, &choices, is_behind);
                    return (
                        Verdict::Waits,
                        match started {
                            0 => message,
                            _ => format!(
                                "{started} of its {} replicas would start now, and the others would wait.",
                                candidate.copies
                            ),
                        },
                    );
                }
                Err(outcome) => return outcome,
            }
        }
        if behind_head.is_none() {
            return unknown(
                "It fits, but its place in a StrictFIFO line depends on what each LocalQueue has used.",
            );
        }
        if candidate.copies > MOST_COPIES {
            return unknown(format!(
                "{MOST_COPIES} of its replicas would start now. No more are tried."
            ));
        }
        flavors.sort_unstable();
        flavors.dedup();
        let flavors = if flavors.is_empty() {
            String::new()
        } else {
            format!(", in flavor {},", some_of(flavors, 4))
        };
        let message = format!(
            "ClusterQueue {} would admit it{flavors} and its pods would be placed now.",
            queue.name()
        );
        in_resource_quota(explainer, candidate, unit, out).unwrap_or((Verdict::Starts, message))
    }

    /// Admits and places one of its Workloads.
    fn admit(
        &mut self,
        candidate: &'a Candidate<'a>,
        queue: &'a ClusterQueue,
        choices: &[Choice<'a>],
        out: &mut Judgement<'a>,
    ) -> Result<Admission<'a>, Outcome> {
        let (explainer, workload) = (self.explainer, &candidate.workload);
        let (snapshot, ledger) = (explainer.snapshot, &explainer.ledger);
        if queue.cohort().is_some() && !snapshot.cluster_queues.is_listed() {
            return Err(unknown(
                "The other queues of its cohort could not be read, so what is free is not known.",
            ));
        }
        let holders = holders::of(explainer, queue);
        let mut admitted = holders.all.clone();
        admitted.retain(|held| !self.preempted.contains(&held.id()));
        let usage = &self.usage.clone();
        let attempt =
            Attempt { snapshot, ledger, queue, workload, usage, admitted: &admitted, room: None };
        let by_quota = attempt.admission(choices);
        if by_quota.as_ref().is_none_or(|it| !it.victims.is_empty())
            && let Some(what) = self.hides_preemption(candidate, queue)
        {
            return Err(unknown(format!(
                "Too little quota is free. Whether it would preempt depends on {what}."
            )));
        }
        let waits = |what: &str| (Verdict::Waits, format!("It would wait {what}."));
        let shrinks = workload
            .spec
            .pod_sets
            .iter()
            .any(|it| it.min_count.is_some_and(|fewest| fewest < it.count));
        if by_quota.is_none()
            && shrinks
            && !out.findings.iter().any(|it| it.reason == Reason::WaitingForQuota)
        {
            return Err(unknown(
                "Too little quota is free for all of its pods, and Kueue would admit it with fewer.",
            ));
        }
        let Admission { needs, victims, .. } = by_quota
            .ok_or_else(|| waits(&format!("for quota in ClusterQueue {}", queue.name())))?;
        let mut left = usage.clone();
        victims.iter().for_each(|victim| ledger.charge_workload(&mut left, victim, -1));
        let heads = holders.reserving.iter().chain(&self.reserving);
        if let Some(head) =
            reservation::in_the_way(ledger, queue, &Vec::from_iter(needs), &left, heads)
        {
            return Err(unknown(reservation::describe(explainer, workload, head)));
        }
        if let Some(check) = queue.checks().next() {
            return Err(waits(&format!("for AdmissionCheck {check}, with its quota reserved")));
        }
        let room = self.room(Some(queue)).ok_or_else(|| {
            unknown("Its quota is free. Whether a node has room could not be read.")
        })?;
        let admission = Attempt { room: Some(&*room), ..attempt }
            .admission(choices)
            .ok_or_else(|| waits("for room in its topology"))?;
        room.evict(&admission.victims);
        let pods = admission.pods(snapshot, room, workload);
        if pods.iter().any(|it| it.unmodelled.is_some()) {
            explainer.wanted.add(Want::ResourceSlices);
        }
        let unplaced = place(explainer, room, Some(queue), &pods, out);
        for &victim in &admission.victims {
            ledger.charge_workload(&mut self.usage, victim, -1);
            self.preempted.insert(victim.id());
            out.preempts.extend(
                Some(explainer.graph.title(victim)).filter(|it| !out.preempts.contains(it)),
            );
        }
        admission.needs.iter().for_each(|(&pool, &amount)| {
            ledger.charge(&mut self.usage, queue.name(), pool, amount)
        });
        unplaced.map_or(Ok(admission), Err)
    }

    /// What could not be seen, or is not worked out here, of a queue that may preempt.
    fn hides_preemption(
        &self,
        candidate: &Candidate<'a>,
        queue: &ClusterQueue,
    ) -> Option<&'static str> {
        let (snapshot, policies) = (self.explainer.snapshot, &queue.spec.preemption);
        let is_on = |policy: &str| !["", "Never"].contains(&policy);
        let reclaims = is_on(&policies.reclaim_within_cohort) && queue.cohort().is_some();
        if !reclaims && !is_on(&policies.within_cluster_queue) {
            None
        } else if !snapshot.workloads.is_total() {
            Some("other namespaces' Workloads, which could not be read")
        } else if !candidate.is_priority_known {
            Some("its priority class, which could not be read")
        } else {
            (reclaims && snapshot.has_fair_sharing()).then_some("fair sharing")
        }
    }

    /// For each flavor, of the resource that it has least of against the request.
    fn most_now(
        &self,
        queue: &'a ClusterQueue,
        workload: &'a Workload,
        choices: &[Choice<'a>],
        is_behind: bool,
    ) -> Vec<MostNow<'a>> {
        let (explainer, snapshot) = (self.explainer, self.explainer.snapshot);
        let fleet = explainer.fleet().filter(|_| snapshot.pods.is_total());
        let room = self.room.clone().or_else(|| Some(Room::new(fleet?, When::Now)));
        let mut found: Vec<MostNow<'a>> = Vec::new();
        for (choice, &flavor) in
            choices.iter().flat_map(|it| it.allowed.iter().map(move |flavor| (it, flavor)))
        {
            let (pod_set, pool) = (choice.pod_set, |resource| FlavorResource { flavor, resource });
            let on_nodes = |room: &Room<'_, 'a>, resource: &str| {
                let pods = Pods::of_spec(
                    snapshot,
                    room.fleet,
                    &workload.metadata.namespace,
                    &pod_set.template.spec,
                    choice.count,
                )
                .in_flavors(snapshot, pod_set, &[flavor]);
                let mut free: Vec<_> =
                    room.hosts(&pods).map(|host| room.free(host, resource)).collect();
                free.sort_unstable();
                pods.each
                    .contains_key(resource)
                    .then(|| free.into_iter().rev().take(choice.count as usize).sum::<Quantity>())
            };
            let needs = choice.needs.iter().filter(|(_, need)| need.is_positive());
            let amounts = needs.map(|&(resource, need)| {
                let quota = explainer
                    .ledger
                    .balance(&self.usage, queue.name(), pool(resource))
                    .max(Quantity::ZERO);
                let most = room
                    .as_ref()
                    .and_then(|room| on_nodes(room, resource))
                    .map_or(quota, |free| free.min(quota));
                (
                    MostNow {
                        flavor,
                        resource,
                        amount: if is_behind { Quantity::ZERO } else { most },
                    },
                    most.as_f64() / need.as_f64(),
                )
            });
            let scarcest = amounts.min_by(|a, b| a.1.total_cmp(&b.1)).filter(|(most, ratio)| {
                let is_only = choices.len() == 1;
                (*ratio < 1.0 || is_only || is_behind)
                    && explainer.ledger.ceiling(queue.name(), pool(most.resource)).is_positive()
            });
            found.extend(
                scarcest
                    .map(|(most, _)| most)
                    .filter(|most| found.iter().all(|it| it.flavor != most.flavor)),
            );
        }
        found
    }
}
