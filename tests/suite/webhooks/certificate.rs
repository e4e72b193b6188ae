//! The certificate that the operator makes and renews itself.

use std::time::{Duration, SystemTime};

use k8s_openapi::ByteString;
use rcgen::{CertificateParams, KeyPair};
use serde_json::{Value, json};

use super::{Replica, plane_with};
use crate::support::{
    control_plane::{ControlPlane, OPERATOR},
    notebooks::{CertificateDirectory, notebook, webhook_configurations, webhooks_on_loopback},
    objects::running_job,
    operator::Operator,
    process::free_port,
    requests::{Kind, kind_of, name_of},
    rig::{items, text},
    wait::{eventually, until},
};

const SECRET: Kind = ("v1", "Secret");
const NAME: &str = "queue-steward/queue-steward-webhook-tls";
const VALIDATING: Kind = ("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration");
const MUTATING: Kind = (VALIDATING.0, "MutatingWebhookConfiguration");

#[tokio::test]
async fn two_replicas_keep_one_certificate_and_change_it_with_no_failed_call() {
    let plane = &plane_with(&[]).await;
    let issued_by_another = CertificateDirectory::create();
    let mut earlier = Replica::serving(plane, &issued_by_another).await;

    let (first, second) = tokio::join!(start(plane), start(plane));

    eventually("the new authority", async || bundles(plane).await.len() == 1).await;
    assert!(bundles(plane).await[0].contains(issued_by_another.authority.trim()));
    assert!(both_answer(plane).await, "a replica with the earlier certificate is still trusted");
    earlier.stop().await;
    call(plane, MUTATING, &first).await;
    call(plane, VALIDATING, &second).await;
    eventually("both replicas to answer", async || both_answer(plane).await).await;

    let before = serving(plane).await;
    plane.delete(SECRET, NAME).await;
    no_call_fails_until_replaced(plane, &before, [&first, &second]).await;

    let expiring = store_one_that_expires_tomorrow(plane, [&first, &second]).await;
    no_call_fails_until_replaced(plane, &expiring, [&first, &second]).await;

    damage_heals(plane).await;
    a_restart_writes_nothing(plane).await;
    a_configuration_of_cert_managers_is_left_to_it(plane, &first).await;
}

async fn start(plane: &ControlPlane) -> Replica {
    let port = free_port();
    let bind = format!("--webhook-bind=127.0.0.1:{port}");
    let flags = ["--leader-elect", &bind, "--webhook-cert-secret=queue-steward-webhook-tls"];
    Replica { operator: Operator::start(plane, &flags).await, port }
}

/// Points the configuration `queue-steward` of this kind at one replica.
async fn call(plane: &ControlPlane, kind: Kind<'_>, replica: &Replica) {
    let all = webhooks_on_loopback(replica.port, None);
    let wanted = all.iter().find(|it| kind_of(it) == kind && name_of(it) == "queue-steward");
    let url = &wanted.unwrap()["webhooks"][0]["clientConfig"]["url"];
    let patch = json!([{"op": "replace", "path": "/webhooks/0/clientConfig/url", "value": url}]);
    plane.edit(kind, "queue-steward", &patch).await;
}

/// A call that fails lets the object through, with no refusal and no warning.
async fn both_answer(plane: &ControlPlane) -> bool {
    !plane.dry_run(&notebook("default/probe", "no-such-profile")).await.accepted
        && !plane.dry_run(&running_job("default/probe")).await.warnings.is_empty()
}

fn decoded(base64: &Value) -> String {
    let bytes = serde_json::from_value::<ByteString>(base64.clone()).unwrap_or_default();
    String::from_utf8(bytes.0).unwrap()
}

/// The different ones that our webhooks have.
async fn bundles(plane: &ControlPlane) -> Vec<String> {
    let mut bundles = Vec::new();
    for shipped in webhook_configurations() {
        let live = plane.get(kind_of(&shipped), &name_of(&shipped)).await;
        let webhooks = items(&live["webhooks"]).iter();
        bundles.extend(webhooks.map(|webhook| decoded(&webhook["clientConfig"]["caBundle"])));
    }
    bundles.dedup();
    bundles
}

async fn serving(plane: &ControlPlane) -> String {
    decoded(&plane.get(SECRET, NAME).await["data"]["tls.crt"])
}

