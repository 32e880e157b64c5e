//! How the files of array libraries hold numbers and dimensions.

use std::io::Read;

use marlin_compiler::facts::Element;
use marlin_compiler::fault;
use npyz::{Endianness, TypeChar};

use crate::base::Result;
use crate::matrix::Real;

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

#[derive(Clone, Copy)]
pub struct Coding {
    pub element: Element,
    decode: Decode,
    width: usize,
    endianness: Endianness,
    is_float: bool,
}

impl Coding {
    pub const BFLOAT16: Coding = Coding {
        element: Element::F32,
        decode: |bytes| half::bf16::from_le_bytes([bytes[0], bytes[1]]).to_f64(),
        width: 2,
        endianness: Endianness::Little,
        is_float: true,
    };

    pub fn of(kind: TypeChar, width: usize, endianness: Endianness) -> Option<Coding> {
        let (element, decode): (Element, Decode) = match (kind, width) {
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
            _ => return None,
        };
        Some(Coding { element, decode, width, endianness, is_float: kind == TypeChar::Float })
    }

    pub fn fill<T: Real>(self, reader: &mut dyn Read, elements: &mut [T]) -> std::io::Result<()> {
        if self.is_float && self.width == size_of::<T>() && self.endianness == Endianness::of_machine() {
            return reader.read_exact(bytemuck::cast_slice_mut(elements));
        }
        let mut buffer = Vec::new();
        for elements in elements.chunks_mut(1 << 14) {
            buffer.resize(elements.len() * self.width, 0);
            reader.read_exact(&mut buffer)?;
            for (element, bytes) in elements.iter_mut().zip(buffer.chunks_exact_mut(self.width)) {
                if self.endianness == Endianness::Big {
                    bytes.reverse();
                }
                *element = T::of((self.decode)(bytes));
            }
        }
        Ok(())
    }
}

/// The first dimension gives the rows, and all the others the columns.
pub fn as_matrix(shape: &[u64]) -> Result<(usize, usize)> {
    let product = |sizes: &[u64]| {
        let product = sizes.iter().try_fold(1i64, |product, &size| product.checked_mul(size.try_into().ok()?));
        product.map(|size| size as usize).ok_or_else(|| fault!("its header claims the shape {shape:?}"))
    };
    let (first, others) = shape.split_at(shape.len().min(1));
    Ok((product(first)?, product(others)?))
}
