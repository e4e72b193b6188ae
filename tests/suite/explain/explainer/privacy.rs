//! Nothing that a namespace is told names another namespace, an object in one, or a node.

use fastrand::Rng;
use kube::{Client, Config};
use serde_json::{Value, json};

use super::{cluster_of, reviews::job};
use crate::{
    explain::{
        hardware::{HOST, MODEL, gpus, gpus_in},
        world::{QUEUE_LABEL, World, condition, uid},
    },
    support::{
        control_plane::ADMIN,
        explainer::review,
        objects::managed_namespace,
        rig::{items, text},
        steward,
        wait::{eventually, until},
    },
};

/// It is in every name that namespace `team` may not hear.
const MARK: &str = "zqx";
const POOLS: u64 = 12;

/// Nodes, a flavor and a queue of one name, which `team` shares with another namespace.
fn add_pool(world: &mut World, seed: u64) {
    let (mut random, pool) = (Rng::with_seed(seed), format!("pool-{seed}"));
    let (other, nodes) = (
        format!("{MARK}-space-{seed}"),
        [0, 1].map(|number| format!("{MARK}-node-{seed}-{number}")),
    );
    let first_new = world.objects.len();
    world.add(managed_namespace(&other));
    for name in &nodes {
        let address = format!("Node/{name}");
        world.node(name, gpus(4)).label(&address, MODEL, pool.as_str()).label(
            &address,
            "example.com/owner",
            other.as_str(),
        );
        match random.u8(..6) {
            0 => world.spec(&address, json!({"unschedulable": true})),
            1 => world.conditions(&address, &[condition("Ready", false, "Down", name)]),
            2 => world.spec(
                &address,
                json!({"taints": [{"key": "dedicated", "value": other, "effect": "NoSchedule"}]}),
            ),
            _ => world,
        };
    }
    let mut flavor = json!({"nodeLabels": {MODEL: pool}});
    if seed.is_multiple_of(3) {
        flavor["topologyName"] = "hosts".into();
    }
    let strategy = random.choice(["StrictFIFO", "BestEffortFIFO"]).unwrap();
    let selector = json!({"matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": "In", "values": [other, if seed == 5 { "nobody" } else { "team" }]}]});
    let queue = json!({"namespaceSelector": selector, "resourceGroups": gpus_in(&[(&pool, 8)]), "queueingStrategy": strategy, "preemption": {"withinClusterQueue": "LowerPriority"}});
    world.add_queued("ResourceFlavor", &pool, json!({"spec": flavor})).add_queued(
        "ClusterQueue",
        &pool,
        json!({"spec": queue}),
    );
    for namespace in ["team", &other] {
        world.add_queued(
            "LocalQueue",
            &format!("{namespace}/{pool}"),
            json!({"spec": {"clusterQueue": pool}}),
        );
    }

    let mut names = Vec::new();
    for (number, node) in nodes.iter().enumerate() {
        let (name, count) = (format!("{MARK}-job-{seed}-{number}"), random.u32(2..=4));
        let is_server = random.bool();
        if is_server {
            world.replicated("StatefulSet", &name, &pool);
        }
        match random.u8(..4) {
            0 => world.unplaced_job(&name, 5).charge(&name, &pool, count),
            _ => world.job_on(node, &name, count).charge(&name, &pool, count),
        };
        world.spec(&format!("Workload/{name}"), json!({"priority": -random.i8(0..2)}));
        if is_server {
            world.own(&format!("Workload/{name}"), &format!("StatefulSet/{name}"));
        }
        names.push(name);
    }
    let head = format!("{MARK}-head-{seed}");
    world.job(&head, gpus(random.u32(1..=9))).priority(&head, 5);
    let (placed, pinned) = (format!("admitted-{seed}"), format!("pinned-{seed}"));
    world
        .unplaced_job(&placed, random.u32(1..=5))
        .charge(&placed, &pool, 1)
        .job_on(&nodes[0], &pinned, 1)
        .charge(&pinned, &pool, 1);
    let refusal =
        condition("PodScheduled", false, "Unschedulable", &format!("preempting on {}", nodes[0]));
    world.conditions(&format!("Pod/{placed}-0"), &[refusal]);
    if random.bool() {
        world.spec(&format!("Pod/{placed}-0"), json!({"nodeSelector": {HOST: nodes[1]}}));
    }
    for name in names.iter().chain([&placed, &pinned]) {
        world.admission(name, json!({"clusterQueue": pool}));
    }
    for number in 0..4 {
        let name = format!("mine-{seed}-{number}");
        world.job(&name, gpus(random.u32(1..=5)));
        let said = format!(
            "Preempted for {} in {other} (UID: {}) on {}",
            names[0],
            uid(&format!("Workload/{}", names[0])),
            nodes[0]
        );
        match random.u8(..6) {
            0 => world.refuse(&name, &said),
            1 => world.conditions(&format!("Workload/{name}"), &[condition("Evicted", true, random.choice(["Preempted", "NodeFailures"]).unwrap(), &said)]),
            2 => world.pod_spec(&name, json!({"nodeSelector": {random.choice([HOST, "example.com/owner"]).unwrap(): "node"}})),
            _ => world,
        };
    }
    // The builders know only one namespace and one queue.
    for object in &mut world.objects[first_new..] {
        match object["kind"].as_str().unwrap() {
            "Workload" => object["spec"]["queueName"] = pool.as_str().into(),
            "Job" => object["metadata"]["labels"][QUEUE_LABEL] = pool.as_str().into(),
            _ => {}
        }
        if object["metadata"]["namespace"] == "team"
            && text(&object["metadata"]["name"]).starts_with(MARK)
        {
            object["metadata"]["namespace"] = other.as_str().into();
        }
    }
}