fn loads(replica: &Replica) -> usize {
    replica.operator.process.log().matches("loaded a new webhook certificate").count()
}

async fn no_call_fails_until_replaced(plane: &ControlPlane, old: &str, replicas: [&Replica; 2]) {
    let before = replicas.map(loads);
    let all_have_moved = async || {
        assert!(both_answer(plane).await, "a call failed");
        replicas.iter().zip(before).all(|(replica, before)| loads(replica) > before)
    };
    eventually("both replicas to load a new certificate", all_have_moved).await;

    let new = serving(plane).await;
    assert_ne!(new, old);
    for replica in replicas {
        super::serving::connect_trusting(replica.port, &new).await.unwrap();
    }
    let [bundle] = &bundles(plane).await[..] else { panic!("the bundles differ") };
    assert!(bundle.contains(&new) && bundle.contains(old));
    assert!(both_answer(plane).await);
}

async fn store_one_that_expires_tomorrow(plane: &ControlPlane, replicas: [&Replica; 2]) -> String {
    let mut params = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
    params.not_after = (SystemTime::now() + Duration::from_hours(24)).into();
    let key = KeyPair::generate().unwrap();
    let chain = params.self_signed(&key).unwrap().pem();
    // The one in use stays trusted, since the test itself must cause no failed call.
    let previous = serving(plane).await + &chain;
    plane.edit(SECRET, NAME, &json!({"stringData": {"previous.crt": previous}})).await;
    let trusted = async || bundles(plane).await.iter().all(|bundle| bundle.contains(&chain));
    eventually("it to be trusted", trusted).await;
    let before = replicas.map(loads);
    let pair = json!({"tls.crt": chain, "tls.key": key.serialize_pem()});
    plane.edit(SECRET, NAME, &json!({"stringData": pair})).await;
    until("it to be served", async || replicas.map(loads), |now| *now == before.map(|n| n + 1))
        .await;
    chain
}

async fn damage_heals(plane: &ControlPlane) {
    let (served, trusted) = (serving(plane).await, bundles(plane).await);
    let wipe = json!([{"op": "remove", "path": "/webhooks/0/clientConfig/caBundle"}]);
    plane.edit(VALIDATING, "queue-steward", &wipe).await;
    until("the bundle to be back", async || bundles(plane).await, |now| *now == trusted).await;

    let whole = plane.get(SECRET, NAME).await["data"].take();
    plane.edit(SECRET, NAME, &json!({"stringData": {"tls.key": "junk"}})).await;
    plane.wait_for(SECRET, NAME, |secret| secret["data"]["tls.key"] == whole["tls.key"]).await;
    assert_eq!(serving(plane).await, served);

    // That began another renewal, which the test need not sit out.
    plane.edit(SECRET, NAME, &json!([{"op": "replace", "path": "/data", "value": whole}])).await;
    until("the renewal to be off", async || bundles(plane).await, |now| *now == trusted).await;
    eventually("both replicas to answer", async || both_answer(plane).await).await;
}

async fn a_restart_writes_nothing(plane: &ControlPlane) {
    let landed = || plane.writes_by(OPERATOR).iter().filter(|write| write.code < 300).count();
    let before = landed();

    let mut third = start(plane).await;

    super::serving::connect_trusting(third.port, &serving(plane).await).await.unwrap();
    third.stop().await;
    assert_eq!(landed(), before);
}

async fn a_configuration_of_cert_managers_is_left_to_it(plane: &ControlPlane, replica: &Replica) {
    let injected = json!([
        {"op": "add", "path": "/metadata/annotations", "value": {"cert-manager.io/inject-ca-from": "a/b"}},
        {"op": "replace", "path": "/webhooks/0/clientConfig/caBundle", "value": "dGhlaXJz"},
    ]);

    plane.edit(VALIDATING, "queue-steward", &injected).await;

    replica.operator.wait_for_metric("webhook_certificate_failing", 1.0).await;
    let live = plane.get(VALIDATING, "queue-steward").await;
    assert_eq!(text(&live["webhooks"][0]["clientConfig"]["caBundle"]), "dGhlaXJz");
    plane.edit(VALIDATING, "queue-steward", &json!({"metadata": {"annotations": null}})).await;
    replica.operator.wait_for_metric("webhook_certificate_failing", 0.0).await;
    assert_eq!(bundles(plane).await.len(), 1);
}
