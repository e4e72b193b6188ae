//! The stack's conditions once a plan is applied, from the verdicts.

use std::collections::BTreeSet;

use super::{
    components::{Need, needs},
    report::{Report, Topic, Verdict, Why, subject, tidy, why},
    versions::{Operators, package_of},
};
use crate::{
    api::{
        last_good,
        sharing::Sharing,
        status::{Condition, Reason, Truth},
    },
    cluster::{Cluster, facts::Stack, plain_kueue::PlainKueue, source::Source},
    kueue::deployment::State,
    text::some_of,
};

pub const READY: &str = "Ready";
pub const KUEUE_CONFIGURED: &str = "KueueConfigured";
pub const KUEUE_AVAILABLE: &str = "KueueAvailable";
pub const DEVICES_MAPPED: &str = "DevicesMapped";
pub const QUEUES_READY: &str = "QueuesReady";

const QUEUE_TOPICS: [Topic; 11] = [
    Topic::Sharing,
    Topic::Department,
    Topic::Team,
    Topic::Budget,
    Topic::ClusterQueue,
    Topic::Topology,
    Topic::Flavor,
    Topic::Quota,
    Topic::Capacity,
    Topic::PriorityClass,
    Topic::LocalQueue,
];

type Judgement = (Truth, Why);

pub fn condition(stack: &Stack, name: &str, (status, why): Judgement) -> Condition {
    Condition {
        r#type: name.to_owned(),
        status,
        reason: why.reason.to_string(),
        message: tidy(&why.message),
        observed_generation: stack.generation,
        last_transition_time: None,
    }
}

fn removed() -> Why {
    why!(
        Removed,
        "kueue.managementState is Removed: queue-steward changes nothing, and deletes nothing"
    )
}

pub fn when_removed(stack: &Stack, report: &Report) -> Vec<Condition> {
    let why = removed();
    let unkept = [KUEUE_CONFIGURED]
        .into_iter()
        .chain(needs(&stack.spec.components).into_iter().map(|need| need.condition));
    let unkept = unkept.map(|name| condition(stack, name, (Truth::False, why.clone())));
    // A misspelt `kueue` reads as Removed.
    let ready = first_problem(report, |_, verdict| verdict.blocks_ready)
        .map_or((Truth::True, why.clone()), |why| (Truth::False, why));
    [condition(stack, READY, ready)].into_iter().chain(unkept).collect()
}

/// `held` is why nothing could be planned, if so.
pub fn once_applied(
    stack: &Stack,
    cluster: &Cluster,
    operators: &Operators,
    frameworks: &[String],
    held: Option<&Why>,
    report: &Report,
) -> Vec<Condition> {
    let unplanned = held.map(|why| {
        (if why.reason == Reason::ReadFailed { Truth::Unknown } else { Truth::False }, why.clone())
    });
    let area = |topics: &[Topic], fine: &str| {
        let amiss = first_problem(report, |topic, _| topics.contains(&topic))
            .map(|why| (Truth::False, why));
        unplanned.clone().or(amiss).unwrap_or((Truth::True, why!(InStep, "{fine}")))
    };
    let available = operators.plain().map_or_else(|| availability(cluster), plain_availability);
    let configured = match operators.plain() {
        Some(_) => "Kueue's configuration matches the cluster",
        None => "the Kueue resource matches the cluster",
    };
    let queues = if stack.spec.components.kueue.auto_create_queues {
        area(&QUEUE_TOPICS, "the queues fit the cluster")
    } else {
        (Truth::True, why!(DisabledByUser, "autoCreateQueues is off"))
    };
    let mut all = vec![
        (KUEUE_CONFIGURED, area(&[Topic::Kueue], configured)),
        (KUEUE_AVAILABLE, available.clone()),
        (
            DEVICES_MAPPED,
            area(&[Topic::Mapping, Topic::DeviceClass], "no DeviceClass waits for a mapping"),
        ),
        (QUEUES_READY, queues),
    ];
    let mut unmet = None;
    for need in needs(&stack.spec.components) {
        let judgement =
            unplanned.clone().unwrap_or_else(|| of_component(&need, operators, frameworks, report));
        // A framework in `frameworks.disable` is off on purpose, so it does not make Ready false.
        if judgement.0 == Truth::False && judgement.1.reason != Reason::DisabledByUser {
            unmet.get_or_insert(judgement.1.clone());
        }
        all.push((need.condition, judgement));
    }
    let unready = first_problem(report, |_, verdict| verdict.blocks_ready)
        .or(unmet)
        .or((available.0 == Truth::False).then_some(available.1));
    let ready = unready
        .map_or((Truth::True, why!(InStep, "everything that was asked for is in force")), |why| {
            (Truth::False, why)
        });
    all.insert(0, (READY, ready));
    all.into_iter().map(|(name, judgement)| condition(stack, name, judgement)).collect()
}

