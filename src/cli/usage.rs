//! `queue-steward usage`.

use std::{process::ExitCode, time::SystemTime};

use super::{
    Connection, Failure, print, review,
    view::{Meter, Scope, page, viewer},
};
use crate::{
    api::review::{Format, Question},
    explain::{Explainer, live, present, usage::Usage},
};

#[derive(Debug, clap::Args)]
#[command(mut_arg("namespace", |it| it.help("Only this namespace's queues [default: all, or else the context's]")))]
pub struct UsageCommand {
    #[command(flatten)]
    scope: Scope,
    #[arg(short, long, value_enum, default_value_t = Output::Text)]
    output: Output,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Output {
    Text,
    Json,
    Csv,
}

impl Output {
    fn format(self) -> Option<Format> {
        match self {
            Self::Text => Some(Format::Text),
            Self::Json => None,
            Self::Csv => Some(Format::Csv),
        }
    }
}

impl UsageCommand {
    pub async fn execute(self, connection: &Connection) -> Result<ExitCode, Failure> {
        let Self { scope: Scope { mut namespace, all_namespaces, files }, output } = self;
        let meter = Meter::start();
        let snapshot = if files.is_empty() {
            let client = connection.client().await?;
            let mut read = live::read_usage(&client, namespace.as_deref(), &meter.progress).await;
            if read.as_ref().is_err_and(live::Error::is_forbidden)
                && namespace.is_none()
                && !all_namespaces
            {
                let own = namespace.insert(client.default_namespace().to_owned());
                read = live::read_usage(&client, Some(own), &meter.progress).await;
            }
            drop(meter);
            if let Some(namespace) = namespace.as_deref().filter(|_| live::lacks_rights(&read))
                && review::ask(&client, connection, namespace, Question::Usage {}, output.format())
                    .await?
                    .is_some()
            {
                return Ok(ExitCode::SUCCESS);
            }
            read?
        } else {
            meter.read_files(&files, namespace.as_deref())?
        };
        let (explainer, viewer) = (Explainer::new(&snapshot), viewer(&connection.context));
        namespace.as_deref().map_or(Ok(()), |name| explainer.require_namespace(name))?;
        let usage = Usage::of(&explainer, namespace.as_deref(), SystemTime::now());
        let worded = present::usage_json::json(&snapshot.sight, viewer, &usage);
        print(&match output {
            Output::Text => present::usage::text(&snapshot, viewer, &worded, page()),
            Output::Json => crate::terminal::json(&worded)?,
            Output::Csv => present::csv::usage(&usage)?,
        })?;
        Ok(ExitCode::SUCCESS)
    }
}
