//! Operators that cannot be stopped midway. Whoever waits for the run may abandon it in one of these, and then take
//! back the arrays that it has lent, so they work on copies.

use std::sync::atomic::{Ordering, fence};

use marlin_compiler::ops::{Conduct, Op};
use marlin_compiler::program::SiteId;

use super::{Flow, Machine, Stop};
use crate::value::Value;

impl Machine<'_> {
    pub(super) fn apart_if_needed<T>(
        &mut self,
        op: Option<&Op>,
        args: &mut [Value],
        site: SiteId,
        work: impl FnOnce(&mut Self, &mut [Value]) -> Flow<T>,
    ) -> Flow<T> {
        // Other rounds of a `stack`, and tasks on blocks, may still read what is lent.
        if !op.is_some_and(|op| op.is(Conduct::Unstoppable))
            || self.edge_loops.have_company
            || args.iter().any(|arg| arg.blocks().is_some() || arg.parts().is_some())
        {
            return work(self, args).inspect(|_| self.pass_on_warnings(site));
        }
        for arg in args.iter_mut().filter(|arg| matches!(arg, Value::Matrix(_))) {
            *arg = arg.take_matrix().detached().map_err(|fault| self.stop(fault, site))?.into();
        }
        self.progress.is_apart.store(true, Ordering::SeqCst);
        let result = work(self, args);
        self.progress.is_apart.store(false, Ordering::SeqCst);
        fence(Ordering::SeqCst);
        self.context.check_cancelled().map_err(|_| Stop::Cancelled).and(result)
    }
}
