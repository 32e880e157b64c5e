//! How the files of array libraries hold numbers and dimensions.

use std::io::Read;

use marlin_compiler::facts::Element;
use marlin_compiler::fault;
use npyz::{Endianness, TypeChar};

use crate::base::{Result, parallel};
use crate::matrix::Real;
use crate::simd::vectorized;

/// Turns the bytes of some elements, each with its least significant first, into numbers.
type Decode = fn(&[u8], &mut [f64]);

macro_rules! decoder {
    ($number:ident) => {
        decoder!(by | bytes | <$number>::from_le_bytes(bytes) as f64)
    };
    (by $one:expr) => {
        |bytes, numbers| {
            vectorized!(
                numbers.iter_mut().zip(bytes.as_chunks().0).for_each(|(number, &bytes)| *number = ($one)(bytes))
            )
        }
    };
}

/// The bytes that are read before threads decode them.
const BATCH_BYTES: usize = 1 << 20;

/// x87's 80 bits, which is what NumPy's `longdouble` is on x86.
fn extended(bytes: [u8; 16]) -> f64 {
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
        decode: decoder!(by | bytes | half::bf16::from_le_bytes(bytes).to_f64()),
        width: 2,
        endianness: Endianness::Little,
        is_float: true,
    };

    pub fn of(kind: TypeChar, width: usize, endianness: Endianness) -> Option<Coding> {
        let (element, decode): (Element, Decode) = match (kind, width) {
            (TypeChar::Bool, 1) => (Element::Mask, decoder!(by |[byte]: [u8; 1]| f64::from(byte != 0))),
            (TypeChar::Int, 1) => (Element::F64, decoder!(i8)),
            (TypeChar::Int, 2) => (Element::F64, decoder!(i16)),
            (TypeChar::Int, 4) => (Element::F64, decoder!(i32)),
            (TypeChar::Int, 8) => (Element::F64, decoder!(i64)),
            (TypeChar::Uint, 1) => (Element::F64, decoder!(u8)),
            (TypeChar::Uint, 2) => (Element::F64, decoder!(u16)),
            (TypeChar::Uint, 4) => (Element::F64, decoder!(u32)),
            (TypeChar::Uint, 8) => (Element::F64, decoder!(u64)),
            (TypeChar::Float, 2) => (Element::F32, decoder!(by | bytes | half::f16::from_le_bytes(bytes).to_f64())),
            (TypeChar::Float, 4) => (Element::F32, decoder!(f32)),
            (TypeChar::Float, 8) => (Element::F64, decoder!(by f64::from_le_bytes)),
            (TypeChar::Float, 16) if cfg!(target_arch = "x86_64") => (Element::F64, decoder!(by extended)),
            _ => return None,
        };
        Some(Coding { element, decode, width, endianness, is_float: kind == TypeChar::Float })
    }

    pub fn fill<T: Real>(self, reader: &mut dyn Read, elements: &mut [T]) -> std::io::Result<()> {
        if self.is_float && self.width == size_of::<T>() && self.endianness == Endianness::of_machine() {
            return reader.read_exact(bytemuck::cast_slice_mut(elements));
        }
        let mut buffer = Vec::new();
        for elements in elements.chunks_mut(BATCH_BYTES / self.width) {
            buffer.resize(elements.len() * self.width, 0);
            reader.read_exact(&mut buffer)?;
            if self.endianness == Endianness::Big && self.width > 1 {
                buffer.chunks_exact_mut(self.width).for_each(<[u8]>::reverse);
            }
            parallel::for_each_piece(elements, parallel::rows_per_task(1), |start, piece| {
                self.decode_into(&buffer[start * self.width..], piece)
            });
        }
        Ok(())
    }

    fn decode_into<T: Real>(self, bytes: &[u8], elements: &mut [T]) {
        if T::ELEMENT == Element::F64 {
            return (self.decode)(bytes, bytemuck::cast_slice_mut(elements));
        }
        let mut numbers = [0.0; 256];
        for (elements, bytes) in elements.chunks_mut(256).zip(bytes.chunks(256 * self.width)) {
            (self.decode)(bytes, &mut numbers);
            elements.iter_mut().zip(numbers).for_each(|(element, number)| *element = T::of(number));
        }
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
