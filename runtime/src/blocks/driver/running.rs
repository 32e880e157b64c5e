//! `cumsum`, `cumprod` and `cummax` of a matrix in blocks. Each tile goes on from what the tiles above it come to.

use marlin_compiler::facts::Shape;
use marlin_compiler::layout::{Grid, Window};
use marlin_compiler::ops::Cell;

use super::dispatch::Dispatch;
use super::errands::Errand;
use crate::base::Result;
use crate::blocks::worker::Routine;
use crate::kernels::running::running;
use crate::matrix::Matrix;
use crate::tiles::Blocks;
use crate::value::Value;

impl Dispatch<'_> {
    pub fn running(&mut self, cell: Cell, matrix: &Blocks) -> Result<Value> {
        // The result of a sparse matrix is dense, and may need many more strips.
        let shape = matrix.shape;
        let layout = match shape.sparse {
            true => self.cluster.natural(&Shape { sparse: false, density: 1.0, ..shape }),
            false => matrix.layout.clone(),
        };
        let across = layout.bands(1);
        let tiles: Vec<(Window, &usize)> = layout.iter().collect();
        let errand = |((tile, node), carried): (&(Window, &usize), Option<Matrix>)| -> Result<Errand> {
            Ok((**node, vec![matrix.window(tile).into(), carried.map_or(Value::Nothing, Value::from)]))
        };
        let is_finite = |sum: &Matrix| (0..sum.cols()).all(|col| sum.get(0, col).is_finite());
        let mut carried: Vec<Option<Matrix>> = vec![None; across];
        // Products of tiles could overflow where the running product does not.
        if self.cluster.nodes > 1 && cell != Cell::Multiply {
            let above = tiles[..tiles.len() - across].iter().map(|tile| (tile, None));
            let [totals] = self.errands(Routine::Total(cell), above.map(errand))?;
            for (number, total) in totals.iter().enumerate() {
                let [_, sum] = running(cell, self.gather_uncounted(total)?, carried[number].as_ref())?;
                carried.push(Some(sum));
            }
            // So could their sums.
            if cell == Cell::Add && !carried.iter().flatten().all(is_finite) {
                carried.truncate(across);
            }
        }
        let mut made = Vec::new();
        while made.len() < tiles.len() {
            let known = std::mem::take(&mut carried);
            let [results, ends] =
                self.errands(Routine::Running(cell), tiles[made.len()..].iter().zip(known).map(errand))?;
            // A running sum that has overflowed inside a tile stays so, although the tile's total may be finite.
            for (results, ends) in results.chunks(across).zip(ends.chunks(across)) {
                made.extend(results.iter().filter_map(Value::blocks).map(|result| result.grid.tiles[0].clone()));
                carried = ends.iter().map(|end| self.gather_uncounted(end).map(Some)).collect::<Result<_>>()?;
                if cell == Cell::Add && !carried.iter().flatten().all(is_finite) {
                    break;
                }
            }
        }
        self.settled(
            Blocks::new(Grid { cuts: layout.cuts.clone(), tiles: made }, shape.element.numeric(), false).into(),
        )
    }
}
