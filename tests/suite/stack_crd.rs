//! The `DataScienceStack` CRD.

use queue_steward::{
    api::stack::{crd, validate},
    cluster::facts::Stack,
    store::Fact,
};
use serde_json::{Value, json, value::to_raw_value};

use crate::support::{
    control_plane::{ControlPlane, repository},
    crds,
    fleet::{self, GPU, sharing},
    objects::{CLUSTER_QUEUE, STACK, counter_mapping, gpu_memory_mapping, object, stack},
    operator::Operator,
    rig::{condition, items, message, quota},
    steward,
};

#[test]
fn the_committed_crd_is_the_generated_one() {
    let committed =
        std::fs::read_to_string(repository().join("crds/datasciencestacks.yaml")).unwrap();

    assert!(
        steward::run(["crds"], "").stdout == committed,
        "crds/ is out of date; see docs/development.md"
    );
}

#[test]
fn every_field_has_a_description() {
    fn check(path: &str, schema: &Value) -> usize {
        let fields = schema["properties"].as_object().into_iter().flatten();
        let below = fields.map(|(name, field)| {
            assert!(field["description"].is_string(), "{path}.{name}");
            1 + check(&format!("{path}.{name}"), field)
                + check(&format!("{path}.{name}[]"), &field["items"])
        });
        below.sum()
    }
    assert!(check("", &json!(crd())["spec"]["versions"][0]["schema"]["openAPIV3Schema"]) > 50);
}

#[test]
fn no_enum_offers_null() {
    fn choices(schema: &Value) -> Vec<&Value> {
        let below = match schema {
            Value::Object(fields) => Vec::from_iter(fields.values()),
            _ => Vec::from_iter(items(schema)),
        };
        items(&schema["enum"]).iter().chain(below.into_iter().flat_map(choices)).collect()
    }
    let crd = json!(crd());

    let choices = choices(&crd);

    assert!(choices.contains(&&json!("Pool")), "an optional enum is among them");
    assert!(!choices.contains(&&Value::Null));
}

