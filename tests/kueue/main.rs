//! The real binary beside real Kueue, the real scheduler and the real controller manager.
//!
//! The caller supplies Kueue, as `docs/development.md` says. Without it these tests are ignored.

// The other suite, the demo and the benchmark use parts of it that no test here does.
#[allow(dead_code)]
#[path = "../support/mod.rs"]
mod support;

mod capacity;
mod cluster;
mod defaults;
mod edits;
mod flavors;
mod frameworks;
mod helm_advice;
mod history;
mod notebooks;
mod organisation;
mod queues;
mod replay;
mod running_work;
mod teams;
mod waiting;
mod webhooks;
