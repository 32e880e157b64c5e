//! Putting numbers in order.

use ndarray::ArrayView2;

use super::sorting::{self, Key, Sorter};
use crate::base::Result;
use crate::matrix::{Dense, Matrix, Real};
use crate::memory::Array;
use crate::simd::vectorized;

/// A key that orders Floats as integers, with both zeros equal and nan last in either direction.
pub fn rank(number: f64, descending: bool) -> u64 {
    let bits = (if descending { -number } else { number } + 0.0).to_bits();
    match bits >> 63 {
        _ if number.is_nan() => u64::MAX,
        0 => bits | 1 << 63,
        _ => !bits,
    }
}

/// A float whose order is that of a whole number of its own width.
pub trait Ordered: Real {
    type Key: Key;
    /// -0 comes before 0, and nan last in either direction.
    fn key(self, descending: bool) -> Self::Key;
    fn of_key(key: Self::Key, descending: bool) -> Self;
}

macro_rules! implement_ordered {
    ($float:ty, $key:ty) => {
        impl Ordered for $float {
            type Key = $key;

            #[inline(always)]
            fn key(self, descending: bool) -> $key {
                let bits = (if self.is_nan() {
                    Self::NAN
                } else if descending {
                    -self
                } else {
                    self
                })
                .to_bits() as $key;
                if bits < 0 { bits ^ <$key>::MAX } else { bits }
            }

            #[inline(always)]
            fn of_key(key: $key, descending: bool) -> Self {
                let number = Self::from_bits((if key < 0 { key ^ <$key>::MAX } else { key }) as _);
                if descending && !number.is_nan() { -number } else { number }
            }
        }
    };
}

implement_ordered!(f32, i32);
implement_ordered!(f64, i64);

fn write_keys<T: Ordered>(numbers: &[T], descending: bool, keys: &mut [T::Key]) {
    vectorized!(keys.iter_mut().zip(numbers).for_each(|(key, number)| *key = number.key(descending)));
}

/// Leaves the bits of each key's number in its place.
fn undo_keys<T: Ordered>(keys: &mut [T::Key], descending: bool) {
    vectorized!(keys.iter_mut().for_each(|key| *key = bytemuck::cast(T::of_key(*key, descending))));
}

pub fn sorted<T: Ordered>(numbers: &[T], descending: bool) -> Result<Array<T>> {
    let make = |start: usize, keys: &mut [T::Key]| write_keys(&numbers[start..], descending, keys);
    Ok(sorting::sorted(numbers.len(), 0, &make, &|keys| undo_keys::<T>(keys, descending))?.into_cast())
}

/// Each row's elements must be contiguous.
pub fn sort_rows<T: Ordered>(rows: ArrayView2<T>, descending: bool, result: &mut [T]) -> Result<()> {
    let (keys, mut sorter) = (bytemuck::cast_slice_mut::<T, T::Key>(result), Sorter::default());
    for (row, keys) in rows.outer_iter().zip(keys.chunks_mut(rows.ncols().max(1))) {
        write_keys(row.to_slice().unwrap_or_default(), descending, keys);
        sorter.sort(keys)?;
    }
    undo_keys::<T>(keys, descending);
    Ok(())
}

/// Keys that hold a number's leading bits and then its position, so that equal numbers keep their order.
struct Placed<'a, T> {
    numbers: &'a [T],
    descending: bool,
    position_bits: u32,
}

impl<'a, T: Real> Placed<'a, T> {
    fn new(numbers: &'a [T], descending: bool) -> Self {
        Placed { numbers, descending, position_bits: usize::BITS - numbers.len().leading_zeros() }
    }

    fn write_keys(&self, start: usize, keys: &mut [i64]) {
        let (leading, sign) = (-1 << self.position_bits, if self.descending { -1.0 } else { 1.0 });
        vectorized!(for (at, (key, number)) in keys.iter_mut().zip(&self.numbers[start..]).enumerate() {
            *key = (sign * number.wide() + 0.0).key(false) & leading | (start + at) as i64;
        });
    }

    /// Whether some numbers differ only in the bits that the positions take.
    fn drops_bits(&self) -> bool {
        let all = vectorized!(self.numbers.iter().fold(0, |all, number| all | number.wide().to_bits()));
        all.trailing_zeros() < self.position_bits
    }

