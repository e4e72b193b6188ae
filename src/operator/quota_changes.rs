//! What changed between two statuses' quota, with both numbers and the cause.

use std::collections::{BTreeMap, BTreeSet};

use crate::api::status::{Decision, Outcome, QuotaStatus, StackStatus, TeamStatus};

/// The reason of such an Event.
pub const QUOTA_CHANGED: &str = "QuotaChanged";

/// One for each flavor whose quota changed. Teams follow the flavors, so they get theirs only when
/// something else moved their quota.
pub fn between(old: &StackStatus, new: &StackStatus) -> Vec<Decision> {
    let mut changes = of_flavors(&old.quota, &new.quota);
    let is_edited = old.observed_generation != new.observed_generation;
    if is_edited || changes.is_empty() {
        let cause = if is_edited {
            "the stack changed"
        } else {
            "quota moved with running work, or caught up"
        };
        changes.extend(of_teams(&old.teams, &new.teams, cause));
    }
    changes
}

fn change(subject: String, parts: &[String]) -> Decision {
    Decision {
        subject,
        outcome: Outcome::Enabled.to_string(),
        reason: QUOTA_CHANGED.to_owned(),
        message: parts.join("; "),
    }
}

fn of_flavors(old: &[QuotaStatus], new: &[QuotaStatus]) -> Vec<Decision> {
    let none = QuotaStatus::default();
    let mut rows = BTreeMap::new();
    for (side, status) in [old, new].into_iter().enumerate() {
        for row in status {
            // Accelerators sort before cpu and memory.
            let is_built_in = !row.resource.contains('/');
            let key = (&row.flavor, is_built_in, &row.resource);
            rows.entry(key).or_insert([&none; 2])[side] = row;
        }
    }
    let mut by_flavor = BTreeMap::<&String, Vec<String>>::new();
    for ((flavor, _, resource), [old, new]) in
        rows.into_iter().filter(|(_, [a, b])| a.quota != b.quota)
    {
        let terms = old.terms().into_iter().zip(new.terms()).filter(|(old, new)| old != new);
        let causes: Vec<String> = terms
            .map(|((term, _, old), (.., new))| format!("{term} went from {old} to {new}"))
            .collect();
        let cause = if causes.is_empty() {
            "the queues caught up with the sum".to_owned()
        } else {
            causes.join(" and ")
        };
        let part = format!("{resource} went from {} to {}, as {cause}", old.quota, new.quota);
        by_flavor.entry(flavor).or_default().push(part);
    }
    by_flavor
        .into_iter()
        .map(|(flavor, parts)| change(format!("flavor/{flavor}"), &parts))
        .collect()
}

fn of_teams(old: &[TeamStatus], new: &[TeamStatus], cause: &str) -> Vec<Decision> {
    let none = BTreeMap::new();
    let mut teams = BTreeMap::new();
    for (side, status) in [old, new].into_iter().enumerate() {
        for team in status {
            teams.entry(&team.name).or_insert([&none; 2])[side] = &team.quota;
        }
    }
    let changes = teams.into_iter().filter_map(|(team, [old, new])| {
        let resources: BTreeSet<&String> = old.keys().chain(new.keys()).collect();
        let parts = resources.into_iter().filter_map(|resource| {
            let old = old.get(resource).copied().unwrap_or_default();
            let new = new.get(resource).copied().unwrap_or_default();
            (old != new).then(|| format!("{resource} went from {old} to {new}"))
        });
        let parts = parts.collect::<Vec<_>>().join(", ");
        (!parts.is_empty())
            .then(|| change(format!("team/{team}"), &[format!("{parts}, as {cause}")]))
    });
    changes.collect()
}
