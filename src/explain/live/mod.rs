//! Filling a snapshot from an API server, with gets and lists alone, and whatever rights we have.

mod reader;
mod wants;
pub mod watched;

use std::{collections::BTreeSet, time::SystemTime};

use kube::{Client, core::Selector};
use reader::{FORBIDDEN, Kind, List, ONLY_BY_NAME, Reader};

use super::{
    Explainer, Snapshot, Target,
    check::{self, manifest::Manifests},
    diagnose::notebook::profile_of,
    progress::Progress,
    usage::Usage,
    wanted::Want,
};
use crate::{
    api::names::{SINGLETON_NAME, STACK_NAME},
    client::{
        discovery::{Directory, Served},
        files,
        requests::CallError,
    },
    k8s::{meta::Meta, names::group_of},
    kueue::{framework::Framework, names::QUEUE_GROUP},
    store::Lookup,
};

const NAMESPACE: Kind = ("", "Namespace");
const KUEUE: Kind = ("kueue.openshift.io", "Kueue");
const STACK: Kind = ("queue-steward.io", "DataScienceStack");
const PROFILE: Kind = ("infrastructure.opendatahub.io", "HardwareProfile");
const WORKLOAD: Kind = (QUEUE_GROUP, "Workload");
const LOCAL_QUEUE: Kind = (QUEUE_GROUP, "LocalQueue");
const CLUSTER_QUEUE: Kind = (QUEUE_GROUP, "ClusterQueue");
const FLAVOR: Kind = (QUEUE_GROUP, "ResourceFlavor");

/// What decides any Workload's fate, beside nodes and other Workloads.
const QUEUEING: [Kind; 10] = [
    WORKLOAD,
    LOCAL_QUEUE,
    CLUSTER_QUEUE,
    FLAVOR,
    (QUEUE_GROUP, "Cohort"),
    (QUEUE_GROUP, "AdmissionCheck"),
    (QUEUE_GROUP, "WorkloadPriorityClass"),
    ("scheduling.k8s.io", "PriorityClass"),
    ("node.k8s.io", "RuntimeClass"),
    ("resource.k8s.io", "DeviceClass"),
];

/// The kinds that run pods, and pods.
fn job_kinds<'k>() -> impl Iterator<Item = Kind<'k>> {
    let frameworks = Framework::ALL.iter().map(|it| (it.row().group, it.row().kind));
    frameworks.chain([("apps", "ReplicaSet"), ("kubeflow.org", "Notebook")])
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Discover(#[from] CallError),
    #[error("the cluster has no kind of object called {0}")]
    UnknownKind(String),
    #[error("a {0} runs no pods; name a job, a notebook, a pod or a Workload")]
    NotAWorkload(String),
    #[error("namespace {0} does not exist")]
    NoNamespace(String),
    #[error("cannot read {what}: {why}")]
    Read { what: String, why: String },
}

impl Error {
    pub(crate) fn is_forbidden(&self) -> bool {
        matches!(self, Self::Read { why, .. } if why == FORBIDDEN)
    }
}

/// Whether the reader was refused something, which the explainer may know.
pub fn lacks_rights(read: &Result<Snapshot, Error>) -> bool {
    read.as_ref().map_or_else(Error::is_forbidden, Snapshot::lacks_rights)
}

/// Reads what is needed to explain `target`, or everything in `namespace`, or in all of them.
pub(crate) async fn read_to_explain(
    client: &Client,
    namespace: Option<&str>,
    target: Option<&Target>,
    progress: &Progress,
) -> Result<Snapshot, Error> {
    let mut reader = open(client, progress).await?;
    let usual: Vec<_> = QUEUEING.into_iter().chain(job_kinds()).collect();
    let subject = match target {
        Some(target) => Some(resolve(&mut reader.directory, target, &usual).await?),
        None => None,
    };
    if let Some(served) = subject
        .as_ref()
        .filter(|it| !it.is_namespaced() || reader.snapshot.is_context(it.group(), it.kind()))
    {
        return Err(Error::NotAWorkload(served.kind().to_owned()));
    }
    read_queueing(&mut reader, namespace, target.is_none()).await?;
    read_jobs(&mut reader, namespace).await;
    if let (Some(served), Some(target)) = (&subject, target) {
        read_target(&mut reader, served, target, namespace).await?;
    }
    read_owners(&mut reader, namespace).await;
    read_by_name(&mut reader).await;
    let ask = |explainer: &Explainer<'_>| match target {
        Some(target) => drop(explainer.explain(target, namespace)),
        None => drop(explainer.survey(namespace, &Selector::default())),
    };
    Ok(read_the_rest(reader, namespace, ask).await)
}

