//! `report -f`, on exported records.

use queue_steward::history::period::{DAY, Period, start_of};
use serde_json::{Value, json};

use crate::support::{
    fleet::GPU,
    records::{MadeUp, Organisation, gpu_hours},
    rig::{items, text},
    steward::{self, Outcome},
};

const DETECT: (&str, &str, &str) = ("detect/1", "vision", "h100");
const TRACK: (&str, &str, &str) = ("track/2", "vision", "a100");
const ASR: (&str, &str, &str) = ("asr/3", "speech", "h100");

fn day(date: &str) -> MadeUp {
    MadeUp::on(date)
        .quota("vision", "h100", 96.0)
        .quota("speech", "h100", 96.0)
        .quota("vision", "a100", 48.0)
}

/// The last day of February, and the first two of March.
fn records() -> Vec<Value> {
    let days = [
        day("2026-02-28").held(DETECT, [1000.0, 0.0, 0.0]),
        day("2026-03-01").held(DETECT, [120.0, 24.0, 6.0]).held(ASR, [10.5, 0.0, 0.0]).waited(
            DETECT,
            &[0, 10, 42],
            1,
        ),
        day("2026-03-02").held(TRACK, [30.0, 0.0, 0.0]).waited(TRACK, &[60, 5400], 0).waited(
            ASR,
            &[3],
            0,
        ),
    ];
    days.map(MadeUp::object).into()
}

/// A month of 200 teams.
pub fn large() -> Vec<Value> {
    let (organisation, first) = (
        Organisation {
            flavors: vec!["h100".into(), "nvidia-a100-sxm4-80gb".into()],
            ..Organisation::large()
        },
        start_of("2026-03-01".parse().unwrap()),
    );
    let record = |day| {
        organisation.record(Period { from: first + day * DAY, until: first + (day + 1) * DAY }, day)
    };
    (0..31).step_by(5).map(record).collect()
}

fn run(records: &[Value], args: &[&str]) -> Outcome {
    let list = json!({"apiVersion": "v1", "kind": "List", "items": records});
    steward::run([&["report", "-f", "-"], args].concat(), list.to_string())
}

pub fn march(records: &[Value], args: &[&str]) -> Outcome {
    run(records, &[&["--month", "2026-03"], args].concat())
}

#[test]
fn a_month_adds_up_its_days_by_team() {
    let report = march(&records(), &["-o", "json"]).json();

    assert_eq!([&report["from"], &report["to"]], ["2026-03-01T00:00:00Z", "2026-03-03T00:00:00Z"]);
    assert_eq!(report["coverage"], 1.0);
    assert_eq!(
        report["usage"],
        json!([
            {"team": "speech", "resource": GPU, "hours": 10.5, "borrowedHours": 0.0, "quotaHours": 192.0, "preemptedHours": 0.0},
            {"team": "vision", "resource": GPU, "hours": 150.0, "borrowedHours": 24.0, "quotaHours": 288.0, "preemptedHours": 6.0},
        ])
    );
    assert_eq!(
        report["waits"][1],
        json!({"team": "vision", "admitted": 5, "preempted": 1, "medianSeconds": 42, "p90Seconds": 5400})
    );
    assert_eq!(
        report["hardware"][1],
        json!({"flavor": "h100", "resource": GPU, "hours": 384.0, "usedHours": 130.5})
    );
}

#[test]
fn every_way_of_dividing_has_the_same_hours() {
    for (by, expected) in [
        ("namespace", &[("asr", 10.5), ("detect", 120.0), ("track", 30.0)][..]),
        ("flavor", &[("a100", 30.0), ("h100", 130.5)]),
        ("day", &[("2026-03-01", 130.5), ("2026-03-02", 30.0)]),
    ] {
        let report = march(&records(), &["--by", by, "-o", "json"]).json();

        let rows = items(&report["usage"])
            .iter()
            .map(|row| (row[by].as_str().unwrap(), row["hours"].as_f64().unwrap()));
        assert_eq!(Vec::from_iter(rows), expected);
    }
}

