//! Graphs in parts. The vertices are cut into strips of about equal work, and each strip's node has the edges that leave it.

mod build;
mod push;
mod read;
mod searches;

use std::sync::Arc;

use marlin_compiler::facts::Element;
use marlin_compiler::layout::Window;

use super::dispatch::Dispatch;
use super::errands::{int, stack_of};
use crate::base::Result;
use crate::blocks::worker::Routine;
use crate::graph::part::{FromRow, Part};
use crate::graph::{Adjacency, Graph, Repeats};
use crate::matrix::{Csr, Sparse};
use crate::memory;
use crate::primitives::GraphWork;
use crate::value::{Parts, PlacedPart, Value};
pub use push::{Pass, Pushed};

impl PlacedPart {
    /// An errand on its node, with these operands after its own.
    fn errand(&self, graph: &Parts, others: impl IntoIterator<Item = Value>) -> (usize, Vec<Value>) {
        (graph.layout.tiles[self.strip], self.matrices.iter().cloned().chain(others).collect())
    }
}

/// What a graph takes on the driver, with its parts beside it.
fn gathered_bytes(graph: &Parts) -> f64 {
    let outline = graph.outline();
    2.0 * (outline.facts.edges * if outline.is_weighted { 12 } else { 4 } + 24 * outline.facts.vertices) as f64
}

impl Dispatch<'_> {
    pub fn on_parts(&mut self, work: GraphWork, graph: &Arc<Parts>) -> Result<Value> {
        match work {
            GraphWork::Reversed | GraphWork::Undirected(_) if !graph.directed => Ok(Value::Parts(graph.clone())),
            GraphWork::Reversed => self.turned(graph, false, Repeats::Min),
            GraphWork::Undirected(repeats) => self.turned(graph, true, repeats),
            GraphWork::Adjacency => self.adjacency(graph),
            GraphWork::Degrees(end) => self.degrees(graph, end),
            GraphWork::Components => self.components(graph),
            GraphWork::Distances(source) => self.distances(graph, source),
        }
    }

    /// With each edge reversed, or else both ways.
    fn turned(&mut self, graph: &Parts, both_ways: bool, repeats: Repeats) -> Result<Value> {
        let edges = self.edges_of(graph, [both_ways, true])?;
        self.graph_of_edges(edges, graph.layout.size()[0], !both_ways, graph.labels.clone(), repeats)
    }

    /// A row for each edge as it runs, for each one reversed, or for both.
    pub fn edges_of(&mut self, graph: &Parts, [forwards, backwards]: [bool; 2]) -> Result<Value> {
        let flags = [forwards, backwards, graph.outline().is_weighted].map(Value::Bool);
        let errands = graph.edges.parts.iter().map(|part| Ok(part.errand(graph, flags.clone())));
        self.errands(Routine::EdgesOfPart, errands).and_then(|[edges]| stack_of(&edges))
    }

    pub fn whole_if_small(&mut self, graph: Value) -> Result<Value> {
        match graph.parts().filter(|parts| !self.cluster.spreads(parts.outline().facts.shape().bytes())) {
            Some(parts) => self.whole_graph(parts).map(Value::Graph),
            None => Ok(graph),
        }
    }

    fn adjacency(&mut self, graph: &Parts) -> Result<Value> {
        let vertices = graph.layout.size()[0];
        let sizes = |strip: usize| {
            let Window([rows, _]) = graph.layout.window_of(strip);
            [rows.start, rows.len(), vertices]
        };
        let errands = graph.edges.parts.iter().map(|part| Ok(part.errand(graph, sizes(part.strip).map(int))));
        let [made] = self.errands(Routine::RowsOfPart, errands)?;
        let no_edges = |strip| {
            Ok(Sparse::new(Csr::from_sorted(sizes(strip)[1], vertices, 0, std::iter::empty())?, Element::F64).into())
        };
        let mut strips = (0..graph.layout.tiles.len()).map(no_edges).collect::<Result<Vec<Value>>>()?;
        graph.edges.parts.iter().zip(made).for_each(|(part, rows)| strips[part.strip] = rows);
        self.settled(stack_of(&strips)?)
    }

    /// On the driver.
    pub fn whole_graph(&mut self, graph: &Parts) -> Result<Arc<Graph>> {
        if let Some(whole) = graph.whole.get() {
            return Ok(whole.clone());
        }
        let facts = graph.outline().facts;
        memory::ensure_room(gathered_bytes(graph), || {
            format!("this has no form for a graph in parts, and gathering its {} edges", facts.edges)
        })?;
        let mut fetch = |part: &PlacedPart| {
            let matrices =
                part.matrices.iter().map(|matrix| self.gather(matrix)?.into_dense()).collect::<Result<Vec<_>>>()?;
            Part::of_matrices(std::array::from_fn(|number| &matrices[number]))
        };
        let parts = graph.edges.parts.iter().map(&mut fetch).collect::<Result<Vec<_>>>()?;
        let lists = Adjacency::of_distinct(facts.vertices, &FromRow(&parts, 0))?;
        Ok(Graph::new(lists.into(), graph.directed, graph.labels.clone()).into())
    }

    /// A vector with an element for each vertex, where it belongs.
    fn by_vertex(&mut self, vector: Value) -> Result<Value> {
        if self.cluster.keeps_by_vertex(vector.bytes()) { Ok(vector) } else { Ok(self.gather(&vector)?.into()) }
    }
}
