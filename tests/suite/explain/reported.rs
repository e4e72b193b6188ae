//! The `explain`, `check` and `usage` cases of `QUEUE_STEWARD_SHARED/cases/reported` and `answers`.

use queue_steward::{client::yaml, k8s::quantity::Quantity};
use serde::Deserialize;
use serde_json::Value;

use crate::support::{
    crds::shared,
    rig::{items, text},
    steward,
};

#[test]
#[ignore = "needs the cases in QUEUE_STEWARD_SHARED"]
fn each_reported_situation_gets_the_right_answer() {
    assert_all_hold("reported");
}

#[test]
#[ignore = "needs the cases in QUEUE_STEWARD_SHARED"]
fn each_answer_that_kueue_proved_wrong_is_right() {
    assert_all_hold("answers");
}

fn assert_all_hold(folder: &str) {
    let folder = shared().expect("QUEUE_STEWARD_SHARED is not set").join("cases").join(folder);
    let listed = std::fs::read_to_string(folder.join("expected.yaml")).unwrap();
    let cases: Vec<Value> = yaml::first_document(&listed).unwrap().unwrap();
    let (mut checked, mut wrong) = (0, Vec::new());
    for case in cases {
        let command = text(&case["command"]);
        let words = Vec::from_iter(command.split(' ').skip(1));
        if words[0] == "plan" {
            continue;
        }
        let output = steward::command().args(words).current_dir(&folder).output().unwrap();
        let answer: Value = serde_json::from_slice(&output.stdout)
            .unwrap_or_else(|_| panic!("{command}: {output:?}"));
        let checks = case["expect"].as_object().unwrap().keys();
        let failed = Vec::from_iter(checks.filter(|check| !holds(check, &case["expect"], &answer)));
        wrong.extend((!failed.is_empty()).then(|| format!("{command} fails {failed:?}: {answer}")));
        checked += 1;
    }
    assert!(checked > 0 && wrong.is_empty(), "{}", wrong.join("\n\n"));
}

fn holds(check: &str, all: &Value, answer: &Value) -> bool {
    let (expected, first) = (&all[check], &answer["findings"][0]);
    let words = match first {
        Value::Null => answer.to_string(),
        _ => ["message", "advice", "fix"].map(|field| text(&first[field])).join("\n"),
    };
    let amount = |value: &Value| Quantity::deserialize(value).unwrap();
    let sums_to = |resource: &str, field: &str, wanted: &Value| {
        let rows = items(&answer["flavors"]).iter().filter(|row| row["resource"] == resource);
        rows.map(|row| amount(&row[field])).sum::<Quantity>() == amount(wanted)
    };
    match check {
        "waitingHelps" | "orWaitingHelps" => {
            let mut allowed = items(&all["orWaitingHelps"]).iter().chain([&all["waitingHelps"]]);
            !first.is_null() && allowed.any(|helps| first["waitingHelps"] == *helps)
        }
        "reason" => first["reason"] == *expected,
        "notReason" => first["reason"] != *expected,
        "mentions" => items(expected).iter().all(|word| words.contains(&text(word))),
        "notMentions" => items(expected).iter().all(|word| !words.contains(&text(word))),
        "everyVerdictIn" => {
            let verdicts = items(&answer["verdicts"]);
            !verdicts.is_empty()
                && verdicts.iter().all(|one| items(expected).contains(&one["verdict"]))
        }
        "noWarning" => {
            items(&answer["warnings"]).iter().all(|one| !items(expected).contains(&one["reason"]))
        }
        "resource" => items(&answer["flavors"]).iter().any(|row| row["resource"] == *expected),
        "inUse" | "outsideKueue" => sums_to(&text(&all["resource"]), check, expected),
        "sumOverFlavors" => expected.as_object().unwrap().iter().all(|(resource, sums)| {
            sums.as_object().unwrap().iter().all(|(field, sum)| sums_to(resource, field, sum))
        }),
        other => panic!("{other} is no check that this test knows"),
    }
}
