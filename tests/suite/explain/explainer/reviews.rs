//! QueueReviews, the commands' use of them, and the warning at submission.

use futures::future::join_all;
use serde_json::{Value, json};

use super::{cluster_of, let_user_ask};
use crate::{
    explain::{
        check,
        hardware::gpus,
        world::{QUEUE_LABEL, World},
    },
    support::{
        control_plane::{ADMIN, ControlPlane, EXPLAINER, USER},
        explainer::{REVIEW, review},
        notebooks::Answer,
        objects::{CLUSTER_ROLE, JOB, NODE, managed_namespace, node, object},
        rig::{items, text},
        steward::{self, Outcome},
        wait::until,
    },
};

fn busy() -> World {
    let mut world = World::new("v1beta2");
    world.add(managed_namespace("other")).two_gpu_nodes();
    world.job_on("a", "first", 4).job_on("b", "second", 3).job("train", gpus(2));
    world
}

pub fn job(count: u32) -> Value {
    let mut job = check::job(1, count);
    json_patch::merge(
        &mut job,
        &json!({"spec": {"suspend": true, "template": {"spec": {"restartPolicy": "Never"}}}}),
    );
    job
}

fn command(plane: &ControlPlane, user: &str, line: &str, input: &Value) -> Outcome {
    let kubeconfig = plane.kubeconfig(user);
    steward::run(
        line.split(' ').chain(["--kubeconfig", kubeconfig.to_str().unwrap()]),
        input.to_string(),
    )
}

#[track_caller]
fn assert_refused(answer: &Answer, cause: &str) {
    assert!(!answer.accepted && text(&answer.object["message"]).contains(cause), "{answer:?}");
}

#[tokio::test]
async fn with_one_namespaces_rights_the_commands_give_the_administrators_answers() {
    let (plane, port) = cluster_of(&mut busy()).await;
    let_user_ask(&plane, "team").await;
    let verdict = |user, count| {
        let outcome = command(&plane, user, "check -f - -o json", &job(count));
        let answer: Value = serde_json::from_str(&outcome.stdout).expect(&outcome.stderr);
        (text(&answer["verdicts"][0]["verdict"]), outcome.code)
    };
    assert_eq!(verdict(USER, 800), ("Unknown".to_owned(), Some(0)), "while it is down");
    let _explainer = plane.start_explainer(port).await;

    for (count, expected, code) in [(1, "Starts", 0), (2, "Waits", 0), (800, "Never", 2)] {
        assert_eq!(
            [USER, ADMIN].map(|user| verdict(user, count)),
            [(); 2].map(|()| (expected.to_owned(), Some(code)))
        );
    }
    for line in [
        "explain job/train -n team -o json",
        "usage -n team -o csv",
        "explain -n team",
        "explain -l a=b -n team",
    ] {
        let [user, admin] = [USER, ADMIN].map(|user| command(&plane, user, line, &Value::Null));
        if line.ends_with("json") {
            assert_eq!(user.json(), admin.json());
        } else {
            assert_eq!((user.code, user.stdout), (Some(0), admin.stdout), "{line}");
        }
    }
    let elsewhere = command(&plane, USER, "explain job/train -n other", &Value::Null);
    assert!(elsewhere.code == Some(1) && elsewhere.stderr.contains("forbidden"), "{elsewhere:?}");

    // The manifest names `team`, whose queue has room. The namespace that is asked about has no queue.
    let answer = plane.ask("other", json!({"check": {"manifest": job(1)}})).await.object;
    let judged = &answer["answer"]["verdicts"][0];
    assert_eq!(
        [&judged["namespace"], &judged["findings"][0]["reason"]],
        ["other", "LocalQueueMissing"],
        "{answer}"
    );

    assert_refused(
        &plane.create_with_warnings(&review("team", json!({"usage": {}}))).await,
        "--dry-run=server",
    );
    assert_refused(&plane.ask("team", json!({"usage": {}, "explain": {}})).await, "exactly one");
    assert_refused(
        &plane.ask("team", json!({"explain": {"kind": "Job", "name": "trian"}})).await,
        "did you mean train?",
    );
    let claim = object(("v1", "PersistentVolumeClaim"), "team/data", json!({}));
    assert_refused(&plane.ask("team", json!({"check": {"manifest": claim}})).await, "only jobs");
    let large = json!({"kind": "Job", "padding": "x".repeat(300_000)});
    assert_refused(&plane.ask("team", json!({"check": {"manifest": large}})).await, "256 KiB");
    let intricate = json!({"kind": "Job", "padding": vec![0; 30_000]});
    assert_refused(&plane.ask("team", json!({"check": {"manifest": intricate}})).await, "values");
    let many = json!({"kind": "List", "items": vec![job(1); 201]});
    assert_refused(&plane.ask("team", json!({"check": {"manifest": many}})).await, "200 jobs");
    let context = "'".repeat(300);
    assert_refused(&plane.ask("team", json!({"usage": {}, "context": context})).await, "253 bytes");
    assert_eq!(plane.list(REVIEW).await, [Value::Null; 0]);

    let flood = async || join_all((0..30).map(|_| plane.ask("team", json!({"usage": {}})))).await;
    let is_limited =
        |answer: &Answer| text(&answer.object["message"]).contains("2 reviews a second");
    until("the rate limit", flood, |answers| answers.iter().any(is_limited)).await;
    assert_eq!(verdict(USER, 1).0, "Starts", "another user's flood costs this one nothing");
}

