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
