//! Excel's `.xlsx` workbooks. A sheet is spelled out as CSV, so that its title, header and texts mean what they do there.

use std::fmt::Write;
use std::io::Cursor;

use calamine::{DataRef, Reader, SheetType, Xlsx, XlsxError};
use marlin_compiler::diagnostic::Fault;
use marlin_compiler::fault;

use super::arguments::ReadOptions;
use super::input::{self, Contents};
use super::table::Table;
use super::{delimited, guarded, named};
use crate::base::Result;
use crate::memory::{self, Array};
use crate::storage::Source;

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
        Cells::of(&mut workbook, named::chosen(&names, options.name, "sheet")?)?.as_csv()
    })?;
    delimited::read(&input::decode(&text, None), &ReadOptions { separator: Some(","), ..options.clone() })
}

/// The cells that are not empty.
#[derive(Default)]
struct Cells {
    /// Each one's row and column, and where its text starts and ends.
    places: Array<[usize; 4]>,
    texts: Array<u8>,
}

impl Cells {
    fn of(workbook: &mut Workbook, sheet: &str) -> Result<Cells> {
        let mut reader = workbook.worksheet_cells_reader(sheet).map_err(unreadable)?;
        let (mut cells, mut text) = (Cells::default(), String::new());
        while let Some(cell) = reader.next_cell().map_err(unreadable)? {
            text.clear();
            spell(cell.get_value(), &mut text).map_err(|_| fault!("a cell cannot be read"))?;
            let ((row, col), start) = (cell.get_position(), cells.texts.len());
            if !text.is_empty() {
                cells.texts.extend(text.as_bytes())?;
                cells.places.push([row as usize, col as usize, start, start + text.len()])?;
            }
        }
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
                csv.extend(&self.texts[start..end])?;
            }
            csv.push(if col == right { b'\n' } else { b',' })?;
        }
        Ok(csv)
    }
}

/// A date is the number of days that the workbook stores for it.
fn spell(cell: &DataRef, text: &mut String) -> std::fmt::Result {
    let mut quoted = |words: &str| match words {
        "" => Ok(()),
        _ => write!(text, "\"{}\"", words.replace('"', "\"\"")),
    };
    match cell {
        DataRef::Empty => Ok(()),
        DataRef::String(words) | DataRef::DateTimeIso(words) | DataRef::DurationIso(words) => quoted(words),
        DataRef::SharedString(words) => quoted(words),
        DataRef::Int(number) => write!(text, "{number}"),
        DataRef::Float(number) => write!(text, "{number}"),
        DataRef::DateTime(date) => write!(text, "{}", date.as_f64()),
        DataRef::Bool(truth) => text.write_str(if *truth { "TRUE" } else { "FALSE" }),
        DataRef::Error(error) => write!(text, "{error}"),
    }
}
