//! Mappings for the classes that nobody has mapped. A claim on an unmapped class blocks its workload.

use std::collections::BTreeSet;

use super::{Gone, Inputs, layout::Layout, requested::Request};
use crate::{
    api::stack::Discovery,
    cluster::source,
    kueue::{
        mapping::{Mapping, Source},
        resource_groups::quotas,
    },
    plan::{
        capabilities::{Support, unreadable},
        report::{Report, Topic, Verdict, Why, why},
    },
    quota::{
        accelerator::Vendor,
        inventory::{CLAIMS_PER_SHARED_DEVICE, Survey},
    },
};

const COUNTER: &str = "memory";
/// A mapping of one of these names would be added to what pods request of the node.
const NODE_RESOURCES: [&str; 4] = ["cpu", "memory", "ephemeral-storage", "pods"];

/// The classes whose entries may be dropped, those that matter least first.
pub fn gone(inputs: &Inputs<'_>, layout: &Layout<'_>) -> Vec<Gone> {
    let context = inputs.draft.context;
    if inputs.mappings != Support::Yes || !context.cluster.device_classes.is_known() {
        return Vec::new();
    }
    let mut gone = Vec::new();
    for mapping in layout
        .mappings
        .iter()
        .filter(|one| layout.owner(one).is_none() && inputs.pinned(&one.name).is_none())
    {
        let mut all_quotas =
            context.cluster.cluster_queues.facts().flat_map(|queue| quotas(&queue.groups));
        let accelerator = context.inventory.vendor(mapping).is_some()
            || all_quotas.any(|(flavor, quota)| {
                quota.name == mapping.name && Vendor::of_flavor(flavor).is_some()
            });
        let classes = mapping.device_class_names.iter();
        let absent = classes.filter(|class| {
            context.inventory.survey(class).is_none() && !inputs.is_requested(class)
        });
        gone.extend(absent.map(|class| Gone { class: class.clone(), accelerator }));
    }
    gone.sort_by(|a, b| (a.accelerator, &a.class).cmp(&(b.accelerator, &b.class)));
    gone
}

/// Returns the classes that must go on counting whole devices.
pub fn place(
    inputs: &Inputs<'_>,
    layout: &mut Layout<'_>,
    report: &mut Report,
) -> BTreeSet<String> {
    let Inputs { draft, gone, .. } = inputs;
    let was_mapped = |class: &str| draft.live.spec.mapping_of(class).is_some();
    let mut classes: Vec<(&str, &Survey<'_>)> = draft.context.inventory.classes().collect();
    classes.sort_by_key(|(name, survey)| (!was_mapped(name), survey.vendor.is_none(), *name));

    let mut whole = draft.origins.whole_device_classes.clone();
    for (name, survey) in classes {
        let class = Class { inputs, name, survey };
        let current = layout.of_class(name).cloned();
        let verdict = match &current {
            Some(mapping) if layout.owner(mapping).is_some() => {
                let owner = layout.owner(mapping).unwrap_or_default();
                Verdict::enabled(why!(Retained, "{owner} mapped it under {}", mapping.name))
            }
            Some(mapping) if inputs.is_requested(name) => {
                Verdict::enabled(why!(Requested, "{}", class.describe(mapping)))
            }
            None if inputs.is_requested(name) => Verdict::withheld(why!(
                DependencyMissing,
                "the mapping that the stack asks for is not in force, so workloads that claim \
                 this class wait"
            )),
            _ => {
                // A driver that is being reinstalled must find its accelerators' places free.
                let yields = |gone: &&Gone| !gone.accelerator || survey.vendor.is_some();
                let spare: Vec<&str> =
                    gone.iter().filter(yields).map(|gone| gone.class.as_str()).collect();
                if class.is_whole_for_good() {
                    whole.insert(name.to_owned());
                }
                class.discover(current, &spare, layout, report)
            }
        };
        report.add(Topic::DeviceClass, name, verdict);
    }
    for Gone { class, .. } in gone.iter().filter(|gone| layout.of_class(&gone.class).is_some()) {
        let why = why!(
            Retained,
            "the class has gone; its mapping is removed when Kueue has to restart for another reason"
        );
        report.add(Topic::DeviceClass, class, Verdict::enabled(why));
    }
    whole.retain(|class| layout.of_class(class).is_some_and(|mapping| mapping.sources.is_empty()));
    whole
}

struct Class<'a> {
    inputs: &'a Inputs<'a>,
    name: &'a str,
    survey: &'a Survey<'a>,
}

