//! Work along the long vectors of a compiled piece, as calls of the wide kernels.

use cranelift_codegen::ir::{Value, types};
use marlin_compiler::facts::{Element, Precision};
use marlin_compiler::ops::{Axis, Cell, Formula, FormulaOutput, Reduction, Term};
use rustc_hash::FxHashMap;

use super::{Elements, Memory, Unroller};
use crate::cells::native;
use crate::machine::direct::piece::{Arg, Id, Kind, Listed};
use crate::windows::line::{self, LONGEST_LINE, Line, LineFormula};
use crate::windows::{Window, listed};

/// Longer formulas are cut, so that each has few enough streams.
const MOST_DEPTH: usize = 8;

// SAFETY, for each of these: compiled code has checked the lengths, and passes memory of its frame or of its matrices.
unsafe extern "C" fn call_formula(
    formula: &LineFormula,
    lines: *const Line,
    scalars: *const f64,
    len: usize,
    scratch: *mut f64,
) -> usize {
    // SAFETY: see above.
    unsafe { formula.run(lines, std::slice::from_raw_parts(scalars, formula.scalars), len, scratch) };
    0
}

unsafe extern "C" fn call_reduce(reduction: usize, items: *const f64, len: usize) -> f64 {
    // SAFETY: see above.
    line::reduce(Reduction::NAMES[reduction].0, unsafe { std::slice::from_raw_parts(items, len) })
}

unsafe extern "C" fn call_gather(
    source: *mut u8,
    step: isize,
    side: usize,
    index: *mut u8,
    index_step: isize,
    len: usize,
    result: *mut u8,
) -> usize {
    let column =
        |address, rows, step| Window { address, size: [rows, 1], strides: [step, 8], precision: Precision::F64 };
    // SAFETY: see above.
    unsafe { listed::gather(column(source, side, step), &column(index, len, index_step), "", column(result, len, 8)) }
        .is_ok()
        .into()
}

#[derive(Default)]
struct Call {
    formula: Formula,
    terms: FxHashMap<Arg, usize>,
    /// An address and a step for each stream.
    lines: Vec<Value>,
    scalars: Vec<Value>,
}

impl Unroller<'_, '_, '_> {
    /// Whether a long element-wise node is left for its only reader to compute, before any update comes between.
    pub(super) fn is_fused(&self, id: Id) -> bool {
        let (form, nodes) = (self.form, &self.form.piece.nodes);
        let (reader, mut depth) = (nodes[id].last_reader, 0);
        let Some(between) = nodes.get(id + 1..reader).filter(|_| reader < nodes.len()) else { return false };
        let is_long = match nodes[reader].kind {
            Kind::Cell { .. } => form.long[reader].is_some(),
            Kind::Assign { part, target, .. } => form.long[part].is_some() && target != id,
            Kind::Reduce { axis: Axis::All, .. } => true,
            _ => false,
        };
        let mut chain = Some(id);
        while let Some(link) = chain {
            depth += 1;
            chain = nodes[link].kind.operands().into_iter().filter(|&operand| self.nodes[operand].is_missing()).max();
        }
        is_long
            && depth <= MOST_DEPTH
            && between.iter().all(|node| node.kind.target().is_none() && !node.kind.operands().contains(&id))
    }

    fn line(&mut self, id: Id) -> Option<[Value; 2]> {
        let memory = self.memory(id)?;
        let step = self.form.axis(id).map_or(8, |axis| memory.strides[axis]);
        Some([memory.address, self.emitter.whole(step)])
    }

    fn term(&mut self, arg: Arg, call: &mut Call) -> Option<usize> {
        if let Some(&known) = call.terms.get(&arg) {
            return Some(known);
        }
        let term = match arg.node().filter(|&id| self.form.places[id].size != [1, 1]) {
            Some(id) if self.nodes[id].is_missing() => {
                let Kind::Cell { cell, ref args, .. } = self.form.piece.nodes[id].kind else { return None };
                Term::Apply(cell, args.iter().map(|&arg| self.term(arg, call)).collect::<Option<_>>()?, Precision::F64)
            }
            Some(id) => {
                call.lines.extend(self.line(id)?);
                Term::Stream(call.lines.len() / 2 - 1, Precision::F64)
            }
            None => {
                call.scalars.extend(self.broadcast(arg, [1, 1])?);
                Term::Scalar(call.scalars.len() - 1)
            }
        };
        Some(*call.terms.entry(arg).or_insert(call.formula.push(term)))
    }

    /// Writes a value along a line that is as long as a node.
    pub(super) fn write_line(&mut self, value: Arg, sized_as: Id, output: [Value; 2]) -> Option<()> {
        let mut call = Call::default();
        let mut term = self.term(value, &mut call)?;
        if !matches!(call.formula.terms[term], Term::Apply(..)) {
            term = call.formula.push(Term::Apply(Cell::Copy, [term][..].into(), Precision::F64));
        }
        call.formula.outputs.push(FormulaOutput { term, element: Element::F64 });
        call.lines.extend(output);
        let formula = LineFormula::new(&call.formula, call.scalars.len())?;
        let (length, emitter) = (self.length(sized_as), &mut *self.emitter);
        let (formula, scratch) = emitter.frame.keep(formula);
        let (lines, scalars) = (emitter.spilled(&call.lines), emitter.spilled(&call.scalars));
        let args = [emitter.whole(formula as usize), lines, scalars, length, emitter.in_frame(scratch)];
        native::call(emitter.builder, call_formula as *const (), &args, types::I64);
        Some(())
    }

    fn room(&mut self, owner: Id) -> Memory {
        let position = self.emitter.frame.reserve_aligned(if self.form.varies(owner) {
            LONGEST_LINE
        } else {
            self.form.places[owner].cells()
        });
        Memory { address: self.emitter.in_frame(position), strides: [8; 2], owner }
    }

    /// A long node in memory of its own.
    pub(super) fn written_out(&mut self, id: Id) -> Option<Elements> {
        let (memory, step) = (self.room(id), self.emitter.whole(8));
        self.write_line(Arg::Node(id), id, [memory.address, step])?;
        Some(Elements { memory: Some(memory), items: None })
    }

    pub(super) fn reduce_line(&mut self, reduction: Reduction, of: Id) -> Option<Value> {
        let axis = self.form.axis(of)?;
        let plain = self.nodes[of].memory.filter(|memory| memory.strides[axis] == 8);
        let items = plain.or_else(|| self.written_out(of)?.memory)?.address;
        let args = [self.emitter.whole(reduction as i64), items, self.length(of)];
        Some(native::call(self.emitter.builder, call_reduce as *const (), &args, types::F64))
    }

    pub(super) fn gather_line(&mut self, id: Id, of: Id, listed: Listed) -> Option<Elements> {
        let (source, index, result) = (self.line(of)?, self.line(listed.index)?, self.room(id));
        let args = [source[0], source[1], self.length(of), index[0], index[1], self.length(id), result.address];
        let is_inside = native::call(self.emitter.builder, call_gather as *const (), &args, types::I64);
        self.emitter.leave_when(is_inside, false);
        Some(Elements { memory: Some(result), items: None })
    }
}
