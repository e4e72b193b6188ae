//! Why pods are refused, or do not fit on nodes.

use super::viewer::{Voice, capital, list, names, sentences};
use crate::{
    explain::{
        few::Few,
        forecast::{
            growth::Growth,
            node_problems::{
                Hindrance, LabelHint, Lack, Need, NoNode, Occupant, PodConflict, Short, Shortage,
            },
            pod_refusals::PodRefusal,
            pod_state::PodProblem,
            resource_quotas::OverQuota,
        },
        scheduler::pods::Tie,
    },
    k8s::{
        limit_range::{Bound, BrokenBound},
        meta::Id,
        pod_security::Violation,
        taint::Taint,
    },
};

impl Voice<'_> {
    pub fn pod_problem(self, problem: &PodProblem<'_>) -> String {
        let job = self.subject;
        match *problem {
            PodProblem::Refused(ref refusal) => self.refusal(refusal),
            PodProblem::NoNode(ref no_node) => self.no_node(no_node),
            PodProblem::NoRoom(ref no_room) => self.shortage(&no_room.shortage),
            PodProblem::Pinned { pod, node, .. } => format!(
                "Kueue pinned {pod} to {}, where it cannot run, though it could elsewhere. Kueue does not look at host ports, anti-affinity or volumes when it picks a node.",
                self.node(node)
            ),
            PodProblem::NodeNotReady { pod, node } => {
                format!(
                    "{pod} is on {}, which is not ready. Unless that comes back, Kubernetes deletes the pod after some minutes.",
                    self.node(node)
                )
            }
            PodProblem::UnevenSlices { count, size } => {
                format!(
                    "{job} has {count} pods in slices of {size}. Kueue places only whole slices, so it leaves {} without a node.",
                    count % size
                )
            }
            PodProblem::Gated { pod, gate } => {
                format!("{pod} is held by the scheduling gate {gate}.")
            }
            PodProblem::ContainerStuck(pod) => {
                pod.stuck_container().map_or(String::new(), |stuck| {
                    sentences([
                        format!("{} has a container in {}.", pod.id(), stuck.reason),
                        self.viewer.quote("The kubelet", &stuck.message),
                    ])
                })
            }
            PodProblem::StillSuspended(object) => {
                format!("Kueue has let {object} start, but it is still suspended.")
            }
        }
    }

    fn refusal(self, refusal: &PodRefusal<'_>) -> String {
        let job = self.subject;
        match *refusal {
            PodRefusal::Missing(object) => {
                format!("The pods of {job} need {}, which does not exist.", self.named(object))
            }
            PodRefusal::PodSecurity(Violation { level, container, field, must_be }) => {
                let who = container.map_or("A pod".to_owned(), |name| format!("Container {name}"));
                let rule = must_be.map_or(format!("may not use {field}"), |value| {
                    format!("must set {field} to {value}")
                });
                format!(
                    "Namespace {} enforces the PodSecurity level {level}, which refuses the pods of {job}. {who} {rule}.",
                    job.namespace
                )
            }
            PodRefusal::OutOfRange { range, ref broken } => self.broken_bound(range, broken),
            PodRefusal::Unstated { quota, key } => format!(
                "{} refuses the pods of {job}: every container must state {key}.",
                self.named(quota)
            ),
            PodRefusal::OverQuota(OverQuota {
                quota,
                key,
                needed,
                is_for_one_pod,
                hard,
                left,
                ..
            }) => {
                let (who, needs) =
                    if is_for_one_pod { ("One pod", "needs") } else { ("The pods", "need") };
                let left =
                    if left < hard { format!(", of which {left} is left") } else { String::new() };
                format!(
                    "{who} of {job} {needs} {needed} {key}. {} allows the namespace {hard}{left}, and Kueue does not look at it.",
                    self.named(quota)
                )
            }
            PodRefusal::NotCreated { said, .. } => sentences([
                format!("The pods of {job} cannot be created."),
                self.viewer.quote("Its controller", said),
            ]),
            PodRefusal::VolumeUnavailable { claim, .. } => {
                format!("The pods of {job} cannot have their volume, from {}.", self.named(claim))
            }
        }
    }

    pub fn broken_bound(
        self,
        range: Id<'_>,
        BrokenBound { container, resource, bound }: &BrokenBound<'_>,
    ) -> String {
        let who = container.map_or("Each pod".to_owned(), |name| format!("Container {name}"));
        let range = self.named(range);
        match bound {
            Bound::Maximum { asked, allowed } => format!(
                "{who} asks for {asked} {resource}, and the maximum of {range} is {allowed}."
            ),
            Bound::Minimum { asked, allowed } => format!(
                "{who} asks for {asked} {resource}, and the minimum of {range} is {allowed}."
            ),
            Bound::Ratio(ratio) => format!(
                "{who} needs a {resource} limit of at most {ratio} times its request, by {range}."
            ),
        }
    }

    pub fn no_node(self, NoNode { pod_set, lack, growth }: &NoNode<'_>) -> String {
        let growth = growth.map(|growth| match growth {
            Growth::Provisioning => {
                "Its queue asks an autoscaler for nodes, which may add one that fits.".to_owned()
            }
            Growth::Group(group) => {
                format!("{} autoscales, and may add a node that fits.", capital(self.named(group)))
            }
            Growth::MinimumQuota(resource) => {
                format!("The stack's minimumQuota expects nodes with {resource} to be added.")
            }
            Growth::ScaleUp(said) => sentences([
                "An autoscaler is adding a node.".to_owned(),
                self.viewer.quote("It", said),
            ]),
        });
        let pod_set = pod_set.map(|name| format!("The {name} pods cannot run."));
        sentences(pod_set.into_iter().chain([self.lack(lack)]).chain(growth))
    }

    /// A taint's value often names whom a node is kept for.
    pub fn taint(self, taint: &Taint) -> String {
        if self.viewer.sees_everything() { taint.to_string() } else { taint.key.clone() }
    }

    fn lack(self, lack: &Lack<'_>) -> String {
        let (job, keys) = (self.subject, |keys: &[String]| names(&Few::of(keys, 5)));
        match *lack {
            Lack::TopologyTooSmall { level, count, most, .. } => {
                let within = level.map_or("the nodes".to_owned(), |level| format!("one {level}"));
                format!(
                    "Kueue must place all {count} pods of {job} at once. Even with nothing else running, {within} can hold at most {most}."
                )
            }
            Lack::Tied { tie: Tie::VolumeClaim(claim), keys: ref labels } => {
                format!(
                    "The volume of PersistentVolumeClaim {claim} can be mounted only on some nodes, by {}. None of those can take a pod of {job}.",
                    keys(labels)
                )
            }
            Lack::Tied { tie: Tie::RuntimeClass(class), keys: ref labels } => {
                format!(
                    "RuntimeClass {class} selects nodes by {}. None of those is of a flavor that {job} can have.",
                    keys(labels)
                )
            }
            Lack::Conflict(conflict) => self.conflict(conflict),
            Lack::Taint { node, taint } => {
                format!(
                    "{} is large enough for {job}, but has the taint {}. The job does not tolerate that.",
                    capital(self.node(node)),
                    self.taint(taint)
                )
            }
            Lack::LevelLabel { node, level } => format!(
                "Kueue places {job} only on nodes that have every label of its topology, and {} lacks {level}.",
                self.node(node)
            ),
            Lack::TooLarge { ref short, .. } if short.is_empty() => {
                format!("No node that {job} may use has room for one more pod.")
            }
            Lack::TooLarge { nearest, ref short } => {
                let short = short.iter().collect();
                let has = |Short { resource, total, daemon_sets, .. }: &&Short| {
                    if daemon_sets.is_positive() {
                        format!(
                            "{} {resource} once DaemonSets have taken {daemon_sets} of its {total}",
                            total.above(*daemon_sets)
                        )
                    } else {
                        format!("{total} {resource}")
                    }
                };
                let needs =
                    list(&short, |short: &&Short| format!("{} {}", short.needed, short.resource));
                let name =
                    self.viewer.sees_everything().then(|| format!(", {},", self.node(nearest)));
                format!(
                    "One pod of {job} needs {needs}, and no node that it may use has that much. The nearest{} has {}.",
                    name.unwrap_or_default(),
                    list(&short, has)
                )
            }
            Lack::Label { ref key, ref wanted, ref hint } => sentences([
                format!(
                    "The pods of {job} need a node labelled {}, and there is none.",
                    self.label(key, &wanted.join(" or "))
                ),
                self.label_hint(key, hint),
            ]),
            Lack::NoSuchNode(_) if !self.viewer.sees_everything() => {
                format!("The pods of {job} name a node that does not exist.")
            }
            Lack::NoSuchNode(ref name) => {
                format!("The pods of {job} name node {name}, which does not exist.")
            }
            Lack::Selection { keys: ref labels } => format!(
                "No node has all the labels that {job} and its flavor select: {}.",
                keys(labels)
            ),
        }
    }

    fn label_hint(self, key: &str, hint: &LabelHint<'_>) -> String {
        match hint {
            LabelHint::NearKey(near) => format!("Did you mean the key {near}?"),
            LabelHint::Values(values) if values.is_empty() => "No node has that key.".to_owned(),
            _ if self.label_value(key, "").is_none() => String::new(),
            LabelHint::NearValue(near) => format!("Did you mean {near}?"),
            LabelHint::Values(values) => format!("Nodes have {}.", names(values)),
        }
    }

    fn conflict(self, PodConflict { port, with }: PodConflict<'_>) -> String {
        let (job, other) =
            (self.subject, with.map_or("other pods".to_owned(), |other| self.object(other)));
        match port {
            Some(port) => format!(
                "The pods of {job} need host port {port}. On the nodes that have room, that is taken by {other}."
            ),
            None => format!(
                "Anti-affinity keeps the pods of {job} apart from {other}, and so off the nodes that have room."
            ),
        }
    }

    fn occupants(self, all: &Few<Occupant<'_>>) -> String {
        list(all, |Occupant { id, is_queued }| {
            format!("{}{}", self.object(*id), if *is_queued { "" } else { " (outside Kueue)" })
        })
    }

    pub fn hindrance(self, hindrance: &Hindrance<'_>) -> String {
        let job = self.subject;
        match hindrance {
            Hindrance::InTurns { most, count } => {
                format!("Only {most} of the {count} pods of {job} fit on nodes at a time.")
            }
            Hindrance::Never(lack) => self.lack(lack),
            Hindrance::Blocked { down, lasting } => {
                let down = (!down.is_empty()).then(|| {
                    format!("{job} would fit on {}, cordoned or not ready.", self.nodes(down))
                });
                let taken = |by| {
                    format!(
                        "The nodes that {job} fits on are taken by {by}, whose pods do not end by themselves."
                    )
                };
                sentences(
                    down.into_iter()
                        .chain((!lasting.is_empty()).then(|| taken(self.occupants(lasting)))),
                )
            }
        }
    }

    fn shortage(self, shortage: &Shortage<'_>) -> String {
        let job = self.subject;
        let needs = |Need { resource, each, count, .. }: &Need| match count {
            1 => format!("The pod of {job} needs {each} {resource} on one node."),
            _ => format!("The {count} pods of {job} need {each} {resource} each."),
        };
        match shortage {
            Shortage::PodLimit => {
                format!("The nodes that {job} may use have as many pods as they allow.")
            }
            Shortage::Conflict(conflict) => self.conflict(*conflict),
            Shortage::TooLittle { need, occupants } => sentences([
                format!(
                    "{} The nodes that it may use have {} free in all.",
                    needs(need),
                    need.free
                ),
                if occupants.is_empty() {
                    String::new()
                } else {
                    format!("The rest is taken by {}.", self.occupants(occupants))
                },
            ]),
            Shortage::SplitByDomain { need, level, room } => {
                let each = list(room, |(domain, slots)| {
                    format!("{slots} in {}", self.label_value(level, domain).unwrap_or("one"))
                });
                format!(
                    "{} They must all be in one {level}, and none has room for them all. There is room for {each}.",
                    needs(need)
                )
            }
            Shortage::SplitByNode { need, free } => {
                let each = list(free, |(amount, node)| format!("{amount} on {}", self.node(*node)));
                let has_enough_on_one = free
                    .first
                    .first()
                    .is_some_and(|(most, _)| *most >= need.each.times(need.count));
                let but = if has_enough_on_one {
                    "but on nodes that lack something else that it needs"
                } else {
                    "but spread over several nodes"
                };
                format!("{} {} are free, {but}: {each}.", needs(need), need.free)
            }
        }
    }
}
