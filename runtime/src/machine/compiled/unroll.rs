//! Spells out a piece whose matrices are small and keep their sizes, with each element in a register.
//!
//! The code relies on the sizes that the piece last had, and checks each one that could differ.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, Value, types};
use marlin_compiler::facts::Element;
use marlin_compiler::ops::{Axis, Flags, Index, Reduction};
use marlin_compiler::program::Segment;

use super::emit::Emitter;
use super::frame::{Field, State, pieces_of};
use crate::machine::direct::Known;
use crate::machine::direct::measure::{Place, axis_of};
use crate::machine::direct::piece::{Arg, Id, Kind, Listed, Look, Node, Piece, Size, Span};
use crate::machine::scalar::Word;
use crate::windows::few::FEW;

/// About how many instructions a piece would take. `None` if it cannot be spelled out.
pub fn operations(Known { piece, places, .. }: &Known) -> Option<usize> {
    let few = |id: Id| Some(places[id].cells()).filter(|&cells| cells <= FEW);
    let of_node = |(id, node): (Id, &Node)| {
        let operands = || node.kind.operands().into_iter().map(few).sum::<Option<usize>>();
        (node.element != Element::F32).then_some(())?;
        match node.kind {
            Kind::Arange(_) | Kind::Scatter { .. } => None,
            Kind::Gather { of, listed } if listed.is_in_doubt => {
                let side = places[of].size[axis_of(listed, places[of].size)];
                few(id).filter(|_| !Flags::fits_as_mask(places[listed.index].size[0], side)).map(|cells| 4 * cells)
            }
            Kind::Gather { .. } => Some(4 * few(id)?),
            Kind::Input { .. } | Kind::View { .. }
                if node.last_reader != usize::MAX || matches!(node.kind, Kind::Input { .. }) =>
            {
                Some(1)
            }
            Kind::Assign { part, .. }
                if piece.is_in_place(id) && piece.inputs.iter().any(|input| input.0 == node.origin) =>
            {
                Some(2 * few(part)?)
            }
            Kind::Product { a, .. } if few(id)? * places[a].size[1] <= FEW => {
                Some(operands()? + 2 * few(id)? * places[a].size[1])
            }
            _ => Some(1 + few(id)? + operands()? / 2),
        }
    };
    piece.nodes.iter().enumerate().map(of_node).sum()
}

#[derive(Clone, Copy)]
struct Memory {
    address: Value,
    /// In bytes.
    strides: [isize; 2],
    /// The node that it belongs to.
    owner: Id,
}

/// At least one of the two is there.
#[derive(Clone, Default)]
struct Elements {
    memory: Option<Memory>,
    /// Row by row.
    items: Option<Vec<Value>>,
}

struct Unroller<'u, 'a, 'b> {
    emitter: &'u mut Emitter<'a, 'b>,
    piece: &'u Piece,
    places: &'u [Place],
    nodes: Vec<Elements>,
}

fn positions([rows, cols]: [usize; 2]) -> impl Iterator<Item = [usize; 2]> {
    (0..rows * cols).map(move |position| [position / cols, position % cols])
}

