//! What one call of a schedule's kernel computes.

use marlin_compiler::blocks::{Kernel, SUMMARY_WIDTH, narrowed};
use marlin_compiler::fault;
use marlin_compiler::layout::Window;
use marlin_compiler::ops::{Axis, Reduction};
use marlin_compiler::plan::stage::Fold;

use crate::apply;
use crate::base::{Context, Result};
use crate::kernels::join::join;
use crate::kernels::summary::Summary;
use crate::kernels::{create, product, sparse};
use crate::matrix::{Dense, Matrix, with_real};
use crate::memory::Array;
use crate::primitives::{self, Call, reshaped};
use crate::stage::{self, Accumulator};
use crate::value::Value;

pub fn run(context: &Context, kernel: &Kernel, region: &Window, args: &mut [Value]) -> Result<Vec<Matrix>> {
    Ok(vec![match kernel {
        Kernel::Copy => args[0].take_matrix(),
        Kernel::Primitive(name) => {
            let entry = primitives::entry(name).ok_or_else(|| fault!("this node's Marlin has no `{name}`"))?;
            match (entry.kernel)(Call { context, args, tile: Some(region) })? {
                Value::Tuple(parts) => return Ok(parts.iter().map(|part| part.matrix().clone()).collect()),
                mut only => only.take_matrix(),
            }
        }
        Kernel::Apply(op) => apply::apply(context, op, args)?.take_matrix(),
        Kernel::Diag => create::diag_part(args[0].matrix(), [0, region.0[0].start], region.size())?.into(),
        Kernel::Reflow => {
            let size = [args[0].size(), args[1].size()];
            let flat = |part: &mut Value| {
                let part = part.take_matrix();
                let cells = part.rows() * part.cols();
                reshaped(part, 1, cells).map(Value::from)
            };
            let all = match &mut args[2..] {
                [only] => only.take_matrix(),
                parts => join(&[parts.len()], true, &parts.iter_mut().map(flat).collect::<Result<Vec<_>>>()?)?,
            };
            reshaped(all, size[0], size[1])?
        }
        Kernel::Product => return product(context, args, None),
        &Kernel::Summarize(reduction, axis) => {
            placed(&summaries(reduction, axis, args[1].holds(), args[0].matrix())?, reduction, axis, region)?
        }
        Kernel::Stage(whole) => {
            let part = narrowed(whole, region);
            let kernels = stage::kernels(&part, &args.iter().map(Value::shape).collect::<Vec<_>>())?;
            let results = stage::run_unfinished(context, &part, &kernels, args)?;
            let share = |(number, result): (usize, Accumulator)| match (result, part.fold_into(number)) {
                (result, Some(&Fold::Reduce { reduction, axis, .. })) => {
                    placed(result.summaries(), reduction, axis, region)
                }
                (result, _) => Ok(result.finish(part.results[number].shape)?.take_matrix()),
            };
            return results.into_iter().enumerate().map(share).collect();
        }
    }])
}

/// Gives nothing if it could add the product to `total` instead. The right side may be a List of dense strips.
pub fn product(context: &Context, args: &[Value], total: Option<&mut Dense>) -> Result<Vec<Matrix>> {
    let left = if args[3].holds() { args[0].matrix().clone().transposed() } else { args[0].matrix().clone() };
    if let (Matrix::Dense(left), Value::List(strips)) = (&left, &args[1]) {
        let (mut total, mut own, mut first) = (total, None, 0);
        for strip in strips.iter().map(Value::dense) {
            let part = left.clone().window(0..left.rows(), first..first + strip.rows());
            first += strip.rows();
            match total.as_deref_mut().or(own.as_mut()) {
                Some(total) => product::add_product(context, &part, strip, args[2].float(), total)?,
                None => own = Some(product::product(context, &part, strip, args[2].float())?),
            }
        }
        return Ok(own.into_iter().map(Matrix::from).collect());
    }
    if let (Matrix::Sparse(left), Value::List(strips)) = (&left, &args[1]) {
        let strips: Vec<Dense> = strips.iter().map(Value::dense).cloned().collect();
        return Ok(vec![sparse::product_with_strips(context, left, &strips)?]);
    }
    Ok(match (&left, args[1].matrix(), total) {
        (Matrix::Dense(a), Matrix::Dense(b), Some(total)) => {
            product::add_product(context, a, b, args[2].float(), total).map(|()| Vec::new())?
        }
        (Matrix::Dense(a), Matrix::Dense(b), None) => vec![product::product(context, a, b, args[2].float())?.into()],
        (a, b, _) => vec![sparse::product(context, a, b)?],
    })
}

/// The columns of a dense matrix never come here: they are a stage's work.
fn summaries(reduction: Reduction, axis: Axis, skip_nan: bool, matrix: &Matrix) -> Result<Array<Summary>> {
    let Matrix::Dense(dense) = matrix else { return sparse::summaries(reduction, axis, skip_nan, matrix) };
    let dense = dense.clone().row_major()?;
    with_real!(dense.precision(), T => {
        let runs = dense.as_slice::<T>().chunks_exact(if axis == Axis::All { dense.cells() } else { dense.cols() });
        Array::collect(runs.len(), runs.map(|run| Summary::of(reduction, skip_nan, run)))
    })
}

/// The summaries as a matrix, with positions that count from the start of the whole.
fn placed(summaries: &[Summary], reduction: Reduction, axis: Axis, region: &Window) -> Result<Matrix> {
    let first = region.corner()[usize::from(axis == Axis::EachRow)];
    let moved = Array::collect(summaries.len(), summaries.iter().map(|summary| summary.starting_at(reduction, first)))?;
    Ok(Dense::from_array(summaries.len(), SUMMARY_WIDTH, moved.into_cast::<f64>()).into())
}
