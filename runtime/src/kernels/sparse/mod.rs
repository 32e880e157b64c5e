//! Kernels on sparse matrices. Their cost follows the non-zeros.

mod banded;
mod entries;
mod product;
mod reduce;
mod sampled;
mod select;
mod times_dense;
mod times_sparse;

pub use entries::{Entries, entries, sum, union};
pub use product::product;
pub use reduce::{reduce, summaries};
pub use sampled::evaluate;
pub use select::{assign, select};
