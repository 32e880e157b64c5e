//! Kernels on parts of dense matrices, where those lie. They allocate nothing, so they suit small and changing work.

pub mod few;
pub mod line;
pub mod listed;
pub mod repeated;
mod sweep;

use marlin_compiler::facts::Precision;
use ndarray::{ArrayView2, ArrayViewMut2, ShapeBuilder};

use crate::cells;
use crate::matrix::{Dense, Real, with_real};
pub use sweep::Sweep;

/// Where some elements are. Strides count bytes, and may be negative or 0. Whoever makes it keeps the memory alive.
#[derive(Clone, Copy, Debug)]
pub struct Window {
    pub address: *mut u8,
    pub size: [usize; 2],
    pub strides: [isize; 2],
    pub precision: Precision,
}

// SAFETY: a window is only an address; each use of it is unsafe, and says why it is sound.
unsafe impl Send for Window {}
// SAFETY: as above.
unsafe impl Sync for Window {}

impl Default for Window {
    fn default() -> Self {
        Window::by_rows(std::ptr::dangling_mut::<f64>().cast(), [0, 0], Precision::F64)
    }
}

impl Window {
    #[inline]
    pub fn of(dense: &Dense) -> Window {
        let precision = dense.precision();
        let strides = dense.strides().map(|stride| (stride * precision.bytes()) as isize);
        Window { address: dense.address(), size: [dense.rows(), dense.cols()], strides, precision }
    }

    #[inline]
    pub fn by_rows(address: *mut u8, size: [usize; 2], precision: Precision) -> Window {
        let width = precision.bytes() as isize;
        Window { address, size, strides: [size[1] as isize * width, width], precision }
    }

    #[inline]
    pub fn cells(&self) -> usize {
        self.size[0] * self.size[1]
    }

    #[inline]
    pub fn at(&self, row: usize, col: usize) -> *mut u8 {
        self.address.wrapping_offset(row as isize * self.strides[0] + col as isize * self.strides[1])
    }

    /// The positions must lie inside it.
    #[inline]
    pub fn part(&self, corner: [usize; 2], size: [usize; 2], steps: [isize; 2]) -> Window {
        let strides = [self.strides[0] * steps[0], self.strides[1] * steps[1]];
        Window { address: self.at(corner[0], corner[1]), size, strides, ..*self }
    }

    #[inline]
    pub fn transposed(&self) -> Window {
        Window { size: [self.size[1], self.size[0]], strides: [self.strides[1], self.strides[0]], ..*self }
    }

    /// A side of 1 stands for each position along that side.
    #[inline]
    pub fn broadcast(&self, size: [usize; 2]) -> Window {
        let stride = |axis: usize| if self.size[axis] == size[axis] { self.strides[axis] } else { 0 };
        Window { size, strides: [stride(0), stride(1)], ..*self }
    }

    /// Whether the elements of each row lie side by side.
    #[inline]
    pub fn has_plain_rows(&self) -> bool {
        self.strides[1] == self.precision.bytes() as isize || self.size[1] == 1
    }

    #[inline]
    pub fn is_same_as(&self, other: &Window) -> bool {
        let agree = |axis: usize| self.size[axis] == 1 || self.strides[axis] == other.strides[axis];
        self.address == other.address && self.size == other.size && agree(0) && agree(1)
    }

    /// Its first and last addresses. It must not be empty.
    #[inline]
    fn ends(&self) -> [usize; 2] {
        let [down, across] = [0, 1].map(|axis| (self.size[axis] - 1) as isize * self.strides[axis]);
        [down.min(0) + across.min(0), down.max(0) + across.max(0)]
            .map(|end| self.address.addr().wrapping_add_signed(end))
    }

