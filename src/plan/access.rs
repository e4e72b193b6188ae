//! Who may administer queues, and who may see them.

use std::collections::BTreeSet;

use super::{
    commands,
    context::Context,
    desired::{Action, Content, Desired},
    report::{Report, Topic, Verdict, why},
};
use crate::{
    api::names::{ADMIN_BINDING, BATCH_ADMIN_ROLE, QUEUE_VIEWER_ROLE},
    cluster::{
        facts::{AdminBinding, Subject},
        source::Source,
        table::Entry,
    },
    k8s::meta::Key,
    kueue::names::BATCH_USER_LABEL,
    text::shell_word,
};

const EVERYBODY: [&str; 4] = [
    "system:authenticated",
    "system:authenticated:oauth",
    "system:unauthenticated",
    "system:serviceaccounts",
];

pub fn plan(context: &Context<'_>, report: &mut Report) -> impl Iterator<Item = Desired> + use<> {
    admin_binding(context, report).into_iter().chain(viewer_role(context, report))
}

fn admin_binding(context: &Context<'_>, report: &mut Report) -> Option<Desired> {
    // Kueue's chart begins every name with the release's.
    let helm = context.capabilities.plain().filter(|plain| plain.deployment.helm.is_some());
    let prefix = helm.and_then(|plain| plain.key.name.strip_suffix("-controller-manager"));
    let role = prefix.map_or(BATCH_ADMIN_ROLE.to_owned(), |it| format!("{it}-batch-admin-role"));
    let mut subjects = Vec::new();
    for group in context.asked.admin_groups.iter().collect::<BTreeSet<_>>() {
        let refusal = match group.trim() {
            "" => why!(GroupTooWide, "an empty group name is never bound"),
            name if EVERYBODY.contains(&name) => why!(
                GroupTooWide,
                "{name} would make everybody a queue administrator; take it out of adminGroups"
            ),
            _ if role != BATCH_ADMIN_ROLE => why!(
                DependencyMissing,
                "this Kueue's role is {role}, and queue-steward may bind only {BATCH_ADMIN_ROLE}. Take \
                 the group out of adminGroups, and run: kubectl create clusterrolebinding {0} \
                 --clusterrole={0} --group={1}",
                shell_word(&role),
                shell_word(group),
            ),
            _ => {
                subjects.push(Subject { kind: "Group".to_owned(), name: group.clone() });
                continue;
            }
        };
        report.add(Topic::AdminGroup, group, Verdict::withheld(refusal).blocking());
    }

    let (bindings, key) = (&context.cluster.admin_binding, Key::named(ADMIN_BINDING));
    let action = match bindings.only() {
        _ if !bindings.is_known() => return None,
        None if subjects.is_empty() => return None,
        None => Action::Create,
        Some(live) if live.terminating => return None,
        Some(live) if live.fact.role == BATCH_ADMIN_ROLE && live.fact.subjects == subjects => {
            Action::Keep
        }
        Some(Entry { fact: AdminBinding { theirs: Some(owner), .. }, .. }) => {
            let fix = commands::kubectl("delete", Source::AdminBinding, &key);
            let why = why!(
                OwnedByOther,
                "the binding differs from adminGroups and is owned by {owner}. To have it made anew: {fix}"
            );
            let verdict = Verdict::conflict(why).vital_if(!subjects.is_empty());
            report.add(Topic::Access, ADMIN_BINDING, verdict);
            return None;
        }
        Some(live) => {
            let before = Content::AdminBinding(live.fact.subjects.clone());
            Action::update(&live.revision, false, Some(before))
        }
    };
    for subject in &subjects {
        let why = why!(Requested, "bound to {BATCH_ADMIN_ROLE}");
        report.add(Topic::AdminGroup, &subject.name, Verdict::enabled(why));
    }
    Some(Desired::new(key, Content::AdminBinding(subjects), action))
}

fn viewer_role(context: &Context<'_>, report: &mut Report) -> Option<Desired> {
    let roles = &context.cluster.viewer_role;
    let role = roles.only().filter(|role| roles.is_known() && !role.terminating)?;
    match role.fact.batch_user_label.as_deref() {
        None => Some(Desired::new(
            Key::named(QUEUE_VIEWER_ROLE),
            Content::ViewerRole,
            Action::update(&role.revision, false, None),
        )),
        Some("true") => None,
        Some(other) => {
            let why = why!(
                OwnedByOther,
                "someone set {BATCH_USER_LABEL} to {other:?}, so batch users cannot see ClusterQueues"
            );
            report.add(Topic::Access, QUEUE_VIEWER_ROLE, Verdict::conflict(why));
            None
        }
    }
}
