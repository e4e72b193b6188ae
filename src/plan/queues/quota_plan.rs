//! What each ClusterQueue gets: its share of the capacity, adjusted for the work that runs.

use super::{
    capacity::Capacity,
    draining::{Draining, Drains},
    flavor_moves::FlavorMoves,
    flavor_plan::FlavorPlan,
    members::Members,
    reclaim_pause::{self, Pause, Step},
    routing::Routing,
    teams::{Divider, NominalQuota, Shares},
};
use crate::{
    cluster::questions::holdings::Holdings,
    plan::{context::Context, report::Report},
};

pub struct QuotaPlan<'a> {
    pub capacity: Capacity<'a>,
    /// Before anything is taken off for running work.
    pub shares: Shares,
    pub nominal: NominalQuota,
    pub drains: Drains,
    pub pause: Pause,
}

impl QuotaPlan<'_> {
    /// Whether the plan will come out otherwise as running work ends.
    pub fn waits_for_work(&self) -> bool {
        !self.drains.is_empty() || self.pause.step != Step::None
    }
}

pub struct Planner<'a> {
    pub context: &'a Context<'a>,
    pub members: &'a Members<'a>,
    pub routing: &'a Routing<'a>,
    pub flavors: &'a FlavorPlan<'a>,
    pub moves: &'a FlavorMoves,
    pub holdings: &'a Holdings,
}

impl<'a> Planner<'a> {
    pub fn plan(&self, mut capacity: Capacity<'a>, report: &mut Report) -> QuotaPlan<'a> {
        let Self { context, members, routing, flavors, moves, holdings } = *self;
        let shares = Divider::new(&capacity, flavors, members).divide(report);
        let mut nominal = shares.nominal.clone();
        let draining = Draining { context, flavors, members, routing, may_drain: &moves.may_drain };
        let drains = draining.apply(holdings, &mut capacity, &mut nominal, report);
        let pauses = reclaim_pause::Planner {
            context,
            members,
            capacity: &capacity,
            nominal: &nominal,
            holdings,
        };
        let pause = pauses.plan(moves.is_due || members.have_older_shares(), report);
        QuotaPlan { capacity, shares, nominal, drains, pause }
    }
}
