//! The explainer as it is shipped: its own rights, Lease and certificate.

use std::path::Path;

use serde_json::{Value, json};

use super::{
    control_plane::{ControlPlane, EXPLAINER, repository},
    crds::read_objects,
    notebooks::{Answer, on_loopback},
    objects::{namespace, object},
    operator::Operator,
    process::free_port,
    records,
    requests::Kind,
    steward,
    wait::eventually,
};

pub const REVIEW: Kind = ("queue-steward.io/v1alpha1", "QueueReview");

pub fn review(namespace: &str, spec: Value) -> Value {
    object(REVIEW, &format!("{namespace}/question"), json!({"spec": spec}))
}

impl ControlPlane {
    /// Returns the port on which the API server will call its webhooks.
    pub async fn install_explainer(&self) -> u16 {
        let shipped = |file: &str| read_objects(&repository().join("deploy/base").join(file));
        let port = free_port();
        if self.get(("v1", "Namespace"), "queue-steward").await.is_null() {
            self.apply(&namespace("queue-steward")).await;
        }
        self.apply_all(&shipped("explainer-rbac.yaml")).await;
        self.install_crds(&[shipped("queue-review.yaml"), records::crds()].concat()).await;
        self.apply_all(&on_loopback(shipped("explainer-webhooks.yaml"), port, None)).await;
        let nodes = json!({"verb": "list", "resource": "nodes"});
        eventually("the explainer's rights", async || self.allows(EXPLAINER, &nodes).await).await;
        port
    }

    /// Returns once it serves, whether or not its cache is filled.
    pub async fn launch_explainer(&self, kubeconfig: &Path, port: u16) -> Operator {
        let bind = format!("--webhook-bind=127.0.0.1:{port}");
        let args = [
            "explainer",
            "--leader-elect",
            "--webhook-cert-secret=queue-steward-explainer-tls",
            &bind,
        ];
        Operator::serve(&steward::binary(), self, kubeconfig, &args).await
    }

    /// Returns once it answers.
    pub async fn start_explainer(&self, port: u16) -> Operator {
        let explainer = self.launch_explainer(&self.kubeconfig(EXPLAINER), port).await;
        explainer.wait_for_metric("explainer_ready", 1.0).await;
        eventually("the explainer to answer", async || {
            self.ask("queue-steward", json!({"explain": {}})).await.accepted
        })
        .await;
        explainer
    }

    pub async fn ask(&self, namespace: &str, spec: Value) -> Answer {
        self.dry_run(&review(namespace, spec)).await
    }

    pub async fn explainers_events(&self) -> Vec<Value> {
        let mut events = self.list(("v1", "Event")).await;
        events.retain(|event| event["reportingComponent"] == "queue-steward.io/explainer");
        events
    }
}
