//! Checks a script, and plans its matrix work. Knows nothing of files, kernels or threads.
//!
//! [`compile`] gives a [`program::Program`]: control flow around straight-line segments. When a run
//! reaches a segment, [`plan::plan`] turns it into steps for the shapes that it meets there.

pub mod blocks;
mod check;
pub mod diagnostic;
pub mod edges;
pub mod explain;
pub mod facts;
mod modules;
pub mod ops;
pub mod params;
mod passes;
pub mod plan;
pub mod program;
pub mod reference;
pub mod session;
pub mod sources;
pub mod types;
pub mod units;

pub use check::Request;
pub use marlin_grammar::Span;
pub use modules::{Loader, MOST_SOURCE_BYTES, Trees, too_long};

use diagnostic::Diagnostic;
use program::Program;
use sources::Sources;

/// Compiles the script that `sources` holds as its first file; the files that it imports are added.
pub fn compile(sources: &mut Sources, loader: &dyn Loader, request: &Request) -> Result<Program, Vec<Diagnostic>> {
    let trees = Trees::default();
    let modules = modules::load(&trees, sources, loader, None)?;
    let mut program = check::check(&modules, sources, request)?;
    passes::run(&mut program, request.is_resumable);
    Ok(program)
}
