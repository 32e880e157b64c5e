//! Scalars as text.

use serde::{Deserialize, Serialize};

use crate::base::diagnostic::Fault;
use crate::base::facts::Constant;
use crate::fault;
pub use marlin_grammar::ast::Decimals;

/// A part of a string that is put together while running. Each `Value` takes the next operand.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Piece {
    Text(String),
    Value(Option<Decimals>),
}

/// The shortest text that reads back as the same Float.
pub fn float_text(value: f64) -> String {
    if value.is_nan() { "nan".into() } else { format!("{value:?}") }
}

pub fn rounded_text(value: f64, decimals: Decimals) -> String {
    match decimals {
        _ if !value.is_finite() => float_text(value),
        Decimals { count, exponent: true } => format!("{value:.count$e}"),
        Decimals { count, exponent: false } => format!("{value:.count$}"),
    }
}

pub fn constant_text(constant: &Constant, decimals: Option<Decimals>) -> String {
    match (constant, constant.float().zip(decimals)) {
        (_, Some((value, decimals))) => rounded_text(value, decimals),
        (Constant::Nothing, _) => String::new(),
        (Constant::Bool(value), _) => value.to_string(),
        (Constant::Int(value), _) => value.to_string(),
        (Constant::Float(value), _) => float_text(*value),
        (Constant::String(text), _) => text.to_string(),
    }
}

/// Adds the pieces to a text; `show` adds the operand at a position.
pub fn assemble(text: &mut String, pieces: &[Piece], mut show: impl FnMut(&mut String, usize, Option<Decimals>)) {
    let mut operands = 0..;
    for piece in pieces {
        match piece {
            Piece::Text(fixed) => text.push_str(fixed),
            Piece::Value(decimals) => show(text, operands.next().unwrap_or_default(), *decimals),
        }
    }
}

/// The fault of an [`super::Op::ExpectSize`] that does not hold.
pub fn size_fault(complaint: &str, actual: i64, expected: i64) -> Fault {
    fault!("{}, but it has {actual}", complaint.replace("{}", &expected.to_string()))
}
