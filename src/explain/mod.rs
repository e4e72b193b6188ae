//! Why a workload is not running, and the fix.
//!
//! Data flows one way. Files or [`live`] reads fill a [`Snapshot`]. The [`scheduler`] says what
//! Kueue would do with that now, and the [`forecast`] whether a Workload ever gets in. [`diagnose`]
//! makes typed findings of both, and [`present`] words them. [`check`] and [`usage`] stand on the
//! same stages.

pub mod check;
pub mod diagnose;
mod events;
mod few;
pub mod forecast;
mod graph;
mod installation;
pub mod live;
mod memo;
mod node;
mod objects;
pub mod present;
mod profile;
pub(crate) mod progress;
mod scheduler;
mod snapshot;
mod target;
pub mod usage;
mod wanted;

use std::ops::Deref;

use kube::core::{Selector, SelectorExt};

use self::{
    diagnose::{
        eviction::stopped_pod,
        finding::{Finding, condense},
        lifecycle, nearest,
    },
    forecast::Forecaster,
    graph::{Node, Subject, Unit},
};
pub use self::{graph::Reference, installation::Installation, snapshot::Snapshot, target::Target};
use crate::{
    k8s::meta::{Id, Labels},
    text::some_of,
};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{target} was not found in {place}{hint}")]
    NotFound { target: String, place: String, hint: String },
    #[error("{target} could mean {candidates}; choose one with -n or KIND.GROUP/NAME")]
    Ambiguous { target: String, candidates: String },
}

/// All the stages over one snapshot.
pub struct Explainer<'a> {
    forecaster: Forecaster<'a>,
    memos: diagnose::Memos<'a>,
}

impl<'a> Deref for Explainer<'a> {
    type Target = Forecaster<'a>;

    fn deref(&self) -> &Forecaster<'a> {
        &self.forecaster
    }
}

/// The findings about one object, root cause first.
pub struct Explanation<'a> {
    subject: Subject<'a>,
    pub id: Id<'a>,
    pub findings: Vec<Finding<'a>>,
}

impl<'a> Explainer<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        Self { forecaster: Forecaster::new(snapshot), memos: diagnose::Memos::default() }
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
                || stopped_pod(self, node.id, None).is_some()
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
                let near = nearest(&target.name, kin.map(|id| id.name));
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
        let near = nearest(typed, known.iter().copied()).filter(|_| !known.contains(typed));
        near.map(|name| format!("; did you mean namespace {name}?"))
    }

    /// Everything that waits, each under the name of what its user made.
    /// The selector is held against that, its job and the job's pod template.
    pub fn survey(&self, namespace: Option<&str>, selector: &Selector) -> Vec<Explanation<'a>> {
        let is_included = |name: &str| namespace.is_none_or(|wanted| wanted == name);
        let mut waiting: Vec<_> = self.waiting_in(is_included, selector).collect();
        waiting.sort_by_key(|explanation| explanation.id);
        waiting
    }

    /// The same, one by one and in no order.
    pub fn waiting_in(
        &self,
        is_included: impl Fn(&str) -> bool,
        selector: &Selector,
    ) -> impl Iterator<Item = Explanation<'a>> {
        let ownerless = self
            .snapshot
            .workloads
            .all()
            .filter(|workload| self.graph.owner_of(workload).is_none());
        let subjects =
            self.graph.roots().map(Subject::Node).chain(ownerless.map(Subject::Workload));
        subjects.filter(move |&subject| is_included(self.graph.id(subject).namespace)).filter_map(
            move |subject| {
                let mut units = self.graph.units(subject);
                units.retain(|unit| {
                    self.concerns_kueue(unit)
                        && selector.matches(&self.labels(subject, unit, selector))
                });
                Some(self.explanation(subject, &units))
                    .filter(|explanation| explanation.obstacle().is_some())
            },
        )
    }

    pub fn reference(&self, explanation: &Explanation<'a>) -> Reference<'a> {
        self.graph.reference(explanation.subject)
    }

    /// The ClusterQueue that it waits in, if that exists.
    pub fn queue_of(&self, explanation: &Explanation<'a>) -> Option<&'a str> {
        let workloads =
            self.graph.units(explanation.subject).into_iter().flat_map(|unit| unit.workloads);
        let mut names = workloads.filter_map(|workload| self.snapshot.cluster_queue_name(workload));
        names.find(|name| self.snapshot.cluster_queues.named(name).found().is_some())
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
            || unit.has_gated_pods()
            || (self.snapshot.is_opted_in(unit.id.namespace) && unit.id.framework().is_some())
    }

    fn explanation(&self, subject: Subject<'a>, units: &[Unit<'a>]) -> Explanation<'a> {
        let object = match subject {
            Subject::Node(index) => self.graph.nodes[index].object,
            Subject::Workload(_) => None,
        };
        let ended = object.and_then(|object| {
            let pods: Vec<_> = units.iter().flat_map(|unit| unit.pods.iter().copied()).collect();
            let ended = lifecycle::ended(object, &pods)?;
            Some(stopped_pod(self, object.id(), Some(object)).unwrap_or(ended))
        });
        let mut findings = match ended {
            Some(finished) => vec![finished],
            None => condense(units.iter().flat_map(|unit| diagnose::unit::diagnose(self, unit))),
        };
        if let (Subject::Node(index), true) =
            (subject, findings.iter().any(|it| it.outlook.waits()))
        {
            let mut above =
                self.graph.lineage(index).filter_map(|index| self.graph.nodes[index].object);
            findings.extend(above.find_map(lifecycle::skipped_runs));
        }
        Explanation { subject, id: self.graph.id(subject), findings }
    }
}

impl<'a> Explanation<'a> {
    /// The first finding that keeps it waiting.
    pub fn obstacle(&self) -> Option<&Finding<'a>> {
        self.findings.iter().find(|finding| finding.outlook.waits())
    }
}
