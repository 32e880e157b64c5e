//! Loops over a graph's edges: what a body does, and which kind of loop runs it.

mod body;
mod choose;
pub(crate) mod flatten;

pub use body::{Action, Body, Combine, Effect, End, Level, Term, TermId};
pub use choose::{Choice, EdgeOptions, FEW_EDGES, Kind, Pass, Traits, choose, is_small};
