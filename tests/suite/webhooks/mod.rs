//! The webhooks, called by a real API server. Each control plane runs several scenarios.

mod certificate;
mod continuity;
mod generated;
mod labels;
mod plain_kueue;
mod profiles;
mod releases;
mod run_time;
mod serving;
mod shipped;
mod steering;
mod switching;
mod warnings;

use std::net::TcpStream;

use serde_json::{Value, json};

use crate::support::{
    control_plane::{ControlPlane, OPERATOR},
    crds,
    notebooks::{self, Answer, CertificateDirectory},
    objects::{self, LOCAL_QUEUE, object},
    operator::Operator,
    process::free_port,
};

const QUEUE: &str = "kueue.x-k8s.io/queue-name";
const PRIORITY: &str = "kueue.x-k8s.io/priority-class";
const RECORD: &str = "queue-steward.io/injected";

#[tokio::test]
async fn notebooks_get_what_their_profiles_say() {
    let plane = &plane_with(&[notebooks::hardware_profile_crd()]).await;
    plane.install_crds(&crds::queue_kinds("v1beta2", &["LocalQueue"])).await;
    plane.apply(&objects::managed_namespace("team")).await;
    plane.apply_all(&["team/cpu", "team/gpu"].map(local_queue)).await;
    let _replica = Replica::serving(plane, &CertificateDirectory::create()).await;

    profiles::a_queue_profile_gives_labels_and_resources(plane).await;
    profiles::a_node_profile_gives_a_selector_and_tolerations(plane).await;
    profiles::the_profiles_queue_wins_with_a_warning(plane).await;
    profiles::the_users_resources_win(plane).await;
    profiles::sidecars_are_untouched(plane).await;
    profiles::a_missing_profile_is_denied_by_name(plane).await;
    profiles::a_profile_created_a_moment_ago_is_found(plane).await;
    profiles::a_profile_may_be_in_another_namespace(plane).await;
    profiles::requests_out_of_range_get_a_warning(plane).await;
    profiles::a_known_profile_costs_no_request(plane).await;
    switching::other_updates_change_nothing(plane).await;
    switching::a_switch_takes_back_only_what_we_injected(plane).await;
    switching::removal_takes_back_only_what_we_injected(plane).await;
    switching::a_change_that_kueue_will_refuse_comes_with_the_way_out(plane).await;
    switching::the_record_outlives_a_client_that_drops_it(plane).await;
    switching::a_manifest_sent_again_changes_nothing(plane).await;
    switching::what_a_user_removes_stays_removed(plane).await;
    switching::a_copy_is_the_same_until_it_names_another_profile(plane).await;
    generated::any_profile_gives_a_valid_pod(plane).await;
    generated::open_data_hubs_webhook_may_run_before_or_after(plane).await;

    assert_eq!(plane.writes_by(OPERATOR), []);
}

/// A control plane with our permissions, the Notebook CRD and the given ones.
async fn plane_with(crds: &[Value]) -> ControlPlane {
    let plane = ControlPlane::start().await;
    plane.install_crds(&[&[notebooks::notebook_crd()], crds].concat()).await;
    plane.install_steward().await;
    plane
}

struct Replica {
    operator: Operator,
    port: u16,
}

impl Replica {
    async fn start(plane: &ControlPlane, certificates: &CertificateDirectory) -> Self {
        let port = free_port();
        let [bind, directory] = certificates.flags(port);
        let operator = Operator::start(plane, &["--leader-elect", &bind, &directory]).await;
        assert!(TcpStream::connect(("127.0.0.1", port)).is_ok(), "ready before it listens");
        Self { operator, port }
    }

    async fn stop(&mut self) {
        assert!(self.operator.process.terminate().await.success());
    }

    /// One that the API server already calls.
    async fn serving(plane: &ControlPlane, certificates: &CertificateDirectory) -> Self {
        let replica = Self::start(plane, certificates).await;
        plane.register_webhooks(replica.port, certificates).await;
        replica
    }
}

fn local_queue(name: &str) -> Value {
    object(LOCAL_QUEUE, name, json!({"spec": {"clusterQueue": "default"}}))
}

fn merged(mut object: Value, patch: &Value) -> Value {
    json_patch::merge(&mut object, patch);
    object
}

fn labelled(object: Value, labels: Value) -> Value {
    merged(object, &json!({"metadata": {"labels": labels}}))
}

fn with_pod(notebook: Value, pod: Value) -> Value {
    merged(notebook, &json!({"spec": {"template": {"spec": pod}}}))
}

fn with_resources(mut notebook: Value, resources: Value) -> Value {
    notebook["spec"]["template"]["spec"]["containers"][0]["resources"] = resources;
    notebook
}

fn stop(stopped: bool) -> Value {
    let time = stopped.then_some("2026-01-01T00:00:00Z");
    json!({"metadata": {"annotations": {"kubeflow-resource-stopped": time}}})
}

fn labels(notebook: &Value) -> &Value {
    &notebook["metadata"]["labels"]
}

fn pod(notebook: &Value) -> &Value {
    &notebook["spec"]["template"]["spec"]
}

fn resources(notebook: &Value) -> &Value {
    &pod(notebook)["containers"][0]["resources"]
}

fn guaranteed(amounts: Value) -> Value {
    json!({"requests": amounts, "limits": amounts})
}

/// All that a webhook could have changed.
fn content(notebook: &Value) -> [&Value; 3] {
    [labels(notebook), &notebook["metadata"]["annotations"], &notebook["spec"]]
}

impl Answer {
    /// The object of an accepted write that got these warnings, each given by a part of it.
    #[track_caller]
    fn warning_of(self, parts: &[&str]) -> Value {
        assert!(self.accepted && self.warns_of(parts), "expected {parts:?}: {self:#?}");
        self.object
    }

    #[track_caller]
    fn quietly(self) -> Value {
        self.warning_of(&[])
    }

    fn warns_of(&self, parts: &[&str]) -> bool {
        self.warnings.len() == parts.len()
            && parts.iter().all(|part| self.warnings.iter().any(|warning| warning.contains(part)))
    }

    #[track_caller]
    fn denied_with(self, part: &str) {
        let message = self.object["message"].as_str().unwrap_or_default();
        assert!(!self.accepted && message.contains(part), "expected {part:?}: {self:#?}");
    }
}
