//! The server: its certificate, its replicas, and what it does when things fail.

use std::{fs, sync::Arc};

use rustls::{
    ClientConfig, RootCertStore,
    pki_types::{CertificateDer, pem::PemObject},
};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};
use tokio_rustls::{TlsConnector, client::TlsStream};

use super::{QUEUE, RECORD, Replica, labelled, labels, merged, plane_with, resources};
use crate::support::{
    control_plane::{ControlPlane, OPERATOR},
    notebooks::{
        CertificateDirectory, NOTEBOOK, choose_profile, hardware_profile_crd, node_profile,
        notebook, own_hardware_profile_crd, profile, queue_profile,
    },
    objects::{self, CLUSTER_ROLE_BINDING},
    process::{Process, free_port},
    steward,
    wait::{PATIENCE, eventually, until},
};

const PROFILE_CRD: &str = "hardwareprofiles.infrastructure.opendatahub.io";

#[tokio::test]
async fn the_webhooks_outlast_what_goes_wrong_around_them() {
    let plane = &plane_with(&[]).await;
    let certificates = &mut CertificateDirectory::create();
    let mut first = Replica::serving(plane, certificates).await;
    first.operator.wait_for_metric("leader", 1.0).await;
    let mut second = Replica::start(plane, certificates).await;
    // It takes a while to be cut off, so the other scenarios run meanwhile.
    let slow = stalled_clients(first.port, certificates).await;

    a_bad_certificate_or_a_busy_port_stops_the_start(plane, first.port, certificates).await;
    the_profile_crd_may_come_late_and_in_an_old_version(plane).await;
    our_crd_takes_the_profiles_that_open_data_hubs_takes(plane).await;
    bad_requests_get_an_error_and_the_server_stays_up(plane, first.port, certificates).await;
    a_rotated_certificate_is_served_by_every_replica(plane, [&first, &second], certificates).await;
    assert_eq!(second.operator.metric("leader"), Some(0.0));
    a_failed_lookup_denies_nothing(plane).await;
    stalled_clients_are_cut_off(slow).await;
    a_request_in_flight_is_answered_at_shutdown(&mut second, certificates).await;
    first.stop().await;
    notebooks_are_admitted_while_we_are_down(plane).await;
}

async fn a_bad_certificate_or_a_busy_port_stops_the_start(
    plane: &ControlPlane,
    busy_port: u16,
    good: &CertificateDirectory,
) {
    let [keyless, mismatched] = [(); 2].map(|()| CertificateDirectory::create());
    fs::remove_file(keyless.path().join("tls.key")).unwrap();
    fs::copy(good.path().join("tls.key"), mismatched.path().join("tls.key")).unwrap();
    for (flags, message) in [
        (keyless.flags(free_port()), "cannot read tls.key".to_owned()),
        (mismatched.flags(free_port()), "cannot serve tls.crt with tls.key".to_owned()),
        (good.flags(busy_port), format!("cannot listen for webhooks on 127.0.0.1:{busy_port}")),
    ] {
        let mut run = steward::command();
        run.args(["run", "--http-bind=127.0.0.1:0"]).args(flags);
        run.arg("--kubeconfig").arg(plane.kubeconfig(OPERATOR));
        let mut process = Process::start(&mut run, &plane.scratch.path("failed-start.log"));

        let status = until("it to give up", async || process.exit_status(), Option::is_some).await;

        assert_eq!(status.unwrap().code(), Some(1));
        assert!(process.log_tail(1).contains(&message), "{}", process.log());
    }
}

async fn the_profile_crd_may_come_late_and_in_an_old_version(plane: &ControlPlane) {
    let lab = notebook("default/lab", "small");
    plane.dry_run(&lab).await.denied_with("the HardwareProfile CRD is not installed");
    assert!(
        plane
            .requests_by(OPERATOR)
            .iter()
            .all(|request| { request.resource != "hardwareprofiles" || request.verb == "get" })
    );

    for version in ["v1alpha1", "v1"] {
        let mut crd = own_hardware_profile_crd();
        crd["spec"]["versions"][0]["name"] = version.into();
        plane.install_crds(&[crd]).await;
        let mut small = queue_profile("default/small", json!({}), version);
        small["apiVersion"] = format!("infrastructure.opendatahub.io/{version}").into();
        plane.apply(&small).await;

        assert_eq!(labels(&plane.dry_run(&lab).await.object)[QUEUE], version);

        plane.remove_crd(PROFILE_CRD).await;
        eventually("the profile to be gone", async || !plane.dry_run(&lab).await.accepted).await;
    }
}

