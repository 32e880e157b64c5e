//! Single elements and sizes of matrices in a compiled loop, and moves of those that its frame holds.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, Value, types};
use marlin_compiler::facts::Element;
use marlin_compiler::ops::Op;
use marlin_compiler::program::{Apply, Operand, ValueId};
use smallvec::{SmallVec, smallvec};

use super::emit::Emitter;
use super::frame::{Field, Held, State};
use super::proofs::Place;
use super::unroll::LONGEST_SPELLED_OUT;
use crate::cells::native;
use crate::machine::direct::piece::Content;
use crate::machine::scalar::Word;
use crate::matrix::Matrix;
use crate::value::Value as Stored;

/// # Safety
/// Both must have `len` elements, and be apart.
unsafe extern "C" fn call_copy(to: *mut f64, from: *const f64, len: usize) -> usize {
    // SAFETY: promised by the caller.
    unsafe { to.copy_from_nonoverlapping(from, len) };
    0
}

/// Gives nan also for what the interpreter must do or report.
extern "C" fn call_element(value: &Stored, row: usize, col: usize) -> f64 {
    match value {
        Stored::Matrix(matrix) if row < matrix.rows() && col < matrix.cols() => matrix.get(row, col),
        _ => f64::NAN,
    }
}

impl Field {
    /// Each index of an element, with the side that bounds it and its stride.
    pub fn of_indices(first: Word, second: Option<Word>) -> SmallVec<[(Word, Field, Field); 2]> {
        match second {
            Some(second) => smallvec![(first, Field::Rows, Field::RowStride), (second, Field::Cols, Field::ColStride)],
            None => smallvec![(first, Field::Length, Field::Step)],
        }
    }
}

impl Emitter<'_, '_> {
    pub fn element_in(&mut self, cell: usize) -> Element {
        match self.frame.held.get(&cell).map(|held| held.content) {
            Some(Content::Dense(element)) => element,
            Some(_) => Element::F64,
            None => self.frame.view(cell, self.situation.cells, false).element,
        }
    }

    pub fn field(&mut self, cell: usize, field: Field) -> Value {
        if let Some(&Held { position, size: [rows, cols], content }) = self.frame.held.get(&cell) {
            let number = match field {
                Field::Address => return self.in_frame(position + 1),
                Field::Rows => rows,
                Field::Cols => cols,
                Field::RowStride => 8 * cols,
                Field::ColStride | Field::Step => 8,
                Field::Length => usize::from(rows == 1 || cols == 1) * rows * cols,
                Field::IsWritable => matches!(content, Content::Dense(_)).into(),
                Field::TakesAnyNumber => 0,
            };
            return self.whole(number);
        }
        let viewed = self.frame.view(cell, self.situation.cells, false);
        if self.is_unit(cell, field) {
            return self.whole(viewed.element.precision().bytes());
        }
        let flags = MemFlagsData::trusted().with_readonly().with_can_move();
        self.builder.ins().load(types::I64, flags, self.space, 8 * (viewed.position + field as usize) as i32)
    }

    /// Whether a stride is known to be one element.
    pub fn is_unit(&mut self, cell: usize, stride: Field) -> bool {
        let is_unit = match self.frame.held.get(&cell) {
            Some(held) => [held.size[1] == 1, true, true],
            None => self.frame.view(cell, self.situation.cells, false).is_unit,
        };
        matches!(
            (stride, is_unit),
            (Field::RowStride, [true, _, _]) | (Field::ColStride, [_, true, _]) | (Field::Step, [_, _, true])
        )
    }

    /// The indices, each with its stride, must have been checked.
    pub fn address_in(&mut self, cell: usize, indices: impl Iterator<Item = (Value, Field)>) -> Value {
        let start = self.field(cell, Field::Address);
        indices.fold(start, |address, (index, stride)| {
            let stride = self.field(cell, stride);
            let distance = self.builder.ins().imul(index, stride);
            self.builder.ins().iadd(address, distance)
        })
    }

    fn checked_address(&mut self, cell: usize, first: Word, second: Option<Word>) -> Value {
        match self.proofs.as_ref().and_then(|proofs| proofs.places.get(&self.address)).copied() {
            Some(Place::Pointer(pointer)) => return self.builder.use_var(pointer),
            Some(Place::Counted { base, counter, per_count, offset }) => {
                let count = self.read(counter);
                let distance = self.builder.ins().imul_imm_s(count, per_count);
                let address = self.builder.ins().iadd(base, distance);
                return self.builder.ins().iadd_imm_s(address, offset);
            }
            None => {}
        }
        let mut indices = SmallVec::<[(Value, Field); 2]>::new();
        for (word, side, stride) in Field::of_indices(first, second) {
            let index = self.read(word);
            if self.proofs.as_ref().is_none_or(|proofs| !proofs.inside.contains(&(self.address, word))) {
                let side = self.field(cell, side);
                let is_inside = self.builder.ins().icmp(IntCC::UnsignedLessThan, index, side);
                self.leave_when(is_inside, false);
            }
            indices.push((index, stride));
        }
        // The part that the loop does not change comes first, so that it can be taken out of the loop.
        if second.is_some_and(|second| self.proofs.as_ref().is_some_and(|proofs| proofs.fixed.contains(&second))) {
            indices.reverse();
        }
        self.address_in(cell, indices.into_iter())
    }

    pub fn load_element(&mut self, cell: usize, address: Value) -> Value {
        if self.element_in(cell) != Element::F32 {
            return self.builder.ins().load(types::F64, MemFlagsData::trusted(), address, 0);
        }
        let single = self.builder.ins().load(types::F32, MemFlagsData::trusted(), address, 0);
        self.builder.ins().fpromote(types::F64, single)
    }

