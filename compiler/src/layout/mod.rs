//! Machines, and the ways to cut a matrix into blocks for them.

mod cluster;
mod grid;
pub(crate) mod split;
mod strips;

pub use cluster::{Cluster, DRIVER, Forced, LARGE_BYTES, Strategy, TINY_BYTES, even_cuts};
pub use grid::{Grid, Layout, Tile, Window, ranges};
pub use split::{Choice, Steering, counts_of_blocks};
pub use strips::{matching_rows, rescaled, whole_rows};

/// How work that takes several rounds of tasks is done.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Method {
    Panels,
    /// Strips of a tall matrix are reduced to triangles, and stacks of those again.
    Tree,
    /// Block Lanczos, with the products on blocks.
    Iteration,
    /// Each strip sends each of its rows to the node that needs it.
    Exchange,
    /// The blocks stay where they are.
    Passes,
    /// Each node works on its own part of a graph's edges.
    Parts,
}

impl Method {
    pub fn description(self) -> &'static str {
        [
            "by panels",
            "by a reduction tree",
            "by iteration on blocks",
            "by an exchange between the nodes",
            "in passes over the blocks",
            "on the graph's parts",
        ][self as usize]
    }
}
