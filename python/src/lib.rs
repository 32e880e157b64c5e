//! `marlin._native`: the compiler, the driver and the kernels, for the Python half of the package to call.

mod arrays;
mod engine;
mod model;
mod notebook;
mod parcel;
mod script;

use std::ffi::OsString;
use std::path::Path;

use marlin::cli::ClusterRequest;
use marlin::{Error, ErrorKind};
use marlin_compiler::diagnostic::Fault;
use marlin_compiler::fault;
use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;

pyo3::import_exception!(marlin._errors, Failure);

mod raises {
    pyo3::import_exception!(marlin._errors, Error);
}

fn to_exception(fault: Fault) -> PyErr {
    let diagnostic = fault.at(Default::default());
    Failure::new_err((diagnostic.message, diagnostic.help))
}

fn to_error(fault: Fault) -> PyErr {
    script::raised(Error::plain(ErrorKind::Script, fault))
}

fn to_fault(py: Python, error: PyErr) -> Fault {
    let parts = error.value(py).getattr("args").and_then(|args| args.extract::<(String, Option<String>)>());
    match parts.ok().filter(|_| error.is_instance_of::<Failure>(py)) {
        Some((message, help)) => help.into_iter().fold(Fault::new(message), Fault::help),
        None => fault!("the cluster failed: {error}"),
    }
}

/// Runs `marlinc`, and gives its status. `connect` takes an address, a scratch folder, threads and memory.
#[pyfunction]
fn main(py: Python, arguments: Vec<OsString>, connect: Py<PyAny>) -> u8 {
    let connect = |&ClusterRequest { address, scratch, threads, memory }: &ClusterRequest| {
        Python::attach(|py| {
            let connected = connect.call1(py, (address, scratch.map(Path::as_os_str), threads, memory));
            connected.and_then(|ray| engine::of(ray.bind(py))).map_err(|error| {
                let kind = if error.is_instance_of::<PyKeyboardInterrupt>(py) {
                    ErrorKind::Cancelled
                } else {
                    ErrorKind::Script
                };
                Error::plain(kind, to_fault(py, error))
            })
        })
    };
    py.detach(|| marlin::cli::main(arguments, Some(&connect)))
}

#[pymodule]
fn _native(module: &Bound<PyModule>) -> PyResult<()> {
    // A panic comes back as an error, and Python has no use for its trace.
    marlin::cli::silence_panics();
    module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<script::Script>()?;
    module.add_class::<model::Model>()?;
    module.add_class::<notebook::Notebook>()?;
    module.add_function(wrap_pyfunction!(main, module)?)?;
    module.add_function(wrap_pyfunction!(script::check_address, module)?)?;
    module.add_function(wrap_pyfunction!(script::parse_size, module)?)?;
    module.add_function(wrap_pyfunction!(engine::start_node, module)?)
}
