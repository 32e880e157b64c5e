//! The running of block plans.
//!
//! The [`driver`] turns a step's schedule into pure tasks. An [`Engine`] carries them and their blocks to the
//! nodes, where the [`worker`] runs the same kernels as the rest of the runtime.

pub(crate) mod driver;
pub(crate) mod embedded;
mod engine;
pub mod mesh;
pub(crate) mod spill;
pub(crate) mod stored;
pub mod wire;
mod worker;

use marlin_compiler::facts::Element;
use marlin_compiler::layout::Grid;

use crate::base::Result;
use crate::matrix::{Dense, Matrix};
use crate::tiles::{Blocks, Tile};
pub use crate::tiles::{Handle, Input};
use crate::value::Value;
pub use engine::{Engine, Job, Submitted};
pub use worker::{Report, Task};

impl Blocks {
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
}

fn empty([rows, cols]: [usize; 2], element: Element, sparse: bool) -> Result<Value> {
    let dense = Matrix::from(Dense::zeros(rows, cols, element)?);
    Ok(if sparse { Matrix::from(dense.to_sparse()?) } else { dense }.into())
}
