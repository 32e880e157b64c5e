//! A compiled script, for `marlin.compile`.

use std::sync::OnceLock;

use marlin::Host;
use marlin_runtime::value::Value;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::types::{PyBytes, PyDict, PyTuple};

use crate::arrays::{Arrays, Reading};
use crate::script::{Printer, raised};

#[pyclass(frozen)]
pub struct Model {
    model: marlin::Model,
    arrays: Arrays,
    print: Py<PyAny>,
}

impl Model {
    pub fn new(py: Python, model: marlin::Model, print: Py<PyAny>) -> PyResult<Model> {
        Ok(Model { model, arrays: Arrays::new(py)?, print })
    }

    fn enter<'py>(
        &self,
        py: Python<'py>,
        name: &str,
        arguments: Option<Vec<(Option<&str>, Value)>>,
        flattens: bool,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (interruption, mut printer) = (OnceLock::new(), Printer(self.print.clone_ref(py)));
        let is_interrupted =
            || Python::attach(|py| py.check_signals()).map_err(|error| interruption.set(error)).is_err();
        let host = Host { printed: &mut printer, is_interrupted: &is_interrupted };
        // Giving a loan back needs the interpreter. These keep the run from being the one that has to wait for that.
        let _loans: Vec<Value> = arguments.iter().flatten().map(|(_, value)| value.clone()).collect();
        let result = py.detach(|| self.model.enter(name, arguments, host));
        interruption.into_inner().map_or(Ok(()), Err)?;
        self.arrays.result(py, result.map_err(raised)?.unwrap_or_default(), flattens)
    }
}

#[pymethods]
impl Model {
    /// Those of the functions, and those of the values.
    fn names(&self) -> (Vec<&str>, Vec<&str>) {
        (self.model.functions().collect(), self.model.values().collect())
    }

    fn parameters(&self, function: &str) -> Vec<(&str, bool)> {
        self.model.parameters(function).collect()
    }

    fn call<'py>(
        &self,
        function: &str,
        positional: &Bound<'py, PyTuple>,
        named: &Bound<'py, PyDict>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let named = named
            .iter()
            .map(|(name, given)| Ok((name.extract::<PyBackedStr>()?, given)))
            .collect::<PyResult<Vec<_>>>()?;
        let given = positional
            .iter()
            .map(|given| (None, given))
            .chain(named.iter().map(|(name, given)| (Some(&**name), given.clone())));
        let mut has_vector = false;
        let argument = |(position, (name, given)): (usize, (Option<_>, Bound<PyAny>))| {
            let role = || Host::role(function, position, name);
            Ok((name, self.arrays.argument(&given, &mut Reading { role: &role, has_vector: &mut has_vector }, 0)?))
        };
        let arguments = given.enumerate().map(argument).collect::<PyResult<_>>()?;
        self.enter(positional.py(), function, Some(arguments), has_vector)
    }

    fn value<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyAny>> {
        self.enter(py, name, None, false)
    }

    fn save<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        Ok(PyBytes::new(py, &py.detach(|| self.model.to_bytes()).map_err(raised)?))
    }
}
