//! Finds the elements at given places of the ascending order, without sorting them all.

use super::order::rank;
use crate::base::{Result, parallel};
use crate::matrix::{Matrix, Real};
use crate::memory::Array;
use crate::simd::folds::mask_of;
use crate::simd::vectorized;

/// From this many numbers on, a sample narrows the search.
const MANY: usize = 1 << 15;
const GROUP: usize = 64;

/// At two places that are equal or next to each other. Nan is the greatest.
pub fn at_places<T: Real>(numbers: &[T], [first, second]: [usize; 2]) -> Result<[f64; 2]> {
    let (below, mut near) = match near_place(numbers, first)? {
        Some((below, near)) if below <= first && second < below + near.len() => (below, near),
        _ => (0, Array::collect(numbers.len(), numbers.iter().map(|number| number.wide()))?),
    };
    let (_, &mut low, above) = near.select_nth_unstable_by_key(first - below, |&number| rank(number, false));
    let next = || above.iter().copied().min_by_key(|&number| rank(number, false)).unwrap_or(low);
    Ok([low, if second > first { next() } else { low }])
}

/// The numbers between two bounds that very likely enclose a place, and how many are below them.
fn near_place<T: Real>(numbers: &[T], place: usize) -> Result<Option<(usize, Array<f64>)>> {
    if numbers.len() < MANY {
        return Ok(None);
    }
    // An odd step does not keep to the same columns of the usual tables.
    let step = (numbers.len() as f64).cbrt() as usize * 2 + 1;
    let mut sample = Array::collect(numbers.len() / step, numbers.iter().step_by(step).map(|number| number.wide()))?;
    let (middle, margin) = (place / step, 2 * sample.len().isqrt());
    let mut bound = |place: Option<usize>, otherwise: f64| match place.filter(|&place| place < sample.len()) {
        Some(place) => Some(*sample.select_nth_unstable_by_key(place, |&number| rank(number, false)).1)
            .filter(|bound| !bound.is_nan())
            .unwrap_or(otherwise),
        None => otherwise,
    };
    let low = T::of(bound(middle.checked_sub(margin), f64::NEG_INFINITY));
    let high = T::of(bound(Some(middle + margin), f64::INFINITY));
    let parts =
        parallel::map(numbers.chunks(numbers.len().div_ceil(parallel::task_count(numbers.len()))).collect(), |part| {
            let (mut below, mut near) = (0, Array::default());
            for group in part.chunks(GROUP) {
                let mut inside = vectorized!({
                    below += group.iter().filter(|&&number| number < low).count();
                    mask_of(group, |number| (number >= low) & (number <= high))
                });
                while inside != 0 {
                    near.push(group[inside.trailing_zeros() as usize].wide())?;
                    inside &= inside - 1;
                }
            }
            Ok((below, near))
        })?;
    let mut near = Array::with_capacity(parts.iter().map(|part| part.1.len()).sum())?;
    parts.iter().try_for_each(|part| near.extend(&part.1))?;
    Ok(Some((parts.iter().map(|part| part.0).sum(), near)))
}

/// How many bits of a [`rank`] one pass of counting finds.
pub const RANK_BITS: u32 = 13;

/// A search for the element at one place, in passes over the blocks of a matrix.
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
            sparse.as_stored().0.values.all().iter().for_each(|number| count(number, 1.0));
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
