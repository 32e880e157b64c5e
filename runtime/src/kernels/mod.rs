//! Kernels of the operators that do not fuse. Shape rules have already accepted their operands.

pub mod assign;
pub mod create;
pub mod form;
pub mod heads;
pub mod images;
pub mod join;
pub mod kronecker;
pub mod listed_rows;
pub mod order;
pub mod positions;
pub mod product;
pub mod random;
pub mod ranks;
pub mod row_picks;
pub mod running;
pub mod select;
pub mod sorting;
pub mod sparse;
pub mod structure;
pub mod summary;
