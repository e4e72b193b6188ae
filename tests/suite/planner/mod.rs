//! The planner's rules, one test a rule, on objects as `plan -f` reads them.

mod capacity;
mod defaults;
mod departments;
mod devices;
mod disruption;
mod enrolment;
mod extensions;
mod fair_sharing;
mod flavors;
mod fleets;
mod frameworks;
mod guarantees;
mod legacy;
mod messages;
mod moves;
mod other_queues;
mod plain_kueue;
mod priorities;
mod properties;
mod queues;
mod quota;
mod teams;
mod unmet;
pub mod world;
