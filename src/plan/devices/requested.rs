//! The mappings that were asked for, in the stack or the legacy configuration.

use std::collections::BTreeSet;

use super::{Inputs, layout::Layout};
use crate::{
    api::stack::RequestedMapping,
    kueue::mapping::Mapping,
    plan::{
        capabilities::Support,
        report::{Report, Topic, Verdict, Why, why},
    },
};

#[derive(Debug)]
pub struct Request {
    pub asked: Mapping,
    resolution: Resolution,
}

#[derive(Debug)]
enum Resolution {
    AsAsked,
    Fallback(Mapping, Why),
    /// Whatever is in force for its classes stays: a typo must not stop the jobs that use them.
    InvalidSelector(Why),
    Unknown(Why),
    Unsupported(Why),
}

pub fn resolve(inputs: &Inputs<'_>, report: &mut Report) -> Vec<Request> {
    let mut wanted = inputs.draft.context.asked.dra.device_class_mappings.clone();
    wanted.sort_by(|a, b| a.mapping.name.cmp(&b.mapping.name));
    for mapping in &inputs.draft.legacy.mappings {
        match wanted.iter().find(|other| other.mapping.overlaps(mapping)) {
            Some(other) => {
                let why = why!(
                    NameTaken,
                    "the mapping {} has its name or one of its classes",
                    other.mapping.name
                );
                let subject = format!("resources.deviceClassMappings.{}", mapping.name);
                report.add(Topic::Legacy, &subject, Verdict::withheld(why));
            }
            None => wanted.push(RequestedMapping { mapping: mapping.clone(), fallback_name: None }),
        }
    }
    let request = |one: &RequestedMapping| Request {
        asked: one.mapping.clone(),
        resolution: resolution(inputs, one, &wanted, report),
    };
    wanted.iter().map(request).collect()
}

fn resolution(
    inputs: &Inputs<'_>,
    wanted: &RequestedMapping,
    all: &[RequestedMapping],
    report: &mut Report,
) -> Resolution {
    let RequestedMapping { mapping, fallback_name } = wanted;
    let live = &inputs.draft.live.spec.mappings;
    let counters = if mapping.sources.is_empty() { &Support::Yes } else { &inputs.counters };
    let counter_in_force =
        || live.iter().any(|other| other.name == mapping.name && !other.sources.is_empty());
    match (&inputs.mappings, counters) {
        (Support::No(why), _) => Resolution::Unsupported(why.clone()),
        // A counter that has lost its support is replaced even while the release is unknown: Kueue would not start.
        (Support::Unknown(why), counters) if !(counters.is_no() && counter_in_force()) => {
            Resolution::Unknown(why.clone())
        }
        (_, Support::No(why)) => {
            let is_counter = |name: &String| {
                all.iter()
                    .any(|other| other.mapping.name == *name && !other.mapping.sources.is_empty())
            };
            match fallback_name.as_ref().filter(|name| !is_counter(name)) {
                Some(name) => Resolution::Fallback(
                    Mapping::whole_devices(name, &mapping.device_class_names),
                    why.clone(),
                ),
                None => Resolution::Unsupported(Why {
                    reason: why.reason,
                    message: format!(
                        "{}. To count whole devices meanwhile, give the mapping a fallbackName \
                         that no counter mapping has",
                        why.message
                    ),
                }),
            }
        }
        (_, Support::Unknown(why)) => Resolution::Unknown(why.clone()),
        (_, Support::Yes) => {
            let compiled = mapping
                .counter()
                .map_or(Support::Yes, |counter| inputs.compiles(counter.selector(), report));
            match compiled {
                Support::Yes => Resolution::AsAsked,
                Support::No(why) => Resolution::InvalidSelector(why),
                Support::Unknown(why) => Resolution::Unknown(why),
            }
        }
    }
}

/// Whether a class leaves a live mapping of ours before anything is placed.
pub fn is_withdrawn(inputs: &Inputs<'_>, mapping: &Mapping, class: &str) -> bool {
    // A quota of 80Gi under this name would mean 85 billion devices.
    let wrong_unit = |request: &Request| {
        request.asked.name == mapping.name
            && !request.asked.sources.is_empty()
            && mapping.sources.is_empty()
            && !matches!(request.resolution, Resolution::Unknown(_))
    };
    let was_requested = inputs.draft.origins.requested_classes.contains(class);
    let withdrawn = match inputs.requests.iter().find(|request| request.asked.has_class(class)) {
        Some(request) => matches!(request.resolution, Resolution::Unsupported(_)),
        None => inputs.mappings == Support::Yes,
    };
    (was_requested && withdrawn)
        || (inputs.mappings == Support::Yes && inputs.requests.iter().any(wrong_unit))
}

/// Returns the classes that are where they are because they were asked for.
pub fn place(
    inputs: &Inputs<'_>,
    layout: &mut Layout<'_>,
    report: &mut Report,
) -> BTreeSet<String> {
    let spare: Vec<&str> = inputs.gone.iter().map(|gone| gone.class.as_str()).collect();
    let mut placed = inputs.draft.origins.requested_classes.clone();
    for Request { asked, resolution } in &inputs.requests {
        let in_force = |layout: &Layout<'_>| {
            let current =
                asked.device_class_names.iter().find_map(|class| layout.of_class(class))?;
            Some(format!("the mapping {} stays in force", current.name))
        };
        let mut attempt =
            |mapping: &Mapping, verdict: Verdict| match layout.place(mapping, true, &spare) {
                Ok(()) => {
                    placed.extend(mapping.device_class_names.iter().cloned());
                    verdict
                }
                Err(refusal) => refusal,
            };
        let verdict = match resolution {
            Resolution::AsAsked => {
                let verdict = Verdict::enabled(why!(Requested, "charges {}", asked.unit()));
                attempt(asked, verdict.and(extended_resource_warning(inputs, asked)))
            }
            Resolution::Fallback(mapping, why) => {
                let instead = format!("whole devices are counted under {} instead", mapping.name);
                attempt(mapping, Verdict::fallback(why.clone()).and(Some(instead)))
            }
            Resolution::InvalidSelector(why) | Resolution::Unknown(why)
                if layout.mappings.iter().any(|mapping| mapping.includes(asked)) =>
            {
                Verdict::enabled(why.clone()).and(Some("it stays in force meanwhile"))
            }
            Resolution::InvalidSelector(why)
            | Resolution::Unknown(why)
            | Resolution::Unsupported(why) => Verdict::withheld(why.clone()).and(in_force(layout)),
        };
        report.add(Topic::Mapping, &asked.name, verdict.blocking());
    }
    placed.retain(|class| layout.of_class(class).is_some());
    placed
}

fn extended_resource_warning(inputs: &Inputs<'_>, mapping: &Mapping) -> Option<String> {
    mapping.counter()?;
    let mut surveys = mapping
        .device_class_names
        .iter()
        .filter_map(|class| inputs.draft.context.inventory.survey(class));
    let name = surveys.find_map(|survey| survey.class.extended_resource_name.as_ref())?;
    Some(format!(
        "with a counter, Kueue refuses workloads that request {name} instead of making a claim"
    ))
}
