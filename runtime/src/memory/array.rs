//! A vector of plain numbers whose allocation can be refused.

use std::fmt::Debug;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::sync::Arc;

use bytemuck::Pod;
use marlin_compiler::{fault, units};

use super::pool::Buffer;
use super::{ALLOCATION_BYTES, Reservation, ensure_room};
use crate::base::{Result, parallel};

/// From this many bytes on, memory comes from the pool.
const LARGE: usize = 128 << 10;
/// Threads clear and copy memory in pieces of a huge page, so that they wait for fresh pages side by side.
const SHARED_BYTES: usize = 2 << 20;
const CACHE_LINE: usize = 64;

#[derive(Debug)]
pub struct Array<T: Pod> {
    /// Points into `owner`, at `capacity` initialized elements.
    start: NonNull<T>,
    len: usize,
    capacity: usize,
    owner: Owner,
}

#[derive(Debug)]
enum Owner {
    #[expect(dead_code, reason = "held to be dropped")]
    Small(Vec<u64>, Reservation),
    #[expect(dead_code, reason = "held to be dropped")]
    Pooled(Buffer, Reservation),
    /// Another array's, which threads fill side by side.
    Alias,
    /// Only a [`Held`] has such an array, and never lets it out.
    Lent(#[expect(dead_code, reason = "held to be dropped")] Loan),
}

/// Bytes that belong to another library or process, and stay as they are while this is held.
pub type Loan = Arc<dyn Lender>;

pub trait Lender: AsRef<[u8]> + Debug + Send + Sync {}

impl<T: AsRef<[u8]> + Debug + Send + Sync> Lender for T {}

// SAFETY: the elements are plain numbers, which an Array owns like a Vec, or holds by a loan that any thread may drop.
unsafe impl<T: Pod> Send for Array<T> {}
// SAFETY: as above; a shared Array only gives shared access.
unsafe impl<T: Pod> Sync for Array<T> {}

impl<T: Pod> Array<T> {
    /// Also says whether the elements are zero.
    fn allocate(len: usize) -> Result<(Self, bool)> {
        const { assert!(align_of::<T>() <= align_of::<u64>()) };
        let bytes = len.saturating_mul(size_of::<T>());
        if bytes < LARGE {
            let padding = if bytes > 8 * CACHE_LINE { CACHE_LINE } else { 0 };
            // The array itself usually has an allocation of its own.
            let taken = bytes + padding + size_of::<Self>() + 2 * ALLOCATION_BYTES;
            let held = Reservation::checked(taken as f64, || "this step".into())?;
            let mut words = vec![0u64; (bytes + padding).div_ceil(8)];
            let skip = if padding > 0 { words.as_ptr().addr().wrapping_neg() % CACHE_LINE / 8 } else { 0 };
            let start = NonNull::from(&mut words[skip..]).cast();
            return Ok((Array { start, len, capacity: len, owner: Owner::Small(words, held) }, true));
        }
        ensure_room(len as f64 * size_of::<T>() as f64, || "this step".into())?;
        let (mut buffer, is_zero) = Buffer::take(bytes)
            .map_err(|error| fault!("the system refused {} of memory: {error}", units::bytes(bytes as f64)))?;
        let start = NonNull::from(buffer.bytes()).cast();
        Ok((Array { start, len, capacity: len, owner: Owner::Pooled(buffer, Reservation::new(bytes)) }, is_zero))
    }

    /// An array of unspecified numbers, for callers that will write all of it.
    pub fn scratch(len: usize) -> Result<Self> {
        Ok(Self::allocate(len)?.0)
    }

    pub fn zeroed(len: usize) -> Result<Self> {
        let (mut array, is_zero) = Self::allocate(len)?;
        if !is_zero {
            parallel::for_each_piece(bytemuck::cast_slice_mut::<T, u8>(&mut array), SHARED_BYTES, |_, piece| {
                piece.fill(0)
            });
        }
        Ok(array)
    }

    pub fn with_capacity(capacity: usize) -> Result<Self> {
        let mut array = Self::scratch(capacity)?;
        array.len = 0;
        Ok(array)
    }

    pub fn copy_of(items: &[T]) -> Result<Self> {
        let mut array = Self::scratch(items.len())?;
        copy(items, &mut array);
        Ok(array)
    }

    /// The item for each position, on all threads.
    pub fn from_fn(len: usize, item: impl Fn(usize) -> T + Sync) -> Result<Self>
    where
        T: Send,
    {
        let mut array = Self::scratch(len)?;
        parallel::for_each_piece(&mut array, parallel::rows_per_task(1) * 2, |start, piece| {
            (start..).zip(piece).for_each(|(position, slot)| *slot = item(position))
        });
        Ok(array)
    }

    /// Takes up to `len` items.
    pub fn collect(len: usize, items: impl IntoIterator<Item = T>) -> Result<Self> {
        let mut array = Self::scratch(len)?;
        array.len = array.iter_mut().zip(items).map(|(slot, item)| *slot = item).count();
        Ok(array)
    }

    #[inline]
    pub fn push(&mut self, item: T) -> Result<()> {
        let position = self.len;
        self.resize(position + 1)?;
        self[position] = item;
        Ok(())
    }

