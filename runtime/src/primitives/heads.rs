//! The three products of attention, each of which has the others as its derivatives.
//!
//! A sequence is a batch. The stage has a row for each of its heads and queries. The settings start with `(heads, length)`.

use marlin_compiler::facts::{Element, Facts, MatrixFacts};
use marlin_compiler::fault;
use marlin_compiler::ops::text::float_text;
use marlin_compiler::ops::{Derivative, Kind, Operands, Primitive, Strips, agree};
use marlin_compiler::units::counted;

use super::{Entry, Strip};
use crate::base::Result;
use crate::kernels::heads::Heads;
use crate::matrix::with_real;

const MIXING: Strips = Strips {
    streamed: 1,
    yields_rows: false,
    batch: Some(|settings| [settings[0] * settings[1], settings[1]]),
    positions: None,
    flops: |weights, made| 2.0 * weights.cols as f64 * made.cells(),
};
const MIX: Primitive = Primitive {
    operands: &[Kind::Matrix, Kind::Matrix, Kind::Int, Kind::Int],
    strips: Some(MIXING),
    derivative: Derivative::Rules(&[0, 1]),
    ..Primitive::PLAIN
};

fn heads(strip: &Strip) -> Heads {
    Heads { count: strip.settings[0], length: strip.settings[1], backend: strip.backend }
}

/// `(heads, length)`, from this operand on. The heads must share the columns of the second operand, which has this name.
fn checked(operands: &mut Operands, first: usize, name: &str) -> Result<Option<[usize; 2]>> {
    let settings = [first, first + 1].map(|position| operands.int(position));
    for (setting, given) in ["heads", "length"].into_iter().zip(settings) {
        if let Some(given) = given.filter(|&given| given < 1) {
            return Err(fault!("`{setting}` must be at least 1, but it is {given}"));
        }
    }
    match settings[0].zip(operands.matrix(1).cols) {
        Some((heads, cols)) if cols % heads as usize != 0 => {
            Err(fault!("{heads} heads cannot share the {} of `{name}` evenly", counted(cols, "column")))
        }
        _ => Ok(settings[0].zip(settings[1]).map(|(heads, length)| [heads as usize, length as usize])),
    }
}

fn shape_of_products(operands: &mut Operands) -> Result<Facts> {
    let [queries, keys, shown] = [0, 1, 2].map(|position| operands.matrix(position));
    agree(queries.cols, keys.cols)
        .ok_or_else(|| fault!("`Q` is {queries} and `K` is {keys}, but they need the same number of columns"))?;
    agree(keys.rows, shown.rows).zip(agree(shown.cols, Some(1))).ok_or_else(|| {
        fault!("`K` is {keys}, so `keys` needs a column with as many rows, but it is {shown}").help_if(
            shown.cols != Some(1),
            "`causal = true` hides later keys; for another pattern, use `head_products` and `head_mix`",
        )
    })?;
    let (settings, _) = (checked(operands, 3, "K")?, operands.int(5));
    let element = queries.element.zip(keys.element).map(|(own, other)| Element::numeric(own.max(other)));
    let Some(([heads, length], rows)) = settings.zip(queries.rows) else {
        return Ok(MatrixFacts::dense(None, None, element).into());
    };
    if rows % length != 0 {
        return Err(fault!("the {} of `Q` are no whole number of sequences of length {length}", counted(rows, "row")));
    }
    let sequences = rows / length;
    if let Some(rows) = keys.rows.filter(|rows| !rows.is_multiple_of(sequences)) {
        return Err(fault!(
            "`Q` holds {}, which cannot share the {} of `K` evenly",
            counted(sequences, "sequence"),
            counted(rows, "row")
        ));
    }
    Ok(MatrixFacts::dense(Some(rows.saturating_mul(heads)), keys.rows.map(|rows| rows / sequences.max(1)), element)
        .into())
}

/// The number of sequences in the first operand, and their length.
fn sequences(operands: &mut Operands) -> Result<Option<[usize; 2]>> {
    match checked(operands, 2, "V")?.zip(operands.matrix(0).rows) {
        Some(([heads, length], rows)) if rows % heads.saturating_mul(length) != 0 => Err(fault!(
            "the {} of weights are no whole number of sequences of {heads} heads and length {length}",
            counted(rows, "row")
        )),
        known => Ok(known.map(|([heads, length], rows)| [rows / heads / length, length])),
    }
}

fn shape_of_mix(operands: &mut Operands) -> Result<Facts> {
    let (weights, values, sequences) = (operands.matrix(0), operands.matrix(1), sequences(operands)?);
    let keys = sequences.zip(weights.cols).map(|([count, _], keys)| count * keys);
    if let Some((keys, rows)) = keys.zip(values.rows).filter(|(keys, rows)| keys != rows) {
        return Err(fault!("`V` needs a row for each of the {keys} keys, but it has {rows}"));
    }
    Ok(operands.dense(sequences.map(|[count, length]| count * length), values.cols))
}

/// `(Q, K, keys, heads, length, causal)`
pub static HEAD_PRODUCTS: Entry = Entry::by_strips(
    Primitive {
        name: "head_products",
        operands: &[Kind::Matrix, Kind::Matrix, Kind::Matrix, Kind::Int, Kind::Int, Kind::Bool],
        shape: shape_of_products,
        strips: Some(Strips {
            streamed: 0,
            positions: Some(2),
            yields_rows: true,
            flops: |queries, made| 2.0 * queries.cells() * made.cols as f64,
            ..MIXING
        }),
        ..MIX
    },
    |strip| {
        let (is_causal, rows, shown) = (strip.settings[2] != 0, strip.rows.clone(), strip.operand::<f64>(2));
        if let Some(&other) = shown.iter().find(|&&mark| mark != 0.0 && mark != 1.0) {
            return Err(fault!("`keys` must be a mask, but it holds {}", float_text(other))
                .help("1 or `true` marks a key that counts, as in `keys = tokens != 0`"));
        }
        with_real!(strip.precision(), T => heads(&strip).products::<T>([0, 1].map(|own| strip.operand(own)), shown, is_causal, rows, strip.result()));
        Ok(())
    },
);

/// `(weights, V, heads, length)`
pub static HEAD_MIX: Entry = Entry::by_strips(Primitive { name: "head_mix", shape: shape_of_mix, ..MIX }, |strip| {
    with_real!(strip.precision(), T => heads(&strip).mix::<T>(strip.operand(0), strip.operand(1), strip.rows.clone(), strip.result()));
    Ok(())
});

/// The same with the weights transposed, so that `V` has a row for each query and the result one for each key.
pub static HEAD_MIX_BACK: Entry = Entry::by_strips(
    Primitive {
        name: "head_mix_back",
        shape: |operands| {
            let keys = sequences(operands)?.zip(operands.matrix(0).cols).map(|([count, _], keys)| count * keys);
            Ok(operands.dense(keys, operands.matrix(1).cols))
        },
        ..MIX
    },
    |strip| {
        with_real!(strip.precision(), T => heads(&strip).mix_back::<T>(strip.operand(0), strip.operand(1), strip.rows.clone(), strip.result()));
        Ok(())
    },
);
