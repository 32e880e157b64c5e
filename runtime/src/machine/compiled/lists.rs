//! Lists of numbers and of small matrices in a compiled loop. They stay in their cells, and calls read and change them there.

use std::slice::{from_raw_parts, from_raw_parts_mut};

use cranelift_codegen::ir::{self, InstBuilder, MemFlagsData, types};
use marlin_compiler::facts::Element;
use marlin_compiler::ops::Op;
use marlin_compiler::program::Apply;
use marlin_compiler::types::Type;

use super::emit::Emitter;
use super::frame::{Field, State};
use crate::cells::native;
use crate::machine::direct::piece::Content;
use crate::matrix::{Dense, Matrix};
use crate::memory::Array;
use crate::value::Value;

extern "C" fn call_length(list: &Value) -> usize {
    list.items().len()
}

/// These give 0 for what the interpreter must report, and have then changed nothing.
extern "C" fn call_get(list: &Value, index: usize, bits: &mut u64) -> usize {
    match list.items().get(index) {
        Some(&Value::Float(number)) => *bits = number.to_bits(),
        Some(&Value::Int(whole)) => *bits = whole as u64,
        _ => return 0,
    }
    1
}

/// Sets an item, or adds one at the end.
extern "C" fn call_put(list: &mut Value, index: usize, bits: u64, is_float: usize, appends: usize) -> usize {
    let (list, item) =
        (list.list_mut(), if is_float == 1 { Value::Float(f64::from_bits(bits)) } else { Value::Int(bits as i64) });
    (if appends == 1 { list.push(item).is_ok() } else { index < list.len() && list.set(index, item).is_ok() }).into()
}

/// Of a matrix that lies as those in the frame do.
fn numbers_of(item: &Value, size: [usize; 2]) -> Option<&[f64]> {
    let Value::Matrix(Matrix::Dense(item)) = item else { return None };
    (item.shape().size() == size && item.element() == Element::F64 && item.is_row_major()).then(|| item.as_slice())
}

/// # Safety
/// `elements` must have room for a matrix of this size.
unsafe extern "C" fn call_get_matrix(
    list: &Value,
    index: usize,
    rows: usize,
    cols: usize,
    elements: *mut f64,
) -> usize {
    let item = list.items().get(index).and_then(|item| numbers_of(item, [rows, cols]));
    // SAFETY: promised by the caller.
    item.map(|item| unsafe { from_raw_parts_mut(elements, rows * cols) }.copy_from_slice(item)).is_some().into()
}

/// # Safety
/// `elements` must hold a matrix of this size.
unsafe extern "C" fn call_append_matrix(list: &mut Value, rows: usize, cols: usize, elements: *const f64) -> usize {
    // SAFETY: promised by the caller.
    let (elements, list) = (unsafe { from_raw_parts(elements, rows * cols) }, list.list_mut());
    // The interpreter would share a matrix that has not changed.
    let bytes = bytemuck::cast_slice::<f64, u8>;
    let item = match list.last() {
        Some(last) if numbers_of(last, [rows, cols]).is_some_and(|own| bytes(own) == bytes(elements)) => {
            Ok(last.clone())
        }
        _ => Array::copy_of(elements).map(|copy| Dense::from_array(rows, cols, copy).into()),
    };
    item.and_then(|item| list.push(item)).is_ok().into()
}

impl Emitter<'_, '_> {
    /// The rows, the columns and the address of a matrix of numbers that the frame holds.
    fn held_numbers(&mut self, cell: usize) -> Option<[ir::Value; 3]> {
        self.frame.held.get(&cell).filter(|held| held.content == Content::Dense(Element::F64))?;
        Some([Field::Rows, Field::Cols, Field::Address].map(|field| self.field(cell, field)))
    }

    pub fn address_of_cell(&mut self, cell: usize) -> ir::Value {
        let cells = self.builder.ins().load(types::I64, MemFlagsData::trusted(), self.space, 0);
        self.builder.ins().iadd_imm_s(cells, (cell * size_of::<Value>()) as i64)
    }

    pub fn on_list(&mut self, apply: &Apply) -> Option<()> {
        let (program, code, first) = (self.situation.program, self.situation.code, apply.args.first()?);
        let Type::List(item) = program.ty(first.value) else { return None };
        let (cell, is_float) = (code.cell_of[first.value], **item == Type::Float);
        let is_in_place = first.last && code.cell_of[apply.result] == cell;
        let list = self.address_of_cell(cell);
        match apply.op {
            Op::ListLength if !first.last => {
                let length = native::call(self.builder, call_length as *const (), &[list], types::I64);
                self.write(apply.result, length);
            }
            Op::ListGet if !first.last && **item == Type::Matrix => {
                let to = code.cell_of[apply.result];
                let ([rows, cols, elements], index) = (self.held_numbers(to)?, self.read(apply.args[1].value));
                let is_there = native::call(
                    self.builder,
                    call_get_matrix as *const (),
                    &[list, index, rows, cols, elements],
                    types::I64,
                );
                self.leave_when(is_there, false);
                self.set_state(to, State::Changed);
            }
            Op::ListAppend if is_in_place && **item == Type::Matrix => {
                let from = code.cell_of[apply.args[1].value];
                let [rows, cols, elements] = self.held_numbers(from)?;
                let is_done = native::call(
                    self.builder,
                    call_append_matrix as *const (),
                    &[list, rows, cols, elements],
                    types::I64,
                );
                self.leave_when(is_done, false);
                if apply.args[1].last {
                    self.release(from)?;
                }
            }
            _ if !matches!(**item, Type::Float | Type::Int) => return None,
            Op::ListGet if !first.last => {
                let (index, none) = (self.read(apply.args[1].value), self.whole(0));
                let bits = self.spilled(&[none]);
                let is_there = native::call(self.builder, call_get as *const (), &[list, index, bits], types::I64);
                self.leave_when(is_there, false);
                let number = self.builder.ins().load(
                    if is_float { types::F64 } else { types::I64 },
                    MemFlagsData::trusted(),
                    bits,
                    0,
                );
                self.write(apply.result, number);
            }
            Op::ListAppend | Op::ListSet if is_in_place && program.ty(apply.args[1].value) == &**item => {
                let index = apply.args.get(2).map(|index| self.read(index.value)).unwrap_or_else(|| self.whole(0));
                let number = self.read(apply.args[1].value);
                let bits =
                    if is_float { self.builder.ins().bitcast(types::I64, MemFlagsData::new(), number) } else { number };
                let args = [list, index, bits, self.whole(is_float), self.whole(apply.op == Op::ListAppend)];
                let is_done = native::call(self.builder, call_put as *const (), &args, types::I64);
                self.leave_when(is_done, false);
            }
            _ => return None,
        }
        Some(())
    }
}
