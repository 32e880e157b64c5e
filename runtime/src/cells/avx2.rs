//! A run of arithmetic as one loop on 256-bit vectors, which Cranelift lacks.
//!
//! The function takes the table of tiles, the scalars and the length, as those of [`super::compile`] do.

use marlin_compiler::facts::Precision;
use marlin_compiler::ops::Cell;
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::native::NativeFunction;
use super::program::{Action, Instruction, Register};
use super::x86::{Assembler, General, Immediate, R11, RAX, RDI, RDX, RSI, RSP, Source, Vector, Vex};

const VECTOR_BYTES: usize = 32;
const VECTORS: Vector = 16;
/// The registers that hold tiles' addresses. Those after the first four belong to the caller.
const POINTERS: [General; 10] = [1, 8, 9, 10, 3, 5, 12, 13, 14, 15];
/// A body of up to this many nodes takes several vectors in each round.
const SHORT_BODY: usize = 24;
/// Their slots must fit within a page of the stack, since nothing probes it.
const MOST_INVARIANTS: usize = 96;

/// A run of fewer bytes loses more by its first single elements than it gains.
const SHORTEST_ALIGNED: i32 = 1024;

const SQRT: u8 = 0x51;
const AND: u8 = 0x54;
const AND_NOT: u8 = 0x55;
const OR: u8 = 0x56;
const XOR: u8 = 0x57;
const ADD: u8 = 0x58;
const MULTIPLY: u8 = 0x59;
const SUBTRACT: u8 = 0x5C;
const MIN: u8 = 0x5D;
const DIVIDE: u8 = 0x5E;
const MAX: u8 = 0x5F;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Test {
    Equal = 0,
    Less = 1,
    LessOrEqual = 2,
    Unordered = 3,
    NotEqual = 4,
}

/// One machine instruction's worth. Numbers are positions of earlier nodes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Node {
    Tile(Register),
    Reversed(Register),
    Scalar(usize),
    /// The bits of an f64.
    Number(u64),
    Binary(u8, usize, usize),
    /// All ones where the test holds.
    Compare(Test, usize, usize),
    Sqrt(usize),
    Round(u8, usize),
    /// A comparison, what to take where it holds, and what elsewhere.
    Choose(usize, usize, usize),
}

impl Node {
    /// In the order of the encoding, in which the second may be in memory.
    fn operands(self) -> SmallVec<[usize; 3]> {
        match self {
            Node::Tile(_) | Node::Reversed(_) | Node::Scalar(_) | Node::Number(_) => smallvec![],
            Node::Sqrt(a) | Node::Round(_, a) => smallvec![a],
            Node::Binary(_, a, b) | Node::Compare(_, a, b) => smallvec![a, b],
            Node::Choose(holds, then, otherwise) => smallvec![otherwise, then, holds],
        }
    }

    fn is_invariant(self) -> bool {
        matches!(self, Node::Scalar(_) | Node::Number(_))
    }
}

#[derive(Default)]
struct Body {
    nodes: Vec<Node>,
    /// For each node that is 0 or 1, the comparison that it comes from.
    truths: FxHashMap<usize, usize>,
    stores: Vec<(Register, usize)>,
    sums: Vec<(Register, usize)>,
}

impl Body {
    fn of(run: &[Instruction], end: usize) -> Body {
        let (mut body, mut held) = (Body::default(), FxHashMap::default());
        for instruction in run {
            let operand = |&tile: &Register| *held.entry(tile).or_insert_with(|| body.add(Node::Tile(tile)));
            let args: SmallVec<[usize; 3]> = instruction.args.iter().map(operand).collect();
            let node = match instruction.action {
                Action::Splat(scalar) => body.add(Node::Scalar(scalar)),
                Action::Apply(cell) => body.cell(cell, &args),
                Action::Reverse => body.add(Node::Reversed(instruction.args[0])),
                Action::Sum => {
                    body.sums.push((instruction.to, args[0]));
                    continue;
                }
                Action::Convert => unreachable!("a conversion ends a run"),
            };
            held.insert(instruction.to, node);
            body.stores.extend((instruction.last_read >= end).then_some((instruction.to, node)));
        }
        body
    }

