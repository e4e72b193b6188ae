//! Findings and fixes that differ where kueue-operator does not run Kueue.

use crate::{
    cluster::plain_kueue::PlainKueue,
    explain::{
        Explainer,
        finding::{Finding, Outlook, Reason},
    },
    k8s::{label_selector::labels_to_match, meta::Id},
    kueue::deployment::State,
};

pub fn unavailable(explainer: &Explainer<'_>, kueue: &PlainKueue) -> Option<Finding> {
    let key = &kueue.key;
    let (state, outlook) = match &kueue.deployment.state {
        State::Available | State::Unreported => return None,
        State::Stalled(_) => ("runs, but its latest rollout is stuck", Outlook::Aside),
        State::Unavailable => {
            ("has no ready pod, and admits nothing until it has", Outlook::Unsure)
        }
        State::ScaledToZero => ("is scaled to zero, and admits nothing", Outlook::Stuck),
    };
    let id = Id { namespace: &key.namespace, group: "apps", kind: "Deployment", name: &key.name };
    let message = format!("Kueue, in the Deployment {key}, {state}.");
    let finding = Finding::new(Reason::KueueUnavailable, "Kueue", message).outlook(outlook);
    Some(finding.fix("An administrator can see why", explainer.kubectl.describe(id)))
}

/// For a namespace that its selector leaves out: the message, and the command that brings it in.
pub fn unselected(
    explainer: &Explainer<'_>,
    kueue: &PlainKueue,
    name: &str,
) -> Option<(String, Option<String>)> {
    let config = kueue.config.as_ref().ok()?;
    let message = format!(
        "Kueue does not manage namespace {name}: its managedJobsNamespaceSelector is {}.",
        config.selector
    );
    let labels = explainer.snapshot.namespaces.named(name).found().map(|it| &it.metadata.labels);
    let wanted = config.file.settings.managed_jobs_namespace_selector.as_ref();
    let changes = wanted.zip(labels).and_then(|(wanted, has)| labels_to_match(wanted, name, has));
    let id = Id { namespace: "", group: "", kind: "Namespace", name };
    let patch = changes.map(|labels| serde_json::json!({"metadata": {"labels": labels}}));
    Some((message, patch.map(|patch| explainer.kubectl.patch(id, &patch))))
}

/// The fix for whatever Kueue's configuration lacks, which only its installer may write.
pub fn reconfigure(explainer: &Explainer<'_>, finding: Finding) -> Finding {
    let mut words = vec!["plan", "-o", "kueue-config"];
    words.extend(explainer.snapshot.managed_stack().is_none().then_some("--recommended"));
    finding.fix(
        "An administrator can add it to Kueue's configuration. This prints that with what the cluster calls for, and how to apply it",
        explainer.kubectl.steward(&words),
    )
}

/// Nothing restarts it when its ConfigMap is edited by hand.
pub fn restart(explainer: &Explainer<'_>, kueue: &PlainKueue, finding: Finding) -> Finding {
    let words = ["rollout", "restart", "deployment", &kueue.key.name, "-n", &kueue.key.namespace];
    let advice = "Unless a rollout is under way, an administrator can start one";
    finding.outlook(Outlook::Unsure).fix(advice, explainer.kubectl.run(&words))
}
