//! The guard for every write that can stop or freeze running work.
//!
//! [`Conditions::harm`] says what Kueue does to a running object. A [`Change`] is held back while
//! some object would come to a harm that it is not in already.

use std::collections::BTreeSet;

use super::{capabilities::Support, context::Context, report::Report};
use crate::{
    cluster::{
        enrolment::Enrolment,
        questions::{Answer, Example, LONG_RUNNING, Question, Sample, could_be_on},
    },
    k8s::meta::Key,
    kueue::{
        capabilities::Feature,
        framework::{Framework, OnWhen},
        names::{CATCH_ALL_QUEUE, MANAGED_LABEL},
    },
};

#[derive(Clone, Copy, Debug)]
pub enum Change<'a> {
    TurnOn(Framework),
    /// Creating the LocalQueue named `default` in this namespace.
    CreateDefaultQueue(&'a str),
    /// Giving this namespace the managed label.
    Manage(&'a str),
}

impl<'a> Change<'a> {
    fn namespace(self) -> Option<&'a str> {
        match self {
            Self::TurnOn(_) => None,
            Self::CreateDefaultQueue(namespace) | Self::Manage(namespace) => Some(namespace),
        }
    }

    fn describe(self) -> String {
        match self {
            Self::TurnOn(framework) => format!("turning {framework} on"),
            Self::CreateDefaultQueue(_) => format!("a LocalQueue named {CATCH_ALL_QUEUE}"),
            Self::Manage(_) => "the managed label".to_owned(),
        }
    }

    /// The objection while running work cannot be listed.
    fn doubt(self, cause: &str) -> String {
        format!("cannot tell whether {} would disturb running work ({cause})", self.describe())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Harm {
    Suspended,
    /// The webhook adds the queue label to each update, and then refuses it as a change of queue.
    Frozen,
    /// A queued StatefulSet or LeaderWorkerSet.
    ResourcesFrozen,
    /// Its next pods are gated, and name no queue that could admit them.
    Stranded,
    /// A Job whose next pods are gated, and queued one by one.
    Split,
}

impl Harm {
    fn describe(self) -> String {
        match self {
            Self::Suspended => "suspend running jobs".to_owned(),
            Self::Frozen => format!(
                "refuse every update to what runs without a queue beside a LocalQueue named {CATCH_ALL_QUEUE}"
            ),
            Self::ResourcesFrozen => {
                "refuse changes to the resources of what runs with a queue label".to_owned()
            }
            Self::Stranded => "hold back the next pods of what runs without a queue".to_owned(),
            Self::Split => "gate the next pods of Jobs that run without a queue".to_owned(),
        }
    }
}

/// All that decides what Kueue does to the objects of one kind in one namespace.
#[derive(Clone, Copy, Debug)]
struct Conditions {
    on: bool,
    managed: bool,
    default_queue: bool,
    takes_unlabelled: bool,
    takes_any_namespace: bool,
    /// A default queue takes effect even in a namespace that Kueue does not manage.
    defaults_anywhere: bool,
}

impl Conditions {
    fn harm(self, framework: Framework, labelled: bool) -> Option<Harm> {
        if !self.on {
            return None;
        }
        if !LONG_RUNNING.contains(&framework) {
            let taken = if labelled {
                self.managed || self.takes_any_namespace
            } else {
                self.managed && self.takes_unlabelled
            };
            return taken.then_some(Harm::Suspended);
        }
        // These are taken by webhooks, which kueue-operator limits to managed namespaces.
        if labelled {
            return (self.managed && framework != Framework::Deployment)
                .then_some(Harm::ResourcesFrozen);
        }
        if self.default_queue && (self.managed || self.defaults_anywhere) {
            return Some(Harm::Frozen);
        }
        (self.managed && self.takes_unlabelled).then_some(Harm::Stranded)
    }
}

/// The LocalQueues named `default`, where they matter to a change.
#[derive(Clone, Copy)]
struct DefaultQueues<'a>(Option<&'a Sample>);

impl DefaultQueues<'_> {
    /// Without a namespace, in any.
    fn exist_in(self, namespace: Option<&str>) -> bool {
        self.0.is_some_and(|queues| queues.within(namespace).next().is_some())
    }
}

