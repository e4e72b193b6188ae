use queue_steward::{cluster::source::Source, plan, store::Health};
use serde_json::{Value, json};

use super::world::{World, to_json, world};
use crate::{
    support::{
        crds,
        objects::{
            self, CSV, KUEUE, LOCAL_QUEUE, OPERATOR_CONDITION, OPERATORS_NAMESPACE,
            managed_namespace, object,
        },
        requests::{kind_of, name_of},
        rig::{condition, frameworks, message, names, verdict},
    },
    upgrades::BASE,
};

fn listing(list: &str) -> Value {
    objects::kueue(json!({"integrations": {"frameworks": list.split(' ').collect::<Vec<_>>()}}))
}

#[test]
fn train_job_waits_for_operator_1_2() {
    let report = world(1).report();

    assert_eq!(verdict(&report, "framework/TrainJob"), "Withheld/VersionTooOld");
    assert_eq!(
        message(&report, "framework/TrainJob"),
        "TrainJob needs kueue-operator 1.2 or later; found 1.1.0"
    );
    assert_eq!(condition(&report, "Ready"), "True/InStep");
}

#[test]
fn the_schema_is_a_gate_of_its_own() {
    assert_eq!(
        verdict(&world(2).with(crds::kueue(1)).report(), "framework/TrainJob"),
        "Withheld/NotInSchema"
    );
}

#[test]
fn of_two_csvs_the_one_that_succeeded_counts_and_else_the_lower() {
    let version = |old, new| {
        let both = world(1)
            .with_csv("kueue-operator.v1.1.0", old)
            .with_csv("kueue-operator.v1.2.0-3", new);
        both.plan().operators[0].version.clone()
    };

    assert_eq!(version("Replacing", "Succeeded"), "1.2.0");
    assert_eq!(version("Replacing", "Installing"), "1.1.0");
    assert_eq!(version("Succeeded", "Succeeded"), "1.1.0");
}

#[test]
fn a_condition_counts_only_with_the_very_csv_that_controls_it() {
    let name = format!("{OPERATORS_NAMESPACE}/kueue-operator.v1.2.0");
    let impostors = [
        world(2).edit(CSV, &name, |csv| csv["metadata"]["uid"] = "another".into()),
        world(2).edit(CSV, &name, |csv| {
            csv["metadata"]["labels"] = json!({"olm.copiedFrom": "elsewhere"})
        }),
        world(2).edit(OPERATOR_CONDITION, &name, |it| {
            it["metadata"]["ownerReferences"][0]["controller"] = false.into()
        }),
        world(2).without(CSV, &name).with_csv("kueue-operator.extra.v1.2.0", "Succeeded"),
    ];
    for world in impostors {
        assert_eq!(condition(&world.report(), "Ready"), "False/KueueOperatorNotInstalled");
        assert_eq!(world.plan().objects, []);
    }
}

#[test]
fn jax_job_is_never_written_even_when_asked_for() {
    let world = world(5).asking(json!({"frameworks": {"enable": ["JaxJob"]}})).applied();

    assert!(!frameworks(world.kueue()).contains("JaxJob"));
    assert_eq!(condition(&world.report(), "Ready"), "False/WouldStopKueue");
}

#[test]
fn someone_elses_setting_that_would_stop_kueue_makes_the_stack_unready() {
    for fatal in ["JaxJob", "JobSet"] {
        let report = world(5).written_by("argocd", listing(&format!("Pod {fatal}"))).report();

        assert_eq!(verdict(&report, &format!("framework/{fatal}")), "Conflict/OwnedByOther");
        assert_eq!(condition(&report, "Ready"), "False/OwnedByOther");
    }
}

#[test]
fn disabling_pod_takes_the_frameworks_that_need_it_unless_one_is_someone_elses() {
    let no_pod = json!({"frameworks": {"disable": ["Pod"]}});

    let ours = world(1).applied().asking(no_pod.clone()).applied();
    assert_eq!(frameworks(ours.kueue()), names("BatchJob PyTorchJob RayCluster RayJob"));
    assert_eq!(verdict(&ours.report(), "framework/Deployment"), "Withheld/DependencyMissing");

    let shared =
        world(1).written_by("argocd", listing("Deployment")).applied().asking(no_pod).applied();
    assert!(frameworks(shared.kueue()).is_superset(&names("Deployment Pod")));
    assert_eq!(verdict(&shared.report(), "framework/Pod"), "Conflict/OwnedByOther");
}

