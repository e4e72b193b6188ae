//! The sentences that follow a cause.

use std::time::SystemTime;

use super::viewer::{Voice, capital, list, names, sentences};
use crate::{
    api::status::BudgetStatus,
    explain::{
        diagnose::cause::{Holders, Note, QueueName, Reclaim, Speaker},
        few::Few,
        forecast::doubt::Doubt,
        scheduler::{flavors::Mismatch, lines::Place, pods::Unmodelled},
    },
    k8s::meta::Labels,
    kueue::flavor_match::Unmet,
    quota::calendar::{Boundary, Change},
    text::span,
};

pub fn place(Place { ahead, exact }: Place) -> Option<String> {
    (ahead > 0).then(|| format!("{}{ahead} ahead of it", if exact { "" } else { "at least " }))
}

fn queue(name: QueueName<'_>) -> String {
    match name {
        QueueName::Team(name) => format!("team {name}"),
        QueueName::Other(name) => format!("queue {name}"),
    }
}

fn time(time: SystemTime) -> impl std::fmt::Display {
    humantime::format_rfc3339_seconds(time)
}

pub fn boundary(Boundary { at, change, team, guarantee }: Boundary<'_>) -> String {
    let verb = if change == Change::Begins { "begins" } else { "ends" };
    format!("Team {team}'s guarantee of {guarantee} {verb} at {at}.")
}

pub fn spent_budget(
    BudgetStatus { team, resource, per, hours, until, .. }: &BudgetStatus,
) -> String {
    format!(
        "Team {team} has spent its {hours}-hour budget of {resource} for this {}, and borrows no more until {}.",
        per.to_lowercase(),
        until.0
    )
}

