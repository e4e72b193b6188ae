//! `queue-steward check`.

use std::{path::PathBuf, process::ExitCode};

use super::{
    Connection, Failure, print, review,
    view::{self, Meter, Output, page, viewer},
};
use crate::{
    api::review::Question,
    explain::{
        Explainer, Snapshot,
        check::{judge, manifest::Manifests, outcome::Verdict},
        live, present,
    },
    terminal,
    webhooks::notebook::with_profile,
};

#[derive(Debug, clap::Args)]
#[command(after_help = "Exits 2 if a manifest would never run, 1 on an error, and otherwise 0.")]
pub struct Check {
    /// The manifests that you would submit; may be repeated
    #[arg(short, long = "filename", value_name = "FILE|DIR|-", required = true)]
    files: Vec<PathBuf>,
    /// For manifests that name none [default: the context's]
    #[arg(short, long, value_parser = view::namespace)]
    namespace: Option<String>,
    /// Judge against `kubectl get -o yaml|json` output instead of a cluster; may be repeated
    #[arg(long, value_name = "FILE|DIR|-")]
    cluster: Vec<PathBuf>,
    #[arg(short, long, value_enum, default_value_t = Output::Text)]
    output: Output,
}

impl Check {
    pub async fn execute(self, connection: &Connection) -> Result<ExitCode, Failure> {
        let Self { files, namespace, cluster, output } = self;
        let client = if cluster.is_empty() { Some(connection.client().await?) } else { None };
        let namespace = namespace
            .as_deref()
            .or(client.as_ref().map(|it| it.default_namespace()))
            .unwrap_or("default");
        let manifests = Manifests::read(&files, namespace, with_profile)?;
        let meter = Meter::start();
        let snapshot = match &client {
            Some(client) => live::read_to_check(client, &manifests, &meter.progress).await?,
            None => {
                let mut snapshot = Snapshot::from_files(&cluster, namespace, &meter.progress)?;
                manifests.lay_over(&mut snapshot)?;
                snapshot
            }
        };
        drop(meter);
        if let Some(client) = client.as_ref().filter(|_| snapshot.lacks_rights())
            && let Some((namespace, manifest)) = manifests.for_review()
            && let Some(review) = review::ask(
                client,
                connection,
                namespace,
                Question::Check { manifest },
                output.format(),
            )
            .await?
        {
            let mut verdicts = review.answer["verdicts"].as_array().into_iter().flatten();
            return Ok(exit_code(verdicts.any(|one| one["verdict"] == "Never")));
        }
        let candidates = manifests.candidates(&snapshot)?;
        let (explainer, viewer) = (Explainer::new(&snapshot), viewer(&connection.context));
        if client.is_none() {
            manifests
                .namespaces()
                .into_iter()
                .try_for_each(|name| explainer.require_namespace(name))?;
        }
        let judgements = judge(&explainer, &candidates);
        print(&match output {
            Output::Text => present::check::text(&explainer, viewer, &judgements, page()),
            Output::Json => terminal::json(&present::check::json(&explainer, viewer, &judgements))?,
        })?;
        Ok(exit_code(judgements.iter().any(|one| one.outcome.verdict() == Verdict::Never)))
    }
}

fn exit_code(is_any_hopeless: bool) -> ExitCode {
    ExitCode::from(if is_any_hopeless { 2 } else { 0 })
}
