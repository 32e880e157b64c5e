//! The runtime's half of a primitive: its kernel, and what that is given.

use std::sync::Arc;

use marlin_compiler::facts::Shape;
use marlin_compiler::layout::Window;
use marlin_compiler::ops::{Cell, Conduct, End, Primitive};

use super::Strip;
use crate::base::{Context, Result};
use crate::graph::{Graph, Repeats};
use crate::linalg::Determinant;
use crate::matrix::Matrix;
use crate::tiles::Blocks;
use crate::value::{Parts, Value};

/// Of a kernel that hands all its work to faer, which then picks its own threads.
pub const LIBRARY_CALL: &[Conduct] = &[Conduct::Unstoppable, Conduct::Threaded];

type Kernel = fn(Call) -> Result<Value>;
type StripKernel = fn(Strip) -> Result<()>;
type OnNodes = fn(&mut dyn Nodes, Call) -> Result<Value>;
type Header = fn(&[Value]) -> Option<Shape>;

pub struct Entry {
    pub primitive: Primitive,
    pub(crate) kernel: Kernel,
    /// In place of that, for a primitive that has `strips`.
    pub(crate) on_strip: StripKernel,
    /// For the block forms that are more than one call of the kernel for each tile.
    pub(crate) on_nodes: OnNodes,
    /// The shape of the result, if the start of a file tells it.
    pub(crate) header: Header,
}

impl Entry {
    pub(super) const fn new(primitive: Primitive, kernel: Kernel) -> Entry {
        Entry {
            primitive,
            kernel,
            on_strip: |_| unreachable!("it does not run in a stage"),
            on_nodes: |_, _| unreachable!("its block form needs no nodes"),
            header: |_| None,
        }
    }

    pub(super) const fn by_strips(primitive: Primitive, on_strip: StripKernel) -> Entry {
        Entry { on_strip, ..Entry::new(primitive, |_| unreachable!("it runs in a stage")) }
    }

    pub(super) const fn on_nodes(self, on_nodes: OnNodes) -> Entry {
        Entry { on_nodes, ..self }
    }

    pub(super) const fn with_header(self, header: Header) -> Entry {
        Entry { header, ..self }
    }

    /// On whole operands. One that nothing else holds may be taken over by the result.
    pub(crate) fn run(&self, context: &Context, args: &mut [Value]) -> Result<Value> {
        (self.kernel)(Call { context, args, tile: None })
    }
}

/// The algorithms on blocks that the driver offers.
pub trait Nodes {
    fn determinant(&mut self, matrix: &Blocks) -> Result<Determinant>;
    /// `(L, U, P)` of a square matrix.
    fn pivoted_factors(&mut self, matrix: &Blocks) -> Result<Value>;
    /// Of a symmetric positive definite matrix.
    fn lower_factor(&mut self, matrix: &Blocks) -> Result<Value>;
    /// `others` are the operands after the matrix.
    fn by_tree(&mut self, tree: Tree, matrix: &Blocks, others: &[Value]) -> Result<Value>;
    fn largest_singular(&mut self, matrix: &Blocks, count: usize) -> Result<Value>;
    fn extreme_eigen(&mut self, matrix: &Blocks, count: usize, largest: bool) -> Result<Value>;
    /// `whole` reads the files on the driver.
    fn read(&mut self, whole: &Entry, args: &mut [Value]) -> Result<Value>;
    fn write(&mut self, args: &[Value]) -> Result<()>;
    fn sorted(&mut self, sorting: Sorting, matrix: &Blocks, descending: bool) -> Result<Value>;
    /// The elements at two places of the ascending order. Nan is the greatest.
    fn ranked(&mut self, matrix: &Blocks, places: [f64; 2]) -> Result<[f64; 2]>;
    fn running(&mut self, cell: Cell, matrix: &Blocks) -> Result<Value>;
    fn nonzero_positions(&mut self, vector: &Blocks) -> Result<Value>;
    fn read_graph(&mut self, whole: &Entry, args: &mut [Value]) -> Result<Value>;
    /// The matrix may be anywhere.
    fn graph_of(&mut self, matrix: Value) -> Result<Value>;
    fn on_parts(&mut self, work: GraphWork, graph: &Arc<Parts>) -> Result<Value>;
}

/// What is given in order.
#[derive(Clone, Copy, PartialEq)]
pub enum Sorting {
    Values,
    Positions,
    Distinct,
}

/// What is made of a graph in parts.
#[derive(Clone, Copy)]
pub enum GraphWork {
    Adjacency,
    Reversed,
    Undirected(Repeats),
    Degrees(End),
    Components,
    Distances(u32),
}

/// What is done to the triangle that a tall matrix has been reduced to.
#[derive(Clone, Copy)]
pub enum Tree {
    /// The first of this primitive's factors is then multiplied back.
    Factors(&'static Entry),
    LeastSquares,
}

/// The checker has established the operands' types, and the shape rule has accepted them.
pub struct Call<'a> {
    pub context: &'a Context<'a>,
    pub args: &'a mut [Value],
    /// The part of the result that is wanted, unless that is all of it.
    pub tile: Option<&'a Window>,
}

impl Call<'_> {
    /// All the operands, as a tuple.
    pub fn take<T: Operands>(&mut self) -> T {
        T::taken_from(self.args)
    }

    /// The only operand.
    pub fn only(&mut self) -> Matrix {
        self.args[0].take_matrix()
    }

    /// The first operand.
    pub fn graph(&self) -> &Graph {
        self.args[0].graph()
    }

    /// The first operand.
    pub fn blocks(&self) -> &Blocks {
        self.args[0].blocks().expect("only a matrix in blocks has work on the nodes")
    }

    /// The first operand.
    pub fn parts(&self) -> &Arc<Parts> {
        self.args[0].parts().expect("only a graph in parts has work on the nodes")
    }

    /// The part that is wanted of a result of this size.
    pub fn window(&self, size: [usize; 2]) -> Window {
        self.tile.cloned().unwrap_or_else(|| Window::whole(size))
    }
}

pub trait Operand {
    fn of(value: Value) -> Self;
}

macro_rules! operands_of_one_type {
    ($($ty:ty: |$value:ident| $taken:expr,)*) => {$(
        impl Operand for $ty {
            fn of($value: Value) -> Self {
                $taken
            }
        }
    )*};
}

operands_of_one_type! {
    Value: |value| value,
    bool: |value| value.holds(),
    i64: |value| value.int(),
    usize: |value| value.size(),
    f64: |value| value.float(),
    Arc<str>: |value| value.text().into(),
    Matrix: |value| { value }.take_matrix(),
    Arc<Graph>: |value| value.graph().clone(),
}

impl<T: Operand> Operand for Option<T> {
    fn of(value: Value) -> Self {
        value.given().is_some().then(|| T::of(value))
    }
}

pub trait Operands {
    fn taken_from(args: &mut [Value]) -> Self;
}

macro_rules! tuples_of_operands {
    ($(($($ty:ident $position:tt),*))*) => {$(
        impl<$($ty: Operand),*> Operands for ($($ty),*) {
            fn taken_from(args: &mut [Value]) -> Self {
                ($($ty::of(std::mem::take(&mut args[$position]))),*)
            }
        }
    )*};
}

tuples_of_operands! {
    (A 0, B 1)
    (A 0, B 1, C 2)
    (A 0, B 1, C 2, D 3)
    (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5)
}
