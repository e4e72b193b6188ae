//! Other projects' CRDs: small stand-ins, or the real ones from `QUEUE_STEWARD_SHARED/upstream`.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
};

use queue_steward::client::files;
use serde_json::{Value, json};

/// The directory with `upstream/` and `cases/`, if the tests were given one.
pub fn shared() -> Option<PathBuf> {
    std::env::var_os("QUEUE_STEWARD_SHARED").map(PathBuf::from)
}

pub fn read_objects(path: &Path) -> Vec<Value> {
    let mut objects = Vec::new();
    let read = files::read(&[path.to_owned()], |document| {
        objects.push(document.parse()?);
        Ok(())
    });
    read.unwrap_or_else(|error| panic!("{error}"));
    objects
}

/// The real CRD `upstream/<file>.yaml` if there is one to be had, else the stand-in.
pub fn real_or(file: &str, stand_in: impl FnOnce() -> Value) -> Value {
    static PARSED: Mutex<BTreeMap<PathBuf, Value>> = Mutex::new(BTreeMap::new());
    let Some(shared) = shared() else { return stand_in() };
    let mut parsed = PARSED.lock().unwrap_or_else(PoisonError::into_inner);
    let entry = parsed.entry(shared.join(format!("upstream/{file}.yaml")));
    entry.or_insert_with_key(|path| read_objects(path).remove(0)).clone()
}

/// A CRD that takes any object, with a status subresource. The last version is the stored one.
pub fn open(group: &str, kind: &str, scope: &str, versions: &[&str]) -> Value {
    let url = super::requests::url((&format!("{group}/v1"), kind), "");
    let plural = url.rsplit('/').next().unwrap();
    let versions = versions.iter().map(|name| {
        json!({
            "name": name,
            "served": true,
            "storage": Some(name) == versions.last(),
            "subresources": {"status": {}},
            "schema": {"openAPIV3Schema": anything()},
        })
    });
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group,
            "scope": scope,
            "names": {"kind": kind, "plural": plural},
            "versions": versions.collect::<Vec<_>>(),
        },
    })
}

/// A job's CRD, in the version that Kueue queues.
pub fn job(group: &str, kind: &str) -> Value {
    let version = match kind {
        "MPIJob" => "v2beta1",
        "AppWrapper" | "SparkApplication" => "v1beta2",
        "JobSet" => "v1alpha2",
        _ if group == "trainer.kubeflow.org" => "v1alpha1",
        _ => "v1",
    };
    open(group, kind, "Namespaced", &[version])
}

/// Kubeflow Trainer's CRDs, which do not include JobSet's.
pub fn trainer() -> [Value; 3] {
    ["TrainJob", "TrainingRuntime", "ClusterTrainingRuntime"]
        .map(|kind| job("trainer.kubeflow.org", kind))
}

