//! The tasks of one step on their way through the engine, and the count of what they move.

use std::any::Any;
use std::collections::VecDeque;
use std::sync::atomic::Ordering;
use std::sync::{Arc, PoisonError};

use marlin_compiler::layout::{Cluster, DRIVER};
use serde::de::DeserializeOwned;

use super::draft::Draft;
use super::{Driver, lineage};
use crate::base::{Context, Result};
use crate::blocks::worker::Work;
use crate::blocks::{Job, wire};
use crate::formats::parts::Findings;
use crate::matrix::Matrix;
use crate::tiles::{Block, Handle, Input};

pub struct Dispatch<'a> {
    pub driver: &'a Driver,
    pub cluster: &'a Cluster,
    pub context: &'a Context<'a>,
    pending: VecDeque<Pending>,
    /// What the tasks that read files have found there, in the order of the tasks.
    pub findings: Vec<Findings>,
    remarks: Vec<Vec<u8>>,
    /// What must last as long as the next tasks may run again.
    pub keeps: Vec<Arc<dyn Any + Send + Sync>>,
}

struct Pending {
    /// `None` for a task that the driver ran itself.
    report: Option<Handle>,
    inputs: Vec<Arc<Block>>,
    outputs: Vec<Arc<Block>>,
}

impl<'a> Dispatch<'a> {
    pub fn new(driver: &'a Driver, context: &'a Context<'a>) -> Self {
        Dispatch {
            driver,
            cluster: &driver.cluster,
            context,
            pending: VecDeque::new(),
            findings: Vec::new(),
            remarks: Vec::new(),
            keeps: Vec::new(),
        }
    }

    pub fn draft(&self, node: usize, work: Work) -> Draft {
        let mut draft = Draft::new(node, work, self.cluster.cores, self.context.backend);
        draft.keeps.clone_from(&self.keeps);
        draft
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
            self.pending.push_back(Pending { report: Some(submitted.report), inputs, outputs: outputs.clone() });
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
        self.pending.push_back(Pending { report: None, inputs: draft.inputs, outputs: Vec::new() });
        outputs.into_iter().map(Matrix::detached).collect()
    }

    /// Waits for every task so far. So an error is reported at its own step, and blocks have their true shapes.
    pub fn settle(&mut self) -> Result<()> {
        self.settle_first(self.pending.len())
    }

    pub fn settle_first(&mut self, count: usize) -> Result<()> {
        let (driver_node, mut measured) = (self.driver.engine.driver_node(), 0.0);
        for Pending { report, inputs, outputs } in std::iter::from_fn(|| self.pending.pop_front()).take(count) {
            let mut node = driver_node;
            if let Some(report) = report {
                let (ran_on, report) = self.driver.engine.wait(self.context, &report)?;
                node = ran_on;
                for (output, shape) in outputs.iter().zip(report.shapes) {
                    output.finish(shape);
                    output.state().seen_on.push(node);
                }
                self.findings.extend(report.findings);
                self.remarks.extend(report.remarks);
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

    /// What routines have said since the last call, in the order of their tasks.
    pub fn take_remarks<T: DeserializeOwned>(&mut self) -> Result<Vec<T>> {
        self.remarks.drain(..).map(|remark| wire::decode(&remark)).collect()
    }

    pub fn pending_count(&self) -> usize {
        self.pending.len()
    }

    /// As [`Dispatch::abandon`], once none of them is still at work.
    pub fn wait_out(&mut self) {
        for report in self.pending.iter().filter_map(|pending| pending.report.as_ref()) {
            drop(self.driver.engine.wait(self.context, report));
        }
        self.abandon();
    }

    /// Forgets the tasks of an attempt that has failed.
    pub fn abandon(&mut self) {
        let unfinished = self.pending.drain(..).filter(|pending| pending.report.is_some()).count();
        self.driver.progress.done.fetch_add(unfinished, Ordering::Relaxed);
        self.findings.clear();
        self.remarks.clear();
    }

    /// Estimated, and measured.
    pub fn count_moved(&self, bytes: [f64; 2]) {
        let mut moved = self.driver.moved.lock().unwrap_or_else(PoisonError::into_inner);
        *moved = [moved[0] + bytes[0], moved[1] + bytes[1]];
    }
}