#[tokio::test]
async fn only_a_job_that_is_sure_never_to_start_gets_a_warning_and_none_is_refused() {
    let (plane, port) = cluster_of(&mut busy()).await;
    let mut explainer = plane.start_explainer(port).await;
    let warnings = async |job: Value| {
        let answer = plane.dry_run(&job).await;
        assert!(answer.accepted, "{answer:?}");
        answer.warnings
    };

    let said = until("the warning", async || warnings(job(5)).await, |said| !said.is_empty()).await;
    assert!(
        matches!(&said[..], [one] if one.starts_with("This will never start. One pod of job/new needs 5") && one.contains("Fix:")),
        "{said:?}"
    );
    let (mut misspelt, mut before_its_claim) = (job(1), job(1));
    misspelt["metadata"]["labels"][QUEUE_LABEL] = "mian".into();
    before_its_claim["spec"]["template"]["spec"]["volumes"] =
        json!([{"name": "data", "persistentVolumeClaim": {"claimName": "next"}}]);
    for job in [job(1), job(4), misspelt, before_its_claim] {
        assert_eq!(warnings(job).await, [""; 0]);
    }
    plane.apply(&node("large", gpus(8))).await;
    until("the node to count", async || warnings(job(5)).await, Vec::is_empty).await;
    plane.delete(NODE, "large").await;
    until("the node to go", async || warnings(job(5)).await, |said| !said.is_empty()).await;
    let in_pool = json!({"metadata": {"labels": {"cloud.google.com/gke-nodepool": "small"}}});
    plane.edit(NODE, "a", &in_pool).await;
    until("a pool at zero to be possible", async || warnings(job(5)).await, Vec::is_empty).await;

    // It says that it does not know while a kind that it needs cannot be read, and it stays ready.
    explainer.process.terminate().await;
    let mut role = plane.get(CLUSTER_ROLE, "queue-steward-explainer").await;
    let rules =
        items(&role["rules"]).iter().filter(|rule| rule["apiGroups"] != json!(["kueue.x-k8s.io"]));
    role = json!({"rules": Value::from_iter(rules.cloned())});
    plane.edit(CLUSTER_ROLE, "queue-steward-explainer", &role).await;
    let workloads = json!({"verb": "list", "group": "kueue.x-k8s.io", "resource": "workloads"});
    until(
        "the right to go",
        async || plane.allows(EXPLAINER, &workloads).await,
        |allowed| !allowed,
    )
    .await;
    let mut blind = plane.launch_explainer(&plane.kubeconfig(EXPLAINER), port).await;
    until("the failed list", async || blind.process.log(), |log| log.contains("cannot watch"))
        .await;
    assert_refused(&plane.ask("team", json!({"usage": {}})).await, "will not guess");
    assert_eq!(warnings(job(800)).await, [""; 0]);

    blind.process.signal(rustix::process::Signal::KILL);
    assert!(plane.create_with_warnings(&job(800)).await.accepted);
    assert!(!plane.get(JOB, "team/new").await.is_null());
}
