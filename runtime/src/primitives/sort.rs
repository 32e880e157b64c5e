//! Sorting a vector or each row, `unique`, and `search_sorted`.

use marlin_compiler::facts::{Element, Facts, MatrixFacts};
use marlin_compiler::ops::{BlockForm, Derivative, Kind, Numbers, Operands, Primitive, Strips};

use super::row_picks::ROW_TOP;
use super::{Entry, Sorting};
use crate::base::Result;
use crate::kernels::order::{self, sorted, sorted_positions, unique};
use crate::matrix::{Dense, Matrix, with_real};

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
        let numbers = vector.to_dense()?.converted(vector.element().numeric())?.row_major()?;
        with_real!(numbers.precision(), T => {
            Ok(Dense::from_array(vector.rows(), vector.cols(), sorted::<T>(numbers.as_slice(), descending)?).into())
        })
    },
)
.on_nodes(|nodes, call| nodes.sorted(Sorting::Values, call.blocks(), call.args[1].holds()));

pub static ARGSORT: Entry = Entry::new(
    Primitive {
        name: "argsort",
        leading: Some(&ROW_TOP.primitive),
        shape: |operands| along_vector(operands, Some(Element::F64)),
        derivative: Derivative::Flat,
        numbers: Numbers::Positions,
        ..OF_A_VECTOR
    },
    |mut call| {
        let (vector, descending): (Matrix, bool) = call.take();
        let numbers = vector.to_dense()?.row_major()?;
        let positions = with_real!(numbers.precision(), T => sorted_positions::<T>(numbers.as_slice(), descending))?;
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

const OF_EACH_ROW: Primitive = Primitive {
    operands: &[Kind::Matrix, Kind::Bool],
    strips: Some(Strips { flops: |a, _| 100.0 * a.cells(), ..Strips::ROW_BY_ROW }),
    derivative: Derivative::Flat,
    numbers: Numbers::Positions,
    ..Primitive::PLAIN
};

fn like_first(operands: &Operands, element: Option<Element>) -> Result<Facts> {
    let a = operands.matrix(0);
    Ok(MatrixFacts::dense(a.rows, a.cols, element).into())
}

/// `(A, descending)`
pub static ROW_SORT: Entry = Entry::by_strips(
    Primitive {
        name: "row_sort",
        shape: |operands| {
            let (element, _) = (operands.element(), operands.int(1));
            like_first(operands, element)
        },
        derivative: Derivative::Rules(&[0]),
        numbers: Numbers::Moved,
        ..OF_EACH_ROW
    },
    |strip| with_real!(strip.precision(), T => order::sort_rows::<T>(strip.operand(0), strip.settings[0] != 0, strip.result_elements())),
);

/// `(A, descending)`
pub static ROW_ARGSORT: Entry = Entry::by_strips(
    Primitive {
        name: "row_argsort",
        shape: |operands| {
            operands.int(1);
            like_first(operands, Some(Element::F64))
        },
        ..OF_EACH_ROW
    },
    |strip| {
        let descending = strip.settings[0] != 0;
        with_real!(strip.precision(), T => order::sort_positions_in_rows::<T>(strip.operand(0), descending, strip.result_elements()))
    },
);

/// `(x, sorted)`, the second as a row.
pub static SEARCH_SORTED: Entry = Entry::by_strips(
    Primitive {
        name: "search_sorted",
        operands: &[Kind::Matrix; 2],
        shape: |operands| like_first(operands, Some(Element::F64)),
        strips: Some(Strips { positions: Some(1), flops: |a, _| 100.0 * a.cells(), ..Strips::ROW_BY_ROW }),
        ..OF_EACH_ROW
    },
    |strip| {
        with_real!(strip.precision(), T => {
            let (numbers, ascending, counts) = (strip.operand::<T>(0), strip.row(1), strip.result_elements());
            let numbers = numbers.as_standard_layout();
            order::count_smaller(ascending, numbers.as_slice().unwrap_or_default(), counts);
        });
        Ok(())
    },
);
