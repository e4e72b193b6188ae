//! Manifests that have not been submitted, and the Workloads that Kueue would make of them.

use std::{
    collections::{BTreeSet, HashMap},
    mem::take,
    path::PathBuf,
};

use serde_json::{
    Value, json,
    value::{RawValue, to_raw_value},
};

use super::steering::Steering;
use crate::{
    client::files,
    explain::{Snapshot, diagnose::notebook::profile_of, snapshot::is_namespaced},
    k8s::{
        json::parse_object,
        meta::Id,
        names::{group_of, is_dns_label},
    },
    kueue::{
        capabilities::Feature,
        framework::Framework,
        job::Object,
        names::{
            CATCH_ALL_QUEUE, GATED_BY_ANNOTATION, POD_GROUP_LABEL, PRIORITY_CLASS_LABEL,
            QUEUE_GROUP, QUEUE_NAME_LABEL,
        },
        pod_sets::{self, Workloads},
        workload::Workload,
    },
};

/// Later than any Workload that exists, so that a new one is the last of its priority.
const SUBMITTED_AT: &str = "9999-12-31T23:59:59Z";
const MAX_JOBS: usize = 1000;
const NO_JOB: &str =
    "there is no job in it: nothing of a kind that Kueue queues, and no CronJob or Notebook";

pub struct Manifest {
    place: String,
    api_version: String,
    kind: String,
    namespace: String,
    name: String,
    json: Value,
}

/// What the webhook makes of a Notebook and its HardwareProfile.
pub type ApplyProfile = fn(&RawValue, &RawValue) -> serde_json::Result<Value>;

pub struct Manifests {
    all: Vec<Manifest>,
    jobs: usize,
    apply_profile: ApplyProfile,
}

/// A manifest that runs pods.
pub struct Candidate<'m> {
    pub id: Id<'m>,
    /// What Kueue is shown: of a CronJob, its Job.
    pub object: Object,
    /// Without pod sets if the manifest does not describe its pods.
    pub workload: Workload,
    /// How many such Workloads it makes.
    pub copies: i64,
    pub is_priority_known: bool,
    /// Of a pod in a group: the place of the earlier one whose Workload has them all.
    pub first_of_group: Option<usize>,
}

/// The API server reads a null as absence.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, it| !it.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

impl Manifests {
    pub fn read(
        inputs: &[PathBuf],
        default_namespace: &str,
        apply_profile: ApplyProfile,
    ) -> Result<Self, files::Error> {
        let mut manifests = Self { all: Vec::new(), jobs: 0, apply_profile };
        files::read(inputs, |document| {
            let namespace = document.namespace.unwrap_or(default_namespace);
            let added = manifests.add(
                document.place,
                (document.api_version, document.kind),
                namespace,
                document.parse()?,
            );
            added.map_err(|problem| document.invalid(problem))
        })?;
        if manifests.jobs == 0 {
            let place =
                inputs.iter().map(|path| path.display().to_string()).collect::<Vec<_>>().join(", ");
            return Err(files::Error::Invalid { place, problem: NO_JOB.to_owned() });
        }
        Ok(manifests)
    }

    /// One object or a List, all of it in `namespace`, whatever it says itself.
    pub fn in_namespace(
        mut json: Value,
        namespace: &str,
        apply_profile: ApplyProfile,
    ) -> Result<Self, String> {
        let mut manifests = Self { all: Vec::new(), jobs: 0, apply_profile };
        let items = if json["kind"] == "List" {
            json["items"].as_array_mut().map(take)
        } else {
            Some(vec![json])
        };
        for item in items.unwrap_or_default() {
            let [api_version, kind] = ["apiVersion", "kind"]
                .map(|field| item[field].as_str().unwrap_or_default().to_owned());
            manifests.add("the manifest", (&api_version, &kind), namespace, item)?;
        }
        match manifests.first_companion() {
            Some(id) => {
                Err(format!("{id} is no job, and only jobs can be reviewed; create it first"))
            }
            None if manifests.jobs == 0 => Err(NO_JOB.to_owned()),
            None => Ok(manifests),
        }
    }

