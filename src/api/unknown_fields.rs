//! Misspelt and misplaced fields of a stack, found by comparing it with its schema.
//!
//! Most objects of the schema are closed: any other field is a mistake. Those that take a
//! DataScienceCluster's fields are open: another field is a mistake only if it resembles one of ours.

use std::fmt;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    JSONSchemaProps, JSONSchemaPropsOrArray,
};
use serde_json::Value;

use crate::text::{clipped, nearest};

const OPEN: &str = "x-kubernetes-preserve-unknown-fields";
const COMPONENTS: &str = "spec.components";
const KUEUE: &str = "spec.components.kueue";
/// That of `spec.components.kueue.dra`. Deeper names, such as `namespace`, are anybody's.
const DEEPEST_DISTINCTIVE: usize = 4;
/// Each is compared with every name of the schema, and a stack may hold any number.
const MOST: usize = 32;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnknownField {
    pub path: String,
    /// The path of the field that was likely meant.
    pub nearest: Option<String>,
}

impl UnknownField {
    pub(crate) fn is_under_kueue(&self) -> bool {
        is_below(&self.path, KUEUE)
    }

    /// Whether Kueue's settings may lack something without it, wherever it has landed.
    pub(crate) fn is_meant_for_kueue(&self) -> bool {
        let holds_settings =
            |meant: &str| meant == KUEUE || is_below(meant, KUEUE) || is_below(KUEUE, meant);
        self.is_under_kueue() || self.nearest.as_deref().is_some_and(holds_settings)
    }
}

fn is_below(path: &str, ancestor: &str) -> bool {
    path.strip_prefix(ancestor).is_some_and(|rest| rest.starts_with('.'))
}

impl fmt::Display for UnknownField {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: unknown field", self.path)?;
        self.nearest.iter().try_for_each(|meant| write!(f, "; did you mean {meant}?"))
    }
}

/// Has the API server store the fields that `schema` lacks. It would otherwise drop them, without a
/// word under server-side apply, before anybody could report them.
pub(super) fn preserve(schema: &mut JSONSchemaProps) {
    if let Some(JSONSchemaPropsOrArray::Schema(items)) = &mut schema.items {
        preserve(items);
    }
    if let Some(fields) = &mut schema.properties {
        let written_by_users = fields.iter_mut().filter(|(name, _)| *name != "status");
        written_by_users.for_each(|(_, field)| preserve(field));
        schema.x_kubernetes_preserve_unknown_fields = Some(true);
    }
}

/// `root` is the schema as the types give it, before [`preserve`].
pub(super) fn find(root: &Value, stack: &Value) -> Vec<UnknownField> {
    let mut search = Search { declared: Vec::new(), found: Vec::new() };
    search.declare("spec".to_owned(), "spec", &root["properties"]["spec"]);
    search.declared.sort_by_key(|field| field.depth());
    for (name, value) in fields(stack) {
        match name {
            "apiVersion" | "kind" | "metadata" | "status" => {}
            _ => search.field("", root, name, value),
        }
    }
    search.found
}

struct Declared<'a> {
    path: String,
    name: &'a str,
}

impl Declared<'_> {
    fn depth(&self) -> usize {
        self.path.split('.').count()
    }

    fn is_distinctive(&self) -> bool {
        self.depth() <= DEEPEST_DISTINCTIVE
    }
}

struct Search<'a> {
    /// Shallowest first, and Kueue's before another component's.
    declared: Vec<Declared<'a>>,
    found: Vec<UnknownField>,
}

impl<'a> Search<'a> {
    fn declare(&mut self, path: String, name: &'a str, schema: &'a Value) {
        let (shape, step) = schema.get("items").map_or((schema, "."), |items| (items, "[]."));
        let mut below: Vec<_> = fields(&shape["properties"]).collect();
        below.sort_by_key(|(name, _)| *name != "kueue");
        for (name, field) in below {
            self.declare(format!("{path}{step}{name}"), name, field);
        }
        self.declared.push(Declared { path, name });
    }

    fn walk(&mut self, path: &str, schema: &Value, value: &Value) {
        if let (Some(schema), Some(items)) = (schema.get("items"), value.as_array()) {
            for (index, item) in items.iter().enumerate() {
                self.walk(&format!("{path}[{index}]"), schema, item);
            }
        } else if schema.get("properties").is_some() {
            fields(value).for_each(|(name, value)| self.field(path, schema, name, value));
        }
    }

    /// `schema` is that of `parent`, which has the field `name`.
    fn field(&mut self, parent: &str, schema: &Value, name: &str, value: &Value) {
        let path = join(parent, name);
        if let Some(schema) = schema["properties"].get(name) {
            return self.walk(&path, schema, value);
        }
        if self.found.len() >= MOST {
            return;
        }
        let open = schema[OPEN] == true;
        let eligible = || self.declared.iter().filter(|field| !open || field.is_distinctive());
        let named = |name: &str| Some(eligible().find(|field| field.name == name)?.path.clone());
        let siblings = fields(&schema["properties"]).map(|(name, _)| name);
        let meant = named(name)
            .or_else(|| nearest(name, siblings).map(|sibling| join(parent, sibling)))
            .or_else(|| named(nearest(name, eligible().map(|field| field.name))?));
        if !open || meant.is_some() || (parent == COMPONENTS && !value.is_object()) {
            self.found.push(UnknownField { path, nearest: meant });
        } else if parent == COMPONENTS {
            self.foreign_component(&path, value);
        }
    }

    /// A component that we ignore may still have swallowed Kueue's settings.
    fn foreign_component(&mut self, path: &str, component: &Value) {
        for (name, _) in fields(component).filter(|(name, _)| *name != "managementState") {
            let ours = |field: &&Declared<'_>| {
                field.name == name && field.is_distinctive() && field.path.starts_with(KUEUE)
            };
            let meant = self.declared.iter().find(ours).map(|field| field.path.clone());
            if meant.is_some() {
                self.found.push(UnknownField { path: join(path, name), nearest: meant });
            }
        }
    }
}

/// A null is no field, as for the API server.
fn fields(object: &Value) -> impl Iterator<Item = (&str, &Value)> {
    let all = object.as_object().into_iter().flatten();
    all.filter(|(_, value)| !value.is_null()).map(|(name, value)| (name.as_str(), value))
}

fn join(parent: &str, name: &str) -> String {
    let name = clipped(name, 128);
    if parent.is_empty() { name } else { format!("{parent}.{name}") }
}
