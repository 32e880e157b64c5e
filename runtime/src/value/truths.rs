//! A large mask with one byte for each element.
//!
//! Stages make it and stream it. For anything else it becomes a plain mask, whose elements are f64s.

use std::sync::Arc;

use marlin_compiler::facts::{Element, Shape};

use crate::base::{Result, parallel};
use crate::matrix::Dense;
use crate::memory::{self, Array, Held};
use crate::simd::vectorized;

/// A smaller mask stays in the cache as it is.
pub const LEAST_TRUTHS: usize = if cfg!(debug_assertions) { 64 } else { 1 << 17 };

/// Row by row.
#[derive(Clone, Debug)]
pub struct Truths {
    bytes: Arc<Held<u8>>,
    size: [usize; 2],
}

impl Truths {
    /// For a caller that will write all of it.
    pub(crate) fn scratch([rows, cols]: [usize; 2]) -> Result<Truths> {
        memory::ensure_room(rows as f64 * cols as f64, || format!("a {rows}×{cols} mask"))?;
        Ok(Truths { bytes: Arc::new(Array::scratch(rows * cols)?.into()), size: [rows, cols] })
    }

    /// `None` for any other matrix than a large mask that lies row by row.
    pub(crate) fn of(dense: &Dense) -> Option<Truths> {
        (dense.element() == Element::Mask && dense.cells() >= LEAST_TRUTHS && dense.is_row_major()).then_some(())?;
        let (mut bytes, numbers) = (Array::scratch(dense.cells()).ok()?, dense.as_slice());
        parallel::for_each_piece(&mut bytes, parallel::rows_per_task(1), |start, piece| {
            narrow(&numbers[start..], piece)
        });
        Some(Truths { bytes: Arc::new(bytes.into()), size: [dense.rows(), dense.cols()] })
    }

    pub(crate) fn count(&self) -> Result<usize> {
        // No lane of bytes can overflow within so many.
        const RUN: usize = 255 * 64;
        let of_run = |run: &[u8]| {
            let ((lines, rest), mut sums) = (run.as_chunks::<64>(), [0u8; 64]);
            vectorized!(lines.iter().for_each(|line| (0..64).for_each(|lane| sums[lane] += line[lane])));
            sums.iter().chain(rest).map(|&sum| usize::from(sum)).sum::<usize>()
        };
        let counts = parallel::map(self.bytes.chunks(1 << 20).collect(), |piece| {
            Ok(piece.chunks(RUN).map(of_run).sum::<usize>())
        })?;
        Ok(counts.into_iter().sum())
    }

    pub fn shape(&self) -> Shape {
        Shape { rows: self.size[0], cols: self.size[1], element: Element::Mask, sparse: false, density: 1.0 }
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Only its maker may write through it.
    pub(crate) fn address(&self) -> *mut u8 {
        self.bytes.raw()
    }

    pub(crate) fn widened(&self) -> Result<Dense> {
        let mut dense = Dense::scratch(self.size[0], self.size[1], Element::Mask)?;
        parallel::for_each_piece(dense.as_mut_slice(), parallel::rows_per_task(1), |start, piece| {
            widen(&self.bytes[start..], piece)
        });
        Ok(dense)
    }
}

pub fn widen(bytes: &[u8], numbers: &mut [f64]) {
    vectorized!(for (number, &byte) in numbers.iter_mut().zip(bytes) {
        *number = f64::from(i32::from(byte));
    });
}

/// The numbers must be 0 or 1.
pub fn narrow(numbers: &[f64], bytes: &mut [u8]) {
    vectorized!(for (byte, number) in bytes.iter_mut().zip(numbers) {
        *byte = (number.to_bits() >> 61) as u8 & 1;
    });
}
