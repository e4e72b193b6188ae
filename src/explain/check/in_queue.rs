//! What a ClusterQueue would do with a new Workload, where nothing rules it out for good.

use super::{
    Simulation, in_resource_quota,
    manifest::Candidate,
    outcome::{Judgement, MostNow, Outcome, Unknown, Wait},
    place,
};
use crate::{
    explain::{
        diagnose::{
            cause::Cause,
            finding::Reason,
            fix::{cluster_queue, local_queue},
        },
        forecast::{doubt::Doubt, lasting::MAX_COMPETITORS, prospect::uneven_slices},
        graph::Unit,
        scheduler::{
            admit::Admission,
            flavors::{FlavorNeed, PendingWorkload},
            placement::{FreeCapacity, When},
            preemption::{preempts_within, reclaims},
            requests::Size,
            state::{Holding, State},
        },
    },
    k8s::quantity::Quantity,
    kueue::{capabilities::Feature, workload::Workload},
};

/// Of a Deployment's replicas, no more are placed one by one.
const MAX_COPIES: i64 = 1000;

impl<'a> Simulation<'_, 'a> {
    pub(super) fn in_queue(
        &mut self,
        candidate: &'a Candidate<'a>,
        unit: &Unit<'a>,
        out: &mut Judgement<'a>,
    ) -> Outcome<'a> {
        let (model, workload) = (self.model, &candidate.workload);
        let has = |reason| {
            out.findings.iter().any(|finding| finding.reason == reason && finding.outlook.waits())
        };
        let name = model.snapshot.cluster_queue_name(workload);
        if has(Reason::KueueUnavailable) {
            return Outcome::Waits(Wait::ForKueue);
        } else if out
            .findings
            .iter()
            .any(|finding| matches!(finding.cause, Cause::AdmissionGated { .. }))
        {
            let is_heeded = model.build.has(Feature::ADMISSION_GATES);
            return if is_heeded {
                Outcome::Waits(Wait::ForGate)
            } else {
                Outcome::Unknown(Unknown::SeeFindings)
            };
        }
        let Some(queue) = name.and_then(|name| model.snapshot.cluster_queues.named(name).found())
        else {
            let unread = name
                .map_or(local_queue(unit.id.namespace, &workload.spec.queue_name), cluster_queue);
            let has_like = has(Reason::WaitingForQuota) || has(Reason::Fragmented);
            return if has_like {
                Outcome::Waits(Wait::LikeAnother)
            } else {
                Outcome::Unknown(Unknown::Unread(unread))
            };
        };
        let pending = model.pending(queue, workload, Size::Full);
        let is_behind_head = model.is_behind_head(queue, workload);
        let is_behind = is_behind_head == Some(true)
            || (queue.is_strict() && self.waited_in.contains(queue.name()));
        let mut flavors = Vec::new();
        for started in 0..candidate.copies.min(MAX_COPIES) {
            let wait = match if is_behind {
                Err(Outcome::Waits(Wait::ForItsTurn))
            } else {
                self.admit(candidate, &pending, out)
            } {
                Ok(admission) => {
                    flavors.extend(admission.flavors);
                    continue;
                }
                Err(Outcome::Waits(wait)) => wait,
                Err(outcome) => return outcome,
            };
            self.waited_in.insert(queue.name());
            self.reservations.extend(model.reservation(queue, workload).filter(|_| !is_behind));
            out.place = Some(model.lines.place(workload));
            out.most_now = self.most_now(&pending, is_behind);
            return Outcome::Waits(if started == 0 {
                wait
            } else {
                Wait::InPart { started, replicas: candidate.copies }
            });
        }
        flavors.sort_unstable();
        flavors.dedup();
        if is_behind_head.is_none() {
            Outcome::Unknown(Unknown::UsageOrder)
        } else if candidate.copies > MAX_COPIES {
            Outcome::Unknown(Unknown::TooManyReplicas(MAX_COPIES))
        } else if workload.spec.pod_sets.iter().any(|pod_set| uneven_slices(pod_set).is_some()) {
            Outcome::Unknown(Unknown::SeeFindings)
        } else {
            in_resource_quota(model, candidate, unit, out)
                .unwrap_or(Outcome::Starts { queue: Some(queue.name()), flavors })
        }
    }

    /// Admits and places one of its Workloads.
    fn admit(
        &mut self,
        candidate: &Candidate<'a>,
        pending: &PendingWorkload<'a>,
        out: &mut Judgement<'a>,
    ) -> Result<Admission<'a>, Outcome<'a>> {
        let (model, PendingWorkload { workload, queue, .. }) = (self.model, pending);
        let root = model.quota.root(pending.member);
        let mut state =
            self.states.entry(root).or_insert_with(|| State::clone(&model.state(queue))).clone();
        self.by_quota(candidate, pending, &state)?;
        let free = self.free(Some(queue)).ok_or(Outcome::Unknown(Unknown::NodesUnread))?;
        if model.depends_on_version(pending, &state, Some(free)) {
            return Err(Outcome::Unknown(Unknown::PreemptionUnread));
        }
        let admission = model
            .try_admit(pending, &state, Some(free))
            .map_err(|_| Outcome::Waits(Wait::ForTopology))?;
        if admission.has_uncertain_targets
            || admission.targets.iter().any(|target| target.workload.status.admission.is_none())
        {
            return Err(Outcome::Unknown(Unknown::Targets));
        }
        admission.targets.iter().for_each(|target| state.remove(&model.quota, target.workload));
        let winners =
            self.admitted_before_it(pending, &admission, &state).map_err(Outcome::Unknown)?;
        let free = self.free(Some(queue)).ok_or(Outcome::Unknown(Unknown::NodesUnread))?;
        free.evict(admission.targets.iter().map(|target| target.workload));
        let all_pods = model.pods_in(free, pending, &admission.flavors);

        // Pods that have no node yet would get freed room first, and in a topology it is kept for them.
        let is_ahead = |held: &&Holding<'a>| {
            let is_placed =
                held.amounts().any(|(pair, _)| model.snapshot.has_topology(pair.flavor));
            (is_placed || !admission.targets.is_empty())
                && held.workload.status.admission.is_some()
                && model.is_unplaced(free.nodes, held.workload)
        };
        let ahead: Vec<_> = state
            .holdings()
            .iter()
            .filter(is_ahead)
            .map(|held| held.workload)
            .chain(winners)
            .collect();
        let incoming = model.incoming(free.nodes, ahead.iter().copied());
        let is_contested =
            |pods| free.holds(pods, pods.count) && !free.holds_despite(pods, pods.count, &incoming);
        let contested = ahead.first().filter(|_| all_pods.iter().any(is_contested));
        let doubt = contested.map(|other| {
            Outcome::Unknown(Unknown::Doubt(Doubt::RoomMayGoTo(model.graph.title(other))))
        });
        let unplaced = place(model, free, Some(queue), &all_pods, out).or(doubt);
        for title in admission.targets.iter().map(|target| model.graph.title(target.workload)) {
            out.preempts.extend((!out.preempts.contains(&title)).then_some(title));
        }
        self.states.insert(
            root,
            state.with(
                &model.quota,
                [Holding::new(workload, queue.name(), admission.amounts.clone())],
            ),
        );
        unplaced.map_or(Ok(admission), Err)
    }

    /// The outcome, unless it is sure to get quota at once.
    fn by_quota(
        &self,
        candidate: &Candidate<'a>,
        pending: &PendingWorkload<'a>,
        state: &State<'a>,
    ) -> Result<(), Outcome<'a>> {
        let (model, PendingWorkload { workload, queue, .. }) = (self.model, pending);
        let snapshot = model.snapshot;
        if queue.cohort().is_some() && !snapshot.cluster_queues.is_listed() {
            return Err(Outcome::Unknown(Unknown::CohortUnread));
        }
        let admission = model.try_admit(pending, state, None).ok();
        if admission.as_ref().is_none_or(|admission| !admission.targets.is_empty())
            && (reclaims(queue) || preempts_within(queue))
        {
            let may_misjudge = !queue.spec.flavor_fungibility.preference.is_empty()
                && !model.build.has(Feature::PREFERENCE);
            let hides_fair_sharing = reclaims(queue)
                && !model.settings.are_known
                && !snapshot.sight.from_files
                && snapshot.hides_settings();
            if !snapshot.workloads.is_total()
                || !candidate.is_priority_known
                || hides_fair_sharing
                || may_misjudge
                || model.depends_on_version(pending, state, None)
            {
                return Err(Outcome::Unknown(Unknown::PreemptionUnread));
            }
        }
        let Some(admission) = admission else {
            let fewest = model.pending(queue, workload, Size::Fewest);
            let may_shrink =
                fewest.key() != pending.key() && model.try_admit(&fewest, state, None).is_ok();
            return Err(if may_shrink {
                Outcome::Unknown(Unknown::PartialAdmission)
            } else {
                Outcome::Waits(Wait::ForQuota(queue.name()))
            });
        };
        let mut after = state.clone();
        admission.targets.iter().for_each(|target| after.remove(&model.quota, target.workload));
        let heads = [model.reservations(queue), self.reservations.clone()].concat();
        if let Some(reserved) =
            model.reservation_in_the_way(queue, &admission.amounts, after.usage, &heads)
        {
            return Err(Outcome::Unknown(Unknown::Doubt(reserved)));
        }
        let unready = model
            .blocking_admission()
            .filter(|unready| admission.targets.iter().all(|target| !target.is(unready)));
        let unready = unready.map(|unready| Wait::ForReadiness(model.graph.title(unready)));
        unready
            .or(queue.checks().next().map(Wait::ForCheck))
            .map_or(Ok(()), |wait| Err(Outcome::Waits(wait)))
    }

    /// The pending work that could take what its preemption frees, leaving `after`. It is an error
    /// if it would then no longer fit.
    fn admitted_before_it(
        &self,
        pending: &PendingWorkload<'a>,
        admission: &Admission<'a>,
        after: &State<'a>,
    ) -> Result<Vec<&'a Workload>, Unknown<'a>> {
        let (model, mut winners) = (self.model, Vec::new());
        if admission.targets.is_empty() {
            return Ok(winners);
        }
        let mut state = State::in_use(after.usage.clone());
        for queue in model.quota.queues_under(model.quota.root(pending.member)) {
            let is_own = queue.name() == pending.queue.name();
            let line = model.line(queue).take(MAX_COMPETITORS);
            for other in line.filter(|other| {
                !is_own || model.lines.is_before(queue, other, pending.workload) != Some(false)
            }) {
                match model.try_admit(&model.pending(queue, other, Size::Full), &state, None) {
                    // Of the heads of several lines, Kueue first takes those that do not borrow.
                    Ok(theirs) if is_own || admission.borrows || !theirs.borrows => {
                        state.reserve(
                            &model.quota,
                            &Holding::new(other, queue.name(), theirs.amounts),
                        );
                        winners.push(other);
                    }
                    _ if queue.is_strict() => break,
                    _ => {}
                }
            }
        }
        match winners.first() {
            Some(first) if model.try_admit(pending, &state, None).is_err() => {
                Err(Unknown::Race(model.graph.title(first)))
            }
            _ => Ok(winners),
        }
    }

    /// For each flavor, of the resource that it has least of against the request.
    fn most_now(&self, pending: &PendingWorkload<'a>, is_behind: bool) -> Vec<MostNow<'a>> {
        let (model, quota) = (self.model, &self.model.quota);
        let nodes = model.nodes().filter(|_| model.snapshot.pods.is_total());
        let free = self.free.clone().or_else(|| Some(FreeCapacity::new(nodes?, When::Now)));
        let usage = self
            .states
            .get(&quota.root(pending.member))
            .map(|state| state.usage.clone())
            .unwrap_or_default();
        let scarcest = |need: &FlavorNeed<'a>, flavor: &'a str| {
            let requests = &pending.pod_sets[need.pod_sets[0]];
            let on_nodes = |free: &FreeCapacity<'_, 'a>, resource: &str| {
                let pods = model.pods_of_set(
                    free.nodes,
                    pending.workload,
                    requests.pod_set,
                    requests.count,
                    &[flavor],
                );
                let mut amounts: Vec<_> = free
                    .suitable(&pods)
                    .into_iter()
                    .map(|node| free.amount(node, resource))
                    .collect();
                amounts.sort_unstable();
                pods.each.contains_key(resource).then(|| {
                    amounts.into_iter().rev().take(requests.count as usize).sum::<Quantity>()
                })
            };
            let parts = need.in_flavor(flavor).filter(|(_, needed)| needed.is_positive()).map(
                |(pair, needed)| {
                    let available =
                        quota.available(&usage, pending.member, pair).max(Quantity::ZERO);
                    let most = free
                        .as_ref()
                        .and_then(|free| on_nodes(free, pair.resource))
                        .map_or(available, |room| room.min(available));
                    (most.as_f64() / needed.as_f64(), pair, most)
                },
            );
            let (part, pair, most) = parts.min_by(|one, other| one.0.total_cmp(&other.0))?;
            let is_telling = (part < 1.0 || pending.needs.len() == 1 || is_behind)
                && quota.maximum(pending.member, pair).is_positive();
            is_telling.then_some(MostNow {
                flavor,
                resource: pair.resource,
                amount: if is_behind { Quantity::ZERO } else { most },
            })
        };
        let mut found: Vec<MostNow<'a>> = Vec::new();
        for (need, flavor) in pending
            .needs
            .iter()
            .flat_map(|need| need.allowed.iter().map(move |flavor| (need, *flavor)))
        {
            if found.iter().all(|known| known.flavor != flavor) {
                found.extend(scarcest(need, flavor));
            }
        }
        found
    }
}
