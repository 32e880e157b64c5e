//! The engine interface, over the Python object that talks to Ray.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use marlin_compiler::layout::Cluster;
use marlin_runtime::Result;
use marlin_runtime::blocks::{Engine, Handle, Input, Job, Report, Submitted, wire};
use marlin_runtime::matrix::Matrix;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::parcel::{self, Access};
use crate::{to_exception, to_fault};

#[derive(Debug)]
struct Ray {
    object: Py<PyAny>,
    cluster: Cluster,
    scratch: Option<PathBuf>,
    driver_node: usize,
}

pub fn of(object: &Bound<PyAny>) -> PyResult<Arc<dyn Engine>> {
    let cluster = Cluster::remote(
        object.getattr("nodes")?.len()?,
        object.getattr("cores")?.extract()?,
        object.getattr("memory")?.extract()?,
    );
    let (scratch, driver_node) = (object.getattr("scratch")?.extract()?, object.getattr("driver_node")?.extract()?);
    Ok(Arc::new(Ray { object: object.clone().unbind(), cluster, scratch, driver_node }))
}

fn handle(reference: Bound<PyAny>) -> Handle {
    Arc::new(reference.unbind())
}

fn reference<'py>(py: Python<'py>, handle: &Handle) -> Bound<'py, PyAny> {
    handle.downcast_ref::<Py<PyAny>>().expect("an engine gets back only its own handles").bind(py).clone()
}

impl Ray {
    fn with<T>(&self, call: impl FnOnce(Python, &Bound<PyAny>) -> PyResult<T>) -> Result<T> {
        Python::attach(|py| call(py, self.object.bind(py)).map_err(|error| to_fault(py, error)))
    }
}

impl Engine for Ray {
    fn cluster(&self) -> Cluster {
        self.cluster
    }

    fn put(&self, matrix: Matrix) -> Result<Handle> {
        self.with(|py, ray| ray.call_method1("put", (parcel::of_matrix(py, matrix, Access::ReadOnly)?,)).map(handle))
    }

    fn submit(&self, jobs: Vec<Job>) -> Result<Vec<Submitted>> {
        self.with(|py, ray| {
            let input = |input| match input {
                Input::Stored(stored) => Ok(reference(py, &stored)),
                Input::Inline(matrix) => parcel::of_matrix(py, matrix, Access::ReadOnly),
            };
            let submit = |Job { task, inputs, node }: Job| {
                let inputs = inputs.into_iter().map(input).collect::<PyResult<Vec<_>>>()?;
                let bytes = PyBytes::new(py, &wire::encode(&task).map_err(to_exception)?);
                let (report, outputs): (Bound<PyAny>, Vec<Bound<PyAny>>) =
                    ray.call_method1("submit", (bytes, inputs, task.output_count(), node))?.extract()?;
                Ok(Submitted { report: handle(report), outputs: outputs.into_iter().map(handle).collect() })
            };
            jobs.into_iter().map(submit).collect()
        })
    }

    fn wait(&self, report: &Handle, patience: Duration) -> Result<Option<(usize, Report)>> {
        let found: Option<(usize, Vec<u8>)> =
            self.with(|py, ray| ray.call_method1("wait", (reference(py, report), patience.as_secs_f64()))?.extract())?;
        found.map(|(node, bytes)| Ok((node, wire::decode(&bytes)?))).transpose()
    }

    fn get(&self, blocks: &[Handle], patience: Duration) -> Result<Option<Vec<Matrix>>> {
        self.with(|py, ray| {
            let references: Vec<_> = blocks.iter().map(|block| reference(py, block)).collect();
            let parcels: Option<Vec<Bound<PyAny>>> =
                ray.call_method1("get", (references, patience.as_secs_f64()))?.extract()?;
            parcels.map(|parcels| parcels.iter().map(parcel::to_matrix).collect()).transpose()
        })
    }

    fn scratch(&self) -> Option<&Path> {
        self.scratch.as_deref()
    }

    fn driver_node(&self) -> usize {
        self.driver_node
    }
}
