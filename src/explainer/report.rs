//! The answer to a QueueReview's `report`. It comes from the records, and needs no model.

use kube::Client;
use tokio::sync::Mutex;

use super::questions::Answer;
use crate::{
    api::review::{Format, ReportQuestion},
    client::requests::Collection,
    history::{
        period::{self, DAY, Period},
        report::{self, read, sums::Request},
    },
    k8s::{meta::Resource, names::is_dns_label},
    terminal::Page,
};

/// A quarter, which can be read within the webhook's time.
const MAX_DAYS: u64 = 92;

pub struct Reports {
    client: Client,
    /// One at a time, which bounds their memory.
    turn: Mutex<()>,
}

impl Reports {
    pub fn new(client: Client) -> Self {
        Self { client, turn: Mutex::default() }
    }

    pub async fn answer(
        &self,
        namespace: &str,
        question: ReportQuestion,
        format: Option<Format>,
    ) -> Result<Answer, String> {
        let ReportQuestion { from, to, by } = question;
        let period = Period::between(from.as_deref(), to.as_deref(), period::now())
            .map_err(|problem| format!("spec.report: {problem}"))?;
        if period.length() > MAX_DAYS * DAY {
            return Err(format!(
                "a report for one namespace is limited to {MAX_DAYS} days; ask for a shorter period"
            ));
        }
        let _turn = self.turn.lock().await;
        let namespace = Some((namespace.to_owned(), Some(self.uid_of(namespace).await?)));
        let report = read::live(&self.client, Request { period, by, namespace })
            .await
            .map_err(|error| error.to_string())?;
        let printed = match format {
            Some(Format::Text) => Some(report::text(&report, Page::new(false))),
            Some(Format::Csv) => Some(report::csv(&report).map_err(|error| error.to_string())?),
            None => None,
        };
        Answer::new(report, printed)
    }

    /// Asked live: the cache could still have an earlier namespace of the same name.
    async fn uid_of(&self, name: &str) -> Result<String, String> {
        let fields = is_dns_label(name)
            .then(|| format!("metadata.name={name}"))
            .ok_or("the review names no namespace")?;
        let (namespaces, mut uid) = (
            Collection { fields: Some(fields), ..Collection::new("v1", "namespaces") }
                .metadata_only(),
            None,
        );
        let listed = namespaces.list(&self.client, |object| {
            uid = Some(serde_json::from_str::<Resource>(object.get())?.metadata.uid);
            Ok(())
        });
        listed.await.map_err(|error| format!("cannot read namespace {name}: {error}"))?;
        uid.ok_or_else(|| format!("namespace {name} does not exist"))
    }
}
