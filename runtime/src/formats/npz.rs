//! `.npz` archives of NumPy's arrays, and of SciPy's sparse matrices.

use std::io::{BufReader, BufWriter, Cursor, Read, Seek, Write};

use marlin_compiler::diagnostic::Fault;
use marlin_compiler::facts::{Element, Shape};
use marlin_compiler::fault;
use npyz::WriterBuilder;
use zip::write::SimpleFileOptions;
use zip::{ZipArchive, ZipWriter};

use super::Strips;
use super::input::{self, Input, io_fault};
use super::named::{Leaf, chosen};
use super::npy::{Stored, header_for, header_of, write_numbers};
use super::output::Output;
use crate::base::Result;
use crate::kernels::positions;
use crate::kernels::sparse::Entries;
use crate::matrix::{ColumnRoom, Csr, Matrix, Pattern, Sparse, ValueRoom, is_affordable, is_narrow};
use crate::memory::Array;
use crate::storage::Source;
use crate::value::Value;

trait Bytes: Read + Seek {}

impl<T: Read + Seek> Bytes for T {}

struct Archive(ZipArchive<Box<dyn Bytes>>);

fn corrupt(what: impl std::fmt::Display) -> Fault {
    fault!("the archive is truncated or corrupt: {what}")
}

impl Archive {
    /// Reads only the arrays that are wanted, where the file lets it.
    fn at(path: &Source) -> Result<Archive> {
        let source: Box<dyn Bytes> = match path.is_regular() && !input::is_gzip(path) {
            true => {
                let mut file = path.open().map_err(io_fault)?;
                file.expect_tail().map_err(io_fault)?;
                Box::new(BufReader::with_capacity(1 << 16, file))
            }
            false => Box::new(Cursor::new(input::Contents(input::contents(path)?))),
        };
        ZipArchive::new(source).map(Archive).map_err(corrupt)
    }

    fn names(&self) -> Vec<String> {
        let members = self.0.file_names().flatten();
        let mut names: Vec<String> = members.filter_map(|member| Some(member.strip_suffix(".npy")?.into())).collect();
        names.sort_unstable();
        names
    }

    fn open(&mut self, name: &str) -> Result<Stored<'_>> {
        let member = self.0.by_name(&format!("{name}.npy")).map_err(|error| corrupt(format!("`{name}`: {error}")))?;
        let length = Some(member.size());
        Stored::open(Input { reader: Box::new(member), length })
    }

    fn indices(&mut self, name: &str) -> Result<Array<usize>> {
        let numbers = self.open(name)?.into_matrix()?.converted(Element::F64)?.row_major()?;
        positions::each_within(numbers.as_slice(), usize::MAX, |number| match number as usize {
            index if index as f64 == number && number < 9e18 => Ok(index),
            _ => Err(corrupt(format!("`{name}` holds what is not an index"))),
        })
    }
}

pub fn names(path: &Source) -> Result<Vec<String>> {
    Ok(Archive::at(path)?.names())
}

pub fn read(path: &Source, name: Option<&str>) -> Result<Matrix> {
    let mut archive = Archive::at(path)?;
    let names = archive.names();
    let has = |wanted: &str| names.iter().any(|name| name == wanted);
    if name.is_none() && has("format") && has("shape") {
        return read_sparse(&mut archive, has("coords")).map(Matrix::from);
    }
    let name = chosen(&names, name, "array")?;
    archive
        .open(name)
        .and_then(Stored::into_matrix)
        .map(Matrix::from)
        .map_err(|fault| fault.within(format!("`{name}`")))
}

