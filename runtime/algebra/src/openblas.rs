//! Products through OpenBLAS.

use std::ffi::c_int;
use std::sync::atomic::{AtomicUsize, Ordering};

use cblas_sys::{CBLAS_LAYOUT as Layout, CBLAS_TRANSPOSE as Transpose, CBLAS_UPLO as Triangle};
use ndarray::{ArrayView2, ArrayViewMut2};
use openblas_src as _;

use crate::product::{ProductCall, Region, Store};

unsafe extern "C" {
    safe fn openblas_set_num_threads(threads: c_int);
}

#[rustfmt::skip]
type Gemm<T> = unsafe extern "C" fn(
    Layout, Transpose, Transpose, c_int, c_int, c_int, T, *const T, c_int, *const T, c_int, T, *mut T, c_int,
);
type Syrk<T> = unsafe extern "C" fn(Layout, Triangle, Transpose, c_int, c_int, T, *const T, c_int, T, *mut T, c_int);

pub struct Routines<T> {
    pub gemm: Gemm<T>,
    pub syrk: Syrk<T>,
}

/// How BLAS names a view's layout: whether it is a transposed row-major matrix, and its leading dimension.
fn layout<T>(view: &ArrayView2<T>) -> Option<(Transpose, c_int)> {
    let leading = |outer: usize| {
        let (inner, shape, strides) = (1 - outer, view.shape(), view.strides());
        let stride = if shape[outer] == 1 { shape[inner] as isize } else { strides[outer] };
        ((shape[inner] == 1 || strides[inner] == 1) && stride >= shape[inner] as isize)
            .then(|| stride.try_into().ok())?
    };
    leading(0).map(|stride| (Transpose::CblasNoTrans, stride)).or_else(|| Some((Transpose::CblasTrans, leading(1)?)))
}

impl<T: From<u8>> Routines<T> {
    /// Gives `None`, having done nothing, for sizes and strides that BLAS cannot express.
    pub fn multiply(
        &self,
        call: ProductCall,
        factor: T,
        a: ArrayView2<T>,
        b: ArrayView2<T>,
        mut c: ArrayViewMut2<T>,
    ) -> Option<()> {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        let size = |size: usize| c_int::try_from(size).ok().filter(|&size| size > 0);
        let (m, k, n) = (size(a.nrows())?, size(a.ncols())?, size(b.ncols())?);
        let ((a_form, a_stride), (b_form, b_stride)) = (layout(&a)?, layout(&b)?);
        let (Transpose::CblasNoTrans, c_stride) = layout(&c.view())? else { return None };
        if THREADS.load(Ordering::Acquire) != call.threads {
            openblas_set_num_threads(size(call.threads)?);
            THREADS.store(call.threads, Ordering::Release);
        }
        let (order, keep) = (Layout::CblasRowMajor, T::from(u8::from(call.store == Store::Add)));
        let (a, b, c) = (a.as_ptr(), b.as_ptr(), c.as_mut_ptr());
        // SAFETY: the caller has checked that the shapes agree, and `layout` that the strides describe the views.
        unsafe {
            match call.region {
                Region::All | Region::Lower => {
                    (self.gemm)(order, a_form, b_form, m, n, k, factor, a, a_stride, b, b_stride, keep, c, c_stride)
                }
                Region::LowerOfSymmetric => {
                    (self.syrk)(order, Triangle::CblasLower, a_form, m, k, factor, a, a_stride, keep, c, c_stride);
                }
            }
        }
        Some(())
    }
}
