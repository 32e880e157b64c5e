//! A graph in parts, as the driver holds it.

use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, OnceLock};

use marlin_compiler::facts::GraphFacts;
use marlin_compiler::layout::Layout;

use super::Value;
use crate::graph::part::Summary;
use crate::graph::{Graph, Labels, Outline, wider};
use crate::tiles::Exchange;

#[derive(Debug)]
pub struct Parts {
    /// Of a vector with an element for each vertex. Each strip's node has the edges that leave it.
    pub layout: Layout,
    pub edges: PlacedEdges,
    pub directed: bool,
    pub labels: Arc<Labels>,
    /// Out and in.
    pub degrees: [OnceLock<Value>; 2],
    /// A copy on the driver, once it has needed one.
    pub whole: OnceLock<Arc<Graph>>,
    /// How many passes have had so few edges that the tasks took longer than the work.
    pub short_passes: AtomicUsize,
}

#[derive(Debug)]
pub struct PlacedEdges {
    /// Only those that have edges.
    pub parts: Vec<PlacedPart>,
    /// From each part's targets to their strips.
    pub exchange: Exchange,
    /// For each strip, the targets that the parts have in it, one part after another.
    pub targets: Vec<Value>,
}

#[derive(Debug)]
pub struct PlacedPart {
    pub strip: usize,
    /// As [`crate::graph::part::Part`] has them.
    pub matrices: Vec<Value>,
    pub summary: Summary,
}

impl Parts {
    fn summaries(&self) -> impl Iterator<Item = &Summary> {
        self.edges.parts.iter().map(|part| &part.summary)
    }

    pub fn outline(&self) -> Outline<'_> {
        let (vertices, edges) = (self.layout.size()[0], self.summaries().map(|part| part.edges).sum());
        let facts = GraphFacts { vertices, edges, directed: self.directed, traits: None };
        Outline { facts, is_weighted: self.summaries().any(|part| part.is_weighted), labels: &self.labels }
    }

    /// An undirected edge counts once.
    pub fn edge_count(&self) -> usize {
        let (edges, loops) = (self.outline().facts.edges, self.summaries().map(|part| part.self_loops).sum::<usize>());
        if self.directed { edges } else { (edges + loops) / 2 }
    }

    pub fn weight_range(&self) -> [f64; 2] {
        self.summaries().map(|part| part.weight_range).reduce(wider).unwrap_or([1.0; 2])
    }
}
