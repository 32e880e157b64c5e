//! Turns the values of one column in one row group into numbers. A null becomes nan.

use std::ops::Range;

use marlin_compiler::fault;
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::DataType;
use parquet::file::reader::FileReader;
use parquet::schema::types::ColumnDescriptor;

use super::corrupt;
use super::schema::Kind;
use crate::base::Result;
use crate::formats::lines::number;
use crate::formats::output::push_number;
use crate::formats::table::Dictionary;

/// How many values are decoded at a time.
const BATCH: usize = 1 << 13;

/// Where the numbers go.
pub struct Space<'a> {
    /// A run of `stride` cells for each column of the result.
    pub cells: &'a mut [f64],
    pub stride: usize,
    pub rows: Range<usize>,
    /// How long each list must be, in a column of lists.
    pub length: Option<usize>,
    pub column: &'a ColumnDescriptor,
}

pub fn read(
    reader: ColumnReader,
    kind: Kind,
    is_category: bool,
    space: Space,
    dictionary: &mut Dictionary,
) -> Result<()> {
    match reader {
        // As Floats, large identifiers would run together.
        ColumnReader::Int64ColumnReader(reader) if is_category && matches!(kind, Kind::Signed | Kind::Unsigned) => {
            let whole = |id: i64| if kind == Kind::Signed { i128::from(id) } else { (id as u64).into() };
            fill(reader, space, |&id| dictionary.code(&whole(id).to_string()))
        }
        reader if is_category && kind != Kind::Text => {
            read_plainly(reader, kind, Space { cells: space.cells, rows: space.rows.clone(), ..space }, dictionary)?;
            code_numbers(&mut space.cells[space.rows], dictionary)
        }
        reader => read_plainly(reader, kind, space, dictionary),
    }
}

fn read_plainly(reader: ColumnReader, kind: Kind, space: Space, dictionary: &mut Dictionary) -> Result<()> {
    let whole = |signed: i128, unsigned: u64| match kind {
        Kind::Unsigned => Ok(unsigned as f64),
        // Going through text rounds once.
        Kind::Decimal(scale) => number(&format!("{signed}e{}", -i64::from(scale))),
        _ => Ok(signed as f64),
    };
    let mut of_bytes = |bytes: &[u8]| match (kind, bytes) {
        (Kind::Text, _) => {
            dictionary.code(str::from_utf8(bytes).map_err(|_| fault!("it holds bytes that are not UTF-8 text"))?)
        }
        (Kind::Single, &[low, high]) => Ok(half::f16::from_le_bytes([low, high]).to_f64()),
        (_, [first, rest @ ..]) if rest.len() < 16 => {
            whole(rest.iter().fold(i128::from(*first as i8), |number, &byte| number << 8 | i128::from(byte)), 0)
        }
        _ => Err(fault!("its decimals have more than 38 digits")),
    };
    match reader {
        ColumnReader::BoolColumnReader(reader) => fill(reader, space, |&value| Ok(f64::from(value))),
        ColumnReader::Int32ColumnReader(reader) => {
            fill(reader, space, |&value| whole(value.into(), (value as u32).into()))
        }
        ColumnReader::Int64ColumnReader(reader) => fill(reader, space, |&value| whole(value.into(), value as u64)),
        ColumnReader::FloatColumnReader(reader) => fill(reader, space, |&value| Ok(value.into())),
        ColumnReader::DoubleColumnReader(reader) => fill(reader, space, |&value| Ok(value)),
        ColumnReader::ByteArrayColumnReader(reader) => fill(reader, space, |value| of_bytes(value.data())),
        ColumnReader::FixedLenByteArrayColumnReader(reader) => fill(reader, space, |value| of_bytes(value.data())),
        ColumnReader::Int96ColumnReader(_) => Err(fault!("it holds timestamps")),
    }
}

/// Some rows of a column. Nulls take no room among the values, and show only in the levels.
struct Batch<T: DataType> {
    values: Vec<T::T>,
    /// How many of the optional things around each value are there; empty if nothing is optional.
    definitions: Vec<i16>,
    /// 0 where a row starts; empty unless the rows are lists.
    repetitions: Vec<i16>,
}

impl<T: DataType> Batch<T> {
    fn new() -> Self {
        Batch { values: Vec::new(), definitions: Vec::new(), repetitions: Vec::new() }
    }

