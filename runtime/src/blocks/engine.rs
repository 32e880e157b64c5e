//! What the driver needs of whatever runs its tasks. An engine never looks inside one.

use std::fmt::Debug;
use std::path::Path;

use marlin_compiler::diagnostic::Fault;
use marlin_compiler::layout::{Cluster, DRIVER};

use super::{Report, Task};
use crate::base::{Context, Result};
use crate::matrix::Matrix;
use crate::tiles::{Handle, Input};

pub struct Job {
    pub task: Task,
    pub inputs: Vec<Input>,
    /// A wish: the task must still run if that node is lost.
    pub node: usize,
}

pub struct Submitted {
    pub report: Handle,
    pub outputs: Vec<Handle>,
}

/// A task's fault comes back from `wait` and `get`, for it and for every task that depends on it.
pub trait Engine: Debug + Send + Sync {
    fn cluster(&self) -> Cluster;
    fn put(&self, matrix: Matrix) -> Result<Handle>;
    /// The jobs do not depend on each other.
    fn submit(&self, jobs: Vec<Job>) -> Result<Vec<Submitted>>;
    /// Also gives the node on which the task ran.
    fn wait(&self, context: &Context, report: &Handle) -> Result<(usize, Report)>;
    fn get(&self, context: &Context, blocks: &[Handle]) -> Result<Vec<Matrix>>;

    /// A folder for this run that every node sees.
    fn scratch(&self) -> Option<&Path> {
        None
    }

    /// Past the last node if the driver's machine runs no tasks.
    fn driver_node(&self) -> usize {
        DRIVER
    }

    /// What has gone wrong since the last call, and been mended.
    fn take_warnings(&self) -> Vec<Fault> {
        Vec::new()
    }
}
