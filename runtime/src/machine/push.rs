//! Hands a `push` its operands, and takes its results.

use std::time::Instant;

use marlin_compiler::program::Push;
use smallvec::SmallVec;

use super::stats::Measure;
use super::{Flow, Machine};
use crate::blocks::driver::{Pass, Pushed};
use crate::matrix::Dense;
use crate::memory;
use crate::push::{Finished, Outcome, Request};
use crate::value::Value;

impl Machine<'_> {
    pub(super) fn push(&mut self, push: &Push) -> Flow<()> {
        push.operands
            .iter()
            .chain(&push.frontier)
            .try_for_each(|operand| self.widen_truths(operand.value, push.site))?;
        let started = self.stats.is_some().then(|| (Instant::now(), memory::take_peak()));
        let (mut graph, mut frontier) = (self.load(push.graph), push.frontier.map(|frontier| self.load(frontier)));
        let mut operands: SmallVec<[Value; 4]> = push.operands.iter().map(|&operand| self.load(operand)).collect();
        let changed = self.run_pass(push, &mut graph, frontier.as_mut(), &mut operands);
        let changed = changed.map_err(|failure| self.stop(failure.fault, failure.site.unwrap_or(push.site)))?;
        self.pass_on_warnings(push.site);
        if let (Some((started, _)), Some(stats)) = (started, &mut self.stats) {
            let (time, peak_bytes, between_nodes) = (started.elapsed(), memory::take_peak(), self.driver.take_moved());
            stats.record(vec![push.site], Measure { runs: 1, time, peak_bytes, between_nodes, ..Measure::default() });
        }
        push.results.iter().zip(operands).for_each(|(&result, vector)| self.store(result, vector));
        if !push.changed_unused {
            self.store(push.changed, changed);
        }
        Ok(())
    }

    /// Gives the vertices that have changed.
    fn run_pass(
        &mut self,
        push: &Push,
        graph: &mut Value,
        mut frontier: Option<&mut Value>,
        operands: &mut [Value],
    ) -> Outcome<Value> {
        let (body, wants_changed) = (&push.body, !push.changed_unused);
        frontier.iter_mut().try_for_each(|frontier| frontier.make_plain())?;
        if self.driver.is_needed_for(None) {
            let pass = Pass { body, frontier: frontier.as_deref(), wants_changed, options: self.edge_loops.options };
            if let Some(Pushed { changed, choice }) = self.driver.push(&self.context, graph, pass, operands)? {
                for (stats, choice) in self.stats.iter_mut().zip(choice) {
                    stats.record_edge_loop(push.site, choice, Default::default());
                }
                return Ok(changed);
            }
            frontier.iter_mut().try_for_each(|frontier| self.driver.bring(&self.context, frontier))?;
        }
        let request =
            Request { body, graph: graph.graph(), frontier: frontier.as_deref().map(Value::matrix), wants_changed };
        let Finished { changed, choice, preparation } = self.edge_loops.run(&self.context, request, operands)?;
        self.stats.iter_mut().for_each(|stats| stats.record_edge_loop(push.site, choice, preparation));
        Ok(Dense::column(changed).into())
    }
}
