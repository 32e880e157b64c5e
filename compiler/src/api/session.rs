//! Compiles a REPL's inputs, each on top of those before it, and calls of what they have defined.

use crate::base::diagnostic::Diagnostic;
use crate::base::sources::Sources;
use crate::base::types::Type;
use crate::check::{self, Environment};
use crate::load::modules::{self, Loader, Trees};
use crate::program::Program;
pub use check::{Argument, Entry, Input, Named};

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

    /// Compiles a call on top of the inputs so far, of which there must be one. It keeps nothing.
    pub fn compile_entry(
        &self,
        sources: &mut Sources,
        input: &Input,
        entry: &Entry,
    ) -> Result<Program, Vec<Diagnostic>> {
        let modules = self.modules.as_ref().expect("a call follows a top level");
        let mut program = check::check_entry(modules, sources, &self.environment, input, entry)?;
        crate::passes::run(&mut program, false);
        Ok(program)
    }

    /// The type of each value that the last input has kept, and the keys that it can be saved under.
    pub fn kept(&self) -> Vec<(Type, Vec<String>)> {
        self.environment.kept()
    }

    pub fn names(&self) -> Vec<Named> {
        self.environment.names()
    }
}
