//! The two ends of a mesh, for the Python code that has Ray start its nodes.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;

use marlin_runtime::blocks::Engine;
use marlin_runtime::blocks::mesh::{self, Mesh, MeshSettings, NodeSettings, Secret};
use pyo3::prelude::*;

use crate::to_exception;

/// As `marlin._ray.Nodes` has them.
#[derive(FromPyObject)]
struct Nodes {
    addresses: Vec<(IpAddr, u16)>,
    secret: Secret,
    cores: usize,
    memory: f64,
    scratch: Option<PathBuf>,
    driver_node: usize,
}

pub fn of(nodes: &Bound<PyAny>) -> PyResult<Arc<dyn Engine>> {
    let Nodes { addresses, secret, cores, memory, scratch, driver_node } = nodes.extract()?;
    let addresses = addresses.into_iter().map(SocketAddr::from).collect();
    let settings = MeshSettings { addresses, secret, cores, memory, scratch, driver_node };
    Ok(Arc::new(nodes.py().detach(|| Mesh::join(settings)).map_err(to_exception)?))
}

/// Gives the port, which is the first free one of `ports`. For 0 the system picks one.
#[pyfunction]
pub fn start_node(
    host: IpAddr,
    ports: Vec<u16>,
    secret: Secret,
    threads: usize,
    memory: f64,
    spill: PathBuf,
) -> PyResult<u16> {
    let addresses = ports.into_iter().map(|port| SocketAddr::new(host, port)).collect();
    Ok(mesh::start_node(NodeSettings { addresses, secret, threads, memory, spill })?.port())
}
