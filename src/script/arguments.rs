//! What the compiler is told of the arguments of a call from outside.

use marlin_compiler::diagnostic::Fault;
use marlin_compiler::facts::{Constant, Facts, MatrixFacts};
use marlin_compiler::fault;
use marlin_compiler::ops::addressable;
use marlin_compiler::types::Type;
use marlin_runtime::value::Value as Running;

/// What the compiler assumes of a sparse argument. Plans go by the real share of non-zeros.
const ASSUMED_DENSITY: f64 = 0.01;

/// Widens the items of each List to one type. A List without items takes that of its neighbours, or else holds Floats.
pub fn settled_type(value: &mut Running) -> Result<Type, Fault> {
    let ty = closed(&open_type(value)?);
    *value = std::mem::take(value).widened(&ty);
    Ok(ty)
}

/// What a variant may rely on. Sizes and numbers are left to the plans, so that they can change from call to call.
pub fn facts_of(value: &Running) -> Facts {
    match value {
        &Running::Bool(truth) => Facts::Constant(Constant::Bool(truth)),
        Running::Matrix(matrix) => MatrixFacts::dense(None, None, Some(matrix.element()))
            .stored_as(Some(matrix.is_sparse()), ASSUMED_DENSITY)
            .into(),
        Running::Tuple(items) => {
            let field = |item: &Running| if let Running::Bool(_) = item { Facts::Unknown } else { facts_of(item) };
            Facts::Tuple(items.iter().map(field).collect())
        }
        _ => Facts::Unknown,
    }
}

/// The items of an empty List have the type nothing.
fn open_type(value: &Running) -> Result<Type, Fault> {
    Ok(match value {
        Running::Bool(_) => Type::Bool,
        Running::Int(_) => Type::Int,
        Running::Float(_) => Type::Float,
        Running::String(_) => Type::String,
        Running::Matrix(matrix) => addressable(matrix.rows().max(matrix.cols())).map(|()| Type::Matrix)?,
        Running::Tuple(items) if items.is_empty() && items.fields.is_some() => {
            return Err(fault!("a record needs a field"));
        }
        Running::Tuple(items) if items.len() > 1 || items.fields.is_some() => {
            Type::Tuple(items.iter().map(open_type).collect::<Result<_, _>>()?, items.fields.clone())
        }
        Running::List(items) => Type::List(
            items
                .iter()
                .try_fold(Type::Nothing, |all, item| {
                    let own = open_type(item)?;
                    merged(&all, &own).ok_or_else(|| {
                        fault!(
                            "a List's items must be of one type, but it holds {} and {}",
                            closed(&all).described(),
                            closed(&own).described()
                        )
                        .help("a tuple may mix types")
                    })
                })?
                .into(),
        ),
        _ => return Err(fault!("a tuple needs two items or more")),
    })
}

fn merged(a: &Type, b: &Type) -> Option<Type> {
    match (a, b) {
        (Type::Nothing, known) | (known, Type::Nothing) => Some(known.clone()),
        (Type::List(a), Type::List(b)) => Some(Type::List(merged(a, b)?.into())),
        (Type::Tuple(a, fields), Type::Tuple(b, others)) if a.len() == b.len() && fields == others => a
            .iter()
            .zip(&**b)
            .map(|(a, b)| merged(a, b))
            .collect::<Option<_>>()
            .map(|items| Type::Tuple(items, fields.clone())),
        _ => a.common(b),
    }
}

fn closed(ty: &Type) -> Type {
    match ty {
        Type::Nothing => Type::Float,
        Type::List(item) => Type::List(closed(item).into()),
        Type::Tuple(items, fields) => Type::Tuple(items.iter().map(closed).collect(), fields.clone()),
        _ => ty.clone(),
    }
}
