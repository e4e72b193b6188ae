//! Why a workload is not running, and the fix.
//!
//! Files or [`live`] reads fill a [`Snapshot`]. [`Explainer`] indexes it once: who owns whom, and who
//! holds which quota. The rules are pure functions from an explainer to findings, and [`report`]
//! prints them.

mod attempt;
pub(crate) mod check;
mod demand;
mod devices;
mod events;
mod finding;
mod flavors;
mod fleet;
mod graph;
mod installation;
mod kubectl;
mod line;
pub mod live;
mod memo;
mod node;
mod objects;
mod placement;
mod preemption;
mod profile;
pub(crate) mod progress;
pub mod report;
mod rules;
mod snapshot;
mod target;
pub(crate) mod usage;
mod wanted;

use std::{collections::HashMap, sync::OnceLock};

use finding::{Finding, Outlook, Reason};
use fleet::Fleet;
use graph::{Graph, Node, Subject, Unit};
use kube::core::{Selector, SelectorExt};
use kubectl::Kubectl;
use line::Lines;
pub use snapshot::Snapshot;
pub use target::Target;
use wanted::{Want, Wanted};

use crate::{
    k8s::meta::{Id, Labels},
    quota::ledger::Ledger,
    text::some_of,
};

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
    fleet: OnceLock<Fleet<'a>>,

    memos: rules::Memos<'a>,
    wanted: Wanted,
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
            |workload| graph.title(workload),
        );
        let (lines, kubectl) = (Lines::new(snapshot), Kubectl { context });
        let (fleet, memos, wanted) = Default::default();
        Self { snapshot, graph, ledger, lines, kubectl, fleet, memos, wanted }
    }

    /// Nothing if nodes were not read. A cluster that shows none runs its pods elsewhere.
    fn fleet(&self) -> Option<&Fleet<'a>> {
        self.wanted.add(Want::Nodes);
        let nodes = &self.snapshot.nodes;
        (nodes.is_listed() && nodes.all().next().is_some())
            .then(|| self.fleet.get_or_init(|| Fleet::new(self.snapshot, &self.graph)))
    }

    fn sees_all_pods(&self) -> bool {
        self.wanted.add(Want::AllPods);
        self.snapshot.pods.is_total()
    }

    /// Without a namespace, `target` must be unique in all of them.
    pub fn explain(
        &self,
        target: &Target,
        namespace: Option<&str>,
    ) -> Result<Explanation<'a>, Error> {
        // A server that could show the object and did not has outlived it.
        let may_exist = |node: &Node<'a>| {
            node.object.is_some()
                || self.snapshot.sight.from_files
                || self.snapshot.was_denied(node.id.kind)
                || rules::history::stopped_pod(self, node.id, None).is_some()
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
        self.survey_labelled(namespace, &Selector::default())
    }

    /// Only where the selector matches the object, its job or the job's pod template.
    pub(crate) fn survey_labelled(
        &self,
        namespace: Option<&str>,
        selector: &Selector,
    ) -> Vec<Explanation<'a>> {
        let ownerless =
            self.snapshot.workloads.all().filter(|it| self.graph.owner_of(it).is_none());
        let subjects =
            self.graph.roots().map(Subject::Node).chain(ownerless.map(Subject::Workload));
        let mut waiting = Vec::new();
        for subject in subjects.filter(|&subject| self.is_in(subject, namespace)) {
            let mut units = self.graph.units(subject);
            units.retain(|unit| {
                self.concerns_kueue(unit) && selector.matches(&self.labels(subject, unit, selector))
            });
            let explanation = self.explanation(subject, &units);
            if explanation.obstacle().is_some() {
                waiting.push(explanation);
            }
        }
        waiting.sort_by_key(|explanation| explanation.id);
        waiting
    }

    fn labels(&self, subject: Subject<'a>, unit: &Unit<'a>, selector: &Selector) -> Labels {
        let own = match subject {
            Subject::Node(index) => self.graph.nodes[index].object.map(|it| &it.metadata),
            Subject::Workload(workload) => Some(&workload.metadata),
        };
        let template = unit.job.and_then(|job| job.template.as_ref()).map(|it| &it.metadata);
        let weakest_first =
            [template, unit.job.map(|job| &job.metadata), own].into_iter().flatten();
        weakest_first.filter(|_| !selector.selects_all()).flat_map(|it| it.labels.clone()).collect()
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
        let ended = object.and_then(|object| {
            let pods: Vec<_> = units.iter().flat_map(|unit| unit.pods.iter().copied()).collect();
            let ended = rules::ended(object, &pods)?;
            Some(rules::history::stopped_pod(self, object.id(), Some(object)).unwrap_or(ended))
        });
        let mut findings = match ended {
            Some(finished) => vec![finished],
            None => condense(units.iter().flat_map(|unit| rules::diagnose(self, unit))),
        };
        if let (Subject::Node(index), true) =
            (subject, findings.iter().any(|it| it.outlook.waits()))
        {
            let mut above =
                self.graph.lineage(index).filter_map(|index| self.graph.nodes[index].object);
            findings.extend(above.find_map(|owner| rules::cron::skipped_runs(self, owner)));
        }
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
            Some((first, repeats)) => {
                *repeats += 1;
                if finding.place.is_some() && finding.place < first.place {
                    *first = finding;
                }
            }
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
    // A permanent obstacle outranks everything that comes after a queue has been found.
    let may_pass = |it: &Finding| it.reason >= Reason::FitsNoNode && it.outlook != Outlook::Stuck;
    findings.sort_by_key(|it| (it.outlook == Outlook::Aside, may_pass(it), it.reason));
    findings
}
