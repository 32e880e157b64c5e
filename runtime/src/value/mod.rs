//! The values of a running program.
//!
//! The checker has established every operand's type, so an accessor that meets another is a bug in Marlin.

mod factored;
mod indices;
mod list;
mod parts;
pub(crate) mod renumbered;
pub(crate) mod truths;
mod tuple;

use std::sync::{Arc, OnceLock};

use marlin_compiler::facts::{Constant, Facts, Shape};
use marlin_compiler::ops::text::{Decimals, constant_text, rounded_text};
use marlin_compiler::plan::Recipe;
use marlin_compiler::types::{Fields, Type, label};
use marlin_compiler::{fault, units};

use crate::base::Result;
use crate::graph::order::Numbering;
use crate::graph::{Graph, Outline};
use crate::matrix::{Dense, Matrix, Operand, Sparse};
use crate::memory::Array;
use crate::tiles::Blocks;
pub(crate) use factored::FactorPlace;
pub use factored::Factored;
pub(crate) use indices::positions_of;
pub use list::List;
pub use parts::Parts;
pub(crate) use parts::{PlacedEdges, PlacedPart};
use renumbered::Renumbered;
use truths::Truths;
pub use tuple::Tuple;

const LONGEST_STRING: usize = 250_000_000;

#[derive(Clone, Debug, Default)]
pub enum Value {
    #[default]
    Nothing,
    Bool(bool),
    Int(i64),
    Float(f64),
    /// With room at its end, so that adding to it costs what is added.
    String(Arc<String>),
    Matrix(Matrix),
    /// A matrix in blocks. Only the driver of block plans looks inside.
    Blocks(Arc<Blocks>),
    /// A dense matrix whose rows are in a graph's own order. It is never inside a List or a tuple.
    Renumbered(Renumbered),
    /// Nor is this.
    Truths(Truths),
    /// Nor is this: a matrix that only plans read, as the recipe that makes it.
    Unbuilt(Arc<Unbuilt>),
    Graph(Arc<Graph>),
    /// A graph in parts.
    Parts(Arc<Parts>),
    Factors(Arc<Factored>),
    List(List),
    Tuple(Tuple),
}

#[derive(Debug)]
pub struct Unbuilt {
    pub recipe: Arc<Recipe>,
    pub leaves: Vec<Value>,
    /// For its other holders, once one has built it.
    pub built: OnceLock<Value>,
}

impl Value {
    #[cold]
    fn mistyped(&self, wanted: &str) -> ! {
        panic!("an operand should be {wanted}, but is {self:?}")
    }

    pub(crate) fn int(&self) -> i64 {
        match *self {
            Value::Int(value) => value,
            Value::Bool(value) => value.into(),
            _ => self.mistyped("an Int"),
        }
    }

    /// An Int that a shape rule has found not to be negative.
    pub(crate) fn size(&self) -> usize {
        self.int() as usize
    }

    pub(crate) fn holds(&self) -> bool {
        self.int() != 0
    }

    pub(crate) fn float(&self) -> f64 {
        if let Value::Float(value) = *self { value } else { self.int() as f64 }
    }

    pub(crate) fn text(&self) -> &str {
        if let Value::String(text) = self { text } else { self.mistyped("a String") }
    }

    pub(crate) fn matrix(&self) -> &Matrix {
        if let Value::Matrix(matrix) = self { matrix } else { self.mistyped("a Matrix") }
    }

    pub(crate) fn matrix_mut(&mut self) -> &mut Matrix {
        if let Value::Matrix(matrix) = self { matrix } else { self.mistyped("a Matrix") }
    }

    pub(crate) fn take_matrix(&mut self) -> Matrix {
        match std::mem::take(self) {
            Value::Matrix(matrix) => matrix,
            other => other.mistyped("a Matrix"),
        }
    }

    /// Gives a matrix that is here, in a form of its own, the form that all kernels take.
    #[inline]
    pub(crate) fn make_plain(&mut self) -> Result<()> {
        if let Value::Renumbered(_) = self
            && let Value::Renumbered(vector) = std::mem::take(self)
        {
            *self = Matrix::from(vector.order.rows_in(Numbering::Plain, vector.dense)?).into();
        }
        self.widen_truths()
    }

    #[inline]
    pub(crate) fn widen_truths(&mut self) -> Result<()> {
        if let Value::Truths(truths) = self {
            *self = Matrix::from(truths.widened()?).into();
        }
        Ok(())
    }

    /// A number becomes 1×1.
    pub(crate) fn into_matrix(self) -> Result<Matrix> {
        match self {
            Value::Matrix(matrix) => Ok(matrix),
            number => Ok(Dense::column(Array::copy_of(&[number.float()])?).into()),
        }
    }

    #[inline]
    pub fn blocks(&self) -> Option<&Blocks> {
        if let Value::Blocks(blocks) = self { Some(blocks) } else { None }
    }

