//! Operators that cannot be stopped midway. Whoever waits for the run may abandon it in one of these, and then take
//! back the arrays that it has lent, so they work on copies.

use std::sync::atomic::{Ordering, fence};

use marlin_compiler::ops::{GraphOp, Op};
use marlin_compiler::program::SiteId;

use super::{Flow, Machine};
use crate::Stop;
use crate::value::Value;

/// Whether it is a library's kernel or may wait for a pipe, and takes long beside copying its operands.
fn cannot_stop(op: &Op) -> bool {
    use Op::*;
    let factors = matches!(
        op,
        Factor | Solve | SolveTransposed | Inverse | LeastSquares | Det | LogDet | Lu | Cholesky | Qr | Svd | Eigh
    );
    let searches = matches!(op, Graph(GraphOp::Components | GraphOp::Triangles | GraphOp::Distances));
    factors || searches || op.reads_a_file() || matches!(op, Levels | Print | Warn)
}

impl Machine<'_> {
    pub(super) fn apart_if_needed<T>(
        &mut self,
        op: Option<&Op>,
        args: &mut [Value],
        site: SiteId,
        work: impl FnOnce(&mut Self, &mut [Value]) -> Flow<T>,
    ) -> Flow<T> {
        // Other rounds of a `stack`, and tasks on blocks, may still read what is lent.
        if !op.is_some_and(cannot_stop) || self.edge_loops.have_company || args.iter().any(|arg| arg.blocks().is_some())
        {
            return work(self, args);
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
