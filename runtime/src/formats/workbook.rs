//! Excel's `.xlsx` workbooks. A sheet is spelled out as CSV, so that its title, header and texts mean what they do there.

use std::fmt::Write;
use std::io::Cursor;

use calamine::{DataRef, DataType, Reader, SheetType, Xlsx, XlsxError};
use chrono::{NaiveDate, NaiveTime};
use marlin_compiler::diagnostic::Fault;
use marlin_compiler::fault;

use super::arguments::ReadOptions;
use super::cells::groups_by_points;
use super::input::{self, Contents};
use super::table::Table;
use super::{delimited, guarded, named};
use crate::base::Result;
use crate::memory::{self, Array};
use crate::storage::Source;

const DAYS_TO_1904: f64 = 1462.0;

type Workbook = Xlsx<Cursor<Contents>>;

fn unreadable(error: XlsxError) -> Fault {
    match error {
        XlsxError::Password => fault!("the workbook is locked with a password").help("save a copy without one"),
        _ => fault!("it is not a sound `.xlsx` workbook: {error}"),
    }
}

/// With the names of the sheets that hold cells.
fn open(path: &Source) -> Result<(Workbook, Vec<String>)> {
    let workbook = Xlsx::new(Cursor::new(Contents(input::contents(path)?))).map_err(unreadable)?;
    let sheets = workbook.sheets_metadata().iter().filter(|sheet| sheet.typ == SheetType::WorkSheet);
    let names = sheets.map(|sheet| sheet.name.clone()).collect();
    Ok((workbook, names))
}

pub fn names(path: &Source) -> Result<Vec<String>> {
    guarded(|| Ok(open(path)?.1))
}

pub fn read(path: &Source, options: &ReadOptions) -> Result<Table> {
    let text = guarded(|| {
        let (mut workbook, names) = open(path)?;
        Cells::of(&mut workbook, named::chosen(&names, options.name, "sheet")?, options.decimal)?.as_csv()
    })?;
    delimited::read(&input::decode(&text, None), &ReadOptions { separator: Some(","), ..options.clone() })
}

/// The cells that are not empty.
#[derive(Default)]
struct Cells {
    /// Each one's row and column, and where its text starts and ends.
    places: Array<[usize; 4]>,
    texts: Array<u8>,
    /// Whether a text such as `1.234,5` could make the point of the number 1.234 pass for one that groups thousands.
    groups_by_points: bool,
}

impl Cells {
    fn of(workbook: &mut Workbook, sheet: &str, decimal: Option<char>) -> Result<Cells> {
        let style = Style { decimal, days_before: if workbook.has_1904_epoch() { DAYS_TO_1904 } else { 0.0 } };
        let mut blanks = Array::default();
        let mut reader = workbook.worksheet_cells_reader(sheet).map_err(unreadable)?;
        let (mut cells, mut text) = (Cells::default(), String::new());
        while let Some(cell) = reader.next_cell().map_err(unreadable)? {
            text.clear();
            style.spell(cell.get_value(), &mut text).map_err(|_| fault!("a cell cannot be read"))?;
            let ((row, col), start) = (cell.get_position(), cells.texts.len());
            cells.groups_by_points |= cell.get_value().get_string().is_some_and(groups_by_points);
            if !text.is_empty() {
                cells.texts.extend(text.as_bytes())?;
                cells.places.push([row as usize, col as usize, start, start + text.len()])?;
            } else if *cell.get_value() == DataRef::Empty {
                blanks.push([row, col])?;
            }
        }
        drop(reader);
        refuse_unsaved_formulas(workbook, sheet, blanks)?;
        cells.places.sort_unstable();
        Ok(cells)
    }

