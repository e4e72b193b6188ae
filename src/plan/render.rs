//! A plan as text, YAML and JSON.

use std::fmt::Write;

use serde_json::{Value, json};
use similar::TextDiff;

use super::{
    KueueConfig, Plan,
    changed::{self, Changed},
    commands,
    desired::{Action, Content, Desired},
    quota_tables,
};
use crate::{
    api::status::{Decision, Truth},
    client::yaml,
    text::printable,
};

/// Diffs shown for one kind: those of thousands of LocalQueues would all be alike.
const MOST_DIFFS: usize = 10;
const RESTART: &str = "Applying this would restart Kueue.";

fn manifests(plan: &Plan) -> impl Iterator<Item = Value> {
    plan.objects
        .iter()
        .filter(|desired| !matches!(desired.action, Action::Delete(_)))
        .map(Desired::manifest)
}

fn title(desired: &Desired) -> String {
    printable(&format!(
        "{} {} {}",
        desired.verb(),
        desired.content.source().kind().kind,
        desired.key
    ))
}

pub fn json(plan: &Plan) -> serde_json::Result<String> {
    json_against(plan, &[])
}

/// `stored` is the decisions in the stack's status.
pub(crate) fn json_against(plan: &Plan, stored: &[Decision]) -> serde_json::Result<String> {
    let change = |desired: &Desired| {
        let mut change = json!({"action": desired.verb(), "kind": desired.content.source().kind().kind, "name": desired.key.name});
        if !desired.key.namespace.is_empty() {
            change["namespace"] = json!(desired.key.namespace);
        }
        change
    };
    let document = json!({
        "objects": manifests(plan).collect::<Vec<_>>(),
        "decisions": plan.decisions,
        "conditions": plan.conditions,
        "changes": plan.changes().map(change).collect::<Vec<_>>(),
        "changedDecisions": Vec::from_iter(changed::decisions(stored, &plan.decisions).into_values()),
        "unmet": plan.unmet,
        "quota": plan.quota.sums,
        "teams": plan.quota.teams,
        "queueQuota": quota_tables::queue_quotas(plan),
        "exposed": plan.quota.exposed,
        "restartsKueue": plan.restarts_kueue(),
        "notes": plan.notes,
    });
    Ok(serde_json::to_string_pretty(&document)? + "\n")
}

pub fn yaml(plan: &Plan) -> Result<String, yaml::Error> {
    manifests(plan).map(|manifest| Ok(format!("---\n{}", yaml::for_kubectl(&manifest)?))).collect()
}

