//! A pass that adds into accumulators, which are then merged into the vectors on all threads.

use marlin_compiler::edges::Combine;
use rayon::prelude::*;

use super::frontier::bitmap_of;
use super::spec::Sink;
use super::{Job, Outcome, differs, frame};
use crate::base::{Result, parallel};
use crate::graph::members;
use crate::matrix::{Dense, Real, with_real};
use crate::memory::Array;
use crate::simd::vectorized;
use crate::value::Value;

/// Vertices are merged this many at a time, which is a whole number of a bitmap's words.
const PIECE: usize = 2048;

fn cleared(length: usize, combine: Combine) -> Result<Array<f64>> {
    let mut accumulator = Array::scratch(length)?;
    parallel::for_each_piece(&mut accumulator, parallel::rows_per_task(1) * 8, |_, piece| {
        piece.fill(combine.identity())
    });
    Ok(accumulator)
}

impl Job<'_> {
    /// Gives the vertices that have changed. `operands` are dropped, so that `vectors` can change in place.
    pub fn by_accumulators(&self, operands: &mut [Value], vectors: &mut [Dense]) -> Outcome<Array<f64>> {
        let vertices = self.lists.vertices();
        let sinks = || self.spec.sinks.iter().zip(&self.body.vectors);
        let shared = sinks().map(|(&sink, &combine)| cleared(if sink == Sink::Copy { 0 } else { vertices }, combine));
        let mut shared = shared.collect::<Result<Vec<_>>>()?;
        let mut common = self.frame(operands);
        shared
            .iter_mut()
            .enumerate()
            .for_each(|(vector, shared)| common.0[frame::of_vector(vector)] = shared.as_mut_ptr() as usize);
        let (chunks, read) = (self.frontier.chunks(self.lists, self.threads), &*operands);
        // Each thread has the same chunks in every run, so that sums into its copies repeat exactly.
        let copies = super::in_turns((0..self.threads).collect(), self.threads, |thread| {
            let (mut frame, mut own) = (common.clone(), Vec::new());
            for (vector, (&sink, &combine)) in sinks().enumerate() {
                own.push(Array::scratch(if matches!(sink, Sink::Own | Sink::Atomic) { 0 } else { self.hubs })?);
                own[vector].fill(combine.identity());
                frame.0[frame::of_vector(vector) + 1] = own[vector].as_mut_ptr() as usize;
            }
            for (chunk, _) in chunks.iter().skip(thread).step_by(self.threads) {
                // SAFETY: each accumulator has the length that its sink relies on, and the chunk is this thread's alone.
                unsafe { self.run_chunk(&mut frame, chunk.clone(), read)? };
            }
            Ok(own)
        })?;
        operands.fill(Value::Nothing);

        let mut changed = Array::<u64>::zeroed(vertices.div_ceil(64))?;
        for (vector, (&sink, &combine)) in sinks().enumerate() {
            let merge = Merge {
                combine,
                shared: &shared[vector],
                copies: copies.iter().map(|own| &*own[vector]).collect(),
                ranks: self.order.filter(|_| sink == Sink::ListedHubs).map(|order| &*order.position),
                wants_changed: self.wants_changed,
            };
            if !vectors[vector].is_row_major() || !vectors[vector].is_sole_owner() {
                vectors[vector] = vectors[vector].copied()?;
            }
            let touched = if sink == Sink::Copy { self.hubs } else { vertices };
            with_real!(vectors[vector].precision(), T => {
                let pieces = vectors[vector].as_mut_slice::<T>()[..touched].par_chunks_mut(PIECE).zip(changed.par_chunks_mut(PIECE / 64));
                pieces.enumerate().with_min_len(16).for_each(|(piece, (elements, changed))| merge.piece(piece * PIECE, elements, changed));
            });
        }
        if let Some(order) = self.order.filter(|_| self.spec.is_renumbered && self.wants_changed) {
            changed =
                bitmap_of(members(changed.iter().copied()).map(|vertex| order.original[vertex as usize]), vertices)?;
        }
        Ok(Array::collect(
            changed.iter().map(|word| word.count_ones() as usize).sum(),
            members(changed.iter().copied()).map(f64::from),
        )?)
    }
}

struct Merge<'a> {
    combine: Combine,
    shared: &'a [f64],
    copies: Vec<&'a [f64]>,
    /// Each vertex's place in the copies, where that is not its own number.
    ranks: Option<&'a [u32]>,
    wants_changed: bool,
}

impl Merge<'_> {
    fn piece<T: Real>(&self, first: usize, elements: &mut [T], changed: &mut [u64]) {
        let totals = &mut [0.0; PIECE][..elements.len()];
        totals.iter_mut().zip(&*elements).for_each(|(total, element)| *total = element.wide());
        let in_order = self.copies.iter().copied().filter(|_| self.ranks.is_none());
        for more in [self.shared].into_iter().chain(in_order).filter_map(|all| all.get(first..)) {
            match self.combine {
                Combine::Add => vectorized!(totals.iter_mut().zip(more).for_each(|(total, more)| *total += more)),
                combine => totals.iter_mut().zip(more).for_each(|(total, &more)| *total = combine.apply(*total, more)),
            }
        }
        for (total, &rank) in totals.iter_mut().zip(self.ranks.map_or(&[][..], |ranks| &ranks[first..])) {
            *total = self
                .copies
                .iter()
                .filter_map(|copy| copy.get(rank as usize))
                .fold(*total, |total, &more| self.combine.apply(total, more));
        }
        if self.wants_changed {
            for (word, (olds, totals)) in changed.iter_mut().zip(elements.chunks(64).zip(totals.chunks(64))) {
                let bit = |(bit, (old, &total)): (usize, (&T, &f64))| {
                    u64::from(differs(old.wide(), T::of(total).wide())) << bit
                };
                *word |= olds.iter().zip(totals).enumerate().map(bit).sum::<u64>();
            }
        }
        elements.iter_mut().zip(totals).for_each(|(element, total)| *element = T::of(*total));
    }
}
