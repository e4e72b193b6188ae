//! `queue-steward plan`: what the operator would do.

use std::{path::PathBuf, process::ExitCode};

use clap::{Args, ValueEnum};
use k8s_openapi::jiff::Timestamp;

use super::{Connection, Failure, print};
use crate::{
    api::{
        names::{KUEUE_OPERATOR, PLAIN_KUEUE, STACK_NAME},
        status::{Decision, Truth},
    },
    client::files::{self, Document},
    cluster::{
        Assumptions, Cluster, facts::PACKAGES, live, offline::Snapshot, overlay::Overlay,
        source::Source,
    },
    k8s::release::Release,
    plan::{KueueConfig, Plan, plan, render},
    store::{AnyTable, Health},
};

const RECOMMENDED: &str = include_str!("../../deploy/samples/gpu-cluster.yaml");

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
    /// Plan for the recommended stack, in the place of any other [default where queue-steward is not installed]
    #[arg(long)]
    recommended: bool,
    /// text is a diff with reasons; yaml is the objects, for `kubectl apply --server-side --field-manager=queue-steward`; kueue-config is the file for a Kueue without kueue-operator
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
    /// Preview an install or upgrade: kueue-operator=1.4.0, kueue=0.19.0, jobset-operator=1.0.0, kubernetes=1.34
    #[arg(long, value_parser = assumption, value_delimiter = ',', value_name = "NAME=VERSION")]
    assume: Vec<(String, Release)>,
    /// Preview the guarantees of this moment, such as 2027-03-01T00:00:00Z [default: now]
    #[arg(long, value_name = "TIME")]
    at: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Output {
    Text,
    Yaml,
    Json,
    KueueConfig,
}

struct Planned {
    plan: Plan,
    /// The decisions in the stack's status.
    stored: Vec<Decision>,
    /// The first thing that could not be read.
    unread: Option<String>,
    is_of_recommended: bool,
}

impl PlanCommand {
    pub async fn execute(self, connection: &Connection) -> Result<ExitCode, Failure> {
        let Planned { mut plan, stored, unread, is_of_recommended } =
            if self.live || self.files.is_empty() {
                self.live(connection).await?
            } else {
                self.offline()?
            };
        if is_of_recommended {
            let note = "This is the plan for the recommended stack. Nothing has been written.";
            plan.notes.insert(note.to_owned());
            if self.output == Output::Text {
                print(&format!("{RECOMMENDED}\n"))?;
            }
        }
        if let Some(at) = self.at {
            plan.notes.insert(format!(
                "This is the plan for {at}, with the hardware and the running work of now."
            ));
        }
        let mut changes = plan.changes().next().is_some();
        match self.output {
            Output::Text => print(&render::text_against(&plan, &stored, self.verbose)?)?,
            Output::Json => print(&render::json_against(&plan, &stored)?)?,
            Output::Yaml => {
                print(&render::yaml(&plan)?)?;
                eprint!("{}", render::remarks_on_yaml(&plan));
            }
            Output::KueueConfig => {
                let config = kueue_config(&plan)?;
                print(&config.text)?;
                eprint!("{}", render::remarks_on_kueue_config(&plan, config));
                changes = config.changed;
            }
        }
        match unread {
            // "Nothing would change" would be a guess.
            Some(failure) => Err(format!("the plan is incomplete: {failure}").into()),
            None if self.require_ready && !plan.unmet.is_empty() => {
                plan.unmet.iter().for_each(|cause| eprintln!("Not in force: {cause}"));
                Ok(ExitCode::from(NOT_READY))
            }
            None if self.check && changes => Ok(ExitCode::from(WOULD_CHANGE)),
            None => Ok(ExitCode::SUCCESS),
        }
    }

    fn assume(&self, assumed: &mut Assumptions) {
        assumed.time = Some(self.at.unwrap_or_else(Timestamp::now));
        assumed.operators = self.assume.iter().cloned().collect();
        assumed.kubernetes = assumed.operators.remove("kubernetes");
    }

