//! Dense matrices: a strided window on a shared buffer, so that transposes and ranges cost nothing.

use std::ops::Range;
use std::sync::Arc;

use marlin_compiler::facts::{Element, Precision, Shape};
use ndarray::{ArrayView2, ArrayViewMut2, Axis, ShapeBuilder};

use super::{Real, with_real};
use crate::base::{Result, parallel};
use crate::memory::{self, Array, Held};
use crate::simd::{prefetch_near, vectorized};

/// Every position `offset + row * strides[0] + col * strides[1]` lies inside the buffer.
#[derive(Clone, Debug)]
pub struct Dense {
    buffer: Arc<Held<u8>>,
    offset: usize,
    size: [usize; 2],
    strides: [usize; 2],
    element: Element,
}

impl Dense {
    fn allocate(rows: usize, cols: usize, element: Element, make: fn(usize) -> Result<Array<u8>>) -> Result<Dense> {
        let width = element.precision().bytes();
        memory::ensure_room(rows as f64 * cols as f64 * width as f64, || format!("a {rows}×{cols} matrix"))?;
        Ok(Dense {
            buffer: Arc::new(make(rows * cols * width)?.into()),
            offset: 0,
            size: [rows, cols],
            strides: [cols, 1],
            element,
        })
    }

    /// A row-major matrix of unspecified numbers, for callers that will write all of it.
    pub fn scratch(rows: usize, cols: usize, element: Element) -> Result<Dense> {
        Self::allocate(rows, cols, element, Array::scratch)
    }

    pub fn zeros(rows: usize, cols: usize, element: Element) -> Result<Dense> {
        Self::allocate(rows, cols, element, Array::zeroed)
    }

    /// Takes over elements that lie row by row.
    pub fn from_array<T: Real>(rows: usize, cols: usize, elements: impl Into<Held<T>>) -> Dense {
        let elements = elements.into();
        assert_eq!(Some(elements.len()), rows.checked_mul(cols));
        Dense {
            buffer: elements.into_bytes().into(),
            offset: 0,
            size: [rows, cols],
            strides: [cols, 1],
            element: T::ELEMENT,
        }
    }

    pub fn column(elements: Array<f64>) -> Dense {
        Self::from_array(elements.len(), 1, elements)
    }

    pub fn from_view<T: Real>(view: ArrayView2<T>) -> Result<Dense> {
        let mut copy = Dense::scratch(view.nrows(), view.ncols(), T::ELEMENT)?;
        copy_in_parallel(view, copy.view_mut::<T>());
        Ok(copy)
    }

    pub fn rows(&self) -> usize {
        self.size[0]
    }

    pub fn cols(&self) -> usize {
        self.size[1]
    }

    pub fn cells(&self) -> usize {
        self.rows() * self.cols()
    }

    pub fn shape(&self) -> Shape {
        Shape { rows: self.rows(), cols: self.cols(), element: self.element, sparse: false, density: 1.0 }
    }

    pub fn strides(&self) -> [usize; 2] {
        self.strides
    }

    pub fn element(&self) -> Element {
        self.element
    }

    pub fn precision(&self) -> Precision {
        self.element.precision()
    }

    /// The same numbers as another element of the same precision. A mask must hold only 0 and 1.
    pub fn relabelled(self, element: Element) -> Dense {
        assert_eq!(element.precision(), self.precision());
        Dense { element, ..self }
    }

    pub fn is_row_major(&self) -> bool {
        (self.cols() <= 1 || self.strides[1] == 1) && (self.rows() <= 1 || self.strides[0] == self.cols())
            || self.cells() == 0
    }

    /// Whether nothing else shares its buffer.
    pub fn is_sole_owner(&self) -> bool {
        Arc::strong_count(&self.buffer) == 1 && !self.is_lent()
    }

    pub fn is_lent(&self) -> bool {
        self.buffer.is_lent()
    }

    /// Whether it covers so little of its buffer that keeping it would mostly keep waste.
    pub fn is_small_window(&self) -> bool {
        self.cells() * self.precision().bytes() < self.buffer.len() / 8
    }

    /// The same elements, as a matrix that takes itself for their sole owner.
    ///
    /// # Safety
    /// As for [`Held::alias`].
    pub unsafe fn alias(&self) -> Dense {
        // SAFETY: promised by the caller.
        Dense { buffer: unsafe { self.buffer.alias() }.into(), ..*self }
    }

    /// The size of its buffer, if nothing else uses that.
    #[inline]
    pub fn own_bytes(&self) -> Option<usize> {
        (self.is_sole_owner() && !self.buffer.is_alias()).then_some(self.buffer.len())
    }

    /// A row-major matrix of unspecified numbers in the same buffer, which must be large enough.
    #[inline]
    pub fn recast(self, rows: usize, cols: usize, element: Element) -> Dense {
        assert!(
            rows * cols * element.precision().bytes() <= self.buffer.len()
                && self.buffer.len().is_multiple_of(element.precision().bytes())
        );
        Dense { offset: 0, size: [rows, cols], strides: [cols, 1], element, ..self }
    }

