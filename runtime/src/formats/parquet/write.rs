//! Writes a matrix as Parquet, a column for each of its own.

use std::io::Write;
use std::sync::Arc;

use marlin_compiler::facts::{Element, Shape};
use marlin_compiler::fault;
use parquet::basic::{Compression, LogicalType, Repetition, Type as Physical};
use parquet::data_type::{BoolType, ByteArray, ByteArrayType, DoubleType, FloatType};
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::Type;

use crate::base::Result;
use crate::formats::Strips;
use crate::formats::arguments::{Names, RowLabels};
use crate::formats::output::Output;
use crate::matrix::Dense;

/// A reader must hold a whole row group, so each has about this many cells, but enough rows to be worth its metadata.
const GROUP_CELLS: usize = 1 << 20;
const LEAST_GROUP_ROWS: usize = 1 << 12;

pub fn write(out: &mut Output, strips: &dyn Strips, names: &Names) -> Result<()> {
    let failed = |error: ParquetError| fault!("{error}");
    let mut writer = begin(out, &strips.shape(), names).map_err(failed)?;
    strips.visit(0, &mut |first, matrix| {
        write_rows(&mut writer, &matrix.to_dense()?, names.labels.as_ref().map(|labels| (labels, first)))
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
    labels: Option<(&RowLabels, usize)>,
) -> parquet::errors::Result<()> {
    let labelled = usize::from(labels.is_some());
    let height = (GROUP_CELLS / dense.cols().max(1)).max(LEAST_GROUP_ROWS);
    for first in (0..dense.rows()).step_by(height) {
        let (rows, mut group, mut position) = (first..dense.rows().min(first + height), writer.next_row_group()?, 0);
        while let Some(mut column) = group.next_column()? {
            let numbers = || rows.clone().map(|row| dense.get(row, position - labelled));
            match (labels.filter(|_| position == 0), dense.element()) {
                (Some((labels, first)), _) => {
                    let texts: Vec<ByteArray> = rows.clone().map(|row| (*labels.of(first + row)).into()).collect();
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
