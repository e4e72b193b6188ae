//! Advice, and commands to paste. Every word of a command passes through [`shell_word`].

use super::viewer::{Voice, names};
use crate::{
    api::names::{STACK_NAME, STEWARD},
    explain::diagnose::fix::{Advice, Change, Fix, STACK, Step, Task},
    k8s::meta::Id,
    kueue::names::QUEUE_GROUP,
    text::shell_word,
};

impl Voice<'_> {
    /// One sentence or two, without the last full stop.
    pub fn advice(self, advice: &Advice<'_>) -> String {
        match *advice {
            Advice::Resubmit(ref change) => return format!("Resubmit it {}", self.change(change)),
            Advice::PutInQueue(queue) => return format!("Put it in queue {queue}"),
            Advice::StopThenPutInQueue(queue) => {
                return format!("Stop it or scale it to zero, then put it in queue {queue}");
            }
            Advice::FindQueueOfTeam(team) => {
                return format!("Name a LocalQueue that points to {team}");
            }
            Advice::UsePriorityClass(class) => return format!("Use {class}"),
            Advice::Tolerate { flavor } => {
                return format!("If it may run on {flavor}, tolerate the taint");
            }
            Advice::Administrator(what) => return format!("An administrator can {}", task(what)),
            Advice::SmallerOr(what) => {
                return format!("Resubmit it smaller. Or an administrator can {}", task(what));
            }
            Advice::Start => "Start it again",
            Advice::FindQueue => "Find a queue to name",
            Advice::UseOtherNamespace => {
                "Use a namespace that has queues, or ask an administrator to widen the selector"
            }
            Advice::ChooseFromList => "Check the name against those that exist",
            Advice::CreateOrChooseFromList => "Create it, or resubmit with one that exists",
            Advice::RecreateTemplate => {
                "A template cannot be edited. Recreate it, asking for an exact count of one class"
            }
            Advice::ChooseProfileAgain => "Choose the profile again",
            Advice::RecreateStatefulSet => {
                "Have the StatefulSet recreated, which restarts the notebook and keeps its volumes"
            }
            Advice::RecreatePod => "Have the pod recreated in the new queue",
            Advice::RemoveOldReplicaSet => "Remove the old ReplicaSet now",
            Advice::AllowConcurrentRuns => {
                "Allow runs side by side, so that each keeps its place in line"
            }
            Advice::AllowUnavailable => {
                "Let the rollout stop an old pod first, which takes that replica down meanwhile"
            }
            Advice::CompletePodGroup => {
                "Create all the pods of the group, each with the same total count"
            }
            Advice::ReplaceWorkload { deletes_pods: false } => {
                "Once the cause is gone, delete its Workload, and Kueue queues it afresh"
            }
            Advice::ReplaceWorkload { deletes_pods: true } => {
                "Once the cause is gone, delete its Workload, which deletes its pods too"
            }
            Advice::SubmitAgain => {
                "Submit it again. As a Job it would go back into the queue by itself"
            }
            Advice::PlaceAgain => {
                "Resubmit it with a node selector or node affinity that rules that node out"
            }
            Advice::Look => "Read its details and events",
            Advice::SeeUsage => "See who has what",
            Advice::StopOtherWork => {
                "The owner of that work, or an administrator, can take it out of the queue"
            }
        }
        .to_owned()
    }

    fn change(self, change: &Change<'_>) -> String {
        match *change {
            Change::With(name) => return format!("with {name}"),
            Change::WithLabelValue { ref key, value } => match self.label_value(key, value) {
                Some(value) => return format!("with {key}={value}"),
                // Words of its own would tell that a node's name is like the one that was typed.
                None => return self.change(&Change::WithOtherPlacement),
            },
            Change::WithToleration(taint) => {
                return format!("with a toleration for {}, if it may run there", taint.key);
            }
            Change::WithLevel(ref levels) if levels.is_empty() => "without the topology annotation",
            Change::WithLevel(ref levels) => {
                return format!("with one of the levels {}", names(levels));
            }
            Change::WithOtherPlacement => "with a choice of nodes that the cluster offers",
            Change::WithClaimTemplate => "with a ResourceClaimTemplate for its devices",
            Change::WithValidAmounts => "with requests and limits that are allowed",
            Change::WithValidPods => "with pods that are allowed",
            Change::WithMoreMemory => "with more memory",
            Change::WithEvenSlices => "with a number of pods that is a multiple of the slice size",
            Change::WithoutThatRequest => {
                "without that request, or ask an administrator for such hardware"
            }
            Change::Smaller => "with fewer or smaller pods",
        }
        .to_owned()
    }

    /// One line for a POSIX shell. A confined viewer gets only what is theirs to run.
    pub fn command(self, Fix { advice, steps }: &Fix<'_>) -> String {
        let is_for_another = matches!(
            advice,
            Advice::Administrator(_) | Advice::SmallerOr(_) | Advice::StopOtherWork
        );
        let is_theirs = |own: &str, step: &Step<'_>| match step {
            Step::Usage => true,
            Step::List { namespace, .. } => *namespace == Some(own),
            _ => step.object().is_some_and(|object| object.namespace == own),
        };
        match self.viewer.confined_to {
            Some(own) if is_for_another || !steps.iter().all(|step| is_theirs(own, step)) => {
                String::new()
            }
            _ => steps.iter().map(|step| self.step(step)).collect::<Vec<_>>().join(" && "),
        }
    }

    fn step(self, step: &Step<'_>) -> String {
        match *step {
            Step::Describe(object) => self.on(&["describe"], object, &[]),
            Step::Show(object) => self.on(&["get"], object, &["-o", "yaml"]),
            Step::Edit(object) => self.on(&["edit"], object, &[]),
            Step::Delete(object) => self.on(&["delete"], object, &[]),
            Step::ScaleToOne(object) => self.on(&["scale"], object, &["--replicas=1"]),
            Step::Restart(object) => self.on(&["rollout", "restart"], object, &[]),
            Step::Label { object, key, value } => {
                self.on(&["label"], object, &[&format!("{key}={value}"), "--overwrite"])
            }
            Step::Annotate { object, key, value } => self.on(
                &["annotate"],
                object,
                &[&value.map_or(format!("{key}-"), |value| format!("{key}={value}"))],
            ),
            Step::Patch(object, ref patch) => self.on(
                &["patch"],
                object,
                &[
                    if patch.is_array() { "--type=json" } else { "--type=merge" },
                    "-p",
                    &patch.to_string(),
                ],
            ),
            Step::Create(ref manifest) => format!(
                "printf %s {} | {}",
                shell_word(&manifest.to_string()),
                self.run("kubectl", &["create", "-f", "-"])
            ),
            Step::List { kind, namespace } => {
                let plural = kind.to_lowercase() + if kind.ends_with('s') { "es" } else { "s" };
                self.run(
                    "kubectl",
                    &[&["get", &plural][..], &namespace.map_or(vec!["-A"], scope)].concat(),
                )
            }
            Step::ListNodes { ref labels } => {
                self.run("kubectl", &["get", "nodes", "-L", &labels.join(",")])
            }
            Step::DescribeNode(node) => self.run("kubectl", &["describe", "node", node.0]),
            Step::Usage => self.run(STEWARD, &["usage"]),
            Step::PrintKueueConfig { has_stack: true } => {
                self.run(STEWARD, &["plan", "-o", "kueue-config"])
            }
            Step::PrintKueueConfig { has_stack: false } => {
                self.run(STEWARD, &["plan", "-o", "kueue-config", "--recommended"])
            }
        }
    }

    fn on(self, verb: &[&str], object: Id<'_>, rest: &[&str]) -> String {
        let Id { namespace, group, kind, name } = object;
        // Kubernetes has a Workload of its own, and other projects have Notebooks and Jobs.
        let is_unambiguous =
            ["", "apps", "batch"].contains(&group) || (group == QUEUE_GROUP && kind != "Workload");
        let word = if is_unambiguous {
            object.to_string()
        } else {
            format!("{}.{group}/{name}", kind.to_lowercase())
        };
        let words = if object == STACK { vec!["dss", STACK_NAME] } else { vec![word.as_str()] };
        self.run("kubectl", &[verb, &words, &scope(namespace), rest].concat())
    }

    fn run(self, program: &str, words: &[&str]) -> String {
        let context = self.viewer.context.into_iter().flat_map(|context| ["--context", context]);
        [program]
            .into_iter()
            .chain(context)
            .chain(words.iter().copied())
            .map(shell_word)
            .collect::<Vec<_>>()
            .join(" ")
    }
}

