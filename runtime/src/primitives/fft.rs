//! The discrete Fourier transform of each row, without scaling.

use marlin_algebra::fourier::Transform;
use marlin_compiler::facts::Facts;
use marlin_compiler::fault;
use marlin_compiler::ops::{Derivative, Kind, Operands, Primitive, Strips, agree};

use super::{Entry, Strip};
use crate::base::Result;
use crate::matrix::{Real, with_real};
use crate::memory;

/// For each number of a row: its copy, the scratch space and the plan, which for a prime length is for twice as many.
const WORKING_BYTES: f64 = 128.0;

/// `(re, im, backwards)`: the real parts, and beside them the imaginary ones.
pub static ROW_FFT: Entry = Entry::by_strips(
    Primitive {
        name: "row_fft",
        operands: &[Kind::Matrix, Kind::Matrix, Kind::Bool],
        shape,
        strips: Some(Strips {
            streamed: 2,
            flops: |a, _| 10.0 * a.cells() * (1.0 + a.cols as f64).log2(),
            ..Strips::ROW_BY_ROW
        }),
        derivative: Derivative::Rules(&[0, 1]),
        ..Primitive::PLAIN
    },
    |strip| with_real!(strip.precision(), T => transform::<T>(strip)),
);

fn shape(operands: &mut Operands) -> Result<Facts> {
    let (re, im, _) = (operands.matrix(0), operands.matrix(1), operands.int(2));
    let (rows, cols) = agree(re.rows, im.rows).zip(agree(re.cols, im.cols)).ok_or_else(|| {
        fault!(
            "`re` is {} and `im` is {}, but they need the same shape",
            re.sized(re.cols, re.rows),
            im.sized(im.cols, im.rows)
        )
    })?;
    Ok(operands.dense(rows, cols.map(|cols| cols.saturating_mul(2))))
}

fn transform<T: Real>(strip: Strip) -> Result<()> {
    let (re, im, backwards) = (strip.operand::<T>(0), strip.operand::<T>(1), strip.settings[0] != 0);
    let len = re.ncols();
    memory::ensure_room(WORKING_BYTES * len as f64, || format!("a Fourier transform of {len} numbers"))?;
    let results = strip.result_elements::<T>().chunks_mut((2 * len).max(1));
    Transform::with(len, backwards, |transform| {
        for ((re, im), result) in re.outer_iter().zip(im.outer_iter()).zip(results) {
            let [re, im] = [re, im].map(|row| row.to_slice().unwrap_or_default());
            let found = transform.of(re.iter().zip(im).map(|(re, im)| [re.wide(), im.wide()]));
            let (re, im) = result.split_at_mut(len);
            re.iter_mut().zip(im).zip(found).for_each(|((re, im), number)| [*re, *im] = number.map(T::of));
        }
    });
    Ok(())
}
