//! Names in the stack that stand for nothing.

use super::{
    legacy::translation::Translation,
    report::{Report, Topic, Verdict, Why, why},
};
use crate::{
    api::{
        names::LEGACY_CONFIG_MAP,
        stack::{KueueComponent, ManagementState},
    },
    cluster::{Cluster, facts::Stack},
    k8s::meta::Key,
    store::AnyTable,
    text::nearest,
};

/// An error says why nothing may be written: without a misspelt `disable` or `legacyConfig`, the
/// rest of Kueue's settings ask for what their author did not want, and no good ones are known.
pub fn check_fields(stack: &Stack, report: &mut Report) -> Result<(), Why> {
    let asked = &stack.spec.components.kueue;
    let goes_on =
        stack.uses_last_good_settings && asked.management_state != ManagementState::Removed;
    for field in &asked.unknown_fields {
        let what = if goes_on && field.is_meant_for_kueue() {
            "unknown field, so Kueue's last good settings stay in force"
        } else {
            "unknown field"
        };
        let why = match &field.nearest {
            Some(meant) => why!(UnknownField, "{what}; did you mean {meant}?"),
            None => why!(
                UnknownField,
                "{what}; `kubectl explain dss.spec --recursive` lists those that exist"
            ),
        };
        report.add(Topic::Field, &field.path, Verdict::withheld(why).blocking());
    }
    match asked.unknown_fields.iter().find(|field| field.is_under_kueue()) {
        Some(field) if !goes_on => Err(why!(
            UnknownField,
            "no good settings are stored, so nothing is changed because of {field}"
        )),
        _ => Ok(()),
    }
}

pub fn check_legacy_namespace(asked: &KueueComponent, cluster: &Cluster, report: &mut Report) {
    let Some(name) = asked.legacy_config.as_ref().map(|legacy| &legacy.namespace) else { return };
    let namespaces = &cluster.namespaces;
    // Every cluster has namespaces, so files without any have left them out.
    if !namespaces.is_known()
        || namespaces.is_empty()
        || namespaces.named(name).found().is_some()
        || cluster.legacy_config.by_key(&Key::new(name, LEGACY_CONFIG_MAP)).is_some()
    {
        return;
    }
    let meant = nearest(name, namespaces.iter().map(|(key, _)| key.name.as_str()));
    let translated = cluster.kueue.only().and_then(|kueue| Translation::remembered(&kueue.fact));
    let advice = match (meant, translated) {
        (Some(meant), _) => format!("did you mean {meant}?"),
        // The earlier installation has been carried over, and then removed.
        (None, Some(_)) => return,
        (None, None) => "correct it, or remove legacyConfig".to_owned(),
    };
    let why = why!(
        DependencyMissing,
        "legacyConfig.namespace is {name}, and there is no such namespace; {advice}"
    );
    report.add(Topic::Legacy, LEGACY_CONFIG_MAP, Verdict::withheld(why).blocking());
}
