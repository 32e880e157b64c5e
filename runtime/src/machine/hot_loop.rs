//! Decides when a loop runs as machine code, and hands control to it and back.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::code::Address;
use super::compiled::{LoopCode, Situation};
use super::direct::MOST_STORED;
use super::{EAGER, Flow, Machine};

/// Interpreting this many rounds takes about as long as compiling them.
const ROUNDS_BEFORE_COMPILING: u32 = if EAGER { 4 } else { 10_000 };
/// A round with matrix work counts as several.
const SEGMENT_ROUNDS: u32 = 4;
/// After this many entries in a row that each got through less than a round, the compiled code is given up.
const MOST_FUTILE_ENTRIES: u32 = if EAGER { 4 } else { 1000 };
/// A second attempt knows of the sizes that have varied since the first, and of the branches that have been taken.
const MOST_ATTEMPTS: u32 = 2;

#[derive(Clone)]
pub enum Heat {
    Warming { rounds: u32, attempts: u32 },
    Compiled { code: Arc<LoopCode>, futile_entries: u32, attempts: u32 },
    Interpreted,
}

impl Default for Heat {
    fn default() -> Self {
        Heat::Warming { rounds: 0, attempts: 0 }
    }
}

impl Machine<'_> {
    /// Returns where the interpreter goes on: at the start of the round, or wherever the compiled code got to.
    #[inline]
    pub(super) fn next_round(&mut self, number: usize) -> Flow<Address> {
        let own = &self.code.loops[number];
        match &mut self.loops[number] {
            Heat::Interpreted => {}
            Heat::Warming { rounds: rounds @ ..ROUNDS_BEFORE_COMPILING, .. } => {
                *rounds += if own.segments.is_empty() || EAGER { 1 } else { SEGMENT_ROUNDS }
            }
            &mut Heat::Warming { attempts, .. } => self.loops[number] = self.compiled(number, attempts + 1),
            Heat::Compiled { code, futile_entries: MOST_FUTILE_ENTRIES.., attempts } => {
                let may_improve = *attempts < MOST_ATTEMPTS || code.is_outdated(&self.cells);
                self.loops[number] =
                    if may_improve { Heat::Warming { rounds: 0, attempts: *attempts } } else { Heat::Interpreted };
            }
            Heat::Compiled { code, futile_entries, .. } => {
                let is_watched = self.progress.is_watched.load(Ordering::Relaxed);
                let stop = if is_watched { &self.progress.pulse } else { &*self.context.cancel.flag };
                let crossed = |inner: usize| self.plans.forget_for(&self.code.loops[inner]);
                // SAFETY: the registers are this program's, and a round is about to start.
                let exit = unsafe { code.run(&mut self.words, &mut self.cells, &mut self.frame, stop, crossed) };
                if is_watched {
                    stop.store(false, Ordering::Relaxed);
                }
                let has_helped = matches!(&exit, Ok(Some(exit)) if exit.has_finished_a_round);
                let has_ended = matches!(&exit, Ok(Some(exit)) if own.has_ended_at(exit.address));
                *futile_entries = if has_helped { 0 } else { *futile_entries + u32::from(!has_ended) };
                return Ok(exit.map_err(|fault| self.stop(fault, 0))?.map_or(own.body.start, |exit| exit.address));
            }
        }
        Ok(own.body.start)
    }

    #[cold]
    fn compiled(&self, number: usize, attempts: u32) -> Heat {
        let situation = Situation {
            program: self.program,
            code: self.code,
            cells: &self.cells,
            pieces: &self.pieces,
            paces: &self.paces,
            has_room_for_lines: ((8 * MOST_STORED) as f64) < self.driver.cluster.large[0],
        };
        let code = self.options.optimize.then(|| LoopCode::compile(situation, number)).flatten();
        code.map_or(Heat::Interpreted, |code| Heat::Compiled { code: code.into(), futile_entries: 0, attempts })
    }
}
