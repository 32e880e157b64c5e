//! A matrix as colours.

use marlin_compiler::fault;
use plotters::style::RGBColor;
use plotters::style::colors::colormaps::ViridisRGB;

use super::axis::{Axis, Scale, bounds, drawable, on_scale};
use crate::base::Result;
use crate::matrix::Matrix;
use crate::value::Value;

/// Fewer than the picture has pixels, so that no cell is passed over.
const MOST_CELLS: [usize; 2] = [400, 560];
const MISSING: RGBColor = RGBColor(200, 200, 200);

pub struct Heat {
    /// Of the matrix.
    pub size: [usize; 2],
    /// The values that the colours span.
    pub range: Axis,
    grid: [usize; 2],
    /// Row by row. Each has the mean of its finite elements, or of a sparse matrix the largest, which a mean would hide.
    cells: Vec<f64>,
}

impl Heat {
    pub fn of(y: &Value, is_log: bool) -> Result<Heat> {
        let Value::Matrix(matrix) = y else { return Err(fault!("an image needs a matrix")) };
        let size = [matrix.rows(), matrix.cols()];
        if size.contains(&0) {
            return Err(fault!("an image needs at least one element, but the matrix is {}×{}", size[0], size[1]));
        }
        let grid = [0, 1].map(|side| size[side].min(MOST_CELLS[side]));
        let part = |side: usize, position: usize| (position as u128 * grid[side] as u128 / size[side] as u128) as usize;
        let mut cells = vec![0.0f64; grid[0] * grid[1]];
        match matrix {
            Matrix::Sparse(sparse) => {
                for (row, col, value) in sparse.by_rows()?.entries() {
                    let cell = &mut cells[part(0, row) * grid[1] + part(1, col)];
                    *cell = if value.abs() <= cell.abs() { *cell } else { value };
                }
            }
            Matrix::Dense(dense) => {
                let mut counts = vec![0.0; cells.len()];
                let across: Vec<u32> = (0..size[1]).map(|col| part(1, col) as u32).collect();
                for (row, first) in (0..size[0]).map(|row| (row, part(0, row) * grid[1])) {
                    for (col, cell) in across.iter().map(|&part| first + part as usize).enumerate() {
                        let value = dense.get(row, col);
                        if value.is_finite() {
                            (cells[cell], counts[cell]) = (cells[cell] + value, counts[cell] + 1.0);
                        }
                    }
                }
                cells.iter_mut().zip(counts).for_each(|(sum, count)| *sum /= count);
            }
        }
        drawable(&cells)?;
        cells.iter_mut().for_each(|cell| *cell = on_scale(*cell, is_log));
        let range = Axis::around(bounds(cells.iter().copied()), 0.0, if is_log { Scale::Log } else { Scale::Linear });
        Ok(Heat { size, range, grid, cells })
    }

    pub fn colour(&self, value: f64) -> RGBColor {
        let share = (value - self.range.span.start) / (self.range.span.end - self.range.span.start);
        if value.is_finite() { ViridisRGB::get_color(share.clamp(0.0, 1.0)) } else { MISSING }
    }

    /// Red, green and blue, row by row.
    pub fn pixels(&self, [width, height]: [usize; 2]) -> Vec<u8> {
        let pixel = |position: usize| {
            let (row, col) = (position / width * self.grid[0] / height, position % width * self.grid[1] / width);
            let RGBColor(red, green, blue) = self.colour(self.cells[row * self.grid[1] + col]);
            [red, green, blue]
        };
        (0..width * height).flat_map(pixel).collect()
    }
}
