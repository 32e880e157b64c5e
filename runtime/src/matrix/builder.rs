//! Makes a sparse matrix an entry at a time.

use super::{ColumnRoom, Csr, Pattern, ensure_room_for_entries, is_affordable, is_narrow};
use crate::base::Result;
use crate::memory::Array;

/// Collects entries that come row by row, with ascending columns.
pub struct CsrBuilder {
    rows: usize,
    cols: usize,
    row_ids: Array<usize>,
    starts: Array<usize>,
    columns: ColumnRoom,
    values: Array<f64>,
}

impl CsrBuilder {
    pub fn new(rows: usize, cols: usize, expected: usize) -> Result<Self> {
        ensure_room_for_entries([rows, cols], expected as f64)?;
        let slots = expected.min(rows) + 1;
        let (row_ids, starts) = (Array::with_capacity(slots)?, Array::with_capacity(slots)?);
        Ok(CsrBuilder {
            rows,
            cols,
            row_ids,
            starts,
            columns: ColumnRoom::with_capacity(is_narrow(cols), expected)?,
            values: Array::with_capacity(expected)?,
        })
    }

    /// A zero is skipped.
    #[inline]
    pub fn push(&mut self, row: usize, col: usize, value: f64) -> Result<()> {
        if value == 0.0 {
            return Ok(());
        }
        if self.row_ids.last() != Some(&row) {
            self.row_ids.push(row)?;
            self.starts.push(self.values.len())?;
        }
        self.columns.push(col)?;
        self.values.push(value)
    }

    pub fn finish(self) -> Result<Csr> {
        let CsrBuilder { rows, cols, row_ids, mut starts, columns, values } = self;
        starts.push(values.len())?;
        let mut pattern = Pattern::new(rows, cols, starts, columns);
        if row_ids.len() < rows && is_affordable(rows, values.len()) {
            let mut slot = 0;
            let start_of = |row: usize| {
                slot += usize::from(slot < row_ids.len() && row_ids[slot] < row);
                pattern.starts[slot]
            };
            pattern.starts = Array::collect(rows + 1, (0..=rows).map(start_of))?.into();
        } else if row_ids.len() < rows {
            pattern.row_ids = Some(row_ids.into());
        }
        Ok(Csr::new(pattern, values))
    }
}
