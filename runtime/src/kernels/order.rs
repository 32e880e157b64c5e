//! Putting numbers in order.

use crate::base::{Result, parallel};
use crate::matrix::{Dense, Matrix};
use crate::memory::Array;

/// A key that orders Floats as integers, with both zeros equal and nan last in either direction.
pub fn rank(number: f64, descending: bool) -> u64 {
    let bits = (if descending { -number } else { number } + 0.0).to_bits();
    match bits >> 63 {
        _ if number.is_nan() => u64::MAX,
        0 => bits | 1 << 63,
        _ => !bits,
    }
}

/// The stored elements in any order, and how many zeros are not among them.
pub fn stored_elements(matrix: &Matrix) -> Result<(Array<f64>, f64)> {
    let stored = match matrix {
        Matrix::Sparse(sparse) => Array::copy_of(&sparse.as_stored().0.values)?,
        Matrix::Dense(_) => Array::copy_of(matrix.to_f64()?.as_slice())?,
    };
    let zeros = matrix.rows() as u128 * matrix.cols() as u128 - stored.len() as u128;
    Ok((stored, zeros as f64))
}

pub fn unique(matrix: &Matrix) -> Result<Dense> {
    let (mut numbers, zeros) = stored_elements(matrix)?;
    if zeros > 0.0 {
        numbers.push(0.0)?;
    }
    parallel::sort_by_key(&mut numbers, |&number| rank(number, false));
    let firsts = || numbers.chunk_by(|&a, &b| rank(a, false) == rank(b, false)).map(|equal| equal[0]);
    Array::collect(firsts().count(), firsts()).map(Dense::column)
}

/// How many bits of a [`rank`] one pass of counting finds. In the first pass, nan has the last count to itself.
pub const RANK_BITS: u32 = 13;

/// A search for the element at one place of the ascending order.
#[derive(Clone, Copy)]
pub struct Ranks {
    /// The leading bits of its rank.
    pub prefix: u64,
    /// Among the elements with those bits.
    place: f64,
}

impl Ranks {
    pub fn at(place: f64) -> Ranks {
        Ranks { prefix: 0, place }
    }

    /// Counts the elements whose `known` bits are the prefix's, by their next bits.
    pub fn count(matrix: &Matrix, known: u32, prefix: u64) -> Result<Array<f64>> {
        let mut counts = Array::<f64>::zeroed(1 << RANK_BITS)?;
        let mut count = |number: f64, times: f64| {
            let rank = rank(number, false);
            if (rank ^ prefix).leading_zeros() >= known {
                counts[(rank << known >> (u64::BITS - RANK_BITS)) as usize] += times;
            }
        };
        if let Matrix::Sparse(sparse) = matrix {
            sparse.as_stored().0.values.iter().for_each(|&number| count(number, 1.0));
            count(0.0, matrix.shape().cells() - sparse.nnz() as f64);
        } else {
            matrix.to_f64()?.as_slice::<f64>().iter().for_each(|&number| count(number, 1.0));
        }
        Ok(counts)
    }

    pub fn narrow(&mut self, known: u32, counts: &[f64]) {
        let mut next = 0;
        for (bits, &count) in counts.iter().enumerate().filter(|(_, count)| **count > 0.0) {
            next = bits as u64;
            if self.place < count {
                break;
            }
            self.place -= count;
        }
        self.prefix |= next << (u64::BITS - RANK_BITS) >> known;
    }

    /// Once all bits are known.
    pub fn number(self) -> f64 {
        f64::from_bits(if self.prefix >> 63 == 1 { self.prefix & !(1 << 63) } else { !self.prefix })
    }
}

/// The positions, in the order of their numbers. Equal numbers keep the order of their positions.
pub fn sorted_positions(pairs: impl ExactSizeIterator<Item = (f64, u64)>, descending: bool) -> Result<Array<f64>> {
    let mut ranked = Array::collect(pairs.len(), pairs.map(|(number, position)| [rank(number, descending), position]))?;
    parallel::sort_by_key(&mut ranked, |&[rank, position]| u128::from(rank) << 64 | u128::from(position));
    Array::collect(ranked.len(), ranked.iter().map(|pair| pair[1] as f64))
}
