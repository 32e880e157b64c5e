//! Splits text into records and cells.

use std::borrow::Cow;

use marlin_compiler::fault;

use crate::base::Result;
use crate::formats::lines::after_line;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Separator<'a> {
    Text(&'a str),
    /// Any run of spaces and tabs.
    Spaces,
}

#[derive(Clone, Copy)]
pub struct Dialect<'a> {
    pub separator: Separator<'a>,
    pub line_end: u8,
}

/// It stands for its text, without padding or quotes.
#[derive(Clone, Default)]
pub struct Cell<'t> {
    text: Cow<'t, str>,
    pub is_quoted: bool,
}

pub type Cells<'t> = Vec<Cell<'t>>;

impl<'t> Cell<'t> {
    pub fn bare(text: &'t str) -> Self {
        Cell { text: text.into(), is_quoted: false }
    }
}

impl std::ops::Deref for Cell<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.text
    }
}

impl AsRef<str> for Cell<'_> {
    fn as_ref(&self) -> &str {
        self
    }
}

impl<'a> Separator<'a> {
    pub fn given(text: &'a str) -> Self {
        if text == " " { Separator::Spaces } else { Separator::Text(text) }
    }
}

/// The separator that a first line such as Excel's `sep=;` states, and the text after that line.
pub fn stated_separator(text: &str, line_end: u8) -> (Option<&str>, &str) {
    let rest = after_line(text, line_end);
    match text[..text.len() - rest.len()].trim_end_matches(['\r', '\n']).strip_prefix("sep=") {
        Some(stated) => (Some(stated).filter(|stated| !stated.is_empty()), rest),
        None => (None, text),
    }
}

impl Dialect<'_> {
    #[inline]
    fn skip_padding<'t>(&self, text: &'t str) -> &'t str {
        if text.as_bytes().first().is_some_and(u8::is_ascii_graphic) { text } else { self.skip_some_padding(text) }
    }

    fn skip_some_padding<'t>(&self, text: &'t str) -> &'t str {
        let is_padding = |c: char| c.is_whitespace() && c != char::from(self.line_end);
        match self.separator {
            Separator::Text(separator) => text.trim_start_matches(|c| is_padding(c) && !separator.starts_with(c)),
            Separator::Spaces => text.trim_start_matches(is_padding),
        }
    }

    /// The length of the unquoted cell that starts `text`.
    fn cell_length(&self, text: &str) -> usize {
        let bytes = text.as_bytes();
        let end = match self.separator {
            Separator::Spaces => memchr::memchr3(b' ', b'\t', self.line_end, bytes),
            // Cells are too short to repay a call of the wide search.
            Separator::Text(separator) if let [only] = *separator.as_bytes() => {
                memchr::arch::all::memchr::Two::new(only, self.line_end).find(bytes)
            }
            Separator::Text(separator) => memchr::memchr2_iter(separator.as_bytes()[0], self.line_end, bytes)
                .find(|&at| bytes[at] == self.line_end || bytes[at..].starts_with(separator.as_bytes())),
        };
        end.unwrap_or(text.len())
    }

    /// Puts the cells of the record that starts `text` into `cells`, and returns the rest.
    /// A blank line has no cells.
    pub fn split<'t>(&self, text: &'t str, cells: &mut Cells<'t>) -> Result<&'t str> {
        cells.clear();
        let ends_line = |text: &str| text.bytes().next().is_none_or(|byte| byte == self.line_end);
        let mut rest = self.skip_padding(text);
        while !ends_line(rest) {
            let (cell, after) = match rest.strip_prefix('"') {
                Some(inside) => unquote(inside)?,
                None => {
                    let (cell, after) = rest.split_at(self.cell_length(rest));
                    let is_padded = !cell.as_bytes().last().is_some_and(u8::is_ascii_graphic)
                        || !cell.as_bytes()[0].is_ascii_graphic();
                    (Cell::bare(if is_padded { cell.trim() } else { cell }), after)
                }
            };
            cells.push(cell);
            rest = self.skip_padding(after);
            match self.separator {
                _ if ends_line(rest) => {}
                Separator::Spaces if rest.len() < after.len() => {}
                Separator::Text(separator)
                    if rest.as_bytes()[0] == separator.as_bytes()[0]
                        && (separator.len() == 1 || rest.starts_with(separator)) =>
                {
                    rest = self.skip_padding(&rest[separator.len()..]);
                    cells.extend(ends_line(rest).then(Cell::default));
                }
                _ => {
                    return Err(fault!("text follows the closing quote of a cell")
                        .help("write a quote inside a quoted cell twice"));
                }
            }
        }
        Ok(rest.get(1..).unwrap_or(rest))
    }
}

/// The contents of a quoted cell whose opening quote has been passed, and what follows its closing one.
fn unquote(inside: &str) -> Result<(Cell<'_>, &str)> {
    let mut from = 0;
    loop {
        let quote = from + inside[from..].find('"').ok_or_else(|| fault!("a quote is opened here and never closed"))?;
        if !inside[quote + 1..].starts_with('"') {
            let contents = inside[..quote].trim();
            let text = if from == 0 { contents.into() } else { contents.replace("\"\"", "\"").into() };
            return Ok((Cell { text, is_quoted: true }, &inside[quote + 1..]));
        }
        from = quote + 2;
    }
}

/// What makes a spreadsheet take a cell for a formula.
pub const FORMULA_STARTS: [char; 6] = ['=', '+', '-', '@', '\t', '\r'];

/// A text cell without the apostrophe that `write` puts before what looks like a formula.
pub fn unguarded(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|rest| rest.trim_start_matches('\'').starts_with(FORMULA_STARTS)).unwrap_or(cell)
}
