//! A DaemonSet: where its pods go, and what each of them requests.

use serde::Deserialize;

use super::{
    meta::{Amounts, Resource},
    pod::{PodTemplate, Requirements},
    pod_conflicts::{HostPort, host_ports},
    selector::NodeConstraints,
};

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "Resource<Spec>")]
pub struct DaemonSet {
    pub constraints: NodeConstraints,
    pub requests: Amounts,
    pub host_ports: Box<[HostPort]>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    template: PodTemplate,
}

impl From<Resource<Spec>> for DaemonSet {
    fn from(object: Resource<Spec>) -> Self {
        let pod = &object.spec.template.spec;
        let mut requests = pod.requests(&Requirements::default(), None);
        requests.retain(|_, amount| amount.is_positive());
        Self { constraints: NodeConstraints::of(pod), requests, host_ports: host_ports(pod) }
    }
}