impl Class<'_> {
    fn discover(
        &self,
        current: Option<Mapping>,
        spare: &[&str],
        layout: &mut Layout<'_>,
        report: &mut Report,
    ) -> Verdict {
        let inputs = self.inputs;
        let enabled =
            |mapping: &Mapping| Verdict::enabled(why!(Discovered, "{}", self.describe(mapping)));
        let automatic = inputs.draft.context.asked.dra.discovery == Discovery::Auto;
        let ideal = match (&current, &inputs.mappings) {
            (_, Support::No(why)) => return Verdict::withheld(why.clone()).harmless_if(!automatic),
            (Some(mapping), _) if !mapping.sources.is_empty() && inputs.counters.is_no() => {
                self.whole_devices()
            }
            (Some(mapping), _) if !mapping.sources.is_empty() || !automatic => {
                return enabled(mapping);
            }
            (Some(mapping), Support::Unknown(_)) => return enabled(mapping),
            (Some(mapping), Support::Yes) => match self.ideal(report) {
                Ok(ideal) if !mapping.includes(&ideal) => match self.held(mapping) {
                    Some(cause) => {
                        let change = format!(
                            "it would become {} under {}, but {cause}",
                            ideal.unit(),
                            ideal.name
                        );
                        return Verdict::enabled(why!(Retained, "{}", self.describe(mapping)))
                            .and(Some(change));
                    }
                    None => ideal,
                },
                _ => return enabled(mapping),
            },
            (None, _) if !automatic => {
                return Verdict::withheld(why!(
                    DisabledByUser,
                    "dra.discovery is Disabled, so claims on it wait until it is mapped"
                ))
                .harmless();
            }
            (None, Support::Unknown(why)) => return Verdict::withheld(why.clone()),
            (None, Support::Yes) => match self.ideal(report) {
                Ok(ideal) => ideal,
                Err(why) => return Verdict::withheld(why),
            },
        };
        // Quota under a name that was asked for is in that mapping's unit, even while it is withheld.
        let taken = inputs.requests.iter().find(|request| {
            request.asked.name == ideal.name && request.asked.sources != ideal.sources
        });
        let placed = match taken {
            Some(Request { asked, .. }) => Err(Verdict::conflict(why!(
                NameTaken,
                "the mapping {} is asked to charge {}",
                asked.name,
                asked.unit()
            ))),
            None => layout.place(&ideal, false, spare),
        };
        match (placed, current) {
            (Ok(()), _) => enabled(&ideal),
            (Err(refusal), Some(mapping)) => enabled(&mapping).and(Some(refusal.why.message)),
            (Err(refusal), None) => refusal.and(Some("claims on this class wait")),
        }
    }

    fn whole_devices(&self) -> Mapping {
        let name = match &self.survey.class.extended_resource_name {
            Some(name) => name.clone(),
            None if NODE_RESOURCES.contains(&self.name) => {
                format!("deviceclass.resource.kubernetes.io/{}", self.name)
            }
            None => self.name.to_owned(),
        };
        Mapping::whole_devices(&name, &[self.name.to_owned()])
    }

    /// The counter mapping that its devices call for, if they do.
    fn by_counter(&self) -> Option<Mapping> {
        let Survey { class, drivers, unknown, .. } = self.survey;
        let driver = drivers.first().filter(|_| drivers.len() == 1 && unknown.is_none())?;
        // Each claim on a shared device would be charged all of its memory.
        let mut devices = self.inputs.draft.context.inventory.devices(self.survey);
        let all_draw =
            devices.all(|device| !device.shareable && device.draws(COUNTER).next().is_some());
        let mapping = Mapping {
            name: format!("{}/{COUNTER}", self.name),
            device_class_names: vec![self.name.to_owned()],
            sources: vec![Source::counter(
                COUNTER,
                driver,
                &format!("device.driver == '{driver}'"),
            )],
        };
        (all_draw && class.extended_resource_name.is_none() && mapping.defect().is_none())
            .then_some(mapping)
    }

    fn is_whole_for_good(&self) -> bool {
        self.inputs.counters == Support::Yes
            && self.survey.class.extended_resource_name.is_none()
            && self.survey.unknown.is_none()
            && !self.survey.is_empty()
            && self.by_counter().is_none()
    }

    /// An error where choosing now might mean changing the unit later.
    fn ideal(&self, report: &mut Report) -> Result<Mapping, Why> {
        let (inputs, whole) = (self.inputs, self.whole_devices());
        let whole_for_good = inputs.draft.origins.whole_device_classes.contains(self.name);
        if inputs.counters.is_no()
            || whole_for_good
            || self.survey.class.extended_resource_name.is_some()
        {
            return Ok(whole);
        }
        if !inputs.draft.context.cluster.slices.is_known() {
            return Err(unreadable(source::Source::Slices));
        }
        let Some(mapping) = self.by_counter() else { return Ok(whole) };
        let selector = mapping.counter().map_or("", |counter| counter.selector());
        let compiled = if inputs.counters == Support::Yes {
            inputs.compiles(selector, report)
        } else {
            inputs.counters.clone()
        };
        match compiled {
            Support::Yes => Ok(mapping),
            Support::No(_) => Ok(whole),
            Support::Unknown(why) => Err(why),
        }
    }

    /// Why its mapping keeps its name and unit for now.
    fn held(&self, current: &Mapping) -> Option<String> {
        match self.survey {
            Survey { unknown: Some(cause), .. } => Some(cause.clone()),
            Survey { incomplete: true, .. } => {
                Some("a pool of its devices is incomplete".to_owned())
            }
            survey if survey.is_empty() => Some("it has no devices at present".to_owned()),
            _ => self.inputs.pinned(&current.name),
        }
    }

    fn describe(&self, mapping: &Mapping) -> String {
        let devices = || self.inputs.draft.context.inventory.devices(self.survey);
        let mut parts = vec![format!("charged as {} under {}", mapping.unit(), mapping.name)];
        if let Some(cause) = &self.survey.unknown {
            parts.push(format!("its device count is unknown because {cause}"));
        }
        match mapping.counter() {
            Some(counter)
                if devices().any(|device| device.draws(&counter.name).next().is_none()) =>
            {
                parts.push(format!("some of its devices do not consume {}", counter.name));
            }
            None if devices().any(|device| !device.consumes.is_empty()) => {
                parts.push("its partitions overlap, so their count is an upper bound".to_owned());
            }
            _ => {}
        }
        if mapping.sources.is_empty() && devices().any(|device| device.shareable) {
            parts.push(format!(
                "a device that allows multiple allocations counts as {CLAIMS_PER_SHARED_DEVICE}"
            ));
        }
        parts.join("; ")
    }
}
