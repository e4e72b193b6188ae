//! What is shipped: the base, the bundle, the chart, their permissions, and the binary outside the checkout.

use std::{fs, path::PathBuf, sync::OnceLock};

use serde_json::Value;

use crate::support::{
    control_plane::{program, repository},
    crds::read_objects,
    rig::{items, text},
};

#[path = "../../../examples/manifests/chart.rs"]
mod chart;
#[path = "../../../examples/manifests/generate.rs"]
mod generate;
#[path = "../../../examples/manifests/olm.rs"]
mod olm;

pub mod alerts;
mod bundle;
mod cli;
mod helm;
mod install;
mod permissions;

fn built(directory: &str) -> Vec<Value> {
    generate::kustomize(&program("kubectl"), &repository().join(directory)).unwrap()
}

fn whole_base() -> &'static [Value] {
    static BASE: OnceLock<Vec<Value>> = OnceLock::new();
    BASE.get_or_init(|| built("deploy/base"))
}

/// The operator's objects, and the explainer's.
fn programs() -> &'static [Vec<Value>; 2] {
    static PROGRAMS: OnceLock<[Vec<Value>; 2]> = OnceLock::new();
    PROGRAMS.get_or_init(|| olm::programs(whole_base()))
}

/// The operator's part of it.
fn base() -> &'static [Value] {
    &programs()[0]
}

fn files_in(directory: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(repository().join(directory)).unwrap();
    let files: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    assert!(!files.is_empty(), "{directory} is empty");
    files
}

fn bundle() -> Vec<Value> {
    read_objects(&repository().join(generate::MANIFESTS))
}

fn csv() -> Value {
    only(&bundle(), "ClusterServiceVersion").clone()
}

fn only<'a>(objects: &'a [Value], kind: &str) -> &'a Value {
    olm::only(objects, kind).unwrap()
}

fn texts(list: &Value) -> Vec<String> {
    items(list).iter().map(text).collect()
}

fn page(name: &str) -> String {
    fs::read_to_string(repository().join("docs/reference").join(name)).unwrap()
}
