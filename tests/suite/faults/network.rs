//! Broken and expired watches, 429s and stalls, through a proxy.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex},
    time::Instant,
};

use super::fixture::{self, Uids, add_namespaces, assert_nothing_was_written_twice, converged};
use crate::support::{
    control_plane::ControlPlane,
    objects::{CLUSTER_QUEUE, NODE},
    operator::Operator,
    proxy::{Call, Fault, Proxy},
    rig::quota,
    wait::{eventually, until},
};

#[tokio::test]
async fn lost_watches_throttling_and_stalls_are_ridden_out_with_few_requests() {
    let plane = fixture::cluster().await;
    plane.apply(&fixture::node("node-1")).await;
    let proxy = Proxy::start(&plane);
    let operator = Operator::start_with(&plane, &proxy.kubeconfig, &[]).await;
    converged(&plane, &operator).await;
    let uids = Uids::take(&plane).await;

    a_broken_watch_resumes_without_a_list_or_a_word(&plane, &proxy).await;
    converged(&plane, &operator).await;
    an_expired_watch_learns_what_it_missed(&plane, &proxy).await;
    converged(&plane, &operator).await;
    throttled_writes_back_off_together(&plane, &proxy).await;
    converged(&plane, &operator).await;
    random_faults_only_delay(&plane, &proxy).await;
    converged(&plane, &operator).await;

    uids.assert_intact(&plane).await;
    assert_nothing_was_written_twice(&plane, "localqueues");
    assert_eq!(plane.generation().await, Some(2));
}

async fn wait_for_cpu(plane: &ControlPlane, cpu: &str) {
    plane.wait_for(CLUSTER_QUEUE, "default", |queue| quota(queue, "cpu") == cpu).await;
}

async fn a_broken_watch_resumes_without_a_list_or_a_word(plane: &ControlPlane, proxy: &Proxy) {
    let decisions_told = async || {
        let events = plane.list(("v1", "Event")).await;
        events.iter().filter(|event| event["reason"] != "QuotaChanged").count()
    };
    let before = decisions_told().await;
    proxy.heal();

    proxy.cut_watches();
    plane.apply(&fixture::node("node-2")).await;

    wait_for_cpu(plane, "24").await;
    assert!(!proxy.calls(|call| call.is_watch() && call.is_for("nodes")).is_empty());
    assert!(proxy.calls(|call| call.is_list() && call.is_for("nodes")).is_empty());
    assert_eq!(decisions_told().await, before);
}

async fn an_expired_watch_learns_what_it_missed(plane: &ControlPlane, proxy: &Proxy) {
    let mut expired = BTreeSet::new();
    proxy.set(move |call| {
        let collection = call.uri.split("resourceVersion").next().unwrap().to_owned();
        if call.is_watch() && expired.insert(collection) { Fault::Expire } else { Fault::None }
    });

    proxy.cut_watches();
    plane.delete(NODE, "node-2").await;

    wait_for_cpu(plane, "16").await;
    let listed = async || proxy.calls(|call| call.is_list() && call.is_for("nodes")).len();
    until("one list of nodes", listed, |lists| *lists == 1).await;
}

/// The allowance grows with the time taken, so a slow machine cannot fail it.
async fn throttled_writes_back_off_together(plane: &ControlPlane, proxy: &Proxy) {
    let is_queue_write = |call: &Call| call.is_write() && call.is_for("localqueues");
    let started = Instant::now();
    proxy.inject(Fault::Refuse(429), is_queue_write);

    add_namespaces(plane, "throttled", 80).await;
    plane.wait_for_decision("localqueue/*", "Withheld/WriteFailed").await;

    let cause = plane.wait_for_condition("QueuesReady", "False/WriteFailed").await;
    assert!(cause.contains("HTTP 429"), "{cause}");
    let sent = proxy.calls(is_queue_write).len();
    // Each 429 asks for a second's rest, and 16 requests may be in flight.
    let rounds = 1 + started.elapsed().as_secs() as usize;
    assert!(sent <= 16 * rounds, "{sent} requests in {rounds} rounds");
    proxy.heal();
}

async fn random_faults_only_delay(plane: &ControlPlane, proxy: &Proxy) {
    let mut random = fixture::random();
    let faults = [Fault::Refuse(429), Fault::Refuse(500), Fault::Refuse(503)];
    // Each stall takes a whole deadline to notice, so they are all among the first writes.
    let mut stalls = vec![Fault::Stall, Fault::LoseAnswer, Fault::None, Fault::None];
    random.shuffle(&mut stalls);
    let left = Arc::new(Mutex::new(stalls));
    let stalls = left.clone();
    proxy.set(move |call| match call.is_write() && call.is_for("localqueues") {
        true if let Some(stall) = stalls.lock().unwrap().pop() => stall,
        _ if random.u8(0..5) == 0 => random.choice(faults).unwrap(),
        _ => Fault::None,
    });

    add_namespaces(plane, "unlucky", 8).await;
    plane.apply(&fixture::stack(&["MPIJob"])).await;

    eventually("the stalls", async || left.lock().unwrap().is_empty()).await;
    eventually("the new framework", async || plane.generation().await == Some(2)).await;
    proxy.heal();
}
