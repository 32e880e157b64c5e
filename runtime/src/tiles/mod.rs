//! What the driver holds of a matrix in blocks: handles, and windows on them.

mod block;
mod exchange;
mod panels;

use marlin_compiler::facts::{Element, Shape};
use marlin_compiler::layout::{Grid, Layout, Window};

use crate::matrix::Matrix;
pub use block::{Ancestry, Block, Handle, Input, Tile, held};
pub use exchange::Exchange;
pub use panels::{Panels, Strip};

/// A matrix whose tiles are windows on blocks, so that ranges, transposes and joins move nothing.
/// A tile of another element or sparseness is converted when it is read.
#[derive(Clone, Debug)]
pub struct Blocks {
    pub(crate) grid: Grid<Tile>,
    pub(crate) layout: Layout,
    /// Its density is exact where every tile is a whole block.
    pub(crate) shape: Shape,
}

impl Blocks {
    /// The tasks that make the blocks must have finished.
    pub(crate) fn new(grid: Grid<Tile>, element: Element, sparse: bool) -> Blocks {
        let [rows, cols] = grid.size();
        let stored = || grid.tiles.iter().map(Tile::stored).sum::<f64>() / rows as f64 / cols as f64;
        let shape = Shape { rows, cols, element, sparse, density: if sparse { stored() } else { 1.0 } };
        Blocks { layout: grid.map(|tile| tile.block.node), grid, shape }
    }

    /// A matrix that is not empty, as one tile that stays on the driver.
    pub(crate) fn on_driver(matrix: &Matrix) -> Blocks {
        let grid = Tile::alone(Block::on_driver(matrix.clone()), matrix.shape().size());
        Blocks::new(grid, matrix.element(), matrix.is_sparse())
    }

    pub fn shape(&self) -> Shape {
        self.shape
    }

    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    pub(crate) fn size(&self) -> (usize, usize) {
        (self.shape.rows, self.shape.cols)
    }

    pub(crate) fn regridded(&self, grid: Grid<Tile>) -> Blocks {
        Blocks::new(grid, self.shape.element, self.shape.sparse)
    }

    pub(crate) fn window(&self, window: &Window) -> Blocks {
        self.regridded(self.grid.window(window))
    }

    pub(crate) fn transposed_if(&self, transpose: bool) -> Blocks {
        self.regridded(self.grid.transposed_if(transpose))
    }
}
