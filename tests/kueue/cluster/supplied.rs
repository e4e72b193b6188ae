//! The Kueue that the caller supplies.

use std::path::PathBuf;

use queue_steward::k8s::release::Release;

/// Each Kueue `0.<minor>` that the suite can run, and the kueue-operator `1.<minor>` that ships it.
const RELEASES: [(u32, u32); 4] = [(14, 2), (16, 3), (18, 4), (19, 5)];

#[derive(Clone, Debug)]
pub struct Supplied {
    pub binary: PathBuf,
    /// Holds `crd/bases/` and `webhook/manifests.yaml`.
    pub manifests: PathBuf,
    /// The 19 of Kueue 0.19.
    pub minor: u32,
    /// The 5 of kueue-operator 1.5.
    pub operator_minor: u32,
    /// Its whole version, if it is to run without kueue-operator.
    pub plain: Option<Release>,
}

impl Supplied {
    pub fn from_environment() -> Self {
        let path = |name, meaning| {
            let path = PathBuf::from(variable(name, meaning));
            path.canonicalize().unwrap_or_else(|error| panic!("{name}={path:?}: {error}"))
        };
        let binary = path("QUEUE_STEWARD_KUEUE", "Kueue's manager binary");
        let manifests =
            path("QUEUE_STEWARD_KUEUE_MANIFESTS", "config/components of Kueue's source");
        let known = RELEASES.map(|(minor, _)| format!("0.{minor}"));
        let choice = format!("one of {}, or a whole version such as 0.15.6", known.join(", "));
        let release = variable("QUEUE_STEWARD_KUEUE_RELEASE", &choice);
        let plain = Release::parse(&release);
        assert!(
            plain.is_some() || known.contains(&release),
            "QUEUE_STEWARD_KUEUE_RELEASE is {release:?}, and must be {choice}"
        );
        let minor = release.split('.').nth(1).unwrap().parse().unwrap();
        let operator_minor = RELEASES
            .iter()
            .rfind(|(kueue, _)| *kueue <= minor)
            .map_or(1, |(_, operator)| *operator);
        Self { binary, manifests, minor, operator_minor, plain }
    }

    /// The version of Kueue's queue and configuration APIs.
    pub fn api(&self) -> &'static str {
        if self.minor < 15 { "v1beta1" } else { "v1beta2" }
    }
}

fn variable(name: &str, meaning: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| {
        panic!("This test runs real Kueue. Set {name} to {meaning}; see docs/development.md.")
    })
}
