//! Where no element depends on another, each tile goes through many rounds while it is in the first-level cache.

use marlin_compiler::facts::Element;
use marlin_compiler::ops::{Cell, Formula, FormulaOutput, Term};
use marlin_compiler::program::Segment;
use rustc_hash::FxHashMap;

use super::Uniform;
use crate::machine::code::Instruction;
use crate::machine::direct::Known;
use crate::machine::direct::piece::{Arg, Id, Kind, Waste};
use crate::machine::{EAGER, Flow, Machine};
use crate::matrix::{Dense, Matrix};
use crate::value::Value;
use crate::windows::{Window, repeated};

/// Smaller matrices stay in the cache anyway.
const LEAST_CELLS: usize = if EAGER { 8 } else { 1024 };
const MOST_NODES: usize = 100;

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
    /// Gives how many rounds it has run.
    pub(super) fn run_by_tiles(&mut self, uniform: &Uniform, segment: &Segment, rounds: usize) -> Flow<usize> {
        let Some(Value::Matrix(Matrix::Dense(first))) = uniform.passed_on.first().map(|pair| &self.cells[pair.1])
        else {
            return Ok(0);
        };
        if first.cells() < LEAST_CELLS || 8.0 * first.cells() as f64 >= self.driver.cluster.large[0] {
            return Ok(0);
        }
        // The scalars of all rounds come first. A round that is in any way unusual is left to the interpreter.
        let (size, mut round, mut scalars, mut done) = (first.shape().size(), None, Vec::new(), 0);
        let carried: Vec<usize> =
            self.code.instructions[uniform.after.clone()].iter().flat_map(|own| own.words(self.program).1).collect();
        while done < rounds {
            let before: Vec<u64> = carried.iter().map(|&word| self.words[word]).collect();
            if self.scalars_of_round(uniform, segment, &mut round, &mut scalars).is_none() {
                carried.iter().zip(before).for_each(|(&word, bits)| self.words[word] = bits);
                break;
            }
            done += 1;
        }
        if let Some(round) = round.filter(|_| done > 0) {
            self.through_rounds(&round, size, &scalars, done)
                .map_err(|fault| self.stop(fault, segment.applies[0].site))?;
        }
        Ok(done)
    }

    fn scalars_of_round(
        &mut self,
        uniform: &Uniform,
        segment: &Segment,
        round: &mut Option<Round>,
        scalars: &mut Vec<f64>,
    ) -> Option<()> {
        self.begin_round(uniform, segment)?;
        if round.is_none() {
            let known = self
                .pieces
                .latest(segment.id, 0)
                .filter(|known| known.piece.nodes.len() <= MOST_NODES && !known.piece.changes_size)?;
            *round = Round::of(known, &uniform.passed_on, &self.cells);
        }
        scalars.extend(round.as_ref()?.scalars.iter().map(|arg| arg.number(&self.words)));
        self.code.instructions[uniform.after.clone()].iter().try_for_each(|instruction| match instruction {
            Instruction::Scalar(scalar) => scalar.run(&mut self.words).ok(),
            _ => Some(()),
        })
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
