//! Output for a terminal: lines, tables and JSON. Whatever passes through here has its
//! [unprintable](crate::text::is_unprintable) characters escaped.

pub mod csv;
mod json;
mod page;
mod table;

pub use json::json;
pub use page::{Page, Style};
pub use table::Table;
