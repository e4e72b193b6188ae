//! The Deployment of a Kueue that was installed with Helm or from its release manifests.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::k8s::{
    json::{or_default, parse_object},
    meta::{Conditions, Meta, Named, Resource, Unread},
    names::group_of,
    release::Release,
};

/// Picks Kueue's Deployment from all others, in any namespace and under any release name.
pub const SELECTOR: &str = "app.kubernetes.io/name=kueue,control-plane=controller-manager";
pub const CONFIG_KEY: &str = "controller_manager_config.yaml";
pub const VERSION_LABEL: &str = "app.kubernetes.io/version";

#[derive(Clone, Debug, PartialEq)]
pub struct Deployment {
    pub image: String,
    pub version: Option<Release>,
    /// Those of `--feature-gates`. With that flag, Kueue takes none from its file.
    pub gates: Option<BTreeMap<String, bool>>,
    pub config: ConfigSource,
    pub helm: Option<Helm>,
    pub state: State,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ConfigSource {
    Defaults,
    ConfigMap {
        name: String,
        key: String,
    },
    /// A file at this path that no ConfigMap provides.
    Elsewhere(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Helm {
    /// Nothing if the chart was only rendered, as by Argo CD.
    pub release: Option<String>,
    pub chart_version: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum State {
    Unreported,
    Available,
    /// Old pods serve, and a rollout has missed its deadline, with this message.
    Stalled(String),
    Unavailable,
    ScaledToZero,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    replicas: Option<i64>,
    template: Resource<Pod>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Pod {
    #[serde(deserialize_with = "or_default")]
    containers: Vec<Container>,
    #[serde(deserialize_with = "or_default")]
    volumes: Vec<Volume>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    name: String,
    image: String,
    #[serde(deserialize_with = "or_default")]
    command: Vec<String>,
    #[serde(deserialize_with = "or_default")]
    args: Vec<String>,
    #[serde(deserialize_with = "or_default")]
    volume_mounts: Vec<Mount>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Mount {
    name: String,
    mount_path: String,
    sub_path: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Volume {
    name: String,
    config_map: Option<ConfigMapVolume>,
}

#[derive(Deserialize)]
struct ConfigMapVolume {
    #[serde(flatten)]
    map: Named,
    #[serde(default, deserialize_with = "or_default")]
    items: Vec<Item>,
}

#[derive(Deserialize)]
struct Item {
    key: String,
    path: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    observed_generation: Option<i64>,
    available_replicas: i64,
    ready_replicas: i64,
    conditions: Conditions,
}

impl Deployment {
    /// Nothing for any other Deployment, and for the one that kueue-operator makes.
    pub fn read(json: &RawValue) -> Result<Option<Self>, String> {
        let Resource::<Unread> { metadata, .. } = parse_object(json)?;
        let mut wanted = SELECTOR.split(',').filter_map(|pair| pair.split_once('='));
        let mut owners = metadata.owner_references.iter();
        if wanted.any(|(key, value)| metadata.label(key) != Some(value))
            || owners.any(|owner| group_of(&owner.api_version) == "kueue.openshift.io")
        {
            return Ok(None);
        }
        let Resource::<Spec, Status> { spec, status, .. } = parse_object(json)?;
        let pod = &spec.template.spec;
        let manager = pod.containers.iter().find(|container| container.name == "manager");
        let manager = manager.or(pod.containers.first()).ok_or("it has no container")?;
        let labelled = || Release::parse(metadata.label(VERSION_LABEL)?);
        Ok(Some(Self {
            image: manager.image.clone(),
            version: tag(&manager.image).and_then(Release::parse).or_else(labelled),
            gates: manager.flag("feature-gates").map(gates),
            config: config_source(pod, manager),
            helm: helm(&metadata),
            state: state(&spec, &status),
        }))
    }
}

impl Container {
    /// As Go reads flags: one dash or two, the value after `=` or in the next word, the last counts.
    fn flag(&self, name: &str) -> Option<&str> {
        let words = || self.command.iter().chain(&self.args).map(String::as_str);
        let values =
            words().zip(words().skip(1).chain([""])).filter_map(|(word, next)| {
                match word.strip_prefix('-')?.trim_start_matches('-').strip_prefix(name)? {
                    "" => Some(next),
                    rest => rest.strip_prefix('='),
                }
            });
        values.last().filter(|value| !value.is_empty())
    }
}

fn tag(image: &str) -> Option<&str> {
    let without_digest = image.split('@').next()?;
    Some(without_digest.rsplit('/').next()?.split_once(':')?.1)
}

fn gates(flag: &str) -> BTreeMap<String, bool> {
    let is_true = |value: &str| ["1", "t", "true"].contains(&value.trim().to_lowercase().as_str());
    let pairs = flag.split(',').filter_map(|pair| pair.split_once('='));
    pairs.map(|(name, value)| (name.trim().to_owned(), is_true(value))).collect()
}

fn config_source(pod: &Pod, manager: &Container) -> ConfigSource {
    let maps = || {
        pod.volumes.iter().filter_map(|volume| Some((&volume.name, volume.config_map.as_ref()?)))
    };
    let path = manager.flag("config");
    let mounted = manager.volume_mounts.iter().find_map(|mount| {
        let below = path?.strip_prefix(mount.mount_path.trim_end_matches('/'))?;
        let file = if below.is_empty() { &mount.sub_path } else { below.strip_prefix('/')? };
        let (_, volume) = maps().find(|(name, _)| **name == mount.name)?;
        let item = volume.items.iter().find(|item| item.path == file);
        Some((volume, item.map_or(file, |item| &item.key)))
    });
    // An image's entry point may pass the flag itself.
    let usual = || {
        let (_, volume) = maps().find(|(_, volume)| volume.map.name.contains("manager-config"))?;
        Some((volume, CONFIG_KEY))
    };
    match (mounted.or_else(usual), path) {
        (Some((volume, key)), _) => {
            ConfigSource::ConfigMap { name: volume.map.name.clone(), key: key.to_owned() }
        }
        (None, Some(path)) => ConfigSource::Elsewhere(path.to_owned()),
        (None, None) => ConfigSource::Defaults,
    }
}

fn helm(metadata: &Meta) -> Option<Helm> {
    let release = metadata.annotation("meta.helm.sh/release-name").map(str::to_owned);
    let chart = metadata.label("helm.sh/chart");
    // A label cannot hold the + of a version, so Helm writes _.
    let chart_version =
        chart.and_then(|chart| Some(chart.strip_prefix("kueue-")?.replace('_', "+")));
    (release.is_some() || chart.is_some()).then_some(Helm { release, chart_version })
}

fn state(spec: &Spec, status: &Status) -> State {
    let serves = status.available_replicas > 0
        || status.ready_replicas > 0
        || status.conditions.when_true("Available").is_some();
    match status.conditions.when_false("Progressing") {
        _ if spec.replicas == Some(0) => State::ScaledToZero,
        Some(stalled) if serves => State::Stalled(stalled.message.clone()),
        None if serves => State::Available,
        _ if status.observed_generation.is_none() && status.conditions.is_empty() => {
            State::Unreported
        }
        _ => State::Unavailable,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    #[test]
    fn a_tag_is_neither_a_port_nor_a_digest() {
        assert_eq!(tag("registry.example.com:5000/kueue:v0.19.2@sha256:ab"), Some("v0.19.2"));
        assert_eq!(tag("registry.example.com:5000/kueue@sha256:ab"), None);
    }

    #[test]
    fn the_file_is_traced_from_the_flag_through_its_mount_to_a_key() {
        let source = |args: Value, mount: Value| {
            let items = json!([{"key": "batch.yaml", "path": "config.yaml"}]);
            let pod: Pod = from_value(json!({
                "containers": [{"args": args, "volumeMounts": [mount]}],
                "volumes": [{"name": "files", "configMap": {"name": "settings", "items": items}}],
            }))
            .unwrap();
            config_source(&pod, &pod.containers[0])
        };
        let found = ConfigSource::ConfigMap { name: "settings".into(), key: "batch.yaml".into() };
        let directory = json!({"name": "files", "mountPath": "/etc/kueue/"});
        let file = json!({"name": "files", "mountPath": "/c.yaml", "subPath": "config.yaml"});

        assert_eq!(source(json!(["-config", "/etc/kueue/config.yaml"]), directory.clone()), found);
        assert_eq!(source(json!(["--config=/c.yaml"]), file.clone()), found);
        assert_eq!(source(json!(["--configure=/c.yaml"]), file), ConfigSource::Defaults);
        assert_eq!(
            source(json!(["--config=/etc/kueue2/config.yaml"]), directory),
            ConfigSource::Elsewhere("/etc/kueue2/config.yaml".into())
        );
    }
}
