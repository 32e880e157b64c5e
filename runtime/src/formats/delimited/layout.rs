//! Finds out what a delimited file leaves unsaid: its separator, title, header, width and decimal mark.
//! Where a wrong guess could drop a row or misread a number, it asks instead.

use marlin_compiler::diagnostic::Fault;
use marlin_compiler::fault;

use super::header::{self, Top};
use crate::base::Result;
use crate::formats::arguments::ReadOptions;
use crate::formats::cells::headings::index_width;
use crate::formats::cells::notation::{Notation, Survey};
use crate::formats::cells::records::{Cells, Dialect, Separator, stated_separator, unguarded};
use crate::formats::cells::{is_missing, is_number};
use crate::formats::input::expect_text;
use crate::formats::lines::{after_line, at_line, line_end, parse_number};
use crate::formats::table::{Picks, picks};

pub struct Layout<'t> {
    pub dialect: Dialect<'t>,
    pub names: Option<Vec<String>>,
    /// Cells beyond this many must be empty.
    pub width: usize,
    pub picks: Picks,
    /// Its columns are those of the picks.
    pub notation: Notation,
    /// Whether a cell in quotes is a text for sure, which it is not where numbers have them too.
    pub quotes_mark_text: bool,
    /// The text from the first row of data on.
    pub body: &'t str,
    /// Whether the body starts and ends where the file's data does.
    pub ends: [bool; 2],
}

/// How many records decide the separator, and where the header is.
pub const OPENING: usize = 50;

#[derive(Clone)]
pub struct Record<'t> {
    /// The text from the record's start on.
    pub from: &'t str,
    pub rest: &'t str,
    pub cells: Cells<'t>,
}

/// The number of cells up to the last that is not empty.
fn used(cells: &Cells) -> usize {
    cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
}

impl Record<'_> {
    pub fn used(&self) -> usize {
        used(&self.cells)
    }

    pub fn has_number(&self) -> bool {
        self.cells.iter().any(|cell| is_number(cell))
    }
}

/// The records that are not blank, up to the first that is malformed.
pub fn records<'t>(dialect: Dialect<'t>, mut text: &'t str) -> impl Iterator<Item = Record<'t>> {
    let next = move || {
        let (from, mut cells) = (Some(text).filter(|text| !text.is_empty())?, Vec::new());
        text = dialect.split(from, &mut cells).ok()?;
        Some(Record { from, rest: text, cells })
    };
    std::iter::from_fn(next).filter(|record| !record.cells.is_empty())
}

/// Looks at up to `limit` records. `None` if there are none.
pub fn detect<'t>(whole: &'t str, options: &ReadOptions<'t>, limit: usize) -> Result<Option<Layout<'t>>> {
    let line_end = line_end(whole);
    let text = (0..options.skip.unwrap_or(0).min(whole.len())).fold(whole, |text, _| after_line(text, line_end));
    let (stated, text) = stated_separator(text, line_end);
    let (comments, below) = header::split_comments(text, line_end);
    expect_text(below)?;
    let guess = || likeliest_separator(if below.trim().is_empty() { text } else { below }, line_end);
    let dialect = Dialect { separator: options.separator.or(stated).map_or_else(guess, Separator::given), line_end };
    let Some(Top { header, cells, body }) = header::top(whole, &comments, below, dialect, options)? else {
        return Ok(None);
    };
    let sample = || records(dialect, body).take(limit);
    let named = header.as_ref().map_or(0, used);
    let width = sample().map(|record| record.used()).max().unwrap_or(0).min(cells).max(named).max(1);
    let names: Option<Vec<String>> =
        header.map(|header| header[..width].iter().map(|name| unguarded(name).into()).collect());
    if let Some(top) = sample()
        .next()
        .filter(|top| top.used() == 0 && width > 1 && named < width && options.keeps_empty_rows.is_none())
    {
        return Err(at_line(ask_about_empty_rows("the line above the data holds only separators"), whole, top.from));
    }
    let index = names.as_deref().map_or(0, index_width);
    let picks = picks(names.as_deref(), width, |col| col < index, options)?;
    let mut survey = Survey::new(picks.own.len(), dialect.separator);
    for record in sample() {
        for (col, pick) in picks.own.iter().enumerate().filter(|(_, pick)| pick.category.is_none()) {
            survey.see(col, record.cells.get(pick.source).map_or("", |cell| cell), record.from);
        }
    }
    let notation = survey
        .notation(whole, options.decimal)
        .map_err(|fault| fault.help("say which mark is for decimals: `decimal = \",\"` or `decimal = \".\"`"))?;
    let quotes_mark_text = options.categories.is_empty() || !quotes_everything(records(dialect, body), index);
    Ok(Some(Layout { dialect, names, width, picks, notation, quotes_mark_text, body, ends: [true; 2] }))
}

/// R puts quotes around the numbers of an index even where it leaves the others bare.
fn quotes_everything<'t>(records: impl Iterator<Item = Record<'t>>, index: usize) -> bool {
    let cells: Cells = records.take(OPENING).flat_map(|record| record.cells.into_iter().skip(index)).collect();
    cells.iter().all(|cell| cell.is_quoted || cell.is_empty()) && cells.iter().any(|cell| parse_number(cell).is_some())
}

pub fn ask_about_empty_rows(what: &str) -> Fault {
    fault!("{what}, which may be a row of missing values or no row at all")
        .help("say which: `empty_rows = \"keep\"` or `\"skip\"`")
}

/// Of the separators that most lines hold, the one that leaves the largest share of cells numbers.
fn likeliest_separator(text: &str, line_end: u8) -> Separator<'static> {
    let share_of_numbers = |separator: Separator| {
        let opening: Vec<Record> = records(Dialect { separator, line_end }, text).take(OPENING).collect();
        let later = &opening[opening.len() / 2..];
        let cells = || later.iter().flat_map(|record| &record.cells).filter(|cell| !is_missing(cell));
        let share = || cells().filter(|cell| is_number(cell)).count() as f64 / cells().count().max(1) as f64;
        let split = later.iter().filter(|record| record.cells.len() > 1).count();
        match opening.first()?.cells.len() {
            // Texts may hold a separator by chance, so a first line without it is a title only above numbers.
            1 => (2 * split > later.len()).then(share).filter(|&share| share > 0.0),
            _ => (2 * split >= later.len()).then(share),
        }
    };
    let shares =
        ["\t", ";", "|", ","].map(Separator::Text).into_iter().filter_map(|one| Some((one, share_of_numbers(one)?)));
    let best = shares.reduce(|best, next| if next.1 > best.1 { next } else { best });
    match (best, share_of_numbers(Separator::Spaces)) {
        (Some((_, share)), Some(1.0)) if share < 1.0 => Separator::Spaces,
        (Some((separator, _)), _) => separator,
        (None, Some(share)) if share > 0.0 => Separator::Spaces,
        // A single column, in which any separator is a sign of a ragged row.
        (None, _) => Separator::Text(","),
    }
}
