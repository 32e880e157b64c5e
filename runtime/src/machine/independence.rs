//! Proves that a counted loop's rounds do not depend on each other.
//!
//! They must carry nothing but matrices, and each round must change only its own row, column or element of each.

use marlin_compiler::ops::{Conduct, Op, Selection};
use marlin_compiler::program::ValueId;
use marlin_compiler::types::Type;

use super::code::Instruction;
use super::rounds::{Access, Linear, Rounds, Use};

pub struct Independent {
    pub filled: Vec<Filled>,
    /// The cells of the matrices and graphs that it reads from outside.
    pub read: Vec<usize>,
    /// A `stack` has promised to run side by side, whatever else holds.
    pub is_stack: bool,
}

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
pub fn prove(rounds: &Rounds, carried: &[ValueId], is_stack: bool) -> Option<Independent> {
    let (code, program) = (rounds.code, rounds.program);
    let applies = || rounds.instructions().flat_map(|(_, instruction)| instruction.applies());
    let is_plain = |(_, own): (_, &Instruction)| {
        !matches!(own, Instruction::Push(_) | Instruction::Collect { .. } | Instruction::StartColumn { .. })
    };
    // What a List gathers in a round could be any size.
    let is_modest = |op: &Op| is_quiet(op) && (is_stack || *op != Op::ListAppend);
    let is_simple = rounds.instructions().all(is_plain) && applies().all(|apply| is_modest(&apply.op));
    (is_simple && rounds.runs_to_its_end() && !carried.is_empty()).then_some(())?;
    let accesses = rounds.accesses();
    let filled = |&value: &ValueId| {
        (*rounds.program.ty(value) == Type::Matrix).then_some(())?;
        let cell = code.cell_of[value];
        let is_size = |access: &&Access| matches!(access.kind, Use::Operand(Op::Rows | Op::Cols));
        let uses: Vec<&Access> = accesses.iter().filter(|access| access.cell == cell && !is_size(access)).collect();
        [Some(0), Some(1), None].into_iter().find_map(|axis| along(rounds, cell, axis, &uses))
    };
    let is_outer = |value: &ValueId| program.values[*value].depth < rounds.counter.depth;
    let read = applies().flat_map(|apply| &apply.args).map(|arg| arg.value).filter(is_outer);
    let read = read
        .filter(|&value| matches!(program.ty(value), Type::Matrix | Type::Graph))
        .map(|value| code.cell_of[value])
        .collect();
    Some(Independent { filled: carried.iter().map(filled).collect::<Option<_>>()?, read, is_stack })
}

fn along(rounds: &Rounds, cell: usize, axis: Option<usize>, uses: &[&Access]) -> Option<Filled> {
    let (mut own, mut common) = (None, Vec::new());
    for access in uses {
        let Use::Part { selection, single, writes, .. } = access.kind else { return None };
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
