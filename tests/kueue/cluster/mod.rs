//! A control plane on which jobs really are queued, admitted and scheduled.

mod configuration;
pub mod kubelet;
mod kueue_operator;
mod manifests;
pub mod objects;
pub mod snapshot;
pub mod supplied;

use std::{
    ops::Deref,
    path::Path,
    process::Command,
    sync::Arc,
    thread::JoinHandle,
    time::{Duration, Instant},
};

use queue_steward::kueue::names::QUEUE_GROUP;
use serde_json::{Value, json};
use tokio::sync::{oneshot, watch};

use self::{
    kueue_operator::{PLAIN, Phase, Rollout},
    objects::Build,
    snapshot::{Objects, Snapshot},
    supplied::Supplied,
};
use crate::support::{
    control_plane::{ADMIN, ControlPlane, OPERATOR, Options, dra_feature_gates, program},
    notebooks::{Answer, CertificateDirectory, webhooks_on_loopback},
    objects::{DEPLOYMENT, JOB, OPERATORS_NAMESPACE, namespace, running_job, stack},
    operator::Operator,
    plain_kueue::{config_map, manager},
    process::{Process, free_port},
    requests::{Kind, name_of},
    rig::{condition, items, text},
    steward,
    wait::{eventually, until},
};

pub const POD: Kind = ("v1", "Pod");
pub const STATEFUL_SET: Kind = ("apps/v1", "StatefulSet");
pub const DAEMON_SET: Kind = ("apps/v1", "DaemonSet");

/// Kueue retries waiting workloads a second after quota is freed, and shows nothing of that.
const RETRY_WINDOW: Duration = Duration::from_secs(3);
/// Seven lists a look would otherwise take the CPU from what is being waited for.
const LOOK_INTERVAL: Duration = Duration::from_millis(150);

/// It derefs to its [`ControlPlane`]. Kueue starts once queue-steward has written the `Kueue`.
pub struct Cluster {
    pub steward: Operator,
    pub supplied: Supplied,
    queue_api: String,
    webhook_port: u16,
    certificates: CertificateDirectory,
    rollout: watch::Receiver<Rollout>,
    stand_ins: StandIns,
    _controllers: [Process; 2],
    plane: Arc<ControlPlane>,
}

/// The thread that plays kueue-operator and the kubelets.
struct StandIns(Option<(oneshot::Sender<()>, JoinHandle<()>)>);

impl StandIns {
    fn start(
        plane: Arc<ControlPlane>,
        supplied: Supplied,
        rollout: watch::Sender<Rollout>,
    ) -> Self {
        let (stop, stopped) = oneshot::channel();
        let thread = std::thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            runtime.unwrap().block_on(async {
                tokio::select! {
                    () = kueue_operator::run(&plane, &supplied, rollout) => {}
                    () = kubelet::run(&plane) => {}
                    _ = stopped => {}
                }
            });
        });
        Self(Some((stop, thread)))
    }

    fn assert_running(&self) {
        let running = self.0.as_ref().is_some_and(|(_, thread)| !thread.is_finished());
        assert!(running, "the stand-in for kueue-operator or the kubelet has failed");
    }
}

impl Drop for StandIns {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

fn start_controller(plane: &ControlPlane, name: &str, flags: &[&str]) -> Process {
    let mut command = Command::new(program(name));
    command.arg("--kubeconfig").arg(plane.kubeconfig(ADMIN));
    command.args(["--secure-port=0", "--leader-elect=false", "--kube-api-qps=200"]);
    command.args(dra_feature_gates()).args(flags).env("GOGC", "400");
    Process::start(&mut command, &plane.scratch.path(&format!("{name}.log")))
}

async fn start_steward(
    binary: &Path,
    plane: &ControlPlane,
    certificates: &CertificateDirectory,
    webhook_port: u16,
) -> Operator {
    let [bind, directory] = certificates.flags(webhook_port);
    Operator::start_from(binary, plane, &plane.kubeconfig(OPERATOR), &[&bind, &directory]).await
}

impl Cluster {
    /// With kueue-operator installed and queue-steward and its webhooks running, but no nodes and
    /// no stack.
    pub async fn start() -> Self {
        Self::start_from(&steward::binary()).await
    }

