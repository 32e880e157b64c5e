//! Folds the product of a formula's result with a vector into the formula's own loop, so that the result is never stored.

use marlin_compiler::facts::{Element, Precision, Shape};
use marlin_compiler::ops::{Cell, Formula, FormulaOutput, Term};
use marlin_compiler::plan::stage::{Fold, Home, LaneId, Stage, StageStep};

/// An output of a formula that only a later step's product reads.
#[derive(Clone, Copy)]
pub struct Dot {
    pub output: usize,
    pub step: usize,
    pub vector_arg: usize,
}

/// Those of the step at this position.
pub fn of_step(stage: &Stage, position: usize, operands: &[Option<Shape>]) -> Vec<Dot> {
    let StageStep::Cells { outputs, .. } = &stage.steps[position] else { return Vec::new() };
    let as_dot = |(output, &lane): (usize, &LaneId)| {
        let own = &stage.lanes[lane];
        let mut readers = stage.steps.iter().enumerate().filter(|(_, step)| reads(step, lane));
        let (Some((step, &StageStep::Multiply { right_arg, .. })), None) = (readers.next(), readers.next()) else {
            return None;
        };
        let is_vector = operands[right_arg].is_some_and(|shape| shape.cols == 1);
        (is_vector && own.precision == Precision::F64 && matches!(own.home, Home::Strip { .. })).then_some(Dot {
            output,
            step,
            vector_arg: right_arg,
        })
    };
    outputs.iter().enumerate().filter_map(as_dot).collect()
}

fn reads(step: &StageStep, lane: LaneId) -> bool {
    match *step {
        StageStep::Multiply { left, .. } => left == lane,
        StageStep::Fold { fold: Fold::Cross { left, right, .. }, .. } => [left, right].contains(&lane),
        StageStep::Fold { fold: Fold::Scatter { labels, .. }, .. } if labels == lane => true,
        _ => super::strip::reads_elements(step, lane),
    }
}

/// The formula with a further stream for each vector, and with the products as its last outputs in place of their factors.
pub fn with_products(formula: &Formula, dots: &[Dot]) -> Formula {
    let is_stored = |&(position, _): &(usize, &FormulaOutput)| dots.iter().all(|dot| dot.output != position);
    let outputs = formula.outputs.iter().enumerate().filter(is_stored).map(|pair| *pair.1).collect();
    let mut fused = Formula { terms: formula.terms.clone(), outputs };
    for (stream, dot) in (formula.stream_count()..).zip(dots) {
        let factors = [formula.outputs[dot.output].term, fused.push(Term::Stream(stream, Precision::F64))];
        let term = fused.push(Term::Apply(Cell::Multiply, factors[..].into(), Precision::F64));
        fused.outputs.push(FormulaOutput { term, element: Element::F64 });
    }
    fused
}
