//! The ways into the compiler: a whole script, or one piece on top of earlier ones.

pub mod analysis;
pub mod reference;
pub mod session;

use crate::base::diagnostic::Diagnostic;
use crate::base::sources::Sources;
use crate::check::{self, Request};
use crate::load::modules::{self, Loader, Trees};
use crate::passes;
use crate::program::Program;

/// Compiles the script that `sources` holds as its first file; the files that it imports are added.
pub fn compile(sources: &mut Sources, loader: &dyn Loader, request: &Request) -> Result<Program, Vec<Diagnostic>> {
    let trees = Trees::default();
    let modules = modules::load(&trees, sources, loader, None)?;
    let mut program = check::check(&modules, sources, request)?;
    passes::run(&mut program, request.is_resumable);
    Ok(program)
}
