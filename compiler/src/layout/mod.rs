//! Machines, and the ways to cut a matrix into blocks for them.

mod cluster;
mod grid;
pub(crate) mod split;

pub use cluster::{Cluster, DRIVER, Forced, LARGE_BYTES, Strategy, TINY_BYTES, even_cuts};
pub use grid::{Grid, Layout, Tile, Window, ranges};
pub use split::{Choice, Steering, counts_of_blocks};

/// How a matrix in blocks is factored.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Method {
    Panels,
    /// Strips of a tall matrix are reduced to triangles, and stacks of those again.
    Tree,
    /// Block Lanczos, with the products on blocks.
    Iteration,
}

impl Method {
    pub fn description(self) -> &'static str {
        ["by panels", "by a reduction tree", "by iteration on blocks"][self as usize]
    }
}
