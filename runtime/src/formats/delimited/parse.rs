//! Reads the rows of a delimited file whose layout is known.

use marlin_compiler::diagnostic::Fault;
use marlin_compiler::facts::Element;
use marlin_compiler::fault;
use marlin_compiler::units::counted;

use super::layout::{Layout, ask_about_empty_rows};
use crate::base::{Result, parallel};
use crate::formats::arguments::ReadOptions;
use crate::formats::cells::records::{Cell, Cells, Separator, unguarded};
use crate::formats::cells::{is_missing, is_missing_text};
use crate::formats::lines::{at_line, line_of, pieces, quoted};
use crate::formats::table::{Coded, Dictionary, Table, column_title, mask_unless_missing, text_column_help};
use crate::formats::{BLANK_AT_END, partitions};
use crate::matrix::Dense;

pub fn table(whole: &str, layout: &Layout, options: &ReadOptions, in_parallel: bool) -> Result<Table> {
    let (line_end, picks, cols) = (layout.dialect.line_end, &layout.picks.own, layout.picks.own.len());
    let body = trim_blank_lines(layout.body, line_end, layout.ends);
    if layout.ends[1] {
        refuse_doubtful_ending(whole, body, layout, options)?;
    }
    let pieces = if in_parallel { pieces(body, line_end) } else { vec![body] };
    let most_rows = |piece: &str| {
        Ok(memchr::memchr_iter(line_end, piece.as_bytes()).count()
            + usize::from(piece.as_bytes().last() != Some(&line_end)))
    };
    let most_rows = parallel::map(pieces.clone(), most_rows)?;
    // Each cell takes a byte or more, which bounds what a file of blank lines can make us allocate.
    let most_rows: Vec<usize> =
        most_rows.iter().zip(&pieces).map(|(&lines, piece)| lines.min(piece.len() / layout.width + 1)).collect();
    let mut dense = Dense::scratch(most_rows.iter().sum(), cols, Element::F64)?;
    let elements = dense.as_mut_slice::<f64>();
    let spaces = parallel::split(elements, most_rows.iter().map(|rows| rows * cols));
    let parsed = parallel::map(pieces.into_iter().zip(spaces).collect(), |(piece, space)| {
        let mut parser =
            Parser { layout, options, dictionaries: picks.iter().map(|_| Dictionary::default()).collect() };
        Ok((parser.piece(whole, piece, space)?, parser.dictionaries))
    })?;

    // Blank lines leave gaps between the pieces' rows.
    let (mut rows, mut start, mut coded) = (0, 0, Vec::new());
    for ((count, dictionaries), room) in parsed.into_iter().zip(most_rows) {
        if start > rows {
            elements.copy_within(start * cols..(start + count) * cols, rows * cols);
        }
        for (col, (pick, Dictionary { names, .. })) in picks.iter().zip(dictionaries).enumerate() {
            coded.extend(pick.category.map(|category| Coded { col, rows: rows..rows + count, category, names }));
        }
        (rows, start) = (rows + count, start + room);
    }
    let names = layout.names.as_ref().map(|names| picks.iter().map(|pick| names[pick.source].clone()).collect());
    let dense = dense.window(0..rows, 0..cols);
    let dense = if layout.notation.is_all_truth() { mask_unless_missing(dense)? } else { dense };
    partitions::add_to(Table { names, matrix: dense.into(), coded }, &layout.picks.added)
}

/// Without blank lines at either end, nor the end-of-file mark of old DOS programs. Tabs may be separators.
fn trim_blank_lines(text: &str, line_end: u8, [start, end]: [bool; 2]) -> &str {
    let text = if end { text.trim_end_matches(BLANK_AT_END) } else { text };
    let blank = if start { text.len() - text.trim_start_matches([' ', '\r', '\n']).len() } else { 0 };
    &text[memchr::memrchr(line_end, &text.as_bytes()[..blank]).map_or(0, |end| end + 1)..]
}

/// Spreadsheets often save lines of bare separators below the data, but pandas writes a row of nans the same way.
fn refuse_doubtful_ending(whole: &str, body: &str, layout: &Layout, options: &ReadOptions) -> Result<()> {
    let (last, mut cells) =
        (&body[memchr::memrchr(layout.dialect.line_end, body.as_bytes()).map_or(0, |end| end + 1)..], Vec::new());
    let is_bare =
        layout.dialect.split(last, &mut cells).is_ok() && cells.len() > 1 && cells.iter().all(|cell| cell.is_empty());
    if is_bare && options.keeps_empty_rows.is_none() {
        return Err(at_line(ask_about_empty_rows("the last line holds only separators"), whole, last));
    }
    Ok(())
}

struct Parser<'a> {
    layout: &'a Layout<'a>,
    options: &'a ReadOptions<'a>,
    dictionaries: Vec<Dictionary>,
}

