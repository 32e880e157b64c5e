//! IDX files, as MNIST comes in. The first dimension gives the rows, and the others the columns.

use marlin_compiler::facts::Element;
use marlin_compiler::fault;

use crate::base::Result;
use crate::matrix::Dense;

macro_rules! decoder {
    ($number:ty) => {
        (size_of::<$number>(), |bytes| <$number>::from_be_bytes(bytes.try_into().unwrap_or_default()).into())
    };
}

pub fn read(bytes: &[u8]) -> Result<Dense> {
    let not_idx = || fault!("it does not start like an IDX file");
    let &[0, 0, kind, dimensions @ 1..=255, ref rest @ ..] = bytes else { return Err(not_idx()) };
    let (width, decode): (usize, fn(&[u8]) -> f64) = match kind {
        0x08 => decoder!(u8),
        0x09 => decoder!(i8),
        0x0b => decoder!(i16),
        0x0c => decoder!(i32),
        0x0d => decoder!(f32),
        0x0e => decoder!(f64),
        _ => return Err(not_idx()),
    };
    let (sizes, data) = rest.split_at_checked(4 * usize::from(dimensions)).ok_or_else(not_idx)?;
    let sizes: Vec<usize> = sizes.as_chunks().0.iter().map(|&size| u32::from_be_bytes(size) as usize).collect();
    let (rows, cols) = (sizes[0], sizes[1..].iter().fold(1usize, |cols, &size| cols.saturating_mul(size)));
    if rows.saturating_mul(cols).saturating_mul(width) != data.len() || cols > i64::MAX as usize {
        let length = data.len();
        return Err(fault!(
            "the file is truncated or corrupt: its header promises the sizes {sizes:?}, but {length} bytes follow"
        ));
    }
    let mut dense = Dense::scratch(rows, cols, Element::F64)?;
    dense
        .as_mut_slice::<f64>()
        .iter_mut()
        .zip(data.chunks_exact(width))
        .for_each(|(element, bytes)| *element = decode(bytes));
    dense.converted(if kind == 0x0d { Element::F32 } else { Element::F64 })
}
