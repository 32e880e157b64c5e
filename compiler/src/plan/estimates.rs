//! What a plan is expected to cost, for `explain` and `--stats`.

use super::{NodeId, Plan, Slot, Step, Work};
use crate::base::effort::Effort;
use crate::ops::{Conduct, Index, Op, Selection};

impl Plan {
    /// The estimated size of what a slot holds.
    pub fn bytes(&self, slot: Slot) -> f64 {
        let id = NodeId::new(slot);
        self.dag[id].shape.map_or(0.0, |shape| shape.bytes() * (self.dag.held(id) / shape.stored()).min(1.0))
    }

    pub fn flops(&self, step: &Step) -> f64 {
        step.nodes.iter().map(|&id| self.dag.flops(id)).sum()
    }

    pub fn effort(&self, step: &Step) -> Effort {
        match &step.work {
            Work::Stage(stage) => stage.effort,
            Work::Apply(_) => Effort { flops: self.flops(step), bytes: self.bytes_moved(step) },
        }
    }

    /// The most memory that its operands and results are estimated to hold at once.
    pub fn peak_bytes(&self) -> f64 {
        let mut held = vec![0.0; self.dag.node_count()];
        let mut is_freed_here = vec![true; self.dag.node_count()];
        for (input, slot) in self.loads.iter().filter_map(|(input, slot)| Some((input, (*slot)?))) {
            (held[slot], is_freed_here[slot]) = (self.bytes(slot), input.last);
        }
        let mut total: f64 = held.iter().sum();
        let mut peak = total;
        for step in &self.steps {
            let dies = |&&(slot, last): &&(Slot, bool)| last && is_freed_here[slot];
            let freed: f64 = step.args.iter().filter(dies).map(|arg| std::mem::take(&mut held[arg.0])).sum();
            for &slot in &step.results {
                held[slot] = if step.is_view() { freed } else { self.bytes(slot) };
            }
            let made: f64 = step.results.iter().map(|&slot| held[slot]).sum();
            let in_place = match &step.work {
                Work::Stage(stage) => stage.results.iter().any(|result| !result.may_overwrite.is_empty()),
                Work::Apply(op) => step.is_view() || op.is(Conduct::InPlace),
            };
            peak = peak.max(total + made - if in_place { freed.min(made) } else { 0.0 });
            total += made - freed;
        }
        peak
    }

    /// The estimated traffic to and from memory.
    pub fn bytes_moved(&self, step: &Step) -> f64 {
        let made: f64 = step.results.iter().map(|&slot| self.bytes(slot)).sum();
        match &step.work {
            _ if step.is_view() => 0.0,
            Work::Apply(Op::Select(_) | Op::Diagonal) => 2.0 * made,
            Work::Apply(Op::Assign(..)) => 2.0 * self.bytes(step.args[1].0),
            Work::Apply(op) if op.is(Conduct::Unplanned) => 0.0,
            _ => made + step.args.iter().map(|arg| self.bytes(arg.0)).sum::<f64>(),
        }
    }
}

impl Step {
    /// Whether its result is another way to look at its operand's memory.
    pub fn is_view(&self) -> bool {
        match self.work {
            Work::Apply(Op::Select(Selection::Grid(rows, cols))) => ![rows, cols].contains(&Index::Listed),
            Work::Apply(ref op) => op.is(Conduct::View),
            Work::Stage(_) => false,
        }
    }
}
