//! The elements at given places of the ascending order, from which `quantile` and `col_quantile` are made.

use marlin_compiler::facts::{Facts, MatrixFacts, Shape};
use marlin_compiler::fault;
use marlin_compiler::ops::{BlockForm, Derivative, Kind, Numbers, Primitive, Strips};

use super::Entry;
use crate::base::Result;
use crate::kernels::order::rank;
use crate::kernels::ranks::at_places;
use crate::matrix::{Matrix, Real, with_real};
use crate::value::Value;

/// `(A, q, nans)`, where that many elements are nan, and are passed over.
pub static QUANTILE: Entry = Entry::new(
    Primitive {
        name: "quantile",
        operands: &[Kind::Matrix, Kind::Float, Kind::Float],
        result: Kind::Float,
        flops: |a, _| a.stored(),
        derivative: Derivative::Rules(&[0, 1]),
        numbers: Numbers::Derived,
        on_blocks: BlockForm::IN_PASSES,
        ..Primitive::PLAIN
    },
    |mut call| {
        let (matrix, share, nans): (Matrix, f64, f64) = call.take();
        quantile(matrix.shape(), share, nans, |places| ranked(&matrix, places))
    },
)
.on_nodes(|nodes, call| {
    let [share, nans] = [1, 2].map(|position| call.args[position].float());
    quantile(call.blocks().shape(), share, nans, |places| nodes.ranked(call.blocks(), places))
});

/// `ranked` gives the elements at two places of the ascending order.
fn quantile(shape: Shape, share: f64, nans: f64, ranked: impl FnOnce([f64; 2]) -> Result<[f64; 2]>) -> Result<Value> {
    if !(0.0..=1.0).contains(&share) {
        return Err(fault!("`quantile` needs a `q` from 0 to 1, but it is {share}"));
    }
    if shape.cells() == 0.0 {
        return Err(fault!("the `quantile` of nothing is not defined: the matrix is {}×{}", shape.rows, shape.cols));
    }
    let place = share * (shape.cells() - nans - 1.0).max(0.0);
    let ([low, high], weight) = (ranked([place.floor(), place.ceil()])?, place.fract());
    Ok(Value::Float(match high - low {
        _ if low == high => low,
        gap if gap.is_finite() => low + weight * gap,
        _ => (1.0 - weight) * low + weight * high,
    }))
}

fn ranked(matrix: &Matrix, places: [f64; 2]) -> Result<[f64; 2]> {
    let sparse = match matrix {
        Matrix::Sparse(sparse) => sparse,
        Matrix::Dense(dense) => {
            let dense = if dense.is_row_major() { dense.clone() } else { dense.clone().transposed().row_major()? };
            return with_real!(dense.precision(), T => at_places::<T>(dense.as_slice(), places.map(|place| place as usize)));
        }
    };
    let numbers = &sparse.as_stored().0.values.all().widened()?;
    let negatives = numbers.iter().filter(|&&number| number < 0.0).count() as f64;
    let zeros = (matrix.rows() as u128 * matrix.cols() as u128 - numbers.len() as u128) as f64;
    let stored = |place: f64| at_places(numbers, [(place as usize).min(numbers.len() - 1); 2]).map(|found| found[0]);
    let [low, high] = places.map(|place| match place {
        _ if place < negatives => stored(place),
        _ if place < negatives + zeros || numbers.is_empty() => Ok(0.0),
        _ => stored(place - zeros),
    });
    Ok([low?, high?])
}

/// `(A, places)`: in each row, the positions of the elements at the whole places next to its own.
pub static ROW_RANKED: Entry = Entry::by_strips(
    Primitive {
        name: "row_ranked",
        operands: &[Kind::Matrix; 2],
        shape: |operands| Ok(Facts::from(MatrixFacts::doubles(operands.matrix(0).rows, Some(2)))),
        strips: Some(Strips { streamed: 2, positions: Some(1), flops: |a, _| 30.0 * a.cells(), ..Strips::ROW_BY_ROW }),
        derivative: Derivative::Flat,
        numbers: Numbers::Positions,
        ..Primitive::PLAIN
    },
    |strip| {
        with_real!(strip.precision(), T => {
            let (rows, places) = (strip.operand::<T>(0), strip.operand::<f64>(1));
            for ((row, place), positions) in rows.outer_iter().zip(places).zip(strip.result_elements().as_chunks_mut().0) {
                *positions = positions_around(row.to_slice().unwrap_or_default(), *place)?;
            }
        });
        Ok(())
    },
);

fn positions_around<T: Real>(row: &[T], place: f64) -> Result<[f64; 2]> {
    let last = row.len().checked_sub(1).ok_or_else(|| fault!("the quantile of nothing is not defined"))?;
    let found = at_places(row, [place.floor(), place.ceil()].map(|place| (place as usize).min(last)))?;
    let position = |wanted: f64| row.iter().position(|number| rank(number.wide(), false) == rank(wanted, false));
    Ok(found.map(|wanted| position(wanted).unwrap_or(0) as f64))
}
