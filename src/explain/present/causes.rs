//! The first sentences of a finding: what is wrong, with its numbers.

use super::notes;
use super::viewer::{Voice, capital, list, names, sentences};
use crate::text::span;
use crate::{
    explain::{
        diagnose::cause::{
            Cause, CheckState, Difference, KueueFault, Preemptor, Purpose, QueueSight,
        },
        few::Few,
        forecast::{complaint::Complaint, moving_quota::QuotaAway, pod_refusals::InvalidRequest},
        scheduler::{admit::Shortfall, quota::FlavorResource},
    },
    k8s::{
        meta::{Amounts, Id},
        pod::InvalidAmount,
        quantity::Quantity,
    },
    kueue::names::{MANAGED_LABEL, OLD_MANAGED_LABEL, POD_GROUP_SIZE_ANNOTATION, QUEUE_NAME_LABEL},
};

impl Voice<'_> {
    pub fn cause(self, cause: &Cause<'_>) -> String {
        use Cause::*;
        let (job, namespace) = (self.subject, self.subject.namespace);
        match *cause {
            Running { queue, running, pods } => {
                let admitted = queue.map(|queue| format!("Queue {queue} has let {job} start."));
                sentences(admitted.into_iter().chain([match (running, pods) {
                    (_, 0) => "No live pod of it was seen.".to_owned(),
                    (1, 1) => "Its pod is running.".to_owned(),
                    _ if running == pods => format!("Its {pods} pods are running."),
                    _ => format!(
                        "{running} of its {pods} pods are running, and the rest are starting."
                    ),
                }]))
            }
            RunsRemotely { cluster } => {
                format!("Kueue has sent {job} to the cluster {cluster}, so its pods are there.")
            }
            Ended { object, has_failed } => {
                format!("{object} has {}.", if has_failed { "failed" } else { "finished" })
            }
            WorkloadFinished => format!("Kueue counts {job} as finished, so it holds no quota."),
            NotebookStopped(notebook) => format!("{notebook} is stopped, and asks for no quota."),
            ScaledToZero(object) => format!("{object} is scaled to zero, and asks for no quota."),
            Deactivated => format!(
                "Somebody took {job} out of its queue: spec.active of its Workload is false."
            ),
            OnHold => format!("{job} is on hold, and asks for no quota."),
            CronSuspended(cron) => format!("{cron} is suspended, and makes no Jobs."),
            BetweenRuns { cron, schedule, last_run } => {
                let state = last_run
                    .map_or("has not run yet".to_owned(), |time| format!("last ran at {time}"));
                format!(
                    "{cron} {state}. Its schedule is \"{schedule}\", and each run is queued as a Job of its own."
                )
            }
            RunsSkipped { cron, replaces: false } => {
                format!(
                    "{cron} has concurrencyPolicy Forbid. A Job that waits counts as running, so every run is skipped until it has ended."
                )
            }
            RunsSkipped { cron, replaces: true } => {
                format!(
                    "{cron} has concurrencyPolicy Replace. Each run replaces the Job that waits, and starts from the end of the line."
                )
            }

            Kueue(fault) => format!("Kueue, which starts queued jobs, {}.", kueue_fault(fault)),
            NamespaceNotLabelled { has_old_label } => sentences([
                format!(
                    "Kueue does not manage namespace {namespace}, which lacks the label {MANAGED_LABEL}=true."
                ),
                if has_old_label {
                    format!("The older {OLD_MANAGED_LABEL} does not count.")
                } else {
                    String::new()
                },
            ]),
            NamespaceNotInSelector(ref selector) => sentences([
                format!("Kueue does not manage namespace {namespace}."),
                self.selector("Its managedJobsNamespaceSelector", selector),
            ]),
            NoFramework { kind } => {
                format!(
                    "Kueue has no framework for {kind}, so the queue label on it does nothing. Put the label on the Jobs or pods that it makes."
                )
            }
            OtherVersion { kind, own, queued } => {
                format!(
                    "Kueue queues a {kind} only in version {queued}, and this one is {own}. That takes an operator whose CRD serves {queued}."
                )
            }
            FrameworkOff { kind, ref off, is_gated } => {
                let gated = "It holds such pods back all the same, and starts only those of a Deployment, StatefulSet or LeaderWorkerSet that names a queue.";
                let off = names(&off.iter().collect());
                sentences([
                    format!("Kueue is not set up to queue a {kind}: its frameworks lack {off}."),
                    if is_gated { gated } else { "" }.to_owned(),
                ])
            }
            QueueLabelMissing { object, named_by: Some((owner, queue)) } => {
                format!(
                    "{owner} names queue {queue}, but the label {QUEUE_NAME_LABEL} did not reach {object}."
                )
            }
            QueueLabelMissing { object, named_by: None } => {
                format!("{object} names no queue: it lacks the label {QUEUE_NAME_LABEL}.")
            }
            PriorityClassMissing { class, is_certain: true } => format!(
                "{job} names {}, which does not exist. So Kueue cannot queue it.",
                self.named(class)
            ),
            PriorityClassMissing { class, is_certain: false } => {
                format!(
                    "{job} names {}, which could not be seen. If it does not exist, that is why Kueue has not queued it.",
                    self.named(class)
                )
            }
            PodGroupShort { group, present, size } => {
                format!(
                    "Only {present} of the {size} pods of group {group} exist. Kueue queues a group once it is complete."
                )
            }
            PodGroupDisagrees { group, sizes: [(one, its), (other, theirs)] } => {
                format!(
                    "The pods of group {group} disagree on their number. {POD_GROUP_SIZE_ANNOTATION} is {its:?} on {one} and {theirs:?} on {other}."
                )
            }
            ProfileMissing(profile) => format!(
                "{} does not exist, so the Notebook would be refused.",
                capital(self.named(profile))
            ),
            ProfileNotApplied { profile, queue, notebook, label } => {
                let state = label.map_or(format!("has no label {QUEUE_NAME_LABEL}"), |label| {
                    format!("is labelled for queue {label}")
                });
                format!(
                    "HardwareProfile {profile} names queue {queue}, but {notebook} {state}. The profile was edited after it was chosen, or the webhook was down."
                )
            }
            StatefulSetInOldQueue { notebook, wanted, actual, can_move } => {
                let wanted = wanted.map_or("no queue".to_owned(), |queue| format!("queue {queue}"));
                let rule = if can_move {
                    "can change queue only while no replica is ready"
                } else {
                    "can never lose its queue label"
                };
                format!(
                    "{notebook} names {wanted}, but its StatefulSet is still in {actual}. A StatefulSet {rule}."
                )
            }
            StatefulSetDiffers { notebook, profile, ref difference } => {
                let source = profile.map_or(format!("A change to {notebook}"), |profile| {
                    format!("HardwareProfile {profile}")
                });
                format!(
                    "{source} did not reach the notebook's StatefulSet. {} Kueue refuses such a change to a queued StatefulSet.",
                    differs(difference)
                )
            }
            PodInOldQueue { owner, pod, old, new } => {
                format!("{owner} now names queue {new}, but {pod} still waits in {old}.")
            }
            StalePriority { owner, class, priority } => {
                format!(
                    "{owner} now names priority class {class}, but keeps priority {priority}. Kueue does not pass the change on."
                )
            }
            WorkloadsUnread => format!(
                "Kueue's record of {job}, its Workload, could not be read. Nothing else that could be read holds it up."
            ),
            NoWorkload(object) if object.framework().is_some() => {
                format!("Kueue has no record of {object}, and nothing that was read says why.")
            }
            NoWorkload(object) => format!("No Workload, job or pod that {object} owns was found."),

            LocalQueueMissing(Id { name, .. }) => {
                format!("LocalQueue {name} does not exist in namespace {namespace}.")
            }
            ClusterQueueMissing { local, queue } => format!(
                "LocalQueue {local} takes its quota from ClusterQueue {queue}, which does not exist."
            ),
            QueueBeingDeleted { queue } => {
                format!("ClusterQueue {queue} is being deleted, and starts nothing new.")
            }
            QueueStopped { object, drains: false } => {
                format!("{} is stopped (Hold), and starts nothing new.", self.named(object))
            }
            QueueStopped { object, drains: true } => format!(
                "{} is stopped (HoldAndDrain). It starts nothing, and stops what it had started.",
                self.named(object)
            ),
            QueueInactive { queue } => format!("ClusterQueue {queue} is inactive."),
            FlavorMissing { queue, flavor } => {
                format!(
                    "ClusterQueue {queue} names ResourceFlavor {flavor}, which does not exist. Until it does, the queue starts nothing at all."
                )
            }
            CheckUnusable { queue, check, is_missing } => {
                format!(
                    "ClusterQueue {queue} starts nothing, because its AdmissionCheck {check} {}.",
                    if is_missing { "does not exist" } else { "is not active" }
                )
            }
            CohortLoop { queue, ref cohorts } => {
                format!(
                    "Cohorts {} are each other's parents. So ClusterQueue {queue}, and every other queue under them, starts nothing.",
                    names(cohorts)
                )
            }
            NamespaceNotSelected { queue, namespace, ref selector } => sentences([
                format!("ClusterQueue {queue} takes no work from namespace {namespace}."),
                selector.as_ref().map_or(
                    "It has no namespaceSelector, and so selects nothing.".to_owned(),
                    |selector| self.selector("Its namespaceSelector", selector),
                ),
            ]),
            AdmissionGated { gates } => format!(
                "{job} is kept out of its queue by {gates}, until that takes its name off the job's admission-gated-by annotation."
            ),

            Cause::InvalidAmount { container, resource, amount, problem } => {
                format!(
                    "Kubernetes refuses {amount} {resource} in container {container}. {}.",
                    invalid_amount(problem)
                )
            }
            Cause::InvalidRequest(ref invalid) => format!(
                "{} Kueue refuses that before it looks at quota.",
                self.invalid_request(invalid)
            ),
            NoSuchTopology { queue, ref levels } if levels.is_empty() => {
                format!("{job} asks to be placed in a topology, and queue {queue} has none.")
            }
            NoSuchTopology { queue, ref levels } => format!(
                "{job} asks to be placed by {}, and queue {queue} has no topology with that level.",
                names(levels)
            ),
            DirectClaim(claim) => format!(
                "The pods of {job} use ResourceClaim {claim} directly. Kueue accepts devices only through a ResourceClaimTemplate."
            ),
            TemplateMissing(template) => format!(
                "The pods of {job} name ResourceClaimTemplate {template}, which does not exist."
            ),
            TemplateUncountable { template, feature } => {
                format!(
                    "ResourceClaimTemplate {template} uses {}, which Kueue cannot count.",
                    feature.unwrap_or("something")
                )
            }
            CounterRequested { ref resource, class } => {
                format!(
                    "{job} requests {resource}, which stands for DeviceClass {class}. Its mapping charges a counter, and that takes a ResourceClaimTemplate."
                )
            }
            ClassUnmapped { class, is_certain } => {
                let has = if is_certain { "has" } else { "probably has" };
                format!(
                    "{job} claims devices of DeviceClass {class}. Kueue {has} no mapping for that class, so it cannot count them."
                )
            }
            MappingNotLoaded { class, mapping } => {
                format!(
                    "DeviceClass {class} is already mapped, to {mapping}. Kueue reads mappings only when it starts, and has yet to restart."
                )
            }
            NotCovered { queue, ref resources } => format!(
                "{job} needs {}, and queue {queue} has no quota for that at all.",
                names(&Few::of(resources, 8))
            ),
            NoFlavor { queue, ref resources } => format!(
                "Queue {queue} has no flavor, or kind of node, on which {job} may get its {}.",
                names(resources)
            ),
            ExceedsQuota { queue, ref shortfalls, may_borrow } => {
                let each = shortfalls.first.iter().map(|Shortfall { pair: FlavorResource { flavor, resource }, needed, maximum, .. }| {
                    format!("It needs {needed} {resource}, and flavor {flavor} allows at most {maximum}.")
                });
                let borrowing =
                    if may_borrow { ", even by borrowing from other queues" } else { "" };
                sentences(
                    [format!("{job} needs more than queue {queue} can ever give{borrowing}.")]
                        .into_iter()
                        .chain(each),
                )
            }

            QuotaShort { queue, ref shortfalls } if shortfalls.is_empty() => {
                format!("Queue {queue} has too little free for {job}.")
            }
            QuotaShort { queue, ref shortfalls } => {
                sentences(shortfalls.first.iter().map(|short| self.shortfall(queue, short)))
            }
            QuotaFree { queue } => format!("Queue {queue} has room for {job}."),
            Cause::QuotaAway { queue, away } => self.quota_away(queue, away),
            BorrowsUnread { queue } => format!(
                "Queue {queue} has to borrow for {job}, from other queues that could not all be seen."
            ),
            AdmissionBlocked(unready) => {
                let unready = unready.map_or("other work".to_owned(), |other| self.object(other));
                format!(
                    "Kueue starts one job at a time (blockAdmission), and the pods of {unready} are not ready yet. That ends when they are, or when it times out."
                )
            }
            RoomKept { keeper, its_queue } => {
                let why = its_queue.map_or("whose pods are on none".to_owned(), |queue| {
                    format!("which is first in line in queue {queue}")
                });
                format!(
                    "The quota for {job} is free, but Kueue keeps room on nodes for {}, {why}.",
                    self.object(keeper)
                )
            }
            HeldByStuckWork { ref work, ref why } => {
                let first = work.first.first().filter(|first| self.viewer.may_name(**first));
                let why = first.map(|first| self.viewer.about(*first).pod_problem(why));
                sentences(
                    [format!(
                        "The quota that {job} needs is held by {}, which can never run.",
                        self.objects(work)
                    )]
                    .into_iter()
                    .chain(why),
                )
            }
            StalledRollout(deployment) => {
                format!(
                    "The old pods of {deployment} hold the quota that its new pod needs. With its maxUnavailable, none of them stops until a new one is ready."
                )
            }
            Cause::Complaint { complaint, queue } => self.complaint(complaint, &queue_name(queue)),
            Unaccounted { queue, state } => match (state, queue_name(queue)) {
                (QueueSight::NotTriedYet, queue) => {
                    format!("{job} fits in {queue}, and Kueue has not answered yet.")
                }
                (QueueSight::InOrder, _) => {
                    format!("Nothing in its queues, flavors or quota holds {job} up.")
                }
                (QueueSight::Unread, queue) => {
                    format!("{job} waits in {queue}, which could not be read.")
                }
                (QueueSight::UnreadAndInactive, queue) => {
                    format!(
                        "{job} waits in {queue}, which is inactive and could not be read. Most often it is stopped, or names a missing flavor or check."
                    )
                }
            },

            Check { check, state } => match state {
                CheckState::Pending => format!(
                    "{job} has its quota, and waits for AdmissionCheck {check}, which is Pending."
                ),
                CheckState::Retry => format!(
                    "AdmissionCheck {check} is in state Retry. Kueue frees the quota of {job}, and queues it again."
                ),
                CheckState::PendingAfterRetry => {
                    format!("AdmissionCheck {check} is Pending again, after it asked for a Retry.")
                }
                CheckState::Rejected => format!(
                    "AdmissionCheck {check} answered Rejected. Kueue takes {job} out of its queue, and will not try again."
                ),
            },
            ReservedNotAdmitted => format!(
                "{job} has its quota and no check is open, but Kueue has not started it yet."
            ),
            Preempted { pod, by, purpose } => format!(
                "{} was preempted: Kueue stopped it for {}{}.",
                pod.unwrap_or(job),
                self.preemptor(by),
                why_preempted(purpose)
            ),
            PreemptedByScheduler(pod) => format!(
                "The scheduler preempted {pod}, to give its node to a pod of higher priority."
            ),
            PodStopped(pod) => format!("Kueue stopped {pod}."),
            Evicted { reason } => format!(
                "Kueue stopped {job} and queued it again ({reason}). {}",
                why_evicted(reason)
            ),
            OutOfTime { limit } => {
                let limit =
                    limit.map(|seconds| format!(" of {}", span(seconds))).unwrap_or_default();
                format!("Kueue stopped {job} at its time limit{limit}, and will not try again.")
            }
            GivenUp { reason } => format!(
                "Kueue stopped {job} and will not try again ({reason}). {}",
                why_evicted(reason)
            ),
            Unschedulable { ref pods } => {
                format!("The scheduler finds no node for {}.", self.objects(pods))
            }
            Pods(ref problem) => self.pod_problem(problem),
        }
    }

    /// A selector may name other namespaces.
    fn selector(self, field: &str, selector: &str) -> String {
        if self.viewer.sees_everything() {
            format!("{field} is {selector}.")
        } else {
            String::new()
        }
    }

    fn invalid_request(self, invalid: &InvalidRequest<'_>) -> String {
        match invalid {
            InvalidRequest::OutOfRange { range, broken } => self.broken_bound(*range, broken),
            InvalidRequest::AboveLimit { container, resource, request, limit, range } => {
                sentences([
                    format!(
                        "Container {container} requests {request} {resource}, above its limit of {limit}."
                    ),
                    range
                        .map(|range| {
                            format!("One of the two is a default from {}.", self.named(range))
                        })
                        .unwrap_or_default(),
                ])
            }
        }
    }

    fn shortfall(self, queue: &str, short: &Shortfall<'_>) -> String {
        let Shortfall { pair: FlavorResource { flavor, resource }, needed, available, maximum } =
            *short;
        let state = if available < Quantity::ZERO {
            format!("the queue has {} in use of {maximum}", maximum - available)
        } else {
            format!("{available} of {maximum} are free")
        };
        format!(
            "Queue {queue} is {} {resource} short in flavor {flavor}: {} needs {needed}, and {state}.",
            needed - available,
            self.subject
        )
    }

    fn quota_away(
        self,
        queue: &str,
        QuotaAway { shortfall, draining, unavailable, boundary, budget }: QuotaAway<'_>,
    ) -> String {
        let Shortfall { pair: FlavorResource { flavor, resource }, needed, maximum, .. } =
            shortfall;
        let away = [
            (
                draining,
                "are held by work from before a change of flavors or teams, and come back as that ends",
            ),
            (unavailable, "are on nodes that are cordoned or not ready"),
        ];
        let away = away
            .into_iter()
            .filter(|(amount, _)| amount.is_positive())
            .map(|(amount, why)| format!("Another {amount} {why}."));
        let job = self.subject;
        sentences([format!("{job} needs {needed} {resource}, and for now queue {queue} has {maximum} in flavor {flavor}.")].into_iter().chain(away).chain(boundary.map(notes::boundary)).chain(budget.map(notes::spent_budget)))
    }

    fn complaint(self, complaint: Complaint, queue: &str) -> String {
        let job = self.subject;
        match complaint {
            Complaint::NoLocalQueue | Complaint::LocalQueueStopped => {
                format!("The LocalQueue of {job} is missing or stopped.")
            }
            Complaint::NoClusterQueue => format!("{job} waits in {queue}, which does not exist."),
            Complaint::NamespaceNotSelected => format!(
                "{} takes no work from namespace {}.",
                capital(queue.to_owned()),
                job.namespace
            ),
            Complaint::InvalidRequest => {
                format!("Kueue refuses what {job} requests, whatever quota is free.")
            }
            Complaint::NotCovered => format!(
                "{job} needs a resource that {queue} has no quota for. There may be more than Kueue names."
            ),
            Complaint::AboveMaximum => format!("{job} needs more than {queue} can ever give."),
            Complaint::NoFlavor => format!("No flavor, or kind of node, of {queue} suits {job}."),
            Complaint::QuotaInUse => format!("{job} waits for quota in {queue}."),
            Complaint::OtherWorkNotReady => self.cause(&Cause::AdmissionBlocked(None)),
            Complaint::NoRoomInTopology => format!(
                "The quota for {job} is free, but Kueue finds no room for it on nodes. Whether it fits on empty ones could not be seen."
            ),
        }
    }

    fn preemptor(self, by: Preemptor<'_>) -> String {
        match by {
            Preemptor::Seen { title, priority, own_priority: Some(own) } => {
                format!("{} (priority {priority}, against its own {own})", self.object(title))
            }
            Preemptor::Seen { title, priority, own_priority: None } => {
                format!("{} (priority {priority})", self.object(title))
            }
            Preemptor::Unseen { queue: Some(queue) } => {
                format!("work in queue {queue} that is gone or could not be seen")
            }
            Preemptor::Unseen { queue: None } => {
                "work that is gone or could not be seen".to_owned()
            }
        }
    }
}

