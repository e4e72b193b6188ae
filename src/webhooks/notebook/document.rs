//! Between a Notebook's JSON and the model. A patch touches only what the model changed.

use std::{
    borrow::Cow,
    collections::{BTreeMap, VecDeque},
};

use json_patch::Patch;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::model::{Notebook, Placement, ProfileName};
use crate::{
    api::names::{
        HARDWARE_PROFILE_ANNOTATION, HARDWARE_PROFILE_NAMESPACE_ANNOTATION, INJECTED_ANNOTATION,
        NOTEBOOK_STOPPED_ANNOTATION,
    },
    k8s::{
        meta::Resource,
        pod::{Container, Requirements, Templated},
        taint::Toleration,
    },
    kueue::names::{PRIORITY_CLASS_LABEL, QUEUE_NAME_LABEL},
};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Manager {
    manager: String,
    operation: String,
}

/// Not the whole of a pod spec, so that a fault elsewhere in it does not keep a profile off.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodSpec {
    containers: Vec<Container>,
    resources: Requirements,
    node_selector: BTreeMap<String, String>,
    tolerations: Vec<Toleration>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    ready_replicas: Option<i64>,
}

/// `manager` is the field manager that sends it.
pub fn read(json: &str, namespace: &str, manager: &str) -> serde_json::Result<Notebook> {
    let Resource::<Templated<PodSpec>, Status, Vec<Manager>> { metadata, spec, status } =
        serde_json::from_str(json)?;
    let PodSpec { containers, resources, node_selector, tolerations } = spec.template.spec;
    let (mut labels, mut annotations) = (metadata.labels, metadata.annotations);
    let stopped = annotations.contains_key(NOTEBOOK_STOPPED_ANNOTATION);
    let mut managers = metadata.managed_fields.iter();
    let server_side = managers.any(|entry| entry.manager == manager && entry.operation == "Apply");
    let client_side = annotations.contains_key("kubectl.kubernetes.io/last-applied-configuration")
        && !["kubectl-edit", "kubectl-patch"].contains(&manager);
    let mut label = |key| labels.remove(key).filter(|value| !value.is_empty());
    let mut annotation = |key| annotations.remove(key).filter(|value| !value.is_empty());
    Ok(Notebook {
        namespace: namespace.to_owned(),
        name: metadata.name,
        profile: annotation(HARDWARE_PROFILE_ANNOTATION).map(|name| ProfileName {
            name,
            namespace: annotation(HARDWARE_PROFILE_NAMESPACE_ANNOTATION)
                .unwrap_or_else(|| namespace.to_owned()),
        }),
        record: annotation(INJECTED_ANNOTATION),
        placement: Placement {
            queue: label(QUEUE_NAME_LABEL),
            priority_class: label(PRIORITY_CLASS_LABEL),
            node_selector,
            tolerations,
        },
        containers,
        pod_resources: resources,
        applied: server_side || client_side,
        running: status.ready_replicas.map_or(!stopped, |ready| ready > 0),
        terminating: metadata.deletion_timestamp.is_some(),
    })
}

/// The patch that makes `json`, which reads as `sent`, read as `wanted`, and its result.
pub fn patch<'a>(
    json: &'a str,
    sent: &Notebook,
    wanted: &Notebook,
) -> serde_json::Result<(Patch, Cow<'a, str>)> {
    if sent == wanted {
        return Ok((Patch::default(), json.into()));
    }
    let original: Value = serde_json::from_str(json)?;
    let mut object = original.clone();
    let (from, to) = (&sent.placement, &wanted.placement);
    for (path, from, to) in [
        (["metadata", "annotations", INJECTED_ANNOTATION], &sent.record, &wanted.record),
        (["metadata", "labels", QUEUE_NAME_LABEL], &from.queue, &to.queue),
        (["metadata", "labels", PRIORITY_CLASS_LABEL], &from.priority_class, &to.priority_class),
    ] {
        if from != to {
            set(&mut object, &path, to.as_deref().map(Value::from));
        }
    }
    let selector = ["spec", "template", "spec", "nodeSelector"];
    set_entries(&mut object, &selector, &from.node_selector, &to.node_selector)?;
    if from.tolerations != to.tolerations {
        let spelt = &original["spec"]["template"]["spec"]["tolerations"];
        let list = respell(spelt, &from.tolerations, &to.tolerations)?;
        let list = (!list.is_empty()).then_some(Value::Array(list));
        set(&mut object, &["spec", "template", "spec", "tolerations"], list);
    }
    let containers = object.pointer_mut("/spec/template/spec/containers");
    let containers = containers.and_then(Value::as_array_mut).into_iter().flatten();
    for (container, (from, to)) in containers.zip(sent.containers.iter().zip(&wanted.containers)) {
        let (from, to) = (&from.resources, &to.resources);
        set_entries(container, &["resources", "requests"], &from.requests, &to.requests)?;
        set_entries(container, &["resources", "limits"], &from.limits, &to.limits)?;
    }
    Ok((json_patch::diff(&original, &object), object.to_string().into()))
}

/// `to` as JSON, in which those that `from` had keep their spelling and their unknown fields.
fn respell(
    spelt: &Value,
    from: &[Toleration],
    to: &[Toleration],
) -> serde_json::Result<Vec<Value>> {
    let mut spellings = BTreeMap::<_, VecDeque<_>>::new();
    for (toleration, json) in from.iter().zip(spelt.as_array().into_iter().flatten()) {
        spellings.entry(toleration).or_default().push_back(json);
    }
    let spell = |toleration| match spellings.get_mut(toleration).and_then(VecDeque::pop_front) {
        Some(json) => Ok(json.clone()),
        None => serde_json::to_value(toleration),
    };
    to.iter().map(spell).collect()
}

fn set_entries<T: PartialEq + Serialize>(
    object: &mut Value,
    path: &[&str],
    from: &BTreeMap<String, T>,
    to: &BTreeMap<String, T>,
) -> serde_json::Result<()> {
    for key in to.keys().chain(from.keys()).filter(|&key| from.get(key) != to.get(key)) {
        let value = to.get(key).map(serde_json::to_value).transpose()?;
        set(object, &[path, &[key]].concat(), value);
    }
    Ok(())
}

/// Sets or removes a field. Parents are made as needed, and go with their last field.
fn set(object: &mut Value, path: &[&str], value: Option<Value>) {
    if object.is_null() {
        *object = Map::new().into();
    }
    let (Some(fields), Some((&key, rest))) = (object.as_object_mut(), path.split_first()) else {
        return;
    };
    let value = match rest {
        [] => value,
        _ => {
            let mut child = fields.remove(key).unwrap_or_default();
            set(&mut child, rest, value);
            Some(child).filter(|child| !child.as_object().is_some_and(Map::is_empty))
        }
    };
    match value {
        Some(value) => fields.insert(key.to_owned(), value),
        None => fields.remove(key),
    };
}
