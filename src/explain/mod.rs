//! Why a workload is not running, and the fix.
//!
//! Files or [`live`] reads fill a [`Snapshot`]. [`Explainer`] indexes it once: who owns whom, and who
//! holds which quota. The rules are pure functions from an explainer to findings, and [`report`]
//! prints them.

mod demand;
mod finding;
mod flavors;
mod graph;
mod installation;
mod kubectl;
mod line;
pub mod live;
mod profile;
pub mod report;
mod rules;
mod snapshot;
mod target;

use std::collections::HashMap;

use finding::{Finding, Outlook, Reason};
use graph::{Graph, Node, Subject, Unit};
use kubectl::Kubectl;
use line::Lines;
pub use snapshot::Snapshot;
pub use target::Target;

use crate::{k8s::meta::Id, quota::ledger::Ledger, text::some_of};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{target} was not found in {place}{hint}")]
    NotFound { target: String, place: String, hint: String },
    #[error("{target} could mean {candidates}; choose one with -n or KIND.GROUP/NAME")]
    Ambiguous { target: String, candidates: String },
}

pub struct Explainer<'a> {
    snapshot: &'a Snapshot,
    graph: Graph<'a>,
    ledger: Ledger<'a>,
    lines: Lines<'a>,
    kubectl: Kubectl,
}

/// The findings about one object, root cause first.
pub struct Explanation<'a> {
    subject: Subject<'a>,
    id: Id<'a>,
    findings: Vec<Finding>,
}

impl<'a> Explainer<'a> {
    /// Fixes name `context`, if there is one.
    pub fn new(snapshot: &'a Snapshot, context: Option<String>) -> Self {
        let graph = Graph::new(snapshot);
        let ledger = Ledger::new(
            snapshot.cluster_queues.all(),
            snapshot.cohorts.all(),
            snapshot.workloads.all(),
            |workload| (graph.title(workload), graph.is_long_running(workload)),
        );
        Self { snapshot, graph, ledger, lines: Lines::new(snapshot), kubectl: Kubectl { context } }
    }

