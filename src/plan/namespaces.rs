//! Giving the managed label, once, to namespaces that have the older label or a team's.

use super::{
    commands,
    context::Context,
    desired::{Action, Content, Desired},
    disruption::{Change, Guard},
    report::{Report, Topic, Verdict, why},
};
use crate::{
    api::status::Reason,
    cluster::{enrolment::Enrolment, facts::Namespace, source::Source},
    k8s::meta::Key,
    kueue::{
        config::{KueueSpec, takes_unlabelled},
        framework::Framework,
        names::MANAGED_LABEL,
    },
    store::Entry,
};

/// `in_force` is the spec that Kueue will run with.
pub fn plan(
    context: &Context<'_>,
    in_force: Option<&KueueSpec>,
    report: &mut Report,
) -> Vec<Desired> {
    let cluster = context.cluster;
    let live = context.capabilities.live_spec();
    // The label may land before or after a change to the spec.
    let specs = || live.into_iter().chain(in_force);
    let unread = context.capabilities.plain().is_some() && live.is_none();
    let unlabelled = unread || specs().any(|spec| takes_unlabelled(&spec.settings));
    let guard = match live {
        Some(_) => {
            let names = specs().flat_map(|spec| &spec.frameworks);
            Guard::new(context, names.filter_map(|name| Framework::named(name)), unlabelled)
        }
        None => Guard::for_any_framework(context, unlabelled),
    };
    let known = cluster.namespaces.iter().filter(|_| cluster.namespaces.is_known());
    let mut objects = Vec::new();
    for (key, entry) in known.filter(|(_, entry)| !entry.terminating) {
        let update = || Action::update(&entry.revision, false, None);
        let enrolment = cluster.enrolment(&key.name, entry.fact);
        if enrolment == Enrolment::Declined {
            objects.push(Desired::new(key.clone(), Content::DeclinedNamespace, update()));
        }
        if !enrolment.is_managed() && entry.fact != Namespace::OptedOut {
            report_outside_its_team(context, key, entry, report);
        }
        if enrolment != Enrolment::Due {
            continue;
        }
        match guard.check(Change::Manage(&key.name), report) {
            Ok(rests_on) => objects.push(Desired {
                key: key.clone(),
                content: Content::ManagedNamespace,
                action: update(),
                rests_on,
            }),
            Err(objection) => {
                let label = commands::kubectl("label", Source::Namespaces, key);
                let why = why!(
                    WouldDisrupt,
                    "{objection}. It is added once nothing would be disturbed. To go ahead regardless: {label} {MANAGED_LABEL}=true"
                );
                report.add(Topic::Namespace, &key.name, Verdict::withheld(why));
            }
        }
    }
    report_unselected(context, report);
    objects
}

fn report_outside_its_team(
    context: &Context<'_>,
    key: &Key,
    namespace: &Entry<Namespace>,
    report: &mut Report,
) {
    let Some(sharing) = context.asked.sharing.as_ref().filter(|_| context.asked.auto_create_queues)
    else {
        return;
    };
    let named = namespace.label(sharing.namespace_label());
    if let Some(team) = named.filter(|name| sharing.teams.iter().any(|team| team.name == *name)) {
        let why = why!(
            NamespaceNotSelected,
            "it has the label of team {team} and no managed label, so its jobs run outside Kueue. \
             To enrol it, or with false to keep it out: {} {MANAGED_LABEL}=true",
            commands::kubectl("label", Source::Namespaces, key)
        );
        report.add(Topic::Namespace, &key.name, Verdict::fallback(why));
    }
}

/// Without kueue-operator, our label gives a namespace its queue and does not make Kueue manage it.
fn report_unselected(context: &Context<'_>, report: &mut Report) {
    let (cluster, Some(kueue)) = (context.cluster, context.capabilities.plain()) else { return };
    let Ok(config) = &kueue.config else { return };
    let labelled =
        cluster.namespaces.iter().filter(|(_, namespace)| namespace.fact == Namespace::Managed);
    for (key, _) in labelled {
        let labels = cluster.namespace_labels.by_key(key).map(|entry| entry.fact.0.to_map());
        if kueue.manages(&key.name, labels) == Some(false) {
            let why = why!(
                NamespaceNotSelected,
                "it has the label {MANAGED_LABEL}=true, but Kueue manages only namespaces with {}; \
                 label it so, or widen managedJobsNamespaceSelector",
                config.selector
            );
            report.add(Topic::Namespace, &key.name, Verdict::conflict(why));
        }
    }
}

/// Whether [`plan`] has left the namespace without the managed label.
pub fn is_held_back(report: &Report, namespace: &str) -> bool {
    report
        .get(Topic::Namespace, namespace)
        .is_some_and(|verdict| verdict.why.reason == Reason::WouldDisrupt)
}
