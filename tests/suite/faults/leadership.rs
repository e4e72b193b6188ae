//! Replicas that die, stop, or lose their Lease.

use std::collections::BTreeSet;

use serde_json::json;

use super::fixture::{self, Uids, add_namespaces, assert_nothing_was_written_twice, converged};
use crate::support::{
    control_plane::ControlPlane,
    objects::{LOCAL_QUEUE, NAMESPACE, object},
    operator::Operator,
    proxy::{Call, Fault, Proxy},
    requests::Kind,
    rig::{frameworks, text},
    wait::{eventually, until},
};

const LEASE: Kind = ("coordination.k8s.io/v1", "Lease");

async fn replica(plane: &ControlPlane, proxy: &Proxy, lease_duration: &str) -> Operator {
    let args = ["--leader-elect", "--lease-duration", lease_duration];
    Operator::start_with(plane, &proxy.kubeconfig, &args).await
}

async fn holder(plane: &ControlPlane) -> String {
    text(&plane.get(LEASE, "queue-steward/queue-steward").await["spec"]["holderIdentity"])
}

/// Lets `passing` writes through, carries out the next without answering, and stalls the rest.
fn freeze_after(proxy: &Proxy, passing: usize) {
    let mut faults = std::iter::repeat_n(Fault::None, passing).chain([Fault::LoseAnswer]);
    proxy.set(move |call| match call.is_write() {
        true => faults.next().unwrap_or(Fault::Stall),
        false => Fault::None,
    });
}

#[tokio::test]
async fn killing_the_leader_at_random_points_loses_and_repeats_nothing() {
    let (plane, mut random) = (fixture::cluster().await, fixture::random());
    let old_label = json!({"metadata": {"labels": {"kueue-managed": "true"}}});
    for number in 0..20 {
        plane.apply(&object(NAMESPACE, &format!("old-{number}"), old_label.clone())).await;
    }
    let mut ledgers = Vec::new();

    // A cold start migrates namespaces, creates queues and then records Events.
    for passing in [random.usize(0..20), random.usize(5..25), random.usize(15..35)] {
        let proxy = Proxy::start(&plane);
        freeze_after(&proxy, passing);
        let leader = replica(&plane, &proxy, "2s").await;
        let frozen = async || !proxy.calls(|call| call.fault == Fault::LoseAnswer).is_empty();
        eventually("the point at which the leader dies", frozen).await;
        drop(leader);
        ledgers.push(Uids::take(&plane).await);
        // Enough for the next replica to be busy wherever this one stopped.
        add_namespaces(&plane, &format!("more-{}", ledgers.len()), 10).await;
    }

    let (proxy, standby_proxy) = (Proxy::start(&plane), Proxy::start(&plane));
    let leader = replica(&plane, &proxy, "2s").await;
    converged(&plane, &leader).await;
    assert_eq!(plane.generation().await, Some(1));

    // The worst point: Kueue has been restarted, and the leader never hears of it.
    proxy.inject(Fault::LoseAnswer, |call| call.is_write() && call.is_for("kueues"));
    let standby = replica(&plane, &standby_proxy, "2s").await;
    plane.apply(&fixture::stack(&["MPIJob"])).await;
    eventually("MPIJob", async || frameworks(&plane.kueue().await).contains("MPIJob")).await;
    drop(leader);
    converged(&plane, &standby).await;

    assert_eq!(plane.generation().await, Some(2));
    for uids in &ledgers {
        uids.assert_intact(&plane).await;
    }
    assert_eq!(plane.list(LOCAL_QUEUE).await.len(), 53);
    assert_nothing_was_written_twice(&plane, "localqueues");
    assert_nothing_was_written_twice(&plane, "namespaces");
    let events = plane.list(("v1", "Event")).await;
    let mut notes: Vec<String> = events.iter().map(|event| text(&event["message"])).collect();
    notes.retain(|note| note.starts_with("framework/"));
    assert!(!notes.is_empty());
    assert_eq!(BTreeSet::from_iter(&notes).len(), notes.len(), "{notes:#?}");
}

#[tokio::test]
async fn the_lease_is_handed_over_on_sigterm_and_a_replica_that_loses_it_stops_writing() {
    let plane = fixture::cluster().await;
    let proxies = [(); 3].map(|()| Proxy::start(&plane));
    // No test lasts until this Lease expires.
    let mut first = replica(&plane, &proxies[0], "1h").await;
    converged(&plane, &first).await;
    let uids = Uids::take(&plane).await;
    let second = replica(&plane, &proxies[1], "2s").await;
    let polls = async |proxy: &Proxy| proxy.calls(|call| call.is_for("leases")).len();
    until("the standby to poll", async || polls(&proxies[1]).await, |polls| *polls >= 2).await;
    assert_eq!(second.metric("leader"), Some(0.0));
    assert!(second.get("/readyz").is_some() && second.get("/healthz").is_some());
    assert!(proxies[1].calls(|call| call.method != "GET" || call.is_watch()).is_empty());

    assert_eq!(first.process.terminate().await.code(), Some(0));
    converged(&plane, &second).await;
    assert!(proxies[1].calls(Call::is_write).is_empty(), "a hand-over writes nothing");

    // Everything but the Lease is still within its reach, and nobody else does the work.
    let cut_off = holder(&plane).await;
    proxies[1].inject(Fault::Refuse(503), |call| call.is_for("leases"));
    second.wait_for_metric("leader", 0.0).await;
    add_namespaces(&plane, "late", 1).await;
    let mut third = replica(&plane, &proxies[2], "1h").await;
    converged(&plane, &third).await;
    assert_ne!(holder(&plane).await, cut_off);
    assert!(proxies[1].calls(Call::is_write).is_empty());
    assert!(second.get("/readyz").is_some());

    proxies[1].heal();
    third.process.terminate().await;
    add_namespaces(&plane, "later", 1).await;
    plane.wait_for(LOCAL_QUEUE, "later-0/default", |queue| !queue.is_null()).await;
    converged(&plane, &second).await;
    uids.assert_intact(&plane).await;
    assert_eq!(plane.generation().await, Some(1));
}
