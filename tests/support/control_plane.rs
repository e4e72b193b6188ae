//! Starting, stopping and reaching kube-apiserver and etcd.

use std::{
    net::TcpStream,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::OnceLock,
};

use kube::Client;
use queue_steward::client::requests::connect;
use serde_json::json;
use tokio::sync::OnceCell;

use super::{
    process::{Process, Scratch, free_port},
    wait::eventually,
};

pub const ADMIN: &str = "admin";
/// Has no rights until a test gives it some.
pub const USER: &str = "user";
/// Has exactly the rights of `deploy/base/rbac.yaml`.
pub const OPERATOR: &str = "system:serviceaccount:queue-steward:queue-steward";
/// Has exactly the rights of `deploy/base/explainer-rbac.yaml`, once that is applied.
pub const EXPLAINER: &str = "system:serviceaccount:queue-steward:queue-steward-explainer";

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// A program from `KUBEBUILDER_ASSETS`, or else from the cache that `scripts/control-plane` fills.
pub fn program(name: &str) -> PathBuf {
    static DIRECTORY: OnceLock<Result<PathBuf, String>> = OnceLock::new();
    let installed = || {
        let mut script = Command::new(repository().join("scripts/control-plane"));
        let output = script.stdin(Stdio::null()).output().map_err(|error| error.to_string())?;
        match output.status.success() {
            true => Ok(String::from_utf8_lossy(&output.stdout).trim().into()),
            false => Err(String::from_utf8_lossy(&output.stderr).into_owned()),
        }
    };
    let given = std::env::var_os("KUBEBUILDER_ASSETS").map(|given| Path::new(&given).join(name));
    // The directories that setup-envtest makes have no helm.
    let path = given.filter(|path| name != "helm" || path.is_file()).unwrap_or_else(|| {
        let directory = DIRECTORY.get_or_init(installed);
        directory.as_ref().unwrap_or_else(|error| panic!("{error}")).join(name)
    });
    assert!(
        path.is_file(),
        "{} is missing. Point KUBEBUILDER_ASSETS at a directory that has {name}, or unset it to \
         have it installed from conda-forge.",
        path.display()
    );
    path
}

/// The 34 of Kubernetes 1.34.
pub fn kubernetes_minor() -> u32 {
    static MINOR: OnceLock<u32> = OnceLock::new();
    *MINOR.get_or_init(|| {
        let output = Command::new(program("kube-apiserver")).arg("--version").output().unwrap();
        let text = String::from_utf8_lossy(&output.stdout);
        text.split('.').nth(1).and_then(|minor| minor.parse().ok()).expect("a version")
    })
}

/// Whether the API server can serve `resource.k8s.io/v1`.
pub fn has_dra() -> bool {
    kubernetes_minor() >= 34
}

/// Without this flag the API server silently drops the fields that these gates guard.
pub fn dra_feature_gates() -> Option<&'static str> {
    has_dra().then_some(
        "--feature-gates=DRAPartitionableDevices=true,DRAExtendedResource=true,\
         DRAConsumableCapacity=true",
    )
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Let etcd sync to disk, as it does in production.
    pub durable: bool,
    pub without_audit_log: bool,
    pub api_server_flags: Vec<String>,
}

pub struct ControlPlane {
    /// Acts as [`ADMIN`].
    pub client: Client,
    pub port: u16,
    pub etcd_port: u16,
    /// Read at each start of the API server.
    pub options: Options,
    api_server: Option<Process>,
    _etcd: Process,
    pub scratch: Scratch,
}

impl ControlPlane {
    pub async fn start() -> Self {
        Self::start_with(Options::default()).await
    }

    pub async fn start_with(options: Options) -> Self {
        let scratch = Scratch::create();
        // Writing the built-in roles and flow schemas is about a third of an API server's start.
        static BOOTSTRAPPED: OnceCell<Scratch> = OnceCell::const_new();
        let bootstrap = async || {
            let options = Options { durable: true, ..Options::default() };
            Self::start_in(Scratch::create(), options).await.scratch
        };
        let data = BOOTSTRAPPED.get_or_init(bootstrap).await.path("etcd");
        let copied = Command::new("cp").arg("-R").arg(data).arg(scratch.path("etcd")).status();
        assert!(copied.unwrap().success(), "cannot copy etcd's data");
        Self::start_in(scratch, options).await
    }

    async fn start_in(scratch: Scratch, options: Options) -> Self {
        let (port, etcd_port) = (free_port(), free_port());
        let mut etcd = start_etcd(&scratch, etcd_port, options.durable);
        write_credentials(&scratch);
        eventually("etcd to listen", async || {
            etcd.assert_running();
            TcpStream::connect(("127.0.0.1", etcd_port)).is_ok()
        })
        .await;
        let client = connect(Some(&write_kubeconfig(&scratch, ADMIN, port)), None).await.unwrap();
        let mut plane =
            Self { client, port, etcd_port, options, api_server: None, _etcd: etcd, scratch };
        plane.start_api_server().await;
        plane
    }