    fn elements<T: Real>(&self) -> &[T] {
        assert_eq!(T::PRECISION, self.precision());
        &bytemuck::cast_slice(&self.buffer)[self.offset..]
    }

    fn elements_mut<T: Real>(&mut self) -> &mut [T] {
        assert_eq!(T::PRECISION, self.precision());
        let buffer =
            Arc::get_mut(&mut self.buffer).and_then(Held::as_own).expect("only a matrix's sole owner writes to it");
        &mut bytemuck::cast_slice_mut(buffer)[self.offset..]
    }

    fn layout(&self) -> ndarray::StrideShape<ndarray::Ix2> {
        let size = (self.rows(), self.cols());
        if self.cells() == 0 { size.into() } else { size.strides(self.strides.into()) }
    }

    pub fn view<T: Real>(&self) -> ArrayView2<'_, T> {
        // SAFETY: by the struct's invariant all positions are inside the buffer, which `self` keeps borrowed.
        unsafe { ArrayView2::from_shape_ptr(self.layout(), self.elements().as_ptr()) }
    }

    /// Must be the sole owner.
    pub fn view_mut<T: Real>(&mut self) -> ArrayViewMut2<'_, T> {
        let layout = self.layout();
        // SAFETY: as in `view`; no constructor lets two positions coincide, and the borrow is exclusive.
        unsafe { ArrayViewMut2::from_shape_ptr(layout, self.elements_mut().as_mut_ptr()) }
    }

    /// Must be row-major.
    pub fn as_slice<T: Real>(&self) -> &[T] {
        assert!(self.is_row_major());
        &self.elements()[..self.cells()]
    }

    /// Must be row-major, and the sole owner.
    pub fn as_mut_slice<T: Real>(&mut self) -> &mut [T] {
        assert!(self.is_row_major());
        let cells = self.cells();
        &mut self.elements_mut()[..cells]
    }

    /// The address of its first element. Only a sole owner may write through it.
    pub fn address(&self) -> *mut u8 {
        self.buffer.raw().wrapping_add(self.offset * self.precision().bytes())
    }

    #[inline]
    pub fn get(&self, row: usize, col: usize) -> f64 {
        with_real!(self.precision(), T => self.elements::<T>()[row * self.strides[0] + col * self.strides[1]].wide())
    }

    /// Must be the sole owner.
    #[inline]
    pub fn set(&mut self, row: usize, col: usize, value: f64) {
        let position = row * self.strides[0] + col * self.strides[1];
        with_real!(self.precision(), T => self.elements_mut::<T>()[position] = T::of(value));
    }

    pub fn transposed(self) -> Dense {
        Dense { size: [self.size[1], self.size[0]], strides: [self.strides[1], self.strides[0]], ..self }
    }

    pub fn window(self, rows: Range<usize>, cols: Range<usize>) -> Dense {
        assert!(rows.end <= self.rows() && cols.end <= self.cols());
        let is_empty = rows.is_empty() || cols.is_empty();
        let offset =
            if is_empty { 0 } else { self.offset + rows.start * self.strides[0] + cols.start * self.strides[1] };
        Dense { offset, size: [rows.len(), cols.len()], ..self }
    }

    /// The same elements, row by row, in a shape with as many.
    pub fn reshaped(self, rows: usize, cols: usize) -> Result<Dense> {
        assert_eq!(rows.checked_mul(cols), Some(self.cells()));
        Ok(Dense { size: [rows, cols], strides: [cols, 1], ..self.row_major()? })
    }

    /// The same rows, followed by unspecified ones. If it has to move, it takes room for `spare` more, memory permitting.
    pub fn lengthened(mut self, rows: usize, spare: usize) -> Result<Dense> {
        let (cols, width) = (self.cols(), self.precision().bytes());
        let bytes = (self.offset + rows * cols) * width;
        if self.is_row_major()
            && let Some(buffer) = Arc::get_mut(&mut self.buffer).and_then(Held::as_own)
            && bytes <= buffer.capacity()
        {
            buffer.resize(bytes)?;
            return Ok(Dense { size: [rows, cols], strides: [cols, 1], ..self });
        }
        let roomy = Dense::scratch(rows + spare, cols, self.element);
        let mut longer = roomy.or_else(|_| Dense::scratch(rows, cols, self.element))?.window(0..rows, 0..cols);
        longer.copy_into_window((0, 0), &self);
        Ok(longer)
    }

    /// A row-major copy.
    pub fn copied(&self) -> Result<Dense> {
        Ok(with_real!(self.precision(), T => Dense::from_view(self.view::<T>()))?.relabelled(self.element))
    }

    pub fn row_major(self) -> Result<Dense> {
        if self.is_row_major() { Ok(self) } else { self.copied() }
    }

    /// Makes it the sole owner of its elements.
    pub fn make_own(&mut self) -> Result<()> {
        if !self.is_sole_owner() {
            *self = self.copied()?;
        }
        Ok(())
    }

    pub fn converted(self, element: Element) -> Result<Dense> {
        if element.precision() == self.precision() {
            return Ok(self.relabelled(element));
        }
        let mut result = Dense::scratch(self.rows(), self.cols(), element)?;
        with_real!(self.precision(), From => with_real!(element.precision(), To => {
            copy_in_parallel(self.view::<From>(), result.view_mut::<To>());
        }));
        Ok(result)
    }

    /// Copies between matrices of one shape, converting the precision. `self` must be the sole owner.
    pub fn copy_into_window(&mut self, corner: (usize, usize), source: &Dense) {
        let window = ndarray::s![corner.0..corner.0 + source.rows(), corner.1..corner.1 + source.cols()];
        with_real!(source.precision(), From => with_real!(self.precision(), To => {
            copy_in_parallel(source.view::<From>(), self.view_mut::<To>().slice_mut(window));
        }));
    }
}

