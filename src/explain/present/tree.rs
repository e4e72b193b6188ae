//! The chain from what the user made to its flavors, as a small tree.

use std::collections::{BTreeSet, HashSet};

use super::viewer::Viewer;
use crate::{
    explain::{
        Explainer,
        graph::{Node, Subject},
        snapshot::Lookup,
    },
    kueue::{
        job::Object,
        queues::StopPolicy,
        workload::{Stage, Workload},
    },
    terminal::{Page, Style},
};

const BRANCHES_SHOWN: usize = 3;
const LEAVES_SHOWN: usize = 5;

struct Branch {
    name: String,
    state: String,
    below: Vec<Branch>,
}

impl Branch {
    fn new(name: impl ToString, state: impl Into<String>) -> Self {
        Self { name: name.to_string(), state: state.into(), below: Vec::new() }
    }

    fn over(self, below: impl IntoIterator<Item = Self>) -> Self {
        Self { below: below.into_iter().collect(), ..self }
    }

    fn looked_up<T>(
        kind: &str,
        name: &str,
        lookup: &Lookup<'_, T>,
        state: impl Fn(&T) -> String,
    ) -> Self {
        Self::new(
            format!("{kind}/{name}"),
            match lookup {
                Lookup::Found(object) => state(object),
                Lookup::Absent => "missing".to_owned(),
                Lookup::Unknown => "not seen".to_owned(),
            },
        )
    }
}

struct Builder<'s, 'a> {
    model: &'s Explainer<'a>,
    /// Workloads and LocalQueues are each drawn out once.
    workloads: HashSet<&'a str>,
    queues: HashSet<&'a str>,
}

pub fn draw<'a>(page: &mut Page, model: &Explainer<'a>, viewer: Viewer<'_>, subject: Subject<'a>) {
    let graph = &model.graph;
    let mut builder = Builder { model, workloads: HashSet::new(), queues: HashSet::new() };
    let (mut tree, above): (_, Vec<_>) = match subject {
        Subject::Node(index) => (
            builder.node(&graph.nodes[index]),
            graph.lineage(index).skip(1).map(|up| &graph.nodes[up]).collect(),
        ),
        Subject::Workload(workload) => {
            (builder.workload(workload), graph.owners_of(workload).collect())
        }
    };
    for owner in above.into_iter().filter(|owner| viewer.may_name(owner.id)) {
        let own = builder.workloads_of(owner).into_iter();
        tree = Branch::new(owner.id, state(owner)).over(own.chain([tree]));
    }
    write(page, &tree, "", "");
}

