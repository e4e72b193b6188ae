//! Printing what the cluster holds.

use crate::support::{
    control_plane::{ADMIN, ControlPlane},
    rig::{frameworks, mappings},
    steward,
};

pub fn step(title: &str) {
    println!("\n== {title}");
}

pub fn line(label: &str, text: impl std::fmt::Display) {
    println!("  {label:<12}{text}");
}

pub async fn decision(plane: &ControlPlane, subject: &str, awaited: &str) {
    let message = plane.wait_for_decision(subject, awaited).await;
    line("decision", format!("{subject} is {awaited}: {message}"));
}

pub async fn ready(plane: &ControlPlane, awaited: &str) {
    let message = plane.wait_for_condition("Ready", awaited).await;
    line("condition", format!("Ready is {awaited}: {message}"));
}

pub async fn kueue(plane: &ControlPlane) {
    let kueue = plane.kueue().await;
    line("generation", &kueue["metadata"]["generation"]);
    line("frameworks", Vec::from_iter(frameworks(&kueue)).join(", "));
    for mapping in mappings(&kueue) {
        line("mapping", mapping.replace('=', " for ").replace(':', ", by the counter "));
    }
}

/// Runs a subcommand as the administrator, and prints its output.
pub fn command(plane: &ControlPlane, line: &str) {
    let kubeconfig = plane.kubeconfig(ADMIN);
    let flags = ["--kubeconfig", kubeconfig.to_str().unwrap()];
    let outcome = steward::run(line.split(' ').chain(flags), "");
    assert_eq!(outcome.code, Some(0), "{outcome:?}");
    println!("  $ queue-steward {line}");
    outcome.stdout.lines().for_each(|line| println!("  {line}"));
}
