//! Which operators are installed, and at which version.

use std::collections::BTreeMap;

use crate::{
    api::{
        names::{JOBSET_OPERATOR, JOBSET_PACKAGE, KUEUE_OPERATOR, PLAIN_KUEUE},
        status::OperatorStatus,
    },
    cluster::{Cluster, facts::PACKAGES, plain_kueue::PlainKueue},
    k8s::{meta::Key, release::Release},
    kueue::deployment::State,
};

#[derive(Clone, Debug)]
pub struct Installed {
    /// The version that counts. Nothing if it does not parse.
    pub version: Option<Release>,
    /// The highest that may be running already, in an upgrade. Nothing if that could be any.
    pub highest: Option<Release>,
    /// Its CSV or its ClusterExtension, in the namespace where the operator runs.
    pub source: Key,
}

#[derive(Debug)]
pub struct Operators {
    installed: BTreeMap<&'static str, Installed>,
    plain: Option<PlainKueue>,
}

impl Operators {
    pub fn discover(cluster: &Cluster) -> Self {
        let found = PACKAGES
            .into_iter()
            .filter_map(|package| Some((package, installed(cluster, package)?)));
        let installed: BTreeMap<_, _> = found.collect();
        // A Kueue that runs stays in charge until it makes way for kueue-operator's.
        let plain = cluster.plain_kueue().filter(|plain| {
            !installed.contains_key(KUEUE_OPERATOR)
                || (cluster.kueue.only().is_none()
                    && plain.deployment.state != State::ScaledToZero
                    && !cluster.assumed.operators.contains_key(KUEUE_OPERATOR))
        });
        Self { installed, plain }
    }

    /// The Kueue that counts, unless that is kueue-operator's.
    pub fn plain(&self) -> Option<&PlainKueue> {
        self.plain.as_ref()
    }

    pub fn get(&self, package: &str) -> Option<&Installed> {
        self.installed.get(package)
    }

    pub fn statuses(&self) -> Vec<OperatorStatus> {
        let status = |name: &str, version: Option<Release>, source: &Key| OperatorStatus {
            name: name.to_owned(),
            version: version.map_or("unknown".to_owned(), |version| version.to_string()),
            namespace: source.namespace.clone(),
        };
        let plain =
            self.plain.iter().map(|plain| status(PLAIN_KUEUE, plain.build.version, &plain.key));
        let operators = PACKAGES.into_iter().filter_map(|name| {
            self.get(name).map(|installed| status(name, installed.version, &installed.source))
        });
        plain.chain(operators).collect()
    }
}

/// The OLM package that installs the operator whose CSVs have this name.
pub fn package_of(operator: &str) -> &str {
    if operator == JOBSET_OPERATOR { JOBSET_PACKAGE } else { operator }
}

/// Where classic OLM and OLM v1 both name an operator, either's pod may be the one at work. The lower
/// version then counts, so that nothing is added that one of them lacks, and the higher is `highest`,
/// so that nothing is removed that one of them has.
fn installed(cluster: &Cluster, operator: &str) -> Option<Installed> {
    let extensions = || {
        let all = cluster.cluster_extensions.iter().map(|(key, entry)| (key, &entry.fact));
        all.filter(|(_, extension)| extension.package == package_of(operator))
    };
    let by_extension = extensions().filter_map(|(key, extension)| {
        let version = Release::parse(extension.version.as_deref()?);
        let source = Key::new(&extension.namespace, &key.name);
        Some(Installed { version, highest: version, source })
    });
    let all: Vec<Installed> = by_csv(cluster, operator).into_iter().chain(by_extension).collect();
    let lowest = all.iter().min_by_key(|installed| installed.version).cloned();
    if let Some(&version) = cluster.assumed.operators.get(operator) {
        let source = lowest.map(|installed| installed.source).unwrap_or_default();
        return Some(Installed { version: Some(version), highest: Some(version), source });
    }
    let at_rest =
        extensions().all(|(_, extension)| extension.version.is_some() && !extension.in_transition);
    let highest: Option<Vec<Release>> = all.iter().map(|installed| installed.highest).collect();
    let highest = highest.filter(|_| at_rest).and_then(|all| all.into_iter().max());
    Some(Installed { highest, ..lowest? })
}

fn by_csv(cluster: &Cluster, package: &str) -> Option<Installed> {
    let mut verified = Vec::new();
    let mut versions = Vec::new();
    for (key, csv) in cluster.csvs.iter().filter(|(_, csv)| !csv.fact.copied) {
        let Some(version) = version_in(&key.name, package) else { continue };
        versions.push(version);
        let condition = cluster.operator_conditions.by_key(key);
        if condition.and_then(|condition| condition.fact.controller.as_ref()).is_some_and(|owner| {
            owner.kind == "ClusterServiceVersion"
                && owner.name == key.name
                && *owner.uid == *csv.revision.uid
        }) {
            verified.push((!csv.fact.succeeded, version, key));
        }
    }
    // One that has succeeded, else the lowest. A version that does not parse may be the lowest.
    let (_, version, key) = verified.into_iter().min()?;
    let highest =
        versions.into_iter().collect::<Option<Vec<_>>>().and_then(|all| all.into_iter().max());
    Some(Installed { version, highest, source: key.clone() })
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