    /// Leaves the bits of each sorted key's position in its place, as a Float.
    fn undo_keys(&self, keys: &mut [i64], drops_bits: bool) {
        let (bits, position) = (self.position_bits, |key: i64| key & !(-1 << self.position_bits));
        if drops_bits {
            for alike in keys.chunk_by_mut(|a, b| a >> bits == b >> bits).filter(|alike| alike.len() > 1) {
                alike.sort_unstable_by_key(|&key| {
                    (rank(self.numbers[position(key) as usize].wide(), self.descending), key)
                });
            }
        }
        vectorized!(keys.iter_mut().for_each(|key| *key = (position(*key) as f64).to_bits() as i64));
    }
}

/// The positions, in the order of their numbers. Equal numbers keep their own order.
pub fn sorted_positions<T: Real>(numbers: &[T], descending: bool) -> Result<Array<f64>> {
    let placed = Placed::new(numbers, descending);
    let (make, drops_bits) = (|start, keys: &mut [i64]| placed.write_keys(start, keys), placed.drops_bits());
    let joined_bits = if drops_bits { placed.position_bits } else { 0 };
    Ok(sorting::sorted(numbers.len(), joined_bits, &make, &|keys| placed.undo_keys(keys, drops_bits))?.into_cast())
}

/// The same for each row, whose elements must be contiguous.
pub fn sort_positions_in_rows<T: Real>(rows: ArrayView2<T>, descending: bool, result: &mut [f64]) -> Result<()> {
    let mut sorter = Sorter::default();
    for (row, keys) in rows.outer_iter().zip(bytemuck::cast_slice_mut(result).chunks_mut(rows.ncols().max(1))) {
        let placed = Placed::new(row.to_slice().unwrap_or_default(), descending);
        placed.write_keys(0, keys);
        sorter.sort(keys)?;
        placed.undo_keys(keys, true);
    }
    Ok(())
}

/// In f64.
pub fn unique(matrix: &Matrix) -> Result<Dense> {
    let mut numbers = match matrix {
        Matrix::Sparse(sparse) => {
            let mut stored = Array::with_capacity(sparse.nnz() + 1)?;
            sparse.as_stored().0.values.all().iter().try_for_each(|value| stored.push(value))?;
            stored.extend(if (sparse.nnz() as f64) < matrix.shape().cells() { &[0.0] } else { &[] })?;
            sorted(&stored, false)?
        }
        Matrix::Dense(_) => sorted::<f64>(matrix.to_f64()?.as_slice(), false)?,
    };
    numbers.truncate(numbers.partition_point(|number| !number.is_nan()) + 1);
    // -0 stands for the zeros only if they are all that.
    let zeros = numbers.partition_point(|&number| number < 0.0)..numbers.partition_point(|&number| number <= 0.0);
    if !zeros.is_empty() {
        numbers[zeros.start] = numbers[zeros.end - 1];
    }
    numbers.dedup();
    Ok(Dense::column(if 2 * numbers.len() < numbers.capacity() { Array::copy_of(&numbers)? } else { numbers }))
}

/// For each number, how many of the ascending ones are smaller. Nan is the greatest.
pub fn count_smaller<T: Real>(ascending: &[f64], numbers: &[T], counts: &mut [f64]) {
    // Searches that go side by side wait for memory together.
    const SIDE_BY_SIDE: usize = 32;
    let ascending = &ascending[..ascending.partition_point(|number| !number.is_nan())];
    if ascending.is_empty() {
        return counts.fill(0.0);
    }
    for (numbers, counts) in numbers.chunks(SIDE_BY_SIDE).zip(counts.chunks_mut(SIDE_BY_SIDE)) {
        let (mut starts, mut length) = ([0; SIDE_BY_SIDE], ascending.len());
        let is_smaller =
            |at: usize, number: &T| ascending[at].partial_cmp(&number.wide()).is_none_or(|order| order.is_lt());
        while length > 1 {
            let half = length / 2;
            for (start, number) in starts.iter_mut().zip(numbers) {
                *start = std::hint::select_unpredictable(is_smaller(*start + half, number), *start + half, *start);
            }
            length -= half;
        }
        for ((count, start), number) in counts.iter_mut().zip(starts).zip(numbers) {
            *count = (start + usize::from(is_smaller(start, number))) as f64;
        }
    }
}
