//! A plan as text, YAML and JSON.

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
    terminal::{self, Page, Style, Table},
};

/// Diffs shown for one kind: those of thousands of LocalQueues would all be alike.
const MAX_DIFFS: usize = 10;
/// A longer subject, outcome or reason would push every other row's message to the right.
const MAX_ALIGNED_WIDTH: usize = 40;
const RESTART: &str = "Applying this would restart Kueue.";

fn manifests(plan: &Plan) -> impl Iterator<Item = Value> {
    plan.objects
        .iter()
        .filter(|desired| !matches!(desired.action, Action::Delete(_)))
        .map(Desired::manifest)
}

fn title(desired: &Desired) -> String {
    format!("{} {} {}", desired.verb(), desired.content.source().kind().kind, desired.key)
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
        "departments": plan.quota.departments,
        "calendar": plan.quota.calendar,
        "queueQuota": quota_tables::queue_quotas(plan),
        "exposed": plan.quota.exposed,
        "restartsKueue": plan.restarts_kueue(),
        "notes": plan.notes,
    });
    terminal::json(&document)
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
    plain_lines(lines)
}

/// What to do with the file, and what was left out of it.
pub(crate) fn remarks_on_kueue_config(plan: &Plan, config: &KueueConfig) -> String {
    let is_of_file = |decision: &&Decision| {
        let topics = [
            "framework/",
            "mapping/",
            "deviceclass/",
            "sharing/betweenTeams",
            "sharing/withinTeams",
        ];
        topics.iter().any(|topic| decision.subject.starts_with(topic))
    };
    let left_out = (plan.decisions.iter().filter(is_of_file))
        .filter(|decision| decision.outcome == "Withheld" && !plan.is_expected(decision))
        .map(|decision| format!("Left out: {}: {}", decision.subject, decision.message));
    let last = if config.changed {
        format!("Save this as {}. {}", commands::CONFIG_FILE, config.command)
    } else {
        "Nothing was added: Kueue has this configuration already.".to_owned()
    };
    plain_lines(plan.notes.iter().cloned().chain(left_out).chain([last]))
}

fn plain_lines(lines: impl Iterator<Item = String>) -> String {
    let mut page = Page::new(false);
    lines.for_each(|line| page.line(0, &line, Style::Plain));
    page.finish()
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
    let mut page = Page::new(false);
    let changes: Vec<&Desired> = plan.changes().collect();
    for of_one_kind in changes.chunk_by(|a, b| a.content.source() == b.content.source()) {
        write_changes(&mut page, of_one_kind)?;
    }

    let in_full = verbose || !changes.is_empty();
    if in_full {
        quota_tables::write(&mut page, plan);
    }
    quota_tables::write_calendar(&mut page, plan);
    let (decisions, left_out) = decision_rows(plan, stored, in_full);
    write_rows(&mut page, "Decisions", decisions);
    write_rows(&mut page, "Conditions once applied", condition_rows(plan, in_full));
    for note in &plan.notes {
        page.line(0, note, Style::Plain);
    }
    if !plan.notes.is_empty() {
        page.gap();
    }

    if left_out > 0 {
        let line = format!("Left out: {left_out} decisions that need no attention; -v lists them.");
        page.line(0, &line, Style::Dim);
    }
    page.line(0, &count_of_changes(&changes), Style::Bold);
    for line in quota_tables::exposed(plan) {
        page.line(0, &line, Style::Notable);
    }
    if plan.restarts_kueue() {
        page.line(0, RESTART, Style::Notable);
    }
    Ok(page.finish())
}

fn count_of_changes(changes: &[&Desired]) -> String {
    if changes.is_empty() {
        return "No changes.".to_owned();
    }
    let [create, update, delete] = ["create", "update", "delete"]
        .map(|verb| changes.iter().filter(|desired| desired.verb() == verb).count());
    format!("{create} to create, {update} to update, {delete} to delete.")
}

fn write_changes(page: &mut Page, of_one_kind: &[&Desired]) -> Result<(), yaml::Error> {
    for (index, desired) in of_one_kind.iter().enumerate() {
        page.line(0, &title(desired), Style::Bold);
        let has_diff = index < MAX_DIFFS || !desired.is_one_of_many();
        if has_diff {
            write_diff(page, desired)?;
        }
        if has_diff || index + 1 == of_one_kind.len() {
            page.gap();
        }
    }
    Ok(())
}

fn write_diff(page: &mut Page, desired: &Desired) -> Result<(), yaml::Error> {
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
    for (index, hunk) in diff.grouped_ops(4).iter().enumerate() {
        if index > 0 {
            page.line(4, "...", Style::Dim);
        }
        for line in hunk.iter().flat_map(|operation| diff.iter_changes(operation)) {
            page.line(2, &format!("{} {}", line.tag(), line.value().trim_end()), Style::Plain);
        }
    }
    Ok(())
}

/// A decision or a condition.
struct Row<'a> {
    /// `+` if it is new, `-` if it goes, `~` if it changes, and otherwise a space.
    mark: char,
    subject: &'a str,
    outcome: String,
    reason: &'a str,
    message: String,
}

impl<'a> Row<'a> {
    fn of_decision(mark: char, decision: &'a Decision, message: String) -> Self {
        let Decision { subject, outcome, reason, .. } = decision;
        Self { mark, subject, outcome: outcome.clone(), reason, message }
    }
}

/// With the number of decisions that were left out.
fn decision_rows<'a>(
    plan: &'a Plan,
    stored: &'a [Decision],
    in_full: bool,
) -> (Vec<Row<'a>>, usize) {
    let changed = changed::decisions(stored, &plan.decisions);
    let mut rows = Vec::new();
    for decision in &plan.decisions {
        let message = decision.message.clone();
        let (mark, message) = match changed.get(decision.subject.as_str()) {
            Some(Changed { before: Some(old), .. }) => {
                ('~', format!("{message} (was {}, {})", old.outcome, old.reason))
            }
            Some(_) => ('+', message),
            None if in_full || !plan.is_expected(decision) => (' ', message),
            None => continue,
        };
        rows.push(Row::of_decision(mark, decision, message));
    }
    let left_out = plan.decisions.len() - rows.len();
    for change in changed.values() {
        if let (Some(old), None) = (change.before, change.after) {
            rows.push(Row::of_decision('-', old, "it no longer applies".to_owned()));
        }
    }
    (rows, left_out)
}

fn condition_rows(plan: &Plan, in_full: bool) -> Vec<Row<'_>> {
    (plan.conditions.iter())
        .filter(|condition| in_full || condition.status != Truth::True)
        .map(|condition| Row {
            mark: ' ',
            subject: &condition.r#type,
            outcome: condition.status.to_string(),
            reason: &condition.reason,
            message: condition.message.clone(),
        })
        .collect()
}

fn write_rows(page: &mut Page, heading: &str, rows: Vec<Row<'_>>) {
    if rows.is_empty() {
        return;
    }
    let mut table = Table::default();
    for Row { mark, subject, outcome, reason, message } in rows {
        let aligns = [subject, &outcome, reason].iter().all(|cell| cell.len() <= MAX_ALIGNED_WIDTH);
        let cells = [format!("{mark} {subject}"), outcome, reason.to_owned(), message];
        if aligns {
            table.row(cells);
        } else {
            table.unaligned_row(&cells);
        }
    }
    page.line(0, heading, Style::Bold);
    table.write_in_full(page, 0);
    page.gap();
}
