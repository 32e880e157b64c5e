//! The instructions that only compute a word from other words.

use marlin_compiler::diagnostic::Fault;
use marlin_compiler::ops::{Cell, IntOp, Op, to_index, to_int};
use marlin_compiler::program::{Apply, Program, SiteId};
use marlin_compiler::types::Type;
use smallvec::{SmallVec, smallvec};

/// A position in [`super::Machine::words`]: a scalar value's own number, or a spare one after those.
pub type Word = usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scalar {
    Int {
        op: IntOp,
        a: Word,
        b: Word,
        to: Word,
        site: SiteId,
    },
    /// Operands beyond the arity repeat the first.
    Float {
        cell: Cell,
        args: [Word; 3],
        to: Word,
    },
    Choose {
        condition: Word,
        a: Word,
        b: Word,
        to: Word,
    },
    Copy {
        from: Word,
        to: Word,
    },
    ToFloat {
        from: Word,
        to: Word,
    },
    /// Adds 1 to a count that is below its limit.
    Next(Word),
    /// Truncates a Float, or with `exact`, insists that it is whole.
    ToInt {
        from: Word,
        to: Word,
        exact: bool,
        site: SiteId,
    },
}

impl Scalar {
    pub fn of(program: &Program, apply: &Apply) -> Option<Scalar> {
        let (to, site, first) = (apply.result, apply.site, apply.args.first()?);
        let [a, b, c] = [0, 1, 2].map(|position| apply.args.get(position).unwrap_or(first).value);
        Some(match (&apply.op, program.ty(a)) {
            _ if !program.ty(to).is_scalar() => return None,
            (&Op::Int(op), _) => Scalar::Int { op, a, b, to, site },
            (&Op::Cell(cell), _) => Scalar::Float { cell, args: [a, b, c], to },
            (Op::Choose, _) => Scalar::Choose { condition: a, a: b, b: c, to },
            (Op::Cast(Type::Float), _) => Scalar::ToFloat { from: a, to },
            (Op::Cast(Type::Int), Type::Bool) => Scalar::Copy { from: a, to },
            (Op::Cast(Type::Int) | Op::ToIndex, _) => {
                Scalar::ToInt { from: a, to, exact: apply.op == Op::ToIndex, site }
            }
            _ => return None,
        })
    }

    /// The words that it reads, and the one that it writes.
    pub fn words(&self) -> (SmallVec<[Word; 3]>, Word) {
        match *self {
            Scalar::Int { a, b, to, .. } => (smallvec![a, b], to),
            Scalar::Next(word) => (smallvec![word], word),
            Scalar::Float { args, to, .. } => (args.into(), to),
            Scalar::Choose { condition, a, b, to } => ([condition, a, b].into(), to),
            Scalar::Copy { from, to } | Scalar::ToFloat { from, to } | Scalar::ToInt { from, to, .. } => {
                (smallvec![from], to)
            }
        }
    }

    #[inline(always)]
    pub fn run(&self, words: &mut [u64]) -> Result<(), (Fault, SiteId)> {
        let (int, float) = (|word: Word| words[word] as i64, |word: Word| f64::from_bits(words[word]));
        let (to, bits) = match *self {
            Scalar::Int { op, a, b, to, site } => {
                (to, op.apply(int(a), int(b)).ok_or_else(|| (op.fault(int(a), int(b)), site))? as u64)
            }
            Scalar::Float { cell, args: [a, b, c], to } => {
                let result = cell.apply(float(a), float(b), float(c));
                (to, if cell.is_predicate() { u64::from(result != 0.0) } else { result.to_bits() })
            }
            Scalar::Choose { condition, a, b, to } => (to, words[if int(condition) != 0 { a } else { b }]),
            Scalar::Copy { from, to } => (to, words[from]),
            Scalar::Next(word) => (word, words[word] + 1),
            Scalar::ToFloat { from, to } => (to, (int(from) as f64).to_bits()),
            Scalar::ToInt { from, to, exact, site } => {
                let whole = if exact { to_index(float(from)) } else { to_int(float(from)) };
                (to, whole.map_err(|fault| (fault, site))? as u64)
            }
        };
        words[to] = bits;
        Ok(())
    }
}
