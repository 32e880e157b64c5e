//! Parquet tables of numbers, texts and lists of numbers.

mod schema;
mod source;
mod values;
mod write;

use std::ops::Range;

use marlin_compiler::diagnostic::Fault;
use marlin_compiler::facts::Element;
use marlin_compiler::fault;
use parquet::errors::ParquetError;
use parquet::file::reader::{FileReader, SerializedFileReader};

use super::arguments::ReadOptions;
use super::table::{Coded, Dictionary, Pick, Table, column_title, mask_unless_missing, picks, text_column_help};
use super::{input, partitions};
use crate::base::{Result, parallel};
use crate::matrix::Dense;
use crate::storage::{self, Source};
use schema::{Kind, Schema};
use source::SharedFile;
use values::Space;
pub use write::write;

const BATCH_BYTES: u64 = 16 << 20;

fn corrupt(error: ParquetError) -> Fault {
    fault!("the file is truncated or corrupt: {error}")
}

pub fn read(path: &Source, options: &ReadOptions) -> Result<Table> {
    if path.is_regular() && !input::is_gzip(path) {
        return with_file(path, |file, bytes| read_table(file, Some(bytes), 0..file.num_row_groups(), options));
    }
    let bytes = bytes::Bytes::from_owner(input::Contents(input::contents(path)?));
    super::guarded(|| {
        let file = SerializedFileReader::new(bytes).map_err(corrupt)?;
        read_table(&file, None, 0..file.num_row_groups(), options)
    })
}

fn with_file<T>(path: &Source, work: impl FnOnce(&dyn FileReader, &SharedFile) -> Result<T>) -> Result<T> {
    let file = SharedFile::open(path).map_err(input::io_fault)?;
    super::guarded(|| work(&SerializedFileReader::new(file.clone()).map_err(corrupt)?, &file))
}

/// The number of its row groups, and of its cells.
pub fn outline(path: &Source) -> Result<(usize, f64)> {
    with_file(path, |file, _| {
        let chunks = file.metadata().row_groups().iter().flat_map(|group| group.columns());
        Ok((file.num_row_groups(), chunks.map(|chunk| chunk.num_values() as f64).sum()))
    })
}

/// Touches only the bytes of these row groups, and of a column's first list.
pub fn read_groups(path: &Source, groups: Range<usize>, options: &ReadOptions) -> Result<Table> {
    // A local file is read page by page, which holds less.
    with_file(path, |file, bytes| read_table(file, storage::is_remote(path).then_some(bytes), groups, options))
}

/// A column of the file, and the columns of the result that it gives.
struct Picked {
    pick: Pick,
    kind: Kind,
    title: String,
    /// How long its lists are, if it holds any.
    length: Option<usize>,
}

impl Picked {
    fn of(file: &dyn FileReader, schema: &Schema, pick: Pick, is_asked_for: bool) -> Result<Picked> {
        let (column, title) = (&schema.columns[pick.source], column_title(Some(&schema.names), pick.source));
        let refuse = |what: &str| Err(fault!("{title} holds {what}").help("leave it out with `columns =`"));
        let kind = match column.kind {
            None => return refuse("dates, durations, nested lists or other values that are not plain numbers"),
            Some(Kind::Text) if column.is_list => return refuse("lists of text"),
            // Such as the positions and the values of Spark's sparse vectors, which mean nothing apart.
            Some(_) if column.is_list && column.is_nested && !is_asked_for => return refuse("lists inside records"),
            Some(_) if column.is_list && pick.category.is_some() => return refuse("lists, which cannot be categories"),
            Some(Kind::Text) if pick.category.is_none() => {
                return Err(fault!("{title} is text").help(text_column_help(Some(&schema.names), pick.source)));
            }
            Some(kind) => kind,
        };
        let length = match column.is_list.then(|| values::first_length(file, pick.source)).transpose()? {
            Some(None) if file.metadata().file_metadata().num_rows() > 0 => {
                return refuse("no list that shows its width");
            }
            found => found.map(Option::unwrap_or_default),
        };
        Ok(Picked { pick, kind, title, length })
    }

    fn width(&self) -> usize {
        self.length.unwrap_or(1)
    }
}

