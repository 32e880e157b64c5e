//! Compiles a REPL's inputs, each on top of those before it.

use crate::check::{self, Environment};
use crate::diagnostic::Diagnostic;
use crate::modules::{self, Loader, Trees};
use crate::program::Program;
use crate::sources::Sources;
pub use check::{Input, Named};

/// A new one is made for each input, so the old one still holds if that input fails.
#[derive(Clone, Default)]
pub struct Session<'a> {
    environment: Environment<'a>,
    modules: Option<modules::Modules<'a>>,
}

pub struct Compiled<'a> {
    /// It takes the values that the last input kept as its inputs, and ends by keeping the next ones.
    pub program: Program,
    pub session: Session<'a>,
    /// The type and the shape of the input's last value, if it has one.
    pub description: Option<String>,
}

impl<'a> Session<'a> {
    /// Compiles the script of `sources`, which also holds all earlier inputs.
    pub fn compile(
        &self,
        trees: &'a Trees,
        sources: &mut Sources,
        loader: &dyn Loader,
        input: &Input,
    ) -> Result<Compiled<'a>, Vec<Diagnostic>> {
        let modules = modules::load(trees, sources, loader, self.modules.as_ref())?;
        let (mut program, (environment, description)) =
            check::check_input(&modules, sources, &self.environment, input)?;
        crate::passes::run(&mut program, false);
        Ok(Compiled { program, session: Session { environment, modules: Some(modules) }, description })
    }

    pub fn names(&self) -> Vec<Named> {
        self.environment.names()
    }
}
