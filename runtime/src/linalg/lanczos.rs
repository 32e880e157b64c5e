//! When `svd(A, k)` iterates, and with how many vectors.

use marlin_compiler::facts::Shape;

/// The width of a block, how many vectors a restart keeps, and how many the bases hold.
pub fn sizes(count: usize) -> (usize, usize, usize) {
    let (block, kept) = (count, (2 * count).max(count + 12));
    (block, kept, kept + block * (30 / block).max(4))
}

pub fn pays(matrix: &Shape, count: usize) -> bool {
    let (shorter, (block, _, basis)) = (matrix.rows.min(matrix.cols), sizes(count.max(1)));
    count > 0 && shorter > 2 * (basis + block) && (matrix.sparse || shorter > 8 * basis)
}
