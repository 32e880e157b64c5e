//! `sort`, `argsort` and `unique`.

use marlin_compiler::facts::{Element, Facts, MatrixFacts};
use marlin_compiler::ops::{Derivative, Kind, Numbers, Operands, Primitive};

use super::{Entry, in_f64};
use crate::base::{Result, parallel};
use crate::kernels::order::{rank, unique};
use crate::matrix::{Dense, Matrix};
use crate::memory::Array;

const OF_A_VECTOR: Primitive =
    Primitive { operands: &[Kind::Matrix, Kind::Bool], flops: |_, made| made, ..Primitive::PLAIN };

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
);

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
        let ranked = numbers.as_slice().iter().zip(0..).map(|(&number, position)| [rank(number, descending), position]);
        let mut ranked = Array::collect(numbers.cells(), ranked)?;
        parallel::sort_by_key(&mut ranked, |&[rank, position]| u128::from(rank) << 64 | u128::from(position));
        let positions = Array::collect(ranked.len(), ranked.iter().map(|pair| pair[1] as f64))?;
        Ok(Dense::from_array(vector.rows(), vector.cols(), positions).into())
    },
);

pub static UNIQUE: Entry = Entry::new(
    Primitive {
        name: "unique",
        shape: |operands| Ok(operands.dense(None, Some(1))),
        numbers: Numbers::Derived,
        ..Primitive::PLAIN
    },
    |mut call| {
        let matrix = call.only();
        Ok(unique(&matrix)?.converted(matrix.element().numeric())?.into())
    },
);
