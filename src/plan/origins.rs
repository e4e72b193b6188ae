//! What the planner remembers about its own entries, in an annotation on the `Kueue` resource.
//!
//! An entry that was asked for goes as soon as it no longer is; a discovered one lingers. Without
//! the annotation every entry counts as discovered, which removes the least.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{
    api::names::ORIGINS_ANNOTATION,
    cluster::facts::LiveKueue,
    k8s::managed_fields::Step,
    kueue::config::{framework_path, mapping_path},
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Origins {
    /// Frameworks that would otherwise depend on their CRD.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub requested_frameworks: BTreeSet<String>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub requested_classes: BTreeSet<String>,
    /// Classes seen with a device that has no counter. That node leaving must not change the unit.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub whole_device_classes: BTreeSet<String>,
}

impl Origins {
    pub fn of(live: &LiveKueue) -> Self {
        let annotation = live.annotations.get(ORIGINS_ANNOTATION);
        annotation.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }

    pub fn annotation(&self) -> Option<String> {
        serde_json::to_string(self).ok().filter(|_| *self != Self::default())
    }

    /// The part that concerns entries of ours. The rest is not worth a write.
    pub fn of_owned(&self, live: &LiveKueue) -> Self {
        let owns_class = |class: &String| {
            let steps = [Step::Field("deviceClassNames"), Step::Member(class)];
            live.spec
                .mappings
                .iter()
                .any(|mapping| live.ownership.ours(&mapping_path(&mapping.name, &steps)))
        };
        let mut owned = self.clone();
        owned.requested_frameworks.retain(|name| live.ownership.ours(&framework_path(name)));
        owned.requested_classes.retain(owns_class);
        owned.whole_device_classes.retain(owns_class);
        owned
    }
}
