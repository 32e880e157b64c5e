//! A piece as machine code. Small matrices are spelled out, with each element in a register, and long vectors go to calls.
//!
//! The code relies on the sizes that the piece last had, except for lengths that vary, and checks each that could differ.

mod checks;
mod form;
mod matrices;
mod vectors;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, Value, types};
use marlin_compiler::ops::{Axis, Reduction};
use marlin_compiler::program::Segment;

use super::Situation;
use super::emit::Emitter;
use super::frame::{Field, State};
use super::small_kernels::is_called;
use crate::machine::direct::measure::{Place, axis_of};
use crate::machine::direct::piece::{Arg, Id, Kind, Listed, Span};
use crate::machine::scalar::Word;
use crate::windows::few::FEW;
pub use form::{Form, LONGEST_SPELLED_OUT};

/// The pieces that have run a whole segment, if all can be compiled.
pub fn forms_of<'a>(situation: Situation<'a>, segment: &Segment) -> Option<Vec<Form<'a>>> {
    let (mut all, mut start) = (Vec::<Form>::new(), 0);
    while start < segment.applies.len() {
        let known = situation.pieces.latest(segment.id, start).filter(|known| known.has_run)?;
        all.last().is_none_or(|earlier| !earlier.commits).then_some(())?;
        all.push(Form::of(situation.program, known, situation.has_room_for_lines)?);
        start = known.piece.end;
    }
    Some(all)
}

#[derive(Clone, Copy)]
struct Memory {
    address: Value,
    /// In bytes.
    strides: [isize; 2],
    /// The node that it belongs to.
    owner: Id,
}

/// A node that has neither is computed by its reader.
#[derive(Clone, Default)]
struct Elements {
    memory: Option<Memory>,
    /// Row by row.
    items: Option<Vec<Value>>,
}

impl Elements {
    fn is_missing(&self) -> bool {
        self.memory.is_none() && self.items.is_none()
    }
}

struct Unroller<'u, 'a, 'b> {
    emitter: &'u mut Emitter<'a, 'b>,
    form: &'u Form<'u>,
    /// Only the last piece of a segment may write what cannot be taken back.
    is_last: bool,
    /// Those that vary.
    lengths: Vec<Option<Value>>,
    nodes: Vec<Elements>,
    /// The multiplications that a gather has done on its way, each with the operand that holds the result.
    done_by_gather: Vec<(Id, Id)>,
}

fn positions([rows, cols]: [usize; 2]) -> impl Iterator<Item = [usize; 2]> {
    (0..rows * cols).map(move |position| [position / cols, position % cols])
}

impl Emitter<'_, '_> {
    pub fn unroll(&mut self, segment: &Segment) -> Option<()> {
        for form in &forms_of(self.situation, segment)? {
            let (count, is_last) = (form.piece.nodes.len(), form.piece.end == segment.applies.len());
            let mut unroller = Unroller {
                emitter: self,
                form,
                is_last,
                lengths: Vec::new(),
                done_by_gather: Vec::new(),
                nodes: vec![Elements::default(); count],
            };
            (0..count).try_for_each(|id| unroller.check(id))?;
            for id in (0..count).filter(|&id| form.piece.nodes[id].is_live) {
                unroller.nodes[id] = unroller.node(id)?;
            }
            unroller.store()?;
        }
        Some(())
    }
}

