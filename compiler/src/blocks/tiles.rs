//! The operators that work tile by tile, and reductions outside stages.

use super::Request;
use super::reshape;
use super::schedule::{Call, Kernel, Merge, Operand, Schedule, Target};
use crate::base::facts::Shape;
use crate::layout::{Cluster, Grid, Layout, Window};
use crate::ops::{Axis, BlockForm, Op, Primitive, Reduction, Sampled, Source};

/// `None` for an operator without a block form, and for work that stays on the driver.
pub fn schedule(request: &Request, op: &Op) -> Option<Schedule> {
    if let &Op::Reduce(reduction, axis) = op {
        let layout = request.layout_for(&request.shape(0), [0])?;
        return Some(summarizing(request, layout, reduction, axis, request.int(1) != 0));
    }
    // How full a matrix is once it has been made sparse is not known before.
    let shape = request.results[0].or_else(|| (*op == Op::Sparsify).then(|| request.shape(0)))?;
    let (all, cluster) = (0..request.operands.len(), request.cluster);
    let matching = |arg: usize, tile: &Window| match request.operands[arg].shape {
        Some(own) => Operand::Part(arg, tile.broadcast_from(own.size())),
        None => Operand::Scalar(arg),
    };
    let tiled = |kernel: Kernel, layout: Layout, operands: &dyn Fn(&Window) -> Vec<Operand>| {
        Some(Schedule::for_each_tile(kernel, Target::tiles(cluster, shape, layout), operands))
    };
    let apply = || Kernel::Apply(op.clone());
    match op {
        Op::Call(Primitive { name, on_blocks: BlockForm::EachTile, .. }) => {
            let layout = match request.operands[0].shape {
                Some(_) => request.layout_for(&shape, [0])?,
                None => request
                    .beside_vertices(&shape)
                    .or_else(|| cluster.spreads(shape.bytes()).then(|| cluster.natural(&shape)))?,
            };
            tiled(Kernel::Primitive((*name).into()), layout, &|tile| {
                all.clone().map(|arg| matching(arg, tile)).collect()
            })
        }
        Op::Call(Primitive { on_blocks: BlockForm::Reshapes, .. }) => reshape::schedule(request, shape),
        Op::Sparsify | Op::Convert(_) => {
            tiled(apply(), request.layout_for(&shape, [0])?, &|tile| vec![matching(0, tile)])
        }
        Op::Centre => {
            tiled(apply(), request.layout_for(&shape, [0])?, &|tile| vec![matching(0, tile), matching(1, tile)])
        }
        Op::MaskedProduct => tiled(apply(), request.layout_for(&shape, [2])?, &|tile| {
            let inner = 0..request.shape(0).cols;
            vec![
                Operand::Part(0, tile.with(1, inner.clone())),
                Operand::Part(1, tile.with(0, inner)),
                matching(2, tile),
            ]
        }),
        Op::Pattern => tiled(apply(), request.layout_for(&shape, all.clone())?, &|tile| {
            let size = tile.size().map(|length| Operand::Int(length as i64));
            size.into_iter().chain(all.clone().skip(2).map(|arg| matching(arg, tile))).collect()
        }),
        Op::Sampled(sampled) => {
            let (own, parts) = with_an_operand_for_each_use(sampled);
            tiled(Kernel::Apply(Op::Sampled(own.into())), request.layout_for(&shape, [0])?, &|tile| {
                let operand = |&(arg, axis): &(usize, Option<usize>)| match axis {
                    Some(axis) => Operand::Part(arg, Window([tile.0[axis].clone(), 0..request.shape(arg).cols])),
                    None => matching(arg, tile),
                };
                parts.iter().map(operand).collect()
            })
        }
        Op::OneHot | Op::Diag if *op == Op::OneHot || request.int(1) == 0 => {
            let vector = request.shape(0);
            let is_row = vector.cols > 1;
            let mut layout = request.layout_for(&vector, [0])?.transposed_if(is_row);
            layout.cuts[1] = vec![0, shape.cols];
            let kernel = if *op == Op::Diag { Kernel::Diag } else { apply() };
            tiled(kernel, layout, &|tile| {
                let part = tile.with(1, 0..1);
                vec![Operand::Part(0, if is_row { part.transposed() } else { part }), Operand::Int(shape.cols as i64)]
            })
        }
        Op::Diagonal => {
            let layout = request.layout_for(&request.shape(0), [0])?;
            let mut cuts = [0, 1].map(|axis| layout.cuts_within(axis, &(0..shape.rows))).concat();
            cuts.sort_unstable();
            cuts.dedup();
            let along = Grid::of([cuts, vec![0, 1]], |tile| layout.tiles[layout.number_at([tile.corner()[0]; 2])]);
            tiled(apply(), along, &|tile| vec![Operand::Part(0, tile.with(1, tile.0[0].clone()))])
        }
        _ => None,
    }
}

