//! What the driver needs of whatever runs its tasks. An engine never looks inside one.

use std::fmt::Debug;
use std::path::Path;
use std::time::Duration;

use marlin_compiler::layout::{Cluster, DRIVER};

use super::{Report, Task};
use crate::base::Result;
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
/// Both give `None` if they would have to wait longer than `patience`.
pub trait Engine: Debug + Send + Sync {
    fn cluster(&self) -> Cluster;
    fn put(&self, matrix: Matrix) -> Result<Handle>;
    /// The jobs do not depend on each other.
    fn submit(&self, jobs: Vec<Job>) -> Result<Vec<Submitted>>;
    /// Also gives the node on which the task ran.
    fn wait(&self, report: &Handle, patience: Duration) -> Result<Option<(usize, Report)>>;
    fn get(&self, blocks: &[Handle], patience: Duration) -> Result<Option<Vec<Matrix>>>;

    /// A folder for this run that every node sees.
    fn scratch(&self) -> Option<&Path> {
        None
    }

    /// Past the last node if the driver's machine runs no tasks.
    fn driver_node(&self) -> usize {
        DRIVER
    }
}
