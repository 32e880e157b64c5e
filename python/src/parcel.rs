//! Matrices as Python objects, without copies: `(rows, cols, element, transposed, buffers)`, as in [`wire`].

use std::ffi::c_int;
use std::sync::Arc;

use marlin_compiler::facts::Element;
use marlin_runtime::blocks::wire::{self, Header, Packed};
use marlin_runtime::matrix::Matrix;
use marlin_runtime::memory::Loan;
use pyo3::buffer::PyUntypedBuffer;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::{IntoPyObjectExt, ffi};

use crate::to_exception;

/// NumPy's letters for them.
const ELEMENTS: [(Element, &str); 3] = [(Element::Mask, "?"), (Element::F32, "f"), (Element::F64, "d")];

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    ReadOnly,
    /// Only for a matrix that nothing else shares.
    Writable,
}

/// One of a matrix's buffers.
#[pyclass(frozen)]
pub struct Exported {
    pub packed: Arc<Packed>,
    pub buffer: usize,
    pub access: Access,
}

#[pymethods]
impl Exported {
    unsafe fn __getbuffer__(this: Bound<Self>, view: *mut ffi::Py_buffer, flags: c_int) -> PyResult<()> {
        let Exported { packed, buffer, access } = this.get();
        let bytes = packed.buffers()[*buffer];
        let (start, is_read_only) = (bytes.as_ptr().cast_mut().cast(), c_int::from(*access == Access::ReadOnly));
        // SAFETY: Python gives a valid view, which then holds this object and so keeps the bytes alive.
        let status =
            unsafe { ffi::PyBuffer_FillInfo(view, this.as_ptr(), start, bytes.len() as isize, is_read_only, flags) };
        if status == 0 { Ok(()) } else { Err(PyErr::fetch(this.py())) }
    }
}

#[derive(Debug)]
pub struct Imported(pub PyUntypedBuffer);

impl AsRef<[u8]> for Imported {
    fn as_ref(&self) -> &[u8] {
        match self.0.len_bytes() {
            0 => &[],
            // SAFETY: the buffer is contiguous and stays exported while this lives. Ray's are immutable, and the
            // manual tells callers not to change an input during a run. A run is abandoned only where it has its own copies.
            length => unsafe { std::slice::from_raw_parts(self.0.buf_ptr().cast(), length) },
        }
    }
}

pub fn of_matrix<'py>(py: Python<'py>, matrix: Matrix, access: Access) -> PyResult<Bound<'py, PyAny>> {
    let packed = Arc::new(Packed::of(matrix).map_err(to_exception)?);
    let Header { size: [rows, cols], element, transposed } = packed.header;
    // Pickle hands this kind of buffer to Ray as it lies.
    let wrapper = py.import("pickle")?.getattr("PickleBuffer")?;
    let buffer = |buffer| wrapper.call1((Exported { packed: packed.clone(), buffer, access },));
    let buffers = (0..packed.buffers().len()).map(buffer).collect::<PyResult<Vec<_>>>()?;
    (rows, cols, ELEMENTS[element as usize].1, transposed, buffers).into_bound_py_any(py)
}

pub fn to_matrix(parcel: &Bound<PyAny>) -> PyResult<Matrix> {
    let (rows, cols, letter, transposed, buffers): (usize, usize, String, bool, Vec<Bound<PyAny>>) =
        parcel.extract()?;
    let damaged = || PyValueError::new_err("this is not a matrix of Marlin's");
    let element = ELEMENTS.iter().find(|entry| entry.1 == letter).ok_or_else(damaged)?.0;
    let loan = |buffer: &Bound<PyAny>| {
        let buffer = PyUntypedBuffer::get(buffer)?;
        if buffer.is_c_contiguous() { Ok(Arc::new(Imported(buffer)) as Loan) } else { Err(damaged()) }
    };
    let loans = buffers.iter().map(loan).collect::<PyResult<Vec<_>>>()?;
    wire::unpack(Header { size: [rows, cols], element, transposed }, &loans).map_err(to_exception)
}
