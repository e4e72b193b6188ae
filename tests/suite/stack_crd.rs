//! The `DataScienceStack` CRD.

use queue_steward::api::stack::{crd, validate};
use serde_json::{Value, json};

use crate::support::{
    control_plane::{ControlPlane, repository},
    crds,
    objects::{STACK, counter_mapping, gpu_memory_mapping, object, stack},
    operator::Operator,
    rig::{condition, message},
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
    for (mistake, cause) in [
        (stack(json!({"flavors": {"modelLabel": "no label"}})), "flavors.modelLabel"),
        (pool("labels", &["a/b/c"]), "flavors.labels[0]"),
        (pool("topology", &["kubernetes.io/hostname", "rack"]), "last level of topology"),
        (stack(json!({"flavors": {"topology": ["rack"]}})), "topology needs by: Pool"),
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
    let (source, manual) = (read("src/api/status.rs"), read("docs/troubleshooting.md"));
    let (variants, _) = source.split_once("pub enum Reason {").unwrap().1.split_once('}').unwrap();
    let reasons: Vec<&str> =
        variants.split(',').map(str::trim).filter(|name| !name.is_empty()).collect();

    assert!(reasons.contains(&"WouldDisrupt"));
    for reason in reasons {
        assert!(manual.contains(&format!("`{reason}`")), "{reason}");
    }
}
