//! The release build on a real API server, for the figures in `docs/performance.md`.

#[allow(dead_code)]
#[path = "../../tests/support/mod.rs"]
mod support;

mod commands;
mod fleet;
mod footprint;
mod pools;
mod queues;
mod results;
mod scaling;
mod site;
mod teams;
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
    Pools,
    Teams,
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

async fn run(options: Options, results: &mut Results) {
    assert!(support::control_plane::has_dra(), "the devices need Kubernetes 1.34");
    let wanted = |measure| options.measure.is_empty() || options.measure.contains(&measure);
    let mut sites = Vec::new();
    for &size in Size::value_variants() {
        if !options.size.is_empty() && !options.size.contains(&size) {
            continue;
        }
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
        sites.push(site);
    }
    let of_size = |size| sites.iter().find(|site| site.size == size);
    let compared = of_size(Size::Usual).zip(of_size(Size::Large));
    if let Some((usual, large)) = compared {
        if wanted(Measure::Plan) {
            commands::plan("plan -f, against usual", [usual, large], results).await;
        }
        if wanted(Measure::Explain) {
            commands::explain([usual, large], results).await;
        }
    }
    // These change the stack, so they come last. Each takes minutes at any size.
    let largest = sites.last().expect("a size");
    if wanted(Measure::Pools) {
        pools::measure(largest, results).await;
        if let Some((usual, large)) = compared {
            pools::prepare(usual).await;
            usual.start_with(pools::every_option()).await.process.terminate().await;
            commands::plan("Pools: plan -f, against usual", [usual, large], results).await;
        }
    }
    if wanted(Measure::Teams) {
        teams::measure(largest, results).await;
    }
}
