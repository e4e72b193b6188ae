//! `queue-steward explain`.

use std::{
    io::{self, IsTerminal},
    path::PathBuf,
    process::ExitCode,
};

use clap::ValueEnum;

use super::{Connection, Failure, print};
use crate::{
    explain::{Explainer, Snapshot, Target, live, report},
    k8s::names::is_dns_label,
};

#[derive(Debug, clap::Args)]
pub struct Explain {
    /// What you made, such as job/train or notebook/research [default: everything that waits]
    #[arg(value_name = "KIND/NAME")]
    target: Option<Target>,
    /// The namespace [default: the context's; with --filename, all of them]
    #[arg(short, long, value_parser = namespace)]
    namespace: Option<String>,
    /// Look in every namespace
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,
    /// Read `kubectl get -o yaml|json` output instead of a cluster; may be repeated
    #[arg(short, long = "filename", value_name = "FILE|DIR|-")]
    files: Vec<PathBuf>,
    #[arg(short, long, value_enum, default_value_t = Output::Text)]
    output: Output,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Output {
    Text,
    Json,
}

fn namespace(text: &str) -> Result<String, &'static str> {
    is_dns_label(text).then(|| text.to_owned()).ok_or("not a valid namespace name")
}

impl Explain {
    pub async fn execute(self, connection: &Connection) -> Result<ExitCode, Failure> {
        let Self { target, mut namespace, all_namespaces, files, output } = self;
        let snapshot = if files.is_empty() {
            let client = connection.client().await?;
            if !all_namespaces {
                namespace.get_or_insert_with(|| client.default_namespace().to_owned());
            }
            live::read(&client, namespace.as_deref(), target.as_ref()).await?
        } else {
            Snapshot::from_files(&files, namespace.as_deref().unwrap_or("default"))?
        };
        let namespace = namespace.as_deref();
        let scene = Explainer::new(&snapshot, connection.context.clone());
        let explanations = match &target {
            Some(target) => vec![scene.explain(target, namespace)?],
            None => {
                namespace.map_or(Ok(()), |name| scene.require_namespace(name))?;
                scene.survey(namespace)
            }
        };
        let no_colour = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        let colour = io::stdout().is_terminal() && !no_colour;
        print(&match (output, &target, &explanations[..]) {
            (Output::Json, ..) => report::json(&scene, &explanations)?,
            (Output::Text, Some(_), [one]) => report::one(&scene, one, colour),
            (Output::Text, ..) => report::survey(&scene, &explanations, namespace, colour),
        })?;
        Ok(ExitCode::SUCCESS)
    }
}
