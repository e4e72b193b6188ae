//! What `explain`, `usage` and `check` share: their flags, colour, and progress.

use std::{fmt::Write, io, path::PathBuf, sync::Arc, time::Duration};

use anstream::{AutoStream, ColorChoice};
use indicatif::{ProgressBar, ProgressState, ProgressStyle};

use crate::{
    api::review::Format,
    client::files,
    explain::{Snapshot, present::viewer::Viewer, progress::Progress},
    k8s::names::is_dns_label,
    terminal::Page,
};

const PROGRESS_DELAY: Duration = Duration::from_secs(1);
const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Debug, clap::Args)]
pub struct Scope {
    /// The namespace
    #[arg(short, long, value_parser = namespace)]
    pub namespace: Option<String>,
    /// Look in every namespace
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    pub all_namespaces: bool,
    /// Read `kubectl get -o yaml|json` output instead of a cluster; may be repeated
    #[arg(short, long = "filename", value_name = "FILE|DIR|-")]
    pub files: Vec<PathBuf>,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Output {
    Text,
    Json,
}

impl Output {
    pub fn format(self) -> Option<Format> {
        matches!(self, Self::Text).then_some(Format::Text)
    }
}

pub fn namespace(text: &str) -> Result<String, &'static str> {
    is_dns_label(text).then(|| text.to_owned()).ok_or("not a valid namespace name")
}

pub fn page() -> Page {
    Page::new(AutoStream::choice(&io::stdout()) != ColorChoice::Never)
}

/// Whoever runs a command may be told of all that they could read.
pub fn viewer(context: &Option<String>) -> Viewer<'_> {
    Viewer { confined_to: None, context: context.as_deref() }
}

/// Counts the objects read on a terminal, once reading has taken a second. Dropping it clears that.
pub struct Meter {
    pub progress: Arc<Progress>,
    _line: ProgressBar,
}

impl Meter {
    pub fn start() -> Self {
        let progress = Arc::new(Progress::default());
        let counted = progress.clone();
        let count = move |state: &ProgressState, line: &mut dyn Write| {
            if state.elapsed() >= PROGRESS_DELAY {
                let _ = write!(line, "Reading: {} objects", counted.objects());
            }
        };
        let style = ProgressStyle::with_template("{count}").expect("the template is valid");
        let line = ProgressBar::no_length().with_style(style.with_key("count", count));
        line.enable_steady_tick(PROGRESS_INTERVAL);
        Self { progress, _line: line }
    }

    /// As with kubectl, a manifest without a namespace is in `namespace`, or else in `default`.
    pub fn read_files(
        self,
        inputs: &[PathBuf],
        namespace: Option<&str>,
    ) -> Result<Snapshot, files::Error> {
        Snapshot::from_files(inputs, namespace.unwrap_or("default"), &self.progress)
    }
}
