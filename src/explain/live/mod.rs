//! Filling a snapshot from an API server, with gets and lists alone, and whatever rights we have.

mod reader;

use std::collections::BTreeSet;

use kube::Client;
use reader::{ONLY_BY_NAME, Reader};

use super::{Snapshot, Target, rules::profile_of, snapshot::Lookup};
use crate::{
    api::names::{SINGLETON_NAME, STACK_NAME},
    client::{
        discovery::{Directory, Served},
        requests::CallError,
    },
    k8s::{meta::Meta, names::group_of},
    kueue::{framework::Framework, names::QUEUE_GROUP, workload::Stage},
};

type Kind<'a> = (&'a str, &'a str);

const NAMESPACE: Kind = ("", "Namespace");
const KUEUE: Kind = ("kueue.openshift.io", "Kueue");
const STACK: Kind = ("queue-steward.io", "DataScienceStack");
const PROFILE: Kind = ("infrastructure.opendatahub.io", "HardwareProfile");
const WORKLOAD: Kind = (QUEUE_GROUP, "Workload");
const LOCAL_QUEUE: Kind = (QUEUE_GROUP, "LocalQueue");
const CLUSTER_QUEUE: Kind = (QUEUE_GROUP, "ClusterQueue");
const FLAVOR: Kind = (QUEUE_GROUP, "ResourceFlavor");

/// Beside the frameworks' kinds.
const LISTED: [Kind; 14] = [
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
    ("resource.k8s.io", "ResourceClaimTemplate"),
    ("", "LimitRange"),
    ("apps", "ReplicaSet"),
    ("kubeflow.org", "Notebook"),
];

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

/// Reads what is needed to explain `target`, or everything in `namespace`, or in all of them.
pub async fn read(
    client: &Client,
    namespace: Option<&str>,
    target: Option<&Target>,
) -> Result<Snapshot, Error> {
    let frameworks =
        Framework::ALL.iter().map(|framework| (framework.row().group, framework.row().kind));
    let mut listed: Vec<Kind> = LISTED.into_iter().chain(frameworks).collect();
    let mut directory = Directory::new(client).await?;
    directory
        .open(|group| listed.iter().chain(&[KUEUE, STACK, PROFILE]).any(|kind| kind.0 == group))
        .await;
    let subject = match target {
        Some(target) => Some(resolve(&mut directory, target, &listed).await?),
        None => None,
    };
    let mut reader = Reader::new(client, directory);
    if let Some(served) = &subject {
        let kind = (served.group(), served.kind());
        if !served.is_namespaced()
            || (kind != WORKLOAD && reader.snapshot.table(kind.0, kind.1).is_some())
        {
            return Err(Error::NotAWorkload(kind.1.to_owned()));
        }
    }
    reader.snapshot.no_queue_api =
        matches!(reader.directory.find(QUEUE_GROUP, "Workload"), Ok(None));
    match namespace {
        Some(name) => {
            reader.get(NAMESPACE, "", name).await;
            if reader.snapshot.namespaces.named(name).is_absent() {
                return Err(Error::NoNamespace(name.to_owned()));
            }
        }
        None => listed.push(NAMESPACE),
    }
    reader.get(KUEUE, "", SINGLETON_NAME).await;
    reader.read_installation(KUEUE).await;
    reader.get(STACK, "", STACK_NAME).await;
    reader.list(&listed, namespace).await;
    if let (Some(served), Some(target)) = (&subject, target) {
        read_target(&mut reader, served, target, namespace).await?;
    } else if let Some(why) =
        reader.snapshot.sight.unread.get("Workload").filter(|_| namespace.is_none())
    {
        let what = "Workloads in all namespaces (choose one with -n)".to_owned();
        return Err(Error::Read { what, why: why.clone() });
    }
    read_owners(&mut reader, namespace).await;
    read_by_name(&mut reader).await;
    // Quota is shared between namespaces, and so is the line for it.
    if namespace.is_some() && reader.snapshot.workloads.all().any(|it| it.stage() == Stage::Pending)
    {
        reader.list_elsewhere(&[WORKLOAD, LOCAL_QUEUE]).await;
    }
    Ok(reader.snapshot)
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
        snapshot.objects.iter().map(|it| it.id()).chain(snapshot.workloads.all().map(|it| it.id()));
    match itself.any(|id| target.matches(id)) || owners.any(|id| target.matches(id)) {
        true => Ok(()),
        false => Err(Error::Read { what: target.to_string(), why: why.clone() }),
    }
}

fn all_metadata(snapshot: &Snapshot) -> impl Iterator<Item = &Meta> {
    let objects = snapshot.objects.iter().map(|object| &object.metadata);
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
    let notebooks = reader.snapshot.objects.iter().filter(|object| object.id().is_notebook());
    let profiles =
        notebooks.filter_map(profile_of).map(|(scope, name)| (scope.to_owned(), name.to_owned()));
    for (namespace, name) in profiles.collect::<BTreeSet<_>>() {
        reader.get(PROFILE, &namespace, &name).await;
    }
}
