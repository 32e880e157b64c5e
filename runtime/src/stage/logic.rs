//! A stage that only makes a mask of bytes from a few others, which needs no f64s: its formula is a table of truths.

use std::slice::from_raw_parts_mut;

use marlin_compiler::facts::Precision;
use marlin_compiler::ops::Term;
use marlin_compiler::plan::stage::{Home, Stage, StageStep};

use crate::base::parallel;
use crate::simd::vectorized;
use crate::value::Value;
use crate::value::truths::Truths;

const MOST_MASKS: usize = 3;

/// Fills a new mask. `None`, with nothing written, for any other stage.
pub fn run(stage: &Stage, args: &[Value], result: &Truths) -> Option<()> {
    let [StageStep::Cells { formula, streams, scalar_args, outputs }] = &stage.steps[..] else { return None };
    let has_exact_bits = |term: &Term| match term {
        Term::Apply(cell, _, precision) => cell.is_arithmetic() && *precision == Precision::F64,
        _ => true,
    };
    (outputs.len() == 1 && streams.len() <= MOST_MASKS && formula.terms.iter().all(has_exact_bits)).then_some(())?;
    let mask = |stream: usize| {
        let Home::Rows { arg } = stage.lanes[*streams.get(stream).or(streams.first())?].home else { return None };
        let Value::Truths(truths) = &args[arg] else { return None };
        (truths.shape().size() == result.shape().size()).then(|| truths.bytes())
    };
    let (a, b, c) = (mask(0)?, mask(1)?, mask(2)?);

    let scalars: Vec<f64> = scalar_args.iter().map(|&arg| args[arg].float()).collect();
    let mut table: [u8; 1 << MOST_MASKS] =
        std::array::from_fn(|case| u8::from(formula.at(|stream| (case >> stream & 1) as f64, &scalars) != 0.0));
    // Each entry becomes the coefficient, modulo 2, of the product of the masks in its number.
    for bit in [1, 2, 4] {
        (0..table.len()).filter(|case| case & bit != 0).for_each(|case| table[case] ^= table[case ^ bit]);
    }
    // SAFETY: the result has as many bytes as each operand, and nothing else uses them yet.
    let bytes = unsafe { from_raw_parts_mut(result.address(), a.len()) };
    parallel::for_each_piece(bytes, 8 * parallel::rows_per_task(1), |start, piece| {
        let (operands, t) = (a[start..].iter().zip(&b[start..]).zip(&c[start..]), table);
        vectorized!(for (byte, ((&a, &b), &c)) in piece.iter_mut().zip(operands) {
            *byte = t[0] ^ t[1] & a ^ (t[2] ^ t[3] & a) & b ^ (t[4] ^ t[5] & a ^ (t[6] ^ t[7] & a) & b) & c;
        });
    });
    Some(())
}