fn queue_name(queue: Option<&str>) -> String {
    queue.map_or("its queue".to_owned(), |queue| format!("queue {queue}"))
}

fn kueue_fault(fault: KueueFault) -> &'static str {
    match fault {
        KueueFault::NotInstalled => "is not installed: the cluster does not serve kueue.x-k8s.io",
        KueueFault::NoResource => "does not run: kueue-operator has no Kueue resource",
        KueueFault::Degraded => "runs, but is degraded",
        KueueFault::RolloutStuck => "runs, but its latest rollout is stuck",
        KueueFault::Unavailable => "is not available, and starts nothing until it is back",
        KueueFault::ScaledToZero => "is scaled to zero, and starts nothing",
    }
}

fn invalid_amount(problem: InvalidAmount) -> &'static str {
    match problem {
        InvalidAmount::Negative => "An amount cannot be negative",
        InvalidAmount::Fractional => "Devices come in whole numbers",
        InvalidAmount::WithoutLimit => "A request for devices needs a limit of the same amount",
        InvalidAmount::UnlikeLimit => "The request and the limit for devices must be equal",
    }
}

fn differs(difference: &Difference<'_>) -> String {
    let amounts =
        |all: &Amounts| match list(&Few::of(all, 8), |(name, amount)| format!("{amount} {name}")) {
            text if text.is_empty() => "nothing".to_owned(),
            text => text,
        };
    match difference {
        Difference::Requests(asked, given) => format!(
            "The notebook asks for {}, the StatefulSet for {}.",
            amounts(asked),
            amounts(given)
        ),
        Difference::PriorityClass(asked, given) => format!(
            "Its priority class is still {}, not {}.",
            given.unwrap_or("unset"),
            asked.unwrap_or("unset")
        ),
        Difference::Field(field) => format!("They differ in their {field}."),
    }
}

fn why_preempted(purpose: Option<Purpose>) -> &'static str {
    match purpose {
        Some(Purpose::Priority) => ", which has a higher priority",
        Some(Purpose::Reclaim) => ", to give back quota that its queue had borrowed",
        Some(Purpose::Borrowing) => ", which borrows from the same queues",
        Some(Purpose::FairSharing) => ", to share idle quota fairly between queues",
        None => "",
    }
}

fn why_evicted(reason: &str) -> &'static str {
    match reason {
        "PodsReadyTimeout" => {
            "Its pods were not all ready in time. Kueue does not look at nodes or images, so it may happen again."
        }
        "RequeuingLimitExceeded" => "Its pods failed too often to get ready in time.",
        "MaximumExecutionTimeExceeded" => "It ran for longer than it may.",
        "AdmissionCheck" => "An admission check asked for a retry.",
        "ClusterQueueStopped" => "Its ClusterQueue was stopped.",
        "LocalQueueStopped" => "Its LocalQueue was stopped.",
        "NodeFailures" => "A node that it ran on failed.",
        _ => "Kueue took its quota back.",
    }
}