fn read_sparse(archive: &mut Archive, has_coords: bool) -> Result<Sparse> {
    let format = archive.open("format")?.into_word()?;
    let &[rows, cols] = &archive.indices("shape")?[..] else {
        return Err(fault!("the sparse array does not have two dimensions"));
    };
    let data = archive.open("data")?;
    let data_shape: Vec<usize> = data.header.shape().iter().map(|&size| size as usize).collect();
    let data = data.into_matrix()?;
    let (element, data) = (data.element(), data.converted(Element::F64)?.row_major()?);
    let mut entries = Entries::default();
    let mut add = |row: usize, col: usize, value: f64| match row < rows && col < cols {
        true => entries.push(row, col, value),
        false => Err(corrupt(format!("an entry at {row}, {col} is outside the {rows}×{cols} matrix"))),
    };
    match (format.as_str(), &data_shape[..]) {
        ("csr", [_]) => return compressed(archive, rows, cols, data.as_slice(), element),
        ("csc", [_]) => return compressed(archive, cols, rows, data.as_slice(), element).map(Sparse::transposed),
        ("coo", &[count]) => {
            let mut both = archive.indices(if has_coords { "coords" } else { "row" })?;
            if !has_coords {
                both.extend(&archive.indices("col")?)?;
            }
            if both.len() != 2 * count {
                return Err(corrupt("its arrays differ in length"));
            }
            (0..count).try_for_each(|entry| add(both[entry], both[count + entry], data.get(entry, 0)))?;
        }
        ("dia", &[_, length]) => {
            let offsets = archive.open("offsets")?.into_matrix()?;
            for (diagonal, col) in (0..offsets.rows().min(data.rows()))
                .flat_map(|diagonal| (0..length.min(cols)).map(move |col| (diagonal, col)))
            {
                let row = col as f64 - offsets.get(diagonal, 0);
                if (0.0..rows as f64).contains(&row) {
                    add(row as usize, col, data.get(diagonal, col))?;
                }
            }
        }
        ("bsr", &[count, height, width]) if height > 0 && width > 0 => {
            let (starts, columns) = structure(archive, rows / height, cols / width, count)?;
            for (top, block) in
                (0..rows / height).flat_map(|top| (starts[top]..starts[top + 1]).map(move |block| (top, block)))
            {
                let corner = (top * height, columns[block] * width);
                (0..height * width).try_for_each(|cell| {
                    add(corner.0 + cell / width, corner.1 + cell % width, data.get(block, cell))
                })?;
            }
        }
        _ => return Err(fault!("the sparse format `{format}` is not one that SciPy saves")),
    }
    with_element(entries.into_sparse(rows, cols, element.numeric())?, element)
}

/// Repeated entries of a mask add up to more than 1.
fn with_element(sparse: Sparse, element: Element) -> Result<Sparse> {
    let is_mask = element == Element::Mask && sparse.as_stored().0.values.all().iter().all(|value| value == 1.0);
    sparse.converted(if is_mask { element } else { element.numeric() })
}

fn structure(archive: &mut Archive, rows: usize, cols: usize, count: usize) -> Result<(Array<usize>, Array<usize>)> {
    let (starts, columns) = (archive.indices("indptr")?, archive.indices("indices")?);
    if starts.len() != rows + 1
        || starts[0] != 0
        || !starts.is_sorted()
        || starts[rows] != count
        || columns.len() != count
    {
        return Err(corrupt("`indptr` does not fit the shape and the entries"));
    }
    match columns.iter().find(|&&col| col >= cols) {
        Some(col) => Err(corrupt(format!("the index {col} is outside the size {cols}"))),
        None => Ok((starts, columns)),
    }
}

fn compressed(archive: &mut Archive, rows: usize, cols: usize, values: &[f64], element: Element) -> Result<Sparse> {
    let (starts, columns) = structure(archive, rows, cols, values.len())?;
    let csr = if starts.windows(2).all(|row| columns[row[0]..row[1]].is_sorted_by(|a, b| a < b)) {
        let pattern = Pattern::new(rows, cols, starts, ColumnRoom::of(is_narrow(cols), columns)?);
        let values = ValueRoom::from_fn(pattern.has_narrow_values(element), values.len(), |entry| values[entry])?;
        Csr::with_values(pattern.into(), values)?
    } else {
        let row_of = Array::collect(
            values.len(),
            (0..rows).flat_map(|row| std::iter::repeat_n(row, starts[row + 1] - starts[row])),
        )?;
        Csr::from_entries(rows, cols, values.len(), |entry| (row_of[entry], columns[entry], values[entry]))?
    };
    with_element(Sparse::rounded(csr, element.numeric())?, element)
}

