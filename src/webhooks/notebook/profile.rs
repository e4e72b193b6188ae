//! A HardwareProfile, less whatever would make a pod invalid.
//!
//! Its CRD takes any text as a name, a count or a toleration.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::Value;

use super::{
    model::Placement,
    resources::{self, Size},
};
use crate::{
    k8s::{
        meta::WithSpec,
        names::{is_dns_subdomain, is_qualified_name},
        quantity::Quantity,
        taint::Toleration,
    },
    text::clipped,
};

#[derive(Debug, Default, Deserialize)]
#[serde(from = "WithSpec<Spec>")]
pub struct Profile {
    pub sizes: BTreeMap<String, Size>,
    pub placement: Placement,
    /// What was left out, such as `the queue name "a b"`.
    pub defects: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    identifiers: Vec<Identifier>,
    scheduling: Scheduling,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Identifier {
    identifier: String,
    default_count: Value,
    min_count: Value,
    max_count: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Scheduling {
    kueue: Option<Queue>,
    node: Placement,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Queue {
    local_queue_name: String,
    priority_class: String,
}

impl From<WithSpec<Spec>> for Profile {
    fn from(WithSpec { spec }: WithSpec<Spec>) -> Self {
        let mut profile = Self::default();
        for identifier in spec.identifiers {
            profile.add_size(identifier);
        }
        match spec.scheduling.kueue {
            Some(queue) => profile.add_queue(queue),
            None => profile.add_node(spec.scheduling.node),
        }
        profile
    }
}

impl Profile {
    fn add_size(&mut self, identifier: Identifier) {
        let Identifier { identifier: name, default_count, min_count, max_count } = identifier;
        let count = |count: &Value| Quantity::deserialize(count).ok();
        match count(&default_count).filter(|&default| resources::is_valid(&name, default)) {
            Some(default) => {
                let size = Size { default, min: count(&min_count), max: count(&max_count) };
                self.sizes.entry(name).or_insert(size);
            }
            None => self.leave_out(format!("the default of {default_count} for {name:?}")),
        }
    }

    fn add_queue(&mut self, Queue { local_queue_name, priority_class }: Queue) {
        let mut checked = |what: &str, name: String| {
            if is_dns_subdomain(&name) && is_label_value(&name) {
                return Some(name);
            }
            if !name.is_empty() {
                self.leave_out(format!("the {what} {name:?}"));
            }
            None
        };
        let queue = checked("queue name", local_queue_name);
        let priority_class = checked("priority class", priority_class);
        self.placement = Placement { queue, priority_class, ..Placement::default() };
    }

    fn add_node(&mut self, Placement { node_selector, tolerations, .. }: Placement) {
        for (key, value) in node_selector {
            if is_qualified_name(&key) && is_label_value(&value) {
                self.placement.node_selector.insert(key, value);
            } else {
                self.leave_out(format!("the node selector {key:?}: {value:?}"));
            }
        }
        let mut seen = BTreeSet::new();
        for toleration in tolerations {
            if !is_valid(&toleration) {
                let key = toleration.key.unwrap_or_default();
                self.leave_out(format!("the toleration of {key:?}"));
            } else if seen.insert(toleration.clone()) {
                self.placement.tolerations.push(toleration);
            }
        }
    }

    fn leave_out(&mut self, defect: String) {
        self.defects.push(clipped(&defect, 120));
    }
}

fn is_label_value(text: &str) -> bool {
    text.is_empty() || (!text.contains('/') && is_qualified_name(text))
}

fn is_valid(toleration: &Toleration) -> bool {
    let Toleration { key, operator, value, effect, toleration_seconds } = toleration;
    let [key, operator, value, effect] =
        [key, operator, value, effect].map(|field| field.as_deref().unwrap_or_default());
    let matches = match operator {
        "Exists" => value.is_empty() && (key.is_empty() || is_qualified_name(key)),
        "Equal" | "" => is_qualified_name(key) && is_label_value(value),
        _ => false,
    };
    let lasts = match effect {
        "NoExecute" => true,
        "NoSchedule" | "PreferNoSchedule" | "" => toleration_seconds.is_none(),
        _ => false,
    };
    matches && lasts
}
