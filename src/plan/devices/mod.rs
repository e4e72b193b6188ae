//! Which DeviceClasses are charged under which names.
//!
//! Planning starts from the live mappings and changes them one at a time, those asked for first.
//! So existing mappings keep their place, and one that cannot be had costs no other.

mod discovered;
mod layout;
mod requested;

use std::collections::BTreeSet;

use layout::Layout;
use requested::Request;

use super::{
    capabilities::Support,
    commands,
    draft::Draft,
    origins::Origins,
    report::{Report, Topic, Verdict, why},
};
use crate::{
    cluster::questions::{Answer, Question},
    k8s::managed_fields::{Step, dotted},
    kueue::{
        config::{KueueSpec, mapping_path},
        mapping::{MAX_MAPPINGS, Mapping},
        resource_groups::quotas,
    },
};

#[derive(Debug)]
pub struct Devices {
    /// The whole list as it will be.
    pub result: Vec<Mapping>,
    /// The part of it that we apply.
    pub applied: Vec<Mapping>,
    pub origins: Origins,
}

/// What both kinds of mapping are planned from.
struct Inputs<'a> {
    draft: &'a Draft<'a>,
    mappings: Support,
    counters: Support,
    requests: Vec<Request>,
    gone: Vec<Gone>,
}

pub fn plan(draft: &Draft<'_>, report: &mut Report) -> Devices {
    let capabilities = &draft.context.capabilities;
    let (mappings, counters) = (capabilities.mappings(), capabilities.counters());
    let mut inputs = Inputs { draft, mappings, counters, requests: Vec::new(), gone: Vec::new() };
    inputs.requests = requested::resolve(&inputs, report);
    let mut layout = Layout::of(draft);
    layout.release(|mapping, class| requested::is_withdrawn(&inputs, mapping, class));
    inputs.gone = discovered::gone(&inputs, &layout);
    if draft.restarts {
        layout.release(|_, class| inputs.gone.iter().any(|gone| gone.class == class));
    }

    // A change late in one round may make room for one that was refused earlier in it.
    let mut round = Report::default();
    let mut origins = Origins::default();
    for _ in 0..=MAX_MAPPINGS {
        let before = layout.mappings.clone();
        round.verdicts.clear();
        origins.requested_classes = requested::place(&inputs, &mut layout, &mut round);
        origins.whole_device_classes = discovered::place(&inputs, &mut layout, &mut round);
        let fatal =
            layout.mappings.iter().filter(|mapping| inputs.hazard(mapping, &mut round).is_some());
        let fatal: BTreeSet<String> = fatal.map(|mapping| mapping.name.clone()).collect();
        layout.release(|mapping, _| fatal.contains(&mapping.name));
        if layout.mappings == before {
            break;
        }
    }
    report.absorb(round);
    keep_the_last(draft, &mut layout, report);
    report_foreign(&inputs, &layout, report);

    let meaning = |mappings: &[Mapping]| {
        KueueSpec { mappings: mappings.to_vec(), ..KueueSpec::default() }.sorted()
    };
    let live = &draft.live.spec.mappings;
    let result = if meaning(&layout.mappings) == meaning(live) {
        live.clone()
    } else {
        layout.mappings.clone()
    };
    let applied = result.iter().filter_map(|mapping| match layout.owner(mapping) {
        Some(_) => our_part(draft, mapping),
        None => Some(mapping.clone()),
    });
    Devices { applied: applied.collect(), result, origins }
}

