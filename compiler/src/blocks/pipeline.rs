//! A fused stage on blocks. Each node takes its own strips through it: the small operands come to the strips,
//! and the sums go back.

use super::schedule::{Call, Kernel, Merge, Operand, SMALL_SUM_BYTES, Schedule, Target};
use super::{Request, tiles};
use crate::base::facts::{Element, Shape};
use crate::layout::{Grid, Window, matching_rows, rescaled, whole_rows};
use crate::ops::Axis;
use crate::plan::stage::{Fold, Home, Stage, StageStep};

pub fn schedule(request: &Request, stage: &Stage) -> Option<Schedule> {
    let width = stage.width();
    let streamed = stage.streamed_args();
    let space = Shape { rows: stage.rows, cols: width, element: Element::F64, sparse: false, density: 1.0 };
    let widest = streamed.iter().map(|&arg| request.shape(arg)).max_by(|a, b| a.bytes().total_cmp(&b.bytes()));
    let stacks = || stage.stacks();
    let mut layout = if let Some(own) =
        stacks().find_map(|arg| request.operands[arg].layout.filter(|_| request.cluster.forced.split.is_none()))
    {
        rescaled(&whole_rows(own, width), stage.rows, 1)
    } else if stage.is_elementwise() {
        request.layout_for(&space, 0..request.operands.len())?
    } else {
        // Only the rows of the operands have to agree, so the widest may lend its layout whatever the stage's width.
        request.layout_for(&widest.filter(|own| 4 * own.cols >= width).unwrap_or(space), streamed.iter().copied())?
    };
    if !stage.is_elementwise() {
        if let ([StageStep::ReduceRows { reduction, skip_nan, .. }], true) = (&stage.steps[..], layout.bands(1) > 1) {
            return Some(tiles::summarizing(request, layout, *reduction, Axis::EachRow, *skip_nan));
        }
        layout = rescaled(&whole_rows(&layout, width), stage.rows, stage.batch_rows().unwrap_or(1));
    }

    // A product's other matrix is needed whole even where the stage also goes through its rows.
    let (mut own, mut sources) = (stage.clone(), (0..request.operands.len()).collect::<Vec<_>>());
    for step in &mut own.steps {
        if let StageStep::Multiply { right_arg, .. } = step
            && streamed.contains(right_arg)
        {
            sources.push(std::mem::replace(right_arg, sources.len()));
        }
    }
    for arg in own.steps.iter_mut().filter_map(StageStep::call_mut).flat_map(|call| &mut call.batch_args) {
        if stage.multiplies_by(*arg) && !streamed.contains(arg)
            || stage.lanes.iter().any(|lane| lane.home == Home::Repeated { arg: *arg })
        {
            sources.push(std::mem::replace(arg, sources.len()));
        }
    }
    let by_rows: Vec<usize> = own.stacks().chain(streamed.iter().copied()).collect();
    let is_by_rows = |fold: &Option<&Fold>| matches!(fold, None | Some(Fold::Batches(_)));
    let part = |shape: Shape, by_rows: bool, region: &Window| {
        let rows = if by_rows { matching_rows(&region.0[0], stage.rows, shape.rows) } else { 0..shape.rows };
        Window([rows, if layout.bands(1) > 1 && shape.cols == width { region.0[1].clone() } else { 0..shape.cols }])
    };
    let folds: Vec<Option<&Fold>> = (0..stage.results.len()).map(|result| stage.fold_into(result)).collect();
    let call = |(region, &node): (Window, &usize)| {
        let operand = |(position, &arg): (usize, &usize)| match request.operands[arg].shape {
            Some(shape) => Operand::Part(arg, part(shape, by_rows.contains(&position), &region)),
            None => Operand::Scalar(arg),
        };
        let target = |(shape, fold): (&Option<Shape>, &Option<&Fold>)| {
            shape.map_or(Window::whole([1, 1]), |shape| part(shape, is_by_rows(fold), &region))
        };
        let operands = sources.iter().enumerate().map(operand).collect();
        Call { node, operands, targets: request.results.iter().zip(&folds).map(target).collect(), region }
    };
    let result = |(shape, fold): (&Option<Shape>, &Option<&Fold>)| match (fold, *shape) {
        (Some(Fold::Reduce { reduction, axis, .. }), shape) => {
            tiles::summarized(request.cluster, shape, &layout, *reduction, *axis)
        }
        (Some(Fold::Cross { .. } | Fold::Scatter { .. }), Some(shape)) => {
            let strips = request.cluster.strip_count(shape.bytes(), shape.rows);
            let counts = [if shape.bytes() > SMALL_SUM_BYTES { strips } else { 1 }, 1];
            Target::merged(request.cluster, Some(shape), Merge::Add, request.cluster.dealt(&shape, counts))
        }
        (_, shape) => {
            let shape = shape.expect("only reductions give scalars");
            let cols = if layout.bands(1) > 1 { layout.cuts[1].clone() } else { vec![0, shape.cols] };
            let rows = layout.cuts[0].iter().map(|&cut| matching_rows(&(0..cut), stage.rows, shape.rows).end).collect();
            Target::tiles(request.cluster, shape, Grid { cuts: [rows, cols], tiles: layout.tiles.clone() })
        }
    };
    let results = request.results.iter().zip(&folds).map(result).collect();
    Some(Schedule { kernel: Kernel::Stage(own.into()), calls: layout.iter().map(call).collect(), results })
}

/// The stage that does one region of another's work. Only an element-wise stage can lose columns.
pub fn narrowed(stage: &Stage, region: &Window) -> Stage {
    let (width, [rows, cols]) = (stage.width(), region.size());
    let narrow = |own: usize| if own == width { cols } else { own };
    let mut part =
        Stage { rows, effort: stage.effort * (region.cells() / (stage.rows as f64 * width as f64)), ..stage.clone() };
    for (number, result) in part.results.iter_mut().enumerate() {
        if let Some(shape) = &mut result.shape {
            if let None | Some(Fold::Batches(_)) = stage.fold_into(number) {
                shape.rows = matching_rows(&region.0[0], stage.rows, shape.rows).len();
            }
            shape.cols = narrow(shape.cols);
        }
    }
    if cols != width {
        part.scratch_cols = stage.scratch_cols / width * cols;
        part.strip_rows = (stage.strip_rows * (width / cols)).min(stage.strip_rows.max(2048 / cols));
        for lane in &mut part.lanes {
            lane.cols = narrow(lane.cols);
            if let Home::Strip { offset } = &mut lane.home {
                *offset = *offset / width * cols;
            }
        }
    }
    part
}
