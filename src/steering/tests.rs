//! The rules of steering, told by which pools Kueue would still consider.

use serde_json::{Value, json};

use super::{
    affinity::{Terms, on_labels, requirement, term},
    decide::{self, Matches},
    demand::Demand,
    pool::{Group, Keys, NodeMatch, Pool},
};
use crate::{api::pool::POOL_ANNOTATION, k8s::meta::Name, kueue::workload::Workload};

const GPU: &str = "nvidia.com/gpu";

/// Two nodes of 8 cpu, and of `gpus` GPUs each.
fn pool(name: &str, labels: Value, gpus: u32, mut traits: Value) -> Pool {
    traits["largestNode"] = json!({"cpu": 8, GPU: gpus});
    let annotations = json!({POOL_ANNOTATION: traits.to_string()});
    let flavor = json!({"metadata": {"annotations": annotations}, "spec": {"nodeLabels": labels}});
    Pool {
        name: Name::from_ref(name),
        flavor: serde_json::from_value(flavor).unwrap(),
        max_quota: serde_json::from_value(json!({"cpu": 16, GPU: 2 * gpus})).unwrap(),
    }
}

fn cpu() -> Pool {
    pool("cpu", json!({}), 0, json!({}))
}

fn tainted(model: &str) -> Pool {
    let taints = json!([{"key": GPU, "effect": "NoSchedule"}]);
    pool(model, json!({"model": model}), 8, json!({"acceleratorTaints": taints}))
}

fn whole(name: &str, labels: Value) -> Pool {
    pool(name, labels, 8, json!({}))
}

fn sliced(name: &str, labels: Value) -> Pool {
    pool(name, labels, 56, json!({"partialDevices": [GPU]}))
}

fn pod_set(count: u32, requests: Value, mut pod: Value) -> Value {
    pod["containers"] = json!([{"name": "main", "resources": {"requests": requests}}]);
    json!({"name": "main", "count": count, "template": {"spec": pod}})
}

fn cpu_pod(pod: Value) -> Value {
    pod_set(1, json!({"cpu": 4}), pod)
}

fn gpu_pod(pod: Value) -> Value {
    pod_set(1, json!({"cpu": 1, GPU: 1}), pod)
}

fn requiring(terms: Terms) -> Value {
    let required = json!({"nodeSelectorTerms": terms});
    json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}})
}

fn is(key: &str, value: &str) -> Terms {
    vec![term(vec![requirement(key, "In", value)])]
}

struct Case {
    groups: [Group; 1],
    workload: Value,
    volumes: Vec<Terms>,
    matches: Matches,
}

fn case(pools: impl Into<Vec<Pool>>, pod_set: Value) -> Case {
    let resources = ["cpu", GPU].map(Name::from_ref).into();
    Case {
        groups: [Group { resources, pools: pools.into() }],
        workload: json!({"spec": {"podSets": [pod_set]}}),
        volumes: Vec::new(),
        matches: Matches::new(),
    }
}

impl Case {
    fn where_nodes(mut self, matches: &[(&str, NodeMatch)]) -> Self {
        self.matches = matches.iter().map(|&(name, found)| (Name::from_ref(name), found)).collect();
        self
    }

    fn demand(&self) -> Option<Demand> {
        let workload: Workload = serde_json::from_value(self.workload.clone()).unwrap();
        let pod_set = &workload.spec.pod_sets[0];
        let own = pod_set.template.spec.required_node_terms().to_vec();
        let mut demand = Demand::of(&workload, pod_set, own)?;
        demand.add_volumes(&self.volumes).unwrap();
        Some(demand)
    }

    fn terms(&self) -> Option<Terms> {
        decide::steer(&self.demand()?, &self.groups, &self.matches)
    }

    fn looks_at(&self) -> Vec<&str> {
        let pools = decide::pools_to_look_at(&self.demand().unwrap(), &self.groups);
        pools.into_iter().map(|(_, pool)| pool.name.as_str()).collect()
    }

    /// The pools that steering takes away. Both of Kueue's rules must leave one.
    fn shut(&self) -> Vec<&str> {
        let Some(terms) = self.terms() else { return Vec::new() };
        let (demand, [group]) = (self.demand().unwrap(), &self.groups);
        let passes =
            |pool, keys, terms| group.passes(pool, keys, &demand.constraints.node_selector, terms);
        assert!(group.pools.iter().any(|pool| passes(pool, Keys::OfGroup, &terms)), "{terms:?}");
        let shut = group.pools.iter().filter(|pool| {
            passes(pool, Keys::OfFlavor, &demand.own_terms) && !passes(pool, Keys::OfFlavor, &terms)
        });
        shut.map(|pool| pool.name.as_str()).collect()
    }
}

const NONE: [&str; 0] = [];

