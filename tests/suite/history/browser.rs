//! `report -o html`, in Chromium.

use std::process::Command;

use serde_json::{Value, json};

use super::report::{large, march};
use crate::support::process::Scratch;

/// It shows the report at each width, with its tables shut and open, and writes down what it finds.
const PROBE: &str = r#"<!DOCTYPE html><iframe src="report.html" style="border: 0; height: 700px"></iframe><pre></pre>
<script>
onload = () => {
  const frame = document.querySelector("iframe"), page = frame.contentDocument, found = [];
  const all = (selector) => [...page.querySelectorAll(selector)];
  for (const width of [360, 1200]) for (const open of [false, true]) {
    frame.style.width = width + "px";
    all("details").forEach((details) => details.open = open);
    const root = page.documentElement, sizes = all("p, span, td, th").map((it) => parseFloat(getComputedStyle(it).fontSize));
    found.push({
      scrollsSideways: root.scrollWidth > root.clientWidth,
      smallestText: Math.min(...sizes),
      firstBar: all(".bar rect.light")[0].getBoundingClientRect().width,
      longestTable: Math.max(...all("tbody").map((body) => [...body.rows].filter((row) => row.checkVisibility()).length)),
      requests: frame.contentWindow.performance.getEntriesByType("resource").length,
      screens: root.scrollHeight / 700,
    });
  }
  document.querySelector("pre").textContent = JSON.stringify(found);
};
</script>"#;

fn chromium(scratch: &Scratch, args: &[&str], file: &str) -> String {
    let mut command = Command::new("chromium");
    command.args([
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
    ]);
    // Chromium has no sandbox for root.
    command.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
    command.arg(format!("--user-data-dir={}", scratch.path("profile").display()));
    let output =
        command.args(args).arg(scratch.path(file)).output().expect("chromium is on the PATH");
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
#[ignore = "needs Chromium"]
fn a_report_of_200_teams_reads_on_a_phone_and_on_a_desk_and_is_printed_with_its_tables() {
    let (scratch, html) = (Scratch::create(), march(&large(), &["-o", "html"]).stdout);
    scratch.write("report.html", &html);
    scratch.write("probe.html", PROBE);

    let dump = chromium(&scratch, &["--allow-file-access-from-files", "--dump-dom"], "probe.html");

    let found = dump.split_once("<pre>").and_then(|(_, rest)| rest.split_once("</pre>")).unwrap().0;
    let found: [Value; 4] = serde_json::from_str(found).expect(&dump);
    for (view, rows) in found.iter().zip([0, 200, 0, 200]) {
        let number = |field: &str| view[field].as_f64().unwrap();
        assert_eq!(
            [&view["scrollsSideways"], &view["requests"], &view["longestTable"]],
            [&json!(false), &json!(0), &json!(rows)],
            "{view}"
        );
        assert!(number("smallestText") >= 12.0 && number("firstBar") >= 40.0, "{view}");
        assert!(rows > 0 || number("screens") < 10.0, "{view}");
    }

    let pdf = scratch.path("report.pdf");
    chromium(&scratch, &[&format!("--print-to-pdf={}", pdf.display())], "report.html");
    let pages =
        String::from_utf8_lossy(&std::fs::read(pdf).unwrap()).matches("/Type /Page\n").count();
    // The charts alone take three.
    assert!((8..=20).contains(&pages), "{pages} pages");
}
