//! The types of values that exist while a program runs.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Type {
    Nothing,
    Bool,
    Int,
    Float,
    String,
    Matrix,
    Graph,
    /// A factored matrix, ready for `solve`. Scripts never hold one.
    Factors,
    List(Arc<Type>),
    Tuple(Arc<[Type]>),
}

impl Type {
    /// Whether a value fits one machine word.
    pub fn is_scalar(&self) -> bool {
        matches!(self, Type::Bool | Type::Int | Type::Float)
    }

    pub fn is_whole(&self) -> bool {
        matches!(self, Type::Bool | Type::Int)
    }

    /// How many types it names, itself included.
    pub fn parts(&self) -> usize {
        match self {
            Type::List(item) => 1 + item.parts(),
            Type::Tuple(items) => 1 + items.iter().map(Type::parts).sum::<usize>(),
            _ => 1,
        }
    }

    /// The narrowest type that both widen to.
    pub fn common(&self, other: &Type) -> Option<Type> {
        match (self, other) {
            _ if self == other => Some(self.clone()),
            _ if self.is_whole() && other.is_whole() => Some(Type::Int),
            _ if self.is_scalar() && other.is_scalar() => Some(Type::Float),
            (Type::List(a), Type::List(b)) => Some(Type::List(a.common(b)?.into())),
            (Type::Tuple(a), Type::Tuple(b)) if a.len() == b.len() => {
                a.iter().zip(b.iter()).map(|(a, b)| a.common(b)).collect::<Option<_>>().map(Type::Tuple)
            }
            _ => None,
        }
    }

    pub fn widens_to(&self, other: &Type) -> bool {
        self.common(other).as_ref() == Some(other)
    }

    /// The name with its article: "an Int".
    pub fn described(&self) -> String {
        match self {
            Type::Nothing => "nothing".into(),
            Type::Int => "an Int".into(),
            Type::Tuple(_) => format!("a tuple {self}"),
            _ => format!("a {self}"),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Type::List(item) => write!(out, "List of {item}"),
            Type::Tuple(items) => write!(out, "({})", items.iter().map(Type::to_string).collect::<Vec<_>>().join(", ")),
            _ => write!(out, "{self:?}"),
        }
    }
}
