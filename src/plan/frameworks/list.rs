//! Giving frameworks a place in the list, and saying why each has one or not.

use std::collections::BTreeMap;

use super::candidate::{Candidate, Eligibility, Request, pod_is_implied};
use crate::{
    api::status::Reason,
    cluster::questions::Question,
    kueue::{
        config::framework_path,
        framework::{Framework, OnWhen},
    },
    plan::{
        capabilities::Support,
        commands,
        disruption::{Change, Guard},
        draft::Draft,
        report::{Report, Verdict, Why, why},
    },
};

/// The list while it is being filled.
pub struct List<'a> {
    pub draft: &'a Draft<'a>,
    pub unlabelled: bool,
    pub on: Vec<String>,
    /// For each framework that is wanted and has no place in `on`, the cause.
    pub off: BTreeMap<Framework, Why>,
    pub rests_on: Vec<Question>,
}

impl List<'_> {
    fn has(&self, framework: Framework) -> bool {
        self.on.iter().any(|name| name == framework.name())
    }

    /// Where Pod is not implied, the frameworks that need it go when it does. If it or one of those
    /// cannot, all stay.
    pub fn remove_pod(&mut self, candidates: &[Candidate]) {
        if !pod_is_implied(self.draft).is_no() {
            return;
        }
        let leaving = |pod: &Candidate| {
            pod.framework == Framework::Pod && matches!(pod.eligibility, Eligibility::Refused(_))
        };
        let Some(pod) = candidates.iter().find(|one| leaving(one)) else { return };
        let dependents = || candidates.iter().filter(|one| one.framework.row().needs_pod);
        if pod.live && pod.owner.is_none() && dependents().any(|one| one.owner.is_some()) {
            self.on.push(pod.name());
        }
        let stays = self.has(Framework::Pod);
        for dependent in dependents().filter(|one| one.owner.is_none() && !(stays && one.live)) {
            self.on.retain(|name| *name != dependent.name());
            self.off.insert(dependent.framework, needs_pod(dependent.framework));
        }
    }

    pub fn admit(&mut self, candidate: &Candidate, all: &[Candidate], report: &mut Report) {
        let framework = candidate.framework;
        if self.has(framework) || self.off.contains_key(&framework) {
            return;
        }
        let needs = framework.row().needs_pod;
        let pod = all.iter().find(|one| needs && one.framework == Framework::Pod);
        if let Some(pod) = pod.filter(|pod| matches!(pod.eligibility, Eligibility::Wanted)) {
            self.admit(pod, all, report);
        }
        let limit = self.draft.context.capabilities.max_frameworks();
        let has_pod = self.has(Framework::Pod) || pod_is_implied(self.draft) == Support::Yes;
        let objection = if needs && !has_pod {
            let cause =
                self.off.get(&Framework::Pod).map_or(Reason::DependencyMissing, |why| why.reason);
            Some(Why { reason: cause, ..needs_pod(framework) })
        } else if self.on.len() >= limit {
            Some(why!(
                LimitExceeded,
                "the list is full at {limit} frameworks; add one that you do not use to frameworks.disable"
            ))
        } else if self.is_guarded() && !matches!(candidate.request, Request::Named(_)) {
            self.disruption(framework, report)
        } else {
            None
        };
        match objection {
            Some(why) => drop(self.off.insert(framework, why)),
            None => self.on.push(candidate.name()),
        }
    }

    /// Whether running work can hold a framework back. It cannot when the `Kueue` resource takes over
    /// from an earlier Kueue: what runs has its Workload, and would be left with nobody to finish it.
    fn is_guarded(&self) -> bool {
        let cluster = self.draft.context.cluster;
        let had_kueue =
            cluster.cluster_queue_crd.only().is_some() || cluster.assumed.queue_api.is_some();
        self.draft.exists || !had_kueue
    }

    fn disruption(&mut self, framework: Framework, report: &mut Report) -> Option<Why> {
        let live = self.draft.live.spec.frameworks.iter().filter_map(|name| Framework::named(name));
        let guard = Guard::new(self.draft.context, live, self.unlabelled);
        let mut asked = Report::default();
        let checked = guard.check(Change::TurnOn(framework), &mut asked);
        // The first `Kueue` turns on a dozen frameworks, and files would get a note for each.
        if !self.draft.exists && !std::mem::take(&mut asked.notes).is_empty() {
            asked.note("Not checked: whether starting Kueue would disturb running jobs of the kinds that the input lacks.");
        }
        report.absorb(asked);
        let objection = checked.map(|asked| self.rests_on.extend(asked)).err()?;
        Some(why!(
            WouldDisrupt,
            "{objection}. It is added once nothing would be disturbed; add {framework} to \
             frameworks.enable to go ahead regardless"
        ))
    }

    pub fn verdict(&self, candidate: &Candidate) -> Verdict {
        let is_on = self.has(candidate.framework);
        let verdict = if is_on { self.why_on(candidate) } else { self.why_off(candidate) };
        let is_named = matches!(candidate.request, Request::Named(_) | Request::Disabled);
        let blocks_ready = verdict.blocks_ready || is_named;
        verdict
            .blocking_if(blocks_ready)
            .harmless_if(candidate.request == Request::Unasked && !is_on)
    }

    fn why_on(&self, candidate: &Candidate) -> Verdict {
        let Candidate { framework, eligibility, owner, .. } = candidate;
        match (eligibility, owner) {
            (Eligibility::Refused(why) | Eligibility::Unserved(why), Some(owner)) => {
                Verdict::conflict(why!(
                    OwnedByOther,
                    "{}, but the entry is owned by {owner}. To remove it: {}",
                    why.message,
                    commands::remove_framework(self.draft, framework.name())
                ))
                .blocking_if(matches!(eligibility, Eligibility::Refused(_)))
            }
            (Eligibility::Unserved(why), None) => Verdict::conflict(why.clone())
                .and(Some("it is listed only because Kueue needs at least one framework")),
            (Eligibility::Refused(why), None) if self.on.len() == 1 => Verdict::conflict(why!(
                LimitExceeded,
                "{}, but Kueue needs at least one framework",
                why.message
            )),
            (Eligibility::Refused(why), None) => {
                let dependent = self.on.iter().find(|name| {
                    depends_on_pod(name)
                        && self.draft.live.ownership.theirs(&framework_path(name)).is_some()
                });
                let dependent = dependent.map_or("", String::as_str);
                Verdict::conflict(why!(
                    OwnedByOther,
                    "{}, but {dependent} needs it and is owned by someone else. To remove that: {}",
                    why.message,
                    commands::remove_framework(self.draft, dependent)
                ))
            }
            (Eligibility::Unknown(why), _) => {
                Verdict::enabled(why.clone()).and(Some("it stays on meanwhile"))
            }
            (Eligibility::Idle(_), Some(owner)) => {
                Verdict::enabled(why!(Retained, "{owner} turned it on"))
            }
            (Eligibility::Idle(_), None) => Verdict::enabled(why!(
                Retained,
                "its CRD has gone; it is removed when Kueue has to restart for another reason"
            )),
            (Eligibility::Wanted, _) => Verdict::enabled(self.why_wanted(candidate)),
        }
    }

    fn why_wanted(&self, candidate: &Candidate) -> Why {
        match (candidate.request, self.draft.context.capabilities.on_when(candidate.framework)) {
            (Request::Named(place), _) => why!(Requested, "asked for in {place}"),
            (Request::Needed(component), _) => why!(Requested, "{component} needs it"),
            (_, OnWhen::CrdInstalled) => why!(Discovered, "its CRD is installed"),
            (_, OnWhen::OperatorConfigured(operator)) => {
                why!(Discovered, "{}/cluster exists", operator.kind())
            }
            _ => why!(Default, "on wherever it is supported"),
        }
    }

    fn why_off(&self, candidate: &Candidate) -> Verdict {
        let framework = candidate.framework;
        match &candidate.eligibility {
            Eligibility::Refused(why) if candidate.request == Request::Disabled => {
                let is_implied =
                    framework == Framework::Pod && self.on.iter().any(|name| depends_on_pod(name));
                Verdict::withheld(why.clone()).harmless().and(is_implied.then_some(
                    "Kueue still takes pods for the frameworks that need them, and gates any other \
                     pod that has a queue without ever admitting it",
                ))
            }
            Eligibility::Refused(why)
            | Eligibility::Unserved(why)
            | Eligibility::Unknown(why)
            | Eligibility::Idle(why) => Verdict::withheld(why.clone()),
            Eligibility::Wanted => Verdict::withheld(
                self.off.get(&framework).cloned().unwrap_or_else(|| needs_pod(framework)),
            ),
        }
    }
}

fn depends_on_pod(name: &str) -> bool {
    Framework::named(name).is_some_and(|framework| framework.row().needs_pod)
}

fn needs_pod(framework: Framework) -> Why {
    why!(DependencyMissing, "{framework} needs the Pod framework, which is off or disabled")
}
