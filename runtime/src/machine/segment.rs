//! Runs segments: finds or makes a plan for the values at hand, and goes through its steps.

use std::time::Instant;

use marlin_compiler::facts::Facts;
use marlin_compiler::ops::Op;
use marlin_compiler::plan::{self, End, Guard, Inputs, NodeId, Plan, Step, Work, is_moderate};
use marlin_compiler::program::{Segment, ValueId};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::{Flow, Machine};
use crate::blocks::driver::{self, Reuse, Sent};
use crate::graph::{self, renumbered};
use crate::kernels::select::{self, Sharing};
use crate::stats::Measure;
use crate::value::Value;
use crate::{Stop, memory, stage};

/// How many plans each segment keeps; the one unused for longest makes way.
const MOST_PLANS: usize = 32;

/// The plans of each segment, most recently used last.
#[derive(Default)]
#[expect(clippy::vec_box, reason = "a plan leaves the list for each run, and is large to move")]
pub struct Plans(FxHashMap<usize, Vec<Box<Ready>>>);

struct Ready {
    start: usize,
    plan: Plan,
    kernels: Vec<stage::Kernels>,
    /// The plan's slots. Between runs only constants and retained values are left in them.
    slots: Vec<Value>,
    /// Whether the steps that run once have run in this loop.
    is_warm: bool,
    /// The parts of operands that this loop has placed on the nodes for good.
    sent: Sent,
}

impl Ready {
    fn forget(&mut self) {
        self.plan.retained.iter().for_each(|&slot| self.slots[slot] = Value::Nothing);
        (self.is_warm, self.sent) = (false, Sent::default());
    }
}

impl Plans {
    pub fn forget(&mut self, segment: usize) {
        self.0.get_mut(&segment).into_iter().flatten().for_each(|ready| ready.forget());
    }
}

impl Inputs for Machine<'_> {
    fn facts(&self, value: ValueId) -> Facts {
        if self.program.ty(value).is_scalar() {
            self.peek(value).facts()
        } else {
            self.cells[self.code.cell_of[value]].facts()
        }
    }
}

