//! A counted loop of nothing but element-wise work takes each tile through many rounds while it is in the cache.
//!
//! No element depends on another, and each meets the same operations in the same order, so the bits stay.

use marlin_compiler::facts::Element;
use marlin_compiler::ops::{Cell, Formula, FormulaOutput, Term};
use marlin_compiler::program::Segment;
use rustc_hash::FxHashMap;

use super::code::{Address, Code, Instruction};
use super::direct::Known;
use super::direct::piece::{Arg, Id, Kind, Waste};
use super::rounds::Rounds;
use super::{EAGER, Flow, Machine};
use crate::matrix::{Dense, Matrix};
use crate::value::Value;
use crate::windows::{Window, repeated};

/// Smaller matrices stay in the cache anyway, and fewer rounds do not repay copying the tiles.
const LEAST_CELLS: usize = if EAGER { 8 } else { 1024 };
const LEAST_ROUNDS: usize = if EAGER { 2 } else { 6 };
/// After so many, the loop looks up for progress and checkpoints.
const MOST_ROUNDS: usize = 256;
const MOST_NODES: usize = 100;

/// A loop whose rounds are scalars, one segment, and the passing on of its results.
pub struct Uniform {
    segment: Address,
    /// Each cell that a round takes its result from, and the one where the next round finds it.
    carried: Vec<(usize, usize)>,
}

pub fn uniform(rounds: &Rounds) -> Option<Uniform> {
    let (code, end): (&Code, _) = (rounds.code, rounds.code.loops[rounds.number].body.end);
    let (mut segment, mut carried) = (None, Vec::new());
    let is_passed_on = |cell: usize| {
        let receives = |&(_, to): &(_, usize)| code.cell_of[to] == cell;
        matches!(code.instructions[..end].iter().rev().find(|own| matches!(own, Instruction::Transfer(_))), Some(Instruction::Transfer(moves)) if moves.iter().any(receives))
    };
    for (address, instruction) in rounds.instructions().skip_while(|pair| pair.0 < rounds.counter.first_work) {
        match *instruction {
            Instruction::Scalar(_) => {}
            Instruction::Release(cell) if segment.is_none() && is_passed_on(cell) => {}
            Instruction::Segment(_) if segment.is_none() => segment = Some(address),
            Instruction::Transfer(ref moves) if segment.is_some() && carried.is_empty() => {
                carried = moves.iter().map(|&(from, to)| (code.cell_of[from.value], code.cell_of[to])).collect();
            }
            Instruction::Repeat(_) if address + 1 == end => {}
            _ => return None,
        }
    }
    (!carried.is_empty()).then_some(Uniform { segment: segment?, carried })
}

/// One round as a formula. Its first streams are what is carried, and its outputs are the same for the next round.
#[derive(Default)]
struct Round {
    formula: Formula,
    streams: Vec<usize>,
    scalars: Vec<Arg>,
    terms: FxHashMap<Arg, usize>,
}

impl Round {
    fn of(Known { piece, places, .. }: &Known, carried: &[(usize, usize)], cells: &[Value]) -> Option<Round> {
        let mut round = Round::default();
        let size = cells[carried[0].1].shape()?.size();
        let plain =
            |cell: usize| if let Value::Matrix(Matrix::Dense(dense)) = &cells[cell] { Some(dense) } else { None };
        let others = piece.inputs.iter().map(|input| input.1).filter(|&cell| carried.iter().all(|pair| pair.1 != cell));
        for cell in carried.iter().map(|pair| pair.1).chain(others) {
            round.formula.push(Term::Stream(round.streams.len(), plain(cell)?.precision()));
            round.streams.push(cell);
        }
        for (id, node) in piece.nodes.iter().enumerate() {
            let term = match node.kind {
                Kind::Input { cell } => round.streams.iter().position(|&own| own == cell)?,
                Kind::Early(_) | Kind::Side { .. } | Kind::Expect(..) => continue,
                // A plan would keep what does not change, and would not repeat a row's work for every row.
                Kind::Cell { cell, ref args, precision, .. }
                    if node.waste == Waste::Never && places[id].size == size =>
                {
                    let operands = args.iter().map(|&arg| round.term(arg)).collect();
                    round.formula.push(Term::Apply(cell, operands, precision))
                }
                _ => return None,
            };
            round.terms.insert(Arg::Node(id), term);
        }
        for &(from, to) in carried {
            let made: Option<Id> = piece.outputs.iter().find(|output| output.1 == from).map(|output| output.0);
            let (term, element, own_size): (usize, Element, _) = match made {
                Some(id) => (round.terms[&Arg::Node(id)], piece.nodes[id].element, places[id].size),
                None => (
                    round.streams.iter().position(|&own| own == from)?,
                    plain(from)?.element(),
                    plain(from)?.shape().size(),
                ),
            };
            (plain(to)?.element() == element && [plain(to)?.shape().size(), own_size] == [size; 2]).then_some(())?;
            let term = round.formula.push(Term::Apply(Cell::Copy, [term][..].into(), element.precision()));
            round.formula.outputs.push(FormulaOutput { term, element });
        }
        let is_kept = |&(_, cell): &(Id, usize)| carried.iter().any(|pair| pair.0 == cell);
        let fits = |&cell: &usize| {
            plain(cell).is_some_and(|own| (0..2).all(|axis| [1, size[axis]].contains(&own.shape().size()[axis])))
        };
        (piece.outputs.iter().all(is_kept) && round.streams.iter().all(fits)).then_some(round)
    }

