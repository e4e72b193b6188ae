//! Asking the explainer, for a user whose own rights are too few.

use kube::{Client, api::PostParams};
use serde_json::json;

use super::{Connection, Failure, print};
use crate::{
    api::review::{API_VERSION, Format, Question, QueueReview, ReviewSpec},
    client::requests::{CallError, Collection, call},
    terminal,
    text::printable,
};

/// Prints the explainer's answer and returns it. Nothing if it gave none, and the command then says
/// what it could find out by itself. Without a `format`, it prints JSON.
pub async fn ask(
    client: &Client,
    connection: &Connection,
    namespace: &str,
    question: Question,
    format: Option<Format>,
) -> Result<Option<QueueReview>, Failure> {
    let spec = ReviewSpec { question, format, context: connection.context.clone() };
    let review = match send(client, namespace, &spec).await {
        Ok(review) if !review.answer.is_null() => review,
        // It is not installed, or is not for this user.
        Ok(_) => return Ok(None),
        Err(error) if matches!(error.code(), Some(403 | 404)) => return Ok(None),
        Err(error) => {
            eprintln!("note: the explainer gave no answer: {}", printable(&error.to_string()));
            return Ok(None);
        }
    };
    print(&match &review.printed {
        Some(text) => text.lines().map(|line| printable(line) + "\n").collect(),
        None => terminal::json(&review.answer)?,
    })?;
    Ok(Some(review))
}

pub async fn send(
    client: &Client,
    namespace: &str,
    spec: &ReviewSpec,
) -> Result<QueueReview, CallError> {
    let review = json!({"apiVersion": API_VERSION, "kind": "QueueReview", "metadata": {"name": "question"}, "spec": spec});
    let reviews = Collection::new(API_VERSION, "queuereviews").within(Some(namespace));
    let dry_run = PostParams { dry_run: true, field_manager: None };
    let request = reviews.request().create(&dry_run, review.to_string().into_bytes())?;
    Ok(serde_json::from_str(&call(client, request).await?)?)
}