impl Machine<'_> {
    pub(super) fn run_segment(&mut self, segment: &Segment) -> Flow<()> {
        let mut start = 0;
        while start < segment.applies.len() {
            let mut ready = self.take_plan(segment, start);
            if !ready.is_warm && (!ready.plan.retained.is_empty() || self.driver.cluster.is_remote) {
                // Only the last other plan keeps its values, so that memory stays flat while shapes keep changing.
                let others =
                    self.plans.0.get_mut(&segment.id).into_iter().flatten().filter(|other| other.start == start);
                others.rev().skip(1).for_each(|other| other.forget());
            }
            self.run_plan(&mut ready, segment)?;
            start = match &ready.plan.end {
                End::Resume(next) => *next,
                End::Fail(diagnostic) => return Err(Stop::Failed(diagnostic.clone().into())),
            };
            let plans = self.plans.0.entry(segment.id).or_default();
            if plans.len() >= MOST_PLANS + segment.applies.len() {
                plans.remove(0);
            }
            plans.push(ready);
        }
        Ok(())
    }

    fn holds(&self, guard: &Guard) -> bool {
        match guard {
            Guard::Facts(value, facts) => self.facts(*value) == *facts,
            Guard::Moderate(value, moderate) => is_moderate(f64::from_bits(self.words[*value])) == *moderate,
        }
    }

    fn take_plan(&mut self, segment: &Segment, start: usize) -> Box<Ready> {
        let serves = |ready: &Ready| ready.start == start && ready.plan.guards.iter().all(|guard| self.holds(guard));
        let found = self.plans.0.get(&segment.id).and_then(|plans| plans.iter().rposition(|ready| serves(ready)));
        if let Some((position, plans)) = found.zip(self.plans.0.get_mut(&segment.id)) {
            return plans.remove(position);
        }
        let started = Instant::now();
        let plan = plan::plan(self.program, segment, start, self, self.options);
        let kernels_of =
            |step: &Step| if let Work::Stage(stage) = &step.work { stage::kernels(stage) } else { Vec::new() };
        let mut slots = vec![Value::Nothing; plan.dag.node_count()];
        plan.constants.iter().for_each(|(slot, constant)| slots[*slot] = constant.into());
        if let Some(stats) = &mut self.stats {
            stats.plans += 1;
            stats.planning += started.elapsed();
        }
        Box::new(Ready {
            start,
            kernels: plan.steps.iter().map(kernels_of).collect(),
            plan,
            slots,
            is_warm: false,
            sent: Sent::default(),
        })
    }

    fn run_plan(&mut self, ready: &mut Ready, segment: &Segment) -> Flow<()> {
        let Ready { plan, kernels, slots, is_warm, sent, .. } = ready;
        for &(input, slot) in &plan.loads {
            let value = self.load(input);
            slot.into_iter().zip([value]).for_each(|(slot, value)| slots[slot] = value);
        }
        for (step, kernels) in plan.steps.iter().zip(&*kernels) {
            if step.once && *is_warm {
                step.args.iter().filter(|arg| arg.1).for_each(|arg| slots[arg.0] = Value::Nothing);
                continue;
            }
            let take = |&(slot, last): &(usize, bool)| {
                if last { std::mem::take(&mut slots[slot]) } else { slots[slot].clone() }
            };
            let mut args: SmallVec<[Value; 4]> = step.args.iter().map(take).collect();
            let started = self.stats.is_some().then(|| (Instant::now(), memory::take_peak()));
            let factored =
                (self.checkpoints.is_some() && matches!(step.work, Work::Apply(Op::Factor))).then(|| args[0].clone());
            let kept = segment.may_hoist.then_some((&mut *sent, *is_warm));
            let results = match self.run_elsewhere(plan, step, kernels, &mut args, kept, segment.depth > 0)? {
                Some(results) => results,
                None => self.run_step(plan, step, kernels, &mut args)?,
            };
            factored.into_iter().for_each(|original| _ = results[0].factors().original.set(original));
            if let (Some((started, _)), Some(stats)) = (started, &mut self.stats) {
                stats.record(
                    step.nodes.iter().map(|&id| plan.dag[id].site).collect(),
                    Measure { between_nodes: self.driver.take_moved(), ..measure(plan, step, &results, started) },
                );
            }
            step.results.iter().zip(results).for_each(|(&slot, result)| slots[slot] = result);
        }
        *is_warm = true;
        sent.end_round();
        for &(slot, last, value) in &plan.stores {
            self.store(value, if last { std::mem::take(&mut slots[slot]) } else { slots[slot].clone() });
        }
        Ok(())
    }

    /// Runs a step over a graph's edges, in its numbering, or on blocks. If none of those suits, this gives `None`
    /// and leaves the operands plain.
    fn run_elsewhere(
        &mut self,
        plan: &Plan,
        step: &Step,
        kernels: &stage::Kernels,
        args: &mut [Value],
        kept: Option<(&mut Sent, bool)>,
        repeats: bool,
    ) -> Flow<Option<SmallVec<[Value; 2]>>> {
        let (op, stage) = match &step.work {
            Work::Apply(op) => (Some(op), None),
            Work::Stage(stage) => (None, Some(&**stage)),
        };
        let is_free = self.options.optimize && self.driver.cluster.forced.multiply.is_none();
        if repeats && is_free && op == Some(&Op::Product) && plan.may_run_over_edges(step.nodes[0]) {
            let finished = graph::product::over_edges(&self.context, &mut self.edge_loops, args);
            if let Some(finished) = finished.map_err(|fault| self.stop(fault, step.site))? {
                self.stats.iter_mut().for_each(|stats| stats.record_edge_loop(step.site, &finished));
                return Ok(Some(smallvec![std::mem::take(&mut args[1])]));
            }
        }
        if args.iter().any(|arg| matches!(arg, Value::Renumbered(_))) {
            let order = renumbered::prepare(stage, args).map_err(|fault| self.stop(fault, step.site))?;
            if let Some((order, stage)) = order.zip(stage) {
                let mut results = self.run_step(plan, step, kernels, args)?;
                order.mark(stage, &mut results);
                return Ok(Some(results));
            }
        }
        if self.driver.is_needed_for(op)
            || step.results.iter().any(|&slot| plan.bytes(slot) >= self.driver.cluster.large[0])
        {
            Ok(self.run_on_blocks(plan, step, args, kept)?.map(Into::into))
        } else {
            Ok(None)
        }
    }

    /// `None` for a step that is to run here after all. `kept` is what earlier rounds have sent, and whether any has run.
    fn run_on_blocks(
        &self,
        plan: &Plan,
        step: &Step,
        args: &mut [Value],
        kept: Option<(&mut Sent, bool)>,
    ) -> Flow<Option<Vec<Value>>> {
        let node = |slot: usize| &plan.dag[NodeId::new(slot)];
        let results: SmallVec<[_; 2]> = step.results.iter().map(|&slot| node(slot).shape).collect();
        let keys = || step.args.iter().map(|&(slot, _)| node(slot).invariant.then_some(slot)).collect();
        let reuse = kept.filter(|_| !step.once).map(|(sent, is_warm)| Reuse { sent, keys: keys(), is_warm });
        let is_product = matches!(step.work, Work::Apply(Op::Product | Op::Cross | Op::SteeredProduct));
        let request = driver::Step {
            work: &step.work,
            results: &results,
            wants_rows: is_product && plan.wants_rows_of(step.results[0]),
            reuse,
        };
        self.driver.run(&self.context, request, args).map_err(|fault| self.stop(fault, step.site))
    }

    fn run_step(
        &mut self,
        plan: &Plan,
        step: &Step,
        kernels: &stage::Kernels,
        args: &mut [Value],
    ) -> Flow<SmallVec<[Value; 2]>> {
        let results = match &step.work {
            Work::Stage(stage) => stage::run(&self.context, stage, kernels, args),
            Work::Apply(Op::Select(selection)) if plan.dag[NodeId::new(step.args[0].0)].invariant => {
                select::select(args[0].matrix(), *selection, &args[1..], Sharing::AlsoContiguousParts)
                    .map(|part| smallvec![part.into()])
            }
            Work::Apply(op) => return self.apply(op, args, step.site).map(|result| smallvec![result]),
        };
        results.map_err(|fault| self.stop(fault, step.site))
    }
}

fn measure(plan: &Plan, step: &Step, results: &[Value], started: Instant) -> Measure {
    let time = started.elapsed();
    let made = step.results.iter().map(|&slot| plan.bytes(slot)).sum();
    Measure {
        runs: 1,
        time,
        flops: plan.flops(step),
        bytes_moved: plan.bytes_moved(step),
        result_bytes: [made, results.iter().map(Value::bytes).sum()],
        peak_bytes: memory::take_peak(),
        ..Measure::default()
    }
}
