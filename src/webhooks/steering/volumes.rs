//! Where a pod set's bound volumes are.

use futures::future::try_join_all;
use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};
use kube::Client;

use super::affinity::Terms;
use crate::{
    client::requests::{CallError, Collection},
    k8s::names::is_dns_subdomain,
    webhooks::cache::in_time,
};

const MAX_CLAIMS: usize = 32;

/// The node affinity of each. Nothing if one could not be read.
pub async fn node_affinity(
    client: &Client,
    namespace: &str,
    claims: &[String],
) -> Option<Vec<Terms>> {
    if claims.len() > MAX_CLAIMS || !claims.iter().all(|claim| is_dns_subdomain(claim)) {
        return None;
    }
    let each = claims.iter().map(|claim| of_claim(client, namespace, claim));
    in_time(try_join_all(each)).await.ok()
}

/// A claim that is missing or not yet bound will follow the pod.
async fn of_claim(client: &Client, namespace: &str, name: &str) -> Result<Terms, CallError> {
    let claims = Collection::new("v1", "persistentvolumeclaims").within(Some(namespace));
    let claim: Option<PersistentVolumeClaim> = claims.get(client, name).await?;
    let bound = claim.and_then(|claim| claim.spec?.volume_name);
    let Some(name) = bound.filter(|name| is_dns_subdomain(name)) else { return Ok(Terms::new()) };
    let volumes = Collection::new("v1", "persistentvolumes");
    let volume: Option<PersistentVolume> = volumes.get(client, &name).await?;
    let required = volume.and_then(|volume| volume.spec?.node_affinity?.required);
    Ok(required.map(|selector| selector.node_selector_terms).unwrap_or_default())
}
