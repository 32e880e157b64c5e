//! LU factors with partial pivoting, in place in a column-major matrix.

use marlin_algebra::dense as algebra;
use ndarray::{ArrayViewMut2, Axis, s};

use super::panels::{Part, substitute};
use super::threads_for;
use crate::base::{Context, Result, parallel};

/// The columns that are factored at a time: about one in sixteen, within these bounds. Smaller matrices are left to faer.
const PANELS: [usize; 2] = [64, 256];
const FEWEST_PANELS: usize = 4;
/// The most columns that one task updates.
const UPDATED: usize = 480;

/// As [`algebra::lu_in_place`]. Most of the work is in large products, and one thread factors the next panel meanwhile.
pub fn lu_in_place(context: &Context, mut matrix: ArrayViewMut2<f64>) -> Result<Vec<usize>> {
    let (size, cols) = matrix.dim();
    let width = (size / 16).next_multiple_of(32).clamp(PANELS[0], PANELS[1]);
    if size != cols || size < FEWEST_PANELS * width {
        let threads = threads_for(context, matrix.len() as f64 * size.min(cols) as f64);
        return Ok(algebra::lu_in_place(matrix, threads));
    }
    let mut orders = vec![algebra::lu_in_place(
        matrix.slice_mut(s![.., ..width]),
        threads_for(context, (size * width * width) as f64 / 4.0),
    )];
    for end in (width..size).step_by(width) {
        let (done, rest) = matrix.view_mut().split_at(Axis(1), end);
        let (next, mut later) = rest.split_at(Axis(1), width.min(size - end));
        let shares = later.ncols().div_ceil(UPDATED).max(1).next_multiple_of(context.threads);
        let share = later.ncols().div_ceil(shares).next_multiple_of(8).max(64);
        let tasks = [next].into_iter().chain(later.axis_chunks_iter_mut(Axis(1), share)).enumerate().collect();
        let (panel, order) = (done.slice(s![.., end - width..]), orders.last().map(Vec::as_slice));
        let found = parallel::map(tasks, |(number, mut columns)| {
            context.check_cancelled()?;
            let alone = Context { threads: 1, ..*context };
            substitute(&alone, panel, end - width, Part::Pivoted, false, order, columns.view_mut())?;
            Ok((number == 0).then(|| algebra::lu_in_place(columns.slice_move(s![end.., ..]), 1)))
        })?;
        orders.extend(found.into_iter().flatten());
    }
    // A panel has yet to follow the pivots of all later ones.
    let (mut later, mut tasks): (Vec<usize>, _) = (Vec::new(), Vec::new());
    for (number, (panel, order)) in matrix.axis_chunks_iter_mut(Axis(1), width).zip(orders).enumerate().rev() {
        let (top, width) = (number * width, panel.ncols());
        let from_here = order[..width].iter().copied().chain(later.iter().map(|&row| order[width + row])).collect();
        tasks.push((panel.slice_move(s![top + width.., ..]), std::mem::replace(&mut later, from_here)));
    }
    parallel::map(tasks, |(below, order)| {
        permute(below, &order, true);
        context.check_cancelled()
    })?;
    Ok(later)
}

/// With `gather`, row i becomes row `order[i]`; without, the other way round.
pub fn permute(mut sides: ArrayViewMut2<f64>, order: &[usize], gather: bool) {
    let moves = order.iter().copied().enumerate().filter(|(new, old)| new != old);
    let (to, from): (Vec<usize>, Vec<usize>) =
        moves.map(|(new, old)| if gather { (new, old) } else { (old, new) }).unzip();
    let mut moved = vec![0.0; from.len()];
    for mut side in sides.axis_iter_mut(Axis(1)) {
        moved.iter_mut().zip(&from).for_each(|(moved, &row)| *moved = side[row]);
        moved.iter().zip(&to).for_each(|(&moved, &row)| side[row] = moved);
    }
}

/// Plain elimination. A singular matrix has LU factors too, but faer divides by its zero pivot.
pub fn lu_past_zero_pivots(mut matrix: ArrayViewMut2<f64>) -> Vec<usize> {
    let mut order: Vec<usize> = (0..matrix.nrows()).collect();
    for step in 0..matrix.nrows().min(matrix.ncols()) {
        let best = (step..matrix.nrows())
            .rev()
            .max_by(|&a, &b| matrix[[a, step]].abs().total_cmp(&matrix[[b, step]].abs()))
            .unwrap_or(step);
        order.swap(step, best);
        (0..matrix.ncols()).for_each(|col| matrix.swap([step, col], [best, col]));
        let (pivot, (mut multipliers, mut rest)) =
            (matrix[[step, step]], matrix.slice_mut(s![step.., step..]).split_at(Axis(1), 1));
        let mut multipliers = multipliers.slice_mut(s![1.., 0]);
        if pivot != 0.0 {
            multipliers /= pivot;
            for mut column in rest.columns_mut() {
                let top = column[0];
                column.slice_mut(s![1..]).scaled_add(-top, &multipliers);
            }
        }
    }
    order
}