impl Inputs<'_> {
    fn is_requested(&self, class: &str) -> bool {
        self.requests.iter().any(|request| request.asked.has_class(class))
    }

    /// Why Kueue would not run with this mapping.
    fn hazard(&self, mapping: &Mapping, report: &mut Report) -> Option<String> {
        let counter = mapping.counter().map_or(Support::Yes, |counter| match &self.counters {
            Support::Yes if self.mappings == Support::Yes => {
                self.compiles(counter.selector(), report)
            }
            other => other.clone(),
        });
        match self.mappings.clone().and(counter) {
            Support::No(why) => Some(why.message),
            _ => mapping.defect(),
        }
    }

    fn compiles(&self, selector: &str, report: &mut Report) -> Support {
        match report.ask(self.draft.context.cluster, Question::Selector(selector.to_owned())) {
            Ok(Answer::DoesNotCompile(error)) => {
                Support::No(why!(InvalidSelector, "its selector does not compile: {error}"))
            }
            Ok(Answer::NotChecked) => {
                report.note("Not checked: whether the API server compiles the device selectors. Only their syntax was.");
                Support::Yes
            }
            Ok(_) => Support::Yes,
            Err(cause) => Support::Unknown(why!(
                SelectorUnchecked,
                "the API server has not compiled its selector: {cause}"
            )),
        }
    }

    /// Why the name of a discovered mapping must not go away.
    fn pinned(&self, name: &str) -> Option<String> {
        let context = self.draft.context;
        let queues = &context.cluster.cluster_queues;
        if !queues.is_known() {
            return Some("ClusterQueues cannot be read".to_owned());
        }
        if context.asked.minimum_quota.contains_key(name) {
            return Some(format!("minimumQuota names {name}"));
        }
        queues.iter().find_map(|(key, queue)| {
            let has_quota = quotas(&queue.fact.groups).any(|(_, quota)| quota.name == name);
            let kept = context.asked.auto_create_queues
                && context.is_managed()
                && queue.fact.is_kept_by_us();
            if queue.fact.in_use.contains(name) {
                Some(format!("ClusterQueue {key} shows usage under {name}"))
            } else {
                (has_quota && !kept).then(|| format!("ClusterQueue {key} has quota under {name}"))
            }
        })
    }
}

/// If someone else owns the list itself, it outlives its last entry, and an empty list is invalid.
fn keep_the_last(draft: &Draft<'_>, layout: &mut Layout<'_>, report: &mut Report) {
    let live = draft.live;
    let owner = live
        .ownership
        .others(&dotted("spec.config.resources"))
        .filter(|_| layout.mappings.is_empty());
    if let (Some(owner), Some(last)) = (owner, live.spec.mappings.first()) {
        layout.mappings.push(last.clone());
        let why = why!(
            OwnedByOther,
            "it should go, but {owner} owns the list, which cannot be empty. To remove both: {}",
            commands::remove_setting("resources")
        );
        report.replace(Topic::Mapping, &last.name, Verdict::conflict(why).blocking());
    }
}

fn report_foreign(inputs: &Inputs<'_>, layout: &Layout<'_>, report: &mut Report) {
    for mapping in &layout.mappings {
        let Some(owner) = layout.owner(mapping) else { continue };
        let verdict = match inputs.hazard(mapping, report) {
            Some(hazard) => Verdict::conflict(why!(
                OwnedByOther,
                "this mapping would stop Kueue ({hazard}), but it is owned by {owner}. To remove it: {}",
                commands::remove_mapping(inputs.draft, &mapping.name)
            ))
            .blocking(),
            None => Verdict::enabled(why!(Retained, "{owner} wrote it")),
        };
        report.add(Topic::Mapping, &mapping.name, verdict);
    }
}

/// Our fields of a shared mapping. They stay applied, or server-side apply would remove them.
fn our_part(draft: &Draft<'_>, mapping: &Mapping) -> Option<Mapping> {
    let owns = |below: &[Step<'_>]| draft.live.ownership.ours(&mapping_path(&mapping.name, below));
    let mut part = mapping.clone();
    part.device_class_names
        .retain(|class| owns(&[Step::Field("deviceClassNames"), Step::Member(class)]));
    part.sources.retain(|_| owns(&[Step::Field("sources")]));
    // The other manager may have changed a field of the source. The live value conflicts with nobody.
    owns(&[]).then_some(part)
}

/// A class that has gone, but is still in one of our discovered mappings.
#[derive(Debug)]
struct Gone {
    class: String,
    accelerator: bool,
}
