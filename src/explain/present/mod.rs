//! The only English: findings, verdicts and figures as text, JSON and CSV, for one [`Viewer`].

mod causes;
pub mod check;
pub mod csv;
pub mod explain;
pub mod finding;
mod fixes;
mod nodes;
mod notes;
mod tree;
pub mod usage;
pub mod usage_json;
pub mod viewer;
