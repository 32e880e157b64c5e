//! Computes both ways of a short branch on Ints and picks one, which is quicker than a jump that the processor cannot foresee.

use std::ops::Range;

use cranelift_codegen::ir::{InstBuilder, Value};
use marlin_compiler::facts::Constant;
use marlin_compiler::ops::IntOp;
use marlin_compiler::types::Type;

use super::emit::Emitter;
use crate::machine::code::{Address, Instruction};
use crate::machine::scalar::{Scalar, Word};

/// In both ways together.
const MOST_INSTRUCTIONS: usize = 8;

impl Emitter<'_, '_> {
    /// For the present instruction, a jump to `to` if the condition `holds`. Gives where the ways meet, if it has done both.
    pub fn both_ways(&mut self, condition: Word, holds: bool, to: Address) -> Option<Address> {
        let ways = match self.situation.code.instructions[to - 1] {
            Instruction::Jump(end) if end > to => [self.address + 1..to - 1, to..end],
            _ => [self.address + 1..to, to..to],
        };
        let end = ways[1].end;
        let [passed, taken] = ways.map(|way| self.cheap_scalars(way));
        let ways = [passed?, taken?];
        (ways[0].len() + ways[1].len() <= MOST_INSTRUCTIONS).then_some(())?;
        let is_written = |word: &Word| ways.iter().flatten().any(|scalar| scalar.words().1 == *word);
        let results: Vec<Word> = self.live.get(&end).into_iter().flatten().copied().filter(is_written).collect();
        // Cranelift picks between Floats by a jump.
        let values = &self.situation.program.values;
        results.iter().all(|&word| values.get(word).is_some_and(|info| info.ty != Type::Float)).then_some(())?;

        // An overflow in either way leaves the whole branch to the interpreter.
        let [passed, taken] = ways.map(|way| {
            self.tentative = Some(Default::default());
            way.into_iter().for_each(|scalar| _ = self.scalar(scalar));
            let values: Vec<Value> = results.iter().map(|&word| self.read(word)).collect();
            self.tentative = None;
            values
        });
        let (condition, [on_true, on_false]) =
            (self.read(condition), if holds { [taken, passed] } else { [passed, taken] });
        for ((word, on_true), on_false) in results.into_iter().zip(on_true).zip(on_false) {
            let picked = self.builder.ins().select(condition, on_true, on_false);
            self.write(word, picked);
        }
        Some(end)
    }

    fn cheap_scalars(&self, way: Range<Address>) -> Option<Vec<Scalar>> {
        let is_power_of_two =
            |word| self.known(word).and_then(Constant::int).is_some_and(|known| known > 0 && known.count_ones() == 1);
        let is_cheap = |scalar: &Scalar| match *scalar {
            Scalar::Int { op: IntOp::FloorDivide | IntOp::Remainder, b, .. } => is_power_of_two(b),
            Scalar::Int { op, .. } => op != IntOp::Power,
            Scalar::Copy { .. } => true,
            _ => false,
        };
        let scalar = |instruction: &Instruction| match *instruction {
            Instruction::Scalar(scalar) => Some(scalar).filter(is_cheap),
            _ => None,
        };
        self.situation.code.instructions.get(way)?.iter().map(scalar).collect()
    }
}
