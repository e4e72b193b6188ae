//! The bundle and the catalog say what the base says.

use std::fs;

use queue_steward::client::yaml;
use serde_json::{Value, json};

use super::{base, bundle, chart, csv, generate, olm, only, programs, whole_base};
use crate::support::{
    control_plane::repository,
    process::Scratch,
    rig::{find, items, text},
    steward,
};

fn base_with(kind: &str, change: impl FnOnce(&mut Value)) -> Vec<Value> {
    let mut base = programs().concat();
    change(base.iter_mut().find(|object| object["kind"] == kind).unwrap());
    base
}

#[test]
fn generated_files_match_their_sources() {
    let mut files = generate::crds().unwrap();
    files.extend(olm::files(repository(), whole_base()).unwrap());
    files.extend(chart::files(repository(), whole_base()).unwrap());

    let outdated = generate::outdated(repository(), &files);
    let leftovers = generate::leftovers(repository(), &files).unwrap();

    assert!(
        outdated.is_empty() && leftovers.is_empty(),
        "run `cargo run --example manifests`: {outdated:?} differ, {leftovers:?} are left over"
    );
    assert_eq!(steward::run(["crds"], "").stdout, files["crds/datasciencestacks.yaml"]);
}

#[test]
fn a_change_to_the_base_outdates_the_bundle() {
    let changes = [
        ("ClusterRole", "/rules/0/verbs/0", "clusterserviceversion"),
        ("Deployment", "/spec/template/spec/containers/0/args/0", "clusterserviceversion"),
        ("ValidatingWebhookConfiguration", "/webhooks/0/failurePolicy", "clusterserviceversion"),
        ("Role", "/rules/0/verbs/0", "role"),
        ("CustomResourceDefinition", "/spec/scope", "customresourcedefinition"),
    ];
    let before = olm::files(repository(), &programs().concat()).unwrap();
    let checkout = Scratch::create();
    for (path, content) in &before {
        checkout.write(path, content);
    }
    for (kind, field, file) in changes {
        let base = base_with(kind, |object| *object.pointer_mut(field).unwrap() = json!("other"));

        let after = olm::files(repository(), &base).unwrap();

        let outdated = generate::outdated(&checkout.path(""), &after);
        assert!(
            matches!(outdated[..], [path] if path.ends_with(&format!(".{file}.yaml"))),
            "{kind}: {outdated:?}"
        );
    }

    let stray = format!("{}/stray.yaml", generate::MANIFESTS);
    checkout.write(&stray, "");
    assert_eq!(generate::leftovers(&checkout.path(""), &before).unwrap(), [stray]);
}

#[test]
fn what_olm_cannot_express_is_refused_rather_than_dropped() {
    let refusal = |base: Vec<Value>| olm::files(repository(), &base).unwrap_err().to_string();
    let webhook = |field: &str, value: Value| {
        base_with("ValidatingWebhookConfiguration", |object| object["webhooks"][0][field] = value)
    };
    let with = |object: Value| [whole_base(), &[object]].concat();

    assert!(refusal(webhook("namespaceSelector", json!({}))).contains("namespaceSelector"));
    assert!(refusal(webhook("matchConditions", json!([]))).contains("matchConditions"));
    let elsewhere = json!({"service": {"name": "other", "port": 443}});
    assert!(refusal(webhook("clientConfig", elsewhere)).contains("no such Service"));
    assert!(refusal(with(json!({"kind": "CronJob"}))).contains("CronJob"));
    assert!(refusal(with(json!({"kind": "ClusterRole"}))).contains("one ClusterRole"));
    let undescribed = base_with("CustomResourceDefinition", |crd| {
        crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["status"].take();
    });
    assert!(refusal(undescribed).contains("status.conditions"));
}

#[test]
fn the_csv_installs_for_all_namespaces_and_needs_no_other_operator() {
    let csv = csv();
    let spec = &csv["spec"];

    let modes = items(&spec["installModes"]).iter().filter(|mode| mode["supported"] == true);
    assert_eq!(modes.map(|mode| text(&mode["type"])).collect::<Vec<_>>(), ["AllNamespaces"]);
    assert_eq!(spec["minKubeVersion"], "1.29.0");
    assert_eq!(spec["customresourcedefinitions"].get("required"), None);
    assert_eq!(super::files_in("deploy/bundle/metadata").len(), 1, "only annotations.yaml");
    let crd = only(&olm::programs(&bundle())[0], "CustomResourceDefinition").clone();
    assert_eq!(spec["customresourcedefinitions"]["owned"][0]["name"], crd["metadata"]["name"]);
}

#[test]
fn the_image_is_this_release_and_is_listed_for_mirroring() {
    let spec = &csv()["spec"];
    let pod = &spec["install"]["spec"]["deployments"][0]["spec"]["template"]["spec"];
    let image = text(&pod["containers"][0]["image"]);

    assert!(
        image.ends_with(concat!(":", env!("CARGO_PKG_VERSION"))) || image.contains("@sha256:"),
        "{image} is not the version in Cargo.toml; see deploy/base/kustomization.yaml"
    );
    assert_eq!(find(&spec["relatedImages"], "image", &image)["name"], "queue-steward");
}

#[test]
fn the_bundle_and_catalog_images_are_named_after_the_operators() {
    for image in ["", ":1.0", "@sha256:ab", ":1.0@sha256:ab"] {
        let image = format!("example.com:5000/team/steward{image}");
        let mut base = whole_base().to_vec();
        for deployment in base.iter_mut().filter(|object| object["kind"] == "Deployment") {
            deployment["spec"]["template"]["spec"]["containers"][0]["image"] = json!(image);
        }

        let all: String = olm::files(repository(), &base).unwrap().into_values().collect();

        assert!(all.contains("example.com:5000/team/steward-bundle:"), "{image}");
        assert!(all.contains("example.com:5000/team/steward-catalog:"), "{image}");
        assert!(!all.contains("example.com/queue-steward"), "{image}");
        assert_eq!(all.contains("/disconnected: 'true'"), image.contains('@'), "{image}");
    }
}

#[test]
fn the_subscription_leads_through_the_catalog_to_the_csv() {
    let read = |path: &str| -> Value {
        let text = fs::read_to_string(repository().join(path)).unwrap();
        yaml::documents(&text).map(Result::unwrap).collect()
    };
    let (objects, csv) = (read("deploy/olm/subscription.yaml"), csv());
    let catalog = read("deploy/catalog/configs/queue-steward/catalog.yaml");
    let wanted = &find(&objects, "kind", "Subscription")["spec"];
    let source = &find(&objects, "kind", "CatalogSource")["metadata"];
    let [channel, bundle] = ["olm.channel", "olm.bundle"].map(|is| find(&catalog, "schema", is));

    assert_eq!(wanted["source"], source["name"]);
    let account = &only(base(), "ServiceAccount")["metadata"]["name"];
    assert_ne!(&source["name"], account, "the catalog's pod would run with our rights");
    assert_eq!(wanted["sourceNamespace"], source["namespace"]);
    assert_eq!((&wanted["name"], &wanted["channel"]), (&channel["package"], &channel["name"]));
    assert_eq!(channel["entries"][0]["name"], bundle["name"]);
    assert_eq!(bundle["name"], csv["metadata"]["name"]);
    let package = &find(&bundle["properties"], "type", "olm.package")["value"];
    assert_eq!(package["version"], csv["spec"]["version"]);
}