async fn our_crd_takes_the_profiles_that_open_data_hubs_takes(plane: &ControlPlane) {
    let cpu =
        json!({"identifier": "cpu", "displayName": "CPU", "minCount": 1, "defaultCount": "2"});
    let sized = |patch: Value| json!({"identifiers": [merged(cpu.clone(), &patch)]});
    let scheduled = |scheduling: Value| json!({"scheduling": scheduling});
    let queue = json!({"localQueueName": "gpu", "priorityClass": "high"});
    let toleration = json!({
        "key": "a", "operator": "Equal", "value": "b", "effect": "NoExecute", "tolerationSeconds": 5,
    });
    let node = json!({"nodeSelector": {"a": "b"}, "tolerations": [toleration]});
    let cases = [
        (json!({}), true),
        (sized(json!({"maxCount": "4", "resourceType": "CPU"})), true),
        (sized(json!({"defaultCount": null})), false),
        (sized(json!({"minCount": 0.5})), false),
        (sized(json!({"resourceType": "Disk"})), false),
        (scheduled(json!({"type": "Queue", "kueue": queue})), true),
        (scheduled(json!({"type": "Node", "node": node})), true),
        (scheduled(json!({"type": "Queue"})), false),
        (scheduled(json!({"type": "Node"})), false),
        (scheduled(json!({"type": "Queue", "kueue": {"localQueueName": ""}})), false),
        (scheduled(json!({"type": "Queue", "kueue": queue, "node": node})), false),
        (scheduled(json!({"type": "Node", "kueue": queue, "node": node})), false),
    ];
    for (round, crd) in [hardware_profile_crd(), own_hardware_profile_crd()].into_iter().enumerate()
    {
        if round > 0 {
            plane.remove_crd(PROFILE_CRD).await;
        }
        plane.install_crds(&[crd]).await;
        for (spec, valid) in &cases {
            let mut profile = profile("default/case", json!({}));
            profile["spec"] = spec.clone();

            let answer = plane.dry_run(&profile).await;

            assert_eq!(answer.object["spec"] == *spec, *valid, "{spec}: {answer:#?}");
        }
    }
}

type Connection = TlsStream<TcpStream>;

async fn connect(port: u16, certificates: &CertificateDirectory) -> std::io::Result<Connection> {
    connect_trusting(port, &certificates.authority).await
}

/// `authority` is PEM.
pub async fn connect_trusting(port: u16, authority: &str) -> std::io::Result<Connection> {
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(authority.as_bytes()).unwrap()).unwrap();
    #[allow(deprecated, reason = "ring is the one provider that we build")]
    let config = ClientConfig::builder().with_root_certificates(roots).with_no_client_auth();
    let stream = TcpStream::connect(("127.0.0.1", port)).await?;
    TlsConnector::from(Arc::new(config)).connect("127.0.0.1".try_into().unwrap(), stream).await
}

async fn send(port: u16, certificates: &CertificateDirectory, request: &str) -> Connection {
    let mut connection = connect(port, certificates).await.unwrap();
    // The server may hang up on a request before it has all of it.
    let _ = connection.write_all(request.as_bytes()).await;
    connection
}

/// All that the server says before it hangs up.
async fn reply(mut connection: Connection) -> String {
    let mut bytes = Vec::new();
    let ended = tokio::time::timeout(PATIENCE, connection.read_to_end(&mut bytes)).await;
    assert!(ended.is_ok(), "the server kept the connection open");
    String::from_utf8_lossy(&bytes).into_owned()
}

fn post(path: &str, header: &str, body: &str) -> String {
    format!("POST {path} HTTP/1.1\r\nhost: test\r\nconnection: close\r\n{header}\r\n\r\n{body}")
}

fn length(bytes: usize) -> String {
    format!("content-length: {bytes}")
}

fn review(object: Value) -> String {
    let kind = json!({"group": "kubeflow.org", "version": "v1", "kind": "Notebook"});
    json!({"request": {"uid": "1", "kind": kind, "namespace": "default", "object": object}})
        .to_string()
}

