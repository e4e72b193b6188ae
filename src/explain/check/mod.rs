//! What would happen to manifests if they were submitted now, by `explain`'s rules.

pub mod manifest;
mod queued;
pub mod report;

use std::collections::{BTreeSet, HashSet};

use manifest::Candidate;
use serde::Serialize;

use super::{
    Explainer, condense,
    finding::{Finding, Outlook, Reason},
    graph::Unit,
    line::Place,
    placement::{Fit, Pods, Room, When},
    rules::{self, enrolment, nodes, refusals, resource_quotas, rival::Rival, service},
    snapshot::Lookup,
};
use crate::{
    k8s::{meta::Id, quantity::Quantity},
    kueue::{
        capabilities::Feature, config::takes_unlabelled, names::QUEUE_GROUP, queues::ClusterQueue,
    },
    quota::ledger::Usage,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Verdict {
    Starts,
    Waits,
    Unknown,
    Never,
}

/// The most of a resource with which a job would start now in one flavor.
#[derive(Debug, Serialize)]
pub struct MostNow<'a> {
    flavor: &'a str,
    resource: &'a str,
    amount: Quantity,
}

pub struct Judgement<'a> {
    id: Id<'a>,
    pub verdict: Verdict,
    message: String,
    findings: Vec<Finding>,
    preempts: Vec<Id<'a>>,
    place: Option<Place>,
    most_now: Vec<MostNow<'a>>,
}

/// The cluster as it would be after the manifests that have been judged so far.
struct Forecast<'e, 'a> {
    explainer: &'e Explainer<'a>,
    usage: Usage<'a>,
    room: Option<Room<'e, 'a>>,
    preempted: HashSet<Id<'a>>,
    /// The ClusterQueues in which one of them waits.
    waited_in: BTreeSet<&'a str>,
    /// Those of them that would be the head of a StrictFIFO line, with quota reserved.
    reserving: Vec<Rival<'a>>,
}

/// Judges the candidates as if they were submitted in order.
pub fn judge<'a>(explainer: &Explainer<'a>, candidates: &'a [Candidate<'a>]) -> Vec<Judgement<'a>> {
    let (usage, preempted, waited_in, reserving) = Default::default();
    let mut forecast = Forecast { explainer, usage, room: None, preempted, waited_in, reserving };
    let judge = |candidate: &'a Candidate<'a>| {
        let (findings, preempts, most_now) = Default::default();
        let mut judgement = Judgement {
            id: candidate.id,
            verdict: Verdict::Unknown,
            message: String::new(),
            findings,
            preempts,
            place: None,
            most_now,
        };
        (judgement.verdict, judgement.message) = forecast.judge(candidate, &mut judgement);
        judgement.tidy(explainer, candidate.object.id());
        judgement
    };
    candidates.iter().map(judge).collect()
}

type Outcome = (Verdict, String);

fn never() -> Outcome {
    (Verdict::Never, "It would not run, however long it waited.".to_owned())
}

impl<'a> Judgement<'a> {
    fn is_stuck(&self) -> bool {
        self.findings.iter().any(|it| it.outlook == Outlook::Stuck)
    }

    fn tidy(&mut self, explainer: &Explainer<'a>, own: Id<'_>) {
        let starts = self.verdict == Verdict::Starts;
        self.findings.retain(|it| !(starts && it.outlook.waits()));
        rules::reconcile(&mut self.findings);
        self.findings = condense(std::mem::take(&mut self.findings).into_iter());
        self.place = self
            .findings
            .iter()
            .find_map(|it| it.place)
            .or(self.place)
            .filter(|_| self.verdict == Verdict::Waits);
        // The object does not exist, so no command can change it.
        let names_it = explainer.kubectl.object(own);
        for fix in self.findings.iter_mut().filter_map(|it| it.fix.as_mut()) {
            let steps = fix
                .command
                .split(" && ")
                .filter(|step| !step.split(' ').any(|word| word == names_it));
            fix.command = steps.collect::<Vec<_>>().join(" && ");
        }
    }
}

