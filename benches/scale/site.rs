//! A control plane filled to one of the three sizes.

use std::{
    fmt,
    time::{Duration, Instant},
};

use clap::ValueEnum;
use futures::{StreamExt, stream};
use kube::{
    Client,
    api::{Patch, PatchParams, PostParams},
};
use queue_steward::client::requests::{Collection, connect, timely};
use serde_json::{Value, json};

use crate::{
    fleet,
    support::{
        control_plane::{ControlPlane, OPERATOR, Options},
        crds,
        notebooks::{hardware_profile_crd, notebook_crd},
        objects::{self, LOCAL_QUEUE, STACK},
        operator::Operator,
        process::free_port,
        rig::condition,
        wait::PATIENCE,
    },
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Size {
    Small,
    Usual,
    Large,
}

impl Size {
    /// Of nodes, and of managed namespaces.
    pub fn count(self) -> usize {
        match self {
            Self::Small => 10,
            Self::Usual => 500,
            Self::Large => 5000,
        }
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

pub struct Site {
    pub size: Size,
    pub plane: ControlPlane,
    pub webhook_port: u16,
    /// As the operator, so that it pays for the same authorisation, fairness and audit.
    bare: Client,
}

/// Runs `task` for each number below `count`, with 16 in flight.
pub async fn in_bulk(count: usize, task: impl AsyncFn(usize)) {
    stream::iter(0..count).for_each_concurrent(16, |number| task(number)).await;
}

impl Site {
    pub async fn build(size: Size) -> Self {
        let started = Instant::now();
        let plane = ControlPlane::with_olm(Options { durable: true, ..Options::default() }).await;
        plane.install_kueue_operator(4).await;
        let others = vec![notebook_crd(), hardware_profile_crd()];
        let workloads = crds::queue_kinds(
            "v1beta2",
            &["Workload", "Topology", "Cohort", "WorkloadPriorityClass"],
        );
        plane.install_crds(&[crds::queues("v1beta2"), workloads, others].concat()).await;
        plane.apply_all(&fleet::device_classes()).await;
        plane.apply(&objects::stack(json!({"autoCreateQueues": true}))).await;
        let bare = connect(Some(&plane.kubeconfig(OPERATOR)), None).await.unwrap();
        let site = Self { size, plane, webhook_port: free_port(), bare };
        in_bulk(size.count(), async |number| {
            site.create(&fleet::node(number)).await;
            site.create(&fleet::slice(number)).await;
            site.create(&fleet::namespace(&fleet::team(number), true)).await;
        })
        .await;
        eprintln!("built the {size} cluster in {:.0?}", started.elapsed());
        site
    }

    pub async fn create(&self, object: &Value) -> Value {
        self.plane.try_create_as("bench", object).await.unwrap()
    }

    pub async fn create_queue_barely(&self, namespace: &str) {
        let queues = Collection::new(LOCAL_QUEUE.0, "localqueues").within(Some(namespace));
        let body = fleet::local_queue(namespace).to_string().into_bytes();
        let request = queues.request().create(&PostParams::default(), body).unwrap();
        timely(self.bare.request_text(request)).await.unwrap();
    }

    /// The request that the operator makes, without the operator.
    pub async fn apply_queue_barely(&self, namespace: &str) {
        let queues = Collection::new(LOCAL_QUEUE.0, "localqueues").within(Some(namespace));
        self.apply_barely(&queues, &fleet::local_queue(namespace)).await;
    }

    pub async fn apply_barely(&self, collection: &Collection, object: &Value) {
        let params = PatchParams::apply("queue-steward").validation_strict();
        let name = object["metadata"]["name"].as_str().unwrap();
        let request = collection.request().patch(name, &params, &Patch::Apply(object)).unwrap();
        timely(self.bare.request_text(request)).await.unwrap();
    }

    /// The target of a figure, which holds for the large size only.
    pub fn target(&self, at_most: f64) -> Option<f64> {
        (self.size == Size::Large).then_some(at_most)
    }

    /// Starts an operator on a stack with these `kueue` settings, and waits until it has no more to write.
    pub async fn start_with(&self, settings: Value) -> Operator {
        self.plane.apply(&objects::stack(settings)).await;
        let operator = self.start_operator().await;
        operator.settled().await;
        let is_answered = |stack: &Value| {
            stack["status"]["observedGeneration"] == stack["metadata"]["generation"]
        };
        let stack = self.plane.wait_for(STACK, "default", is_answered).await;
        assert_eq!(condition(&stack["status"], "KueueConfigured"), "True/InStep");
        assert_eq!(self.plane.list(LOCAL_QUEUE).await.len(), self.size.count());
        operator
    }

    /// As it is deployed: with leader election, its own certificate and the default settling time.
    pub async fn start_operator(&self) -> Operator {
        let bind = format!("--webhook-bind=127.0.0.1:{}", self.webhook_port);
        let secret = "--webhook-cert-secret=queue-steward-webhook-tls";
        Operator::start(&self.plane, &["--leader-elect", "--settle=2s", &bind, secret]).await
    }

    /// Waits until this process has written `count` LocalQueues.
    pub async fn wait_for_queues(&self, operator: &Operator, count: usize) {
        let started = Instant::now();
        while operator.metric(r#"writes_total{kind="LocalQueue"}"#) < Some(count as f64) {
            assert!(started.elapsed() < PATIENCE * 2, "gave up waiting for the LocalQueues");
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }
}
