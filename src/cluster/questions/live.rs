//! Putting a plan's questions to the API server.

use std::collections::BTreeSet;

use futures::future::try_join_all;
use kube::{Client, api::PostParams};
use serde::de::Error as _;
use serde_json::{json, value::RawValue};

use super::{
    Answer, CrdSpec, HARMED_BY_DEFAULT_QUEUE, Job, Question, Sample, class_of_unfinished,
    holdings::AdmittedWork,
};
use crate::{
    client::{
        discovery,
        requests::{CallError, Collection, timely},
    },
    cluster::source::Source,
    k8s::meta::Key,
    kueue::{
        framework::Framework,
        names::{CATCH_ALL_QUEUE, KUEUE_POD_LABEL, QUEUE_GROUP, QUEUE_NAME_LABEL},
        queues::QueueApi,
    },
    text::clipped,
};

/// Beyond this many namespaces or nodes, one list of the whole cluster is cheaper than one for each.
const MAX_SEPARATE_LISTS: usize = 8;

/// Questions that are answered together.
#[derive(Debug)]
pub struct Batch(pub Vec<Question>);

impl Batch {
    pub fn group(questions: impl IntoIterator<Item = Question>) -> Vec<Self> {
        let (mut servers, mut nodes, mut batches) = (Vec::new(), Vec::new(), Vec::new());
        for question in questions {
            match question {
                Question::UnqueuedServers { .. } => servers.push(question),
                Question::AdmittedOn { .. } => nodes.push(question),
                _ => batches.push(vec![question]),
            }
        }
        if servers.len() <= MAX_SEPARATE_LISTS {
            batches.extend(servers.into_iter().map(|question| vec![question]));
        } else {
            batches.push(servers);
        }
        batches.extend((!nodes.is_empty()).then_some(nodes));
        batches.into_iter().map(Self).collect()
    }

    /// Selectors are compiled by a dry run in `own_namespace`.
    pub async fn answer(self, client: &Client, own_namespace: &str) -> Vec<(Question, Answer)> {
        let answer = match &self.0[..] {
            [Question::AdmittedOn { api, .. }, ..] => {
                return admitted_on(client, *api, &self.0).await;
            }
            [Question::Holdings { api, placed }] => holdings(client, *api, placed).await,
            [Question::UnfinishedOfClass { api, class }] => of_class(client, *api, class).await,
            [Question::Selector(text)] => compile(client, own_namespace, text).await,
            [Question::Plural { api_version, kind }] => plural(client, api_version, kind).await,
            [Question::ServedVersions { crd, .. }] => served_versions(client, crd).await,
            [Question::RunningJobs { framework, unlabelled }] => {
                running_jobs(client, *framework, *unlabelled).await
            }
            [Question::CatchAllQueues] => {
                of_kueue(client, "LocalQueue", |all| all.named(CATCH_ALL_QUEUE), |_| true).await
            }
            [Question::UnfinishedWorkloads { queue }] => {
                let within = |all: Collection| all.within(Some(&queue.namespace));
                of_kueue(client, "Workload", within, |job| job.is_unfinished_in(queue)).await
            }
            [Question::ReservedThrough { queue }] => {
                let within = |all: Collection| all.within(Some(&queue.namespace));
                of_kueue(client, "Workload", within, |job| job.is_reserved_through(queue)).await
            }
            [Question::UnfinishedIn { api, queue }] => unfinished_in(client, *api, queue).await,
            [Question::UnqueuedServers { namespace }] => {
                unqueued_servers(client, Some(namespace)).await
            }
            _ => unqueued_servers(client, None).await,
        };
        let answer = answer.unwrap_or_else(|error| failed(&error));
        let share = |question: Question| {
            let own = match (&question, &answer) {
                (Question::UnqueuedServers { namespace }, Answer::Objects(all)) => {
                    Answer::Objects(all.of_namespace(namespace))
                }
                _ => answer.clone(),
            };
            (question, own)
        };
        self.0.into_iter().map(share).collect()
    }
}

fn failed(error: &CallError) -> Answer {
    Answer::Failed(clipped(&error.to_string(), 400))
}

