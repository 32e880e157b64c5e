//! Runs segments: finds a plan for the values at hand, or has one made and keeps it.

use std::sync::Arc;
use std::time::Instant;

use marlin_compiler::facts::Facts;
use marlin_compiler::plan::{self, End, Guard, Inputs, NodeId, Plan, Recipe, Slot, Step, Work, is_moderate};
use marlin_compiler::program::{Segment, ValueId};
use marlin_compiler::structure::Structure;
use rustc_hash::FxHashMap;

use super::code::Loop;
use super::direct::Attempt;
use super::{Flow, Machine, Stop};
use crate::blocks::driver::Sent;
use crate::kernels::structure;
use crate::stage;
use crate::value::{FactorPlace, Value};

/// How many plans a segment keeps, beside one for each statement at which a plan may start. The one unused for longest makes way.
const MOST_PLANS: usize = 32;
/// Outside loops a plan holds no values, and a model may be called with many sizes in turn.
const MOST_PLANS_OUTSIDE_LOOPS: usize = 512;

/// The plans of each segment, most recently used last.
#[derive(Default)]
#[expect(clippy::vec_box, reason = "a plan leaves the list for each run, and is large to move")]
pub struct Plans(FxHashMap<usize, Vec<Box<Ready>>>);

pub(super) struct Ready {
    start: usize,
    seconds_on_caller: f64,
    pub plan: Plan,
    pub kernels: Vec<stage::Kernels>,
    /// The plan's slots. Between runs only constants and retained values are left in them.
    pub slots: Vec<Value>,
    /// How many of the enclosing loops, innermost first, have begun anew since it ran. Steps that reach no further run again.
    pub stale: usize,
    /// The slots that an earlier plan has filled for its first run.
    pub inherited: Vec<Slot>,
    /// The parts of operands that this loop has placed on the nodes for good.
    pub sent: Sent,
}

impl Ready {
    /// Passes on what it has kept, so that a loop whose sizes change does not compute that again for each new plan.
    fn bequeath(&self, heir: &Plan, slots: &mut [Value]) -> Vec<Slot> {
        let kept: Vec<_> = self.plan.kept_from_inputs().filter(|_| self.stale == 0).collect();
        let inherit = |(slot, recipe)| {
            slots[slot] = self.slots[kept.iter().find(|own| own.1 == recipe)?.0].clone();
            Some(slot)
        };
        heir.kept_from_inputs().filter_map(inherit).collect()
    }

    fn forget(&mut self, loops: usize) {
        self.plan.retained.iter().filter(|kept| kept.1 <= loops).for_each(|kept| self.slots[kept.0] = Value::Nothing);
        (self.stale, self.sent) = (self.stale.max(loops), Sent::default());
    }
}

impl Plans {
    /// Drops what segments keep through this loop and no further.
    #[inline]
    pub fn forget_for(&mut self, own: &Loop) {
        for (segment, loops) in &own.segments {
            self.0.get_mut(segment).into_iter().flatten().for_each(|ready| ready.forget(*loops));
        }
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

    fn structure(&self, value: ValueId) -> Structure {
        match &self.cells[self.code.cell_of[value]] {
            Value::Matrix(matrix) => structure::notice(matrix),
            Value::Factors(factors) if let FactorPlace::Here(factors) = &factors.place => {
                Structure { symmetric: factors.has_root(), ..Structure::NONE }
            }
            _ => Structure::NONE,
        }
    }

    fn recipe(&self, value: ValueId) -> Option<Arc<Recipe>> {
        if let Value::Unbuilt(matrix) = &self.cells[self.code.cell_of[value]] {
            Some(matrix.recipe.clone())
        } else {
            None
        }
    }

    fn has_blocks(&self) -> bool {
        self.driver.is_needed_for(None)
    }
}

impl Machine<'_> {
    /// Runs the statements from `start` on. On the caller's thread it may leave some, and then gives the first of those.
    pub(super) fn run_segment(&mut self, segment: &Segment, mut start: usize) -> Flow<Option<usize>> {
        while start < segment.applies.len() {
            match self.run_directly(segment, start)? {
                Attempt::Ran(next) => {
                    start = next;
                    continue;
                }
                Attempt::NeedsThreads => return Ok(Some(start)),
                Attempt::NeedsPlan => {}
            }
            let Some(mut ready) = self.take_plan(segment, start)? else { return Ok(Some(start)) };
            if ready.stale > 0 && (!ready.plan.retained.is_empty() || self.driver.cluster.is_remote) {
                // Only the last other plan keeps its values, so that memory stays flat while shapes keep changing.
                let others =
                    self.plans.0.get_mut(&segment.id).into_iter().flatten().filter(|other| other.start == start);
                others.rev().skip(1).for_each(|other| other.forget(usize::MAX));
            }
            self.run_plan(&mut ready, segment)?;
            start = match &ready.plan.end {
                End::Resume(next) => *next,
                &End::Build(value) => self.build(value).map(|()| start)?,
                End::Fail(diagnostic) => return Err(Stop::Failed(diagnostic.clone().into())),
            };
            let plans = self.plans.0.entry(segment.id).or_default();
            if plans.len()
                >= if segment.depth == 0 { MOST_PLANS_OUTSIDE_LOOPS } else { MOST_PLANS } + segment.applies.len()
            {
                plans.remove(0);
            }
            plans.push(ready);
        }
        Ok(None)
    }