type Fill<'a> = dyn Fn(&mut BufWriter<&mut dyn Write>) -> Result<()> + 'a;

fn write_member(archive: &mut ZipWriter<impl Write + Seek>, name: &str, fill: &Fill) -> Result<()> {
    archive
        .start_file(format!("{name}.npy"), SimpleFileOptions::default().large_file(true))
        .map_err(|error| io_fault(error.into()))?;
    let mut buffered = BufWriter::with_capacity(1 << 16, archive as &mut dyn Write);
    fill(&mut buffered).and_then(|()| buffered.into_inner().map(drop).map_err(|failure| io_fault(failure.into_error())))
}

pub fn write_leaves(out: &mut Output, leaves: &[Leaf]) -> Result<()> {
    let mut archive = ZipWriter::new_stream(out);
    for leaf in leaves {
        let header = match leaf.value {
            Value::Bool(_) => header_for::<bool>(&[]),
            Value::Int(_) => header_for::<i64>(&[]),
            Value::Float(_) => header_for::<f64>(&[]),
            matrix => header_of(matrix.matrix().element(), &matrix.matrix().shape().size()),
        }?;
        write_member(&mut archive, &leaf.name, &|out| {
            out.write_all(&header).map_err(io_fault).and_then(|()| leaf.write_elements(out))
        })?;
    }
    archive.finish().map(drop).map_err(|error| io_fault(error.into()))
}

pub fn write(out: &mut Output, strips: &dyn Strips) -> Result<()> {
    let Shape { rows, cols, element, .. } = strips.shape();
    let each_strip = |visitor: &mut dyn FnMut(usize, &Csr) -> Result<()>| {
        strips.visit(0, &mut |first, matrix| visitor(first, matrix.to_sparse()?.by_rows()?))
    };
    let count = strips.nonzeros()?;
    let mut archive = ZipWriter::new_stream(out);
    let mut member = |name: &str, fill: &Fill| write_member(&mut archive, name, fill);
    let put = |out: &mut dyn Write, index: usize| out.write_all(&(index as i64).to_ne_bytes()).map_err(io_fault);
    let begin = |out: &mut dyn Write, length: usize| out.write_all(&header_for::<i64>(&[length])?).map_err(io_fault);
    member("shape", &|out| begin(out, 2).and_then(|()| [rows, cols].into_iter().try_for_each(|size| put(out, size))))?;
    // A list of row starts could dwarf the entries of a matrix whose rows are mostly empty.
    let (format, columns) = if is_affordable(rows, count) { (b"csr", "indices") } else { (b"coo", "col") };
    if format == b"csr" {
        member("indptr", &|out| {
            let mut start = 0;
            begin(out, rows + 1).and_then(|()| put(out, 0))?;
            each_strip(&mut |_, csr| {
                (0..csr.pattern.rows).try_for_each(|row| {
                    start += csr.pattern.entries_of(row).len();
                    put(out, start)
                })
            })
        })?;
    } else {
        member("row", &|out| {
            begin(out, count)?;
            each_strip(&mut |first, csr| csr.entries().try_for_each(|entry| put(out, first + entry.0)))
        })?;
    }
    member(columns, &|out| {
        begin(out, count)?;
        each_strip(&mut |_, csr| csr.pattern.columns.all().iter().try_for_each(|col| put(out, col)))
    })?;
    member("data", &|out| {
        out.write_all(&header_of(element, &[count])?).map_err(io_fault)?;
        each_strip(&mut |_, csr| write_numbers(out, element, csr.values.all().iter()))
    })?;
    member("_is_array", &|out| out.write_all(&[header_for::<bool>(&[])?, vec![1]].concat()).map_err(io_fault))?;
    member("format", &|out| {
        let dtype = npyz::DType::parse("'|S3'").map_err(io_fault)?;
        let mut writer =
            npyz::WriteOptions::<[u8]>::new().dtype(dtype).shape(&[]).writer(out).begin_nd().map_err(io_fault)?;
        writer.push(format).and_then(|()| writer.finish()).map_err(io_fault)
    })?;
    archive.finish().map(drop).map_err(|error| io_fault(error.into()))
}
