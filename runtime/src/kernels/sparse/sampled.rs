//! A formula at the entries of a sparse pattern only. All element-wise work that stays sparse is this.

use std::ops::Range;
use std::sync::Arc;

use marlin_compiler::facts::Precision;
use marlin_compiler::ops::{Sampled, Source};

use crate::base::{Result, parallel};
use crate::cells::{Kernel, Mode, TILE};
use crate::matrix::{
    Csr, Dense, Matrix, Pattern, Real, Sparse, Stored, ValueRoom, ValueRun, ValueRunMut, either_width, with_real,
    with_view,
};
use crate::memory::Array;
use crate::simd::{thin, vectorized};

/// One of the formula's streams. A dimension of size 1 broadcasts.
enum Stream<'a> {
    /// Values that already lie in the pattern's order.
    Aligned(ValueRun<'a>),
    Sparse(&'a Csr),
    Dense(Dense),
    /// Entry i, j is the dot product of row i of the first with row j of the second, both row-major.
    Product(Dense, Dense),
}

/// `operands` are the operator's, with `None` for a number. `scalars` are the formula's own.
pub fn evaluate(sampled: &Sampled, outline: &Sparse, operands: &[Option<&Matrix>], scalars: &[f64]) -> Result<Sparse> {
    // Working in the pattern's stored orientation spares transposing it.
    let (outline, flipped) = outline.as_stored();
    let pattern = &outline.pattern;
    let matrix = |arg: usize| operands[arg].expect("a source is a matrix");
    let oriented = |matrix: &Matrix| if flipped { matrix.clone().transposed() } else { matrix.clone() };
    let oriented: Vec<Option<Matrix>> = operands.iter().map(|operand| operand.map(oriented)).collect();
    let stream = |source: &Source| match *source {
        Source::Matrix(arg) => match &oriented[arg] {
            Some(Matrix::Sparse(sparse)) => sparse.by_rows().map(|csr| {
                if Arc::ptr_eq(&csr.pattern, pattern) { Stream::Aligned(csr.values.all()) } else { Stream::Sparse(csr) }
            }),
            other => Ok(Stream::Dense(other.as_ref().unwrap_or(matrix(arg)).to_dense()?)),
        },
        Source::Product(left, right) => {
            let [first, second] =
                if flipped { [right, left] } else { [left, right] }.map(|arg| matrix(arg).to_dense()?.row_major());
            Ok(Stream::Product(first?, second?))
        }
    };
    let streams: Vec<Stream> = sampled.sources.iter().map(stream).collect::<Result<_>>()?;
    let (kernel, element) = (Kernel::of(&sampled.formula, Mode::default()), sampled.formula.outputs[0].element);
    kernel.expect(outline.nnz());

    let mut values = ValueRoom::scratch(pattern.has_narrow_values(element), outline.nnz())?;
    let tasks = pattern.balanced_slots(4 * streams.len());
    let pieces = values.split(tasks.iter().map(|slots| pattern.starts[slots.end] - pattern.starts[slots.start]));
    let job = Job { pattern, streams: &streams, scalars, kernel: &kernel, precision: element.precision() };
    parallel::map(tasks.into_iter().zip(pieces).collect(), |(slots, values)| job.run(slots, values))?;
    Ok(Sparse::new(Csr::with_values(pattern.clone(), values)?, element).transposed_if(flipped))
}

struct Job<'a> {
    pattern: &'a Pattern,
    streams: &'a [Stream<'a>],
    scalars: &'a [f64],
    kernel: &'a Kernel,
    precision: Precision,
}

