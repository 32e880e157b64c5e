//! Shares out the rounds of a loop that are independent, once they have shown that it pays.
//!
//! Each thread has a machine of its own, and writes its rounds' parts of the same matrices. No bit depends on who ran a round.

use std::ops::Range;
use std::sync::atomic::Ordering;
use std::sync::{Mutex, PoisonError};
use std::time::Instant;

use marlin_compiler::facts::Element;

use super::code::{Counter, Instruction};
use super::independence::{Filled, Independent};
use super::{EAGER, Flow, Machine, Stop};
use crate::base::parallel;
use crate::matrix::{Dense, Matrix};
use crate::memory;
use crate::value::Value;
use crate::windows::Window;

/// Rounds that take less than this together are not worth waking a thread for. The first trial lasts as long.
const LEAST_SECONDS: f64 = if EAGER { 1e-6 } else { 60e-6 };
const LEAST_SHARE_SECONDS: f64 = if EAGER { 0.0 } else { 10e-6 };
const SHARES_PER_THREAD: usize = 16;
/// A loop that was too short is timed again after this many starts.
const STARTS_BETWEEN_TRIALS: u32 = 64;
/// No thread fills memory faster, which bounds what a round can have allocated.
const BYTES_PER_SECOND: f64 = 2e10;

/// Later rounds may need far more than the first, so rounds that make matrices are shared only with this much for each thread.
const LEAST_ROOM: f64 = 1e9;

/// What has been seen of how a loop is best run.
#[derive(Clone, Default)]
pub struct Pace {
    /// Whether the loop has started since it was last considered.
    pub is_fresh: bool,
    pub was_shared: bool,
    /// Whether it can run part by part, as far as has been seen since it started.
    pub may_run_in_parts: bool,
    seconds_per_round: f64,
    starts_until_trial: u32,
}

/// The rounds that are left, numbered from 0.
#[derive(Clone, Copy)]
struct Left {
    number: usize,
    counter: Counter,
    first: i64,
    count: usize,
    limit: u64,
}

impl Left {
    fn count_at(&self, round: usize) -> i64 {
        (i128::from(self.first) + round as i128 * i128::from(self.counter.step)).clamp(i64::MIN.into(), i64::MAX.into())
            as i64
    }
}

#[derive(Default)]
struct Queue {
    /// Each thread's rounds that have not begun. It takes others' last, so that it finds its own rows in its cache.
    waiting: Vec<Range<usize>>,
    goes_back: bool,
    /// The first rounds of the shares that are under way.
    running: Vec<usize>,
    failure: Option<(usize, Stop)>,
    has_cancelled: bool,
}

impl Queue {
    fn take(&mut self, thread: usize, share: usize) -> Option<Range<usize>> {
        let own = Some(thread).filter(|&own| !self.waiting[own].is_empty());
        let owner = own.or_else(|| self.waiting.iter().position(|rounds| !rounds.is_empty()))?;
        let Range { start, end } = &mut self.waiting[owner];
        let length = share.min(*end - *start);
        let is_from_start = (owner == thread) != self.goes_back;
        let first = if is_from_start { std::mem::replace(start, *start + length) } else { *end - length };
        *end -= if is_from_start { 0 } else { length };
        self.running.push(first);
        Some(first..first + length)
    }

    /// Gives whether the first error in order is now known, while later rounds still run.
    fn finish(&mut self, first: usize, outcome: Flow<()>) -> bool {
        self.running.retain(|&other| other != first);
        if let Err(stop) = outcome
            && self.failure.as_ref().is_none_or(|known| first < known.0)
        {
            self.failure = Some((first, stop));
            self.waiting.iter_mut().for_each(|rounds| rounds.end = rounds.end.min(first));
        }
        let is_first = |known: &(usize, Stop)| self.running.iter().all(|&other| other > known.0);
        self.waiting.iter().all(Range::is_empty) && self.failure.as_ref().is_some_and(is_first)
    }
}

