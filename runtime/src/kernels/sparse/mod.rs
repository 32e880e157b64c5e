//! Kernels on sparse matrices. Their cost follows the non-zeros.

mod banded;
mod centre;
mod entries;
mod masked;
mod product;
mod reduce;
mod sampled;
mod select;
mod times_dense;
mod times_sparse;
mod transposed_times_dense;

pub use centre::centre;
pub use entries::{Entries, entries, sum, union};
pub use masked::masked_product;
pub use product::{product, product_with_strips};
pub use reduce::{reduce, summaries};
pub use sampled::evaluate;
pub use select::{assign, select};
