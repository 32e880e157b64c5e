//! Reading and writing matrices: which files a path means, and which format each has.

mod arguments;
mod delimited;
mod edges;
mod idx;
mod indexed_rows;
mod input;
mod libsvm;
mod lines;
mod matrix_market;
mod npy;
mod npz;
mod output;
mod parquet;
pub mod parts;
mod plot;
mod table;

use std::path::{Path, PathBuf};

use marlin_compiler::blocks::Window;
use marlin_compiler::diagnostic::quoted_list;
use marlin_compiler::facts::{Constant, Facts, GraphFacts, Shape};
use marlin_compiler::fault;
use marlin_compiler::ops::Op;

use crate::kernels::join::join;
use crate::matrix::Matrix;
use crate::value::Value;
use crate::{Context, Result};
use arguments::{Names, ReadOptions};
pub use edges::read as read_graph;
pub use plot::plot;
use table::Table;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Format {
    /// With the separator that `write` uses.
    Delimited(char),
    MatrixMarket,
    Npy,
    Npz,
    Parquet,
    Idx,
    IndexedRows,
}

/// The names for `format =`, which are also the files' endings.
const FORMATS: [(&str, Format); 10] = [
    ("csv", Format::Delimited(',')),
    ("tsv", Format::Delimited('\t')),
    ("txt", Format::Delimited(' ')),
    ("dat", Format::Delimited(' ')),
    ("mtx", Format::MatrixMarket),
    ("npy", Format::Npy),
    ("npz", Format::Npz),
    ("parquet", Format::Parquet),
    ("idx", Format::Idx),
    ("rows", Format::IndexedRows),
];

impl Format {
    fn of(path: &Path, given: Option<&str>) -> Result<Format> {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let name = name.trim_end_matches(".gz");
        let ending = if name.ends_with("-ubyte") { "idx" } else { name.rsplit('.').next().unwrap_or("") };
        let wanted = given.map_or(ending.into(), str::to_lowercase);
        FORMATS.iter().find(|format| format.0 == wanted).map(|format| format.1).ok_or_else(|| {
            let formats = format!("`format =` takes {}", quoted_list(FORMATS.map(|format| format.0)));
            match (given, ending) {
                (Some(given), _) => fault!("there is no format `{given}`").help(formats),
                (_, "xlsx" | "xls" | "ods") => fault!("spreadsheets are not supported").help("save the sheet as CSV"),
                (_, "libsvm" | "svm") => fault!("this is a LIBSVM file").help("write `val (X, y) = read_libsvm(path)`"),
                _ => fault!("the file's ending does not tell its format").help(formats),
            }
        })
    }
}

fn in_file<T>(path: &Path, work: impl FnOnce() -> Result<T>) -> Result<T> {
    work().map_err(|fault| fault.within(format!("cannot `read` {}", path.display())))
}

/// The operands are those of [`Op::Read`].
pub fn read(args: &[Value]) -> Result<Matrix> {
    let options = ReadOptions::of_read(args)?;
    let tables = read_tables(args[0].text(), &options)?;
    coded_and_stacked(tables, options.levels_from.map(|path| levels_in(path, &options)).transpose()?, &options)
}

fn coded_and_stacked(
    mut tables: Vec<(PathBuf, Table)>,
    known: Option<table::Levels>,
    options: &ReadOptions,
) -> Result<Matrix> {
    if !options.categories.is_empty() {
        table::code_categories(&mut tables, known)?;
    }
    stack(tables)
}

fn levels_in<'a>(path: &'a str, options: &ReadOptions) -> Result<table::Levels<'a>> {
    let only_categories = ReadOptions { columns: Some(options.categories.clone()), ..options.clone() };
    Ok(table::Levels {
        source: path,
        names: table::sorted_levels(&read_tables(path, &only_categories)?, options.categories.len()),
    })
}

