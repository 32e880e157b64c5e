//! NumPy's `.npy` arrays.

use std::io::{BufWriter, Read, Seek, SeekFrom, Write};

use marlin_compiler::facts::{Element, Shape};
use marlin_compiler::layout::Window;
use marlin_compiler::{fault, units};
use npyz::{AutoSerialize, DType, NpyHeader, Order, TypeChar, TypeStr, WriterBuilder};

use super::Strips;
use super::coding::{Coding, as_matrix};
use super::input::{Input, io_fault};
use super::output::Output;
use crate::base::Result;
use crate::matrix::{Dense, Real, with_real};
use crate::storage::Source;

const SAVE_PLAINLY: &str = "save a plain array, or save the table as Parquet or CSV";

/// An array's header, and the reader that is about to give its elements.
pub struct Stored<'a> {
    pub header: NpyHeader,
    pub ty: TypeStr,
    input: Input<'a>,
}

/// All that comes before the elements. npyz would allocate any length, and take exponential time over nested brackets.
fn header_bytes(reader: &mut dyn Read) -> Result<Vec<u8>> {
    let mut bytes = vec![0; 12];
    reader.read_exact(&mut bytes).map_err(io_fault)?;
    let (start, length) = match bytes[..] {
        _ if !bytes.starts_with(b"\x93NUMPY") => return Err(fault!("it does not start like one")),
        [.., 1, _, low, high, _, _] => (10, u16::from_le_bytes([low, high])),
        [.., low, high, 0, 0] => (12, u16::from_le_bytes([low, high])),
        _ => return Err(fault!("its header is too long")),
    };
    bytes.resize((start + usize::from(length)).max(12), 0);
    reader.read_exact(&mut bytes[12..]).map_err(io_fault)?;
    // A plain array's header opens two.
    if bytes[start..].iter().filter(|byte| b"([{".contains(byte)).count() > 6 {
        return Err(fault!("it holds records, or its header is corrupt").help(SAVE_PLAINLY));
    }
    Ok(bytes)
}

impl<'a> Stored<'a> {
    pub fn open(mut input: Input<'a>) -> Result<Self> {
        let header = header_bytes(&mut input.reader)
            .and_then(|bytes| super::guarded(|| NpyHeader::from_reader(&bytes[..]).map_err(io_fault)));
        let header = header.map_err(|fault| fault.within("it is not a valid .npy file"))?;
        let DType::Plain(ty) = header.dtype() else {
            return Err(fault!("it holds records, not numbers").help(SAVE_PLAINLY));
        };
        let needed =
            header.shape().iter().map(|&size| size as f64).product::<f64>() * ty.num_bytes().unwrap_or(0) as f64;
        if input.length.is_some_and(|length| needed > length as f64) {
            let (shape, needed) = (header.shape(), units::bytes(needed));
            return Err(fault!(
                "the file is truncated or corrupt: its header promises the shape {shape:?}, which takes {needed}"
            ));
        }
        Ok(Stored { header, ty, input })
    }

    fn coding(&self) -> Result<Coding> {
        match self.ty.type_char() {
            TypeChar::Complex => Err(fault!("it holds complex numbers, and Marlin's matrices are real")),
            kind => Coding::of(kind, self.ty.size_field() as usize, self.ty.endianness()).ok_or_else(|| {
                fault!("it holds the type `{}`, which is not a kind of number that Marlin reads", self.ty)
            }),
        }
    }

    fn size(&self) -> Result<(usize, usize)> {
        as_matrix(self.header.shape())
    }

    /// The dimensions that make up the columns.
    fn flattened(&self) -> Vec<usize> {
        self.header.shape().iter().skip(1).map(|&size| size as usize).collect()
    }

    pub fn into_matrix(mut self) -> Result<Dense> {
        let ((rows, cols), coding @ Coding { element, .. }) = (self.size()?, self.coding()?);
        let is_flipped = self.header.order() == Order::Fortran;
        let mut dense =
            if is_flipped { Dense::scratch(cols, rows, element) } else { Dense::scratch(rows, cols, element) }?;
        let sizes = self.flattened();
        with_real!(dense.precision(), T => {
            let elements = dense.as_mut_slice::<T>();
            if is_flipped && sizes.len() > 1 && rows > 0 {
                (0..cols).try_for_each(|stored| {
                    coding.fill(&mut self.input.reader, &mut elements[rows * in_other_order(stored, sizes.iter())..][..rows])
                })
            } else {
                coding.fill(&mut self.input.reader, elements)
            }
        })
        .map_err(io_fault)?;
        // Reading on to the end is what makes gzip and zip verify their checksums.
        if self.input.reader.read(&mut [0]).map_err(io_fault)? > 0 {
            return Err(fault!(
                "the file is corrupt, or holds several arrays: it goes on after the size that its header gives"
            ));
        }
        Ok(if is_flipped { dense.transposed() } else { dense })
    }

    /// A short string of bytes or of code points, of which only ASCII is kept.
    pub fn into_word(self) -> Result<String> {
        let mut bytes = Vec::new();
        self.input.reader.take(64).read_to_end(&mut bytes).map_err(io_fault)?;
        Ok(bytes.into_iter().filter(u8::is_ascii_alphanumeric).map(char::from).collect())
    }
}

