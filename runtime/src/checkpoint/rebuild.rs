//! The values that take more than reading, in any format.

use marlin_compiler::ops::Op;
use marlin_compiler::plan::Work;

use crate::apply;
use crate::base::{Context, Result};
use crate::blocks::driver::{Driver, Step};
use crate::blocks::stored::{Arrays, are_lists, damaged, require};
use crate::graph::{Adjacency, Graph, Labels};
use crate::value::Value;

pub fn require_labels_for(labels: &Labels, vertices: usize) -> Result<()> {
    require(match labels {
        Labels::CountedFrom(_) => true,
        Labels::Numbers(numbers) => numbers.len() == vertices,
        Labels::Huge(numbers) => numbers.len() == vertices,
        Labels::Names(names) => names.len() == vertices,
    })
}

/// From the starts, the 32-bit targets and any weights.
pub fn graph_from(arrays: &mut impl Arrays, directed: bool, is_weighted: bool, labels: Labels) -> Result<Value> {
    let (starts, targets) = (arrays.next::<usize>()?, arrays.next::<u32>()?);
    let (weights, vertices) = (is_weighted.then(|| arrays.next()).transpose()?, starts.len().saturating_sub(1));
    require(u32::try_from(vertices).is_ok_and(|end| are_lists(&starts, &targets, vertices, end)))?;
    require(weights.as_ref().is_none_or(|weights| weights.len() == targets.len()))?;
    require_labels_for(&labels, vertices)?;
    Ok(Value::Graph(Graph::new(Adjacency::new(starts, targets, weights).into(), directed, labels.into()).into()))
}

pub fn factors_of(context: &Context, driver: &Driver, original: Value) -> Result<Value> {
    let shape = original.shape().filter(|shape| shape.rows == shape.cols).ok_or_else(damaged)?;
    let step = Step { work: &Work::Apply(Op::Factor), results: &[Some(shape)], wants_rows: false, reuse: None };
    let mut args = [original.clone()];
    let factors = match driver.run(context, step, &mut args)? {
        Some(mut results) => results.swap_remove(0),
        None => apply::apply(context, &Op::Factor, &mut args)?,
    };
    factors.factors().original.get_or_init(|| original);
    Ok(factors)
}
