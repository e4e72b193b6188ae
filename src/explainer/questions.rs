//! What the webhooks ask of the model, and its answers, worded for one namespace.

use std::{cell::Cell, time::SystemTime};

use serde::Serialize;
use serde_json::Value;
use tokio::sync::oneshot;
use typed_arena::Arena;

use crate::{
    api::review::{self, Format, QueueReview, ReviewSpec},
    explain::{
        Explainer,
        check::{
            certain_obstacle, judge,
            manifest::{Candidate, Manifests},
        },
        present::{self, viewer::Viewer},
        usage::Usage,
    },
    k8s::label_selector,
    terminal::Page,
    webhooks::{Request, notebook::with_profile},
};

/// A context is repeated in every fix.
const MAX_CONTEXT_BYTES: usize = 253;
/// Each replica of a Deployment is one, and is placed by itself.
const MAX_WORKLOADS: i64 = 200;

pub enum Asked {
    /// The reply is a warning, if the job will never start.
    Submitted {
        job: Submission,
        reply: oneshot::Sender<Option<String>>,
    },
    Review {
        review: Submission,
        reply: oneshot::Sender<Result<Answer, String>>,
    },
}

/// An object that is being created. It stays text while it waits, which takes the least memory.
pub struct Submission {
    namespace: String,
    json: String,
}

impl Submission {
    pub fn of(request: &Request<'_>) -> Option<Self> {
        Some(Self { namespace: request.namespace.clone(), json: request.object?.get().to_owned() })
    }
}

pub struct Answer {
    pub json: Value,
    pub printed: Option<String>,
}

/// The model remembers what it has worked out of a job, so the job must last as long.
pub struct Arenas<'a, 'm> {
    pub manifests: &'m Arena<Manifests>,
    pub candidates: &'a Arena<Candidate<'m>>,
    /// Of the text that they were read from.
    pub bytes: Cell<usize>,
}

impl<'a, 'm> Arenas<'a, 'm> {
    fn candidates(
        &self,
        model: &Explainer<'a>,
        manifest: Value,
        from: &Submission,
    ) -> Result<&'a mut [Candidate<'m>], String> {
        let manifests = Manifests::in_namespace(manifest, &from.namespace, with_profile)?;
        self.bytes.update(|bytes| bytes + from.json.len());
        let candidates = self.manifests.alloc(manifests).candidates(model.snapshot);
        Ok(self.candidates.alloc_extend(candidates.map_err(|error| error.to_string())?))
    }
}

impl Asked {
    /// Returns itself if it needs a model that `is_current`. One that is a moment old can only say
    /// that a job needs no warning.
    pub fn answer<'a: 'm, 'm>(
        self,
        model: impl FnOnce() -> &'m Explainer<'a>,
        arenas: &Arenas<'a, '_>,
        is_current: bool,
    ) -> Option<Self> {
        match self {
            Self::Submitted { ref reply, .. } if reply.is_closed() => {}
            Self::Review { ref reply, .. } if reply.is_closed() => {}
            Self::Review { .. } if !is_current => return Some(self),
            Self::Review { review, reply } => drop(reply.send(review.as_review(model(), arenas))),
            Self::Submitted { job, reply } => {
                let warning = job.warning(model(), arenas);
                if warning.is_some() && !is_current {
                    return Some(Self::Submitted { job, reply });
                }
                drop(reply.send(warning));
            }
        }
        None
    }
}

impl Submission {
    fn warning<'a>(&self, model: &Explainer<'a>, arenas: &Arenas<'a, '_>) -> Option<String> {
        let manifest = serde_json::from_str(&self.json).ok()?;
        let candidates = arenas.candidates(model, manifest, self).ok()?;
        // What rules out a Deployment rules out its first replica.
        candidates.iter_mut().for_each(|candidate| candidate.copies = candidate.copies.min(1));
        let judgement = judge(model, candidates).into_iter().next()?;
        let viewer = Viewer { confined_to: Some(&self.namespace), context: None };
        Some(present::check::warning(viewer, judgement.id, certain_obstacle(model, &judgement)?))
    }

    fn as_review<'a>(
        &self,
        model: &Explainer<'a>,
        arenas: &Arenas<'a, '_>,
    ) -> Result<Answer, String> {
        let QueueReview { spec: ReviewSpec { question, format, context }, .. } =
            serde_json::from_str(&self.json).map_err(|error| error.to_string())?;
        if context.as_ref().is_some_and(|context| context.len() > MAX_CONTEXT_BYTES) {
            return Err(format!("spec.context is over the limit of {MAX_CONTEXT_BYTES} bytes"));
        }
        let (namespace, snapshot) = (self.namespace.as_str(), model.snapshot);
        let viewer = Viewer { confined_to: Some(namespace), context: context.as_deref() };
        let page = Page::new(false);
        // Otherwise an error would offer the name of another.
        if snapshot.namespaces.named(namespace).found().is_none() {
            return Err(format!("the explainer has yet to see namespace {namespace}; try again"));
        }
        match question {
            review::Question::Explain(review::Subject { kind, name, selector }) => {
                let target = kind.zip(name).map(|(kind, name)| format!("{kind}/{name}").parse());
                let target =
                    target.transpose().map_err(|error| format!("spec.explain: {error}"))?;
                let selector = selector.as_deref().map(label_selector::parse).transpose();
                let selector =
                    selector.map_err(|error| format!("spec.explain.selector: {error}"))?;
                let found = match &target {
                    Some(target) => vec![
                        model
                            .explain(target, Some(namespace))
                            .map_err(|error| error.to_string())?,
                    ],
                    None => model.survey(Some(namespace), &selector.clone().unwrap_or_default()),
                };
                let asked = (target.as_ref(), selector.as_ref(), Some(namespace));
                let printed =
                    format.map(|_| present::explain::text(model, viewer, asked, &found, page));
                Answer::new(present::explain::json(model, viewer, &found), printed)
            }
            review::Question::Check { manifest } => {
                let candidates = arenas.candidates(model, manifest, self);
                let candidates =
                    candidates.map_err(|error| format!("spec.check.manifest: {error}"))?;
                let workloads = candidates.iter().map(|candidate| candidate.copies.max(1));
                if workloads.fold(0, i64::saturating_add) > MAX_WORKLOADS {
                    return Err(format!(
                        "spec.check.manifest is over the limit of {MAX_WORKLOADS} jobs and replicas"
                    ));
                }
                let judgements = judge(model, candidates);
                let printed =
                    format.map(|_| present::check::text(model, viewer, &judgements, page));
                Answer::new(present::check::json(model, viewer, &judgements), printed)
            }
            review::Question::Report(_) => Err("a report is not for the model".to_owned()),
            review::Question::Usage {} => {
                let usage = Usage::of(model, Some(namespace), SystemTime::now());
                let json = present::usage_json::json(&snapshot.sight, viewer, &usage);
                let printed = match format {
                    Some(Format::Text) => Some(present::usage::text(snapshot, viewer, &json, page)),
                    Some(Format::Csv) => {
                        Some(present::csv::usage(&usage).map_err(|error| error.to_string())?)
                    }
                    None => None,
                };
                Answer::new(json, printed)
            }
        }
    }
}

impl Answer {
    pub fn new(json: impl Serialize, printed: Option<String>) -> Result<Self, String> {
        Ok(Self { json: serde_json::to_value(json).map_err(|error| error.to_string())?, printed })
    }
}
