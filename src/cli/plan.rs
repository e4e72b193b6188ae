//! `queue-steward plan`: what the operator would do.

use std::{path::PathBuf, process::ExitCode};

use clap::{Args, ValueEnum};

use super::{Connection, Failure, print};
use crate::{
    api::{names::STACK_NAME, status::Decision},
    cluster::{
        Assumptions, Cluster, facts::PACKAGES, live, offline::Snapshot, overlay::Overlay,
        source::Source,
    },
    k8s::release::Release,
    plan::{Plan, plan, render},
};

const WOULD_CHANGE: u8 = 2;
const NOT_READY: u8 = 3;

#[derive(Debug, Args)]
pub struct PlanCommand {
    /// Plan offline, from `kubectl get -o yaml|json --show-managed-fields` output (1 GiB in all; 512 MiB a YAML document)
    #[arg(long = "filename", short, visible_alias = "file", value_name = "FILE|DIR|-")]
    files: Vec<PathBuf>,
    /// Read the cluster, with the objects of -f in the place of its own
    #[arg(long)]
    live: bool,
    /// text is a diff with reasons; yaml is the objects, for `kubectl apply --server-side --field-manager=queue-steward`
    #[arg(long, short, value_enum, default_value_t = Output::Text)]
    output: Output,
    /// Exit 2 if anything would change
    #[arg(long)]
    check: bool,
    /// Exit 3 if something that was asked for would not be in force, even once Kueue has started
    #[arg(long)]
    require_ready: bool,
    /// List every decision and condition, even if nothing changes
    #[arg(long, short)]
    verbose: bool,
    /// Preview an install or upgrade: kueue-operator=1.4.0, jobset-operator=1.0.0, kubernetes=1.34
    #[arg(long, value_parser = assumption, value_delimiter = ',', value_name = "NAME=VERSION")]
    assume: Vec<(String, Release)>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Output {
    Text,
    Yaml,
    Json,
}

struct Planned {
    plan: Plan,
    /// The decisions in the stack's status.
    stored: Vec<Decision>,
    /// The first thing that could not be read.
    unread: Option<String>,
}

impl PlanCommand {
    pub async fn execute(self, connection: &Connection) -> Result<ExitCode, Failure> {
        let Planned { plan, stored, unread } = if self.live || self.files.is_empty() {
            self.live(connection).await?
        } else {
            self.offline()?
        };
        match self.output {
            Output::Text => print(&render::text_against(&plan, &stored, self.verbose)?)?,
            Output::Json => print(&render::json_against(&plan, &stored)?)?,
            Output::Yaml => {
                print(&render::yaml(&plan)?)?;
                eprint!("{}", render::remarks_on_yaml(&plan));
            }
        }
        match unread {
            // "Nothing would change" would be a guess.
            Some(failure) => Err(format!("the plan is incomplete: {failure}").into()),
            None if self.require_ready && !plan.unmet.is_empty() => {
                plan.unmet.iter().for_each(|cause| eprintln!("Not in force: {cause}"));
                Ok(ExitCode::from(NOT_READY))
            }
            None if self.check && plan.changes().next().is_some() => {
                Ok(ExitCode::from(WOULD_CHANGE))
            }
            None => Ok(ExitCode::SUCCESS),
        }
    }

    fn assume(&self, assumed: &mut Assumptions) {
        assumed.operators = self.assume.iter().cloned().collect();
        assumed.kubernetes = assumed.operators.remove("kubernetes");
    }

    fn offline(&self) -> Result<Planned, Failure> {
        let mut snapshot = Snapshot::read(&self.files)?;
        self.assume(&mut snapshot.cluster.assumed);
        let missing = format!(
            "the input has no DataScienceStack named {STACK_NAME}; add one with another -f"
        );
        let plan = crate::plan::offline(&mut snapshot).ok_or(missing)?;
        let stored = snapshot.cluster.stack().map(|stack| stack.status.decisions.clone());
        Ok(Planned { plan, stored: stored.unwrap_or_default(), unread: None })
    }

    async fn live(&self, connection: &Connection) -> Result<Planned, Failure> {
        let overlay = Overlay::read(&self.files)?;
        let client = connection.client().await?;
        let mut cluster = live::read_under(&client, &overlay).await;
        self.assume(&mut cluster.assumed);
        let describe =
            |(source, cause): (Source, String)| format!("cannot read {}: {cause}", source.label());
        let unread = |cluster: &Cluster| cluster.failures().next().map(describe);
        let Some(stack) = cluster.stack().cloned() else {
            let missing = format!(
                "the cluster has no DataScienceStack named {STACK_NAME}; create one, or pass one with --live -f"
            );
            return Err(cluster.failures().last().map_or(missing, describe).into());
        };
        loop {
            let plan = plan(&stack, &cluster);
            match plan.unanswered(&cluster) {
                open if open.is_empty() => {
                    let unread = unread(&cluster).or_else(|| {
                        plan.failed_look(&cluster).map(|cause| format!("a check failed: {cause}"))
                    });
                    return Ok(Planned { plan, stored: stack.status.decisions, unread });
                }
                open => live::answer(&client, &mut cluster, open).await,
            }
            if self.live {
                cluster
                    .answers
                    .iter_mut()
                    .for_each(|(asked, answer)| overlay.correct(asked, answer));
            }
        }
    }
}

fn assumption(text: &str) -> Result<(String, Release), String> {
    let (name, version) = text.split_once('=').ok_or("write it like kueue-operator=1.4.0")?;
    if name != "kubernetes" && !PACKAGES.contains(&name) {
        return Err(format!("only kubernetes, {} can be assumed", PACKAGES.join(", ")));
    }
    let release = Release::parse(version).or_else(|| Release::parse(&format!("{version}.0")));
    Ok((
        name.to_owned(),
        release.ok_or_else(|| format!("{version:?} is not a version such as 1.4.0"))?,
    ))
}