#[tokio::test]
async fn the_server_and_plan_refuse_the_same_mistakes_and_take_a_data_science_cluster() {
    let plane = ControlPlane::with_kueue_operator(2).await;
    let with_components =
        |components: Value| object(STACK, "default", json!({"spec": {"components": components}}));
    let mapping =
        |name: &str, classes: Vec<String>| json!({"name": name, "deviceClassNames": classes});
    let mapping_all = |list: Vec<Value>| stack(json!({"dra": {"deviceClassMappings": list}}));
    let numbered = |count: usize| (0..count).map(|index| format!("class{index}"));
    let mut own_fallback = gpu_memory_mapping();
    own_fallback["fallbackName"] = "gpu.memory".into();
    let teams = |teams: Value| stack(json!({"sharing": {"reclaim": "Any", "teams": teams}}));
    let pool = |field: &str, keys: &[&str]| stack(json!({"flavors": {"by": "Pool", field: keys}}));
    let organised = |departments: Value, teams: Value| {
        stack(json!({"sharing": {"reclaim": "Any", "departments": departments, "teams": teams}}))
    };
    let in_research = |name, share| json!({"name": name, "share": share, "department": "research"});
    let guaranteed =
        |guarantee: Value| teams(json!([{"name": "a", "share": "5%", "guarantees": [guarantee]}]));
    let dated = |from, until| {
        guaranteed(json!({"flavor": "h100", "nodes": 1, "from": from, "until": until}))
    };
    for (mistake, cause) in [
        (teams(json!([in_research("a", "5%")])), "teams[].department must be"),
        (
            organised(json!([{"name": "a"}]), json!([{"name": "a", "share": "5%"}])),
            "departments[].name cannot",
        ),
        (
            organised(
                json!([{"name": "research", "limit": "30%"}]),
                json!([in_research("a", "20%"), in_research("b", "10.0001%")]),
            ),
            "departments[].limit cannot",
        ),
        (dated("2030-03-02T00:00:00Z", "2030-03-02T01:00:00+02:00"), "until must be after from"),
        (dated("2030-03-01T00:00:00", "2030-03-02T00:00:00Z"), "guarantees[0].from"),
        (guaranteed(json!({"nodes": 1})), "nodes needs flavor"),
        (
            guaranteed(json!({"nodes": 1, "flavor": "h100", "amount": 8})),
            "either resource and amount, or nodes",
        ),
        (guaranteed(json!({"resource": GPU})), "either resource and amount, or nodes"),
        (
            teams(json!([{"name": "a", "share": "5%", "maxRunTime": "0h0m"}])),
            "maxRunTime cannot be zero",
        ),
        (
            stack(json!({"sharing": {"reclaim": "Any", "maxRunTime": "0s"}})),
            "maxRunTime cannot be zero",
        ),
        (stack(json!({"flavors": {"modelLabel": "no label"}})), "flavors.modelLabel"),
        (pool("labels", &["a/b/c"]), "flavors.labels[0]"),
        (pool("topology", &["kubernetes.io/hostname", "rack"]), "last level of topology"),
        (
            stack(json!({"flavors": {"by": "Model", "topology": ["rack"]}})),
            "topology needs by: Pool",
        ),
        (stack(json!({"capacity": {"lossDelay": "-5m"}})), "capacity.lossDelay"),
        (stack(json!({"sharing": {"teams": []}})), "reclaim"),
        (stack(json!({"priorities": {"classes": []}})), "preempt"),
        (teams(json!([{"name": "a", "share": "50"}])), "teams[0].share"),
        (teams(json!([{"name": "a", "share": "101%"}])), "teams[0].share"),
        (teams(json!([{"name": "A b", "share": "5%"}])), "teams[0].name"),
        (
            teams(json!([{"name": "a", "share": "12.5%", "limit": "9%"}])),
            "limit cannot be below share",
        ),
        (
            teams(numbered(257).map(|name| json!({"name": name, "share": "0.1%"})).collect()),
            "at most 256 items",
        ),
        (object(STACK, "other", json!({"spec": {}})), "must be named default"),
        (
            stack(json!({"frameworks": {"enable": ["Pod"], "disable": ["Pod"]}})),
            "both enabled and disabled",
        ),
        (stack(json!({"frameworks": {"enable": ["pod"]}})), "frameworks.enable[0]"),
        (
            with_components(json!({"kueue": {"autoCreateQueues": true}})),
            "managementState is required",
        ),
        (stack(json!({"minimumQuota": {"cpu": "-1"}})), "minimumQuota.cpu"),
        (stack(json!({"defaultLocalQueueName": "Not A Name"})), "defaultLocalQueueName"),
        (
            mapping_all(vec![
                mapping("a", numbered(2).collect()),
                mapping("b", numbered(1).collect()),
            ]),
            "in two mappings",
        ),
        (mapping_all(vec![mapping("a", numbered(9).collect())]), "at most 8 items"),
        (
            mapping_all(numbered(17).map(|name| mapping(&name, vec![name.clone()])).collect()),
            "at most 16 items",
        ),
        (mapping_all(vec![counter_mapping("a", &format!("{}.io", "d".repeat(61)), "true")]), ""),
        (mapping_all(vec![own_fallback]), "another unit"),
    ] {
        let by_server = plane.try_apply(&mistake).await.unwrap_err().to_string();
        let by_us = validate(&mistake).unwrap_err();
        assert!(
            by_server.contains(cause) && by_us.contains(cause),
            "{cause}: {by_server} / {by_us}"
        );
    }

    let pasted = with_components(json!({
        "kueue": {"managementState": "Unmanaged", "defaultClusterQueueName": "default"},
        "dashboard": {"managementState": "Managed"},
        "modelregistry": {"managementState": "Managed", "registriesNamespace": "models"},
        "kserve": {"managementState": "Managed", "nim": {"managementState": "Managed"}, "rawDeploymentServiceConfig": "Headless"},
        "workbenches": {"workbenchNamespace": "notebooks"},
        "ray": {},
    }));
    validate(&pasted).unwrap();
    let _operator = Operator::start(&plane, &[]).await;
    let status = plane.set_stack(&pasted).await;
    assert_eq!(plane.get(STACK, "default").await["spec"], pasted["spec"]);
    assert_eq!(
        [condition(&status, "KserveReady"), condition(&status, "RayReady")],
        ["True/InStep", "/"]
    );

    let table = String::from_utf8(plane.shell("kubectl get dss").stdout).unwrap();
    assert_eq!(
        table.lines().nth(1).unwrap().split_whitespace().take(4).collect::<Vec<_>>(),
        ["default", "True", "InStep", "1.2.0"]
    );
}

