//! Dense products.

use serde::{Deserialize, Serialize};

use faer::Accum;
use faer::linalg::matmul::matmul;
use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::traits::ComplexField;
use ndarray::{ArrayView2, ArrayViewMut2};

use crate::views::{as_faer, as_faer_mut, parallelism};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Backend {
    /// Marlin's own kernel where that is faster, and faer elsewhere.
    #[cfg_attr(not(feature = "openblas"), default)]
    Marlin,
    Faer,
    #[cfg(feature = "openblas")]
    #[default]
    OpenBlas,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Store {
    Replace,
    Add,
}

/// The part of the destination that must be computed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Region {
    All,
    /// What lands above the diagonal is unspecified.
    Lower,
    /// The same, where the right operand is the transpose of the left.
    LowerOfSymmetric,
}

#[derive(Clone, Copy, Debug)]
pub struct ProductCall {
    pub backend: Backend,
    pub threads: usize,
    pub store: Store,
    pub region: Region,
    /// Must be finite and not zero: BLAS takes a zero as leave to ignore nans.
    pub factor: f64,
}

pub trait Multiply: Sized {
    /// Stores or adds `factor * a * b`.
    fn multiply(call: ProductCall, a: ArrayView2<Self>, b: ArrayView2<Self>, destination: ArrayViewMut2<Self>);
}

macro_rules! implement_multiply {
    ($float:ty, $gemm:ident, $syrk:ident) => {
        impl Multiply for $float {
            fn multiply(
                call: ProductCall,
                a: ArrayView2<Self>,
                b: ArrayView2<Self>,
                mut destination: ArrayViewMut2<Self>,
            ) {
                assert_eq!((a.nrows(), a.ncols(), b.ncols()), (destination.nrows(), b.nrows(), destination.ncols()));
                #[cfg(feature = "openblas")]
                if call.backend == Backend::OpenBlas {
                    let routines = crate::openblas::Routines { gemm: cblas_sys::$gemm, syrk: cblas_sys::$syrk };
                    if routines.multiply(call, call.factor as $float, a, b, destination.view_mut()).is_some() {
                        return;
                    }
                }
                with_faer(call, call.factor as $float, a, b, destination.view_mut());
            }
        }
    };
}

implement_multiply!(f32, cblas_sgemm, cblas_ssyrk);
implement_multiply!(f64, cblas_dgemm, cblas_dsyrk);

fn with_faer<T: ComplexField>(
    call: ProductCall,
    factor: T,
    a: ArrayView2<T>,
    b: ArrayView2<T>,
    destination: ArrayViewMut2<T>,
) {
    let (a, b, destination, par) = (as_faer(a), as_faer(b), as_faer_mut(destination), parallelism(call.threads));
    let accum = if call.store == Store::Add { Accum::Add } else { Accum::Replace };
    match call.region {
        Region::All => matmul(destination, accum, a, b, factor, par),
        Region::Lower | Region::LowerOfSymmetric => {
            let (lower, whole) = (BlockStructure::TriangularLower, BlockStructure::Rectangular);
            triangular::matmul(destination, lower, accum, a, whole, b, whole, factor, par);
        }
    }
}