/// Takes a position in an array whose `sizes` vary from the fastest to the slowest, and gives it for the reverse order.
fn in_other_order<'a>(position: usize, sizes: impl Iterator<Item = &'a usize>) -> usize {
    sizes.fold((position, 0), |(rest, result), size| (rest / size, result * size + rest % size)).1
}

pub fn read(input: Input) -> Result<Dense> {
    Stored::open(input)?.into_matrix()
}

pub fn shape(input: Input) -> Result<Shape> {
    let stored = Stored::open(input)?;
    let (rows, cols) = stored.size()?;
    Ok(Shape { rows, cols, element: stored.coding()?.element, sparse: false, density: 1.0 })
}

/// Reads a header, in a file of this length. Gives how many elements follow, and the bytes of each.
pub fn extent(reader: &mut dyn Read, length: u64) -> Result<(usize, usize)> {
    let Stored { header, ty, .. } = Stored::open(Input { reader: Box::new(reader), length: Some(length) })?;
    Ok((header.len() as usize, ty.size_field() as usize))
}

/// Reads one window of an uncompressed file's matrix.
pub fn read_window(path: &Source, window: &Window) -> Result<Dense> {
    let mut file = path.open().map_err(io_fault)?;
    let length = file.length().map_err(io_fault)?.unwrap_or(0);
    let stored = Stored::open(Input { reader: Box::new(&mut file), length: Some(length) })?;
    let ((rows, cols), coding @ Coding { element, .. }) = (stored.size()?, stored.coding()?);
    let (width, is_flipped, sizes) =
        (stored.ty.size_field(), stored.header.order() == Order::Fortran, stored.flattened());
    drop(stored);
    let start = file.stream_position().map_err(io_fault)?;
    if start + rows as u64 * cols as u64 * width != length {
        return Err(fault!("the file's length is not the one that its header gives"));
    }
    let (Window([lines, along]), stride) =
        if is_flipped { (window.transposed(), rows) } else { (window.clone(), cols) };
    let mut dense = Dense::scratch(lines.len(), along.len(), element)?;
    let is_shuffled = is_flipped && sizes.len() > 1;
    let run = if along.len() == stride && !is_shuffled { dense.cells() } else { along.len() };
    let starts = lines.take(dense.cells() / run).map(|line| {
        let line = if is_shuffled { in_other_order(line, sizes.iter().rev()) } else { line };
        start + (line * stride + along.start) as u64 * width
    });
    file.expect(starts.clone().map(|start| start..start + run as u64 * width));
    with_real!(dense.precision(), T => {
        for (start, elements) in starts.zip(dense.as_mut_slice::<T>().chunks_mut(run)) {
            file.seek(SeekFrom::Start(start)).and_then(|_| coding.fill(&mut file, elements)).map_err(io_fault)?;
        }
    });
    Ok(if is_flipped { dense.transposed() } else { dense })
}

/// The header of an array of the type that NumPy has for the element.
pub fn header_of(element: Element, shape: &[usize]) -> Result<Vec<u8>> {
    match element {
        Element::Mask => header_for::<bool>(shape),
        Element::F32 => header_for::<f32>(shape),
        Element::F64 => header_for::<f64>(shape),
    }
}

pub fn header_for<T: AutoSerialize>(shape: &[usize]) -> Result<Vec<u8>> {
    let (shape, mut bytes): (Vec<u64>, _) = (shape.iter().map(|&size| size as u64).collect(), Vec::new());
    npyz::WriteOptions::<T>::new()
        .default_dtype()
        .shape(&shape)
        .writer(&mut bytes)
        .begin_nd()
        .map(drop)
        .map_err(io_fault)?;
    Ok(bytes)
}

/// Writes numbers as the elements that follow [`header_of`].
pub fn write_numbers(out: &mut dyn Write, element: Element, mut numbers: impl Iterator<Item = f64>) -> Result<()> {
    let mut out = BufWriter::with_capacity(1 << 20, out);
    let written = match element {
        Element::Mask => numbers.try_for_each(|number| out.write_all(&[u8::from(number != 0.0)])),
        Element::F32 => numbers.try_for_each(|number| out.write_all(&(number as f32).to_ne_bytes())),
        Element::F64 => numbers.try_for_each(|number| out.write_all(&number.to_ne_bytes())),
    };
    written.and_then(|()| out.into_inner().map(drop).map_err(|failure| failure.into_error())).map_err(io_fault)
}

pub fn write_elements(out: &mut dyn Write, dense: &Dense) -> Result<()> {
    with_real!(dense.precision(), T => write_numbers(out, dense.element(), dense.view::<T>().iter().map(|number| number.wide())))
}

pub fn write(out: &mut Output, strips: &dyn Strips) -> Result<()> {
    out.write_all(&header_of(strips.shape().element, &strips.shape().size())?).map_err(io_fault)?;
    strips.visit(0, &mut |_, matrix| write_elements(out, &matrix.to_dense()?))
}
