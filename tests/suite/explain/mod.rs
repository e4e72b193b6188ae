//! `queue-steward explain`, `usage` and `check`.

mod admission;
mod admission_order;
mod check;
mod command;
mod departments;
mod devices;
mod enrolment;
pub mod explainer;
pub mod hardware;
pub mod live;
mod messages;
mod nodes;
mod notebooks;
mod own_work;
mod promises;
mod queues;
mod quota;
mod recorded;
mod refusals;
mod report;
mod reported;
pub mod teams;
mod terminal;
mod usage;
mod visibility;
pub mod world;