/// What the objects alone do not say.
pub fn remarks_on_yaml(plan: &Plan) -> String {
    let by_hand = plan.changes().filter_map(|desired| match &desired.action {
        Action::Delete(_) => Some(format!(
            "Also run: {}",
            commands::kubectl("delete", desired.content.source(), &desired.key)
        )),
        Action::Update(update) if update.replacement.is_some() => Some(format!(
            "First run: {}",
            commands::kubectl("delete", desired.content.source(), &desired.key)
        )),
        Action::Update(update) if update.force => {
            Some(format!("To {} takes --force-conflicts.", title(desired)))
        }
        _ => None,
    });
    let unready = plan
        .conditions
        .iter()
        .filter(|condition| condition.r#type == "Ready" && condition.status != Truth::True);
    let lines = (plan.notes.iter().cloned())
        .chain(
            unready
                .map(|condition| format!("Not ready: {}: {}", condition.reason, condition.message)),
        )
        .chain(by_hand)
        .chain(quota_tables::exposed(plan))
        .chain(plan.restarts_kueue().then(|| RESTART.to_owned()));
    lines.map(|line| printable(&line) + "\n").collect()
}

/// What to do with the file, and what was left out of it.
pub(crate) fn remarks_on_kueue_config(plan: &Plan, config: &KueueConfig) -> String {
    let of_file = |one: &&Decision| {
        ["framework/", "mapping/", "deviceclass/"].iter().any(|it| one.subject.starts_with(it))
    };
    let left_out = plan.decisions.iter().filter(of_file);
    let left_out = left_out.filter(|one| one.outcome == "Withheld" && !plan.is_expected(one));
    let last = match config.changed {
        true => format!("Save this as {}. {}", commands::CONFIG_FILE, config.command),
        false => "Nothing was added: Kueue has this configuration already.".to_owned(),
    };
    let lines = (plan.notes.iter().cloned())
        .chain(left_out.map(|one| format!("Left out: {}: {}", one.subject, one.message)))
        .chain([last]);
    lines.map(|line| printable(&line) + "\n").collect()
}

pub fn text(plan: &Plan) -> Result<String, yaml::Error> {
    text_against(plan, &[], true)
}

/// Marks the decisions that differ from the `stored` ones. Unless `verbose`, a plan that changes no
/// object leaves out whatever is as it was and as it should be.
pub(crate) fn text_against(
    plan: &Plan,
    stored: &[Decision],
    verbose: bool,
) -> Result<String, yaml::Error> {
    let mut out = String::new();
    let changes: Vec<&Desired> = plan.changes().collect();
    for alike in changes.chunk_by(|a, b| a.content.source() == b.content.source()) {
        let mut abridged = false;
        for (index, desired) in alike.iter().enumerate() {
            out += &(title(desired) + "\n");
            abridged = index >= MOST_DIFFS && desired.is_one_of_many();
            if !abridged {
                out += &(diff(desired)? + "\n");
            }
        }
        out += if abridged { "\n" } else { "" };
    }

    let in_full = verbose || !changes.is_empty();
    out.extend(in_full.then(|| quota_tables::text(plan)));
    let (decisions, left_out) = decision_rows(plan, stored, in_full);
    table(&mut out, "Decisions", &decisions);
    let conditions = plan.conditions.iter();
    let conditions = conditions.filter(|one| in_full || one.status != Truth::True).map(|one| {
        let cells =
            [one.r#type.clone(), one.status.to_string(), one.reason.clone(), one.message.clone()];
        (' ', cells)
    });
    table(&mut out, "Conditions once applied", &conditions.collect::<Vec<_>>());
    for note in &plan.notes {
        out += &(printable(note) + "\n");
    }
    out += if plan.notes.is_empty() { "" } else { "\n" };

    if left_out > 0 {
        out += &format!("Left out: {left_out} decisions that need no attention; -v lists them.\n");
    }

    let count = |verb: &str| changes.iter().filter(|desired| desired.verb() == verb).count();
    out += &match changes.len() {
        0 => "No changes.\n".to_owned(),
        _ => format!(
            "{} to create, {} to update, {} to delete.\n",
            count("create"),
            count("update"),
            count("delete")
        ),
    };
    out.extend(quota_tables::exposed(plan).map(|line| line + "\n"));
    if plan.restarts_kueue() {
        out += &format!("{RESTART}\n");
    }
    Ok(out)
}

/// A mark, and four cells.
type Row = (char, [String; 4]);

/// With the number of decisions that were left out.
fn decision_rows(plan: &Plan, stored: &[Decision], in_full: bool) -> (Vec<Row>, usize) {
    // The status is anybody's text.
    let row = |mark: char, one: &Decision, message: &str| {
        (mark, [&*one.subject, &*one.outcome, &*one.reason, message].map(printable))
    };
    let changed = changed::decisions(stored, &plan.decisions);
    let mut rows = Vec::new();
    for one in &plan.decisions {
        rows.push(match changed.get(one.subject.as_str()) {
            Some(Changed { before: Some(old), .. }) => {
                row('~', one, &format!("{} (was {}, {})", one.message, old.outcome, old.reason))
            }
            Some(_) => row('+', one, &one.message),
            None if in_full || !plan.is_expected(one) => row(' ', one, &one.message),
            None => continue,
        });
    }
    let left_out = plan.decisions.len() - rows.len();
    let gone = changed.values().filter(|it| it.after.is_none()).filter_map(|it| it.before);
    rows.extend(gone.map(|old| row('-', old, "it no longer applies")));
    (rows, left_out)
}

fn diff(desired: &Desired) -> Result<String, yaml::Error> {
    let manifest = |content: &Content| Some(content.manifest(&desired.key));
    let (before, after) = match &desired.action {
        Action::Update(update) => (
            update.manifest_before(&desired.key),
            manifest(update.after.as_ref().unwrap_or(&desired.content)),
        ),
        Action::Delete(_) => (manifest(&desired.content), None),
        Action::Create | Action::Keep => (None, manifest(&desired.content)),
    };
    let show = |object: Option<Value>| object.as_ref().map_or(Ok(String::new()), yaml::to_string);
    let (before, after) = (show(before)?, show(after)?);
    let diff = TextDiff::from_lines(&before, &after);
    let hunks = diff.grouped_ops(4).into_iter().map(|hunk| {
        let lines = hunk.iter().flat_map(|operation| diff.iter_changes(operation));
        lines
            .map(|line| format!("  {} {}\n", line.tag(), printable(line.value().trim_end())))
            .collect::<String>()
    });
    Ok(hunks.collect::<Vec<_>>().join("    ...\n"))
}

fn table(out: &mut String, heading: &str, rows: &[Row]) {
    if rows.is_empty() {
        return;
    }
    let width = |column: usize| {
        rows.iter()
            .map(|(_, cells)| cells[column].chars().count())
            .filter(|width| *width <= 40)
            .max()
            .unwrap_or(0)
    };
    let (first, second, third) = (width(0), width(1), width(2));
    let _ = writeln!(out, "{heading}");
    for (mark, [subject, outcome, reason, message]) in rows {
        let _ =
            writeln!(out, "{mark} {subject:first$}  {outcome:second$}  {reason:third$}  {message}");
    }
    out.push('\n');
}
