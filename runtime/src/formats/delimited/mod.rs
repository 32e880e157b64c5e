//! Delimited text, as programs and spreadsheets save it.
//!
//! The csv crate takes neither runs of spaces nor longer separators, and cannot parse a number straight
//! from the text, so records are split here.

mod layout;
mod numbers;
mod parse;
mod records;
mod write;

use super::arguments::ReadOptions;
use super::table::Table;
use crate::Result;
pub use write::write;

/// How many records are looked at to find out a file's layout.
const SAMPLE: usize = 200;

/// What the sample suggests is tried first, on all threads. If the rest of the file disagrees, all of it is
/// looked at, and read in one piece; that also copes with a cut that fell inside a quoted cell.
pub fn read(text: &str, options: &ReadOptions) -> Result<Table> {
    let quick = layout::detect(text, options, SAMPLE).and_then(|layout| parse::table(text, &layout, options, true));
    quick.or_else(|_| parse::table(text, &layout::detect(text, options, usize::MAX)?, options, false))
}
