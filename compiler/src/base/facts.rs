//! What is known about a value without computing it.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::base::types::Type;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Constant {
    Nothing,
    Bool(bool),
    Int(i64),
    Float(f64),
    String(Arc<str>),
}

impl Constant {
    pub fn ty(&self) -> Type {
        match self {
            Constant::Nothing => Type::Nothing,
            Constant::Bool(_) => Type::Bool,
            Constant::Int(_) => Type::Int,
            Constant::Float(_) => Type::Float,
            Constant::String(_) => Type::String,
        }
    }

    pub fn int(&self) -> Option<i64> {
        match *self {
            Constant::Bool(value) => Some(value.into()),
            Constant::Int(value) => Some(value),
            _ => None,
        }
    }

    pub fn float(&self) -> Option<f64> {
        match *self {
            Constant::Float(value) => Some(value),
            _ => self.int().map(|value| value as f64),
        }
    }

    /// Floats compare by their bits here, so that nan equals itself and -0 differs from 0.
    fn identity(&self) -> (u8, u64, &str) {
        match self {
            Constant::Nothing => (0, 0, ""),
            Constant::Bool(value) => (1, u64::from(*value), ""),
            Constant::Int(value) => (2, *value as u64, ""),
            Constant::Float(value) => (3, value.to_bits(), ""),
            Constant::String(text) => (4, 0, text),
        }
    }
}

impl PartialEq for Constant {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Constant {}

impl Hash for Constant {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

/// What a matrix holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Element {
    Mask,
    F32,
    F64,
}

/// How numbers are stored and computed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Precision {
    F32,
    F64,
}

impl Element {
    pub fn name(self) -> &'static str {
        match self {
            Element::Mask => "mask",
            Element::F32 => "f32",
            Element::F64 => "f64",
        }
    }

    /// A mask is stored as the f64s 0 and 1.
    #[inline]
    pub fn precision(self) -> Precision {
        if self == Element::F32 { Precision::F32 } else { Precision::F64 }
    }

    /// The element of arithmetic on this one alone.
    pub fn numeric(self) -> Element {
        if self == Element::Mask { Element::F64 } else { self }
    }
}

impl Precision {
    #[inline]
    pub fn bytes(self) -> usize {
        if self == Precision::F32 { 4 } else { 8 }
    }
}

/// Everything that the planner needs to know of a matrix.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shape {
    pub rows: usize,
    pub cols: usize,
    pub element: Element,
    pub sparse: bool,
    /// The estimated share of non-zeros; 1 unless sparse.
    pub density: f64,
}

impl Shape {
    pub fn size(&self) -> [usize; 2] {
        [self.rows, self.cols]
    }

    pub fn cells(&self) -> f64 {
        self.rows as f64 * self.cols as f64
    }

    /// The estimated number of stored elements.
    pub fn stored(&self) -> f64 {
        self.cells() * self.density
    }

    pub fn bytes(&self) -> f64 {
        self.stored() * if self.sparse { 16.0 } else { self.element.precision().bytes() as f64 }
    }

    pub fn transposed(&self) -> Shape {
        Shape { rows: self.cols, cols: self.rows, ..*self }
    }

    /// With the density rounded to a power of two, so that one plan serves matrices that are alike.
    pub fn rounded(self) -> Shape {
        if self.sparse { Shape { density: self.density.log2().round().exp2(), ..self } } else { self }
    }

    /// Whether a script could not tell the two apart without looking at elements.
    pub fn same_kind(&self, other: &Shape) -> bool {
        (self.rows, self.cols, self.element, self.sparse) == (other.rows, other.cols, other.element, other.sparse)
    }
}

/// A [`Shape`] of which parts may be unknown.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct MatrixFacts {
    pub rows: Option<usize>,
    pub cols: Option<usize>,
    pub element: Option<Element>,
    pub sparse: Option<bool>,
    pub density: f64,
}

impl MatrixFacts {
    /// `8192×300`, or `?×10 f32 sparse`.
    pub fn described(&self) -> String {
        self.with_words(self.element.filter(|&element| element != Element::F64))
    }

    fn with_words(&self, element: Option<Element>) -> String {
        let words = element.map(Element::name).into_iter().chain((self.sparse == Some(true)).then_some("sparse"));
        words.fold(self.to_string(), |text, word| format!("{text} {word}"))
    }

    /// Like `described`, but it names f64 too. `None` if nothing is known.
    pub fn in_full(&self) -> Option<String> {
        (self.rows.is_some() || self.cols.is_some() || self.element.is_some()).then(|| self.with_words(self.element))
    }

    pub const UNKNOWN: Self = MatrixFacts { rows: None, cols: None, element: None, sparse: None, density: 1.0 };

    pub fn dense(rows: Option<usize>, cols: Option<usize>, element: Option<Element>) -> Self {
        MatrixFacts { rows, cols, element, sparse: Some(false), density: 1.0 }
    }