/// The operands are those of [`Op::Levels`].
pub fn levels(args: &[Value]) -> Result<Value> {
    let names = levels_in(args[0].text(), &ReadOptions::of_levels(args)?)?.names.swap_remove(0);
    Ok(Value::List(names.into_iter().map(|name| Value::String(name.into())).collect::<Vec<_>>().into()))
}

/// The operands are those of [`Op::ReadLibsvm`].
pub fn read_libsvm(args: &[Value]) -> Result<Value> {
    read_libsvm_files(input::files(args[0].text())?, args)
}

fn read_libsvm_files(files: Vec<PathBuf>, args: &[Value]) -> Result<Value> {
    let cols = args[1].given().map(|cols| arguments::count(cols, "cols")).transpose()?;
    let mut examples = libsvm::Examples::default();
    for path in files {
        in_file(&path, || input::with_text(&path, |text| examples.add(text, cols)))?;
    }
    examples.finish(cols)
}

fn read_tables(path: &str, options: &ReadOptions) -> Result<Vec<(PathBuf, Table)>> {
    let read_one = |path: PathBuf| in_file(&path, || read_file(&path, options)).map(|table| (path, table));
    input::files(path)?.into_iter().map(read_one).collect()
}

fn read_file(path: &Path, options: &ReadOptions) -> Result<Table> {
    let format = Format::of(path, options.format)?;
    if let Some(argument) = options.text_only_argument().filter(|_| !matches!(format, Format::Delimited(_))) {
        return Err(fault!("`{argument}` is only for delimited text"));
    }
    let matrix = match format {
        Format::Delimited(_) => return input::with_text(path, |text| delimited::read(text, options)),
        Format::Parquet => return parquet::read(path, options),
        Format::MatrixMarket => input::with_text(path, matrix_market::read)?,
        Format::IndexedRows => input::with_text(path, indexed_rows::read)?.into(),
        Format::Npy => npy::read(input::open(path)?)?.into(),
        Format::Npz => npz::read(&input::contents(path)?)?,
        Format::Idx => idx::read(&input::contents(path)?)?.into(),
    };
    Table::of_numbers(matrix, options)
}

