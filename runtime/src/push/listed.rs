//! A pass that lists its updates, and so costs nothing for the vertices that it does not touch.

use marlin_compiler::edges::{Combine, Effect};
use marlin_compiler::facts::Precision;

use super::frame::Word;
use super::{Job, Outcome};
use crate::matrix::{Dense, Real, with_real};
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
        let mut changed = Array::<f64>::scratch(lists.iter().map(|list| list.len()).sum())?;
        let (mut count, has_updates) = (0, !changed.is_empty());
        for (number, vector) in vectors.iter_mut().enumerate().filter(|_| has_updates) {
            if !vector.is_row_major() || !vector.is_sole_owner() {
                *vector = vector.copied()?;
            }
            for list in &lists {
                let (combine, changed) = (self.body.vectors[number], &mut changed[count..]);
                count += with_real!(vector.precision(), T => apply::<T>(list, number as u32, combine, 0, vector.as_mut_slice(), changed));
            }
        }
        changed.truncate(if self.wants_changed { count } else { 0 });
        if vectors.len() > 1 {
            changed.sort_by(f64::total_cmp);
            changed.dedup();
        }
        Ok(changed)
    }
}

/// Makes one vector's updates, in its elements from the vertex `first` on. Gives how many vertices it has written to `changed`.
pub fn apply<T: Real>(
    updates: &[Update],
    vector: u32,
    combine: Combine,
    first: usize,
    elements: &mut [T],
    changed: &mut [f64],
) -> usize {
    let mut count = 0;
    for same in
        updates.chunk_by(|a, b| (a.vertex, a.vector) == (b.vertex, b.vector)).filter(|same| same[0].vector == vector)
    {
        let element = &mut elements[same[0].vertex as usize - first];
        let old = element.wide();
        *element = T::of(same.iter().fold(old, |total, update| combine.apply(total, update.value)));
        changed[count] = same[0].vertex.into();
        count += usize::from(super::differs(old, element.wide()));
    }
    count
}