#[tokio::test]
async fn a_misspelt_or_misplaced_field_is_reported_with_the_nearest_name() {
    let plane = ControlPlane::with_kueue_operator(4).await;
    let operator = Operator::start(&plane, &[]).await;
    let (managed, floor) = (json!({"managementState": "Managed"}), json!({"cpu": "4"}));
    let with =
        |components: Value| object(STACK, "default", json!({"spec": {"components": components}}));
    let mut mapping = gpu_memory_mapping();
    mapping["fallbackname"] = "gpu".into();
    let cases = [
        (
            stack(json!({"autoCreateQueue": true})),
            "kueue.autoCreateQueue",
            "kueue.autoCreateQueues",
        ),
        (
            stack(json!({"frameworks": {"disabel": ["Pod"]}})),
            "kueue.frameworks.disabel",
            "kueue.frameworks.disable",
        ),
        (stack(json!({"disable": ["Pod"]})), "kueue.disable", "kueue.frameworks.disable"),
        (stack(json!({"ray": managed})), "kueue.ray", "ray"),
        (
            stack(json!({"dra": {"deviceClassMappings": [mapping]}})),
            "kueue.dra.deviceClassMappings[0].fallbackname",
            "kueue.dra.deviceClassMappings[0].fallbackName",
        ),
        (with(json!({"Kueue": managed})), "Kueue", "kueue"),
        (with(json!({"keueue": managed})), "keueue", "kueue"),
        (with(json!({"managementState": "Managed"})), "managementState", "kueue.managementState"),
        (with(json!({"minimumQuota": floor})), "minimumQuota", "kueue.minimumQuota"),
        (
            with(json!({"dashboard": {"minimumQuota": floor}})),
            "dashboard.minimumQuota",
            "kueue.minimumQuota",
        ),
        (
            with(json!({"ray": {"managmentState": "Managed"}})),
            "ray.managmentState",
            "ray.managementState",
        ),
    ]
    .map(|(stack, typed, meant)| {
        (stack, format!("spec.components.{typed}"), format!("spec.components.{meant}"))
    });
    let outside = [
        (json!({"spec": {"kueue": managed}}), "spec.kueue", "spec.components.kueue"),
        (
            json!({"spec": {"components": {"ray": managed}}, "components": {"kueue": managed}}),
            "components",
            "spec.components",
        ),
    ]
    .map(|(body, typed, meant)| (object(STACK, "default", body), typed.into(), meant.into()));

    for (mistake, typed, meant) in cases.into_iter().chain(outside) {
        let advice = format!("unknown field; did you mean {meant}?");
        assert_eq!(validate(&mistake), Err(format!("{typed}: {advice}")));

        let status = plane.set_stack(&mistake).await;
        assert_eq!(condition(&status, "Ready"), "False/UnknownField", "{typed}");
        assert_eq!(message(&status, &format!("field/{typed}")), advice);
        assert_eq!(validate(&plane.get(STACK, "default").await), Ok(()), "a dump can be read");
    }
    operator.settled().await;
    assert!(plane.kueue().await.is_null(), "half of what was meant has been acted on");

    let beside = with(json!({"kueue": managed, "minimumQuota": floor}));
    assert_eq!(condition(&plane.set_stack(&beside).await, "KueueConfigured"), "True/InStep");

    plane.delete(STACK, "default").await;
    let file = plane.scratch.write("stack.json", stack(json!({"adminGroup": ["a"]})).to_string());
    let applied = plane.shell(&format!("kubectl apply --validate=false -f {}", file.display()));
    assert!(applied.status.success(), "{applied:?}");
    let advice = plane.wait_for_condition("Ready", "False/UnknownField").await;
    assert!(advice.contains("did you mean spec.components.kueue.adminGroups?"), "{advice}");

    plane.delete(STACK, "default").await;
    plane.apply(&stack(json!({"legacyConfig": {"namespace": "kube-sytsem"}}))).await;
    let advice = plane.wait_for_condition("Ready", "False/DependencyMissing").await;
    assert!(advice.contains("no such namespace; did you mean kube-system?"), "{advice}");

    let status = plane.set_stack(&with(json!({"kueue": managed, "trainer": managed}))).await;
    assert!(status["conditions"].to_string().contains("OLM package job-set "), "{status}");
}