    fn offline(&self) -> Result<Planned, Failure> {
        let mut snapshot = Snapshot::read(&self.files)?;
        if self.recommended {
            read_recommended(&mut |stack| snapshot.add(stack))?;
        }
        self.assume(&mut snapshot.cluster.assumed);
        let missing = format!(
            "the input has no DataScienceStack named {STACK_NAME}; add one with another -f, or pass --recommended"
        );
        let plan = crate::plan::offline(&mut snapshot).ok_or(missing)?;
        let stored = snapshot.cluster.stack().map(|stack| stack.status.decisions.clone());
        let stored = stored.unwrap_or_default();
        Ok(Planned { plan, stored, unread: None, is_of_recommended: self.recommended })
    }

    async fn live(&self, connection: &Connection) -> Result<Planned, Failure> {
        let mut overlay = Overlay::read(&self.files)?;
        let client = connection.client().await?;
        let mut is_of_recommended = self.recommended;
        let mut cluster = loop {
            if is_of_recommended {
                read_recommended(&mut |stack| overlay.add(stack))?;
            }
            let cluster = live::read(&client, &overlay).await;
            if is_of_recommended || !self.falls_back_to_recommended(&cluster) {
                break cluster;
            }
            is_of_recommended = true;
        };
        self.assume(&mut cluster.assumed);
        let describe =
            |(source, cause): (Source, String)| format!("cannot read {}: {cause}", source.label());
        let unread = |cluster: &Cluster| cluster.failures().next().map(describe);
        let Some(stack) = cluster.stack().cloned() else {
            let missing = format!(
                "the cluster has no DataScienceStack named {STACK_NAME}; create one, pass one with --live -f, or pass --recommended"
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
                    let stored = stack.status.decisions;
                    return Ok(Planned { plan, stored, unread, is_of_recommended });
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

    /// A script that applies the objects, or gates on them, has the wrong cluster if ours is not installed.
    fn falls_back_to_recommended(&self, cluster: &Cluster) -> bool {
        let is_installed = *cluster.stacks.health() != Health::Absent;
        let is_acted_on = self.output == Output::Yaml || self.require_ready;
        cluster.stack().is_none() && !is_installed && !is_acted_on
    }
}

fn read_recommended(
    visit: &mut dyn FnMut(&Document<'_>) -> Result<(), files::Error>,
) -> Result<(), files::Error> {
    files::read_text("the recommended stack", RECOMMENDED, visit)
}

fn kueue_config(plan: &Plan) -> Result<&KueueConfig, String> {
    let unready =
        plan.conditions.iter().find(|it| it.r#type == "Ready" && it.status != Truth::True);
    let has_operator = plan.operators.iter().any(|operator| operator.name == KUEUE_OPERATOR);
    let cause = match (&plan.kueue_config, unready) {
        (Some(Ok(config)), _) => return Ok(config),
        (Some(Err(cause)), _) => cause,
        (None, _) if has_operator => {
            "kueue-operator makes it from the Kueue resource, which -o yaml prints"
        }
        (None, Some(condition)) => &condition.message,
        (None, None) => "the stack's managementState is Removed",
    };
    Err(format!("Kueue's configuration cannot be printed: {cause}"))
}

fn assumption(text: &str) -> Result<(String, Release), String> {
    let (name, version) = text.split_once('=').ok_or("write it like kueue-operator=1.4.0")?;
    if name != "kubernetes" && name != PLAIN_KUEUE && !PACKAGES.contains(&name) {
        return Err(format!(
            "only kubernetes, {PLAIN_KUEUE}, {} can be assumed",
            PACKAGES.join(", ")
        ));
    }
    let release = Release::parse(version).or_else(|| Release::parse(&format!("{version}.0")));
    Ok((
        name.to_owned(),
        release.ok_or_else(|| format!("{version:?} is not a version such as 1.4.0"))?,
    ))
}
