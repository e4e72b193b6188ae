//! The `Kueue` resource as a whole: whether a write is due, and what it holds.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    capabilities::Support,
    commands,
    context::Context,
    desired::{Action, Content, Desired, KueueContent, Update},
    devices,
    draft::Draft,
    frameworks,
    legacy::{self, Legacy, translation::Translation},
    origins::Origins,
    report::{Report, Topic, Verdict, Why, why},
    settings,
};
use crate::{
    api::names::{LEGACY_ANNOTATION, ORIGINS_ANNOTATION, SINGLETON_NAME},
    cluster::{facts::LiveKueue, questions::Question, source::Source},
    k8s::{managed_fields::dotted, meta::Key},
    kueue::config::{KueueSpec, takes_unlabelled},
    store::Revision,
    text::some_of,
};

#[derive(Debug, Default)]
pub struct KueuePlan {
    pub object: Option<Desired>,
    /// The spec that Kueue will run with, if there will be one.
    pub in_force: Option<KueueSpec>,
}

struct Composed {
    result: KueueSpec,
    applied: KueueSpec,
    origins: Origins,
    rests_on: Vec<Question>,
    report: Report,
}

pub fn plan(context: &Context<'_>, report: &mut Report) -> KueuePlan {
    let entry = context.cluster.kueue.only();
    let absent = LiveKueue::default();
    let live = entry.map_or(&absent, |entry| &entry.fact);
    let unchanged = || KueuePlan { object: None, in_force: entry.map(|_| live.spec.clone()) };
    let hold = |report: &mut Report, why: Why| {
        report.replace(Topic::Kueue, SINGLETON_NAME, Verdict::withheld(why).blocking());
        unchanged()
    };
    let legacy = match prepare(context, live, report) {
        Ok(legacy) => legacy,
        Err(why) => return hold(report, why),
    };
    let translation = legacy.in_force(context, live);
    let mut draft = Draft {
        context,
        live,
        exists: entry.is_some(),
        origins: Origins::of(live),
        legacy: &translation,
        restarts: false,
    };
    let Composed { mut result, mut applied, origins, rests_on, report: extended } =
        compose_for_one_restart(&mut draft, report);
    *report = extended;
    let due = draft.restarts;
    manage(live, due, [&mut result, &mut applied], report);
    if due && let Some(why) = refusal(context, &result) {
        return hold(report, why);
    }
    if entry.is_some() && !context.is_managed() {
        if due {
            report_drift(&draft, &result, report);
        }
        return unchanged();
    }

    let annotations = annotations(&origins, &legacy);
    let content = |spec, annotations| Content::Kueue(Box::new(KueueContent { spec, annotations }));
    let remembered = origins.of_owned(live) == draft.origins.of_owned(live)
        && legacy.translation == Translation::remembered(live);
    let action = match entry {
        None => Action::Create,
        Some(_) if !due && remembered => Action::Keep,
        Some(entry) => update(&entry.revision, live, content(result.clone(), annotations.clone())),
    };
    let desired = Desired {
        key: Key::named(SINGLETON_NAME),
        content: content(applied, annotations),
        action,
        rests_on,
    };
    // Quota must follow the mappings that Kueue really has.
    let stuck = desired.is_change()
        && context.cluster.setbacks.contains_key(&(Source::Kueue, desired.key.clone()));
    KueuePlan {
        in_force: if stuck { unchanged().in_force } else { Some(result) },
        object: Some(desired),
    }
}

/// The legacy settings to carry over, or why the `Kueue` resource may not be written now.
fn prepare(context: &Context<'_>, live: &LiveKueue, report: &mut Report) -> Result<Legacy, Why> {
    let entry = context.cluster.kueue.only();
    if entry.is_some_and(|entry| entry.terminating) {
        return Err(why!(
            Terminating,
            "the Kueue resource is being deleted; it is created again once it has gone"
        ));
    }
    if entry.is_some() && !live.ownership.is_recorded() {
        report.note(
            "The Kueue resource has no managedFields, so its settings count as someone else's. \
             Save it with --show-managed-fields.",
        );
    }
    let legacy = legacy::current(context, live, report);
    if let (None, Some(Why { reason, message })) = (entry, &legacy.fault) {
        let message =
            format!("the Kueue resource is not created without its legacy settings: {message}");
        return Err(Why { reason: *reason, message });
    }
    Ok(legacy)
}

fn annotations(origins: &Origins, legacy: &Legacy) -> BTreeMap<&'static str, String> {
    let all =
        [(ORIGINS_ANNOTATION, origins.annotation()), (LEGACY_ANNOTATION, legacy.annotation())];
    all.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
}

/// If the spec has to change, sets `draft.restarts` and composes it again, with the changes that
/// are not worth a restart of their own.
fn compose_for_one_restart(draft: &mut Draft<'_>, report: &Report) -> Composed {
    let composed = compose(draft, report);
    if draft.exists && composed.result.sorted() == draft.live.spec.sorted() {
        return composed;
    }
    draft.restarts = true;
    compose(draft, &Report { questions: composed.report.questions, ..report.clone() })
}