#[test]
fn the_list_is_never_emptied() {
    let none = json!({"frameworks": {"disable": BASE.split(' ').collect::<Vec<_>>()}});

    assert_eq!(world(1).asking(none.clone()).plan().objects, []);
    let world = world(1).applied().asking(none).applied();
    assert_eq!(frameworks(world.kueue()), names("BatchJob"));
    assert_eq!(condition(&world.report(), "Ready"), "False/LimitExceeded");
}

#[test]
fn in_a_full_list_those_asked_for_come_before_table_order_but_after_live_ones() {
    let singleton = |kind| object(("operator.openshift.io/v1", kind), "cluster", json!({}));
    let crowded = ["MPIJob", "PaddleJob", "TFJob", "XGBoostJob"]
        .into_iter()
        .fold(world(2), |world, kind| world.with_crd("kubeflow.org", kind))
        .with_crd("workload.codeflare.dev", "AppWrapper")
        .with_all(["JobSetOperator", "LeaderWorkerSetOperator"].map(singleton));
    let asked = json!({"frameworks": {"enable": ["LeaderWorkerSet"]}});

    assert_eq!(
        verdict(&crowded.clone().asking(asked.clone()).report(), "framework/JobSet"),
        "Withheld/LimitExceeded"
    );
    let later = crowded.applied().asking(asked).report();
    assert_eq!(verdict(&later, "framework/LeaderWorkerSet"), "Withheld/LimitExceeded");
    assert_eq!(condition(&later, "Ready"), "False/LimitExceeded");
}

#[test]
fn a_framework_that_is_no_longer_asked_for_goes_at_once_but_a_discovered_one_lingers() {
    let asked = world(5).asking(json!({"frameworks": {"enable": ["MPIJob"]}})).applied();
    assert!(!frameworks(asked.asking(json!({})).applied().kueue()).contains("MPIJob"));

    let discovered = world(5).with_crd("kubeflow.org", "MPIJob").applied();
    assert_eq!(discovered.without_crd("mpijobs.kubeflow.org").plan().changes().count(), 0);
}

#[test]
fn a_component_says_whether_kueue_can_serve_it() {
    let trainer = |world: World| condition(&world.needing("trainer").report(), "TrainerReady");
    assert_eq!(
        trainer(world(1).with_csv("jobset-operator.v1.0.0", "Succeeded")),
        "False/VersionTooOld"
    );
    assert_eq!(trainer(world(2)), "False/DependencyMissing");
    assert_eq!(trainer(world(2).with_csv("jobset-operator.v1.0.0", "Succeeded")), "True/InStep");
    assert_eq!(
        condition(&world(3).needing("sparkoperator").report(), "Ready"),
        "False/VersionTooOld"
    );

    let chosen =
        world(2).asking(json!({"frameworks": {"disable": ["RayCluster"]}})).needing("ray").report();
    assert_eq!(condition(&chosen, "RayReady"), "False/DisabledByUser");
    assert_eq!(condition(&chosen, "Ready"), "True/InStep");
}

#[test]
fn only_a_running_labelled_job_in_a_managed_namespace_holds_its_framework_back() {
    let adopted = world(5)
        .written_by("opendatahub", listing("Pod"))
        .with(managed_namespace("team"))
        .with(objects::namespace("other"));
    let with_job = |name: &str, change: fn(&mut Value)| {
        let mut job = objects::running_job(name);
        change(&mut job);
        verdict(&adopted.clone().with(job).report(), "framework/BatchJob")
    };

    assert_eq!(with_job("team/train", |_| {}), "Withheld/WouldDisrupt");
    assert_eq!(with_job("other/train", |_| {}), "Enabled/Default");
    assert_eq!(
        with_job("team/train", |job| job["spec"]["suspend"] = true.into()),
        "Enabled/Default"
    );
    assert_eq!(
        with_job("team/train", |job| job["metadata"]["labels"] = json!({})),
        "Enabled/Default"
    );
    assert_eq!(
        with_job("team/train", |job| job["status"] =
            json!({"conditions": [{"type": "Failed", "status": "True"}]})),
        "Enabled/Default"
    );
}

#[test]
fn where_kueue_takes_unlabelled_jobs_those_hold_a_framework_back_too() {
    let mut kueue = listing("Pod");
    kueue["spec"]["config"]["workloadManagement"] = json!({"labelPolicy": "None"});
    let world = world(5)
        .written_by("admin", kueue)
        .with(managed_namespace("team"))
        .with(objects::deployment("team/web", 1));

    assert_eq!(verdict(&world.report(), "framework/Deployment"), "Withheld/WouldDisrupt");
}

#[test]
fn without_managed_fields_existing_settings_are_someone_elses() {
    let report = world(5)
        .with(listing("Pod RayJob"))
        .asking(json!({"frameworks": {"disable": ["RayJob"]}}))
        .report();

    assert_eq!(verdict(&report, "framework/RayJob"), "Conflict/OwnedByOther");
    assert!(report["notes"].to_string().contains("managedFields"));
}