impl Emitter<'_, '_> {
    pub fn unroll(&mut self, segment: &Segment) -> Option<()> {
        for Known { piece, places, .. } in pieces_of(self.situation, segment)? {
            let mut unroller = Unroller { emitter: self, piece, places, nodes: Vec::new() };
            for id in 0..piece.nodes.len() {
                let elements = unroller.node(id)?;
                unroller.nodes.push(elements);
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
            let memory = self.nodes[id].memory.filter(|_| self.places[id].cells() <= FEW)?;
            self.nodes[id].items =
                Some(positions(self.places[id].size).map(|position| self.load(memory, position)).collect());
        }
        self.nodes[id].items.clone()
    }

    fn copy_in_memory(&mut self, of: Id, owner: Id) -> Option<Memory> {
        let items = self.items(of)?;
        Some(Memory {
            address: self.emitter.spilled(&items),
            strides: [8 * self.places[of].size[1] as isize, 8],
            owner,
        })
    }

    fn memory(&mut self, id: Id) -> Option<Memory> {
        self.nodes[id].memory = self.nodes[id].memory.or_else(|| self.copy_in_memory(id, id));
        self.nodes[id].memory
    }

    fn size_of(&self, arg: Arg) -> [usize; 2] {
        arg.node().map_or([1, 1], |id| self.places[id].size)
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

    fn expect(&mut self, test: IntCC, value: Value, number: usize) {
        let holds = self.emitter.builder.ins().icmp_imm_s(test, value, number as i64);
        self.emitter.leave_when(holds, false);
    }

    fn expect_word(&mut self, word: Word, number: usize) {
        if self.emitter.known(word).is_none() {
            let value = self.emitter.read(word);
            self.expect(IntCC::Equal, value, number);
        }
    }

    fn spans(&self, view: Id) -> [Span; 2] {
        match self.piece.nodes[view].kind {
            Kind::View { look: Look::Grid(down, across), .. } => [down, across],
            Kind::View { look: Look::Along(span), of } if self.places[of].size[1] == 1 => [span, Span::All],
            Kind::View { look: Look::Along(span), .. } => [Span::All, span],
            _ => [Span::All; 2],
        }
    }

    /// Checks a view's bounds. Gives the words of the corner that are not known to stay as they were.
    fn moving_corner(&mut self, view: Id, of: Id) -> [Option<Word>; 2] {
        let place = &self.places[view];
        [0, 1].map(|axis| {
            let Span::Plain(index, [first, length]) = self.spans(view)[axis] else { return None };
            match index {
                Index::From => self.expect_word(first, place.corner[axis]),
                Index::Range => self.expect_word(length, place.size[axis]),
                _ => {}
            }
            (index != Index::From && self.emitter.known(first).is_none()).then(|| {
                let value = self.emitter.read(first);
                self.expect(IntCC::UnsignedLessThanOrEqual, value, self.places[of].size[axis] - place.size[axis]);
                first
            })
        })
    }

    fn seen_in(&mut self, view: Id, moving: [Option<Word>; 2], whole: Memory) -> Memory {
        if self.places[view].flips {
            return Memory { strides: [whole.strides[1], whole.strides[0]], ..whole };
        }
        let fixed = [0, 1].map(|axis| if moving[axis].is_some() { 0 } else { self.places[view].corner[axis] });
        let mut address = self.address_of(whole, fixed);
        for (word, stride) in moving.into_iter().zip(whole.strides).filter_map(|(word, stride)| Some((word?, stride))) {
            let first = self.emitter.read(word);
            let distance = self.emitter.builder.ins().imul_imm_s(first, stride as i64);
            address = self.emitter.builder.ins().iadd(address, distance);
        }
        Memory { address, ..whole }
    }

    fn view(&mut self, id: Id, of: Id) -> Option<Elements> {
        let (moving, Place { size, corner, flips, .. }) = (self.moving_corner(id, of), self.places[id]);
        if !self.piece.nodes[id].is_live {
            return Some(Elements::default());
        }
        if let (Some(items), [None, None]) = (&self.nodes[of].items, moving) {
            let cols = self.places[of].size[1];
            let pick = |[row, col]: [usize; 2]| {
                items[if flips { col * cols + row } else { (corner[0] + row) * cols + corner[1] + col }]
            };
            return Some(Elements { memory: None, items: Some(positions(size).map(pick).collect()) });
        }
        let whole = self.memory(of)?;
        Some(Elements { memory: Some(self.seen_in(id, moving, whole)), items: None })
    }

    fn assign(&mut self, id: Id, target: Id, part: Id, value: Arg) -> Option<Elements> {
        let size = self.places[part].size;
        let values = self.broadcast(value, size)?;
        let whole = if self.piece.is_in_place(id) { self.memory(target)? } else { self.copy_in_memory(target, id)? };
        for other in 0..id {
            if self.nodes[other].memory.is_some_and(|memory| memory.owner == whole.owner)
                && self.piece.nodes[other].last_reader > id
            {
                self.nodes[other] = Elements { items: Some(self.items(other)?), memory: None };
            }
        }
        if let Kind::Input { cell } = self.piece.nodes[whole.owner].kind {
            let is_writable = self.emitter.field(cell, Field::IsWritable);
            self.emitter.leave_when(is_writable, false);
            self.emitter.set_state(cell, State::Changed);
        }
        let moving = self.moving_corner(part, target);
        let changed = self.seen_in(part, moving, whole);
        for (position, value) in positions(size).zip(values) {
            let address = self.address_of(changed, position);
            self.emitter.store_for_now(value, address);
        }
        Some(Elements { memory: Some(whole), items: None })
    }

    fn gather(&mut self, id: Id, of: Id, listed: Listed) -> Option<Vec<Value>> {
        let (axis, source, mut lines) = (axis_of(listed, self.places[of].size), self.memory(of)?, Vec::new());
        for number in self.items(listed.index)? {
            let line = self.emitter.truncate(number, true);
            self.expect(IntCC::UnsignedLessThan, line, self.places[of].size[axis]);
            let distance = self.emitter.builder.ins().imul_imm_s(line, source.strides[axis] as i64);
            lines.push(Memory { address: self.emitter.builder.ins().iadd(source.address, distance), ..source });
        }
        let size = self.places[id].size;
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
        let (items, size) = (self.items(of)?, self.places[of].size);
        let axis = usize::from(!by_rows);
        let mut line = |line: usize| {
            let own: Vec<Value> =
                positions(size).zip(&items).filter(|pair| pair.0[axis] == line).map(|pair| *pair.1).collect();
            self.emitter.reduced(reduction, &own)
        };
        Some((0..size[axis]).map(&mut line).collect())
    }

    fn node(&mut self, id: Id) -> Option<Elements> {
        let (node, size) = (&self.piece.nodes[id], self.places[id].size);
        if let Kind::Cell { size: Size::Given(sides), .. } = node.kind {
            sides.into_iter().zip(size).for_each(|(word, side)| self.expect_word(word, side));
        }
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
            Kind::Early(scalar) | Kind::Late(scalar) => self.emitter.scalar(scalar).map(|()| Vec::new())?,
            Kind::Side { of, axis, to } => {
                let side = self.emitter.whole(self.places[of].size[axis]);
                self.set_word(to, side)
            }
            Kind::Expect(word, other) => {
                match other {
                    Some(other) => self.emitter.expect_equal(word, other),
                    None => self.expect_word(word, 1),
                }
                Vec::new()
            }
            _ if !node.is_live => Vec::new(),
            Kind::Assign { target, part, value } => return self.assign(id, target, part, value),
            Kind::Read { of, to } => self.items(of).map(|items| self.set_word(to, items[0]))?,
            Kind::Reduce { of, reduction, axis: Axis::All, to } => {
                let items = self.items(of)?;
                let result = self.emitter.reduced(reduction, &items);
                self.set_word(to, result)
            }
            Kind::Reduce { of, reduction, axis, .. } => self.reduce_lines(reduction, of, axis == Axis::EachRow)?,
            Kind::SumLike { of, .. } if self.places[of].size == size => self.items(of)?,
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
                self.emitter.multiplied(times, &left, &right, [size[0], self.places[a].size[1], size[1]])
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
        let piece = self.piece;
        let moves = |&&(id, cell): &&(Id, usize)| piece.nodes[piece.nodes[id].origin].kind != Kind::Input { cell };
        let results: Vec<_> = piece
            .outputs
            .iter()
            .filter(moves)
            .map(|&(id, cell)| Some((cell, self.items(id)?)))
            .collect::<Option<_>>()?;
        for &cell in piece.spent.iter().filter(|&&cell| piece.outputs.iter().all(|output| output.1 != cell)) {
            self.emitter.release(cell)?;
        }
        for (cell, items) in results {
            let start = self.emitter.field(cell, Field::Address);
            for (item, position) in items.into_iter().zip(0..) {
                let address = self.emitter.builder.ins().iadd_imm_s(start, 8 * position);
                self.emitter.store_for_now(item, address);
            }
            self.emitter.set_state(cell, State::Changed);
        }
        Some(())
    }
}
