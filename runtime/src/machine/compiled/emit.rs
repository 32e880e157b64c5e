//! The control flow of a compiled loop, and its ways out.

use std::ops::Range;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Block, InstBuilder, MemFlagsData, Value, types};
use cranelift_frontend::{FunctionBuilder, Variable};
use marlin_compiler::facts::Constant;
use marlin_compiler::ops::Op;
use marlin_compiler::types::Type;
use rustc_hash::FxHashMap;

use super::Situation;
use super::frame::{Field, Frame};
use super::live_words::live_words;
use super::proofs::Proofs;
use crate::machine::code::{Address, Instruction};
use crate::machine::relayout::{LEAST_CELLS, Swept};
use crate::machine::scalar::Word;

pub struct Emitter<'a, 'b> {
    pub builder: &'a mut FunctionBuilder<'b>,
    pub situation: Situation<'a>,
    pub frame: &'a mut Frame,
    pub number: usize,
    /// The function's arguments.
    words: Value,
    pub space: Value,
    stop: Value,
    /// 1 once a round has been finished.
    progress: Variable,
    variables: FxHashMap<Word, (Variable, bool)>,
    pub live: FxHashMap<Address, Vec<Word>>,
    /// What has been written on a way that may not be taken.
    pub tentative: Option<FxHashMap<Word, Value>>,
    /// The block of each instruction, also in the version of its loop that relies on proofs; and those still to be filled.
    blocks: FxHashMap<(Address, bool), Block>,
    pub proofs: Option<Proofs>,
    /// The instruction being emitted.
    pub address: Address,
    /// The block that leaves it to the interpreter, and the stores that it must first take back.
    way_out: Option<Block>,
    undo: Vec<(Value, Value)>,
    /// Whether the instruction has done what cannot be taken back, and whether one has tried to leave after that.
    has_committed: bool,
    is_unsound: bool,
}

/// Gives whether the code can be used.
pub fn function(
    builder: &mut FunctionBuilder,
    situation: Situation,
    number: usize,
    frame: &mut Frame,
    arguments: [Value; 3],
) -> bool {
    let ([words, space, stop], body) = (arguments, situation.code.loops[number].body.clone());
    let (setup, start, progress) = (builder.create_block(), builder.create_block(), builder.declare_var(types::I64));
    builder.ins().jump(setup, &[]);
    builder.switch_to_block(start);
    let (variables, blocks, proofs, way_out, undo, has_committed, is_unsound) = Default::default();
    let (live, address) = (live_words(situation.program, situation.code, number), body.start);
    let mut emitter = Emitter {
        builder,
        situation,
        frame,
        number,
        words,
        space,
        stop,
        progress,
        variables,
        live,
        tentative: None,
        blocks,
        proofs,
        address,
        way_out,
        undo,
        has_committed,
        is_unsound,
    };
    emitter.enter_loop(number);
    emitter.stretch(body);

    let Emitter { builder, variables, is_unsound, .. } = emitter;
    builder.switch_to_block(setup);
    for (word, (variable, is_float)) in variables {
        let value = builder.ins().load(
            if is_float { types::F64 } else { types::I64 },
            MemFlagsData::trusted(),
            words,
            8 * word as i32,
        );
        builder.def_var(variable, value);
    }
    let none = builder.ins().iconst(types::I64, 0);
    builder.def_var(progress, none);
    builder.ins().jump(start, &[]);
    !is_unsound
}

impl Emitter<'_, '_> {
    /// Emits those of the instructions that control can reach. All jumps but `Repeat` go forwards.
    pub fn stretch(&mut self, addresses: Range<Address>) {
        let mut is_reached = false;
        for address in addresses {
            if let Some(&block) = self.blocks.get(&(address, self.proofs.is_some())) {
                if is_reached {
                    self.builder.ins().jump(block, &[]);
                }
                self.builder.switch_to_block(block);
                is_reached = true;
            }
            is_reached = is_reached && self.at(address);
        }
        if is_reached {
            self.go_to(self.address + 1);
        }
    }

    /// Gives whether control goes on to the next instruction.
    fn at(&mut self, address: Address) -> bool {
        (self.address, self.way_out) = (address, None);
        let goes_on = self.instruction().unwrap_or_else(|| {
            self.leave_at(address);
            false
        });
        self.undo.clear();
        self.has_committed = false;
        goes_on
    }

    fn variable(&mut self, word: Word, is_float: bool) -> Variable {
        let ty = if is_float { types::F64 } else { types::I64 };
        self.variables.entry(word).or_insert_with(|| (self.builder.declare_var(ty), is_float)).0
    }

    pub fn whole(&mut self, number: impl TryInto<i64>) -> Value {
        self.builder.ins().iconst(types::I64, number.try_into().unwrap_or(i64::MAX))
    }

