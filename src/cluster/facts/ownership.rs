//! Whose a queue object and its fields are.

use std::collections::BTreeMap;

use crate::{
    api::names::{ADOPT_ANNOTATION, MANAGED_BY_LABEL, STEWARD},
    k8s::{
        managed_fields::{Ownership, Step, dotted},
        meta::{Meta, Name},
    },
};

/// What the adopt annotation is set to once we have acted on it.
pub const ADOPTED: &str = "done";
pub const RESOURCE_GROUPS: &str = "spec.resourceGroups";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Adoption {
    None,
    Offered,
    Done,
}

impl Adoption {
    pub fn of(annotations: &BTreeMap<String, String>) -> Self {
        match annotations.get(ADOPT_ANNOTATION).map(String::as_str) {
            Some("true") => Self::Offered,
            Some(ADOPTED) => Self::Done,
            _ => Self::None,
        }
    }
}

/// Whether an object is marked as ours, and by whom.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ManagedBy {
    /// It has our label. A copy of one of our objects has that too.
    pub labelled: bool,
    /// We put the label there: we created or adopted it.
    pub ours: bool,
    pub ownership_recorded: bool,
    pub adoption: Adoption,
}

impl ManagedBy {
    pub(crate) fn of(metadata: &Meta<Ownership>) -> Self {
        let label = [Step::Field("metadata"), Step::Field("labels"), Step::Field(MANAGED_BY_LABEL)];
        let labelled = metadata.label(MANAGED_BY_LABEL) == Some(STEWARD);
        Self {
            labelled,
            ours: labelled && metadata.managed_fields.ours(&label),
            ownership_recorded: metadata.managed_fields.is_recorded(),
            adoption: Adoption::of(&metadata.annotations),
        }
    }

    /// Enough to create no second one, though not enough to change it.
    pub fn seems_ours(self) -> bool {
        self.ours || (self.labelled && !self.ownership_recorded)
    }
}

/// The `managed-by` label of an object that is offered for adoption, which adopting it overwrites.
pub(crate) fn former_manager(metadata: &Meta<Ownership>) -> Option<Name> {
    let offered = Adoption::of(&metadata.annotations) == Adoption::Offered;
    metadata.label(MANAGED_BY_LABEL).filter(|_| offered).map(Name::from_ref)
}

/// Whose an atomic field is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FieldOwner {
    Us,
    /// Someone has applied the same value as we did, so a change conflicts.
    Shared(String),
    Other(String),
    Nobody,
}

impl FieldOwner {
    pub fn of(ownership: &Ownership, path: &str) -> Self {
        let path = dotted(path);
        match (ownership.ours(&path), ownership.others(&path)) {
            (true, None) => Self::Us,
            (true, Some(others)) => Self::Shared(others),
            (false, Some(others)) => Self::Other(others),
            (false, None) => Self::Nobody,
        }
    }

    /// Adopting a value that was right already leaves its first writer a co-owner.
    pub fn is_us(&self, adoption: Adoption) -> bool {
        matches!((self, adoption), (Self::Us, _) | (Self::Shared(_), Adoption::Done))
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Us => STEWARD,
            Self::Shared(others) | Self::Other(others) => others,
            Self::Nobody => "someone else",
        }
    }
}

/// Whether a ClusterQueue's quota is ours. Of one saved without managed fields, the label tells.
pub(crate) fn has_our_quota(metadata: &Meta<Ownership>) -> bool {
    let managed_by = ManagedBy::of(metadata);
    let owner = FieldOwner::of(&metadata.managed_fields, RESOURCE_GROUPS);
    owner.is_us(managed_by.adoption) || (managed_by.labelled && !managed_by.ownership_recorded)
}
