//! A call starts on its caller's thread, since waking another takes longer than a small call does.
//!
//! It moves to the runtime's threads for anything new, large or long. The caller then waits, and watches for Ctrl-C.

use std::sync::Arc;

use marlin_compiler::edges::FEW_EDGES;
use marlin_compiler::ops::Conduct;
use marlin_compiler::plan::{NodeId, Plan, Step, Work};

use super::{Flow, Machine};
use crate::memory::Account;
use crate::threads::Threads;

/// About how long a call may stay.
const STAY_SECONDS: f64 = 1e-3;
/// A longer step gains more from several threads than the move costs.
pub const LONGEST_STEP_SECONDS: f64 = 1e-4;
/// What the interpreter takes for a round of a short loop, or for a step apart from its work.
pub const ROUND_SECONDS: f64 = 2e-7;

pub struct Caller<'a> {
    threads: &'a Threads,
    account: &'a Arc<Account>,
    is_interrupted: &'a (dyn Fn() -> bool + Sync),
    seconds_left: f64,
}

impl<'a> Caller<'a> {
    pub fn new(threads: &'a Threads, account: &'a Arc<Account>, is_interrupted: &'a (dyn Fn() -> bool + Sync)) -> Self {
        Caller { threads, account, is_interrupted, seconds_left: STAY_SECONDS }
    }
}

impl Machine<'_> {
    /// Whether work of about this length may run where the machine is. If so, it is counted.
    #[inline]
    pub(super) fn affords(&mut self, seconds: f64) -> bool {
        self.caller.as_mut().is_none_or(|caller| {
            caller.seconds_left -= seconds;
            caller.seconds_left >= 0.0
        })
    }

    pub(super) fn on_pool<T: Send>(&mut self, work: impl FnOnce(&mut Self) -> Flow<T> + Send) -> Flow<T> {
        let Some(caller) = self.caller.take() else { return work(self) };
        let (cancel, is_interrupted) = (self.context.cancel, caller.is_interrupted);
        let poll = || {
            if !cancel.is_set() && is_interrupted() {
                cancel.set();
            }
        };
        let result = caller.threads.run(caller.account, poll, || work(self));
        self.caller = Some(Caller { seconds_left: f64::NEG_INFINITY, ..caller });
        result.map_err(|fault| self.stop(fault, 0))?
    }

    /// How long a plan would take on the caller's thread, or inf if it must not run there.
    pub(super) fn seconds_on_caller(&self, plan: &Plan) -> f64 {
        let seconds = |step: &Step| {
            let op = if let Work::Apply(op) = &step.work { Some(op) } else { None };
            let is = |conduct| op.is_some_and(|op| op.is(conduct));
            // Sparse kernels cut their work by the threads that they find, and sparse factors are a library's.
            let shapes = step.args.iter().filter_map(|arg| plan.dag[NodeId::new(arg.0)].shape);
            let has_much_sparse = shapes
                .filter(|shape| shape.sparse)
                .any(|shape| is(Conduct::Unstoppable) || 2.0 * shape.stored() >= FEW_EDGES as f64);
            let own = plan.effort(step).usual_seconds();
            let must_move =
                own > LONGEST_STEP_SECONDS || has_much_sparse || is(Conduct::Threaded) || self.driver.is_needed_for(op);
            if must_move { f64::INFINITY } else { own + ROUND_SECONDS }
        };
        plan.steps.iter().map(seconds).sum()
    }
}
