//! A script whose top level has run, and whose functions can be called.

use std::io::Write;
use std::sync::Arc;

use marlin_compiler::diagnostic::Fault;
use marlin_compiler::session::{Argument, Compiled, Entry, Input, Named, Session};
use marlin_compiler::sources::Sources;
use marlin_compiler::types::Type;
use marlin_compiler::{Request, Trees};
use marlin_runtime::value::Value as Running;
use marlin_runtime::{Console, Module, PerProcess, Runtime, Settings, TopLevel};

use super::arguments::{facts_of, settled_type};
use super::{Script, warn};
use crate::imports::Imports;
use crate::threads::{on_large_stack, without_panics};
use crate::{Error, ErrorKind, Value};

/// Made by [`Script::compile`]. Any number of threads may call it at once.
///
/// ```
/// use marlin::{Script, Value, ndarray::array};
///
/// let source = "param X: Matrix\ndef loss_and_slope(w) = grad(w => sum((X * w - 1) .^ 2), w)";
/// let model = Script::new(source).param("X", array![[1.0, 2.0], [3.0, 4.0]]).compile()?;
/// let result = model.call("loss_and_slope", [array![0.0, 0.0].into()])?;
/// assert_eq!(result, Some(Value::Tuple(vec![2.0.into(), array![-8.0, -12.0].into()])));
/// # Ok::<(), marlin::Error>(())
/// ```
pub struct Model {
    /// With its imports packed, and its params in `request` instead.
    pub(super) script: Script,
    pub(super) request: Request,
    pub(super) runtime: Runtime,
    pub(super) top_level: TopLevel,
    pub(super) outline: Outline,
    pub(super) variants: PerProcess<Vec<Arc<Variant>>>,
}

/// What a top level defines.
pub(super) struct Outline {
    names: Vec<Named>,
    /// The type of each value that it keeps, and the keys that it is saved under.
    pub kept: Vec<(Type, Vec<String>)>,
}

/// One function, compiled for arguments of certain types and precisions, of any size.
pub(super) struct Variant {
    entry: Entry,
    module: Module,
    sources: Sources,
}

/// Where a call prints, and how it learns of Ctrl-C.
pub struct Host<'a> {
    pub printed: &'a mut (dyn Write + Send),
    pub is_interrupted: &'a (dyn Fn() -> bool + Sync),
}

impl Host<'_> {
    /// How an error names an argument.
    pub fn role(function: &str, position: usize, name: Option<&str>) -> String {
        let argument = name.map_or(format!("argument {}", position + 1), |name| format!("the argument `{name}`"));
        format!("{argument} of `{function}`")
    }
}

impl Outline {
    pub fn of(session: &Session) -> Outline {
        Outline { names: session.names(), kept: session.kept() }
    }
}

impl Script {
    /// Runs the top level once, printing to standard output, and keeps its values for calls of its functions.
    pub fn compile(&self) -> Result<Model, Error> {
        self.compile_printing_to(&mut std::io::stdout())
    }

    pub fn compile_printing_to(&self, printed: &mut (dyn Write + Send)) -> Result<Model, Error> {
        on_large_stack(|| {
            let ((request, inputs), trees, imports) = (self.request()?, Trees::default(), Imports::of(self));
            let (Compiled { program, session, .. }, sources) = self.top_level(&trees, &imports, &request)?;
            // The caller may change its arrays, and the model outlives this call.
            let (script, runtime) = self.packed_with(imports);
            let state = runtime
                .owning(inputs)
                .map_err(|fault| Error::plain(ErrorKind::Script, fault.within("cannot keep the inputs".to_string())))?;
            let outcome = self.execute(&Module::new(program), &sources, state, printed)?;
            let (top_level, outline) = (TopLevel::new(outcome.state), Outline::of(&session));
            Ok(Model { script, request, runtime, top_level, outline, variants: PerProcess::default() })
        })
    }

    pub(super) fn top_level<'a>(
        &self,
        trees: &'a Trees,
        imports: &Imports,
        request: &Request,
    ) -> Result<(Compiled<'a>, Sources), Error> {
        let mut sources = Sources::of_script(&self.name, &self.source);
        let input = Input { request: request.clone(), kept: Vec::new(), shows_values: false };
        match Session::default().compile(trees, &mut sources, imports, &input) {
            Ok(compiled) => Ok((compiled, sources)),
            Err(errors) => Err(Error::located(errors, sources)),
        }
    }

    /// What a model keeps of it.
    pub(super) fn packed_with(&self, imports: Imports) -> (Script, Runtime) {
        let script = Script::new(&self.source).named(&self.name);
        let settings = Settings { gather_stats: false, checkpoint: None, ..self.settings.clone() };
        (Script { packed: Some(imports.into_loaded()), settings: settings.clone(), ..script }, Runtime::new(settings))
    }
}