fn anything() -> Value {
    json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

fn with_spec(mut crd: Value, spec: &Value) -> Value {
    for version in crd["spec"]["versions"].as_array_mut().unwrap() {
        version["schema"]["openAPIV3Schema"] =
            record(json!({"spec": spec, "status": anything()}), &[]);
    }
    crd
}

fn record(properties: Value, required: &[&str]) -> Value {
    json!({"type": "object", "properties": properties, "required": required})
}

fn keyed(key: &str, most: u32, item: Value) -> Value {
    json!({
        "type": "array", "minItems": 1, "maxItems": most, "items": item,
        "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": [key],
    })
}

fn set(most: u32, item: Value) -> Value {
    json!({"type": "array", "minItems": 1, "maxItems": most, "items": item, "x-kubernetes-list-type": "set"})
}

fn text() -> Value {
    json!({"type": "string", "maxLength": 253})
}

fn choice(values: &[&str]) -> Value {
    json!({"type": "string", "enum": values})
}

fn between(least: u32, most: u32) -> Value {
    json!({"type": "integer", "minimum": least, "maximum": most})
}

pub fn olm() -> Vec<Value> {
    let group = "operators.coreos.com";
    vec![
        real_or("olm/clusterserviceversions", || {
            open(group, "ClusterServiceVersion", "Namespaced", &["v1alpha1"])
        }),
        real_or("olm/operatorconditions", || {
            open(group, "OperatorCondition", "Namespaced", &["v1", "v2"])
        }),
    ]
}

pub fn feature_gate() -> Value {
    real_or("openshift/featuregates", || {
        open("config.openshift.io", "FeatureGate", "Cluster", &["v1"])
    })
}

/// The `Kueue` CRD of kueue-operator `1.<minor>`.
pub fn kueue(minor: u32) -> Value {
    real_or(&format!("kueue-operator-1.{minor}/kueues"), || {
        with_spec(open("kueue.openshift.io", "Kueue", "Cluster", &["v1"]), &kueue_spec(minor))
    })
}

fn kueue_spec(minor: u32) -> Value {
    let arrivals = [
        (0, "BatchJob Pod Deployment StatefulSet RayJob RayCluster JobSet LeaderWorkerSet"),
        (0, "PyTorchJob MPIJob PaddleJob TFJob XGBoostJob AppWrapper"),
        (1, "JaxJob"),
        (2, "TrainJob"),
        (4, "RayService SparkApplication"),
    ];
    let arrived = arrivals.iter().filter(|(since, _)| *since <= minor);
    let frameworks: Vec<&str> = arrived.flat_map(|(_, names)| names.split(' ')).collect();
    let external = json!({"group": text(), "resource": text(), "version": text()});
    let external = keyed("group", 32, record(external, &["group", "resource", "version"]));
    let mut gang = json!({"admission": choice(&["Parallel", "Sequential"])});
    if minor >= 5 {
        gang["timeoutSeconds"] = between(30, 86_400);
        gang["recoveryTimeoutSeconds"] = between(0, 86_400);
        let requeuing = json!({
            "backoffBaseSeconds": between(30, 3600),
            "backoffMaxSeconds": between(30, 7200),
            "retryLimit": between(1, 200),
            "timeReference": choice(&["Eviction", "Creation"]),
        });
        gang["requeuingStrategy"] = record(requeuing, &["backoffBaseSeconds", "backoffMaxSeconds"]);
    }
    let mut config = json!({
        "integrations": record(json!({
            "frameworks": set(if minor >= 4 { 18 } else { 14 }, choice(&frameworks)),
            "externalFrameworks": external,
            "labelKeysToCopy": keyed("key", 64, record(json!({"key": text()}), &["key"])),
        }), &["frameworks"]),
        "workloadManagement": record(json!({"labelPolicy": choice(&["QueueName", "None"])}), &["labelPolicy"]),
        "preemption": record(json!({"preemptionPolicy": choice(&["Classical", "FairSharing"])}), &["preemptionPolicy"]),
        "gangScheduling": record(json!({
            "policy": choice(&["ByWorkload", "None"]),
            "byWorkload": record(gang, &["admission"]),
        }), &["policy"]),
    });
    if minor >= 3 {
        config["multiKueue"] = record(json!({"externalFrameworks": external}), &[]);
    }
    if minor >= 4 {
        let weight = record(json!({"name": text(), "weight": text()}), &["name", "weight"]);
        let custom = json!({
            "usageHalfLifeTimeSeconds": between(1, 31_536_000),
            "usageSamplingIntervalSeconds": between(1, 3600),
            "resourceWeights": keyed("name", 16, weight),
        });
        let sharing = json!({
            "configuration": choice(&["Default", "Custom"]),
            "custom": record(custom, &["usageHalfLifeTimeSeconds"]),
        });
        config["admissionFairSharing"] = record(sharing, &["configuration"]);
        config["resources"] = record(json!({"deviceClassMappings": mappings()}), &[]);
        config["resources"]["minProperties"] = 1.into();
    }
    let config = record(config, &["integrations"]);
    record(json!({"managementState": text(), "logLevel": text(), "config": config}), &["config"])
}

fn mappings() -> Value {
    let cel = record(json!({"expression": {"type": "string", "maxLength": 1024}}), &["expression"]);
    let selector = record(json!({"type": choice(&["CEL"]), "cel": cel}), &["type", "cel"]);
    let counter = json!({"name": text(), "driver": text(), "deviceSelector": selector});
    let counter = record(counter, &["name", "driver", "deviceSelector"]);
    let source =
        record(json!({"type": choice(&["Counter"]), "counter": counter}), &["type", "counter"]);
    let mapping = json!({"name": text(), "deviceClassNames": set(8, text()), "sources": keyed("type", 1, source)});
    let mut mappings = keyed("name", 16, record(mapping, &["name", "deviceClassNames"]));
    mappings["x-kubernetes-validations"] = json!([{
        "rule": "self.all(a, a.deviceClassNames.all(c, self.exists_one(b, c in b.deviceClassNames)))",
        "message": "a class is in two mappings",
    }]);
    mappings
}

/// Kueue's own CRDs of the given kinds, with `version` (`v1beta1` or `v1beta2`) the newest.
pub fn queue_kinds(version: &str, kinds: &[&str]) -> Vec<Value> {
    let (release, versions) = match version {
        "v1beta1" => ("0.14", &["v1beta1"][..]),
        _ => ("0.19", &["v1beta1", "v1beta2"][..]),
    };
    let crd = |&kind: &&str| {
        let namespaced = ["LocalQueue", "Workload"].contains(&kind);
        let scope = if namespaced { "Namespaced" } else { "Cluster" };
        let stand_in = open("kueue.x-k8s.io", kind, scope, versions);
        let plural = stand_in["spec"]["names"]["plural"].as_str().unwrap().to_owned();
        real_or(&format!("kueue-{release}/{plural}"), || match kind {
            "LocalQueue" => {
                let mut spec = anything();
                spec["properties"]["clusterQueue"] = json!({"type": "string", "x-kubernetes-validations": [{"rule": "self == oldSelf"}]});
                with_spec(stand_in, &spec)
            }
            _ => stand_in,
        })
    };
    kinds.iter().map(crd).collect()
}

/// The three kinds that the operator writes.
pub fn queues(version: &str) -> Vec<Value> {
    queue_kinds(version, &["ResourceFlavor", "ClusterQueue", "LocalQueue"])
}
