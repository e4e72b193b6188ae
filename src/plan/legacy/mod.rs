//! Carrying over the configuration file of an earlier Kueue installation.
//!
//! The file becomes a [`Translation`], which depends on no release and is kept in an annotation.
//! `plan::settings` then takes from it what the installed release supports and nobody else has set.

mod file;
mod translate;
pub mod translation;

use translation::{Carried, Translation};

use super::{
    capabilities::unreadable,
    context::Context,
    origins::Origins,
    report::{Report, Topic, Verdict, Why, why},
};
use crate::{
    api::names::{LEGACY_CONFIG_KEY, LEGACY_CONFIG_MAP},
    cluster::{facts::LiveKueue, source::Source},
    k8s::meta::Key,
    kueue::config::Setting,
};

#[derive(Debug)]
pub struct Legacy {
    /// The last good one.
    pub translation: Option<Translation>,
    /// Why the ConfigMap gives none, unless that is because it does not exist.
    pub fault: Option<Why>,
}

impl Legacy {
    /// With a fault and no last good translation, whatever may have come from the file stays.
    pub fn in_force(&self, context: &Context<'_>, live: &LiveKueue) -> Translation {
        match (&self.translation, &self.fault) {
            (Some(translation), _) => translation.clone().with_defaults(),
            (None, Some(_)) => presumed(context, live),
            (None, None) => Translation::default(),
        }
    }

    pub fn annotation(&self) -> Option<String> {
        serde_json::to_string(self.translation.as_ref()?).ok()
    }
}

fn presumed(context: &Context<'_>, live: &LiveKueue) -> Translation {
    let Origins { requested_frameworks: frameworks, requested_classes, .. } = Origins::of(live);
    let ours = live.spec.settings.iter().filter(|setting| live.ownership.ours(&setting.steps()));
    let carried =
        |setting: &Setting| Carried { from: setting.path.clone(), setting: setting.clone() };
    let in_stack = &context.asked.dra.device_class_mappings;
    let mappings = live.spec.mappings.iter().filter(|mapping| {
        mapping.device_class_names.iter().all(|class| requested_classes.contains(class))
            && !in_stack.iter().any(|asked| asked.mapping.overlaps(mapping))
    });
    Translation {
        frameworks,
        settings: ours.map(carried).collect(),
        mappings: mappings.cloned().collect(),
        ..Translation::default()
    }
}

pub fn current(context: &Context<'_>, live: &LiveKueue, report: &mut Report) -> Legacy {
    let remembered = Translation::remembered(live);
    let Some(asked) = &context.asked.legacy_config else {
        return Legacy { translation: remembered, fault: None };
    };
    let (maps, key) =
        (&context.cluster.legacy_config, Key::new(&asked.namespace, LEGACY_CONFIG_MAP));
    let meanwhile = remembered.as_ref().map(|_| "its last good translation stays in force");
    let mut withhold = |verdict: Verdict| {
        report.add(Topic::Legacy, LEGACY_CONFIG_MAP, verdict.and(meanwhile));
    };
    let read = match maps.by_key(&key) {
        _ if !maps.is_known() => Err(unreadable(Source::LegacyConfig)),
        None => {
            let why = why!(DependencyMissing, "the ConfigMap {key} does not exist");
            withhold(Verdict::withheld(why).harmless());
            return Legacy { translation: remembered, fault: None };
        }
        Some(map) => (map.fact.text.as_deref().ok_or_else(|| "the key is missing".to_owned()))
            .and_then(Translation::of)
            .map_err(|problem| {
                why!(InvalidLegacyConfig, "ConfigMap {key}, key {LEGACY_CONFIG_KEY}: {problem}")
            }),
    };
    match read {
        Ok(translation) => Legacy { translation: Some(translation), fault: None },
        Err(why) => {
            withhold(Verdict::withheld(why.clone()).blocking());
            Legacy { translation: remembered, fault: Some(why) }
        }
    }
}
