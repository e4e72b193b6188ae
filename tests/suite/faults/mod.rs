//! What goes wrong in a year of running. `QUEUE_STEWARD_SEED` chooses other random points.

mod fixture;
mod leadership;
mod network;
mod outages;
mod readiness;
mod rivals;
