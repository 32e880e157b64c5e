//! Matrices in blocks, and the running of block plans.
//!
//! The [`driver`] turns a step's schedule into pure tasks. An [`Engine`] carries them and their blocks to the
//! nodes, where the [`worker`] runs the same kernels as the rest of the runtime.

mod block;
pub(crate) mod driver;
mod embedded;
mod engine;
pub(crate) mod spill;
pub mod wire;
mod worker;

use marlin_compiler::blocks::{Grid, Layout, Window};
use marlin_compiler::facts::{Element, Shape};

use crate::Result;
use crate::matrix::{Dense, Matrix};
use crate::value::Value;
use block::{Block, Tile};
pub use engine::{Engine, Handle, Input, Job, Submitted};
pub use worker::{Report, Task};

/// A matrix whose tiles are windows on blocks, so that ranges, transposes and joins move nothing.
/// A tile of another element or sparseness is converted when it is read.
#[derive(Clone, Debug)]
pub struct Blocks {
    grid: Grid<Tile>,
    layout: Layout,
    /// Its density is exact where every tile is a whole block.
    shape: Shape,
}

impl Blocks {
    /// The tasks that make the blocks must have finished.
    fn new(grid: Grid<Tile>, element: Element, sparse: bool) -> Blocks {
        let [rows, cols] = grid.size();
        let stored = || grid.tiles.iter().map(Tile::stored).sum::<f64>() / rows as f64 / cols as f64;
        let shape = Shape { rows, cols, element, sparse, density: if sparse { stored() } else { 1.0 } };
        Blocks { layout: grid.map(|tile| tile.block.node), grid, shape }
    }

    /// A matrix that is not empty, as one tile that stays on the driver.
    fn on_driver(matrix: &Matrix) -> Blocks {
        let grid = Tile::alone(Block::on_driver(matrix.clone()), matrix.shape().size());
        Blocks::new(grid, matrix.element(), matrix.is_sparse())
    }

    /// From finished tiles, row by row, whose own sizes decide the bands. Bands without rows are dropped.
    fn of_tiles(mut tiles: Vec<Tile>, across: usize) -> Result<Value> {
        let shapes = || tiles.iter().map(|tile| tile.block.shape());
        let element = shapes().map(|shape| shape.element).max().unwrap_or(Element::F64);
        let sparse = shapes().all(|shape| shape.sparse);
        let bounds = |lengths: Vec<usize>| {
            (0..=lengths.len())
                .scan(0, |sum, band| Some(std::mem::replace(sum, *sum + lengths.get(band).unwrap_or(&0))))
                .collect::<Vec<_>>()
        };
        let cols = bounds(tiles[..across].iter().map(|tile| tile.size()[1]).collect());
        tiles.retain(|tile| tile.size()[0] > 0);
        let rows = bounds(tiles.iter().step_by(across).map(|tile| tile.size()[0]).collect());
        let size = [rows[rows.len() - 1], cols[across]];
        if size.contains(&0) {
            return empty(size, element, sparse);
        }
        Ok(Blocks::new(Grid { cuts: [rows, cols], tiles }, element, sparse).into())
    }

    pub fn shape(&self) -> Shape {
        self.shape
    }

    pub(crate) fn layout(&self) -> &Layout {
        &self.layout
    }

    fn size(&self) -> (usize, usize) {
        (self.shape.rows, self.shape.cols)
    }

    fn regridded(&self, grid: Grid<Tile>) -> Blocks {
        Blocks::new(grid, self.shape.element, self.shape.sparse)
    }

    fn window(&self, window: &Window) -> Blocks {
        self.regridded(self.grid.window(window))
    }

    fn transposed_if(&self, transpose: bool) -> Blocks {
        self.regridded(self.grid.transposed_if(transpose))
    }
}

fn empty([rows, cols]: [usize; 2], element: Element, sparse: bool) -> Result<Value> {
    let dense = Matrix::from(Dense::zeros(rows, cols, element)?);
    Ok(if sparse { Matrix::from(dense.to_sparse()?) } else { dense }.into())
}

impl From<Blocks> for Value {
    fn from(blocks: Blocks) -> Self {
        Value::Blocks(blocks.into())
    }
}
