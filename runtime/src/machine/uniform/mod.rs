//! Counted loops whose rounds are scalars and one piece of element-wise work. A part of their matrices can go through
//! many rounds by itself. Each element meets the same operations in the same order, so the bits stay.

mod bands;
mod reach;
mod tiles;

use std::ops::Range;

use marlin_compiler::ops::Op;
use marlin_compiler::program::Segment;

use super::code::{Address, Instruction};
use super::rounds::Rounds;
use super::{EAGER, Flow, Machine};
use crate::value::Value;

/// Fewer rounds do not repay copying the parts.
const LEAST_ROUNDS: usize = if EAGER { 2 } else { 6 };
/// After so many, the loop looks up for progress and checkpoints.
const MOST_ROUNDS: usize = 1024;

pub struct Uniform {
    /// The instructions before the segment, and those after it.
    before: Range<Address>,
    after: Range<Address>,
    /// Each cell that a round leaves a result in, and the one where the next round finds it.
    passed_on: Vec<(usize, usize)>,
}

pub fn uniform(rounds: &Rounds) -> Option<Uniform> {
    let (code, work) = (rounds.code, rounds.counter.first_work..rounds.code.loops[rounds.number].body.end);
    let (mut segment, mut passed_on, mut released) = (None, Vec::new(), Vec::new());
    for address in work.clone() {
        match code.instructions[address] {
            Instruction::Scalar(_) => {}
            Instruction::Apply(ref apply)
                if matches!(apply.op, Op::Rows | Op::Cols) && !apply.args[0].last && segment.is_none() => {}
            Instruction::Release(cell) if segment.is_none() => released.push(cell),
            Instruction::Segment(_) if segment.is_none() => segment = Some(address),
            Instruction::Transfer(ref moves) if segment.is_some() && passed_on.is_empty() => {
                passed_on = moves.iter().map(|&(from, to)| (code.cell_of[from.value], code.cell_of[to])).collect();
            }
            Instruction::Repeat(_) if address + 1 == work.end => {}
            _ => return None,
        }
    }
    released.iter().all(|&cell| passed_on.iter().any(|pair| pair.1 == cell)).then_some(())?;
    Some(Uniform { before: work.start..segment?, after: segment? + 1..work.end, passed_on })
}

impl Machine<'_> {
    /// Runs some rounds part by part if that pays, and says whether it has.
    pub(super) fn run_in_parts(&mut self, number: usize) -> Flow<bool> {
        let (code, own) = (self.code, &self.code.loops[number]);
        let (Some(uniform), Some(counter)) = (&own.uniform, own.counter) else { return Ok(false) };
        let Instruction::Segment(segment) = &code.instructions[uniform.before.end] else { return Ok(false) };
        let rounds = counter.rounds_left(&self.words).min(MOST_ROUNDS);
        if rounds < LEAST_ROUNDS || !self.may_run_directly() {
            return Ok(false);
        }
        // Parts are taken from plain matrices.
        let is_plain_work =
            |op: &Op| matches!(op, Op::Cell(_) | Op::Fill | Op::Select(_) | Op::Assign(..) | Op::Int(_) | Op::Cast(_));
        if segment.applies.iter().all(|apply| is_plain_work(&apply.op)) {
            let site = segment.applies[0].site;
            segment
                .applies
                .iter()
                .flat_map(|apply| &apply.args)
                .try_for_each(|arg| self.widen_truths(arg.value, site))?;
            uniform
                .passed_on
                .iter()
                .try_for_each(|pair| self.cells[pair.1].widen_truths())
                .map_err(|fault| self.stop(fault, site))?;
        }
        let started = self.start_measuring();
        let done = match self.run_by_tiles(uniform, segment, rounds)? {
            0 => self.run_by_bands(uniform, segment, rounds)?,
            done => done,
        };
        self.record_direct(&segment.applies, started.filter(|_| done > 0), done);
        Ok(done > 0)
    }

    /// The scalars before a round's segment, and the segment's own sizes. `None` if anything is unusual.
    fn begin_round(&mut self, uniform: &Uniform, segment: &Segment) -> Option<()> {
        for instruction in &self.code.instructions[uniform.before.clone()] {
            match instruction {
                Instruction::Scalar(scalar) => scalar.run(&mut self.words).ok()?,
                Instruction::Apply(apply)
                    if matches!(self.cells[self.code.cell_of[apply.args[0].value]], Value::Matrix(_)) =>
                {
                    self.run_apply(apply).ok()?
                }
                Instruction::Apply(_) => return None,
                _ => {}
            }
        }
        self.pieces.measure_whole(self.program, self.code, &self.cells, &mut self.words, segment)
    }
}
