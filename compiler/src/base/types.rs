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
    Tuple(Arc<[Type]>, Fields),
}

/// The names that make a tuple a record.
pub type Fields = Option<Arc<[Arc<str>]>>;

/// What stands before an item where a tuple or a record is shown: nothing, or `name = `.
pub fn label(fields: &Fields, position: usize) -> String {
    fields.as_ref().map(|names| format!("{} = ", names[position])).unwrap_or_default()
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
            Type::Tuple(items, _) => 1 + items.iter().map(Type::parts).sum::<usize>(),
            _ => 1,
        }
    }

    pub fn has_record(&self) -> bool {
        match self {
            Type::List(item) => item.has_record(),
            Type::Tuple(items, fields) => fields.is_some() || items.iter().any(Type::has_record),
            _ => false,
        }
    }

    /// The narrowest type that both widen to.
    pub fn common(&self, other: &Type) -> Option<Type> {
        match (self, other) {
            _ if self == other => Some(self.clone()),
            _ if self.is_whole() && other.is_whole() => Some(Type::Int),
            _ if self.is_scalar() && other.is_scalar() => Some(Type::Float),
            (Type::List(a), Type::List(b)) => Some(Type::List(a.common(b)?.into())),
            (Type::Tuple(a, fields), Type::Tuple(b, others)) if a.len() == b.len() && fields == others => a
                .iter()
                .zip(b.iter())
                .map(|(a, b)| a.common(b))
                .collect::<Option<_>>()
                .map(|items| Type::Tuple(items, fields.clone())),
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
            Type::Tuple(_, None) => format!("a tuple {self}"),
            Type::Tuple(..) => format!("a record {self}"),
            _ => format!("a {self}"),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Type::List(item) => write!(out, "List of {item}"),
            Type::Tuple(items, fields) => {
                let shown =
                    items.iter().enumerate().map(|(position, item)| format!("{}{item}", label(fields, position)));
                write!(out, "({})", shown.collect::<Vec<_>>().join(", "))
            }
            _ => write!(out, "{self:?}"),
        }
    }
}
