//! The engine that needs nothing installed: tasks run on this process's threads, as they are submitted.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use marlin_compiler::blocks::Cluster;

use super::{Engine, Handle, Input, Job, Report, Submitted};
use crate::matrix::Matrix;
use crate::{Result, parallel};

#[derive(Debug)]
pub struct Embedded {
    pub cluster: Cluster,
    pub cancel: Arc<AtomicBool>,
}

fn held<T: Clone + 'static>(handle: &Handle) -> T {
    handle.downcast_ref::<T>().expect("an engine gets back only its own handles").clone()
}

impl Engine for Embedded {
    fn cluster(&self) -> Cluster {
        self.cluster
    }

    fn put(&self, matrix: Matrix) -> Result<Handle> {
        Ok(Arc::new(matrix))
    }

    fn submit(&self, jobs: Vec<Job>) -> Result<Vec<Submitted>> {
        parallel::map(jobs, |Job { task, inputs, node }| {
            let matrix = |input| match input {
                Input::Stored(handle) => held(&handle),
                Input::Inline(matrix) => matrix,
            };
            let (outputs, report) = task.run(inputs.into_iter().map(matrix).collect(), &self.cancel)?;
            let outputs = outputs.into_iter().map(|output| self.put(output)).collect::<Result<_>>()?;
            Ok(Submitted { report: Arc::new((node, report)), outputs })
        })
    }

    fn wait(&self, report: &Handle, _: Duration) -> Result<Option<(usize, Report)>> {
        Ok(Some(held(report)))
    }

    fn get(&self, blocks: &[Handle], _: Duration) -> Result<Option<Vec<Matrix>>> {
        Ok(Some(blocks.iter().map(held).collect()))
    }
}
