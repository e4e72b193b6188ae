//! What speaks for and against each framework, taken alone.

use serde_json::json;

use super::served;
use crate::{
    api::{
        framework::{Framework, OnWhen, POD_IMPLIED_SINCE},
        kueue::{FRAMEWORKS, framework_path},
        status::Reason,
    },
    plan::{
        components::needs,
        gates::Support,
        kueue::Draft,
        report::{Report, Why, why},
    },
};

/// In the order in which they get a place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Wish {
    /// Asked for by name, there. Only this may disturb running jobs.
    Named(&'static str),
    Needed(&'static str),
    Unasked,
    Disabled,
}

#[derive(Debug)]
pub enum Standing {
    Wanted,
    Refused(Why),
    /// Its CRD lacks the version that Kueue queues. Left on, it does nothing, and no harm.
    Unserved(Why),
    Unknown(Why),
    /// Supported, but nothing calls for it.
    Idle(Why),
}

#[derive(Debug)]
pub struct Candidate {
    pub framework: Framework,
    pub wish: Wish,
    pub standing: Standing,
    pub live: bool,
    /// Whose the live entry is, if it is not ours alone.
    pub owner: Option<String>,
}

impl Candidate {
    pub fn name(&self) -> String {
        self.framework.name().to_owned()
    }

    pub fn is_asked(&self) -> bool {
        self.wish < Wish::Unasked
    }
}

pub fn candidate(draft: &Draft<'_>, framework: Framework, report: &mut Report) -> Candidate {
    let choices = &draft.context.asked.frameworks;
    let need = needs(draft.context.components)
        .into_iter()
        .find(|need| need.frameworks.contains(&framework));
    let wish = if choices.disable.contains(&framework) {
        Wish::Disabled
    } else if choices.enable.contains(&framework) {
        Wish::Named("frameworks.enable")
    } else if draft.legacy.frameworks.iter().any(|name| name == framework.name()) {
        Wish::Named("the legacy configuration")
    } else {
        need.map_or(Wish::Unasked, |need| Wish::Needed(need.component))
    };
    let live = draft.live.spec.frameworks.iter().any(|name| name == framework.name());
    let owner = draft.live.ownership.theirs(&framework_path(framework.name())).filter(|_| live);
    Candidate { framework, wish, standing: standing(draft, framework, wish, report), live, owner }
}

fn standing(draft: &Draft<'_>, framework: Framework, wish: Wish, report: &mut Report) -> Standing {
    let (cluster, row) = (draft.context.cluster, framework.row());
    if wish == Wish::Disabled {
        // Taking Pod away from a release that does not imply it would stop Kueue.
        if framework == Framework::Pod
            && draft.live.spec.frameworks.iter().any(|name| name == framework.name())
            && let Support::Unknown(why) = pod_is_implied(draft)
        {
            return Standing::Unknown(why);
        }
        return Standing::Refused(why!(DisabledByUser, "{framework} is in frameworks.disable"));
    }
    let operator = match row.on_when {
        OnWhen::Never => {
            return Standing::Refused(why!(
                WouldStopKueue,
                "kueue-operator passes {framework} on as an empty name, with which Kueue does not start"
            ));
        }
        OnWhen::OperatorConfigured(operator) => {
            let (source, table) = cluster.job_operator(operator);
            match table.only() {
                _ if !table.is_known() => Support::unreadable(source),
                Some(_) => Support::Yes,
                None => Support::No(why!(
                    DependencyMissing,
                    "{framework} needs its operator, with a {} named cluster; without one Kueue is degraded",
                    operator.kind()
                )),
            }
        }
        OnWhen::Always | OnWhen::CrdInstalled => Support::Yes,
    };
    let gates = draft.context.gates.versioned(
        row.name,
        row.since,
        &format!("{FRAMEWORKS}.*"),
        Some(&json!(row.name)),
    );
    let missing_crd = framework
        .crd()
        .filter(|crd| row.on_when == OnWhen::CrdInstalled && cluster.crds.named(crd).is_none());
    let mut support = gates.and(operator);
    if !support.is_no() {
        support = match served::check(draft.context, framework, report) {
            Support::No(why) if why.reason == Reason::DependencyMissing => {
                return Standing::Unserved(why);
            }
            served => support.and(served),
        };
    }
    match (support, missing_crd) {
        (Support::No(why), _) => Standing::Refused(why),
        (Support::Unknown(why), _) => Standing::Unknown(why),
        (Support::Yes, Some(crd)) if wish == Wish::Unasked => Standing::Idle(why!(
            DependencyMissing,
            "the CRD {crd} is not installed; install it, or add {framework} to frameworks.enable"
        )),
        (Support::Yes, _) => Standing::Wanted,
    }
}

pub fn pod_is_implied(draft: &Draft<'_>) -> Support {
    draft
        .context
        .gates
        .release("leaving Pod out beside Deployment or StatefulSet", POD_IMPLIED_SINCE)
}

/// Who asks for Deployment asks for Pod.
pub fn pass_wishes_to_pod(candidates: &mut [Candidate]) {
    let dependents = candidates
        .iter()
        .filter(|one| one.framework.row().needs_pod && matches!(one.standing, Standing::Wanted));
    let strongest = dependents.map(|candidate| candidate.wish).min().unwrap_or(Wish::Unasked);
    for pod in candidates
        .iter_mut()
        .filter(|one| one.framework == Framework::Pod && one.wish != Wish::Disabled)
    {
        pod.wish = pod.wish.min(strongest);
    }
}

/// A discovered entry whose CRD has gone is not worth a restart.
pub fn lingers(draft: &Draft<'_>, candidate: &Candidate) -> bool {
    matches!(candidate.standing, Standing::Idle(_))
        && candidate.live
        && candidate.owner.is_none()
        && !draft.tidy
        && !draft.origins.requested_frameworks.contains(candidate.framework.name())
}
