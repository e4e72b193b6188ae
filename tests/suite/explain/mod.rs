//! `queue-steward explain`, `usage` and `check`.

mod admission;
mod admission_order;
mod check;
mod command;
mod departments;
mod devices;
mod enrolment;
mod explainer;
mod hardware;
mod live;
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
mod teams;
mod terminal;
mod usage;
mod visibility;
mod world;
