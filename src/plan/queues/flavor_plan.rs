//! Which flavors the ClusterQueues list, from the hardware and the `flavors` settings.

use super::{
    Apis,
    coverage::Coverage,
    flavors_by::Choice,
    floors::Floors,
    hardware::Hardware,
    layout::{self, Layout, Rules},
    members::Members,
    taints::TaintRules,
    topology,
};
use crate::{
    cluster::facts::quota_origins::StoredLayout,
    plan::{context::Context, desired::Desired, report::Report},
};

pub struct FlavorPlan<'a> {
    pub hardware: &'a Hardware<'a>,
    pub floors: &'a Floors<'a>,
    pub coverage: &'a Coverage,
    pub taint_rules: TaintRules<'a>,
    pub layout: Layout<'a>,
    pub topology: Option<Desired>,
    /// What the first ClusterQueue records for later plans.
    pub to_store: Option<Box<StoredLayout>>,
}

pub struct Planner<'a> {
    pub context: &'a Context<'a>,
    pub apis: Apis,
    pub members: &'a Members<'a>,
    pub hardware: &'a Hardware<'a>,
    pub floors: &'a Floors<'a>,
    pub coverage: &'a Coverage,
}

impl<'a> Planner<'a> {
    pub fn plan(&self, choice: &Choice, report: &mut Report) -> FlavorPlan<'a> {
        let Self { context, apis, members, hardware, floors, coverage } = *self;
        let (by, flavors, stored) = (choice.by, &context.asked.flavors, members.stored_layout());
        let taint_rules = TaintRules { by, flavors, hardware, coverage };
        let api = apis.cluster_queues;
        let layouts = layout::Planner { context, api, hardware, floors, members, stored };
        let topologies = topology::Planner { context, rules: taint_rules, floors, members, stored };
        let rules = Rules { by, flavors, coverage, has_topology: false };
        let (layout, topology) = topologies.plan(apis.flavors, &layouts, rules, report);
        let mut to_store = layout.stored();
        if let Some(to_store) = &mut to_store {
            to_store.unlabelled.clone_from(&choice.unlabelled);
            to_store.autoscaler = topologies.seen_autoscaler();
        }
        FlavorPlan { hardware, floors, coverage, taint_rules, layout, topology, to_store }
    }
}