#[test]
fn a_period_with_nothing_to_say_is_an_error_and_not_a_table_of_zeros() {
    for (args, expected) in [
        ("--month 2026-13", r#""2026-13" is not a month such as 2027-01"#),
        ("--month March", "is not a month"),
        ("--from 2026-03-02 --to 2026-03-01", "the period must end after it begins"),
        ("--from 2026-03-01T10:00:00", "is not a day such as"),
        (
            "--month 2025-07",
            "no records from 2025-07-01 through 2025-07-31. There are some from 2026-02-28 through 2026-03-02",
        ),
        ("--month 2026-03 -n nobody", "namespace nobody held no quota"),
    ] {
        let outcome = run(&records(), &Vec::from_iter(args.split(' ')));

        assert!(
            outcome.code != Some(0)
                && outcome.stdout.is_empty()
                && outcome.stderr.contains(expected),
            "{outcome:?}"
        );
    }
    let other = march(&[crate::support::objects::namespace("ml")], &[]);
    assert!(other.stderr.contains("the input has no UsageRecord"), "{other:?}");
}

#[test]
fn a_damaged_record_is_named_in_every_format_and_the_rest_is_reported() {
    let data = text(&records()[1]["spec"]["data"]);
    let flipped =
        format!("{}{}{}", &data[..60], if &data[60..61] == "A" { "B" } else { "A" }, &data[61..]);
    for damage in [
        json!({"data": &data[..80]}),
        json!({"data": flipped}),
        json!({"data": "not base64!"}),
        json!({"format": 2}),
        json!({"until": "2026-03-05T00:00:00Z"}),
        json!({"watchedSeconds": 90_000}),
        json!({"from": null}),
    ] {
        let mut records = records();
        json_patch::merge(&mut records[1]["spec"], &damage);

        let report = march(&records, &["-o", "json"]).json();

        assert_eq!(report["damaged"][0]["record"], "2026-03-01", "{damage}");
        assert_eq!(
            (gpu_hours(&report, "vision", "hours"), report["coverage"].as_f64()),
            (30.0, Some(0.5))
        );
        for format in ["text", "csv", "html"] {
            let Outcome { stdout, stderr, .. } = march(&records, &["-o", format]);
            assert!((stdout + &stderr).contains("The record 2026-03-01 is damaged"), "{format}");
        }
    }
}

#[test]
fn a_missing_day_lowers_coverage_and_days_before_the_first_record_do_not() {
    let records = ["2026-03-10", "2026-03-11", "2026-03-13"].map(|date| day(date).object());

    let report = march(&records, &["-o", "json"]).json();

    assert_eq!(
        (&report["coverage"], &report["recordedSince"]),
        (&json!(0.75), &json!("2026-03-10T00:00:00Z"))
    );
}

#[test]
fn records_that_were_exported_twice_count_once() {
    let twice = [records(), records()].concat();

    assert_eq!(march(&twice, &["-o", "json"]).json(), march(&records(), &["-o", "json"]).json());
}

#[test]
fn text_fits_100_columns_with_the_longest_names_and_large_numbers() {
    let long = "n".repeat(253);
    let whose = (&*format!("{}/1", &long[..63]), &*long, &*long);
    let records = [day("2026-03-01")
        .held(whose, [9e8, 8e8, 7e8])
        .quota(&long, &long, 1.0)
        .waited(whose, &[9_000_000], 1)
        .object()];
    for by in ["team", "namespace", "flavor", "day"] {
        let printed = march(&records, &["--by", by]).stdout;

        assert!(
            printed.contains("900,000,000")
                && printed.lines().all(|line| line.chars().count() <= 100),
            "{printed}"
        );
    }
}

#[test]
fn a_name_stays_text_in_a_spreadsheet_a_page_and_a_terminal() {
    let names = ["=1+1", "2026-03", "<script>alert(1)</script>", "\u{1b}[2J"];
    let record = names
        .iter()
        .fold(day("2026-03-01"), |day, name| day.held(("ml/1", name, name), [1.0, 0.0, 0.0]));
    let records = [record.object()];

    let [csv, html, text] =
        ["csv", "html", "text"].map(|format| march(&records, &["-o", format]).stdout);

    let mut reader = csv::Reader::from_reader(csv.as_bytes());
    let teams = Vec::from_iter(reader.records().map(|row| row.unwrap()[0].to_owned()));
    assert!(
        ["'=1+1", "'2026-03", "vision"].iter().all(|name| teams.contains(&(*name).to_owned())),
        "{teams:?}"
    );
    assert!(html.contains("&lt;script&gt;") && !html.contains("<script"));
    assert!([csv, html, text].iter().all(|printed| !printed.contains('\u{1b}')));
}

#[test]
fn csv_has_each_wait_once_so_that_its_columns_can_be_summed() {
    let printed = march(&large()[..1], &["-o", "csv"]).stdout;

    let mut reader = csv::Reader::from_reader(printed.as_bytes());
    let column = reader.headers().unwrap().iter().position(|title| title == "admitted").unwrap();
    let in_csv: u64 =
        reader.records().filter_map(|row| row.unwrap()[column].parse::<u64>().ok()).sum();
    let report = march(&large()[..1], &["-o", "json"]).json();
    assert_eq!(
        in_csv,
        items(&report["waits"]).iter().filter_map(|row| row["admitted"].as_u64()).sum::<u64>()
    );
    assert!(in_csv > 300);
}

/// The file is a stored format. It is never to be written anew.
#[test]
fn a_record_of_format_1_opens() {
    let stored = serde_json::from_str(include_str!("../stored/usage-record-1.json")).unwrap();

    let report = march(&[stored], &["-o", "json"]).json();

    assert_eq!(
        report["usage"][0],
        json!({"team": "vision", "resource": GPU, "hours": 120.0, "borrowedHours": 24.0, "quotaHours": 96.0, "preemptedHours": 6.0})
    );
    assert_eq!(
        report["waits"],
        json!([{"team": "vision", "admitted": 3, "preempted": 1, "medianSeconds": 10, "p90Seconds": 42}])
    );
    assert_eq!(
        report["hardware"],
        json!([{"flavor": "h100", "resource": GPU, "hours": 192.0, "usedHours": 120.0}])
    );
    assert_eq!((&report["coverage"], &report["accelerators"]), (&json!(0.5), &json!([GPU])));
}
