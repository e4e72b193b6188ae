//! What would happen to manifests if they were submitted now, in order.
//!
//! `diagnose` says whether one could ever run. If so, the scheduler tries it on the cluster as the
//! manifests before it have left that.

mod in_queue;
pub mod manifest;
pub mod outcome;
mod steering;

use std::collections::{BTreeSet, HashMap};

use self::{
    manifest::Candidate,
    outcome::{Judgement, Outcome, Unknown, Verdict, Wait},
};
use super::{
    Explainer,
    diagnose::{
        cause::Cause,
        enrolment,
        finding::{Finding, Reason, condense, reconcile},
        fix::{Advice, Change, Step},
        inadmissible, kueue,
        notebook::profile_of,
        pending, pods,
    },
    forecast::{
        Outlook, doubt::Doubt, node_problems::Fit, pod_refusals::PodRefusal, pod_state::PodProblem,
    },
    graph::Unit,
    scheduler::{
        placement::{FreeCapacity, When},
        pods::Pods,
        quota::MemberId,
        state::{Holding, State},
    },
    snapshot::Lookup,
};
use crate::{
    k8s::meta::Id,
    kueue::{
        capabilities::Feature, config::takes_unlabelled, names::QUEUE_GROUP, queues::ClusterQueue,
        workload::Workload,
    },
};

/// The cluster as it would be after the manifests that have been judged so far.
struct Simulation<'m, 'a> {
    model: &'m Explainer<'a>,
    /// By the root of each tree of cohorts that they have changed.
    states: HashMap<MemberId, State<'a>>,
    free: Option<FreeCapacity<'m, 'a>>,
    /// The ClusterQueues in which one of them waits.
    waited_in: BTreeSet<&'a str>,
    /// What Kueue would reserve for those that are at the head of a StrictFIFO line.
    reservations: Vec<Holding<'a>>,
}

pub fn judge<'a>(model: &Explainer<'a>, candidates: &'a [Candidate<'a>]) -> Vec<Judgement<'a>> {
    let (states, waited_in, reservations) = Default::default();
    let mut simulation = Simulation { model, states, free: None, waited_in, reservations };
    let mut judgements: Vec<Judgement<'a>> = Vec::new();
    for candidate in candidates {
        if let Some(first) = candidate.first_of_group {
            judgements.push(Judgement {
                id: candidate.id,
                preempts: Vec::new(),
                ..judgements[first].clone()
            });
            continue;
        }
        let (findings, preempts, most_now) = Default::default();
        let mut judgement = Judgement {
            id: candidate.id,
            outcome: Outcome::Never,
            findings,
            preempts,
            place: None,
            most_now,
        };
        judgement.outcome = simulation.judge(candidate, candidates, &mut judgement);
        judgements.push(tidy(judgement, candidate.object.id()));
    }
    judgements
}

/// Why it will never start, unless what is applied with it, or others' work, could change that.
/// A missing queue and the like are left to the operator's own warning.
pub fn certain_obstacle<'j, 'a>(
    model: &Explainer<'a>,
    judgement: &'j Judgement<'a>,
) -> Option<&'j Finding<'a>> {
    if !model.snapshot.knows_all_that_admits() {
        return None;
    }
    let is_certain = |finding: &&Finding<'a>| match (finding.reason, &finding.cause) {
        (_, Cause::TemplateMissing(_) | Cause::ProfileMissing(_) | Cause::Complaint { .. }) => {
            false
        }
        (_, Cause::Pods(PodProblem::Refused(PodRefusal::Missing(_)))) => false,
        (Reason::FitsNoNode, _) => !model.may_autoscale(),
        (reason, _) => matches!(
            reason,
            Reason::PriorityClassMissing
                | Reason::InvalidRequest
                | Reason::UnsupportedDeviceRequest
                | Reason::ResourceNotCovered
                | Reason::NoMatchingFlavor
                | Reason::ExceedsQuota
                | Reason::PodsRefused
        ),
    };
    judgement
        .findings
        .iter()
        .filter(|finding| finding.outlook == Outlook::WillNotHelp)
        .find(is_certain)
}

fn is_hopeless(judgement: &Judgement<'_>) -> bool {
    judgement.findings.iter().any(|finding| finding.outlook == Outlook::WillNotHelp)
}

