//! Who owns whom, and from that, which jobs, Workloads and pods a question is about.

use std::{
    collections::{HashMap, HashSet},
    time::SystemTime,
};

use super::snapshot::Snapshot;
use crate::{
    k8s::meta::{Id, Owner},
    kueue::{
        job::Object,
        workload::{Stage, Workload},
    },
};

/// No real chain of owners is this long. A loop is cut here too.
const MAX_DEPTH: usize = 16;

/// Kinds that hold their quota until somebody stops them.
const LONG_RUNNING: [&str; 7] = [
    "Deployment",
    "ReplicaSet",
    "StatefulSet",
    "Notebook",
    "LeaderWorkerSet",
    "RayService",
    "RayCluster",
];

pub struct Node<'a> {
    pub id: Id<'a>,
    /// `None` if it is known only from an owner reference.
    pub object: Option<&'a Object>,
    pub children: Vec<usize>,
    pub workloads: Vec<&'a Workload>,
    parent: Option<usize>,
    /// The length of the longest chain below it.
    height: usize,
}

#[derive(Default)]
pub struct Graph<'a> {
    pub nodes: Vec<Node<'a>>,
    by_id: HashMap<Id<'a>, usize>,
    /// Each Workload's first owner.
    owners: HashMap<Id<'a>, usize>,
    /// By its own UID and by its owner's.
    by_uid: HashMap<&'a str, &'a Workload>,
}

#[derive(Clone, Copy)]
pub enum Subject<'a> {
    Node(usize),
    Workload(&'a Workload),
}

/// What an Event needs of its object, beside the [`Id`].
pub struct Reference<'a> {
    pub uid: &'a str,
    /// Only of an object that is known from an owner reference alone.
    pub api_version: Option<&'a str>,
}

/// One thing that Kueue queues as a whole, or would: a Job, a Deployment, a lone Workload.
pub struct Unit<'a> {
    pub id: Id<'a>,
    pub job: Option<&'a Object>,
    /// The nearest owner of the job that is a Notebook or names a queue.
    pub maker: Option<&'a Object>,
    pub workloads: Vec<&'a Workload>,
    pub pods: Vec<&'a Object>,
    /// The job and what lies between it and its pods, such as ReplicaSets.
    pub controllers: Vec<&'a Object>,
}

