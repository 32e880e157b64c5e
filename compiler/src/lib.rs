//! Checks a script, and plans its matrix work. Knows nothing of files, kernels or threads.
//!
//! [`compile`] gives a [`program::Program`]: control flow around straight-line segments. When a run
//! reaches a segment, [`plan::plan`] turns it into steps for the shapes that it meets there.

// The layers, from the bottom. Each uses only those before it, and blank lines keep rustfmt from sorting them.
mod base;

pub mod layout;

pub mod ops;

pub mod edges;

pub mod program;

mod load;

mod check;

mod passes;

pub mod plan;

pub mod blocks;

pub mod forecast;

pub mod explain;

mod api;

pub use api::{analysis, compile, reference, session};
pub use base::{diagnostic, effort, facts, sources, structure, types, units};
pub use check::Request;
pub use load::modules::{Loader, MOST_SOURCE_BYTES, Trees, too_long};
pub use load::params;
pub use marlin_grammar::Span;