    fn add(&mut self, node: Node) -> usize {
        self.nodes.iter().position(|&known| known == node).unwrap_or_else(|| {
            self.nodes.push(node);
            self.nodes.len() - 1
        })
    }

    fn number(&mut self, value: f64) -> usize {
        self.add(Node::Number(value.to_bits()))
    }

    fn is_true(&mut self, node: usize) -> usize {
        let zero = self.number(0.0);
        self.truths.get(&node).copied().unwrap_or_else(|| self.add(Node::Compare(Test::NotEqual, node, zero)))
    }

    /// With the very bits that [`Cell::apply`] gives.
    fn cell(&mut self, cell: Cell, args: &[usize]) -> usize {
        use Node::{Binary, Choose, Compare};
        let (a, b) = (args[0], args[args.len() - 1]);
        let [sign, zero, one, infinity] = [-0.0, 0.0, 1.0, f64::INFINITY].map(|value| self.number(value));
        let node = match cell {
            Cell::Copy => return a,
            Cell::Negate => Binary(XOR, a, sign),
            Cell::Abs => Binary(AND_NOT, sign, a),
            Cell::Sqrt => Node::Sqrt(a),
            Cell::Round => Node::Round(8, a),
            Cell::Floor => Node::Round(9, a),
            Cell::Ceil => Node::Round(10, a),
            Cell::Add => Binary(ADD, a, b),
            Cell::Subtract => Binary(SUBTRACT, a, b),
            Cell::Multiply => Binary(MULTIPLY, a, b),
            Cell::Divide => Binary(DIVIDE, a, b),
            Cell::ZeroWinsMultiply => {
                let is_needed = self.cell(Cell::And, args);
                Binary(AND, self.is_true(is_needed), self.cell(Cell::Multiply, args))
            }
            Cell::ZeroWinsDivide => {
                let magnitude = self.cell(Cell::Abs, &[b]);
                let is_bounded = self.add(Compare(Test::NotEqual, magnitude, infinity));
                let is_needed = Binary(AND, self.is_true(a), is_bounded);
                Binary(AND, self.add(is_needed), self.cell(Cell::Divide, args))
            }
            Cell::Sign => {
                let rest = Choose(self.add(Compare(Test::Less, a, zero)), self.number(-1.0), a);
                Choose(self.add(Compare(Test::Less, zero, a)), one, self.add(rest))
            }
            // The instruction gives its second operand if either is nan.
            Cell::Min | Cell::Max => {
                let extreme = self.add(Binary(if cell == Cell::Min { MIN } else { MAX }, a, b));
                Choose(self.add(Compare(Test::Unordered, a, a)), a, extreme)
            }
            Cell::Where => Choose(self.is_true(a), args[1], args[2]),
            Cell::IsNan => Compare(Test::Unordered, a, a),
            Cell::IsFinite => Compare(Test::Less, self.cell(Cell::Abs, args), infinity),
            Cell::Not => Compare(Test::Equal, a, zero),
            Cell::Equal => Compare(Test::Equal, a, b),
            Cell::NotEqual => Compare(Test::NotEqual, a, b),
            Cell::Less => Compare(Test::Less, a, b),
            Cell::LessOrEqual => Compare(Test::LessOrEqual, a, b),
            Cell::Greater => Compare(Test::Less, b, a),
            Cell::GreaterOrEqual => Compare(Test::LessOrEqual, b, a),
            Cell::And => Binary(AND, self.is_true(a), self.is_true(b)),
            Cell::Or => Binary(OR, self.is_true(a), self.is_true(b)),
            _ => unreachable!("{cell:?} is no arithmetic"),
        };
        let node = self.add(node);
        if !cell.is_predicate() {
            return node;
        }
        let truth = self.add(Binary(AND, node, one));
        self.truths.insert(truth, node);
        truth
    }

