//! How compiled code calls a formula along vectors.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{InstBuilder, Value, types};
use marlin_compiler::facts::{Element, Precision};
use marlin_compiler::ops::{Cell, Formula, FormulaOutput, Term};

use super::emit::Emitter;
use crate::cells::native::{self, Entry};
use crate::windows::line::{Line, LineFormula};

/// # Safety
/// As for [`LineFormula::run`].
unsafe extern "C" fn call_formula(
    formula: &LineFormula,
    lines: *const Line,
    scalars: *const f64,
    len: usize,
    scratch: *mut f64,
) -> usize {
    // SAFETY: promised by the caller.
    unsafe { formula.run(lines, std::slice::from_raw_parts(scalars, formula.scalars), len, scratch) };
    0
}

/// An address, and a step in bytes.
pub type LineAt = (Value, isize);

/// A formula that is being put together, with its operands.
#[derive(Default)]
pub struct LineCall {
    pub formula: Formula,
    lines: Vec<LineAt>,
    scalars: Vec<Value>,
}

impl LineCall {
    pub fn stream(&mut self, line: LineAt) -> usize {
        self.lines.push(line);
        self.formula.push(Term::Stream(self.lines.len() - 1, Precision::F64))
    }

    pub fn scalar(&mut self, value: Value) -> usize {
        self.scalars.push(value);
        self.formula.push(Term::Scalar(self.scalars.len() - 1))
    }
}

pub struct Prepared {
    call: LineCall,
    formula: *const LineFormula,
    native: Option<Entry>,
    scratch: usize,
}

impl Emitter<'_, '_> {
    /// `None` for a formula that is too long.
    pub fn prepare_line(&mut self, mut call: LineCall, mut term: usize) -> Option<Prepared> {
        if term + 1 != call.formula.terms.len() || !matches!(call.formula.terms[term], Term::Apply(..)) {
            term = call.formula.push(Term::Apply(Cell::Copy, [term][..].into(), Precision::F64));
        }
        call.formula.outputs.push(FormulaOutput { term, element: Element::F64 });
        let formula = LineFormula::new(&call.formula, call.scalars.len())?;
        let (native, (formula, scratch)) = (formula.native(), self.frame.keep(formula));
        Some(Prepared { call, formula, native, scratch })
    }

    /// The lines must have been checked for this length, which is at most the longest. Each starts `offset` bytes on.
    /// Unless `may_overlap`, the output must be apart from each stream.
    pub fn call_line(
        &mut self,
        prepared: &Prepared,
        output: LineAt,
        may_overlap: bool,
        length: Value,
        offset: Option<Value>,
    ) {
        let moved = |&(address, step): &LineAt| {
            (offset.map_or(address, |offset| self.builder.ins().iadd(address, offset)), step)
        };
        let lines: Vec<LineAt> = prepared.call.lines.iter().chain([&output]).map(moved).collect();
        let (scalars, with_care, after) =
            (self.spilled(&prepared.call.scalars), self.builder.create_block(), self.builder.create_block());
        match prepared.native.filter(|_| lines.iter().all(|line| line.1 == 8)) {
            Some(native) => {
                let addresses: Vec<Value> = lines.iter().map(|line| line.0).collect();
                let (output, bytes) = (addresses[lines.len() - 1], self.builder.ins().imul_imm_s(length, 8));
                // The loop reads each element before it writes any later one, so a stream may start at the output or after it.
                let is_clear = |&stream: &Value| {
                    let lead = self.builder.ins().isub(output, stream);
                    let lead = self.builder.ins().iadd_imm_s(lead, -1);
                    self.builder.ins().icmp(IntCC::UnsignedGreaterThanOrEqual, lead, bytes)
                };
                let conditions: Vec<Value> =
                    addresses[..lines.len() - 1].iter().filter(|_| may_overlap).map(is_clear).collect();
                self.branch_unless(&conditions, with_care);
                let args = [self.spilled(&addresses), scalars, length];
                native::call(self.builder, native as *const (), &args, types::I64);
                self.builder.ins().jump(after, &[]);
            }
            None => _ = self.builder.ins().jump(with_care, &[]),
        }
        self.builder.switch_to_block(with_care);
        let lines: Vec<Value> = lines.into_iter().flat_map(|(address, step)| [address, self.whole(step)]).collect();
        let args = [
            self.whole(prepared.formula as usize),
            self.spilled(&lines),
            scalars,
            length,
            self.in_frame(prepared.scratch),
        ];
        native::call(self.builder, call_formula as *const (), &args, types::I64);
        self.builder.ins().jump(after, &[]);
        self.builder.switch_to_block(after);
    }
}
