//! A script with its inputs and settings, for `marlin.run` and `marlin.explain`.

use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;

use marlin::notebook::Given;
use marlin::{ExplainFormat, Machines, Strategy};
use marlin_compiler::facts::Constant;
use marlin_runtime::Progress;
use marlin_runtime::matrix::Matrix;
use marlin_runtime::value::{Tuple, Value};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyTuple};

use crate::model::Model;
use crate::notebook::{Notebook, given};
use crate::parcel::{self, Access};
use crate::raises::Error;
use crate::{engine, to_exception};

pub fn raised(error: marlin::Error) -> PyErr {
    Error::new_err(error.to_string().trim_end().to_string())
}

fn invalid(argument: &str) -> impl Fn(String) -> PyErr {
    move |advice| PyValueError::new_err(format!("`{argument}`: {advice}"))
}

/// Gives the N of `local:N`.
#[pyfunction]
pub fn check_address(address: &str) -> PyResult<Option<usize>> {
    marlin::cli::parse_address(address).map(|address| marlin::cli::private_nodes(&address)).map_err(invalid("cluster"))
}

#[pyfunction]
pub fn parse_size(text: &str) -> PyResult<u64> {
    marlin::units::parse_size(text).map_err(invalid("memory"))
}

#[derive(FromPyObject)]
struct Request<'py> {
    source: Option<String>,
    path: Option<PathBuf>,
    /// Each a Bool, an Int, a Float, a String or a parcel.
    inputs: Vec<(String, Bound<'py, PyAny>)>,
    outputs: Vec<String>,
    seed: u64,
    threads: Option<NonZeroUsize>,
    memory: Option<u64>,
    optimize: bool,
    split: Option<NonZeroUsize>,
    multiply: Option<String>,
    scratch: Option<PathBuf>,
}

#[pyclass(frozen)]
pub struct Script {
    script: marlin::Script,
    /// Whether it reads any of the caller's arrays where they lie.
    borrows: bool,
}

#[pymethods]
impl Script {
    #[new]
    fn new(request: Request) -> PyResult<Script> {
        let script = request.path.map(marlin::Script::from_file).transpose().map_err(raised)?;
        let mut script = script.unwrap_or_else(|| marlin::Script::new(request.source.unwrap_or_default()));
        let borrows = request.inputs.iter().any(|(_, value)| value.is_instance_of::<PyTuple>());
        for (name, value) in request.inputs {
            script = match given(&value)? {
                Given::Constant(Constant::Bool(truth)) => script.param(name, truth),
                Given::Constant(Constant::Int(whole)) => script.param(name, whole),
                Given::Constant(Constant::String(text)) => script.param_text(name, &*text),
                Given::Constant(number) => script.param(name, number.float().unwrap_or(f64::NAN)),
                Given::Matrix(matrix) => script.param_matrix(name, matrix),
            };
        }
        let unknown = || invalid("multiply")("give \"local\", \"broadcast\", \"rmm\", \"cpmm\" or \"crmm\"".into());
        let multiply = request.multiply.map(|name| Strategy::named(&name).ok_or_else(unknown)).transpose()?;
        script = request
            .outputs
            .into_iter()
            .fold(script.seed(request.seed).optimize(request.optimize), marlin::Script::output);
        script = request.threads.into_iter().fold(script, marlin::Script::threads);
        script = request.memory.into_iter().fold(script, marlin::Script::memory);
        script = request.scratch.into_iter().fold(script, marlin::Script::scratch);
        script = request.split.into_iter().fold(script, marlin::Script::split);
        Ok(Script { script: multiply.into_iter().fold(script, marlin::Script::multiply), borrows })
    }

    /// Fails as a run would before its first statement.
    fn prepare(&self, py: Python) -> PyResult<()> {
        py.detach(|| self.script.check_with_params()).map_err(raised)
    }

    fn explain(
        &self,
        py: Python,
        format: &str,
        nodes: Option<NonZeroUsize>,
        cores: Option<NonZeroUsize>,
        network: Option<&str>,
    ) -> PyResult<String> {
        let format = match format {
            "text" => ExplainFormat::Text,
            "dot" => ExplainFormat::Dot,
            "json" => ExplainFormat::Json,
            _ => return Err(invalid("format")("give \"text\", \"dot\" or \"json\"".into())),
        };
        let network = network.map(marlin::units::parse_speed).transpose().map_err(invalid("network"))?;
        let script = nodes
            .map_or(self.script.clone(), |nodes| self.script.clone().planned_for(Machines { nodes, cores, network }));
        py.detach(|| script.explain(format)).map_err(raised)
    }

