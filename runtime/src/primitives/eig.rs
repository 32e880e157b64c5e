//! `eig`: the values and vectors of any square matrix, as real and imaginary parts.

use marlin_algebra::dense::{self as algebra, Complex};
use marlin_compiler::facts::Facts;
use marlin_compiler::ops::cost::cubic;
use marlin_compiler::ops::{Kind, Operands, Primitive};
use ndarray::{Array2, ArrayView2, ArrayViewMut1, ArrayViewMut2};

use super::{Call, Entry, LIBRARY_CALL};
use crate::base::Result;
use crate::kernels::order::rank;
use crate::linalg::scaling::reciprocal_power;
use crate::linalg::working::{normalize, not_converging, own_copy, result};
use crate::value::Value;

pub static EIG: Entry = Entry::new(
    Primitive {
        name: "eig",
        result: Kind::Tuple(&[Kind::Matrix; 4]),
        shape,
        flops: |a, _| 25.0 * cubic(a),
        conduct: LIBRARY_CALL,
        ..Primitive::PLAIN
    },
    run,
);

fn shape(operands: &mut Operands) -> Result<Facts> {
    let a = operands.square(0)?;
    Ok(Facts::Tuple([Some(1), Some(1), a.cols, a.cols].map(|cols| operands.dense(a.rows, cols)).into()))
}

fn run(mut call: Call) -> Result<Value> {
    let matrix = call.only();
    let (mut dense, size) = (own_copy(&matrix, 10.0)?, matrix.rows());
    let units = balance(dense.view_mut());
    let scale = normalize(&mut dense);
    let (values, mut vectors) = decomposed(dense.view()).ok_or_else(not_converging)?;
    vectors.columns_mut().into_iter().for_each(|vector| standardize(vector, &units));
    let mut order: Vec<usize> = (0..size).collect();
    order.sort_by_key(|&position| values[position].map(|part| rank(part, false)));
    let finished = |cols: usize, element: &dyn Fn(usize, usize) -> f64| {
        result(Array2::from_shape_fn((size, cols), |(row, col)| element(row, col) + 0.0).view(), matrix.element())
    };
    let [re, im] = [0, 1].map(|part| finished(1, &|row, _| values[order[row]][part] / scale));
    let [vectors_re, vectors_im] = [0, 1].map(|part| finished(size, &|row, col| vectors[[row, order[col]]][part]));
    Ok(Value::tuple([re?, im?, vectors_re?, vectors_im?]))
}

/// A symmetric matrix gets real values and orthogonal vectors, however close its values are.
fn decomposed(matrix: ArrayView2<f64>) -> Option<(Vec<Complex>, Array2<Complex>)> {
    if matrix.is_empty() {
        return Some(Default::default());
    }
    if matrix != matrix.t() {
        return algebra::general_eigen(matrix);
    }
    let (values, vectors) = algebra::symmetric_eigen(matrix.t())?;
    Some((values.iter().map(|&value| [value, 0.0]).collect(), vectors.mapv(|entry| [entry, 0.0])))
}

/// Changes the unit of each coordinate by a power of two, until its row and its column are about equally large. That keeps
/// the values, and spares the small ones the rounding of the large entries (Parlett and Reinsch, 1969). Gives the units.
fn balance(mut matrix: ArrayViewMut2<f64>) -> Vec<f64> {
    const WIDEST: f64 = 1e140;
    let (mut units, mut has_changed) = (vec![1.0; matrix.nrows()], true);
    while std::mem::take(&mut has_changed) {
        for (position, unit) in units.iter_mut().enumerate() {
            let [row, col] = [matrix.row(position), matrix.column(position)]
                .map(|line| line.fold(0.0, |sum, entry| sum + entry.abs()));
            let factor = ((row.log2() - col.log2()) / 2.0).round().exp2();
            if col * factor + row / factor < 0.95 * (col + row) && (1.0 / WIDEST..WIDEST).contains(&(*unit * factor)) {
                let own = matrix[[position, position]];
                matrix.row_mut(position).mapv_inplace(|entry| entry / factor);
                matrix.column_mut(position).mapv_inplace(|entry| entry * factor);
                (matrix[[position, position]], *unit, has_changed) = (own, *unit * factor, true);
            }
        }
    }
    units
}

/// Back in the caller's units, with norm 1, and turned so that its largest element is real and positive.
fn standardize(mut vector: ArrayViewMut1<Complex>, units: &[f64]) {
    let magnitude = |&[re, im]: &Complex| re.abs().max(im.abs());
    let scale = reciprocal_power(vector.iter().map(magnitude).fold(0.0, f64::max));
    vector.iter_mut().zip(units).for_each(|(element, unit)| *element = element.map(|part| part * scale * unit));
    let square = |&[re, im]: &Complex| re * re + im * im;
    let largest =
        vector.iter().fold([0.0; 2], |best, element| if square(element) > square(&best) { *element } else { best });
    let divisor = square(&largest).sqrt() * vector.iter().map(square).sum::<f64>().sqrt();
    vector.mapv_inplace(|[re, im]| {
        [re * largest[0] + im * largest[1], im * largest[0] - re * largest[1]].map(|part| part / divisor)
    });
}
