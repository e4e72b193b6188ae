//! What the timeline consists of. An amount is in devices, cores or GiB.

use super::{
    figures::{Consumption, FlavorResource, Owner},
    period::Period,
};
use crate::k8s::{
    meta::Name,
    quantity::{Quantity, is_in_bytes},
};

/// Each key once, and in order.
pub type Amounts = Box<[(FlavorResource, f64)]>;

/// Without `pods`, which is a limit and stands for no hardware.
pub fn amounts<'a>(all: impl Iterator<Item = (&'a str, &'a str, Quantity)>) -> Amounts {
    let mut sums = std::collections::BTreeMap::<_, Quantity>::new();
    for (flavor, resource, amount) in
        all.filter(|(_, resource, amount)| *resource != "pods" && amount.is_positive())
    {
        *sums.entry((flavor, resource)).or_default() += amount;
    }
    let amounts = sums.into_iter().map(|((flavor, resource), amount)| {
        let unit = if is_in_bytes(resource) { f64::from(1 << 30) } else { 1.0 };
        (
            FlavorResource { flavor: Name::from_ref(flavor), resource: Name::from_ref(resource) },
            amount.as_f64() / unit,
        )
    });
    amounts.collect()
}

/// What was so for a while.
#[derive(Clone, Debug, PartialEq)]
pub enum State {
    Watched,
    Held(Owner, Amounts),
    Quota { queue: Name, may_borrow: bool, amounts: Amounts },
    Hardware(Amounts),
}

#[derive(Clone, Debug)]
pub struct Span {
    /// It ends at `u64::MAX` while it lasts.
    pub period: Period,
    pub state: State,
}

impl Span {
    pub fn since(from: u64, state: State) -> Self {
        Self { period: Period { from, until: u64::MAX }, state }
    }
}

/// What happened to a Workload at one moment.
#[derive(Debug)]
pub struct Event {
    pub at: u64,
    pub owner: Owner,
    pub flavor: Name,
    pub kind: EventKind,
}

#[derive(Debug)]
pub enum EventKind {
    Admission {
        waited_seconds: u64,
    },
    /// With all that the admission had held.
    Preemption(Vec<(FlavorResource, Consumption)>),
}
