//! The base in OLM's terms: a bundle, a catalog that offers it, and a subscription to that.
//!
//! What a bundle cannot express is an error, so that the two ways to install never differ quietly.

use std::{collections::BTreeMap, path::Path};

use queue_steward::api::names::{EXPLAINER, STEWARD, VIEWER_ROLE};
use serde_json::{Value, json};

use super::generate::{Files, MANIFESTS, NOTICE, Result, read, render};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const CSV_NAME: &str = concat!(env!("CARGO_PKG_NAME"), ".v", env!("CARGO_PKG_VERSION"));
/// Any release upgrades straight to this one, so a catalog needs to hold no other.
const SKIP_RANGE: &str = concat!("<", env!("CARGO_PKG_VERSION"));
const CHANNEL: &str = "alpha";
/// This webhook answers the same without the filters that OLM cannot set.
const FILTERS_IN_HANDLER: &str = "00-label-job.queue-steward.io";
/// Where OLM mounts the certificate that it issues.
const CERTIFICATE_FLAG: &str = "--webhook-cert-dir=/tmp/k8s-webhook-server/serving-certs";

pub fn files(root: &Path, base: &[Value]) -> Result<Files> {
    let base = &with_certificate_of_olm(base);
    let csv = csv(root, base)?;
    let mut files = Files::new();
    for object in plain_manifests(base)? {
        let (name, kind) = (text(&object["metadata"]["name"]), text(&object["kind"]));
        let path = format!("{MANIFESTS}/{name}.{}.yaml", kind.to_lowercase());
        files.insert(path, render(&[object])?);
    }
    let annotations = bundle_annotations();
    let labels: String =
        annotations.iter().map(|(key, value)| format!("LABEL {key}={value}\n")).collect();
    let dockerfile = format!(
        "{NOTICE}FROM scratch\n{labels}COPY manifests /manifests/\nCOPY metadata /metadata/\n"
    );
    let repository = repository(text(&csv["metadata"]["annotations"]["containerImage"]));
    let rest = [
        ("bundle/Dockerfile", dockerfile),
        ("pipeline/role.yaml", render(&[planner_role(base)?])?),
        ("bundle/metadata/annotations.yaml", render(&[json!({"annotations": annotations})])?),
        ("catalog/configs/queue-steward/catalog.yaml", render(&catalog(&csv, repository))?),
        ("olm/subscription.yaml", render(&subscription(only(base, "Namespace")?, repository))?),
    ];
    files.extend(rest.map(|(path, content)| (format!("deploy/{path}"), content)));
    files.insert(format!("{MANIFESTS}/{STEWARD}.clusterserviceversion.yaml"), render(&[csv])?);
    Ok(files)
}

fn csv(root: &Path, base: &[Value]) -> Result<Value> {
    let programs = programs(base);
    let deployment = only(&programs[0], "Deployment")?;
    let image = &deployment["spec"]["template"]["spec"]["containers"][0]["image"];
    let example = read(&root.join("deploy/samples/gpu-cluster.yaml"))?;

    let mut csv = read(&root.join("deploy/olm/description.yaml"))?;
    csv["apiVersion"] = json!("operators.coreos.com/v1alpha1");
    csv["kind"] = json!("ClusterServiceVersion");
    csv["metadata"]["name"] = json!(CSV_NAME);
    let annotations = &mut csv["metadata"]["annotations"];
    annotations["alm-examples"] = json!(serde_json::to_string_pretty(&[example])?);
    annotations["containerImage"] = image.clone();
    annotations["description"] = json!(env!("CARGO_PKG_DESCRIPTION"));
    annotations["olm.skipRange"] = json!(SKIP_RANGE);
    // A mirror is used only for images that are named by digest.
    annotations["features.operators.openshift.io/disconnected"] =
        json!(text(image).contains('@').to_string());

    let spec = &mut csv["spec"];
    spec["version"] = json!(VERSION);
    spec["relatedImages"] = json!([{"name": STEWARD, "image": image}]);
    let (mut webhooks, mut permissions, mut deployments) = (Vec::new(), Vec::new(), Vec::new());
    let owned =
        list_mut(&mut spec["customresourcedefinitions"], "owned").ok_or("it owns no CRD")?;
    for (owned, kind) in owned.iter_mut().zip(["DataScienceStack", "QueueReview", "UsageRecord"]) {
        describe(owned, crd(base, kind)?)?;
    }
    for objects in &programs {
        let deployment = only(objects, "Deployment")?;
        webhooks.extend(webhook_definitions(objects, deployment)?);
        permissions.push(json!({
            "serviceAccountName": deployment["spec"]["template"]["spec"]["serviceAccountName"],
            "rules": own_role(objects)?["rules"],
        }));
        let metadata = &deployment["metadata"];
        deployments.push(json!({"name": metadata["name"], "label": metadata["labels"], "spec": deployment["spec"]}));
    }
    spec["webhookdefinitions"] = json!(webhooks);
    let install = json!({"clusterPermissions": permissions, "deployments": deployments});
    spec["install"] = json!({"strategy": "deployment", "spec": install});
    Ok(csv)
}

