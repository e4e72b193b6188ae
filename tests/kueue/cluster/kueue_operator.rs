//! A stand-in for kueue-operator: it runs Kueue as the `Kueue` resource says, and reports on it.
//! A plain Kueue is run as its ConfigMap says.

use std::{
    io::{Read, Write},
    net::TcpStream,
    process::Command,
    time::Duration,
};

use queue_steward::{client::yaml, kueue::framework::Framework};
use serde_json::{Value, json};
use tokio::sync::watch;

use super::{
    configuration,
    manifests::{self, Endpoint},
    supplied::Supplied,
};
use crate::support::{
    control_plane::{ADMIN, ControlPlane},
    notebooks::CertificateDirectory,
    objects::{KUEUE, OPERATORS_NAMESPACE, object},
    plain_kueue::CONFIG_MAP,
    process::{Process, free_port},
    rig::{items, text},
};

/// How long Kueue waits for a kind that it watches before it exits. Its own default is two minutes.
const CACHE_SYNC_TIMEOUT: Duration = Duration::from_secs(30);
/// What the names of a plain Kueue's objects begin with.
pub const PLAIN: &str = "kueue-system/kueue";
const SECRET: &str = "kueue-webhook-server-cert";

/// Of the Kueue that runs one generation of the `Kueue` resource.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Phase {
    #[default]
    Starting,
    Available,
    /// With the end of its log. Only a new generation starts it again.
    Exited(String),
}

#[derive(Clone, Debug, Default)]
pub struct Rollout {
    pub generation: Option<i64>,
    pub phase: Phase,
}

struct Kueue {
    process: Process,
    probe_port: u16,
    webhook_paths: Vec<String>,
}

pub async fn run(plane: &ControlPlane, supplied: &Supplied, rollout: watch::Sender<Rollout>) {
    let certificates = CertificateDirectory::create();
    let endpoint = Endpoint { port: free_port(), authority: certificates.authority.clone() };
    let mut running: Option<Kueue> = None;
    loop {
        tokio::time::sleep(Duration::from_millis(200)).await;
        let Some((generation, file)) = wanted(plane, supplied).await else { continue };
        let report = async |phase: Phase| {
            if supplied.plain.is_none() {
                plane.set_status(KUEUE, "cluster", &status(&phase)).await;
            }
            rollout.send_replace(Rollout { generation: Some(generation), phase });
        };
        let last = rollout.borrow().clone();
        if last.generation != Some(generation) {
            report(Phase::Starting).await;
            if last.generation.is_none() {
                plane.install_crds(&manifests::crds(supplied, &endpoint)).await;
                let secret = format!("{OPERATORS_NAMESPACE}/{SECRET}");
                plane.apply(&object(("v1", "Secret"), &secret, json!({}))).await;
            }
            // The next one listens on the same port.
            drop(running.take());
            running = Some(
                Kueue::start(plane, supplied, (generation, file), &endpoint, &certificates).await,
            );
        } else if let Some(kueue) = &mut running {
            if kueue.process.exit_status().is_some() {
                report(Phase::Exited(kueue.process.log_tail(15))).await;
                running = None;
            } else if last.phase == Phase::Starting && kueue.is_ready() {
                report(Phase::Available).await;
            }
        }
    }
}

/// The configuration file that Kueue is to run with, and a number that changes with it.
pub async fn wanted(plane: &ControlPlane, supplied: &Supplied) -> Option<(i64, Value)> {
    if supplied.plain.is_some() {
        let map = plane.get(CONFIG_MAP, &format!("{PLAIN}-manager-config")).await;
        let file = yaml::first_document(map["data"]["controller_manager_config.yaml"].as_str()?)
            .unwrap()?;
        return Some((text(&map["metadata"]["resourceVersion"]).parse().unwrap(), file));
    }
    let resource = plane.kueue().await;
    let generation = resource["metadata"]["generation"].as_i64()?;
    Some((generation, configuration::translate(&resource["spec"]["config"], supplied)))
}

fn status(phase: &Phase) -> Value {
    let available = *phase == Phase::Available;
    let reasons = match available {
        true => ["AllReplicasReady", "AsExpected", "AsExpected"],
        false => ["NotEnoughReplicas", "Reconciling", "UnavailableReplicas"],
    };
    let now = humantime::format_rfc3339_seconds(std::time::SystemTime::now()).to_string();
    let conditions =
        [("Available", available), ("Progressing", !available), ("Degraded", !available)];
    let conditions = conditions.into_iter().zip(reasons).map(|((name, holds), reason)| {
        let status = if holds { "True" } else { "False" };
        json!({"type": name, "status": status, "reason": reason, "lastTransitionTime": now})
    });
    json!({"conditions": Value::from_iter(conditions)})
}

impl Kueue {
    async fn start(
        plane: &ControlPlane,
        supplied: &Supplied,
        (generation, mut file): (i64, Value),
        endpoint: &Endpoint,
        certificates: &CertificateDirectory,
    ) -> Self {
        let names = items(&file["integrations"]["frameworks"]).iter();
        let frameworks =
            Vec::from_iter(names.filter_map(|name| Framework::of_integration(&text(name))));
        let webhooks = manifests::webhooks(supplied, endpoint, &frameworks);
        plane.apply_all(&webhooks).await;
        let origin = format!("https://127.0.0.1:{}", endpoint.port);
        let webhook_paths = webhooks
            .iter()
            .flat_map(|configuration| items(&configuration["webhooks"]))
            .map(|webhook| text(&webhook["clientConfig"]["url"]).replace(&origin, ""))
            .collect();

        let probe_port = free_port();
        let local = json!({
            "namespace": OPERATORS_NAMESPACE,
            "leaderElection": {"leaderElect": false},
            "controller": {"cacheSyncTimeout": CACHE_SYNC_TIMEOUT.as_nanos() as u64},
            "webhook": {"host": "127.0.0.1", "port": endpoint.port, "certDir": certificates.path()},
            "health": {"healthProbeBindAddress": format!("127.0.0.1:{probe_port}")},
            "metrics": {"bindAddress": "0"},
            // The visibility server has a fixed directory, and in 0.14 a fixed port on every address.
            "featureGates": {"VisibilityOnDemand": false},
            // Without this Kueue needs files under /etc. The certificate that it makes is never
            // mounted, and our webhook configurations have other names than those that it updates.
            "internalCertManagement": {"enable": true, "webhookSecretName": SECRET},
        });
        json_patch::merge(&mut file, &local);
        let name = format!("kueue-{generation}");
        let mut command = Command::new(&supplied.binary);
        command.arg("--config").arg(plane.scratch.write(&format!("{name}.json"), file.to_string()));
        command.arg("--kubeconfig").arg(plane.kubeconfig(ADMIN)).env("GOGC", "400");
        let process = Process::start(&mut command, &plane.scratch.path(&format!("{name}.log")));
        Self { process, probe_port, webhook_paths }
    }

    fn is_ready(&self) -> bool {
        let probe = || {
            let mut stream = TcpStream::connect(("127.0.0.1", self.probe_port))?;
            // The port is open well before it is served, and the kubelet shares this thread.
            stream.set_read_timeout(Some(Duration::from_millis(500)))?;
            stream.write_all(b"GET /readyz HTTP/1.0\r\n\r\n")?;
            let mut response = String::new();
            stream.read_to_string(&mut response).map(|_| response)
        };
        // 0.14 passes its probe before it has registered its webhooks.
        let log = self.process.log();
        self.webhook_paths.iter().all(|path| log.contains(&format!("\"{path}\"")))
            && probe().is_ok_and(|response| response.split(' ').nth(1) == Some("200"))
    }
}
