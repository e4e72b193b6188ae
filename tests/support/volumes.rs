//! Volumes, as the controller that binds them would leave them.

use serde_json::{Value, json};

use super::objects::object;

/// The claim `namespace/name` and its volume, which only nodes with this label can mount.
pub fn bound_volume(claim: &str, key: &str, value: &str) -> [Value; 2] {
    let (namespace, name) = claim.split_once('/').unwrap();
    let (volume, size) = (format!("{namespace}-{name}"), json!({"storage": "1Gi"}));
    let term = json!({"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]});
    let supplied = json!({
        "spec": {
            "capacity": size,
            "accessModes": ["ReadWriteOnce"],
            "local": {"path": "/data"},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
            "claimRef": {"namespace": namespace, "name": name},
        },
        "status": {"phase": "Bound"},
    });
    let claimed = json!({
        "metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": size}, "volumeName": volume},
        "status": {"phase": "Bound"},
    });
    [
        object(("v1", "PersistentVolume"), &volume, supplied),
        object(("v1", "PersistentVolumeClaim"), claim, claimed),
    ]
}
