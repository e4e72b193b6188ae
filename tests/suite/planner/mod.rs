//! The planner's rules, one test a rule, on objects as `plan -f` reads them.

mod devices;
mod disruption;
mod extensions;
mod frameworks;
mod legacy;
mod plain_kueue;
mod properties;
mod queues;
mod quota;
mod world;
