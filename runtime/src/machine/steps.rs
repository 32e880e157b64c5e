//! Goes through a plan's steps, each where its operands are.

use std::sync::OnceLock;
use std::time::Instant;

use marlin_compiler::ops::Op;
use marlin_compiler::plan::{NodeId, Plan, Rescue, Slot, Step, Work};
use marlin_compiler::program::{Segment, ValueId};
use smallvec::{SmallVec, smallvec};

use super::segment::Ready;
use super::stats::Measure;
use super::{Flow, Machine};
use crate::blocks::driver::{self, Reuse, Sent};
use crate::kernels::select::{self, Sharing};
use crate::value::{Unbuilt, Value, positions_of, renumbered};
use crate::{memory, push, stage};

/// What a plan's run knows of the loop around it.
struct Round<'a> {
    /// As in [`Ready`].
    stale: usize,
    inherited: &'a [Slot],
    /// What earlier rounds have placed on the nodes, if they may leave anything there.
    sent: Option<&'a mut Sent>,
    /// Whether products may run over edges: in a loop whose rounds do not share the threads.
    repeats: bool,
}

impl Machine<'_> {
    pub(super) fn run_plan(&mut self, ready: &mut Ready, segment: &Segment) -> Flow<()> {
        let Ready { plan, kernels, slots, stale, sent, inherited, .. } = ready;
        let around = self.code.independent_around.get(&segment.id);
        let repeats = segment.depth > 0 && !around.into_iter().flatten().any(|&number| self.may_be_shared(number));
        for &(input, slot) in &plan.loads {
            if let (Some(slot), Some(Value::Truths(_))) = (slot, self.cells.get(self.code.cell_of[input.value]))
                && !plan.is_only_streamed(slot)
            {
                self.widen_truths(input.value, segment.applies[0].site)?;
            }
            let value = self.load(input);
            slot.into_iter().zip([value]).for_each(|(slot, value)| slots[slot] = value);
        }
        let round = Round {
            stale: *stale,
            inherited: &std::mem::take(inherited),
            sent: (segment.reach > 0).then_some(sent),
            repeats,
        };
        self.run_steps(plan, kernels, slots, round)?;
        *stale = 0;
        sent.end_round();
        for &(slot, last, value) in &plan.stores {
            self.store(value, if last { std::mem::take(&mut slots[slot]) } else { slots[slot].clone() });
        }
        Ok(())
    }

    /// The first operand, or in its place the same value by a safer way.
    fn rescued(&mut self, rescue: &Rescue, args: &mut [Value]) -> Flow<Value> {
        let value = std::mem::take(&mut args[0]);
        let (watched, leaves) = args[1..].split_at_mut(rescue.watched());
        let Some(plan) = rescue.plan_if_needed(|position| watched[position].float(), self.options) else {
            return Ok(value);
        };
        drop(value);
        self.on_pool(|machine| machine.run_excerpt(plan, leaves))
    }

    /// Puts the matrix in the place of its recipe.
    pub(super) fn build(&mut self, value: ValueId) -> Flow<()> {
        let Value::Unbuilt(matrix) = self.peek(value) else { return Ok(()) };
        let built = match matrix.built.get() {
            Some(built) => built.clone(),
            None => self.on_pool(|machine| {
                machine.run_excerpt(&matrix.recipe.plan(machine.options), &mut matrix.leaves.clone())
            })?,
        };
        self.store(value, matrix.built.get_or_init(|| built).clone());
        Ok(())
    }

    fn run_excerpt(&mut self, plan: &Plan, leaves: &mut [Value]) -> Flow<Value> {
        let (kernels, mut slots) = self.equipment(plan)?;
        for (input, slot) in plan.loads.iter().filter_map(|(input, slot)| Some((input, (*slot)?))) {
            slots[slot] = std::mem::take(&mut leaves[input.value]);
        }
        self.run_steps(
            plan,
            &kernels,
            &mut slots,
            Round { stale: usize::MAX, inherited: &[], sent: None, repeats: false },
        )?;
        Ok(std::mem::take(&mut slots[plan.stores[0].0]))
    }

    fn run_steps(
        &mut self,
        plan: &Plan,
        kernels: &[stage::Kernels],
        slots: &mut [Value],
        mut round: Round,
    ) -> Flow<()> {
        for (step, kernels) in plan.steps.iter().zip(kernels) {
            if step.reach > round.stale || round.inherited.iter().any(|&slot| step.results == [slot]) {
                step.args.iter().filter(|arg| arg.1).for_each(|arg| slots[arg.0] = Value::Nothing);
                continue;
            }
            let take = |&(slot, last): &(usize, bool)| {
                if last { std::mem::take(&mut slots[slot]) } else { slots[slot].clone() }
            };
            let mut args: SmallVec<[Value; 4]> = step.args.iter().map(take).collect();
            // These leave their operands where they are, and as they are.
            let passed_on = match (&step.work, &args[..]) {
                (&Work::Apply(Op::Rescue(number)), _) => Some(self.rescued(&plan.dag.rescues[number], &mut args)?),
                (&Work::Apply(Op::Leaf(position)), [Value::Unbuilt(matrix)]) => Some(matrix.leaves[position].clone()),
                (&Work::Apply(Op::Unbuilt(number)), leaves) => {
                    let recipe = plan.dag.recipes[number].clone();
                    Some(Value::Unbuilt(Unbuilt { recipe, leaves: leaves.to_vec(), built: OnceLock::new() }.into()))
                }
                _ => None,
            };
            if let Some(value) = passed_on {
                slots[step.results[0]] = value;
                continue;
            }
            let started = self.stats.is_some().then(|| (Instant::now(), memory::take_peak()));
            let op = if let Work::Apply(op) = &step.work { Some(op) } else { None };
            let kept = round.sent.as_deref_mut().map(|sent| (sent, round.stale == 0));
            let results = self.apart_if_needed(op, &mut args, step.site, |machine, args| {
                let factored = (machine.checkpoints.is_some() && op == Some(&Op::Factor)).then(|| args[0].clone());
                let results = match machine.run_elsewhere(plan, step, kernels, args, kept, round.repeats)? {
                    Some(results) => results,
                    None => machine.run_step(plan, step, kernels, args)?,
                };
                factored.into_iter().for_each(|original| _ = results[0].factors().original.set(original));
                Ok(results)
            })?;
            if let (Some((started, _)), Some(stats)) = (started, &mut self.stats) {
                stats.record(
                    step.nodes.iter().map(|&id| plan.dag[id].site).collect(),
                    Measure { between_nodes: self.driver.take_moved(), ..measure(plan, step, &results, started) },
                );
            }
            step.results.iter().zip(results).for_each(|(&slot, result)| slots[slot] = result);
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
        let goes_to_blocks = self.driver.is_needed_for(op)
            || step.results.iter().any(|&slot| plan.bytes(slot) >= self.driver.cluster.large[0]);
        for (position, arg) in args.iter_mut().enumerate().filter(|arg| matches!(arg.1, Value::Truths(_))) {
            if goes_to_blocks || stage.is_none_or(|stage| !stage.only_streams(position)) {
                arg.widen_truths().map_err(|fault| self.stop(fault, step.site))?;
            }
        }
        if repeats && is_free && op == Some(&Op::Product) && plan.may_run_over_edges(step.nodes[0]) {
            let finished = push::product::over_edges(&self.context, &mut self.edge_loops, args);
            if let Some(finished) = finished.map_err(|fault| self.stop(fault, step.site))? {
                self.stats
                    .iter_mut()
                    .for_each(|stats| stats.record_edge_loop(step.site, finished.choice, finished.preparation));
                return Ok(Some(smallvec![std::mem::take(&mut args[1])]));
            }
        }
        if args.iter().any(|arg| matches!(arg, Value::Renumbered(_))) {
            let order = renumbered::prepare(stage, args).map_err(|fault| self.stop(fault, step.site))?;
            if let Some((order, stage)) = order.zip(stage) {
                let mut results = stage::run(&self.context, stage, kernels, args, &|_| false)
                    .map_err(|fault| self.stop(fault, step.site))?;
                order.mark(stage, &mut results);
                return Ok(Some(results));
            }
        }
        if goes_to_blocks { Ok(self.run_on_blocks(plan, step, args, kept)?.map(Into::into)) } else { Ok(None) }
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
        let reuse = kept.filter(|_| step.reach == 0).map(|(sent, is_warm)| Reuse { sent, keys: keys(), is_warm });
        let request = driver::Step { work: &step.work, results: &results, wants_rows: plan.wants_rows_of(step), reuse };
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
            Work::Stage(stage) => {
                // What a loop keeps and hands out would be widened again in each round.
                let is_handed_out = |slot: Slot| step.reach > 0 && plan.stores.iter().any(|store| store.0 == slot);
                let may_narrow =
                    |result: usize| plan.is_only_streamed(step.results[result]) && !is_handed_out(step.results[result]);
                stage::run(&self.context, stage, kernels, args, &may_narrow)
            }
            Work::Apply(Op::Select(selection)) if plan.dag[NodeId::new(step.args[0].0)].invariant => {
                positions_of(args[0].matrix().size(), *selection, &args[1..])
                    .and_then(|positions| select::select(args[0].matrix(), positions, Sharing::AlsoContiguousParts))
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