    pub fn element(&mut self, cell: usize, first: Word, second: Option<Word>, to: Word) -> Option<()> {
        let value = match self.proofs.as_ref().and_then(|proofs| proofs.passed_on.get(&self.address)) {
            Some(&variable) => self.builder.use_var(variable),
            None if !self.frame.held.contains_key(&cell)
                && matches!(self.situation.cells[cell], Stored::Matrix(Matrix::Sparse(_))) =>
            {
                self.sparse_element(cell, first, second?)
            }
            None => {
                let address = self.checked_address(cell, first, second);
                self.load_element(cell, address)
            }
        };
        self.write(to, value);
        Some(())
    }

    fn sparse_element(&mut self, cell: usize, row: Word, col: Word) -> Value {
        let args = [self.address_of_cell(cell), self.read(row), self.read(col)];
        let element = native::call(self.builder, call_element as *const (), &args, types::F64);
        let is_number = self.builder.ins().fcmp(FloatCC::Ordered, element, element);
        self.leave_when(is_number, false);
        element
    }

    pub fn set_element(&mut self, cell: usize, first: Word, second: Option<Word>, value: Word) -> Option<()> {
        if self.proofs.is_none() {
            let is_writable = self.field(cell, Field::IsWritable);
            self.leave_when(is_writable, false);
        }
        let (address, mut value) = (self.checked_address(cell, first, second), self.read(value));
        let mut stored = value;
        match self.element_in(cell) {
            Element::F64 => {}
            Element::F32 => {
                stored = self.builder.ins().fdemote(types::F32, value);
                value = self.builder.ins().fpromote(types::F64, stored);
            }
            Element::Mask => {
                let mut fits = self.field(cell, Field::TakesAnyNumber);
                for truth in [0.0, 1.0] {
                    let truth = self.builder.ins().f64const(truth);
                    let is_equal = self.builder.ins().fcmp(FloatCC::Equal, value, truth);
                    let is_equal = self.builder.ins().uextend(types::I64, is_equal);
                    fits = self.builder.ins().bor(fits, is_equal);
                }
                self.leave_when(fits, false);
            }
        }
        self.builder.ins().store(MemFlagsData::trusted(), stored, address, 0);
        self.set_state(cell, State::Changed);
        if let Some(&variable) = self.proofs.as_ref().and_then(|proofs| proofs.passed_on.get(&self.address)) {
            self.builder.def_var(variable, value);
        }
        Some(())
    }

    /// A size or an element, which may be the last use of a matrix in the frame.
    pub fn question(&mut self, apply: &Apply) -> Option<()> {
        matches!(apply.op, Op::Rows | Op::Cols | Op::Element).then_some(())?;
        let (cell, is_last) = (self.situation.code.cell_of[apply.args[0].value], apply.args[0].last);
        (!is_last || self.frame.held.contains_key(&cell)).then_some(())?;
        if apply.op == Op::Element {
            self.element(cell, apply.args[1].value, apply.args.get(2).map(|arg| arg.value), apply.result)?;
        } else {
            let is_viewed = self.field(cell, Field::Address);
            self.leave_when(is_viewed, false);
            let side = self.field(cell, if apply.op == Op::Rows { Field::Rows } else { Field::Cols });
            self.write(apply.result, side);
        }
        if is_last { self.release(cell) } else { Some(()) }
    }

    /// Only a matrix in the frame has one.
    pub fn set_state(&mut self, cell: usize, state: State) {
        if let Some(position) = self.frame.held.get(&cell).map(|held| held.position) {
            let (state, address) = (self.whole(state as i64), self.in_frame(position));
            self.store_for_now(state, address);
        }
    }

    pub fn release(&mut self, cell: usize) -> Option<()> {
        self.frame.held.contains_key(&cell).then(|| self.set_state(cell, State::Gone))
    }

    pub fn transfer(&mut self, moves: &[(Operand, ValueId)]) -> Option<()> {
        let cell_of = &self.situation.code.cell_of;
        let places = |&(from, to): &(Operand, ValueId)| {
            let (from, to) = (*self.frame.held.get(&cell_of[from.value])?, *self.frame.held.get(&cell_of[to])?);
            ((from.size, from.content) == (to.size, to.content) && matches!(from.content, Content::Dense(_)))
                .then_some((from, to))
        };
        let places: Vec<(Held, Held)> = moves.iter().map(places).collect::<Option<_>>()?;
        let length = |held: Held| held.size[0] * held.size[1];
        let is_read = |held: Held| places.iter().any(|other| other.0.position == held.position);
        let (long, short): (Vec<_>, Vec<_>) =
            places.iter().partition(|pair| length(pair.1) > LONGEST_SPELLED_OUT && !is_read(pair.1));
        for &(from, to) in long {
            let args = [self.in_frame(to.position + 1), self.in_frame(from.position + 1), self.whole(length(to))];
            native::call(self.builder, call_copy as *const (), &args, types::I64);
        }
        let offsets = |held: Held| (1..=length(held)).map(move |element| 8 * (held.position + element) as i32);
        let load = |offset| self.builder.ins().load(types::F64, MemFlagsData::trusted(), self.space, offset);
        let values: Vec<Value> = short.iter().flat_map(|pair: &&(Held, Held)| offsets(pair.0)).map(load).collect();
        for (value, offset) in values.into_iter().zip(short.iter().flat_map(|pair| offsets(pair.1))) {
            self.builder.ins().store(MemFlagsData::trusted(), value, self.space, offset);
        }
        moves.iter().filter(|pair| pair.0.last).for_each(|pair| self.set_state(cell_of[pair.0.value], State::Gone));
        moves.iter().for_each(|pair| self.set_state(cell_of[pair.1], State::Changed));
        Some(())
    }
}
