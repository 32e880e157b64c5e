//! Matrices as `print` shows them.

use marlin_compiler::ops::text::{Decimals, float_text, rounded_text};

use super::Matrix;

const MOST_ROWS: usize = 20;
const MOST_COLS: usize = 10;
/// How many rows and columns of a larger matrix show at each end.
const CORNER: usize = 3;

impl Matrix {
    pub fn to_text(&self, decimals: Option<Decimals>) -> String {
        let nonzeros = if let Matrix::Sparse(sparse) = self { Some(sparse.nnz()) } else { None };
        table(self.size(), nonzeros, decimals, |row, col| self.get(row, col))
    }
}

fn is_small((rows, cols): (usize, usize)) -> bool {
    rows <= MOST_ROWS && cols <= MOST_COLS
}

/// The line that says the shape, unless the table itself has one.
pub fn heading(size @ (rows, cols): (usize, usize), is_sparse: bool) -> String {
    let (kind, end) = (if is_sparse { "sparse matrix" } else { "matrix" }, if rows.min(cols) > 0 { "\n" } else { "" });
    if is_small(size) { format!("{rows}×{cols} {kind}{end}") } else { String::new() }
}

/// The rows and the columns that show, with `None` for a gap.
pub fn shown(size: (usize, usize)) -> [Vec<Option<usize>>; 2] {
    [size.0, size.1].map(|length| {
        if is_small(size) || length <= 2 * CORNER + 1 {
            return (0..length).map(Some).collect();
        }
        (0..CORNER).map(Some).chain([None]).chain((length - CORNER..length).map(Some)).collect()
    })
}

/// `nonzeros` is `None` for a dense matrix.
pub fn table(
    size @ (rows, cols): (usize, usize),
    nonzeros: Option<usize>,
    decimals: Option<Decimals>,
    get: impl Fn(usize, usize) -> f64,
) -> String {
    let cell = |position: Option<(usize, usize)>| match (position.map(|(row, col)| get(row, col)), decimals) {
        (None, _) => "...".into(),
        (Some(value), Some(decimals)) => rounded_text(value, decimals),
        (Some(value), None) => short_text(value),
    };
    let [down, across] = shown(size);
    let cells = |row: &Option<usize>| across.iter().map(|col| cell(row.zip(*col))).collect();
    let table: Vec<Vec<String>> = down.iter().filter(|_| cols > 0).map(cells).collect();
    let width = |col: usize| table.iter().map(|row| row[col].len()).max().unwrap_or(0);
    let line = |row: &Vec<String>| {
        row.iter().enumerate().map(|(col, text)| format!("{text:>0$}", width(col))).collect::<Vec<_>>().join(" ")
    };
    let heading = match nonzeros {
        _ if is_small(size) => None,
        None => Some(format!("{rows}×{cols} matrix")),
        Some(nonzeros) => Some(format!("{rows}×{cols} sparse matrix, {nonzeros} non-zeros")),
    };
    heading.into_iter().chain(table.iter().map(line)).collect::<Vec<_>>().join("\n")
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
