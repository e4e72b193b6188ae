//! The guard for writes that can stop or freeze running work.

use queue_steward::{
    client::files,
    cluster::questions::{Answer, Question},
    plan,
};
use serde_json::{Value, json};

use super::world::{World, to_json, world};
use crate::support::{
    objects::{
        self, LEADER_WORKER_SET, LOCAL_QUEUE, NAMESPACE, WORKLOAD, managed_namespace, object,
        old_namespace, running_job,
    },
    rig::{message, verdict},
};

const HELD: &str = "Withheld/WouldDisrupt";
const STATEFUL_SET: (&str, &str) = ("apps/v1", "StatefulSet");

fn adopted(minor: u32, list: &str) -> World {
    let list: Vec<&str> = list.split(' ').collect();
    world(minor)
        .written_by("admin", objects::kueue(json!({"integrations": {"frameworks": list}})))
        .with(object(("operator.openshift.io/v1", "LeaderWorkerSetOperator"), "cluster", json!({})))
}

fn with_queues(world: World) -> World {
    world.asking(json!({"autoCreateQueues": true})).with(objects::node("a", json!({"cpu": "4"})))
}

fn default_queue() -> Value {
    object(LOCAL_QUEUE, "team/default", json!({"spec": {"clusterQueue": "any"}}))
}

fn labelled(mut object: Value) -> Value {
    object["metadata"]["labels"]["kueue.x-k8s.io/queue-name"] = "default".into();
    object
}

fn migrates(world: &World) -> bool {
    let labels = world.clone().applied().get(NAMESPACE, "team")["metadata"]["labels"].clone();
    labels["kueue.openshift.io/managed"] == "true"
}

#[test]
fn whichever_write_would_freeze_a_long_running_kind_is_held_back() {
    for kind in [objects::DEPLOYMENT, STATEFUL_SET, LEADER_WORKER_SET] {
        for (replicas, held) in [(1, true), (0, false)] {
            let server = object(kind, "team/web", json!({"spec": {"replicas": replicas}}));
            let off = adopted(5, "Pod").with(managed_namespace("team")).with(server.clone());
            let on = adopted(5, &format!("Pod {}", kind.1)).with(server);

            let writes = [
                (off.with(default_queue()), format!("framework/{}", kind.1)),
                (
                    with_queues(on.clone()).with(managed_namespace("team")),
                    "localqueue/team/default".to_owned(),
                ),
                (on.with(old_namespace("team")).with(default_queue()), "namespace/team".to_owned()),
            ];
            for (world, subject) in writes {
                let decisions = world.report()["decisions"].clone();
                let said = decisions.as_array().unwrap().iter().any(|decision| {
                    decision["subject"] == subject
                        && decision["reason"] == "WouldDisrupt"
                        && decision["message"].to_string().contains(&format!("{} team/web", kind.1))
                });
                assert_eq!(said, held, "{kind:?} {subject}: {decisions}");
            }
        }
    }
}

/// The first `default` LocalQueue's verdict, beside these objects.
fn default_queue_beside(world: &World, objects: impl IntoIterator<Item = Value>) -> String {
    let world = with_queues(world.clone()).with(managed_namespace("team")).with_all(objects);
    verdict(&world.report(), "localqueue/team/default")
}

fn unqueued_job(patch: Value) -> Value {
    let mut job = object(objects::JOB, "team/train", json!({"spec": {"completions": 2}}));
    json_patch::merge(&mut job, &patch);
    job
}

#[test]
fn a_running_job_that_names_no_queue_withholds_the_first_default_queue() {
    let held = |patch| default_queue_beside(&world(5), [unqueued_job(patch)]) == HELD;
    let owned_by = |version, kind| {
        let owner = json!({"apiVersion": version, "kind": kind, "controller": true});
        json!({"metadata": {"ownerReferences": [owner]}})
    };

    assert!(held(json!({})) && held(json!({"status": {"active": 2}})));
    assert!(held(owned_by("batch/v1", "CronJob")));
    assert!(!held(owned_by("jobset.x-k8s.io/v1alpha2", "JobSet")));
    assert!(!held(labelled(json!({}))) && !held(json!({"spec": {"suspend": true}})));
    assert!(!held(json!({"status": {"conditions": [{"type": "Complete", "status": "True"}]}})));
    assert!(!held(json!({"metadata": {"namespace": "other"}})));
}

#[test]
fn a_job_that_began_during_the_wait_withholds_it_only_until_it_has_made_its_pods() {
    let held = |status: Value| {
        let labels = json!({"queue-steward.io/unqueued": "true"});
        let late = unqueued_job(json!({"metadata": {"labels": labels}, "status": status}));
        default_queue_beside(&world(5), [late]) == HELD
    };

    assert!(held(json!({"active": 1})));
    assert!(!held(json!({"active": 1, "succeeded": 1})));
}

