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
    let stop = format!(
        "kubectl scale deployment {} -n {} --replicas=0",
        shell_word(&first.name),
        shell_word(&first.namespace)
    );
    let why = if cluster.assumed.operators.contains_key(KUEUE_OPERATOR) {
        report.note(format!("This is the plan for when the Deployment {names} has been stopped."));
        return Ok(());
    } else if has_operator && cluster.kueue.only().is_some() {
        why!(
            MultipleKueues,
            "the Deployment {names} runs a Kueue beside kueue-operator's, and both admit work \
             against the same quota. To stop it: {stop}"
        )
    } else if all.len() == 1 {
        why!(
            MultipleKueues,
            "the Kueue resource is not created while the Deployment {names} runs a Kueue, whose \
             queues are kept meanwhile. To move to kueue-operator, stop it, and keep its CRDs: {stop}"
        )
    } else {
        return Err(why!(
            MultipleKueues,
            "nothing is changed while there are several Kueues, in the Deployments {names}. Leave \
             one running, and delete the others or scale them to zero"
        ));
    };
    report.add(Topic::Kueue, SINGLETON_NAME, Verdict::conflict(why).blocking());
    Ok(())
}
