//! Tells the comments, the title and the header at the top of a delimited file from its rows.

use marlin_compiler::fault;

use super::layout::{OPENING, Record, records};
use crate::base::Result;
use crate::formats::arguments::{Column, ReadOptions};
use crate::formats::cells::headings::{
    Verdict, by_corner, lacks_cell_for_row_names, may_have_second_level, may_number_columns,
};
use crate::formats::cells::records::{Cell, Cells, Dialect, Separator};
use crate::formats::cells::{
    before_percent, is_missing, is_number, is_plain_name, is_text, starts_comment, starts_like_a_tag, truth,
};
use crate::formats::lines::{after_line, at_line, parse_number, quoted};

/// A row such as `#12,5` is data.
fn is_comment(text: &str) -> bool {
    let line = text.split(['\n', '\r']).next().unwrap_or("");
    let has_numeric_cell =
        || !line.starts_with("# ") && line.split([',', ';', '\t']).skip(1).any(|cell| is_number(cell.trim()));
    starts_comment(line, &['#']) && !has_numeric_cell()
}

/// The text from each comment at the top on, and the text below them all.
pub fn split_comments(mut text: &str, line_end: u8) -> (Vec<&str>, &str) {
    let mut comments = Vec::new();
    while is_comment(text.trim_start()) {
        comments.push(text.trim_start());
        text = after_line(text.trim_start(), line_end);
    }
    (comments, text)
}

pub struct Top<'t> {
    pub header: Option<Cells<'t>>,
    /// How many cells the header has, or else the first row.
    pub cells: usize,
    /// The text from the first row of data on.
    pub body: &'t str,
}

/// `None` if there is neither a header nor a row. `text` is what stands below the comments.
pub fn top<'t>(
    whole: &str,
    comments: &[&'t str],
    text: &'t str,
    dialect: Dialect<'t>,
    options: &ReadOptions,
) -> Result<Option<Top<'t>>> {
    let opening: Vec<Record> = records(dialect, text).take(OPENING).collect();
    if let Some(line) = row_among_comments(comments, &opening, dialect, options) {
        if options.skip.is_some() {
            return top(whole, &[], line, dialect, options);
        }
        let fault = fault!("{} may be a comment or a row", quoted(line.lines().next().unwrap_or("")))
            .help("say how many lines to pass over with `skip =`; with `skip = 0`, it is no comment");
        return Err(at_line(fault, whole, line));
    }
    let Some((first, later)) = opening.split_first() else {
        dialect.split(text.trim_start(), &mut Vec::new()).map_err(|fault| at_line(fault, whole, text.trim_start()))?;
        return Ok(None);
    };
    let headed = |header: Cells<'t>, body| Some(Top { cells: header.len(), header: Some(header), body });
    if options.header != Some(false) && lacks_cell_for_row_names(&first.cells, &cells_of(later)) {
        return Ok(headed([&[Cell::default()], &first.cells[..]].concat(), first.rest));
    }
    let opening = &opening[title_length(&opening, dialect.separator, options)..];
    let first = &opening[0];
    let is_header = || is_header(opening, dialect.separator);
    // NumPy's `savetxt` writes its header as a comment, and a header's first name may itself start with `#`.
    let commented = comments.last().and_then(|comment| records(dialect, &comment[1..]).next()).filter(|header| {
        header.cells.len() == first.cells.len()
            && header.rest.len() >= text.len()
            && options.header != Some(false)
            && is_header().map_or(opening.len() == 1 && first.has_number(), |found| !found)
    });
    if let Some(header) = commented {
        return Ok(headed(header.cells, first.from));
    }
    let has_header = match options.header {
        Some(given) => given,
        None => options.names_a_column() || is_header().map_err(|fault| at_line(fault, whole, first.from))?,
    };
    if let Some(second) = opening.get(1).filter(|_| has_header && options.header.is_none() && options.skip.is_none())
        && !options.names_a_column()
        && may_have_second_level(&first.cells, &second.cells)
    {
        let fault = fault!("the names above it repeat, so this may be a second line of the header")
            .help("if it is data, give `header = true`; if not, pass over all lines of the header with `skip =`");
        return Err(at_line(fault, whole, second.from));
    }
    Ok(match has_header {
        true => headed(first.cells.clone(), first.rest),
        false => Some(Top { header: None, cells: first.cells.len(), body: first.from }),
    })
}

fn cells_of<'a, 't>(records: &'a [Record<'t>]) -> Vec<&'a [Cell<'t>]> {
    records.iter().map(|record| &record.cells[..]).collect()
}