fn tidy<'a>(mut judgement: Judgement<'a>, own: Id<'_>) -> Judgement<'a> {
    let verdict = judgement.outcome.verdict();
    judgement.findings.retain(|finding| verdict != Verdict::Starts || !finding.outlook.waits());
    reconcile(&mut judgement.findings);
    judgement.findings = condense(judgement.findings);
    let place = judgement.findings.iter().find_map(|finding| finding.place).or(judgement.place);
    judgement.place = place.filter(|_| verdict == Verdict::Waits);
    // The object does not exist, so no command can change it.
    for fix in judgement.findings.iter_mut().filter_map(|finding| finding.fix.as_mut()) {
        fix.steps.retain(|step| step.object() != Some(own));
    }
    judgement
}

/// An amount for which the API server would refuse the manifest, or its pods.
fn invalid_amount(workload: &Workload) -> Option<Finding<'_>> {
    let mut containers =
        workload.spec.pod_sets.iter().flat_map(|pod_set| pod_set.template.spec.all_containers());
    containers.find_map(|container| {
        let (resource, amount, problem) = container.resources.invalid_amount()?;
        let cause = Cause::InvalidAmount { container: &container.name, resource, amount, problem };
        Some(
            Finding::new(Reason::InvalidRequest, cause)
                .fix(Advice::Resubmit(Change::WithValidAmounts), []),
        )
    })
}

impl<'m, 'a> Simulation<'m, 'a> {
    fn judge(
        &mut self,
        candidate: &'a Candidate<'a>,
        all: &'a [Candidate<'a>],
        out: &mut Judgement<'a>,
    ) -> Outcome<'a> {
        let (model, Candidate { object, workload, .. }) = (self.model, candidate);
        let (snapshot, id) = (model.snapshot, object.id());
        let is_workload = id.is(QUEUE_GROUP, "Workload");
        out.findings.extend(invalid_amount(workload).filter(|_| !is_workload));
        if let Some((namespace, name)) = profile_of(object).filter(|_| id.is_notebook()) {
            let profile = Id {
                namespace,
                group: "infrastructure.opendatahub.io",
                kind: "HardwareProfile",
                name,
            };
            match snapshot.profiles.get(namespace, name) {
                Lookup::Found(_) => {}
                Lookup::Unknown => return Outcome::Unknown(Unknown::Unread(profile)),
                Lookup::Absent => out.findings.push(
                    Finding::new(Reason::InvalidRequest, Cause::ProfileMissing(profile))
                        .fix(Advice::ChooseFromList, [Step::list(profile.kind, namespace)]),
                ),
            }
        }
        if is_hopeless(out) {
            return Outcome::Never;
        }
        let mut unit = Unit::bare(id, Some(object).filter(|_| !is_workload));
        if let Some(outcome) = unit.job.and_then(|_| self.unless_queued(candidate, &unit, out)) {
            return outcome;
        }
        unit.workloads.push(workload);
        let neighbours: Vec<_> = snapshot.workloads.all().take(64).collect();
        let submitted = all
            .iter()
            .map(|other| &other.object)
            .filter(|other| other.id().namespace == id.namespace);
        let group =
            enrolment::pod_group(object, snapshot.objects_in(id.namespace).chain(submitted));
        let is_group_short = group.is_some();
        out.findings.extend(group.into_iter().chain(kueue::unavailable(model, &unit, &neighbours)));
        out.findings.extend(enrolment::priority_class_missing(model, &unit, true));
        out.findings.extend(pending::diagnose(model, &unit, workload));
        out.findings.retain(|finding| {
            finding.reason != Reason::Unrecognized || finding.outlook == Outlook::WillNotHelp
        });
        let unread_class = out
            .findings
            .iter()
            .find(|finding| finding.reason == Reason::PriorityClassMissing)
            .and_then(|finding| finding.about);
        if is_hopeless(out) {
            Outcome::Never
        } else if workload.spec.pod_sets.is_empty() {
            out.findings.retain(|finding| finding.reason != Reason::WaitingForQuota);
            Outcome::Unknown(Unknown::NoPodTemplate)
        } else if let Some(class) = unread_class {
            Outcome::Unknown(Unknown::Unread(class))
        } else if is_group_short {
            Outcome::Waits(Wait::ForPodGroup)
        } else {
            self.in_queue(candidate, &unit, out)
        }
    }

    /// The outcome, if Kueue would leave it alone.
    fn unless_queued(
        &mut self,
        candidate: &'a Candidate<'a>,
        unit: &Unit<'a>,
        out: &mut Judgement<'a>,
    ) -> Option<Outcome<'a>> {
        let (model, object) = (self.model, &candidate.object);
        let mut why = enrolment::left_alone(model, unit, false);
        let takes_any_job = unit.id.is("batch", "Job")
            && object.queue().is_some()
            && !model.build.has(Feature::ONLY_SELECTED_NAMESPACES);
        why.retain(|finding| !(takes_any_job && finding.reason == Reason::NamespaceNotManaged));
        why.first()?;
        let takes_all = model
            .snapshot
            .kueue()
            .found()
            .is_some_and(|kueue| takes_unlabelled(&kueue.spec.settings));
        let is_held = object.suspended
            || (takes_all && why.iter().all(|finding| finding.reason == Reason::QueueLabelMissing))
            || (why.len() == 1 && kueue::gates_in_vain(model, unit));
        let outlook = if is_held { Outlook::WillNotHelp } else { Outlook::Incidental };
        out.findings.extend(why.into_iter().map(|finding| finding.outlook(outlook)));
        Some(if is_held { Outcome::Never } else { self.outside_kueue(candidate, unit, out) })
    }

    fn outside_kueue(
        &mut self,
        candidate: &'a Candidate<'a>,
        unit: &Unit<'a>,
        out: &mut Judgement<'a>,
    ) -> Outcome<'a> {
        let (model, workload) = (self.model, &candidate.workload);
        let refused = || {
            model
                .foreseen_refusal(unit, workload)
                .map(|refusal| pods::finding(PodProblem::Refused(refusal)))
        };
        out.findings.extend(
            model.invalid_request(workload).map(inadmissible::invalid_request).or_else(refused),
        );
        if is_hopeless(out) {
            return Outcome::Never;
        }
        let Some(free) = self.free(None).filter(|_| !workload.spec.pod_sets.is_empty()) else {
            return Outcome::Unknown(Unknown::NodesUnread);
        };
        let pod_sets = workload.spec.pod_sets.iter();
        let all: Vec<_> = pod_sets
            .map(|set| {
                model.pods_of_set(
                    free.nodes,
                    workload,
                    set,
                    set.count.saturating_mul(candidate.copies),
                    &[],
                )
            })
            .collect();
        place(model, free, None, &all, out)
            .or_else(|| in_resource_quota(model, candidate, unit, out))
            .unwrap_or(Outcome::Starts { queue: None, flavors: Vec::new() })
    }

    /// Nothing unless every node and pod could be read.
    fn free(&mut self, queue: Option<&ClusterQueue>) -> Option<&mut FreeCapacity<'m, 'a>> {
        let nodes = self.model.nodes_for(queue).filter(|_| self.model.sees_all_pods())?;
        Some(self.free.get_or_insert_with(|| FreeCapacity::new(nodes, When::Now)))
    }
}

