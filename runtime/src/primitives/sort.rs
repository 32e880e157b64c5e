//! `sort`, `argsort` and `unique`.

use marlin_compiler::facts::{Element, Facts, MatrixFacts};
use marlin_compiler::ops::{BlockForm, Derivative, Kind, Numbers, Operands, Primitive};

use super::{Entry, Sorting, in_f64};
use crate::base::{Result, parallel};
use crate::kernels::order::{rank, sorted_positions, unique};
use crate::matrix::{Dense, Matrix};

const OF_A_VECTOR: Primitive = Primitive {
    operands: &[Kind::Matrix, Kind::Bool],
    flops: |_, made| made,
    on_blocks: BlockForm::BY_EXCHANGE,
    ..Primitive::PLAIN
};

fn along_vector(operands: &Operands, element: Option<Element>) -> Result<Facts> {
    let vector = operands.length(0).map(|_| operands.matrix(0))?;
    Ok(MatrixFacts::dense(vector.rows, vector.cols, element).into())
}

pub static SORT: Entry = Entry::new(
    Primitive {
        name: "sort",
        shape: |operands| along_vector(operands, operands.element()),
        derivative: Derivative::Rules(&[0]),
        numbers: Numbers::Moved,
        ..OF_A_VECTOR
    },
    |mut call| {
        let (vector, descending): (Matrix, bool) = call.take();
        in_f64(vector, |numbers, _| {
            parallel::sort_by_key(numbers, |&number| rank(number, descending));
            Ok(())
        })
    },
)
.on_nodes(|nodes, call| nodes.sorted(Sorting::Values, call.blocks(), call.args[1].holds()));

pub static ARGSORT: Entry = Entry::new(
    Primitive {
        name: "argsort",
        shape: |operands| along_vector(operands, Some(Element::F64)),
        derivative: Derivative::Flat,
        numbers: Numbers::Positions,
        ..OF_A_VECTOR
    },
    |mut call| {
        let (vector, descending): (Matrix, bool) = call.take();
        let numbers = vector.to_f64()?;
        let pairs = numbers.as_slice().iter().enumerate().map(|(position, &number)| (number, position as u64));
        let positions = sorted_positions(pairs, descending)?;
        Ok(Dense::from_array(vector.rows(), vector.cols(), positions).into())
    },
)
.on_nodes(|nodes, call| nodes.sorted(Sorting::Positions, call.blocks(), call.args[1].holds()));

pub static UNIQUE: Entry = Entry::new(
    Primitive {
        name: "unique",
        shape: |operands| Ok(operands.dense(None, Some(1))),
        numbers: Numbers::Derived,
        on_blocks: BlockForm::BY_EXCHANGE,
        ..Primitive::PLAIN
    },
    |mut call| {
        let matrix = call.only();
        Ok(unique(&matrix)?.converted(matrix.element().numeric())?.into())
    },
)
.on_nodes(|nodes, call| nodes.sorted(Sorting::Distinct, call.blocks(), false));