pub fn copy_in_parallel<From: Real, To: Real>(source: ArrayView2<From>, mut destination: ArrayViewMut2<To>) {
    // Each element of a column has a cache line of its own, which the thread that works on those rows is likely to hold.
    let is_long_column = source.ncols() == 1 && source.strides()[0] >= 64 && parallel::pays(128 * source.len());
    if !is_long_column && !parallel::pays(source.len()) {
        return copy(source, destination);
    }
    let rows = match is_long_column {
        true => source.nrows().div_ceil(parallel::threads()),
        false => parallel::rows_per_task(source.ncols()).next_multiple_of(TILE),
    };
    let bands = source.axis_chunks_iter(Axis(0), rows).zip(destination.axis_chunks_iter_mut(Axis(0), rows));
    parallel::for_each(bands.collect(), |(source, destination)| copy(source, destination));
}

/// The side of the squares in which a transposed matrix is copied, so that each cache line is used in full.
const TILE: usize = 16;
/// The rows that are written side by side.
const BAND: usize = 16;

pub fn copy<From: Real, To: Real>(source: ArrayView2<From>, mut destination: ArrayViewMut2<To>) {
    let convert = |to: &mut To, from: &From| *to = To::of(from.wide());
    if source.is_empty() {
        return;
    }
    if source.strides()[1] == 1 || source.nrows() <= 1 || source.ncols() <= 1 {
        return destination.zip_mut_with(&source, convert);
    }
    if source.strides()[0] == 1 && destination.strides()[1] == 1 {
        return copy_turned(source, destination);
    }
    for (source, mut destination) in
        source.axis_chunks_iter(Axis(0), TILE).zip(destination.axis_chunks_iter_mut(Axis(0), TILE))
    {
        for (from, mut to) in
            source.axis_chunks_iter(Axis(1), TILE).zip(destination.axis_chunks_iter_mut(Axis(1), TILE))
        {
            to.zip_mut_with(&from, convert);
        }
    }
}

/// From plain columns into plain rows. No prefetcher follows a step from column to column, so it fetches ahead itself.
fn copy_turned<From: Real, To: Real>(source: ArrayView2<From>, mut destination: ArrayViewMut2<To>) {
    const SIDE: usize = 4;
    const AHEAD: usize = 16;
    let ((rows, cols), across, down) = (source.dim(), source.strides()[1], destination.strides()[0]);
    let (from, to) = (source.as_ptr(), destination.as_mut_ptr());
    let from = |row: usize, col: usize| from.wrapping_offset(row as isize + col as isize * across);
    let to = |row: usize, col: usize| to.wrapping_offset(row as isize * down + col as isize);
    let (whole_rows, whole_cols) = (rows / SIDE * SIDE, cols / SIDE * SIDE);
    vectorized!(for band in (0..whole_rows).step_by(BAND) {
        for left in (0..whole_cols).step_by(SIDE) {
            for top in (band..whole_rows.min(band + BAND)).step_by(SIDE) {
                if top % (2 * SIDE) == 0 {
                    (0..SIDE).for_each(|col| prefetch_near(from(top, left + AHEAD + col)));
                }
                // SAFETY: the square lies inside both matrices, whose columns and rows are contiguous.
                unsafe {
                    let square: [[From; SIDE]; SIDE] = std::array::from_fn(|col| *from(top, left + col).cast());
                    (0..SIDE)
                        .for_each(|row| *to(top + row, left).cast() = square.map(|column| To::of(column[row].wide())));
                }
            }
        }
    });
    for edge in [ndarray::s![whole_rows.., ..], ndarray::s![..whole_rows, whole_cols..]] {
        destination.slice_mut(edge).zip_mut_with(&source.slice(edge), |to, from| *to = To::of(from.wide()));
    }
}
