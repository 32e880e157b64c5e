//! Kernels of the operators that do not fuse. Shape rules have already accepted their operands.

pub mod assign;
mod cofactors;
pub mod create;
pub mod form;
pub mod join;
pub mod named;
pub mod order;
pub mod positions;
pub mod product;
pub mod random;
pub mod select;
pub mod summary;