    pub fn read(&mut self, word: Word) -> Value {
        let info = self.situation.program.values.get(word);
        match info.and_then(|info| info.facts.constant()) {
            Some(Constant::Float(value)) => self.builder.ins().f64const(*value),
            Some(whole) => self.whole(whole.int().unwrap_or(0)),
            None if let Some(&value) = self.tentative.as_ref().and_then(|written| written.get(&word)) => value,
            None => {
                // A spare word holds an Int, or is written before it is read, which has settled its type.
                let variable = self.variable(word, info.is_some_and(|info| info.ty == Type::Float));
                self.builder.use_var(variable)
            }
        }
    }

    pub fn write(&mut self, word: Word, value: Value) {
        let ty = self.builder.func.dfg.value_type(value);
        let value = if ty == types::I8 { self.builder.ins().uextend(types::I64, value) } else { value };
        if let Some(written) = &mut self.tentative {
            written.insert(word, value);
            return;
        }
        let variable = self.variable(word, ty == types::F64);
        self.builder.def_var(variable, value);
    }

    /// A store that is taken back if the instruction is left to the interpreter after all.
    pub fn store_for_now(&mut self, value: Value, address: Value) {
        let ty = self.builder.func.dfg.value_type(value);
        let old = self.builder.ins().load(ty, MemFlagsData::trusted(), address, 0);
        self.builder.ins().store(MemFlagsData::trusted(), value, address, 0);
        self.undo.push((old, address));
        self.way_out = None;
    }

    pub fn commit(&mut self) {
        (self.has_committed, self.way_out) = (true, None);
    }

    /// The address of a word of the frame.
    pub fn in_frame(&mut self, position: usize) -> Value {
        self.builder.ins().iadd_imm_s(self.space, 8 * position as i64)
    }

    fn leave_at(&mut self, address: Address) {
        self.is_unsound |= self.has_committed;
        for &(old, place) in self.undo.iter().rev() {
            self.builder.ins().store(MemFlagsData::trusted(), old, place, 0);
        }
        let tentative = self.tentative.take();
        for word in self.live.get(&address).cloned().unwrap_or_default() {
            let value = self.read(word);
            self.builder.ins().store(MemFlagsData::trusted(), value, self.words, 8 * word as i32);
        }
        self.tentative = tentative;
        let progress = self.builder.use_var(self.progress);
        let outcome = self.builder.ins().iadd_imm_s(progress, 2 * address as i64);
        self.builder.ins().return_(&[outcome]);
    }

    /// The block of an instruction in the loop. Outside the loop that the proofs are for, it is in the plain version.
    fn block_of(&mut self, address: Address) -> Block {
        let is_proven = self.proofs.as_ref().is_some_and(|proofs| proofs.body.contains(&address));
        *self.blocks.entry((address, is_proven)).or_insert_with(|| self.builder.create_block())
    }

    /// It also makes the blocks that a `Repeat` jumps back to.
    pub fn start_of(&mut self, number: usize) -> Block {
        let own = &self.situation.code.loops[number];
        own.counter.into_iter().for_each(|counter| _ = self.block_of(counter.exit));
        self.block_of(own.body.start)
    }

    fn go_to(&mut self, address: Address) {
        if self.situation.code.loops[self.number].body.contains(&address) {
            let block = self.block_of(address);
            self.builder.ins().jump(block, &[]);
        } else {
            self.leave_at(address);
        }
    }

    /// Leaves this instruction to the interpreter if the value is, or is not, zero.
    pub fn leave_when(&mut self, value: Value, nonzero: bool) {
        let (is_new, go_on) = (self.way_out.is_none(), self.builder.create_block());
        let way_out = *self.way_out.get_or_insert_with(|| self.builder.create_block());
        let (on_nonzero, on_zero) = if nonzero { (way_out, go_on) } else { (go_on, way_out) };
        self.builder.ins().brif(value, on_nonzero, &[], on_zero, &[]);
        if is_new {
            self.builder.set_cold_block(way_out);
            self.builder.switch_to_block(way_out);
            self.leave_at(self.address);
        }
        self.builder.switch_to_block(go_on);
    }

    /// `usual` if the test holds, and otherwise what `rare` gives, out of line.
    pub fn usually(&mut self, holds: Value, usual: Value, rare: impl FnOnce(&mut Self) -> Value) -> Value {
        let (aside, after) = (self.builder.create_block(), self.builder.create_block());
        let result = self.builder.append_block_param(after, self.builder.func.dfg.value_type(usual));
        self.builder.ins().brif(holds, after, &[usual.into()], aside, &[]);
        self.builder.set_cold_block(aside);
        self.builder.switch_to_block(aside);
        let value = rare(self);
        self.builder.ins().jump(after, &[value.into()]);
        self.builder.switch_to_block(after);
        result
    }