async fn admitted_on(
    client: &Client,
    api: QueueApi,
    questions: &[Question],
) -> Vec<(Question, Answer)> {
    fn node_of(question: &Question) -> &str {
        if let Question::AdmittedOn { node, .. } = question { node } else { "" }
    }
    let nodes: BTreeSet<&str> = questions.iter().map(node_of).collect();
    let mut work = AdmittedWork::default();
    let read = async {
        let selectors = if nodes.len() <= MAX_SEPARATE_LISTS {
            nodes.iter().map(|node| Some(format!("spec.nodeName={node}"))).collect()
        } else {
            vec![None]
        };
        for fields in selectors {
            let pods = Collection { fields, ..Collection::new("v1", "pods") };
            read_all(client, &pods, |json| work.add_pod(json, |node| nodes.contains(node))).await?;
        }
        for workloads in covering(workloads(api), &work.namespaces_of_pods()) {
            read_all(client, &workloads, |json| work.add_workload(json)).await?;
        }
        Ok(())
    };
    let (read, mut held) = (read.await, work.by_node());
    let answer = |question: &Question| {
        let own = Answer::Amounts(held.remove(node_of(question)).unwrap_or_default());
        (question.clone(), read.as_ref().map_or_else(failed, |()| own))
    };
    questions.iter().map(answer).collect()
}

async fn holdings(
    client: &Client,
    api: QueueApi,
    placed: &BTreeSet<String>,
) -> Result<Answer, CallError> {
    let mut work = AdmittedWork::default();
    // The queues come first: once Kueue has seen a spec, the Workloads show all that the old one admitted.
    if !placed.is_empty() {
        let queues = Collection::new(&api.api_version(), "clusterqueues").in_pages_of(20);
        read_all(client, &queues, |json| work.add_cluster_queue(json, true)).await?;
    }
    read_all(client, &workloads(api), |json| work.add_workload(json)).await?;
    for pods in covering(Collection::new("v1", "pods"), &work.namespaces_holding(placed)) {
        read_all(client, &pods, |json| work.add_pod(json, |_| true)).await?;
    }
    Ok(Answer::Holdings(work.holdings(placed)))
}

async fn of_class(client: &Client, api: QueueApi, class: &str) -> Result<Answer, CallError> {
    let mut sample = Sample::default();
    let visit = |json: &RawValue| {
        let (key, named) = class_of_unfinished(json)?;
        if named.as_deref() == Some(class) {
            sample.add("Workload", &key);
        }
        Ok(())
    };
    read_all(client, &workloads(api), visit).await?;
    Ok(Answer::Objects(sample))
}

async fn unfinished_in(client: &Client, api: QueueApi, queue: &Key) -> Result<Answer, CallError> {
    let (mut sample, all) = (Sample::default(), workloads(api).within(Some(&queue.namespace)));
    match gather(client, &all, "Workload", &mut sample, |job| job.is_unfinished_in(queue)).await {
        Err(error) if !error.is_not_found() => Err(error),
        _ => Ok(Answer::Objects(sample)),
    }
}

fn workloads(api: QueueApi) -> Collection {
    Collection::new(&api.api_version(), "workloads")
}

/// The cheapest lists that have every object of `namespaces`.
fn covering(all: Collection, namespaces: &BTreeSet<String>) -> Vec<Collection> {
    if namespaces.len() <= MAX_SEPARATE_LISTS {
        namespaces.iter().map(|name| all.clone().within(Some(name))).collect()
    } else {
        vec![all]
    }
}

/// A kind that is not served has no objects.
async fn read_all(
    client: &Client,
    collection: &Collection,
    mut visit: impl FnMut(&RawValue) -> Result<(), String>,
) -> Result<(), CallError> {
    match collection.list(client, |json| visit(json).map_err(serde_json::Error::custom)).await {
        Err(error) if !error.is_not_found() => Err(error),
        _ => Ok(()),
    }
}

/// The `Kueue` CRD does not check selectors, but a claim's go through the same compiler as Kueue's.
async fn compile(client: &Client, namespace: &str, text: &str) -> Result<Answer, CallError> {
    let exactly = json!({"deviceClassName": "any", "selectors": [{"cel": {"expression": text}}]});
    let template = json!({
        "apiVersion": "resource.k8s.io/v1",
        "kind": "ResourceClaimTemplate",
        "metadata": {"generateName": "queue-steward-selector-"},
        "spec": {"spec": {"devices": {"requests": [{"name": "device", "exactly": exactly}]}}},
    });
    let templates =
        Collection::new("resource.k8s.io/v1", "resourceclaimtemplates").within(Some(namespace));
    let dry_run = PostParams { dry_run: true, ..PostParams::default() };
    let request = templates.request().create(&dry_run, template.to_string().into_bytes())?;
    let Err(error) = timely(client.request_text(request)).await else {
        return Ok(Answer::Compiles);
    };
    if let CallError::Refused(status) = &error
        && let Some(details) = &status.details
        && let Some(cause) =
            details.causes.iter().find(|cause| cause.field.ends_with("cel.expression"))
    {
        let complaint = cause.message.splitn(2, "compilation failed: ").last();
        let line = complaint.and_then(|text| text.lines().next()).unwrap_or_default();
        return Ok(Answer::DoesNotCompile(clipped(line, 300)));
    }
    Err(error)
}

