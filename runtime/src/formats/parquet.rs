//! Parquet tables of plain columns.

use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use marlin_compiler::diagnostic::Fault;
use marlin_compiler::facts::{Element, Shape};
use marlin_compiler::fault;
use parquet::basic::{Compression, ConvertedType, LogicalType, Repetition, Type as Physical};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::{BoolType, ByteArray, ByteArrayType, DataType, DoubleType, FloatType};
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::{ColumnDescriptor, Type};

use super::Strips;
use super::arguments::{Names, ReadOptions};
use super::input;
use super::output::{Output, push_number};
use super::table::{Coded, Dictionary, Table, column_title, picks, text_column_help};
use crate::matrix::Dense;
use crate::{Result, parallel};

const BATCH: usize = 1 << 13;
const ROW_GROUP: usize = 1 << 20;

fn corrupt(error: ParquetError) -> Fault {
    fault!("the file is truncated or corrupt: {error}")
}

pub fn read(path: &Path, options: &ReadOptions) -> Result<Table> {
    // Threads that shared an open file would also share its position.
    let bytes = bytes::Bytes::from_owner(Contents(input::contents(path)?));
    super::guarded(|| {
        let file = SerializedFileReader::new(bytes).map_err(corrupt)?;
        read_table(&file, 0..file.num_row_groups(), options)
    })
}

/// The number of its row groups, and of its cells.
pub fn outline(path: &Path) -> Result<(usize, f64)> {
    let file = File::open(path).map_err(input::io_fault)?;
    super::guarded(|| {
        let reader = SerializedFileReader::new(file).map_err(corrupt)?;
        let whole = reader.metadata().file_metadata();
        Ok((reader.num_row_groups(), whole.num_rows() as f64 * whole.schema_descr().num_columns() as f64))
    })
}

/// Touches only the bytes of these row groups.
pub fn read_groups(path: &Path, groups: Range<usize>, options: &ReadOptions) -> Result<Table> {
    // SAFETY: relies on no other process writing into the file, or shortening it, during the call. One that is replaced
    // stays mapped as it was.
    let mapped = File::open(path).and_then(|file| unsafe { memmap2::Mmap::map(&file) }).map_err(input::io_fault)?;
    let bytes = bytes::Bytes::from_owner(mapped);
    super::guarded(|| read_table(&SerializedFileReader::new(bytes).map_err(corrupt)?, groups, options))
}

struct Contents(crate::memory::Array<u8>);

