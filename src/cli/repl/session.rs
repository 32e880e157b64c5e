//! What a REPL has defined so far. An input that fails leaves it as it was.

use marlin_compiler::explain::Format;
use marlin_compiler::params::ParamValue;
use marlin_compiler::session::{self, Compiled, Input, Named};
use marlin_compiler::sources::Sources;
use marlin_compiler::{Request, Trees};
use marlin_runtime::value::Value;
use marlin_runtime::{Module, State, primitives};

use crate::cli::progress;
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
pub struct Entry<'a> {
    pub name: &'a str,
    pub text: &'a str,
    /// `None` for what was typed, whose values are shown. A script may be given params.
    pub params: Option<Vec<(String, ParamValue)>>,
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

    fn compile(&self, Entry { name, text, params }: Entry) -> Result<(Compiled<'a>, Sources), Error> {
        let input = Input {
            shows_values: params.is_none(),
            request: Request { params: params.unwrap_or_default(), ..Request::new(primitives::named) },
            kept: self.state.values.iter().map(Value::facts).collect(),
        };
        let mut sources = self.sources.with_script(name, text);
        match self.compiler.compile(self.trees, &mut sources, &Files, &input) {
            Ok(compiled) => Ok((compiled, sources)),
            Err(errors) => Err(Error::located(errors, sources)),
        }
    }

    /// Gives the table of stats, if the settings ask for it.
    pub fn run(&mut self, entry: Entry) -> Result<Option<String>, Error> {
        let (Compiled { program, session, .. }, sources) = self.compile(entry)?;
        let (texts, state) = (sources.clone(), self.state.clone());
        let module = Module::new(program);
        let (outcome, module) = progress::showing(self.template.clone(), move |script, printed| {
            script.execute(&module, &texts, state, printed).map(|outcome| (outcome, module))
        })?;
        let stats = outcome.stats.map(|stats| stats.report(&module.program, &sources));
        (self.compiler, self.sources) = (session, sources);
        self.state.replace_with(outcome.state);
        Ok(stats)
    }

    /// The type and the shape of an expression, which does not run.
    pub fn describe(&self, entry: Entry) -> Result<String, Error> {
        Ok(self.compile(entry)?.0.description.unwrap_or("nothing".into()))
    }

    pub fn explain(&self, entry: Entry) -> Result<String, Error> {
        let (compiled, sources) = self.compile(entry)?;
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
