//! What speaks for and against each framework, taken alone.

use super::served;
use crate::{
    api::status::Reason,
    kueue::{
        capabilities::Feature,
        config::framework_path,
        framework::{Framework, OnWhen},
    },
    plan::{
        capabilities::Support,
        components::needs,
        draft::Draft,
        report::{Report, Why, why},
    },
};

/// Who wants a framework. When the list is too short for all, the earlier variant gets the place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Request {
    /// Listed in the setting that this names. Only such a framework may disturb running jobs.
    Named(&'static str),
    Needed(&'static str),
    Unasked,
    Disabled,
}

#[derive(Debug)]
pub enum Eligibility {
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
    pub request: Request,
    pub eligibility: Eligibility,
    pub live: bool,
    /// Whose the live entry is, if it is not ours alone.
    pub owner: Option<String>,
}

impl Candidate {
    pub fn name(&self) -> String {
        self.framework.name().to_owned()
    }

    pub fn is_asked(&self) -> bool {
        self.request < Request::Unasked
    }
}

pub fn candidate(draft: &Draft<'_>, framework: Framework, report: &mut Report) -> Candidate {
    let choices = &draft.context.asked.frameworks;
    let need = needs(draft.context.components)
        .into_iter()
        .find(|need| need.frameworks.contains(&framework));
    let request = if choices.disable.contains(&framework) {
        Request::Disabled
    } else if choices.enable.contains(&framework) {
        Request::Named("frameworks.enable")
    } else if draft.legacy.frameworks.iter().any(|name| name == framework.name()) {
        Request::Named("the legacy configuration")
    } else {
        need.map_or(Request::Unasked, |need| Request::Needed(need.component))
    };
    let live = draft.live.spec.lists(framework);
    let owner = draft.live.ownership.theirs(&framework_path(framework.name())).filter(|_| live);
    let eligibility = eligibility(draft, framework, request, report);
    Candidate { framework, request, eligibility, live, owner }
}

fn eligibility(
    draft: &Draft<'_>,
    framework: Framework,
    request: Request,
    report: &mut Report,
) -> Eligibility {
    let (cluster, capabilities) = (draft.context.cluster, &draft.context.capabilities);
    let on_when = capabilities.on_when(framework);
    if request == Request::Disabled {
        // Taking Pod away from a release that does not imply it would stop Kueue.
        if framework == Framework::Pod
            && draft.live.spec.lists(framework)
            && let Support::Unknown(why) = pod_is_implied(draft)
        {
            return Eligibility::Unknown(why);
        }
        return Eligibility::Refused(why!(DisabledByUser, "{framework} is in frameworks.disable"));
    }
    let operator = match on_when {
        OnWhen::Never => {
            return Eligibility::Refused(why!(
                WouldStopKueue,
                "kueue-operator would write {framework} into Kueue's configuration as an empty \
                 name, and Kueue would not start"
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
    let missing_crd = framework
        .crd()
        .filter(|crd| on_when == OnWhen::CrdInstalled && cluster.crds.named(crd).found().is_none());
    let mut support = capabilities.framework(framework).and(operator);
    if !support.is_no() {
        support = match served::check(draft.context, framework, report) {
            Support::No(why) if why.reason == Reason::DependencyMissing => {
                return Eligibility::Unserved(why);
            }
            served => support.and(served),
        };
    }
    match (support, missing_crd) {
        (Support::No(why), _) => Eligibility::Refused(why),
        (Support::Unknown(why), _) => Eligibility::Unknown(why),
        (Support::Yes, Some(crd)) if request == Request::Unasked => Eligibility::Idle(why!(
            DependencyMissing,
            "the CRD {crd} is not installed; install it, or add {framework} to frameworks.enable"
        )),
        (Support::Yes, _) => Eligibility::Wanted,
    }
}

pub fn pod_is_implied(draft: &Draft<'_>) -> Support {
    draft
        .context
        .capabilities
        .feature("leaving Pod out beside Deployment or StatefulSet", Feature::POD_IMPLIED)
}

/// Pod counts as asked for as strongly as any wanted framework that needs it.
pub fn pass_requests_to_pod(candidates: &mut [Candidate]) {
    let dependents = candidates.iter().filter(|one| {
        one.framework.row().needs_pod && matches!(one.eligibility, Eligibility::Wanted)
    });
    let strongest = dependents.map(|candidate| candidate.request).min().unwrap_or(Request::Unasked);
    for pod in candidates
        .iter_mut()
        .filter(|one| one.framework == Framework::Pod && one.request != Request::Disabled)
    {
        pod.request = pod.request.min(strongest);
    }
}

/// A discovered entry whose CRD has gone is not worth a restart.
pub fn lingers(draft: &Draft<'_>, candidate: &Candidate) -> bool {
    matches!(candidate.eligibility, Eligibility::Idle(_))
        && candidate.live
        && candidate.owner.is_none()
        && !draft.restarts
        && !draft.origins.requested_frameworks.contains(candidate.framework.name())
}
