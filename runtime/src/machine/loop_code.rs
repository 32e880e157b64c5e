//! A loop's scalar instructions as machine code.
//!
//! Whatever the code does not handle, an error included, it leaves to the interpreter: it stops before that
//! instruction, with every word stored, and says where. It checks each index against the view's bounds.

use std::mem::offset_of;
use std::ops::Range;
use std::sync::atomic::AtomicBool;

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::{Block, InstBuilder, MemFlagsData, Value, types};
use cranelift_frontend::{FunctionBuilder, Variable};
use marlin_compiler::facts::{Constant, Element};
use marlin_compiler::ops::{Cell, IntOp, Op};
use marlin_compiler::program::Program;
use marlin_compiler::types::Type;
use rustc_hash::FxHashMap;

use super::code::{Address, Code, Instruction};
use super::scalar::{Scalar, Word};
use crate::cells::native::{self, NativeFunction};

const LONGEST_BODY: usize = 2000;

/// A dense matrix of the precision that the code was compiled for. Strides count bytes; `length` and `step` are for a single index.
#[repr(C)]
#[derive(Default)]
pub struct View {
    pub address: usize,
    pub rows: usize,
    pub cols: usize,
    pub row_stride: usize,
    pub col_stride: usize,
    pub length: usize,
    pub step: usize,
    pub is_writable: usize,
    /// Whether it is no mask, which takes only 0 and 1.
    pub takes_any_number: usize,
}

pub struct LoopCode {
    /// Returns twice the address to go on at, plus one if a round was finished.
    function: NativeFunction,
    /// The cells whose views it takes, each with the element that it expects there.
    pub cells: Vec<(usize, Element)>,
}

impl LoopCode {
    pub fn compile(
        program: &Program,
        code: &Code,
        number: usize,
        element_in: &dyn Fn(usize) -> Element,
    ) -> Option<LoopCode> {
        let body = code.loops[number].body.clone();
        if body.len() > LONGEST_BODY {
            return None;
        }
        let mut cells = Vec::new();
        let function = NativeFunction::compile(|builder, [words, views, cancel]| {
            let (setup, exit, progress) =
                (builder.create_block(), builder.create_block(), builder.declare_var(types::I64));
            builder.ins().jump(setup, &[]);
            let blocks = body.clone().map(|_| builder.create_block()).collect();
            let (words_seen, address) = (FxHashMap::default(), body.start);
            let mut emitter = Emitter {
                program,
                code,
                builder,
                body,
                blocks,
                exit,
                progress,
                views,
                cancel,
                words: words_seen,
                cells: Vec::new(),
                element_in,
                address,
            };
            emitter.finish(setup, words);
            cells = emitter.cells;
        })?;
        Some(LoopCode { function, cells })
    }

    /// Returns where it stopped, and whether it finished a round.
    ///
    /// # Safety
    /// `words` must be those of the program that it was compiled for, and `views` true for each of `cells`.
    pub unsafe fn run(&self, words: &mut [u64], views: &[View], cancel: &AtomicBool) -> (Address, bool) {
        // SAFETY: the code touches only the program's words, the flag, and elements within the views' bounds.
        let outcome = unsafe {
            self.function.call(words.as_mut_ptr() as usize, views.as_ptr() as usize, cancel.as_ptr() as usize)
        };
        (outcome / 2, outcome % 2 == 1)
    }
}

struct Emitter<'a, 'b> {
    program: &'a Program,
    code: &'a Code,
    builder: &'a mut FunctionBuilder<'b>,
    body: Range<Address>,
    /// The block of each instruction.
    blocks: Vec<Block>,
    /// Takes the address at which the interpreter goes on.
    exit: Block,
    progress: Variable,
    views: Value,
    cancel: Value,
    /// Each word's variable, whether it is a Float, and whether the loop writes it.
    words: FxHashMap<Word, (Variable, bool, bool)>,
    cells: Vec<(usize, Element)>,
    element_in: &'a dyn Fn(usize) -> Element,
    /// The instruction being emitted.
    address: Address,
}

impl Emitter<'_, '_> {
    fn finish(&mut self, setup: Block, words: Value) {
        let stopped_at = self.builder.append_block_param(self.exit, types::I64);
        for address in self.body.clone() {
            self.address = address;
            self.builder.switch_to_block(self.blocks[address - self.body.start]);
            match self.instruction() {
                Some(true) => self.go_to(address + 1),
                Some(false) => {}
                None => self.leave_at(address),
            }
        }
        let (builder, flags) = (&mut *self.builder, MemFlagsData::trusted());
        builder.switch_to_block(setup);
        for (&word, &(variable, is_float, _)) in &self.words {
            let address = builder.ins().iadd_imm_s(words, 8 * word as i64);
            let value = builder.ins().load(if is_float { types::F64 } else { types::I64 }, flags, address, 0);
            builder.def_var(variable, value);
        }
        let none = builder.ins().iconst(types::I64, 0);
        builder.def_var(self.progress, none);
        builder.ins().jump(self.blocks[0], &[]);

        builder.switch_to_block(self.exit);
        for (&word, &(variable, ..)) in self.words.iter().filter(|(_, word)| word.2) {
            let (address, value) = (builder.ins().iadd_imm_s(words, 8 * word as i64), builder.use_var(variable));
            builder.ins().store(flags, value, address, 0);
        }
        let (doubled, progress) = (builder.ins().imul_imm_s(stopped_at, 2), builder.use_var(self.progress));
        let outcome = builder.ins().bor(doubled, progress);
        builder.ins().return_(&[outcome]);
    }

