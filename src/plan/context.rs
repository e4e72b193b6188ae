//! What every part of the planner reads.

use super::capabilities::Capabilities;
use crate::{
    api::stack::{Components, KueueComponent, ManagementState},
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
}
