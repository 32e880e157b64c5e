//! A pass that only asks whether an edge from the frontier reaches a vertex, as a breadth-first search does.
//!
//! The compiled code then takes no edges: it lists the update that each vertex would get. Which are reached is found here, by
//! marking the ends of the frontier's edges, or by looking for the frontier among the in-edges of the vertices that would change.
//! Choosing between those is from Beamer, Asanović and Patterson, "Direction-Optimizing Breadth-First Search", SC 2012.

use super::frame::Word;
use super::frontier::bitmap_of_ascending;
use super::listed::{Update, apply};
use super::{Job, Outcome, in_turns};
use crate::base::{Result, parallel};
use crate::graph::{Adjacency, members};
use crate::matrix::{Dense, with_real};
use crate::memory::Array;
use crate::simd::prefetch_near;
use crate::value::Value;

/// A task's vertices, whose updates stay in the cache. It is a whole number of a bitmap's words.
const PIECE: usize = 1 << 12;
/// How many vertices ahead their edges are fetched.
const AHEAD: usize = 16;
/// Looking through a vertex's in-edges takes about as long as marking this many edges.
const EDGES_PER_LOOK: usize = 6;

fn has(bitmap: &[u64], vertex: u32) -> bool {
    bitmap[vertex as usize / 64] >> (vertex % 64) & 1 == 1
}

impl Job<'_> {
    /// Gives the vertices that have changed. `out` has the edges that leave the frontier, and if it `may_pull`, the job's own lists
    /// have those that enter a vertex. `operands` are dropped, so that `vectors` can change in place.
    pub fn by_reach(
        &self,
        out: &Adjacency,
        may_pull: bool,
        operands: &mut [Value],
        vectors: &mut [Dense],
    ) -> Outcome<Array<f64>> {
        let vertices = out.vertices();
        let mut space = Array::<Update>::scratch(vertices)?;
        let (frame, shared) = (self.frame(operands), &*operands);
        let marked = if may_pull { None } else { Some(self.marked(out)?) };
        let mut lists = in_turns(space.chunks_mut(PIECE).enumerate().collect(), self.threads, |(piece, updates)| {
            let (mut frame, start, first) = (frame.clone(), updates.as_mut_ptr() as usize, piece * PIECE);
            let reached = marked.as_ref().map(|marked| {
                let words = marked[first / 64..].iter().take(PIECE / 64).copied();
                members(words).map(|vertex| vertex + first as u32).collect::<Vec<u32>>()
            });
            frame.0[Word::Cursor as usize] = start;
            frame.0[Word::List as usize] = reached.as_ref().map_or(0, |reached| reached.as_ptr() as usize);
            // SAFETY: each vertex lists one update at most, and the code takes a list if nothing is pulled.
            unsafe {
                self.run_chunk(
                    &mut frame,
                    reached.as_ref().map_or(first..first + updates.len(), |reached| 0..reached.len()),
                    shared,
                )?
            };
            Ok(&mut updates[..(frame.0[Word::Cursor as usize] - start) / size_of::<Update>()])
        })?;
        operands.fill(Value::Nothing);

        if let Some(frontier) = self.frontier.list.as_deref().filter(|_| may_pull) {
            let pulls = EDGES_PER_LOOK * lists.iter().map(|list| list.len()).sum::<usize>() < self.frontier.edges;
            let bitmap = if pulls { bitmap_of_ascending(frontier, vertices)? } else { self.marked(out)? };
            lists = in_turns(lists, self.threads, |list| {
                self.context.check_cancelled()?;
                Ok(if pulls {
                    self.with_neighbour_in(&bitmap, list)
                } else {
                    kept(list, |list, at| has(&bitmap, list[at].vertex))
                })
            })?;
        }
        Ok(self.settle(&lists, vectors)?)
    }

    /// The ends of the frontier's edges.
    fn marked(&self, out: &Adjacency) -> Outcome<Array<u64>> {
        let (chunks, list) = (self.frontier.chunks(out, self.threads), self.frontier.list.as_deref());
        let mut copies = in_turns((0..self.threads).collect(), self.threads, |thread| {
            let mut marks = Array::<u64>::zeroed(out.vertices().div_ceil(64))?;
            let (words, targets) = (&mut marks[..], out.targets.as_ptr());
            for (chunk, _) in chunks.iter().skip(thread).step_by(self.threads) {
                self.context.check_cancelled()?;
                for place in chunk.clone() {
                    if let Some(&later) = list.and_then(|list| list.get(place + AHEAD)) {
                        prefetch_near(targets.wrapping_add(out.starts[later as usize]));
                    }
                    let ends = out.neighbours(list.map_or(place, |list| list[place] as usize));
                    ends.iter().for_each(|&end| words[end as usize / 64] |= 1 << (end % 64));
                }
            }
            Ok(marks)
        })?;
        let mut all = copies.swap_remove(0);
        copies.iter().for_each(|more| all.iter_mut().zip(more.iter()).for_each(|(all, more)| *all |= more));
        Ok(all)
    }

    fn with_neighbour_in<'u>(&self, frontier: &[u64], updates: &'u mut [Update]) -> &'u mut [Update] {
        let (starts, sources) = (&self.lists.starts[..], &self.lists.targets[..]);
        kept(updates, |updates, at| {
            if let Some(later) = updates.get(at + AHEAD) {
                prefetch_near(sources.as_ptr().wrapping_add(starts[later.vertex as usize]));
            }
            // Four at a time, so that most vertices take one branch, and the same.
            let vertex = updates[at].vertex as usize;
            let (first, last) = (starts[vertex], starts[vertex + 1] - 1);
            let has_one_from = |edge: usize| {
                (edge..edge + 4).fold(false, |found, edge| found | has(frontier, sources[edge.min(last)]))
            };
            (first..last + 1).step_by(4).any(has_one_from)
        })
    }

    /// Each list has the updates of its own piece of the vertices.
    fn settle(&self, lists: &[&mut [Update]], vectors: &mut [Dense]) -> Result<Array<f64>> {
        let Some(number) = lists.iter().find_map(|list| list.first()).map(|update| update.vector) else {
            return Ok(Array::default());
        };
        let (vector, combine) = (&mut vectors[number as usize], self.body.vectors[number as usize]);
        if !vector.is_row_major() || !vector.is_sole_owner() {
            *vector = vector.copied()?;
        }
        let mut changed = Array::<f64>::scratch(lists.iter().map(|list| list.len()).sum())?;
        let rooms = parallel::split(&mut changed, lists.iter().map(|list| list.len()));
        let counts = with_real!(vector.precision(), T => {
            let pieces = vector.as_mut_slice::<T>().chunks_mut(PIECE).enumerate().zip(lists).zip(rooms);
            parallel::map(pieces.collect(), |(((piece, elements), list), room)| Ok(apply(list, number, combine, piece * PIECE, elements, room)))?
        });
        // An update that rounds to the old value leaves a gap.
        let (mut start, mut end) = (0, 0);
        for (list, count) in lists.iter().zip(counts).filter(|_| self.wants_changed) {
            if start > end {
                changed.copy_within(start..start + count, end);
            }
            (start, end) = (start + list.len(), end + count);
        }
        changed.truncate(end);
        Ok(changed)
    }
}

/// `holds` gets a position, and finds the updates from there on as they were.
#[inline(always)]
fn kept(updates: &mut [Update], holds: impl Fn(&[Update], usize) -> bool) -> &mut [Update] {
    let mut count = 0;
    for at in 0..updates.len() {
        let stays = holds(updates, at);
        updates[count] = updates[at];
        count += usize::from(stays);
    }
    &mut updates[..count]
}