    pub fn extend(&mut self, items: &[T]) -> Result<()> {
        let position = self.len;
        self.resize(position + items.len())?;
        copy(items, &mut self[position..]);
        Ok(())
    }

    /// New elements are unspecified numbers.
    #[inline]
    pub fn resize(&mut self, len: usize) -> Result<()> {
        if len > self.capacity {
            self.grow(len)?;
        }
        self.len = len;
        Ok(())
    }

    #[cold]
    fn grow(&mut self, needed: usize) -> Result<()> {
        let mut larger = Self::scratch(needed.max(2 * self.capacity).max(8))?;
        larger[..self.len].copy_from_slice(self);
        *self = larger;
        Ok(())
    }

    pub fn capacity(&self) -> usize {
        self.capacity
    }

    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    /// The same bytes as other numbers, for which they must be aligned. Only a loan may fail to be.
    pub fn into_cast<U: Pod>(self) -> Array<U> {
        assert!(self.start.cast::<U>().is_aligned());
        let [len, capacity] = [self.len, self.capacity].map(|count| count * size_of::<T>() / size_of::<U>());
        Array { start: self.start.cast(), len, capacity, owner: self.owner }
    }
}

#[inline]
fn copy<T: Pod>(from: &[T], to: &mut [T]) {
    if size_of_val(from) <= SHARED_BYTES {
        return to.copy_from_slice(from);
    }
    let bytes: &[u8] = bytemuck::cast_slice(from);
    parallel::for_each_piece(bytemuck::cast_slice_mut(to), SHARED_BYTES, |start, piece: &mut [u8]| {
        piece.copy_from_slice(&bytes[start..][..piece.len()])
    });
}

impl<T: Pod + PartialEq> Array<T> {
    /// Keeps the first of each run of equal items.
    pub fn dedup(&mut self) {
        let mut kept = 0;
        for position in 0..self.len {
            if kept == 0 || self[position] != self[kept - 1] {
                self[kept] = self[position];
                kept += 1;
            }
        }
        self.len = kept;
    }
}

impl<T: Pod> Default for Array<T> {
    fn default() -> Self {
        Array {
            start: NonNull::<u64>::dangling().cast(),
            len: 0,
            capacity: 0,
            owner: Owner::Small(Vec::new(), Reservation::default()),
        }
    }
}

impl<T: Pod> Deref for Array<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        // SAFETY: `start` is aligned and points at `len` or more initialized elements, which `owner` keeps alive.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }
}

impl<T: Pod> DerefMut for Array<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as in `deref`. `Held` gives no access to a lent array, any other owns its elements, and `self` is
        // borrowed exclusively.
        unsafe { std::slice::from_raw_parts_mut(self.start.as_ptr(), self.len) }
    }
}

/// The elements of a matrix, which may be lent, and so can be written only after asking.
#[derive(Debug, Default)]
pub struct Held<T: Pod>(Array<T>);

impl<T: Pod> Held<T> {
    /// Uses the bytes where they are, unless they are few or not aligned.
    pub fn lent(loan: &Loan) -> Result<Self> {
        let bytes: &[u8] = (**loan).as_ref();
        let len = bytes.len() / size_of::<T>();
        if bytes.len() >= CACHE_LINE && bytes.as_ptr().cast::<T>().is_aligned() {
            return Ok(Held(Array {
                start: NonNull::from(bytes).cast(),
                len,
                capacity: len,
                owner: Owner::Lent(loan.clone()),
            }));
        }
        let mut copy = Array::scratch(len)?;
        bytemuck::cast_slice_mut(&mut copy).copy_from_slice(&bytes[..len * size_of::<T>()]);
        Ok(Held(copy))
    }

    /// # Safety
    /// `self` must be writable, and outlive the result. No element that one holder writes may matter to another.
    pub unsafe fn alias(&self) -> Self {
        Held(Array { start: self.0.start, len: self.0.len, capacity: self.0.len, owner: Owner::Alias })
    }

    #[inline]
    pub fn is_alias(&self) -> bool {
        matches!(self.0.owner, Owner::Alias)
    }

    #[inline]
    pub fn is_lent(&self) -> bool {
        matches!(self.0.owner, Owner::Lent(_))
    }

    /// `None` if it is lent.
    #[inline]
    pub fn as_own(&mut self) -> Option<&mut Array<T>> {
        if self.is_lent() { None } else { Some(&mut self.0) }
    }

    /// Copies it if it is lent.
    pub fn into_own(self) -> Result<Array<T>> {
        if self.is_lent() { Array::copy_of(&self) } else { Ok(self.0) }
    }

    pub fn into_bytes(self) -> Held<u8> {
        Held(self.0.into_cast())
    }

    /// Unlike a slice's pointer, it may be written through while the array is shared, by whoever has made that safe.
    #[inline]
    pub fn raw(&self) -> *mut T {
        self.0.start.as_ptr()
    }
}

impl<T: Pod> From<Array<T>> for Held<T> {
    fn from(array: Array<T>) -> Self {
        Held(array)
    }
}

impl<T: Pod> Deref for Held<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        &self.0
    }
}