#[tokio::test]
async fn no_event_warning_answer_or_metric_has_a_marked_name() {
    let mut world = World::new("v1beta2");
    world.add_queued("Topology", "hosts", json!({"spec": {"levels": [{"nodeLabel": HOST}]}}));
    (0..POOLS).for_each(|seed| add_pool(&mut world, seed));
    let (plane, port) = cluster_of(&mut world).await;
    let explainer = plane.start_explainer(port).await;
    let jobs = Vec::from_iter((0..POOLS * 3).map(|number| {
        let mut job = job([1, 4, 5][number as usize % 3]);
        job["metadata"]["name"] = format!("new-{number}").into();
        job["metadata"]["labels"][QUEUE_LABEL] = format!("pool-{}", number / 3).into();
        job
    }));
    let manifest = json!({"apiVersion": "v1", "kind": "List", "items": jobs});
    let mut questions = vec![
        json!({"explain": {}}),
        json!({"usage": {}}),
        json!({"check": {"manifest": manifest}}),
    ];
    questions.extend(
        (0..POOLS)
            .map(|seed| json!({"explain": {"kind": "Job", "name": format!("pinned-{seed}")}})),
    );

    let mut told = Vec::new();
    for mut question in questions {
        question["format"] = "Text".into();
        let answer = plane.ask("team", question).await;
        assert!(answer.accepted, "{answer:?}");
        told.extend([answer.object["answer"].to_string(), answer.object["printed"].to_string()]);
    }
    let missing =
        json!({"explain": {"kind": "Job", "name": format!("{}-job-1-0", MARK.replace('q', "w"))}});
    told.push(plane.ask("team", missing).await.object["message"].to_string());
    let answers = told.len();
    for job in &jobs {
        told.extend(plane.dry_run(job).await.warnings);
    }
    assert!(told.len() > answers, "no job got a warning");
    let own_events = async || {
        Vec::from_iter(
            plane
                .explainers_events()
                .await
                .into_iter()
                .filter(|event| event["metadata"]["namespace"] == "team"),
        )
    };
    let events = until("the Events", own_events, |events| events.len() as u64 >= POOLS * 5).await;
    told.extend(events.iter().map(Value::to_string).chain(explainer.get("/metrics")));

    let leaks = Vec::from_iter(
        told.iter().flat_map(|text| text.split(". ")).filter(|sentence| sentence.contains(MARK)),
    );
    assert_eq!(leaks, [""; 0]);
    let kubeconfig = plane.kubeconfig(ADMIN);
    let unconfined = steward::run(
        ["explain", "-n", "team", "-o", "json", "--kubeconfig", kubeconfig.to_str().unwrap()],
        "",
    )
    .json();
    for name in ["space", "node", "job", "head"].map(|what| format!("{MARK}-{what}")) {
        assert!(
            items(&unconfined["findings"])
                .iter()
                .any(|finding| finding.to_string().contains(&name)),
            "no finding would name a {name}"
        );
    }
}

#[tokio::test]
async fn a_review_that_did_not_come_through_the_api_server_gets_no_answer() {
    let mut world = World::new("v1beta2");
    world.two_gpu_nodes().job("train", gpus(20));
    let (plane, port) = cluster_of(&mut world).await;
    let mut explainer = plane.start_explainer(port).await;
    let mut config = Config::new(format!("https://127.0.0.1:{port}").parse().unwrap());
    config.accept_invalid_certs = true;
    let direct = Client::try_from(config).unwrap();
    let is_answered = async |path: &str| {
        let request = json!({
            "uid": "1", "kind": {"kind": "QueueReview"}, "namespace": "team", "dryRun": true,
            "object": review("team", json!({"explain": {}})),
        });
        let post = http::Request::post(path).body(json!({"request": request}).to_string().into());
        direct.request::<Value>(post.unwrap()).await.unwrap()["response"]["patch"].is_string()
    };
    let mutating = ("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration");
    let key = async || {
        let registered = plane.get(mutating, "queue-steward-explainer").await;
        let url = registered["webhooks"][0]["clientConfig"]["url"].as_str();
        url.and_then(|url| url.rsplit('/').next()).map(str::to_owned)
    };
    let first = key().await.unwrap();

    assert!(is_answered(&format!("/answer-review/{first}")).await);
    assert!(!is_answered("/answer-review").await);
    assert!(!is_answered(&format!("/answer-review/{}", "0".repeat(first.len()))).await);

    // Deleting the configuration changes the key.
    plane.delete(mutating, "queue-steward-explainer").await;
    let second = until("a new key", key, |key| key.as_ref().is_some_and(|key| *key != first)).await;
    eventually("the old key to fail", async || {
        !is_answered(&format!("/answer-review/{first}")).await
    })
    .await;
    eventually("an answer", async || plane.ask("team", json!({"usage": {}})).await.accepted).await;

    explainer.process.terminate().await;
    let refused = plane.ask("team", json!({"usage": {}})).await;
    assert!(!refused.accepted && !format!("{refused:?}").contains(&second.unwrap()), "{refused:?}");
}