impl Unroller<'_, '_, '_> {
    fn address_of(&mut self, memory: Memory, [row, col]: [usize; 2]) -> Value {
        let offset = row as isize * memory.strides[0] + col as isize * memory.strides[1];
        self.emitter.builder.ins().iadd_imm_s(memory.address, offset as i64)
    }

    fn load(&mut self, memory: Memory, position: [usize; 2]) -> Value {
        let address = self.address_of(memory, position);
        self.emitter.builder.ins().load(types::F64, MemFlagsData::trusted(), address, 0)
    }

    fn items(&mut self, id: Id) -> Option<Vec<Value>> {
        if self.nodes[id].items.is_none() {
            let memory =
                self.nodes[id].memory.filter(|_| self.form.places[id].cells() <= FEW && !self.form.varies(id))?;
            self.nodes[id].items =
                Some(positions(self.form.places[id].size).map(|position| self.load(memory, position)).collect());
        }
        self.nodes[id].items.clone()
    }

    fn copy_in_memory(&mut self, of: Id, owner: Id) -> Option<Memory> {
        let items = self.items(of)?;
        Some(Memory {
            address: self.emitter.spilled(&items),
            strides: [8 * self.form.places[of].size[1] as isize, 8],
            owner,
        })
    }

    fn memory(&mut self, id: Id) -> Option<Memory> {
        self.nodes[id].memory = self.nodes[id].memory.or_else(|| self.copy_in_memory(id, id));
        self.nodes[id].memory
    }

    fn size_of(&self, arg: Arg) -> [usize; 2] {
        arg.node().map_or([1, 1], |id| self.form.places[id].size)
    }

    fn broadcast(&mut self, arg: Arg, size: [usize; 2]) -> Option<Vec<Value>> {
        let items = match arg {
            Arg::Node(id) => self.items(id)?,
            Arg::Float(word) => vec![self.emitter.read(word)],
            Arg::Whole(word) => {
                let whole = self.emitter.read(word);
                vec![self.emitter.builder.ins().fcvt_from_sint(types::F64, whole)]
            }
            Arg::Number(bits) => vec![self.emitter.builder.ins().f64const(f64::from_bits(bits))],
        };
        let [rows, cols] = self.size_of(arg);
        Some(positions(size).map(|[row, col]| items[row % rows * cols + col % cols]).collect())
    }

    /// The words of a view's corner that are not known to stay as they were.
    fn moving_corner(&self, view: Id) -> [Option<Word>; 2] {
        self.form.spans(view).map(|span| match span {
            Span::Plain(_, [first, _]) if self.emitter.known(first).is_none() => Some(first),
            _ => None,
        })
    }

    fn seen_in(&mut self, view: Id, moving: [Option<Word>; 2], whole: Memory) -> Memory {
        if self.form.places[view].flips {
            return Memory { strides: [whole.strides[1], whole.strides[0]], ..whole };
        }
        let fixed = [0, 1].map(|axis| if moving[axis].is_some() { 0 } else { self.form.places[view].corner[axis] });
        let mut address = self.address_of(whole, fixed);
        for (word, stride) in moving.into_iter().zip(whole.strides).filter_map(|(word, stride)| Some((word?, stride))) {
            let first = self.emitter.read(word);
            let distance = self.emitter.builder.ins().imul_imm_s(first, stride as i64);
            address = self.emitter.builder.ins().iadd(address, distance);
        }
        Memory { address, ..whole }
    }

    fn view(&mut self, id: Id, of: Id) -> Option<Elements> {
        let (moving, Place { size, corner, flips, .. }) = (self.moving_corner(id), self.form.places[id]);
        if let (Some(items), [None, None], false) = (&self.nodes[of].items, moving, self.form.varies(id)) {
            let cols = self.form.places[of].size[1];
            let pick = |[row, col]: [usize; 2]| {
                items[if flips { col * cols + row } else { (corner[0] + row) * cols + corner[1] + col }]
            };
            return Some(Elements { memory: None, items: Some(positions(size).map(pick).collect()) });
        }
        let whole = self.memory(of)?;
        Some(Elements { memory: Some(self.seen_in(id, moving, whole)), items: None })
    }

    fn assign(&mut self, id: Id, target: Id, part: Id, value: Arg) -> Option<Elements> {
        let (piece, size, long) = (self.form.piece, self.form.places[part].size, self.form.long[part]);
        let values = if long.is_some() { Vec::new() } else { self.broadcast(value, size)? };
        let whole = if piece.is_in_place(id) { self.memory(target)? } else { self.copy_in_memory(target, id)? };
        for other in (0..id).filter(|&other| piece.nodes[other].last_reader > id) {
            if self.nodes[other].memory.is_some_and(|memory| memory.owner == whole.owner) {
                self.nodes[other] = match self.form.long[other] {
                    Some(_) => self.written_out(other)?,
                    None => Elements { items: Some(self.items(other)?), memory: None },
                };
            }
        }
        if let Kind::Input { cell } = piece.nodes[whole.owner].kind {
            self.emitter.set_state(cell, State::Changed);
        }
        let changed = self.seen_in(part, self.moving_corner(part), whole);
        if let Some(long) = long {
            self.write_line(value, part, (changed.address, changed.strides[long.axis]), true)?;
            self.emitter.commit();
        }
        for (position, value) in positions(size).zip(values) {
            let address = self.address_of(changed, position);
            self.emitter.store_for_now(value, address);
        }
        Some(Elements { memory: Some(whole), items: None })
    }

    fn gather(&mut self, id: Id, of: Id, listed: Listed) -> Option<Vec<Value>> {
        let (axis, source, mut lines) = (axis_of(listed, self.form.places[of].size), self.memory(of)?, Vec::new());
        for number in self.items(listed.index)? {
            let line = self.emitter.truncate(number, true);
            self.expect(IntCC::UnsignedLessThan, line, self.form.places[of].size[axis]);
            let distance = self.emitter.builder.ins().imul_imm_s(line, source.strides[axis] as i64);
            lines.push(Memory { address: self.emitter.builder.ins().iadd(source.address, distance), ..source });
        }
        let size = self.form.places[id].size;
        let load = |mut position: [usize; 2]| self.load(lines[std::mem::take(&mut position[axis])], position);
        Some(positions(size).map(load).collect())
    }

    fn join(&mut self, row_lengths: &[usize], mut parts: &[Arg]) -> Option<Vec<Value>> {
        let mut all = Vec::new();
        for &length in row_lengths {
            let line = parts.split_off(..length)?;
            let items: Vec<Vec<Value>> =
                line.iter().map(|&part| self.broadcast(part, self.size_of(part))).collect::<Option<_>>()?;
            for row in 0..self.size_of(line[0])[0] {
                let widths = line.iter().map(|&part| self.size_of(part)[1]);
                items.iter().zip(widths).for_each(|(items, cols)| all.extend(&items[row * cols..][..cols]));
            }
        }
        Some(all)
    }

    fn reduce_lines(&mut self, reduction: Reduction, of: Id, by_rows: bool) -> Option<Vec<Value>> {
        let (items, size) = (self.items(of)?, self.form.places[of].size);
        let axis = usize::from(!by_rows);
        let mut line = |line: usize| {
            let own: Vec<Value> =
                positions(size).zip(&items).filter(|pair| pair.0[axis] == line).map(|pair| *pair.1).collect();
            self.emitter.reduced(reduction, &own)
        };
        Some((0..size[axis]).map(&mut line).collect())
    }

    fn node(&mut self, id: Id) -> Option<Elements> {
        let (node, size) = (&self.form.piece.nodes[id], self.form.places[id].size);
        let items = match node.kind {
            Kind::Input { cell } => {
                let viewed = self
                    .emitter
                    .frame
                    .viewed
                    .iter()
                    .find(|viewed| viewed.cell == cell)
                    .and_then(|viewed| viewed.exactly);
                let strides = viewed.map_or([8 * size[1] as isize, 8], |exactly| exactly.1);
                let address = self.emitter.field(cell, Field::Address);
                return Some(Elements { memory: Some(Memory { address, strides, owner: id }), items: None });
            }
            Kind::View { of, .. } => return self.view(id, of),
            Kind::Early(_) | Kind::Side { .. } | Kind::Expect(..) => Vec::new(),
            Kind::Late(scalar) => self.emitter.scalar(scalar).map(|()| Vec::new())?,
            Kind::Cell { .. } if let Some(&(_, holder)) = self.done_by_gather.iter().find(|done| done.0 == id) => {
                return Some(self.nodes[holder].clone());
            }
            Kind::Cell { .. } if self.form.long[id].is_some() => {
                return if self.is_fused(id) { Some(Elements::default()) } else { self.written_out(id) };
            }
            Kind::Cell { ref args, .. } if self.is_one_line(id, args) => {
                return self
                    .written_out(id)
                    .map(|own| Elements { memory: own.memory.map(|memory| self.by_rows(memory)), ..own });
            }
            Kind::Product { a, b, times } if is_called(size, self.form.places[a].size[1]) => {
                return self.called_product(id, [a, b], times);
            }
            Kind::SumLike { of, .. } if self.form.places[of].size == size && self.is_own_room(of) => {
                return Some(self.nodes[of].clone());
            }
            Kind::Gather { of, listed } if self.form.is_gathered_by_call(id) => {
                return self.gather_line(id, of, listed);
            }
            Kind::Reduce { of, reduction, axis: Axis::All, to } if self.form.long[of].is_some() => {
                self.reduce_line(reduction, of).map(|result| self.set_word(to, result))?
            }
            Kind::Assign { target, part, value } => return self.assign(id, target, part, value),
            Kind::Read { of, to } => self.items(of).map(|items| self.set_word(to, items[0]))?,
            Kind::Reduce { of, reduction, axis: Axis::All, to } => {
                let items = self.items(of)?;
                let result = self.emitter.reduced(reduction, &items);
                self.set_word(to, result)
            }
            Kind::Reduce { of, reduction, axis, .. } => self.reduce_lines(reduction, of, axis == Axis::EachRow)?,
            Kind::SumLike { of, .. } if self.form.places[of].size == size => self.items(of)?,
            Kind::SumLike { of, axis, .. } => self.reduce_lines(Reduction::Sum, of, axis == 1)?,
            Kind::Cell { cell, ref args, .. } => {
                let operands: Vec<_> = args.iter().map(|&arg| self.broadcast(arg, size)).collect::<Option<_>>()?;
                self.emitter.on_each(cell, &operands)
            }
            Kind::Diag { of } => {
                let (items, zero) = (self.items(of)?, self.emitter.builder.ins().f64const(0.0));
                positions(size)
                    .map(|[row, col]| if row == col { self.emitter.builder.ins().fadd(items[row], zero) } else { zero })
                    .collect()
            }
            Kind::Join { ref row_lengths, ref items } => self.join(row_lengths, items)?,
            Kind::Gather { of, listed } => self.gather(id, of, listed)?,
            Kind::Product { a, b, times } => {
                let (left, right) = (self.items(a)?, self.items(b)?);
                self.emitter.multiplied(times, &left, &right, [size[0], self.form.places[a].size[1], size[1]])
            }
            Kind::Solve { a, sides } => {
                let (a, sides) = (self.items(a)?, sides.map_or(Some(None), |sides| self.items(sides).map(Some))?);
                self.emitter.solved(&a, sides.as_deref(), size)
            }
            Kind::Arange(_) | Kind::Scatter { .. } => return None,
        };
        Some(Elements { memory: None, items: Some(items) })
    }

    fn set_word(&mut self, to: Word, value: Value) -> Vec<Value> {
        self.emitter.write(to, value);
        Vec::new()
    }

    fn store(&mut self) -> Option<()> {
        let (piece, mut results) = (self.form.piece, Vec::new());
        let moves = |&&(id, cell): &&(Id, usize)| piece.nodes[piece.nodes[id].origin].kind != Kind::Input { cell };
        let moving: Vec<(Id, usize)> = piece.outputs.iter().filter(moves).copied().collect();
        for &(id, cell) in &moving {
            // The others may still have to read what the cell holds.
            let is_safe = moving.len() == 1 || piece.inputs.iter().all(|input| input.1 != cell);
            if self.is_last
                && is_safe
                && (self.form.long[id].is_some() || self.is_own_room(id) && self.lies_as_a_line(id))
            {
                let output = (self.emitter.field(cell, Field::Address), 8);
                self.write_line(Arg::Node(id), id, output, true)?;
                self.emitter.commit();
            } else {
                results.push((cell, self.items(id)?));
            }
        }
        for cell in piece.released() {
            self.emitter.release(cell)?;
        }
        for (cell, items) in results {
            let start = self.emitter.field(cell, Field::Address);
            for (item, position) in items.into_iter().zip(0..) {
                let address = self.emitter.builder.ins().iadd_imm_s(start, 8 * position);
                self.emitter.store_for_now(item, address);
            }
        }
        moving.into_iter().for_each(|(_, cell)| self.emitter.set_state(cell, State::Changed));
        Some(())
    }
}