    fn add(
        &mut self,
        place: &str,
        (api_version, kind): (&str, &str),
        namespace: &str,
        mut json: Value,
    ) -> Result<(), String> {
        drop_nulls(&mut json);
        let names = ["name", "generateName"].map(|field| json["metadata"][field].as_str());
        let name = names
            .into_iter()
            .flatten()
            .find(|name| !name.is_empty())
            .unwrap_or_default()
            .to_owned();
        let namespace =
            if is_namespaced(group_of(api_version), kind) == Some(false) { "" } else { namespace };
        if !namespace.is_empty() && !is_dns_label(namespace) {
            return Err("metadata.namespace is not a valid namespace name".to_owned());
        }
        let [place, api_version, kind, namespace] =
            [place, api_version, kind, namespace].map(str::to_owned);
        let manifest = Manifest { place, api_version, kind, namespace, name, json };
        self.jobs += usize::from(manifest.runs_pods());
        if manifest.runs_pods() && manifest.name.is_empty() {
            return Err("metadata.name is missing".to_owned());
        } else if self.jobs > MAX_JOBS {
            return Err(format!("the input is over the limit of {MAX_JOBS} jobs"));
        }
        self.all.push(manifest);
        Ok(())
    }

    /// The first object that is no job, and could change a job's verdict.
    fn first_companion(&self) -> Option<Id<'_>> {
        let mut empty = Snapshot::default();
        let others = self.all.iter().filter(|manifest| !manifest.runs_pods()).map(Manifest::id);
        others.into_iter().find(|id| empty.table(id.group, id.kind).is_some())
    }

    /// Their one namespace, and a List of the jobs, if a review of that would judge the same.
    pub fn for_review(&self) -> Option<(&str, Value)> {
        let namespaces = self.namespaces();
        let jobs = self.all.iter().filter(|manifest| manifest.runs_pods()).map(|manifest| {
            let mut json = manifest.json.clone();
            json_patch::merge(
                &mut json,
                &json!({"apiVersion": manifest.api_version, "kind": manifest.kind}),
            );
            json
        });
        let namespace = namespaces
            .first()
            .filter(|_| namespaces.len() == 1 && self.first_companion().is_none())?;
        Some((
            namespace,
            json!({"apiVersion": "v1", "kind": "List", "items": Value::from_iter(jobs)}),
        ))
    }

    pub fn namespaces(&self) -> BTreeSet<&str> {
        self.all.iter().filter(|it| it.runs_pods()).map(|it| it.namespace.as_str()).collect()
    }

    pub fn creates_namespace(&self, name: &str) -> bool {
        self.all.iter().any(|it| it.id().is("", "Namespace") && it.name == name)
    }

    /// Adds what is submitted along with the jobs, such as their volume claims.
    pub fn lay_over(&self, snapshot: &mut Snapshot) -> Result<(), files::Error> {
        for manifest in self.all.iter().filter(|it| !it.runs_pods()) {
            let id = manifest.id();
            if snapshot.table(id.group, id.kind).is_some() {
                let json = to_raw_value(&manifest.json)
                    .map_err(|error| manifest.invalid(error.to_string()))?;
                snapshot
                    .add(id, &manifest.api_version, &json)
                    .map_err(|problem| manifest.invalid(problem))?;
            }
        }
        Ok(())
    }

    pub fn candidates<'m>(
        &'m self,
        snapshot: &Snapshot,
    ) -> Result<Vec<Candidate<'m>>, files::Error> {
        let jobs = self.all.iter().filter(|it| it.runs_pods());
        let candidate = |job: &'m Manifest| {
            job.candidate(snapshot, self.apply_profile).map_err(|problem| job.invalid(problem))
        };
        let mut candidates = jobs.map(candidate).collect::<Result<Vec<_>, _>>()?;
        merge_pod_groups(&mut candidates);
        if let Some(steering) = Steering::new(snapshot) {
            candidates.iter_mut().for_each(|candidate| steering.apply(&mut candidate.workload));
        }
        Ok(candidates)
    }
}

