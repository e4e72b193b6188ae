//! A plan as text, YAML and JSON.

use std::fmt::Write;

use serde_json::{Value, json};
use similar::TextDiff;

use super::{
    Plan, commands,
    desired::{Action, Content, Desired},
};
use crate::{api::status::Truth, client::yaml, text::printable};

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
        .chain(plan.restarts_kueue().then(|| RESTART.to_owned()));
    lines.map(|line| printable(&line) + "\n").collect()
}

pub fn text(plan: &Plan) -> Result<String, yaml::Error> {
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

    let decisions = plan.decisions.iter().map(|one| {
        [one.subject.clone(), one.outcome.clone(), one.reason.clone(), one.message.clone()]
    });
    table(&mut out, "Decisions", &decisions.collect::<Vec<_>>());
    let conditions = plan.conditions.iter().map(|one| {
        [one.r#type.clone(), one.status.to_string(), one.reason.clone(), one.message.clone()]
    });
    table(&mut out, "Conditions once applied", &conditions.collect::<Vec<_>>());
    for note in &plan.notes {
        out += &(printable(note) + "\n");
    }
    out += if plan.notes.is_empty() { "" } else { "\n" };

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
    if plan.restarts_kueue() {
        out += &format!("{RESTART}\n");
    }
    Ok(out)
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

fn table(out: &mut String, heading: &str, rows: &[[String; 4]]) {
    if rows.is_empty() {
        return;
    }
    let width = |column: usize| {
        rows.iter()
            .map(|row| row[column].chars().count())
            .filter(|width| *width <= 40)
            .max()
            .unwrap_or(0)
    };
    let (first, second, third) = (width(0), width(1), width(2));
    let _ = writeln!(out, "{heading}");
    for [subject, outcome, reason, message] in rows {
        let _ = writeln!(out, "  {subject:first$}  {outcome:second$}  {reason:third$}  {message}");
    }
    out.push('\n');
}
