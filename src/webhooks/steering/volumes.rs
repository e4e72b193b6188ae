//! Where a pod set's bound volumes are.

use futures::future::try_join_all;
use kube::Client;

use crate::{
    client::requests::{CallError, Collection},
    k8s::{
        names::is_dns_subdomain,
        volume::{Volume, VolumeClaim},
    },
    steering::affinity::Terms,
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
    let claim: Option<VolumeClaim> = claims.get(client, name).await?;
    let bound = claim.as_ref().and_then(VolumeClaim::volume);
    let Some(name) = bound.filter(|name| is_dns_subdomain(name)) else { return Ok(Terms::new()) };
    let volumes = Collection::new("v1", "persistentvolumes");
    let volume: Option<Volume> = volumes.get(client, name).await?;
    Ok(volume.map(|volume| volume.node_terms().to_vec()).unwrap_or_default())
}