/// The operator's objects, and the explainer's.
pub fn programs(objects: &[Value]) -> [Vec<Value>; 2] {
    let (explainer, operator) = objects.iter().cloned().partition(|object| {
        let name = text(&object["metadata"]["name"]);
        [EXPLAINER, "queuereviews.", "usagerecords."].iter().any(|start| name.starts_with(start))
    });
    [operator, explainer]
}

pub fn crd<'a>(base: &'a [Value], kind: &str) -> Result<&'a Value> {
    Ok(base
        .iter()
        .find(|object| object["spec"]["names"]["kind"] == kind)
        .ok_or_else(|| format!("the base has no CRD of {kind}"))?)
}

/// One that is for people, and is bound to no program.
pub fn is_for_users(object: &Value) -> bool {
    let name = text(&object["metadata"]["name"]);
    name == VIEWER_ROLE || name == format!("{EXPLAINER}-user")
}

/// The ClusterRole of one of [`programs`].
pub fn own_role(objects: &[Value]) -> Result<Value> {
    let others = Vec::from_iter(objects.iter().filter(|object| !is_for_users(object)).cloned());
    only(&others, "ClusterRole").cloned()
}

/// For `plan` in a pipeline: it may list what the operator may list, and do nothing else.
fn planner_role(base: &[Value]) -> Result<Value> {
    let mut role = own_role(&programs(base)[0])?;
    role["metadata"]["name"] = json!(format!("{STEWARD}-planner"));
    let rules = list_mut(&mut role, "rules").ok_or("the operator's ClusterRole has no rules")?;
    rules.retain(|rule| items(&rule["verbs"]).contains(&json!("list")));
    rules.iter_mut().for_each(|rule| rule["verbs"] = json!(["list"]));
    Ok(role)
}

/// The objects that OLM installs as they are, into whichever namespace was chosen.
fn plain_manifests(base: &[Value]) -> Result<Vec<Value>> {
    let called: Vec<_> =
        webhooks(base).map(|(_, hook)| &hook["clientConfig"]["service"]["name"]).collect();
    let mut manifests = Vec::new();
    for object in base {
        match text(&object["kind"]) {
            "ClusterRole" if is_for_users(object) => manifests.push(object.clone()),
            // OLM makes these from the CSV.
            "ServiceAccount" | "ClusterRole" | "ClusterRoleBinding" | "Deployment" => {}
            "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration" => {}
            "Service" if called.contains(&&object["metadata"]["name"]) => {}
            "Namespace" => {}
            // The Role is not in the CSV's `permissions`, which OLM would grant in every namespace.
            "Role"
            | "RoleBinding"
            | "CustomResourceDefinition"
            | "PodDisruptionBudget"
            | "Service"
            | "ConfigMap"
            | "NetworkPolicy" => {
                let mut object = object.clone();
                take(&mut object["metadata"], "namespace");
                // A service account with no namespace is one of the binding's own.
                for subject in list_mut(&mut object, "subjects").into_iter().flatten() {
                    take(subject, "namespace");
                }
                manifests.push(object);
            }
            kind => return Err(format!("the bundle has no place for the base's {kind}").into()),
        }
    }
    Ok(manifests)
}