impl Voice<'_> {
    pub fn note(self, note: &Note<'_>) -> String {
        use Note::*;
        let job = self.subject;
        match *note {
            Doubt(ref doubt) | Reservation(ref doubt) => self.doubt(doubt),
            Says(speaker, text) => self.viewer.quote(&self.speaker(speaker), text),
            Repeats(count) => format!("The same goes for {count} more of its pods or jobs."),
            DidYouMean(near) => format!("Did you mean {near}?"),
            DidYouMeanValue { key, value } => self.label_value(key, value).map(|value| format!("Did you mean {value}?")).unwrap_or_default(),
            BypassesQueues => format!("So {job} bypasses the queues."),
            HasWorkloadAnyway => "This Kueue has queued it all the same. Not every release does.".to_owned(),
            LocalQueuesHere(ref all) => format!("The queues here include {}.", names(all)),
            QueueIsInProfile(profile) => format!("Check the queue in its HardwareProfile, {profile}, too."),
            QueueLabelIsFixed { has_ready_replicas: true } => "Its queue label cannot be changed while a replica is ready, and can never be removed.".to_owned(),
            QueueLabelIsFixed { has_ready_replicas: false } => "No replica is ready, so its queue label may still be changed, though never removed.".to_owned(),
            ForbidsConcurrency => "With concurrencyPolicy Forbid, runs are skipped while an earlier one waits in the queue.".to_owned(),
            LabelBelongsInJobTemplate => "Its queue label does not reach those Jobs: it belongs in jobTemplate.".to_owned(),
            RolloutRemovesIt => "The rollout removes that pod once a new one is ready.".to_owned(),
            NamespaceIsOfTeam(team) => format!("The namespace belongs to team {team}."),
            NoSuchClass => "No such class exists.".to_owned(),
            MappingOnItsWay => "The DataScienceStack maps it, but that has yet to reach Kueue.".to_owned(),
            DefaultedBy { ref resource, range: Some(range) } => format!("The {resource} request is a default from LimitRange {range}."),
            DefaultedBy { ref resource, range: None } => format!("Its pods do not ask for {resource}. A LimitRange or a device mapping may add it."),
            ZeroCounts => "Through Kueue 0.14 even a request of zero counts.".to_owned(),
            NoNodeHas(ref resource) => format!("No node has {resource}."),
            NodesHaveInAll { resource, amount } => format!("The nodes have {amount} {resource} in all."),
            ClosedFlavors(ref all) => sentences(all.first.iter().map(|&(flavor, why, labels)| self.mismatch(flavor, why, labels))),
            BorrowingLimit { of, quota, limit } => format!("{} has a quota of {quota}, and a borrowingLimit of {limit}.", self.named(of)),
            TeamLimit { team, limit } => format!("That is more than team {team}'s limit of {limit}."),
            TeamKeeps { team, amount } => format!("Team {team} does not lend its {amount}."),
            Department { name, resource, quota, used, limit } => sentences([
                format!("Its department, {name}, has {quota} {resource}, and uses {used}."),
                limit.map(|(limit, most)| format!("The department's limit of {limit} is {most}.")).unwrap_or_default(),
            ]),
            DepartmentLimit { department, limit } => format!("That is more than department {department}'s limit of {limit}."),
            DepartmentKeeps { department, amount } => format!("Department {department} lends its {amount} only to its own teams."),
            FairShare(name, part) => format!("Among the queues that want more, the fair share of {} is {:.0}% of what is left idle.", queue(name), part * 100.0),
            BudgetSpent(budget) => spent_budget(budget),
            Guarantee(next) => boundary(next),
            TimeLeft { until, seconds } => format!("It has {} left: its time limit stops it at {}.", span(seconds), time(until)),
            HeldBy(ref holders) => self.holders(holders),
            Neighbours { ref holders, soonest } => sentences([
                format!("Some of it is held by {}.", self.objects(holders)),
                soonest.map(|(other, end)| format!("{} frees its part by {} at the latest.", capital(self.object(other)), time(end))).unwrap_or_default(),
            ]),
            OwnQuota { queue: name, share, resource, quota, used } => {
                let share = share.map(|share| format!(" ({share})")).unwrap_or_default();
                format!("The share of {}{share} is {quota} {resource}, and it uses {used}.", queue(name))
            }
            MustBorrow => format!("So {job} has to borrow what others leave idle."),
            BorrowedBy(ref borrowers, reclaim) => {
                let borrowers = list(borrowers, |(name, amount)| format!("{} ({amount})", queue(*name)));
                format!("The rest is borrowed by {borrowers}. {}", reclaiming(reclaim))
            }
            FreedBy(end) => format!("Time limits free that much by {} at the latest.", time(end)),
            Priority { value, class, class_value, place: at } => {
                let class = match (class, class_value) {
                    (Some(name), Some(now)) => format!(" (from class {name}, which has since been changed to {now})"),
                    (Some(name), None) => format!(" (class {name})"),
                    (None, _) => String::new(),
                };
                format!("{job} has priority {value}{class}{}.", place(at).map(|place| format!(", with {place}")).unwrap_or_default())
            }
            DoesNotPreempt => "This queue does not stop work of a lower priority to make room.".to_owned(),
            StrictHead { head, is_certain: true } => format!("The queue keeps a strict order (StrictFIFO), so nothing passes {}, which is first in line.", self.object(head)),
            StrictHead { head, is_certain: false } => {
                format!("The queue keeps a strict order (StrictFIFO), so nothing passes the first in line, which may be {}.", self.object(head))
            }
            HopelessHead(head) => format!("{} is ahead of it, and can never start.", capital(self.object(head))),
            UnavailableNodes(ref nodes) => format!("There would be more room but for {}, cordoned or not ready.", self.nodes(nodes)),
            AdmittedOnlyWithRoom => "Kueue starts it only once it can place it.".to_owned(),
            UntriedFlavor(flavor) => format!("Kueue's last try left out flavor {flavor}, and it tries again when other work ends."),
            NotTriedYet { pending } => format!("It is one of {pending} pending in its LocalQueue, and Kueue has yet to try it."),
            LosesQuotaInTime => "That work loses the quota when its time runs out.".to_owned(),
            TimeoutUnread => "Only a waitForPodsReady timeout would stop it, and Kueue's configuration was not seen.".to_owned(),
            HoldsQuotaIn(name) => format!("Meanwhile {job} holds quota in queue {name}."),
            FlavorSelects(flavor, labels) => {
                format!("Its flavor, {flavor}, ties it to nodes labelled {}.", list(&Few::of(labels, 8), |(key, value)| self.label(key, value)))
            }
            CheckController(controller) => format!("The controller {controller} decides it."),
            NextTry(time) => format!("The next try is at {time}."),
            QueuedAgain => "Kueue queues it again by itself.".to_owned(),
            PodIsGone => "A pod that is stopped is deleted, and is not queued again.".to_owned(),
            PodWasReplaced => "Its replacement joined the end of the line.".to_owned(),
            At(time) => format!("That was at {time}Z."),
            ContainerFailed { pod, container, exit_code } => format!("Container {container} of {pod} exited with code {exit_code}."),
            OutOfMemory { pod, container, limit } => {
                let limit = limit.map(|limit| format!(", with a limit of {limit}")).unwrap_or_default();
                format!("Container {container} of {pod} ran out of memory (OOMKilled){limit}.")
            }
        }
    }

    pub fn doubt(self, doubt: &Doubt<'_>) -> String {
        use Doubt::*;
        let job = self.subject;
        match *doubt {
            HeldByLastingWork { ref holders, are_services } => {
                let why = if are_services { "runs until somebody stops it" } else { "is not running, or does not end by itself" };
                format!("What {job} needs is held by work that {why}: {}.", self.objects(holders))
            }
            MayBePassedBy(other) => format!("Kueue may first start work that would then keep the quota, such as {}.", self.object(other)),
            MayBeKeptBy(other) => format!("Work that has quota now may come to keep it without ending, such as {}.", self.object(other)),
            ReservedFor { head, queue } => format!("Kueue may reserve the quota for {}, which is first in the strict line of queue {queue}.", self.object(head)),
            Behind { head, is_ahead, is_hopeless } => {
                let (is, can) = (if is_ahead { "is" } else { "may be" }, if is_hopeless { "can" } else { "may" });
                format!("{} {is} ahead of it, and {can} never start.", capital(self.object(head)))
            }
            RoomMayGoTo(other) => format!("Work that may not end, such as {}, could keep the room that {job} needs on nodes.", self.object(other)),
            ResourceQuotaMayGoTo { other, quota } => format!("The pods of work that may not end, such as {}, could fill ResourceQuota {quota}.", self.object(other)),
            ResourceQuotaMayStayFull => format!("The namespace's ResourceQuota has too little left for {job}, and the pods that use it may not end."),
            Nodes(ref hindrance) => self.hindrance(hindrance),
            WorseFlavor { ref worse, ref better, ref there } => format!(
                "Kueue may give {job} flavor {}, unless the job selects the nodes of {}. {}",
                worse.join(" and "),
                better.join(" and "),
                self.hindrance(there)
            ),
            NeedsNewNode(ref no_node) => self.no_node(no_node),
            MayBePinnedWrongly => format!("Kueue picks the nodes for {job} without looking at host ports, anti-affinity or volumes. It may pick one where the job cannot run."),
            Doubt::Unmodelled(what) => format!("Where the pods of {job} can go also depends on {}.", unmodelled(what)),
            LossDelay { resource, amount } => format!("{amount} {resource} of the quota are of nodes that have gone. Unless those come back, the quota falls when lossDelay ends."),
            UnreadClaim(claim) => format!("PersistentVolumeClaim {claim} could not be read, and may not exist."),
            UnreadCluster => "The nodes or the other jobs could not be read. The job may fit on no node, or the others may never end.".to_owned(),
            UnreadPods => "Other namespaces' pods could not be read. Some that never end may take the room on nodes.".to_owned(),
            KueueSays(said) => sentences(["Kueue has an objection that no rule here accounts for.".to_owned(), self.viewer.quote("It", said)]),
        }
    }

    fn speaker(self, speaker: Speaker<'_>) -> String {
        match speaker {
            Speaker::KueueOf(other) => {
                return format!("Of {}, which asks for the same, Kueue", self.object(other));
            }
            Speaker::Kueue => "Kueue",
            Speaker::KueueOperator => "kueue-operator",
            Speaker::Steward => "queue-steward",
            Speaker::Scheduler => "The scheduler",
            Speaker::Check => "The check",
            Speaker::Controller => "Its controller",
        }
        .to_owned()
    }

    fn mismatch(self, flavor: &str, why: Mismatch<'_>, labels: Option<&Labels>) -> String {
        match why {
            Mismatch::Taint(taint) => format!(
                "Flavor {flavor} has the taint {}, which the job does not tolerate.",
                self.taint(taint)
            ),
            Mismatch::Labels(Unmet::Selector { key, wanted }) => {
                match labels.and_then(|labels| labels.get(key)) {
                    Some(has) => format!(
                        "Flavor {flavor} has {}, and the job selects {}.",
                        self.label(key, has),
                        self.label(key, wanted)
                    ),
                    None => format!(
                        "Flavor {flavor} lacks {}, which the job selects.",
                        self.label(key, wanted)
                    ),
                }
            }
            Mismatch::Labels(Unmet::Affinity) => {
                format!("The job's node affinity rules out flavor {flavor}.")
            }
            Mismatch::NoTopology => {
                format!("Flavor {flavor} has no topology, and the job asks for one.")
            }
            Mismatch::NoLevel(level) => {
                format!("The topology of flavor {flavor} has no level {level}.")
            }
            Mismatch::OnlyTopology => {
                format!("Flavor {flavor} takes only jobs that ask for a topology.")
            }
            Mismatch::RunsElsewhere => {
                format!("The job runs in another flavor, and cannot grow into {flavor}.")
            }
        }
    }

    fn holders(self, Holders { pair, own, unread, other_queues, .. }: &Holders<'_>) -> String {
        let parts = [
            list(own, |(id, amount, priority)| {
                format!("{} ({amount}, priority {priority})", self.object(*id))
            }),
            if unread.is_positive() {
                format!("jobs that could not be seen ({unread})")
            } else {
                String::new()
            },
            list(other_queues, |(name, amount)| format!("{} ({amount})", queue(*name))),
        ];
        let parts: Vec<_> = parts.into_iter().filter(|part| !part.is_empty()).collect();
        if parts.is_empty() {
            String::new()
        } else {
            format!(
                "In flavor {1}, {0} is held by {2}.",
                pair.resource,
                pair.flavor,
                parts.join(", and by ")
            )
        }
    }
}

fn reclaiming(reclaim: Reclaim) -> &'static str {
    match reclaim {
        Reclaim::Now => "Kueue will reclaim it, by preempting the borrowers.",
        Reclaim::NotEnough => {
            "Stopping the borrowers that Kueue may stop would not make enough room, so it waits for them."
        }
        Reclaim::OnlyLowerPriority => {
            "Kueue takes it back only from work of lower priority, which does not hold enough."
        }
        Reclaim::Never => "Kueue does not take it back. It returns when the borrowers' work ends.",
    }
}

fn unmodelled(what: Unmodelled<'_>) -> String {
    match what {
        Unmodelled::Scheduler(name) => format!("their scheduler, {name}"),
        Unmodelled::OtherPods => "their pod affinity or spread constraints".to_owned(),
        Unmodelled::UnreadVolume(claim) => {
            format!("the volume of PersistentVolumeClaim {claim}, which could not be read")
        }
        Unmodelled::DeviceClaims => "which devices their claims select".to_owned(),
        Unmodelled::UnreadFlavor => "a flavor that could not be read".to_owned(),
    }
}