impl AsRef<[u8]> for Contents {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

fn read_table(file: &dyn FileReader, groups: Range<usize>, options: &ReadOptions) -> Result<Table> {
    let schema = file.metadata().file_metadata().schema_descr();
    let names: Vec<String> = schema.columns().iter().map(|column| column.path().string()).collect();
    let mut picks = picks(Some(&names), names.len(), options)?;
    // pandas saves a frame's index under such names.
    picks.retain(|pick| options.columns.is_some() || !names[pick.source].starts_with("__index_level_"));
    let kinds = picks.iter().map(|pick| {
        let title = column_title(Some(&names), pick.source);
        match kind(&schema.column(pick.source)) {
            Some(Kind::Text) if pick.category.is_none() => {
                Err(text_column_help(fault!("{title} is text"), Some(&names), pick.source))
            }
            Some(kind) => Ok(kind),
            None => Err(fault!("{title} holds dates, lists or other values that are not plain numbers")
                .help("leave it out with `columns =`")),
        }
    });
    let kinds = kinds.collect::<Result<Vec<_>>>()?;
    let heights: Vec<usize> =
        file.metadata().row_groups()[groups.clone()].iter().map(|group| group.num_rows() as usize).collect();
    let rows = heights.iter().fold(0usize, |rows, &height| rows.saturating_add(height));

    let mut columns = Dense::scratch(picks.len(), rows, Element::F64)?;
    let spaces = parallel::split(columns.as_mut_slice::<f64>(), picks.iter().map(|_| rows));
    let dictionaries = parallel::map(picks.iter().zip(&kinds).zip(spaces).collect(), |((pick, &kind), space)| {
        let mut dictionary = Dictionary::default();
        for (group, space) in groups.clone().zip(parallel::split(space, heights.iter().copied())) {
            let reader =
                file.get_row_group(group).and_then(|group| group.get_column_reader(pick.source)).map_err(corrupt)?;
            match (reader, kind, pick.category) {
                // As Floats, large identifiers would run together.
                (ColumnReader::Int64ColumnReader(reader), Kind::Signed | Kind::Unsigned, Some(_)) => {
                    let whole = |id: i64| if kind == Kind::Signed { i128::from(id) } else { (id as u64).into() };
                    fill(reader, space, |&id| dictionary.code(&whole(id).to_string()))?
                }
                (reader, Kind::Text, _) | (reader, _, None) => read_column(reader, kind, space, &mut dictionary)?,
                (reader, ..) => {
                    read_column(reader, kind, space, &mut dictionary)?;
                    code_numbers(space, &mut dictionary)?
                }
            }
        }
        Ok(dictionary)
    })?;
    let coded = picks.iter().zip(dictionaries).enumerate();
    let coded = coded.filter_map(|(col, (pick, Dictionary { names, .. }))| {
        Some(Coded { col, rows: 0..rows, category: pick.category?, names })
    });
    let coded: Vec<_> = coded.collect();
    let all_are = |wanted: Kind| coded.is_empty() && !kinds.is_empty() && kinds.iter().all(|&kind| kind == wanted);
    let element = if all_are(Kind::Single) {
        Element::F32
    } else if all_are(Kind::Truth) {
        Element::Mask
    } else {
        Element::F64
    };
    let matrix = columns.transposed().converted(element)?.row_major()?.into();
    Ok(Table { names: Some(picks.iter().map(|pick| names[pick.source].clone()).collect()), matrix, coded })
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Truth,
    Single,
    Signed,
    Unsigned,
    /// A whole number of units of ten to the minus this.
    Decimal(i32),
    Text,
}

fn kind(column: &ColumnDescriptor) -> Option<Kind> {
    use ConvertedType as Converted;
    Some(match (column.physical_type(), column.converted_type(), column.logical_type_ref()) {
        _ if column.max_rep_level() > 0 => return None,
        (_, Converted::DECIMAL, _) => Kind::Decimal(column.type_scale()),
        (_, Converted::UINT_8 | Converted::UINT_16 | Converted::UINT_32 | Converted::UINT_64, _) => Kind::Unsigned,
        (_, Converted::INT_8 | Converted::INT_16 | Converted::INT_32 | Converted::INT_64, _) => Kind::Signed,
        (Physical::BOOLEAN, ..) => Kind::Truth,
        (Physical::FLOAT, ..) | (_, _, Some(LogicalType::Float16)) => Kind::Single,
        (Physical::DOUBLE | Physical::INT32 | Physical::INT64, Converted::NONE, None | Some(LogicalType::Unknown)) => {
            Kind::Signed
        }
        (Physical::BYTE_ARRAY, ..) => Kind::Text,
        _ => return None,
    })
}

fn read_column(reader: ColumnReader, kind: Kind, space: &mut [f64], dictionary: &mut Dictionary) -> Result<()> {
    let whole = |signed: i128, unsigned: u64| match kind {
        Kind::Unsigned => Ok(unsigned as f64),
        // Going through text rounds once.
        Kind::Decimal(scale) => super::lines::number(&format!("{signed}e{}", -i64::from(scale))),
        _ => Ok(signed as f64),
    };
    let mut of_bytes = |bytes: &[u8]| match (kind, bytes) {
        (Kind::Text, _) => dictionary.code(&String::from_utf8_lossy(bytes)),
        (Kind::Single, &[low, high]) => Ok(half::f16::from_le_bytes([low, high]).to_f64()),
        (_, [first, rest @ ..]) if rest.len() < 16 => {
            whole(rest.iter().fold(i128::from(*first as i8), |number, &byte| number << 8 | i128::from(byte)), 0)
        }
        _ => Err(fault!("a decimal column has more than 38 digits")),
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
        ColumnReader::Int96ColumnReader(_) => Err(fault!("a column holds timestamps")),
    }
}

/// A null becomes nan.
fn fill<T: DataType>(
    mut reader: ColumnReaderImpl<T>,
    space: &mut [f64],
    mut convert: impl FnMut(&T::T) -> Result<f64>,
) -> Result<()> {
    let (mut values, mut levels) = (Vec::new(), Vec::new());
    for batch in space.chunks_mut(BATCH) {
        values.clear();
        levels.clear();
        let (records, present, _) =
            reader.read_records(batch.len(), Some(&mut levels), None, &mut values).map_err(corrupt)?;
        if records != batch.len() {
            return Err(fault!("the file is corrupt: a column has fewer rows than its header promises"));
        }
        // A value is present at the highest level; if none is, no values are left to take.
        let (full, mut values) = (levels.iter().copied().max(), values[..present].iter());
        for (row, slot) in batch.iter_mut().enumerate() {
            *slot = (levels.get(row).copied() == full)
                .then(|| values.next())
                .flatten()
                .map_or(Ok(f64::NAN), &mut convert)?;
        }
    }
    Ok(())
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

pub fn write(out: &mut Output, strips: &dyn Strips, names: &Names) -> Result<()> {
    let failed = |error: ParquetError| fault!("{error}");
    let mut writer = begin(out, &strips.shape(), names).map_err(failed)?;
    strips.visit(0, &mut |first, matrix| {
        write_rows(&mut writer, &matrix.to_dense()?, names.labels.as_ref().map(|labels| &labels[first..]))
            .map_err(failed)
    })?;
    writer.close().map(drop).map_err(failed)
}

fn begin<W: Write + Send>(out: W, shape: &Shape, names: &Names) -> parquet::errors::Result<SerializedFileWriter<W>> {
    let labelled = usize::from(names.labels.is_some());
    let field = |position: usize| {
        let unnamed = position.checked_sub(labelled).map_or("label".into(), |col| col.to_string());
        let name = names.columns.as_ref().map_or(&*unnamed, |columns| columns[position]);
        let (physical, logical) = match shape.element {
            _ if position < labelled => (Physical::BYTE_ARRAY, Some(LogicalType::String)),
            Element::Mask => (Physical::BOOLEAN, None),
            Element::F32 => (Physical::FLOAT, None),
            Element::F64 => (Physical::DOUBLE, None),
        };
        Type::primitive_type_builder(name, physical)
            .with_repetition(Repetition::REQUIRED)
            .with_logical_type(logical)
            .build()
            .map(Arc::new)
    };
    let fields = (0..labelled + shape.cols).map(field).collect::<std::result::Result<_, _>>()?;
    let schema = Type::group_type_builder("matrix").with_fields(fields).build()?;
    let properties =
        WriterProperties::builder().set_compression(Compression::SNAPPY).set_dictionary_enabled(false).build();
    SerializedFileWriter::new(out, schema.into(), properties.into())
}

fn write_rows<W: Write + Send>(
    writer: &mut SerializedFileWriter<W>,
    dense: &Dense,
    labels: Option<&[&str]>,
) -> parquet::errors::Result<()> {
    let labelled = usize::from(labels.is_some());
    for first in (0..dense.rows()).step_by(ROW_GROUP) {
        let (rows, mut group, mut position) = (first..dense.rows().min(first + ROW_GROUP), writer.next_row_group()?, 0);
        while let Some(mut column) = group.next_column()? {
            let numbers = || rows.clone().map(|row| dense.get(row, position - labelled));
            match (labels.filter(|_| position == 0), dense.element()) {
                (Some(labels), _) => {
                    let texts: Vec<ByteArray> = labels[rows.clone()].iter().map(|&label| label.into()).collect();
                    column.typed::<ByteArrayType>().write_batch(&texts, None, None)
                }
                (_, Element::Mask) => {
                    column.typed::<BoolType>().write_batch(&numbers().map(|x| x != 0.0).collect::<Vec<_>>(), None, None)
                }
                (_, Element::F32) => column.typed::<FloatType>().write_batch(
                    &numbers().map(|x| x as f32).collect::<Vec<_>>(),
                    None,
                    None,
                ),
                (_, Element::F64) => {
                    column.typed::<DoubleType>().write_batch(&numbers().collect::<Vec<_>>(), None, None)
                }
            }?;
            column.close()?;
            position += 1;
        }
        group.close()?;
    }
    Ok(())
}
