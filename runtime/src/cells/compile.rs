//! Compiles each run of arithmetic into one loop, whose intermediate values never leave the registers.
//!
//! The code reads and writes the first `len` elements of the tiles that its instructions name, and nothing else.

use std::ops::Range;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, Type, Value, types};
use cranelift_frontend::FunctionBuilder;
use marlin_compiler::facts::Precision;
use marlin_compiler::ops::Cell;
use rustc_hash::FxHashMap;

use super::avx2;
use super::program::{Action, Instruction, Program, Register};
use crate::cells::native::{self, NativeFunction};
use crate::simd::Level;

/// Cranelift's vectors have 128 bits; several in each round keep the processor busy.
const VECTORS_PER_ROUND: usize = 4;

pub enum Pass {
    /// The instruction at this position.
    Precompiled(usize),
    /// Takes the table of tiles, the scalars, and the length.
    Native(NativeFunction),
}

/// Whether an operator goes into native loops.
pub fn is_compiled(cell: Cell, level: Level) -> bool {
    // The divider is the bottleneck of any loop that uses it, and it works on whole vectors of the processor's widest kind.
    let divides = matches!(cell, Cell::Divide | Cell::ZeroWinsDivide | Cell::Sqrt);
    cell.is_arithmetic() && (!divides || has_avx2(level) && !level.is_widest())
}

/// The hand-made loops follow the calling convention of Unix.
pub fn has_avx2(level: Level) -> bool {
    cfg!(unix) && level.has_avx2()
}

pub fn passes(program: &Program, level: Level) -> Vec<Pass> {
    let is_inline = |instruction: &Instruction| match instruction.action {
        Action::Splat(_) => true,
        Action::Convert => false,
        Action::Reverse | Action::Sum => has_avx2(level),
        Action::Apply(cell) => is_compiled(cell, level),
    };
    let (mut passes, mut start) = (Vec::new(), 0);
    for run in program.instructions.chunk_by(|a, b| is_inline(a) && is_inline(b) && a.precision == b.precision) {
        let positions = start..start + run.len();
        start = positions.end;
        let wide = (has_avx2(level) && is_inline(&run[0])).then(|| avx2::compile(run, positions.end)).flatten();
        // A single operator has nothing to fuse with, and its precompiled loop has wider vectors than Cranelift's.
        let operators = run.iter().filter(|instruction| matches!(instruction.action, Action::Apply(_))).count();
        let is_plain = run.iter().all(|instruction| !matches!(instruction.action, Action::Reverse | Action::Sum));
        match wide.or_else(|| (operators > 1 && is_plain).then(|| compile(run, positions.clone()))?) {
            Some(function) => passes.push(Pass::Native(function)),
            None => passes.extend(positions.map(Pass::Precompiled)),
        }
    }
    passes
}

fn compile(run: &[Instruction], positions: Range<usize>) -> Option<NativeFunction> {
    let vector = if run[0].precision == Precision::F32 { types::F32X4 } else { types::F64X2 };
    let width = i64::from(vector.lane_type().bytes());
    NativeFunction::compile(|builder, [table, scalars, len]| {
        let flags = MemFlagsData::trusted();
        let mut body =
            Body { run, end: positions.end, vector, tiles: FxHashMap::default(), splats: FxHashMap::default() };
        for instruction in run {
            for &register in instruction.args.iter().chain([&instruction.to]) {
                body.tiles
                    .entry(register)
                    .or_insert_with(|| builder.ins().load(types::I64, flags, table, 8 * register as i32));
            }
            if let Action::Splat(scalar) = instruction.action {
                let wide = builder.ins().load(types::F64, flags, scalars, 8 * scalar as i32);
                let lane = if vector == types::F32X4 { builder.ins().fdemote(types::F32, wide) } else { wide };
                body.splats.insert(scalar, builder.ins().splat(vector, lane));
            }
        }
        let round = 16 * VECTORS_PER_ROUND as i64;
        let end = builder.ins().imul_imm_s(len, width);
        let (start, rounds_end) = (builder.ins().iconst(types::I64, 0), builder.ins().band_imm_s(end, -round));
        repeat(builder, start..rounds_end, round, |builder, offset| {
            (0..VECTORS_PER_ROUND).for_each(|part| body.emit(builder, offset, 16 * part as i32, vector));
        });
        repeat(builder, rounds_end..end, width, |builder, offset| body.emit(builder, offset, 0, vector.lane_type()));
        builder.ins().return_(&[start]);
    })
}

/// A loop over byte offsets; the range's length must be a multiple of the step.
fn repeat(
    builder: &mut FunctionBuilder,
    offsets: Range<Value>,
    step: i64,
    body: impl FnOnce(&mut FunctionBuilder, Value),
) {
    let (round, after) = (builder.create_block(), builder.create_block());
    let offset = builder.append_block_param(round, types::I64);
    let go_on = |builder: &mut FunctionBuilder, next: Value| {
        let more = builder.ins().icmp(IntCC::UnsignedLessThan, next, offsets.end);
        builder.ins().brif(more, round, &[next.into()], after, &[]);
    };
    go_on(builder, offsets.start);
    builder.switch_to_block(round);
    body(builder, offset);
    let next = builder.ins().iadd_imm_s(offset, step);
    go_on(builder, next);
    builder.switch_to_block(after);
}

struct Body<'a> {
    run: &'a [Instruction],
    /// The position of the first instruction after the run.
    end: usize,
    vector: Type,
    tiles: FxHashMap<Register, Value>,
    splats: FxHashMap<usize, Value>,
}

impl Body<'_> {
    /// The run on one vector of each tile, or if `moved` is a scalar type, on one element.
    fn emit(&self, builder: &mut FunctionBuilder, offset: Value, extra: i32, moved: Type) {
        let flags = MemFlagsData::new().with_notrap();
        let mut held: FxHashMap<Register, Value> = FxHashMap::default();
        for instruction in self.run {
            let mut operand = |&register: &Register| {
                *held.entry(register).or_insert_with(|| {
                    let address = builder.ins().iadd(self.tiles[&register], offset);
                    let loaded = builder.ins().load(moved, flags, address, extra);
                    if moved.is_vector() { loaded } else { builder.ins().splat(self.vector, loaded) }
                })
            };
            let args: Vec<Value> = instruction.args.iter().map(&mut operand).collect();
            let value = match instruction.action {
                Action::Splat(scalar) => self.splats[&scalar],
                Action::Apply(cell) => native::arithmetic(builder, self.vector, cell, &args),
                _ => unreachable!("such an action ends a run"),
            };
            held.insert(instruction.to, value);
            if instruction.last_read >= self.end {
                let address = builder.ins().iadd(self.tiles[&instruction.to], offset);
                let stored = if moved.is_vector() { value } else { builder.ins().extractlane(value, 0) };
                builder.ins().store(flags, stored, address, extra);
            }
        }
    }
}