    /// Without a namespace, `target` must be unique in all of them.
    pub fn explain(
        &self,
        target: &Target,
        namespace: Option<&str>,
    ) -> Result<Explanation<'a>, Error> {
        // A server that could show the object and did not has outlived it.
        let may_exist = |node: &Node<'_>| {
            node.object.is_some()
                || self.snapshot.sight.from_files
                || self.snapshot.was_denied(node.id.kind)
        };
        let nodes = self.graph.nodes.iter().enumerate().filter(|(_, node)| may_exist(node));
        let nodes = nodes.map(|(index, _)| Subject::Node(index));
        let subjects = nodes.chain(self.snapshot.workloads.all().map(Subject::Workload));
        let subjects: Vec<_> = subjects.filter(|&subject| self.is_in(subject, namespace)).collect();
        let id = |subject: &Subject<'a>| self.graph.id(*subject);
        let matching: Vec<_> = subjects.iter().filter(|it| target.matches(id(it))).collect();
        match matching[..] {
            [&subject] => Ok(self.explanation(subject, &self.graph.units(subject))),
            [] => {
                let kin = subjects.iter().map(id).filter(|id| target.means_kind(id.kind));
                let near = rules::nearest(&target.name, kin.map(|id| id.name));
                let hint = near.map(|name| format!("; did you mean {name}?"));
                Err(Error::NotFound {
                    target: target.to_string(),
                    place: namespace
                        .map_or("any namespace".into(), |name| format!("namespace {name}")),
                    hint: hint.or_else(|| self.namespace_hint(namespace?)).unwrap_or_default(),
                })
            }
            _ => {
                let names = matching.into_iter().map(|subject| id(subject).seen_from(""));
                Err(Error::Ambiguous { target: target.to_string(), candidates: some_of(names, 5) })
            }
        }
    }

    /// Refuses a namespace that nothing read knows of, where "nothing waits" would hide a typo.
    pub(crate) fn require_namespace(&self, name: &str) -> Result<(), Error> {
        if self.snapshot.known_namespaces().contains(name) {
            return Ok(());
        }
        let (place, otherwise) = match self.snapshot.sight.unread.get("Namespace") {
            Some(why) if !self.snapshot.sight.from_files => {
                ("what could be read", format!(" ({why}); check its name, and your rights in it"))
            }
            _ => ("the input", "; check its name".to_owned()),
        };
        Err(Error::NotFound {
            target: format!("namespace {name}"),
            place: place.to_owned(),
            hint: self.namespace_hint(name).unwrap_or(otherwise),
        })
    }

    fn namespace_hint(&self, typed: &str) -> Option<String> {
        let known = self.snapshot.known_namespaces();
        let near = rules::nearest(typed, known.iter().copied()).filter(|_| !known.contains(typed));
        near.map(|name| format!("; did you mean namespace {name}?"))
    }

    /// Everything that waits, each under the name of what its user made.
    pub fn survey(&self, namespace: Option<&str>) -> Vec<Explanation<'a>> {
        let ownerless =
            self.snapshot.workloads.all().filter(|it| self.graph.owner_of(it).is_none());
        let subjects =
            self.graph.roots().map(Subject::Node).chain(ownerless.map(Subject::Workload));
        let mut waiting = Vec::new();
        for subject in subjects.filter(|&subject| self.is_in(subject, namespace)) {
            let mut units = self.graph.units(subject);
            units.retain(|unit| self.concerns_kueue(unit));
            let explanation = self.explanation(subject, &units);
            if explanation.obstacle().is_some() {
                waiting.push(explanation);
            }
        }
        waiting.sort_by_key(|explanation| explanation.id);
        waiting
    }

    fn is_in(&self, subject: Subject<'a>, namespace: Option<&str>) -> bool {
        namespace.is_none_or(|name| self.graph.id(subject).namespace == name)
    }

    fn concerns_kueue(&self, unit: &Unit<'a>) -> bool {
        let mut labelled = unit.maker.into_iter().chain(unit.job);
        !unit.workloads.is_empty()
            || labelled.any(|object| object.queue().is_some())
            || unit.pods.iter().any(|pod| pod.is_gated_by_kueue())
            || (self.snapshot.is_opted_in(unit.id.namespace) && unit.id.framework().is_some())
    }

    fn explanation(&self, subject: Subject<'a>, units: &[Unit<'a>]) -> Explanation<'a> {
        let object = match subject {
            Subject::Node(index) => self.graph.nodes[index].object,
            Subject::Workload(_) => None,
        };
        let findings = match object.and_then(rules::ended) {
            Some(finished) => vec![finished],
            None => condense(units.iter().flat_map(|unit| rules::diagnose(self, unit))),
        };
        Explanation { subject, id: self.graph.id(subject), findings }
    }
}

impl Explanation<'_> {
    /// The first finding that keeps it waiting.
    fn obstacle(&self) -> Option<&Finding> {
        self.findings.iter().find(|finding| finding.outlook.waits())
    }
}

/// One finding for each cause, however many replicas share it, root cause first.
fn condense(findings: impl Iterator<Item = Finding>) -> Vec<Finding> {
    let mut places = HashMap::new();
    let mut distinct: Vec<(Finding, usize)> = Vec::new();
    for finding in findings {
        let place =
            *places.entry((finding.reason, finding.cause.clone())).or_insert(distinct.len());
        match distinct.get_mut(place) {
            Some((_, repeats)) => *repeats += 1,
            None => distinct.push((finding, 0)),
        }
    }
    let counted = distinct.into_iter().map(|(finding, repeats)| match repeats {
        0 => finding,
        _ => finding.and(format!("The same goes for {repeats} more of its pods or jobs.")),
    });
    let mut findings: Vec<_> = counted.collect();
    if findings.iter().any(|finding| finding.outlook.waits()) {
        findings.retain(|finding| ![Reason::Running, Reason::Finished].contains(&finding.reason));
    }
    findings.sort_by_key(|finding| (finding.outlook == Outlook::Aside, finding.reason));
    findings
}

#[doc(hidden)]
pub use crate::released::Scene;