    /// Of a matrix, wherever it is.
    pub(crate) fn shape(&self) -> Option<Shape> {
        match self {
            Value::Matrix(matrix) => Some(matrix.exact_shape()),
            Value::Blocks(blocks) => Some(blocks.shape()),
            Value::Renumbered(vector) => Some(vector.dense.shape()),
            Value::Truths(truths) => Some(truths.shape()),
            Value::Unbuilt(matrix) => Some(matrix.recipe.shape()),
            _ => None,
        }
    }

    pub(crate) fn graph(&self) -> &Arc<Graph> {
        if let Value::Graph(graph) = self { graph } else { self.mistyped("a Graph") }
    }

    pub(crate) fn parts(&self) -> Option<&Arc<Parts>> {
        if let Value::Parts(parts) = self { Some(parts) } else { None }
    }

    /// Of a graph, wherever it is.
    pub(crate) fn outline(&self) -> Outline<'_> {
        self.parts().map_or_else(|| self.graph().outline(), |parts| parts.outline())
    }

    pub(crate) fn dense(&self) -> &Dense {
        if let Matrix::Dense(dense) = self.matrix() { dense } else { self.mistyped("dense") }
    }

    pub(crate) fn sparse(&self) -> &Sparse {
        if let Matrix::Sparse(sparse) = self.matrix() { sparse } else { self.mistyped("sparse") }
    }

    pub(crate) fn factors(&self) -> &Factored {
        if let Value::Factors(factors) = self { factors } else { self.mistyped("factors") }
    }

    /// Of a List or a tuple.
    pub(crate) fn items(&self) -> &[Value] {
        match self {
            Value::List(items) => items,
            Value::Tuple(items) => items,
            _ => self.mistyped("a List or a tuple"),
        }
    }

    pub(crate) fn list_mut(&mut self) -> &mut List {
        if let Value::List(list) = self { list } else { self.mistyped("a List") }
    }

    /// `None` for an argument that was left out.
    pub(crate) fn given(&self) -> Option<&Value> {
        (!matches!(self, Value::Nothing)).then_some(self)
    }

    pub(crate) fn tuple(matrices: impl IntoIterator<Item = impl Into<Matrix>>) -> Value {
        Value::Tuple(matrices.into_iter().map(|matrix| Value::Matrix(matrix.into())).collect())
    }

    pub(crate) fn constant(&self) -> Option<Constant> {
        Some(match self {
            Value::Nothing => Constant::Nothing,
            Value::Bool(value) => Constant::Bool(*value),
            Value::Int(value) => Constant::Int(*value),
            Value::Float(value) => Constant::Float(*value),
            Value::String(text) => Constant::String(text.as_str().into()),
            _ => return None,
        })
    }

    /// What a plan may rely on. The scalars inside a tuple are left out, as its shape rule leaves them out.
    pub fn facts(&self) -> Facts {
        match self {
            Value::Matrix(matrix) => Facts::Matrix(matrix.shape().into()),
            Value::Blocks(blocks) => Facts::Matrix(blocks.shape().rounded().into()),
            Value::Renumbered(vector) => Facts::Matrix(vector.dense.shape().into()),
            Value::Truths(truths) => Facts::Matrix(truths.shape().into()),
            Value::Unbuilt(matrix) => Facts::Matrix(matrix.recipe.shape().into()),
            Value::Graph(_) | Value::Parts(_) => Facts::Graph(self.outline().facts),
            Value::Factors(factors) => Facts::Matrix(factors.shape().into()),
            Value::Tuple(items) => Facts::Tuple(
                items
                    .iter()
                    .map(|item| {
                        if matches!(item, Value::String(_)) || item.constant().is_some() {
                            Facts::Unknown
                        } else {
                            item.facts()
                        }
                    })
                    .collect(),
            ),
            _ => self.constant().map_or(Facts::Unknown, Facts::Constant),
        }
    }

    /// The memory that a matrix's elements take.
    pub(crate) fn bytes(&self) -> f64 {
        self.shape().map_or(0.0, |shape| match self {
            Value::Truths(_) => shape.cells(),
            Value::Unbuilt(_) => 0.0,
            _ => shape.bytes(),
        })
    }

    /// A register that is not in use holds nothing, and so does a List's place while its item is updated.
    pub fn is_nothing_or(&self, ty: &Type) -> bool {
        match (self, ty) {
            (Value::List(items), Type::List(ty)) => items.iter().all(|item| item.is_nothing_or(ty)),
            (Value::Tuple(items), Type::Tuple(types, _)) => {
                items.len() == types.len() && items.iter().zip(&**types).all(|(item, ty)| item.is_nothing_or(ty))
            }
            (Value::Nothing, _)
            | (Value::Graph(_) | Value::Parts(_), Type::Graph)
            | (Value::Factors(_), Type::Factors) => true,
            (_, Type::Matrix) => self.shape().is_some(),
            _ => self.constant().is_some_and(|constant| constant.ty() == *ty),
        }
    }

    pub fn widened(self, ty: &Type) -> Value {
        match (self, ty) {
            (whole @ (Value::Bool(_) | Value::Int(_)), Type::Float) => Value::Float(whole.float()),
            (Value::Bool(value), Type::Int) => Value::Int(value.into()),
            (Value::List(items), Type::List(ty)) => {
                Value::List(items.iter().map(|item| item.clone().widened(ty)).collect::<Vec<_>>().into())
            }
            (Value::Tuple(items), Type::Tuple(types, fields)) => Value::Tuple(Tuple {
                items: items.iter().zip(types.iter()).map(|(item, ty)| item.clone().widened(ty)).collect(),
                fields: fields.clone(),
            }),
            (other, _) => other,
        }
    }

    /// With each graph as its matrix, which is how a caller gets it.
    pub(crate) fn for_the_caller(self) -> Result<Value> {
        let each = |items: &[Value]| items.iter().cloned().map(Value::for_the_caller).collect::<Result<Vec<_>>>();
        Ok(match self {
            Value::Graph(graph) => graph.to_matrix()?.into(),
            Value::List(items) => Value::List(each(&items)?.into()),
            Value::Tuple(items) => Value::Tuple(items.with_items(each(&items)?)),
            other => other,
        })
    }

    /// Refuses to make a String of these that would be very long. Lists that share their items can stand for any number.
    pub(crate) fn ensure_printable(values: &[Value]) -> Result<()> {
        fn room_after(room: usize, value: &Value) -> Option<usize> {
            match value {
                Value::String(text) => room.checked_sub(text.len() + 2),
                Value::List(_) | Value::Tuple(_) => value.items().iter().try_fold(room.checked_sub(16)?, room_after),
                _ => room.checked_sub(value.shape().map_or(1.0, |shape| shape.cells().clamp(1.0, 200.0)) as usize * 16),
            }
        }
        values.iter().try_fold(LONGEST_STRING, room_after).map(drop).ok_or_else(|| {
            fault!("this String would have more than {}", units::bytes(LONGEST_STRING as f64))
                .help("print it in parts, or `write` the numbers to a file")
        })
    }

    /// The same as [`Value::to_text`], at the end of a text.
    pub(crate) fn add_text(&self, text: &mut String, decimals: Option<Decimals>) {
        match (self, decimals) {
            (Value::String(own), _) => text.push_str(own),
            (&Value::Int(whole), None) => text.push_str(itoa::Buffer::new().format(whole)),
            (&Value::Float(number), Some(decimals)) => text.push_str(&rounded_text(number, decimals)),
            _ => text.push_str(&self.to_text(decimals)),
        }
    }

    /// As `print` shows it.
    pub fn to_text(&self, decimals: Option<Decimals>) -> String {
        let listed = |items: &[Value], fields: &Fields| {
            let texts: Vec<_> = items
                .iter()
                .enumerate()
                .map(|(position, item)| label(fields, position) + &item.to_text(decimals))
                .collect();
            texts.join(if texts.iter().any(|text| text.contains('\n')) { ",\n" } else { ", " })
        };
        match self {
            Value::Matrix(matrix) => matrix.to_text(decimals),
            Value::Graph(_) | Value::Parts(_) => self.outline().to_text(),
            Value::List(items) => format!("[{}]", listed(items, &None)),
            Value::Tuple(items) => format!("({})", listed(items, &items.fields)),
            _ => self.constant().map(|constant| constant_text(&constant, decimals)).unwrap_or_default(),
        }
    }
}

