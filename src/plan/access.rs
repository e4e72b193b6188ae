//! Who may administer queues, and who may see them.

use std::collections::BTreeSet;

use super::{
    commands,
    context::Context,
    desired::{Action, Content, Desired},
    report::{Report, Topic, Verdict, why},
};
use crate::{
    api::names::{ADMIN_BINDING, BATCH_ADMIN_ROLE, QUEUE_VIEWER_ROLE, VIEWER_BINDING, VIEWER_ROLE},
    cluster::facts::{AdminBinding, Subject},
    k8s::meta::Key,
    kueue::names::BATCH_USER_LABEL,
    store::{Entry, FactTable},
    text::shell_word,
};

const ANONYMOUS: &str = "system:unauthenticated";
const EVERYBODY: [&str; 4] =
    ["system:authenticated", "system:authenticated:oauth", ANONYMOUS, "system:serviceaccounts"];

/// A list of groups in the stack, and the ClusterRoleBinding that gives them a role.
struct Grant<'a> {
    setting: &'a str,
    groups: &'a [String],
    topic: Topic,
    role: &'a str,
    /// The name that the role has in this cluster. We may bind it only if that is `role`.
    actual_role: &'a str,
    binding: &'a str,
    live: &'a FactTable<AdminBinding>,
    content: fn(Vec<Subject>) -> Content,
    /// Groups that are never bound, and what binding one would do.
    too_wide: (&'a [&'a str], &'a str),
}

pub fn plan(context: &Context<'_>, report: &mut Report) -> impl Iterator<Item = Desired> + use<> {
    // Kueue's chart begins every name with the release's.
    let helm = context.capabilities.plain().filter(|plain| plain.deployment.helm.is_some());
    let prefix = helm.and_then(|plain| plain.key.name.strip_suffix("-controller-manager"));
    let renamed = prefix.map(|prefix| format!("{prefix}-batch-admin-role"));
    let admins = Grant {
        setting: "adminGroups",
        groups: &context.asked.admin_groups,
        topic: Topic::AdminGroup,
        role: BATCH_ADMIN_ROLE,
        actual_role: renamed.as_deref().unwrap_or(BATCH_ADMIN_ROLE),
        binding: ADMIN_BINDING,
        live: &context.cluster.admin_binding,
        content: Content::AdminBinding,
        too_wide: (&EVERYBODY, "make everybody a queue administrator"),
    };
    let viewers = Grant {
        setting: "viewerGroups",
        groups: &context.asked.viewer_groups,
        topic: Topic::ViewerGroup,
        role: VIEWER_ROLE,
        actual_role: VIEWER_ROLE,
        binding: VIEWER_BINDING,
        live: &context.cluster.viewer_binding,
        content: Content::ViewerBinding,
        too_wide: (&[ANONYMOUS], "show the queues to anonymous requests"),
    };
    [bind(admins, report), bind(viewers, report), viewer_role(context, report)]
        .into_iter()
        .flatten()
}

fn bind(grant: Grant<'_>, report: &mut Report) -> Option<Desired> {
    let Grant { setting, groups, topic, role, actual_role, binding, live, content, too_wide } =
        grant;
    let mut subjects = Vec::new();
    for group in groups.iter().collect::<BTreeSet<_>>() {
        let refusal = match group.trim() {
            "" => why!(GroupTooWide, "an empty group name is never bound"),
            name if too_wide.0.contains(&name) => {
                why!(GroupTooWide, "{name} would {}; take it out of {setting}", too_wide.1)
            }
            _ if actual_role != role => why!(
                DependencyMissing,
                "this Kueue's role is {actual_role}, and queue-steward may bind only {role}. Take \
                 the group out of {setting}, and run: kubectl create clusterrolebinding {0} \
                 --clusterrole={0} --group={1}",
                shell_word(actual_role),
                shell_word(group),
            ),
            _ => {
                subjects.push(Subject { kind: "Group".to_owned(), name: group.clone() });
                continue;
            }
        };
        report.add(topic, group, Verdict::withheld(refusal).blocking());
    }

    let (key, wanted) = (Key::named(binding), content(subjects.clone()));
    let action = match live.only() {
        _ if !live.is_known() => return None,
        None if subjects.is_empty() => return None,
        None => Action::Create,
        Some(live) if live.terminating => return None,
        Some(live) if live.fact.role == role && live.fact.subjects == subjects => Action::Keep,
        Some(Entry { fact: AdminBinding { theirs: Some(owner), .. }, .. }) => {
            let fix = commands::kubectl("delete", wanted.source(), &key);
            let why = why!(
                OwnedByOther,
                "the binding differs from {setting} and is owned by {owner}. To have it made anew: {fix}"
            );
            let verdict = Verdict::conflict(why).blocking_if(!subjects.is_empty());
            report.add(Topic::Access, binding, verdict);
            return None;
        }
        Some(live) => {
            Action::update(&live.revision, false, Some(content(live.fact.subjects.clone())))
        }
    };
    for subject in &subjects {
        report.add(topic, &subject.name, Verdict::enabled(why!(Requested, "bound to {role}")));
    }
    Some(Desired::new(key, wanted, action))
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
