//! The engine that needs nothing installed: tasks run on this process's threads, as they are submitted.
//!
//! A block that memory has no room for is spilled; or if it comes from a file or a rule, it is dropped and made again.

use std::sync::{Arc, Mutex, PoisonError};

use marlin_compiler::layout::Cluster;

use super::spill::{Kept, Spill, fits, resident_bytes};
use super::{Engine, Handle, Input, Job, Report, Submitted, Task};
use crate::base::{Cancel, Context, Result, parallel};
use crate::matrix::Matrix;
use crate::tiles::held;

#[derive(Debug)]
pub struct Embedded {
    pub cluster: Cluster,
    pub cancel: Arc<Cancel>,
    pub spill: Spill,
}

#[derive(Clone)]
enum Stored {
    Kept(Kept),
    Streamed { task: Arc<Task>, output: usize, is_read_before: bool },
}

fn handle(stored: Stored) -> Handle {
    Arc::new(Mutex::new(stored))
}

impl Embedded {
    /// A streamed block is spilled after all if the reader `needs_a_part` of it, or `repeats` an earlier reading.
    fn matrix(&self, handle: &Handle, needs_a_part: bool, repeats: bool) -> Result<Matrix> {
        let place = || held::<Mutex<Stored>>(handle).lock().unwrap_or_else(PoisonError::into_inner);
        let stored = place().clone();
        match stored {
            Stored::Kept(kept) => kept.matrix(),
            Stored::Streamed { task, output, is_read_before } => {
                let matrix = task.run_for(output, &self.cancel)?;
                if needs_a_part || repeats && is_read_before {
                    let spilled = self.spill.store(matrix)?;
                    *place() = Stored::Kept(spilled.clone());
                    return spilled.matrix();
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
            && !fits(&matrix, resident_bytes())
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
        Ok(handle(Stored::Kept(self.spill.keep(matrix, resident_bytes())?)))
    }

    fn submit(&self, jobs: Vec<Job>) -> Result<Vec<Submitted>> {
        if self.cluster.nodes == 1 {
            jobs.into_iter().map(|job| self.run(job)).collect()
        } else {
            parallel::map(jobs, |job| self.run(job))
        }
    }

    fn wait(&self, _: &Context, report: &Handle) -> Result<(usize, Report)> {
        Ok(held::<(usize, Report)>(report).clone())
    }

    fn get(&self, _: &Context, blocks: &[Handle]) -> Result<Vec<Matrix>> {
        blocks.iter().map(|block| self.matrix(block, false, false)).collect()
    }
}
