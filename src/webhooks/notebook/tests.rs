//! The corners of the decision, from JSON to JSON. The main paths are in `tests/suite/webhooks`.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{
    decide::{Decision, decide, profile_to_apply},
    document,
    refusal::{Change, Policy},
};
use crate::{
    api::names::{
        HARDWARE_PROFILE_ANNOTATION, HARDWARE_PROFILE_NAMESPACE_ANNOTATION, INJECTED_ANNOTATION,
    },
    kueue::names::QUEUE_NAME_LABEL,
};

struct Admitted {
    object: Value,
    warnings: String,
}

const NEWEST: Policy =
    Policy { has_default_queue: false, manages_unlabelled: false, has_newer_rules: true };
const BESIDE_DEFAULT: Policy = Policy { has_default_queue: true, ..NEWEST };

/// `spec` is that of whichever profile the notebook names.
fn admit(old: Option<&Value>, sent: &Value, spec: &Value) -> Admitted {
    admit_under(NEWEST, old, sent, spec)
}

fn admit_under(policy: Policy, stored: Option<&Value>, sent: &Value, spec: &Value) -> Admitted {
    let read = |object: &Value| document::read(&object.to_string(), "team", "").unwrap();
    let (old, model, json) = (stored.map(read), read(sent), sent.to_string());
    let profile = Arc::new(serde_json::from_value(json!({"spec": spec})).unwrap());
    let lookup = profile_to_apply(old.as_ref(), &model).map(|_| Ok(profile));
    let Decision::Admit { notebook, mut warnings } = decide(old.as_ref(), &model, lookup.as_ref())
    else {
        panic!("denied");
    };
    let (patch, patched) = document::patch(&json, &model, &notebook).unwrap();
    let mut object = sent.clone();
    json_patch::patch(&mut object, &patch).unwrap();
    assert_eq!(read(&object), *notebook, "the patch is not the decision");
    if let Some((old, stored)) = old.as_ref().zip(stored) {
        let change = Change::between((old, &stored.to_string()), (&notebook, &patched));
        warnings.extend(change.and_then(|change| change.warning(policy)));
    }
    Admitted { object, warnings: warnings.join("\n") }
}

fn notebook(pod: Value) -> Value {
    let mut spec = json!({"containers": [{"name": "lab"}]});
    json_patch::merge(&mut spec, &pod);
    naming("first", &json!({"metadata": {"name": "lab"}, "spec": {"template": {"spec": spec}}}))
}

fn sized(resources: Value) -> Value {
    notebook(json!({"containers": [{"name": "lab", "resources": resources}]}))
}

fn annotated(notebook: &Value, key: &str, value: impl Into<Value>) -> Value {
    let mut notebook = notebook.clone();
    json_patch::merge(&mut notebook, &json!({"metadata": {"annotations": {key: value.into()}}}));
    notebook
}

fn naming(profile: impl Into<Value>, notebook: &Value) -> Value {
    annotated(notebook, HARDWARE_PROFILE_ANNOTATION, profile)
}

fn defaults(counts: Value) -> Value {
    let entry = |(name, count)| json!({"identifier": name, "defaultCount": count});
    json!({"identifiers": counts.as_object().unwrap().iter().map(entry).collect::<Value>()})
}

fn queue(name: &str, priority_class: &str) -> Value {
    json!({"scheduling": {"kueue": {"localQueueName": name, "priorityClass": priority_class}}})
}

fn pod(notebook: &Value) -> &Value {
    &notebook["spec"]["template"]["spec"]
}

fn resources(notebook: &Value) -> &Value {
    &pod(notebook)["containers"][0]["resources"]
}

