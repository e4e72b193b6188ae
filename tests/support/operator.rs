//! A running `queue-steward run`, or `queue-steward explainer`.

use std::{
    io::{Read, Write},
    net::TcpStream,
    path::Path,
};

use super::{
    control_plane::{ControlPlane, OPERATOR},
    process::{Process, free_port},
    steward,
    wait::{eventually, until},
};

/// The body of a successful answer from a loopback port.
pub fn http_get(port: u16, path: &str) -> Option<String> {
    let mut stream = TcpStream::connect(("127.0.0.1", port)).ok()?;
    write!(stream, "GET {path} HTTP/1.0\r\n\r\n").ok()?;
    let mut response = String::new();
    stream.read_to_string(&mut response).ok()?;
    let (head, body) = response.split_once("\r\n\r\n")?;
    (head.split(' ').nth(1) == Some("200")).then(|| body.to_owned())
}

pub struct Operator {
    pub process: Process,
    pub http_port: u16,
}

impl Operator {
    /// With exactly the shipped permissions. Unless `args` say otherwise it settles for 300 ms.
    pub async fn start(plane: &ControlPlane, args: &[&str]) -> Self {
        Self::start_with(plane, &plane.kubeconfig(OPERATOR), args).await
    }

    pub async fn start_with(plane: &ControlPlane, kubeconfig: &Path, args: &[&str]) -> Self {
        Self::start_from(&steward::binary(), plane, kubeconfig, args).await
    }

    pub async fn start_from(
        binary: &Path,
        plane: &ControlPlane,
        kubeconfig: &Path,
        args: &[&str],
    ) -> Self {
        let has_settle = args.iter().any(|arg| arg.starts_with("--settle"));
        let settle: &[&str] = if has_settle { &[] } else { &["--settle=300ms"] };
        let args = [&["run"], args, settle].concat();
        Self::serve(binary, plane, kubeconfig, &args).await
    }

    /// `args` begin with `run` or `explainer`.
    pub async fn serve(
        binary: &Path,
        plane: &ControlPlane,
        kubeconfig: &Path,
        args: &[&str],
    ) -> Self {
        let http_port = free_port();
        let mut command = steward::command_of(binary);
        command.args(args).arg("--kubeconfig").arg(kubeconfig);
        command.arg(format!("--http-bind=127.0.0.1:{http_port}"));
        let log = plane.scratch.path(&format!("operator-{http_port}.log"));
        let mut operator = Self { process: Process::start(&mut command, &log), http_port };
        eventually("the operator to be ready", async || {
            operator.process.assert_running();
            operator.get("/readyz").is_some()
        })
        .await;
        operator
    }

    pub fn get(&self, path: &str) -> Option<String> {
        http_get(self.http_port, path)
    }

    /// One series, named without `queue_steward_`, such as `writes_total{kind="Kueue"}`.
    pub fn metric(&self, series: &str) -> Option<f64> {
        let start = format!("queue_steward_{series} ");
        self.get("/metrics")?.lines().find_map(|line| line.strip_prefix(&start)?.parse().ok())
    }

    pub async fn wait_for_metric(&self, series: &str, value: f64) {
        until(series, async || self.metric(series), |seen| *seen == Some(value)).await;
    }

    /// Waits until it has nothing under way. It may not have heard of the very latest change yet.
    pub async fn settled(&self) {
        self.wait_for_metric("settled", 1.0).await;
    }

    /// Makes a change that the operator must plan for, and waits until it has dealt with it.
    pub async fn after<T>(&self, change: impl Future<Output = T>) -> T {
        self.settled().await;
        let before = self.metric("reconciles_total");
        let result = change.await;
        until("a new plan", async || self.metric("reconciles_total"), |now| *now > before).await;
        self.settled().await;
        result
    }
}

impl Drop for Operator {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- the operator's log ends:\n{}", self.process.log_tail(40));
        }
    }
}
