//! Runs one task in a worker process.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, PoisonError};

use marlin_runtime::blocks::{Task, wire};
use marlin_runtime::memory::Account;
use marlin_runtime::{Cancel, Runtime, Settings};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::parcel::{self, Access};
use crate::to_exception;

/// The threads that Ray has assigned to a task, and the idle buffers of the tasks before it.
type Node = (Runtime, Arc<Account>);

fn node(threads: usize) -> Arc<Node> {
    static LAST: Mutex<Option<Arc<Node>>> = Mutex::new(None);
    let mut last = LAST.lock().unwrap_or_else(PoisonError::into_inner);
    last.take_if(|last| last.0.options().threads != threads);
    last.get_or_insert_with(|| (Runtime::new(Settings { threads, ..Settings::default() }), Account::new(None)).into())
        .clone()
}

/// Gives the task's report and its outputs.
#[pyfunction]
pub fn run_task<'py>(
    py: Python<'py>,
    task: &[u8],
    inputs: Vec<Bound<'py, PyAny>>,
) -> PyResult<(Bound<'py, PyBytes>, Vec<Bound<'py, PyAny>>)> {
    let inputs = inputs.iter().map(parcel::to_matrix).collect::<PyResult<Vec<_>>>()?;
    let run = || {
        let task: Task = wire::decode(task)?;
        let (runtime, account) = &*node(task.threads());
        let (outputs, report) = runtime.on_threads(&account.child(), || task.run(inputs, &Cancel::default()))??;
        Ok((wire::encode(&report)?, outputs))
    };
    let guarded = || catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|panic| Err(marlin::internal_fault(&*panic)));
    let (report, outputs) = py.detach(guarded).map_err(to_exception)?;
    let outputs = outputs.into_iter().map(|output| parcel::of_matrix(py, output, Access::ReadOnly));
    Ok((PyBytes::new(py, &report), outputs.collect::<PyResult<_>>()?))
}