fn scope(namespace: &str) -> Vec<&str> {
    if namespace.is_empty() { Vec::new() } else { vec!["-n", namespace] }
}

/// It follows "An administrator can".
fn task(task: Task<'_>) -> String {
    match task {
        Task::Lend { team } => return format!("have team {team} lend"),
        Task::LendOutside { department } => return format!("have department {department} lend"),
        Task::RaiseDepartmentLimit => "raise the department's limit",
        Task::Look => "look into it",
        Task::SetUpKueue => "have it set up, once kueue-operator is installed",
        Task::RestartKueue => "restart Kueue, unless a rollout is under way",
        Task::ReconfigureKueue => "add it to Kueue's configuration. This prints that with what the cluster calls for, and how to apply it",
        Task::OptInNamespace => "opt the namespace in, which suspends its running jobs that name a queue",
        Task::EnableFramework => "turn it on, which restarts Kueue and suspends such jobs that name a queue",
        Task::MapDeviceClass => "map it, which restarts Kueue. The queue then needs quota for it",
        Task::Create => "create it",
        Task::CreateDefaultQueues => "have the default queues created",
        Task::RecreateLocalQueue => "create it, or make the LocalQueue again on one that exists",
        Task::EditQueue => "correct the ClusterQueue",
        Task::Resume => "resume it",
        Task::BreakLoop => "break the loop, by making one of them the top",
        Task::LabelNamespace => "label the namespace, if it belongs in this queue",
        Task::LabelNodes => "label the nodes",
        Task::AddNodes => "add nodes",
        Task::AddQuota => "add quota. These amounts are enough for this job alone",
        Task::SetMinimumQuota => "set a minimum quota, if an autoscaler can add that many nodes",
        Task::RaiseResourceQuota => "raise the ResourceQuota",
        Task::RaiseBorrowingLimit => "raise the borrowingLimit",
        Task::RaiseTeamLimit => "raise the team's limit",
        Task::EditSharing => "change the teams' limit and lend under sharing",
        Task::Reclaim => "have every team take its share back, which preempts borrowers",
    }
    .to_owned()
}
