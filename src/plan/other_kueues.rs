//! Two Kueues in one cluster would each admit work against the same quota.

use super::{
    report::{Report, Topic, Verdict, Why, why},
    versions::Operators,
};
use crate::{
    api::names::{KUEUE_OPERATOR, SINGLETON_NAME},
    cluster::{Cluster, plain_kueue::candidates},
    kueue::deployment::State,
    text::{shell_word, some_of},
};

/// Kueue's webhooks fail closed, and its CRDs hold every queue.
const HOW_TO_REMOVE: &str = "with its webhook configurations, which would refuse new pods once it \
                             has stopped, and keep the CRDs";
/// kueue-operator cannot take over an APIService that exists. The Deployment goes last, because the
/// `Kueue` resource is created as soon as it has gone.
const IN_THE_WAY: &str =
    "mutatingwebhookconfigurations,validatingwebhookconfigurations,apiservices,deployments";

/// An error where it cannot be told which Kueue counts.
pub fn check(cluster: &Cluster, operators: &Operators, report: &mut Report) -> Result<(), Why> {
    let all = candidates(&cluster.kueue_deployments);
    let has_operator = operators.get(KUEUE_OPERATOR).is_some();
    let Some(&(first, deployment)) = all.first() else { return Ok(()) };
    let stopped = deployment.state == State::ScaledToZero;
    if (has_operator && stopped) || (!has_operator && all.len() == 1) {
        return Ok(());
    }
    let names = some_of(all.iter().map(|(key, _)| key), 4);
    let why = if cluster.assumed.operators.contains_key(KUEUE_OPERATOR) {
        report.note(format!("This is the plan for when the Deployment {names} has been stopped."));
        return Ok(());
    } else if has_operator && cluster.kueue.only().is_some() {
        why!(
            MultipleKueues,
            "the Deployment {names} runs a Kueue beside kueue-operator's, and both admit work \
             against the same quota. Delete it {HOW_TO_REMOVE}"
        )
    } else if all.len() == 1 {
        why!(
            MultipleKueues,
            "the Kueue resource is not created while the Deployment {names} runs a Kueue, whose \
             queues are kept meanwhile. To move to kueue-operator, delete it {HOW_TO_REMOVE}: \
             kubectl delete {IN_THE_WAY} -n {} -l app.kubernetes.io/name=kueue",
            shell_word(&first.namespace)
        )
    } else {
        return Err(why!(
            MultipleKueues,
            "nothing is changed while there are several Kueues, in the Deployments {names}. Leave \
             one running. Delete each other {HOW_TO_REMOVE}"
        ));
    };
    report.add(Topic::Kueue, SINGLETON_NAME, Verdict::conflict(why).blocking());
    Ok(())
}
