//! Sparse LU or QR factors, made a column at a time in counted arrays.
//!
//! The LU is Gilbert and Peierls'. Unlike faer's, it can stop when its fill-in passes the budget, and it shows its pivots.

use marlin_algebra::sparse::{ColumnPlan, Columns, ColumnsMut};
use ndarray::ArrayViewMut1;

use super::scaling::Scaling;
use super::sparse_factors::{ENTRY_BYTES, ensure_room_for_fill_in, fits, unless_singular};
use super::{Determinant, growth};
use crate::base::{Context, Result};
use crate::memory::Array;

const NO_STEP: usize = usize::MAX;

/// Each step takes a column of the matrix, and clears it but for one row, its pivot's.
#[derive(Debug)]
pub struct Steps {
    /// The multipliers or the reflection of each step, by the matrix's own rows, starting with a 1 in the pivot's.
    left: Factor,
    /// Upper triangular, with the diagonal entry last in each column.
    right: Factor,
    /// Those of the reflections, for QR.
    divisors: Option<Vec<f64>>,
    /// The column that each step takes.
    order: Vec<usize>,
}

/// Compressed columns, with their rows in any order.
#[derive(Debug)]
struct Factor {
    starts: Vec<usize>,
    rows: Array<usize>,
    values: Array<f64>,
}

enum Elimination {
    Done(Box<Steps>),
    Singular,
    Grown,
}

impl Factor {
    fn new(size: usize, entries: usize) -> Result<Factor> {
        Ok(Factor { starts: vec![0; size + 1], rows: Array::scratch(entries)?, values: Array::scratch(entries)? })
    }

    fn as_room(&mut self) -> ColumnsMut<'_> {
        ColumnsMut { starts: &mut self.starts, rows: &mut self.rows, values: &mut self.values }
    }

    fn column(&self, col: usize) -> (&[usize], &[f64]) {
        let entries = self.starts[col]..self.starts[col + 1];
        (&self.rows[entries.clone()], &self.values[entries])
    }

    /// Sets the next column.
    fn set(&mut self, col: usize, rows: &[usize], values: &[f64]) -> Result<()> {
        let (start, end) = (self.starts[col], self.starts[col] + rows.len());
        if end > self.rows.len() {
            let room = end + end / 4;
            ensure_room_for_fill_in((ENTRY_BYTES * room) as f64, self.starts.len() - 1)?;
            let (mut rows, mut values) = (Array::scratch(room)?, Array::scratch(room)?);
            rows[..start].copy_from_slice(&self.rows[..start]);
            values[..start].copy_from_slice(&self.values[..start]);
            (self.rows, self.values) = (rows, values);
            // The smaller arrays will never be wanted again.
            crate::memory::release_idle();
        }
        self.rows[start..end].copy_from_slice(rows);
        self.values[start..end].copy_from_slice(values);
        self.starts[col + 1] = end;
        Ok(())
    }
}

fn subtract(side: &mut [f64], (rows, values): (&[usize], &[f64]), factor: f64) {
    rows.iter().zip(values).for_each(|(&row, value)| side[row] -= value * factor);
}

fn dot(side: &[f64], (rows, values): (&[usize], &[f64])) -> f64 {
    rows.iter().zip(values).map(|(&row, value)| value * side[row]).sum()
}

/// Finds the rows that a column fills, by a depth-first search through the earlier steps.
struct Reach {
    /// The step whose pivot each row is.
    steps: Vec<usize>,
    /// The last step whose search came to each row.
    seen: Vec<usize>,
    /// Each row comes after all that it changes.
    rows: Vec<usize>,
    /// The rows on the way, each with how many of its step's entries have been followed.
    path: Vec<(usize, usize)>,
}

impl Reach {
    fn search(&mut self, left: &Factor, step: usize, starts: &[usize]) {
        self.rows.clear();
        for &start in starts {
            if std::mem::replace(&mut self.seen[start], step) != step {
                self.path.push((start, 0));
            }
            while let Some((row, followed)) = self.path.pop() {
                let below = if self.steps[row] == NO_STEP { &[] } else { &left.column(self.steps[row]).0[followed..] };
                match below.iter().position(|&next| self.seen[next] != step) {
                    Some(entry) => {
                        self.seen[below[entry]] = step;
                        self.path.extend([(row, followed + entry + 1), (below[entry], 0)]);
                    }
                    None => self.rows.push(row),
                }
            }
        }
    }
}

