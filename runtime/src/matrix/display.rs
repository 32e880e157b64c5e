//! Matrices as `print` shows them.

use marlin_compiler::ops::text::{Decimals, float_text, rounded_text};

use super::Matrix;

const MOST_ROWS: usize = 20;
const MOST_COLS: usize = 10;
/// How many rows and columns of a larger matrix show at each end.
const CORNER: usize = 3;

impl Matrix {
    pub fn to_text(&self, decimals: Option<Decimals>) -> String {
        let (rows, cols) = self.size();
        let is_small = rows <= MOST_ROWS && cols <= MOST_COLS;
        let shown = |size: usize| -> Vec<Option<usize>> {
            if is_small || size <= 2 * CORNER + 1 {
                return (0..size).map(Some).collect();
            }
            (0..CORNER).map(Some).chain([None]).chain((size - CORNER..size).map(Some)).collect()
        };
        let cell = |position: Option<(usize, usize)>| match (position.map(|(row, col)| self.get(row, col)), decimals) {
            (None, _) => "...".into(),
            (Some(value), Some(decimals)) => rounded_text(value, decimals),
            (Some(value), None) => short_text(value),
        };
        let shown_rows = if cols == 0 { Vec::new() } else { shown(rows) };
        let table: Vec<Vec<String>> =
            shown_rows.iter().map(|row| shown(cols).iter().map(|col| cell(row.zip(*col))).collect()).collect();
        let width = |col: usize| table.iter().map(|row| row[col].len()).max().unwrap_or(0);
        let line = |row: &Vec<String>| {
            row.iter().enumerate().map(|(col, text)| format!("{text:>0$}", width(col))).collect::<Vec<_>>().join(" ")
        };
        let heading = match self {
            _ if is_small => None,
            Matrix::Dense(_) => Some(format!("{rows}×{cols} matrix")),
            Matrix::Sparse(sparse) => Some(format!("{rows}×{cols} sparse matrix, {} non-zeros", sparse.nnz())),
        };
        heading.into_iter().chain(table.iter().map(line)).collect::<Vec<_>>().join("\n")
    }
}

/// A whole number in full, and any other to 6 significant digits.
fn short_text(value: f64) -> String {
    if value.fract() == 0.0 && value.abs() < 1e19 {
        return format!("{:.0}", value + 0.0);
    }
    let rounded = format!("{value:.5e}").parse().unwrap_or(value);
    // Padded with zeros, it would pass for an exact whole number.
    if f64::abs(rounded) >= 1e6 { format!("{rounded:e}") } else { float_text(rounded).trim_end_matches(".0").into() }
}
