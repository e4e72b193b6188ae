//! Each thing that can be found, with its numbers and objects. A `queue` is a ClusterQueue's name.

use std::{rc::Rc, time::SystemTime};

use crate::{
    api::{status::BudgetStatus, values::Percent},
    explain::{
        few::Few,
        forecast::{
            complaint::Complaint, doubt::Doubt, moving_quota::QuotaAway,
            pod_refusals::InvalidRequest, pod_state::PodProblem,
        },
        scheduler::{
            admit::Shortfall, flavors::Mismatch, lines::Place, nodes::NodeName,
            quota::FlavorResource,
        },
    },
    k8s::{
        meta::{Amounts, Id, Labels},
        pod::InvalidAmount,
        quantity::Quantity,
    },
    kueue::framework::Framework,
    quota::calendar::Boundary,
};

#[derive(Clone, Debug)]
pub enum Cause<'a> {
    // Nothing waits.
    Running {
        queue: Option<&'a str>,
        running: usize,
        pods: usize,
    },
    RunsRemotely {
        cluster: &'a str,
    },
    Ended {
        object: Id<'a>,
        has_failed: bool,
    },
    WorkloadFinished,
    NotebookStopped(Id<'a>),
    ScaledToZero(Id<'a>),
    Deactivated,
    OnHold,
    CronSuspended(Id<'a>),
    BetweenRuns {
        cron: Id<'a>,
        schedule: &'a str,
        last_run: Option<&'a str>,
    },
    RunsSkipped {
        cron: Id<'a>,
        replaces: bool,
    },

    // Kueue makes no Workload, or not the one that was meant.
    Kueue(KueueFault),
    NamespaceNotLabelled {
        has_old_label: bool,
    },
    NamespaceNotInSelector(String),
    NoFramework {
        kind: &'a str,
    },
    OtherVersion {
        kind: &'a str,
        own: &'a str,
        queued: &'a str,
    },
    FrameworkOff {
        kind: &'a str,
        off: Vec<Framework>,
        is_gated: bool,
    },
    QueueLabelMissing {
        object: Id<'a>,
        named_by: Option<(Id<'a>, &'a str)>,
    },
    PriorityClassMissing {
        class: Id<'a>,
        is_certain: bool,
    },
    PodGroupShort {
        group: &'a str,
        present: usize,
        size: usize,
    },
    PodGroupDisagrees {
        group: &'a str,
        sizes: [(Id<'a>, &'a str); 2],
    },
    ProfileMissing(Id<'a>),
    ProfileNotApplied {
        profile: &'a str,
        queue: &'a str,
        notebook: Id<'a>,
        label: Option<&'a str>,
    },
    StatefulSetInOldQueue {
        notebook: Id<'a>,
        wanted: Option<&'a str>,
        actual: &'a str,
        can_move: bool,
    },
    StatefulSetDiffers {
        notebook: Id<'a>,
        profile: Option<&'a str>,
        difference: Difference<'a>,
    },
    PodInOldQueue {
        owner: Id<'a>,
        pod: Id<'a>,
        old: &'a str,
        new: &'a str,
    },
    StalePriority {
        owner: Id<'a>,
        class: &'a str,
        priority: i64,
    },
    WorkloadsUnread,
    NoWorkload(Id<'a>),

    // Its queue admits nothing from it.
    LocalQueueMissing(Id<'a>),
    ClusterQueueMissing {
        local: &'a str,
        queue: &'a str,
    },
    QueueBeingDeleted {
        queue: &'a str,
    },
    QueueStopped {
        object: Id<'a>,
        drains: bool,
    },
    QueueInactive {
        queue: &'a str,
    },
    FlavorMissing {
        queue: &'a str,
        flavor: &'a str,
    },
    CheckUnusable {
        queue: &'a str,
        check: &'a str,
        is_missing: bool,
    },
    CohortLoop {
        queue: &'a str,
        cohorts: Few<&'a str>,
    },
    NamespaceNotSelected {
        queue: &'a str,
        namespace: &'a str,
        selector: Option<String>,
    },
    AdmissionGated {
        gates: &'a str,
    },

    // Kueue refuses what it asks for.
    InvalidAmount {
        container: &'a str,
        resource: &'a str,
        amount: Quantity,
        problem: InvalidAmount,
    },
    InvalidRequest(InvalidRequest<'a>),
    NoSuchTopology {
        queue: &'a str,
        levels: Few<&'a str>,
    },
    DirectClaim(&'a str),
    TemplateMissing(&'a str),
    TemplateUncountable {
        template: &'a str,
        feature: Option<&'static str>,
    },
    CounterRequested {
        resource: String,
        class: &'a str,
    },
    ClassUnmapped {
        class: &'a str,
        is_certain: bool,
    },
    MappingNotLoaded {
        class: &'a str,
        mapping: &'a str,
    },
    NotCovered {
        queue: &'a str,
        resources: Vec<String>,
    },
    NoFlavor {
        queue: &'a str,
        resources: Few<&'a str>,
    },
    ExceedsQuota {
        queue: &'a str,
        shortfalls: Few<Shortfall<'a>>,
        may_borrow: bool,
    },

    // It waits for other work.
    QuotaShort {
        queue: &'a str,
        shortfalls: Few<Shortfall<'a>>,
    },
    QuotaFree {
        queue: &'a str,
    },
    QuotaAway {
        queue: &'a str,
        away: QuotaAway<'a>,
    },
    BorrowsUnread {
        queue: &'a str,
    },
    AdmissionBlocked(Option<Id<'a>>),
    RoomKept {
        keeper: Id<'a>,
        its_queue: Option<&'a str>,
    },
    HeldByStuckWork {
        work: Few<Id<'a>>,
        why: Box<PodProblem<'a>>,
    },
    StalledRollout(Id<'a>),
    /// Only Kueue's message tells. `queue` is nothing if even its LocalQueue could not be read.
    Complaint {
        complaint: Complaint,
        queue: Option<&'a str>,
    },
    Unaccounted {
        queue: Option<&'a str>,
        state: QueueSight,
    },

    // It has or had quota.
    Check {
        check: &'a str,
        state: CheckState,
    },
    ReservedNotAdmitted,
    Preempted {
        pod: Option<Id<'a>>,
        by: Preemptor<'a>,
        purpose: Option<Purpose>,
    },
    PreemptedByScheduler(Id<'a>),
    PodStopped(Id<'a>),
    Evicted {
        reason: &'a str,
    },
    /// With its limit in seconds.
    OutOfTime {
        limit: Option<u64>,
    },
    GivenUp {
        reason: &'a str,
    },
    Unschedulable {
        pods: Few<Id<'a>>,
    },
    Pods(PodProblem<'a>),
}

impl Cause<'_> {
    /// What tells it from another cause of its kind that lies with the same object.
    pub fn detail(&self) -> Option<&str> {
        use crate::explain::forecast::node_problems::Lack;
        match self {
            Self::NotCovered { resources, .. } => resources.first().map(String::as_str),
            Self::CounterRequested { resource, .. } => Some(resource),
            Self::ExceedsQuota { shortfalls, .. } => {
                shortfalls.first.first().map(|short| short.pair.resource)
            }
            Self::Evicted { reason } | Self::GivenUp { reason } => Some(reason),
            Self::NoFramework { kind }
            | Self::OtherVersion { kind, .. }
            | Self::FrameworkOff { kind, .. } => Some(kind),
            Self::Pods(PodProblem::NoNode(no_node)) => match &*no_node.lack {
                Lack::TooLarge { short, .. } => short.first().map(|short| short.resource.as_str()),
                Lack::Label { key, .. } => Some(key),
                Lack::Taint { taint, .. } => Some(&taint.key),
                Lack::TopologyTooSmall { topology, .. } => Some(topology),
                _ => None,
            },
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum KueueFault {
    NotInstalled,
    NoResource,
    Degraded,
    RolloutStuck,
    Unavailable,
    ScaledToZero,
}

/// Between a Notebook and its StatefulSet. The first of each pair is the Notebook's.
#[derive(Clone, Debug)]
pub enum Difference<'a> {
    Requests(Amounts, Amounts),
    PriorityClass(Option<&'a str>, Option<&'a str>),
    Field(&'static str),
}

#[derive(Clone, Copy, Debug)]
pub enum QueueSight {
    /// It has room, and Kueue has said nothing.
    NotTriedYet,
    InOrder,
    UnreadAndInactive,
    Unread,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CheckState {
    Pending,
    Retry,
    PendingAfterRetry,
    Rejected,
}

#[derive(Clone, Copy, Debug)]
pub enum Preemptor<'a> {
    Seen { title: Id<'a>, priority: i64, own_priority: Option<i64> },
    Unseen { queue: Option<&'a str> },
}

#[derive(Clone, Copy, Debug)]
pub enum Purpose {
    Priority,
    Reclaim,
    Borrowing,
    FairSharing,
}

/// More that is worth saying of a cause.
#[derive(Clone, Debug)]
pub enum Note<'a> {
    Doubt(Doubt<'a>),
    Says(Speaker<'a>, &'a str),
    Repeats(usize),
    DidYouMean(&'a str),
    /// As [`Self::DidYouMean`], of a value of this label on nodes.
    DidYouMeanValue {
        key: &'a str,
        value: &'a str,
    },
    BypassesQueues,
    HasWorkloadAnyway,
    LocalQueuesHere(Few<&'a str>),
    QueueIsInProfile(&'a str),
    QueueLabelIsFixed {
        has_ready_replicas: bool,
    },
    ForbidsConcurrency,
    LabelBelongsInJobTemplate,
    RolloutRemovesIt,
    NamespaceIsOfTeam(&'a str),
    NoSuchClass,
    MappingOnItsWay,
    /// Nothing where no LimitRange could be read.
    DefaultedBy {
        resource: String,
        range: Option<&'a str>,
    },
    ZeroCounts,
    NoNodeHas(String),
    NodesHaveInAll {
        resource: &'a str,
        amount: Quantity,
    },
    ClosedFlavors(Few<(&'a str, Mismatch<'a>, Option<&'a Labels>)>),
    BorrowingLimit {
        of: Id<'a>,
        quota: Quantity,
        limit: Quantity,
    },
    TeamLimit {
        team: &'a str,
        limit: Percent,
    },
    TeamKeeps {
        team: &'a str,
        amount: Quantity,
    },
    Department {
        name: &'a str,
        resource: &'a str,
        quota: Quantity,
        used: Quantity,
        limit: Option<(Percent, Quantity)>,
    },
    DepartmentLimit {
        department: &'a str,
        limit: Percent,
    },
    DepartmentKeeps {
        department: &'a str,
        amount: Quantity,
    },
    /// Its part of what others leave idle, from 0 to 1.
    FairShare(QueueName<'a>, f64),
    Guarantee(Boundary<'a>),
    BudgetSpent(&'a BudgetStatus),
    TimeLeft {
        until: SystemTime,
        seconds: u64,
    },
    HeldBy(Rc<Holders<'a>>),
    /// Where the queue could not be read: some of its holders, and the first whose time runs out.
    Neighbours {
        holders: Few<Id<'a>>,
        soonest: Option<(Id<'a>, SystemTime)>,
    },
    OwnQuota {
        queue: QueueName<'a>,
        share: Option<Percent>,
        resource: &'a str,
        quota: Quantity,
        used: Quantity,
    },
    MustBorrow,
    BorrowedBy(Few<(QueueName<'a>, Quantity)>, Reclaim),
    FreedBy(SystemTime),
    Priority {
        value: i64,
        class: Option<&'a str>,
        class_value: Option<i64>,
        place: Place,
    },
    DoesNotPreempt,
    StrictHead {
        head: Id<'a>,
        is_certain: bool,
    },
    HopelessHead(Id<'a>),
    Reservation(Doubt<'a>),
    UnavailableNodes(Few<NodeName<'a>>),
    AdmittedOnlyWithRoom,
    UntriedFlavor(&'a str),
    NotTriedYet {
        pending: usize,
    },
    LosesQuotaInTime,
    TimeoutUnread,
    HoldsQuotaIn(&'a str),
    FlavorSelects(&'a str, &'a Labels),
    CheckController(&'a str),
    NextTry(&'a str),
    QueuedAgain,
    PodIsGone,
    PodWasReplaced,
    At(&'a str),
    ContainerFailed {
        pod: Id<'a>,
        container: &'a str,
        exit_code: i64,
    },
    OutOfMemory {
        pod: Id<'a>,
        container: &'a str,
        limit: Option<Quantity>,
    },
}

#[derive(Clone, Copy, Debug)]
pub enum Speaker<'a> {
    Kueue,
    /// Of another Workload that asks for the same.
    KueueOf(Id<'a>),
    KueueOperator,
    Steward,
    Scheduler,
    Check,
    /// The controller of the user's own object.
    Controller,
}

#[derive(Clone, Copy, Debug)]
pub enum QueueName<'a> {
    Team(&'a str),
    Other(&'a str),
}

/// Who has one resource of one flavor, as one queue sees it.
#[derive(Debug)]
pub struct Holders<'a> {
    pub pair: FlavorResource<'a>,
    /// In the queue itself, the largest first: each with its amount and its priority.
    pub own: Few<(Id<'a>, Quantity, i64)>,
    pub lowest_priority: Option<i64>,
    pub unread: Quantity,
    pub other_queues: Few<(QueueName<'a>, Quantity)>,
}

/// Whether quota that a queue has lent comes back by preemption.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reclaim {
    Now,
    /// Preempting the borrowers would not make enough room.
    NotEnough,
    OnlyLowerPriority,
    Never,
}
