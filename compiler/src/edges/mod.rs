//! Loops over a graph's edges: what a body does, and which kind of loop runs it.

mod body;
mod choose;
mod for_parts;
mod standard;

pub use body::{Action, Body, Combine, Effect, Level, Term, TermId};
pub use choose::{Choice, EdgeOptions, FEW_EDGES, Kind, Pass, choose, is_small};
pub use for_parts::Role;