    /// The same with another build of queue-steward. A webhook that it lacks fails open.
    pub async fn start_from(binary: &Path) -> Self {
        let supplied = Supplied::from_environment();
        let plane = Arc::new(ControlPlane::with_olm(Options::default()).await);
        let controllers = "--controllers=job,deployment,replicaset,statefulset,daemonset,\
                           garbagecollector,namespace,resourcequota,resource-claim-controller,clusterrole-aggregation";
        let controllers = [
            start_controller(&plane, "kube-controller-manager", &[controllers]),
            start_controller(&plane, "kube-scheduler", &[]),
        ];
        match supplied.plain {
            None => plane.install_silent_kueue_operator(supplied.operator_minor).await,
            Some(version) => {
                let file = configuration::translate(
                    &json!({"integrations": {"frameworks": ["BatchJob"]}}),
                    &supplied,
                );
                plane.apply_all(&["kueue-system", OPERATORS_NAMESPACE].map(namespace)).await;
                let everywhere = json!({"tolerations": [{"operator": "Exists"}]});
                let manager = manager(PLAIN, &format!(":v{version}")).with_pod_spec(everywhere);
                plane.apply_all(&[manager, config_map(PLAIN, &file.to_string())]).await;
            }
        }
        let (certificates, webhook_port) = (CertificateDirectory::create(), free_port());
        let steward = start_steward(binary, &plane, &certificates, webhook_port).await;
        plane.apply_all(&webhooks_on_loopback(webhook_port, Some(&certificates.authority))).await;
        let probe = running_job("default/probe");
        let warned = async || !plane.dry_run(&probe).await.warnings.is_empty();
        eventually("the webhooks to answer", warned).await;
        let (sender, rollout) = watch::channel(Rollout::default());
        Self {
            steward,
            queue_api: format!("{QUEUE_GROUP}/{}", supplied.api()),
            stand_ins: StandIns::start(plane.clone(), supplied.clone(), sender),
            supplied,
            webhook_port,
            certificates,
            rollout,
            _controllers: controllers,
            plane,
        }
    }

    /// One of Kueue's kinds, in the version that this release stores.
    pub fn kind<'a>(&'a self, kind: &'a str) -> Kind<'a> {
        (&self.queue_api, kind)
    }

    /// Applies a stack with these `kueue` settings, and waits until Kueue runs with what came of it.
    pub async fn configure(&self, settings: Value) {
        self.set_stack(&stack(settings)).await;
        self.wait_for_kueue().await;
        if self.supplied.plain.is_some() {
            let printed = self.plan(&["-o", "kueue-config"]);
            assert_eq!(printed.code, Some(0), "{}", printed.stderr);
            self.apply(&config_map(PLAIN, &printed.stdout)).await;
            self.wait_for_kueue().await;
        }
    }

    /// Waits until queue-steward has nothing to write and Kueue serves the current `Kueue` resource.
    pub async fn wait_for_kueue(&self) {
        let look = async || {
            let phase = self.kueue_phase().await;
            if let Phase::Exited(log) = phase {
                panic!("Kueue exited:\n{log}");
            }
            (phase, self.steward.metric("settled"))
        };
        until("Kueue and queue-steward", look, |seen| *seen == (Phase::Available, Some(1.0))).await;
        // A write that Kueue's webhook missed while it started is tried again only after a backoff.
        let none_failed = |status: &Value| {
            items(&status["decisions"]).iter().all(|decision| decision["reason"] != "WriteFailed")
        };
        self.wait_for_status("no write to have failed", none_failed).await;
        self.steward.settled().await;
    }

    /// Returns the end of its log.
    pub async fn wait_for_kueue_to_exit(&self) -> String {
        let look = async || match self.kueue_phase().await {
            Phase::Exited(log) => Some(log),
            _ => None,
        };
        until("Kueue to exit", look, Option::is_some).await.unwrap()
    }

    async fn kueue_phase(&self) -> Phase {
        self.stand_ins.assert_running();
        let generation =
            kueue_operator::wanted(self, &self.supplied).await.map(|(generation, _)| generation);
        let rollout = self.rollout.borrow();
        if rollout.generation == generation { rollout.phase.clone() } else { Phase::Starting }
    }

    /// Returns the moment that `kubectl wait --for=condition=Ready` would.
    pub async fn wait_until_ready(&self) {
        self.wait_for_status("Ready", |status| condition(status, "Ready").starts_with("True/"))
            .await;
    }

    /// Waits for a decision with this reason whose subject or message has `word` in it.
    pub async fn wait_for_reason(&self, reason: &str, word: &str) {
        let matches = |decision: &Value| {
            decision["reason"] == reason
                && ["subject", "message"].iter().any(|field| text(&decision[field]).contains(word))
        };
        let what = format!("{reason} of {word}");
        self.wait_for_status(&what, |status| items(&status["decisions"]).iter().any(matches)).await;
    }

    /// Creates the object as a user would, once. A refusal fails the test.
    pub async fn submit(&self, object: &Value) {
        let created = self.try_create_as("kubectl-create", object).await;
        created.unwrap_or_else(|error| panic!("{}: {error}", name_of(object)));
    }

