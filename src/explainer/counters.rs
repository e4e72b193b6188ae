//! The figures that this replica has recorded, as counters by team and flavor.

use std::{
    fmt,
    sync::{Arc, Mutex},
};

use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, EncodeMetric},
    metrics::{MetricType, counter::ConstCounter},
};

use crate::{
    history::figures::{Consumption, Figures, FlavorResource, Held, Waits},
    k8s::meta::Name,
    webhooks::lock,
};

/// Only a write that lands counts, so the sum over all replicas has each second once.
#[derive(Clone, Debug, Default)]
pub struct Counters(Arc<Mutex<Figures>>);

impl Counters {
    pub fn add(&self, mut figures: Figures) {
        figures.merge_namespaces(|_| false);
        lock(&self.0).add(figures);
    }
}

fn counter<'a, const N: usize>(
    encoder: &mut DescriptorEncoder<'_>,
    (name, help): (&str, &str),
    series: impl Iterator<Item = ([(&'a str, &'a str); N], f64)>,
) -> fmt::Result {
    let mut family = encoder.encode_descriptor(name, help, None, MetricType::Counter)?;
    for (labels, value) in series {
        ConstCounter::new(value).encode(family.encode_family(&labels)?)?;
    }
    Ok(())
}

fn labels<'a>(team: &'a Name, of: &'a FlavorResource) -> [(&'a str, &'a str); 3] {
    [("team", team), ("flavor", &of.flavor), ("resource", &of.resource)]
}

impl Collector for Counters {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let (figures, to) = (lock(&self.0), &mut encoder);
        let held = |part: fn(&Held) -> Consumption| {
            figures
                .held
                .iter()
                .map(move |((owner, of), held)| (labels(&owner.queue, of), part(held).hours()))
        };
        counter(
            to,
            ("held_hours", "Amount times hours with quota reserved"),
            held(|held| held.all),
        )?;
        counter(
            to,
            ("borrowed_hours", "The part of that above the team's quota"),
            held(|held| held.borrowed),
        )?;
        counter(
            to,
            ("preempted_hours", "The part of that which ended in a preemption"),
            held(|held| held.preempted),
        )?;
        let quota =
            figures.quota.iter().map(|((queue, of), quota)| (labels(queue, of), quota.hours()));
        counter(to, ("quota_hours", "Nominal quota times hours"), quota)?;
        let hardware = figures.hardware.iter().map(|(of, sums)| {
            ([("flavor", of.flavor.as_str()), ("resource", &of.resource)], sums.all.hours())
        });
        counter(to, ("hardware_hours", "What a flavor's nodes have, times hours"), hardware)?;
        let waits = |part: fn(&Waits) -> f64| {
            figures.waits.iter().map(move |((owner, flavor), waits)| {
                ([("team", owner.queue.as_str()), ("flavor", flavor)], part(waits))
            })
        };
        let seconds = |waits: &Waits| {
            waits.admitted.iter().map(|(seconds, count)| *seconds as f64 * *count as f64).sum()
        };
        counter(
            to,
            ("admissions", "Reservations of quota"),
            waits(|waits| waits.admissions() as f64),
        )?;
        counter(to, ("wait_seconds", "The waits before those"), waits(seconds))?;
        counter(
            to,
            ("preemptions", "Reservations that ended in a preemption"),
            waits(|waits| waits.preempted as f64),
        )
    }
}
