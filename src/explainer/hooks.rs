//! The warning at submission, and the answer to a QueueReview.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use kube::Client;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tokio::{sync::oneshot, time::timeout};

use super::{
    Handle,
    questions::{Answer, Asked, Submission},
    rate_limit::RateLimit,
    registration::{ANSWER_REVIEW, CHECK_REVIEW, Registration},
    report::Reports,
};
use crate::{
    api::{
        names::EXPLAINER,
        review::{Question, QueueReview, ReviewSpec},
    },
    k8s::meta::Resource,
    webhooks::{Hooks, MAX_JSON_VALUES, Request, Verdict},
};

const MAX_QUESTION_BYTES: usize = 256 << 10;
const MAX_ANSWER_BYTES: usize = 2 << 20;
/// After that the job goes on, and its Event says what the warning would have.
const TIME_FOR_WARNING: Duration = Duration::from_secs(1);
/// Within the webhook's `timeoutSeconds`.
const TIME_FOR_REVIEW: Duration = Duration::from_secs(8);
const NOT_FILLED: &str =
    "the explainer has not read the whole cluster yet, and will not guess; try again shortly";
const BUSY: &str = "the explainer is too busy; try again shortly";

pub struct ExplainerHooks {
    handle: Arc<Handle>,
    registration: Registration,
    reports: Reports,
    by_user: RateLimit,
    /// One tenant can make many service accounts.
    by_namespace: RateLimit,
}

#[derive(Clone, Copy)]
pub enum Hook {
    WarnHopeless,
    AnswerReview,
    CheckReview,
}

impl Hooks for ExplainerHooks {
    type Hook = Hook;
    const ALL: &[(&str, Hook)] = &[
        ("warn-hopeless", Hook::WarnHopeless),
        (ANSWER_REVIEW, Hook::AnswerReview),
        (CHECK_REVIEW, Hook::CheckReview),
    ];
    const CONFIGURATIONS: &[(&str, &str)] = &[("validatingwebhookconfigurations", EXPLAINER)];

    async fn review(&self, hook: Hook, request: &Request<'_>) -> Verdict {
        match hook {
            Hook::WarnHopeless => Verdict::unchanged(self.warning(request).await),
            Hook::AnswerReview if request.dry_run && self.registration.is_key(request.key) => {
                self.answer(request).await.unwrap_or_else(Verdict::Deny)
            }
            Hook::AnswerReview => Verdict::unchanged(None),
            Hook::CheckReview => match self.refusal(request) {
                Some(cause) => Verdict::Deny(cause.to_owned()),
                None => Verdict::unchanged(None),
            },
        }
    }

    async fn keep_in_sync(&self) -> ! {
        self.registration.keep().await
    }
}

impl ExplainerHooks {
    pub fn new(client: Client, handle: Arc<Handle>) -> Self {
        Self {
            handle,
            reports: Reports::new(client.clone()),
            registration: Registration::new(client),
            by_user: RateLimit::new("one user", 2, 20),
            by_namespace: RateLimit::new("one namespace", 8, 80),
        }
    }

    async fn ask<T>(
        &self,
        asked: impl FnOnce(oneshot::Sender<T>) -> Asked,
        patience: Duration,
    ) -> Result<T, &'static str> {
        let (reply, replied) = oneshot::channel();
        if !self.handle.metrics.is_filled() {
            return Err(NOT_FILLED);
        }
        self.handle.questions.try_send(asked(reply)).map_err(|_| BUSY)?;
        self.handle.model.unpark();
        timeout(patience, replied).await.map_err(|_| BUSY)?.map_err(|_| NOT_FILLED)
    }

    async fn warning(&self, request: &Request<'_>) -> Option<String> {
        let text = request.object.filter(|object| object.get().len() <= MAX_QUESTION_BYTES)?.get();
        let Resource { metadata, .. }: Resource = serde_json::from_str(text).ok()?;
        // Nobody reads a warning that a controller gets.
        if metadata.controller().is_some() || request.is_too_intricate() {
            return None;
        }
        let job = Submission::of(request)?;
        self.ask(|reply| Asked::Submitted { job, reply }, TIME_FOR_WARNING).await.ok()?
    }

    /// Of a review that would be stored, or that has no answer.
    fn refusal(&self, request: &Request<'_>) -> Option<&'static str> {
        let text = request.object.map_or("", |object| object.get());
        let fields = serde_json::from_str::<BTreeMap<&str, IgnoredAny>>(text).unwrap_or_default();
        if !request.dry_run {
            Some(
                "a QueueReview is a question, and is never stored; create it with --dry-run=server",
            )
        } else if fields.contains_key("answer") {
            None
        } else {
            Some(if self.handle.metrics.is_filled() { BUSY } else { NOT_FILLED })
        }
    }

    async fn find_answer(&self, request: &Request<'_>) -> Result<Answer, String> {
        let review = request
            .object
            .and_then(|object| serde_json::from_str::<QueueReview>(object.get()).ok());
        if let Some(ReviewSpec { question: Question::Report(question), format, .. }) =
            review.map(|review| review.spec)
        {
            return timeout(
                TIME_FOR_REVIEW,
                self.reports.answer(&request.namespace, question, format),
            )
            .await
            .map_err(|_| BUSY)?;
        }
        let review = Submission::of(request).ok_or("the request has no object")?;
        self.ask(|reply| Asked::Review { review, reply }, TIME_FOR_REVIEW).await?
    }

    async fn answer(&self, request: &Request<'_>) -> Result<Verdict, String> {
        if request.object.is_some_and(|object| object.get().len() > MAX_QUESTION_BYTES)
            || request.is_too_intricate()
        {
            return Err(format!(
                "the question is over the limit of {} KiB or {MAX_JSON_VALUES} values",
                MAX_QUESTION_BYTES >> 10
            ));
        }
        self.by_user.take(&request.user_info.username, Instant::now())?;
        self.by_namespace.take(&request.namespace, Instant::now())?;
        let Answer { json, printed } = self.find_answer(request).await?;
        let add = |path: &str, value: Value| json!({"op": "add", "path": path, "value": value});
        let patch = Value::from_iter(
            [add("/answer", json)]
                .into_iter()
                .chain(printed.map(|text| add("/printed", text.into()))),
        );
        if patch.to_string().len() > MAX_ANSWER_BYTES {
            return Err(format!(
                "the answer is over the limit of {} MiB; ask about fewer jobs",
                MAX_ANSWER_BYTES >> 20
            ));
        }
        let patch = serde_json::from_value(patch).map_err(|error| error.to_string())?;
        Ok(Verdict::Allow { patch, warnings: Vec::new() })
    }
}
