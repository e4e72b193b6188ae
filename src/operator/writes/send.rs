//! The one place where a planned change becomes a request.

use kube::{
    Client,
    api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions},
    core::Request,
};
use serde_json::{Value, json, value::RawValue};

use super::local_queue_move::Carried;
use crate::{
    api::names::STEWARD,
    client::requests::{CallError, Collection, call},
    cluster::source::Source,
    k8s::managed_fields::CREATE_ONLY,
    plan::desired::{Action, Desired},
};

/// Each request names the state that it was planned for, so one that is late, or comes from a
/// replica that has just lost its Lease, is refused. Returns the object, if there still is one.
pub async fn send(client: &Client, desired: &Desired) -> Result<Option<Box<RawValue>>, CallError> {
    let Desired { key, content, action, rests_on: _ } = desired;
    let namespace = Some(key.namespace.as_str()).filter(|namespace| !namespace.is_empty());
    let collection =
        Collection::new(&content.api_version(), content.source().kind().plural).within(namespace);
    let request = collection.request();
    let mut manifest = desired.manifest();
    let mut params = PatchParams::apply(STEWARD).validation_strict();
    let mut carried = None;
    match action {
        Action::Keep => return Ok(None),
        Action::Create => {
            if content.source() == Source::LocalQueues {
                carried = Carried::saved(client, key).await?;
            }
        }
        Action::Update(update) if update.replacement.is_some() => {
            carried = Carried::read(client, &collection, key, &manifest).await?;
            let whole =
                carried.as_ref().map_or(manifest.clone(), |carried| carried.manifest(&manifest));
            try_create(client, &request, &whole).await?;
            if let Some(carried) = &carried {
                carried.save(client, key).await?;
            }
            // Its version is left out, since Kueue changes the status of a busy queue all the time.
            let state =
                Preconditions { uid: Some(update.of.uid.to_string()), resource_version: None };
            delete(client, &request, &key.name, state).await?;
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
    if let Some(carried) = carried
        && let Some(created) = carried.create(client, &request, key, &manifest).await?
    {
        return Ok(Some(created));
    }
    if *action == Action::Create || desired.replacement().is_some() {
        manifest["metadata"]["resourceVersion"] = json!(CREATE_ONLY);
    }
    let request = request.patch(&key.name, &params, &Patch::Apply(manifest))?;
    Ok(Some(RawValue::from_string(call(client, request).await?)?))
}

/// A create that policy refuses would leave the namespace without a LocalQueue. The server looks
/// for the name last, so a conflict says that all else is in order.
async fn try_create(client: &Client, of: &Request, manifest: &Value) -> Result<(), CallError> {
    let dry_run = PostParams { dry_run: true, ..PostParams::default() };
    match call(client, of.create(&dry_run, manifest.to_string().into_bytes())?).await {
        Err(error) if error.code() != Some(409) => Err(error),
        _ => Ok(()),
    }
}

async fn delete(
    client: &Client,
    of: &Request,
    name: &str,
    state: Preconditions,
) -> Result<(), CallError> {
    let request = of.delete(name, &DeleteParams::default().preconditions(state))?;
    match call(client, request).await {
        Err(error) if !error.is_not_found() => Err(error),
        _ => Ok(()),
    }
}
