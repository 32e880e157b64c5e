//! A script with its params: checking, explaining and running it.

mod arguments;
mod model;
mod saved;
mod settings;

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::num::NonZeroUsize;
use std::ops::Index;
use std::path::Path;

use marlin_compiler::Request;
use marlin_compiler::diagnostic::{Diagnostic, Fault};
use marlin_compiler::effort::Rates;
use marlin_compiler::explain::{Format, explain};
use marlin_compiler::forecast::Probe;
use marlin_compiler::layout::Cluster;
use marlin_compiler::ops::addressable;
use marlin_compiler::params::{self, Param, ParamValue};
use marlin_compiler::program::Program;
use marlin_compiler::sources::Sources;
use marlin_runtime::matrix::Matrix;
use marlin_runtime::value::Value as Running;
use marlin_runtime::{Bindings, Console, Module, Outcome, Runtime, Settings, Shown, State, primitives};

use crate::imports::{self, Import, Imports};
use crate::threads::on_large_stack;
use crate::{Error, ErrorKind, Value};
pub use model::{Host, Model};
pub use settings::{MOST_NODES, MOST_THREADS, Machines};

#[derive(Clone, Debug)]
enum Given {
    Text(String),
    Value(Value),
    Matrix(Matrix),
}

#[derive(Clone, Debug)]
pub struct Script {
    pub(crate) name: String,
    pub(crate) source: String,
    /// What stands in for the files that it imports.
    pub(crate) packed: Option<Vec<Import>>,
    params: Vec<(String, Given)>,
    outputs: Vec<String>,
    pub(crate) settings: Settings,
    machines: Option<Machines>,
}

/// The bindings named with [`Script::output`]. Indexing by any other name panics.
#[derive(Debug)]
pub struct Outputs {
    pub values: BTreeMap<String, Value>,
    /// The table of time and memory by line, if [`Script::stats`] asked for it.
    pub stats: Option<String>,
}

impl Index<&str> for Outputs {
    type Output = Value;

    fn index(&self, name: &str) -> &Value {
        &self.values[name]
    }
}

impl Script {
    /// Its imports are relative to the working directory.
    pub fn new(source: impl Into<String>) -> Script {
        Script {
            name: "<script>".into(),
            source: source.into(),
            packed: None,
            params: Vec::new(),
            outputs: Vec::new(),
            settings: Settings::default(),
            machines: None,
        }
    }

    pub fn from_file(path: impl AsRef<Path>) -> Result<Script, Error> {
        let source = imports::read_script(path.as_ref()).map_err(|fault| Error::plain(ErrorKind::Script, fault))?;
        Ok(Script::new(source).named(path.as_ref().display().to_string()))
    }

    pub fn from_reader(input: impl Read) -> Result<Script, Error> {
        imports::read_text(input).map(Script::new).map_err(|fault| Error::plain(ErrorKind::Script, fault))
    }

    /// Sets what diagnostics call the script, and the path that its imports are relative to.
    pub fn named(self, name: impl Into<String>) -> Script {
        Script { name: name.into(), ..self }
    }

    pub fn param(mut self, name: impl Into<String>, value: impl Into<Value>) -> Script {
        self.params.push((name.into(), Given::Value(value.into())));
        self
    }

    /// Sets a param as a command line does: the text is read as the param's type, and for a Matrix is a path.
    pub fn param_text(mut self, name: impl Into<String>, text: impl Into<String>) -> Script {
        self.params.push((name.into(), Given::Text(text.into())));
        self
    }

    /// Asks for a top-level binding as it is at the end of the run.
    pub fn output(mut self, name: impl Into<String>) -> Script {
        self.outputs.push(name.into());
        self
    }

    /// Sets a param to a matrix that is used where it lies.
    #[doc(hidden)]
    pub fn param_matrix(mut self, name: impl Into<String>, matrix: Matrix) -> Script {
        self.params.push((name.into(), Given::Matrix(matrix)));
        self
    }

    pub fn declared_params(&self) -> Result<Vec<Param>, Error> {
        let sources = Sources::of_script(&self.name, &self.source);
        on_large_stack(|| params::declared(&sources).map_err(|errors| Error::located(errors, sources.clone())))
    }

    /// Finds every error that it can without running. Required params may be left out.
    pub fn check(&self) -> Result<(), Error> {
        on_large_stack(|| self.checked(true).map(drop))
    }

    /// Fails as a run would before its first statement.
    #[doc(hidden)]
    pub fn check_with_params(&self) -> Result<(), Error> {
        on_large_stack(|| self.checked(false).map(drop))
    }

    /// The optimized plan. It looks into the files that the script reads, for their sizes.
    pub fn explain(&self, format: Format) -> Result<String, Error> {
        on_large_stack(|| {
            let (program, sources, _) = self.checked(true)?;
            Ok(self.plan_of(&program, &sources, format))
        })
    }