/// The first comment such as `#rust,code` that has the form of the rows below, with no header between them.
fn row_among_comments<'t>(
    comments: &[&'t str],
    opening: &[Record<'t>],
    dialect: Dialect<'t>,
    options: &ReadOptions,
) -> Option<&'t str> {
    let fits = |record: &Record| opening.first().is_none_or(|first| first.cells.len() == record.cells.len());
    let tagged = comments.iter().filter(|comment| starts_like_a_tag(comment));
    let record = tagged.filter_map(|comment| records(dialect, comment).next()).find(fits)?;
    let starts_with_header = |opening: &[Record]| {
        options.header != Some(false)
            && opening.len() > 1
            && is_header(opening, dialect.separator).is_ok_and(|found| found)
    };
    let is_header_itself = comments.last().is_some_and(|last| last.len() == record.from.len())
        && starts_with_header(&[std::slice::from_ref(&record), opening].concat());
    let may_start_a_row = opening.is_empty()
        || opening.iter().any(|record| is_text(&record.cells[0]))
        || is_number(record.cells[0].trim_start_matches('#'));
    (may_start_a_row && !is_header_itself && !starts_with_header(opening)).then_some(record.from)
}

/// How many records stand above the header. They are passed over only if a header does follow them, and rows follow that.
fn title_length(opening: &[Record], separator: Separator, options: &ReadOptions) -> usize {
    if options.header == Some(false) {
        return 0;
    }
    let width = opening[opening.len() / 2..].iter().map(Record::used).max().unwrap_or(0);
    let is_title = |record: &Record| {
        let starts_with_text = record.cells.iter().find(|cell| !cell.is_empty()).is_none_or(|cell| is_text(cell));
        starts_with_text && (record.used() < width || record.cells.len() > width && record.used() > width)
    };
    let could_be_header = |position: usize| {
        let record = &opening[position];
        record.used() == width
            && !record.has_number()
            && (position + 1 == opening.len() && options.names_a_column()
                || position + 1 < opening.len() && is_header(&opening[position..], separator).is_ok_and(|found| found))
    };
    let first_is_header =
        opening[0].cells.len() >= width && opening[0].used() > 1 && opening.get(1).is_some_and(Record::has_number);
    // In a single column, only a blank line below it tells a title from a header above text cells.
    let follows_blank_line =
        |&position: &usize| position > 0 && opening[position - 1].rest.len() > opening[position].from.len();
    let length = match width {
        0 | 1 => opening
            .iter()
            .position(Record::has_number)
            .and_then(|row| row.checked_sub(1))
            .filter(follows_blank_line)
            .unwrap_or(0),
        _ => opening.iter().take_while(|record| is_title(record)).count(),
    };
    // Texts such as `Area 51` may all be one column, which only looks like several further down.
    let may_be_one_column = options.categories == [Column::Numbered(0)]
        && opening[0].cells.len() == 1
        && separator != Separator::Text(",")
        && !(1..opening.len().min(length + 1)).any(|position| follows_blank_line(&position));
    let may_be_text_rows = if width > 1 { may_be_one_column } else { !options.categories.is_empty() };
    if !first_is_header && !may_be_text_rows && length < opening.len() && could_be_header(length) { length } else { 0 }
}

/// Whether the first record names the columns.
fn is_header(opening: &[Record], separator: Separator) -> Result<bool> {
    let (first, later) = (&opening[0], &opening[1..]);
    let below =
        |col: usize| later.iter().filter_map(move |record| record.cells.get(col)).filter(|cell| !is_missing(cell));
    let is_numeric_below = |col: usize| 2 * below(col).filter(|cell| is_number(cell)).count() >= below(col).count();
    // `25%` and `True` are names above plain numbers.
    let is_dressed = |cell: &str| truth(cell).is_some() || before_percent(cell).is_some();
    let is_name = |&(col, cell): &(usize, &Cell)| {
        is_text(cell) || is_dressed(cell) && below(col).next().is_some() && !below(col).any(|cell| is_dressed(cell))
    };
    let names = || first.cells.iter().enumerate().filter(is_name);
    let has_number = first.cells.iter().enumerate().any(|cell| !is_missing(cell.1) && !is_name(&cell));
    let is_quoted_for_nothing = first.cells.iter().all(|cell| cell.is_quoted && parse_number(cell).is_some());
    let has_no_quotes = |record: &Record| record.cells.iter().all(|cell| !cell.is_quoted);
    let ask = |why: &str| {
        Err(fault!("{why}, so it may be a header or data")
            .help("say which with `header = true` or `false`, or pass over it with `skip = 1`"))
    };
    let corner = by_corner(&first.cells, &cells_of(later));
    match names().find(|(col, _)| is_numeric_below(*col)) {
        _ if corner == Verdict::Header => Ok(true),
        Some((_, cell)) if has_number => ask(&format!("it holds both numbers and the text {}", quoted(cell))),
        Some((_, cell)) if names().all(|(_, cell)| !is_plain_name(cell)) => {
            ask(&format!("{} is neither a number nor a plain name", quoted(cell)))
        }
        Some(_) => Ok(true),
        None if is_quoted_for_nothing && later.is_empty() => ask("its numbers are in quotes"),
        None if is_quoted_for_nothing && later.iter().all(has_no_quotes) => Ok(true),
        None if corner == Verdict::InDoubt => ask("it leaves its first cell empty, as above a frame's index"),
        None if may_number_columns(separator, &first.cells, &cells_of(later)) => {
            ask("it counts the columns, as pandas does")
        }
        None if names().next().is_some() && !has_number && !later.iter().any(Record::has_number) => {
            ask("like the lines below, it holds only text")
        }
        None => Ok(false),
    }
}
