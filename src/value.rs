//! The values that pass between Rust and a script.

use marlin_compiler::diagnostic::Fault;
use marlin_compiler::facts::{Constant, Element};
use marlin_compiler::fault;
use marlin_runtime::matrix::{Csr, Dense, Matrix, Real, Sparse};
use marlin_runtime::value::{Tuple, Value as Running};
use ndarray::{Array1, Array2, Axis};

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Bool(bool),
    Int(i64),
    Float(f64),
    String(String),
    Matrix(Array2<f64>),
    MatrixF32(Array2<f32>),
    Mask(Array2<bool>),
    Sparse(SparseMatrix),
    /// A List, or among a script's outputs also a tuple. A param cannot be one.
    List(Vec<Value>),
    /// As an argument or a result of a [`crate::Model`].
    Tuple(Vec<Value>),
    /// Its fields in order. A param cannot be one.
    Record(Vec<(String, Value)>),
}

/// As a param, its entries may come in any order, and repeats add up. As an output, they come row by row.
#[derive(Clone, Debug, PartialEq)]
pub struct SparseMatrix {
    pub rows: usize,
    pub cols: usize,
    /// Row, column and value.
    pub entries: Vec<(usize, usize, f64)>,
}

impl Value {
    pub fn matrix(&self) -> Option<&Array2<f64>> {
        if let Value::Matrix(matrix) = self { Some(matrix) } else { None }
    }

    /// A Float, or an Int as one.
    pub fn float(&self) -> Option<f64> {
        match *self {
            Value::Float(value) => Some(value),
            Value::Int(value) => Some(value as f64),
            _ => None,
        }
    }

    pub(crate) fn constant(&self) -> Option<Constant> {
        Some(match self {
            Value::Bool(value) => Constant::Bool(*value),
            Value::Int(value) => Constant::Int(*value),
            Value::Float(value) => Constant::Float(*value),
            Value::String(text) => Constant::String(text.as_str().into()),
            _ => return None,
        })
    }

    pub(crate) fn to_matrix(&self) -> Result<Matrix, Fault> {
        Ok(match self {
            Value::Matrix(array) => Dense::from_view(array.view())?.into(),
            Value::MatrixF32(array) => Dense::from_view(array.view())?.into(),
            Value::Mask(array) => Dense::from_view(array.mapv(f64::from).view())?.relabelled(Element::Mask).into(),
            Value::Sparse(SparseMatrix { rows, cols, entries }) => {
                if let Some((row, col, _)) = entries.iter().find(|entry| entry.0 >= *rows || entry.1 >= *cols) {
                    return Err(fault!("the entry at {row}, {col} is outside the {rows}×{cols} matrix"));
                }
                Sparse::new(Csr::from_entries(*rows, *cols, entries.len(), |entry| entries[entry])?, Element::F64)
                    .into()
            }
            _ => return Err(fault!("it cannot be a List, a tuple or a record")),
        })
    }

    pub(crate) fn to_running(&self) -> Result<Running, Fault> {
        let each = |items: &[Value]| items.iter().map(Value::to_running).collect::<Result<Vec<_>, _>>();
        Ok(match self {
            Value::List(items) => Running::List(each(items)?.into()),
            Value::Tuple(items) => Running::Tuple(each(items)?.into()),
            Value::Record(fields) => Running::Tuple(Tuple {
                items: fields.iter().map(|(_, item)| item.to_running()).collect::<Result<_, _>>()?,
                fields: Some(fields.iter().map(|(name, _)| name.as_str().into()).collect()),
            }),
            _ if let Some(constant) = self.constant() => (&constant).into(),
            _ => self.to_matrix()?.into(),
        })
    }

    /// `tuple` says what a tuple becomes.
    pub(crate) fn from_running(value: &Running, tuple: fn(Vec<Value>) -> Value) -> Result<Value, Fault> {
        fn array<T: Real>(dense: &Dense) -> Array2<T> {
            dense.view().as_standard_layout().into_owned()
        }
        let each =
            |items: &[Running]| items.iter().map(|item| Value::from_running(item, tuple)).collect::<Result<_, _>>();
        Ok(match value {
            Running::Bool(value) => Value::Bool(*value),
            Running::Int(value) => Value::Int(*value),
            Running::Float(value) => Value::Float(*value),
            Running::String(text) => Value::String(text.to_string()),
            Running::Matrix(Matrix::Dense(dense)) => match dense.element() {
                Element::F64 => Value::Matrix(array(dense)),
                Element::F32 => Value::MatrixF32(array(dense)),
                Element::Mask => Value::Mask(array::<f64>(dense).mapv(|truth| truth != 0.0)),
            },
            Running::Matrix(Matrix::Sparse(sparse)) => {
                let (rows, cols) = sparse.size();
                Value::Sparse(SparseMatrix { rows, cols, entries: sparse.by_rows()?.entries().collect() })
            }
            Running::List(items) => Value::List(each(items)?),
            Running::Tuple(Tuple { items, fields: Some(names) }) => {
                let items: Vec<Value> = each(items)?;
                Value::Record(names.iter().map(|name| name.to_string()).zip(items).collect())
            }
            Running::Tuple(items) => tuple(each(items)?),
            // An output is never one of the others.
            _ => Value::List(Vec::new()),
        })
    }
}

macro_rules! convert {
    ($($from:ty => $variant:ident),*) => {$(
        impl From<$from> for Value {
            fn from(value: $from) -> Self {
                Value::$variant(value.into())
            }
        }
    )*};
}

convert!(bool => Bool, i32 => Int, i64 => Int, f64 => Float, &str => String, String => String);
convert!(Array2<f64> => Matrix, Array2<f32> => MatrixF32, Array2<bool> => Mask, SparseMatrix => Sparse);

/// A vector is a matrix of one column.
impl From<Array1<f64>> for Value {
    fn from(vector: Array1<f64>) -> Self {
        Value::Matrix(vector.insert_axis(Axis(1)))
    }
}