/// One matrix may be both factors of a product, and then a tile needs two parts of it. Each new operand comes with
/// the old one that it is a part of, and for a factor the axis of the tile that picks its rows.
fn with_an_operand_for_each_use(sampled: &Sampled) -> (Sampled, Vec<(usize, Option<usize>)>) {
    let mut parts = vec![(0, None)];
    let mut add = |arg: usize, axis: Option<usize>| {
        parts.push((arg, axis));
        parts.len() - 1
    };
    let source = |source: &Source| match *source {
        Source::Matrix(arg) => Source::Matrix(add(arg, None)),
        Source::Product(left, right) => Source::Product(add(left, Some(0)), add(right, Some(1))),
    };
    let sources = sampled.sources.iter().map(source).collect();
    let scalars = sampled.scalars.iter().map(|&arg| add(arg, None)).collect();
    (Sampled { formula: sampled.formula.clone(), sources, scalars }, parts)
}

/// Reduces the first operand, going through it in this layout.
pub fn summarizing(request: &Request, layout: Layout, reduction: Reduction, axis: Axis, skip_nan: bool) -> Schedule {
    let mut target = summarized(request.cluster, request.results[0], &layout, reduction, axis);
    let mut kernel = Kernel::Summarize(reduction, axis);
    let is_whole = |along: usize| layout.bands(along) == 1 && request.shape(0).sparse;
    if let Some(shape) = target.shape.filter(|_| is_whole(usize::from(axis == Axis::EachRow))) {
        let cuts = target.layout.cuts;
        target = Target::tiles(request.cluster, shape, Grid { cuts, tiles: layout.tiles.clone() });
        kernel = Kernel::Apply(Op::Reduce(reduction, axis));
    }
    let call = |(region, &node): (Window, &usize)| Call {
        node,
        operands: vec![Operand::Part(0, region.clone()), Operand::Int(skip_nan.into())],
        targets: vec![region.broadcast_from(target.layout.size())],
        region,
    };
    Schedule { kernel, calls: layout.iter().map(call).collect(), results: vec![target] }
}

/// The result of reducing a matrix in this layout. Each band's share goes to one of that band's nodes.
pub fn summarized(
    cluster: &Cluster,
    shape: Option<Shape>,
    layout: &Layout,
    reduction: Reduction,
    axis: Axis,
) -> Target {
    let Some(shape) = shape else { return Target::scalar(cluster, reduction) };
    let kept = usize::from(axis == Axis::EachColumn);
    let mut cuts = [vec![0, 1], vec![0, 1]];
    cuts[kept] = if layout.bands(kept) > 1 { layout.cuts[kept].clone() } else { vec![0, shape.size()[kept]] };
    let homes = Grid::of(cuts, |tile| layout.tiles[layout.number_at(tile.corner())]);
    Target::merged(cluster, Some(shape), Merge::Summaries(reduction), homes)
}
