//! The command line: one file a subcommand.

mod check;
mod completions;
mod crds;
mod explain;
mod explainer;
mod plan;
mod report;
mod review;
mod run;
mod service;
mod usage;
mod view;

use std::{
    env,
    io::{self, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::{
    client::requests::{self, ConnectError},
    text::{printable, with_causes},
};

/// Whatever stopped a command. It is printed, and the exit code is 1.
pub type Failure = Box<dyn std::error::Error>;

/// Keeps Kueue in step with the cluster, and explains why a workload waits
#[derive(Debug, Parser)]
#[command(name = "queue-steward", version)]
struct Cli {
    #[command(flatten)]
    connection: Connection,
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Run the operator
    Run(run::Run),
    /// Run the explainer, which tells whoever waits why, and records who held what
    Explainer(explainer::ExplainerCommand),
    /// Show what the operator would do, and why. Writes nothing
    Plan(plan::PlanCommand),
    /// Say why a workload is not running, and how to fix it
    Explain(explain::Explain),
    /// Say whether manifests would start, wait or never run. Submits nothing
    Check(check::Check),
    /// Show who has which quota and hardware, what is idle, and who waits
    Usage(usage::UsageCommand),
    /// Show how many hours each team held, how long it waited, and what lay idle
    Report(report::ReportCommand),
    /// Print the DataScienceStack CRD
    Crds,
    /// Print a shell's completion script
    Completions(completions::Completions),
}

#[derive(Clone, Debug, Args)]
pub struct Connection {
    /// The kubeconfig to use [default: $KUBECONFIG, ~/.kube/config, then the service account]
    #[arg(long, global = true, value_name = "FILE", help_heading = "Cluster")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use
    #[arg(long, global = true, value_name = "NAME", help_heading = "Cluster")]
    context: Option<String>,
}

impl Connection {
    pub async fn client(&self) -> Result<kube::Client, ConnectError> {
        requests::connect(self.kubeconfig.as_deref(), self.context.as_deref()).await
    }
}

/// The name of the file or link that we were started through.
fn invoked_as() -> Option<String> {
    Some(Path::new(&env::args_os().next()?).file_name()?.to_str()?.to_owned())
}

/// The command line, with usage that reads as the user would type it.
fn definition() -> clap::Command {
    match invoked_as().as_deref() {
        Some("kubectl-steward") => {
            Cli::command().name("kubectl-steward").bin_name("kubectl steward")
        }
        _ => Cli::command(),
    }
}

pub fn main() -> ExitCode {
    if invoked_as().as_deref() == Some("kubectl_complete-steward") {
        let words: Vec<_> = env::args_os().skip(1).map(|word| word.display().to_string()).collect();
        let printed = print(&completions::for_kubectl(definition(), &words));
        return ExitCode::from(u8::from(printed.is_err()));
    }
    let cli = match definition().try_get_matches().and_then(|given| Cli::from_arg_matches(&given)) {
        Ok(cli) => cli,
        Err(error) => {
            let _ = error.print();
            // clap's own code for bad usage is 2, which here means `plan --check` found a change.
            return ExitCode::from(u8::from(error.use_stderr()));
        }
    };
    execute(cli).unwrap_or_else(|error| {
        eprintln!("error: {}", printable(&with_causes(error.as_ref())));
        ExitCode::FAILURE
    })
}

fn execute(Cli { connection, command }: Cli) -> Result<ExitCode, Failure> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        match command {
            Command::Run(command) => command.execute(&connection).await,
            Command::Explainer(command) => command.execute(&connection).await,
            Command::Plan(command) => command.execute(&connection).await,
            Command::Explain(command) => command.execute(&connection).await,
            Command::Check(command) => command.execute(&connection).await,
            Command::Usage(command) => command.execute(&connection).await,
            Command::Report(command) => command.execute(&connection).await,
            Command::Crds => crds::execute(),
            Command::Completions(command) => command.execute(definition()),
        }
    })
}

/// Prints a result. A reader that has gone, such as `head`, is no failure.
pub fn print(text: &str) -> io::Result<()> {
    match io::stdout().lock().write_all(text.as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}
