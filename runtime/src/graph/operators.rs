//! The operators on graphs, apart from `push`.

use std::sync::Arc;

use marlin_compiler::fault;
use marlin_compiler::ops::GraphOp;
use rayon::prelude::*;

use super::{Adjacency, Graph, Labels, Repeats, components, distances, kept, triangles};
use crate::matrix::{Dense, Matrix};
use crate::memory::Array;
use crate::value::Value;
use crate::{Context, Result, formats};

pub fn apply(context: &Context, op: GraphOp, args: &[Value]) -> Result<Value> {
    match op {
        GraphOp::Read => formats::read_graph(args).map(Value::from),
        GraphOp::OfMatrix => {
            let lists = Adjacency::of_matrix(args[0].matrix().to_sparse()?.by_rows()?)?;
            Ok(Graph::new(lists.into(), true, Labels::CountedFrom(0).into()).into())
        }
        _ => on_a_graph(context, op, args),
    }
}

fn on_a_graph(context: &Context, op: GraphOp, args: &[Value]) -> Result<Value> {
    let graph = args[0].graph();
    let (out, vertices) = (&*graph.out, graph.vertices());
    let vector = |numbers: Array<f64>| Value::from(Matrix::from(Dense::column(numbers)));
    Ok(match op {
        GraphOp::Adjacency => Matrix::from(out.to_matrix()?).into(),
        GraphOp::VertexCount => Value::Int(vertices as i64),
        GraphOp::EdgeCount if graph.directed => Value::Int(out.edges() as i64),
        GraphOp::EdgeCount => {
            let loops = (0..vertices)
                .into_par_iter()
                .filter(|&vertex| out.neighbours(vertex).binary_search(&(vertex as u32)).is_ok());
            Value::Int((out.edges() + loops.count()) as i64 / 2)
        }
        GraphOp::OutDegree => {
            let count = || {
                Array::collect(vertices, out.starts.windows(2).map(|pair| (pair[1] - pair[0]) as f64))
                    .map(Dense::column)
            };
            Matrix::from(kept(&graph.out_degrees, count)?.clone()).into()
        }
        GraphOp::InDegree => vector(Array::collect(vertices, graph.in_degrees()?.iter().map(|&degree| degree.into()))?),
        GraphOp::Reverse if graph.directed => {
            let reversed = Graph::new(graph.incoming()?.clone(), true, graph.labels.clone());
            Graph { incoming: graph.out.clone().into(), ..reversed }.into()
        }
        GraphOp::Undirected => {
            let repeats = Repeats::named(args.get(1).map(Value::text))?;
            if !graph.directed {
                return Ok(args[0].clone());
            }
            let lists = Adjacency::of_edges(vertices, &out.listed(false, true), true, repeats, &|vertex| {
                graph.labels.of(vertex)
            })?;
            Graph::new(lists.into(), false, graph.labels.clone()).into()
        }
        GraphOp::Vertex => Value::Int(find(graph, &args[1])? as i64),
        GraphOp::Label => Value::String(graph.labels.of(checked(graph, args[1].float())? as usize).into()),
        GraphOp::WeightRange => {
            let weights = out.weights.as_deref().unwrap_or(&[1.0]);
            let wider = |(low, high): (f64, f64), (a, b): (f64, f64)| {
                (if a < low || a.is_nan() { a } else { low }, high.max(b))
            };
            let (low, high) =
                weights.par_iter().map(|&weight| (weight, weight)).reduce(|| (f64::INFINITY, f64::NEG_INFINITY), wider);
            Value::Tuple([low, high].map(Value::Float).into())
        }
        GraphOp::Components => vector(components::lowest_members(graph)?),
        GraphOp::Triangles => vector(triangles::per_vertex(context, graph)?),
        GraphOp::Distances => vector(distances::from_source(context, out, checked(graph, args[1].float())?)?),
        GraphOp::Reverse => args[0].clone(),
        GraphOp::Read | GraphOp::OfMatrix => unreachable!("these make a graph"),
    })
}

/// A number as a vertex of the graph.
#[inline]
pub fn checked(graph: &Graph, number: f64) -> Result<u32> {
    let vertex = number as u32;
    if f64::from(vertex) == number && (vertex as usize) < graph.vertices() {
        return Ok(vertex);
    }
    let count = graph.vertices();
    Err(fault!("{number} is not a vertex of this graph, which has {count}")
        .help("vertices are numbered from 0; `vertex(G, label)` gives the number of a label"))
}

fn find(graph: &Graph, label: &Value) -> Result<usize> {
    let text = match label {
        Value::String(_) | Value::Int(_) => label.to_text(None),
        Value::Float(number) if number.fract() == 0.0 => format!("{number:.0}"),
        _ => return Err(fault!("a label is an Int or a String")),
    };
    graph
        .labels
        .find(&text)
        .filter(|&vertex| vertex < graph.vertices())
        .ok_or_else(|| fault!("the graph has no vertex with the label `{text}`"))
}

impl From<Graph> for Value {
    fn from(graph: Graph) -> Self {
        Value::Graph(Arc::new(graph))
    }
}

impl Graph {
    pub fn to_matrix(&self) -> Result<Matrix> {
        self.out.to_matrix().map(Matrix::from)
    }

    /// As `print` shows it.
    pub fn to_text(&self) -> String {
        let weighted = if self.out.weights.is_some() { ", weighted" } else { "" };
        let kind = if self.directed { "directed" } else { "undirected" };
        format!("{kind} graph of {} vertices{weighted}", self.vertices())
    }
}
