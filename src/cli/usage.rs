//! `queue-steward usage`.

use std::{process::ExitCode, time::SystemTime};

use super::{
    Connection, Failure, print,
    view::{Meter, Scope, has_colour},
};
use crate::explain::{
    Explainer, live,
    usage::{Usage, csv, text},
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

impl UsageCommand {
    pub async fn execute(self, connection: &Connection) -> Result<ExitCode, Failure> {
        let Self { scope: Scope { mut namespace, all_namespaces, files }, output } = self;
        let meter = Meter::start();
        let snapshot = if files.is_empty() {
            let client = connection.client().await?;
            match live::read_usage(&client, namespace.as_deref(), &meter.progress).await {
                Err(error) if error.is_forbidden() && namespace.is_none() && !all_namespaces => {
                    let own = namespace.insert(client.default_namespace().to_owned());
                    live::read_usage(&client, Some(own), &meter.progress).await?
                }
                read => read?,
            }
        } else {
            meter.read_files(&files, namespace.as_deref())?
        };
        drop(meter);
        let explainer = Explainer::new(&snapshot, connection.context.clone());
        namespace.as_deref().map_or(Ok(()), |name| explainer.require_namespace(name))?;
        let usage = Usage::of(&explainer, namespace.as_deref(), SystemTime::now());
        print(&match output {
            Output::Text => text::of(&explainer, &usage, has_colour()),
            Output::Json => crate::terminal::json(&usage)?,
            Output::Csv => csv::of(&usage),
        })?;
        Ok(ExitCode::SUCCESS)
    }
}
