//! The thin `svd`, whole or only its largest values.

use marlin_algebra::Region;
use marlin_algebra::dense as algebra;
use marlin_compiler::facts::{Constant, Facts, Shape};
use marlin_compiler::fault;
use marlin_compiler::layout::Method;
use marlin_compiler::ops::cost::cubic;
use marlin_compiler::ops::{BlockForm, Derivative, Kind, Operands, Primitive};
use marlin_compiler::structure::Structure;
use marlin_compiler::units::counted;
use ndarray::{Array1, Array2, Axis, s};

use super::{Entry, LIBRARY_CALL, Tree};
use crate::base::{Context, Result};
use crate::linalg::occupied::{Occupied, spread_rows};
use crate::linalg::working::{normalize, not_converging, own_copy, result};
use crate::linalg::{gram, lanczos, largest_singular, times};
use crate::matrix::{Dense, Matrix};
use crate::value::Value;

pub static SVD: Entry = Entry::new(
    Primitive {
        name: "svd",
        operands: &[Kind::Matrix, Kind::Optional(&Kind::Int)],
        result: Kind::Tuple(&[Kind::Matrix; 3]),
        shape,
        flops: |a, _| 12.0 * cubic(a),
        on_blocks: BlockForm::Rounds(method),
        conduct: LIBRARY_CALL,
        derivative: Derivative::Rules(&[0]),
        alone: Some((1, &SINGULAR_VALUES.primitive)),
        structure: |args| match args[1].constant() {
            Some(Constant::Nothing) => &[Structure::ORTHONORMAL, Structure::NONE, Structure::ORTHONORMAL],
            _ => &[],
        },
        ..Primitive::PLAIN
    },
    |mut call| {
        let (matrix, count) = call.take();
        svd(call.context, &matrix, count).map(Value::tuple)
    },
)
.on_nodes(|nodes, call| match call.args[1].given().map(Value::size) {
    Some(count) if lanczos::pays(&call.blocks().shape(), count) => nodes.largest_singular(call.blocks(), count),
    _ => nodes.by_tree(Tree::Factors(&SVD), call.blocks(), &call.args[1..]),
});

pub static SINGULAR_VALUES: Entry = Entry::new(
    Primitive {
        name: "singular_values",
        shape: |operands| Ok(operands.dense(operands.matrix(0).shorter_side(), Some(1))),
        flops: |a, _| 4.0 * cubic(a),
        on_blocks: BlockForm::Rounds(|a, _| method(a, None)),
        conduct: LIBRARY_CALL,
        ..Primitive::PLAIN
    },
    |mut call| {
        let matrix = call.only();
        let mut dense = own_copy(&matrix, 3.0)?;
        let scale = normalize(&mut dense);
        let values = algebra::singular_values(dense.view()).ok_or_else(not_converging)? / scale;
        Ok(result(values.insert_axis(Axis(1)).view(), matrix.element())?.into())
    },
)
.on_nodes(|nodes, call| Ok(nodes.by_tree(Tree::Factors(&SVD), call.blocks(), &[Value::Nothing])?.items()[1].clone()));

fn shape(operands: &mut Operands) -> Result<Facts> {
    let a = operands.matrix(0);
    let rank = if operands.is_given(1) { operands.size(1)? } else { a.shorter_side() };
    if let Some((rank, least)) = rank.zip(a.shorter_side()).filter(|(rank, least)| rank > least) {
        return Err(fault!("a {a} matrix has {}, not {rank}", counted(least, "singular value")));
    }
    let factors = [(a.rows, rank), (rank, Some(1)), (a.cols, rank)];
    Ok(Facts::Tuple(factors.map(|(rows, cols)| operands.dense(rows, cols)).into()))
}

fn method(a: &Shape, count: Option<usize>) -> Option<Method> {
    let by_tree = (a.rows.max(a.cols) >= 2 * a.rows.min(a.cols)).then_some(Method::Tree);
    count.filter(|&count| lanczos::pays(a, count)).map(|_| Method::Iteration).or(by_tree)
}

fn svd(context: &Context, matrix: &Matrix, count: Option<usize>) -> Result<[Dense; 3]> {
    let (rows, cols) = matrix.size();
    let count = count.unwrap_or(rows.min(cols));
    if let Some(part) =
        Occupied::of(matrix)?.filter(|part| 0 < count && count <= part.matrix.rows().min(part.matrix.cols()))
    {
        let [u, values, v] = svd(context, &part.matrix, Some(count))?;
        return Ok([spread_rows(u, &part.rows, rows)?, values, spread_rows(v, &part.cols, cols)?]);
    }
    if count > 0
        && !lanczos::pays(&matrix.shape(), count)
        && let Some(found) = of_oblong(context, matrix, count)?
    {
        return Ok(found);
    }
    let (u, values, v) = if count == 0 {
        (Array2::zeros((rows, 0)), Array1::zeros(0), Array2::zeros((cols, 0)))
    } else if lanczos::pays(&matrix.shape(), count) {
        largest_singular::triples(context, matrix, count)?
    } else {
        let mut dense = own_copy(matrix, 7.0)?;
        let scale = normalize(&mut dense);
        let (u, values, v) = algebra::svd(dense.view()).ok_or_else(not_converging)?;
        (u, values / scale, v)
    };
    largest_singular::leading_triples((u, values, v), count, matrix.element())
}

/// From the small triangle of its QR factors, where products can find those.
fn of_oblong(context: &Context, matrix: &Matrix, count: usize) -> Result<Option<[Dense; 3]>> {
    let ((rows, cols), element) = (matrix.size(), matrix.element());
    if matrix.is_sparse() || !gram::suits(rows.max(cols), rows.min(cols)) {
        return Ok(None);
    }
    let dense = matrix.to_f64()?;
    let tall = if rows < cols { dense.transposed() } else { dense };
    let Some((rough, mend, r)) = gram::factors(context, tall.view())? else { return Ok(None) };
    let (u, values, v) = algebra::svd(r.view()).ok_or_else(not_converging)?;
    let mix = times(context, mend.view(), u.slice(s![.., ..count]));
    let long = gram::multiplied(context, rough.view(), mix.view(), Region::All)?.converted(element.numeric())?;
    let (values, short) =
        (result(values.slice(s![..count]).insert_axis(Axis(1)), element)?, result(v.slice(s![.., ..count]), element)?);
    Ok(Some(if rows < cols { [short, values, long] } else { [long, values, short] }))
}