impl<'a> Builder<'_, 'a> {
    fn node(&mut self, node: &Node<'a>) -> Branch {
        let mut below = self.workloads_of(node);
        let children = node.children.iter().map(|&child| &self.model.graph.nodes[child]);
        let mut children: Vec<_> = children.filter(|child| matters(child)).collect();
        children.sort_by_key(|child| (is_quiet(child), child.id));
        below.extend(children.iter().take(BRANCHES_SHOWN).map(|child| self.node(child)));
        below.extend(more(children.len(), BRANCHES_SHOWN));
        if let Some(queue) = node.object.and_then(Object::queue).filter(|_| {
            self.queues.is_empty() && node.id.kind != "Pod" && node.id.kind != "ReplicaSet"
        }) {
            below.push(self.local_queue(node.id.namespace, queue, None));
        }
        Branch::new(node.id, state(node)).over(below)
    }

    fn workloads_of(&mut self, node: &Node<'a>) -> Vec<Branch> {
        let fresh: Vec<_> = node
            .workloads
            .iter()
            .filter(|it| !self.workloads.contains(&*it.metadata.name))
            .collect();
        let shown: Vec<_> = fresh.iter().take(BRANCHES_SHOWN).map(|it| self.workload(it)).collect();
        shown.into_iter().chain(more(fresh.len(), BRANCHES_SHOWN)).collect()
    }

    fn workload(&mut self, workload: &'a Workload) -> Branch {
        self.workloads.insert(&workload.metadata.name);
        let stage = match workload.stage() {
            Stage::Pending => "pending",
            Stage::Reserved => "quota reserved",
            Stage::Admitted => "admitted",
            Stage::OnHold => "on hold",
            Stage::Deactivated => "deactivated",
            Stage::Finished => "finished",
        };
        let (namespace, queue) = (&workload.metadata.namespace, &workload.spec.queue_name);
        let queue = (!queue.is_empty()).then(|| self.local_queue(namespace, queue, Some(workload)));
        Branch::new(workload.id(), stage).over(queue)
    }

    fn local_queue(
        &mut self,
        namespace: &str,
        name: &'a str,
        workload: Option<&Workload>,
    ) -> Branch {
        let lookup = self.model.snapshot.local_queues.get(namespace, name);
        let branch =
            Branch::looked_up("localqueue", name, &lookup, |it| stopped(it.spec.stop_policy));
        let local = lookup.found().filter(|_| self.queues.insert(name));
        self.queues.insert(name);
        branch.over(local.map(|local| self.cluster_queue(&local.spec.cluster_queue, workload)))
    }

    fn cluster_queue(&self, name: &str, workload: Option<&Workload>) -> Branch {
        let snapshot = self.model.snapshot;
        let lookup = snapshot.cluster_queues.named(name);
        let branch =
            Branch::looked_up("clusterqueue", name, &lookup, |it| stopped(it.spec.stop_policy));
        let Some(queue) = lookup.found() else { return branch };
        let assignments = workload.into_iter().flat_map(Workload::assignments);
        let assigned: BTreeSet<&str> =
            assignments.flat_map(|it| it.flavors.values()).map(String::as_str).collect();
        let mut flavors: Vec<_> =
            queue.flavors().filter(|it| assigned.is_empty() || assigned.contains(it)).collect();
        flavors.sort_by_key(|name| !snapshot.flavors.named(name).is_absent());
        let flavor = |name: &&str| {
            Branch::looked_up("resourceflavor", name, &snapshot.flavors.named(name), |_| {
                String::new()
            })
        };
        let check = |name| {
            let states = workload.into_iter().flat_map(|it| &it.status.admission_checks);
            let reserved = workload.is_some_and(|it| it.status.admission.is_some());
            let state = states
                .into_iter()
                .find(|check| check.name == name && (reserved || check.state != "Pending"));
            Branch::looked_up("admissioncheck", name, &snapshot.checks.named(name), |_| {
                state.map(|it| it.state.clone()).unwrap_or_default()
            })
        };
        let shown =
            flavors.iter().take(LEAVES_SHOWN).map(flavor).chain(more(flavors.len(), LEAVES_SHOWN));
        branch.over(shown.chain(queue.checks().take(LEAVES_SHOWN).map(check)))
    }
}

/// Services, ConfigMaps and emptied ReplicaSets are owned too.
fn matters(node: &Node<'_>) -> bool {
    node.id.framework().is_some() || !node.children.is_empty() || !node.workloads.is_empty()
}

fn is_quiet(node: &Node<'_>) -> bool {
    node.object.is_some_and(|it| it.status.ending().is_some() || it.status.phase == "Running")
}

fn more(all: usize, shown: usize) -> Option<Branch> {
    (all > shown).then(|| Branch::new(format!("and {} more", all - shown), ""))
}

fn stopped(policy: StopPolicy) -> String {
    if policy == StopPolicy::None { String::new() } else { "stopped".to_owned() }
}

fn state(node: &Node<'_>) -> String {
    let Some(object) = node.object else { return "not seen".to_owned() };
    match (object.status.ending(), object.replicas) {
        (Some((end, _)), _) => end.to_lowercase(),
        _ if object.suspended => "suspended".to_owned(),
        _ if object.gates().next().is_some() => "gated".to_owned(),
        (_, Some(replicas)) => format!("{}/{replicas} ready", object.status.ready_replicas),
        _ => object.status.phase.to_lowercase(),
    }
}

fn write(page: &mut Page, branch: &Branch, stem: &str, indent: &str) {
    page.span(stem, Style::Dim);
    page.span(&branch.name, if stem.is_empty() { Style::Bold } else { Style::Plain });
    if !branch.state.is_empty() {
        let alarming = ["missing", "stopped"].contains(&branch.state.as_str());
        page.span(&format!("  ({})", branch.state), if alarming { Style::Bad } else { Style::Dim });
    }
    page.gap();
    for (index, below) in branch.below.iter().enumerate() {
        let (fork, rail) =
            if index + 1 == branch.below.len() { ("└─ ", "   ") } else { ("├─ ", "│  ") };
        write(page, below, &format!("{indent}{fork}"), &format!("{indent}{rail}"));
    }
}
