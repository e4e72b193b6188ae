//! The commands, on an API server that sheds load.

use std::time::{Duration, Instant};

use super::fixture;
use crate::support::{
    crds,
    proxy::{Fault, Proxy},
    steward,
};

#[tokio::test]
async fn a_throttled_read_waits_as_long_as_it_is_told_within_bounds() {
    let plane = fixture::cluster().await;
    plane.install_crds(&crds::queue_kinds("v1beta2", &["Workload"])).await;
    let proxy = Proxy::start(&plane);
    let run = |command: &[&str]| {
        let connection = ["-o", "json", "--kubeconfig", proxy.kubeconfig.to_str().unwrap()];
        steward::run(command.iter().chain(&connection), "")
    };
    let shed_once = |seconds, uri: &'static str| {
        let mut faults = Some(Fault::Shed(seconds));
        proxy.set(move |call| faults.take_if(|_| call.uri.ends_with(uri)).unwrap_or(Fault::None));
    };
    let shed = || proxy.calls(|call| call.fault != Fault::None).len();
    let (plan, usage) = (run(&["plan"]).json(), run(&["usage"]).json());

    shed_once(2, "/nodes?&limit=100");
    let started = Instant::now();
    assert_eq!((run(&["plan"]).json(), shed()), (plan, 1));
    assert!(started.elapsed() >= Duration::from_secs(2));

    shed_once(0, "/apis");
    assert_eq!((run(&["usage"]).json(), shed()), (usage, 1));

    for (seconds, attempts) in [(3600, 1), (0, 5)] {
        proxy.inject(Fault::Shed(seconds), |call| call.is_for("nodes"));
        let refused = run(&["plan"]);
        assert!(refused.code == Some(1) && refused.stderr.contains("HTTP 429"), "{refused:?}");
        assert_eq!(shed(), attempts);
    }
}
