//! `queue-steward explain`.

use std::process::ExitCode;

use kube::core::Selector;

use super::{
    Connection, Failure, print, review,
    view::{Meter, Output, Scope, page, viewer},
};
use crate::{
    api::review::{Question, Subject},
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
            let read = live::read_to_explain(
                &client,
                namespace.as_deref(),
                target.as_ref(),
                &meter.progress,
            )
            .await;
            drop(meter);
            if let Some(namespace) = namespace.as_deref().filter(|_| live::lacks_rights(&read)) {
                let selector = selector.as_ref().map(Selector::to_string);
                let subject = Subject {
                    kind: target.as_ref().map(Target::kind),
                    name: target.as_ref().map(|target| target.name.clone()),
                    selector,
                };
                if review::ask(
                    &client,
                    connection,
                    namespace,
                    Question::Explain(subject),
                    output.format(),
                )
                .await?
                .is_some()
                {
                    return Ok(ExitCode::SUCCESS);
                }
            }
            read?
        } else {
            meter.read_files(&files, namespace.as_deref())?
        };
        let namespace = namespace.as_deref();
        let (explainer, viewer) = (Explainer::new(&snapshot), viewer(&connection.context));
        let explanations = match &target {
            Some(target) => vec![explainer.explain(target, namespace)?],
            None => {
                namespace.map_or(Ok(()), |name| explainer.require_namespace(name))?;
                explainer.survey(namespace, &selector.clone().unwrap_or_default())
            }
        };
        let asked = (target.as_ref(), selector.as_ref(), namespace);
        print(&match output {
            Output::Json => {
                terminal::json(&present::explain::json(&explainer, viewer, &explanations))?
            }
            Output::Text => {
                present::explain::text(&explainer, viewer, asked, &explanations, page())
            }
        })?;
        Ok(ExitCode::SUCCESS)
    }
}
