//! The tasks of one step on their way through the engine, and the count of what they move.

use std::sync::atomic::Ordering;
use std::sync::{Arc, PoisonError};

use marlin_compiler::layout::{Cluster, DRIVER};

use super::draft::Draft;
use super::{Driver, lineage};
use crate::base::{Context, Result};
use crate::blocks::Job;
use crate::blocks::worker::Work;
use crate::formats::parts::Findings;
use crate::matrix::Matrix;
use crate::tiles::{Block, Handle, Input};

pub struct Dispatch<'a> {
    pub driver: &'a Driver,
    pub cluster: &'a Cluster,
    pub context: &'a Context<'a>,
    pending: Vec<Pending>,
    /// What the tasks that read files have found there, in the order of the tasks.
    pub findings: Vec<Findings>,
}

struct Pending {
    /// `None` for a task that the driver ran itself.
    report: Option<Handle>,
    inputs: Vec<Arc<Block>>,
    outputs: Vec<Arc<Block>>,
}

impl<'a> Dispatch<'a> {
    pub fn new(driver: &'a Driver, context: &'a Context<'a>) -> Self {
        Dispatch { driver, cluster: &driver.cluster, context, pending: Vec::new(), findings: Vec::new() }
    }

    pub fn draft(&self, node: usize, work: Work) -> Draft {
        Draft::new(node, work, self.cluster.cores, self.context.backend)
    }

    /// Gives each task's outputs, which later tasks can take as inputs at once.
    pub fn submit(&mut self, drafts: Vec<Draft>) -> Result<Vec<Vec<Arc<Block>>>> {
        if drafts.is_empty() {
            return Ok(Vec::new());
        }
        self.driver.is_in_use.store(true, Ordering::Relaxed);
        self.driver.progress.submitted.fetch_add(drafts.len(), Ordering::Relaxed);
        let job = |draft: Draft| {
            // The embedded engine may run a task without inputs again, and needs its files until then.
            let ancestry =
                if self.cluster.is_remote || draft.inputs.is_empty() { lineage::of(&draft) } else { Arc::default() };
            let contents = draft.inputs.iter().map(|input| input.state().content.clone()).collect();
            (Job { task: draft.task, inputs: contents, node: draft.node }, (draft.node, draft.inputs, ancestry))
        };
        let (jobs, records): (Vec<_>, Vec<_>) = drafts.into_iter().map(job).unzip();
        let mut made = Vec::with_capacity(jobs.len());
        for (submitted, (node, inputs, ancestry)) in self.driver.engine.submit(jobs)?.into_iter().zip(records) {
            let block = |handle| Block::new(node, Input::Stored(handle), Arc::clone(&ancestry));
            let outputs: Vec<_> = submitted.outputs.into_iter().map(block).collect();
            self.pending.push(Pending { report: Some(submitted.report), inputs, outputs: outputs.clone() });
            made.push(outputs);
        }
        Ok(made)
    }

    /// Runs a task on the driver, once its inputs exist.
    pub fn run_here(&mut self, mut draft: Draft) -> Result<Vec<Matrix>> {
        let contents: Vec<Input> = draft.inputs.iter().map(|input| input.state().content.clone()).collect();
        let handle = |content: &Input| if let Input::Stored(handle) = content { Some(handle.clone()) } else { None };
        let handles: Vec<Handle> = contents.iter().filter_map(handle).collect();
        let mut fetched = self.driver.engine.get(self.context, &handles)?.into_iter();
        let matrix = |content: Input| if let Input::Inline(matrix) = content { Some(matrix) } else { fetched.next() };
        draft.task.threads = self.context.threads;
        let (outputs, _) = draft.task.run(contents.into_iter().filter_map(matrix).collect(), self.context.cancel)?;
        self.pending.push(Pending { report: None, inputs: draft.inputs, outputs: Vec::new() });
        outputs.into_iter().map(Matrix::detached).collect()
    }

    /// Waits for every task so far. So an error is reported at its own step, and blocks have their true shapes.
    pub fn settle(&mut self) -> Result<()> {
        let (driver_node, mut measured) = (self.driver.engine.driver_node(), 0.0);
        for Pending { report, inputs, outputs } in std::mem::take(&mut self.pending) {
            let mut node = driver_node;
            if let Some(report) = report {
                let (ran_on, report) = self.driver.engine.wait(self.context, &report)?;
                node = ran_on;
                for (output, shape) in outputs.iter().zip(report.shapes) {
                    output.finish(shape);
                    output.state().seen_on.push(node);
                }
                self.findings.extend(report.findings);
                self.driver.progress.done.fetch_add(1, Ordering::Relaxed);
            }
            for input in inputs {
                let seen_on = &mut input.state().seen_on;
                if seen_on.is_empty() && input.node == DRIVER {
                    seen_on.push(driver_node);
                }
                if !seen_on.contains(&node) {
                    seen_on.push(node);
                    measured += input.shape().bytes();
                }
            }
        }
        self.count_moved([0.0, measured]);
        Ok(())
    }

    pub fn pending_count(&self) -> usize {
        self.pending.len()
    }

    /// Forgets the tasks of an attempt that has failed.
    pub fn abandon(&mut self) {
        let unfinished = self.pending.drain(..).filter(|pending| pending.report.is_some()).count();
        self.driver.progress.done.fetch_add(unfinished, Ordering::Relaxed);
        self.findings.clear();
    }

    /// Estimated, and measured.
    pub fn count_moved(&self, bytes: [f64; 2]) {
        let mut moved = self.driver.moved.lock().unwrap_or_else(PoisonError::into_inner);
        *moved = [moved[0] + bytes[0], moved[1] + bytes[1]];
    }
}
