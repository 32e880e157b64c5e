//! Stores a matrix by columns before a loop that sweeps its columns, and by rows again before one that sweeps its rows.
//!
//! Products and sums round differently in the two layouts, so the choice follows from the program and the sizes alone.

use marlin_compiler::ops::{Index, Op, Selection};
use marlin_compiler::program::{Apply, Operand};
use rustc_hash::FxHashMap;

use super::code::Address;
use super::rounds::{Access, Linear, Rounds, Use};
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
    in_each_round: bool,
    /// For each use, how much of a line it takes; or with `true`, where in the line it starts.
    lengths: Vec<(Linear, bool)>,
}

enum Vote {
    For { by_columns: bool, in_each_round: bool, length: Option<(Linear, bool)> },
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
        match (vote(rounds, &inner, &access), wishes.get_mut(&cell)) {
            (Vote::Indifferent, _) => {}
            (Vote::For { by_columns, in_each_round, length }, None) => {
                wishes
                    .insert(cell, Ok(Swept { cell, by_columns, in_each_round, lengths: length.into_iter().collect() }));
            }
            (Vote::For { by_columns, length, .. }, Some(Ok(known))) if known.by_columns == by_columns => {
                known.lengths.extend(length)
            }
            _ => drop(wishes.insert(cell, Err(()))),
        }
    }
    let will_sweep = rounds.runs_to_its_end() && inner.iter().all(Rounds::runs_to_its_end);
    wishes.into_values().flatten().filter(|swept| will_sweep && !swept.lengths.is_empty()).collect()
}

fn vote(rounds: &Rounds, inner: &[Rounds], access: &Access) -> Vote {
    let encloses = |own: &&Rounds, address: Address| own.code.loops[own.number].body.contains(&address);
    let around: Vec<&Rounds> = inner.iter().filter(|own| encloses(own, access.address)).collect();
    let moves = |own: &Rounds, word: Word| own.moves(word) == Some(true);
    match access.kind {
        Use::Part { selection: Selection::Grid(rows, cols), single, extent, .. } => match (single, &around[..]) {
            ([Some(row), Some(col)], [.., innermost]) if moves(innermost, row) != moves(innermost, col) => {
                let by_columns = moves(innermost, row);
                // Copying pays only if the elements are gone over several times.
                let is_repeated = around.len() > 1 || !moves(rounds, if by_columns { col } else { row });
                let has_all = around.len() > 1 || moves(rounds, row) || moves(rounds, col);
                let length = innermost
                    .end()
                    .filter(|_| innermost.counter.step == 1)
                    .and_then(|end| rounds.linear(end))
                    .map(|end| (end, false));
                if is_repeated && has_all {
                    Vote::For { by_columns, in_each_round: true, length }
                } else {
                    Vote::Against
                }
            }
            ([Some(line), None] | [None, Some(line)], _)
                if moves(rounds, line) && ![rows, cols].contains(&Index::Listed) =>
            {
                let (by_columns, span) = (cols == Index::One, if cols == Index::One { rows } else { cols });
                let length = match extent {
                    Some(word) => rounds.linear(word).map(|length| (length, span == Index::From)),
                    None => Some((Linear::default(), true)),
                };
                Vote::For { by_columns, in_each_round: false, length }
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
        let Some(counter) = own.counter else { return };
        let rounds = counter.rounds_left(&self.words);
        let middle = (self.words[counter.word] as i64).midpoint(self.words[counter.limit] as i64);
        for &Swept { cell, by_columns, in_each_round, ref lengths } in
            own.swept.iter().filter(|_| self.options.optimize)
        {
            let Value::Matrix(Matrix::Dense(dense)) = &mut self.cells[cell] else { continue };
            let [lines, side] = if by_columns { [dense.cols(), dense.rows()] } else { [dense.rows(), dense.cols()] };
            let is_much = |(length, is_start): &(Linear, bool)| {
                let number = length.at(middle, &self.words);
                (if *is_start { (side as i128).saturating_sub(number) } else { number }) >= (side / 3) as i128
            };
            let is_large = dense.cells() >= LEAST_CELLS && dense.rows().min(dense.cols()) >= LEAST_SIDE;
            let pays = if in_each_round { rounds >= LEAST_SIDE.max(lines / 8) } else { rounds >= lines / 2 };
            let has_room = 8.0 * (dense.cells() as f64) < self.driver.cluster.large[0];
            if is_large
                && pays
                && lengths.iter().any(is_much)
                && has_room
                && dense.strides()[usize::from(!by_columns)] != 1
            {
                store_by_lines(dense, by_columns);
            }
        }
    }

    /// Before an operator that may add to a matrix that a loop carries, which costs only what is added if that comes last.
    pub(super) fn lay_out_to_grow(&mut self, apply: &Apply) {
        if let (Op::Join { row_lengths, .. }, [Operand { value, last: true }, _, ..]) = (&apply.op, &apply.args[..])
            && self.code.carried.contains(value)
            && let Some(Value::Matrix(Matrix::Dense(dense))) = self.cells.get_mut(self.code.cell_of[*value])
        {
            let by_columns = row_lengths.len() == 1;
            if dense.rows().min(dense.cols()) > 1 && dense.strides()[usize::from(!by_columns)] != 1 {
                store_by_lines(dense, by_columns);
            }
        }
    }
}

/// Without memory for a copy, it stays as it is.
fn store_by_lines(dense: &mut Dense, by_columns: bool) {
    let turned = |own: Dense| if by_columns { own.transposed() } else { own };
    turned(dense.clone()).copied().into_iter().for_each(|copy| *dense = turned(copy));
}