impl Machine<'_> {
    /// A loop that reads a sparse matrix or a graph leaves the threads to its products, which can then run over edges.
    /// Those round differently, so the choice must not depend on a clock.
    pub(super) fn may_be_shared(&self, number: usize) -> bool {
        let is_sparse = |&cell: &usize| {
            matches!(self.cells[cell], Value::Matrix(Matrix::Sparse(_)) | Value::Graph(_) | Value::Parts(_))
        };
        self.code.loops[number].independent.as_ref().is_some_and(|own| own.is_stack || !own.read.iter().any(is_sparse))
    }

    /// Runs some or all of the rounds that are left, and leaves the counter at the next one.
    pub(super) fn share_rounds(&mut self, number: usize) -> Flow<()> {
        let own = &self.code.loops[number];
        (self.paces[number].is_fresh, self.paces[number].was_shared) = (false, false);
        let (Some(counter), Some(Independent { filled, is_stack, .. }), None) =
            (own.counter, &own.independent, self.sharing)
        else {
            return Ok(());
        };
        // Nothing can be saved while rounds are shared.
        let is_free = *is_stack || self.options.optimize && self.checkpoints.is_none();
        if !is_free || self.context.threads == 1 || !self.may_be_shared(number) {
            return Ok(());
        }
        let pace = &mut self.paces[number];
        let (first, limit) = (self.words[counter.word] as i64, self.words[counter.limit]);
        let left = Left { number, counter, first, count: counter.rounds_left(&self.words), limit };
        let pays = |pace: &Pace, rounds: usize| rounds >= 2 && rounds as f64 * pace.seconds_per_round >= LEAST_SECONDS;
        pace.starts_until_trial = pace.starts_until_trial.saturating_sub(1);
        if !pays(pace, left.count) && (pace.starts_until_trial > 0 || left.count < 3) {
            return Ok(());
        }
        let (mut done, needs_trial) = (0, !pays(pace, left.count));
        pace.starts_until_trial = STARTS_BETWEEN_TRIALS;
        let started = Instant::now();
        self.sharing = Some(number);
        while needs_trial && done < left.count && (done == 0 || started.elapsed().as_secs_f64() < LEAST_SECONDS) {
            let end = left.count.min(4 * done + 1);
            self.run_rounds(&left, std::mem::replace(&mut done, end)..end)?;
            self.paces[number].seconds_per_round = started.elapsed().as_secs_f64() / done as f64;
        }
        let most_bytes = self.paces[number].seconds_per_round * BYTES_PER_SECOND * self.context.threads as f64;
        let is_roomy = memory::available() as f64 >= (LEAST_ROOM * self.context.threads as f64).max(most_bytes);
        let allocates =
            || self.code.instructions[own.body.clone()].iter().any(|own| matches!(own, Instruction::Segment(_)));
        let has_room = *is_stack || is_roomy || !allocates();
        if !needs_trial && !self.may_fill(filled, &left, 0) {
            // A matrix becomes the loop's own with its first update.
            self.run_rounds(&left, 0..1)?;
            done = 1;
        }
        let is_shared = pays(&self.paces[number], left.count - done) && has_room && self.may_fill(filled, &left, done);
        if is_shared {
            self.side_by_side(filled, &left, done)?;
            done = left.count;
        }
        (self.sharing, self.paces[number].was_shared) = (None, is_shared);
        (self.words[counter.word], self.words[counter.limit]) = (left.count_at(done) as u64, limit);
        Ok(())
    }

    fn run_rounds(&mut self, left: &Left, rounds: Range<usize>) -> Flow<()> {
        self.words[left.counter.word] = left.count_at(rounds.start) as u64;
        self.words[left.counter.limit] =
            if rounds.end == left.count { left.limit } else { left.count_at(rounds.end) as u64 };
        let start = self.next_round(left.number)?;
        self.interpret(start)
    }

    /// Whether the matrices are plain and the loop's own, and no round from `done` on owns a part that others read.
    fn may_fill(&self, filled: &[Filled], left: &Left, done: usize) -> bool {
        let suits = |filled: &Filled| {
            let [first, last] = [done, left.count - 1].map(|round| filled.own.at(left.count_at(round), &self.words));
            let is_owned = |position: i128| (first.min(last)..=first.max(last)).contains(&position);
            matches!(&self.cells[filled.cell], Value::Matrix(Matrix::Dense(dense)) if dense.is_sole_owner() && dense.element() != Element::Mask)
                && !filled.common.iter().any(|common| is_owned(common.at(0, &self.words)))
        };
        !self.driver.is_needed_for(None) && filled.iter().all(suits)
    }

    fn side_by_side(&mut self, filled: &[Filled], left: &Left, done: usize) -> Flow<()> {
        let (threads, rounds) = (self.context.threads, left.count - done);
        let least = (LEAST_SHARE_SECONDS / self.paces[left.number].seconds_per_round) as usize;
        let share = rounds.div_ceil(threads * SHARES_PER_THREAD).max(least);
        let wholes: Vec<Dense> =
            filled.iter().map(|own| std::mem::take(&mut self.cells[own.cell]).dense().clone()).collect();
        let had_company = std::mem::replace(&mut self.edge_loops.have_company, true);
        let mut kept = std::mem::take(&mut self.helpers_memory);
        let helper = |_| {
            let (pieces, frame) = kept.pop().unwrap_or_default();
            Machine { context: self.context, pieces, frame, ..self.fork() }
        };
        let mut helpers: Vec<Machine> = (1..threads.min(rounds.div_ceil(share))).map(helper).collect();

        let waiting = parallel::even_ranges(rounds, helpers.len() + 1)
            .into_iter()
            .map(|own| done + own.start..done + own.end)
            .collect();
        // If a round may never end, an error in an earlier one must not wait for it.
        let body = &self.code.loops[left.number].body;
        let mut inner = self.code.loops[left.number..].iter().take_while(|own| own.body.start < body.end);
        let goes_back = inner.all(|own| own.counter.is_some()) && parallel::turns_back();
        let (queue, started, cancel) =
            (Mutex::new(Queue { waiting, goes_back, ..Queue::default() }), Instant::now(), self.context.cancel);
        let lock = || queue.lock().unwrap_or_else(PoisonError::into_inner);
        let take = |thread: usize| lock().take(thread, share);
        let work = |(thread, machine): (usize, &mut Machine)| {
            while let Some(rounds) = take(thread) {
                let outcome = machine.fill(filled, &wholes, left, rounds.clone());
                let mut queue = lock();
                // In order, the later rounds would never have begun, and so they may never end.
                if queue.finish(rounds.start, outcome) {
                    queue.has_cancelled |= !cancel.flag.swap(true, Ordering::Relaxed);
                }
            }
        };
        parallel::beside(|| work((0, self)), || parallel::for_each((1..).zip(&mut helpers).collect(), work));

        self.edge_loops.have_company = had_company;
        self.helpers_memory = helpers.into_iter().map(|helper| (helper.pieces, helper.frame)).collect();
        self.paces[left.number].seconds_per_round = started.elapsed().as_secs_f64() * threads as f64 / rounds as f64;
        let Queue { failure, has_cancelled, .. } = std::mem::take(&mut *lock());
        if has_cancelled {
            cancel.flag.store(false, Ordering::Relaxed);
        }
        filled.iter().zip(wholes).for_each(|(own, whole)| self.cells[own.cell] = Matrix::from(whole).into());
        failure.map_or(Ok(()), |failure| Err(failure.1))
    }

    /// Runs a share of the rounds, and sees that their parts end up in the whole matrices.
    fn fill(&mut self, filled: &[Filled], wholes: &[Dense], left: &Left, rounds: Range<usize>) -> Flow<()> {
        for (own, whole) in filled.iter().zip(wholes) {
            // SAFETY: the wholes outlive all shares, and each alias is gone after its share. The rounds are independent.
            self.cells[own.cell] = Matrix::from(unsafe { whole.alias() }).into();
        }
        let outcome = self.run_rounds(left, rounds.clone());
        for (own, whole) in filled.iter().zip(wholes) {
            let mut result = std::mem::take(&mut self.cells[own.cell]);
            if outcome.is_err()
                || matches!(&result, Value::Matrix(Matrix::Dense(dense)) if dense.address() == whole.address())
            {
                continue;
            }
            // An update has made a copy.
            self.driver.bring(&self.context, &mut result).map_err(|fault| self.stop(fault, 0))?;
            let axis = own.axis.unwrap_or(usize::from(whole.cols() != 1));
            let [from, to] =
                [result.dense(), whole].map(Window::of).map(|all| if axis == 0 { all } else { all.transposed() });
            let owned =
                rounds.clone().filter_map(|round| usize::try_from(own.own.at(left.count_at(round), &self.words)).ok());
            for row in owned.filter(|&row| row < to.size[0]) {
                let [from, to] = [from, to].map(|all| all.part([row, 0], [1, all.size[1]], [1, 1]));
                // SAFETY: the two have one shape, and the row belongs to this share.
                unsafe { to.copy_from(&from) };
            }
        }
        outcome
    }
}
