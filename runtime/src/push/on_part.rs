//! A `push` over one part of a graph, and the merging of all parts' updates into one strip of the vectors.
//!
//! A node gathers its updates in a copy of the vertices that its edges touch, as a thread does for the hubs.

use std::sync::LazyLock;

use marlin_compiler::edges::{Body, Choice, Combine, EdgeOptions, Role};
use marlin_compiler::facts::Element;
use marlin_compiler::ops::End;
use serde::{Deserialize, Serialize};

use super::{EdgeLoops, Outcome, Request, differs};
use crate::base::{Context, PerProcess, Result};
use crate::graph::part::Part;
use crate::graph::{Graph, members};
use crate::kernels::select::rows_at;
use crate::matrix::{Dense, Matrix};
use crate::memory::Array;
use crate::value::Value;

const MOST_COMPILED: usize = 64;

/// The loops know their body by its address.
type Compiled = (Box<Body>, EdgeLoops);

/// Those that this process is not running now, oldest first.
static COMPILED: LazyLock<PerProcess<Vec<Compiled>>> = LazyLock::new(PerProcess::default);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PartLoop {
    pub body: Body,
    pub roles: Vec<Role>,
    pub options: EdgeOptions,
}

impl PartLoop {
    /// `given` has a value for each role. The rows for the sources are the strip that starts at the vertex `first`.
    /// Those for the targets come in the ascending order of their vertices, and so do the updates.
    pub fn run(
        &self,
        context: &Context,
        part: Part,
        chosen: Option<&Matrix>,
        first: usize,
        given: &[Value],
    ) -> Result<(Vec<Matrix>, Outcome<Choice>)> {
        let (Part { lists, ends, ranks }, vectors) = (part, self.body.vectors.len());
        let vertices = lists.vertices();
        let in_own_order = |rows: &Dense, end: End| match end {
            End::Source => rows_at(rows, vertices, rows.rows(), |row| row),
            End::Target => rows_at(rows, vertices, ranks.len(), |target| ranks[target] as usize),
        };
        let operand = |(number, (role, given)): (usize, (&Role, &Value))| -> Result<Value> {
            Ok(match *role {
                Role::Updates(..) => {
                    Dense::column(Array::collect(vertices, std::iter::repeat(self.body.vectors[number].identity()))?)
                        .into()
                }
                Role::Rows(_, End::Source) => {
                    let sources = ends[0].as_slice::<f64>();
                    rows_at(given.dense(), vertices, sources.len(), |source| sources[source] as usize - first)?.into()
                }
                Role::Rows(_, end) => in_own_order(given.dense(), end)?.into(),
                Role::Vertices(end) => in_own_order(&ends[end as usize], end)?.into(),
                Role::Whole(_) => given.clone(),
            })
        };
        let mut operands = self.roles.iter().zip(given).enumerate().map(operand).collect::<Result<Vec<_>>>()?;
        let graph = &Graph::of_sorted(lists, ranks.len());
        let known = {
            let mut all = COMPILED.lock();
            all.iter().rposition(|known| *known.0 == self.body).map(|position| all.remove(position))
        };
        let (body, mut loops) = known.unwrap_or_else(|| (self.body.clone().into(), EdgeLoops::new(self.options)));
        loops.options = self.options;
        let outcome =
            loops.run(context, Request { body: &body, graph, frontier: chosen, wants_changed: false }, &mut operands);
        let mut all = COMPILED.lock();
        all.push((body, loops));
        let excess = all.len().saturating_sub(MOST_COMPILED);
        all.drain(..excess);
        drop(all);

        let updates = |(role, vector): (&Role, &Value)| -> Result<Matrix> {
            if outcome.is_err() {
                return Ok(Dense::zeros(0, 1, Element::F64)?.into());
            }
            if let Role::Updates(_, End::Source) = role {
                return Ok(vector.dense().clone().window(0..ends[0].rows(), 0..1).into());
            }
            let mut ascending = Array::<f64>::scratch(ranks.len())?;
            ranks.iter().zip(vector.dense().as_slice()).for_each(|(&rank, &update)| ascending[rank as usize] = update);
            Ok(Dense::column(ascending).into())
        };
        let updates = self.roles.iter().zip(&operands).take(vectors).map(updates).collect::<Result<_>>()?;
        Ok((updates, outcome.map(|finished| finished.choice)))
    }
}

/// `given` has for each vector its strip, which starts at the vertex `first`, and then vertices and their updates for
/// each end, or nothing. Gives the new strips, and the vertices that have changed if those are wanted.
pub fn merge(combines: &[Combine], first: usize, wants_changed: bool, given: &mut [Value]) -> Result<Vec<Matrix>> {
    let rows = given[0].matrix().rows();
    let (mut changed, mut results) =
        (Array::<u64>::zeroed(if wants_changed { rows.div_ceil(64) } else { 0 })?, Vec::new());
    for (&combine, given) in combines.iter().zip(given.chunks_mut(5)) {
        let old = given[0].take_matrix();
        let mut new = old.clone().into_own_f64()?;
        let lists = || given[1..].as_chunks().0.iter().filter(|[vertices, _]| vertices.given().is_some());
        let totals = new.as_mut_slice::<f64>();
        for [vertices, updates] in lists() {
            let updates = updates.matrix().to_f64()?;
            for (&vertex, &update) in vertices.matrix().to_f64()?.as_slice::<f64>().iter().zip(updates.as_slice()) {
                let total = &mut totals[vertex as u32 as usize - first];
                *total = combine.apply(*total, update);
            }
        }
        let new = new.converted(old.element().numeric())?;
        for [vertices, _] in lists().filter(|_| wants_changed) {
            for row in vertices.matrix().to_f64()?.as_slice::<f64>().iter().map(|&vertex| vertex as usize - first) {
                changed[row / 64] |= u64::from(differs(old.get(row, 0), new.get(row, 0))) << (row % 64);
            }
        }
        results.push(new.into());
    }
    let count = changed.iter().map(|word| word.count_ones() as usize).sum();
    let changed = members(changed.iter().copied()).map(|row| (first + row as usize) as f64);
    results.push(Dense::column(Array::collect(count, changed)?).into());
    Ok(results)
}
