//! Products within one sequence, each head on its own range of columns.
//!
//! The *tall* matrix has a row for each head and query, in that order, and a column for each key. Each function takes a range
//! of those rows.

use std::ops::Range;

use marlin_algebra::{Backend, ProductCall, Region, Store};
use ndarray::{Array2, ArrayView2, ArrayViewMut2, s};

use super::product;
use crate::matrix::Real;
use crate::simd::{folds, prefetch, vectorized};

#[derive(Clone, Copy)]
pub struct Heads {
    pub count: usize,
    /// The queries in a sequence.
    pub length: usize,
    pub backend: Backend,
}

/// Some rows of the tall matrix that belong to one head.
struct Stretch {
    /// Among the rows that were given.
    rows: Range<usize>,
    queries: Range<usize>,
    /// The head's, among so many as `stretches` was told.
    cols: Range<usize>,
}

impl Stretch {
    /// The processor does not follow a head's short pieces of rows by itself. For long sequences there is time enough.
    fn fetch_next<T>(&self, stack: &ArrayView2<T>) {
        const MOST_ROWS: usize = 256;
        let (stride, per_line) = (stack.strides()[0], 64 / size_of::<T>());
        // After the last head comes the first of the next sequence.
        let next = if self.cols.end < stack.ncols() { self.cols.end as isize } else { stack.nrows() as isize * stride };
        for row in (0..stack.nrows() as isize).filter(|_| stack.nrows() <= MOST_ROWS && self.queries.start == 0) {
            let start = stack.as_ptr().wrapping_offset(row * stride + next);
            (0..self.cols.len().div_ceil(per_line)).for_each(|line| prefetch(start.wrapping_add(line * per_line)));
        }
    }
}

impl Heads {
    fn stretches(self, rows: Range<usize>, cols: usize) -> impl Iterator<Item = Stretch> {
        let (length, width) = (self.length, cols / self.count);
        (rows.start / length..rows.end.div_ceil(length)).map(move |head| {
            let (first, end) = (rows.start.max(head * length), rows.end.min((head + 1) * length));
            Stretch {
                rows: first - rows.start..end - rows.start,
                queries: first - head * length..end - head * length,
                cols: head * width..(head + 1) * width,
            }
        })
    }

    fn multiply<T: Real>(self, a: ArrayView2<T>, b: ArrayView2<T>, result: ArrayViewMut2<T>) {
        let call =
            ProductCall { backend: self.backend, threads: 1, store: Store::Replace, region: Region::All, factor: 1.0 };
        product::multiply(call, a, b, result);
    }

    /// A zero wins against inf and nan, so that nothing comes through from a key that is hidden or a query that is unused.
    fn weigh<T: Real>(self, a: ArrayView2<T>, b: ArrayView2<T>, mut result: ArrayViewMut2<T>) {
        self.multiply(a, b, result.view_mut());
        let has_nan = vectorized!({
            let mut found = false;
            for row in result.outer_iter() {
                found |= folds::has_nan(row.to_slice().unwrap_or_default());
            }
            found
        });
        if has_nan {
            for ((row, col), total) in result.indexed_iter_mut().filter(|entry| entry.1.wide().is_nan()) {
                let pairs = a.row(row).into_iter().zip(b.column(col)).filter(|(a, b)| **a != T::ZERO && **b != T::ZERO);
                *total = pairs.fold(T::ZERO, |sum, (&a, &b)| sum + a * b);
            }
        }
    }

    /// Each query times each key, or -inf where the key is not `shown`, or comes later and that matters.
    pub fn products<T: Real>(
        self,
        [queries, keys]: [ArrayView2<T>; 2],
        shown: ArrayView2<f64>,
        is_causal: bool,
        rows: Range<usize>,
        mut tall: ArrayViewMut2<T>,
    ) {
        let hidden = T::of(f64::NEG_INFINITY);
        let seen_by = |query: usize| {
            if is_causal { (query + 1 + keys.nrows()).saturating_sub(self.length) } else { keys.nrows() }
        };
        let left_out: Vec<usize> = (0..shown.nrows()).filter(|&key| shown[[key, 0]] == 0.0).collect();
        for own in self.stretches(rows, queries.ncols()) {
            let seen = seen_by(own.queries.end - 1);
            [queries, keys].iter().for_each(|stack| own.fetch_next(stack));
            let (a, b) = (queries.slice(s![own.queries.clone(), own.cols.clone()]), keys.slice(s![..seen, own.cols]));
            self.multiply(a, b.t(), tall.slice_mut(s![own.rows.clone(), ..seen]));
            if !is_causal && left_out.is_empty() {
                continue;
            }
            for (row, query) in own.rows.zip(own.queries) {
                let row = tall.row_mut(row).into_slice().unwrap_or_default();
                row[seen_by(query)..].fill(hidden);
                left_out.iter().for_each(|&key| row[key] = hidden);
            }
        }
    }

    /// For each query, the sum of the keys' `values`, weighted by its row of the tall matrix.
    pub fn mix<T: Real>(
        self,
        tall: ArrayView2<T>,
        values: ArrayView2<T>,
        rows: Range<usize>,
        mut result: ArrayViewMut2<T>,
    ) {
        for own in self.stretches(rows, values.ncols()) {
            own.fetch_next(&values);
            let weights = without_last_zeros(tall.slice(s![own.rows, ..]));
            let values = values.slice(s![..weights.ncols(), own.cols.clone()]);
            self.weigh(weights, values, result.slice_mut(s![own.queries, own.cols]));
        }
    }

    /// Adds for each key the queries' `values`, weighted by its column of the tall matrix. A head's totals start at zero.
    pub fn mix_back<T: Real>(
        self,
        tall: ArrayView2<T>,
        values: ArrayView2<T>,
        rows: Range<usize>,
        mut totals: ArrayViewMut2<T>,
    ) {
        for own in self.stretches(rows, values.ncols()) {
            own.fetch_next(&values);
            let weights = without_last_zeros(tall.slice(s![own.rows, ..]));
            let mut totals = totals.slice_mut(s![..weights.ncols(), own.cols.clone()]);
            let values = values.slice(s![own.queries.clone(), own.cols]);
            if own.queries.start == 0 {
                self.weigh(weights.t(), values, totals);
            } else {
                let mut share = Array2::zeros(totals.raw_dim());
                self.weigh(weights.t(), values, share.view_mut());
                totals += &share;
            }
        }
    }
}

/// Those of the keys that come after all these queries are not worth multiplying.
fn without_last_zeros<T: Real>(weights: ArrayView2<'_, T>) -> ArrayView2<'_, T> {
    const GROUP: usize = 16;
    let mut needed = 0;
    vectorized!(for row in weights.outer_iter().rev() {
        let is_zero = |group: &&[T]| group.iter().fold(true, |all, &weight| all & (weight == T::ZERO));
        let unknown = &row.to_slice().unwrap_or_default()[needed..];
        needed += unknown.len().saturating_sub(GROUP * unknown.rchunks(GROUP).take_while(is_zero).count());
        if needed == weights.ncols() {
            break;
        }
    });
    weights.slice_move(s![.., ..needed])
}