#[test]
fn a_default_queue_through_which_work_holds_quota_is_made_again_whatever_runs_beside_it() {
    let admitted = crate::support::fleet::admitted("team/older", ("default", "default-flavor"), 1);
    let waiting = object(WORKLOAD, "team/newer", json!({"spec": {"queueName": "default"}}));

    for unqueued in [unqueued_job(json!({})), objects::deployment("team/web", 1)] {
        assert_ne!(default_queue_beside(&world(5), [unqueued.clone(), admitted.clone()]), HELD);
        assert_eq!(default_queue_beside(&world(5), [unqueued, waiting.clone()]), HELD);
    }
}

#[test]
fn a_namespace_is_not_migrated_while_that_would_suspend_a_job() {
    let old = |minor, list| adopted(minor, list).with(old_namespace("team"));
    let busy = with_queues(old(3, "BatchJob")).with(running_job("team/train"));

    assert!(!migrates(&busy));
    assert!(message(&busy.report(), "namespace/team").contains("Job team/train"));
    assert!(busy.applied().get(LOCAL_QUEUE, "team/default").is_null());
    assert!(!migrates(&world(5).with(old_namespace("team")).with(running_job("team/train"))));

    assert!(migrates(&old(3, "BatchJob").with(running_job("other/train"))));
    assert!(migrates(&old(3, "BatchJob").with(objects::deployment("team/web", 1))));
    assert!(migrates(&old(3, "Pod").with(running_job("team/train"))), "BatchJob stays off");
    assert!(migrates(&old(2, "BatchJob").with(running_job("team/train"))), "Kueue has it already");
}

#[test]
fn a_look_that_fails_holds_a_migration_back() {
    let mut snapshot = adopted(5, "BatchJob").with(old_namespace("team")).snapshot();
    let framework = queue_steward::kueue::framework::Framework::BatchJob;
    let jobs = Question::RunningJobs { framework, unlabelled: false };
    snapshot.cluster.answers.insert(jobs, Answer::Failed("forbidden".to_owned()));

    let report = to_json(&plan::offline(&mut snapshot).unwrap());

    assert_eq!(verdict(&report, "namespace/team"), HELD);
    assert!(message(&report, "namespace/team").contains("forbidden"));
}

#[test]
fn through_operator_1_2_a_labelled_job_in_an_unmanaged_namespace_counts() {
    let on = |minor| {
        let world = adopted(minor, "Pod").with(objects::namespace("other"));
        verdict(&world.with(running_job("other/train")).report(), "framework/BatchJob")
    };

    assert_eq!([1, 2, 3, 5].map(on), [HELD, HELD, "Enabled/Default", "Enabled/Default"]);
}

#[test]
fn only_a_pod_that_kueue_has_marked_holds_pod_back() {
    let mut pod = labelled(object(("v1", "Pod"), "team/one", objects::pod_template()));
    let beside = |pod: &Value| {
        let world = adopted(5, "BatchJob").with(managed_namespace("team")).with(pod.clone());
        let report = world.with(labelled(objects::deployment("team/web", 1))).report();
        ["Pod", "Deployment", "StatefulSet"].map(|it| verdict(&report, &format!("framework/{it}")))
    };

    assert_eq!(beside(&pod), ["Enabled/Default"; 3]);
    pod["metadata"]["labels"]["kueue.x-k8s.io/managed"] = "true".into();
    assert_eq!(beside(&pod), [HELD; 3]);
}

#[test]
fn many_harmless_objects_do_not_hide_one_that_would_freeze() {
    let harmless = (0..9).map(|n| labelled(objects::deployment(&format!("team/a{n}"), 1)));
    let world = adopted(5, "Pod").with(managed_namespace("team")).with(default_queue());

    let report = world.with_all(harmless).with(objects::deployment("team/z", 1)).report();

    assert!(message(&report, "framework/Deployment").contains("such as Deployment team/z."));
}

#[test]
fn in_files_a_later_copy_of_a_job_or_workload_replaces_an_earlier_one() {
    let report = |world: &World, copies: [&Value; 2]| {
        let mut snapshot = world.snapshot();
        let text = copies.map(Value::to_string).concat();
        files::read_text("copies", &text, &mut |document| snapshot.add(document)).unwrap();
        to_json(&plan::offline(&mut snapshot).unwrap())
    };
    let ended = |open: &Value, how: &str| {
        let mut ended = open.clone();
        ended["status"] = json!({"conditions": [{"type": how, "status": "True"}]});
        ended
    };

    let team = adopted(5, "Pod").with(managed_namespace("team"));
    let running = running_job("team/train");
    let done = ended(&running, "Complete");
    let batch_job = |copies| verdict(&report(&team, copies), "framework/BatchJob");
    assert_eq!(batch_job([&running, &done]), "Enabled/Default");
    assert_eq!(batch_job([&done, &running]), HELD);

    let left = with_queues(team.clone()).applied().with(objects::namespace("team"));
    let open = object(WORKLOAD, "team/train", json!({"spec": {"queueName": "default"}}));
    let finished = ended(&open, "Finished");
    let deletes = |copies| report(&left, copies)["changes"].to_string().contains("delete");
    assert!(deletes([&open, &finished]));
    assert!(!deletes([&finished, &open]));
}
