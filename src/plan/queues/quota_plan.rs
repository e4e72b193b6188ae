//! What each ClusterQueue gets: its share of the capacity, adjusted for the work that runs.

use super::{
    budgets::{self, Budgets},
    capacity::{Capacity, RowId},
    departments::Departments,
    draining::{Draining, Drains},
    flavor_moves::FlavorMoves,
    flavor_plan::FlavorPlan,
    members::Members,
    reclaim_pause::{self, Pause, Step},
    routing::Routing,
    teams::{Divider, NominalQuota, Shares},
};
use crate::{
    api::values::Percent,
    cluster::questions::holdings::Holdings,
    k8s::quantity::Quantity,
    plan::{context::Context, report::Report},
    quota::shares::{share_of, unit_of},
};

pub struct QuotaPlan<'a> {
    pub capacity: Capacity<'a>,
    /// Before anything is taken off for running work.
    pub shares: Shares,
    pub nominal: NominalQuota,
    pub drains: Drains,
    pub pause: Pause,
    pub budgets: Budgets,
}

impl QuotaPlan<'_> {
    /// What the `limit` of a team or a department comes to.
    pub fn limit_of(&self, row: RowId, limit: Percent) -> Quantity {
        share_of(self.shares.base[row], limit, unit_of(&self.capacity.rows[row].resource))
    }

    /// Whether the plan will come out otherwise as running work ends.
    pub fn waits_for_work(&self) -> bool {
        !self.drains.is_empty() || self.pause.step != Step::None
    }
}

pub struct Planner<'a> {
    pub context: &'a Context<'a>,
    pub members: &'a Members<'a>,
    pub departments: &'a Departments<'a>,
    pub routing: &'a Routing<'a>,
    pub flavors: &'a FlavorPlan<'a>,
    pub moves: &'a FlavorMoves,
    pub holdings: &'a Holdings,
}

impl<'a> Planner<'a> {
    pub fn plan(&self, mut capacity: Capacity<'a>, report: &mut Report) -> QuotaPlan<'a> {
        let Self { context, members, departments, routing, flavors, moves, holdings } = *self;
        let shares = Divider::new(context, &capacity, flavors, members).divide(report);
        let mut nominal = shares.nominal.clone();
        let draining = Draining { context, flavors, members, routing, may_drain: &moves.may_drain };
        let drains = draining.apply(holdings, &mut capacity, &mut nominal, report);
        let pauses = reclaim_pause::Planner {
            context,
            members,
            departments,
            capacity: &capacity,
            nominal: &nominal,
            holdings,
        };
        let pause = pauses.plan(moves.is_due || members.have_older_shares(), report);
        let budgets = budgets::count(context, members, &capacity, report);
        QuotaPlan { capacity, shares, nominal, drains, pause, budgets }
    }
}