/// Takes room for the pods. The outcome, unless they all have it for certain.
fn place<'a>(
    model: &Explainer<'a>,
    free: &mut FreeCapacity<'_, 'a>,
    queue: Option<&ClusterQueue>,
    all: &[Pods<'a>],
    out: &mut Judgement<'a>,
) -> Option<Outcome<'a>> {
    for pods in all {
        if model.fit(free.nodes, pods) == Fit::Never {
            out.findings.retain(|finding| finding.reason != Reason::FitsNoNode);
            out.findings
                .push(pods::finding(PodProblem::NoNode(model.no_node(queue, free.nodes, pods))));
            return Some(if is_hopeless(out) {
                Outcome::Never
            } else {
                Outcome::Waits(Wait::ForNewNode)
            });
        }
        let may_be_pinned = free.may_pin_wrongly(pods);
        if !free.place(pods) {
            out.findings.extend(
                model.no_room(free, pods).map(|no_room| pods::finding(PodProblem::NoRoom(no_room))),
            );
            return Some(Outcome::Waits(Wait::ForRoom));
        } else if may_be_pinned {
            return Some(Outcome::Unknown(Unknown::Doubt(Doubt::MayBePinnedWrongly)));
        }
    }
    all.iter()
        .find_map(|pods| pods.unmodelled)
        .map(|what| Outcome::Unknown(Unknown::Doubt(Doubt::Unmodelled(what))))
}

fn in_resource_quota<'a>(
    model: &Explainer<'a>,
    candidate: &'a Candidate<'a>,
    unit: &Unit<'a>,
    out: &mut Judgement<'a>,
) -> Option<Outcome<'a>> {
    let full = model.full_resource_quota(unit, &candidate.workload, candidate.copies)?;
    if out.findings.iter().all(|finding| finding.reason != Reason::PodsRefused) {
        out.findings.push(pods::finding(PodProblem::Refused(PodRefusal::OverQuota(full))));
    }
    Some(Outcome::Waits(Wait::ForResourceQuota))
}
