//! `/warn-queue`: says at once why an object that names a queue will not get through it.

use super::{
    cache::GetError,
    default_queue::DefaultQueue,
    kueue::{Installation, Kueue},
    review::{GroupKind, Request, Verdict},
};
use crate::{
    k8s::meta::Resource,
    kueue::{
        capabilities::Build,
        integrations::{JobKind, NotQueued},
        names::{CATCH_ALL_QUEUE, MANAGED_LABEL, QUEUE_NAME_LABEL},
    },
    text::{clipped, shell_word, some_of},
};

/// What is in the way of one object. A lookup that failed puts nothing in the way.
#[derive(Debug, Default)]
struct Obstacles {
    /// With what would change that.
    namespace_unmanaged: Option<String>,
    queue: QueueState,
    not_queued: Option<NotQueued>,
}

#[derive(Debug, Default)]
enum QueueState {
    #[default]
    NotKnownToBeMissing,
    Missing {
        others: Option<Vec<String>>,
    },
    KueueNotInstalled,
}

pub async fn review(
    request: &Request<'_>,
    kueue: &Kueue,
    default_queue: &DefaultQueue<'_>,
) -> Verdict {
    let Request { kind, namespace, object, .. } = request;
    let object = object.and_then(|object| serde_json::from_str::<Resource>(object.get()).ok());
    let Some(queue) = object.as_ref().and_then(queue_to_check) else {
        return Verdict::unchanged([]);
    };
    let of_kueue = async {
        let (installation, managed) = kueue.for_namespace(namespace).await;
        let unmanaged = (managed == Some(false)).then(|| remedy(&installation, namespace));
        (unmanaged, not_queued(kueue, &installation, namespace, kind).await)
    };
    let ((namespace_unmanaged, not_queued), queue_state) =
        tokio::join!(of_kueue, queue_state(kueue, default_queue, namespace, queue));
    let obstacles = Obstacles { namespace_unmanaged, queue: queue_state, not_queued };
    Verdict::unchanged(warnings(&kind.kind, namespace, queue, &obstacles))
}

async fn queue_state(
    kueue: &Kueue,
    default_queue: &DefaultQueue<'_>,
    namespace: &str,
    queue: &str,
) -> QueueState {
    match kueue.local_queues.get(Some(namespace), queue).await {
        Ok(_) | Err(GetError::Failed(_)) => QueueState::NotKnownToBeMissing,
        Err(GetError::KindNotServed) => QueueState::KueueNotInstalled,
        // The label webhook may have named it a moment ago, and the user has nothing to fix.
        Err(GetError::NotFound)
            if queue == CATCH_ALL_QUEUE && default_queue.is_coming(namespace).await =>
        {
            QueueState::NotKnownToBeMissing
        }
        Err(GetError::NotFound) => {
            QueueState::Missing { others: kueue.local_queues.names_in(namespace, None).await.ok() }
        }
    }
}

async fn not_queued(
    kueue: &Kueue,
    installation: &Installation,
    namespace: &str,
    kind: &GroupKind,
) -> Option<NotQueued> {
    let spec = installation.spec()?;
    let job = JobKind { group: &kind.group, version: kind.version.as_deref(), kind: &kind.kind };
    // Every release queues what the oldest does, so the version is looked up only for the rest.
    spec.not_queued(job, &Build::of_queue_api(false))?;
    spec.not_queued(job, &kueue.build(installation, namespace).await)
}

fn remedy(installation: &Installation, namespace: &str) -> String {
    match installation {
        Installation::Plain(kueue) if let Ok(config) = &kueue.config => {
            format!("Its managedJobsNamespaceSelector is {}", config.selector)
        }
        _ => format!(
            "An administrator can run: kubectl label namespace {} {MANAGED_LABEL}=true --overwrite",
            shell_word(namespace)
        ),
    }
}

fn warnings(kind: &str, namespace: &str, queue: &str, obstacles: &Obstacles) -> Vec<String> {
    let Obstacles { namespace_unmanaged, queue: state, not_queued } = obstacles;
    let queue = clipped(queue, 253);
    let mut warnings = Vec::new();
    match state {
        QueueState::NotKnownToBeMissing => {}
        QueueState::KueueNotInstalled => warnings.push(format!(
            "LocalQueue {queue:?} does not exist: Kueue is not installed in this cluster."
        )),
        QueueState::Missing { others } => {
            let hint = others.as_deref().map(|others| hint(&queue, others)).unwrap_or_default();
            warnings.push(format!(
                "LocalQueue {queue:?} does not exist in namespace {namespace}.{hint}"
            ));
        }
    }
    if let Some(remedy) = namespace_unmanaged {
        warnings.push(format!(
            "Namespace {namespace} is not managed by Kueue, so this {kind} may bypass its queue \
             or never start. {remedy}"
        ));
    }
    const SEE_WHY: &str = "An administrator can see why with: queue-steward plan";
    match not_queued {
        None | Some(NotQueued::NoFramework) => {}
        Some(NotQueued::Disabled(off)) => warnings.extend(off.iter().map(|framework| {
            format!(
                "Framework {framework} is not enabled in Kueue, so this {kind} will not be \
                 queued. {SEE_WHY}"
            )
        })),
        Some(NotQueued::PodOnlyImplied) => warnings.push(format!(
            "Framework Pod is not enabled in Kueue, so this {kind} will be gated and never \
             admitted. {SEE_WHY}"
        )),
        Some(NotQueued::OtherVersion(version)) => warnings.push(format!(
            "Kueue queues {kind} only in API version {version}, so this one will not be queued."
        )),
    }
    warnings
}

fn hint(wanted: &str, others: &[String]) -> String {
    let wanted = wanted.to_lowercase();
    let mut others: Vec<&String> = others.iter().collect();
    others.sort_by_cached_key(|&other| (strsim::damerau_levenshtein(&wanted, other), other));
    match others.split_first() {
        None => " It has no LocalQueue yet.".to_owned(),
        Some((nearest, [])) => format!(" Did you mean {nearest:?}?"),
        Some((nearest, rest)) => {
            format!(" Did you mean {nearest:?}? Others: {}.", some_of(rest, 3))
        }
    }
}

fn queue_to_check(Resource { metadata, .. }: &Resource) -> Option<&str> {
    // Nobody reads a warning that a controller gets, and Kueue queues the owner anyway.
    let skipped = metadata.controller().is_some() || metadata.deletion_timestamp.is_some();
    metadata.label(QUEUE_NAME_LABEL).filter(|_| !skipped)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_api_version_comes_with_the_one_that_is_queued() {
        let not_queued = Some(NotQueued::OtherVersion("v2beta1"));

        let warnings =
            warnings("MPIJob", "team", "gpu", &Obstacles { not_queued, ..Default::default() });

        assert!(warnings[0].starts_with("Kueue queues MPIJob only in API version v2beta1"));
    }

    #[test]
    fn the_nearest_queue_comes_first() {
        let others = ["batch", "default", "gpu", "a", "b", "c"].map(String::from);

        assert!(hint("Defualt", &others).starts_with(r#" Did you mean "default"? Others: "#));
        assert!(hint("gpus", &others).ends_with(" and 2 more."));
        assert_eq!(hint("gpu", &[]), " It has no LocalQueue yet.");
    }

    #[test]
    fn queues_that_could_not_be_listed_are_not_said_to_be_absent() {
        let queue = QueueState::Missing { others: None };

        let warnings = warnings("Job", "team", "gpu", &Obstacles { queue, ..Default::default() });

        assert_eq!(warnings, [r#"LocalQueue "gpu" does not exist in namespace team."#]);
    }
}