impl Parser<'_> {
    /// Returns the number of rows.
    fn piece(&mut self, whole: &str, mut text: &str, space: &mut [f64]) -> Result<usize> {
        let (Layout { dialect, notation, width, .. }, mut cells, mut rows) = (self.layout, Vec::new(), 0);
        let picks = &self.layout.picks.own;
        // The columns at the left that are not wanted, such as an index.
        let passed = width.saturating_sub(picks.len());
        let takes_the_rest =
            picks.iter().map(|pick| pick.category.is_none().then_some(pick.source)).eq((passed..*width).map(Some));
        let plain_separator = match dialect.separator {
            _ if !takes_the_rest || !notation.is_plain() => None,
            Separator::Spaces => Some(b' '),
            Separator::Text(text) => Some(text.as_bytes()[0]).filter(|byte| text.len() == 1 && b",;|\t".contains(byte)),
        };
        while !text.is_empty() {
            let row = space.get_mut(rows * picks.len()..(rows + 1) * picks.len()).unwrap_or_default();
            if let Some(length) =
                plain_separator.and_then(|separator| plain_row(text.as_bytes(), separator, passed, row))
            {
                (text, rows) = (&text[length..], rows + 1);
                continue;
            }
            let rest = dialect.split(text, &mut cells).map_err(|fault| at_line(fault, whole, text))?;
            rows += usize::from(self.row(whole, &cells, row).map_err(|fault| at_line(fault, whole, text))?);
            text = rest;
        }
        Ok(rows)
    }

    /// Returns whether the record is a row.
    fn row(&mut self, whole: &str, cells: &Cells, row: &mut [f64]) -> Result<bool> {
        let (Layout { width, names, notation, body, .. }, picks) = (self.layout, &self.layout.picks.own);
        match self.options.keeps_empty_rows {
            Some(false) if cells.iter().all(|cell| cell.is_empty()) => return Ok(false),
            _ if cells.is_empty() && *width > 1 => return Ok(false),
            None if cells.is_empty() => return Err(ask_about_empty_rows("the line is blank in a file of one column")),
            _ => {}
        }
        if !cells.is_empty() && cells.len() < *width || cells.iter().skip(*width).any(|cell| !cell.is_empty()) {
            let model = if names.is_some() { "the header".into() } else { format!("line {}", line_of(whole, body)) };
            return Err(fault!("it has {}, but {model} has {width}", counted(cells.len(), "cell")).help(
                if *width == 1 && cells.len() == 2 {
                    "pass over a title with `skip = 1`; for a single column, give a `separator` that it lacks, such as \";\" with decimal commas"
                } else {
                    "every row needs as many cells; `separator =`, `header =` and `skip =` settle a file's layout"
                },
            ));
        }
        let blank = Cell::default();
        for (col, slot) in row.iter_mut().enumerate() {
            let cell = cells.get(picks[col].source).unwrap_or(&blank);
            *slot = match picks[col].category {
                Some(_) if is_missing_text(cell, self.layout.quotes_mark_text) => f64::NAN,
                Some(_) => self.dictionaries[col].code(unguarded(cell))?,
                None => match notation.number(col, cell) {
                    Some(number) => number,
                    None if is_missing(cell) => f64::NAN,
                    None => return Err(self.not_a_number(col, cell)),
                },
            };
        }
        Ok(true)
    }

    fn not_a_number(&self, col: usize, cell: &str) -> Fault {
        let (names, source) = (self.layout.names.as_deref(), self.layout.picks.own[col].source);
        let subject = format!("{} in {}", quoted(cell), column_title(names, source));
        let about_marks =
            "if the other mark groups thousands, confirm the decimal mark: `decimal = \",\"` or `decimal = \".\"`";
        self.layout.notation.conflict(col, cell, &subject, about_marks).unwrap_or_else(|| {
            let about_titles = if self.layout.width == 1 { "; `skip =` passes over a title" } else { "" };
            fault!("{subject} is not a number")
                .help(format!("mend the cell; or {}{about_titles}", text_column_help(names, source)))
        })
    }
}

/// Parses a line of bare numbers straight from the text, but for the first `passed`, and returns its length.
/// Anything else takes the long way.
#[inline]
fn plain_row(bytes: &[u8], separator: u8, passed: usize, row: &mut [f64]) -> Option<usize> {
    let (last, others) = row.split_last_mut()?;
    let mut at = 0;
    for _ in 0..passed {
        at += fast_float2::parse_partial::<f64, _>(bytes.get(at..)?).ok()?.1 + 1;
        (bytes.get(at - 1) == Some(&separator)).then_some(())?;
    }
    for slot in others {
        let (number, length) = fast_float2::parse_partial(bytes.get(at..)?).ok()?;
        (*slot, at) = (number, at + length + 1);
        (bytes.get(at - 1) == Some(&separator)).then_some(())?;
    }
    let (number, length) = fast_float2::parse_partial(bytes.get(at..)?).ok()?;
    *last = number;
    match bytes[at + length..] {
        [] => Some(at + length),
        [b'\n', ..] => Some(at + length + 1),
        [b'\r', b'\n', ..] => Some(at + length + 2),
        _ => None,
    }
}