/// Kueue makes one Workload of all the pods of a group.
fn merge_pod_groups(candidates: &mut [Candidate<'_>]) {
    let mut firsts = HashMap::new();
    for place in 0..candidates.len() {
        let Candidate { id, ref object, .. } = candidates[place];
        let Some(group) = object.metadata.label(POD_GROUP_LABEL).filter(|_| id.is("", "Pod"))
        else {
            continue;
        };
        let first = *firsts.entry((id.namespace, group.to_owned())).or_insert(place);
        if first != place {
            candidates[place].first_of_group = Some(first);
            let mut pod_sets = take(&mut candidates[place].workload.spec.pod_sets);
            pod_sets.iter_mut().for_each(|pod_set| id.name.clone_into(&mut pod_set.name));
            candidates[first].workload.spec.pod_sets.append(&mut pod_sets);
        }
    }
}

impl Manifest {
    fn id(&self) -> Id<'_> {
        let Self { namespace, kind, name, .. } = self;
        Id { namespace, group: group_of(&self.api_version), kind, name }
    }

    fn runs_pods(&self) -> bool {
        let id = self.id();
        id.framework().is_some()
            || id.is_notebook()
            || id.is("batch", "CronJob")
            || id.is(QUEUE_GROUP, "Workload")
    }

    fn invalid(&self, problem: String) -> files::Error {
        files::Error::Invalid {
            place: format!("{}: {} {}", self.place, self.kind, self.name),
            problem,
        }
    }

    fn candidate(
        &self,
        snapshot: &Snapshot,
        apply_profile: ApplyProfile,
    ) -> Result<Candidate<'_>, String> {
        let (id, mut json) = (self.id(), self.json.clone());
        let mut shown = id;
        if id.is("batch", "CronJob") {
            (shown.kind, json) = ("Job", json["spec"]["jobTemplate"].clone());
        }
        let names =
            json!({"namespace": id.namespace, "name": id.name, "uid": "", "ownerReferences": []});
        json_patch::merge(&mut json, &json!({"metadata": names, "status": null}));
        let raw = to_raw_value(&json).map_err(|error| error.to_string())?;
        let mut object = Object::parse(shown.group, shown.kind, &raw)?;
        let profile = profile_of(&object).filter(|_| id.is_notebook());
        if let Some(profile) = profile
            .and_then(|(namespace, name)| snapshot.profile_documents.get(namespace, name).found())
        {
            json = apply_profile(&raw, profile).map_err(|error| error.to_string())?;
            let raw = to_raw_value(&json).map_err(|error| error.to_string())?;
            object = Object::parse(shown.group, shown.kind, &raw)?;
        }
        let is_managed = snapshot.manages(id.namespace) != Some(false);
        if object.queue().is_none()
            && is_managed
            && snapshot.local_queues.get(id.namespace, CATCH_ALL_QUEUE).found().is_some()
        {
            object.metadata.labels.insert(QUEUE_NAME_LABEL.to_owned(), CATCH_ALL_QUEUE.to_owned());
        }
        let (mut workload, mut copies) = (Workload::default(), 1);
        if id.is(QUEUE_GROUP, "Workload") {
            workload = parse_object(&raw)?;
        } else {
            let framework = shown.framework().unwrap_or(Framework::StatefulSet);
            if let Some(Workloads { copies: count, pod_sets }) = pod_sets::of(framework, &json)? {
                (copies, workload.spec.pod_sets) = (count, pod_sets);
            }
            workload.spec.queue_name = object.queue().unwrap_or_default().to_owned();
            let gates = object.metadata.annotations.get_key_value(GATED_BY_ANNOTATION);
            workload
                .metadata
                .annotations
                .extend(gates.map(|(key, value)| (key.clone(), value.clone())));
        }
        // The API server gives a Job's pods these, and anti-affinity often selects by them.
        for pod_set in workload.spec.pod_sets.iter_mut().filter(|_| shown.is("batch", "Job")) {
            let labels = ["job-name", "batch.kubernetes.io/job-name"]
                .map(|key| (key.to_owned(), id.name.to_owned()));
            pod_set.template.metadata.labels.extend(labels);
        }
        workload.compact();
        let priority = priority(snapshot, &object, &workload);
        workload.spec.priority = priority.unwrap_or_default();
        (workload.metadata.namespace, workload.metadata.name) =
            (id.namespace.to_owned(), format!("{id} (not submitted)"));
        workload.metadata.creation_timestamp = Some(SUBMITTED_AT.to_owned());
        Ok(Candidate {
            id,
            object,
            workload,
            copies,
            is_priority_known: priority.is_some(),
            first_of_group: None,
        })
    }
}

fn priority(snapshot: &Snapshot, object: &Object, workload: &Workload) -> Option<i64> {
    let of_pods = workload
        .spec
        .pod_sets
        .iter()
        .find_map(|it| it.template.spec.priority_class_name.as_deref());
    let has_default = snapshot.build().has(Feature::DEFAULT_PRIORITY_CLASS)
        && snapshot.workload_priorities.named("default").found().is_some();
    let label = object.metadata.label(PRIORITY_CLASS_LABEL).or(has_default.then_some("default"));
    let (name, classes) = match (label, of_pods) {
        (Some(name), _) => (name, &snapshot.workload_priorities),
        (None, Some(name)) => (name, &snapshot.pod_priorities),
        (None, None) if object.id().is(QUEUE_GROUP, "Workload") => {
            return Some(workload.spec.priority);
        }
        (None, None) => {
            return Some(
                snapshot.pod_priorities.all().find(|it| it.global_default).map_or(0, |it| it.value),
            );
        }
    };
    let mut own = snapshot.workloads.within(&object.metadata.namespace).map(|(_, it)| it);
    let as_used = || own.find(|it| it.priority_class() == Some(name)).map(|it| it.spec.priority);
    classes.named(name).found().map(|class| class.value).or_else(as_used)
}
