//! Making a graph from a matrix or from another graph, and back.

use std::sync::Arc;

use marlin_compiler::facts::{Facts, GraphFacts, MatrixFacts};
use marlin_compiler::fault;
use marlin_compiler::ops::{Derivative, Kind, Operands, Primitive, agree};

use super::graph_queries::{ON_A_GRAPH, graph_facts};
use super::{Entry, GraphWork};
use crate::base::Result;
use crate::graph::{Adjacency, Graph, Labels, Repeats};
use crate::value::Value;

pub static GRAPH: Entry = Entry::new(
    Primitive {
        name: "graph",
        operands: &[Kind::Matrix],
        result: Kind::Graph,
        shape: shape_of_graph,
        derivative: Derivative::Rules(&[0]),
        ..ON_A_GRAPH
    },
    |mut call| {
        let lists = Adjacency::of_matrix(call.only().to_sparse()?.by_rows()?)?;
        Ok(Graph::new(lists.into(), true, Labels::CountedFrom(0).into()).into())
    },
)
.on_nodes(|nodes, call| nodes.graph_of(std::mem::take(&mut call.args[0])));

fn shape_of_graph(operands: &mut Operands) -> Result<Facts> {
    let a = operands.matrix(0);
    let size = agree(a.rows, a.cols).ok_or_else(|| {
        fault!("a graph's matrix must be square, but this is {a}")
            .help("for a list of edges, use `graph(from_entries(i, j, weights, n, n))`")
    })?;
    let edges = a.shape().map_or(0, |shape| shape.stored() as usize);
    Ok(size
        .map_or(Facts::Unknown, |vertices| Facts::Graph(GraphFacts { vertices, edges, directed: true, traits: None })))
}

pub static ADJACENCY: Entry = Entry::new(
    Primitive {
        name: "adjacency",
        shape: |operands| {
            let graph = graph_facts(operands);
            let (size, density) = (
                graph.map(|graph| graph.vertices),
                graph.map(|graph| graph.edges as f64 / (graph.vertices as f64).powi(2)),
            );
            Ok(MatrixFacts::doubles(size, size).stored_as(Some(true), density.unwrap_or(1e-3)).into())
        },
        derivative: Derivative::Rules(&[0]),
        ..ON_A_GRAPH
    },
    |call| Ok(call.graph().to_matrix()?.into()),
)
.on_nodes(|nodes, call| nodes.on_parts(GraphWork::Adjacency, call.parts()));

pub static REVERSE: Entry = Entry::new(
    Primitive {
        name: "reverse",
        result: Kind::Graph,
        shape: |operands| Ok(operands.args[0].clone()),
        derivative: Derivative::Rules(&[0]),
        ..ON_A_GRAPH
    },
    |call| if call.graph().directed { Ok(call.graph().reversed()?.into()) } else { Ok(call.args[0].clone()) },
)
.on_nodes(|nodes, call| nodes.on_parts(GraphWork::Reversed, call.parts()));

pub static UNDIRECTED: Entry = Entry::new(
    Primitive {
        name: "undirected",
        operands: &[Kind::Graph, Kind::Optional(&Kind::String)],
        result: Kind::Graph,
        shape: |operands| {
            let both_ways = |graph: GraphFacts| GraphFacts {
                edges: graph.edges << u8::from(graph.directed),
                directed: false,
                ..graph
            };
            Ok(graph_facts(operands).map(both_ways).map_or(Facts::Unknown, Facts::Graph))
        },
        derivative: Derivative::Refused(&[0]),
        ..ON_A_GRAPH
    },
    |mut call| {
        let (graph, repeats): (Arc<Graph>, Option<Arc<str>>) = call.take();
        let repeats = Repeats::named(repeats.as_deref())?;
        if !graph.directed {
            return Ok(Value::Graph(graph));
        }
        let edges = graph.out.listed(false, true);
        let lists = Adjacency::of_edges(graph.vertices(), &edges, true, repeats, &|clash| clash.fault(graph.labels()))?;
        Ok(graph.with_edges(lists.into(), false).into())
    },
)
.on_nodes(|nodes, call| {
    let repeats = Repeats::named(call.args[1].given().map(Value::text))?;
    nodes.on_parts(GraphWork::Undirected(repeats), call.parts())
});
