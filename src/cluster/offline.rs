//! Building a cluster from files, and answering a plan's questions from them.

use std::{collections::BTreeMap, path::PathBuf};

use super::{
    Cluster,
    questions::{
        Answer, CrdSpec, HARMED_BY_DEFAULT_QUEUE, Job, Question, Sample, class_of_unfinished,
        holdings::AdmittedWork,
    },
    selector::Selector,
    source::Source,
};
use crate::{
    api::stack,
    client::files::{self, Document, Error},
    k8s::{meta::Key, names::group_of},
    kueue::{
        framework::Framework,
        names::{CATCH_ALL_QUEUE, QUEUE_GROUP},
        queues::QueueApi,
    },
    store::{Health, Kept},
};

#[derive(Debug)]
pub struct Snapshot {
    pub cluster: Cluster,
    /// For each kind that the files have, those that run.
    running: BTreeMap<Framework, BTreeMap<Key, Job>>,
    /// By namespace and name.
    workloads: BTreeMap<String, BTreeMap<String, Job>>,
    /// By name.
    crds: BTreeMap<String, CrdSpec>,
    admitted: AdmittedWork,
    /// The priority class of each Workload that has not finished.
    classes: BTreeMap<Key, Option<String>>,
}

impl Default for Snapshot {
    fn default() -> Self {
        let mut cluster = Cluster { offline: true, ..Cluster::default() };
        for &source in Source::ALL {
            let is_dra = matches!(source, Source::DeviceClasses | Source::Slices);
            let health = if is_dra { Health::Absent } else { Health::Ready };
            cluster.table_mut(source).set_health(health);
        }
        for source in [Source::Nodes, Source::Namespaces] {
            cluster.table_mut(source).keep(Kept::everything());
        }
        let (running, workloads, crds, admitted, classes) = Default::default();
        Self { cluster, running, workloads, crds, admitted, classes }
    }
}

impl Snapshot {
    pub fn read(inputs: &[PathBuf]) -> Result<Self, Error> {
        let mut snapshot = Self::default();
        files::read(inputs, |document| snapshot.add(document))?;
        Ok(snapshot)
    }

    /// Takes one object. Of two with the same name the later counts; unknown kinds are ignored.
    pub fn add(&mut self, document: &Document<'_>) -> Result<(), Error> {
        let invalid = |problem| document.invalid(problem);
        let (group, kind) = (document.group(), document.kind);
        let version = document.api_version.rsplit('/').next().unwrap_or_default();
        match (group, kind) {
            ("resource.k8s.io", _) if version == "v1" => {
                for source in [Source::DeviceClasses, Source::Slices] {
                    self.cluster.table_mut(source).set_health(Health::Ready);
                }
            }
            ("queue-steward.io", "DataScienceStack") => {
                stack::validate(&document.parse()?).map_err(invalid)?;
            }
            ("apiextensions.k8s.io", "CustomResourceDefinition") => {
                let spec = CrdSpec::read(document.json).map_err(invalid)?;
                self.crds.insert(document.name.to_string(), spec);
            }
            (QUEUE_GROUP, "Workload") => {
                let workload = Job::read(document.json).map_err(invalid)?;
                let namespace = self.workloads.entry(workload.key.namespace.clone()).or_default();
                namespace.insert(workload.key.name.clone(), workload);
                self.admitted.add_workload(document.json).map_err(invalid)?;
                self.classes.extend([class_of_unfinished(document.json).map_err(invalid)?]);
            }
            ("", "Pod") => self.admitted.add_pod(document.json, |_| true).map_err(invalid)?,
            (QUEUE_GROUP, _) => {
                if kind == "ClusterQueue" {
                    self.admitted.add_cluster_queue(document.json, false).map_err(invalid)?;
                }
                let assumed = &mut self.cluster.assumed;
                assumed.queue_api = assumed.queue_api.max(QueueApi::parse(version));
            }
            _ => {}
        }
        if let Some(framework) = Framework::of_kind(group, kind) {
            let job = Job::read(document.json).map_err(invalid)?;
            let running = self.running.entry(framework).or_default();
            if job.running {
                running.insert(job.key.clone(), job);
            } else {
                running.remove(&job.key);
            }
        }
        for source in sources_of(document) {
            self.cluster.load(source, document.json).map_err(invalid)?;
        }
        Ok(())
    }

    pub fn answer(&mut self, questions: Vec<Question>) {
        let mut by_node = None;
        for question in questions {
            let answer = match &question {
                Question::AdmittedOn { node, .. } if self.admitted.has_pods() => {
                    let held = by_node.get_or_insert_with(|| self.admitted.by_node());
                    Answer::Amounts(held.remove(node.as_str()).unwrap_or_default())
                }
                _ => self.answer_one(&question),
            };
            self.cluster.answers.insert(question, answer);
        }
    }

