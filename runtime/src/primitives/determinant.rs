//! `det` and `logdet`.

use marlin_compiler::facts::Facts;
use marlin_compiler::layout::Method;
use marlin_compiler::ops::cost::cubic;
use marlin_compiler::ops::{BlockForm, Conduct, Derivative, Kind, Primitive};

use super::{Call, Entry};
use crate::base::Result;
use crate::linalg::{Determinant, determinant};
use crate::value::Value;

const DETERMINANT: Primitive = Primitive {
    result: Kind::Float,
    shape: |operands| operands.square(0).map(|_| Facts::Unknown),
    flops: |a, _| cubic(a) * 2.0 / 3.0,
    on_blocks: BlockForm::Rounds(|a, _| (!a.sparse).then_some(Method::Panels)),
    derivative: Derivative::Rules(&[0]),
    conduct: &[Conduct::Unstoppable],
    ..Primitive::PLAIN
};

pub static DET: Entry =
    Entry::new(Primitive { name: "det", ..DETERMINANT }, |call| Ok(Value::Float(of_operand(call)?.value())))
        .on_nodes(|nodes, call| Ok(Value::Float(nodes.determinant(call.blocks())?.value())));

pub static LOGDET: Entry =
    Entry::new(Primitive { name: "logdet", ..DETERMINANT }, |call| Ok(Value::Float(of_operand(call)?.log_magnitude())))
        .on_nodes(|nodes, call| Ok(Value::Float(nodes.determinant(call.blocks())?.log_magnitude())));

/// A plan may give the factors in place of their matrix.
fn of_operand(mut call: Call) -> Result<Determinant> {
    match &call.args[0] {
        Value::Factors(factors) => factors.here().determinant(call.context),
        _ => determinant(call.context, &call.only()),
    }
}