#[test]
fn ready_mirrors_what_kueue_reports_of_itself() {
    let with = |name: &str, status: &str| {
        let conditions = json!({"conditions": [{"type": name, "status": status}]});
        let report = world(5)
            .applied()
            .edit(KUEUE, "cluster", |kueue| kueue["status"] = conditions)
            .report();
        [condition(&report, "KueueAvailable"), condition(&report, "Ready")]
    };

    assert_eq!(with("Available", "True"), ["True/InStep", "True/InStep"]);
    assert_eq!(with("Progressing", "True"), ["Unknown/NotReported", "True/InStep"]);
    assert_eq!(with("Available", "False"), ["False/KueueUnavailable", "False/KueueUnavailable"]);
    assert_eq!(with("Degraded", "True"), ["False/KueueDegraded", "False/KueueDegraded"]);
}

#[test]
fn a_terminating_kueue_is_left_alone() {
    let world =
        world(1).applied().with(crds::kueue(2)).with_csv("kueue-operator.v1.2.0", "Succeeded");
    let world = world.edit(KUEUE, "cluster", |kueue| {
        kueue["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z".into()
    });

    assert_eq!(world.plan().objects, []);
    assert_eq!(condition(&world.report(), "Ready"), "False/Terminating");
}

#[test]
fn whatever_cannot_be_read_nothing_changes_and_the_cause_shows() {
    let driver = "gpu.example.com";
    let world = world(5)
        .asking(json!({"autoCreateQueues": true, "adminGroups": ["ml"], "legacyConfig": {"namespace": "odh"}}))
        .with_crd("kubeflow.org", "MPIJob")
        .with_all(crds::queues("v1beta2"))
        .with_all([
            object(("operator.openshift.io/v1", "JobSetOperator"), "cluster", json!({})),
            objects::legacy_config("odh", "fairSharing: {enable: true}"),
            objects::counters_gate(true),
            objects::node("a", json!({"cpu": "4"})),
            objects::driver_class(driver),
            objects::partitioned_slice("a", driver),
            managed_namespace("team"),
        ])
        .applied();
    for &source in Source::ALL {
        let mut snapshot = world.snapshot();
        let stack = snapshot.cluster.stack().unwrap().clone();
        let table = snapshot.cluster.table_mut(source);
        table.set_health(Health::Unread);
        table.set_health(Health::Failed("forbidden".to_owned()));
        snapshot.answer(plan::plan(&stack, &snapshot.cluster).unanswered(&snapshot.cluster));

        let report = to_json(&plan::plan(&stack, &snapshot.cluster));

        assert_eq!(report["changes"], json!([]), "{source:?}");
        assert_eq!(verdict(&report, &format!("watch/{}", source.label())), "Withheld/ReadFailed");
        let is_optional = source.is_optional(&stack.spec.components.kueue.capacity);
        let ready = if is_optional { "True/InStep" } else { "False/ReadFailed" };
        assert_eq!(condition(&report, "Ready"), ready, "{source:?}");
    }
}

#[test]
fn while_pod_has_to_stay_so_does_what_needs_it() {
    for theirs in ["StatefulSet", "Pod"] {
        let world = world(1).written_by("argocd", listing(theirs)).applied();

        let report = world.asking(json!({"frameworks": {"disable": ["Pod"]}})).report();

        assert_eq!(report["changes"], json!([]), "{theirs}");
        let said = message(&report, "framework/Pod");
        assert!(said.contains(&format!(r#""value":"{theirs}""#)), "{said}");
    }
}

#[test]
fn an_unknown_version_does_not_shorten_a_long_list() {
    let singleton = |kind| object(("operator.openshift.io/v1", kind), "cluster", json!({}));
    let long = ["MPIJob", "PaddleJob", "TFJob", "XGBoostJob"]
        .into_iter()
        .fold(world(4), |world, kind| world.with_crd("kubeflow.org", kind))
        .with_all(["JobSetOperator", "LeaderWorkerSetOperator"].map(singleton))
        .applied();
    assert_eq!(frameworks(long.kueue()).len(), 15);

    let doubtful = long
        .without_crd("mpijobs.kubeflow.org")
        .without(CSV, &format!("{OPERATORS_NAMESPACE}/kueue-operator.v1.4.0"))
        .with_csv("kueue-operator.vnext", "Succeeded");

    assert_eq!(doubtful.report()["changes"], json!([]));
}

#[test]
fn an_unqueued_deployment_holds_its_framework_back_only_beside_a_local_queue_named_default() {
    let beside = |queue: &str| {
        let world = world(5)
            .written_by("admin", listing("Pod"))
            .with(managed_namespace("team"))
            .with(objects::deployment("team/web", 1))
            .with(object(LOCAL_QUEUE, queue, json!({"spec": {"clusterQueue": "any"}})));
        verdict(&world.report(), "framework/Deployment")
    };

    assert_eq!(beside("team/default"), "Withheld/WouldDisrupt");
    assert_eq!([beside("team/main"), beside("other/default")], ["Enabled/Default"; 2]);
}

#[test]
fn files_that_may_have_left_a_kind_out_say_so() {
    let needed = [
        object(("operator.openshift.io/v1", "JobSetOperator"), "cluster", json!({})),
        objects::counters_gate(true),
        objects::partitioned_slice("a", "gpu.example.com"),
    ];
    let whole = world(5)
        .asking(json!({"autoCreateQueues": true}))
        .with(objects::driver_class("gpu.example.com"))
        .with_all(needed.clone())
        .applied();
    for left_out in &needed {
        let kind = kind_of(left_out);
        let noted = |world: &World| {
            world.report()["notes"].to_string().contains(&format!("The input has no {},", kind.1))
        };

        assert!(!noted(&whole), "{kind:?}");
        assert!(noted(&whole.clone().without(kind, &name_of(left_out))), "{kind:?}");
    }
}

#[test]
fn from_operator_1_3_disabling_pod_takes_nothing_else() {
    let no_pod = json!({"frameworks": {"disable": ["Pod"]}});
    let kept = |world: World| frameworks(world.asking(no_pod.clone()).applied().kueue());

    assert!(kept(world(2).applied()).is_disjoint(&names("Pod Deployment StatefulSet")));
    for list in [kept(world(3)), kept(world(3).applied())] {
        assert!(list.is_superset(&names("Deployment StatefulSet")) && !list.contains("Pod"));
    }
    let upgrading = world(2).applied().with_csv("kueue-operator.v1.3.0", "Installing");
    assert!(kept(upgrading).is_superset(&names("Pod Deployment StatefulSet")));
}

#[test]
fn a_framework_is_off_while_a_kind_that_its_controller_watches_is_missing() {
    let trainer =
        world(5).applied().with_all(crds::trainer()).with_crd("jobset.x-k8s.io", "JobSet");
    assert_eq!(verdict(&trainer.report(), "framework/TrainJob"), "Enabled/Default");
    for crd in ["jobsets.jobset.x-k8s.io", "trainingruntimes.trainer.kubeflow.org"] {
        let without = trainer.clone().without_crd(crd).applied();

        assert!(!frameworks(without.kueue()).contains("TrainJob"));
        assert_eq!(verdict(&without.report(), "framework/TrainJob"), "Withheld/WouldStopKueue");
        assert!(message(&without.report(), "framework/TrainJob").contains(crd));
    }

    let ray_job =
        |minor| verdict(&world(minor).with_crd("ray.io", "RayJob").report(), "framework/RayJob");
    assert_eq!([2, 3].map(ray_job), ["Enabled/Default", "Withheld/WouldStopKueue"]);
}

#[test]
fn a_crd_without_the_version_that_kueue_queues_is_not_reported_as_enabled() {
    let old = world(5).with(crds::open("kubeflow.org", "MPIJob", "Namespaced", &["v1"]));
    let asked = old.clone().asking(json!({"frameworks": {"enable": ["MPIJob"]}}));

    for world in [&old, &asked] {
        assert_eq!(verdict(&world.report(), "framework/MPIJob"), "Withheld/DependencyMissing");
        assert!(message(&world.report(), "framework/MPIJob").contains("only at v2beta1"));
    }
    assert_eq!(condition(&asked.report(), "Ready"), "False/DependencyMissing");
    let theirs = old.written_by("admin", listing("MPIJob")).report();
    assert_eq!(verdict(&theirs, "framework/MPIJob"), "Conflict/OwnedByOther");
    assert_ne!(condition(&theirs, "Ready"), "False/OwnedByOther");
}

#[test]
fn a_clusters_first_kueue_suspends_no_running_job_and_a_later_one_abandons_none() {
    let first =
        world(4).with_all([objects::managed_namespace("ml"), objects::running_job("ml/job")]);
    let later = first.clone().with_all(crds::queues("v1beta2"));

    assert_eq!(verdict(&first.report(), "framework/BatchJob"), "Withheld/WouldDisrupt");
    assert_eq!(verdict(&first.report(), "framework/Deployment"), "Enabled/Default");
    assert_eq!(verdict(&later.report(), "framework/BatchJob"), "Enabled/Default");
}
