//! Finds out what a delimited file leaves unsaid: its separator, title, header, width and decimal mark.
//! Where a wrong guess could drop a row or misread a number, it asks instead.

use marlin_compiler::diagnostic::Fault;
use marlin_compiler::fault;

use super::numbers::{Marks, Reading, is_missing, reading};
use super::records::{Cells, Dialect, Separator, unguarded};
use crate::Result;
use crate::formats::arguments::ReadOptions;
use crate::formats::lines::{at_line, line_end, line_of, parse_number, quoted};
use crate::formats::table::{Pick, picks};

pub struct Layout<'t> {
    pub dialect: Dialect<'t>,
    pub names: Option<Vec<String>>,
    /// Cells beyond this many must be empty.
    pub width: usize,
    pub picks: Vec<Pick>,
    pub marks: Marks,
    /// The text from the first row of data on.
    pub body: &'t str,
    /// Whether the body starts and ends where the file's data does.
    pub ends: [bool; 2],
}

/// How many records decide the separator, and where the header is.
const OPENING: usize = 50;

struct Record<'t> {
    /// The text from the record's start on.
    from: &'t str,
    rest: &'t str,
    cells: Cells<'t>,
}

impl Record<'_> {
    /// The number of cells up to the last that is not empty.
    fn used(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
    }

    fn quotes(&self) -> usize {
        self.from[..self.from.len() - self.rest.len()].matches('"').count()
    }

    fn has_number(&self) -> bool {
        self.cells.iter().any(|cell| is_number(cell))
    }
}

fn is_number(cell: &str) -> bool {
    reading(cell) != Reading::Text
}

fn is_text(cell: &str) -> bool {
    !is_missing(cell) && !is_number(cell)
}

fn is_plain_name(cell: &str) -> bool {
    cell.contains(char::is_alphabetic) && !cell.starts_with(|c: char| c.is_ascii_digit() || "+-.#$€£<>(".contains(c))
}

/// The records that are not blank, up to the first that is malformed.
fn records<'t>(dialect: Dialect<'t>, mut text: &'t str) -> impl Iterator<Item = Record<'t>> {
    let next = move || {
        let (from, mut cells) = (Some(text).filter(|text| !text.is_empty())?, Vec::new());
        text = dialect.split(from, &mut cells).ok()?;
        Some(Record { from, rest: text, cells })
    };
    std::iter::from_fn(next).filter(|record| !record.cells.is_empty())
}

