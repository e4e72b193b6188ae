//! Recordings of real Kueue, from `QUEUE_STEWARD_SHARED/cases/explain`.

use queue_steward::client::yaml;
use serde::Deserialize;

use super::report::Report;
use crate::support::{crds::shared, steward};

#[derive(Deserialize)]
struct Case {
    file: String,
    object: String,
    reasons: Vec<String>,
    mentions: Vec<String>,
}

#[test]
#[ignore = "needs the recordings in QUEUE_STEWARD_SHARED"]
fn every_recording_is_explained_as_expected() {
    let directory = shared().expect("QUEUE_STEWARD_SHARED is not set").join("cases/explain");
    let expected = std::fs::read_to_string(directory.join("expected.yaml")).unwrap();
    let cases: Vec<Case> = yaml::first_document(&expected).unwrap().unwrap();
    assert!(!cases.is_empty());

    for Case { file, object, mut reasons, mentions } in cases {
        let path = directory.join(&file);
        let namespace = path.file_stem().unwrap().to_str().unwrap();
        let args =
            ["explain", &object, "-n", namespace, "-f", path.to_str().unwrap(), "-o", "json"];
        let report = Report(steward::run(args, "").json());

        let mut found = report.all("reason");
        found.sort_unstable();
        reasons.sort_unstable();
        assert_eq!(found, reasons, "{file}");
        for text in mentions {
            report.says(&text);
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct NodeCase {
    file: String,
    object: String,
    namespace: String,
    reason: String,
    waiting_helps: bool,
    mentions: Vec<String>,
}

#[test]
#[ignore = "needs the recordings in QUEUE_STEWARD_SHARED"]
fn every_recording_with_nodes_has_the_expected_first_finding() {
    let directory = shared().expect("QUEUE_STEWARD_SHARED is not set").join("cases/explain-nodes");
    let expected = std::fs::read_to_string(directory.join("expected.yaml")).unwrap();
    let cases: Vec<NodeCase> = yaml::first_document(&expected).unwrap().unwrap();
    assert!(!cases.is_empty());

    for NodeCase { file, object, namespace, reason, waiting_helps, mentions } in cases {
        let path = directory.join(&file);
        let args =
            ["explain", &object, "-n", &namespace, "-f", path.to_str().unwrap(), "-o", "json"];
        let all = Report(steward::run(args, "").json());

        let first = Report(serde_json::json!({"findings": [all.findings()[0]]}));
        first.is(&[&reason]).waiting_helps(waiting_helps);
        for text in mentions {
            first.says(&text);
        }
    }
}
