//! Runs a stage that only reduces the columns of a wide matrix as many narrow ones, so that its totals stay in the cache.

use marlin_compiler::blocks::narrowed;
use marlin_compiler::facts::Shape;
use marlin_compiler::layout::Window;
use marlin_compiler::ops::Axis;
use marlin_compiler::plan::stage::{Fold, Stage, StageStep};
use smallvec::SmallVec;

use super::{Kernels, run_into};
use crate::base::{Context, Result, parallel};
use crate::matrix::{Dense, Matrix, with_real};
use crate::value::Value;

const BAND: usize = 2048;
const FEWEST_BANDS: usize = 8;
const STRIP_ROWS: usize = 8;

pub fn suit(stage: &Stage, args: &[Value]) -> bool {
    let reduces_columns = |result| matches!(stage.fold_into(result), Some(Fold::Reduce { axis: Axis::EachColumn, .. }));
    stage.width() >= FEWEST_BANDS * BAND
        && (0..stage.results.len()).all(reduces_columns)
        && stage.is_elementwise()
        && !stage.steps.iter().any(|step| matches!(step, StageStep::Densify { .. }))
        && !args.iter().any(|arg| matches!(arg, Value::Truths(_)))
}

pub fn run(context: &Context, stage: &Stage, kernels: &Kernels, args: &[Value]) -> Result<SmallVec<[Value; 2]>> {
    let width = stage.width();
    let bands = parallel::even_ranges(width, width.div_ceil(BAND));
    let shapes: Vec<Shape> = stage.results.iter().filter_map(|result| result.shape).collect();
    let mut results: Vec<Dense> =
        shapes.iter().map(|shape| Dense::scratch(1, width, shape.element)).collect::<Result<_>>()?;
    let mut tasks: Vec<(_, Vec<&mut [u8]>)> = bands.iter().map(|band| (band.clone(), Vec::new())).collect();
    for result in &mut results {
        let bytes = result.precision().bytes();
        let all = with_real!(result.precision(), T => bytemuck::cast_slice_mut(result.as_mut_slice::<T>()));
        let pieces = parallel::split(all, bands.iter().map(|band| band.len() * bytes));
        tasks.iter_mut().zip(pieces).for_each(|(task, piece)| task.1.push(piece));
    }
    parallel::map(tasks, |(band, places)| {
        let part = |arg: &Value| match arg {
            Value::Matrix(Matrix::Dense(dense)) if dense.cols() == width => {
                dense.clone().window(0..dense.rows(), band.clone()).into()
            }
            other => other.clone(),
        };
        // Without an effort, it stays on this thread.
        let narrow = narrowed(stage, &Window([0..stage.rows, band.clone()]));
        let narrow = Stage { strip_rows: STRIP_ROWS, effort: Default::default(), ..narrow };
        let mut parts: Vec<Value> = args.iter().map(part).collect();
        for ((total, result), place) in
            run_into(context, &narrow, kernels, &mut parts, &[])?.into_iter().zip(&narrow.results).zip(places)
        {
            let found = total.finish(result.shape)?;
            place.copy_from_slice(
                with_real!(found.dense().precision(), T => bytemuck::cast_slice(found.dense().as_slice::<T>())),
            );
        }
        Ok(())
    })?;
    Ok(results.into_iter().map(Value::from).collect())
}
