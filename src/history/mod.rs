//! Who held what, and who waited.
//!
//! ```text
//! watches ──> timeline ── an interval ──> figures ── added to ──> record ──> report, budgets
//! ```
//!
//! A record counts the seconds of one day up to its `until`. A writer adds the figures of the
//! seconds after that and moves `until`, in one write that names the version which it read. So each
//! second is counted once, whoever writes and whenever they die.

pub mod figures;
mod interval;
pub mod period;
pub mod record;
pub mod report;
mod spans;
pub mod stored;
pub mod timeline;