impl From<&Constant> for Value {
    fn from(constant: &Constant) -> Self {
        match constant {
            Constant::Nothing => Value::Nothing,
            Constant::Bool(value) => Value::Bool(*value),
            Constant::Int(value) => Value::Int(*value),
            Constant::Float(value) => Value::Float(*value),
            Constant::String(text) => Value::String(text.to_string().into()),
        }
    }
}

impl From<Matrix> for Value {
    fn from(matrix: Matrix) -> Self {
        Value::Matrix(matrix)
    }
}

impl From<Dense> for Value {
    fn from(dense: Dense) -> Self {
        Value::Matrix(dense.into())
    }
}

impl From<Sparse> for Value {
    fn from(sparse: Sparse) -> Self {
        Value::Matrix(sparse.into())
    }
}

impl From<Blocks> for Value {
    fn from(blocks: Blocks) -> Self {
        Value::Blocks(blocks.into())
    }
}

impl From<Graph> for Value {
    fn from(graph: Graph) -> Self {
        Value::Graph(graph.into())
    }
}

impl<'a> From<&'a Value> for Operand<'a> {
    fn from(value: &'a Value) -> Self {
        if let Value::Matrix(matrix) = value { Operand::Matrix(matrix) } else { Operand::Number(value.float()) }
    }
}