/// The rows of all files, one after another.
fn stack(mut tables: Vec<(PathBuf, Table)>) -> Result<Matrix> {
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

/// A matrix to write, which may be too large to look at all at once.
pub trait Strips {
    fn shape(&self) -> Shape;
    fn nonzeros(&self) -> Result<usize>;
    /// Shows each strip of rows (axis 0) or of columns in order, with its first row or column.
    fn visit(&self, axis: usize, visitor: &mut dyn FnMut(usize, &Matrix) -> Result<()>) -> Result<()>;
    /// Has each strip of rows written by whoever holds it.
    fn write_in_parts(&self, context: &Context, writing: parts::Writing) -> Result<()>;
}

impl Strips for Matrix {
    fn shape(&self) -> Shape {
        Matrix::shape(self)
    }

    fn nonzeros(&self) -> Result<usize> {
        Ok(self.to_sparse()?.nnz())
    }

    fn visit(&self, _: usize, visitor: &mut dyn FnMut(usize, &Matrix) -> Result<()>) -> Result<()> {
        visitor(0, self)
    }

    fn write_in_parts(&self, context: &Context, writing: parts::Writing) -> Result<()> {
        writing.part(context, &Window::whole(self.shape().size()), self)
    }
}

/// The operands are those of [`Op::Write`], with `strips` for its matrix.
pub fn write(context: &Context, args: &[Value], strips: &dyn Strips) -> Result<()> {
    if let Value::Graph(graph) = &args[4] {
        let labels = (0..graph.vertices()).map(|vertex| Value::String(graph.labels().of(vertex).into()));
        return write(context, &[&args[..4], &[Value::Tuple(labels.collect())]].concat(), strips);
    }
    let (text, path) = (args[0].text(), Path::new(args[0].text()));
    let is_npy = || Format::of(path, args[2].given().map(Value::text)).is_ok_and(|format| format == Format::Npy);
    let has_plain_draft = || !input::is_gzip(path) && (path.is_file() || !path.exists());
    let written = Names::of_write(args, &strips.shape()).and_then(|names| match args[1] {
        _ if text.ends_with(std::path::is_separator) => parts::write_folder(context, args, strips),
        Value::Blocks(_) if is_npy() && has_plain_draft() && names.is_empty() => {
            parts::write_npy(context, path, strips)
        }
        _ => write_file(context, args, strips),
    });
    written.map_err(|fault| fault.within(format!("cannot `write` {text}")))
}

fn write_file(context: &Context, args: &[Value], strips: &dyn Strips) -> Result<()> {
    let path = Path::new(args[0].text());
    let (format, names) =
        (Format::of(path, args[2].given().map(Value::text))?, Names::of_write(args, &strips.shape())?);
    if !names.is_empty() && !matches!(format, Format::Delimited(_) | Format::Parquet) {
        return Err(fault!("only delimited text and Parquet can hold `columns` and `labels`"));
    }
    output::replace(context, path, |out| match format {
        Format::Delimited(separator) => delimited::write(out, strips, separator, &names),
        Format::MatrixMarket => matrix_market::write(out, strips),
        Format::Npy => npy::write(out, strips),
        Format::Npz => npz::write(out, strips),
        Format::Parquet => parquet::write(out, strips, &names),
        Format::IndexedRows => indexed_rows::write(out, strips),
        Format::Idx => Err(fault!("IDX files can only be read").help("save it as `.npy`")),
    })
}

/// What a file operator would give, for `explain`. Formats without sizes in a header are read in full.
pub fn probe(op: &Op, args: &[Constant]) -> Option<Facts> {
    probe_header(op, args).or_else(|| {
        let args: Vec<Value> = args.iter().map(Value::from).collect();
        let path = Path::new(args[0].text());
        match op {
            _ if path.exists() && !path.is_file() && !path.is_dir() => None,
            Op::Graph(_) => read_graph(&args)
                .ok()
                .map(|graph| Facts::Graph(GraphFacts { traits: graph.traits().ok(), ..graph.facts() })),
            Op::ReadLibsvm => read_libsvm(&args).ok().map(|pair| pair.facts()),
            _ => read(&args).ok().map(|matrix| Facts::Matrix(matrix.exact_shape().into())),
        }
    })
}

/// The same, only for the files whose header tells.
pub fn probe_header(op: &Op, args: &[Constant]) -> Option<Facts> {
    let args: Vec<Value> = args.iter().map(Value::from).collect();
    let (path, options) = (Path::new(args[0].text()), (*op == Op::Read).then(|| ReadOptions::of_read(&args).ok())??);
    let shape = match Format::of(path, options.format).ok().filter(|_| path.is_file() && options.columns.is_none())? {
        Format::Npy => npy::shape(input::open(path).ok()?),
        Format::MatrixMarket => matrix_market::shape(input::open(path).ok()?),
        _ => return None,
    };
    shape.ok().map(|shape| Facts::Matrix(shape.into()))
}

/// Runs another crate's decoder, which may panic over a damaged file.
fn guarded<T>(decode: impl FnOnce() -> Result<T>) -> Result<T> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(decode))
        .unwrap_or_else(|_| Err(fault!("the file is corrupt")))
}

/// The regular files that an operator reads, as they are now.
pub fn versions(op: &Op, args: &[Value]) -> Vec<parts::Version> {
    let positions: &[usize] = match op {
        Op::Read => &[0, 8],
        Op::Levels | Op::ReadLibsvm => &[0],
        Op::Graph(marlin_compiler::ops::GraphOp::Read) => &[0, 4],
        _ => &[],
    };
    let paths = positions.iter().filter_map(|&position| input::files(args[position].given()?.text()).ok()).flatten();
    paths.filter_map(|path| parts::Version::of(std::path::absolute(path).ok()?)).collect()
}
