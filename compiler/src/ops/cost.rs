//! Estimates of each operator's work.

use super::{Op, Reduction, Route, Solving, Source};
use crate::base::effort::{Effort, Rates};
use crate::base::facts::Shape;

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

/// Memory traffic counts, since it decides thin products. The rates say how much slower sparse FLOPs are.
pub fn product_effort(rates: &Rates, a: &Shape, b: &Shape) -> Effort {
    let slowdown = rates.flops[0] / rates.flops[usize::from(a.sparse) + usize::from(b.sparse)];
    let arithmetic = (product_flops(a, b) * slowdown).min(2.0 * a.cells() * b.cols as f64);
    Effort::arithmetic(arithmetic) + [a, b, &product_shape(a, b)].into_iter().map(Effort::pass).sum()
}

/// Of `kron(outer, inner)` times one column, if the outer factor is applied first, and if the inner one is.
pub fn kron_flops(outer: &Shape, inner: &Shape) -> [f64; 2] {
    let flops = |first: &Shape, second: &Shape| {
        2.0 * (first.stored() * second.cols as f64 + second.stored() * first.rows as f64)
    };
    [flops(outer, inner), flops(inner, outer)]
}

/// At the usual rates.
pub fn product_seconds(a: &Shape, b: &Shape) -> f64 {
    product_effort(&Rates::USUAL, a, b).usual_seconds()
}

/// At the usual rates.
pub fn pass_seconds(matrix: &Shape) -> f64 {
    Effort::pass(matrix).usual_seconds()
}

/// The FLOPs that factoring a matrix takes, but for a factor near 1.
pub fn cubic(matrix: &Shape) -> f64 {
    let (long, short) = (matrix.rows.max(matrix.cols) as f64, matrix.rows.min(matrix.cols) as f64);
    if matrix.sparse { matrix.stored() * short.sqrt() } else { long * short * short }
}

/// Floating-point operations, counting one for any function of one element. Scalar operands are `None`.
pub fn flops(op: &Op, args: &[Option<Shape>], result: Option<Shape>) -> f64 {
    let Some(a) = args.first().copied().flatten() else {
        return if matches!(op, Op::Cell(_)) { result.map_or(0.0, |result| result.stored()) } else { 0.0 };
    };
    let second = args.get(1).copied().flatten().unwrap_or(a);
    let produced = result.map_or(0.0, |result| result.stored());
    match op {
        _ if let Some((strips, result)) = op.strips().zip(result) => (strips.flops)(&a, &result),
        Op::Call(primitive) => (primitive.flops)(&a, produced),
        Op::Cell(_) => produced,
        Op::Map(formula) => produced * formula.terms.len() as f64,
        Op::Reduce(reduction, _) if *reduction != Reduction::Extent => a.stored(),
        Op::Product | Op::SteeredProduct => product_flops(&a, &second),
        Op::Cross => product_flops(&a.transposed(), &second),
        Op::Scatter(_) => second.stored(),
        Op::Sampled(sampled) => {
            let inner = |source: &Source| match *source {
                Source::Product(left, _) => args[left].map_or(0.0, |left| 2.0 * left.cols as f64),
                Source::Matrix(_) => 0.0,
            };
            let operators = sampled.formula.terms.len() - sampled.sources.len() - sampled.scalars.len();
            a.stored() * (operators as f64 + sampled.sources.iter().map(inner).sum::<f64>())
        }
        Op::Factor => cubic(&a) * 2.0 / 3.0,
        Op::Decompose(Route::Whole) => cubic(&a) * 2.0 / 3.0,
        Op::Decompose(Route::Symmetric) => cubic(&a) / 3.0,
        Op::Decompose(Route::LowRank) => cubic(&second),
        Op::Decompose(Route::Kronecker) => (cubic(&a) + cubic(&second)) * 2.0 / 3.0,
        Op::KronProduct => {
            kron_flops(&a, &second).into_iter().fold(f64::INFINITY, f64::min)
                * result.map_or(0.0, |result| result.cols as f64)
        }
        Op::AddLower { .. } => 2.0 * second.cells() * a.cols as f64,
        Op::MaskedProduct => product_flops(&a, &second),
        Op::Substitute { part: Solving::FirstHalf, .. } => a.rows as f64 * produced,
        Op::Substitute { part: Solving::SecondHalf, .. } => 0.0,
        Op::Substitute { .. } => 2.0 * a.stored() * produced / a.rows as f64,
        Op::Solve | Op::SolveTransposed => 2.0 * a.stored() * second.cols as f64,
        Op::Inverse => 2.0 * a.stored() * a.rows as f64,
        _ => 0.0,
    }
}
