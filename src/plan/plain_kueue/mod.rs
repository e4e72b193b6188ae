//! The back end for a Kueue that kueue-operator does not run.
//!
//! Its configuration is its installer's, so nothing is written. Frameworks and mappings are planned
//! as for a `Kueue` resource whose entries are all someone else's, and what is lacking is `Drift`.

mod file;

pub use file::KueueConfig;

use super::{
    backend::KueuePlan,
    capabilities::Support,
    commands,
    context::Context,
    devices,
    draft::Draft,
    fair_sharing::FairSharing,
    frameworks,
    legacy::translation::Translation,
    origins::Origins,
    report::{Report, Topic, Verdict, Why, why},
};
use crate::{
    api::names::{LEGACY_CONFIG_MAP, SINGLETON_NAME},
    cluster::{
        facts::LiveKueue,
        plain_kueue::{Config, ConfigFault, PlainKueue},
    },
    k8s::managed_fields::Ownership,
    kueue::{
        config::{KueueSpec, takes_unlabelled},
        deployment::VERSION_LABEL,
        mapping::Mapping,
        scheduler_settings::SchedulerSettings,
    },
    store::AnyTable,
    text::{shell_word, some_of},
};

const HOW: &str =
    "`queue-steward plan -o kueue-config` prints it, with the command that applies it";

/// With the file that Kueue should have, or why that cannot be said.
pub fn plan(
    context: &Context<'_>,
    kueue: &PlainKueue,
    report: &mut Report,
) -> (KueuePlan, Result<KueueConfig, String>) {
    report_version(kueue, report);
    if context.asked.legacy_config.is_some() {
        let why = why!(
            DependencyMissing,
            "legacyConfig is carried over only to kueue-operator's Kueue resource"
        );
        report.add(Topic::Legacy, LEGACY_CONFIG_MAP, Verdict::withheld(why).harmless());
    }
    let (in_force, file) = match &kueue.config {
        Ok(config) => (Some(countable(config, report)), compose(context, kueue, config, report)),
        Err(fault) => (without_config(context, kueue, fault, report), Err(fault.to_string())),
    };
    (KueuePlan { object: None, in_force }, file)
}

fn report_version(kueue: &PlainKueue, report: &mut Report) {
    if kueue.build.version.is_none() {
        let why = why!(
            VersionUnknown,
            "the image {} of the Deployment {} names no version, so only what Kueue {} has is \
             counted on. To say which it is: kubectl label deployment {} -n {} --overwrite \
             {VERSION_LABEL}=VERSION",
            kueue.deployment.image,
            kueue.key,
            kueue.build.oldest.series(),
            shell_word(&kueue.key.name),
            shell_word(&kueue.key.namespace),
        );
        report.add(Topic::Kueue, "version", Verdict::withheld(why));
    }
}

/// Only mappings bear on quota, so a cluster without a DeviceClass gets its queues all the same.
fn without_config(
    context: &Context<'_>,
    kueue: &PlainKueue,
    fault: &ConfigFault,
    report: &mut Report,
) -> Option<KueueSpec> {
    let classes = &context.cluster.device_classes;
    let harmless = classes.is_known() && classes.is_empty();
    let meanwhile = if harmless {
        "every framework counts as on in the checks for running work"
    } else {
        "the queues stay as they are"
    };
    let state = format!("the configuration of {} is unknown, and {meanwhile}: {fault}", kueue.key);
    let why = match fault {
        ConfigFault::Unreadable(key) if key.name != LEGACY_CONFIG_MAP => why!(
            ReadFailed,
            "{state}. That takes list and watch on its name, which queue-steward's chart grants with \
             --set kueue.configMapName={}",
            shell_word(&key.name)
        ),
        ConfigFault::Unreadable(_) => why!(ReadFailed, "{state}"),
        ConfigFault::Invalid(..) => why!(InvalidKueueConfig, "{state}"),
        ConfigFault::Missing(_) | ConfigFault::Elsewhere(_) => why!(DependencyMissing, "{state}"),
    };
    report.add(Topic::Kueue, SINGLETON_NAME, Verdict::withheld(why).blocking());
    harmless.then(KueueSpec::default)
}

