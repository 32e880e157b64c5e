//! ndarray's views as faer's.

use faer::{MatMut, MatRef, Par};
use ndarray::{ArrayView2, ArrayViewMut2};

pub fn as_faer<T>(view: ArrayView2<'_, T>) -> MatRef<'_, T> {
    // SAFETY: the pointer, sizes and strides describe a view that is borrowed for the same lifetime.
    unsafe { MatRef::from_raw_parts(view.as_ptr(), view.nrows(), view.ncols(), view.strides()[0], view.strides()[1]) }
}

pub fn as_faer_mut<T>(mut view: ArrayViewMut2<'_, T>) -> MatMut<'_, T> {
    let (rows, cols, strides) = (view.nrows(), view.ncols(), [view.strides()[0], view.strides()[1]]);
    // SAFETY: the pointer, sizes and strides describe an exclusive view, which is consumed.
    unsafe { MatMut::from_raw_parts_mut(view.as_mut_ptr(), rows, cols, strides[0], strides[1]) }
}

/// Outside a pool, rayon would start its global one, whose threads a forked process would wait for.
pub fn parallelism(threads: usize) -> Par {
    if threads > 1 && rayon::current_thread_index().is_some() { Par::rayon(threads) } else { Par::Seq }
}
