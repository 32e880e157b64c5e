//! `read`, `levels`, `names` and `read_libsvm`: each file in its format, and the files' rows one after another.

use std::path::{Path, PathBuf};

use marlin_compiler::fault;

use super::arguments::{self, ReadOptions};
use super::listing::Listing;
use super::table::{self, Table};
use super::{
    Format, delimited, idx, indexed_rows, input, libsvm, matrix_market, npy, npz, parquet, safetensors, workbook,
};
use crate::base::Result;
use crate::kernels::join::join;
use crate::matrix::Matrix;
use crate::storage::{self, Source};
use crate::value::Value;

pub(super) fn in_file<T>(path: &Path, work: impl FnOnce() -> Result<T>) -> Result<T> {
    work().map_err(|fault| input::minding_encoding(fault).within(format!("cannot `read` {}", path.display())))
}

/// The operands are those of the primitive `read`.
pub fn read(args: &[Value]) -> Result<Matrix> {
    ReadOptions::of_read(args).and_then(|_| read_listed(&Listing::of(args[0].text())?, args))
}

pub fn read_listed(listing: &Listing, args: &[Value]) -> Result<Matrix> {
    let options = ReadOptions::of_read(args)?;
    let tables = read_tables(listing, &options)?;
    coded_and_stacked(tables, options.levels_from.map(|path| levels_in(path, &options)).transpose()?, &options)
}

pub(super) fn coded_and_stacked(
    mut tables: Vec<(PathBuf, Table)>,
    known: Option<table::Levels>,
    options: &ReadOptions,
) -> Result<Matrix> {
    if !options.categories.is_empty() {
        table::code_categories(&mut tables, known)?;
    }
    stack(tables)
}

pub(super) fn levels_in<'a>(path: &'a str, options: &ReadOptions) -> Result<table::Levels<'a>> {
    let only_categories = ReadOptions { columns: Some(options.categories.clone()), ..options.clone() };
    Ok(table::Levels {
        source: path,
        names: table::sorted_levels(&read_tables(&Listing::of(path)?, &only_categories)?, options.categories.len()),
    })
}

/// The operands are those of the primitive `levels`.
pub fn levels(args: &[Value]) -> Result<Value> {
    let names = levels_in(args[0].text(), &ReadOptions::of_levels(args)?)?.names.swap_remove(0);
    Ok(list_of(names))
}

/// The operands are those of the primitive `names`.
pub fn names(args: &[Value]) -> Result<Value> {
    let path = &Source::at(args[0].text());
    in_file(path, || match Format::of(path, None) {
        Ok(Format::Npz) | Err(_) => npz::names(path).map(list_of),
        Ok(Format::Safetensors) => safetensors::names(path).map(list_of),
        Ok(Format::Workbook) => workbook::names(path).map(list_of),
        _ => Err(fault!("`names` is only for `.npz`, `.safetensors` and `.xlsx` files")),
    })
}

fn list_of(names: Vec<String>) -> Value {
    Value::List(names.into_iter().map(|name| Value::String(name.into())).collect::<Vec<_>>().into())
}

/// The operands are those of the primitive `read_libsvm`.
pub fn read_libsvm(args: &[Value]) -> Result<Value> {
    let listing = Listing::of(args[0].text())?;
    listing.unless_changed(read_libsvm_files(&listing.sources(), args))
}

pub(super) fn read_libsvm_files(files: &[Source], args: &[Value]) -> Result<Value> {
    let cols = args[1].given().map(|cols| arguments::count(cols, "cols")).transpose()?;
    let zero_based = args[2].given().map(Value::holds);
    let read_one = |_, path: &Source| {
        let examples = input::with_text(path, None, |text| libsvm::Examples::of(text, zero_based));
        examples
            .map_err(|fault| fault.within(format!("cannot `read` {}", path.display())))
            .map(|examples| (path.to_path_buf(), examples))
    };
    libsvm::stack(storage::read_each(files, true, read_one)?, cols)
}

fn read_tables(listing: &Listing, options: &ReadOptions) -> Result<Vec<(PathBuf, Table)>> {
    let read_one = |number: usize, path: &Source| {
        let options = ReadOptions { partitions: &listing.files[number].partitions, ..options.clone() };
        Ok((path.to_path_buf(), in_file(path, || read_file(path, &options))?))
    };
    listing.unless_changed(storage::read_each(
        &listing.sources(),
        options.needs_all_of(&listing.files[0].source),
        read_one,
    ))
}

pub(super) fn read_file(path: &Source, options: &ReadOptions) -> Result<Table> {
    let matrix = match options.format_of(path)? {
        Format::Delimited(_) => return input::with_text(path, options.encoding, |text| delimited::read(text, options)),
        Format::Parquet => return parquet::read(path, options),
        Format::Workbook => return workbook::read(path, options),
        Format::MatrixMarket => input::with_text(path, options.encoding, matrix_market::read)?,
        Format::IndexedRows => input::with_text(path, options.encoding, indexed_rows::read)?.into(),
        Format::Npy => npy::read(input::open_whole(path)?)?.into(),
        Format::Npz => npz::read(path, options.name)?,
        Format::Safetensors => safetensors::read(path, options.name)?.into(),
        Format::Idx => idx::read(&input::contents(path)?)?.into(),
    };
    Table::of_numbers(matrix, options)
}

/// The rows of all files, one after another. A file without rows may not know its columns, and has no say.
fn stack(mut tables: Vec<(PathBuf, Table)>) -> Result<Matrix> {
    let widest = tables.iter().map(|(_, table)| table.matrix.cols()).max();
    match tables.iter().any(|(_, table)| table.matrix.rows() > 0) {
        true => tables.retain(|(_, table)| table.matrix.rows() > 0),
        false => tables.retain(|(_, table)| Some(table.matrix.cols()) == widest),
    }
    let (first_path, first) = &tables[0];
    for (path, table) in &tables[1..] {
        let (cols, expected, first_path) = (table.matrix.cols(), first.matrix.cols(), first_path.display());
        in_file(path, || match (&table.names, &first.names) {
            _ if cols != expected => Err(fault!("it has {cols} columns, but {first_path} has {expected}")),
            (Some(names), Some(expected)) if names != expected => {
                Err(fault!("its header differs from that of {first_path}")
                    .help("pick the columns by name with `columns =`"))
            }
            _ => Ok(()),
        })?;
    }
    if tables.len() == 1 {
        return Ok(tables.remove(0).1.matrix);
    }
    let parts: Vec<Value> = tables.into_iter().map(|(_, table)| table.matrix.into()).collect();
    join(&vec![1; parts.len()], true, &parts)
}