/// Each webhook, with the type that OLM has for it.
fn webhooks(base: &[Value]) -> impl Iterator<Item = (String, &Value)> {
    base.iter().flat_map(|object| {
        let kind = text(&object["kind"]).replace("WebhookConfiguration", "AdmissionWebhook");
        items(&object["webhooks"]).iter().map(move |webhook| (kind.clone(), webhook))
    })
}

fn webhook_definitions(base: &[Value], deployment: &Value) -> Result<Vec<Value>> {
    let define = |(kind, webhook): (String, &Value)| {
        let mut definition = webhook.clone();
        let name = take(&mut definition, "name");
        for field in ["namespaceSelector", "matchConditions"] {
            if !take(&mut definition, field).is_null() && name != FILTERS_IN_HANDLER {
                return Err(format!("webhook {name}: OLM cannot set {field}").into());
            }
        }
        let called = &take(&mut definition, "clientConfig")["service"];
        let port = base
            .iter()
            .filter(|object| object["kind"] == "Service")
            .filter(|service| service["metadata"]["name"] == called["name"])
            .flat_map(|service| items(&service["spec"]["ports"]))
            .find(|port| port["port"] == called["port"])
            .ok_or_else(|| format!("webhook {name}: the base has no such Service and port"))?;
        definition["type"] = json!(kind);
        definition["generateName"] = name;
        definition["deploymentName"] = deployment["metadata"]["name"].clone();
        definition["webhookPath"] = called["path"].clone();
        // Despite its name, this is the port of the Service that OLM makes.
        definition["containerPort"] = port["port"].clone();
        definition["targetPort"] = port["targetPort"].clone();
        Ok(definition)
    };
    webhooks(base).map(define).collect()
}

/// The operator then makes none of its own, and gets no right to.
fn with_certificate_of_olm(base: &[Value]) -> Vec<Value> {
    let mut base = base.to_vec();
    for object in &mut base {
        let is_for_certificate = |rule: &Value| {
            rule["resources"] == json!(["secrets"])
                || (is_for_webhooks(rule)
                    && rule["verbs"] == json!(["get", "list", "watch", "patch"]))
        };
        take_rules(object, is_for_certificate);
        let args = object.pointer_mut("/spec/template/spec/containers/0/args");
        for arg in args.and_then(Value::as_array_mut).into_iter().flatten() {
            if text(arg).starts_with("--webhook-cert-secret=") {
                *arg = json!(CERTIFICATE_FLAG);
            }
        }
    }
    base
}

/// Whether a role needs the rule only while webhooks are served.
pub fn is_for_webhooks(rule: &Value) -> bool {
    rule["resources"] == json!(["secrets"])
        || rule["apiGroups"] == json!(["admissionregistration.k8s.io"])
}

pub fn take_rules(role: &mut Value, is_taken: impl Fn(&Value) -> bool) -> Vec<Value> {
    let rules = list_mut(role, "rules");
    rules.map(|rules| rules.extract_if(.., |rule| is_taken(rule)).collect()).unwrap_or_default()
}

fn describe(owned: &mut Value, crd: &Value) -> Result<()> {
    let version = &crd["spec"]["versions"][0];
    let schema = &version["schema"]["openAPIV3Schema"];
    owned["name"] = crd["metadata"]["name"].clone();
    owned["kind"] = crd["spec"]["names"]["kind"].clone();
    owned["version"] = version["name"].clone();
    owned["description"] = schema["description"].clone();
    for part in ["spec", "status"] {
        for descriptor in list_mut(owned, &format!("{part}Descriptors")).into_iter().flatten() {
            let path = format!("{part}.{}", text(&descriptor["path"]));
            let field = path.split('.').fold(schema, |schema, name| &schema["properties"][name]);
            let description = field.get("description");
            descriptor["description"] =
                description.ok_or_else(|| format!("the CRD does not describe {path}"))?.clone();
        }
    }
    Ok(())
}

