//! Output for a terminal: lines, tables and JSON. Whatever passes through here has its
//! [unprintable](crate::text::is_unprintable) characters escaped.

mod json;
mod page;
mod table;

pub use json::json;
pub use page::{Page, Style};
pub use table::Table;
