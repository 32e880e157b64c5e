//! The results that strips add into: each chunk has its own, and they are merged in order.

use marlin_algebra::{ProductCall, Region};
use marlin_compiler::facts::Shape;
use marlin_compiler::ops::{Axis, Labels, Reduction, to_index};
use marlin_compiler::plan::stage::Fold;
use ndarray::ArrayView2;
use smallvec::SmallVec;

use super::columns::Columns;
use crate::base::Result;
use crate::kernels::create::class_of;
use crate::kernels::positions::{self, GROUP};
use crate::kernels::product;
use crate::kernels::summary::Summary;
use crate::matrix::{Dense, Matrix, Real, with_real};
use crate::memory::{self, Array};
use crate::simd::thin::add_weighted;
use crate::simd::{lookahead, vectorized};
use crate::value::Value;

const LABELS_PER_TICK: usize = 128;

pub type Accumulators = SmallVec<[Accumulator; 2]>;

pub enum Accumulator {
    /// One summary for all elements, or one for each column.
    Summaries {
        reduction: Reduction,
        summaries: SmallVec<[Summary; 1]>,
        /// The rows that follow those of the summaries, which are not made until there are some.
        columns: Columns,
        count: usize,
    },
    Matrix {
        total: Dense,
        is_symmetric: bool,
    },
    /// One result for all chunks, each of which writes its own batches.
    Shared(Dense),
}

pub fn merge_all(mut totals: Accumulators, next: Accumulators) -> Result<Accumulators> {
    for (total, mut next) in totals.iter_mut().zip(next) {
        total.settle();
        next.settle();
        match (total, next) {
            (Accumulator::Summaries { reduction, summaries, .. }, Accumulator::Summaries { summaries: next, .. }) => {
                summaries.iter_mut().zip(next).for_each(|(summary, next)| summary.merge(*reduction, next));
            }
            (Accumulator::Matrix { total, .. }, Accumulator::Matrix { total: next, .. }) => {
                product::add_to(total, next)?;
            }
            (Accumulator::Shared(_), _) => {}
            _ => unreachable!("all chunks have the same accumulators"),
        }
    }
    Ok(totals)
}

impl Accumulator {
    pub fn new(fold: &Fold, shape: Option<Shape>) -> Result<Accumulator> {
        match (fold, shape) {
            (&Fold::Reduce { reduction, .. }, _) => {
                let count = shape.map_or(1, |shape| shape.cols);
                memory::ensure_room(32.0 * count as f64, || format!("reducing {count} columns"))?;
                Ok(Accumulator::Summaries { reduction, summaries: SmallVec::new(), columns: Columns::default(), count })
            }
            (_, shape) => {
                let Shape { rows, cols, element, .. } = shape.expect("products and scatters give matrices");
                let is_symmetric = matches!(fold, Fold::Cross { is_lower: true, .. });
                Ok(Accumulator::Matrix { total: Dense::zeros(rows, cols, element)?, is_symmetric })
            }
        }
    }

    /// Each row's elements must be contiguous.
    pub fn reduce<T: Real>(&mut self, axis: Axis, skip_nan: bool, strip: ArrayView2<T>) {
        if let Accumulator::Summaries { reduction, columns, count: 2.., .. } = self
            && Columns::suit(*reduction, skip_nan, strip.ncols())
            && columns.add(*reduction, skip_nan, strip)
        {
            if columns.are_full(*reduction, T::PRECISION) {
                self.settle();
            }
            return;
        }
        self.settle();
        let &mut Accumulator::Summaries { reduction, ref mut summaries, .. } = self else { return };
        match (axis, strip.as_slice()) {
            (_, Some(all)) if summaries.len() == 1 => {
                summaries[0].merge(reduction, Summary::of(reduction, skip_nan, all))
            }
            (Axis::All, _) => {
                let rows = strip.rows().into_iter().map(|row| row.to_slice().expect("rows are packed for reductions"));
                rows.for_each(|row| summaries[0].merge(reduction, Summary::of(reduction, skip_nan, row)))
            }
            _ => {
                let mut elements = Vec::with_capacity(strip.nrows());
                for (summary, column) in summaries.iter_mut().zip(strip.columns()) {
                    elements.clear();
                    elements.extend((0..column.len()).map(|row| column[row]));
                    summary.merge(reduction, Summary::of(reduction, skip_nan, &elements));
                }
            }
        }
    }

    /// Brings the summaries up to date.
    #[inline]
    pub fn settle(&mut self) {
        let &mut Accumulator::Summaries { reduction, ref mut summaries, ref mut columns, count } = self else { return };
        summaries.resize(count, Summary::default());
        if columns.rows > 0 {
            columns.drain(reduction, summaries, |summary, next| summary.merge(reduction, next));
        }
    }