impl Job<'_> {
    fn run(&self, slots: Range<usize>, mut values: ValueRunMut) -> Result<()> {
        let (pattern, own) = (self.pattern, self.pattern.starts[slots.start]..self.pattern.starts[slots.end]);
        let (tile, mut cols) = (own.len().clamp(1, TILE), Vec::new());
        let mut scratch = Array::<f64>::scratch((self.streams.len() + 1 + self.kernel.temporaries()) * tile)?;
        let (mut rows, mut tiles, mut slot) = (Vec::with_capacity(tile), Vec::new(), slots.start);
        let needs_rows = self.streams.iter().any(|stream| !matches!(stream, Stream::Aligned(_)));
        for first in own.clone().step_by(tile) {
            let entries = first..own.end.min(first + tile);
            rows.clear();
            while needs_rows && rows.len() < entries.len() {
                let end = pattern.starts[slot + 1];
                rows.resize(end.min(entries.end) - first, pattern.row_in(slot));
                slot += usize::from(end <= entries.end);
            }
            let cols = pattern.columns.all().within(first..first + rows.len()).widened_in(&mut cols);
            for (stream, destination) in self.streams.iter().zip(scratch.chunks_mut(tile)) {
                stream.gather(entries.clone(), &rows, cols, &mut destination[..entries.len()]);
            }
            tiles.clear();
            tiles.extend(scratch.chunks_mut(tile).map(|tile| tile.as_mut_ptr().cast::<u8>()));
            // SAFETY: the scratch space has a separate tile of f64s for each stream, the output and each temporary.
            unsafe { self.kernel.run(&tiles, self.scalars, entries.len()) };
            with_real!(self.precision, T => {
                let output: &[T] = bytemuck::cast_slice(&scratch[self.streams.len() * tile..][..tile]);
                values.put(first - own.start, &output[..entries.len()], |value| value);
            });
        }
        Ok(())
    }
}

impl Stream<'_> {
    fn gather(&self, entries: Range<usize>, rows: &[usize], cols: &[usize], destination: &mut [f64]) {
        let positions = rows.iter().copied().zip(cols.iter().copied()).zip(destination.iter_mut());
        let within = |position: usize, size: usize| if size == 1 { 0 } else { position };
        match self {
            Stream::Aligned(values) => {
                either_width!(values, values => ValueRunMut::Wide(destination).put(0, &values[entries], |value| value))
            }
            Stream::Sparse(csr) if csr.pattern.cols > 1 && csr.pattern.rows > 1 => {
                let mut first = 0;
                for run in rows.chunk_by(|a, b| a == b) {
                    let own = first..first + run.len();
                    with_view!(csr, view => look_up(view.row(run[0]), &cols[own.clone()], &mut destination[own]));
                    first += run.len();
                }
            }
            Stream::Sparse(csr) => positions.for_each(|((row, col), slot)| {
                let found = csr.pattern.find(within(row, csr.pattern.rows), within(col, csr.pattern.cols));
                *slot = found.map_or(0.0, |entry| csr.values.all().at(entry));
            }),
            Stream::Dense(dense) => with_real!(dense.precision(), T => {
                let view = dense.view::<T>();
                positions.for_each(|((row, col), slot)| *slot = view[[within(row, dense.rows()), within(col, dense.cols())]].wide());
            }),
            Stream::Product(left, right) => with_real!(left.precision(), T => {
                let (rank, left, right) = (left.cols(), left.as_slice::<T>(), right.as_slice::<T>());
                vectorized!(|level| for ((row, col), slot) in positions {
                    *slot = thin::dot(&left[row * rank..][..rank], &right[col * rank..][..rank], level).wide();
                });
            }),
        }
    }
}

/// A row's elements at some ascending columns.
#[inline]
fn look_up<I: Stored<Full = usize>, V: Stored<Full = f64>>(
    (columns, values): (&[I], &[V]),
    wanted: &[usize],
    found: &mut [f64],
) {
    found.fill(0.0);
    // Searches that do not wait for each other overlap, where a merge would go step by step.
    if columns.len() < wanted.len() {
        for (col, &value) in columns.iter().zip(values) {
            wanted.binary_search(&col.full()).into_iter().for_each(|place| found[place] = value.full());
        }
    } else {
        for (col, found) in wanted.iter().zip(found) {
            columns
                .binary_search_by_key(col, |col| col.full())
                .into_iter()
                .for_each(|entry| *found = values[entry].full());
        }
    }
}
