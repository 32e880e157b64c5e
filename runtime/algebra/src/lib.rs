//! Every call into faer, OpenBLAS and RustFFT, behind plain functions on ndarray views.
//!
//! faer is generic and slow to compile, so it is instantiated here once, apart from the rest of the runtime.

pub mod dense;
pub mod fourier;
#[cfg(feature = "openblas")]
mod openblas;
mod product;
pub mod sparse;
mod tridiagonal;
mod views;

pub use product::{Backend, Multiply, ProductCall, Region, Store};