/// What runs of one framework, or why that is not known.
struct Listing<'a> {
    framework: Framework,
    answer: Result<&'a Answer, &'a str>,
}

pub struct Guard<'a> {
    context: &'a Context<'a>,
    /// Before the change, with Pod where it is implied.
    on: BTreeSet<Framework>,
    takes_unlabelled: bool,
    only_managed_namespaces: Support,
    pod_is_implied: bool,
    defaults_anywhere: bool,
}

impl<'a> Guard<'a> {
    /// For a Kueue that runs with `frameworks`.
    pub fn new(
        context: &'a Context<'a>,
        frameworks: impl IntoIterator<Item = Framework>,
        takes_unlabelled: bool,
    ) -> Self {
        let capabilities = &context.capabilities;
        let pod_is_implied = capabilities.feature("", Feature::POD_IMPLIED) == Support::Yes;
        // Kueue does not start with one that is never on.
        let mut on: BTreeSet<Framework> = frameworks
            .into_iter()
            .filter(|&one| capabilities.on_when(one) != OnWhen::Never)
            .collect();
        if pod_is_implied && on.iter().any(|one| one.row().needs_pod) {
            on.insert(Framework::Pod);
        }
        let only_managed_namespaces = capabilities.feature("", Feature::ONLY_SELECTED_NAMESPACES);
        let defaults_anywhere =
            capabilities.plain().is_some_and(|plain| plain.defaults_in_any_namespace());
        Self {
            context,
            on,
            takes_unlabelled,
            only_managed_namespaces,
            pod_is_implied,
            defaults_anywhere,
        }
    }

    /// For a write that may race with one to the `Kueue`: whatever is on, or could come on, counts.
    pub fn for_any_framework(context: &'a Context<'a>, takes_unlabelled: bool) -> Self {
        let live = context.capabilities.live_spec();
        let is_plain = context.capabilities.plain().is_some();
        let disabled = &context.asked.frameworks.disable;
        let all = Framework::ALL.iter().copied();
        let possible = all.filter(|&framework| could_be_on(framework, live, is_plain, disabled));
        Self::new(context, possible, takes_unlabelled)
    }

    /// The questions whose answers show that nothing is disturbed, or else the objection.
    pub fn check(&self, change: Change<'_>, report: &mut Report) -> Result<Vec<Question>, String> {
        match change {
            Change::Manage(name) if !self.label_brings_in(name) => return Ok(Vec::new()),
            Change::CreateDefaultQueue(name) if self.strands_new_jobs(name) => {
                return Err(format!(
                    "Kueue does not manage this namespace, and {} would still make it suspend \
                     every new job there, for good",
                    change.describe()
                ));
            }
            _ => {}
        }
        let frameworks = self.frameworks_at_risk(change);
        let mut rests_on = Vec::new();
        let default_queues = self.default_queues(change, &frameworks, &mut rests_on, report)?;
        // Every question is put before any objection is raised, so that they are answered together.
        let mut listings = Vec::new();
        for (framework, question) in self.questions(change, &frameworks, default_queues) {
            let answer = report.ask(self.context.cluster, question.clone());
            listings.push(Listing { framework, answer });
            if !rests_on.contains(&question) {
                // Each of thousands of new LocalQueues keeps this list, with one question.
                rests_on.reserve_exact(1);
                rests_on.push(question);
            }
        }
        let harmed = self.harmed(change, &listings, default_queues, report)?;
        let Some(&(worst, _)) = harmed.first() else { return Ok(rests_on) };
        if let Change::CreateDefaultQueue(namespace) = change
            && self.is_being_replaced(namespace, report)
        {
            return Ok(Vec::new());
        }
        let alike = harmed.iter().filter(|(harm, _)| *harm == worst);
        let examples: Vec<String> =
            alike.take(Sample::EACH).map(|(_, job)| job.to_string()).collect();
        Err(format!(
            "{} would make Kueue {}, such as {}",
            change.describe(),
            worst.describe(),
            examples.join(", ")
        ))
    }