fn eliminate(context: &Context, matrix: Columns, plan: &ColumnPlan) -> Result<Elimination> {
    let (size, order, most) = (matrix.size(), plan.order(), plan.entry_counts());
    // Where the worst case takes little of the budget, room for it saves the copies of growing.
    let is_ample = fits(4.0 * ENTRY_BYTES as f64 * (most[0] + most[1]) as f64);
    let [below, above] = if is_ample { most } else { [matrix.values.len(); 2] };
    let (mut left, mut right) = (Factor::new(size, below)?, Factor::new(size, above)?);
    let mut reach = Reach { steps: vec![NO_STEP; size], seen: vec![NO_STEP; size], rows: Vec::new(), path: Vec::new() };
    let (mut column, mut rows, mut values, mut open) = (vec![0.0; size], Vec::new(), Vec::new(), Vec::new());
    for (step, &col) in order.iter().enumerate() {
        context.check_cancelled()?;
        let entries = matrix.starts[col]..matrix.starts[col + 1];
        subtract(&mut column, (&matrix.rows[entries.clone()], &matrix.values[entries.clone()]), -1.0);
        reach.search(&left, step, &matrix.rows[entries]);
        rows.clear();
        values.clear();
        for &row in reach.rows.iter().rev() {
            let (earlier, value) = (reach.steps[row], column[row]);
            if earlier == NO_STEP {
                open.push(row);
            } else {
                subtract(&mut column, left.column(earlier), value);
                rows.push(earlier);
                values.push(value);
            }
        }
        let best = (0..open.len()).rev().max_by(|&a, &b| column[open[a]].abs().total_cmp(&column[open[b]].abs()));
        let pivot = best.map_or(0.0, |best| column[open[best]]);
        rows.push(step);
        values.push(pivot);
        if growth::is_excessive(growth::largest_number(&values), size) {
            return Ok(Elimination::Grown);
        }
        let Some(best) = best.filter(|_| pivot != 0.0) else { return Ok(Elimination::Singular) };
        right.set(step, &rows, &values)?;
        open.swap(0, best);
        reach.steps[open[0]] = step;
        values.clear();
        values.extend(open.iter().map(|&row| std::mem::take(&mut column[row]) / pivot));
        left.set(step, &open, &values)?;
        open.clear();
    }
    Ok(Elimination::Done(Steps { left, right, divisors: None, order: order.to_vec() }.into()))
}

impl Steps {
    /// `None` if the matrix is plainly singular.
    pub fn of(context: &Context, matrix: Columns, plan: &ColumnPlan) -> Result<Option<Steps>> {
        match eliminate(context, matrix, plan)? {
            Elimination::Done(steps) => Ok(Some(*steps)),
            Elimination::Singular => Ok(None),
            Elimination::Grown => Steps::reflected(matrix, plan),
        }
    }

    fn reflected(matrix: Columns, plan: &ColumnPlan) -> Result<Option<Steps>> {
        let (size, [below, above]) = (matrix.size(), plan.entry_counts());
        ensure_room_for_fill_in(ENTRY_BYTES as f64 * (below + above) as f64, size)?;
        let (mut left, mut right, mut divisors) =
            (Factor::new(size, below)?, Factor::new(size, above)?, vec![0.0; size]);
        let done = unless_singular(plan.qr(matrix, left.as_room(), right.as_room(), &mut divisors))?;
        Ok(done.map(|()| Steps { left, right, divisors: Some(divisors), order: plan.order().to_vec() }))
    }

    fn pivot_row(&self, step: usize) -> usize {
        self.left.column(step).0[0]
    }

    /// The part of the right factor's column above the diagonal, and the entry on it.
    fn upper(&self, step: usize) -> ((&[usize], &[f64]), f64) {
        let (rows, values) = self.right.column(step);
        ((&rows[..rows.len() - 1], values), values[rows.len() - 1])
    }

    fn reflect(&self, step: usize, divisor: f64, side: &mut [f64]) {
        let along = dot(side, self.left.column(step)) / divisor;
        subtract(side, self.left.column(step), along);
    }

    pub fn solve(&self, mut side: ArrayViewMut1<f64>) {
        let (mut by_rows, mut by_steps) = (side.to_vec(), Vec::with_capacity(side.len()));
        for step in 0..side.len() {
            self.divisors.iter().for_each(|divisors| self.reflect(step, divisors[step], &mut by_rows));
            by_steps.push(by_rows[self.pivot_row(step)]);
            if self.divisors.is_none() {
                subtract(&mut by_rows, self.left.column(step), by_steps[step]);
            }
        }
        for (step, &col) in self.order.iter().enumerate().rev() {
            let (above, pivot) = self.upper(step);
            side[col] = by_steps[step] / pivot;
            subtract(&mut by_steps, above, side[col]);
        }
    }

    pub fn solve_transposed(&self, mut side: ArrayViewMut1<f64>) {
        let (mut by_rows, mut by_steps) = (vec![0.0; side.len()], Vec::with_capacity(side.len()));
        for (step, &col) in self.order.iter().enumerate() {
            let (above, pivot) = self.upper(step);
            by_steps.push((side[col] - dot(&by_steps, above)) / pivot);
        }
        for (step, value) in by_steps.into_iter().enumerate().rev() {
            let known = if self.divisors.is_none() { dot(&by_rows, self.left.column(step)) } else { 0.0 };
            by_rows[self.pivot_row(step)] = value - known;
            self.divisors.iter().for_each(|divisors| self.reflect(step, divisors[step], &mut by_rows));
        }
        side.assign(&ndarray::aview1(&by_rows));
    }

    pub fn determinant(self, scaling: &Scaling) -> Determinant {
        // A step that had nothing to clear has an infinite divisor, and is no reflection.
        let reflects = |step: usize| self.divisors.as_ref().is_some_and(|divisors| divisors[step].is_finite());
        let pivot = |step: usize| if reflects(step) { -self.upper(step).1 } else { self.upper(step).1 };
        let (pivots, rows) = (0..self.order.len()).map(|step| (pivot(step), self.pivot_row(step))).unzip();
        Determinant::of_pivots(pivots, [rows, self.order], scaling)
    }
}
