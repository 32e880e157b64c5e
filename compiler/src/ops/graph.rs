//! The operators on graphs, with their types and shape rules.

use serde::{Deserialize, Serialize};

use super::infer::{Operands, agree};
use crate::diagnostic::Fault;
use crate::facts::{Constant, Element, Facts, GraphFacts, MatrixFacts};
use crate::fault;
use crate::types::Type;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum GraphOp {
    /// `(path, directed, weighted, repeats, vertices, header, separator, labels, columns, encoding)`
    Read,
    OfMatrix,
    Adjacency,
    VertexCount,
    EdgeCount,
    OutDegree,
    InDegree,
    Reverse,
    /// `(G, repeats)`
    Undirected,
    /// `(G, label)`
    Vertex,
    /// `(G, vertex)`
    Label,
    /// The least and the greatest weight, as a tuple.
    WeightRange,
    Components,
    Triangles,
    /// `(G, source)`, where no weight is negative.
    Distances,
}

impl GraphOp {
    /// The operator that standard modules call by a name, and the type of its result.
    pub fn named(name: &str) -> Option<(GraphOp, Type)> {
        Some(match name {
            "read_graph" => (Self::Read, Type::Graph),
            "graph" => (Self::OfMatrix, Type::Graph),
            "adjacency" => (Self::Adjacency, Type::Matrix),
            "vertex_count" => (Self::VertexCount, Type::Int),
            "edge_count" => (Self::EdgeCount, Type::Int),
            "out_degree" => (Self::OutDegree, Type::Matrix),
            "in_degree" => (Self::InDegree, Type::Matrix),
            "reverse" => (Self::Reverse, Type::Graph),
            "undirected" => (Self::Undirected, Type::Graph),
            "vertex" => (Self::Vertex, Type::Int),
            "label" => (Self::Label, Type::String),
            "weight_range" => (Self::WeightRange, Type::Tuple([Type::Float, Type::Float].into())),
            "components" => (Self::Components, Type::Matrix),
            "triangles" => (Self::Triangles, Type::Matrix),
            "distances" => (Self::Distances, Type::Matrix),
            _ => return None,
        })
    }

    pub(super) fn infer(self, operands: &Operands) -> Result<Facts, Fault> {
        let graph = if let Facts::Graph(graph) = operands.args[0] { Some(*graph) } else { None };
        let vertices = graph.map(|graph| graph.vertices);
        let matrix = |cols| MatrixFacts::dense(vertices, cols, Some(Element::F64));
        Ok(match (self, graph) {
            (Self::OfMatrix, _) => {
                let a = operands.matrix(0);
                let size = agree(a.rows, a.cols).ok_or_else(|| {
                    fault!("a graph's matrix must be square, but this is {a}")
                        .help("for a list of edges, use `graph(from_entries(i, j, weights, n, n))`")
                })?;
                let edges = a.shape().map_or(0, |shape| shape.stored() as usize);
                size.map_or(Facts::Unknown, |vertices| {
                    Facts::Graph(GraphFacts { vertices, edges, directed: true, traits: None })
                })
            }
            (Self::Adjacency, _) => {
                let density = graph.map_or(1e-3, |graph| graph.edges as f64 / (graph.vertices as f64).powi(2));
                matrix(vertices).stored_as(Some(true), density).into()
            }
            (Self::OutDegree | Self::InDegree | Self::Components | Self::Triangles | Self::Distances, _) => {
                matrix(Some(1)).into()
            }
            (Self::VertexCount, Some(graph)) => Facts::Constant(Constant::Int(graph.vertices as i64)),
            (Self::Reverse, Some(graph)) => Facts::Graph(graph),
            (Self::Undirected, Some(graph)) => {
                Facts::Graph(GraphFacts { edges: graph.edges << u8::from(graph.directed), directed: false, ..graph })
            }
            _ => Facts::Unknown,
        })
    }
}
