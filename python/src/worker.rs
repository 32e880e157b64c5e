//! Runs one task in a worker process.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, PoisonError};

use marlin_compiler::fault;
use marlin_runtime::Result;
use marlin_runtime::blocks::{Task, wire};
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::parcel::{self, Access};
use crate::to_exception;

/// rayon's own pool would take every core of the machine, whatever Ray has assigned to the task.
fn pool(threads: usize) -> Result<Arc<ThreadPool>> {
    static LAST: Mutex<Option<Arc<ThreadPool>>> = Mutex::new(None);
    let mut last = LAST.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(pool) = last.as_ref().filter(|pool| pool.current_num_threads() == threads) {
        return Ok(pool.clone());
    }
    let pool = ThreadPoolBuilder::new().num_threads(threads).stack_size(16 << 20).build();
    Ok(last.insert(pool.map_err(|error| fault!("a node cannot start {threads} threads: {error}"))?.into()).clone())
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
        let (outputs, report) = pool(task.threads())?.install(|| task.run(inputs, &AtomicBool::new(false)))?;
        Ok((wire::encode(&report)?, outputs))
    };
    let guarded = || catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|panic| Err(marlin::internal_fault(&*panic)));
    let (report, outputs) = py.detach(guarded).map_err(to_exception)?;
    let outputs = outputs.into_iter().map(|output| parcel::of_matrix(py, output, Access::ReadOnly));
    Ok((PyBytes::new(py, &report), outputs.collect::<PyResult<_>>()?))
}