    /// Each row is on the line of its own number. The empty columns at the left and at the right are left out.
    fn as_csv(&self) -> Result<Array<u8>> {
        let cols = || self.places.iter().map(|place| place[1]);
        let (Some(left), Some(right)) = (cols().min(), cols().max()) else { return Ok(Array::default()) };
        let (top, bottom, width) = (self.places[0][0], self.places[self.places.len() - 1][0], right - left + 1);
        let size = (bottom - top + 1) as f64 * width as f64;
        memory::ensure_room(9.0 * size, || {
            format!("a sheet with cells as far as row {} and column {}", bottom + 1, right + 1)
        })?;
        let mut csv = Array::with_capacity(top + size as usize + self.texts.len())?;
        (0..top).try_for_each(|_| csv.push(b'\n'))?;
        let mut places = self.places.iter().peekable();
        for (row, col) in (top..=bottom).flat_map(|row| (left..=right).map(move |col| (row, col))) {
            if let Some(&[_, _, start, end]) =
                std::iter::from_fn(|| places.next_if(|place| place[..2] == [row, col])).last()
            {
                let text = &self.texts[start..end];
                csv.extend(text)?;
                if self.groups_by_points && matches!(text, [.., b'.', _, _, b'0'..=b'9']) {
                    csv.push(b'0')?;
                }
            }
            csv.push(if col == right { b'\n' } else { b',' })?;
        }
        Ok(csv)
    }
}

/// Libraries write formulas without working them out.
fn refuse_unsaved_formulas(workbook: &mut Workbook, sheet: &str, mut blanks: Array<[u32; 2]>) -> Result<()> {
    if blanks.is_empty() {
        return Ok(());
    }
    blanks.sort_unstable();
    let mut reader = workbook.worksheet_cells_reader(sheet).map_err(unreadable)?;
    while let Some(cell) = reader.next_formula().map_err(unreadable)? {
        let ((row, col), formula) = (cell.get_position(), cell.get_value());
        if !formula.is_empty() && blanks.binary_search(&[row, col]).is_ok() {
            return Err(fault!("the formula `={formula}` in row {} has no saved value", row + 1)
                .help("open the workbook in a spreadsheet program, and save it there"));
        }
    }
    Ok(())
}

struct Style {
    decimal: Option<char>,
    /// What the workbook's count of days lacks of the usual one.
    days_before: f64,
}

impl Style {
    fn spell(&self, cell: &DataRef, text: &mut String) -> std::fmt::Result {
        match cell {
            DataRef::Empty => Ok(()),
            DataRef::DateTimeIso(date) if let Some(days) = days_of(date) => self.number(days, text),
            DataRef::String(words) | DataRef::DateTimeIso(words) | DataRef::DurationIso(words) => quote(words, text),
            DataRef::SharedString(words) => quote(words, text),
            DataRef::Int(number) => write!(text, "{number}"),
            DataRef::Float(number) => self.number(*number, text),
            // Less than a day is a time without a date.
            DataRef::DateTime(date) if date.is_datetime() && date.as_f64() >= 1.0 => {
                self.number(date.as_f64() + self.days_before, text)
            }
            DataRef::DateTime(time) => self.number(time.as_f64(), text),
            DataRef::Bool(truth) => text.write_str(if *truth { "TRUE" } else { "FALSE" }),
            DataRef::Error(error) => write!(text, "{error}"),
        }
    }

    fn number(&self, number: f64, text: &mut String) -> std::fmt::Result {
        if self.decimal == Some(',') {
            quote(&number.to_string().replace('.', ","), text)
        } else {
            write!(text, "{number}")
        }
    }
}

/// For a date, a time or both, as ISO 8601 spells them.
fn days_of(text: &str) -> Option<f64> {
    let (text, start) = (text.trim_end_matches('Z'), NaiveDate::from_ymd_opt(1899, 12, 30)?);
    let date = || text.parse().ok().map(|date: NaiveDate| date.and_time(NaiveTime::MIN));
    let moment = text.parse().ok().or_else(date).or_else(|| text.parse().ok().map(|time| start.and_time(time)))?;
    Some((moment - start.and_time(NaiveTime::MIN)).as_seconds_f64() / 86_400.0)
}

fn quote(words: &str, text: &mut String) -> std::fmt::Result {
    if words.is_empty() { Ok(()) } else { write!(text, "\"{}\"", words.replace('"', "\"\"")) }
}
