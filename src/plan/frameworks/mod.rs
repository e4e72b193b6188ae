//! Which job frameworks are on.

mod candidate;
mod list;
mod served;

use std::collections::{BTreeMap, BTreeSet};

use candidate::{Candidate, Eligibility, candidate, lingers, pass_requests_to_pod};
use list::List;

use super::{
    draft::Draft,
    report::{Report, Topic},
};
use crate::{
    cluster::questions::Question,
    kueue::{
        config::framework_path,
        framework::{Framework, OnWhen},
    },
};

#[derive(Debug, Default)]
pub struct Frameworks {
    /// The whole list as it will be, in the live order.
    pub result: Vec<String>,
    /// The part of it that we apply.
    pub applied: Vec<String>,
    pub requested: BTreeSet<String>,
    pub rests_on: Vec<Question>,
}

/// `unlabelled` says that Kueue will take jobs that name no queue.
pub fn plan(draft: &Draft<'_>, unlabelled: bool, report: &mut Report) -> Frameworks {
    let mut candidates: Vec<Candidate> =
        Framework::ALL.iter().map(|&framework| candidate(draft, framework, report)).collect();
    pass_requests_to_pod(&mut candidates);
    let mut list =
        List { draft, unlabelled, on: Vec::new(), off: BTreeMap::new(), rests_on: Vec::new() };

    // Names that we do not know are someone else's, or a later release's.
    let live = &draft.live.spec.frameworks;
    list.on.extend(live.iter().filter(|name| Framework::named(name).is_none()).cloned());
    let staying = |candidate: &&Candidate| {
        candidate.live
            && (candidate.owner.is_some()
                || matches!(candidate.eligibility, Eligibility::Wanted | Eligibility::Unknown(_)))
    };
    list.on.extend(candidates.iter().filter(staying).map(|candidate| candidate.name()));
    list.remove_pod(&candidates);

    let mut arriving: Vec<&Candidate> = candidates
        .iter()
        .filter(|one| !one.live && matches!(one.eligibility, Eligibility::Wanted))
        .collect();
    arriving.sort_by_key(|candidate| (!candidate.is_asked(), candidate.framework));
    for candidate in arriving {
        list.admit(candidate, &candidates, report);
    }
    for candidate in candidates.iter().filter(|candidate| lingers(draft, candidate)) {
        if list.on.len() < draft.context.capabilities.max_frameworks().max(live.len()) {
            list.on.push(candidate.name());
        }
    }
    if list.on.is_empty() {
        // The list cannot be empty.
        list.on.extend(live.first().cloned());
    }

    let mut frameworks = Frameworks::default();
    let (kept, added) = (
        live.iter().filter(|name| list.on.contains(name)),
        list.on.iter().filter(|name| !live.contains(name)),
    );
    let mut added: Vec<&String> = added.collect();
    added.sort_by_key(|name| Framework::named(name));
    frameworks.result = kept.chain(added).cloned().collect();
    let applied = frameworks.result.iter().filter(|name| {
        let wanted = |one: &Candidate| {
            one.name() == **name && matches!(one.eligibility, Eligibility::Wanted)
        };
        candidates.iter().any(wanted)
            || draft.live.ownership.theirs(&framework_path(name)).is_none()
    });
    frameworks.applied = applied.cloned().collect();
    for candidate in &candidates {
        let name = candidate.name();
        let remembered = matches!(candidate.eligibility, Eligibility::Unknown(_))
            && draft.origins.requested_frameworks.contains(&name);
        let optional = candidate.framework.row().on_when == OnWhen::CrdInstalled;
        if optional && (candidate.is_asked() || remembered) && frameworks.applied.contains(&name) {
            frameworks.requested.insert(name.clone());
        }
        report.add(Topic::Framework, &name, list.verdict(candidate));
    }
    Frameworks { rests_on: list.rests_on, ..frameworks }
}