async fn bad_requests_get_an_error_and_the_server_stays_up(
    plane: &ControlPlane,
    port: u16,
    certificates: &CertificateDirectory,
) {
    let too_much = (4 << 20) + 1;
    for path in ["/mutate-notebook", "/steer-workload", "/warn-queue"] {
        let whole = |body: &str| post(path, &length(body.len()), body);
        let chunk = format!("{too_much:x}\r\n{}", " ".repeat(too_much));
        for (request, expected) in [
            (whole(""), "HTTP/1.1 400"),
            (whole("not json"), "HTTP/1.1 400"),
            (whole(r#"{"kind": "AdmissionReview"}"#), "HTTP/1.1 400"),
            (whole(&format!(r#"{{"x": {}"#, "[".repeat(100_000))), "HTTP/1.1 400"),
            (post(path, &length(1 << 40), ""), "HTTP/1.1 413"),
            (post(path, "transfer-encoding: chunked", &chunk), "HTTP/1.1 413"),
            (whole("").replace("POST", "GET"), "HTTP/1.1 405"),
            (whole(&review(json!({"metadata": 1}))), r#""allowed":true"#),
            (whole(&review(json!([]))), r#""allowed":true"#),
            (whole(&review(json!({"spec": vec![0; 30_000]}))), "too many fields"),
            (whole(&review(Value::Null)), r#""allowed":true"#),
        ] {
            let reply = reply(send(port, certificates, &request).await).await;

            assert!(reply.contains(expected), "{request:.200}\n{reply}");
        }
    }
    let mut large = notebook("default/lab", "no-such-profile");
    large["spec"]["template"]["spec"]["containers"][0]["args"] = json!(["x".repeat(1 << 20)]);
    plane.dry_run(&large).await.denied_with("no-such-profile");
}

/// One that sends nothing, one that stops in its head, and one that stops in its body.
async fn stalled_clients(port: u16, certificates: &CertificateDirectory) -> [Connection; 3] {
    [
        send(port, certificates, "").await,
        send(port, certificates, "POST /warn-queue HTTP/1.1\r\nhost").await,
        send(port, certificates, &post("/warn-queue", &length(100), "{")).await,
    ]
}

async fn stalled_clients_are_cut_off([silent, in_head, in_body]: [Connection; 3]) {
    assert_eq!([reply(silent).await, reply(in_head).await], ["", ""]);
    assert!(reply(in_body).await.starts_with("HTTP/1.1 408"));
}

async fn a_rotated_certificate_is_served_by_every_replica(
    plane: &ControlPlane,
    replicas: [&Replica; 2],
    certificates: &mut CertificateDirectory,
) {
    certificates.rotate();

    for replica in replicas {
        let shake_hands = async || connect(replica.port, certificates).await.map(drop);
        until("the new certificate", shake_hands, Result::is_ok).await.unwrap();
        plane.unregister_webhooks().await;
        plane.register_webhooks(replica.port, certificates).await;
    }
}

async fn a_failed_lookup_denies_nothing(plane: &ControlPlane) {
    plane.apply(&profile("default/small", json!({"cpu": 1}))).await;
    let created = plane.apply(&notebook("default/lab", "small")).await;
    let selector = json!({"nodeSelector": {"pool": "x".repeat(300_000)}});
    plane.apply(&node_profile("default/vast", json!({}), selector)).await;
    plane.dry_run(&notebook("default/other", "vast")).await.warning_of(&["too large"]);
    let unknown = notebook("default/other", "unknown");
    plane.delete(CLUSTER_ROLE_BINDING, "queue-steward").await;
    eventually("the rights to be gone", async || plane.dry_run(&unknown).await.accepted).await;

    let switched =
        plane.edit_with_warnings(NOTEBOOK, "default/lab", &choose_profile("unknown")).await;
    let job =
        plane.dry_run(&labelled(objects::running_job("default/job"), json!({QUEUE: "a"}))).await;

    let switched =
        switched.warning_of(&[r#""unknown" was not applied, because it could not be read"#]);
    assert_eq!(switched["spec"], created["spec"]);
    assert_eq!(
        switched["metadata"]["annotations"][RECORD],
        created["metadata"]["annotations"][RECORD]
    );
    job.quietly();
}

async fn a_request_in_flight_is_answered_at_shutdown(
    replica: &mut Replica,
    certificates: &CertificateDirectory,
) {
    let (port, body) = (replica.port, review(Value::Null));
    let header = format!("expect: 100-continue\r\n{}", length(body.len()));
    let mut connection = send(port, certificates, &post("/warn-queue", &header, "")).await;
    // "100 Continue" shows that the handler has begun.
    connection.read_u8().await.unwrap();

    let ((), reply) = tokio::join!(replica.stop(), async {
        let closed = async || TcpStream::connect(("127.0.0.1", port)).await.is_err();
        eventually("the port to close", closed).await;
        connection.write_all(body.as_bytes()).await.unwrap();
        reply(connection).await
    });

    assert!(reply.contains(r#""allowed":true"#), "{reply}");
}

async fn notebooks_are_admitted_while_we_are_down(plane: &ControlPlane) {
    let sent = labelled(notebook("default/later", "small"), json!({QUEUE: "a"}));

    let created = plane.create_with_warnings(&sent).await.quietly();

    assert!(resources(&created).is_null(), "{created}");
}
