//! The code of a body's terms. None traps, and any index that a script computes is checked.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, Value, types};
use marlin_compiler::edges::{Term, TermId};
use marlin_compiler::facts::Constant;
use marlin_compiler::ops::{Cell, IntOp, Op};
use marlin_compiler::types::Type;

use super::frame::{self, Word};
use super::generate::Generator;
use super::spec::Access;
use crate::cells::native;
use crate::kernels::select;
use crate::matrix::Matrix;

/// A value, and whether computing it has failed if it can.
type Checked = (Value, Option<Value>);

/// `count` says how many of the indices are given.
fn look_up(matrix: &Matrix, first: i64, second: i64, count: usize) -> Option<f64> {
    select::element(matrix, first, (count == 2).then_some(second)).ok()
}

/// The compiled code passes the address of an operand from its frame, which stays where it is during the pass.
extern "C" fn element(matrix: &Matrix, first: i64, second: i64, count: usize) -> f64 {
    look_up(matrix, first, second, count).unwrap_or(0.0)
}

extern "C" fn is_outside(matrix: &Matrix, first: i64, second: i64, count: usize) -> usize {
    look_up(matrix, first, second, count).is_none().into()
}

const CALLED: [IntOp; 3] = [IntOp::FloorDivide, IntOp::Remainder, IntOp::Power];

extern "C" fn apply_int(op: usize, a: i64, b: i64) -> i64 {
    CALLED[op].apply(a, b).unwrap_or(0)
}

extern "C" fn int_fails(op: usize, a: i64, b: i64) -> usize {
    CALLED[op].apply(a, b).is_none().into()
}

impl Generator<'_, '_> {
    /// Whether a term cannot fail for these operands.
    pub fn is_proved(&self, term: TermId) -> bool {
        super::operands::cannot_fail(self.body, term, |operand| self.spec.accesses[operand] != Access::Anywhere)
    }

    pub fn term(&mut self, id: TermId) -> Checked {
        let checked = self.known[id].unwrap_or_else(|| self.compute(id));
        self.known[id] = Some(checked);
        checked
    }

    /// With a comparison's result as a whole word.
    pub fn wide(&mut self, id: TermId) -> Value {
        let value = self.term(id).0;
        if self.builder.func.dfg.value_type(value) == types::I8 {
            self.builder.ins().uextend(types::I64, value)
        } else {
            value
        }
    }

    fn compute(&mut self, id: TermId) -> Checked {
        let (term, ty, _) = &self.body.terms[id];
        let value = match term {
            Term::Vertex(end) if self.spec.is_renumbered => {
                self.load(self.word(Word::Original), self.ends[*end as usize], types::I32)
            }
            Term::Vertex(end) => self.ends[*end as usize],
            Term::Weight if self.spec.is_weighted => self.load(self.word(Word::Weights), self.edge, types::F64),
            Term::Weight => self.builder.ins().f64const(1.0),
            Term::Constant(Constant::Float(number)) => self.builder.ins().f64const(*number),
            Term::Constant(whole) => self.builder.ins().iconst(types::I64, whole.int().unwrap_or(0)),
            Term::Scalar(operand) => {
                let bits = self.words[frame::of_operand(self.body.vectors.len(), *operand)];
                if *ty == Type::Float {
                    self.builder.ins().bitcast(types::F64, MemFlagsData::new(), bits)
                } else {
                    bits
                }
            }
            Term::Element(operand, indices) => return self.element(id, *operand, indices),
            Term::Apply(op, args) => return self.apply(op, args),
        };
        (value, None)
    }

    fn element(&mut self, id: TermId, operand: usize, indices: &[TermId]) -> Checked {
        let first = frame::of_operand(self.body.vectors.len(), operand);
        let [start, down, across, cols] = [0, 1, 2, 3].map(|word| self.words[first + word]);
        let (Access::Rows { is_single, is_packed }, Some(end)) = (self.spec.accesses[operand], self.body.row_of(id))
        else {
            let count = self.builder.ins().iconst(types::I64, indices.len() as i64);
            let args = [start, self.wide(indices[0]), self.wide(indices[indices.len() - 1]), count];
            let failed = native::call(self.builder, is_outside as *const (), &args, types::I64);
            return (native::call(self.builder, element as *const (), &args, types::F64), Some(failed));
        };
        let (row, ty) = (self.ends[end as usize], if is_single { types::F32 } else { types::F64 });
        let offset = if is_packed {
            self.builder.ins().imul_imm_s(row, i64::from(ty.bytes()))
        } else {
            self.builder.ins().imul(row, down)
        };
        let (mut address, mut failed) = (self.builder.ins().iadd(start, offset), None);
        if let Some(&col) = indices.get(1) {
            let col = self.wide(col);
            let is_outside = self.builder.ins().icmp(IntCC::UnsignedGreaterThanOrEqual, col, cols);
            let offset = self.builder.ins().imul(col, across);
            let inside = self.builder.ins().iadd(address, offset);
            (address, failed) = (self.builder.ins().select(is_outside, address, inside), Some(is_outside));
        }
        let value = self.builder.ins().load(ty, MemFlagsData::trusted(), address, 0);
        (if is_single { self.builder.ins().fpromote(types::F64, value) } else { value }, failed)
    }

    fn apply(&mut self, op: &Op, inputs: &[TermId]) -> Checked {
        if *op == Op::Cell(Cell::Multiply)
            && !self.spec.is_weighted
            && let Some(unit) = inputs.iter().position(|&input| self.body.terms[input].0 == Term::Weight)
        {
            return (self.term(inputs[1 - unit]).0, None);
        }
        let args: Vec<Value> = inputs.iter().map(|&input| self.wide(input)).collect();
        let value = match op {
            Op::Cell(cell) => native::scalar_cell(self.builder, *cell, &args),
            Op::Choose => self.builder.ins().select(args[0], args[1], args[2]),
            Op::Int(op) => {
                let Some(called) = CALLED.iter().position(|called| called == op) else {
                    return native::int(self.builder, *op, args[0], args[1]);
                };
                let args = [self.builder.ins().iconst(types::I64, called as i64), args[0], args[1]];
                let failed = native::call(self.builder, int_fails as *const (), &args, types::I64);
                return (native::call(self.builder, apply_int as *const (), &args, types::I64), Some(failed));
            }
            Op::Cast(Type::Float) => self.builder.ins().fcvt_from_sint(types::F64, args[0]),
            _ if self.body.terms[inputs[0]].1 == Type::Float => {
                let (whole, fits) = native::truncate(self.builder, args[0], *op == Op::ToIndex);
                return (whole, Some(self.builder.ins().icmp_imm_s(IntCC::Equal, fits, 0)));
            }
            _ => args[0],
        };
        (value, None)
    }
}
