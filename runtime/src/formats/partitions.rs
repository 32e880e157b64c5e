//! Columns that only the names of folders hold, as in `sales/year=2023/part-0.parquet`.

use std::ffi::OsStr;

use marlin_compiler::fault;
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};

use super::cells::truth;
use super::lines::{parse_number, quoted};
use super::table::{Coded, Table};
use crate::base::Result;
use crate::kernels::join::join;
use crate::matrix::{Dense, Matrix};
use crate::memory::Array;
use crate::value::Value;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Partition {
    pub name: String,
    /// `None` in the folder of the rows that lack it.
    value: Option<String>,
}

impl Partition {
    pub fn of(folder: &OsStr) -> Option<Partition> {
        let (name, value) =
            folder.to_str()?.split_once('=').filter(|(name, _)| !name.is_empty() && !name.starts_with('.'))?;
        let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let is_missing = matches!(value, "" | "__HIVE_DEFAULT_PARTITION__");
        Some(Partition { name: decoded(name), value: (!is_missing).then(|| decoded(value)) })
    }

    fn number(&self) -> Result<f64> {
        let Some(value) = &self.value else { return Ok(f64::NAN) };
        parse_number(value).or(truth(value).map(f64::from)).ok_or_else(|| {
            fault!(
                "{} in the column {}, which the folder's name holds, is not a number",
                quoted(value),
                quoted(&self.name)
            )
            .help(format!("code it with `categories = {:?}`, or leave it out with `columns =`", self.name))
        })
    }
}

/// A partition as a column of the result.
#[derive(Clone)]
pub struct Added {
    pub partition: Partition,
    /// How many of the file's own columns stand before it.
    pub after: usize,
    /// Which of the `categories` it is, if it is text.
    pub category: Option<usize>,
}

pub fn add_to(table: Table, added: &[Added]) -> Result<Table> {
    if added.is_empty() {
        return Ok(table);
    }
    let Table { mut names, matrix, mut coded } = table;
    let ((rows, cols), own) = (matrix.size(), matrix.into_dense()?);
    let own_columns = |cols| Value::from(Matrix::from(own.clone().window(0..rows, cols)));
    for coded in &mut coded {
        coded.col += added.iter().filter(|added| added.after <= coded.col).count();
    }
    let (mut pieces, mut taken) = (Vec::new(), 0);
    for (earlier, Added { partition, after, category }) in added.iter().enumerate() {
        let col = after + earlier;
        let cell = match (*category, &partition.value) {
            (Some(category), Some(value)) => {
                coded.push(Coded { col, rows: 0..rows, category, names: vec![value.clone(); rows.min(1)] });
                0.0
            }
            _ => partition.number()?,
        };
        names.iter_mut().for_each(|names| names.insert(col, partition.name.clone()));
        let column = Dense::column(Array::collect(rows, std::iter::repeat_n(cell, rows))?);
        pieces.extend([own_columns(taken..*after), Matrix::from(column).into()]);
        taken = *after;
    }
    pieces.push(own_columns(taken..cols));
    Ok(Table { names, matrix: join(&[pieces.len()], true, &pieces)?, coded })
}
