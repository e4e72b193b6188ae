//! Kueue's visibility API: a stand-in for Kueue serves it, behind the real API server.

use std::{net::TcpListener, sync::mpsc, thread};

use axum::{Json, Router, http::Uri, routing::get};
use axum_server::tls_rustls::RustlsConfig;
use serde_json::{Value, json};

use super::{
    live::{QUEUE_KINDS, explain, grant, install, load},
    world::{World, cpu},
};
use crate::support::{
    control_plane::{ControlPlane, USER},
    crds,
    notebooks::CertificateDirectory,
    objects::object,
    wait::{eventually, until},
};

const GROUP: &str = "visibility.kueue.x-k8s.io";
const ROOT: &str = "/apis/visibility.kueue.x-k8s.io/v1beta2";
/// More than one page. Each has one of another namespace's Workloads before it.
const PENDING: usize = 1200;

async fn discovery() -> Json<Value> {
    let resource = |name, kind| json!({"name": name, "singularName": "", "namespaced": true, "kind": kind, "verbs": ["get"]});
    Json(json!({
        "apiVersion": "v1", "kind": "APIResourceList", "groupVersion": format!("{GROUP}/v1beta2"),
        "resources": [
            resource("localqueues", "LocalQueue"),
            resource("localqueues/pendingworkloads", "PendingWorkloadsSummary"),
        ],
    }))
}

async fn pending_workloads(uri: Uri) -> Json<Value> {
    let number = |name| {
        let mut pairs = uri.query().unwrap().split('&');
        pairs.find_map(|pair| pair.strip_prefix(name)).unwrap().parse().unwrap()
    };
    let page = (0..PENDING).skip(number("offset=")).take(number("limit=")).map(|place| {
        json!({
            "metadata": {"name": format!("run-{place}"), "namespace": "team"},
            "positionInLocalQueue": place, "positionInClusterQueue": 2 * place + 1,
        })
    });
    Json(json!({"items": Value::from_iter(page)}))
}

/// Serves until the sender is dropped, on a thread of its own because the command blocks the test's.
fn serve(listener: TcpListener) -> mpsc::Sender<()> {
    let (stop, stopped) = mpsc::channel();
    let pending = format!("{ROOT}/namespaces/team/localqueues/main/pendingworkloads");
    let routes = Router::new().route(ROOT, get(discovery)).route(&pending, get(pending_workloads));
    let serving = async move {
        let certificates = CertificateDirectory::create();
        let [certificate, key] = ["tls.crt", "tls.key"].map(|it| certificates.path().join(it));
        let config = RustlsConfig::from_pem_file(certificate, key).await.unwrap();
        listener.set_nonblocking(true).unwrap();
        let server = axum_server::from_tcp_rustls(listener, config).unwrap();
        tokio::spawn(server.serve(routes.into_make_service()));
        let _ = tokio::task::spawn_blocking(move || stopped.recv()).await;
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    thread::spawn(move || runtime.block_on(serving));
    stop
}

async fn register(plane: &ControlPlane, port: u16) {
    let service = json!({"spec": {"type": "ExternalName", "externalName": "127.0.0.1"}});
    let api = json!({"spec": {
        "group": GROUP, "version": "v1beta2", "groupPriorityMinimum": 100, "versionPriority": 100,
        "insecureSkipTLSVerify": true,
        "service": {"namespace": "default", "name": "visibility", "port": port},
    }});
    plane
        .apply_all(&[
            object(("v1", "Service"), "default/visibility", service),
            object(("apiregistration.k8s.io/v1", "APIService"), &format!("v1beta2.{GROUP}"), api),
        ])
        .await;
    eventually("the visibility API", async || plane.raw("GET", ROOT, None).await.is_ok()).await;
}

#[tokio::test]
async fn a_place_is_kueues_own_while_it_answers_and_otherwise_a_lower_bound() {
    let plane = ControlPlane::start().await;
    install(&plane, &crds::queue_kinds("v1beta2", &QUEUE_KINDS)).await;
    let mut world = World::new("v1beta2");
    world.running_job("first", 4);
    for name in ["run-3", "run-1100"] {
        world.job(name, cpu(1)).refuse(name, "insufficient unused quota for cpu");
    }
    load(&plane, &world).await;
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let server = serve(listener);
    register(&plane, port).await;
    let may_read = |groups: &[&str], resources: &[&str]| json!([{"apiGroups": groups, "resources": resources, "verbs": ["get", "list"]}]);
    let place = |job| explain(&plane, USER, job).findings()[0]["place"].clone();

    let own = ["namespaces", "pods", "jobs", "workloads", "localqueues"];
    grant(&plane, "team/member", may_read(&["", "batch", "kueue.x-k8s.io"], &own)).await;
    let pods = json!({"verb": "list", "namespace": "team", "resource": "pods"});
    eventually("the user's rights", async || plane.allows(USER, &pods).await).await;
    assert_eq!(place("job/run-3"), json!({"ahead": 0, "exact": false}));
    assert_eq!(explain(&plane, USER, "job/run-3").0["unseen"]["PendingWorkloads"], "forbidden");

    grant(&plane, "team/line", may_read(&[GROUP], &["localqueues/pendingworkloads"])).await;
    let exact = until("the right", async || place("job/run-3"), |it| it["exact"] == true).await;
    assert_eq!(exact["ahead"], 7);
    explain(&plane, USER, "job/run-1100").says("with 2201 ahead of it");

    drop(server);
    until("the server to stop", async || place("job/run-3"), |it| it["exact"] == false).await;
    explain(&plane, USER, "job/run-3").is(&["WaitingForQuota"]);
}