    /// `print` takes each piece of text that the script prints. Matrices come back as parcels.
    fn run<'py>(
        &self,
        py: Python<'py>,
        ray: Option<Bound<PyAny>>,
        print: Py<PyAny>,
    ) -> PyResult<Vec<(String, Bound<'py, PyAny>)>> {
        self.interruptibly(py, ray, |script| script.run_to_outcome(&mut Printer(print)))?
            .0
            .into_iter()
            .map(|(name, value)| Ok((name.to_string(), to_python(py, value)?)))
            .collect()
    }

    /// Runs the top level, and keeps its values.
    fn compile(&self, py: Python, ray: Option<Bound<PyAny>>, print: Py<PyAny>) -> PyResult<Model> {
        let printer = Printer(print.clone_ref(py));
        Model::new(py, self.interruptibly(py, ray, |script| script.compile_printing_to(&mut { printer }))?, print)
    }

    /// A session with this script's settings.
    fn notebook(&self) -> PyResult<Notebook> {
        marlin::notebook::Notebook::new(self.script.clone()).map(Notebook).map_err(raised)
    }

    /// Opens a saved model with this script's settings.
    fn restore(&self, py: Python, saved: &[u8], ray: Option<Bound<PyAny>>, print: Py<PyAny>) -> PyResult<Model> {
        let settings = self.on(ray)?;
        Model::new(py, py.detach(|| marlin::Model::from_bytes(saved, &settings)).map_err(raised)?, print)
    }
}

impl Script {
    fn on(&self, ray: Option<Bound<PyAny>>) -> PyResult<marlin::Script> {
        Ok(ray.map(|ray| engine::of(&ray)).transpose()?.into_iter().fold(self.script.clone(), marlin::Script::engine))
    }

    fn interruptibly<T: Send + 'static>(
        &self,
        py: Python,
        ray: Option<Bound<PyAny>>,
        run: impl FnOnce(marlin::Script) -> Result<T, marlin::Error> + Send + 'static,
    ) -> PyResult<T> {
        let mut interruption = Ok(());
        // Python delivers Ctrl-C only to its main thread, which is the one that waits here.
        let is_interrupted = || {
            interruption = Python::attach(|py| py.check_signals());
            interruption.is_err()
        };
        let progress = Arc::<Progress>::default();
        let script = self.on(ray)?.watched_by(progress.clone());
        // Once this call returns, the caller may change its arrays.
        let may_abandon = || !self.borrows || progress.is_done_with_loans();
        let outcome =
            py.detach(|| marlin::interruptibly(is_interrupted, may_abandon, |cancel| run(script.cancelled_by(cancel))));
        interruption?;
        outcome.map_err(raised)
    }
}

/// Hands each piece of text to a Python function.
pub struct Printer(pub Py<PyAny>);

impl Write for Printer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Python::attach(|py| self.0.call1(py, (String::from_utf8_lossy(bytes),)).map(|_| bytes.len()))
            .map_err(io::Error::from)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn to_python(py: Python, value: Value) -> PyResult<Bound<PyAny>> {
    to_python_as(py, value, Access::Writable)
}

/// A List or a tuple becomes a list, so that only a parcel is a tuple. A matrix that is shared can be written only as a copy.
pub fn to_python_as(py: Python, value: Value, access: Access) -> PyResult<Bound<PyAny>> {
    let list = |items: &[Value]| {
        items
            .iter()
            .map(|item| to_python_as(py, item.clone(), access))
            .collect::<PyResult<Vec<_>>>()?
            .into_bound_py_any(py)
    };
    match value {
        Value::Bool(value) => value.into_bound_py_any(py),
        Value::Int(value) => value.into_bound_py_any(py),
        Value::Float(value) => value.into_bound_py_any(py),
        Value::String(text) => text.as_str().into_bound_py_any(py),
        Value::Matrix(Matrix::Dense(mut dense)) if access == Access::Writable => {
            dense.make_own().map_err(to_exception)?;
            parcel::of_matrix(py, dense.into(), Access::Writable)
        }
        Value::Matrix(matrix) => parcel::of_matrix(py, matrix, Access::ReadOnly),
        Value::List(items) => list(&items),
        Value::Tuple(Tuple { items, fields: Some(names) }) => to_dict(py, &names, list(&items)?.extract()?),
        Value::Tuple(items) => list(&items),
        _ => py.None().into_bound_py_any(py),
    }
}

pub fn to_dict<'py>(py: Python<'py>, names: &[Arc<str>], items: Vec<Bound<'py, PyAny>>) -> PyResult<Bound<'py, PyAny>> {
    names.iter().map(|name| &**name).zip(items).into_py_dict(py).map(Bound::into_any)
}
