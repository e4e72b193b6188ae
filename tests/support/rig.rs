//! A control plane with OLM's CRDs and ours, and ways to read what the operator made of it.

use std::collections::{BTreeMap, BTreeSet};

use queue_steward::{cluster::source::Source, k8s::quantity::Quantity, kueue::names::QUEUE_GROUP};
use serde_json::{Value, json};

use super::{
    control_plane::{ADMIN, ControlPlane, Options, has_dra, program},
    crds,
    objects::{CLUSTER_QUEUE, CRD, DEPLOYMENT, JOB, KUEUE, STACK, WORKLOAD, object},
    steward::{self, Outcome},
    wait::until,
};

impl ControlPlane {
    /// Ready for a stack, but with no kueue-operator.
    pub async fn with_olm(options: Options) -> Self {
        let plane = Self::start_with(options).await;
        plane.install_steward().await;
        plane.install_olm().await;
        plane.install_crds(&[crds::feature_gate()]).await;
        plane
    }

    pub async fn with_kueue_operator(minor: u32) -> Self {
        let plane = Self::with_olm(Options::default()).await;
        plane.install_kueue_operator(minor).await;
        plane
    }

    pub async fn kueue(&self) -> Value {
        self.get(KUEUE, "cluster").await
    }

    pub async fn generation(&self) -> Option<i64> {
        self.kueue().await["metadata"]["generation"].as_i64()
    }

    /// Waits for a status that answers the stack's current spec and is accepted.
    pub async fn wait_for_status(&self, what: &str, accept: impl Fn(&Value) -> bool) -> Value {
        let look = async || {
            let stack = self.get(STACK, "default").await;
            let current = stack["status"]["observedGeneration"] == stack["metadata"]["generation"];
            Shown(if current { stack["status"].clone() } else { Value::Null })
        };
        until(what, look, |Shown(status)| !status.is_null() && accept(status)).await.0
    }

    /// Applies a stack, and returns the status that answers it.
    pub async fn set_stack(&self, stack: &Value) -> Value {
        self.apply(stack).await;
        self.wait_for_status("the stack's status", |_| true).await
    }

    /// `expected` is an outcome and a reason, such as `Withheld/VersionTooOld`. Returns the message.
    pub async fn wait_for_decision(&self, subject: &str, expected: &str) -> String {
        let what = format!("{subject} to be {expected}");
        message(
            &self.wait_for_status(&what, |status| verdict(status, subject) == expected).await,
            subject,
        )
    }

    /// `expected` is a status and a reason, such as `False/ReadFailed`. Returns the message.
    pub async fn wait_for_condition(&self, name: &str, expected: &str) -> String {
        let what = format!("{name} to be {expected}");
        let status =
            self.wait_for_status(&what, |status| condition(status, name) == expected).await;
        text(&find(&status["conditions"], "type", name)["message"])
    }

    /// What `kubectl get -o json --show-managed-fields` shows of all that a plan reads.
    pub async fn dump(&self) -> String {
        let mut objects = Vec::new();
        for kind in Source::ALL
            .iter()
            .map(|source| source.kind())
            .filter(|kind| kind.name.is_none() || kind.kind != CRD.1)
        {
            let version =
                if kind.api_version == QUEUE_GROUP { CLUSTER_QUEUE.0 } else { kind.api_version };
            objects.extend(self.list((version, kind.kind)).await);
        }
        for kind in [JOB, DEPLOYMENT, WORKLOAD] {
            objects.extend(self.list(kind).await);
        }
        if has_dra() {
            objects.push(object(("resource.k8s.io/v1", "ResourceClaim"), "default/any", json!({})));
        }
        json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string()
    }

