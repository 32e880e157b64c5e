//! Gets a loop's operands into its numbering, and its vectors back out.

use std::sync::Arc;

use marlin_compiler::edges::{Body, Term, TermId};
use marlin_compiler::facts::{MatrixFacts, Precision, Shape};
use marlin_compiler::fault;
use smallvec::SmallVec;

use super::spec::Access;
use crate::base::Result;
use crate::graph::order::Order;
use crate::matrix::{Dense, Matrix};
use crate::value::Value;
use crate::value::renumbered::Renumbered;

/// The updated vectors, as columns in the loop's numbering.
pub struct Vectors {
    pub columns: SmallVec<[Dense; 2]>,
    were_rows: SmallVec<[bool; 2]>,
}

/// Also leaves each operand as the body reads it.
pub fn arrange(
    operands: &mut [Value],
    vectors: usize,
    by_vertex: &[bool],
    order: Option<&Arc<Order>>,
) -> Result<Vectors> {
    let place = |value: &mut Value, by_vertex: bool| match order.filter(|_| by_vertex) {
        Some(order) => value.put_in(order),
        None => value.make_plain(),
    };
    let mut updated = Vectors { columns: SmallVec::new(), were_rows: SmallVec::new() };
    for (operand, (value, &by_vertex)) in operands.iter_mut().zip(by_vertex).enumerate() {
        place(value, by_vertex)?;
        if operand < vectors {
            let is_row = value.dense().cols() != 1;
            let mut column =
                Value::from(if is_row { value.matrix().clone().transposed() } else { value.matrix().clone() });
            // A vector that is also read elsewhere than at an edge's ends is updated apart from the one that is read.
            place(&mut column, !by_vertex)?;
            updated.columns.push(column.dense().clone());
            updated.were_rows.push(is_row);
        }
    }
    Ok(updated)
}

impl Vectors {
    pub fn hand_back(self, operands: &mut [Value], order: Option<&Arc<Order>>) -> Result<()> {
        for ((dense, was_row), operand) in self.columns.into_iter().zip(self.were_rows).zip(operands) {
            *operand = match order {
                Some(order) => Value::Renumbered(Renumbered { order: order.clone(), dense }),
                None => Matrix::from(dense).into(),
            };
            if was_row {
                operand.make_plain()?;
                *operand = operand.take_matrix().transposed().into();
            }
        }
        Ok(())
    }
}

pub fn check_vertex_vector(shape: Shape, vertices: usize) -> Result<()> {
    if shape.size() != [vertices, 1] && shape.size() != [1, vertices] {
        let help = "make it like `zeros(G.vertex_count, 1)`";
        return Err(fault!(
            "a vector that `push` updates needs an element for each of the {vertices} vertices, but this is {}",
            MatrixFacts::from(shape)
        )
        .help(help));
    }
    Ok(())
}

/// Makes it dense, and numbers in place of truth values.
pub fn as_vertex_vector(vector: &mut Value, vertices: usize) -> Result<()> {
    let Some(shape) = vector.shape() else { return Ok(()) };
    check_vertex_vector(shape, vertices)?;
    if shape.sparse || shape.element != shape.element.numeric() {
        vector.make_plain()?;
        *vector = Matrix::from(vector.take_matrix().into_dense()?.relabelled(shape.element.numeric())).into();
    }
    Ok(())
}

/// Whether it is dense with a row for each vertex, and the body takes only the rows of an edge's ends.
pub fn is_read_by_vertex(body: &Body, operand: usize, value: &Value, vertices: usize) -> bool {
    let Some(shape) = value.shape().filter(|shape| !shape.sparse && shape.rows == vertices && shape.cols > 0) else {
        return false;
    };
    body.terms.iter().enumerate().all(|(id, (term, ..))| match term {
        Term::Element(read, indices) if *read == operand => {
            body.row_of(id).is_some() && (indices.len() == 2 || shape.cols == 1)
        }
        _ => true,
    })
}

/// Whether a term takes the element at an edge's end from a vector that [`is_read_by_vertex`].
pub fn cannot_fail(body: &Body, term: TermId, by_vertex: impl Fn(usize) -> bool) -> bool {
    matches!(&body.terms[term].0, Term::Element(operand, indices) if indices.len() == 1 && by_vertex(*operand))
}

pub fn access(value: &Value, by_vertex: bool) -> Access {
    match value {
        Value::Matrix(Matrix::Dense(dense)) if by_vertex => {
            Access::Rows { is_single: dense.precision() == Precision::F32, is_packed: dense.strides()[0] == 1 }
        }
        Value::Matrix(_) => Access::Anywhere,
        _ => Access::Scalar,
    }
}
