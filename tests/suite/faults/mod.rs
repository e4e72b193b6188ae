//! What goes wrong in a year of running. `QUEUE_STEWARD_SEED` chooses other random points.

mod fixture;
mod leadership;
mod moves;
mod network;
mod outages;
mod readiness;
mod rivals;
mod throttled_commands;
