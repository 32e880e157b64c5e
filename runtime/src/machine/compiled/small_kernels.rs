//! The kernels of [`few`] on elements in registers: spelled out if they are short, and otherwise called.

use cranelift_codegen::ir::condcodes::FloatCC;
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, StackSlotData, StackSlotKind, Value, types};
use marlin_compiler::facts::Precision;
use marlin_compiler::ops::{Cell, Reduction};

use super::emit::Emitter;
use crate::cells::{self, native};
use crate::windows::Window;
use crate::windows::few::{self, ORDINARY_SQUARES, SHORT_SUM};

/// A call pays for many terms, and sooner where its vectors are full.
pub fn is_called([rows, cols]: [usize; 2], inner: usize) -> bool {
    rows * inner * cols > if cols >= 8 { 100 } else { few::FEW }
}

fn by_rows(address: *mut f64, rows: usize, cols: usize) -> Window {
    Window::by_rows(address.cast(), [rows, cols], Precision::F64)
}

// SAFETY, for each of these: compiled code passes stack slots of the sizes that it names, which are apart.
unsafe extern "C" fn call_cell(cell: usize, a: *const f64, b: *const f64, result: *mut f64, len: usize) -> usize {
    // SAFETY: see above.
    unsafe { cells::apply_to_doubles(Cell::NAMES[cell].0, [a, b, b], result, len) };
    0
}

unsafe extern "C" fn call_reduce(reduction: usize, items: *const f64, len: usize) -> f64 {
    // SAFETY: see above.
    few::reduce(Reduction::NAMES[reduction].0, unsafe { std::slice::from_raw_parts(items, len) })
}

/// `layouts` has the size and the strides of each of the three.
unsafe extern "C" fn call_multiply(
    times: usize,
    layouts: &[[isize; 4]; 3],
    a: *mut u8,
    b: *mut u8,
    result: *mut u8,
) -> usize {
    let window = |address, [rows, cols, down, across]: [isize; 4]| Window {
        address,
        size: [rows as usize, cols as usize],
        strides: [down, across],
        precision: Precision::F64,
    };
    // SAFETY: see above.
    unsafe {
        few::multiply::<f64>(
            Cell::NAMES[times].0,
            &window(a, layouts[0]),
            &window(b, layouts[1]),
            &window(result, layouts[2]),
        )
    };
    0
}

unsafe extern "C" fn call_solve(a: *mut f64, sides: *mut f64, result: *mut f64, rows: usize, cols: usize) -> usize {
    let sides = (!sides.is_null()).then(|| by_rows(sides, rows, cols));
    // SAFETY: see above.
    unsafe { few::solve(&by_rows(a, rows, rows), sides.as_ref(), &by_rows(result, rows, cols)) }.into()
}

impl Emitter<'_, '_> {
    fn stack_space(&mut self, len: usize) -> Value {
        let slot = self.builder.create_sized_stack_slot(StackSlotData::new(
            StackSlotKind::ExplicitSlot,
            8 * len.max(1) as u32,
            3,
        ));
        self.builder.ins().stack_addr(types::I64, slot, 0)
    }

    /// Puts the items side by side in memory.
    pub fn spilled(&mut self, items: &[Value]) -> Value {
        let address = self.stack_space(items.len());
        for (&item, position) in items.iter().zip(0..) {
            self.builder.ins().store(MemFlagsData::trusted(), item, address, 8 * position);
        }
        address
    }

    fn loaded(&mut self, address: Value, len: usize) -> Vec<Value> {
        (0..len as i32)
            .map(|position| self.builder.ins().load(types::F64, MemFlagsData::trusted(), address, 8 * position))
            .collect()
    }

    /// Each operand has the result's elements. Functions are the vector routines, whose bits are not the scalar ones'.
    pub fn on_each(&mut self, cell: Cell, operands: &[Vec<Value>]) -> Vec<Value> {
        let len = operands[0].len();
        if cell == Cell::Divide && len >= 4 {
            // The divider takes as long over one number as over two.
            let halves = |this: &mut Self, position: usize| {
                let [a, b] = [0, 1].map(|operand| {
                    let low = this.builder.ins().scalar_to_vector(types::F64X2, operands[operand][position]);
                    this.builder.ins().insertlane(low, operands[operand][(position + 1).min(len - 1)], 1)
                });
                let quotients = this.builder.ins().fdiv(a, b);
                [0, 1].map(|lane| this.builder.ins().extractlane(quotients, lane))
            };
            return (0..len).step_by(2).flat_map(|position| halves(self, position)).take(len).collect();
        }
        if cell.is_arithmetic() {
            let mut element = |position: usize| {
                let args: Vec<Value> = operands.iter().map(|operand| operand[position]).collect();
                match cell {
                    Cell::Min | Cell::Max => self.float(cell, &args),
                    _ => native::arithmetic(self.builder, types::F64, cell, &args),
                }
            };
            return (0..len).map(&mut element).collect();
        }
        let spilled: Vec<Value> = operands.iter().map(|operand| self.spilled(operand)).collect();
        let result = self.stack_space(len);
        let args = [self.whole(cell as i64), spilled[0], spilled[spilled.len() - 1], result, self.whole(len)];
        native::call(self.builder, call_cell as *const (), &args, types::I64);
        self.loaded(result, len)
    }

