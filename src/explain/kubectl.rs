//! Commands to paste. Every word passes through [`shell_word`].

use serde_json::{Value, json};

use crate::{
    api::names::{SINGLETON_NAME, STACK_NAME, STEWARD},
    k8s::meta::Id,
    kueue::names::QUEUE_GROUP,
    text::shell_word,
};

pub const KUEUE: Id<'static> =
    Id { namespace: "", group: "kueue.openshift.io", kind: "Kueue", name: SINGLETON_NAME };

/// One of Kueue's cluster-scoped objects.
pub fn queue_object<'a>(kind: &'a str, name: &'a str) -> Id<'a> {
    Id { namespace: "", group: QUEUE_GROUP, kind, name }
}

#[derive(Clone, Debug, Default)]
pub struct Kubectl {
    /// Without it, a fix would go to whichever cluster is current.
    pub context: Option<String>,
}

impl Kubectl {
    pub fn run(&self, words: &[&str]) -> String {
        self.command("kubectl", words)
    }

    pub fn steward(&self, words: &[&str]) -> String {
        self.command(STEWARD, words)
    }

    fn command(&self, program: &str, words: &[&str]) -> String {
        let context = self.context.iter().flat_map(|context| ["--context", context]);
        let words = [program].into_iter().chain(context).chain(words.iter().copied());
        words.map(shell_word).collect::<Vec<_>>().join(" ")
    }

    /// The word by which a command names it.
    pub fn object(&self, id: Id<'_>) -> String {
        let Id { group, kind, name, .. } = id;
        // Kubernetes has a Workload of its own, and other projects have Notebooks and Jobs.
        let plain =
            ["", "apps", "batch"].contains(&group) || (group == QUEUE_GROUP && kind != "Workload");
        match plain {
            true => id.to_string(),
            false => format!("{}.{group}/{name}", kind.to_lowercase()),
        }
    }

    pub fn on(&self, verb: &str, id: Id<'_>, rest: &[&str]) -> String {
        let (object, namespace) = (self.object(id), id.namespace);
        let scope: &[&str] = if namespace.is_empty() { &[] } else { &["-n", namespace] };
        self.run(&[&[verb, &object], scope, rest].concat())
    }

    pub fn describe(&self, id: Id<'_>) -> String {
        self.on("describe", id, &[])
    }

    pub fn label(&self, id: Id<'_>, key: &str, value: &str) -> String {
        self.on("label", id, &[&format!("{key}={value}"), "--overwrite"])
    }

    /// Has every controller look at the object again, and leaves it as it was.
    pub fn touch(&self, id: Id<'_>) -> String {
        const KEY: &str = "queue-steward.io/touched";
        let set = self.on("annotate", id, &[&format!("{KEY}=true")]);
        format!("{set} && {}", self.on("annotate", id, &[&format!("{KEY}-")]))
    }

    /// A JSON patch if `patch` is an array, else a merge patch.
    pub fn patch(&self, id: Id<'_>, patch: &Value) -> String {
        self.on("patch", id, &[patch_type(patch), "-p", &patch.to_string()])
    }

    /// Merges `settings` into `spec.components.kueue`.
    pub fn set_in_stack(&self, settings: Value) -> String {
        self.patch_stack(&json!({"spec": {"components": {"kueue": settings}}}))
    }

    pub fn patch_stack(&self, patch: &Value) -> String {
        self.run(&["patch", "dss", STACK_NAME, patch_type(patch), "-p", &patch.to_string()])
    }

    pub fn create(&self, object: &Value) -> String {
        let create = self.run(&["create", "-f", "-"]);
        format!("printf %s {} | {create}", shell_word(&object.to_string()))
    }
}

fn patch_type(patch: &Value) -> &'static str {
    if patch.is_array() { "--type=json" } else { "--type=merge" }
}

pub fn add(path: &str, value: impl Into<Value>) -> Value {
    json!({"op": "add", "path": path, "value": value.into()})
}
