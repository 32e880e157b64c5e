//! IDX files, as MNIST comes in. The first dimension gives the rows, and the others the columns.

use marlin_compiler::fault;
use npyz::{Endianness, TypeChar};

use super::coding::Coding;
use super::input::io_fault;
use crate::base::Result;
use crate::matrix::{Dense, with_real};

pub fn read(bytes: &[u8]) -> Result<Dense> {
    let not_idx = || fault!("it does not start like an IDX file");
    let &[0, 0, kind, dimensions @ 1..=255, ref rest @ ..] = bytes else { return Err(not_idx()) };
    let (kind, width) = match kind {
        0x08 => (TypeChar::Uint, 1),
        0x09 => (TypeChar::Int, 1),
        0x0b => (TypeChar::Int, 2),
        0x0c => (TypeChar::Int, 4),
        0x0d => (TypeChar::Float, 4),
        0x0e => (TypeChar::Float, 8),
        _ => return Err(not_idx()),
    };
    let coding = Coding::of(kind, width, Endianness::Big).ok_or_else(not_idx)?;
    let (sizes, data) = rest.split_at_checked(4 * usize::from(dimensions)).ok_or_else(not_idx)?;
    let sizes: Vec<usize> = sizes.as_chunks().0.iter().map(|&size| u32::from_be_bytes(size) as usize).collect();
    let (rows, cols) = (sizes[0], sizes[1..].iter().fold(1usize, |cols, &size| cols.saturating_mul(size)));
    if rows.saturating_mul(cols).saturating_mul(width) != data.len() || cols > i64::MAX as usize {
        let length = data.len();
        return Err(fault!(
            "the file is truncated or corrupt: its header promises the sizes {sizes:?}, but {length} bytes follow"
        ));
    }
    let mut dense = Dense::scratch(rows, cols, coding.element)?;
    with_real!(dense.precision(), T => coding.fill(&mut { data }, dense.as_mut_slice::<T>())).map_err(io_fault)?;
    Ok(dense)
}
