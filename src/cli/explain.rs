//! `queue-steward explain`.

use std::process::ExitCode;

use kube::core::Selector;

use super::{
    Connection, Failure, print,
    view::{Meter, Output, Scope, page, viewer},
};
use crate::{
    explain::{Explainer, Target, live, present},
    k8s::label_selector,
    terminal,
};

#[derive(Debug, clap::Args)]
#[command(mut_arg("namespace", |it| it.help("The namespace [default: the context's; with --filename, all of them]")))]
pub struct Explain {
    /// What you made, such as job/train or notebook/research [default: everything that waits]
    #[arg(value_name = "KIND/NAME")]
    target: Option<Target>,
    #[command(flatten)]
    scope: Scope,
    /// Only what has these labels, such as sweep=lr
    #[arg(short = 'l', long, value_parser = label_selector::parse, conflicts_with = "target")]
    selector: Option<Selector>,
    #[arg(short, long, value_enum, default_value_t = Output::Text)]
    output: Output,
}

impl Explain {
    pub async fn execute(self, connection: &Connection) -> Result<ExitCode, Failure> {
        let Self {
            target,
            scope: Scope { mut namespace, all_namespaces, files },
            selector,
            output,
        } = self;
        let meter = Meter::start();
        let snapshot = if files.is_empty() {
            let client = connection.client().await?;
            if !all_namespaces {
                namespace.get_or_insert_with(|| client.default_namespace().to_owned());
            }
            live::read_to_explain(&client, namespace.as_deref(), target.as_ref(), &meter.progress)
                .await?
        } else {
            meter.read_files(&files, namespace.as_deref())?
        };
        drop(meter);
        let namespace = namespace.as_deref();
        let (explainer, viewer) = (Explainer::new(&snapshot), viewer(&connection.context));
        let explanations = match &target {
            Some(target) => vec![explainer.explain(target, namespace)?],
            None => {
                namespace.map_or(Ok(()), |name| explainer.require_namespace(name))?;
                explainer.survey(namespace, &selector.clone().unwrap_or_default())
            }
        };
        print(&match (output, &target, &explanations[..], selector) {
            (Output::Json, ..) => {
                terminal::json(&present::explain::json(&explainer, viewer, &explanations))?
            }
            (Output::Text, Some(_), [one], _) => {
                present::explain::one(&explainer, viewer, one, page())
            }
            (Output::Text, _, [], Some(selector)) => {
                format!("Nothing that matches {selector} waits.\n")
            }
            (Output::Text, ..) => {
                present::explain::survey(&explainer, viewer, &explanations, namespace, page())
            }
        })?;
        Ok(ExitCode::SUCCESS)
    }
}