    /// Gives whether control goes on to the next instruction, or `None` for one that is not compiled.
    fn instruction(&mut self) -> Option<bool> {
        let Situation { code, paces, .. } = self.situation;
        match code.instructions[self.address] {
            Instruction::Scalar(scalar) => self.scalar(scalar)?,
            Instruction::Element { cell, first, second, to, .. } => self.element(cell, first, second, to)?,
            Instruction::SetElement { cell, first, second, value, .. } => {
                self.set_element(cell, first, second, value)?
            }
            Instruction::Apply(ref apply) if apply.op == Op::Assert && !apply.args[1].last => {
                let holds = self.read(apply.args[0].value);
                self.leave_when(holds, false);
            }
            Instruction::Apply(ref apply) if matches!(apply.op, Op::ExpectSize(_)) => {
                self.expect_equal(apply.args[0].value, apply.args[1].value);
            }
            Instruction::Apply(ref apply) => self.question(apply).or_else(|| self.on_list(apply))?,
            Instruction::Segment(ref segment) if self.frame.unrolled.contains(&self.address) => self.unroll(segment)?,
            Instruction::Transfer(ref moves) => self.transfer(moves)?,
            Instruction::Release(cell) => self.release(cell)?,
            // The interpreter shares rounds among the threads.
            Instruction::Boundary { number, is_start: true } if paces[number].was_shared => return None,
            Instruction::Boundary { number, is_start } => {
                code.loops[number].swept.iter().filter(|_| is_start).for_each(|swept| self.leave_to_lay_out(swept));
                if !code.loops[number].segments.is_empty() {
                    let (position, yes) = (self.frame.boundary(number), self.whole(1));
                    self.builder.ins().store(MemFlagsData::trusted(), yes, self.space, 8 * position as i32);
                }
                if is_start {
                    code.loops[number].body.clone().next()?;
                    self.enter_loop(number);
                    return Some(false);
                }
            }
            Instruction::EndOfRounds(number) if number != self.number => {}
            Instruction::Jump(to) => {
                self.go_to(to);
                return Some(false);
            }
            Instruction::JumpIf { condition, holds, to } => {
                if let Some(end) = self.both_ways(condition, holds, to) {
                    self.go_to(end);
                    return Some(false);
                }
                let (condition, taken, passed) =
                    (self.read(condition), self.builder.create_block(), self.builder.create_block());
                let (on_true, on_false) = if holds { (taken, passed) } else { (passed, taken) };
                self.builder.ins().brif(condition, on_true, &[], on_false, &[]);
                self.builder.switch_to_block(taken);
                self.go_to(to);
                self.builder.switch_to_block(passed);
            }
            Instruction::Repeat(number) if number >= self.number => {
                self.repeat(number);
                return Some(false);
            }
            _ => return None,
        }
        Some(true)
    }

    fn leave_to_lay_out(&mut self, swept: &Swept) {
        let stride = if swept.by_columns { Field::RowStride } else { Field::ColStride };
        let [address, rows, cols, stride] =
            [Field::Address, Field::Rows, Field::Cols, stride].map(|field| self.field(swept.cell, field));
        self.leave_when(address, false);
        let cells = self.builder.ins().imul(rows, cols);
        let is_large = self.builder.ins().icmp_imm_s(IntCC::UnsignedGreaterThanOrEqual, cells, LEAST_CELLS as i64);
        let is_strided = self.builder.ins().icmp_imm_s(IntCC::UnsignedGreaterThan, stride, 8);
        let may_change = self.builder.ins().band(is_large, is_strided);
        self.leave_when(may_change, true);
    }

    pub fn note_progress(&mut self) {
        let one = self.whole(1);
        self.builder.def_var(self.progress, one);
    }

    /// Goes on here only if all the conditions hold.
    pub fn branch_unless(&mut self, conditions: &[Value], otherwise: Block) {
        for &condition in conditions {
            let next = self.builder.create_block();
            self.builder.ins().brif(condition, next, &[], otherwise, &[]);
            self.builder.switch_to_block(next);
        }
    }

    fn repeat(&mut self, number: usize) {
        let own = &self.situation.code.loops[number];
        if self.proofs.as_ref().is_none_or(|proofs| !proofs.is_short) {
            let is_stopped = self.builder.ins().atomic_load(types::I8, MemFlagsData::trusted(), self.stop);
            self.leave_when(is_stopped, true);
            self.note_progress();
        }
        for &(pointer, step) in self.proofs.iter().flat_map(|proofs| &proofs.pointers) {
            let old = self.builder.use_var(pointer);
            let new = self.builder.ins().iadd(old, step);
            self.builder.def_var(pointer, new);
        }
        match own.counter {
            // With a test of its own here, a round takes one branch rather than two.
            Some(counter) => {
                let address = self.address;
                (own.body.start..counter.exit).for_each(|test| _ = self.at(test));
                // So that the way back comes next, whatever it has to move between registers.
                self.builder.current_block().into_iter().for_each(|ending| self.builder.set_cold_block(ending));
                self.go_to(counter.exit);
                self.address = address;
            }
            None => self.go_to(own.body.start),
        }
    }
}