impl<'e, 'a> Forecast<'e, 'a> {
    fn judge(&mut self, candidate: &'a Candidate<'a>, out: &mut Judgement<'a>) -> Outcome {
        let (explainer, Candidate { object, workload, .. }) = (self.explainer, candidate);
        let (snapshot, id) = (explainer.snapshot, object.id());
        if let Some((namespace, name)) = rules::profile_of(object).filter(|_| id.is_notebook()) {
            let cause = format!("HardwareProfile {namespace}/{name}");
            match snapshot.profiles.get(namespace, name) {
                Lookup::Found(_) => {}
                Lookup::Absent => {
                    let message =
                        format!("{cause} does not exist, so the Notebook would be refused.");
                    let list = explainer.kubectl.run(&["get", "hardwareprofiles", "-n", namespace]);
                    out.findings.push(
                        Finding::new(Reason::InvalidRequest, cause, message)
                            .fix("Name one of these", list),
                    );
                    return never();
                }
                Lookup::Unknown => {
                    let message =
                        format!("{cause}, which sets its queue and resources, could not be read.");
                    return (Verdict::Unknown, message);
                }
            }
        }
        let mut unit = Unit::bare(id, Some(object).filter(|_| !id.is(QUEUE_GROUP, "Workload")));
        let mut gates =
            if unit.job.is_some() { enrolment::gates(explainer, &unit, false) } else { Vec::new() };
        let takes_any_job = id.is("batch", "Job")
            && object.queue().is_some()
            && !snapshot.build().has(Feature::ONLY_SELECTED_NAMESPACES);
        gates.retain(|it| !(takes_any_job && it.reason == Reason::NamespaceNotManaged));
        if !gates.is_empty() {
            let takes_all =
                snapshot.kueue().found().is_some_and(|it| takes_unlabelled(&it.spec.settings));
            let is_held = object.suspended
                || (takes_all && gates.iter().all(|it| it.reason == Reason::QueueLabelMissing))
                || (gates.len() == 1 && service::gates_in_vain(explainer, &unit));
            let outlook = if is_held { Outlook::Stuck } else { Outlook::Aside };
            out.findings.extend(gates.into_iter().map(|it| it.outlook(outlook)));
            return if is_held { never() } else { self.outside_kueue(candidate, &unit, out) };
        }
        unit.workloads.push(workload);
        let neighbours: Vec<_> = snapshot.workloads.all().take(64).collect();
        out.findings.extend(service::unavailable(explainer, &unit, &neighbours));
        out.findings.extend(enrolment::priority_class_missing(explainer, &unit, true));
        out.findings.extend(rules::pending(explainer, &unit, workload));
        out.findings.retain(|it| it.reason != Reason::Unrecognized || it.outlook == Outlook::Stuck);
        if out.is_stuck() {
            never()
        } else if workload.spec.pod_sets.is_empty() {
            out.findings.retain(|it| it.reason != Reason::WaitingForQuota);
            (
                Verdict::Unknown,
                format!(
                    "Its queue is in order, but a {}'s manifest does not say what its pods request.",
                    id.kind
                ),
            )
        } else if out.findings.iter().any(|it| it.reason == Reason::PriorityClassMissing) {
            (Verdict::Unknown, "Whether its priority class exists could not be read.".to_owned())
        } else {
            self.in_queue(candidate, &unit, out)
        }
    }

    /// Nothing unless every node and pod could be read.
    fn room(&mut self, queue: Option<&ClusterQueue>) -> Option<&mut Room<'e, 'a>> {
        let fleet = nodes::fleet_of(self.explainer, queue);
        let fleet = fleet.filter(|_| self.explainer.sees_all_pods())?;
        Some(self.room.get_or_insert_with(|| Room::new(fleet, When::Now)))
    }

    fn outside_kueue(
        &mut self,
        candidate: &'a Candidate<'a>,
        unit: &Unit<'a>,
        out: &mut Judgement<'a>,
    ) -> Outcome {
        let (explainer, workload) = (self.explainer, &candidate.workload);
        out.findings.extend(
            rules::requests::invalid(explainer, workload)
                .or_else(|| refusals::foreseen(explainer, unit, workload)),
        );
        if out.is_stuck() {
            return never();
        }
        let Some(room) = self.room(None).filter(|_| !workload.spec.pod_sets.is_empty()) else {
            return (
                Verdict::Unknown,
                "It would bypass the queues. Whether a node has room could not be read.".to_owned(),
            );
        };
        let pods = workload.spec.pod_sets.iter().map(|it| {
            nodes::pods_of(
                explainer,
                room.fleet,
                unit.id.namespace,
                &it.template.spec,
                it.count.saturating_mul(candidate.copies),
            )
        });
        let pods: Vec<_> = pods.collect();
        place(explainer, room, None, &pods, out)
            .or_else(|| in_resource_quota(explainer, candidate, unit, out))
            .unwrap_or((
                Verdict::Starts,
                "It would bypass the queues, and be placed now.".to_owned(),
            ))
    }
}

/// Takes room for the pods. The outcome, unless they all have it for certain.
fn place<'a>(
    explainer: &Explainer<'a>,
    room: &mut Room<'_, 'a>,
    queue: Option<&ClusterQueue>,
    all: &[Pods<'a>],
    out: &mut Judgement<'a>,
) -> Option<Outcome> {
    for pods in all {
        if nodes::fit(explainer, room.fleet, pods) == Fit::Never {
            out.findings.retain(|it| it.reason != Reason::FitsNoNode);
            out.findings.push(nodes::fits_no_node(explainer, queue, room.fleet, pods, ""));
            return Some(if out.is_stuck() {
                never()
            } else {
                (Verdict::Waits, "It would wait for a node to be added.".to_owned())
            });
        } else if !room.place(pods) {
            out.findings.extend(nodes::no_room(explainer, room, pods));
            return Some((Verdict::Waits, "It would wait for room on a node.".to_owned()));
        }
    }
    let what = all.iter().find_map(|pods| pods.unmodelled)?;
    Some((
        Verdict::Unknown,
        format!("It has quota and room, but where its pods can go also depends on {what}."),
    ))
}

fn in_resource_quota<'a>(
    explainer: &Explainer<'a>,
    candidate: &Candidate<'a>,
    unit: &Unit<'a>,
    out: &mut Judgement<'a>,
) -> Option<Outcome> {
    let finding = resource_quotas::in_use(explainer, unit, &candidate.workload, candidate.copies)?;
    if out.findings.iter().all(|it| it.reason != Reason::PodsRefused) {
        out.findings.push(finding);
    }
    Some((
        Verdict::Waits,
        "Some of its pods would wait for the namespace's ResourceQuota.".to_owned(),
    ))
}
