//! Objects by kind, each kind known, partly known or unknown.
//!
//! A [`Table`] holds one kind, and its [`Coverage`] says where an object that it lacks does not
//! exist. Lists, files and watches all fill it through [`AnyTable`]. It can hold any type that
//! deserializes, or the [`Entry`] of a [`Fact`] where it matters whether an event changed anything.

mod coverage;
mod fact;
mod fill;
mod kept;
mod raw;
mod table;
#[cfg(test)]
mod tests;

pub use coverage::{Coverage, Health};
pub use fact::{Entry, Fact, FactTable};
pub use fill::{AnyTable, Stored, list};
pub use kept::Kept;
pub use raw::{RawObject, Revision};
pub use table::{Lookup, Table};
