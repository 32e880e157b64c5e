//! The session behind `%%marlin` cells.

use std::ops::ControlFlow;

use marlin::notebook::{self, Cell, Given, Standing};
use marlin_compiler::facts::Constant;
use marlin_runtime::Shown;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyFloat, PyInt, PyString};

use crate::parcel::{self, Access};
use crate::script::{raised, to_python_as};

#[pyclass(frozen)]
pub struct Notebook(pub notebook::Notebook);

/// From a Bool, an Int, a Float, a String or a parcel.
pub fn given(value: &Bound<PyAny>) -> PyResult<Given> {
    Ok(Given::Constant(match value {
        _ if value.is_instance_of::<PyBool>() => Constant::Bool(value.extract()?),
        _ if value.is_instance_of::<PyInt>() => Constant::Int(value.extract()?),
        _ if value.is_instance_of::<PyFloat>() => Constant::Float(value.extract()?),
        _ if value.is_instance_of::<PyString>() => Constant::String(value.extract::<String>()?.into()),
        _ => return parcel::to_matrix(value).map(Given::Matrix),
    }))
}

#[pymethods]
impl Notebook {
    /// `screen` has a method for each kind of thing that a cell shows. Matrices come back as parcels that must not be written to.
    fn run<'py>(
        &self,
        py: Python<'py>,
        name: String,
        text: String,
        inputs: Vec<(String, Bound<PyAny>)>,
        outputs: Vec<String>,
        screen: Py<PyAny>,
    ) -> PyResult<Vec<(String, Bound<'py, PyAny>)>> {
        let inputs = inputs.into_iter().map(|(name, value)| Ok((name, given(&value)?))).collect::<PyResult<_>>()?;
        let (cell, mut interruption) = (Cell { name, text, inputs, outputs }, Ok(()));
        let attend = |shown, standing| {
            interruption =
                Python::attach(|py| show(screen.bind(py), shown, standing).and_then(|()| py.check_signals()));
            if interruption.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        };
        let outputs = py.detach(|| self.0.run(cell, attend));
        interruption?;
        let outputs = outputs.map_err(raised)?.into_iter();
        outputs.map(|(name, value)| Ok((name.to_string(), to_python_as(py, value, Access::ReadOnly)?))).collect()
    }
}

fn show(screen: &Bound<PyAny>, shown: Vec<Shown>, standing: Option<Standing>) -> PyResult<()> {
    for own in shown {
        match own {
            Shown::Text(text) => screen.call_method1("text", (text,)),
            Shown::Warning(text) => screen.call_method1("warning", (text,)),
            Shown::Table(text) => screen.call_method1("table", (text,)),
            Shown::Chart { is_svg, bytes } => screen.call_method1("chart", (is_svg, &bytes[..])),
        }?;
    }
    standing.map_or(Ok(()), |Standing { text, share }| screen.call_method1("progress", (text, share)).map(drop))
}
