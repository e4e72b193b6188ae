//! What `explain`, `usage` and `check` share: their flags, colour, and progress.

use std::{
    io::{self, IsTerminal},
    path::PathBuf,
    sync::{
        Arc,
        mpsc::{self, RecvTimeoutError, Sender},
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use crate::{
    client::files,
    explain::{Snapshot, progress::Progress},
    k8s::names::is_dns_label,
};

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

pub fn namespace(text: &str) -> Result<String, &'static str> {
    is_dns_label(text).then(|| text.to_owned()).ok_or("not a valid namespace name")
}

pub fn has_colour() -> bool {
    io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

/// Counts the objects read on a terminal, once reading has taken a second. Dropping it clears that.
pub struct Meter {
    pub progress: Arc<Progress>,
    shown: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Meter {
    pub fn start() -> Self {
        let progress = Arc::new(Progress::default());
        let shown = io::stderr().is_terminal().then(|| {
            let ((stop, stopped), progress) = (mpsc::channel(), progress.clone());
            let thread = thread::spawn(move || {
                let goes_on = |millis| {
                    stopped.recv_timeout(Duration::from_millis(millis))
                        == Err(RecvTimeoutError::Timeout)
                };
                if goes_on(900) {
                    while goes_on(100) {
                        eprint!("\rReading: {} objects", progress.objects());
                    }
                    eprint!("\r{:40}\r", "");
                }
            });
            (stop, thread)
        });
        Self { progress, shown }
    }

    /// As with kubectl, a manifest without a namespace is in `namespace`, or else in `default`.
    pub fn read_files(
        &self,
        inputs: &[PathBuf],
        namespace: Option<&str>,
    ) -> Result<Snapshot, files::Error> {
        Snapshot::from_files_counting(inputs, namespace.unwrap_or("default"), &self.progress)
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.shown.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}
