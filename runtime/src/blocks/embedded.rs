//! The engine that needs nothing installed: tasks run on this process's threads, as they are submitted.
//!
//! A block that memory has no room for is spilled; or if it comes from a file or a rule, it is dropped and made again.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use marlin_compiler::layout::Cluster;

use super::spill::{Spill, Spilled};
use super::{Engine, Handle, Input, Job, Report, Submitted, Task};
use crate::base::{Cancel, Result, parallel};
use crate::matrix::Matrix;
use crate::memory;

/// Blocks stay in memory until this share of the budget is in use. The rest is for the task at hand.
const RESIDENT_SHARE: f64 = 0.35;
const LEAST_SPILLED_BYTES: f64 = 3e4;

#[derive(Debug)]
pub struct Embedded {
    pub cluster: Cluster,
    pub cancel: Arc<Cancel>,
    pub spill: Spill,
}

#[derive(Clone)]
enum Stored {
    Resident(Matrix),
    Spilled(Arc<Spilled>),
    Streamed { task: Arc<Task>, output: usize, is_read_before: bool },
}

fn held<T: 'static>(handle: &Handle) -> &T {
    handle.downcast_ref().expect("an engine gets back only its own handles")
}

fn handle(stored: Stored) -> Handle {
    Arc::new(Mutex::new(stored))
}

impl Embedded {
    /// The matrix is among those that are in use.
    fn has_room_for(&self, matrix: &Matrix) -> bool {
        memory::in_use() as f64 <= RESIDENT_SHARE * memory::budget() as f64
            || matrix.exact_shape().bytes() < LEAST_SPILLED_BYTES
    }

    /// A streamed block is spilled after all if the reader `needs_a_part` of it, or `repeats` an earlier reading.
    fn matrix(&self, handle: &Handle, needs_a_part: bool, repeats: bool) -> Result<Matrix> {
        let place = || held::<Mutex<Stored>>(handle).lock().unwrap_or_else(PoisonError::into_inner);
        let stored = place().clone();
        match stored {
            Stored::Resident(matrix) => Ok(matrix),
            Stored::Spilled(spilled) => spilled.mapped(),
            Stored::Streamed { task, output, is_read_before } => {
                let matrix = task.run_for(output, &self.cancel)?;
                if needs_a_part || repeats && is_read_before {
                    let spilled = Arc::new(self.spill.store(matrix)?);
                    *place() = Stored::Spilled(spilled.clone());
                    return spilled.mapped();
                }
                *place() = Stored::Streamed { task, output, is_read_before: repeats };
                Ok(matrix)
            }
        }
    }

    fn run(&self, Job { task, inputs, node }: Job) -> Result<Submitted> {
        let (task, is_source) = (Arc::new(task), inputs.is_empty());
        let fetch = |position: usize| match &inputs[position] {
            Input::Stored(handle) => self.matrix(handle, task.takes_part_of(position), !task.is_pipeline()),
            Input::Inline(matrix) => Ok(matrix.clone()),
        };
        let (outputs, report) = task.run_fetching(inputs.len(), &fetch, &self.cancel)?;
        let keep = |(output, matrix): (usize, Matrix)| match is_source
            && task.makes_alone(output)
            && !self.has_room_for(&matrix)
        {
            true => Ok(handle(Stored::Streamed { task: task.clone(), output, is_read_before: false })),
            false => self.put(matrix.detached()?),
        };
        Ok(Submitted {
            outputs: outputs.into_iter().enumerate().map(keep).collect::<Result<_>>()?,
            report: Arc::new((node, report)),
        })
    }
}

impl Engine for Embedded {
    fn cluster(&self) -> Cluster {
        self.cluster
    }

    fn put(&self, matrix: Matrix) -> Result<Handle> {
        let stays = self.has_room_for(&matrix);
        Ok(handle(if stays { Stored::Resident(matrix) } else { Stored::Spilled(self.spill.store(matrix)?.into()) }))
    }

    fn submit(&self, jobs: Vec<Job>) -> Result<Vec<Submitted>> {
        if self.cluster.nodes == 1 {
            jobs.into_iter().map(|job| self.run(job)).collect()
        } else {
            parallel::map(jobs, |job| self.run(job))
        }
    }

    fn wait(&self, report: &Handle, _: Duration) -> Result<Option<(usize, Report)>> {
        Ok(Some(held::<(usize, Report)>(report).clone()))
    }

    fn get(&self, blocks: &[Handle], _: Duration) -> Result<Option<Vec<Matrix>>> {
        blocks.iter().map(|block| self.matrix(block, false, false)).collect::<Result<_>>().map(Some)
    }
}