/// Looks at up to `limit` records.
pub fn detect<'t>(whole: &'t str, options: &ReadOptions<'t>, limit: usize) -> Result<Layout<'t>> {
    let line_end = line_end(whole);
    let after_line =
        |text: &'t str| text.split_once(char::from(line_end)).map_or(&text[text.len()..], |(_, rest)| rest);
    let mut text = (0..options.skip.unwrap_or(0).min(whole.len())).fold(whole, |text, _| after_line(text));
    let mut separator = options.separator;
    // Excel's way to state the separator.
    if let Some(stated) =
        text[..text.len() - after_line(text).len()].trim_end_matches(['\r', '\n']).strip_prefix("sep=")
    {
        (separator, text) = (separator.or(Some(stated).filter(|stated| !stated.is_empty())), after_line(text));
    }
    let mut comment = None;
    while is_comment(text.trim_start()) {
        comment = Some(&text.trim_start()[1..]);
        text = after_line(text.trim_start());
    }
    if text.contains('\0') {
        return Err(fault!("it is not UTF-8 text")
            .help("save it as UTF-8; a packed file needs the ending `.gz`, and another format its own ending"));
    }
    let separator = match separator {
        Some(" ") => Separator::Spaces,
        Some(given) => Separator::Text(given),
        None => likeliest_separator(text, line_end),
    };
    let dialect = Dialect { separator, line_end };
    let opening: Vec<Record> = records(dialect, text).take(OPENING).collect();
    let opening = &opening[title_length(&opening, options)..];
    let Some(first) = opening.first() else {
        dialect.split(text.trim_start(), &mut Vec::new()).map_err(|fault| at_line(fault, whole, text.trim_start()))?;
        return Err(fault!("it holds no rows"));
    };

    // NumPy's `savetxt` writes its header as a comment, and a header's first name may itself start with `#`.
    let commented = comment.and_then(|comment| records(dialect, comment).next()).filter(|header| {
        header.cells.len() == first.cells.len()
            && options.header != Some(false)
            && is_header(opening).is_ok_and(|found| !found)
    });
    let header = match options.header {
        _ if commented.is_some() => commented.as_ref(),
        Some(given) => given.then_some(first),
        None if options.names_a_column() => Some(first),
        None => is_header(opening).map_err(|fault| at_line(fault, whole, first.from))?.then_some(first),
    };
    let body = if header.is_some() && commented.is_none() { first.rest } else { first.from };
    let sample = || records(dialect, body).take(limit);
    let used = sample().map(|record| record.used()).max().unwrap_or(0);
    let width = used.min(header.unwrap_or(first).cells.len()).max(header.map_or(0, Record::used)).max(1);
    let names: Option<Vec<String>> =
        header.map(|header| (0..width).map(|col| unguarded(&header.cells[col]).into()).collect());
    let lacks_names = header.is_none_or(|header| header.used() < width);
    if let Some(top) =
        sample().next().filter(|top| top.used() == 0 && width > 1 && lacks_names && options.keeps_empty_rows.is_none())
    {
        return Err(at_line(ask_about_empty_rows("the line above the data holds only separators"), whole, top.from));
    }
    let picks = picks(names.as_deref(), width, options)?;
    let marks = match options.decimal_comma {
        Some(comma) => Marks { decimal: if comma { ',' } else { '.' }, grouped: true },
        None => marks(whole, sample(), &picks, separator)?,
    };
    Ok(Layout { dialect, names, width, picks, marks, body, ends: [true; 2] })
}

pub fn ask_about_empty_rows(what: &str) -> Fault {
    fault!("{what}, which may be a row of missing values or no row at all")
        .help("say which: `empty_rows = \"keep\"` or `\"skip\"`")
}

/// A spreadsheet's `#N/A` or `#DIV/0!` in the first cell is data, and so is a row such as `#12,5`.
fn is_comment(line: &str) -> bool {
    let errors = ["#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"];
    let first = line.lines().next().unwrap_or("");
    let has_numeric_cell =
        !first.starts_with("# ") && first.split([',', ';', '\t']).skip(1).any(|cell| is_number(cell.trim()));
    line.starts_with('#') && !errors.iter().any(|error| line.starts_with(error)) && !has_numeric_cell
}

