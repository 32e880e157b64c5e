//! The words that all of the compiler shares: errors, source texts, types, facts and costs.

pub mod diagnostic;
pub mod effort;
pub mod facts;
pub mod sources;
pub mod structure;
pub mod types;
pub mod units;

/// A value of a program, by its position among all of them.
pub type ValueId = usize;
/// A place in the user's code, by its position among a program's.
pub type SiteId = usize;
