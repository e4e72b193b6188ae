//! The release build on a real API server, for the figures in `docs/reference/performance.md`.

#[allow(dead_code)]
#[path = "../../tests/support/mod.rs"]
mod support;

mod commands;
mod explainer;
mod fleet;
mod footprint;
mod history;
mod pools;
mod queues;
mod results;
mod scaling;
mod site;
mod teams;
mod waiting;
mod webhook;

use std::{process::ExitCode, time::Duration};

use clap::{Parser, ValueEnum};
use results::Results;
use site::{Site, Size};

const LONGEST_RUN: Duration = Duration::from_secs(60 * 60);

#[derive(Debug, Parser)]
#[command(bin_name = "cargo bench --")]
struct Options {
    /// Only these sizes. The commands are compared only if both usual and large are among them
    #[arg(long, value_enum, value_delimiter = ',')]
    size: Vec<Size>,
    /// Only these measures
    #[arg(long, value_enum, value_delimiter = ',')]
    measure: Vec<Measure>,
    /// `cargo bench` passes this, and `cargo test --benches` does not
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Measure {
    Memory,
    Quiet,
    Label,
    Cold,
    Webhook,
    Plan,
    Explain,
    Explainer,
    Pools,
    Teams,
    History,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    if !std::env::args().any(|argument| argument == "--bench") {
        return ExitCode::SUCCESS;
    }
    let mut results = Results::default();
    let finished = tokio::time::timeout(LONGEST_RUN, run(Options::parse(), &mut results)).await;
    print!("{results}");
    if finished.is_err() {
        eprintln!("stopped after {LONGEST_RUN:?}");
    }
    ExitCode::from(u8::from(finished.is_err()))
}

impl Options {
    fn wants(&self, measure: Measure) -> bool {
        self.measure.is_empty() || self.measure.contains(&measure)
    }

    fn sizes(&self) -> Vec<Size> {
        let all = Size::value_variants().iter().copied();
        all.filter(|size| self.size.is_empty() || self.size.contains(size)).collect()
    }
}

async fn run(options: Options, results: &mut Results) {
    assert!(support::control_plane::has_dra(), "the devices need Kubernetes 1.34");
    let is_apart =
        |measure: &Measure| matches!(measure, Measure::Pools | Measure::Teams | Measure::History);
    if options.measure.is_empty() || !options.measure.iter().all(is_apart) {
        with_default_settings(&options, results).await;
    }
    // Each builds a cluster of its own, so that it gives the same figures when it is run alone.
    let sizes = options.sizes();
    let largest = *sizes.last().expect("a size");
    if options.wants(Measure::Pools) {
        pools::measure(largest, sizes.ends_with(&[Size::Usual, Size::Large]), results).await;
    }
    if options.wants(Measure::Teams) {
        teams::measure(largest, results).await;
    }
    if options.wants(Measure::History) {
        history::measure(largest, results).await;
    }
}

async fn with_default_settings(options: &Options, results: &mut Results) {
    let wanted = |measure| options.wants(measure);
    let mut sites = Vec::new();
    for size in options.sizes() {
        let site = Site::build(size).await;
        let mut operator = site.start_operator().await;
        site.wait_for_queues(&operator, size.count()).await;
        operator.settled().await;
        // This also starts the webhooks' own watches, whose memory counts.
        if wanted(Measure::Webhook) || wanted(Measure::Memory) {
            webhook::measure(&site, &operator, results).await;
        }
        if wanted(Measure::Label) {
            queues::after_a_label(&site, &operator, results).await;
        }
        if wanted(Measure::Quiet) {
            footprint::when_quiet(&site, &operator, results).await;
        }
        if wanted(Measure::Memory) {
            footprint::memory(&site, &operator, results);
            footprint::beside_deployments(&site, &operator, results).await;
        }
        operator.process.terminate().await;
        if wanted(Measure::Quiet) {
            footprint::on_restart(&site, results).await;
        }
        if wanted(Measure::Cold) && size != Size::Small {
            queues::from_cold(&site, results).await;
        }
        if size != Size::Small || options.size == [Size::Small] {
            sites.push(site);
        }
    }
    if let [usual, large] = &sites[..]
        && wanted(Measure::Plan)
    {
        commands::plan("plan -f, against usual", [usual, large], results).await;
    }
    if wanted(Measure::Explain) || wanted(Measure::Explainer) {
        for site in &sites {
            waiting::fill(site).await;
        }
    }
    if wanted(Measure::Explainer) {
        explainer::measure(&sites, results).await;
    }
    if wanted(Measure::Explain) {
        waiting::measure(&sites, results).await;
    }
}
