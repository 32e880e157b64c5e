//! Runs dense work as it is written, without a plan: slices where they lie, and sizes that change at no cost.
//!
//! It takes small work in loops, and work of any size that assigns to windows or changes its sizes, unless a plan could
//! save much of it. That choice follows from the program and the sizes alone, so a run's bits repeat.

mod compute;
mod liveness;
pub mod measure;
pub mod piece;
mod run;
mod schedule;
mod translate;

use std::time::Instant;

use marlin_compiler::facts::Facts;
use marlin_compiler::ops::{Conduct, Op, infer};
use marlin_compiler::plan::Inputs;
use marlin_compiler::program::{Apply, Program, Segment};
use smallvec::SmallVec;

use super::caller::{LONGEST_STEP_SECONDS, ROUND_SECONDS};
use super::code::Code;
use super::stats::Measure;
use super::{Flow, Machine};
use crate::memory;
use crate::value::Value;
use measure::{Load, Place};
use piece::{Content, Piece};
pub use run::{Memory, Run};
pub use schedule::{Schedule, schedule};

/// Up to this many elements, going through a plan's steps takes longer than fusing more could save.
const SMALL: usize = 1 << 14;
/// The elements that can be wasted in the time that it takes to run a plan, and to make one.
const MOST_WASTE: [usize; 2] = [1 << 12, 1 << 17];
/// The elements that it may make beyond twice those that it assigns.
pub const MOST_STORED: usize = 1 << 19;
const SECONDS_PER_ELEMENT: f64 = 5e-10;
const MOST_VARIANTS: usize = 16;

#[derive(Default)]
pub struct Pieces {
    /// By segment, the most recently used last.
    known: Vec<Vec<Known>>,
    memory: Memory,
}

pub struct Known {
    pub start: usize,
    pub piece: Piece,
    /// As they were last measured.
    pub places: Vec<Place>,
    /// Whether it ran the last time that it was measured, and whether it has run with different sizes.
    pub has_run: bool,
    pub has_varied: bool,
    last_sizes: Option<usize>,
    schedules: Vec<Schedule>,
}

impl Pieces {
    pub fn free_memory(&mut self) {
        self.memory = Memory::default();
    }

    /// The piece that was last tried from a segment's statement on.
    pub fn latest(&self, segment: usize, start: usize) -> Option<&Known> {
        self.known.get(segment)?.iter().rfind(|known| known.start == start)
    }
}

pub enum Attempt {
    /// Up to this statement.
    Ran(usize),
    NeedsThreads,
    NeedsPlan,
}

/// Whether a statement that is no part of a piece can run by itself, with nothing for a plan to rewrite.
fn stands_alone(apply: &Apply) -> bool {
    let is_plain = matches!(apply.op, Op::Call(_) | Op::Join { .. } | Op::Diagonal | Op::Select(_) | Op::Assign(..));
    apply.op.is(Conduct::Unplanned) || is_plain && !apply.op.is(Conduct::Threaded) && apply.op.strips().is_none()
}

