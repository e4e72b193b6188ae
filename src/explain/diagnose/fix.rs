//! What to do about a finding.

use serde_json::{Value, json};

use crate::{
    api::names::{SINGLETON_NAME, STACK_NAME},
    explain::{few::Few, scheduler::nodes::NodeName},
    k8s::{meta::Id, taint::Taint},
    kueue::names::QUEUE_GROUP,
};

pub const KUEUE: Id<'static> =
    Id { namespace: "", group: "kueue.openshift.io", kind: "Kueue", name: SINGLETON_NAME };
pub const STACK: Id<'static> =
    Id { namespace: "", group: "queue-steward.io", kind: "DataScienceStack", name: STACK_NAME };

#[derive(Clone, Debug)]
pub struct Fix<'a> {
    pub advice: Advice<'a>,
    /// None where no command can make the change.
    pub steps: Vec<Step<'a>>,
}

#[derive(Clone, Debug)]
pub enum Advice<'a> {
    // For whoever made the job.
    Start,
    Resubmit(Change<'a>),
    PutInQueue(&'a str),
    StopThenPutInQueue(&'a str),
    FindQueue,
    FindQueueOfTeam(&'a str),
    UseOtherNamespace,
    UsePriorityClass(&'a str),
    ChooseFromList,
    CreateOrChooseFromList,
    RecreateTemplate,
    Tolerate {
        flavor: &'a str,
    },
    ChooseProfileAgain,
    RecreateStatefulSet,
    RecreatePod,
    RemoveOldReplicaSet,
    AllowConcurrentRuns,
    AllowUnavailable,
    CompletePodGroup,
    ReplaceWorkload {
        deletes_pods: bool,
    },
    SubmitAgain,
    PlaceAgain,
    Look,
    SeeUsage,
    /// For the owner of other work.
    StopOtherWork,
    Administrator(Task<'a>),
    /// The job can be made smaller, or else an administrator has this to do.
    SmallerOr(Task<'a>),
}

/// To a manifest.
#[derive(Clone, Debug)]
pub enum Change<'a> {
    With(&'a str),
    WithLabelValue { key: String, value: &'a str },
    WithToleration(&'a Taint),
    WithLevel(Few<&'a str>),
    WithOtherPlacement,
    WithClaimTemplate,
    WithValidAmounts,
    WithValidPods,
    WithMoreMemory,
    WithEvenSlices,
    WithoutThatRequest,
    Smaller,
}

#[derive(Clone, Copy, Debug)]
pub enum Task<'a> {
    Look,
    SetUpKueue,
    RestartKueue,
    ReconfigureKueue,
    OptInNamespace,
    EnableFramework,
    MapDeviceClass,
    Create,
    CreateDefaultQueues,
    RecreateLocalQueue,
    EditQueue,
    Resume,
    BreakLoop,
    LabelNamespace,
    LabelNodes,
    AddNodes,
    AddQuota,
    SetMinimumQuota,
    RaiseResourceQuota,
    RaiseBorrowingLimit,
    RaiseTeamLimit,
    RaiseDepartmentLimit,
    Lend { team: &'a str },
    LendOutside { department: &'a str },
    EditSharing,
    Reclaim,
}

/// One command.
#[derive(Clone, Debug)]
pub enum Step<'a> {
    Describe(Id<'a>),
    Show(Id<'a>),
    Edit(Id<'a>),
    Delete(Id<'a>),
    Label {
        object: Id<'a>,
        key: &'a str,
        value: &'a str,
    },
    /// No value removes it.
    Annotate {
        object: Id<'a>,
        key: &'a str,
        value: Option<&'a str>,
    },
    /// A JSON patch if it is an array, else a merge patch.
    Patch(Id<'a>, Value),
    ScaleToOne(Id<'a>),
    Restart(Id<'a>),
    Create(Value),
    /// An empty namespace is for a kind that has none, and no namespace for all of them.
    List {
        kind: &'a str,
        namespace: Option<&'a str>,
    },
    ListNodes {
        labels: Vec<String>,
    },
    DescribeNode(NodeName<'a>),
    Usage,
    PrintKueueConfig {
        has_stack: bool,
    },
}

impl<'a> Step<'a> {
    pub fn object(&self) -> Option<Id<'a>> {
        match *self {
            Self::Describe(object)
            | Self::Show(object)
            | Self::Edit(object)
            | Self::Delete(object)
            | Self::Label { object, .. }
            | Self::Annotate { object, .. }
            | Self::Patch(object, _)
            | Self::ScaleToOne(object)
            | Self::Restart(object) => Some(object),
            _ => None,
        }
    }

    /// Merges `settings` into the stack's `spec.components.kueue`.
    pub fn set_in_stack(settings: Value) -> Self {
        Self::Patch(STACK, json!({"spec": {"components": {"kueue": settings}}}))
    }

    pub fn list(kind: &'a str, namespace: &'a str) -> Self {
        Self::List { kind, namespace: Some(namespace) }
    }

    pub fn deactivate(workload: Id<'a>) -> Self {
        Self::Patch(workload, json!({"spec": {"active": false}}))
    }

    /// Has every controller look at the object again, and leaves it as it was.
    pub fn touch(object: Id<'a>) -> [Self; 2] {
        [Some("true"), None].map(|value| Self::Annotate {
            object,
            key: "queue-steward.io/touched",
            value,
        })
    }
}

/// One of Kueue's cluster-scoped objects.
pub fn queue_object<'a>(kind: &'a str, name: &'a str) -> Id<'a> {
    Id { namespace: "", group: QUEUE_GROUP, kind, name }
}

pub fn cluster_queue(name: &str) -> Id<'_> {
    queue_object("ClusterQueue", name)
}

pub fn local_queue<'a>(namespace: &'a str, name: &'a str) -> Id<'a> {
    Id { namespace, ..queue_object("LocalQueue", name) }
}

pub fn namespace_object(name: &str) -> Id<'_> {
    Id { namespace: "", group: "", kind: "Namespace", name }
}

/// One operation of a JSON patch.
pub fn add(path: &str, value: impl Into<Value>) -> Value {
    json!({"op": "add", "path": path, "value": value.into()})
}

/// One that keeps a patch made from an old reading from changing another entry of a list.
pub fn test_name(path: &str, name: &str) -> Value {
    json!({"op": "test", "path": format!("{path}/name"), "value": name})
}

/// The step that sets a field of one entry of a `list` of `sharing`.
pub fn set_in_sharing<'a>(
    list: &str,
    (place, name): (usize, &str),
    field: &str,
    value: Value,
) -> Step<'a> {
    let path = format!("/spec/components/kueue/sharing/{list}/{place}");
    Step::Patch(STACK, json!([test_name(&path, name), add(&format!("{path}/{field}"), value)]))
}
