//! From lists of entries to a sparse matrix, and back.

use marlin_compiler::facts::{Element, Facts, MatrixFacts};
use marlin_compiler::fault;
use marlin_compiler::ops::{Derivative, Kind, Numbers, Operands, Primitive, agree};

use super::{Call, Entry};
use crate::base::Result;
use crate::kernels::{positions, sparse};
use crate::matrix::{Csr, Matrix, Sparse};
use crate::memory::Array;
use crate::value::Value;

pub static FROM_ENTRIES: Entry = Entry::new(
    Primitive {
        name: "from_entries",
        operands: &[Kind::Matrix, Kind::Matrix, Kind::Matrix, Kind::Int, Kind::Int],
        shape: shape_from_entries,
        derivative: Derivative::Rules(&[2]),
        ..Primitive::PLAIN
    },
    from_entries,
);

fn shape_from_entries(operands: &mut Operands) -> Result<Facts> {
    let [i, j, v] = [operands.length(0)?, operands.length(1)?, operands.length(2)?];
    let length = agree(i, j).and_then(|both| agree(both, v)).ok_or_else(|| {
        let [i, j, v] = [0, 1, 2].map(|position| operands.matrix(position));
        fault!("the rows, columns and values must be equally many, but are {i}, {j} and {v}")
    })?;
    let element = operands.matrix(2).element.map(Element::numeric);
    Ok(MatrixFacts::dense(operands.size(3)?, operands.size(4)?, element).with_entries(length).into())
}

fn from_entries(mut call: Call) -> Result<Value> {
    let (i, j, v, rows, cols): (Matrix, Matrix, Matrix, usize, usize) = call.take();
    let (i, j, numbers) = (positions::listed(&i, rows, "row")?, positions::listed(&j, cols, "column")?, v.to_f64()?);
    let numbers = numbers.as_slice();
    let csr = Csr::from_entries(rows, cols, i.len(), |entry| (i[entry], j[entry], numbers[entry]))?;
    Ok(Sparse::rounded(csr, v.element().numeric())?.into())
}

pub static ENTRIES: Entry = Entry::new(
    Primitive {
        name: "entries",
        result: Kind::Tuple(&[Kind::Matrix; 3]),
        shape: |operands| {
            let positions = || MatrixFacts::doubles(None, Some(1)).into();
            Ok(Facts::Tuple(vec![positions(), positions(), operands.dense(None, Some(1))]))
        },
        numbers: Numbers::Positions,
        ..Primitive::PLAIN
    },
    |mut call| Ok(Value::tuple(sparse::entries(&call.only().to_sparse()?)?)),
);

/// A sparse matrix with other values in place of its non-zeros, row by row.
pub static WITH_NONZEROS: Entry = Entry::new(
    Primitive {
        name: "with_nonzeros",
        operands: &[Kind::Matrix; 2],
        shape: |operands| Ok(MatrixFacts { element: operands.matrix(1).element, ..operands.matrix(0) }.into()),
        derivative: Derivative::Refused(&[0, 1]),
        ..Primitive::PLAIN
    },
    |mut call| {
        let (outline, values): (Matrix, Matrix) = call.take();
        let pattern = outline.to_sparse()?.by_rows()?.pattern.clone();
        let csr = Csr::with_values(pattern, Array::copy_of(values.to_f64()?.as_slice::<f64>())?)?;
        Ok(Sparse::rounded(csr, values.element())?.into())
    },
);
