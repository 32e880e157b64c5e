//! Decides when a loop runs as machine code, and hands control to it and back.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use marlin_compiler::facts::Element;

use super::Machine;
use super::code::Address;
use super::loop_code::{LoopCode, View};
use crate::matrix::Matrix;
use crate::value::Value;

/// Interpreting this many rounds takes about as long as compiling them.
const ROUNDS_BEFORE_COMPILING: u32 = 20_000;
/// After this many entries in a row that each got through less than a round, the compiled code is given up.
const MOST_FUTILE_ENTRIES: u32 = 1000;

#[derive(Clone)]
pub enum Heat {
    Warming { rounds: u32 },
    Compiled { code: Arc<LoopCode>, futile_entries: u32 },
    Interpreted,
}

impl Default for Heat {
    fn default() -> Self {
        Heat::Warming { rounds: 0 }
    }
}

impl Machine<'_> {
    /// Returns where the interpreter goes on: at the start of the round, or wherever the compiled code got to.
    #[inline]
    pub(super) fn next_round(&mut self, number: usize) -> Address {
        let body = &self.code.loops[number].body;
        let element_in = |cell: usize| match &self.cells[cell] {
            Value::Matrix(matrix) => matrix.element(),
            _ => Element::F64,
        };
        match &mut self.loops[number] {
            Heat::Interpreted => {}
            Heat::Warming { rounds: rounds @ ..ROUNDS_BEFORE_COMPILING } => *rounds += 1,
            Heat::Warming { .. } => {
                let code = self
                    .options
                    .optimize
                    .then(|| LoopCode::compile(self.program, self.code, number, &element_in))
                    .flatten();
                self.loops[number] =
                    code.map_or(Heat::Interpreted, |code| Heat::Compiled { code: code.into(), futile_entries: 0 });
            }
            Heat::Compiled { code, futile_entries: MOST_FUTILE_ENTRIES.. } => {
                let is_outdated = code.cells.iter().any(|&(cell, expected)| element_in(cell) != expected);
                self.loops[number] = if is_outdated { Heat::default() } else { Heat::Interpreted };
            }
            Heat::Compiled { code, futile_entries } => {
                let views: smallvec::SmallVec<[View; 4]> =
                    code.cells.iter().map(|&(cell, expected)| view(&self.cells[cell], expected)).collect();
                let is_watched = self.progress.is_watched.load(Ordering::Relaxed);
                let stop = if is_watched { &self.progress.pulse } else { &*self.context.cancel.flag };
                // SAFETY: the words are this program's, and the views are of the cells that the code names. The
                // cells stay untouched until it returns.
                let (stopped_at, made_progress) = unsafe { code.run(&mut self.words, &views, stop) };
                if is_watched {
                    stop.store(false, Ordering::Relaxed);
                }
                *futile_entries = if made_progress || !body.contains(&stopped_at) { 0 } else { *futile_entries + 1 };
                return stopped_at;
            }
        }
        body.start
    }
}

/// What compiled code cannot handle looks empty to it, so that its bounds check sends it back to the interpreter.
fn view(value: &Value, expected: Element) -> View {
    let Value::Matrix(Matrix::Dense(dense)) = value else { return View::default() };
    if dense.precision() != expected.precision() {
        return View::default();
    }
    let (rows, cols) = (dense.rows(), dense.cols());
    let [row_stride, col_stride] = dense.strides().map(|stride| stride * expected.precision().bytes());
    let (length, step) = match (rows, cols) {
        (_, 1) => (rows, row_stride),
        (1, _) => (cols, col_stride),
        _ => (0, 0),
    };
    let is_mask = dense.element() == Element::Mask;
    // Only code that expects a mask looks at what it stores.
    let is_writable = usize::from(dense.is_sole_owner() && (!is_mask || expected == Element::Mask));
    let (address, takes_any_number) = (dense.address() as usize, usize::from(!is_mask));
    View { address, rows, cols, row_stride, col_stride, length, step, is_writable, takes_any_number }
}