#[tokio::test]
async fn beside_a_typo_quota_follows_the_hardware_under_the_last_good_settings() {
    let plane = ControlPlane::with_kueue_operator(4).await;
    plane.install_crds(&fleet::kueue_crds("v1beta2")).await;
    let add_node = async |name| plane.apply(&fleet::node(name, "A100", 8)).await;
    let wait_for_gpus = async |gpus: &str| {
        plane.wait_for(CLUSTER_QUEUE, "vision", |queue| quota(queue, GPU) == gpus).await
    };
    let with_share =
        |field: &str, share| fleet::stack(json!({field: sharing(&[("vision", share)])}));
    add_node("a").await;
    let mut operator = Operator::start(&plane, &[]).await;
    plane.set_stack(&with_share("sharing", "25%")).await;

    // The status that answers this edit waits for a write that keeps being put off.
    let mut slow = with_share("sharing", "50%");
    slow["spec"]["components"]["kueue"]["frameworks"] = json!({"enable": ["MPIJob"]});
    operator.process.terminate().await;
    operator = Operator::start(&plane, &["--settle=1h"]).await;
    plane.apply(&slow).await;
    let stored = |stack: &Value| stack["status"]["lastGoodSettings"].to_string().contains("50%");
    let early = plane.wait_for(STACK, "default", stored).await;
    assert_eq!(early["status"]["observedGeneration"], 1);
    operator.process.terminate().await;

    plane.apply(&with_share("shareing", "100%")).await;
    add_node("b").await;
    let planned = plane.plan(&["-o", "json"]).json();
    assert_eq!(planned["teams"][0]["quota"][GPU], "8");
    operator = Operator::start(&plane, &[]).await;
    wait_for_gpus("8").await;
    let said = plane.wait_for_condition("Ready", "False/UnknownField").await;
    assert!(said.contains("last good settings stay in force"), "{said}");

    let mut dedented = fleet::stack(json!({}));
    dedented["spec"]["components"]["sharing"] = sharing(&[("vision", "100%")]);
    plane.set_stack(&dedented).await;
    add_node("c").await;
    wait_for_gpus("12").await;

    let mut stopped = with_share("shareing", "100%");
    stopped["spec"]["components"]["kueue"]["managementState"] = "Removed".into();
    assert_eq!(condition(&plane.set_stack(&stopped).await, "KueueConfigured"), "False/Removed");
    add_node("d").await;
    operator.settled().await;
    assert_eq!(quota(&plane.get(CLUSTER_QUEUE, "vision").await, GPU), "12");
    plane.apply(&with_share("shareing", "100%")).await;
    wait_for_gpus("16").await;
}

