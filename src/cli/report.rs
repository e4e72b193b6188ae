//! `queue-steward report`.

use std::{path::PathBuf, process::ExitCode};

use kube::Client;

use super::{
    Connection, Failure, print, review,
    view::{namespace, page},
};
use crate::{
    api::review::{By, Question, ReportQuestion, ReviewSpec},
    client::requests::CallError,
    history::{
        period::{self, Period},
        report::{self, Report, read, sums::Request},
    },
    terminal,
    text::printable,
};

#[derive(Debug, clap::Args)]
pub struct ReportCommand {
    /// One month, such as 2027-01 [default: this one, so far]
    #[arg(long, value_parser = Period::month, conflicts_with_all = ["from", "to"])]
    month: Option<Period>,
    /// The first day, such as 2027-01-15. A time is widened to its whole day, in UTC
    #[arg(long, value_name = "TIME")]
    from: Option<String>,
    /// The day after the last [default: now]
    #[arg(long, value_name = "TIME", requires = "from")]
    to: Option<String>,
    /// What the rows stand for. A team is a ClusterQueue
    #[arg(long, value_enum, default_value_t)]
    by: By,
    /// Only this namespace's work [default: all, or else the context's]
    #[arg(short, long, value_parser = namespace)]
    namespace: Option<String>,
    /// Read `kubectl get usagerecords -o json` output instead of a cluster; may be repeated
    #[arg(short, long = "filename", value_name = "FILE|DIR|-")]
    files: Vec<PathBuf>,
    #[arg(short, long, value_enum, default_value_t = Output::Text)]
    output: Output,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
enum Output {
    Text,
    Json,
    Csv,
    Html,
}

impl ReportCommand {
    pub async fn execute(self, connection: &Connection) -> Result<ExitCode, Failure> {
        let Self { month, from, to, by, namespace, files, output } = self;
        let period = month
            .map_or_else(|| Period::between(from.as_deref(), to.as_deref(), period::now()), Ok)?;
        let request = Request { period, by, namespace: namespace.map(|name| (name, None)) };
        let report = if files.is_empty() {
            live(&connection.client().await?, request).await?
        } else {
            read::from_files(&files, request)?
        };
        print(&match output {
            Output::Text => report::text(&report, page()),
            Output::Json => terminal::json(&report)?,
            Output::Csv => report::csv(&report)?,
            Output::Html => report::html(&report),
        })?;
        // The others say it themselves.
        if output == Output::Csv {
            report.remarks().iter().for_each(|remark| eprintln!("note: {}", printable(remark)));
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// Whoever may not read the records gets one namespace's rows from the explainer.
async fn live(client: &Client, request: Request) -> Result<Report, Failure> {
    let forbidden = match read::live(client, request.clone()).await {
        Err(read::Error::Unread(error)) if error.code() == Some(403) => read::Error::Unread(error),
        read => return Ok(read?),
    };
    let Request { period, by, namespace } = request;
    let namespace =
        namespace.map_or_else(|| client.default_namespace().to_owned(), |(name, _)| name);
    let [from, to] = [period.from, period.until].map(|time| Some(period::date(time).to_string()));
    let spec = ReviewSpec {
        question: Question::Report(ReportQuestion { from, to, by }),
        format: None,
        context: None,
    };
    match review::send(client, &namespace, &spec).await {
        Ok(review) if !review.answer.is_null() => Ok(serde_json::from_value(review.answer)?),
        Err(CallError::Refused(status)) if status.code == 400 => Err(status.message.into()),
        Err(error) => Err(format!(
            "{forbidden}. Nor does the explainer answer for namespace {namespace}: {error}"
        )
        .into()),
        Ok(_) => Err(forbidden.into()),
    }
}