#[test]
fn fields_that_we_do_not_know_survive_with_their_spelling() {
    let toleration = json!({"key": "mine", "operator": "Exists", "value": "", "future": 1});
    let own = json!({"requests": {"memory": "1024Mi"}, "claims": [{"name": "gpu"}]});
    let containers = json!([{"name": "lab", "future": true, "resources": own}]);
    let sent = notebook(json!({"containers": containers, "tolerations": [toleration]}));
    let mut profile = defaults(json!({"cpu": 2, "memory": "4Gi"}));
    profile["scheduling"] = json!({"node": {"tolerations": [{"key": "gpu"}]}});

    let created = admit(None, &sent, &profile).object;
    let removed = admit(Some(&created), &naming(Value::Null, &created), &profile).object;

    assert_eq!(pod(&created)["tolerations"], json!([{"key": "gpu"}, toleration]));
    assert_eq!(resources(&created)["requests"], json!({"cpu": "2", "memory": "1024Mi"}));
    assert_eq!(removed["spec"], sent["spec"]);
}

#[test]
fn a_value_that_a_client_respelt_is_still_ours() {
    let created = admit(None, &notebook(json!({})), &defaults(json!({"cpu": 2}))).object;
    let mut sent = naming(Value::Null, &created);
    sent["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"]["cpu"] =
        "2000m".into();

    assert_eq!(resources(&admit(Some(&created), &sent, &json!({})).object), &Value::Null);
}

#[test]
fn the_limit_of_a_users_gpu_request_outlives_the_profile() {
    let sent = sized(json!({"requests": {"nvidia.com/gpu": "2"}}));
    let created = admit(None, &sent, &defaults(json!({"nvidia.com/gpu": 1}))).object;

    for next in [Value::Null, "second".into()] {
        let updated = admit(Some(&created), &naming(next, &created), &json!({})).object;
        assert_eq!(resources(&updated)["limits"], json!({"nvidia.com/gpu": "2"}));
    }
}

#[test]
fn a_users_own_contradiction_is_kept_and_pointed_out() {
    let sent = sized(json!({"requests": {"cpu": "4"}, "limits": {"cpu": "3"}}));

    let Admitted { object, warnings } = admit(None, &sent, &defaults(json!({"cpu": 1})));

    assert_eq!(resources(&object), resources(&sent));
    assert!(warnings.contains("4 cpu is not allowed with its limit of 3"), "{warnings}");
}

#[test]
fn a_resource_set_for_the_whole_pod_gets_no_default() {
    let sent = notebook(json!({"resources": {"limits": {"cpu": "1"}}}));

    let created = admit(None, &sent, &defaults(json!({"cpu": 2, "memory": "1Gi"}))).object;

    assert_eq!(resources(&created)["limits"], json!({"memory": "1Gi"}));
}

#[test]
fn a_lone_container_stays_the_main_one_when_a_sidecar_joins() {
    let sent = notebook(json!({"containers": [{"name": "jupyter"}]}));
    let profile = defaults(json!({"cpu": 2}));
    let mut created = admit(None, &sent, &profile).object;
    let containers = &mut created["spec"]["template"]["spec"]["containers"];
    containers.as_array_mut().unwrap().insert(0, json!({"name": "proxy"}));

    assert_eq!(pod(&created)["containers"][1]["resources"]["requests"]["cpu"], "2");
    assert_eq!(admit(None, &created, &profile).object, created);
}

