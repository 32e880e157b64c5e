//! What primitives may ask of the driver.

use std::sync::Arc;

use marlin_compiler::ops::{Cell, Primitive};

use super::dispatch::Dispatch;
use crate::base::Result;
use crate::linalg::Determinant;
use crate::primitives::{Call, Entry, GraphWork, Nodes, Sorting, Tree, entry_of};
use crate::tiles::Blocks;
use crate::value::{Parts, Value};

impl Dispatch<'_> {
    /// Runs a primitive's own block form.
    pub fn call(&mut self, primitive: &Primitive, args: &mut [Value]) -> Result<Value> {
        let context = self.context;
        (entry_of(primitive).on_nodes)(self, Call { context, args, tile: None })
    }
}

impl Nodes for Dispatch<'_> {
    fn determinant(&mut self, matrix: &Blocks) -> Result<Determinant> {
        Dispatch::determinant(self, matrix)
    }

    fn pivoted_factors(&mut self, matrix: &Blocks) -> Result<Value> {
        Dispatch::pivoted_factors(self, matrix)
    }

    fn lower_factor(&mut self, matrix: &Blocks) -> Result<Value> {
        Dispatch::lower_factor(self, matrix)
    }

    fn by_tree(&mut self, tree: Tree, matrix: &Blocks, others: &[Value]) -> Result<Value> {
        Dispatch::by_tree(self, tree, matrix, others)
    }

    fn largest_singular(&mut self, matrix: &Blocks, count: usize) -> Result<Value> {
        Dispatch::largest_singular(self, matrix, count)
    }

    fn extreme_eigen(&mut self, matrix: &Blocks, count: usize, largest: bool) -> Result<Value> {
        Dispatch::extreme_eigen(self, matrix, count, largest)
    }

    fn read(&mut self, whole: &Entry, args: &mut [Value]) -> Result<Value> {
        Dispatch::read(self, whole, args)
    }

    fn write(&mut self, args: &[Value]) -> Result<()> {
        Dispatch::write(self, args)
    }

    fn sorted(&mut self, sorting: Sorting, matrix: &Blocks, descending: bool) -> Result<Value> {
        Dispatch::sorted(self, sorting, matrix, descending)
    }

    fn ranked(&mut self, matrix: &Blocks, places: [f64; 2]) -> Result<[f64; 2]> {
        Dispatch::ranked(self, matrix, places)
    }

    fn running(&mut self, cell: Cell, matrix: &Blocks) -> Result<Value> {
        Dispatch::running(self, cell, matrix)
    }

    fn nonzero_positions(&mut self, vector: &Blocks) -> Result<Value> {
        Dispatch::nonzero_positions(self, vector)
    }

    fn read_graph(&mut self, whole: &Entry, args: &mut [Value]) -> Result<Value> {
        Dispatch::read_graph(self, whole, args)
    }

    fn graph_of(&mut self, matrix: Value) -> Result<Value> {
        Dispatch::graph_of(self, matrix)
    }

    fn on_parts(&mut self, work: GraphWork, graph: &Arc<Parts>) -> Result<Value> {
        Dispatch::on_parts(self, work, graph)
    }
}
