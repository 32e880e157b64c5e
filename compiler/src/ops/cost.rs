//! Estimates of each operator's work.

use serde::{Deserialize, Serialize};

use super::{Op, Reduction, Source};
use crate::facts::Shape;

/// Moving one element to or from memory takes as long as this many FLOPs of a dense product.
pub const FLOPS_PER_ELEMENT_MOVED: f64 = 30.0;
/// How much slower a FLOP is with one sparse operand, and with two, than in a dense product.
const SPARSE_SLOWDOWN: [f64; 3] = [1.0, 6.0, 60.0];

/// How fast the machines are, for the choice of a product's strategy and split.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rates {
    /// The FLOP/s of one core in a product with no sparse operand, with one, and with two.
    pub flops: [f64; 3],
    /// The bytes a second that one core reads from memory.
    pub bandwidth: f64,
    /// The bytes a second that one node can receive, and send.
    pub network: f64,
    /// To start a round of tasks and hear back from them.
    pub round_seconds: f64,
}

impl Rates {
    pub const USUAL: Rates = Rates {
        flops: [50e9, 50e9 / SPARSE_SLOWDOWN[1], 50e9 / SPARSE_SLOWDOWN[2]],
        bandwidth: 8.0 * 50e9 / FLOPS_PER_ELEMENT_MOVED,
        network: 1.25e9,
        round_seconds: 5e-3,
    };

    /// On one core. Memory traffic counts, since it decides thin products.
    pub fn product_seconds(&self, a: &Shape, b: &Shape) -> f64 {
        let rate = self.flops[usize::from(a.sparse) + usize::from(b.sparse)];
        let arithmetic = (product_flops(a, b) / rate).min(2.0 * a.cells() * b.cols as f64 / self.flops[0]);
        arithmetic + 8.0 * (a.stored() + b.stored() + product_shape(a, b).stored()) / self.bandwidth
    }
}

/// The share of a product's entries that are not zero, if the operands' non-zeros lie at random.
pub fn product_density(left: f64, right: f64, inner: usize) -> f64 {
    if inner == 0 { 0.0 } else { -(inner as f64 * (-left * right).ln_1p()).exp_m1() }
}

pub fn product_shape(a: &Shape, b: &Shape) -> Shape {
    let sparse = a.sparse && b.sparse;
    let density = if sparse { product_density(a.density, b.density, a.cols) } else { 1.0 };
    Shape { rows: a.rows, cols: b.cols, element: a.element.max(b.element).numeric(), sparse, density }
}

pub fn product_flops(a: &Shape, b: &Shape) -> f64 {
    2.0 * a.stored() * b.cols as f64 * b.density
}

/// The time of one pass over a matrix, in FLOPs of a dense product.
pub fn pass_time(a: &Shape) -> f64 {
    FLOPS_PER_ELEMENT_MOVED * a.stored()
}

/// The time of a product, in FLOPs of a dense one. Rewrites go by this, so that they are the same on every machine.
pub fn product_time(a: &Shape, b: &Shape) -> f64 {
    Rates::USUAL.product_seconds(a, b) * Rates::USUAL.flops[0]
}

/// Floating-point operations, counting one for any function of one element. Scalar operands are `None`.
pub fn flops(op: &Op, args: &[Option<Shape>], result: Option<Shape>) -> f64 {
    let Some(a) = args.first().copied().flatten() else {
        return if matches!(op, Op::Cell(_)) { result.map_or(0.0, |result| result.stored()) } else { 0.0 };
    };
    let second = args.get(1).copied().flatten().unwrap_or(a);
    let (long, short) = (a.rows.max(a.cols) as f64, a.rows.min(a.cols) as f64);
    let cubic = if a.sparse { a.stored() * short.sqrt() } else { long * short * short };
    let produced = result.map_or(0.0, |result| result.stored());
    match op {
        Op::Cell(_) | Op::Kron | Op::Kernel(_) => produced,
        Op::Map(formula) => produced * formula.terms.len() as f64,
        Op::Reduce(reduction, _) if *reduction != Reduction::Extent => a.stored(),
        Op::Product | Op::SteeredProduct => product_flops(&a, &second),
        Op::Cross => product_flops(&a.transposed(), &second),
        Op::Scatter => second.stored(),
        Op::Sampled(sampled) => {
            let inner = |source: &Source| match *source {
                Source::Product(left, _) => args[left].map_or(0.0, |left| 2.0 * left.cols as f64),
                Source::Matrix(_) => 0.0,
            };
            let operators = sampled.formula.terms.len() - sampled.sources.len() - sampled.scalars.len();
            a.stored() * (operators as f64 + sampled.sources.iter().map(inner).sum::<f64>())
        }
        Op::Factor | Op::Lu | Op::Det | Op::LogDet => cubic * 2.0 / 3.0,
        Op::Cholesky => cubic / 3.0,
        Op::Solve | Op::SolveTransposed => 2.0 * a.stored() * second.cols as f64,
        Op::Inverse => 2.0 * a.stored() * long,
        Op::Qr | Op::LeastSquares => 4.0 * cubic,
        Op::Svd | Op::Eigh => 12.0 * cubic,
        _ => 0.0,
    }
}