    fn term(&mut self, arg: Arg) -> usize {
        *self.terms.entry(arg).or_insert_with(|| {
            self.scalars.push(arg);
            self.formula.push(Term::Scalar(self.scalars.len() - 1))
        })
    }
}

impl Machine<'_> {
    /// Runs some rounds if that pays, and says whether it has.
    pub(super) fn run_by_tiles(&mut self, number: usize) -> Flow<bool> {
        let (code, own) = (self.code, &self.code.loops[number]);
        let (Some(uniform), Some(counter)) = (&own.uniform, own.counter) else { return Ok(false) };
        let (Instruction::Segment(segment), Value::Matrix(Matrix::Dense(first))) =
            (&code.instructions[uniform.segment], &self.cells[uniform.carried[0].1])
        else {
            return Ok(false);
        };
        let (size, rounds) = (first.shape().size(), counter.rounds_left(&self.words).min(MOST_ROUNDS));
        let has_room = 8.0 * (first.cells() as f64) < self.driver.cluster.large[0];
        if first.cells() < LEAST_CELLS || rounds < LEAST_ROUNDS || !has_room || !self.may_run_directly() {
            return Ok(false);
        }
        // The scalars of all rounds come first. A round that is in any way unusual is left to the interpreter.
        let (mut round, mut scalars, mut done) = (None::<Round>, Vec::new(), 0);
        let words: Vec<usize> =
            own.body.clone().flat_map(|address| code.instructions[address].words(self.program).1).collect();
        while done < rounds {
            let before: Vec<u64> = words.iter().map(|&word| self.words[word]).collect();
            if self
                .scalars_of_round(counter.first_work..own.body.end, segment, uniform, &mut round, &mut scalars)
                .is_none()
            {
                words.iter().zip(before).for_each(|(&word, bits)| self.words[word] = bits);
                break;
            }
            done += 1;
        }
        let Some(round) = round.filter(|_| done > 0) else { return Ok(false) };
        let site = segment.applies[0].site;
        let started = self.start_measuring();
        self.through_rounds(&round, size, &scalars, done).map_err(|fault| self.stop(fault, site))?;
        self.record_direct(&segment.applies, started, done);
        Ok(true)
    }

    fn scalars_of_round(
        &mut self,
        work: std::ops::Range<Address>,
        segment: &Segment,
        uniform: &Uniform,
        round: &mut Option<Round>,
        scalars: &mut Vec<f64>,
    ) -> Option<()> {
        for instruction in &self.code.instructions[work] {
            match instruction {
                Instruction::Scalar(scalar) => scalar.run(&mut self.words).ok()?,
                Instruction::Segment(_) => {
                    let known = self.pieces.measured(self.program, self.code, &self.cells, &mut self.words, segment)?;
                    (known.piece.nodes.len() <= MOST_NODES && !known.piece.changes_size).then_some(())?;
                    if round.is_none() {
                        *round = Round::of(known, &uniform.carried, &self.cells);
                    }
                    scalars.extend(round.as_ref()?.scalars.iter().map(|arg| arg.number(&self.words)));
                }
                _ => {}
            }
        }
        Some(())
    }

    fn through_rounds(
        &mut self,
        round: &Round,
        size: [usize; 2],
        scalars: &[f64],
        rounds: usize,
    ) -> crate::base::Result<()> {
        let carried = &round.streams[..round.formula.outputs.len()];
        let mut results: Vec<Option<Dense>> = Vec::new();
        let mut windows: Vec<Window> =
            round.streams.iter().map(|&cell| Window::of(self.cells[cell].dense()).broadcast(size)).collect();
        for &cell in carried {
            let old = self.cells[cell].dense();
            let new = if old.is_sole_owner() { None } else { Some(Dense::scratch(size[0], size[1], old.element())?) };
            windows.push(Window::of(new.as_ref().unwrap_or(old)));
            results.push(new);
        }
        // SAFETY: the windows have the size, and each result is new or is the only holder of its own stream.
        unsafe { repeated::run(&self.context, &round.formula, size, &mut windows, scalars, rounds)? };
        for (&cell, result) in carried.iter().zip(results) {
            result.into_iter().for_each(|result| self.cells[cell] = Matrix::from(result).into());
        }
        Ok(())
    }
}