    /// How often each node is read, by the stores and by what they need.
    fn uses(&self) -> Vec<usize> {
        let mut uses = vec![0; self.nodes.len()];
        self.stores.iter().chain(&self.sums).for_each(|&(_, node)| uses[node] += 1);
        for (position, node) in self.nodes.iter().enumerate().rev() {
            if uses[position] > 0 {
                node.operands().into_iter().for_each(|operand| uses[operand] += 1);
            }
        }
        uses
    }
}

/// `end` is the position of the first instruction after the run. `None` if the registers do not suffice.
pub fn compile(run: &[Instruction], end: usize) -> Option<NativeFunction> {
    let body = Body::of(run, end);
    let uses = body.uses();
    let live = || (0..body.nodes.len()).filter(|&node| uses[node] > 0);
    let invariants: Vec<usize> = live().filter(|&node| body.nodes[node].is_invariant()).collect();
    let read = live().filter_map(|node| if let Node::Tile(tile) = body.nodes[node] { Some(tile) } else { None });
    let tiles: Vec<Register> = body.stores.iter().map(|store| store.0).chain(read).collect();
    let is_double = run[0].precision == Precision::F64;
    let function = |pinned: usize| {
        let pinned = pinned.min(invariants.len());
        Function { body: &body, uses: &uses, invariants: &invariants, pinned, tiles: &tiles, is_double }.bytes()
    };
    (invariants.len() <= MOST_INVARIANTS && body.sums.len() <= 4).then_some(())?;
    NativeFunction::of_bytes(&[8, 4, 0].into_iter().find_map(function)?)
}

struct Function<'a> {
    body: &'a Body,
    uses: &'a [usize],
    /// The first `pinned` of them stay in the last registers, and the others on the stack.
    invariants: &'a [usize],
    pinned: usize,
    tiles: &'a [Register],
    is_double: bool,
}

impl Function<'_> {
    fn packed(&self, opcode: u8) -> Vex {
        Vex::wide(1, self.is_double.into(), opcode)
    }

    fn broadcast(&self) -> Vex {
        Vex::wide(2, 1, 0x18 + u8::from(self.is_double))
    }

    fn bytes(&self) -> Option<Vec<u8>> {
        let mut code = Assembler::default();
        let width = if self.is_double { 8usize } else { 4 };
        let pointers = &POINTERS[..self.tiles.len().min(POINTERS.len())];
        let saved = pointers.get(4..).unwrap_or_default();
        let frame = (VECTOR_BYTES * (self.invariants.len() - self.pinned)) as i32;
        saved.iter().for_each(|&register| code.push(register));
        code.with_number(Immediate::Subtract, RSP, frame);
        (0..self.invariants.len()).for_each(|position| self.spread(&mut code, position));
        pointers.iter().zip(self.tiles).for_each(|(&pointer, &tile)| code.load(pointer, Source::at(RDI, 8 * tile)));
        self.move_sums(&mut code, 0x10);
        code.load_number(RAX, 0);
        code.shift_left(RDX, width.ilog2() as u8);

        let is_short = self.uses.iter().filter(|&&uses| uses > 0).count() <= SHORT_BODY;
        // Single elements up to where the stores are aligned. Partial sums must not depend on that.
        let leads_in = self.body.sums.is_empty() && !self.body.stores.is_empty();
        let steps = [leads_in.then_some(width), is_short.then_some(4 * VECTOR_BYTES), Some(VECTOR_BYTES), Some(width)];
        for (position, step) in steps.into_iter().enumerate().filter_map(|(position, step)| Some((position, step?))) {
            let mut round = Assembler::default();
            for offset in (0..step).step_by(VECTOR_BYTES) {
                let (uses, holds) = (self.uses.to_vec(), vec![None; usize::from(self.sum_register(0))]);
                Round { function: self, code: &mut round, offset, is_single: step == width, uses, holds }.emit()?;
            }
            round.with_number(Immediate::Add, RAX, step as i32);
            if position == 0 {
                code.load(RSI, Source::Register(RAX));
                code.subtract(RSI, POINTERS[self.body.stores.len().min(POINTERS.len()) - 1]);
                code.with_number(Immediate::And, RSI, VECTOR_BYTES as i32 - 1);
                code.clear_if_below(RSI, RDX, SHORTEST_ALIGNED, RAX);
            } else {
                code.load(RSI, Source::Register(RDX));
                code.with_number(Immediate::Subtract, RSI, step as i32 - 1);
            }
            code.while_below(RAX, RSI, &round.bytes);
        }
        self.move_sums(&mut code, 0x11);
        code.with_number(Immediate::Add, RSP, frame);
        saved.iter().rev().for_each(|&register| code.pop(register));
        code.leave();
        Some(code.bytes)
    }

    /// The partial sums stay in the registers below the pinned ones.
    fn sum_register(&self, position: usize) -> Vector {
        VECTORS - (self.pinned + self.body.sums.len() - position) as u8
    }

    /// Loads or stores them, by the opcode.
    fn move_sums(&self, code: &mut Assembler, opcode: u8) {
        for (position, &(tile, _)) in self.body.sums.iter().enumerate() {
            code.load(R11, Source::at(RDI, 8 * tile));
            code.vex(self.packed(opcode), self.sum_register(position), 0, Source::at(R11, 0));
        }
    }

    fn home_of_invariant(&self, position: usize) -> Source {
        match position.checked_sub(self.pinned) {
            None => Source::Register(VECTORS - 1 - position as u8),
            Some(slot) => Source::at(RSP, slot * VECTOR_BYTES),
        }
    }

    /// Puts an invariant, in every lane, where it lives.
    fn spread(&self, code: &mut Assembler, position: usize) {
        let from = match self.body.nodes[self.invariants[position]] {
            Node::Scalar(scalar) => Source::at(RSI, 8 * scalar),
            Node::Number(bits) => {
                code.load_number(RAX, bits);
                Source::Register(RAX)
            }
            _ => unreachable!("only scalars and numbers are invariant"),
        };
        let (vmovq, vcvtsd2ss) = (Vex { w: true, ..Vex::narrow(1, 0x6E) }, Vex::narrow(3, 0x5A));
        code.vex(vmovq, 0, 0, from);
        if !self.is_double {
            code.vex(vcvtsd2ss, 0, 0, Source::Register(0));
        }
        code.vex(self.broadcast(), 0, 0, Source::Register(0));
        code.vex(self.packed(0x11), 0, 0, self.home_of_invariant(position));
    }
}