    /// Whether two parts of `whole`, neither of them empty, lie in rectangles that meet.
    #[inline]
    pub fn meets(&self, other: &Window, whole: &Window) -> bool {
        let cross = |a: [usize; 2], b: [usize; 2]| a[0] <= b[1] && b[0] <= a[1];
        let (own, others) = (self.ends(), other.ends());
        if !cross(own, others) || whole.size.contains(&1) {
            return cross(own, others);
        }
        let pitch = whole.strides[0].max(whole.strides[1]) as usize;
        let within_line = |ends: [usize; 2]| ends.map(|end| (end - whole.address.addr()) % pitch);
        cross(within_line(own), within_line(others))
    }

    /// # Safety
    /// It must have this element.
    #[inline]
    pub unsafe fn get(&self, row: usize, col: usize) -> f64 {
        // SAFETY: promised by the caller.
        with_real!(self.precision, T => unsafe { *self.at(row, col).cast::<T>() }.wide())
    }

    /// # Safety
    /// It must have this element, and nothing else may touch that meanwhile.
    #[inline]
    pub unsafe fn set(&self, row: usize, col: usize, value: f64) {
        // SAFETY: promised by the caller.
        with_real!(self.precision, T => unsafe { *self.at(row, col).cast::<T>() = T::of(value) })
    }

    fn layout(&self) -> ndarray::StrideShape<ndarray::Ix2> {
        assert!(self.strides.iter().all(|&stride| stride >= 0));
        let [down, across] = self.strides.map(|stride| stride as usize / self.precision.bytes());
        let size = (self.size[0], self.size[1]);
        if self.cells() == 0 { size.into() } else { size.strides((down, across)) }
    }

    /// # Safety
    /// Nothing may write its elements while the view lives.
    pub unsafe fn view<'a, T: Real>(&self) -> ArrayView2<'a, T> {
        assert_eq!(self.precision, T::PRECISION);
        // SAFETY: promised by the caller.
        unsafe { ArrayView2::from_shape_ptr(self.layout(), self.address.cast()) }
    }

    /// # Safety
    /// No two of its positions may coincide, and nothing else may touch them while the view lives.
    pub unsafe fn view_mut<'a, T: Real>(&self) -> ArrayViewMut2<'a, T> {
        assert_eq!(self.precision, T::PRECISION);
        // SAFETY: promised by the caller.
        unsafe { ArrayViewMut2::from_shape_ptr(self.layout(), self.address.cast()) }
    }

    /// # Safety
    /// The two must be apart and of one size, and nothing else may touch `self` meanwhile.
    pub unsafe fn copy_from(&self, source: &Window) {
        let is_turned = self.size[0] > self.size[1] && (self.size[1] < 4 || !self.has_plain_rows());
        let [to, from] = if is_turned { [self.transposed(), source.transposed()] } else { [*self, *source] };
        for row in 0..to.size[0] {
            // SAFETY: promised by the caller.
            unsafe {
                if to.precision == from.precision {
                    copy_line(from.at(row, 0), from.strides[1], to.at(row, 0), to.strides[1], to.size[1], to.precision);
                } else {
                    (0..to.size[1]).for_each(|col| to.set(row, col, from.get(row, col)));
                }
            }
        }
    }
}

/// # Safety
/// Both lines must have `len` elements, at these distances in bytes, and be apart.
#[inline]
unsafe fn copy_line(from: *const u8, from_step: isize, to: *mut u8, to_step: isize, len: usize, precision: Precision) {
    // SAFETY: promised by the caller.
    with_real!(precision, T => unsafe {
        let (from, to, width) = (from.cast::<T>(), to.cast::<T>(), size_of::<T>() as isize);
        if len >= 8 && to_step == width && from_step == width {
            to.copy_from_nonoverlapping(from, len);
        } else if len >= 8 && to_step == width && from_step == -width {
            cells::reverse(std::slice::from_raw_parts(from.sub(len - 1), len), std::slice::from_raw_parts_mut(to, len));
        } else {
            for at in 0..len as isize {
                *to.byte_offset(at * to_step) = *from.byte_offset(at * from_step);
            }
        }
    })
}