    fn variable(&mut self, word: Word, is_float: bool) -> &mut (Variable, bool, bool) {
        let ty = if is_float { types::F64 } else { types::I64 };
        self.words.entry(word).or_insert_with(|| (self.builder.declare_var(ty), is_float, false))
    }

    fn read(&mut self, word: Word) -> Value {
        let info = self.program.values.get(word);
        match info.and_then(|info| info.facts.constant()) {
            Some(Constant::Float(value)) => self.builder.ins().f64const(*value),
            Some(whole) => self.builder.ins().iconst(types::I64, whole.int().unwrap_or(0)),
            None => {
                // A spare word is written before it is read, which has settled its type.
                let variable = self.variable(word, info.is_some_and(|info| info.ty == Type::Float)).0;
                self.builder.use_var(variable)
            }
        }
    }

    fn write(&mut self, word: Word, value: Value) {
        let ty = self.builder.func.dfg.value_type(value);
        let value = if ty == types::I8 { self.builder.ins().uextend(types::I64, value) } else { value };
        let (variable, _, is_written) = self.variable(word, ty == types::F64);
        *is_written = true;
        let variable = *variable;
        self.builder.def_var(variable, value);
    }

    fn leave_at(&mut self, address: Address) {
        let address = self.builder.ins().iconst(types::I64, address as i64);
        self.builder.ins().jump(self.exit, &[address.into()]);
    }

    fn go_to(&mut self, address: Address) {
        if self.body.contains(&address) {
            self.builder.ins().jump(self.blocks[address - self.body.start], &[]);
        } else {
            self.leave_at(address);
        }
    }

    /// Leaves this instruction to the interpreter if the value is, or is not, zero.
    fn leave_when(&mut self, value: Value, nonzero: bool) {
        let (bail, go_on) = (self.builder.create_block(), self.builder.create_block());
        let (on_nonzero, on_zero) = if nonzero { (bail, go_on) } else { (go_on, bail) };
        self.builder.ins().brif(value, on_nonzero, &[], on_zero, &[]);
        self.builder.set_cold_block(bail);
        self.builder.switch_to_block(bail);
        self.leave_at(self.address);
        self.builder.switch_to_block(go_on);
    }

    /// Gives whether control goes on to the next instruction, or `None` for one that is not compiled.
    fn instruction(&mut self) -> Option<bool> {
        let (to, value) = match self.code.instructions[self.address] {
            Instruction::Scalar(Scalar::Int { op, a, b, to, .. }) => (to, self.int(op, a, b)?),
            Instruction::Scalar(Scalar::Float { cell, args, to }) => (to, self.float(cell, args)),
            Instruction::Scalar(Scalar::Choose { condition, a, b, to }) => {
                let [condition, a, b] = [condition, a, b].map(|word| self.read(word));
                (to, self.builder.ins().select(condition, a, b))
            }
            Instruction::Scalar(Scalar::Copy { from, to }) => (to, self.read(from)),
            Instruction::Scalar(Scalar::ToFloat { from, to }) => {
                let whole = self.read(from);
                (to, self.builder.ins().fcvt_from_sint(types::F64, whole))
            }
            Instruction::Scalar(Scalar::ToInt { from, to, exact, .. }) => (to, self.truncate(from, exact)),
            Instruction::Element { cell, first, second, to, .. } => {
                let address = self.element_address(cell, first, second);
                (to, self.load_element(cell, address))
            }
            Instruction::Apply(ref apply) if matches!(apply.op, Op::Rows | Op::Cols) && !apply.args[0].last => {
                let cell = self.code.cell_of[apply.args[0].value];
                let is_viewed = self.view_field(cell, offset_of!(View, address));
                self.leave_when(is_viewed, false);
                (
                    apply.result,
                    self.view_field(
                        cell,
                        if apply.op == Op::Rows { offset_of!(View, rows) } else { offset_of!(View, cols) },
                    ),
                )
            }
            _ => return self.without_result(),
        };
        self.write(to, value);
        Some(true)
    }

