//! Turns indices into checked positions.

use std::ops::Range;

use marlin_compiler::diagnostic::Fault;
use marlin_compiler::facts::{Element, MatrixFacts};
use marlin_compiler::fault;
use marlin_compiler::ops::{Flags, one_index_fault, to_index};
use marlin_compiler::units::counted;

use crate::base::{Result, parallel};
use crate::matrix::{Dense, Matrix};
use crate::memory::Array;
use crate::simd::folds::mask_of;
use crate::simd::vectorized;

/// Adding 2^52 leaves a whole number in the low bits, which is several times as fast as a conversion there and back.
const SHIFT: f64 = (1u64 << 52) as f64;
/// How many numbers are made positions at once.
pub const GROUP: usize = 16;

/// The positions picked along one dimension, all inside the matrix.
pub enum Positions {
    Range(Range<usize>),
    Listed(Array<usize>),
}

impl Positions {
    pub fn len(&self) -> usize {
        match self {
            Positions::Range(range) => range.len(),
            Positions::Listed(list) => list.len(),
        }
    }

    #[inline]
    pub fn at(&self, position: usize) -> usize {
        match self {
            Positions::Range(range) => range.start + position,
            Positions::Listed(list) => list[position],
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = usize> {
        (0..self.len()).map(|position| self.at(position))
    }

    pub fn range(start: i64, end: i128, size: usize, noun: &str) -> Result<Positions> {
        if start >= 0 && end <= size as i128 {
            return Ok(Positions::Range(start as usize..end as usize));
        }
        Err(outside(format!("the range {start}..{end}"), start < 0, size, noun))
    }

    /// From a mask, or a vector of positions.
    pub fn of_vector(vector: &Matrix, size: usize, noun: &str) -> Result<Positions> {
        if vector.element() == Element::Mask { nonzeros(vector) } else { listed(vector, size, noun) }
            .map(Positions::Listed)
    }
}

#[cold]
fn outside(what: String, is_negative: bool, size: usize, noun: &str) -> Fault {
    let help = match size {
        _ if is_negative => "a negative index does not count from the end: the last row is `X.rows - 1`".into(),
        0 => "the matrix is empty".into(),
        _ => format!("indices start at 0, so the last is {}", size - 1),
    };
    fault!("{what} is outside the matrix's {}", counted(size, noun)).help(help)
}

#[inline]
pub fn checked(index: i64, size: usize, noun: &str) -> Result<usize> {
    if (index as u64) < size as u64 {
        Ok(index as usize)
    } else {
        Err(outside(format!("the index {index}"), index < 0, size, noun))
    }
}

/// A number as a position below `size`, if it is one. `size` must be that of something in memory, and so below 2^52.
#[inline(always)]
pub fn within(number: f64, size: usize) -> Option<usize> {
    let shifted = number + SHIFT;
    let position = shifted.to_bits().wrapping_sub(SHIFT.to_bits()) as usize;
    (position < size && shifted - SHIFT == number).then_some(position)
}

/// The same for several at once, without a branch for each. It may give `None` although all are positions.
#[inline(always)]
pub fn all_within(numbers: &[f64; GROUP], size: usize) -> Option<[usize; GROUP]> {
    let (mut positions, mut wrong) = ([0; GROUP], 0);
    for (position, &number) in positions.iter_mut().zip(numbers) {
        let shifted = number + SHIFT;
        *position = shifted.to_bits().wrapping_sub(SHIFT.to_bits()) as usize;
        // Bits alone, so that it is a few vector instructions. A -0 is left to the slow way.
        let is_outside = (size.wrapping_sub(1).wrapping_sub(*position) | *position) as u64 >> 63;
        wrong |= is_outside | (shifted - SHIFT).to_bits() ^ number.to_bits();
    }
    (wrong == 0).then_some(positions)
}

/// The row and column of one element, given two indices, or one along a vector.
#[inline]
pub fn of_element(size: (usize, usize), first: i64, second: Option<i64>) -> Result<(usize, usize)> {
    match (second, size) {
        (Some(second), (rows, cols)) => Ok((checked(first, rows, "row")?, checked(second, cols, "column")?)),
        (None, (rows, 1)) => Ok((checked(first, rows, "row")?, 0)),
        (None, (1, cols)) => Ok((0, checked(first, cols, "column")?)),
        (None, _) => Err(one_index_fault(&MatrixFacts::UNKNOWN.sized(Some(size.0), Some(size.1)))),
    }
}

#[inline]
pub fn of_number(number: f64, size: usize, noun: &str) -> Result<usize> {
    within(number, size.min(SHIFT as usize)).map_or_else(|| checked(to_index(number)?, size, noun), Ok)
}

/// A vector's numbers as positions below `size`.
pub fn listed(vector: &Matrix, size: usize, noun: &str) -> Result<Array<usize>> {
    each_within(vector.to_f64()?.as_slice(), size, |number| of_number(number, size, noun))
}

/// `one_by_one` is asked only where some number may not be a position below `size`.
pub fn each_within(
    numbers: &[f64],
    size: usize,
    one_by_one: impl Fn(f64) -> Result<usize> + Sync,
) -> Result<Array<usize>> {
    let (mut positions, piece) = (Array::scratch(numbers.len())?, parallel::rows_per_task(1));
    let convert = |(positions, numbers): (&mut [usize], &[f64])| {
        let mut done = 0;
        vectorized!(for (positions, numbers) in positions.as_chunks_mut().0.iter_mut().zip(numbers.as_chunks().0) {
            let Some(found) = all_within(numbers, size.min(SHIFT as usize)) else { break };
            (*positions, done) = (found, done + GROUP);
        });
        positions[done..]
            .iter_mut()
            .zip(&numbers[done..])
            .try_for_each(|(position, &number)| one_by_one(number).map(|found| *position = found))
    };
    match numbers.len() <= piece {
        true => convert((&mut positions, numbers))?,
        false => drop(parallel::map(positions.chunks_mut(piece).zip(numbers.chunks(piece)).collect(), convert)?),
    }
    Ok(positions)
}

/// For an index that is as long as its dimension, and that the script may mean as a mask.
pub fn refuse_flags(flags: Flags, vector: &Matrix) -> Result<()> {
    refuse_flags_unless(flags, || {
        Ok(vector.to_f64()?.as_slice::<f64>().iter().any(|&number| number != 0.0 && number != 1.0))
    })
}

pub fn refuse_flags_unless(flags: Flags, has_other_numbers: impl FnOnce() -> Result<bool>) -> Result<()> {
    let what = match flags {
        Flags::Counts => "is computed from masks",
        _ if !has_other_numbers()? => "holds only 0 and 1",
        _ => return Ok(()),
    };
    Err(fault!("this index {what} and is as long as a mask would be, but it is a vector of numbers")
        .help("write `index != 0` to select where it is not zero, or `1 * index` to take its numbers as positions"))
}

/// Where a vector is not zero.
pub fn nonzeros(vector: &Matrix) -> Result<Array<usize>> {
    nonzeros_as(vector, |position| position)
}

/// The same as a column, for a vector that starts at `first`.
pub fn of_nonzeros(vector: &Matrix, first: usize) -> Result<Dense> {
    nonzeros_as(vector, |position| (first + position) as i64 as f64).map(Dense::column)
}

fn nonzeros_as<P: bytemuck::Pod + Send>(vector: &Matrix, written: impl Fn(usize) -> P + Sync) -> Result<Array<P>> {
    if let Matrix::Sparse(sparse) = vector {
        return Array::collect(sparse.nnz(), sparse.as_stored().0.entries().map(|(row, col, _)| written(row + col)));
    }
    let (numbers, piece) = (vector.to_f64()?, parallel::rows_per_task(1) / 32);
    let numbers = numbers.as_slice::<f64>();
    let mut words = Array::<u64>::scratch(numbers.len().div_ceil(64))?;
    parallel::for_each_piece(&mut words, piece, |start, words| {
        vectorized!(for (word, numbers) in words.iter_mut().zip(numbers[64 * start..].chunks(64)) {
            *word = mask_of(numbers, |number| number != 0.0);
        })
    });
    let counts: Vec<usize> = words
        .chunks(piece)
        .map(|words| vectorized!(words.iter().map(|word| word.count_ones() as usize).sum()))
        .collect();
    let mut positions = Array::scratch(counts.iter().sum())?;
    parallel::map(
        words.chunks(piece).zip(parallel::split(&mut positions, counts)).enumerate().collect(),
        |(number, (words, mut rest))| {
            vectorized!(for (at, &word) in words.iter().enumerate() {
                let (mut bits, first) = (word, 64 * (number * piece + at));
                for slot in rest.split_off_mut(..word.count_ones() as usize).unwrap_or_default() {
                    *slot = written(first + bits.trailing_zeros() as usize);
                    bits &= bits.wrapping_sub(1);
                }
            });
            Ok(())
        },
    )?;
    Ok(positions)
}
