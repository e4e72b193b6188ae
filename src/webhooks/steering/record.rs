//! Writing the affinity into a Workload, with a record of what it replaced.
//!
//! The record lets a later update start again from the job's own affinity, so that a Workload
//! which moves to another queue takes nothing of the first one along.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json, value::RawValue};

use crate::{
    kueue::workload::{PodSet, Workload},
    steering::affinity::Terms,
};

const STEERED_ANNOTATION: &str = "queue-steward.io/steered";
/// An object's annotations may have 256 KiB in all, or it is refused.
const MAX_RECORD_BYTES: usize = 64 << 10;

/// By pod set.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Record(BTreeMap<String, Change>);

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Change {
    from: Terms,
    to: Terms,
}

impl Record {
    pub fn of(workload: &Workload) -> Self {
        let text = workload.metadata.annotation(STEERED_ANNOTATION);
        text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }

    /// Terms that are not those that we wrote have come from the job since.
    pub fn own_terms(&self, pod_set: &PodSet) -> Terms {
        let sent = pod_set.template.spec.required_node_terms();
        match self.0.get(&pod_set.name) {
            Some(Change { from, to }) if to == sent => from.clone(),
            _ => sent.to_vec(),
        }
    }
}

pub struct PodSetPatch {
    /// Its affinity as the job has it.
    pub own: Terms,
    /// The affinity that takes the place of that.
    pub steered: Option<Terms>,
    pub needs_overhead: bool,
}

/// `patches` has one for each pod set. Nothing if nothing changes.
pub fn patch(
    object: &RawValue,
    workload: &Workload,
    patches: Vec<PodSetPatch>,
) -> Option<json_patch::Patch> {
    let (mut record, mut changed) = (Record::default(), Vec::new());
    for (index, (pod_set, patch)) in workload.spec.pod_sets.iter().zip(patches).enumerate() {
        let PodSetPatch { own, steered, needs_overhead } = patch;
        let terms = steered.as_ref().unwrap_or(&own);
        if terms != pod_set.template.spec.required_node_terms() {
            let required = (!terms.is_empty()).then(|| json!({"nodeSelectorTerms": terms}));
            let affinity = json!({"requiredDuringSchedulingIgnoredDuringExecution": required});
            changed.push((index, json!({"affinity": {"nodeAffinity": affinity}})));
        }
        if needs_overhead {
            changed.push((index, json!({"overhead": {"cpu": "0"}})));
        }
        if let Some(to) = steered {
            record.0.insert(pod_set.name.clone(), Change { from: own, to });
        }
    }
    let text = serde_json::to_string(&record).ok().filter(|text| text.len() <= MAX_RECORD_BYTES)?;
    if changed.is_empty() && record == Record::of(workload) {
        return None;
    }
    let sent: Value = serde_json::from_str(object.get()).ok()?;
    let mut wanted = sent.clone();
    for (index, spec) in changed {
        let template = wanted.pointer_mut(&format!("/spec/podSets/{index}/template"))?;
        json_patch::merge(template, &json!({"spec": spec}));
    }
    let text = (!record.0.is_empty()).then_some(text);
    json_patch::merge(
        &mut wanted,
        &json!({"metadata": {"annotations": {STEERED_ANNOTATION: text}}}),
    );
    Some(json_patch::diff(&sent, &wanted))
}
