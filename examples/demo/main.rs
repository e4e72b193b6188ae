//! A tour of queue-steward on a real kube-apiserver and etcd. Start it with `scripts/demo`.

// The tests use parts of it that the demo does not.
#[allow(dead_code)]
#[path = "../../tests/support/mod.rs"]
mod support;

mod administrator;
mod jobs;
mod report;
mod show;
mod teams;
mod user;

use clap::Parser;
use support::{
    control_plane::{ADMIN, ControlPlane, Options, has_dra, program},
    notebooks::{self, CertificateDirectory},
    operator::Operator,
    process::free_port,
    steward,
};
use tokio::signal::unix::{SignalKind, signal};

/// Runs the real operator against a control plane on loopback
#[derive(Parser)]
#[command(name = "scripts/demo")]
struct Demo {
    /// Stay up afterwards, and print a kubeconfig to explore with
    #[arg(long)]
    keep: bool,
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let demo = Demo::parse();
    println!("Starting kube-apiserver and etcd on loopback. The first run installs them.");
    assert!(has_dra(), "the demo shows DRA, so it needs Kubernetes 1.34 or later");
    let plane = &ControlPlane::with_olm(Options::default()).await;
    plane.install_crds(&[notebooks::notebook_crd(), notebooks::hardware_profile_crd()]).await;
    let (certificates, port) = (CertificateDirectory::create(), free_port());
    let [bind, directory] = certificates.flags(port);
    let operator = Operator::start(plane, &[&bind, &directory]).await;
    println!(
        "The operator and the explainer are real. OLM, kueue-operator, Kueue and the scheduler are played by this script."
    );

    administrator::install(plane).await;
    administrator::upgrade(plane).await;
    administrator::map_devices(plane).await;
    administrator::keep_queues(plane).await;
    plane.register_webhooks(port, &certificates).await;
    user::start_a_notebook(plane).await;
    let _explainer = plane.start_explainer(plane.install_explainer().await).await;
    user::ask_why(plane).await;
    teams::replace_the_fleet(plane).await;
    teams::share(plane).await;
    teams::show_usage(plane).await;
    let report = report::show(plane).await;

    if demo.keep {
        let mut terminate = signal(SignalKind::terminate()).unwrap();
        let mut interrupt = signal(SignalKind::interrupt()).unwrap();
        let [tools, ours] =
            [program("kube-apiserver"), steward::binary()].map(|path| path.with_file_name(""));
        show::step("Still running. In another shell:");
        println!("  export KUBECONFIG={}", plane.kubeconfig(ADMIN).display());
        println!("  export PATH={}:{}:$PATH", ours.display(), tools.display());
        println!("  kubectl get dss default -o yaml");
        println!("  queue-steward explain job/train -n asr");
        println!("  queue-steward plan --assume kueue-operator=1.5.0");
        println!("  queue-steward {report} -o html > report.html");
        println!("  curl http://127.0.0.1:{}/metrics", operator.http_port);
        println!("Ctrl-C stops and removes everything.");
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    } else {
        println!("\nThat is all. With --keep it stays up for you to explore.");
    }
}