#[test]
fn without_a_main_container_only_the_placement_is_applied() {
    let sent = notebook(json!({"containers": [{"name": "a"}, {"name": "b"}]}));
    let mut profile = defaults(json!({"cpu": 2}));
    json_patch::merge(&mut profile, &queue("gpu", ""));

    let Admitted { object, warnings } = admit(None, &sent, &profile);

    assert_eq!(object["spec"], sent["spec"]);
    assert_eq!(object["metadata"]["labels"], json!({QUEUE_NAME_LABEL: "gpu"}));
    assert!(warnings.contains(r#"no container is named "lab""#), "{warnings}");
}

#[test]
fn spelling_out_the_profiles_namespace_is_no_switch() {
    let created = admit(None, &notebook(json!({})), &queue("old", "")).object;
    let in_namespace = |name| annotated(&created, HARDWARE_PROFILE_NAMESPACE_ANNOTATION, name);
    let queue_in = |name| {
        let updated = admit(Some(&created), &in_namespace(name), &queue("new", "")).object;
        updated["metadata"]["labels"][QUEUE_NAME_LABEL].clone()
    };

    assert_eq!([queue_in("team"), queue_in("shared")], ["old", "new"]);
}

#[test]
fn a_terminating_notebook_is_left_alone() {
    let created = admit(None, &notebook(json!({})), &queue("old", "")).object;
    let mut sent = naming("second", &created);
    sent["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z".into();

    assert_eq!(admit(Some(&created), &sent, &queue("new", "")).object, sent);
}

#[test]
fn the_stored_format_stays_readable() {
    let record = concat!(
        r#"{"version":1,"profile":"team/first","container":"lab","requests":{"cpu":"2"},"#,
        r#""limits":{"cpu":"2"},"queue":"gpu","priorityClass":"high"}"#
    );
    let mut profile = defaults(json!({"cpu": 2}));
    json_patch::merge(&mut profile, &queue("gpu", "high"));

    let created = admit(None, &notebook(json!({})), &profile).object;
    let extended =
        annotated(&created, INJECTED_ANNOTATION, record.replacen('{', r#"{"later":[],"#, 1));
    let removed = admit(Some(&extended), &naming(Value::Null, &extended), &profile).object;

    assert_eq!(created["metadata"]["annotations"][INJECTED_ANNOTATION], record);
    assert_eq!(removed["metadata"], json!({"name": "lab"}));
}

#[test]
fn a_record_that_cannot_be_read_takes_nothing_back() {
    let mut own = sized(json!({"requests": {"cpu": "2"}}));
    own["metadata"]["labels"] = json!({QUEUE_NAME_LABEL: "mine"});
    let deep = "[".repeat(100_000);
    for record in ["{", "null", &deep, r#"{"queue":"mine"}"#, r#"{"version":2,"queue":"mine"}"#] {
        let Admitted { object, warnings } =
            admit(None, &annotated(&own, INJECTED_ANNOTATION, record), &json!({}));

        assert_eq!(object["metadata"]["labels"], own["metadata"]["labels"]);
        assert!(warnings.contains("cannot be read"), "{warnings}");
    }
}

#[test]
fn a_replacement_keeps_only_the_part_of_the_record_that_still_holds() {
    let profile = defaults(json!({"cpu": 2, "memory": "1Gi"}));
    let created = admit(None, &notebook(json!({})), &profile).object;
    let both = json!({"cpu": "3", "memory": "1Gi"});

    let Admitted { object, warnings } =
        admit(Some(&created), &sized(json!({"requests": both, "limits": both})), &profile);

    let record = object["metadata"]["annotations"][INJECTED_ANNOTATION].as_str().unwrap();
    assert!(record.contains("memory") && !record.contains("cpu"), "{record}");
    assert_eq!(warnings, "");
}

#[test]
fn a_value_removed_from_the_live_object_stays_removed() {
    let mut profile = defaults(json!({"cpu": 2, "nvidia.com/gpu": 1}));
    json_patch::merge(&mut profile, &queue("gpu", "high"));
    let created = admit(None, &notebook(json!({})), &profile).object;
    let mut sent = created.clone();
    sent["metadata"]["labels"] = json!({QUEUE_NAME_LABEL: "gpu"});
    sent["spec"] = sized(json!({"requests": {"cpu": "2"}}))["spec"].take();

    assert_eq!(admit(Some(&created), &sent, &profile).object, sent);
}

#[test]
fn an_edited_manifest_keeps_the_defaults_that_it_does_not_touch() {
    let profile = defaults(json!({"cpu": 2, "memory": "1Gi"}));
    let created = admit(None, &notebook(json!({})), &profile).object;

    let updated = admit(Some(&created), &sized(json!({"limits": {"cpu": "1"}})), &profile).object;

    let expected = json!({"requests": {"memory": "1Gi"}, "limits": {"cpu": "1", "memory": "1Gi"}});
    assert_eq!(resources(&updated), &expected);
}

#[test]
fn a_forged_record_cannot_add_a_value() {
    let forged = r#"{"version":1,"container":"lab","queue":"vip","limits":{"cpu":"9"}}"#;
    let manifest = notebook(json!({}));

    let updated =
        admit(Some(&annotated(&manifest, INJECTED_ANNOTATION, forged)), &manifest, &json!({}));

    assert_eq!(updated.object["spec"], manifest["spec"]);
    assert_eq!(updated.object["metadata"]["labels"], Value::Null);
}

#[test]
fn kueue_refuses_what_its_stateful_set_rules_forbid() {
    let node = json!({"scheduling": {"node": {"nodeSelector": {"zone": "a"}}}});
    let mut larger = defaults(json!({"cpu": 2}));
    json_patch::merge(&mut larger, &queue("a", ""));
    for (from, to, ready, reason) in [
        (queue("a", ""), queue("a", ""), 1, None),
        (queue("a", ""), queue("b", ""), 0, None),
        (queue("a", ""), queue("b", ""), 1, Some("queue cannot change while it runs")),
        (json!({}), queue("a", ""), 0, None),
        (json!({}), queue("a", ""), 1, Some("queue cannot change while it runs")),
        (queue("a", ""), node.clone(), 0, Some("queue label cannot be removed")),
        (node.clone(), queue("a", ""), 0, Some("node selector cannot change")),
        (node, defaults(json!({"cpu": 2})), 1, None),
        (queue("a", ""), larger, 0, Some("requests cannot change")),
        (queue("a", "low"), queue("a", "high"), 1, None),
        (queue("a", "low"), queue("a", ""), 0, Some("priority class cannot be removed")),
        (queue("a", ""), queue("a", "low"), 0, None),
        (queue("a", ""), queue("a", "low"), 1, Some("cannot gain a priority class")),
    ] {
        let mut old = admit(None, &notebook(json!({})), &from).object;
        old["status"] = json!({"readyReplicas": ready});

        let warnings = admit(Some(&old), &naming("second", &old), &to).warnings;

        let foreseen = reason.map_or(warnings.is_empty(), |reason| warnings.contains(reason));
        assert!(foreseen, "{from} to {to} with {ready} ready: {warnings}");
    }
}

#[track_caller]
fn assert_foreseen(policy: Policy, (from, to): (&Value, &Value), ready: u32, reason: Option<&str>) {
    let mut old = admit(None, &notebook(json!({})), from).object;
    old["status"] = json!({"readyReplicas": ready});

    let warnings = admit_under(policy, Some(&old), &naming("second", &old), to).warnings;

    let foreseen = reason.map_or(warnings.is_empty(), |reason| warnings.contains(reason));
    assert!(foreseen, "{from} to {to} with {ready} ready: {warnings}");
}

#[test]
fn beside_a_default_queue_no_label_is_the_same_as_default() {
    let (none, small, large) =
        (json!({}), defaults(json!({"cpu": 1})), defaults(json!({"cpu": 2})));
    let (default, gpu) = (queue("default", ""), queue("gpu", ""));

    assert_foreseen(BESIDE_DEFAULT, (&small, &large), 0, Some("requests cannot change"));
    assert_foreseen(BESIDE_DEFAULT, (&default, &none), 1, None);
    assert_foreseen(BESIDE_DEFAULT, (&none, &default), 1, None);
    assert_foreseen(BESIDE_DEFAULT, (&gpu, &none), 0, None);
    assert_foreseen(BESIDE_DEFAULT, (&gpu, &none), 1, Some("queue cannot change while it runs"));
    let all = Policy { manages_unlabelled: true, ..NEWEST };
    assert_foreseen(all, (&small, &large), 0, Some("requests cannot change"));
}

#[test]
fn through_kueue_0_14_a_running_notebook_keeps_its_priority_class() {
    let old = Policy { has_newer_rules: false, ..NEWEST };
    let switch = (&queue("a", "low"), &queue("a", "high"));

    assert_foreseen(old, switch, 1, Some("priority class cannot change while it runs"));
    assert_foreseen(old, switch, 0, None);
}

#[test]
fn every_field_that_kueue_fixes_is_warned_of_and_no_other() {
    let lab = |field: &str, value: Value| json!({"containers": [{"name": "lab", field: value}]});
    let usual_port = json!([{"name": "notebook-port", "containerPort": 8888}]);
    let old = notebook(json!({}));
    for (pod, what) in [
        (json!({"affinity": {"podAffinity": {}}}), Some("affinity")),
        (json!({"resourceClaims": [{"name": "gpu"}]}), Some("resource claims")),
        (json!({"tolerations": [{"key": "gpu"}]}), Some("tolerations")),
        (json!({"topologySpreadConstraints": [{"maxSkew": 1}]}), Some("topology spread")),
        (json!({"runtimeClassName": "kata"}), Some("runtime class")),
        (json!({"priority": 1}), Some("pod priority")),
        (json!({"overhead": {"cpu": "1"}}), Some("overhead")),
        (json!({"resources": {"requests": {"cpu": "1"}}}), Some("pod as a whole")),
        (json!({"initContainers": [{"name": "setup"}]}), Some("number of containers")),
        (lab("ports", json!([{"containerPort": 6006}])), Some("ports")),
        (
            json!({"containers": [{"name": "new", "resources": {"requests": {"cpu": 1}}}]}),
            Some("requests"),
        ),
        (lab("ports", usual_port), None),
        (lab("image", json!("newer")), None),
        (lab("resources", json!({"limits": {"cpu": "1"}})), None),
        (json!({"tolerations": [], "nodeSelector": {}, "runtimeClassName": ""}), None),
    ] {
        let sent = notebook(pod.clone());

        let warnings = admit_under(BESIDE_DEFAULT, Some(&old), &sent, &json!({})).warnings;

        assert!(what.map_or(warnings.is_empty(), |it| warnings.contains(it)), "{pod}: {warnings}");
        assert_eq!(admit(Some(&old), &sent, &json!({})).warnings, "", "not queued: {pod}");
    }
}

fn on_a_gpu() -> Value {
    let mut profile = defaults(json!({"cpu": 8, "nvidia.com/gpu": 1}));
    json_patch::merge(&mut profile, &queue("gpu", ""));
    admit(None, &notebook(json!({})), &profile).object
}

#[test]
fn a_copy_with_a_renamed_container_gives_back_the_old_profiles_gpu() {
    for (container, with_sidecar) in [("copy", false), ("copy", true), ("x", false), ("x", true)] {
        let mut copy = naming("second", &on_a_gpu());
        copy["metadata"]["name"] = "copy".into();
        let containers = copy["spec"]["template"]["spec"]["containers"].as_array_mut().unwrap();
        containers[0]["name"] = container.into();
        containers.extend(with_sidecar.then(|| json!({"name": "proxy"})));

        let Admitted { object, warnings } = admit(None, &copy, &defaults(json!({"cpu": 1})));

        assert_eq!(resources(&object), &json!({"requests": {"cpu": "1"}, "limits": {"cpu": "1"}}));
        assert_eq!(warnings, "");
    }
}

#[test]
fn a_gpu_that_stays_when_the_queue_goes_is_pointed_out() {
    let mut copy = naming("second", &on_a_gpu());
    copy["spec"] = sized(json!({"limits": {"nvidia.com/gpu": "2"}}))["spec"].take();

    let warnings = admit(None, &copy, &defaults(json!({"cpu": 1}))).warnings;

    assert!(warnings.contains("still asks for nvidia.com/gpu"), "{warnings}");
}

#[test]
fn a_manifest_that_renames_the_container_keeps_what_was_injected() {
    let (created, renamed) = (on_a_gpu(), notebook(json!({"containers": [{"name": "x"}]})));

    let Admitted { object, warnings } = admit(Some(&created), &renamed, &json!({}));

    assert_eq!((resources(&object), &*warnings), (resources(&created), ""));
}

fn random_amounts(random: &mut fastrand::Rng) -> Value {
    let amounts =
        ["cpu", "memory", "nvidia.com/gpu"].map(|name| (name, random.u8(1..4).to_string()));
    amounts.into_iter().filter(|_| random.bool()).collect()
}

fn random_node(random: &mut fastrand::Rng) -> Value {
    let mut keys = ["a", "b", "c"];
    random.shuffle(&mut keys);
    let keys = &keys[random.usize(..3)..];
    let selector: Value = keys.iter().map(|&key| (key, random.u8(..2).to_string())).collect();
    let tolerations: Value = keys.iter().map(|key| json!({"key": key})).collect();
    json!({"nodeSelector": selector, "tolerations": tolerations})
}

fn random_profile(random: &mut fastrand::Rng) -> Value {
    let mut profile = defaults(random_amounts(random));
    let placement = match random.u8(..3) {
        0 => json!({}),
        1 => queue(["a", "b"][random.usize(..2)], ["", "high"][random.usize(..2)]),
        _ => json!({"scheduling": {"node": random_node(random)}}),
    };
    json_patch::merge(&mut profile, &placement);
    profile
}

fn random_notebook(random: &mut fastrand::Rng) -> Value {
    let own = json!({"requests": random_amounts(random), "limits": random_amounts(random)});
    let mut pod = random_node(random);
    pod["containers"] = json!([{"name": "lab", "resources": own}, {"name": "proxy"}]);
    notebook(pod)
}

#[test]
fn a_second_pass_over_any_request_changes_nothing() {
    for seed in 0..500 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let (mut old, mut sent) = (None, random_notebook(random));
        for next in ["second".into(), Value::Null, "third".into(), "unused".into()] {
            let profile = random_profile(random);

            let once = admit(old.as_ref(), &sent, &profile).object;

            assert_eq!(admit(old.as_ref(), &once, &profile).object, once, "seed {seed}");
            assert_eq!(pod(&once)["containers"][1], json!({"name": "proxy"}), "seed {seed}");
            sent = naming(next, &once);
            old = Some(once);
        }
    }
}

#[test]
fn a_switch_gives_the_resources_that_creating_with_the_new_profile_would() {
    for seed in 0..500 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let side = ["requests", "limits"][random.usize(..2)];
        let sent = sized(json!({side: random_amounts(random)}));
        let (first, second) = (random_profile(random), random_profile(random));
        let created = admit(None, &sent, &first).object;

        let switched = admit(Some(&created), &naming("second", &created), &second).object;

        let read = |object: &Value| document::read(&object.to_string(), "team", "").unwrap();
        let fresh = admit(None, &naming("second", &sent), &second).object;
        assert_eq!(read(&switched), read(&fresh), "seed {seed}");
    }
}

#[test]
fn sending_any_manifest_again_keeps_what_was_injected() {
    for seed in 0..500 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let side = ["requests", "limits"][random.usize(..2)];
        let mut manifest = sized(json!({side: random_amounts(random)}));
        manifest["spec"]["template"]["spec"]["tolerations"] =
            random_node(random)["tolerations"].take();
        let created = admit(None, &manifest, &random_profile(random)).object;

        let Admitted { object, warnings } =
            admit(Some(&created), &manifest, &random_profile(random));

        assert_eq!((object, warnings), (created, String::new()), "seed {seed}");
    }
}