impl Model {
    /// The names that [`Model::call`] takes.
    pub fn functions(&self) -> impl Iterator<Item = &str> {
        self.outline.names.iter().filter(|named| named.ty.is_none()).map(|named| &*named.name)
    }

    /// A function's parameters, each with whether it has a default.
    pub fn parameters(&self, function: &str) -> impl Iterator<Item = (&str, bool)> {
        let found = self.outline.names.iter().find(|named| *named.name == *function);
        found.into_iter().flat_map(|named| &named.parameters).map(|(name, has_default)| (&**name, *has_default))
    }

    /// The names that [`Model::value`] takes.
    pub fn values(&self) -> impl Iterator<Item = &str> {
        self.outline.names.iter().filter(|named| named.ty.is_some()).map(|named| &*named.name)
    }

    /// Calls a top-level function, which prints to standard output. `None` is the result of one that gives nothing.
    pub fn call(&self, function: &str, arguments: impl IntoIterator<Item = Value>) -> Result<Option<Value>, Error> {
        self.call_with(function, arguments, [])
    }

    /// The same, with further arguments by name.
    pub fn call_with<'a>(
        &self,
        function: &str,
        positional: impl IntoIterator<Item = Value>,
        named: impl IntoIterator<Item = (&'a str, Value)>,
    ) -> Result<Option<Value>, Error> {
        let given = positional
            .into_iter()
            .map(|value| (None, value))
            .chain(named.into_iter().map(|(name, value)| (Some(name), value)));
        let running = given.enumerate().map(|(position, (name, value))| {
            value.to_running().map(|value| (name, value)).map_err(|fault| refused(function, position, name, fault))
        });
        self.with_own_values(function, Some(running.collect::<Result<_, _>>()?))
    }

    /// A top-level `val`, `var` or `param`, as the top level has left it.
    pub fn value(&self, name: &str) -> Result<Option<Value>, Error> {
        self.with_own_values(name, None)
    }

    fn with_own_values(
        &self,
        name: &str,
        arguments: Option<Vec<(Option<&str>, Running)>>,
    ) -> Result<Option<Value>, Error> {
        let is_interrupted = || self.script.settings.cancel.is_set();
        if is_interrupted() {
            return Err(Error::cancelled());
        }
        let result =
            self.enter(name, arguments, Host { printed: &mut std::io::stdout(), is_interrupted: &is_interrupted })?;
        let result = result.map(|result| Value::from_running(&result, Value::Tuple));
        result.transpose().map_err(|fault| Error::plain(ErrorKind::Script, fault))
    }

    /// A call with values as the runtime holds them, or without arguments the value of that name.
    #[doc(hidden)]
    pub fn enter(
        &self,
        name: &str,
        mut arguments: Option<Vec<(Option<&str>, Running)>>,
        host: Host,
    ) -> Result<Option<Running>, Error> {
        without_panics(|| {
            let describe = |(position, (own_name, value)): (usize, &mut (Option<&str>, Running))| {
                let ty = settled_type(value).map_err(|fault| refused(name, position, *own_name, fault))?;
                Ok(Argument { name: own_name.map(Arc::from), ty, facts: facts_of(value) })
            };
            let described = arguments.as_mut().map(|given| given.iter_mut().enumerate().map(describe).collect());
            let variant = self.variant(name, described.transpose()?)?;
            let console = Console { printed: host.printed, warn: &|warning| warn(&variant.sources, warning) };
            let values = arguments.into_iter().flatten().map(|(_, value)| value);
            let result = self.runtime.call(&variant.module, &self.top_level, values, console, host.is_interrupted);
            result.map_err(|stop| Error::of_stop(stop, &variant.sources))
        })
    }

    fn variant(&self, name: &str, arguments: Option<Vec<Argument>>) -> Result<Arc<Variant>, Error> {
        let serves = |variant: &&Arc<Variant>| *variant.entry.name == *name && variant.entry.arguments == arguments;
        if let Some(known) = self.variants.lock().iter().find(serves) {
            return Ok(known.clone());
        }
        let entry = Entry { name: name.into(), arguments };
        // The checker's state cannot leave its thread, so the top level is checked again. It does not run again.
        let variant = on_large_stack(|| {
            let trees = Trees::default();
            let (Compiled { session, .. }, mut sources) =
                self.script.top_level(&trees, &Imports::of(&self.script), &self.request)?;
            let kept = self.top_level.values().iter().map(Running::facts).collect();
            let input = Input { request: self.request.clone(), kept, shows_values: false };
            match session.compile_entry(&mut sources, &input, &entry) {
                Ok(program) => Ok(Arc::new(Variant { entry, module: Module::new(program), sources })),
                Err(errors) => Err(Error::located(errors, sources)),
            }
        })?;
        self.variants.lock().push(variant.clone());
        Ok(variant)
    }
}

fn refused(function: &str, position: usize, name: Option<&str>, fault: Fault) -> Error {
    Error::plain(ErrorKind::Usage, fault.within(Host::role(function, position, name)))
}
