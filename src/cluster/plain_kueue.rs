//! A Kueue that kueue-operator does not run: its Deployment and its configuration, put together.

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Expression, Selector, SelectorExt};

use super::facts::plain_kueue::{ConfigFile, KueueConfigMap, KueueDeployment};
use crate::{
    client::requests::Collection,
    k8s::{
        meta::{Key, Labels},
        names::{NAMESPACE_NAME_LABEL, is_dns_subdomain},
        release::Release,
    },
    kueue::{
        capabilities::{Availability, Build, Feature},
        config::KueueSpec,
        deployment::{ConfigSource, Deployment, SELECTOR, State},
        framework::Framework,
    },
    store::{AnyTable, FactTable},
};

#[derive(Clone, Debug, PartialEq)]
pub struct PlainKueue {
    pub key: Key,
    pub deployment: Deployment,
    pub build: Build,
    pub config: Result<Config, ConfigFault>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    pub file: Arc<ConfigFile>,
    /// What of the file is in force.
    pub spec: KueueSpec,
    /// The namespaces that Kueue manages.
    pub selector: Selector,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ConfigFault {
    Unreadable(Key),
    Missing(Key),
    Invalid(Key, String),
    /// It is at this path in the pod, and in no ConfigMap.
    Elsewhere(String),
}

/// Only Kueue's, so that no other Deployment is sent or kept.
pub fn deployments() -> Collection {
    Collection::new("apps/v1", "deployments").labelled(SELECTOR)
}

/// A list of one name takes only the right to list that name.
pub fn config_map(key: &Key) -> Collection {
    let all = Collection::new("v1", "configmaps").within(Some(&key.namespace));
    Collection { fields: Some(format!("metadata.name={}", key.name)), ..all }
}

/// Those that run or, if none does, those that are scaled to zero.
pub fn candidates(deployments: &FactTable<KueueDeployment>) -> Vec<(&Key, &Deployment)> {
    let lasting = deployments.iter().filter(|(_, entry)| !entry.terminating);
    let all = lasting.filter_map(|(key, entry)| Some((key, entry.fact.0.as_deref()?)));
    let (stopped, running): (Vec<_>, Vec<_>) =
        all.partition(|(_, deployment)| deployment.state == State::ScaledToZero);
    if running.is_empty() { stopped } else { running }
}

impl PlainKueue {
    /// Nothing unless there is exactly one.
    pub fn find(
        deployments: &FactTable<KueueDeployment>,
        config_maps: &FactTable<KueueConfigMap>,
    ) -> Option<Self> {
        let [(key, deployment)] = candidates(deployments)[..] else { return None };
        let file = match &deployment.config {
            ConfigSource::Defaults => Ok(Arc::default()),
            ConfigSource::Elsewhere(path) => Err(ConfigFault::Elsewhere(path.clone())),
            ConfigSource::ConfigMap { name, key: file } => {
                read(config_maps, Key::new(&key.namespace, name), file)
            }
        };
        let settings = file.as_ref().ok().map(|file| &file.settings);
        let is_v1beta2 = settings.is_some_and(|settings| settings.api_version.ends_with("v1beta2"));
        let build = Build {
            version: deployment.version,
            oldest: if is_v1beta2 { Feature::V1BETA2 } else { Feature::OLDEST_PLAIN }.since,
            gates: deployment
                .gates
                .clone()
                .or(settings.map(|settings| settings.feature_gates.clone())),
        };
        let config = file.map(|file| Config::of(file, &key.namespace, &build));
        Some(Self { key: key.clone(), deployment: deployment.clone(), build, config })
    }

    /// The same Deployment and file, after an upgrade or with a version that only the user knows.
    pub fn at(mut self, version: Release) -> Self {
        self.build.version = Some(version);
        self.config =
            self.config.map(|config| Config::of(config.file, &self.key.namespace, &self.build));
        self
    }

    /// Nothing if the name is none that a ConfigMap can have, and so unfit for a field selector.
    pub fn config_map(&self) -> Option<Key> {
        let ConfigSource::ConfigMap { name, .. } = &self.deployment.config else { return None };
        is_dns_subdomain(name).then(|| Key::new(&self.key.namespace, name))
    }

    pub fn spec(&self) -> Option<&KueueSpec> {
        self.config.as_ref().ok().map(|config| &config.spec)
    }

