//! Stores a matrix by columns before a loop that sweeps its columns, and by rows again before one that sweeps its rows.
//!
//! Products and sums round differently in the two layouts, so the choice follows from the program and the sizes alone.

use marlin_compiler::ops::{Index, Op, Selection};
use rustc_hash::FxHashMap;

use super::code::Address;
use super::rounds::{Access, Rounds, Use};
use super::scalar::Word;
use super::{EAGER, Machine};
use crate::matrix::{Dense, Matrix};
use crate::value::Value;

/// A smaller matrix stays in the cache, whichever way it is read.
pub const LEAST_CELLS: usize = if EAGER { 64 } else { 1 << 15 };
/// With fewer rows or columns, a cache line serves several steps in either direction.
const LEAST_SIDE: usize = if EAGER { 3 } else { 16 };

/// A matrix that a loop goes through line by line.
pub struct Swept {
    pub cell: usize,
    pub by_columns: bool,
    /// Whether each round goes over all of the matrix, rather than over one line.
    pub in_each_round: bool,
}

enum Vote {
    For { by_columns: bool, in_each_round: bool },
    Indifferent,
    Against,
}

pub fn swept(rounds: &Rounds) -> Vec<Swept> {
    let body = &rounds.code.loops[rounds.number].body;
    let inner = (rounds.number + 1..rounds.code.loops.len())
        .take_while(|&number| rounds.code.loops[number].body.start < body.end);
    let inner: Vec<Rounds> = inner.filter_map(|number| Rounds::of(rounds.program, rounds.code, number)).collect();
    // For each cell, the layout that all its uses so far want; or `Err` if they differ.
    let mut wishes: FxHashMap<usize, Result<Swept, ()>> = FxHashMap::default();
    for access in rounds.accesses() {
        let cell = access.cell;
        match (vote(rounds, &inner, &access), wishes.get(&cell)) {
            (Vote::Indifferent, _) => {}
            (Vote::For { by_columns, in_each_round }, None) => {
                drop(wishes.insert(cell, Ok(Swept { cell, by_columns, in_each_round })))
            }
            (Vote::For { by_columns, .. }, Some(Ok(known))) if known.by_columns == by_columns => {}
            _ => drop(wishes.insert(cell, Err(()))),
        }
    }
    wishes.into_values().flatten().collect()
}

fn vote(rounds: &Rounds, inner: &[Rounds], access: &Access) -> Vote {
    let encloses = |own: &&Rounds, address: Address| own.code.loops[own.number].body.contains(&address);
    let around: Vec<&Rounds> = inner.iter().filter(|own| encloses(own, access.address)).collect();
    let moves = |own: &Rounds, word: Word| own.moves(word) == Some(true);
    match access.kind {
        Use::Part { selection: Selection::Grid(rows, cols), single, .. } => match (single, &around[..]) {
            ([Some(row), Some(col)], [.., innermost]) if moves(innermost, row) != moves(innermost, col) => {
                let by_columns = moves(innermost, row);
                // Copying pays only if the elements are gone over several times.
                let is_repeated = around.len() > 1 || !moves(rounds, if by_columns { col } else { row });
                let has_all = around.len() > 1 || moves(rounds, row) || moves(rounds, col);
                if is_repeated && has_all { Vote::For { by_columns, in_each_round: true } } else { Vote::Against }
            }
            ([Some(line), None] | [None, Some(line)], _)
                if moves(rounds, line) && ![rows, cols].contains(&Index::Listed) =>
            {
                Vote::For { by_columns: cols == Index::One, in_each_round: false }
            }
            ([Some(_), None] | [None, Some(_)], [_, ..]) => Vote::Against,
            _ if [rows, cols].contains(&Index::Listed) => Vote::Against,
            _ => Vote::Indifferent,
        },
        Use::Operand(Op::Rows | Op::Cols | Op::Product | Op::Transpose) => Vote::Indifferent,
        _ => Vote::Against,
    }
}

impl Machine<'_> {
    /// Before a loop's first round.
    pub(super) fn lay_out_for(&mut self, number: usize) {
        let own = &self.code.loops[number];
        let rounds = own.counter.map_or(0, |counter| counter.rounds_left(&self.words));
        for &Swept { cell, by_columns, in_each_round } in own.swept.iter().filter(|_| self.options.optimize) {
            let Value::Matrix(Matrix::Dense(dense)) = &mut self.cells[cell] else { continue };
            let lines = if by_columns { dense.cols() } else { dense.rows() };
            let is_large = dense.cells() >= LEAST_CELLS && dense.rows().min(dense.cols()) >= LEAST_SIDE;
            let pays = if in_each_round { rounds >= LEAST_SIDE.max(lines / 8) } else { rounds >= lines / 2 };
            let has_room = 8.0 * (dense.cells() as f64) < self.driver.cluster.large[0];
            if is_large && pays && has_room && dense.strides()[usize::from(!by_columns)] != 1 {
                let turned = |own: Dense| if by_columns { own.transposed() } else { own };
                // Without memory for a copy, it stays as it is.
                turned(dense.clone()).copied().into_iter().for_each(|copy| *dense = turned(copy));
            }
        }
    }
}
