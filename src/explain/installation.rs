//! How Kueue was installed, which decides what it manages and where its settings are changed.

use std::sync::OnceLock;

use kube::Client;
use serde_json::value::RawValue;

use crate::{
    client::requests::CallError,
    cluster::{
        facts::plain_kueue::{KueueConfigMap, KueueDeployment},
        plain_kueue::{PlainKueue, candidates, config_map, deployments},
    },
    kueue::config::Kueue,
    store::{self, AnyTable, FactTable},
};

/// The objects of a Kueue that kueue-operator does not run.
#[derive(Debug, Default)]
pub struct Installation {
    deployments: FactTable<KueueDeployment>,
    config_maps: FactTable<KueueConfigMap>,
    /// The server has no `Kueue` kind, so whichever Kueue runs is not kueue-operator's.
    without_operator: bool,
    found: OnceLock<(Option<PlainKueue>, Option<Kueue>)>,
}

impl Installation {
    pub(crate) fn deployments_mut(&mut self) -> &mut dyn AnyTable {
        self.found.take();
        &mut self.deployments
    }

    pub(crate) fn config_maps_mut(&mut self) -> &mut dyn AnyTable {
        self.found.take();
        &mut self.config_maps
    }

    /// Takes an object from a file, if it is one of these.
    pub(crate) fn add(&mut self, kind: (&str, &str), json: &RawValue) -> Result<(), String> {
        let table = match kind {
            ("apps", "Deployment") if json.get().contains("control-plane") => {
                self.deployments_mut()
            }
            ("", "ConfigMap") => self.config_maps_mut(),
            _ => return Ok(()),
        };
        table.mark_listed(None);
        table.load(json)
    }

    /// An error is the kind that could not be read, with the cause.
    pub(crate) async fn read(
        &mut self,
        client: &Client,
        without_operator: bool,
    ) -> Result<(), (&'static str, CallError)> {
        self.without_operator = without_operator;
        let listed = store::list(client, &deployments(), self.deployments_mut()).await;
        listed.map_err(|error| ("Kueue's Deployment", error))?;
        let Some(key) = self.plain().and_then(PlainKueue::config_map) else { return Ok(()) };
        let listed = store::list(client, &config_map(&key), self.config_maps_mut()).await;
        listed.map_err(|error| ("Kueue's ConfigMap", error))
    }

    /// Whether there is such a Kueue, or could be one that the reader may not see.
    pub(crate) fn is_plain(&self) -> bool {
        !candidates(&self.deployments).is_empty()
            || (self.without_operator && !self.deployments.is_known())
    }

    pub(crate) fn plain(&self) -> Option<&PlainKueue> {
        self.found().0.as_ref()
    }

    /// Its configuration, as a `Kueue` resource would have it.
    pub(crate) fn as_resource(&self) -> Option<&Kueue> {
        self.found().1.as_ref()
    }

    fn found(&self) -> &(Option<PlainKueue>, Option<Kueue>) {
        self.found.get_or_init(|| {
            let plain = PlainKueue::find(&self.deployments, &self.config_maps);
            let spec = plain.as_ref().and_then(PlainKueue::spec).cloned();
            (plain, spec.map(|spec| Kueue { spec, ..Kueue::default() }))
        })
    }
}
