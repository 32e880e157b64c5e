//! Hands a `push` its operands, and takes its results.

use std::time::Instant;

use marlin_compiler::program::Push;
use smallvec::SmallVec;

use super::stats::Measure;
use super::{Flow, Machine};
use crate::matrix::{Dense, Matrix};
use crate::memory;
use crate::push::Request;
use crate::value::Value;

impl Machine<'_> {
    pub(super) fn push(&mut self, push: &Push) -> Flow<()> {
        push.operands
            .iter()
            .chain(&push.frontier)
            .try_for_each(|operand| self.widen_truths(operand.value, push.site))?;
        let started = self.stats.is_some().then(|| (Instant::now(), memory::take_peak()));
        let (graph, mut frontier) = (self.load(push.graph), push.frontier.map(|frontier| self.load(frontier)));
        let mut operands: SmallVec<[Value; 4]> = push.operands.iter().map(|&operand| self.load(operand)).collect();
        // An edge loop runs on the driver's cores.
        let mut distributed = operands.iter_mut().chain(&mut frontier).filter(|operand| operand.blocks().is_some());
        let brought = distributed.try_for_each(|operand| self.driver.bring(&self.context, operand));
        brought
            .and_then(|()| frontier.iter_mut().try_for_each(Value::make_plain))
            .map_err(|fault| self.stop(fault, push.site))?;
        let request = Request {
            body: &push.body,
            graph: graph.graph(),
            frontier: frontier.as_ref().map(Value::matrix),
            wants_changed: !push.changed_unused,
        };
        let finished = self.edge_loops.run(&self.context, request, &mut operands);
        let finished = finished.map_err(|failure| self.stop(failure.fault, failure.site.unwrap_or(push.site)))?;
        if let (Some((started, _)), Some(stats)) = (started, &mut self.stats) {
            let (time, peak_bytes, between_nodes) = (started.elapsed(), memory::take_peak(), self.driver.take_moved());
            stats.record(vec![push.site], Measure { runs: 1, time, peak_bytes, between_nodes, ..Measure::default() });
            stats.record_edge_loop(push.site, &finished);
        }
        push.results.iter().zip(operands).for_each(|(&result, vector)| self.store(result, vector));
        if !push.changed_unused {
            self.store(push.changed, Matrix::from(Dense::column(finished.changed)).into());
        }
        Ok(())
    }
}