#[test]
fn work_without_an_accelerator_stays_off_tainted_accelerator_pools() {
    let pools = || [cpu(), tainted("a100"), tainted("h100"), whole("l4", json!({"model": "l4"}))];
    let plain = case(pools(), cpu_pod(json!({})));

    assert_eq!(plain.shut(), ["a100", "h100"]);
    assert_eq!(on_labels(&plain.terms().unwrap()[0]).len(), 1);
    assert_eq!(plain.looks_at(), NONE);
    assert_eq!(case(pools(), pod_set(1, json!({}), json!({}))).shut(), ["a100", "h100"]);
    assert_eq!(case(pools(), pod_set(1, json!({GPU: 0}), json!({}))).shut(), ["a100", "h100"]);
    assert_eq!(case(pools(), gpu_pod(json!({}))).terms(), None);
}

#[test]
fn a_pod_stays_off_pools_whose_nodes_have_too_few_gpus_unless_larger_ones_may_come() {
    let small = |traits| pool("a100", json!({"model": "a100"}), 4, traits);
    let large = || whole("h100", json!({"model": "h100"}));
    let pods = |count, gpus: u32| pod_set(count, json!({GPU: gpus}), json!({}));

    assert_eq!(case([small(json!({})), large()], pods(1, 8)).shut(), ["a100"]);
    assert_eq!(case([small(json!({})), large()], pods(2, 4)).shut(), NONE);
    assert_eq!(case([small(json!({})), large()], pods(1, 9)).shut(), NONE);
    assert_eq!(case([small(json!({"autoscaled": true})), large()], pods(1, 8)).shut(), NONE);
}

