//! Versions from OLM v1.

use serde_json::json;

use super::world::{World, world};
use crate::support::{
    crds,
    objects::{CSV, OPERATORS_NAMESPACE, object},
    plain_kueue::{CLUSTER_EXTENSION, extension},
    rig::{condition, frameworks, verdict},
};

const OPERATOR: &str = "kueue-operator";
const SINCE_1_4: &str = "framework/SparkApplication";

fn on_olm_v1(version: &str, progress: &str) -> World {
    let csv = format!("{OPERATORS_NAMESPACE}/kueue-operator.v1.4.0");
    world(4).without(CSV, &csv).with(extension(OPERATOR, version, progress))
}

fn version(world: &World) -> String {
    world.plan().operators[0].version.clone()
}

#[test]
fn an_installed_extension_gives_the_same_plan_as_an_operator_condition() {
    let world = on_olm_v1("1.4.0+2", "Succeeded");

    assert_eq!(world.report(), self::world(4).report());
    assert_eq!(world.plan().operators[0].namespace, "extensions");
}

#[test]
fn an_extension_without_a_bundle_is_not_installed() {
    let world = on_olm_v1("1.4.0", "Retrying")
        .edit(CLUSTER_EXTENSION, "my-kueue-operator", |it| it["status"]["install"] = json!(null));

    assert_eq!(condition(&world.report(), "Ready"), "False/KueueOperatorNotInstalled");
}

#[test]
fn job_set_is_found_by_the_name_of_its_package() {
    let resource = object(("operator.openshift.io/v1", "JobSetOperator"), "cluster", json!({}));
    let world = world(4).needing("trainer").with(resource).with_all(crds::trainer());
    let world = world.with_crd("jobset.x-k8s.io", "JobSet");
    let ready = |world: &World| condition(&world.report(), "TrainerReady");

    assert_eq!(ready(&world), "False/DependencyMissing");
    assert_eq!(ready(&world.with(extension("job-set", "1.0.0", "Succeeded"))), "True/InStep");
}

#[test]
fn while_an_extension_moves_nothing_is_added_and_nothing_removed() {
    let newer = world(4).applied().kueue().clone();
    let unseen_edit =
        on_olm_v1("1.3.0", "Succeeded").edit(CLUSTER_EXTENSION, "my-kueue-operator", |it| {
            it["metadata"]["generation"] = json!(2);
            it["status"]["conditions"][0]["observedGeneration"] = json!(1);
        });

    for moving in [on_olm_v1("1.3.0", "RollingOut"), on_olm_v1("1.3.0", "Retrying"), unseen_edit] {
        assert_eq!(verdict(&moving.report(), SINCE_1_4), "Withheld/VersionTooOld");
        assert_eq!(moving.with(newer.clone()).plan().changes().count(), 0);
    }
    let at_rest = on_olm_v1("1.3.0", "Succeeded").with(newer).applied();
    assert!(!frameworks(at_rest.kueue()).contains("SparkApplication"));
}

#[test]
fn of_two_sources_the_lower_adds_and_the_higher_keeps() {
    let newer = world(4).applied().kueue().clone();
    let both = [
        world(4).with(extension(OPERATOR, "1.3.0", "Succeeded")),
        on_olm_v1("1.4.0", "Succeeded").with_csv("kueue-operator.v1.3.0", "Succeeded"),
    ];

    for world in both {
        assert_eq!(version(&world), "1.3.0");
        assert_eq!(verdict(&world.report(), SINCE_1_4), "Withheld/VersionTooOld");
        assert_eq!(world.with(newer.clone()).plan().changes().count(), 0);
    }
}
