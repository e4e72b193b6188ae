//! The costly reads, which are made only when a rule has asked for them.

use std::{collections::BTreeSet, mem::discriminant};

use serde::Deserialize;

use super::{
    LOCAL_QUEUE, NAMESPACE, WORKLOAD, job_kinds,
    reader::{Kind, List, Reader},
};
use crate::{
    client::discovery::Served,
    explain::{
        Snapshot,
        events::{
            FAILED_CREATE, FAILED_CREATE_POD, FAILED_SCHEDULING, REASONS, TRIGGERED_SCALE_UP,
        },
        snapshot::NODE_GROUPS,
        wanted::Want,
    },
    k8s::meta::Named,
};

const VISIBILITY_GROUP: &str = "visibility.kueue.x-k8s.io";
const POSITIONS_PER_PAGE: usize = 1000;
/// Past this many namespaces, one list of all of them is the cheaper.
const MAX_SEPARATE_NAMESPACES: usize = 16;

const POD: Kind = ("", "Pod");
const NODE: Kind = ("", "Node");
/// What a namespace's pods have to get past.
pub const LIMITS: [Kind; 2] = [("", "LimitRange"), ("", "ResourceQuota")];
pub const POD_NEEDS: [Kind; 3] = [
    ("", "ServiceAccount"),
    ("", "PersistentVolumeClaim"),
    ("resource.k8s.io", "ResourceClaimTemplate"),
];

/// Events are many and have no index, so all namespaces are searched for few reasons.
pub fn events(namespace: Option<&str>) -> Vec<List<'_>> {
    let everywhere = [FAILED_CREATE, FAILED_CREATE_POD, FAILED_SCHEDULING, TRIGGERED_SCALE_UP];
    let reasons = if namespace.is_some() { &REASONS[..] } else { &everywhere };
    reasons
        .iter()
        .map(|reason| List::of(("", "Event"), namespace).picking(format!("reason={reason}")))
        .collect()
}

/// Asks again and again what the rules want, and reads it, until they want nothing new.
pub async fn satisfy(
    reader: &mut Reader<'_>,
    namespaces: &[&str],
    ask: impl Fn(&Snapshot) -> BTreeSet<Want>,
) {
    let mut done = BTreeSet::new();
    loop {
        let mut wants = ask(&reader.snapshot);
        wants.retain(|want| match want {
            Want::Positions { namespace, .. } if !namespaces.contains(&namespace.as_str()) => false,
            _ => done.insert(want.clone()),
        });
        if !read(reader, &wants).await {
            return;
        }
    }
}

/// Whether the rules have more to go by now.
pub async fn read(reader: &mut Reader<'_>, wants: &BTreeSet<Want>) -> bool {
    let has_classes = reader.snapshot.device_classes.all().next().is_some();
    let is_wide = |like: &Want| {
        wants.iter().filter(|it| discriminant(*it) == discriminant(like)).count()
            > MAX_SEPARATE_NAMESPACES
    };
    let mut lists = Vec::new();
    let everywhere = |kind| List::of(kind, None);
    for want in wants {
        match want {
            Want::AllWorkloads => {
                lists.extend([WORKLOAD, LOCAL_QUEUE].map(everywhere));
                lists.extend(
                    LIMITS.map(everywhere).into_iter().chain(events(None)).map(List::optional),
                );
            }
            Want::AllNamespaces => lists.push(everywhere(NAMESPACE).optional()),
            Want::Nodes => {
                lists.extend([everywhere(NODE), everywhere(("apps", "DaemonSet")).optional()])
            }
            Want::ResourceSlices if has_classes => {
                lists.push(everywhere(("resource.k8s.io", "ResourceSlice")))
            }
            Want::ResourceSlices => {}
            Want::Volumes => lists.push(everywhere(("", "PersistentVolume")).optional()),
            Want::NodeGroups => {
                let kinds = NODE_GROUPS.map(|source| (source.kind().group(), source.kind().kind));
                reader.directory.open(|group| kinds.iter().any(|kind| kind.0 == group)).await;
                lists.extend(kinds.map(everywhere));
            }
            Want::AllServers => lists.extend(
                ["Deployment", "StatefulSet"].map(|kind| everywhere(("apps", kind)).optional()),
            ),
            Want::AllPods => {
                lists.push(
                    everywhere(POD)
                        .picking("status.phase!=Succeeded,status.phase!=Failed".to_owned()),
                );
                lists.extend(has_classes.then(|| everywhere(("resource.k8s.io", "ResourceClaim"))));
            }
            Want::Namespace(name) => {
                let scope = Some(name.as_str()).filter(|_| !is_wide(want));
                let kinds = job_kinds().chain(POD_NEEDS).map(|kind| List::of(kind, scope));
                lists.extend(kinds.chain(events(scope)).map(List::optional));
            }
            Want::PodNeeds(name) => {
                let scope = Some(name.as_str()).filter(|_| !is_wide(want));
                lists.extend(POD_NEEDS.map(|kind| List::of(kind, scope).optional()));
            }
            Want::Positions { namespace, queue } => positions(reader, namespace, queue).await,
        }
    }
    reader.list_each(lists).await
}

#[derive(Deserialize)]
struct Summary {
    items: Option<Vec<Pending>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Pending {
    metadata: Named,
    position_in_cluster_queue: usize,
}

/// Where Kueue does not answer, places are counted from the Workloads that can be seen.
async fn positions(reader: &mut Reader<'_>, namespace: &str, queue: &str) {
    reader.directory.open(|group| group == VISIBILITY_GROUP).await;
    let is_it = |it: &&Served| it.group() == VISIBILITY_GROUP && it.resource.name == "localqueues";
    let Some(queues) =
        reader.directory.kinds().find(is_it).map(|it| it.collection(Some(namespace)))
    else {
        return;
    };
    for offset in (0..).step_by(POSITIONS_PER_PAGE) {
        let path = format!("pendingworkloads?limit={POSITIONS_PER_PAGE}&offset={offset}");
        let page = match queues.get_below::<Summary>(reader.client, queue, &path).await {
            Ok(page) => page.and_then(|it| it.items).unwrap_or_default(),
            Err(error) => {
                reader.note_failure("PendingWorkloads", &error);
                break;
            }
        };
        let known = reader.snapshot.positions.entry(namespace.to_owned()).or_default();
        let (before, is_last) = (known.len(), page.len() < POSITIONS_PER_PAGE);
        known.extend(page.into_iter().map(|it| (it.metadata.name, it.position_in_cluster_queue)));
        if is_last || known.len() == before {
            break;
        }
    }
}
