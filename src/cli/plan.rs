//! `queue-steward plan`: what the operator would do.

use std::{path::PathBuf, process::ExitCode};

use clap::{Args, ValueEnum};

use super::{Connection, Failure, print};
use crate::{
    api::names::STACK_NAME,
    cluster::{Assumptions, Cluster, facts::PACKAGES, live, offline::Snapshot, source::Source},
    k8s::release::Release,
    plan::{Plan, plan, render},
};

const WOULD_CHANGE: u8 = 2;

#[derive(Debug, Args)]
pub struct PlanCommand {
    /// Plan offline, from `kubectl get -o yaml|json --show-managed-fields` output (1 GiB in all; 512 MiB a YAML document)
    #[arg(long = "filename", short, visible_alias = "file", value_name = "FILE|DIR|-")]
    files: Vec<PathBuf>,
    /// text is a diff with reasons; yaml is the objects, for `kubectl apply --server-side --field-manager=queue-steward`
    #[arg(long, short, value_enum, default_value_t = Output::Text)]
    output: Output,
    /// Exit 2 if anything would change
    #[arg(long)]
    check: bool,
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

impl PlanCommand {
    pub async fn execute(self, connection: &Connection) -> Result<ExitCode, Failure> {
        let (plan, unread) = if self.files.is_empty() {
            self.live(connection).await?
        } else {
            (self.offline()?, None)
        };
        match self.output {
            Output::Text => print(&render::text(&plan)?)?,
            Output::Json => print(&render::json(&plan)?)?,
            Output::Yaml => {
                print(&render::yaml(&plan)?)?;
                eprint!("{}", render::remarks_on_yaml(&plan));
            }
        }
        match unread {
            // "Nothing would change" would be a guess.
            Some(failure) => Err(format!("the plan is incomplete: {failure}").into()),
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

    fn offline(&self) -> Result<Plan, Failure> {
        let mut snapshot = Snapshot::read(&self.files)?;
        self.assume(&mut snapshot.cluster.assumed);
        let missing = format!(
            "the input has no DataScienceStack named {STACK_NAME}; add one with another -f"
        );
        crate::plan::offline(&mut snapshot).ok_or_else(|| missing.into())
    }

    /// With the first thing that could not be read, if any.
    async fn live(&self, connection: &Connection) -> Result<(Plan, Option<String>), Failure> {
        let client = connection.client().await?;
        let mut cluster = live::read(&client).await;
        self.assume(&mut cluster.assumed);
        let describe =
            |(source, cause): (Source, String)| format!("cannot read {}: {cause}", source.label());
        let unread = |cluster: &Cluster| cluster.failures().next().map(describe);
        let Some(stack) = cluster.stack().cloned() else {
            let missing = format!(
                "the cluster has no DataScienceStack named {STACK_NAME}; create one, or plan from files with -f"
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
                    return Ok((plan, unread));
                }
                open => live::answer(&client, &mut cluster, open).await,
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