    fn running(
        &self,
        frameworks: &[Framework],
        namespace: Option<&str>,
        counts: impl Fn(Framework, &Job) -> bool,
    ) -> Answer {
        let mut found = None;
        for framework in frameworks {
            let Some(jobs) = self.running.get(framework) else { continue };
            let sample: &mut Sample = found.get_or_insert_default();
            let within = jobs
                .range(Key::new(namespace.unwrap_or_default(), "")..)
                .take_while(|(key, _)| namespace.is_none_or(|name| key.namespace == name));
            for (key, job) in within.filter(|(_, job)| counts(*framework, job)) {
                sample.add_job(framework.row().kind, key, job.labelled);
            }
        }
        found.map_or(Answer::NotChecked, Answer::Objects)
    }

    /// Files without a single object of a kind probably leave the kind out.
    pub(super) fn answer_one(&self, question: &Question) -> Answer {
        match question {
            Question::Selector(text) => match Selector::new(text).syntax_error() {
                Some(error) => Answer::DoesNotCompile(error.to_owned()),
                None => Answer::NotChecked,
            },
            Question::Plural { api_version, kind } => {
                let group = group_of(api_version);
                let built_in =
                    Framework::of_kind(group, kind).filter(|known| known.crd().is_none());
                let serves = |crd: &&CrdSpec| {
                    let mut served = crd.served().into_iter().flatten();
                    served.any(|version| *api_version == format!("{}/{version}", crd.group))
                };
                let defined = self.crds.values().filter(|crd| crd.names.kind == *kind).find(serves);
                let defined = defined.map(|crd| crd.names.plural.clone());
                Answer::Plural(defined.or(built_in.map(|known| known.row().plural.to_owned())))
            }
            Question::ServedVersions { crd, .. } => {
                let served = self.crds.get(crd).and_then(CrdSpec::served);
                served.map_or(Answer::NotChecked, Answer::Versions)
            }
            Question::RunningJobs { framework, unlabelled } => {
                self.running(&[*framework], None, |_, job| job.labelled || *unlabelled)
            }
            Question::CatchAllQueues => {
                let queues = self.cluster.local_queues.iter().map(|(key, _)| key);
                sample("LocalQueue", queues.filter(|key| key.name == CATCH_ALL_QUEUE))
            }
            Question::UnqueuedServers { namespace } => {
                let counts = |framework, job: &Job| job.withholds_default_queue(framework);
                self.running(&HARMED_BY_DEFAULT_QUEUE, Some(namespace), counts)
            }
            Question::Holdings { placed, .. } => Answer::Holdings(self.admitted.holdings(placed)),
            Question::AdmittedOn { .. } => Answer::NotChecked,
            _ if self.workloads.is_empty() => Answer::NotChecked,
            Question::UnfinishedOfClass { class, .. } => {
                let named = self.classes.iter().filter(|(_, named)| named.as_ref() == Some(class));
                sample("Workload", named.map(|(key, _)| key))
            }
            Question::UnfinishedWorkloads { queue } | Question::UnfinishedIn { queue, .. } => {
                self.workloads_in(&queue.namespace, |workload| workload.is_unfinished_in(queue))
            }
            Question::ReservedThrough { queue } => {
                self.workloads_in(&queue.namespace, |workload| workload.is_reserved_through(queue))
            }
        }
    }

    fn workloads_in(&self, namespace: &str, counts: impl Fn(&Job) -> bool) -> Answer {
        let all = self.workloads.get(namespace).into_iter().flat_map(BTreeMap::values);
        sample("Workload", all.filter(|workload| counts(workload)).map(|workload| &workload.key))
    }
}

/// The tables that hold this object.
pub(super) fn sources_of(document: &Document<'_>) -> impl Iterator<Item = Source> {
    // Their other versions have another shape.
    let is_unread = matches!(document.group(), "resource.k8s.io" | "kueue.openshift.io")
        && !document.api_version.ends_with("/v1");
    Source::ALL.iter().copied().filter(move |source| {
        let wanted = source.kind();
        !is_unread
            && (wanted.kind, wanted.group()) == (document.kind, document.group())
            && wanted.name.is_none_or(|name| name == document.name)
    })
}

fn sample<'a>(kind: &str, keys: impl Iterator<Item = &'a Key>) -> Answer {
    let mut sample = Sample::default();
    keys.for_each(|key| sample.add(kind, key));
    Answer::Objects(sample)
}