/// Of the separators that most lines hold, the one that leaves the largest share of cells numbers.
fn likeliest_separator(text: &str, line_end: u8) -> Separator<'static> {
    let share_of_numbers = |separator: Separator| {
        let opening: Vec<Record> = records(Dialect { separator, line_end }, text).take(OPENING).collect();
        let later = &opening[opening.len() / 2..];
        let cells = || later.iter().flat_map(|record| &record.cells).filter(|cell| !is_missing(cell));
        let splits_most = 2 * later.iter().filter(|record| record.cells.len() > 1).count() >= later.len().max(1);
        splits_most.then(|| cells().filter(|cell| is_number(cell)).count() as f64 / cells().count().max(1) as f64)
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

/// How many records stand above the header. They are passed over only if a header does follow them.
fn title_length(opening: &[Record], options: &ReadOptions) -> usize {
    if options.header == Some(false) || opening.is_empty() {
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
            && (position + 1 == opening.len() || is_header(&opening[position..]).is_ok_and(|found| found))
    };
    let first_is_header =
        opening[0].cells.len() >= width && opening[0].used() > 1 && opening.get(1).is_some_and(Record::has_number);
    // With one column, a title can be told from a text cell only by the numbers further down.
    let length = match width {
        0 | 1 => opening.iter().position(Record::has_number).unwrap_or(0).saturating_sub(1),
        _ => opening.iter().take_while(|record| is_title(record)).count(),
    };
    let is_numeric_column = width > 1 || options.categories.is_empty();
    if !first_is_header && is_numeric_column && length < opening.len() && could_be_header(length) { length } else { 0 }
}

/// Whether the first record names the columns.
fn is_header(opening: &[Record]) -> Result<bool> {
    let (first, later) = (&opening[0], &opening[1..]);
    let is_numeric_below = |col: usize| {
        let cells = || later.iter().filter_map(|record| record.cells.get(col));
        cells().filter(|cell| is_number(cell)).count() >= cells().filter(|cell| is_text(cell)).count()
    };
    let ask = |why: String| {
        Err(fault!("{why}, so it may be a header or data")
            .help("say which with `header = true` or `false`, or pass over it with `skip = 1`"))
    };
    let texts = || first.cells.iter().enumerate().filter(|(_, cell)| is_text(cell));
    let counts_up = || first.cells[1..].iter().zip(0..).all(|(cell, number)| cell.parse() == Ok(number));
    let is_quoted_for_nothing =
        first.quotes() == 2 * first.cells.len() && first.cells.iter().all(|cell| parse_number(cell).is_some());
    match texts().find(|(col, _)| is_numeric_below(*col)) {
        Some((_, cell)) if first.has_number() => ask(format!("it holds both numbers and the text {}", quoted(cell))),
        Some((_, cell)) if texts().all(|(_, cell)| !is_plain_name(cell)) => {
            ask(format!("{} is neither a number nor a plain name", quoted(cell)))
        }
        Some(_) => Ok(true),
        None if is_quoted_for_nothing && later.is_empty() => ask("its numbers are in quotes".into()),
        None if is_quoted_for_nothing && later.iter().all(|record| record.quotes() == 0) => Ok(true),
        // This is how pandas heads a frame whose columns have no names.
        None if first.cells.len() > 2 && first.cells[0].is_empty() && counts_up() => {
            ask("it counts the columns".into())
        }
        None if texts().next().is_some() && !first.has_number() && !later.iter().any(Record::has_number) => {
            ask("like the lines below, it holds only text".into())
        }
        None => Ok(false),
    }
}

/// The use of points and commas that the numeric cells show.
fn marks<'t>(
    whole: &str,
    records: impl Iterator<Item = Record<'t>>,
    picks: &[Pick],
    separator: Separator,
) -> Result<Marks> {
    let (mut settled, mut doubt, mut has_decimal_comma) = (None::<Marks>, None, false);
    let has_semicolons = separator == Separator::Text(";");
    for record in records {
        let cells =
            picks.iter().filter(|pick| pick.category.is_none()).filter_map(|pick| record.cells.get(pick.source));
        for cell in cells.filter(|cell| cell.contains(['.', ','])) {
            match reading(cell) {
                // A cell that disagrees with the first is reported when it is parsed.
                Reading::Only(decimal, grouped) => {
                    let marks = settled.get_or_insert(Marks { decimal, grouped });
                    marks.grouped |= grouped && marks.decimal == decimal;
                }
                // Where semicolons separate cells, commas usually mark decimals, so there it is a point that is in doubt.
                Reading::Ambiguous(',') if has_semicolons => has_decimal_comma = true,
                Reading::Ambiguous(mark) if mark == ',' || has_semicolons => {
                    doubt.get_or_insert_with(|| (quoted(cell), line_of(whole, record.from)));
                }
                _ => {}
            }
        }
    }
    match (settled, doubt) {
        // Beside numbers like 1.5, the comma in 4,000 groups thousands, unless the file is of the kind with semicolons.
        (Some(Marks { decimal: '.', .. }), Some(_)) if !has_semicolons => Ok(Marks { decimal: '.', grouped: true }),
        (Some(marks), _) => Ok(marks),
        (None, _) if has_decimal_comma => Ok(Marks { decimal: ',', grouped: false }),
        (None, None) => Ok(Marks::PLAIN),
        (None, Some((cell, line))) => {
            Err(fault!("line {line}: the mark in {cell} may stand for decimals or for thousands")
                .help("say which mark is for decimals: `decimal = \",\"` or `decimal = \".\"`"))
        }
    }
}