impl<'a> Graph<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let mut graph = Self::default();
        for object in snapshot.objects() {
            let index = graph.intern(object.id());
            graph.nodes[index].object = Some(object);
        }
        for index in 0..graph.nodes.len() {
            let Node { id, object, .. } = graph.nodes[index];
            let owner = object.and_then(|object| object.metadata.owner());
            if let Some(parent) = owner.and_then(|owner| graph.resolve(owner, id.namespace)) {
                graph.link(index, parent);
            }
        }
        graph.bridge_unseen_replica_sets();
        snapshot.events.stopped_pods().for_each(|pod| _ = graph.intern(pod));
        for workload in snapshot.workloads.all() {
            graph.attach(workload);
        }
        graph
    }

    fn intern(&mut self, id: Id<'a>) -> usize {
        *self.by_id.entry(id).or_insert_with(|| {
            let (children, workloads) = (Vec::new(), Vec::new());
            self.nodes.push(Node {
                id,
                object: None,
                children,
                workloads,
                parent: None,
                height: 0,
            });
            self.nodes.len() - 1
        })
    }

    /// Nothing if the reference is to an earlier object of the same name.
    fn resolve(&mut self, owner: &'a Owner, namespace: &'a str) -> Option<usize> {
        let index = self.intern(owner.id(namespace));
        let uid = self.nodes[index].object.map_or("", |object| &object.metadata.uid);
        (uid.is_empty() || owner.uid.is_empty() || uid == owner.uid).then_some(index)
    }

    fn link(&mut self, child: usize, parent: usize) {
        let above: Vec<usize> = self.lineage(parent).collect();
        let height = self.nodes[child].height;
        if above.len() + height < MAX_DEPTH && !above.contains(&child) {
            for (owner, chain) in above.into_iter().zip(height + 1..) {
                self.nodes[owner].height = self.nodes[owner].height.max(chain);
            }
            self.nodes[child].parent = Some(parent);
            self.nodes[parent].children.push(child);
        }
    }

    /// People dump Deployments and pods, and forget what lies between.
    fn bridge_unseen_replica_sets(&mut self) {
        for index in 0..self.nodes.len() {
            let Node { id, object, .. } = self.nodes[index];
            if object.is_none()
                && id.is("apps", "ReplicaSet")
                && let Some((name, _hash)) = id.name.rsplit_once('-')
                && let Some(&deployment) = self.by_id.get(&Id { kind: "Deployment", name, ..id })
            {
                self.link(index, deployment);
            }
        }
    }

    fn attach(&mut self, workload: &'a Workload) {
        let metadata = &workload.metadata;
        self.by_uid.insert(&metadata.uid, workload);
        for owner in &metadata.owner_references {
            self.by_uid.insert(&owner.uid, workload);
            if let Some(index) = self.resolve(owner, &metadata.namespace) {
                self.nodes[index].workloads.push(workload);
                self.owners.entry(workload.id()).or_insert(index);
            }
        }
    }

    pub fn workload_by_uid(&self, uid: &str) -> Option<&'a Workload> {
        self.by_uid.get(uid).copied().filter(|_| !uid.is_empty())
    }

    pub fn owner_of(&self, workload: &'a Workload) -> Option<usize> {
        self.owners.get(&workload.id()).copied()
    }

    /// The node, then its owner, and so on.
    pub fn lineage(&self, index: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(index), |&index| self.nodes[index].parent).take(MAX_DEPTH)
    }

    pub fn owners_of(&self, workload: &'a Workload) -> impl Iterator<Item = &Node<'a>> {
        let lineage = self.owner_of(workload).into_iter().flat_map(|index| self.lineage(index));
        lineage.map(|index| &self.nodes[index])
    }

    /// The unfinished Workload of an object, or of the nearest of its owners.
    pub fn workload_above(&self, index: usize) -> Option<&'a Workload> {
        let mut workloads = self.lineage(index).flat_map(|index| &self.nodes[index].workloads);
        workloads.find(|workload| workload.stage() != Stage::Finished).copied()
    }

    /// Whether it holds its quota until somebody stops it.
    pub fn never_ends(&self, workload: &'a Workload) -> bool {
        let by_kind = |owner: &Node<'_>| match owner.id.kind {
            // A pod's own owner may be in a namespace that was not read.
            "Pod" => workload.spec.pod_sets.iter().any(|it| it.template.spec.restarts()),
            kind => LONG_RUNNING.contains(&kind),
        };
        !self.is_time_limited(workload) && self.owners_of(workload).any(by_kind)
    }

    /// Whether Kueue or Kubernetes stops it some time after it is admitted, even if no pod starts.
    pub fn is_time_limited(&self, workload: &'a Workload) -> bool {
        workload.is_time_limited()
            || self
                .sole_owner(workload)
                .is_some_and(|it| it.is_time_limited || it.deadline.is_some())
    }

    /// The object that the Workload was made for, if that was read.
    pub fn job_of(&self, workload: &'a Workload) -> Option<&'a Object> {
        self.owners_of(workload).next().and_then(|owner| owner.object)
    }

    /// What its user made, of the object at this place.
    pub fn top(&self, index: usize) -> Id<'a> {
        self.nodes[self.lineage(index).last().unwrap_or(index)].id
    }

    fn sole_owner(&self, workload: &'a Workload) -> Option<&'a Object> {
        self.job_of(workload).filter(|_| workload.metadata.owner_references.len() == 1)
    }

    /// When Kueue or Kubernetes stops it at the latest.
    pub fn deadline(&self, workload: &'a Workload) -> Option<SystemTime> {
        workload
            .deadline()
            .into_iter()
            .chain(self.sole_owner(workload).and_then(|it| it.deadline))
            .min()
    }

    /// What its user made, and knows it by.
    pub fn title(&self, workload: &'a Workload) -> Id<'a> {
        self.owners_of(workload).last().map_or(workload.id(), |node| node.id)
    }

    pub fn roots(&self) -> impl Iterator<Item = usize> {
        (0..self.nodes.len()).filter(|&index| self.nodes[index].parent.is_none())
    }

    pub fn id(&self, subject: Subject<'a>) -> Id<'a> {
        match subject {
            Subject::Node(index) => self.nodes[index].id,
            Subject::Workload(workload) => workload.id(),
        }
    }

    pub fn reference(&self, subject: Subject<'a>) -> Reference<'a> {
        let node = match subject {
            Subject::Node(index) => &self.nodes[index],
            Subject::Workload(workload) => {
                return Reference { uid: &workload.metadata.uid, api_version: None };
            }
        };
        if let Some(object) = node.object {
            return Reference { uid: &object.metadata.uid, api_version: None };
        }
        let children =
            node.children.iter().filter_map(|&child| Some(&self.nodes[child].object?.metadata));
        let owned = children.chain(node.workloads.iter().map(|workload| &workload.metadata));
        let owner = owned
            .flat_map(|metadata| &metadata.owner_references)
            .find(|owner| owner.id(node.id.namespace) == node.id);
        Reference {
            uid: owner.map_or("", |owner| &owner.uid),
            api_version: owner.map(|owner| owner.api_version.as_str()),
        }
    }

    pub fn units(&self, subject: Subject<'a>) -> Vec<Unit<'a>> {
        match subject {
            Subject::Node(index) => self.units_of(index),
            Subject::Workload(workload) => vec![self.unit_of(workload)],
        }
    }

    pub fn unit_of(&self, workload: &'a Workload) -> Unit<'a> {
        let workloads = vec![workload];
        let Some(owner) = self.owner_of(workload) else {
            return Unit { workloads, ..Unit::bare(workload.id(), None) };
        };
        let references = workload.metadata.owner_references.iter();
        let owners = references.map(|owner| owner.id(&workload.metadata.namespace));
        let owners = owners.filter_map(|id| self.by_id.get(&id).copied());
        let job = self.queued_above(owner).unwrap_or(owner);
        Unit { workloads, ..self.unit(job, owners.collect()) }
    }

    fn units_of(&self, index: usize) -> Vec<Unit<'a>> {
        if let Some(job) = self.queued_above(index) {
            let mut unit = self.unit(job, vec![index]);
            if unit.workloads.is_empty() {
                let mut above = self.lineage(index).map(|index| &self.nodes[index].workloads);
                unit.workloads.extend(above.find(|found| !found.is_empty()).into_iter().flatten());
            }
            return vec![unit];
        }
        let jobs = self.walk(vec![index], |node| !is_queued(node));
        let jobs = jobs.into_iter().filter(|&job| is_queued(&self.nodes[job]));
        let units: Vec<_> = jobs.map(|job| self.unit(job, vec![job])).collect();
        if units.is_empty() { vec![self.unit(index, Vec::new())] } else { units }
    }

    /// Kueue queues the topmost object that it knows: a TrainJob, not its JobSet or their Jobs.
    fn queued_above(&self, index: usize) -> Option<usize> {
        self.lineage(index).filter(|&index| is_queued(&self.nodes[index])).last()
    }

    fn unit(&self, job: usize, from: Vec<usize>) -> Unit<'a> {
        let members = self.walk(from, |_| true);
        let members = || members.iter().map(|&index| &self.nodes[index]);
        let mut seen = HashSet::new();
        let workloads = members().flat_map(|node| &node.workloads).copied();
        let pods = members().filter(|node| node.id.is("", "Pod")).filter_map(|node| node.object);
        let mut above = self.lineage(job).skip(1).filter_map(|index| self.nodes[index].object);
        Unit {
            id: self.nodes[job].id,
            job: self.nodes[job].object,
            maker: above.find(|owner| owner.id().is_notebook() || owner.queue_label().is_some()),
            workloads: workloads.filter(|workload| seen.insert(&workload.metadata.name)).collect(),
            pods: pods.collect(),
            controllers: members()
                .filter(|it| it.id.kind != "Pod")
                .filter_map(|it| it.object)
                .collect(),
        }
    }

    /// `from`, and what lies below each node that `descend` accepts.
    fn walk(&self, from: Vec<usize>, descend: impl Fn(&Node<'a>) -> bool) -> Vec<usize> {
        let mut seen: HashSet<usize> = from.iter().copied().collect();
        let mut found = from;
        let mut next = 0;
        while let Some(node) = found.get(next).map(|&index| &self.nodes[index]) {
            if descend(node) {
                found.extend(node.children.iter().filter(|&&child| seen.insert(child)));
            }
            next += 1;
        }
        found
    }
}

fn is_queued(node: &Node<'_>) -> bool {
    node.id.framework().is_some() || !node.workloads.is_empty()
}

impl<'a> Unit<'a> {
    /// One that owns nothing.
    pub fn bare(id: Id<'a>, job: Option<&'a Object>) -> Self {
        let (workloads, pods, controllers) = Default::default();
        Self { id, job, maker: None, workloads, pods, controllers }
    }

    pub fn notebook(&self) -> Option<&'a Object> {
        self.maker.into_iter().chain(self.job).find(|object| object.id().is_notebook())
    }

    pub fn queue(&self) -> Option<&'a str> {
        self.job?.queue()
    }

    /// Whether it gets its work done even if only one of its pods runs at a time.
    pub fn takes_turns(&self) -> bool {
        self.job.is_some_and(|job| job.has_independent_pods)
    }

    /// A gated pod has been created already, and waits for Kueue.
    pub fn has_gated_pods(&self) -> bool {
        self.pods.iter().any(|pod| pod.is_gated_by_kueue())
    }

    /// Whether it is kept from running until Kueue lets it.
    pub fn is_held(&self) -> bool {
        self.job.is_some_and(|job| job.suspended)
            || self.has_gated_pods()
            || self
                .workloads
                .iter()
                .any(|it| matches!(it.stage(), Stage::Pending | Stage::Reserved))
    }
}