pub(crate) async fn read_usage(
    client: &Client,
    namespace: Option<&str>,
    progress: &Progress,
) -> Result<Snapshot, Error> {
    let mut reader = open(client, progress).await?;
    if reader.snapshot.no_queue_api {
        return Err(Error::Read {
            what: "queues".to_owned(),
            why: "the cluster does not serve kueue.x-k8s.io".to_owned(),
        });
    }
    read_queueing(&mut reader, namespace, true).await?;
    read_jobs(&mut reader, namespace).await;
    read_owners(&mut reader, namespace).await;
    read_by_name(&mut reader).await;
    let ask = |explainer: &Explainer<'_>| drop(Usage::of(explainer, namespace, SystemTime::now()));
    Ok(read_the_rest(reader, namespace, ask).await)
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum CheckError {
    #[error(transparent)]
    Cluster(#[from] Error),
    #[error(transparent)]
    Manifest(#[from] files::Error),
}

/// The result has the manifests' other objects laid over it.
pub(crate) async fn read_to_check(
    client: &Client,
    manifests: &Manifests,
    progress: &Progress,
) -> Result<Snapshot, CheckError> {
    let (mut reader, namespaces) =
        (open(client, progress).await?, Vec::from_iter(manifests.namespaces()));
    for &namespace in &namespaces {
        match read_queueing(&mut reader, Some(namespace), false).await {
            Err(Error::NoNamespace(_)) if manifests.creates_namespace(namespace) => {
                read_queues(&mut reader, Some(namespace)).await
            }
            read => read?,
        }
    }
    read_by_name(&mut reader).await;
    for candidate in manifests.candidates(&reader.snapshot)? {
        if let Some((namespace, name)) = profile_of(&candidate.object) {
            reader.get(PROFILE, namespace, name).await;
        }
    }
    manifests.lay_over(&mut reader.snapshot)?;
    let ask = |snapshot: &Snapshot| {
        // How they are steered depends on what has been read. An error has been returned above.
        let candidates = manifests.candidates(snapshot).unwrap_or_default();
        let explainer = Explainer::new(snapshot);
        check::judge(&explainer, &candidates);
        explainer.take_wanted()
    };
    wants::satisfy(&mut reader, &[], ask).await;
    // A wider list has put the cluster's objects back in their place.
    manifests.lay_over(&mut reader.snapshot)?;
    Ok(reader.snapshot)
}

async fn open<'c>(client: &'c Client, progress: &'c Progress) -> Result<Reader<'c>, Error> {
    let mut directory = Directory::new(client).await?;
    let kinds = || QUEUEING.into_iter().chain(job_kinds()).chain([KUEUE, STACK, PROFILE]);
    directory.open(|group| kinds().any(|kind| kind.0 == group)).await;
    let mut reader = Reader::new(client, directory, progress);
    reader.snapshot.no_queue_api =
        matches!(reader.directory.find(QUEUE_GROUP, "Workload"), Ok(None));
    reader.get(KUEUE, "", SINGLETON_NAME).await;
    reader.read_installation(KUEUE).await;
    reader.get(STACK, "", STACK_NAME).await;
    Ok(reader)
}

/// `needs_workloads` makes it an error that all namespaces' Workloads cannot be read.
async fn read_queueing(
    reader: &mut Reader<'_>,
    namespace: Option<&str>,
    needs_workloads: bool,
) -> Result<(), Error> {
    match namespace {
        Some(name) => {
            reader.get(NAMESPACE, "", name).await;
            if reader.snapshot.namespaces.named(name).is_absent() {
                return Err(Error::NoNamespace(name.to_owned()));
            }
        }
        None => reader.list(&[NAMESPACE], None).await,
    }
    read_queues(reader, namespace).await;
    match reader
        .snapshot
        .sight
        .unread
        .get("Workload")
        .filter(|_| needs_workloads && namespace.is_none())
    {
        Some(why) => Err(Error::Read {
            what: "Workloads in all namespaces (choose one with -n)".to_owned(),
            why: why.clone(),
        }),
        None => Ok(()),
    }
}

async fn read_queues(reader: &mut Reader<'_>, namespace: Option<&str>) {
    let kinds = QUEUEING.into_iter().chain(wants::LIMITS).chain(wants::POD_NEEDS);
    let topologies = List::of((QUEUE_GROUP, "Topology"), None).optional();
    reader
        .list_each(kinds.map(|kind| List::of(kind, namespace)).chain([topologies]).collect())
        .await;
}

async fn read_jobs(reader: &mut Reader<'_>, namespace: Option<&str>) {
    let jobs = job_kinds().map(|kind| List::of(kind, namespace));
    reader.list_each(jobs.chain(wants::events(namespace)).collect()).await;
}

/// With every namespace read, only the hardware is left, and it takes no rule to know that.
async fn read_the_rest(
    mut reader: Reader<'_>,
    namespace: Option<&str>,
    ask: impl Fn(&Explainer<'_>),
) -> Snapshot {
    let wanted = |snapshot: &Snapshot| {
        let explainer = Explainer::new(snapshot);
        ask(&explainer);
        explainer.take_wanted()
    };
    match namespace {
        Some(name) => wants::satisfy(&mut reader, &[name], wanted).await,
        None => {
            let has_volumes =
                reader.snapshot.volume_claims.all().any(|claim| claim.volume().is_some());
            let hardware = [Want::Nodes, Want::NodeGroups, Want::ResourceSlices, Want::AllPods];
            let rest = hardware.into_iter().chain(has_volumes.then_some(Want::Volumes));
            wants::read(&mut reader, &rest.collect()).await;
        }
    }
    reader.snapshot
}

async fn resolve(
    directory: &mut Directory,
    target: &Target,
    usual: &[Kind<'_>],
) -> Result<Served, Error> {
    // The usual kinds win a tie.
    let search = |directory: &Directory| {
        let meant = directory.kinds().filter(|served| {
            let mut names =
                served.resource.short_names.iter().flatten().chain([&served.resource.name]);
            target.allows_group(served.group())
                && (names.any(|name| *name == target.word) || target.means_kind(served.kind()))
        });
        meant.min_by_key(|served| !usual.contains(&(served.group(), served.kind()))).cloned()
    };
    if let Some(served) = search(directory) {
        return Ok(served);
    }
    directory.open(|group| target.allows_group(group)).await;
    let typed = target.to_string();
    let kind = typed.split_once('/').map_or("", |(kind, _)| kind);
    search(directory).ok_or_else(|| Error::UnknownKind(kind.to_owned()))
}

async fn read_target(
    reader: &mut Reader<'_>,
    served: &Served,
    target: &Target,
    namespace: Option<&str>,
) -> Result<(), Error> {
    let kind = (served.group(), served.kind());
    match namespace {
        Some(namespace) if !reader.has_listed(kind) => {
            reader.get(kind, namespace, &target.name).await
        }
        _ => reader.list(&[kind], namespace).await,
    }
    let snapshot = &reader.snapshot;
    let Some(why) = snapshot.sight.unread.get(kind.1).filter(|why| *why != ONLY_BY_NAME) else {
        return Ok(());
    };
    // What it owns may still be readable, and tell enough.
    let mut owners = all_metadata(snapshot).filter_map(|it| Some(it.owner()?.id(&it.namespace)));
    let mut itself =
        snapshot.objects().map(|it| it.id()).chain(snapshot.workloads.all().map(|it| it.id()));
    if itself.any(|id| target.matches(id)) || owners.any(|id| target.matches(id)) {
        Ok(())
    } else {
        Err(Error::Read { what: target.to_string(), why: why.clone() })
    }
}

fn all_metadata(snapshot: &Snapshot) -> impl Iterator<Item = &Meta> {
    let objects = snapshot.objects().map(|object| &object.metadata);
    objects.chain(snapshot.workloads.all().map(|workload| &workload.metadata))
}

/// Lists each kind that owns something we have, until no new one turns up.
async fn read_owners(reader: &mut Reader<'_>, namespace: Option<&str>) {
    loop {
        let owned = all_metadata(&reader.snapshot);
        let kinds = owned
            .filter_map(|it| it.owner())
            .map(|it| (group_of(&it.api_version), it.kind.as_str()));
        // Nodes own mirror pods, and operators' Secrets own odd things. Neither leads to a queue.
        let kinds = kinds.filter(|&kind| {
            !reader.has_tried(kind) && ![("", "Node"), ("", "Secret")].contains(&kind)
        });
        let kinds: BTreeSet<_> =
            kinds.map(|(group, kind)| (group.to_owned(), kind.to_owned())).collect();
        if kinds.is_empty() {
            return;
        }
        let kinds: Vec<Kind> =
            kinds.iter().map(|(group, kind)| (group.as_str(), kind.as_str())).collect();
        reader.directory.open(|group| kinds.iter().any(|kind| kind.0 == group)).await;
        reader.list(&kinds, namespace).await;
    }
}

/// What cannot be listed can often be had by name: a user may be allowed their own ClusterQueue.
async fn read_by_name(reader: &mut Reader<'_>) {
    let snapshot = &reader.snapshot;
    let queues = snapshot.local_queues.all().map(|local| &local.spec.cluster_queue);
    let queues =
        queues.filter(|name| matches!(snapshot.cluster_queues.named(name), Lookup::Unknown));
    for name in queues.cloned().collect::<BTreeSet<_>>() {
        reader.get(CLUSTER_QUEUE, "", &name).await;
    }
    let snapshot = &reader.snapshot;
    let flavors = snapshot.cluster_queues.all().flat_map(|queue| queue.flavors());
    let flavors = flavors.filter(|name| matches!(snapshot.flavors.named(name), Lookup::Unknown));
    for name in flavors.map(str::to_owned).collect::<BTreeSet<_>>() {
        reader.get(FLAVOR, "", &name).await;
    }
    let notebooks = reader.snapshot.objects().filter(|object| object.id().is_notebook());
    let profiles =
        notebooks.filter_map(profile_of).map(|(scope, name)| (scope.to_owned(), name.to_owned()));
    for (namespace, name) in profiles.collect::<BTreeSet<_>>() {
        reader.get(PROFILE, &namespace, &name).await;
    }
}