/// How many of the picked columns to load at a time, and the runs of bytes of each such batch.
fn batches(
    file: &dyn FileReader,
    bytes: &SharedFile,
    groups: Range<usize>,
    picked: &[Picked],
) -> (usize, Vec<Vec<Range<u64>>>) {
    let runs = |picked: &[Picked]| {
        let groups = file.metadata().row_groups()[groups.clone()].iter();
        let chunks = groups.flat_map(|group| picked.iter().map(|one| group.column(one.pick.source).byte_range()));
        bytes.runs_of(chunks.map(|(start, length)| start..start.saturating_add(length)).collect())
    };
    let total: u64 = runs(picked).iter().map(|run| run.end - run.start).sum();
    let width =
        picked.len().div_ceil(total.div_ceil(BATCH_BYTES).max(1) as usize).max(1).next_multiple_of(parallel::threads());
    (width, picked.chunks(width).map(runs).collect())
}

/// With `bytes`, some columns are loaded at a time, and the next are on their way while those are decoded.
fn read_table(
    file: &dyn FileReader,
    bytes: Option<&SharedFile>,
    groups: Range<usize>,
    options: &ReadOptions,
) -> Result<Table> {
    let schema = Schema::of(file.metadata().file_metadata());
    let mut picks = picks(Some(&schema.names), schema.names.len(), |col| schema.columns[col].is_index, options)?;
    let picked = picks.own.iter().map(|&pick| Picked::of(file, &schema, pick, options.columns.is_some()));
    let picked = picked.collect::<Result<Vec<_>>>()?;
    let mut starts = vec![0];
    picked.iter().for_each(|one| starts.push(starts[starts.len() - 1] + one.width()));
    let heights: Vec<usize> =
        file.metadata().row_groups()[groups.clone()].iter().map(|group| group.num_rows() as usize).collect();
    let rows = heights.iter().fold(0usize, |rows, &height| rows.saturating_add(height));

    let mut columns = Dense::scratch(starts[picked.len()], rows, Element::F64)?;
    let spaces = parallel::split(columns.as_mut_slice::<f64>(), picked.iter().map(|one| one.width() * rows));
    let decode = |(one, cells): (&Picked, &mut [f64])| {
        let (mut dictionary, mut first) = (Dictionary::default(), 0);
        let column = file.metadata().file_metadata().schema_descr().column(one.pick.source);
        for (group, &height) in groups.clone().zip(&heights) {
            let reader = file.get_row_group(group).and_then(|group| group.get_column_reader(one.pick.source));
            let space = Space { cells, stride: rows, rows: first..first + height, length: one.length, column: &column };
            reader
                .map_err(corrupt)
                .and_then(|reader| values::read(reader, one.kind, one.pick.category.is_some(), space, &mut dictionary))
                .map_err(|fault| fault.within(&one.title))?;
            first += height;
        }
        Ok(dictionary)
    };
    let (mut waiting, mut dictionaries) = (picked.iter().zip(spaces), Vec::new());
    if let Some(bytes) = bytes {
        let (width, batches) = batches(file, bytes, groups.clone(), &picked);
        bytes.expect(batches.iter().flatten().cloned());
        for runs in &batches {
            bytes.load(runs)?;
            dictionaries.extend(parallel::map(waiting.by_ref().take(width).collect(), decode)?);
        }
    }
    dictionaries.extend(parallel::map(waiting.collect(), decode)?);
    let coded = picked.iter().zip(&starts).zip(dictionaries).filter_map(|((one, &col), Dictionary { names, .. })| {
        Some(Coded { col, rows: 0..rows, category: one.pick.category?, names })
    });
    let coded: Vec<_> = coded.collect();
    let all_are = |wanted: Kind| coded.is_empty() && !picked.is_empty() && picked.iter().all(|one| one.kind == wanted);
    let dense = match columns.transposed() {
        dense if all_are(Kind::Single) => dense.converted(Element::F32)?,
        dense if all_are(Kind::Truth) => mask_unless_missing(dense)?,
        dense => dense,
    };
    let names = picked.iter().flat_map(|one| std::iter::repeat_n(&schema.names[one.pick.source], one.width()));
    picks.added.iter_mut().for_each(|added| added.after = starts[added.after]);
    partitions::add_to(
        Table { names: Some(names.cloned().collect()), matrix: dense.row_major()?.into(), coded },
        &picks.added,
    )
}
