//! The factors of a matrix in blocks.

use std::ops::Range;
use std::sync::Arc;

use marlin_compiler::layout::Grid;

use super::{Block, Tile};
use crate::linalg::panels::Part;

/// An operand of a task, which need not have been made yet.
#[derive(Clone, Debug)]
pub struct Strip {
    pub rows: Range<usize>,
    pub node: usize,
    pub tiles: Grid<Tile>,
}

impl Strip {
    pub fn replaced_by(&self, block: Arc<Block>) -> Strip {
        let size = self.tiles.size();
        Strip { tiles: Tile::alone(block, size), ..self.clone() }
    }
}

/// Of the transpose of a square matrix.
#[derive(Debug)]
pub struct Panels {
    pub strips: Vec<Strip>,
    /// See [`Part::record_size`]. Empty for a triangle, which is its own factor.
    pub records: Vec<Grid<Tile>>,
    pub parts: Vec<Part>,
}
