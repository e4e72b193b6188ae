//! The planner's rules, one test a rule, on objects as `plan -f` reads them.

mod capacity;
mod devices;
mod disruption;
mod extensions;
mod flavors;
mod fleets;
mod frameworks;
mod legacy;
mod plain_kueue;
mod priorities;
mod properties;
mod queues;
mod quota;
mod teams;
mod unmet;
mod world;
