//! What a graph can be asked: its counts, degrees, labels and weights, and the searches that are written in Rust.

use marlin_compiler::facts::{Constant, Facts, GraphFacts, MatrixFacts};
use marlin_compiler::fault;
use marlin_compiler::ops::{BlockForm, Conduct, Derivative, End, Kind, Numbers, Operands, Primitive};

use super::{Call, Entry, GraphWork};
use crate::base::Result;
use crate::graph::{components, distances, triangles, vertex};
use crate::matrix::Dense;
use crate::value::Value;

/// It gives a number for each vertex, unless it says otherwise.
pub(super) const ON_A_GRAPH: Primitive = Primitive {
    operands: &[Kind::Graph],
    shape: |operands| Ok(MatrixFacts::doubles(graph_facts(operands).map(|graph| graph.vertices), Some(1)).into()),
    derivative: Derivative::Flat,
    conduct: &[Conduct::Unplanned, Conduct::Threaded],
    on_blocks: BlockForm::OnParts,
    ..Primitive::PLAIN
};

const LOOKUP: Primitive =
    Primitive { result: Kind::Int, shape: Primitive::PLAIN.shape, conduct: &[Conduct::Unplanned], ..ON_A_GRAPH };
const DEGREES: Primitive =
    Primitive { conduct: &[Conduct::Unplanned, Conduct::Threaded, Conduct::Remembered], ..ON_A_GRAPH };
const SEARCH: Primitive =
    Primitive { conduct: &[Conduct::Unplanned, Conduct::Threaded, Conduct::Unstoppable], ..ON_A_GRAPH };

pub(super) fn graph_facts(operands: &Operands) -> Option<GraphFacts> {
    if let Facts::Graph(graph) = operands.args[0] { Some(*graph) } else { None }
}

pub static VERTEX_COUNT: Entry = Entry::new(
    Primitive {
        name: "vertex_count",
        shape: |operands| {
            Ok(graph_facts(operands)
                .map_or(Facts::Unknown, |graph| Facts::Constant(Constant::Int(graph.vertices as i64))))
        },
        ..LOOKUP
    },
    |call| Ok(Value::Int(call.args[0].outline().facts.vertices as i64)),
)
.on_nodes(|_, call| (VERTEX_COUNT.kernel)(call));

pub static EDGE_COUNT: Entry =
    Entry::new(Primitive { name: "edge_count", conduct: ON_A_GRAPH.conduct, ..LOOKUP }, |call| {
        Ok(Value::Int(call.graph().edge_count() as i64))
    })
    .on_nodes(|_, call| Ok(Value::Int(call.parts().edge_count() as i64)));

pub static OUT_DEGREE: Entry =
    Entry::new(Primitive { name: "out_degree", ..DEGREES }, |call| Ok(call.graph().out_degrees()?.into()))
        .on_nodes(|nodes, call| nodes.on_parts(GraphWork::Degrees(End::Source), call.parts()));

pub static IN_DEGREE: Entry =
    Entry::new(Primitive { name: "in_degree", ..DEGREES }, |call| Ok(call.graph().in_degree_vector()?.into()))
        .on_nodes(|nodes, call| nodes.on_parts(GraphWork::Degrees(End::Target), call.parts()));

pub static VERTEX: Entry =
    Entry::new(Primitive { name: "vertex", operands: &[Kind::Graph, Kind::Any], ..LOOKUP }, |call| {
        let (graph, label) = (call.args[0].outline(), &call.args[1]);
        let text = match *label {
            Value::String(_) | Value::Int(_) => label.to_text(None),
            Value::Float(number) if number.fract() == 0.0 => format!("{number:.0}"),
            _ => return Err(fault!("a label is an Int or a String")),
        };
        let found = graph.labels.find(&text).filter(|&vertex| vertex < graph.facts.vertices);
        found
            .map(|vertex| Value::Int(vertex as i64))
            .ok_or_else(|| fault!("the graph has no vertex with the label `{text}`"))
    })
    .on_nodes(|_, call| (VERTEX.kernel)(call));

pub static LABEL: Entry = Entry::new(
    Primitive { name: "label", operands: &[Kind::Graph, Kind::Float], result: Kind::String, ..LOOKUP },
    |call| Ok(Value::String(call.args[0].outline().labels.of(named_vertex(&call)? as usize).into())),
)
.on_nodes(|_, call| (LABEL.kernel)(call));

/// The second operand, as a vertex of the first.
fn named_vertex(call: &Call) -> Result<u32> {
    vertex(call.args[1].float(), call.args[0].outline().facts.vertices)
}

/// The least weight and the greatest.
pub static WEIGHT_RANGE: Entry = Entry::new(
    Primitive {
        name: "weight_range",
        result: Kind::Tuple(&[Kind::Float; 2]),
        derivative: Derivative::Refused(&[0]),
        conduct: ON_A_GRAPH.conduct,
        ..LOOKUP
    },
    |call| Ok(Value::Tuple(call.graph().out.weight_range().map(Value::Float).into())),
)
.on_nodes(|_, call| Ok(Value::Tuple(call.parts().weight_range().map(Value::Float).into())));

pub static COMPONENTS: Entry =
    Entry::new(Primitive { name: "components", numbers: Numbers::Positions, ..SEARCH }, |call| {
        Ok(Dense::column(components::lowest_members(call.graph())?).into())
    })
    .on_nodes(|nodes, call| nodes.on_parts(GraphWork::Components, call.parts()));

pub static TRIANGLES: Entry =
    Entry::new(Primitive { name: "triangles", on_blocks: BlockForm::Gather, ..SEARCH }, |call| {
        Ok(Dense::column(triangles::per_vertex(call.context, call.graph())?).into())
    });

/// From a source, where no weight is negative.
pub static DISTANCES: Entry = Entry::new(
    Primitive {
        name: "distances",
        operands: &[Kind::Graph, Kind::Float],
        derivative: Derivative::Refused(&[0]),
        ..SEARCH
    },
    |call| Ok(Dense::column(distances::from_source(call.context, &call.graph().out, named_vertex(&call)?)?).into()),
)
.on_nodes(|nodes, call| nodes.on_parts(GraphWork::Distances(named_vertex(&call)?), call.parts()));
