//! A stage that only counts what masks of bytes hold, which needs no f64s.

use marlin_compiler::ops::{Axis, Reduction};
use marlin_compiler::plan::stage::{Fold, Home, Stage, StageStep};
use smallvec::{SmallVec, smallvec};

use crate::base::Result;
use crate::value::Value;

/// `None` for any other stage.
pub fn run(stage: &Stage, args: &[Value]) -> Option<Result<SmallVec<[Value; 2]>>> {
    let counted = |step: &StageStep| match *step {
        StageStep::Fold {
            fold: Fold::Reduce { reduction: Reduction::Sum | Reduction::Count, axis: Axis::All, input, .. },
            result,
        } if let Home::Rows { arg } = stage.lanes[input].home
            && let Value::Truths(truths) = &args[arg] =>
        {
            Some((result, truths))
        }
        _ => None,
    };
    let masks: SmallVec<[_; 2]> = stage.steps.iter().map(counted).collect::<Option<_>>()?;
    let mut results: SmallVec<[Value; 2]> = smallvec![Value::Nothing; stage.results.len()];
    let count = |(result, truths): (usize, &crate::value::truths::Truths)| {
        truths.count().map(|count| results[result] = Value::Float(count as f64))
    };
    (masks.len() == stage.results.len())
        .then(|| masks.into_iter().try_for_each(count))
        .map(|done| done.map(|()| results))
}