    pub fn add_product<T: Real>(&mut self, call: ProductCall, a: ArrayView2<T>, b: ArrayView2<T>) {
        let Accumulator::Matrix { total, is_symmetric } = self else { return };
        let is_gram = a.as_ptr() == b.as_ptr();
        let region = if *is_symmetric { product::lower_region(is_gram, total.rows()) } else { Region::All };
        product::multiply(ProductCall { region, ..call }, a, b, total.view_mut());
    }

    /// Multiplies a sum of products by its factor.
    pub fn scale(&mut self, factor: f64) {
        if let Accumulator::Matrix { total, .. } = self {
            with_real!(total.precision(), T => product::scale(total.view_mut::<T>(), factor));
        }
    }

    pub fn scatter(&mut self, kind: Labels, labels: ArrayView2<f64>, values: ArrayView2<f64>) -> Result<()> {
        let Accumulator::Matrix { total, .. } = self else { return Ok(()) };
        let (classes, cols) = (total.rows(), total.cols());
        let totals = total.as_mut_slice::<f64>();
        let row_of = |label: f64| match (positions::within(label, classes), kind) {
            (Some(row), _) => Ok(row),
            (None, Labels::Classes) => class_of(label, classes),
            (None, Labels::Rows) => positions::checked(to_index(label)?, classes, "row"),
        };
        if let (1, Some(labels), Some(values)) = (cols, labels.as_slice(), values.as_slice()) {
            for (labels, values) in labels.chunks(LABELS_PER_TICK).zip(values.chunks(LABELS_PER_TICK)) {
                lookahead::tick();
                if let Err(label) = vectorized!(tally(labels, values, totals)) {
                    row_of(label)?;
                }
            }
            return Ok(());
        }
        vectorized!(|level| {
            for (position, (&label, row)) in labels.column(0).iter().zip(values.rows()).enumerate() {
                if position % 4 == 0 {
                    lookahead::tick();
                }
                let row = row.to_slice().expect("rows are packed for scatters");
                let totals = &mut totals[row_of(label)? * cols..][..cols];
                add_weighted([row], [1.0], totals, level);
            }
            Ok(())
        })
    }

    /// Empty unless it is a reduction's. It must be settled.
    pub fn summaries(&self) -> &[Summary] {
        if let Accumulator::Summaries { summaries, .. } = self { summaries } else { &[] }
    }

    pub fn finish(mut self, shape: Option<Shape>) -> Result<Value> {
        if let (
            Accumulator::Summaries { reduction, summaries, columns: columns @ Columns { rows: 1.., .. }, .. },
            Some(shape),
        ) = (&mut self, shape)
            && summaries.is_empty()
        {
            let mut results = Array::scratch(shape.cols)?;
            columns.finish(*reduction, &mut results);
            return Ok(Dense::from_array(1, shape.cols, results).converted(shape.element)?.into());
        }
        self.settle();
        let dense = match (self, shape) {
            (Accumulator::Summaries { reduction, summaries, .. }, None) => {
                return Ok(Value::Float(summaries[0].finish(reduction)));
            }
            (Accumulator::Summaries { reduction, summaries, .. }, Some(shape)) => {
                let results =
                    Array::collect(summaries.len(), summaries.iter().map(|summary| summary.finish(reduction)))?;
                Dense::from_array(1, shape.cols, results).converted(shape.element)?
            }
            (Accumulator::Matrix { total, is_symmetric: true }, _) => product::mirrored(total)?,
            (Accumulator::Matrix { total, .. } | Accumulator::Shared(total), _) => total,
        };
        Ok(Matrix::from(dense).into())
    }
}

/// Gives the first label that is no position among the totals.
#[inline(always)]
fn tally(labels: &[f64], values: &[f64], totals: &mut [f64]) -> std::result::Result<(), f64> {
    let mut done = 0;
    for (labels, values) in labels.as_chunks().0.iter().zip(values.as_chunks::<GROUP>().0) {
        let Some(rows) = positions::all_within(labels, totals.len()) else { break };
        for (&row, value) in rows.iter().zip(values) {
            // SAFETY: the rows have just been checked.
            *unsafe { totals.get_unchecked_mut(row) } += value;
        }
        done += GROUP;
    }
    for (&label, value) in labels[done..].iter().zip(&values[done..]) {
        totals[positions::within(label, totals.len()).ok_or(label)?] += value;
    }
    Ok(())
}