/// The body on one vector of each tile, or on one element.
struct Round<'a> {
    function: &'a Function<'a>,
    code: &'a mut Assembler,
    offset: usize,
    is_single: bool,
    /// Those still to come.
    uses: Vec<usize>,
    /// The node in each register that is not pinned.
    holds: Vec<Option<usize>>,
}

impl Round<'_> {
    fn emit(&mut self) -> Option<()> {
        let function = self.function;
        for (position, &node) in function.body.nodes.iter().enumerate() {
            let operands = node.operands();
            if operands.is_empty() || self.uses[position] == 0 {
                continue;
            }
            let in_memory = operands.len().min(2) - 1;
            let mut registers = [0; 3];
            for (place, &operand) in operands.iter().enumerate().filter(|operand| operand.0 != in_memory) {
                registers[place] = self.in_register(operand, &operands)?;
            }
            let source = self.anywhere(operands[in_memory], &operands)?;
            operands.iter().for_each(|&operand| self.uses[operand] -= 1);
            let double = u8::from(function.is_double);
            let (form, immediate) = match node {
                Node::Binary(opcode, ..) => (function.packed(opcode), None),
                Node::Compare(test, ..) => (function.packed(0xC2), Some(test as u8)),
                Node::Round(mode, _) => (Vex::wide(3, 1, 0x08 + double), Some(mode)),
                Node::Choose(..) => (Vex::wide(3, 1, 0x4A + double), Some(registers[2] << 4)),
                _ => (function.packed(SQRT), None),
            };
            let to = self.claim(position, &[])?;
            self.code.vex(form, to, registers[0], source);
            self.code.bytes.extend(immediate);
        }
        for (position, &(_, node)) in function.body.sums.iter().enumerate() {
            let (sums, term) = (function.sum_register(position), Source::Register(self.in_register(node, &[node])?));
            let to = if self.is_single { self.claim(node, &[node])? } else { sums };
            self.code.vex(function.packed(ADD), to, sums, term);
            if self.is_single {
                // Only the first sum takes it.
                self.code.vex(Vex::wide(3, 1, 0x0D), sums, sums, Source::Register(to));
                self.code.bytes.push(1);
                self.holds[usize::from(to)] = None;
            }
            self.uses[node] -= 1;
        }
        // All is read before anything is written, since an output may be one of the streams.
        let stored: Vec<usize> = function.body.stores.iter().map(|store| store.1).collect();
        let registers: Vec<Vector> =
            stored.iter().map(|&node| self.in_register(node, &stored)).collect::<Option<_>>()?;
        let one_element = Vex::narrow(2 + u8::from(function.is_double), 0x11);
        for (&(tile, _), register) in function.body.stores.iter().zip(registers) {
            let place = self.place_in(tile);
            self.code.vex(if self.is_single { one_element } else { function.packed(0x11) }, register, 0, place);
        }
        Some(())
    }

    /// A register for a node. If none is free, it takes one whose node can be loaded again and is not `needed` now.
    fn claim(&mut self, node: usize, needed: &[usize]) -> Option<Vector> {
        let is_free = |held: &Option<usize>| held.is_none_or(|held| self.uses[held] == 0);
        let is_loaded = |held: usize| self.function.body.nodes[held].operands().is_empty() && !needed.contains(&held);
        let free = self.holds.iter().position(is_free);
        let register = free.or_else(|| self.holds.iter().position(|held| held.is_some_and(is_loaded)))?;
        self.holds[register] = Some(node);
        Some(register as Vector)
    }

    fn place_in(&mut self, tile: Register) -> Source {
        let pointer = POINTERS.iter().zip(self.function.tiles).find(|pair| *pair.1 == tile).map(|pair| *pair.0);
        if pointer.is_none() {
            self.code.load(R11, Source::at(RDI, 8 * tile));
        }
        Source::Memory { base: pointer.unwrap_or(R11), index: Some(RAX), offset: self.offset as i32 }
    }

    fn location(&mut self, node: usize) -> Option<Source> {
        if let Some(register) = self.holds.iter().position(|&held| held == Some(node)) {
            return Some(Source::Register(register as Vector));
        }
        match self.function.body.nodes[node] {
            Node::Tile(tile) => Some(self.place_in(tile)),
            Node::Reversed(tile) => {
                self.code.load(R11, Source::at(RDI, 8 * tile));
                self.code.subtract(R11, RAX);
                let back = self.offset + if self.is_single { 8 } else { VECTOR_BYTES };
                Some(Source::Memory { base: R11, index: Some(RDX), offset: -(back as i32) })
            }
            _ => Some(self.function.home_of_invariant(self.function.invariants.iter().position(|&own| own == node)?)),
        }
    }

    fn in_register(&mut self, node: usize, needed: &[usize]) -> Option<Vector> {
        let source = self.location(node)?;
        if let Source::Register(register) = source {
            return Some(register);
        }
        let register = self.claim(node, needed)?;
        let form = if self.is_single { self.function.broadcast() } else { self.function.packed(0x10) };
        if matches!(self.function.body.nodes[node], Node::Reversed(_)) && !self.is_single {
            self.code.vex(Vex { w: true, ..Vex::wide(3, 1, 0x01) }, register, 0, source);
            self.code.bytes.push(0b00_01_10_11);
        } else {
            self.code.vex(form, register, 0, source);
        }
        Some(register)
    }

    /// A tile stays in memory if this is its only use, and a whole vector of it may be read.
    fn anywhere(&mut self, node: usize, needed: &[usize]) -> Option<Source> {
        match self.function.body.nodes[node] {
            Node::Tile(_) if self.is_single || self.uses[node] > 1 => {
                self.in_register(node, needed).map(Source::Register)
            }
            Node::Reversed(_) => self.in_register(node, needed).map(Source::Register),
            _ => self.location(node),
        }
    }
}
