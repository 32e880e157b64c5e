//! Matrices as series of `.npy` arrays, as checkpoints hold them. `docs/checkpoints.md` describes the layout.
//!
//! The types that are serialized here belong to format 2, down to the names of their fields.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::Path;

use bytemuck::Pod;
use flate2::{CrcReader, CrcWriter};
use marlin_compiler::diagnostic::Fault;
use marlin_compiler::layout::Window;
use marlin_compiler::{facts, fault};
use npyz::AutoSerialize;
use serde::{Deserialize, Serialize};

use super::wire::{Header, Packed};
use crate::base::{Context, Result};
use crate::formats::{self, io_fault};
use crate::matrix::{ColumnRoom, Csr, Dense, Matrix, Pattern, Real, Sparse, Stored, ValueRoom, Width, is_narrow};
use crate::memory::Array;
use crate::storage::{self, Opened, Source};

pub const START_OVER: &str = "remove the folder to start over, after restoring any input that the run has overwritten";

pub fn damaged() -> Fault {
    fault!("it is damaged").help(START_OVER)
}

pub fn require(holds: bool) -> Result<()> {
    if holds { Ok(()) } else { Err(damaged()) }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Checksum {
    pub bytes: u64,
    pub crc32: u32,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Element {
    Mask,
    F32,
    F64,
}

/// How to make a matrix of the arrays that follow each other.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Form {
    /// As stored.
    pub size: [usize; 2],
    pub element: Element,
    /// Whether the matrix is the transpose of what is stored.
    pub transposed: bool,
    /// One for a dense matrix. A sparse one has the row starts, the columns, the values, and perhaps the rows' numbers.
    pub arrays: usize,
}

impl Form {
    pub fn of(packed: &Packed) -> Form {
        let Header { size, element, transposed } = packed.header;
        let element = match element {
            facts::Element::Mask => Element::Mask,
            facts::Element::F32 => Element::F32,
            facts::Element::F64 => Element::F64,
        };
        Form { size, element, transposed, arrays: packed.buffers().len() }
    }

    pub fn element(&self) -> facts::Element {
        match self.element {
            Element::Mask => facts::Element::Mask,
            Element::F32 => facts::Element::F32,
            Element::F64 => facts::Element::F64,
        }
    }

    /// Of the matrix itself.
    pub fn size(&self) -> [usize; 2] {
        if self.transposed { [self.size[1], self.size[0]] } else { self.size }
    }
}

pub fn write_array<T: Pod + AutoSerialize>(out: &mut dyn Write, shape: &[usize], items: &[T]) -> Result<()> {
    let header = formats::npy_header_for::<T>(shape)?;
    out.write_all(&header).and_then(|()| out.write_all(bytemuck::cast_slice(items))).map_err(io_fault)
}

pub fn write_list<T: Pod + AutoSerialize>(out: &mut dyn Write, items: &[impl Pod]) -> Result<()> {
    let items: &[T] = if items.is_empty() { &[] } else { bytemuck::cast_slice(items) };
    write_array(out, &[items.len()], items)
}

/// The format has 64 bits for each column and value.
fn write_widened<T: AutoSerialize, N: Stored<Full = W>, W: Stored<Full = W>>(
    out: &mut dyn Write,
    items: Width<&[N], &[W]>,
) -> Result<()> {
    const PIECE: usize = 1 << 14;
    out.write_all(&formats::npy_header_for::<T>(&[items.len()])?).map_err(io_fault)?;
    let mut spare = Vec::new();
    (0..items.len()).step_by(PIECE).try_for_each(|first| {
        let piece = items.within(first..items.len().min(first + PIECE)).widened_in(&mut spare);
        out.write_all(bytemuck::cast_slice(piece)).map_err(io_fault)
    })
}

pub fn write_matrix(out: &mut dyn Write, matrix: Matrix) -> Result<Form> {
    let entries = if let Matrix::Sparse(sparse) = &matrix { Some(sparse.clone()) } else { None };
    let packed = Packed::of(matrix)?;
    let form = Form::of(&packed);
    for (number, bytes) in packed.buffers().into_iter().enumerate() {
        match (entries.as_ref().map(|sparse| sparse.as_stored().0), number, form.element) {
            (None, _, Element::F32) => write_array::<f32>(out, &form.size, bytemuck::cast_slice(bytes)),
            (None, ..) => write_array::<f64>(out, &form.size, bytemuck::cast_slice(bytes)),
            (Some(csr), 1, _) => write_widened::<u64, _, _>(out, csr.pattern.columns.all()),
            (Some(csr), 2, _) => write_widened::<f64, _, _>(out, csr.values.all()),
            _ => write_list::<u64>(out, bytes),
        }?;
    }
    Ok(form)
}

/// Makes a file under a name that nothing else has.
pub fn write_file<T>(
    context: &Context,
    path: &Path,
    fill: impl FnOnce(&mut dyn Write) -> Result<T>,
) -> Result<(T, Checksum)> {
    let summed = |out: &mut dyn Write| {
        let mut out = Counted(CrcWriter::new(out), 0);
        fill(&mut out).map(|made| (made, Checksum { bytes: out.1, crc32: out.0.crc().sum() }))
    };
    if storage::is_remote(path) {
        let mut made = None;
        formats::replace_file(context, path, |out| summed(out).map(|own| made = Some(own)))?;
        return Ok(made.expect("the file has been filled"));
    }
    // An earlier attempt of the same task may still be writing the same bytes.
    let mut out =
        BufWriter::new(File::options().write(true).create(true).truncate(false).open(path).map_err(io_fault)?);
    let made = summed(&mut out)?;
    out.flush().and_then(|()| out.get_ref().sync_all()).map(|()| made).map_err(io_fault)
}

/// The checksum's own count has only 32 bits.
struct Counted<W>(W, u64);

impl<W: Write> Write for Counted<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).inspect(|&count| self.1 += count as u64)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

