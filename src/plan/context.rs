//! What every part of the planner reads.

use super::{
    capabilities::Capabilities,
    report::{Topic, subject},
};
use crate::{
    api::stack::{Components, KueueComponent, ManagementState},
    api::status::Reason,
    cluster::Cluster,
    quota::inventory::Inventory,
};

pub struct Context<'a> {
    pub cluster: &'a Cluster,
    pub components: &'a Components,
    pub asked: &'a KueueComponent,
    pub capabilities: Capabilities<'a>,
    pub inventory: Inventory<'a>,
}

impl Context<'_> {
    /// Whether existing objects may be changed.
    pub fn is_managed(&self) -> bool {
        self.asked.management_state == ManagementState::Managed
    }

    /// A preview cannot tell, and goes by the operator's last decision on this subject.
    pub fn serves_webhooks(&self, topic: Topic, name: &str) -> bool {
        let stored = || {
            self.cluster
                .stack()?
                .status
                .objection(&subject(topic, name))
                .filter(|it| it.reason == Reason::WebhooksOff.to_string())
        };
        self.cluster
            .operator
            .map_or_else(|| stored().is_none(), |operator| operator.serves_webhooks)
    }
}
