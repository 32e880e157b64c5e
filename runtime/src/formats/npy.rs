//! NumPy's `.npy` arrays.

use std::io::Read;

use marlin_compiler::facts::{Element, Shape};
use marlin_compiler::{fault, units};
use npyz::{AutoSerialize, DType, Endianness, NpyHeader, Order, TypeChar, TypeStr, WriterBuilder};

use super::input::{Input, io_fault};
use super::output::Output;
use crate::Result;
use crate::matrix::{Dense, Real, with_real};

/// An array's header, and the reader that is about to give its elements.
pub struct Stored<'a> {
    pub header: NpyHeader,
    pub ty: TypeStr,
    input: Input<'a>,
}

/// Turns the bytes of one element, least significant first, into a number.
type Decode = fn(&[u8]) -> f64;

macro_rules! decoder {
    ($number:ty) => {
        |bytes| <$number>::from_le_bytes(bytes.try_into().unwrap_or_default()) as f64
    };
}

/// x87's 80 bits, which is what NumPy's `longdouble` is on x86.
fn extended(bytes: &[u8]) -> f64 {
    let (mantissa, top) =
        (u64::from_le_bytes(bytes[..8].try_into().unwrap_or_default()), u16::from_le_bytes([bytes[8], bytes[9]]));
    let magnitude = match i32::from(top & 0x7fff) - 16383 {
        16384 if mantissa << 1 != 0 => f64::NAN,
        exponent => mantissa as f64 / 2f64.powi(63) * 2f64.powi(exponent / 2) * 2f64.powi(exponent - exponent / 2),
    };
    if top >> 15 == 1 { -magnitude } else { magnitude }
}

