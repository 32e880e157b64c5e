//! Work along the long vectors of a compiled piece, as calls of the wide kernels.

use cranelift_codegen::ir::{Value, types};
use marlin_compiler::facts::Precision;
use marlin_compiler::ops::{Axis, Cell, Reduction, Term};
use rustc_hash::FxHashMap;

use super::{Elements, Memory, Unroller};
use crate::cells::native;
use crate::machine::compiled::line_calls::{LineAt, LineCall};
use crate::machine::direct::piece::{Arg, Id, Kind, Listed, Look};
use crate::windows::line::{self, LONGEST_LINE};
use crate::windows::{Window, listed};

/// Longer formulas are cut, so that each has few enough streams.
const MOST_DEPTH: usize = 8;

// SAFETY, for each of these: compiled code has checked the lengths, and passes memory of its frame or of its matrices.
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
    factors: *const f64,
) -> usize {
    let column =
        |address, rows, step| Window { address, size: [rows, 1], strides: [step, 8], precision: Precision::F64 };
    let (source, index) = (column(source, side, step), column(index, len, index_step));
    // SAFETY: see above.
    let outcome = unsafe {
        match factors.is_null() {
            true => listed::gather(source, &index, "row", column(result, len, 8)),
            false => listed::gather_times(source, &index, factors, result.cast()),
        }
    };
    outcome.is_ok().into()
}

impl Unroller<'_, '_, '_> {
    /// Whether a long element-wise node is left for its only reader to compute, before any update comes between.
    pub(super) fn is_fused(&self, id: Id) -> bool {
        let (form, nodes) = (self.form, &self.form.piece.nodes);
        let (reader, mut depth) = (nodes[id].last_reader, 0);
        let between = &nodes[id + 1..reader.min(nodes.len())];
        let is_long = match nodes.get(reader).map(|reader| &reader.kind) {
            None => self.is_last && form.piece.outputs.len() == 1,
            Some(Kind::Cell { .. }) => form.long[reader].is_some(),
            Some(&Kind::Assign { part, target, .. }) => form.long[part].is_some() && target != id,
            Some(Kind::Reduce { axis: Axis::All, .. }) => true,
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

    fn line(&mut self, id: Id) -> Option<LineAt> {
        let memory = self.memory(id)?;
        Some((memory.address, self.form.axis(id).map_or(8, |axis| memory.strides[axis])))
    }

    fn term(&mut self, arg: Arg, call: &mut LineCall, terms: &mut FxHashMap<Arg, usize>) -> Option<usize> {
        if let Some(&known) = terms.get(&arg) {
            return Some(known);
        }
        let term = match arg.node().filter(|&id| self.form.places[id].size != [1, 1]) {
            Some(id) if self.nodes[id].is_missing() => {
                let Kind::Cell { cell, ref args, .. } = self.form.piece.nodes[id].kind else { return None };
                let operands = args.iter().map(|&arg| self.term(arg, call, terms)).collect::<Option<_>>()?;
                call.formula.push(Term::Apply(cell, operands, Precision::F64))
            }
            Some(id) => call.stream(self.line(id)?),
            None => call.scalar(self.broadcast(arg, [1, 1])?[0]),
        };
        terms.insert(arg, term);
        Some(term)
    }

    /// Writes a value along a line that is as long as a node.
    pub(super) fn write_line(&mut self, value: Arg, sized_as: Id, output: LineAt, may_overlap: bool) -> Option<()> {
        let mut call = LineCall::default();
        let term = self.term(value, &mut call, &mut FxHashMap::default())?;
        let (prepared, length) = (self.emitter.prepare_line(call, term)?, self.length(sized_as));
        self.emitter.call_line(&prepared, output, may_overlap, length, None);
        Some(())
    }

    pub(super) fn room(&mut self, owner: Id) -> Memory {
        let position = self.emitter.frame.reserve_aligned(if self.form.varies(owner) {
            LONGEST_LINE
        } else {
            self.form.places[owner].cells()
        });
        Memory { address: self.emitter.in_frame(position), strides: [8; 2], owner }
    }

    /// A long node in memory of its own.
    pub(super) fn written_out(&mut self, id: Id) -> Option<Elements> {
        let memory = self.room(id);
        self.write_line(Arg::Node(id), id, (memory.address, 8), false)?;
        Some(Elements { memory: Some(memory), items: None })
    }

    pub(super) fn reduce_line(&mut self, reduction: Reduction, of: Id) -> Option<Value> {
        let axis = self.form.axis(of)?;
        let plain = self.nodes[of].memory.filter(|memory| memory.strides[axis] == 8);
        let items = plain.or_else(|| self.written_out(of)?.memory)?.address;
        let args = [self.emitter.whole(reduction as i64), items, self.length(of)];
        Some(native::call(self.emitter.builder, call_reduce as *const (), &args, types::F64))
    }

    /// If all that reads a gather is a multiplication by a plain slice: that node, its operand that stands for the gather,
    /// and the slice's address.
    fn product_with(&mut self, gather: Id) -> Option<(Id, Id, Value)> {
        let (form, mut gathered) = (self.form, gather);
        let nodes = &form.piece.nodes;
        let only_reader = |id: Id| {
            let is_alone = |reader: &Id| {
                nodes[id..*reader]
                    .iter()
                    .all(|node| node.kind.target().is_none() && !node.kind.operands().contains(&id))
            };
            Some(nodes[id].last_reader).filter(|&reader| reader < nodes.len()).filter(is_alone)
        };
        while let Kind::View { look: Look::OrientedLike(_) | Look::Transposed | Look::AsColumn, .. } =
            nodes[only_reader(gathered)?].kind
        {
            gathered = nodes[gathered].last_reader;
        }
        let product = nodes[gathered].last_reader;
        let Kind::Cell { cell: Cell::Multiply, ref args, .. } = nodes[product].kind else { return None };
        let other =
            args.iter().filter_map(|arg| arg.node()).find(|&other| other != gathered && form.long[other].is_some())?;
        let memory =
            self.slice(other).filter(|memory| form.axis(other).is_some_and(|axis| memory.strides[axis] == 8))?;
        Some((product, gathered, memory.address))
    }

    /// Where a node lies, if it has been computed or is a view of such a node.
    fn slice(&mut self, id: Id) -> Option<Memory> {
        if self.nodes[id].is_missing() {
            match self.form.piece.nodes[id].kind {
                Kind::View { of, .. } => _ = self.slice(of)?,
                Kind::Input { .. } => {}
                _ => return None,
            }
            self.nodes[id] = self.node(id)?;
        }
        self.nodes[id].memory
    }

    pub(super) fn gather_line(&mut self, id: Id, of: Id, listed: Listed) -> Option<Elements> {
        let (source, index, result) = (self.line(of)?, self.line(listed.index)?, self.room(id));
        let product = self.product_with(id);
        let factors = product.map_or_else(|| self.emitter.whole(0), |product| product.2);
        self.done_by_gather.extend(product.map(|product| (product.0, product.1)));
        let args = [
            source.0,
            self.emitter.whole(source.1),
            self.length(of),
            index.0,
            self.emitter.whole(index.1),
            self.length(id),
            result.address,
            factors,
        ];
        let is_inside = native::call(self.emitter.builder, call_gather as *const (), &args, types::I64);
        self.emitter.leave_when(is_inside, false);
        Some(Elements { memory: Some(result), items: None })
    }
}