    fn frameworks_at_risk(&self, change: Change<'_>) -> Vec<Framework> {
        let cluster = self.context.cluster;
        let is_at_risk = |&framework: &Framework| {
            [true, false]
                .into_iter()
                .any(|labelled| self.could_harm(change, framework, labelled, true))
        };
        // Files may hold a job and leave out its CRD.
        let is_installed = |framework: &Framework| {
            cluster.offline
                || framework.crd().is_none_or(|crd| cluster.crds.named(&crd).found().is_some())
        };
        Framework::ALL.iter().copied().filter(is_at_risk).filter(is_installed).collect()
    }

    /// Asks for them only if some harm depends on one.
    fn default_queues(
        &self,
        change: Change<'_>,
        frameworks: &[Framework],
        rests_on: &mut Vec<Question>,
        report: &mut Report,
    ) -> Result<DefaultQueues<'a>, String> {
        let depends_on_one = |&framework: &Framework| {
            self.could_harm(change, framework, false, true)
                && !self.could_harm(change, framework, false, false)
        };
        if !frameworks.iter().any(depends_on_one) {
            return Ok(DefaultQueues(None));
        }
        rests_on.push(Question::CatchAllQueues);
        match report.ask(self.context.cluster, Question::CatchAllQueues) {
            Ok(Answer::Objects(found)) => Ok(DefaultQueues(Some(found))),
            Ok(_) => Ok(DefaultQueues(None)),
            Err(cause) => Err(change.doubt(cause)),
        }
    }

    /// The questions that list the running objects which the change could harm.
    fn questions(
        &self,
        change: Change<'_>,
        frameworks: &[Framework],
        default_queues: DefaultQueues<'_>,
    ) -> Vec<(Framework, Question)> {
        let has_default_queue = default_queues.exist_in(change.namespace());
        let mut questions = Vec::new();
        for &framework in frameworks {
            let by_default_queue = LONG_RUNNING.contains(&framework)
                || matches!(change, Change::CreateDefaultQueue(_));
            for labelled in [true, false] {
                if !self.could_harm(change, framework, labelled, has_default_queue) {
                    continue;
                }
                let question = match change.namespace() {
                    Some(namespace) if !labelled && by_default_queue => {
                        Question::UnqueuedServers { namespace: namespace.to_owned() }
                    }
                    _ => Question::RunningJobs { framework, unlabelled: !labelled },
                };
                questions.push((framework, question));
            }
        }
        questions
    }

    /// The listed objects that would come to a new harm, the gravest first.
    fn harmed(
        &self,
        change: Change<'_>,
        listings: &[Listing<'a>],
        default_queues: DefaultQueues<'_>,
        report: &mut Report,
    ) -> Result<BTreeSet<(Harm, &'a Example)>, String> {
        let mut harmed = BTreeSet::new();
        let mut unchecked = Vec::new();
        for &Listing { framework, answer } in listings {
            let kind = framework.row().kind;
            let Answer::Objects(running) = answer.map_err(|cause| change.doubt(cause))? else {
                unchecked.push(kind);
                continue;
            };
            for job in running.within(change.namespace()).filter(|job| job.kind == kind) {
                let namespace = job.key.namespace.as_str();
                let has_default_queue = default_queues.exist_in(Some(namespace));
                let now = self.conditions(framework, self.is_managed(namespace), has_default_queue);
                if let Some(harm) = self.new_harm(change, framework, job.labelled, now) {
                    harmed.insert((harm, job));
                }
            }
        }
        unchecked.dedup();
        if !unchecked.is_empty() {
            report.note(format!(
                "Not checked: whether {} would disturb running work. The input has no {}.",
                change.describe(),
                unchecked.join(" or ")
            ));
        }
        Ok(harmed)
    }

    /// Work that holds quota through the default queue shows that it was there a moment ago. Making
    /// it again then changes nothing for what runs beside it.
    fn is_being_replaced(&self, namespace: &str, report: &mut Report) -> bool {
        let question = Question::ReservedThrough { queue: Key::new(namespace, CATCH_ALL_QUEUE) };
        let answer = report.ask(self.context.cluster, question);
        matches!(answer, Ok(Answer::Objects(workloads)) if !workloads.is_empty())
    }

    /// A namespace that is about to be migrated counts, because that write may land first.
    fn is_managed(&self, namespace: &str) -> bool {
        let cluster = self.context.cluster;
        let found = cluster.namespaces.named(namespace).found();
        let enrolment = found.map(|found| cluster.enrolment(namespace, found.fact));
        let migrating = enrolment == Some(Enrolment::Due);
        if self.context.capabilities.plain().is_some() {
            return self.is_selected(namespace, false) != Some(false)
                || (migrating && self.is_selected(namespace, true) != Some(false));
        }
        !cluster.namespaces.is_known() || enrolment.is_none_or(Enrolment::is_managed)
    }

    /// By the selector of a Kueue without kueue-operator, if that is known. `migrated` adds our label.
    fn is_selected(&self, namespace: &str, migrated: bool) -> Option<bool> {
        let known = &self.context.cluster.namespace_labels;
        let found = known.named(namespace).found().filter(|_| known.is_known());
        let mut labels = found.map(|found| found.fact.0.to_map());
        if migrated && let Some(labels) = &mut labels {
            labels.insert(MANAGED_LABEL.to_owned(), "true".to_owned());
        }
        self.context.capabilities.plain()?.manages(namespace, labels)
    }

    /// Whether the managed label may be what makes Kueue manage the namespace.
    fn label_brings_in(&self, namespace: &str) -> bool {
        self.is_selected(namespace, false) != Some(true)
            && self.is_selected(namespace, true) != Some(false)
    }

    /// Kueue's webhook would put new jobs in the default queue, and its controller would ignore them.
    fn strands_new_jobs(&self, namespace: &str) -> bool {
        self.defaults_anywhere
            && !self.only_managed_namespaces.is_no()
            && !self.is_managed(namespace)
    }

    fn conditions(&self, framework: Framework, managed: bool, default_queue: bool) -> Conditions {
        Conditions {
            on: self.on.contains(&framework),
            managed,
            default_queue,
            takes_unlabelled: self.takes_unlabelled,
            takes_any_namespace: self.only_managed_namespaces.is_no(),
            defaults_anywhere: self.defaults_anywhere,
        }
    }

    /// Whether such objects must be listed. A managed namespace is the worst case.
    fn could_harm(
        &self,
        change: Change<'_>,
        framework: Framework,
        labelled: bool,
        default_queue: bool,
    ) -> bool {
        let worst = self.conditions(framework, true, default_queue);
        self.new_harm(change, framework, labelled, worst).is_some()
    }

    fn new_harm(
        &self,
        change: Change<'_>,
        framework: Framework,
        labelled: bool,
        now: Conditions,
    ) -> Option<Harm> {
        let (before, after) = match change {
            // It is Kueue's webhook for pods that takes them, once there is a queue to give them.
            Change::CreateDefaultQueue(_) if framework == Framework::BatchJob => {
                let takes_pods = now.on && now.managed && self.on.contains(&Framework::Pod);
                return (takes_pods && !labelled).then_some(Harm::Split);
            }
            Change::TurnOn(added) => {
                let implied =
                    self.pod_is_implied && added.row().needs_pod && framework == Framework::Pod;
                // While the release is unknown, it may be one that takes jobs anywhere.
                let takes_any_namespace = self.only_managed_namespaces != Support::Yes;
                let now = Conditions { takes_any_namespace, ..now };
                (now, Conditions { on: now.on || framework == added || implied, ..now })
            }
            Change::CreateDefaultQueue(_) => (
                Conditions { default_queue: false, ..now },
                Conditions { default_queue: true, ..now },
            ),
            Change::Manage(_) => {
                (Conditions { managed: false, ..now }, Conditions { managed: true, ..now })
            }
        };
        after
            .harm(framework, labelled)
            .filter(|&harm| before.harm(framework, labelled) != Some(harm))
    }
}