impl Machine<'_> {
    /// Runs some of the statements from `start` on, if that is better done without a plan.
    #[inline]
    pub(super) fn run_directly(&mut self, segment: &Segment, start: usize) -> Flow<Attempt> {
        let has_updates = || segment.applies[start..].iter().any(|apply| matches!(apply.op, Op::Assign(..)));
        if !self.may_run_directly() || segment.depth == 0 && !has_updates() {
            return Ok(Attempt::NeedsPlan);
        }
        let Known { piece, places, has_run, has_varied, last_sizes, schedules, .. } =
            self.pieces.find(self.program, self.code, &self.cells, segment, start);
        if piece.end == start {
            return self.run_alone(segment, start);
        }
        let most_bytes = self.driver.cluster.large[0];
        let load = measure::measure(piece, &self.cells, &mut self.words, places);
        let load = load.filter(|load| pays(piece, load, segment.depth > 0) && 8.0 * (load.largest as f64) < most_bytes);
        *has_run = false;
        let Some(load) = load else { return Ok(Attempt::NeedsPlan) };
        let suits =
            |schedule: &Schedule| places.iter().zip(&schedule.classes).all(|(place, class)| place.class() == *class);
        let chosen = recent(schedules, suits, || schedule(piece, places.iter().map(Place::class).collect()));
        // A plan writes over what it no longer needs, while a piece holds all that it makes.
        let stored = chosen
            .temporaries
            .iter()
            .chain(&chosen.lasting)
            .map(|&id| places[id].cells())
            .fold(0, usize::saturating_add);
        if stored > MOST_STORED.max(load.assigned.saturating_mul(2)) || 8.0 * stored as f64 >= most_bytes {
            return Ok(Attempt::NeedsPlan);
        }
        *has_run = true;
        *has_varied |= last_sizes.replace(load.sizes).is_some_and(|last| last != load.sizes);
        if self.caller.is_some() {
            let seconds = ROUND_SECONDS + (load.total + load.waste) as f64 * SECONDS_PER_ELEMENT;
            if !self.affords(if seconds > LONGEST_STEP_SECONDS { f64::INFINITY } else { seconds }) {
                return Ok(Attempt::NeedsThreads);
            }
        }

        let started = self.start_measuring();
        let Some(Known { piece, places, schedules, .. }) = self.pieces.known[segment.id].last_mut() else {
            return Ok(Attempt::NeedsPlan);
        };
        let Some(schedule) = schedules.last_mut() else { return Ok(Attempt::NeedsPlan) };
        let (context, words, cells) = (&self.context, &mut self.words, &mut self.cells);
        let (end, outcome) = (
            piece.end,
            Run { context, piece, places, words, cells, memory: &mut self.pieces.memory }.through(schedule),
        );
        outcome.map_err(|(fault, site)| self.stop(fault, site))?;
        self.record_direct(&segment.applies[start..end], started, 1);
        Ok(Attempt::Ran(end))
    }

    #[inline]
    pub(super) fn start_measuring(&self) -> Option<Instant> {
        self.stats.is_some().then(|| (memory::take_peak(), Instant::now()).1)
    }

    #[inline]
    pub(super) fn record_direct(&mut self, applies: &[Apply], started: Option<Instant>, runs: usize) {
        if let (Some(started), Some(stats)) = (started, &mut self.stats) {
            let measure = Measure {
                runs: runs as u64,
                time: started.elapsed(),
                peak_bytes: memory::take_peak(),
                ..Measure::default()
            };
            stats.record(applies.iter().map(|apply| apply.site).collect(), measure);
        }
    }

    #[inline]
    pub(super) fn may_run_directly(&self) -> bool {
        self.options.optimize && self.driver.cluster.forced.multiply.is_none()
    }

    fn run_alone(&mut self, segment: &Segment, position: usize) -> Flow<Attempt> {
        let apply = &segment.applies[position];
        if segment.depth == 0
            || !stands_alone(apply)
            || !apply.op.is(Conduct::Unplanned) && !self.is_small(segment, apply)
        {
            return Ok(Attempt::NeedsPlan);
        }
        if self.caller.is_some() && !self.may_apply_here(&apply.op) {
            return Ok(Attempt::NeedsThreads);
        }
        self.lay_out_to_grow(apply);
        self.run_apply(apply).map(|()| Attempt::Ran(position + 1))
    }

    /// Whether a statement is sound, changes from round to round, and has only small dense operands and results.
    fn is_small(&self, segment: &Segment, apply: &Apply) -> bool {
        let facts: SmallVec<[Facts; 4]> = apply.args.iter().map(|arg| self.facts(arg.value)).collect();
        let Ok(inferred) = infer(&apply.op, &facts.iter().collect::<SmallVec<[_; 4]>>()) else { return false };
        // What these cost follows the part that they change.
        let is_update = matches!(apply.op, Op::Join { .. } | Op::Assign(..));
        let most = (self.driver.cluster.large[0] / 8.0).min(if is_update { f64::INFINITY } else { SMALL as f64 });
        let is_small = |facts: &Facts| {
            let cells = |rows: Option<usize>, cols: Option<usize>| rows.unwrap_or(1) as f64 * cols.unwrap_or(1) as f64;
            facts.matrix().is_none_or(|matrix| matrix.sparse == Some(false) && cells(matrix.rows, matrix.cols) < most)
        };
        let is_plain = |(value, facts): (usize, &Facts)| {
            facts.matrix().is_none() || Content::of(&self.cells[self.code.cell_of[value]]) != Content::Other
        };
        (segment.reach == 0 || self.program.values[apply.result].varies_to >= segment.depth)
            && apply.args.iter().map(|arg| arg.value).zip(&facts).all(is_plain)
            && facts.iter().chain([&inferred.facts]).all(|facts| is_small(facts) && !matches!(facts, Facts::Graph(_)))
    }
}

fn pays(piece: &Piece, load: &Load, repeats: bool) -> bool {
    let suits = match load.largest <= SMALL {
        true => repeats,
        false => (piece.writes_windows || piece.changes_size && piece.is_flat) && !piece.is_cut_short,
    };
    suits && load.waste <= MOST_WASTE[usize::from(piece.changes_size)].max(load.total / 16)
}

impl Pieces {
    /// Makes the piece that is all of a segment the latest, if there is one and its sizes are sound.
    pub fn measure_whole(
        &mut self,
        program: &Program,
        code: &Code,
        cells: &[Value],
        words: &mut [u64],
        segment: &Segment,
    ) -> Option<()> {
        let known = self.find(program, code, cells, segment, 0);
        (known.piece.end == segment.applies.len()).then_some(())?;
        // Compiled code relies on the places of a run.
        let sizes = measure::measure(&known.piece, cells, words, &mut known.places).map(|load| load.sizes);
        known.has_run &= sizes == known.last_sizes;
        sizes.map(drop)
    }

    #[inline]
    fn find(&mut self, program: &Program, code: &Code, cells: &[Value], segment: &Segment, start: usize) -> &mut Known {
        if self.known.len() <= segment.id {
            self.known.resize_with(segment.id + 1, Vec::new);
        }
        let serves = |known: &Known| {
            known.start == start
                && known.piece.expects.iter().all(|&(cell, content)| Content::of(&cells[cell]) == content)
        };
        recent(&mut self.known[segment.id], serves, || {
            let piece = translate::translate(program, code, cells, segment, start);
            Known {
                start,
                places: vec![Place::default(); piece.nodes.len()],
                piece,
                has_run: false,
                has_varied: false,
                last_sizes: None,
                schedules: Vec::new(),
            }
        })
    }
}

/// The item that suits, which is made if there is none, and moved to the end.
#[inline]
fn recent<T>(items: &mut Vec<T>, suits: impl Fn(&T) -> bool, make: impl FnOnce() -> T) -> &mut T {
    match items.iter().rposition(suits) {
        Some(position) if position + 1 == items.len() => {}
        Some(position) => items[position..].rotate_left(1),
        None => {
            items.drain(..items.len().saturating_sub(MOST_VARIANTS));
            items.push(make());
        }
    }
    items.last_mut().expect("one has been found or made")
}
