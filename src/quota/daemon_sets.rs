//! What DaemonSets take of a node.

use crate::k8s::{daemon_set::DaemonSet, meta::Amounts, quantity::Quantity, taint::Taint};

/// Those of `all` that get a pod on a node. Temporary taints do not count: the controller
/// tolerates most of them for every DaemonSet, and the others pass.
pub fn matching<'a, 'n>(
    all: impl IntoIterator<Item = &'a DaemonSet>,
    name: &str,
    label: impl Fn(&str) -> Option<&'n str>,
    taints: impl IntoIterator<Item = &'n Taint> + Clone,
) -> Vec<&'a DaemonSet> {
    let runs = |daemon_set: &&DaemonSet| {
        let lasting = taints.clone().into_iter().filter(|taint| !taint.is_temporary());
        daemon_set.constraints.selects(name, &label)
            && daemon_set.constraints.untolerated(lasting).is_none()
    };
    all.into_iter().filter(runs).collect()
}

/// What the `matching` ones request in all. The scheduler leaves out a pod that does not fit.
pub fn overhead(matching: &[&DaemonSet], allocatable: impl Fn(&str) -> Quantity) -> Amounts {
    let mut total = Amounts::new();
    for DaemonSet { requests, .. } in matching {
        let fits = requests.iter().all(|(name, &amount)| {
            amount + total.get(name).copied().unwrap_or_default() <= allocatable(name)
        });
        for (name, &amount) in requests.iter().filter(|_| fits) {
            *total.entry(name.clone()).or_default() += amount;
        }
    }
    total
}