#[test]
fn a_toleration_a_selector_or_a_resource_claim_keeps_the_pool_open() {
    let exists = vec![term(vec![
        serde_json::from_value(json!({"key": "model", "operator": "Exists"})).unwrap(),
    ])];
    for pod in [
        json!({"tolerations": [{"key": GPU, "operator": "Exists"}]}),
        json!({"nodeSelector": {"model": "h100"}}),
        requiring(is("model", "h100")),
        requiring([is("model", "h100"), is("zone", "a")].concat()),
        requiring(exists),
        json!({"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "gpu"}]}),
    ] {
        let case = case([cpu(), tainted("h100")], cpu_pod(pod.clone()));

        assert_eq!(case.where_nodes(&[("cpu", NodeMatch::Some)]).terms(), None, "{pod}");
    }
}

#[test]
fn work_that_fits_no_other_pool_keeps_the_accelerator_pool() {
    let shut = |pod_sets: Value| {
        let mut case = case([cpu(), tainted("h100")], Value::Null);
        case.workload["spec"]["podSets"] = pod_sets;
        case.terms().is_some()
    };
    let pods = |count, cpu| pod_set(count, json!({"cpu": cpu}), json!({}));
    let with = |mut pod_set: Value, field: &str, value: Value| {
        pod_set[field] = value;
        pod_set
    };

    assert!(shut(json!([pods(2, 8)])));
    assert!(!shut(json!([pods(1, 9)])), "larger than a node");
    assert!(!shut(json!([pods(5, 4)])), "larger than the pool");
    assert!(!shut(json!([pods(2, 8), pods(1, 1)])), "larger with its other pod set");
    assert!(shut(json!([pods(2, 8), gpu_pod(json!({}))])));
    assert!(shut(json!([with(pods(5, 4), "minCount", json!(2))])));
    let on_one_node = json!({"required": "kubernetes.io/hostname"});
    assert!(!shut(json!([with(pods(3, 4), "topologyRequest", on_one_node)])));
    let leader = json!({"podSetGroupName": "ring"});
    assert!(!shut(json!([with(pods(1, 1), "topologyRequest", leader), gpu_pod(json!({}))])));
    assert_eq!(case([tainted("h100")], cpu_pod(json!({}))).terms(), None);
}

#[test]
fn a_pool_whose_own_taint_is_not_tolerated_is_no_substitute() {
    let taints = json!([{"key": "team", "effect": "NoSchedule"}]);
    let flavor = serde_json::from_value(json!({"spec": {"nodeTaints": taints}})).unwrap();

    let case = case([Pool { flavor, ..cpu() }, tainted("h100")], cpu_pod(json!({})));

    assert_eq!(case.terms(), None);
}

#[test]
fn the_requirement_goes_into_every_term() {
    let zones = requiring([is("zone", "a"), is("zone", "b")].concat());
    let case = case([cpu(), tainted("h100")], cpu_pod(zones))
        .where_nodes(&[("cpu", NodeMatch::Some), ("h100", NodeMatch::Some)]);

    let not_h100 = requirement("model", "NotIn", "h100");
    let both = |zone| term(vec![requirement("zone", "In", zone), not_h100.clone()]);
    assert_eq!(case.terms().unwrap(), ["a", "b"].map(both));
}

#[test]
fn a_whole_gpu_stays_off_slices_unless_it_selects_them_or_there_is_no_other() {
    let mig = || sliced("mig", json!({"model": "a100-mig"}));
    let pools = || [cpu(), whole("a100", json!({"model": "a100"})), mig()];
    let either = requiring([is("model", "a100"), is("model", "a100-mig")].concat());

    assert_eq!(case(pools(), gpu_pod(json!({}))).shut(), ["mig"]);
    assert_eq!(case(pools(), gpu_pod(either)).shut(), NONE);
    assert_eq!(case(pools(), gpu_pod(json!({"nodeSelector": {"model": "a100-mig"}}))).shut(), NONE);
    assert_eq!(case([cpu(), mig()], gpu_pod(json!({}))).shut(), NONE);
}

#[test]
fn on_gke_slices_are_shut_by_the_label_that_whole_gpus_lack() {
    let pools = || {
        [
            whole("whole", json!({"model": "a100"})),
            sliced("1g", json!({"model": "a100", "size": "1g"})),
        ]
    };

    for pod in [json!({}), json!({"nodeSelector": {"model": "a100"}})] {
        let terms = case(pools(), gpu_pod(pod)).terms();
        assert_eq!(terms.unwrap(), [term(vec![requirement("size", "NotIn", "1g")])]);
    }
    let wants_slices = case(pools(), gpu_pod(json!({"nodeSelector": {"size": "1g"}})));
    assert_eq!(wants_slices.where_nodes(&[("whole", NodeMatch::None)]).terms(), None);
}

#[test]
fn a_selector_on_another_label_shuts_the_pools_that_have_no_such_node() {
    use NodeMatch::{None, Some, Unknown};
    let by_type = || {
        let pools = [cpu(), tainted("a100"), tainted("h100"), tainted("l4")];
        case(pools, gpu_pod(json!({"nodeSelector": {"instance-type": "p5"}})))
    };

    assert_eq!(by_type().looks_at(), ["a100", "h100", "l4"]);
    let found = by_type().where_nodes(&[("a100", None), ("h100", Some), ("l4", Unknown)]);
    assert_eq!(found.shut(), ["a100"], "a pool without nodes may get such a node");
    assert_eq!(by_type().where_nodes(&[("a100", None), ("h100", None)]).shut(), NONE);
    assert_eq!(by_type().shut(), NONE);
}

#[test]
fn work_that_selects_only_accelerator_nodes_by_another_label_keeps_their_pool() {
    let pinned = cpu_pod(json!({"nodeSelector": {"kubernetes.io/hostname": "h100-1"}}));
    let found = [("cpu", NodeMatch::None), ("a100", NodeMatch::None), ("h100", NodeMatch::Some)];

    let case = case([cpu(), tainted("a100"), tainted("h100")], pinned).where_nodes(&found);

    assert_eq!(case.shut(), ["a100"]);
}

#[test]
fn a_pool_that_shares_each_label_with_another_is_shut_by_alternatives() {
    let pools = [("a100", "spot"), ("a100", "fixed"), ("h100", "spot")].map(|(model, kind)| {
        whole(&format!("{model}-{kind}"), json!({"model": model, "kind": kind}))
    });
    let found = [
        ("a100-spot", NodeMatch::None),
        ("a100-fixed", NodeMatch::Some),
        ("h100-spot", NodeMatch::Some),
    ];

    let case = case(pools, gpu_pod(json!({"nodeSelector": {"zone": "b"}}))).where_nodes(&found);

    assert_eq!(case.shut(), ["a100-spot"]);
}

#[test]
fn a_resource_claim_is_not_sent_to_a_pool_that_may_lack_its_devices() {
    let pod = json!({"nodeSelector": {"zone": "b"}, "resourceClaims": [{"name": "gpu"}]});
    let claim = |h100| {
        case([cpu(), tainted("a100"), tainted("h100")], cpu_pod(pod.clone())).where_nodes(&[
            ("cpu", NodeMatch::Some),
            ("a100", NodeMatch::None),
            ("h100", h100),
        ])
    };

    assert_eq!(claim(NodeMatch::None).shut(), NONE);
    assert_eq!(claim(NodeMatch::Some).shut(), ["a100"]);
}

#[test]
fn a_volume_gives_its_affinity_where_a_topology_or_a_label_can_use_it() {
    let with_volume = |pools: Vec<Pool>| Case {
        volumes: vec![is("zone", "b")],
        ..case(pools, cpu_pod(json!({})))
    };
    let zone = |zone| pool(zone, json!({"zone": zone}), 0, json!({}));
    let flavor = serde_json::from_value(json!({"spec": {"topologyName": "hosts"}})).unwrap();

    assert_eq!(with_volume(vec![Pool { flavor, ..cpu() }]).terms().unwrap(), is("zone", "b"));
    assert_eq!(with_volume(vec![zone("a"), zone("b")]).shut(), ["a"]);
    assert_eq!(with_volume(vec![cpu()]).terms(), None);
    // Kueue 0.14 would then pass no flavor, though the one without labels may have such a node.
    assert_eq!(with_volume(vec![cpu(), zone("a")]).terms(), None);
}

#[test]
fn the_volume_of_one_pod_of_a_group_does_not_pin_the_others() {
    let claims = |count| {
        let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data-0"}}]);
        let mut case = case([cpu()], pod_set(count, json!({}), json!({"volumes": volumes})));
        case.workload["metadata"] =
            json!({"annotations": {"kueue.x-k8s.io/is-group-workload": "true"}});
        case.demand().unwrap().volume_claims
    };

    assert_eq!(claims(1), ["data-0"]);
    assert_eq!(claims(2), NONE);
}