    /// The kernels of each of a plan's steps, and its slots with their constants.
    pub(super) fn equipment(&self, plan: &Plan) -> Flow<(Vec<stage::Kernels>, Vec<Value>)> {
        let kernels_of = |step: &Step| {
            let Work::Stage(stage) = &step.work else { return Ok(Vec::new()) };
            let operands: Vec<_> = step.args.iter().map(|arg| plan.dag[NodeId::new(arg.0)].shape).collect();
            stage::kernels(stage, &operands).map_err(|fault| self.stop(fault, step.site))
        };
        let mut slots = vec![Value::Nothing; plan.dag.node_count()];
        plan.constants.iter().for_each(|(slot, constant)| slots[*slot] = constant.into());
        Ok((plan.steps.iter().map(kernels_of).collect::<Flow<_>>()?, slots))
    }

    /// Inputs that vary in fewer loops than `checked_within` are as the plan last saw them.
    fn holds(&self, guard: &Guard, checked_within: usize) -> bool {
        match guard {
            Guard::Structure(value, found) => {
                self.program.values[*value].varies_to < checked_within || self.structure(*value) == *found
            }
            Guard::Recipe(value, recipe) => {
                self.recipe(*value).as_ref().map(Arc::as_ptr) == recipe.as_ref().map(Arc::as_ptr)
            }
            Guard::Facts(value, facts) => self.facts(*value) == *facts,
            Guard::Moderate(value, moderate) => is_moderate(f64::from_bits(self.words[*value])) == *moderate,
        }
    }

    /// `None` if the work is not for the caller's thread.
    fn take_plan(&mut self, segment: &Segment, start: usize) -> Flow<Option<Box<Ready>>> {
        let serves = |ready: &Ready| {
            let checked_within = if ready.stale == 0 && segment.reach > 0 { segment.depth } else { 0 };
            ready.start == start && ready.plan.guards.iter().all(|guard| self.holds(guard, checked_within))
        };
        let plans = self.plans.0.get(&segment.id).map_or(&[][..], Vec::as_slice);
        let found = plans.iter().rposition(|ready| serves(ready));
        if !self.affords(found.map_or(f64::INFINITY, |position| plans[position].seconds_on_caller)) {
            return Ok(None);
        }
        if let Some((position, plans)) = found.zip(self.plans.0.get_mut(&segment.id)) {
            return Ok(Some(plans.remove(position)));
        }
        let started = Instant::now();
        let plan = plan::plan(self.program, segment, start, self, self.options);
        let (kernels, mut slots) = self.equipment(&plan)?;
        let previous = self.plans.0.get(&segment.id).into_iter().flatten().rfind(|other| other.start == start);
        let inherited = previous.map(|previous| previous.bequeath(&plan, &mut slots)).unwrap_or_default();
        if let Some(stats) = &mut self.stats {
            stats.plans += 1;
            stats.widened.extend(plan.dag.rewrites.iter().filter(|note| note.1 == plan::WIDENED).map(|note| note.0));
            stats.planning += started.elapsed();
        }
        let seconds_on_caller = self.seconds_on_caller(&plan);
        Ok(Some(Box::new(Ready {
            start,
            seconds_on_caller,
            kernels,
            plan,
            slots,
            stale: usize::MAX,
            inherited,
            sent: Sent::default(),
        })))
    }
}
