//! Delimited text, as programs and spreadsheets save it.
//!
//! The csv crate takes neither runs of spaces nor longer separators, and cannot parse a number straight
//! from the text, so records are split here.

mod layout;
mod numbers;
mod parse;
pub mod records;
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

/// The text from the first row of data on.
pub fn body_of<'t>(head: &'t str, options: &ReadOptions<'t>) -> Result<&'t str> {
    layout::detect(head, options, SAMPLE).map(|layout| layout.body)
}

/// Reads some of the lines of the file that starts with `head`. `ends` says whether they are its first and its last.
pub fn read_lines(head: &str, lines: &str, ends: [bool; 2], options: &ReadOptions) -> Result<Table> {
    let layout = layout::Layout { body: lines, ends, ..layout::detect(head, options, SAMPLE)? };
    parse::table(lines, &layout, options, true).or_else(|_| parse::table(lines, &layout, options, false))
}