impl<'a> Stored<'a> {
    pub fn open(mut input: Input<'a>) -> Result<Self> {
        let header = super::guarded(|| NpyHeader::from_reader(&mut input.reader).map_err(io_fault));
        let header = header.map_err(|fault| fault.within("it is not a valid .npy file"))?;
        let DType::Plain(ty) = header.dtype() else {
            return Err(
                fault!("it holds records, not numbers").help("save a plain array, or save the table as Parquet or CSV")
            );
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

    fn decoder(&self) -> Result<(Element, Decode)> {
        Ok(match (self.ty.type_char(), self.ty.size_field()) {
            (TypeChar::Bool, 1) => (Element::Mask, |bytes| f64::from(bytes[0] != 0)),
            (TypeChar::Int, 1) => (Element::F64, decoder!(i8)),
            (TypeChar::Int, 2) => (Element::F64, decoder!(i16)),
            (TypeChar::Int, 4) => (Element::F64, decoder!(i32)),
            (TypeChar::Int, 8) => (Element::F64, decoder!(i64)),
            (TypeChar::Uint, 1) => (Element::F64, decoder!(u8)),
            (TypeChar::Uint, 2) => (Element::F64, decoder!(u16)),
            (TypeChar::Uint, 4) => (Element::F64, decoder!(u32)),
            (TypeChar::Uint, 8) => (Element::F64, decoder!(u64)),
            (TypeChar::Float, 2) => (Element::F32, |bytes| half::f16::from_le_bytes([bytes[0], bytes[1]]).to_f64()),
            (TypeChar::Float, 4) => (Element::F32, decoder!(f32)),
            (TypeChar::Float, 8) => (Element::F64, |bytes| f64::from_le_bytes(bytes.try_into().unwrap_or_default())),
            (TypeChar::Float, 16) if cfg!(target_arch = "x86_64") => (Element::F64, extended),
            (TypeChar::Complex, _) => return Err(fault!("it holds complex numbers, and Marlin's matrices are real")),
            _ => {
                return Err(fault!("it holds the type `{}`, which is not a kind of number that Marlin reads", self.ty));
            }
        })
    }

    /// Its sizes as a matrix: a 1-D array is a vector.
    fn size(&self) -> Result<(usize, usize)> {
        let size = |size: u64| {
            i64::try_from(size).map(|size| size as usize).map_err(|_| fault!("its header claims a size of {size}"))
        };
        match *self.header.shape() {
            [] => Ok((1, 1)),
            [rows] => Ok((size(rows)?, 1)),
            [rows, cols] => Ok((size(rows)?, size(cols)?)),
            ref shape => Err(fault!("it has the shape {shape:?}, but a matrix has two dimensions")
                .help("save `a.reshape(len(a), -1)`")),
        }
    }

    pub fn into_matrix(self) -> Result<Dense> {
        let (rows, cols) = self.size()?;
        match self.header.order() {
            Order::C => self.into_elements(rows, cols),
            Order::Fortran => self.into_elements(cols, rows).map(Dense::transposed),
        }
    }

    /// The elements as they are stored, in a matrix with room for exactly as many.
    pub fn into_elements(mut self, rows: usize, cols: usize) -> Result<Dense> {
        let (element, decode) = self.decoder()?;
        let mut dense = Dense::scratch(rows, cols, element)?;
        with_real!(dense.precision(), T => self.fill(dense.as_mut_slice::<T>(), decode)).map_err(io_fault)?;
        // Reading on to the end is what makes gzip and zip verify their checksums.
        if self.input.reader.read(&mut [0]).map_err(io_fault)? > 0 {
            return Err(fault!(
                "the file is corrupt, or holds several arrays: it goes on after the size that its header gives"
            ));
        }
        Ok(dense)
    }

    fn fill<T: Real>(&mut self, elements: &mut [T], decode: Decode) -> std::io::Result<()> {
        let (width, endianness) = (self.ty.size_field() as usize, self.ty.endianness());
        if self.ty.type_char() == TypeChar::Float && width == size_of::<T>() && endianness == Endianness::of_machine() {
            return self.input.reader.read_exact(bytemuck::cast_slice_mut(elements));
        }
        let mut buffer = Vec::new();
        for elements in elements.chunks_mut(1 << 14) {
            buffer.resize(elements.len() * width, 0);
            self.input.reader.read_exact(&mut buffer)?;
            for (element, bytes) in elements.iter_mut().zip(buffer.chunks_exact_mut(width)) {
                if endianness == Endianness::Big {
                    bytes.reverse();
                }
                *element = T::of(decode(bytes));
            }
        }
        Ok(())
    }

    /// A short string of bytes or of code points, of which only ASCII is kept.
    pub fn into_word(self) -> Result<String> {
        let mut bytes = Vec::new();
        self.input.reader.take(64).read_to_end(&mut bytes).map_err(io_fault)?;
        Ok(bytes.into_iter().filter(u8::is_ascii_alphanumeric).map(char::from).collect())
    }
}

pub fn read(input: Input) -> Result<Dense> {
    Stored::open(input)?.into_matrix()
}

pub fn shape(input: Input) -> Result<Shape> {
    let stored = Stored::open(input)?;
    let (rows, cols) = stored.size()?;
    Ok(Shape { rows, cols, element: stored.decoder()?.0, sparse: false, density: 1.0 })
}

pub fn write_array<T: AutoSerialize>(
    out: &mut impl std::io::Write,
    shape: &[usize],
    elements: impl IntoIterator<Item = T>,
) -> Result<()> {
    let shape: Vec<u64> = shape.iter().map(|&size| size as u64).collect();
    let mut writer =
        npyz::WriteOptions::new().default_dtype().shape(&shape).writer(out).begin_nd().map_err(io_fault)?;
    writer.extend(elements).and_then(|()| writer.finish()).map_err(io_fault)
}

/// Writes numbers as the type that NumPy has for the element.
pub fn write_as(
    out: &mut impl std::io::Write,
    element: Element,
    shape: &[usize],
    numbers: impl Iterator<Item = f64>,
) -> Result<()> {
    match element {
        Element::Mask => write_array(out, shape, numbers.map(|number| number != 0.0)),
        Element::F32 => write_array(out, shape, numbers.map(|number| number as f32)),
        Element::F64 => write_array(out, shape, numbers),
    }
}

pub fn write(out: &mut Output, dense: &Dense) -> Result<()> {
    let (shape, mut out) = ([dense.rows(), dense.cols()], std::io::BufWriter::with_capacity(1 << 16, out));
    with_real!(dense.precision(), T => write_as(&mut out, dense.element(), &shape, dense.view::<T>().iter().map(|number| number.wide())))?;
    out.into_inner().map(drop).map_err(|failure| io_fault(failure.into_error()))
}
