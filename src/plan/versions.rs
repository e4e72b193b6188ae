//! Which operators are installed, and at which version.

use std::collections::BTreeMap;

use crate::{
    api::{
        names::{JOBSET_OPERATOR, JOBSET_PACKAGE},
        status::OperatorStatus,
    },
    cluster::{Cluster, facts::PACKAGES},
    k8s::{meta::Key, release::Release},
};

#[derive(Clone, Debug)]
pub struct Installed {
    /// The version that counts. Nothing if it does not parse.
    pub version: Option<Release>,
    /// The highest of all its CSVs: in an upgrade, that one may be running already.
    pub highest: Option<Release>,
    pub csv: Key,
}

#[derive(Debug)]
pub struct Operators(BTreeMap<&'static str, Installed>);

impl Operators {
    pub fn discover(cluster: &Cluster) -> Self {
        let found = PACKAGES
            .into_iter()
            .filter_map(|package| Some((package, installed(cluster, package)?)));
        Self(found.collect())
    }

    pub fn get(&self, package: &str) -> Option<&Installed> {
        self.0.get(package)
    }

    pub fn statuses(&self) -> Vec<OperatorStatus> {
        let status = |name: &str| {
            let Installed { version, csv, .. } = self.get(name)?;
            let version = version.map_or("unknown".to_owned(), |version| version.to_string());
            Some(OperatorStatus {
                name: name.to_owned(),
                version,
                namespace: csv.namespace.clone(),
            })
        };
        PACKAGES.into_iter().filter_map(status).collect()
    }
}

/// The OLM package that installs the operator whose CSVs have this name.
pub fn package_of(operator: &str) -> &str {
    if operator == JOBSET_OPERATOR { JOBSET_PACKAGE } else { operator }
}

fn installed(cluster: &Cluster, package: &str) -> Option<Installed> {
    let mut verified = Vec::new();
    let mut versions = Vec::new();
    for (key, csv) in cluster.csvs.iter().filter(|(_, csv)| !csv.fact.copied) {
        let Some(version) = version_in(&key.name, package) else { continue };
        versions.push(version);
        let condition = cluster.operator_conditions.get(key);
        if condition.and_then(|condition| condition.fact.controller.as_ref()).is_some_and(|owner| {
            owner.kind == "ClusterServiceVersion"
                && owner.name == key.name
                && *owner.uid == *csv.revision.uid
        }) {
            verified.push((!csv.fact.succeeded, version, key));
        }
    }
    // One that has succeeded, else the lowest. A version that does not parse may be the lowest.
    let counting = verified.into_iter().min();
    if let Some(&version) = cluster.assumed.operators.get(package) {
        let csv = counting.map(|(_, _, key)| key.clone()).unwrap_or_default();
        return Some(Installed { version: Some(version), highest: Some(version), csv });
    }
    let (_, version, key) = counting?;
    let highest =
        versions.into_iter().collect::<Option<Vec<_>>>().and_then(|all| all.into_iter().max());
    Some(Installed { version, highest, csv: key.clone() })
}

/// Nothing if the CSV is another package's; `Some(None)` if its version does not parse.
fn version_in(csv_name: &str, package: &str) -> Option<Option<Release>> {
    let rest = csv_name.strip_prefix(package)?.strip_prefix('.')?;
    let version = Release::parse(rest);
    // A package's name may have dots in it: `kueue-operator.extra.v1.2.0`.
    let numbered = rest.trim_start_matches('v').starts_with(|c: char| c.is_ascii_digit());
    let longer_package = !numbered
        && rest.match_indices('.').any(|(at, _)| Release::parse(&rest[at + 1..]).is_some());
    (!longer_package).then_some(version)
}
