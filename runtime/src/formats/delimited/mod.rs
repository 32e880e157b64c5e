//! Delimited text, as programs and spreadsheets save it.

mod header;
mod layout;
mod parse;
mod write;

use super::arguments::ReadOptions;
use super::cells::SAMPLE;
use super::table::Table;
use crate::base::Result;
use layout::Layout;
pub use write::write;

/// What the sample suggests is tried first, on all threads. If the rest of the file disagrees, all of it is
/// looked at, and read in one piece; that also copes with a cut that fell inside a quoted cell.
pub fn read(text: &str, options: &ReadOptions) -> Result<Table> {
    let attempt = |limit, in_parallel| match layout::detect(text, options, limit)? {
        Some(layout) => parse::table(text, &layout, options, in_parallel),
        None => Table::without_rows(options),
    };
    attempt(SAMPLE, true).or_else(|_| attempt(usize::MAX, false))
}

/// The text from the first row of data on, if the file starts with `head` and that shows its layout.
pub fn body_of<'t>(head: &'t str, options: &ReadOptions<'t>) -> Result<Option<&'t str>> {
    Ok(layout::detect(head, options, SAMPLE)?.map(|layout| layout.body))
}

/// Reads some of the lines of the file that starts with `head`.
/// Given the head's body, `ends` says whether they are the file's first and its last.
pub fn read_lines(head: &str, lines: &str, ends: impl Fn(&str) -> [bool; 2], options: &ReadOptions) -> Result<Table> {
    let Some(layout) = layout::detect(head, options, SAMPLE)? else { return read(lines, options) };
    let layout = Layout { body: lines, ends: ends(layout.body), ..layout };
    parse::table(lines, &layout, options, true).or_else(|_| parse::table(lines, &layout, options, false))
}
