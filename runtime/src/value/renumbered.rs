//! Vertex vectors that stay in a RADAR loop's numbering from one pass to the next.
//!
//! A stage that treats all rows alike can work on them as they are. Anything else gets them back in the script's order.

use std::sync::Arc;

use marlin_compiler::plan::stage::{Fold, Home, Stage, StageStep};

use crate::base::Result;
use crate::graph::order::{Numbering, Order};
use crate::kernels::summary::gives_position;
use crate::matrix::{Dense, Matrix};
use crate::value::Value;

/// Renumbering a wider operand would cost more than restoring the vectors beside it.
const WIDEST: usize = 4;

#[derive(Clone, Debug)]
pub struct Renumbered {
    pub(crate) order: Arc<Order>,
    pub dense: Dense,
}

/// The numbering in which a stage runs.
pub struct StageOrder(Arc<Order>);

impl Value {
    /// Makes a dense matrix with a row for each vertex a plain one whose rows are in this order.
    pub(crate) fn put_in(&mut self, order: &Arc<Order>) -> Result<()> {
        let dense = match std::mem::take(self) {
            Value::Renumbered(vector) if Arc::ptr_eq(&vector.order, order) => vector.dense,
            mut other => other
                .make_plain()
                .and_then(|()| order.rows_in(Numbering::Renumbered, other.take_matrix().into_dense()?))?,
        };
        *self = Matrix::from(dense).into();
        Ok(())
    }
}

/// Leaves no operand of a step renumbered in name. If this gives an order, those that the stage streams are in it.
pub fn prepare(stage: Option<&Stage>, args: &mut [Value]) -> Result<Option<StageOrder>> {
    let order = stage.and_then(|stage| {
        let streamed = stage.streamed_args();
        let order = streamed
            .iter()
            .find_map(|&arg| if let Value::Renumbered(vector) = &args[arg] { Some(&vector.order) } else { None })?;
        let ignores_order = |step: &StageStep| match step {
            StageStep::Densify { .. } => false,
            StageStep::Multiply { right_arg, .. } => !streamed.contains(right_arg),
            StageStep::Fold { fold: Fold::Reduce { reduction, .. }, .. } => !gives_position(*reduction),
            _ => step.call().is_none_or(|call| call.batch_rows.is_none()),
        };
        let is_narrow = stage.lanes.iter().all(|lane| lane.cols <= WIDEST || matches!(lane.home, Home::Strip { .. }));
        let is_here = args.iter().all(|arg| arg.blocks().is_none());
        (is_narrow && is_here && stage.steps.iter().all(ignores_order)).then(|| (order.clone(), streamed))
    });
    if let Some((order, streamed)) = &order {
        streamed.iter().try_for_each(|&arg| args[arg].put_in(order))?;
    }
    args.iter_mut().try_for_each(Value::make_plain)?;
    Ok(order.map(|(order, _)| StageOrder(order)))
}

impl StageOrder {
    /// Marks the results that have a row for each vertex.
    pub fn mark(&self, stage: &Stage, results: &mut [Value]) {
        for (_, result) in results.iter_mut().enumerate().filter(|(number, _)| stage.fold_into(*number).is_none()) {
            *result = Value::Renumbered(Renumbered { order: self.0.clone(), dense: result.dense().clone() });
        }
    }
}