/// The spec in force, without the mappings in whose unit we cannot count devices.
fn countable(config: &Config, report: &mut Report) -> KueueSpec {
    let (mut spec, resources) = (config.spec.clone(), &config.file.settings.resources);
    for mapping in resources.device_class_mappings.iter().filter(|mapping| !mapping.is_countable())
    {
        spec.mappings.retain(|other| other.name != mapping.name);
        let why = why!(
            CountUnknown,
            "it charges capacity or several counters, which are not counted; give it quota in minimumQuota"
        );
        report.add(Topic::Mapping, &mapping.name, Verdict::withheld(why).harmless());
    }
    let outputs =
        resources.transformations.iter().flat_map(|transformation| transformation.outputs.keys());
    if outputs.clone().next().is_some() {
        let why = why!(
            CountUnknown,
            "Kueue turns some requests into {}, which no node offers; such work waits unless \
             minimumQuota names them",
            some_of(outputs.collect::<std::collections::BTreeSet<_>>(), 4)
        );
        report.add(Topic::Kueue, "transformations", Verdict::withheld(why).harmless());
    }
    spec
}

fn compose(
    context: &Context<'_>,
    kueue: &PlainKueue,
    config: &Config,
    report: &mut Report,
) -> Result<KueueConfig, String> {
    let live = LiveKueue {
        spec: config.spec.clone(),
        ownership: Ownership::wholly("Kueue's ConfigMap"),
        ..LiveKueue::default()
    };
    let draft = Draft {
        context,
        live: &live,
        exists: true,
        origins: Origins::default(),
        legacy: &Translation::default(),
        restarts: false,
    };
    let mut frameworks =
        frameworks::plan(&draft, takes_unlabelled(&live.spec.settings), report).result;
    frameworks.retain(|name| !live.spec.frameworks.contains(name));
    let mut mappings = devices::plan(&draft, report).result;
    mappings.retain(|mapping| !live.spec.mappings.contains(mapping));
    report_drift(kueue, &frameworks, &mappings, report);
    let is_v1beta1 = config.file.settings.api_version.ends_with("v1beta1");
    let sections = lacking_fair_sharing(context, kueue, config, report)
        .into_iter()
        .map(|kind| kind.section(is_v1beta1));
    let text = file::extended(&config.file, &frameworks, &mappings, &Vec::from_iter(sections))?;
    Ok(KueueConfig {
        changed: text != config.file.text,
        text,
        command: commands::hand_to_kueue(kueue),
    })
}

fn lacking_fair_sharing(
    context: &Context<'_>,
    kueue: &PlainKueue,
    config: &Config,
    report: &mut Report,
) -> Vec<FairSharing> {
    let in_force = SchedulerSettings::of_file(&config.file.settings, &kueue.build);
    let mut lacking = Vec::new();
    for kind in FairSharing::asked(context) {
        let verdict = match kind.support(context) {
            Support::No(why) | Support::Unknown(why) => Verdict::withheld(why),
            Support::Yes if kind.is_on(&in_force) => kind.enabled(),
            Support::Yes => {
                lacking.push(kind);
                Verdict::conflict(why!(
                    Drift,
                    "Kueue's configuration should turn it on, and does not; {HOW}"
                ))
            }
        };
        kind.report(context, verdict, report);
    }
    lacking
}

fn report_drift(
    kueue: &PlainKueue,
    frameworks: &[String],
    mappings: &[Mapping],
    report: &mut Report,
) {
    let classes = mappings.iter().flat_map(|mapping| &mapping.device_class_names);
    let subjects = (frameworks.iter().map(|name| (Topic::Framework, name)))
        .chain(classes.clone().map(|class| (Topic::DeviceClass, class)))
        .chain(mappings.iter().map(|mapping| (Topic::Mapping, &mapping.name)));
    for (topic, name) in subjects {
        let Some(Verdict { why: Why { message, .. }, blocks_ready, .. }) =
            report.get(topic, name).cloned()
        else {
            continue;
        };
        let why = why!(Drift, "Kueue's configuration should have it ({message}), and does not");
        report.replace(
            topic,
            name,
            Verdict::conflict(why).blocking_if(blocks_ready).and(Some(HOW)),
        );
    }
    if !frameworks.is_empty() || !mappings.is_empty() {
        let why = why!(
            Drift,
            "the configuration of {}, which queue-steward never writes, should also have {}; {HOW}",
            kueue.key,
            some_of(frameworks.iter().chain(classes), 8)
        );
        report.add(Topic::Kueue, SINGLETON_NAME, Verdict::conflict(why));
    }
}