fn compose(draft: &Draft<'_>, report: &Report) -> Composed {
    let mut report = report.clone();
    let settings = settings::plan(draft, &mut report);
    let unlabelled = takes_unlabelled(&settings.result);
    let frameworks = frameworks::plan(draft, unlabelled, &mut report);
    let devices = devices::plan(draft, &mut report);
    let state = &draft.live.spec.management_state;
    let spec = |frameworks, mappings, settings| KueueSpec {
        management_state: state.clone(),
        frameworks,
        mappings,
        settings,
    };
    Composed {
        result: spec(frameworks.result, devices.result, settings.result),
        applied: spec(frameworks.applied, devices.applied, settings.applied),
        origins: Origins { requested_frameworks: frameworks.requested, ..devices.origins },
        rests_on: frameworks.rests_on,
        report,
    }
}

/// kueue-operator runs Kueue whether or not `managementState` is set, so that alone is no reason to write.
fn manage(
    live: &LiveKueue,
    due: bool,
    [result, applied]: [&mut KueueSpec; 2],
    report: &mut Report,
) {
    let managed = Some("Managed".to_owned());
    match &live.spec.management_state {
        None if due => {
            (result.management_state, applied.management_state) = (managed.clone(), managed)
        }
        Some(state) if state != "Managed" => {
            applied.management_state = None;
            let owner = live.ownership.theirs(&dotted("spec.managementState")).unwrap_or_default();
            let why = why!(
                OwnedByOther,
                "{owner} set its managementState to {state}. To undo that: {}",
                commands::manage_kueue()
            );
            report.add(Topic::Kueue, SINGLETON_NAME, Verdict::conflict(why).blocking());
        }
        _ => {}
    }
}

/// Checks the whole spec: one value that the CRD refuses, even someone else's, fails the whole write.
fn refusal(context: &Context<'_>, result: &KueueSpec) -> Option<Why> {
    if result.frameworks.is_empty() {
        return Some(why!(
            DisabledByUser,
            "Kueue needs at least one framework; take one out of frameworks.disable"
        ));
    }
    match context.capabilities.schema("the result", "spec", Some(&result.to_json())) {
        Support::No(why) => Some(why),
        _ => None,
    }
}

fn update(of: &Revision, live: &LiveKueue, after: Content) -> Action {
    let ours = [ORIGINS_ANNOTATION, LEGACY_ANNOTATION].into_iter();
    let annotations =
        ours.filter_map(|key| Some((key, live.annotations.get(key)?.clone()))).collect();
    let before = Content::Kueue(Box::new(KueueContent { spec: live.spec.clone(), annotations }));
    Action::Update(Box::new(Update { after: Some(after), ..Update::new(of, false, Some(before)) }))
}

/// Under `Unmanaged`, what `Managed` would change becomes a conflict.
fn report_drift(draft: &Draft<'_>, result: &KueueSpec, report: &mut Report) {
    fn differing<T: Ord + Clone>(
        a: impl IntoIterator<Item = T>,
        b: impl IntoIterator<Item = T>,
    ) -> Vec<T> {
        BTreeSet::from_iter(a).symmetric_difference(&BTreeSet::from_iter(b)).cloned().collect()
    }
    let live = &draft.live.spec;
    let charges = |spec: &KueueSpec| {
        let mappings = spec.mappings.iter().flat_map(|mapping| {
            mapping
                .device_class_names
                .iter()
                .map(|class| (class.clone(), mapping.name.clone(), mapping.sources.clone()))
        });
        mappings.collect::<Vec<_>>()
    };
    let frameworks = differing(&live.frameworks, &result.frameworks);
    let classes: BTreeSet<String> =
        differing(charges(live), charges(result)).into_iter().map(|(class, ..)| class).collect();
    let settings =
        differing(&live.settings, &result.settings).into_iter().map(|setting| &setting.path);
    let requested =
        draft.context.asked.dra.device_class_mappings.iter().map(|requested| &requested.mapping);
    let mappings = requested
        .chain(&draft.legacy.mappings)
        .filter(|mapping| classes.iter().any(|class| mapping.has_class(class)));

    let subjects = (frameworks.iter().map(|name| (Topic::Framework, *name)))
        .chain(classes.iter().map(|class| (Topic::DeviceClass, class)))
        .chain(mappings.map(|mapping| (Topic::Mapping, &mapping.name)));
    for (topic, name) in subjects {
        let Some(Verdict { outcome, why, blocks_ready, .. }) = report.get(topic, name).cloned()
        else {
            continue;
        };
        let why = why!(
            Drift,
            "under Managed this would be {outcome} ({}), but the stack is Unmanaged",
            why.message
        );
        report.replace(topic, name, Verdict::conflict(why).blocking_if(blocks_ready));
    }
    let all: BTreeSet<&String> =
        frameworks.iter().copied().chain(&classes).chain(settings).collect();
    let why = why!(
        Drift,
        "the Kueue resource differs from what the cluster calls for in {}. `queue-steward plan` \
         shows more, and managementState Managed applies it",
        some_of(all, 8)
    );
    report.add(Topic::Kueue, SINGLETON_NAME, Verdict::conflict(why));
}
