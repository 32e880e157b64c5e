//! A pass that lists its updates, and so costs nothing for the vertices that it does not touch.

use marlin_compiler::edges::Effect;
use marlin_compiler::facts::Precision;

use super::frame::Word;
use super::{Job, Outcome};
use crate::matrix::Dense;
use crate::memory::Array;
use crate::value::Value;

/// As the compiled code writes it.
#[repr(C)]
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
pub struct Update {
    pub vertex: u32,
    pub vector: u32,
    pub value: f64,
}

impl Job<'_> {
    /// Gives the vertices that have changed. `operands` are dropped, so that `vectors` can change in place.
    pub fn by_list(&self, operands: &mut [Value], vectors: &mut [Dense]) -> Outcome<Array<f64>> {
        let per_edge = self.body.actions.iter().filter(|action| matches!(action.effect, Effect::Update { .. })).count();
        let (frame, shared) = (self.frame(operands), &*operands);
        let list = |(chunk, edges): (std::ops::Range<usize>, usize)| {
            let mut updates = Array::<Update>::scratch(if self.spec.stops_early {
                edges.min(chunk.len())
            } else {
                edges * per_edge
            })?;
            let (mut frame, start) = (frame.clone(), updates.as_mut_ptr() as usize);
            frame.0[Word::Cursor as usize] = start;
            // SAFETY: each update in the body lists at most one entry an edge, and one a vertex if the loop stops early.
            unsafe { self.run_chunk(&mut frame, chunk, shared)? };
            updates.truncate((frame.0[Word::Cursor as usize] - start) / size_of::<Update>());
            Ok(updates)
        };
        let mut lists = super::in_turns(self.frontier.chunks(self.lists, self.threads), self.threads, list)?;
        operands.fill(Value::Nothing);
        // A pull lists each vertex once, in order.
        if let Some((all, rest)) = lists.split_first_mut().filter(|_| !self.spec.stops_early) {
            rest.iter_mut().try_for_each(|more| all.extend(&std::mem::take(more)))?;
            // In f32, each vertex's sum must be rounded once.
            if self.wants_changed || vectors.iter().any(|vector| vector.precision() == Precision::F32) {
                all.sort_by_key(|update| (update.vertex, update.vector));
            }
        }
        let mut changed = Array::<f64>::with_capacity(if self.wants_changed {
            lists.iter().map(|list| list.len()).sum()
        } else {
            0
        })?;
        if lists.iter().any(|list| !list.is_empty()) {
            vectors.iter_mut().try_for_each(Dense::make_own)?;
        }
        for same in lists.iter().flat_map(|list| list.chunk_by(|a, b| (a.vertex, a.vector) == (b.vertex, b.vector))) {
            let (vertex, combine, vector) = (
                same[0].vertex as usize,
                self.body.vectors[same[0].vector as usize],
                &mut vectors[same[0].vector as usize],
            );
            let old = vector.get(vertex, 0);
            vector.set(vertex, 0, same.iter().fold(old, |total, update| combine.apply(total, update.value)));
            if self.wants_changed
                && super::differs(old, vector.get(vertex, 0))
                && changed.last() != Some(&(vertex as f64))
            {
                changed.push(vertex as f64)?;
            }
        }
        Ok(changed)
    }
}
