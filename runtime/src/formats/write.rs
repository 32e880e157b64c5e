//! `write`: a file in its format, or a folder of parts.

use std::path::Path;

use marlin_compiler::facts::Shape;
use marlin_compiler::fault;

use super::arguments::Names;
use super::links::Target;
use super::output::Output;
use super::{Format, delimited, indexed_rows, input, matrix_market, npy, npz, output, parquet, parts};
use crate::base::{Context, Result};
use crate::matrix::Matrix;
use crate::storage::{self, Receipt};
use crate::value::Value;

/// A matrix to write, which may be too large to look at all at once.
pub trait Strips {
    fn shape(&self) -> Shape;
    fn nonzeros(&self) -> Result<usize>;
    /// Shows each strip of rows (axis 0) or of columns in order, with its first row or column.
    fn visit(&self, axis: usize, visitor: &mut dyn FnMut(usize, &Matrix) -> Result<()>) -> Result<()>;

    /// Has each strip of rows written by whoever holds it. The receipts are in their order.
    fn write_in_parts(&self, context: &Context, plan: &parts::Plan) -> Result<Vec<Receipt>> {
        let mut receipts = Vec::new();
        self.visit(0, &mut |first, strip| {
            plan.for_rows(first..first + strip.rows())?.part(context, first, strip).map(|own| receipts.push(own))
        })?;
        Ok(receipts)
    }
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
}

/// The operands are those of the primitive `write`, with `strips` for its matrix.
pub fn write(context: &Context, args: &[Value], strips: &dyn Strips) -> Result<()> {
    let (text, path) = (args[0].text(), Path::new(args[0].text()));
    let is_npy = || Format::of(path, args[2].given().map(Value::text)).is_ok_and(|format| format == Format::Npy);
    let is_replaced = |target| matches!(target, Target::Path(target) if target.is_file() || !target.exists());
    let has_plain_draft =
        || !input::is_gzip(path) && !storage::is_remote(path) && Target::of(path).is_ok_and(is_replaced);
    let written = Names::of_write(args, &strips.shape()).and_then(|names| match args[1] {
        _ if text.ends_with(std::path::is_separator) => {
            parts::write_folder(context, args, names.labels.as_ref(), strips)
        }
        Value::Blocks(_) if is_npy() && has_plain_draft() && names.is_empty() => {
            parts::write_npy(context, path, strips)
        }
        _ => output::replace(context, path, filling(args, strips)?),
    });
    written.map_err(|fault| fault.within(format!("cannot `write` {text}")))
}

/// Gives what writes the bytes of the file.
pub(super) fn filling<'a>(
    args: &'a [Value],
    strips: &'a dyn Strips,
) -> Result<impl FnOnce(&mut Output) -> Result<()> + 'a> {
    let path = Path::new(args[0].text());
    let (format, names) =
        (Format::of(path, args[2].given().map(Value::text))?, Names::of_write(args, &strips.shape())?);
    if !names.is_empty() && !matches!(format, Format::Delimited(_) | Format::Parquet) {
        return Err(fault!("only delimited text and Parquet can hold `columns` and `labels`"));
    }
    Ok(move |out: &mut Output| match format {
        Format::Delimited(separator) => delimited::write(out, strips, separator, &names),
        Format::MatrixMarket => matrix_market::write(out, strips),
        Format::Npy => npy::write(out, strips),
        Format::Npz => npz::write(out, strips),
        Format::Parquet => parquet::write(out, strips, &names),
        Format::IndexedRows => indexed_rows::write(out, strips),
        Format::Safetensors => {
            Err(fault!("this format needs a name for each matrix").help("write a record, as in `(W = A)`"))
        }
        Format::Workbook => {
            Err(fault!("`.xlsx` files can only be read").help("save it as `.csv`, which spreadsheets open"))
        }
        Format::Idx => Err(fault!("IDX files can only be read").help("save it as `.npy`")),
    })
}
