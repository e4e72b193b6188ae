//! Taints, and the scheduler's rule for tolerating them.

use std::fmt;

use serde::{Deserialize, Serialize};

/// An empty field is read as absent, because every Go client drops it.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Toleration {
    #[serde(deserialize_with = "unless_empty", skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    #[serde(deserialize_with = "unless_empty", skip_serializing_if = "Option::is_none")]
    pub operator: Option<String>,
    #[serde(deserialize_with = "unless_empty", skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
    #[serde(deserialize_with = "unless_empty", skip_serializing_if = "Option::is_none")]
    pub effect: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub toleration_seconds: Option<i64>,
}

impl Toleration {
    pub fn of_key(key: &str) -> Self {
        Self { key: Some(key.to_owned()), operator: Some("Exists".to_owned()), ..Self::default() }
    }

    pub fn is_for(&self, key: &str) -> bool {
        self.key.as_deref().is_none_or(|own| own == key || own.is_empty())
    }
}

fn unless_empty<'de, D: serde::Deserializer<'de>>(field: D) -> Result<Option<String>, D::Error> {
    Ok(Option::<String>::deserialize(field)?.filter(|text| !text.is_empty()))
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Taint {
    pub key: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub value: String,
    pub effect: String,
}

impl Taint {
    /// Whether a pod that does not tolerate it stays off the node.
    pub fn repels(&self) -> bool {
        matches!(self.effect.as_str(), "NoSchedule" | "NoExecute")
    }

    pub(crate) fn reserves_node(&self) -> bool {
        let role = self.key.strip_prefix("node-role.kubernetes.io/");
        self.repels() && matches!(role, Some("control-plane" | "master" | "infra"))
    }

    /// Whether a controller sets it for a while, as opposed to an administrator for good.
    pub(crate) fn is_temporary(&self) -> bool {
        const STARTS: [&str; 14] = [
            "node.kubernetes.io/",
            "node.cloudprovider.kubernetes.io/",
            "node.cluster.x-k8s.io/",
            "karpenter.sh/disrupted",
            "karpenter.sh/unregistered",
            "ToBeDeletedByClusterAutoscaler",
            "DeletionCandidateOfClusterAutoscaler",
            "startup-taint.cluster-autoscaler.kubernetes.io/",
            "ignore-taint.cluster-autoscaler.kubernetes.io/",
            "status-taint.cluster-autoscaler.kubernetes.io/",
            "readiness.k8s.io/",
            "cloud.google.com/impending-node-termination",
            "NodeWithImpairedVolumes",
            "UpdateInProgress",
        ];
        STARTS.iter().any(|start| self.key.starts_with(start))
            || self.key.ends_with("/agent-not-ready")
    }

    /// Whether an autoscaler set it on a node that it means to remove.
    pub(crate) fn is_of_an_autoscaler(&self) -> bool {
        self.key.ends_with("ClusterAutoscaler") || self.key.starts_with("karpenter.sh/")
    }

    pub fn is_tolerated_by<'a>(
        &self,
        tolerations: impl IntoIterator<Item = &'a Toleration>,
    ) -> bool {
        !self.repels() || tolerations.into_iter().any(|toleration| self.matches(toleration))
    }

    fn matches(&self, toleration: &Toleration) -> bool {
        let unset_or = |field: &Option<String>, value: &str| {
            field.as_deref().is_none_or(|field| field.is_empty() || field == value)
        };
        let bound = toleration.value.as_deref();
        unset_or(&toleration.effect, &self.effect)
            && unset_or(&toleration.key, &self.key)
            && match toleration.operator.as_deref() {
                Some("Exists") => true,
                Some("Gt") => is_greater(Some(&self.value), bound),
                Some("Lt") => is_greater(bound, Some(&self.value)),
                _ => bound.unwrap_or_default() == self.value,
            }
    }
}

/// As `kubectl taint` spells it.
impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let equals = if self.value.is_empty() { "" } else { "=" };
        write!(f, "{}{equals}{}:{}", self.key, self.value, self.effect)
    }
}

/// `Gt` and `Lt` compare integers, and match nothing else.
pub fn is_greater(left: Option<&str>, right: Option<&str>) -> bool {
    let number = |text: Option<&str>| text?.parse::<i64>().ok();
    number(left).zip(number(right)).is_some_and(|(left, right)| left > right)
}