    pub fn stop_api_server(&mut self) {
        self.api_server = None;
    }

    pub async fn start_api_server(&mut self) {
        let file = |flag: &str, name| format!("--{flag}={}", self.scratch.path(name).display());
        let mut command = Command::new(program("kube-apiserver"));
        command.args([
            format!("--etcd-servers=http://127.0.0.1:{}", self.etcd_port),
            format!("--secure-port={}", self.port),
            file("tls-cert-file", "server.crt"),
            file("tls-private-key-file", "server.key"),
            file("service-account-key-file", "accounts.pub"),
            file("service-account-signing-key-file", "server.key"),
            file("token-auth-file", "tokens.csv"),
        ]);
        command.args([
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-account-issuer=https://127.0.0.1",
            "--service-cluster-ip-range=10.96.0.0/24",
            "--authorization-mode=RBAC",
            // Both wait for controllers that do not run here.
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
        ]);
        if !self.options.without_audit_log {
            command.args([
                file("audit-policy-file", "audit.json"),
                file("audit-log-path", "audit.log"),
            ]);
        }
        command.args(dra_feature_gates());
        command.args(&self.options.api_server_flags);
        // Collecting less often saves CPU. The limit keeps the benchmark's largest cluster in memory.
        command.envs([("GOGC", "400"), ("GOMEMLIMIT", "8GiB")]);
        let mut server = Process::start(&mut command, &self.scratch.path("kube-apiserver.log"));
        eventually("kube-apiserver to be ready", async || {
            server.assert_running();
            self.raw("GET", "/readyz", None).await.is_ok()
                && self.raw("GET", "/api/v1/namespaces/default", None).await.is_ok()
        })
        .await;
        self.api_server = Some(server);
    }

    pub fn kubeconfig(&self, user: &str) -> PathBuf {
        write_kubeconfig(&self.scratch, user, self.port)
    }

    /// For going through a proxy that listens on `port`.
    pub fn kubeconfig_via(&self, user: &str, port: u16) -> PathBuf {
        write_kubeconfig(&self.scratch, user, port)
    }
}

fn start_etcd(scratch: &Scratch, port: u16, durable: bool) -> Process {
    let url = format!("http://127.0.0.1:{port}");
    let peer = format!("http://127.0.0.1:{}", free_port());
    let mut command = Command::new(program("etcd"));
    command.arg("--data-dir").arg(scratch.path("etcd")).args([
        format!("--listen-client-urls={url}"),
        format!("--advertise-client-urls={url}"),
        format!("--listen-peer-urls={peer}"),
        format!("--initial-advertise-peer-urls={peer}"),
        format!("--initial-cluster=default={peer}"),
    ]);
    command.args(["--heartbeat-interval=20", "--election-timeout=100"]);
    if !durable {
        command.arg("--unsafe-no-fsync");
    }
    Process::start(&mut command, &scratch.path("etcd.log"))
}

fn write_credentials(scratch: &Scratch) {
    let server = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    scratch.write("server.crt", server.cert.pem());
    scratch.write("server.key", server.signing_key.serialize_pem());
    scratch.write("accounts.pub", server.signing_key.public_key_pem());
    let secret = format!("{:032x}", fastrand::u128(..));
    let users = [
        (ADMIN, "system:masters"),
        (USER, "users"),
        (OPERATOR, "system:serviceaccounts"),
        (EXPLAINER, "system:serviceaccounts"),
    ];
    let rows = users.map(|(user, group)| format!("{secret}-{user},{user},{user},{group}\n"));
    scratch.write("tokens.csv", rows.concat());
    scratch.write("secret", secret);
    let policy = json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitStages": ["RequestReceived"],
        "rules": [{"level": "Metadata", "users": [USER, OPERATOR, EXPLAINER]}],
    });
    scratch.write("audit.json", policy.to_string());
}

fn write_kubeconfig(scratch: &Scratch, user: &str, port: u16) -> PathBuf {
    let secret = std::fs::read_to_string(scratch.path("secret")).unwrap();
    let namespace = if [OPERATOR, EXPLAINER].contains(&user) { "queue-steward" } else { "default" };
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "local",
        "clusters": [{"name": "local", "cluster": {
            "server": format!("https://127.0.0.1:{port}"),
            "certificate-authority": scratch.path("server.crt"),
        }}],
        "users": [{"name": user, "user": {"token": format!("{secret}-{user}")}}],
        "contexts": [{"name": "local", "context": {
            "cluster": "local", "user": user, "namespace": namespace,
        }}],
    });
    let name = format!("kubeconfig-{}-{port}", user.rsplit(':').next().unwrap());
    let path = scratch.path(&name);
    if path.exists() { path } else { scratch.write(&name, config.to_string()) }
}