    /// Dense, in f64.
    pub fn doubles(rows: Option<usize>, cols: Option<usize>) -> Self {
        Self::dense(rows, cols, Some(Element::F64))
    }

    /// Sparse, with this many entries.
    pub fn with_entries(self, entries: Option<usize>) -> Self {
        let known = |size: Option<usize>| size.unwrap_or(1) as f64;
        self.stored_as(Some(true), known(entries) / (known(self.rows) * known(self.cols)))
    }

    pub fn shorter_side(&self) -> Option<usize> {
        Some(self.rows?.min(self.cols?))
    }

    pub fn sized(self, rows: Option<usize>, cols: Option<usize>) -> Self {
        MatrixFacts { rows, cols, ..self }
    }

    pub fn stored_as(self, sparse: Option<bool>, density: f64) -> Self {
        let density = if sparse == Some(true) && density < 1.0 { density.max(0.0) } else { 1.0 };
        MatrixFacts { sparse, density, ..self }
    }

    pub fn shape(&self) -> Option<Shape> {
        let (rows, cols, element, sparse) = (self.rows?, self.cols?, self.element?, self.sparse?);
        Some(Shape { rows, cols, element, sparse, density: self.density })
    }

    /// What holds of both.
    pub fn join(&self, other: &Self) -> Self {
        fn agreed<T: PartialEq>(a: Option<T>, b: Option<T>) -> Option<T> {
            if a == b { a } else { None }
        }
        MatrixFacts {
            rows: agreed(self.rows, other.rows),
            cols: agreed(self.cols, other.cols),
            element: agreed(self.element, other.element),
            sparse: agreed(self.sparse, other.sparse),
            density: self.density,
        }
    }
}

impl From<Shape> for MatrixFacts {
    fn from(shape: Shape) -> Self {
        let Shape { rows, cols, element, sparse, density } = shape;
        MatrixFacts { rows: Some(rows), cols: Some(cols), element: Some(element), sparse: Some(sparse), density }
    }
}

/// `3×4`, with `?` for a size that is not known.
impl fmt::Display for MatrixFacts {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let size = |size: Option<usize>| size.map_or("?".into(), |size| size.to_string());
        write!(out, "{}×{}", size(self.rows), size(self.cols))
    }
}

/// What takes a look at every edge to find out.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Traits {
    /// Whether a few vertices receive a large share of the edges.
    pub is_skewed: bool,
    pub with_in_edges: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct GraphFacts {
    pub vertices: usize,
    /// An estimate, in which an undirected edge counts both ways.
    pub edges: usize,
    pub directed: bool,
    pub traits: Option<Traits>,
}

/// A matrix always has `Matrix` facts, however little is known of it.
#[derive(Clone, Debug, PartialEq)]
pub enum Facts {
    Unknown,
    Constant(Constant),
    Matrix(MatrixFacts),
    Graph(GraphFacts),
    Tuple(Vec<Facts>),
}

impl Facts {
    /// These facts, or if they say nothing, what the type alone says.
    pub fn or_type(self, ty: &Type) -> Facts {
        match (self, ty) {
            (Facts::Unknown, Type::Matrix | Type::Factors) => Facts::Matrix(MatrixFacts::UNKNOWN),
            (Facts::Unknown, Type::Tuple(items, _)) => {
                Facts::Tuple(items.iter().map(|item| Facts::Unknown.or_type(item)).collect())
            }
            (facts, _) => facts,
        }
    }

    pub fn constant(&self) -> Option<&Constant> {
        if let Facts::Constant(constant) = self { Some(constant) } else { None }
    }

    pub fn matrix(&self) -> Option<&MatrixFacts> {
        if let Facts::Matrix(matrix) = self { Some(matrix) } else { None }
    }

    /// Whether work on the value can be planned.
    pub fn is_complete(&self) -> bool {
        match self {
            Facts::Matrix(matrix) => matrix.shape().is_some(),
            Facts::Tuple(items) => items.iter().all(Facts::is_complete),
            _ => true,
        }
    }

    /// What holds of both.
    pub fn join(&self, other: &Facts) -> Facts {
        match (self, other) {
            (Facts::Matrix(a), Facts::Matrix(b)) => Facts::Matrix(a.join(b)),
            _ if self == other => self.clone(),
            _ => Facts::Unknown,
        }
    }
}

impl From<MatrixFacts> for Facts {
    fn from(matrix: MatrixFacts) -> Self {
        Facts::Matrix(matrix)
    }
}

impl GraphFacts {
    /// Of its adjacency matrix.
    pub fn shape(&self) -> Shape {
        let density = self.edges as f64 / (self.vertices as f64).powi(2).max(1.0);
        Shape { rows: self.vertices, cols: self.vertices, element: Element::F64, sparse: true, density }
    }
}

impl Facts {
    /// That of a matrix, or of a graph's.
    pub fn stored_shape(&self) -> Option<Shape> {
        if let Facts::Graph(graph) = self { Some(graph.shape()) } else { self.matrix()?.shape() }
    }
}