    /// Creates each job only once the one before it has had its answer, so that their order holds.
    pub async fn submit_in_turn(&self, jobs: impl IntoIterator<Item = Value>) -> Snapshot {
        for job in jobs {
            self.submit(&job).await;
            let look = async || {
                tokio::time::sleep(LOOK_INTERVAL).await;
                self.objects().await.unsettled()
            };
            until("the job to have its answer", look, Option::is_none).await;
        }
        self.at_rest().await
    }

    /// Kills queue-steward. Its webhooks stay registered, with nothing behind them.
    pub async fn stop_steward(&mut self) {
        let process = &mut self.steward.process;
        if process.exit_status().is_none() {
            process.signal(rustix::process::Signal::KILL);
        }
        eventually("queue-steward to end", async || process.exit_status().is_some()).await;
    }

    /// Kills queue-steward, and starts this build of it behind the same webhooks.
    pub async fn restart_steward(&mut self) {
        self.restart_steward_from(&steward::binary()).await;
    }

    pub async fn restart_steward_from(&mut self, binary: &Path) {
        self.stop_steward().await;
        self.steward =
            start_steward(binary, &self.plane, &self.certificates, self.webhook_port).await;
        self.steward.settled().await;
    }

    /// What a merge patch would meet with, from Kueue's webhooks and ours.
    pub async fn dry_run_edit(&self, kind: Kind<'_>, name: &str, patch: &Value) -> Answer {
        self.edit_with_warnings(kind, &format!("{name}?dryRun=All"), patch).await
    }

    /// Lets the running pods of the Job `namespace/name` succeed, and waits until it is complete.
    pub async fn finish(&self, job: &str) {
        eventually(&format!("{job} to complete"), async || {
            for pod in self.list(POD).await {
                if snapshot::owner(&pod) == job && pod["status"]["phase"] == "Running" {
                    kubelet::set_phase(self, &pod, "Succeeded").await;
                }
            }
            condition(&self.get(JOB, job).await["status"], "Complete").starts_with("True/")
        })
        .await;
    }

    /// Waits until a snapshot is accepted, at rest or not.
    pub async fn wait_until(&self, what: &str, accept: impl Fn(&Snapshot) -> bool) -> Snapshot {
        let look = async || {
            tokio::time::sleep(LOOK_INTERVAL).await;
            self.objects().await.snapshot()
        };
        until(what, look, accept).await
    }

    /// Waits until every Workload and pod has had its answer and the controllers have acted on it.
    /// If one of them is left waiting, that must also hold through Kueue's next retry.
    pub async fn at_rest(&self) -> Snapshot {
        let mut steady: Option<(Snapshot, Instant)> = None;
        let look = async || {
            tokio::time::sleep(LOOK_INTERVAL).await;
            self.stand_ins.assert_running();
            let objects = self.objects().await;
            let last = steady.take();
            if let Some(unsettled) = objects.unsettled() {
                return Err(unsettled);
            }
            let now = objects.snapshot();
            let since = last.filter(|(last, _)| *last == now).map(|(_, since)| since);
            steady = Some((now.clone(), since.unwrap_or_else(Instant::now)));
            match since {
                Some(since) if !now.has_waiting() || since.elapsed() > RETRY_WINDOW => Ok(now),
                _ => Err(format!("{now:?}")),
            }
        };
        until("Kueue and the scheduler to come to rest", look, Result::is_ok).await.unwrap()
    }

    async fn objects(&self) -> Objects {
        let apps = [DEPLOYMENT, STATEFUL_SET, DAEMON_SET].map(|kind| self.list(kind));
        Objects {
            jobs: self.list(JOB).await,
            apps: futures::future::join_all(apps).await.concat(),
            pods: self.list(POD).await,
            workloads: self.list(self.kind("Workload")).await,
            cluster_queues: self.list(self.kind("ClusterQueue")).await,
        }
    }
}

impl Deref for Cluster {
    type Target = ControlPlane;

    fn deref(&self) -> &ControlPlane {
        &self.plane
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if let (true, Some(generation)) =
            (std::thread::panicking(), self.rollout.borrow().generation)
        {
            let log =
                std::fs::read_to_string(self.scratch.path(&format!("kueue-{generation}.log")));
            let log = log.unwrap_or_default();
            let lines = Vec::from_iter(log.lines());
            let crash = lines.iter().position(|line| line.starts_with("panic:"));
            let shown = lines[crash.unwrap_or(lines.len().saturating_sub(15))..].iter().take(25);
            eprintln!("--- Kueue's log ends:\n{}", Vec::from_iter(shown.copied()).join("\n"));
        }
    }
}