#[tokio::test]
async fn server_side_apply_can_empty_every_block() {
    /// The pointer of each optional object, map and list, and whether it has a required field.
    fn blocks(pointer: &str, schema: &Value, found: &mut Vec<(String, bool)>) {
        if schema["items"].is_object() {
            blocks(&format!("{pointer}/0"), &schema["items"], found);
        }
        for (name, field) in schema["properties"].as_object().into_iter().flatten() {
            let pointer = format!("{pointer}/{name}");
            let is_required = items(&schema["required"]).contains(&json!(name));
            if (field["type"] == "object" || field["type"] == "array") && !is_required {
                found.push((pointer.clone(), field["required"].is_array()));
            }
            blocks(&pointer, field, found);
        }
    }
    let plane = ControlPlane::start().await;
    plane.install_steward().await;
    let guarantees = json!([{"resource": GPU, "amount": 1}]);
    let budgets = json!([{"resource": GPU, "hours": 1, "per": "Day"}]);
    let mut full = stack(json!({
        "frameworks": {"enable": ["Pod"], "disable": ["RayJob"]},
        "dra": {"deviceClassMappings": [gpu_memory_mapping()]},
        "minimumQuota": {"cpu": 1},
        "flavors": {"by": "Pool", "labels": ["zone"], "topology": ["rack"]},
        "capacity": {"lossDelay": "1m"},
        "sharing": {
            "reclaim": "Any",
            "fairSharing": {"betweenTeams": true},
            "departments": [{"name": "d", "limit": "9%"}],
            "teams": [{"name": "a", "share": "5%", "guarantees": guarantees, "budgets": budgets}],
        },
        "history": {"keepDays": 30},
        "priorities": {"preempt": "Never", "classes": [{"name": "a", "value": 1}]},
        "adminGroups": ["a"],
        "viewerGroups": ["a"],
        "legacyConfig": {"namespace": "a"},
    }));
    let mut all = vec![("/spec".to_owned(), false)];
    let root = &json!(crd())["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"];
    blocks("/spec", &root["spec"], &mut all);
    for name in root["spec"]["properties"]["components"]["properties"].as_object().unwrap().keys() {
        full["spec"]["components"][name]["managementState"] = "Managed".into();
    }

    for (pointer, has_required_field) in all {
        let block = full.pointer(&pointer).unwrap_or_else(|| panic!("the test lacks {pointer}"));
        let empty = if block.is_array() { json!([]) } else { json!({}) };
        for emptied in [Value::Null].into_iter().chain((!has_required_field).then_some(empty)) {
            plane.apply(&full).await;
            let mut edited = full.clone();
            *edited.pointer_mut(&pointer).unwrap() = emptied.clone();

            let stored = plane.try_apply(&edited).await;

            let stored = stored.unwrap_or_else(|error| panic!("{pointer}: {emptied}: {error}"));
            let left = stored.pointer(&pointer).unwrap_or(&Value::Null);
            assert!(left.is_null() || *left == emptied, "{pointer}: {emptied}: {left}");
            let read = Stack::read(&to_raw_value(&stored).unwrap());
            assert!(read.is_ok(), "{pointer}: {emptied}: {read:?}");
            assert_eq!(validate(&stored), Ok(()), "{pointer}: {emptied}");
        }
    }
}

#[test]
#[ignore = "needs QUEUE_STEWARD_SHARED"]
fn no_field_of_a_data_science_cluster_is_taken_for_a_typo() {
    fn every_field(schema: &Value) -> Value {
        match schema["properties"].as_object() {
            Some(fields) => {
                fields.iter().map(|(name, field)| (name.clone(), every_field(field))).collect()
            }
            None => schema["enum"].get(0).cloned().unwrap_or("any".into()),
        }
    }
    let crd = crds::real_or("opendatahub/datascienceclusters", || panic!("no real CRD"));

    for version in [0, 1].map(|index| &crd["spec"]["versions"][index]) {
        let spec = every_field(&version["schema"]["openAPIV3Schema"]["properties"]["spec"]);
        assert!(spec["components"]["dashboard"].is_object());
        assert_eq!(validate(&object(STACK, "default", json!({"spec": spec}))), Ok(()));
    }
}

#[test]
fn every_reason_has_a_row_in_the_manual() {
    let read = |path| std::fs::read_to_string(repository().join(path)).unwrap();
    let (source, manual) = (read("src/api/status.rs"), read("docs/reference/reasons.md"));
    let (variants, _) = source.split_once("pub enum Reason {").unwrap().1.split_once('}').unwrap();
    let reasons: Vec<&str> =
        variants.split(',').map(str::trim).filter(|name| !name.is_empty()).collect();

    assert!(reasons.contains(&"WouldDisrupt"));
    for reason in reasons {
        assert!(manual.contains(&format!("`{reason}`")), "{reason}");
    }
}
