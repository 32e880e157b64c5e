//! Arguments and results of a model's functions. Plain NumPy arrays pass here, in well under a microsecond and without
//! a copy. Any other matrix takes the way through `_convert.py`.

use std::sync::Arc;

use marlin_compiler::facts::Element;
use marlin_runtime::blocks::wire::{self, Header, Packed};
use marlin_runtime::matrix::Matrix;
use marlin_runtime::memory::Loan;
use marlin_runtime::value::{Tuple, Value};
use pyo3::buffer::PyUntypedBuffer;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyFloat, PyList, PyString, PyTuple};
use pyo3::{IntoPyObjectExt, intern};

use crate::parcel::{self, Access, Exported, Imported};
use crate::raises::Error;
use crate::{script, to_error};

/// No type nests deeper, and a list that holds itself must end somewhere.
const DEEPEST: usize = 32;

/// What is needed of Python, looked up once.
pub struct Arrays {
    ndarray: Py<PyAny>,
    single: Py<PyAny>,
    double: Py<PyAny>,
    convert: Py<PyModule>,
}

/// What the arguments of one call have shown so far.
pub struct Reading<'a> {
    /// Gives the words for the present argument in an error.
    pub role: &'a dyn Fn() -> String,
    pub has_vector: &'a mut bool,
}

impl Arrays {
    pub fn new(py: Python) -> PyResult<Arrays> {
        let numpy = py.import("numpy")?;
        let dtype = |letter: &str| numpy.call_method1("dtype", (letter,)).map(Bound::unbind);
        let (ndarray, convert) = (numpy.getattr("ndarray")?.unbind(), py.import("marlin._convert")?.unbind());
        Ok(Arrays { ndarray, single: dtype("f")?, double: dtype("d")?, convert })
    }

    pub fn argument(&self, given: &Bound<PyAny>, reading: &mut Reading, depth: usize) -> PyResult<Value> {
        let py = given.py();
        if given.get_type().is(&self.ndarray)
            && let Some(matrix) = lent(given, reading.has_vector)?
        {
            return Ok(matrix.into());
        }
        if given.is_instance_of::<PyList>() || given.is_instance_of::<PyTuple>() || given.is_instance_of::<PyDict>() {
            if depth == DEEPEST {
                return Err(Error::new_err(format!("{} is nested more than {DEEPEST} deep", (reading.role)())));
            }
            if let Ok(record) = given.cast::<PyDict>() {
                let names: Vec<String> = record
                    .keys()
                    .extract()
                    .map_err(|_| Error::new_err(format!("{} has a key that is no `str`", (reading.role)())))?;
                let items = record
                    .values()
                    .iter()
                    .map(|item| self.argument(&item, reading, depth + 1))
                    .collect::<PyResult<_>>()?;
                return Ok(Value::Tuple(Tuple { items, fields: Some(names.into_iter().map(Arc::from).collect()) }));
            }
            let items = given
                .try_iter()?
                .map(|item| self.argument(&item?, reading, depth + 1))
                .collect::<PyResult<Vec<_>>>()?;
            return Ok(if given.is_instance_of::<PyList>() {
                Value::List(items.into())
            } else {
                Value::Tuple(items.into())
            });
        }
        if let Some(scalar) = scalar(given) {
            return Ok(scalar);
        }
        let converted = self.convert.call_method1(py, intern!(py, "to_argument"), ((reading.role)(), given))?;
        let (plain, is_vector): (Bound<PyAny>, bool) = converted.bind(py).extract()?;
        *reading.has_vector |= is_vector;
        scalar(&plain).map_or_else(|| parcel::to_matrix(&plain).map(Value::from), Ok)
    }

    /// With `flattens`, a dense matrix of one column becomes 1-D.
    pub fn result<'py>(&self, py: Python<'py>, value: Value, flattens: bool) -> PyResult<Bound<'py, PyAny>> {
        let each = |items: Vec<Value>| {
            items.into_iter().map(|item| self.result(py, item, flattens)).collect::<PyResult<Vec<_>>>()
        };
        match value {
            Value::Matrix(Matrix::Dense(mut dense)) if dense.element() != Element::Mask => {
                dense.make_own().map_err(to_error)?;
                let (shape, dtype) =
                    (dense.shape(), if dense.element() == Element::F32 { &self.single } else { &self.double });
                let packed = Arc::new(Packed::of(dense.into()).map_err(to_error)?);
                let order = if packed.header.transposed { intern!(py, "F") } else { intern!(py, "C") };
                let size = PyTuple::new(py, &shape.size()[..if flattens && shape.cols == 1 { 1 } else { 2 }])?;
                let buffer = Exported { packed, buffer: 0, access: Access::Writable };
                self.ndarray.bind(py).call1((size, dtype, buffer, 0, py.None(), order))
            }
            Value::Matrix(_) => {
                self.convert.bind(py).call_method1(intern!(py, "to_result"), (script::to_python(py, value)?, flattens))
            }
            // The items leave their holder first, so that those which nothing else holds are not copied.
            Value::List(items) => {
                let own = items.to_vec();
                drop(items);
                each(own)?.into_bound_py_any(py)
            }
            Value::Tuple(items) => {
                let (own, fields) = (items.to_vec(), items.fields.clone());
                drop(items);
                match fields {
                    Some(names) => script::to_dict(py, &names, each(own)?),
                    None => PyTuple::new(py, each(own)?).map(Bound::into_any),
                }
            }
            scalar => script::to_python(py, scalar),
        }
    }
}

fn scalar(given: &Bound<PyAny>) -> Option<Value> {
    match given {
        _ if let Ok(number) = given.cast::<PyFloat>() => Some(Value::Float(number.value())),
        _ if let Ok(truth) = given.cast::<PyBool>() => Some(Value::Bool(truth.is_true())),
        _ if let Ok(text) = given.cast::<PyString>() => Some(Value::String(text.to_string_lossy().into_owned().into())),
        _ => given.cast::<pyo3::types::PyInt>().ok()?.extract().ok().map(Value::Int),
    }
}

/// `None` unless the array holds this machine's f32 or f64, in one piece and in one or two dimensions.
fn lent(array: &Bound<PyAny>, has_vector: &mut bool) -> PyResult<Option<Matrix>> {
    let Ok(buffer) = PyUntypedBuffer::get(array) else { return Ok(None) };
    let element = match buffer.format().to_bytes() {
        b"d" => Element::F64,
        b"f" => Element::F32,
        _ => return Ok(None),
    };
    let (size, transposed) = match *buffer.shape() {
        [rows] if buffer.is_c_contiguous() => ([rows, 1], false),
        [rows, cols] if buffer.is_c_contiguous() => ([rows, cols], false),
        [rows, cols] if buffer.is_fortran_contiguous() => ([cols, rows], true),
        _ => return Ok(None),
    };
    *has_vector |= buffer.dimensions() == 1;
    let loan: Loan = Arc::new(Imported(buffer));
    wire::unpack(Header { size, element, transposed }, &[loan]).map(Some).map_err(to_error)
}
