//! `/mutate-notebook`: gives a Notebook what its HardwareProfile says.
//!
//! `document` reads a [`model::Notebook`] from JSON and turns a changed one into a patch.
//! `decide` makes the change, from a `profile` and the `record` of what was injected before.
//! `keep` guards that through later updates, and `refusal` foresees what Kueue will say.

mod decide;
mod document;
mod keep;
mod model;
mod profile;
mod record;
mod refusal;
mod resources;
#[cfg(test)]
mod tests;

use decide::Decision;
use kube::Client;
use profile::Profile;
use refusal::{Change, Policy};
use serde_json::{Value, value::RawValue};

use super::{
    cache::{Cache, GetError},
    kueue::Kueue,
    review::{Request, Verdict},
};
use crate::{client::requests::Collection, k8s::meta::NOTEBOOK, text::printable};

/// A new Notebook as it would be stored, where `profile` is the HardwareProfile that it names.
pub fn with_profile(notebook: &RawValue, profile: &RawValue) -> serde_json::Result<Value> {
    let sent = document::read(notebook.get(), "", "")?;
    let lookup = Ok(serde_json::from_str::<Profile>(profile.get())?.into());
    match decide::decide(None, &sent, Some(&lookup)) {
        Decision::Admit { notebook: wanted, .. } => {
            serde_json::from_str(&document::patch(notebook.get(), &sent, &wanted)?.1)
        }
        Decision::Deny(message) => Err(serde::de::Error::custom(message)),
    }
}

pub struct MutateNotebook {
    profiles: Cache<Profile>,
}

impl MutateNotebook {
    pub fn new(client: Client) -> Self {
        // Open Data Hub 2 serves only v1alpha1.
        let versions = ["v1", "v1alpha1"].map(|version| {
            let api_version = format!("infrastructure.opendatahub.io/{version}");
            Collection::new(&api_version, "hardwareprofiles").in_pages_of(50)
        });
        Self { profiles: Cache::new(client, versions) }
    }

    pub async fn keep_in_sync(&self) -> ! {
        self.profiles.keep_in_sync().await
    }

    pub async fn review(&self, request: &Request<'_>, kueue: &Kueue) -> Verdict {
        let kind = (&*request.kind.group, &*request.kind.kind);
        let Some(object) = request.object.filter(|_| kind == NOTEBOOK) else {
            return Verdict::unchanged([]);
        };
        // Validation comes after us, and explains a malformed Notebook better than we could.
        self.mutate(request, object, kueue).await.unwrap_or_else(|error| {
            Verdict::unchanged([format!(
                "No HardwareProfile was applied, because the Notebook cannot be read: {error}"
            )])
        })
    }

    async fn mutate(
        &self,
        request: &Request<'_>,
        object: &RawValue,
        kueue: &Kueue,
    ) -> serde_json::Result<Verdict> {
        let manager = request.options.as_ref().map_or("", |options| &options.field_manager);
        let read = |object: &RawValue| document::read(object.get(), &request.namespace, manager);
        let sent = read(object)?;
        let old = request.old_object.map(read).transpose()?;
        let lookup = match decide::profile_to_apply(old.as_ref(), &sent) {
            Some(wanted) => Some(self.profiles.get(Some(&wanted.namespace), &wanted.name).await),
            None => None,
        };
        if let Some(Err(GetError::Failed(error))) = &lookup {
            let notebook = printable(&format!("{}/{}", sent.namespace, sent.name));
            let error = printable(&error.to_string());
            tracing::warn!(%notebook, %error, "admitting a Notebook without its HardwareProfile");
        }
        let (notebook, mut warnings) = match decide::decide(old.as_ref(), &sent, lookup.as_ref()) {
            Decision::Deny(message) => return Ok(Verdict::Deny(message)),
            Decision::Admit { notebook, warnings } => (notebook, warnings),
        };
        let (patch, patched) = document::patch(object.get(), &sent, &notebook)?;
        if let Some((old, stored)) = old.as_ref().zip(request.old_object)
            && let Some(change) = Change::between((old, stored.get()), (&notebook, &patched))
            && let Some(policy) = Policy::of(&sent.namespace, kueue).await
        {
            // This warning goes first: only the first few are sent, and it needs action.
            warnings.splice(..0, change.warning(policy));
        }
        Ok(Verdict::Allow { patch, warnings })
    }
}
