//! What keeps two pods apart, whatever they request: a host port, or required anti-affinity.

use super::{
    meta::InternedLabels,
    pod::{AffinityTerm, Expression, PodSelector, PodSpec},
    selector::value_satisfies,
};

/// The part of a pod that decides which others it may be near.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct PodTraits {
    pub namespace: Box<str>,
    pub labels: InternedLabels,
    pub host_ports: Box<[HostPort]>,
    pub anti_affinity: Box<[AffinityTerm]>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct HostPort {
    pub number: i32,
    protocol: String,
    /// Nothing stands for every address of the node.
    address: Option<String>,
}

impl PodTraits {
    pub fn new(namespace: &str, labels: InternedLabels, spec: &PodSpec) -> Self {
        Self {
            namespace: namespace.into(),
            labels,
            host_ports: host_ports(spec),
            anti_affinity: spec.anti_affinity().into(),
        }
    }

    /// The node labels in which it must differ from `other`, by the anti-affinity of either.
    pub fn keys_apart_from<'t>(&'t self, other: &'t Self) -> impl Iterator<Item = &'t str> {
        let own = self.anti_affinity.iter().filter(move |term| term.selects(self, other));
        let theirs = other.anti_affinity.iter().filter(move |term| term.selects(other, self));
        own.chain(theirs).map(|term| term.topology_key.as_str())
    }

    /// The first of its host ports that is among `taken`.
    pub fn port_among<'p>(&self, taken: impl IntoIterator<Item = &'p HostPort>) -> Option<i32> {
        let is_own =
            |other: &&HostPort| self.host_ports.iter().any(|port| port.collides_with(other));
        taken.into_iter().find(is_own).map(|port| port.number)
    }
}

pub fn host_ports(spec: &PodSpec) -> Box<[HostPort]> {
    let ports = spec.containers.iter().flat_map(|container| &container.ports);
    let on_host = ports.map(|port| HostPort {
        number: if spec.host_network { port.container_port } else { port.host_port },
        protocol: port.protocol.clone().unwrap_or_else(|| "TCP".to_owned()),
        address: port.host_ip.clone().filter(|ip| !["", "0.0.0.0"].contains(&ip.as_str())),
    });
    on_host.filter(|port| port.number > 0).collect()
}

impl HostPort {
    fn collides_with(&self, other: &Self) -> bool {
        let addresses = self.address.as_ref().zip(other.address.as_ref());
        (self.number, &self.protocol) == (other.number, &other.protocol)
            && addresses.is_none_or(|(own, theirs)| own == theirs)
    }
}

impl AffinityTerm {
    /// Whether [`Self::selects`] heeds all of it.
    pub fn is_understood(&self) -> bool {
        self.namespace_selector.as_ref().is_none_or(|selector| *selector == PodSelector::default())
            && self.match_label_keys.is_empty()
            && self.mismatch_label_keys.is_empty()
    }

    fn selects(&self, owner: &PodTraits, pod: &PodTraits) -> bool {
        let is_listed = self.namespaces.iter().any(|name| **name == *pod.namespace);
        let is_in_scope = match &self.namespace_selector {
            Some(selector) => is_listed || *selector == PodSelector::default(),
            None => is_listed || (self.namespaces.is_empty() && owner.namespace == pod.namespace),
        };
        is_in_scope
            && self.label_selector.as_ref().is_some_and(|selector| selector.matches(&pod.labels))
    }
}

impl PodSelector {
    fn matches(&self, labels: &InternedLabels) -> bool {
        self.match_labels.iter().all(|(key, value)| labels.get(key) == Some(value))
            && self.match_expressions.iter().all(|Expression { key, operator, values }| {
                value_satisfies(labels.get(key), operator, values)
            })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn pod(namespace: &str, app: &str, spec: Value) -> PodTraits {
        let labels = InternedLabels::new([("app".to_owned(), app.to_owned())].into());
        PodTraits::new(namespace, labels, &serde_json::from_value(spec).unwrap())
    }

    #[test]
    fn host_ports_collide_on_one_number_protocol_and_address() {
        let with = |port: Value| pod("a", "x", json!({"containers": [{"ports": [port]}]}));
        let taken = with(json!({"hostPort": 80, "hostIP": "10.0.0.1"})).host_ports;

        assert_eq!(with(json!({"hostPort": 80})).port_among(&taken), Some(80));
        for port in [
            json!({"containerPort": 80}),
            json!({"hostPort": 80, "protocol": "UDP"}),
            json!({"hostPort": 80, "hostIP": "10.0.0.2"}),
        ] {
            assert_eq!(with(port).port_among(&taken), None);
        }
        let on_host =
            json!({"hostNetwork": true, "containers": [{"ports": [{"containerPort": 80}]}]});
        assert_eq!(pod("a", "x", on_host).port_among(&taken), Some(80));
    }

    #[test]
    fn anti_affinity_works_both_ways_within_its_namespace() {
        let term = json!({"topologyKey": "zone", "labelSelector": {"matchLabels": {"app": "db"}}});
        let required = json!({"requiredDuringSchedulingIgnoredDuringExecution": [term]});
        let web = pod("a", "web", json!({"affinity": {"podAntiAffinity": required}}));
        let apart = |one: &PodTraits, other| one.keys_apart_from(other).count();
        let (db, foreign_db) = (pod("a", "db", json!({})), pod("b", "db", json!({})));

        assert_eq!([apart(&web, &db), apart(&db, &web)], [1, 1]);
        assert_eq!([apart(&web, &foreign_db), apart(&web, &web)], [0, 0]);
    }
}