async fn plural(client: &Client, api_version: &str, kind: &str) -> Result<Answer, CallError> {
    let served = discovery::kinds(client, &[api_version.to_owned()]).await?;
    let found = served.into_iter().find(|served| served.kind() == kind);
    Ok(Answer::Plural(found.map(|served| served.resource.name)))
}

/// Discovery is smaller, but trails a change to the CRD, and no event says when it has caught up.
async fn served_versions(client: &Client, crd: &str) -> Result<Answer, CallError> {
    let kind = Source::Crds.kind();
    let all = Collection::new(kind.api_version, kind.plural);
    let named = Collection { fields: Some(format!("metadata.name={crd}")), ..all };
    let mut served = None;
    let listed = named.list(client, |json| {
        served = CrdSpec::read(json).map_err(serde_json::Error::custom)?.served();
        Ok(())
    });
    listed.await?;
    Ok(Answer::Versions(served.unwrap_or_default()))
}

async fn running_jobs(
    client: &Client,
    framework: Framework,
    unlabelled: bool,
) -> Result<Answer, CallError> {
    let required =
        [(!unlabelled, QUEUE_NAME_LABEL), (framework == Framework::Pod, KUEUE_POD_LABEL)];
    let labels: Vec<&str> = required.iter().filter(|(on, _)| *on).map(|(_, key)| *key).collect();
    let found = of_framework(client, framework, None, &labels.join(","), |job| job.running).await?;
    Ok(Answer::Objects(found))
}

/// A kind that is not served in the version that Kueue queues has nothing that Kueue could take.
async fn of_framework(
    client: &Client,
    framework: Framework,
    namespace: Option<&str>,
    selector: &str,
    counts: impl Fn(&Job) -> bool,
) -> Result<Sample, CallError> {
    let (row, mut sample) = (framework.row(), Sample::default());
    let jobs = Collection::new(&framework.api_version(), row.plural).within(namespace);
    match gather(client, &jobs.labelled(selector), row.kind, &mut sample, counts).await {
        Err(error) if !error.is_not_found() || framework.crd().is_none() => Err(error),
        _ => Ok(sample),
    }
}

async fn unqueued_servers(client: &Client, namespace: Option<&str>) -> Result<Answer, CallError> {
    let unlabelled = format!("!{QUEUE_NAME_LABEL}");
    let lists = HARMED_BY_DEFAULT_QUEUE.map(|framework| {
        let counts = move |job: &Job| job.withholds_default_queue(framework);
        of_framework(client, framework, namespace, &unlabelled, counts)
    });
    Ok(Answer::Objects(try_join_all(lists).await?.iter().fold(Sample::default(), Sample::and)))
}

/// Objects of one of Kueue's kinds. One that is not served has none.
async fn of_kueue(
    client: &Client,
    kind: &str,
    narrow: impl Fn(Collection) -> Collection,
    counts: impl Fn(&Job) -> bool,
) -> Result<Answer, CallError> {
    let mut sample = Sample::default();
    if let Some(served) = discovery::locate(client, QUEUE_GROUP, kind).await? {
        gather(client, &narrow(served.collection(None)), kind, &mut sample, counts).await?;
    }
    Ok(Answer::Objects(sample))
}

async fn gather(
    client: &Client,
    collection: &Collection,
    kind: &str,
    sample: &mut Sample,
    counts: impl Fn(&Job) -> bool,
) -> Result<(), CallError> {
    let listed = collection.list(client, |json| {
        let job = Job::read(json).map_err(serde_json::Error::custom)?;
        if counts(&job) {
            sample.add_job(kind, &job.key, job.labelled);
        }
        Ok(())
    });
    listed.await.map(drop)
}
