//! The one place where a planned change becomes a request.

use kube::{
    Client,
    api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions},
    core::Request,
};
use serde_json::{json, value::RawValue};

use crate::{
    api::names::STEWARD,
    client::requests::{CallError, Collection, timely},
    k8s::managed_fields::CREATE_ONLY,
    plan::desired::{Action, Desired},
};

/// Each request names the state that it was planned for, so one that is late, or comes from a
/// replica that has just lost its Lease, is refused. Returns the object, if there still is one.
pub async fn send(client: &Client, desired: &Desired) -> Result<Option<Box<RawValue>>, CallError> {
    let Desired { key, content, action, rests_on: _ } = desired;
    let namespace = Some(key.namespace.as_str()).filter(|namespace| !namespace.is_empty());
    let request = Collection::new(&content.api_version(), content.source().kind().plural)
        .within(namespace)
        .request();
    let mut manifest = desired.manifest();
    let mut params = PatchParams::apply(STEWARD).validation_strict();
    match action {
        Action::Keep => return Ok(None),
        Action::Create => manifest["metadata"]["resourceVersion"] = json!(CREATE_ONLY),
        Action::Update(update) if update.replacement.is_some() => {
            // A create that policy refuses would leave the namespace without a LocalQueue. The
            // server looks for the name last, so a conflict says that all else is in order.
            let dry_run = PostParams { dry_run: true, ..PostParams::default() };
            let create = request.create(&dry_run, manifest.to_string().into_bytes())?;
            match timely(client.request_text(create)).await {
                Err(error) if error.code() != Some(409) => return Err(error),
                _ => {}
            }
            // Its version is left out, since Kueue changes the status of a busy queue all the time.
            let state =
                Preconditions { uid: Some(update.of.uid.to_string()), resource_version: None };
            delete(client, &request, &key.name, state).await?;
            manifest["metadata"]["resourceVersion"] = json!(CREATE_ONLY);
        }
        Action::Update(update) => {
            manifest["metadata"]["uid"] = json!(update.of.uid);
            manifest["metadata"]["resourceVersion"] = json!(update.of.version.to_string());
            params.force = update.force;
        }
        Action::Delete(of) => {
            let state = Preconditions {
                uid: Some(of.uid.to_string()),
                resource_version: Some(of.version.to_string()),
            };
            return delete(client, &request, &key.name, state).await.map(|()| None);
        }
    }
    let request = request.patch(&key.name, &params, &Patch::Apply(manifest))?;
    Ok(Some(RawValue::from_string(timely(client.request_text(request)).await?)?))
}

async fn delete(
    client: &Client,
    of: &Request,
    name: &str,
    state: Preconditions,
) -> Result<(), CallError> {
    let request = of.delete(name, &DeleteParams::default().preconditions(state))?;
    match timely(client.request_text(request)).await {
        Err(error) if !error.is_not_found() => Err(error),
        _ => Ok(()),
    }
}