pub fn verify(path: &Path, expected: Checksum) -> Result<()> {
    let found = || {
        let mut input = CrcReader::new(Source::at(path).open()?);
        let bytes = io::copy(&mut BufReader::with_capacity(1 << 20, &mut input), &mut io::sink())?;
        io::Result::Ok(Checksum { bytes, crc32: input.crc().sum() })
    };
    let name = path.file_name().unwrap_or_default().display();
    match found() {
        Ok(found) if found == expected => Ok(()),
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(io_fault(error).within(name.to_string())),
        _ => Err(fault!("it is damaged: {name} is missing or has changed").help(START_OVER)),
    }
}

fn ascends_below<T: Copy + Ord>(items: &[T], end: T) -> bool {
    items.is_sorted_by(|a, b| a < b) && items.last().is_none_or(|&last| last < end)
}

/// Whether they are the bounds of bands that are not empty.
pub fn are_cuts(cuts: &[usize]) -> bool {
    cuts.len() > 1 && cuts[0] == 0 && ascends_below(cuts, usize::MAX)
}

/// Whether `starts` cuts the items into `count` lists, each of them ascending and below `end`.
pub fn are_lists<T: Copy + Ord>(starts: &[usize], items: &[T], count: usize, end: T) -> bool {
    (starts.len().checked_sub(1), starts.first(), starts.last()) == (Some(count), Some(&0), Some(&items.len()))
        && starts
            .array_windows()
            .all(|&[start, next]| items.get(start..next).is_some_and(|list| ascends_below(list, end)))
}

/// Arrays that follow each other, in any format. What is made of them is checked, since kernels rely on it.
pub trait Arrays {
    fn next<T: Pod>(&mut self) -> Result<Array<T>>;

    fn dense<T: Real>(&mut self, rows: usize, cols: usize) -> Result<Dense> {
        let elements = self.next::<T>()?;
        require(rows.checked_mul(cols) == Some(elements.len())).map(|()| Dense::from_array(rows, cols, elements))
    }

    fn matrix(&mut self, form: Form) -> Result<Matrix> {
        let ([rows, cols], element) = (form.size, form.element());
        let stored: Matrix = match form.arrays {
            1 if element == facts::Element::F32 => self.dense::<f32>(rows, cols)?.into(),
            1 => self.dense::<f64>(rows, cols)?.converted(element)?.into(),
            3 | 4 => {
                let (starts, columns, values) = (self.next()?, self.next()?, self.next::<f64>()?);
                let row_ids = (form.arrays == 4).then(|| self.next()).transpose()?;
                require(
                    row_ids.as_deref().is_none_or(|ids| ascends_below(ids, rows)) && values.len() == columns.len(),
                )?;
                require(are_lists(&starts, &columns, row_ids.as_ref().map_or(rows, |ids| ids.len()), cols))?;
                let pattern = Pattern::new(rows, cols, starts, ColumnRoom::of(is_narrow(cols), columns)?);
                let values = ValueRoom::of(pattern.has_narrow_values(element), values)?;
                Sparse::new(Csr::new(pattern.with_row_ids(row_ids), values), element).into()
            }
            _ => return Err(damaged()),
        };
        Ok(if form.transposed { stored.transposed() } else { stored })
    }
}

pub struct ArrayFile {
    input: BufReader<Opened>,
    length: u64,
}

impl ArrayFile {
    pub fn open(path: &Path) -> Result<ArrayFile> {
        let file = Source::at(path).open().map_err(io_fault)?;
        Ok(ArrayFile { length: file.length().map_err(io_fault)?.unwrap_or(0), input: BufReader::new(file) })
    }

    pub fn at(&mut self, start: u64) -> Result<&mut Self> {
        if self.input.stream_position().map_err(io_fault)? != start {
            self.input.seek(SeekFrom::Start(start)).map_err(io_fault)?;
        }
        Ok(self)
    }
}

impl Arrays for ArrayFile {
    fn next<T: Pod>(&mut self) -> Result<Array<T>> {
        let (count, width) = formats::npy_extent(&mut self.input, self.length)?;
        require(width == size_of::<T>())?;
        let mut items = Array::<T>::scratch(count)?;
        self.input.read_exact(bytemuck::cast_slice_mut(&mut items)).map(|()| items).map_err(io_fault)
    }
}

/// Reads a matrix that starts its file. Only a dense one can be read by windows.
pub fn read_matrix(path: &Path, form: Form, window: &Window) -> Result<Matrix> {
    if window.size() == form.size() {
        return ArrayFile::open(path)?.matrix(form);
    }
    let stored = if form.transposed { window.transposed() } else { window.clone() };
    let dense = formats::read_npy_window(&Source::at(path), &stored)?.converted(form.element())?;
    Ok(if form.transposed { dense.transposed() } else { dense }.into())
}