    fn sum(&mut self, terms: &[Value]) -> Value {
        let zero = self.builder.ins().f64const(0.0);
        terms.iter().fold(zero, |sum, &term| self.builder.ins().fadd(sum, term))
    }

    fn short_sum(&mut self, terms: &[Value]) -> Value {
        let zero = self.builder.ins().f64const(0.0);
        few::short_sum(terms.iter().copied(), zero, |a, b| self.builder.ins().fadd(a, b))
    }

    pub fn reduced(&mut self, reduction: Reduction, items: &[Value]) -> Value {
        let called = |this: &mut Self| {
            let args = [this.whole(reduction as i64), this.spilled(items), this.whole(items.len())];
            native::call(this.builder, call_reduce as *const (), &args, types::F64)
        };
        let (is_ordinary, result) = match reduction {
            _ if !(1..=SHORT_SUM).contains(&items.len()) => return called(self),
            Reduction::Min | Reduction::Max => {
                let cell = if reduction == Reduction::Min { Cell::Min } else { Cell::Max };
                return items[1..].iter().fold(items[0], |best, &item| self.float(cell, &[best, item]));
            }
            Reduction::Argmin | Reduction::Argmax => {
                let cell = if reduction == Reduction::Argmin { Cell::Min } else { Cell::Max };
                let (mut best, mut position, mut sum) = (items[0], self.whole(0), items[0]);
                for (&item, place) in items[1..].iter().zip(1i64..) {
                    let [low, high] = if cell == Cell::Min { [item, best] } else { [best, item] };
                    let (wins, place) = (self.builder.ins().fcmp(FloatCC::LessThan, low, high), self.whole(place));
                    position = self.builder.ins().select(wins, place, position);
                    (best, sum) = (self.builder.ins().select(wins, item, best), self.builder.ins().fadd(sum, item));
                }
                // The sum shows whether there is a nan.
                (
                    self.builder.ins().fcmp(FloatCC::Ordered, sum, sum),
                    self.builder.ins().fcvt_from_sint(types::F64, position),
                )
            }
            Reduction::Sum | Reduction::Mean => {
                let (sum, count) = (self.short_sum(items), self.builder.ins().f64const(items.len() as f64));
                let result = if reduction == Reduction::Sum { sum } else { self.builder.ins().fdiv(sum, count) };
                (native::predicate(self.builder, types::F64, Cell::IsFinite, &[result]), result)
            }
            Reduction::Norm => {
                let squares: Vec<Value> = items.iter().map(|&item| self.builder.ins().fmul(item, item)).collect();
                let (sum, [least, most]) =
                    (self.short_sum(&squares), ORDINARY_SQUARES.map(|bound| self.builder.ins().f64const(bound)));
                let above = self.builder.ins().fcmp(FloatCC::GreaterThanOrEqual, sum, least);
                let below = self.builder.ins().fcmp(FloatCC::LessThan, sum, most);
                (self.builder.ins().band(above, below), self.builder.ins().sqrt(sum))
            }
            _ => return called(self),
        };
        self.usually(is_ordinary, result, called)
    }

    /// The operands and the result, each with its size and its strides in bytes.
    pub fn multiply_in_memory(&mut self, times: Cell, matrices: [(Value, [usize; 2], [isize; 2]); 3]) {
        let mut words = Vec::new();
        for (_, size, strides) in matrices {
            words.extend(size.map(|side| self.whole(side)).into_iter().chain(strides.map(|stride| self.whole(stride))));
        }
        let args =
            [[self.whole(times as i64), self.spilled(&words)].as_slice(), &matrices.map(|matrix| matrix.0)].concat();
        native::call(self.builder, call_multiply as *const (), &args, types::I64);
    }

    pub fn multiplied(&mut self, times: Cell, a: &[Value], b: &[Value], [rows, inner, cols]: [usize; 3]) -> Vec<Value> {
        let mut element = |position: usize| {
            let factors = (0..inner).map(|k| [a[position / cols * inner + k], b[k * cols + position % cols]]);
            let terms: Vec<Value> =
                factors.map(|pair| native::arithmetic(self.builder, types::F64, times, &pair)).collect();
            self.sum(&terms)
        };
        (0..rows * cols).map(&mut element).collect()
    }

    /// A system that needs care is left to the interpreter.
    pub fn solved(&mut self, a: &[Value], sides: Option<&[Value]>, [rows, cols]: [usize; 2]) -> Vec<Value> {
        let (a, result, none) = (self.spilled(a), self.stack_space(rows * cols), self.whole(0));
        let args = [a, sides.map_or(none, |sides| self.spilled(sides)), result, self.whole(rows), self.whole(cols)];
        let is_solved = native::call(self.builder, call_solve as *const (), &args, types::I64);
        self.leave_when(is_solved, false);
        self.loaded(result, rows * cols)
    }
}