    fn without_result(&mut self) -> Option<bool> {
        match self.code.instructions[self.address] {
            Instruction::SetElement { cell, first, second, value, .. } => {
                let is_writable = self.view_field(cell, offset_of!(View, is_writable));
                self.leave_when(is_writable, false);
                let (address, value) = (self.element_address(cell, first, second), self.read(value));
                self.store_element(cell, address, value);
            }
            Instruction::Apply(ref apply) if apply.op == Op::Assert && !apply.args[1].last => {
                let holds = self.read(apply.args[0].value);
                self.leave_when(holds, false);
            }
            Instruction::Boundary { number, .. } if self.code.loops[number].segments.is_empty() => {}
            Instruction::Jump(to) => {
                self.go_to(to);
                return Some(false);
            }
            Instruction::JumpIf { condition, holds, to } => {
                let (condition, taken, passed) =
                    (self.read(condition), self.builder.create_block(), self.builder.create_block());
                let (on_true, on_false) = if holds { (taken, passed) } else { (passed, taken) };
                self.builder.ins().brif(condition, on_true, &[], on_false, &[]);
                self.builder.switch_to_block(taken);
                self.go_to(to);
                self.builder.switch_to_block(passed);
            }
            Instruction::Repeat(number) => {
                let cancelled = self.builder.ins().atomic_load(types::I8, MemFlagsData::trusted(), self.cancel);
                self.leave_when(cancelled, true);
                let one = self.builder.ins().iconst(types::I64, 1);
                self.builder.def_var(self.progress, one);
                self.go_to(self.code.loops[number].body.start);
                return Some(false);
            }
            _ => return None,
        }
        Some(true)
    }

    fn int(&mut self, op: IntOp, left: Word, right: Word) -> Option<Value> {
        let (a, b) = (self.read(left), self.read(right));
        let (result, overflowed) = match op {
            IntOp::Power if self.program.constant(right) == Some(&Constant::Int(2)) => {
                native::int(self.builder, IntOp::Multiply, a, a)
            }
            IntOp::Power => return None,
            IntOp::FloorDivide | IntOp::Remainder => return Some(self.divide(op, a, b)),
            _ => native::int(self.builder, op, a, b),
        };
        overflowed.into_iter().for_each(|overflowed| self.leave_when(overflowed, true));
        Some(result)
    }

    /// Only by a positive number, which cannot trap.
    fn divide(&mut self, op: IntOp, a: Value, b: Value) -> Value {
        let is_positive = self.builder.ins().icmp_imm_s(IntCC::SignedGreaterThan, b, 0);
        self.leave_when(is_positive, false);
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

    fn float(&mut self, cell: Cell, args: [Word; 3]) -> Value {
        let args = args.map(|word| self.read(word));
        native::scalar_cell(self.builder, cell, &args[..cell.arity()])
    }

    fn truncate(&mut self, from: Word, exact: bool) -> Value {
        let number = self.read(from);
        let (whole, fits) = native::truncate(self.builder, number, exact);
        self.leave_when(fits, false);
        whole
    }

    fn view_field(&mut self, cell: usize, offset: usize) -> Value {
        let position = self.cells.iter().position(|known| known.0 == cell).unwrap_or_else(|| {
            self.cells.push((cell, (self.element_in)(cell)));
            self.cells.len() - 1
        });
        self.builder.ins().load(
            types::I64,
            MemFlagsData::trusted().with_readonly(),
            self.views,
            (position * size_of::<View>() + offset) as i32,
        )
    }

    fn load_element(&mut self, cell: usize, address: Value) -> Value {
        if (self.element_in)(cell) != Element::F32 {
            return self.builder.ins().load(types::F64, MemFlagsData::trusted(), address, 0);
        }
        let single = self.builder.ins().load(types::F32, MemFlagsData::trusted(), address, 0);
        self.builder.ins().fpromote(types::F64, single)
    }

    fn store_element(&mut self, cell: usize, address: Value, mut value: Value) {
        match (self.element_in)(cell) {
            Element::F64 => {}
            Element::F32 => value = self.builder.ins().fdemote(types::F32, value),
            Element::Mask => {
                let mut fits = self.view_field(cell, offset_of!(View, takes_any_number));
                for truth in [0.0, 1.0] {
                    let truth = self.builder.ins().f64const(truth);
                    let is_equal = self.builder.ins().fcmp(FloatCC::Equal, value, truth);
                    let is_equal = self.builder.ins().uextend(types::I64, is_equal);
                    fits = self.builder.ins().bor(fits, is_equal);
                }
                self.leave_when(fits, false);
            }
        }
        self.builder.ins().store(MemFlagsData::trusted(), value, address, 0);
    }

    fn element_address(&mut self, cell: usize, first: Word, second: Option<Word>) -> Value {
        let along_vector = (first, offset_of!(View, length), offset_of!(View, step));
        let down = (first, offset_of!(View, rows), offset_of!(View, row_stride));
        let across = |second| (second, offset_of!(View, cols), offset_of!(View, col_stride));
        let mut address = self.view_field(cell, offset_of!(View, address));
        for (index, size, stride) in second.map_or(vec![along_vector], |second| vec![down, across(second)]) {
            let (index, size, stride) = (self.read(index), self.view_field(cell, size), self.view_field(cell, stride));
            let is_inside = self.builder.ins().icmp(IntCC::UnsignedLessThan, index, size);
            self.leave_when(is_inside, false);
            let distance = self.builder.ins().imul(index, stride);
            address = self.builder.ins().iadd(address, distance);
        }
        address
    }
}
