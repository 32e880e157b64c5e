//! What the kernel of a primitive that works on strips is given.

use std::ops::Range;

use marlin_algebra::Backend;
use marlin_compiler::facts::Precision;
use ndarray::{ArrayView2, ArrayViewMut2, ShapeBuilder};
use smallvec::SmallVec;

use crate::matrix::Real;

/// Rows of a dense matrix, each of contiguous elements.
#[derive(Clone, Copy)]
pub struct Rows {
    pub address: *mut u8,
    pub size: [usize; 2],
    pub stride: usize,
    pub precision: Precision,
}

impl Rows {
    fn layout<T: Real>(&self) -> ndarray::StrideShape<ndarray::Ix2> {
        assert_eq!(self.precision, T::PRECISION);
        if self.size.contains(&0) { self.size.strides([0, 0]) } else { self.size.strides([self.stride, 1]) }
    }
}

/// Some of a stage's rows, all in one batch.
pub struct Strip<'a> {
    pub backend: Backend,
    pub settings: &'a [usize],
    /// Counted from the start of the batch.
    pub rows: Range<usize>,
    /// The strip's rows of the streamed operands, and the batch's of the others.
    operands: SmallVec<[Rows; 3]>,
    result: Rows,
}

impl<'a> Strip<'a> {
    /// # Safety
    /// While it lives, all these rows must exist, nothing may write the operands', and nothing else may touch the result's.
    pub unsafe fn new(
        backend: Backend,
        settings: &'a [usize],
        rows: Range<usize>,
        operands: SmallVec<[Rows; 3]>,
        result: Rows,
    ) -> Self {
        Strip { backend, settings, rows, operands, result }
    }

    /// That of the first operand.
    pub fn precision(&self) -> Precision {
        self.operands[0].precision
    }

    pub fn operand<T: Real>(&self, position: usize) -> ArrayView2<'a, T> {
        let own = &self.operands[position];
        // SAFETY: promised to `new`.
        unsafe { ArrayView2::from_shape_ptr(own.layout::<T>(), own.address.cast()) }
    }

    /// An operand whose batch is one row.
    pub fn row<T: Real>(&self, position: usize) -> &'a [T] {
        self.operand(position).to_slice().expect("a single row is contiguous")
    }

    pub fn result<T: Real>(self) -> ArrayViewMut2<'a, T> {
        // SAFETY: promised to `new`, and this is the only view that it hands out.
        unsafe { ArrayViewMut2::from_shape_ptr(self.result.layout::<T>(), self.result.address.cast()) }
    }

    pub fn result_elements<T: Real>(self) -> &'a mut [T] {
        self.result().into_slice().expect("a stage's results lie row by row")
    }
}
