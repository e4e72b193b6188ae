//! The pod sets that Kueue would make of a manifest.

use serde_json::{Value, json};

use super::{framework::Framework, workload::PodSet};
use crate::k8s::names::group_of;

const MIN_PARALLELISM_ANNOTATION: &str = "kueue.x-k8s.io/job-min-parallelism";
/// AppWrappers may be nested no deeper than this.
const DEEPEST: usize = 4;
const BAD_COUNT: &str = "replicas, parallelism, completions, size and numOfHosts must be whole numbers, and not negative";

/// Some number of like Workloads.
pub struct Workloads {
    pub copies: i64,
    pub pod_sets: Vec<PodSet>,
}

/// `None` where a field that it depends on is not a number of things.
type Count = Option<i64>;

/// A pod set's name, size and template, with the path of that template.
type Part = (String, Count, Value, String);

/// Nothing for a kind whose pods are not described in its own manifest. An error names the field.
pub fn of(framework: Framework, object: &Value) -> Result<Option<Workloads>, String> {
    let Some(parts) = parts(framework, object, 0) else { return Ok(None) };
    let parse = |(name, count, template, path): Part| {
        let template = serde_path_to_error::deserialize(&template)
            .map_err(|error| format!("{path}: {error}"))?;
        let pod_set = PodSet::of(&name, count.ok_or(BAD_COUNT)?, template);
        match pod_set.template.spec.containers.is_empty() {
            true => Err(format!("{path} has no containers")),
            false => Ok(pod_set),
        }
    };
    let mut pod_sets = parts.into_iter().map(parse).collect::<Result<Vec<_>, _>>()?;
    let fewest = object["metadata"]["annotations"][MIN_PARALLELISM_ANNOTATION].as_str();
    match (framework, &mut pod_sets[..]) {
        (_, []) => return Err("spec has no pod template".to_owned()),
        (Framework::BatchJob, [only]) => only.min_count = fewest.and_then(|it| it.parse().ok()),
        _ => {}
    }
    let is_queued_by_replica =
        [Framework::Deployment, Framework::LeaderWorkerSet].contains(&framework);
    let copies = if is_queued_by_replica {
        count(&object["spec"]["replicas"]).ok_or(BAD_COUNT)?
    } else {
        1
    };
    Ok(Some(Workloads { copies, pod_sets }))
}

fn count(field: &Value) -> Count {
    if field.is_null() { Some(1) } else { field.as_i64().filter(|count| *count >= 0) }
}

fn product(one: Count, other: Count) -> Count {
    Some(one?.saturating_mul(other?))
}

fn items(field: &Value) -> impl Iterator<Item = &Value> {
    field.as_array().into_iter().flatten()
}

fn part(name: &str, count: Count, template: &Value, path: &str) -> Part {
    let template = if template.is_object() { template.clone() } else { json!({}) };
    (name.to_owned(), count, template, path.to_owned())
}

fn parallel_pods(job: &Value) -> Count {
    let parallel = count(&job["parallelism"]);
    job.get("completions").map_or(parallel, |completions| count(completions).min(parallel))
}

fn parts(framework: Framework, object: &Value, depth: usize) -> Option<Vec<Part>> {
    use Framework::*;
    let spec = &object["spec"];
    let main = |count| vec![part("main", count, &spec["template"], "spec.template")];
    Some(match framework {
        Pod => vec![part("main", Some(1), object, "the pod")],
        BatchJob => main(parallel_pods(spec)),
        Deployment => main(Some(1)),
        StatefulSet => main(count(&spec["replicas"])),
        LeaderWorkerSet => {
            let (group, path) = (&spec["leaderWorkerTemplate"], "spec.leaderWorkerTemplate");
            let leader = group.get("leaderTemplate").map(|it| part("leader", Some(1), it, path));
            let workers =
                count(&group["size"]).map(|size| (size - i64::from(leader.is_some())).max(0));
            leader
                .into_iter()
                .chain([part("worker", workers, &group["workerTemplate"], path)])
                .collect()
        }
        JobSet => {
            let of_job = |it: &Value| {
                let (name, job) =
                    (it["name"].as_str().unwrap_or_default(), &it["template"]["spec"]);
                part(
                    name,
                    product(count(&it["replicas"]), parallel_pods(job)),
                    &job["template"],
                    "spec.replicatedJobs",
                )
            };
            items(&spec["replicatedJobs"]).map(of_job).collect()
        }
        PyTorchJob | MPIJob | PaddleJob | TFJob | XGBoostJob | JaxJob => {
            let fields = spec
                .as_object()
                .into_iter()
                .flatten()
                .filter(|(name, _)| name.ends_with("ReplicaSpecs"));
            let roles = fields.flat_map(|(field, roles)| {
                roles.as_object().into_iter().flatten().map(move |it| (field, it))
            });
            roles
                .map(|(field, (role, it))| {
                    part(
                        &role.to_lowercase(),
                        count(&it["replicas"]),
                        &it["template"],
                        &format!("spec.{field}.{role}"),
                    )
                })
                .collect()
        }
        RayCluster => ray_cluster(spec),
        RayService => ray_cluster(&spec["rayClusterConfig"]),
        RayJob => {
            let mut parts = ray_cluster(spec.get("rayClusterSpec")?);
            if spec["submissionMode"].as_str().is_none_or(|mode| mode == "K8sJobMode") {
                let resources = json!({"requests": {"cpu": "500m", "memory": "200Mi"}, "limits": {"cpu": "1", "memory": "1Gi"}});
                let usual = json!({"spec": {"containers": [{"name": "ray-job-submitter", "resources": resources}]}});
                parts.push(part(
                    "submitter",
                    Some(1),
                    spec.get("submitterPodTemplate").unwrap_or(&usual),
                    "spec.submitterPodTemplate",
                ));
            }
            parts
        }
        AppWrapper if depth < DEEPEST => {
            let mut all = Vec::new();
            for component in items(&spec["components"]) {
                let inner = &component["template"];
                let group = group_of(inner["apiVersion"].as_str()?);
                match Framework::of_kind(group, inner["kind"].as_str()?) {
                    Some(Deployment) => all.extend(parts(StatefulSet, inner, depth + 1)?),
                    Some(framework) => all.extend(parts(framework, inner, depth + 1)?),
                    None if component.get("podSets").is_some() => return None,
                    None => {}
                }
            }
            all
        }
        AppWrapper | TrainJob | SparkApplication => return None,
    })
}

fn ray_cluster(spec: &Value) -> Vec<Part> {
    let workers = items(&spec["workerGroupSpecs"]).map(|group| {
        let pods = product(count(&group["replicas"]), count(&group["numOfHosts"]));
        part(
            group["groupName"].as_str().unwrap_or_default(),
            pods,
            &group["template"],
            "workerGroupSpecs",
        )
    });
    [part("head", Some(1), &spec["headGroupSpec"]["template"], "headGroupSpec")]
        .into_iter()
        .chain(workers)
        .collect()
}