fn awaits_queue_crds(topic: Topic, why: &Why, cluster: &Cluster) -> bool {
    let queue_kinds = [Source::Flavors, Source::ClusterQueues, Source::LocalQueues];
    (topic, why.reason) == (Topic::ClusterQueue, Reason::DependencyMissing)
        && queue_kinds.iter().any(|source| source.queue_api(cluster).is_none())
}

/// The subjects that wait for a Kueue that is not up: it brings the queues' CRDs, and its webhooks
/// must answer for every write of a queue.
pub fn awaiting_kueue(
    conditions: &[Condition],
    cluster: &Cluster,
    report: &Report,
) -> BTreeSet<String> {
    if conditions
        .iter()
        .any(|condition| condition.r#type == KUEUE_AVAILABLE && condition.status == Truth::True)
    {
        return BTreeSet::new();
    }
    let waiting = report.verdicts.iter().filter(|((topic, _), Verdict { why, .. })| {
        let is_refused = why.reason == Reason::WriteFailed && QUEUE_TOPICS.contains(topic);
        is_refused || awaits_queue_crds(*topic, why, cluster)
    });
    waiting.map(|((topic, name), _)| subject(*topic, name)).collect()
}

fn unmet_line(subject: &str, why: &Why) -> String {
    tidy(&format!("{subject}: {}: {}", why.reason, why.message))
}

/// The decisions that make `Ready` false, but for queues that wait for Kueue to bring their CRDs.
///
/// An unknown team counts too. It leaves `Ready` true only because others may label a namespace.
fn unmet_decisions(report: &Report, cluster: &Cluster) -> impl Iterator<Item = String> {
    let unmet = report.verdicts.iter().filter(
        |((topic, _), Verdict { is_problem, blocks_ready, why, .. })| {
            let blocks = *is_problem && *blocks_ready && !awaits_queue_crds(*topic, why, cluster);
            blocks || why.reason == Reason::TeamUnknown
        },
    );
    unmet.map(|((topic, name), verdict)| unmet_line(&subject(*topic, name), &verdict.why))
}

/// Without `sharing`, or under another `namespaceLabel`, no label is left to name an unknown team.
/// Only the LocalQueues still show which namespaces had one.
fn namespaces_losing_their_team(stack: &Stack, cluster: &Cluster) -> Option<String> {
    let asked = Some(&stack.spec.components.kueue).filter(|asked| asked.auto_create_queues)?;
    let label = asked.sharing.as_ref().map(Sharing::namespace_label);
    if let Some(label) = label {
        let stored = last_good::read(stack.status.last_good_settings.as_deref()?)?.sharing?;
        if stored.namespace_label() == label {
            return None;
        }
    }
    let is_a_teams = |name: &str| {
        let queue = cluster.cluster_queues.named(name).found();
        name != asked.cluster_queue_name()
            && queue.is_some_and(|queue| queue.fact.origins.team.is_some())
    };
    let has_no_team = |name: &str| {
        cluster.namespaces.named(name).found().is_some_and(|namespace| {
            cluster.enrolment(name, namespace.fact).is_managed()
                && label.and_then(|label| namespace.label(label)).is_none()
        })
    };
    let losing = cluster.local_queues.iter().filter(|(key, queue)| {
        queue.fact.claim.seems_ours()
            && is_a_teams(&queue.fact.cluster_queue)
            && has_no_team(&key.namespace)
    });
    let names = some_of(losing.map(|(key, _)| &key.namespace), 8);
    let remedy = match label {
        Some(label) => format!("Give them the label {label} first"),
        None => "Take their team label off before you remove sharing".to_owned(),
    };
    let why = why!(TeamUnknown, "these namespaces would lose their team: {names}. {remedy}");
    (!names.is_empty()).then(|| unmet_line(&subject(Topic::Sharing, "teams"), &why))
}

pub fn unmet_when_removed(report: &Report, cluster: &Cluster) -> Vec<String> {
    unmet_decisions(report, cluster).chain([unmet_line(KUEUE_CONFIGURED, &removed())]).collect()
}

/// What was asked for, and would not be in force even once Kueue has started.
pub fn unmet(
    stack: &Stack,
    cluster: &Cluster,
    conditions: &[Condition],
    restarts_kueue: bool,
    report: &Report,
) -> Vec<String> {
    // kueue-operator reports `Degraded` during every rollout too, with one of these reasons.
    const STARTING: [&str; 2] = ["UnavailableReplicas", "NoReplicasReady"];
    let mut reported = cluster.kueue.facts().flat_map(|kueue| &kueue.conditions);
    let stays_degraded = !restarts_kueue
        && reported.any(|condition| {
            (condition.r#type.as_str(), condition.status) == ("Degraded", Truth::True)
                && condition.reason.as_deref().is_some_and(|reason| !STARTING.contains(&reason))
        });
    let needs = needs(&stack.spec.components);
    let counts = |condition: &&Condition| match condition.r#type.as_str() {
        KUEUE_AVAILABLE => stays_degraded,
        name => needs.iter().any(|need| need.condition == name),
    };
    let failing = conditions.iter().filter(counts).filter(|condition| {
        condition.status == Truth::False && condition.reason != Reason::DisabledByUser.to_string()
    });
    let failing = failing.map(|condition| {
        format!("{}: {}: {}", condition.r#type, condition.reason, condition.message)
    });
    let losing = namespaces_losing_their_team(stack, cluster);
    unmet_decisions(report, cluster).chain(losing).chain(failing).collect()
}

/// One of the problems that count, and how many others there are. One that blocks `Ready` goes first.
fn first_problem(report: &Report, counts: impl Fn(Topic, &Verdict) -> bool) -> Option<Why> {
    let all = || {
        report
            .verdicts
            .iter()
            .filter(|((topic, _), verdict)| verdict.is_problem && counts(*topic, verdict))
    };
    let ((topic, name), first) = all().min_by_key(|(_, verdict)| !verdict.blocks_ready)?;
    let more = match all().count() - 1 {
        0 => String::new(),
        more => format!(" (and {more} more)"),
    };
    let message = format!("{}{more}: {}", subject(*topic, name), first.why.message);
    Some(Why { reason: first.why.reason, message })
}

fn of_component(
    need: &Need,
    operators: &Operators,
    frameworks: &[String],
    report: &Report,
) -> Judgement {
    let Need { component, .. } = need;
    let off = need
        .frameworks
        .iter()
        .filter(|needed| !frameworks.iter().any(|name| name == needed.name()));
    let cause = |name: &str| {
        let own = report
            .get(Topic::Framework, name)
            .filter(|verdict| verdict.why.reason != Reason::Requested);
        own.or(report.get(Topic::Kueue, "cluster")).map(|verdict| verdict.why.clone())
    };
    let causes = off.map(|framework| {
        let Why { reason, message } =
            cause(framework.name()).unwrap_or(why!(DependencyMissing, "it is off"));
        Why { reason, message: format!("{component} needs {framework}: {message}") }
    });
    // Without kueue-operator, the CRDs that a framework needs are all there is to look for.
    let absent = need
        .operator
        .filter(|operator| operators.plain().is_none() && operators.get(operator).is_none());
    let absent = absent.map(|operator| {
        let package = package_of(operator);
        why!(
            DependencyMissing,
            "{component} needs {operator}; install the OLM package {package} from OperatorHub"
        )
    });
    match causes.chain(absent).min_by_key(|why| why.reason == Reason::DisabledByUser) {
        Some(why) => (Truth::False, why),
        None => (Truth::True, why!(InStep, "Kueue can serve {component}")),
    }
}

/// Kueue's pods turn ready only once their webhooks listen, so `Available` covers those too.
fn availability(cluster: &Cluster) -> Judgement {
    let unreported = why!(NotReported, "kueue-operator has not reported on a Kueue resource");
    let Some(kueue) = cluster.kueue.only() else { return (Truth::Unknown, unreported) };
    if kueue.terminating {
        return (Truth::False, why!(Terminating, "the Kueue resource is being deleted"));
    }
    let reports = |name: &str, status: Truth| {
        let mut all = kueue.fact.conditions.iter();
        let found = all.find(|found| found.r#type == name && found.status == status)?;
        let parts = found.reason.iter().chain(&found.message);
        Some(parts.map(|part| format!(": {part}")).collect::<String>())
    };
    if let Some(detail) = reports("Degraded", Truth::True) {
        (Truth::False, why!(KueueDegraded, "Kueue is degraded{detail}"))
    } else if let Some(detail) = reports("Available", Truth::False) {
        (Truth::False, why!(KueueUnavailable, "Kueue is not available{detail}"))
    } else if reports("Available", Truth::True).is_some() {
        (Truth::True, why!(InStep, "Kueue is available"))
    } else {
        (Truth::Unknown, unreported)
    }
}

fn plain_availability(PlainKueue { key, deployment, .. }: &PlainKueue) -> Judgement {
    let down =
        |state| why!(KueueUnavailable, "Kueue is not available: the Deployment {key} {state}");
    match &deployment.state {
        State::Available => (Truth::True, why!(InStep, "Kueue is available")),
        State::Unreported => {
            (Truth::Unknown, why!(NotReported, "the Deployment {key} has no status yet"))
        }
        State::Stalled(message) => (
            Truth::False,
            why!(KueueDegraded, "Kueue is degraded: the rollout of {key} is stuck: {message}"),
        ),
        State::Unavailable => (Truth::False, down("has no ready pod")),
        State::ScaledToZero => (Truth::False, down("is scaled to zero")),
    }
}
