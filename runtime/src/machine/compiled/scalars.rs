//! Ints and Floats in a compiled loop.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, Value, types};
use marlin_compiler::facts::Constant;
use marlin_compiler::ops::{Cell, IntOp, by_squaring, exact_reciprocal};

use super::emit::Emitter;
use crate::cells::native;
use crate::machine::scalar::{Scalar, Word};

/// The greatest literal exponent that is spelled out.
const HIGHEST_POWER: i64 = 8;

impl Emitter<'_, '_> {
    pub fn scalar(&mut self, scalar: Scalar) -> Option<()> {
        let value = match scalar {
            Scalar::Int { op, a, b, to, .. } => self.int(op, a, b, to)?,
            Scalar::Float { cell, args, .. } => {
                let exponent =
                    self.known(args[1]).and_then(Constant::float).filter(|&known| cell.is_repeated_product(known));
                let divisor = self.known(args[1]).and_then(Constant::float).filter(|_| cell == Cell::Divide);
                let args = args.map(|word| self.read(word));
                match exponent {
                    _ if let Some(factor) = divisor.and_then(exact_reciprocal) => {
                        let factor = self.builder.ins().f64const(factor);
                        self.builder.ins().fmul(args[0], factor)
                    }
                    Some(exponent) => {
                        by_squaring(args[0], exponent as u32, &mut |a, b| Some(self.builder.ins().fmul(a, b)))?
                    }
                    None => self.float(cell, &args[..cell.arity()]),
                }
            }
            Scalar::Next(word) => {
                let count = self.read(word);
                self.builder.ins().iadd_imm_s(count, 1)
            }
            Scalar::Choose { condition, a, b, .. } => {
                let [condition, a, b] = [condition, a, b].map(|word| self.read(word));
                self.builder.ins().select(condition, a, b)
            }
            Scalar::Copy { from, .. } => self.read(from),
            Scalar::ToFloat { from, .. } => {
                let whole = self.read(from);
                self.builder.ins().fcvt_from_sint(types::F64, whole)
            }
            Scalar::ToInt { from, exact, .. } => {
                let number = self.read(from);
                self.truncate(number, exact)
            }
        };
        self.write(scalar.words().1, value);
        Some(())
    }

    pub fn known(&self, word: Word) -> Option<&Constant> {
        self.situation.program.values.get(word)?.facts.constant()
    }

    /// A predicate gives a comparison's result.
    pub fn float(&mut self, cell: Cell, args: &[Value]) -> Value {
        let (Cell::Min | Cell::Max, &[a, b]) = (cell, args) else {
            return native::scalar_cell(self.builder, cell, args);
        };
        // Written so, it is one instruction, and a running extreme waits for nothing else.
        let [low, high] = if cell == Cell::Min { [a, b] } else { [b, a] };
        let wins = self.builder.ins().fcmp(FloatCC::LessThan, low, high);
        let (extreme, is_number) =
            (self.builder.ins().select(wins, a, b), self.builder.ins().fcmp(FloatCC::Ordered, a, a));
        self.usually(is_number, extreme, |_| a)
    }

    pub fn truncate(&mut self, number: Value, exact: bool) -> Value {
        if exact {
            return self.whole_of(number);
        }
        let (whole, fits) = native::truncate(self.builder, number, exact);
        self.leave_when(fits, false);
        whole
    }

    /// Adding 1.5 × 2^52 leaves a whole number in the low bits, several times as fast as a conversion there and back.
    fn whole_of(&mut self, number: Value) -> Value {
        const SHIFT: f64 = (3u64 << 51) as f64;
        let shift = self.builder.ins().f64const(SHIFT);
        let shifted = self.builder.ins().fadd(number, shift);
        let back = self.builder.ins().fsub(shifted, shift);
        let is_whole = self.builder.ins().fcmp(FloatCC::Equal, back, number);
        self.leave_when(is_whole, false);
        let bits = self.builder.ins().bitcast(types::I64, MemFlagsData::new(), shifted);
        let exponent = self.builder.ins().ushr_imm_s(bits, 52);
        let is_small = self.builder.ins().icmp_imm_s(IntCC::Equal, exponent, (SHIFT.to_bits() >> 52) as i64);
        self.leave_when(is_small, false);
        self.builder.ins().iadd_imm_s(bits, -(SHIFT.to_bits() as i64))
    }

    pub fn expect_equal(&mut self, a: Word, b: Word) {
        let (a, b) = (self.read(a), self.read(b));
        let differ = self.builder.ins().icmp(IntCC::NotEqual, a, b);
        self.leave_when(differ, true);
    }

    fn int(&mut self, op: IntOp, left: Word, right: Word, to: Word) -> Option<Value> {
        let (a, b) = (self.read(left), self.read(right));
        let is_in_range = self.proofs.as_ref().is_some_and(|proofs| proofs.in_range.contains(&to));
        Some(match op {
            IntOp::Add | IntOp::Advance if is_in_range => self.builder.ins().iadd(a, b),
            IntOp::Subtract if is_in_range => self.builder.ins().isub(a, b),
            IntOp::Multiply if is_in_range => self.builder.ins().imul(a, b),
            IntOp::Power => {
                let exponent = self.known(right)?.int().filter(|exponent| (1..=HIGHEST_POWER).contains(exponent))?;
                (1..exponent).fold(a, |power, _| self.checked(IntOp::Multiply, power, a))
            }
            IntOp::FloorDivide | IntOp::Remainder => self.divide(op, a, b, self.known(right).and_then(Constant::int)),
            _ => self.checked(op, a, b),
        })
    }

    fn checked(&mut self, op: IntOp, a: Value, b: Value) -> Value {
        let (result, overflowed) = native::int(self.builder, op, a, b);
        overflowed.into_iter().for_each(|overflowed| self.leave_when(overflowed, true));
        result
    }

    /// Only by a positive number, which cannot trap.
    fn divide(&mut self, op: IntOp, a: Value, b: Value, known: Option<i64>) -> Value {
        match (op, known.filter(|&divisor| divisor > 0 && divisor.count_ones() == 1)) {
            (IntOp::FloorDivide, Some(divisor)) => return self.builder.ins().sshr_imm_s(a, i64::from(divisor.ilog2())),
            (_, Some(divisor)) => return self.builder.ins().band_imm_s(a, divisor - 1),
            _ => {}
        }
        let is_positive = self.builder.ins().icmp_imm_s(IntCC::SignedGreaterThan, b, 0);
        self.leave_when(is_positive, false);
        if op == IntOp::Remainder && known.is_none() {
            // An index that wraps around seldom does.
            let is_below = self.builder.ins().icmp(IntCC::UnsignedLessThan, a, b);
            return self.usually(is_below, a, |this| this.rounding_down(op, a, b));
        }
        self.rounding_down(op, a, b)
    }

    fn rounding_down(&mut self, op: IntOp, a: Value, b: Value) -> Value {
        let quotient = self.builder.ins().sdiv(a, b);
        let multiple = self.builder.ins().imul(quotient, b);
        let rest = self.builder.ins().isub(a, multiple);
        let minus_one_if_negative = self.builder.ins().sshr_imm_s(rest, 63);
        if op == IntOp::FloorDivide {
            return self.builder.ins().iadd(quotient, minus_one_if_negative);
        }
        let correction = self.builder.ins().band(minus_one_if_negative, b);
        self.builder.ins().iadd(rest, correction)
    }
}
