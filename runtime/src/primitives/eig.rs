//! `eig`: the values and vectors of any square matrix, as real and imaginary parts.

use std::ops::Range;

use marlin_algebra::dense::{self as algebra, Complex};
use marlin_compiler::facts::Facts;
use marlin_compiler::ops::cost::cubic;
use marlin_compiler::ops::{Kind, Operands, Primitive};
use ndarray::{Array2, ArrayView2, ArrayViewMut1, ArrayViewMut2, Axis, s};

use super::{Call, Entry, LIBRARY_CALL};
use crate::base::{Context, Result};
use crate::kernels::order::rank;
use crate::linalg::scaling::reciprocal_power;
use crate::linalg::times;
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

/// The values, and a vector in each column.
type Pairs = (Vec<Complex>, Array2<Complex>);

fn shape(operands: &mut Operands) -> Result<Facts> {
    let a = operands.square(0)?;
    Ok(Facts::Tuple([Some(1), Some(1), a.cols, a.cols].map(|cols| operands.dense(a.rows, cols)).into()))
}

fn run(mut call: Call) -> Result<Value> {
    let matrix = call.only();
    let (mut dense, size) = (own_copy(&matrix, 12.0)?, matrix.rows());
    let scale = normalize(&mut dense);
    let (values, vectors) = eigenpairs(call.context, dense.view()).ok_or_else(not_converging)?;
    let mut order: Vec<usize> = (0..size).collect();
    order.sort_by_key(|&position| values[position].map(|part| rank(part, false)));
    let finished = |cols: usize, element: &dyn Fn(usize, usize) -> f64| {
        result(Array2::from_shape_fn((size, cols), |(row, col)| element(row, col) + 0.0).view(), matrix.element())
    };
    let [re, im] = [0, 1].map(|part| finished(1, &|row, _| values[order[row]][part] / scale));
    let [vectors_re, vectors_im] = [0, 1].map(|part| finished(size, &|row, col| vectors[[row, order[col]]][part]));
    Ok(Value::tuple([re?, im?, vectors_re?, vectors_im?]))
}

fn eigenpairs(context: &Context, matrix: ArrayView2<f64>) -> Option<Pairs> {
    if matrix.is_empty() {
        return Some(Default::default());
    }
    let size = matrix.nrows();
    // A symmetric matrix gets real values and orthogonal vectors, however close its values are.
    if matrix == matrix.t() {
        let (values, vectors) = algebra::symmetric_eigen(matrix.t())?;
        let mut vectors = vectors.mapv(|entry| [entry, 0.0]);
        vectors.columns_mut().into_iter().for_each(|vector| standardize(vector, &vec![1.0; size]));
        return Some((values.iter().map(|&value| [value, 0.0]).collect(), vectors));
    }
    let (order, core) = triangular_order(matrix);
    let mut places = vec![0; size];
    order.iter().enumerate().for_each(|(place, &coordinate)| places[coordinate] = place);
    let attempt = |balanced: Range<usize>| {
        let mut working = Array2::from_shape_fn((size, size), |(row, col)| matrix[[order[row], order[col]]]);
        let units = balance(working.view_mut(), balanced);
        let (values, mut vectors) = algebra::general_eigen(working.view())?;
        vectors.columns_mut().into_iter().for_each(|vector| standardize(vector, &units));
        Some(((values, vectors.select(Axis(0), &places)), units.iter().any(|&unit| unit != 1.0)))
    };
    // Balancing can spoil the vectors of a matrix that is nearly triangular (Watkins, 2006).
    match attempt(core)? {
        (pairs, true) if !holds(context, matrix, &pairs) => attempt(0..0).map(|(pairs, _)| pairs),
        (pairs, _) => Some(pairs),
    }
}

/// Whether `A * v = value * v` but for rounding, where A's largest entry is near 1.
fn holds(context: &Context, matrix: ArrayView2<f64>, (values, vectors): &Pairs) -> bool {
    let [re, im] = [0, 1].map(|part| times(context, matrix, vectors.mapv(|element| element[part]).view()));
    let tolerance = 100.0 * matrix.nrows() as f64 * f64::EPSILON;
    vectors.indexed_iter().all(|(at, [x, y])| {
        let [a, b] = values[at.1];
        (re[at] - (a * x - b * y)).abs() + (im[at] - (a * y + b * x)).abs() <= tolerance
    })
}

/// An order of the coordinates in which the matrix is upper triangular outside the range that is given with it. The values
/// outside that range then come from the diagonal, without rounding.
fn triangular_order(matrix: ArrayView2<f64>) -> (Vec<usize>, Range<usize>) {
    let size = matrix.nrows();
    let is_link = |from: usize, to: usize| usize::from(from != to && matrix[[from, to]] != 0.0);
    let links = |own: usize| {
        [(0..size).map(|other| is_link(other, own)).sum(), (0..size).map(|other| is_link(own, other)).sum()]
    };
    // Each coordinate that is left, with how many others of them its column and its row have an entry for.
    let mut core: Vec<(usize, [usize; 2])> = (0..size).map(|own| (own, links(own))).collect();
    let (mut first, mut last) = (Vec::new(), Vec::new());
    while let Some(position) = core.iter().position(|(_, links)| links.contains(&0)) {
        let (own, [in_column, _]) = core.remove(position);
        if in_column == 0 { &mut first } else { &mut last }.push(own);
        for (other, [in_column, in_row]) in &mut core {
            (*in_column, *in_row) = (*in_column - is_link(own, *other), *in_row - is_link(*other, own));
        }
    }
    let range = first.len()..size - last.len();
    (first.into_iter().chain(core.into_iter().map(|(own, _)| own)).chain(last.into_iter().rev()).collect(), range)
}

/// Changes the unit of each coordinate of the core by a power of two, until its row and its column are about equally large. That keeps
/// the values, and spares the small ones the rounding of the large entries (Parlett and Reinsch, 1969). Gives the units.
fn balance(mut matrix: ArrayViewMut2<f64>, core: Range<usize>) -> Vec<f64> {
    const WIDEST: f64 = 1e140;
    let (mut units, mut has_changed) = (vec![1.0; matrix.nrows()], true);
    while std::mem::take(&mut has_changed) {
        for (position, unit) in units.iter_mut().enumerate().take(core.end).skip(core.start) {
            let [row, col] = [matrix.row(position), matrix.column(position)]
                .map(|line| line.slice(s![core.clone()]).fold(0.0, |sum, entry| sum + entry.abs()));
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
