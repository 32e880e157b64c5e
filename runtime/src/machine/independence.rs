//! Proves that a counted loop's rounds do not depend on each other.
//!
//! They must carry nothing but matrices, and each round must change only its own row, column or element of each.

use marlin_compiler::ops::{Conduct, Op, Selection};
use marlin_compiler::program::ValueId;
use marlin_compiler::types::Type;

use super::code::Instruction;
use super::rounds::{Access, Linear, Rounds, Use};

/// A matrix that the rounds fill.
pub struct Filled {
    pub cell: usize,
    /// `None` along a vector.
    pub axis: Option<usize>,
    /// The position along that axis that belongs to a round.
    pub own: Linear,
    /// The other positions that rounds read. No round that is shared out may own one.
    pub common: Vec<Linear>,
}

pub fn is_quiet(op: &Op) -> bool {
    matches!(op, Op::Assert | Op::ExpectSize(_))
        || !op.is(Conduct::Effect) && !op.is(Conduct::Threaded) && !op.touches_files()
}

/// `carried` is what the loop passes from round to round, beside its counter.
pub fn filled_independently(rounds: &Rounds, carried: &[ValueId]) -> Option<Vec<Filled>> {
    let (code, body) = (rounds.code, &rounds.code.loops[rounds.number].body);
    let stays_inside = |instruction: &Instruction| match *instruction {
        Instruction::Jump(to) | Instruction::JumpIf { to, .. } => body.contains(&to),
        Instruction::Repeat(number) => body.contains(&code.loops[number].body.start),
        Instruction::Push(_) | Instruction::Collect { .. } | Instruction::StartColumn { .. } | Instruction::Return => {
            false
        }
        _ => instruction.applies().iter().all(|apply| is_quiet(&apply.op)),
    };
    let is_sealed =
        rounds.instructions().all(|(address, own)| address < rounds.counter.first_work || stays_inside(own));
    (is_sealed && !carried.is_empty()).then_some(())?;
    let accesses = rounds.accesses();
    let filled = |&value: &ValueId| {
        (*rounds.program.ty(value) == Type::Matrix).then_some(())?;
        let cell = code.cell_of[value];
        let is_size = |access: &&Access| matches!(access.kind, Use::Operand(Op::Rows | Op::Cols));
        let uses: Vec<&Access> = accesses.iter().filter(|access| access.cell == cell && !is_size(access)).collect();
        [Some(0), Some(1), None].into_iter().find_map(|axis| along(rounds, cell, axis, &uses))
    };
    carried.iter().map(filled).collect()
}

fn along(rounds: &Rounds, cell: usize, axis: Option<usize>, uses: &[&Access]) -> Option<Filled> {
    let (mut own, mut common) = (None, Vec::new());
    for access in uses {
        let Use::Part { selection, single, writes } = access.kind else { return None };
        (matches!(selection, Selection::Along(_)) == axis.is_none()).then_some(())?;
        let position = rounds.linear(single[axis.unwrap_or(0)]?)?;
        if position.per_count == 0 && !writes {
            common.push(position);
        } else if position.per_count == 0 || *own.get_or_insert_with(|| position.clone()) != position {
            return None;
        }
    }
    Some(Filled { cell, axis, own: own?, common })
}
