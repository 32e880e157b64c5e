//! A script's params, and the values that a caller gives them.

use marlin_grammar::ast::Statement;

use crate::base::diagnostic::{Diagnostic, Fault};
use crate::base::facts::{Constant, Facts};
use crate::base::sources::Sources;
use crate::base::types::Type;
use crate::fault;

#[derive(Clone, Debug)]
pub enum ParamValue {
    /// As typed on a command line: read according to the param's type, and for a Matrix a path.
    Text(String),
    Constant(Constant),
    /// The run's input with this number.
    Input(usize, Facts),
}

/// A param as the script declares it.
#[derive(Clone, Debug)]
pub struct Param {
    pub name: String,
    pub type_name: Option<String>,
    /// The source text of its default.
    pub default: Option<String>,
    pub doc: String,
}

pub fn declared(sources: &Sources) -> Result<Vec<Param>, Vec<Diagnostic>> {
    let statements = marlin_grammar::parse(&sources.get(sources.script()).text, sources.script())
        .map_err(|errors| errors.into_iter().map(Diagnostic::from).collect::<Vec<_>>())?;
    let describe = |statement| match statement {
        Statement::Param { parameter, doc } => Some(Param {
            name: parameter.name.text.to_string(),
            type_name: parameter.annotation.map(|annotation| annotation.type_name.text.to_string()),
            default: parameter.default.map(|default| sources.text(default.span).into()),
            doc,
        }),
        _ => None,
    };
    Ok(statements.into_iter().filter_map(describe).collect())
}

/// Reads a command line's text as a value of a scalar type or a String.
pub(crate) fn parse(name: &str, text: &str, ty: &Type) -> Result<Constant, Fault> {
    let digits = text.trim().replace('_', "");
    let whole = |number: f64| (number.fract() == 0.0 && number.abs() < 9e15).then_some(number as i64);
    let parsed = match ty {
        Type::Bool => digits.to_lowercase().parse().ok().map(Constant::Bool),
        Type::Int => digits.parse().ok().or_else(|| digits.parse().ok().and_then(whole)).map(Constant::Int),
        Type::Float => digits.parse().ok().map(Constant::Float),
        _ => Some(Constant::String(text.into())),
    };
    parsed.ok_or_else(|| {
        fault!("the param `{name}` is {}, but it was given `{text}`", ty.described())
            .help_if(*ty == Type::Bool, "write `true` or `false`")
            .help_if(*ty == Type::Int && digits.parse::<f64>().is_ok(), "a default such as `1.0` makes it a Float")
    })
}
