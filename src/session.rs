//! What a REPL or a notebook has defined so far. An input that fails leaves it as it was.

use std::io::Write;

use marlin_compiler::explain::Format;
use marlin_compiler::params::ParamValue;
use marlin_compiler::session::{self, Compiled, Input, Named};
use marlin_compiler::sources::Sources;
use marlin_compiler::{Request, Trees};
use marlin_runtime::matrix::Matrix;
use marlin_runtime::value::Value;
use marlin_runtime::{Bindings, Module, Outcome, State, primitives};

use crate::imports::Files;
use crate::{Error, Script};

pub struct Session<'a> {
    /// Only its settings count.
    template: &'a Script,
    trees: &'a Trees,
    sources: Sources,
    compiler: session::Session<'a>,
    state: State,
}

/// A text to compile on top of the earlier ones.
#[derive(Default)]
pub struct Entry<'a> {
    pub name: &'a str,
    pub text: &'a str,
    /// Whether it was typed, so that its values are shown.
    pub is_typed: bool,
    pub params: Vec<(String, ParamValue)>,
    /// Further params, which are used where they lie.
    pub matrices: Vec<(String, Matrix)>,
    pub outputs: Vec<String>,
}

/// An input's run, which takes the settings and the place to print to.
pub type Work = Box<dyn FnOnce(Script, &mut (dyn Write + Send)) -> Result<(Outcome, Module), Error> + Send>;

/// An input that has run, and counts only once the session accepts it.
pub struct Finished<'a> {
    compiler: session::Session<'a>,
    sources: Sources,
    state: State,
    pub outputs: Bindings,
    /// The table, if the settings ask for it.
    pub stats: Option<String>,
}

impl<'a> Session<'a> {
    pub fn new(template: &'a Script, trees: &'a Trees) -> Self {
        Session {
            template,
            trees,
            sources: Sources::default(),
            compiler: session::Session::default(),
            state: State::new(Vec::new()),
        }
    }

    /// Also gives the state that its run starts from.
    fn compile(
        &self,
        Entry { name, text, is_typed, mut params, matrices, outputs }: Entry,
    ) -> Result<(Compiled<'a>, Sources, State), Error> {
        let mut state = self.state.clone();
        for (name, matrix) in matrices {
            let matrix = Value::from(matrix);
            params.push((name, ParamValue::Input(state.values.len(), matrix.facts())));
            state.values.push(matrix);
        }
        let input = Input {
            shows_values: is_typed,
            request: Request { params, outputs, ..Request::new(primitives::named) },
            kept: self.state.values.iter().map(Value::facts).collect(),
        };
        let mut sources = self.sources.with_script(name, text);
        match self.compiler.compile(self.trees, &mut sources, &Files, &input) {
            Ok(compiled) => Ok((compiled, sources, state)),
            Err(errors) => Err(Error::located(errors, sources)),
        }
    }

    /// `supervise` runs the work, and sees to interruptions and progress.
    pub fn run(
        &self,
        entry: Entry,
        supervise: impl FnOnce(Script, Work) -> Result<(Outcome, Module), Error>,
    ) -> Result<Finished<'a>, Error> {
        let (Compiled { program, session, .. }, sources, state) = self.compile(entry)?;
        let (texts, module) = (sources.clone(), Module::new(program));
        let work: Work = Box::new(move |script, printed| {
            script.execute(&module, &texts, state, printed).map(|outcome| (outcome, module))
        });
        let (Outcome { state, outputs, stats }, module) = supervise(self.template.clone(), work)?;
        let stats = stats.map(|stats| stats.report(&module.program, &sources));
        Ok(Finished { compiler: session, sources, state, outputs, stats })
    }

    pub fn accept(&mut self, Finished { compiler, sources, state, .. }: Finished<'a>) {
        (self.compiler, self.sources) = (compiler, sources);
        self.state.replace_with(state);
    }

    /// The type and the shape of an expression, which does not run.
    pub fn describe(&self, entry: Entry) -> Result<String, Error> {
        Ok(self.compile(entry)?.0.description.unwrap_or("nothing".into()))
    }

    pub fn explain(&self, entry: Entry) -> Result<String, Error> {
        let (compiled, sources, _) = self.compile(entry)?;
        Ok(self.template.plan_of(&compiled.program, &sources, Format::Text))
    }

    pub fn names(&self) -> Vec<Named> {
        self.compiler.names()
    }

    /// How a name is declared, with its shape or its value. `None` for a standard function.
    pub fn summary(&self, named: &Named) -> Option<String> {
        let (word, name) = (if named.is_var { "var" } else { "val" }, &named.name);
        let Some(ty) = &named.ty else {
            return named
                .body
                .is_none_or(|body| !self.sources.get(body.file).standard)
                .then(|| format!("{word} {name}: Function"));
        };
        let detail = named.kept.map(|kept| &self.state.values[kept]).map_or(String::new(), |value| {
            match (value.facts().matrix(), value) {
                (Some(matrix), _) => format!(" {}", matrix.described()),
                (_, Value::String(text)) => format!(" = {text:?}"),
                (_, Value::List(items)) => format!(", {}", marlin_compiler::units::counted(items.len(), "item")),
                _ => format!(" = {}", value.to_text(None)),
            }
        });
        Some(format!("{word} {name}: {ty}{detail}"))
    }

    /// A function's source from its doc comment on.
    pub fn definition(&self, named: &Named) -> Option<&str> {
        let body = named.body?;
        let source = Some(self.sources.get(body.file)).filter(|source| !source.standard)?;
        let lines = source.text[..body.start].split('\n').rev().enumerate();
        let head = lines.take_while(|(above, line)| *above == 0 || line.trim_start().starts_with("///"));
        Some(&source.text[body.start + 1 - head.map(|(_, line)| line.len() + 1).sum::<usize>()..body.end])
    }
}