    /// `labels` is nothing where they are unknown. So is the result, if it depends on them.
    pub fn manages(&self, namespace: &str, labels: Option<Labels>) -> Option<bool> {
        let selector = &self.config.as_ref().ok()?.selector;
        let known = labels.is_some() || !self.selects_by_label();
        known.then(|| selects(selector, namespace, labels.unwrap_or_default()))
    }

    /// Whether a LocalQueue named `default` labels new jobs even outside its selector. Kueue's chart
    /// limits the webhooks to the selector, and its release manifests do not.
    pub fn defaults_in_any_namespace(&self) -> bool {
        let by_chart = self.deployment.helm.is_some() && self.build.has(Feature::V1BETA2);
        !by_chart && !self.build.has(Feature::DEFAULT_QUEUE_ONLY_IF_SELECTED)
    }

    /// Whether its selector reads more of a namespace than the name.
    pub fn selects_by_label(&self) -> bool {
        let settings = self.config.as_ref().ok().map(|config| &config.file.settings);
        let selector =
            settings.and_then(|settings| settings.managed_jobs_namespace_selector.as_ref());
        selector.is_some_and(|selector| {
            let rules = selector.match_expressions.iter().flatten().map(|rule| &rule.key);
            let mut keys = selector.match_labels.iter().flat_map(BTreeMap::keys).chain(rules);
            keys.any(|key| key != NAMESPACE_NAME_LABEL)
        })
    }

    /// What else in the file would keep Kueue from starting with this framework.
    pub fn obstacle_to(&self, framework: Framework) -> Option<&'static str> {
        let settings = &self.config.as_ref().ok()?.file.settings;
        let own = settings.namespace.as_deref().unwrap_or(&self.key.namespace);
        let too_wide = |selector: &LabelSelector| {
            Selector::try_from(selector.clone()).ok().is_none_or(|selector| {
                ["kube-system", own].iter().any(|name| selects(&selector, name, Labels::new()))
            })
        };
        let for_pods = settings.integrations.pod_options.namespace_selector.as_ref();
        if settings.lists_as_external(framework) {
            Some("its kind is in externalFrameworks")
        } else if framework == Framework::Pod && for_pods.is_some_and(too_wide) {
            Some("podOptions.namespaceSelector selects kube-system or Kueue's own namespace")
        } else {
            None
        }
    }
}

impl Config {
    fn of(file: Arc<ConfigFile>, namespace: &str, build: &Build) -> Self {
        let mut spec = file.settings.to_spec();
        if matches!(
            build.availability(Feature::MAPPINGS),
            Availability::TooOld | Availability::GateOff(_)
        ) {
            spec.mappings.clear();
        }
        let own = file.settings.namespace.as_deref().unwrap_or(namespace);
        let given = file.settings.managed_jobs_namespace_selector.clone();
        let selector = given.and_then(|given| given.try_into().ok()).unwrap_or_else(|| {
            let exempt = ["kube-system", own].map(str::to_owned);
            Expression::NotIn(NAMESPACE_NAME_LABEL.to_owned(), exempt.into()).into()
        });
        Self { file, spec, selector }
    }
}

impl std::fmt::Display for ConfigFault {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Unreadable(key) => write!(f, "the ConfigMap {key} cannot be read"),
            Self::Missing(key) => write!(f, "the ConfigMap {key} does not exist"),
            Self::Invalid(key, problem) => write!(f, "the ConfigMap {key} is invalid: {problem}"),
            Self::Elsewhere(path) => write!(f, "its file {path} comes from no ConfigMap"),
        }
    }
}

fn read(
    maps: &FactTable<KueueConfigMap>,
    map: Key,
    file: &str,
) -> Result<Arc<ConfigFile>, ConfigFault> {
    match maps.by_key(&map).map(|entry| entry.fact.0.get(file)) {
        _ if maps.failure().is_some() => Err(ConfigFault::Unreadable(map)),
        None if maps.is_known() => Err(ConfigFault::Missing(map)),
        None => Err(ConfigFault::Unreadable(map)),
        Some(None) => Err(ConfigFault::Invalid(map, format!("{file} is no Kueue Configuration"))),
        Some(Some(Err(problem))) => Err(ConfigFault::Invalid(map, format!("{file}: {problem}"))),
        Some(Some(Ok(file))) => Ok(file.clone()),
    }
}

fn selects(selector: &Selector, namespace: &str, mut labels: Labels) -> bool {
    // The server sets it, but neither a manifest nor our cache need have it.
    labels.insert(NAMESPACE_NAME_LABEL.to_owned(), namespace.to_owned());
    selector.matches(&labels)
}
