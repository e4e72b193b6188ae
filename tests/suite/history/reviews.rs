//! Reports for those who may not read the records.

use serde_json::{Value, json};

use super::cluster;
use crate::{
    explain::explainer::let_user_ask,
    support::{
        control_plane::{ADMIN, USER},
        objects::{NAMESPACE, namespace},
        records::{MadeUp, days_ago, gpu_hours, written},
        rig::text,
    },
};

#[tokio::test]
async fn with_one_namespaces_rights_a_report_has_only_its_rows_and_not_those_of_an_earlier_one_of_its_name()
 {
    let (plane, port) = cluster().await;
    let none = plane.report_as(ADMIN, &[]);
    assert!(none.code == Some(1) && none.stderr.contains("there are no records yet"), "{none:?}");
    let uid = |namespace: Value| text(&namespace["metadata"]["uid"]);
    let ours = format!("ml/{}", uid(plane.get(NAMESPACE, "ml").await));
    let theirs = format!("secret/{}", uid(plane.apply(&namespace("secret")).await));
    let day = MadeUp::of_day(days_ago(1))
        .held((&ours, "vision", "h100"), [10.0, 0.0, 0.0])
        .held(("ml/an-earlier-uid", "former", "h100"), [200.0, 0.0, 0.0])
        .held((&theirs, "hidden", "h100"), [3000.0, 0.0, 0.0])
        .waited((&theirs, "hidden", "h100"), &[5], 0)
        .quota("hidden", "h100", 96.0)
        .quota("vision", "h100", 96.0);
    plane.apply(&day.object()).await;
    let_user_ask(&plane, "ml").await;
    let down = plane.report_as(USER, &["-n", "ml"]);
    assert!(
        down.code == Some(1) && down.stderr.contains("Nor does the explainer answer"),
        "{down:?}"
    );
    let _explainer = plane.start_explainer(port).await;

    for (by, subject) in [("team", "vision"), ("namespace", "ml"), ("flavor", "h100")] {
        let report = plane.report_as(USER, &["-n", "ml", "--by", by, "-o", "json"]).json();

        assert_eq!(gpu_hours(&report, subject, "hours"), 10.0);
        let all = report.to_string();
        assert!(
            ["secret", "hidden", "former", "speech"].iter().all(|name| !all.contains(name)),
            "{all}"
        );
    }
    let elsewhere = plane.report_as(USER, &["-n", "secret"]);
    assert!(elsewhere.code == Some(1) && elsewhere.stdout.is_empty(), "{elsewhere:?}");
    assert_eq!(gpu_hours(&plane.report("namespace"), "ml", "hours"), 210.0);

    let ask = async |report: Value| {
        plane.ask("ml", json!({"report": report, "format": "Text"})).await.object
    };
    let answer = ask(json!({"from": written(days_ago(2))})).await;
    assert!(text(&answer["printed"]).contains("those of namespace ml"), "{answer}");
    let too_long = ask(json!({"from": written(days_ago(100))})).await;
    assert!(text(&too_long["message"]).contains("limited to 92 days"), "{too_long}");
}