    /// Runs a command line in a shell that has kubectl, as the administrator.
    pub fn shell(&self, line: &str) -> std::process::Output {
        let script = format!(r#"kubectl() {{ "$0" --cache-dir="$CACHE" "$@"; }}; {line}"#);
        let mut shell = std::process::Command::new("sh");
        shell.args(["-c", &script]).arg(program("kubectl"));
        shell
            .env("KUBECONFIG", self.kubeconfig(ADMIN))
            .env("CACHE", self.scratch.path("kubectl-cache"));
        shell.output().unwrap()
    }

    /// Runs the command with which a decision's message ends.
    pub fn follow_advice(&self, message: &str) {
        let output = self.shell(&message[message.rfind("kubectl ").expect("a command")..]);
        assert!(output.status.success(), "{message}: {output:?}");
    }

    /// Runs `queue-steward plan` against this cluster.
    pub fn plan(&self, args: &[&str]) -> Outcome {
        let kubeconfig = self.kubeconfig(ADMIN);
        steward::run(["plan", "--kubeconfig", kubeconfig.to_str().unwrap()].iter().chain(args), "")
    }
}

/// Prints as JSON in a failure's message.
struct Shown(Value);

impl std::fmt::Debug for Shown {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}", self.0)
    }
}

pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// Null if no item has that value in that field.
pub fn find<'a>(list: &'a Value, field: &str, value: &str) -> &'a Value {
    items(list).iter().find(|item| item[field] == value).unwrap_or(&Value::Null)
}

/// `Outcome/Reason` from a status or a plan's JSON, and `/` if there is no such decision.
pub fn verdict(status: &Value, subject: &str) -> String {
    let decision = find(&status["decisions"], "subject", subject);
    format!("{}/{}", text(&decision["outcome"]), text(&decision["reason"]))
}

pub fn message(status: &Value, subject: &str) -> String {
    text(&find(&status["decisions"], "subject", subject)["message"])
}

/// `Status/Reason` from a status or a plan's JSON.
pub fn condition(status: &Value, name: &str) -> String {
    let condition = find(&status["conditions"], "type", name);
    format!("{}/{}", text(&condition["status"]), text(&condition["reason"]))
}

pub fn names(list: &str) -> BTreeSet<String> {
    list.split_whitespace().map(str::to_owned).collect()
}

pub fn frameworks(kueue: &Value) -> BTreeSet<String> {
    items(&kueue["spec"]["config"]["integrations"]["frameworks"]).iter().map(text).collect()
}

/// Each as `name=class+class`, with `:counter` after it if it has one.
pub fn mappings(kueue: &Value) -> BTreeSet<String> {
    let describe = |mapping: &Value| {
        let classes: BTreeSet<String> =
            items(&mapping["deviceClassNames"]).iter().map(text).collect();
        let counter =
            mapping["sources"][0]["counter"]["name"].as_str().map(|name| format!(":{name}"));
        format!(
            "{}={}{}",
            text(&mapping["name"]),
            Vec::from_iter(classes).join("+"),
            counter.unwrap_or_default()
        )
    };
    items(&kueue["spec"]["config"]["resources"]["deviceClassMappings"])
        .iter()
        .map(describe)
        .collect()
}

/// A ClusterQueue's quota by flavor and resource.
pub fn quotas(queue: &Value) -> BTreeMap<(String, String), Quantity> {
    let flavors =
        items(&queue["spec"]["resourceGroups"]).iter().flat_map(|group| items(&group["flavors"]));
    let quotas = flavors.flat_map(|flavor| {
        items(&flavor["resources"]).iter().map(|resource| {
            let amount = serde_json::from_value(resource["nominalQuota"].clone()).unwrap();
            ((text(&flavor["name"]), text(&resource["name"])), amount)
        })
    });
    quotas.collect()
}

/// The quota of one resource over all flavors, in our own spelling. Empty if it is not covered.
pub fn quota(queue: &Value, resource: &str) -> String {
    let amounts = quotas(queue).into_iter().filter(|((_, name), _)| name == resource);
    let sum = amounts.map(|(_, amount)| amount).reduce(|sum, more| sum + more);
    sum.map(|sum| sum.to_string()).unwrap_or_default()
}