    /// Gives how many rows it got.
    fn refill(&mut self, reader: &mut ColumnReaderImpl<T>, rows: usize) -> Result<usize> {
        self.values.clear();
        self.definitions.clear();
        self.repetitions.clear();
        let counts =
            reader.read_records(rows, Some(&mut self.definitions), Some(&mut self.repetitions), &mut self.values);
        Ok(counts.map_err(corrupt)?.0)
    }

    /// The definitions of each list's elements, or `None` for a list that is null.
    fn lists(&self, column: &ColumnDescriptor) -> impl Iterator<Item = Option<&[i16]>> {
        let (mut rest, in_list) = (&self.definitions[..], column.repeated_ancestor_def_level());
        self.repetitions.chunk_by(|_, &next| next > 0).map(move |row| match rest.split_off(..row.len())? {
            &[only] if only < in_list => (only + 1 == in_list).then_some(&[][..]),
            definitions => Some(definitions),
        })
    }
}

fn fill<T: DataType>(
    mut reader: ColumnReaderImpl<T>,
    space: Space,
    mut convert: impl FnMut(&T::T) -> Result<f64>,
) -> Result<()> {
    let Space { cells, stride, rows, length, column } = space;
    let (mut batch, step, present) = (Batch::new(), BATCH.div_ceil(length.unwrap_or(1).max(1)), column.max_def_level());
    for first in rows.clone().step_by(step) {
        let rows = first..rows.end.min(first + step);
        if batch.refill(&mut reader, rows.len())? != rows.len() {
            return Err(fault!("the file is corrupt: the column has fewer rows than the footer promises"));
        }
        let mut values = batch.values.iter();
        let mut next =
            |is_present: bool| is_present.then(|| values.next()).flatten().map_or(Ok(f64::NAN), &mut convert);
        let Some(length) = length else {
            for (row, slot) in cells[rows].iter_mut().enumerate() {
                *slot = next(batch.definitions.get(row).is_none_or(|&definition| definition == present))?;
            }
            continue;
        };
        for (row, list) in rows.zip(batch.lists(column)) {
            if let Some(list) = list.filter(|list| list.len() != length) {
                return Err(fault!(
                    "its lists differ in length: the first has {length} elements, and another {}",
                    list.len()
                )
                .help("pad them to one length, or leave the column out with `columns =`"));
            }
            for col in 0..length {
                cells[col * stride + row] = next(list.is_some_and(|list| list[col] == present))?;
            }
        }
    }
    Ok(())
}

/// The length of the first list in a column that is not null, which all others must share.
pub fn first_length(file: &dyn FileReader, source: usize) -> Result<Option<usize>> {
    fn search<T: DataType>(mut reader: ColumnReaderImpl<T>, column: &ColumnDescriptor) -> Result<Option<usize>> {
        let mut batch = Batch::new();
        while batch.refill(&mut reader, 1)? > 0 {
            if let Some(list) = batch.lists(column).flatten().next() {
                return Ok(Some(list.len()));
            }
        }
        Ok(None)
    }
    let column = file.metadata().file_metadata().schema_descr().column(source);
    let in_group =
        |group| match file.get_row_group(group).and_then(|group| group.get_column_reader(source)).map_err(corrupt)? {
            ColumnReader::BoolColumnReader(reader) => search(reader, &column),
            ColumnReader::Int32ColumnReader(reader) => search(reader, &column),
            ColumnReader::Int64ColumnReader(reader) => search(reader, &column),
            ColumnReader::Int96ColumnReader(reader) => search(reader, &column),
            ColumnReader::FloatColumnReader(reader) => search(reader, &column),
            ColumnReader::DoubleColumnReader(reader) => search(reader, &column),
            ColumnReader::ByteArrayColumnReader(reader) => search(reader, &column),
            ColumnReader::FixedLenByteArrayColumnReader(reader) => search(reader, &column),
        };
    (0..file.num_row_groups()).find_map(|group| in_group(group).transpose()).transpose()
}

/// Codes a numeric column by its text, as it would be in a delimited file.
fn code_numbers(numbers: &mut [f64], dictionary: &mut Dictionary) -> Result<()> {
    for number in numbers.iter_mut().filter(|number| !number.is_nan()) {
        let mut text = String::new();
        push_number(&mut text, *number);
        *number = dictionary.code(&text)?;
    }
    Ok(())
}