fn bundle_annotations() -> BTreeMap<String, &'static str> {
    let annotations = [
        ("mediatype", "registry+v1"),
        ("manifests", "manifests/"),
        ("metadata", "metadata/"),
        ("package", STEWARD),
        ("channels", CHANNEL),
        ("channel.default", CHANNEL),
    ];
    let key = |name| format!("operators.operatorframework.io.bundle.{name}.v1");
    annotations.map(|(name, value)| (key(name), value)).into()
}

fn catalog(csv: &Value, repository: &str) -> [Value; 3] {
    let spec = &csv["spec"];
    let kinds = items(&spec["customresourcedefinitions"]["owned"]).iter().map(|owned| {
        let group = text(&owned["name"]).split_once('.').map(|(_, group)| group);
        json!({"type": "olm.gvk", "value": {"group": group, "kind": owned["kind"], "version": owned["version"]}})
    });
    let image = format!("{repository}-bundle:{VERSION}");
    // The console lists a package from this, without pulling its bundle.
    let mut listing = json!({
        "annotations": csv["metadata"]["annotations"],
        "crdDescriptions": spec["customresourcedefinitions"],
    });
    let shown = "description displayName installModes keywords maturity minKubeVersion provider";
    for field in shown.split(' ') {
        listing[field] = spec[field].clone();
    }
    let package =
        json!({"type": "olm.package", "value": {"packageName": STEWARD, "version": VERSION}});
    let metadata = json!({"type": "olm.csv.metadata", "value": listing});
    [
        json!({
            "schema": "olm.package",
            "name": STEWARD,
            "defaultChannel": CHANNEL,
            "icon": spec["icon"][0],
        }),
        json!({
            "schema": "olm.channel",
            "package": STEWARD,
            "name": CHANNEL,
            "entries": [{"name": CSV_NAME, "skipRange": SKIP_RANGE}],
        }),
        json!({
            "schema": "olm.bundle",
            "package": STEWARD,
            "name": CSV_NAME,
            "image": image,
            "relatedImages": [{"name": "bundle", "image": image}, spec["relatedImages"][0]],
            "properties": Value::from_iter([package].into_iter().chain(kinds).chain([metadata])),
        }),
    ]
}

fn subscription(namespace: &Value, repository: &str) -> [Value; 4] {
    let home = &namespace["metadata"]["name"];
    // OLM runs a catalog under a service account of the catalog's name, which must not be ours.
    let catalog = format!("{STEWARD}-catalog");
    let object = |version, kind, name: &str, spec: Value| {
        json!({
            "apiVersion": format!("operators.coreos.com/{version}"),
            "kind": kind,
            "metadata": {"name": name, "namespace": home},
            "spec": spec,
        })
    };
    let source = json!({
        "displayName": STEWARD,
        "sourceType": "grpc",
        "image": format!("{repository}-catalog:latest"),
        "updateStrategy": {"registryPoll": {"interval": "30m"}},
        // OLM's other kind of catalog pod would be refused in this namespace.
        "grpcPodConfig": {"securityContextConfig": "restricted"},
    });
    let wanted =
        json!({"name": STEWARD, "channel": CHANNEL, "source": catalog, "sourceNamespace": home});
    [
        namespace.clone(),
        object("v1alpha1", "CatalogSource", &catalog, source),
        object("v1", "OperatorGroup", STEWARD, json!({})),
        object("v1alpha1", "Subscription", STEWARD, wanted),
    ]
}

/// An image's name without its tag and digest. A colon before the last slash is a port's.
fn repository(image: &str) -> &str {
    let name = image.split_once('@').map_or(image, |(name, _)| name);
    name.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).map_or(name, |(name, _)| name)
}

pub fn only<'a>(objects: &'a [Value], kind: &str) -> Result<&'a Value> {
    match objects.iter().filter(|object| object["kind"] == kind).collect::<Vec<_>>()[..] {
        [one] => Ok(one),
        ref all => Err(format!("expected one {kind}, and found {}", all.len()).into()),
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn list_mut<'a>(object: &'a mut Value, field: &str) -> Option<&'a mut Vec<Value>> {
    object.get_mut(field)?.as_array_mut()
}

fn take(object: &mut Value, field: &str) -> Value {
    object.as_object_mut().and_then(|fields| fields.remove(field)).unwrap_or_default()
}