    pub(crate) fn plan_of(&self, program: &Program, sources: &Sources, format: Format) -> String {
        let runtime = Runtime::new(self.settings.clone());
        let mut options = runtime.options();
        if let Some(Machines { nodes, cores, network }) = self.machines {
            let memory = self.settings.memory.map_or(Cluster::USUAL_MEMORY, |bytes| bytes as f64 / 2.0);
            let rates = Rates { network: network.unwrap_or(self.settings.rates.network), ..self.settings.rates };
            let usual = Cluster::remote(nodes.get(), cores.map_or(self.settings.threads, NonZeroUsize::get), memory);
            options.cluster = Cluster { rates, forced: self.settings.forced, ..usual };
        }
        let probe = Probe {
            facts: &|op, args| runtime.probe(op, args),
            structure: &|op, args| runtime.probe_structure(op, args),
        };
        explain(program, sources, options, probe, format)
    }

    /// Runs it, printing to standard output.
    pub fn run(&self) -> Result<Outputs, Error> {
        self.run_printing_to(&mut std::io::stdout())
    }

    pub fn run_printing_to(&self, printed: &mut (dyn Write + Send)) -> Result<Outputs, Error> {
        let (outputs, stats) = self.run_to_outcome(printed)?;
        let values =
            outputs.iter().map(|(name, value)| Ok((name.to_string(), Value::from_running(value, Value::List)?)));
        Ok(Outputs {
            values: values.collect::<Result<_, _>>().map_err(|fault| Error::plain(ErrorKind::Script, fault))?,
            stats,
        })
    }

    /// Gives the outputs as the runtime holds them, and the table of stats.
    #[doc(hidden)]
    pub fn run_to_outcome(&self, printed: &mut (dyn Write + Send)) -> Result<(Bindings, Option<String>), Error> {
        on_large_stack(|| {
            let (program, sources, inputs) = self.checked(false)?;
            let module = Module::new(program);
            let outcome = self.execute(&module, &sources, State::new(inputs), printed)?;
            Ok((outcome.outputs, outcome.stats.map(|stats| stats.report(&module.program, &sources))))
        })
    }

    /// Runs any program with this script's settings.
    pub(crate) fn execute(
        &self,
        module: &Module,
        sources: &Sources,
        state: State,
        printed: &mut (dyn Write + Send),
    ) -> Result<Outcome, Error> {
        let warn = |warning| match &self.settings.screen {
            Some(screen) => screen.show(Shown::Warning(warning_line(sources, warning))),
            None => warn(sources, warning),
        };
        let console = Console { printed, warn: &warn };
        Runtime::new(self.settings.clone()).run(module, state, console).map_err(|stop| Error::of_stop(stop, sources))
    }

    /// Checks it, and gives all that it imports.
    pub(crate) fn imports(&self) -> Result<Vec<Import>, Error> {
        on_large_stack(|| {
            let imports = Imports::of(self);
            self.checked_with(&imports, true).map(|_| imports.into_loaded())
        })
    }

    fn checked(&self, allow_unset_params: bool) -> Result<(Program, Sources, Vec<Running>), Error> {
        self.checked_with(&Imports::of(self), allow_unset_params)
    }

    fn checked_with(
        &self,
        imports: &Imports,
        allow_unset_params: bool,
    ) -> Result<(Program, Sources, Vec<Running>), Error> {
        let (request, inputs) = self.request()?;
        let mut sources = Sources::of_script(&self.name, &self.source);
        match marlin_compiler::compile(&mut sources, imports, &Request { allow_unset_params, ..request }) {
            Ok(program) => Ok((program, sources, inputs)),
            Err(errors) => Err(Error::located(errors, sources)),
        }
    }

    /// Also gives the run's inputs.
    fn request(&self) -> Result<(Request, Vec<Running>), Error> {
        self.check_settings()?;
        let mut request = Request {
            outputs: self.outputs.clone(),
            is_resumable: self.settings.checkpoint.is_some(),
            ..Request::new(primitives::named)
        };
        let mut inputs = Vec::new();
        let mut input = |matrix: Matrix| {
            addressable(matrix.rows().max(matrix.cols()))?;
            inputs.push(Running::from(matrix));
            Ok(ParamValue::Input(inputs.len() - 1, inputs[inputs.len() - 1].facts()))
        };
        for (name, given) in &self.params {
            let value = match given {
                Given::Text(text) => Ok(ParamValue::Text(text.clone())),
                Given::Value(value) if let Some(constant) = value.constant() => Ok(ParamValue::Constant(constant)),
                Given::Value(value) => value.to_matrix().and_then(&mut input),
                Given::Matrix(matrix) => input(matrix.clone()),
            };
            let value = value
                .map_err(|fault: Fault| Error::plain(ErrorKind::Usage, fault.within(format!("the param `{name}`"))))?;
            request.params.push((name.clone(), value));
        }
        Ok((request, inputs))
    }
}

fn warn(sources: &Sources, warning: Diagnostic) {
    let _ = std::io::stderr().write_all(warning_line(sources, warning).as_bytes());
}

fn warning_line(sources: &Sources, warning: Diagnostic) -> String {
    format!("{}: warning: {}\n", sources.position(warning.span), warning.message)
}
