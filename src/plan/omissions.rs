//! Kinds that files may have left out, where the plan takes that to mean that the cluster has none.

use super::report::Report;
use crate::{
    api::stack::KueueComponent,
    cluster::{Cluster, plain_kueue::PlainKueue},
    kueue::framework::{Framework, OnWhen},
    store::AnyTable,
};

pub fn note(
    cluster: &Cluster,
    plain: Option<&PlainKueue>,
    asked: &KueueComponent,
    report: &mut Report,
) {
    let live = plain.map_or(cluster.kueue_spec(), PlainKueue::spec);
    let requested = asked.dra.device_class_mappings.iter().map(|requested| &requested.mapping);
    let mut mappings = live.into_iter().flat_map(|spec| &spec.mappings).chain(requested);

    let has_devices = mappings.clone().next().is_some() || !cluster.device_classes.is_empty();
    if asked.auto_create_queues && has_devices && cluster.slices.is_empty() {
        report.note(
            "Not checked: which devices exist. The input has no ResourceSlice, so none is counted.",
        );
    }
    if plain.is_some() {
        return;
    }
    if cluster.feature_gate.is_empty() && mappings.any(|mapping| !mapping.sources.is_empty()) {
        report.note("Not checked: whether counters are supported. The input has no FeatureGate, so they count as unsupported.");
    }
    for framework in Framework::ALL {
        let OnWhen::OperatorConfigured(operator) = framework.row().on_when else { continue };
        let (_, configured) = cluster.job_operator(operator);
        let on = live.is_some_and(|spec| spec.lists(*framework));
        if configured.is_empty() && (on || asked.frameworks.enable.contains(framework)) {
            report.note(format!(
                "Not checked: whether {framework} has its operator. The input has no {}, so it counts as missing.",
                operator.kind()
            ));
        }
    }
}
