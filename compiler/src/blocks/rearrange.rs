//! Where the operands and the result go, for the operators that move matrices about or look at them.

use super::schedule::{Schedule, Target};
use super::{Held, Request, bytes_to_driver};
use crate::base::facts::{Constant, Element, Shape};
use crate::layout::{Cluster, DRIVER, Grid, Layout, Window};
use crate::ops::{BlockForm, Conduct, Index, Op, Primitive, Selection};

#[derive(Debug)]
pub struct Rearrangement {
    /// An operand on the driver that is first cut into blocks, because the user has forced a split.
    pub spread: Option<usize>,
    /// The operands that come to the driver.
    pub gathered: Vec<usize>,
    pub result: Destination,
}

#[derive(Clone, Debug)]
pub enum Destination {
    /// On the driver, or no matrix at all.
    Driver,
    /// In this layout, and no block moves for it.
    Lies(Layout),
    /// Its elements lie in one layout, or on the driver, and are copied to another.
    Copied { from: Option<Layout>, to: Target },
    /// Positions, non-zeros or a file decide, which the driver sees only as it goes. This is what to expect.
    Likely { layout: Option<Layout>, bytes_moved: f64 },
}

impl Destination {
    fn kept(from: Option<&Layout>, shape: Shape, layout: Layout) -> Destination {
        Destination::Copied { from: from.cloned(), to: Target::kept(shape, layout) }
    }

    /// The layout, unless it is on the driver, and the bytes that cross between nodes.
    pub fn outcome(self) -> (Option<Layout>, f64) {
        match self {
            Destination::Driver => (None, 0.0),
            Destination::Lies(layout) => (Some(layout), 0.0),
            Destination::Likely { layout, bytes_moved } => (layout, bytes_moved),
            Destination::Copied { from, to } => {
                let operand = Held { shape: to.shape, layout: from.as_ref(), constant: None };
                let bytes_moved = Schedule::copying(to.clone()).traffic(&[operand]).total();
                ((!to.goes_to_driver).then_some(to.layout), bytes_moved)
            }
        }
    }
}

/// `None` for an operator that computes from its matrices.
pub fn place(request: &Request, op: &Op) -> Option<Rearrangement> {
    let Request { cluster, operands, .. } = *request;
    let subject = match op {
        Op::Select(_) | Op::Assign(..) => Some(0),
        Op::Call(Primitive { on_blocks: BlockForm::Writes, .. }) => Some(1),
        Op::Call(Primitive { on_blocks: BlockForm::Reads, .. }) => None,
        Op::Call(_) => return None,
        Op::Transpose | Op::Join { .. } | Op::Partition | Op::Cache | Op::AsIndex(_) => None,
        _ => op.is(Conduct::Unplanned).then_some(None)?,
    };
    let is_whole = |held: &Held| held.layout.is_none() && held.shape.is_some_and(|shape| shape.bytes() > 0.0);
    let spread = subject.filter(|&arg| cluster.forced.split.is_some() && is_whole(&operands[arg]));
    let natural = spread.map(|arg| cluster.natural(&request.shape(arg)));
    let mut operands = operands.to_vec();
    spread.into_iter().for_each(|arg| operands[arg].layout = natural.as_ref());

    let first_gathered = match op {
        Op::Select(selection) if filters_rows(*selection, &operands) => 2,
        Op::Assign(..) if operands[0].layout.is_some() => 2,
        Op::Select(_) | Op::Assign(..) => 1,
        Op::Output(_) => 0,
        _ => operands.len(),
    };
    let result = destination(&Request { operands: &operands, ..*request }, op);
    let listed = match *op {
        Op::Select(selection) => listed_in_blocks(selection, &operands),
        Op::Assign(selection, _) => assigned_through_blocks(selection, &operands),
        _ => None,
    };
    Some(Rearrangement {
        spread,
        gathered: (first_gathered..operands.len()).filter(|&arg| Some(arg) != listed).collect(),
        result,
    })
}

fn destination(request: &Request, op: &Op) -> Destination {
    let Request { cluster, operands, .. } = *request;
    let first = operands.first().and_then(|held| held.layout);
    let result = request.results[0].filter(|shape| shape.cells() > 0.0);
    let natural = || result.filter(|shape| cluster.spreads(shape.bytes())).map(|shape| cluster.natural(&shape));
    match (op, first, result) {
        (Op::Call(Primitive { on_blocks: BlockForm::Writes, .. }), ..) => {
            Destination::Likely { layout: None, bytes_moved: written_through_driver(operands) }
        }
        (Op::Call(_), ..) => Destination::Likely { layout: natural(), bytes_moved: 0.0 },
        (Op::Input(_), ..) if cluster.is_active() => natural().map_or(Destination::Driver, Destination::Lies),
        (Op::Transpose, Some(layout), _) => Destination::Lies(layout.transposed()),
        (Op::Assign(..) | Op::SetElement | Op::Cache | Op::AsIndex(_), Some(layout), _) => {
            Destination::Lies(layout.clone())
        }
        (Op::Cache, None, Some(shape)) if let Some(layout) = natural() => Destination::kept(None, shape, layout),
        (Op::Partition, _, Some(shape)) => {
            Destination::kept(first, shape, cluster.dealt(&shape, [1, 2].map(|arg| request.int(arg) as usize)))
        }
        (&Op::Select(selection), ..) if let Some(listed) = listed_in_blocks(selection, operands) => {
            let layout = match result {
                Some(shape) => (!cluster.brings_back(shape.bytes())).then(|| cluster.natural(&shape)),
                None => operands[listed].layout.filter(|_| request.results[0].is_none()).cloned(),
            };
            let bytes = result.map_or(0.0, |shape| shape.bytes()) + request.shape(listed).bytes();
            Destination::Likely { layout, bytes_moved: cluster.exchanged(bytes) }
        }
        (&Op::Select(Selection::Grid(rows, cols)), Some(layout), Some(shape)) => {
            selected(request, [rows, cols], layout, shape)
        }
        (Op::Select(_), Some(layout), _) => {
            Destination::Likely { layout: request.results[0].is_none().then(|| layout.clone()), bytes_moved: 0.0 }
        }
        (Op::Join { row_lengths, .. }, _, Some(shape)) if operands.iter().any(|held| held.layout.is_some()) => {
            let item = |held: &Held| match (held.layout, held.shape.map_or([1, 1], |shape| shape.size())) {
                (Some(layout), _) => Some(layout.clone()),
                (None, size) => (!size.contains(&0)).then(|| Grid::single(size, DRIVER)),
            };
            let from = Grid::of_literal(row_lengths, operands.iter().map(item));
            let to = Target::tiles(cluster, shape, layout_of_join(cluster, &shape, operands));
            Destination::Copied { from: Some(from), to }
        }
        _ => Destination::Driver,
    }
}

fn selected(request: &Request, indices: [Index; 2], layout: &Layout, shape: Shape) -> Destination {
    let (cluster, whole, size) = (request.cluster, layout.size(), shape.size());
    // Listed positions are taken to be spread evenly, and in no order.
    let is_shuffled =
        |axis: usize| indices[axis] == Index::Listed && (layout.bands(axis) > 1 || size[axis] > whole[axis]);
    if is_shuffled(0) || is_shuffled(1) {
        let layout = (!cluster.brings_back(shape.bytes())).then(|| cluster.natural(&shape));
        return Destination::Likely { layout, bytes_moved: cluster.exchanged(shape.bytes()) };
    }
    // A range that is out of bounds is the kernel's to refuse.
    let range = |axis: usize| {
        let length = size[axis].min(whole[axis]);
        let start = match indices[axis] {
            Index::All | Index::Listed => 0,
            _ => (request.int(1 + axis * indices[0].operand_count()) as usize).min(whole[axis] - length),
        };
        start..start + length
    };
    let view = layout.window(&Window([range(0), range(1)]));
    let copied = Destination::Copied { from: Some(view.clone()), to: Target::tiles(cluster, shape, view) };
    if shape.sparse || indices.contains(&Index::Listed) {
        let (layout, bytes_moved) = copied.outcome();
        return Destination::Likely { layout, bytes_moved };
    }
    copied
}

/// The nodes write folders and plain `.npy` files themselves.
fn written_through_driver(operands: &[Held]) -> f64 {
    let [path, Held { shape: Some(shape), layout: Some(layout), .. }, format, ..] = operands else { return 0.0 };
    let ends = |held: &Held, end: &str| matches!(&held.constant, Some(Constant::String(text)) if text.to_lowercase().ends_with(end));
    let by_nodes = ends(path, "/") || ends(if ends(format, "") { format } else { path }, "npy") && !ends(path, ".gz");
    if by_nodes { 0.0 } else { bytes_to_driver(shape, layout) }
}

/// The layout for a join: that of its largest distributed item, if that item's strips run right across it.
fn layout_of_join(cluster: &Cluster, shape: &Shape, items: &[Held]) -> Layout {
    let distributed = items.iter().filter_map(|item| Some((item.shape?, item.layout?)));
    let leader = distributed.max_by(|a, b| a.0.bytes().total_cmp(&b.0.bytes()));
    let stretched = leader.filter(|(own, _)| 4.0 * own.bytes() >= shape.bytes()).and_then(|(own, layout)| {
        let axis = (0..2).find(|&axis| layout.bands(1 - axis) == 1 && own.size()[axis] == shape.size()[axis])?;
        let mut stretched = layout.clone();
        stretched.cuts[1 - axis] = vec![0, shape.size()[1 - axis]];
        Some(stretched)
    });
    stretched.unwrap_or_else(|| cluster.natural(shape))
}

/// Whether a selection keeps the rows under a mask, which each strip can do for itself.
pub fn filters_rows(selection: Selection, operands: &[Held]) -> bool {
    let is_mask = |held: &Held| held.shape.is_some_and(|shape| shape.element == Element::Mask && shape.cols == 1);
    selection == Selection::Grid(Index::Listed, Index::All) && operands[0].layout.is_some() && is_mask(&operands[1])
}

/// The first index that is in blocks and stays there, unless it [`filters_rows`].
pub fn listed_in_blocks(selection: Selection, operands: &[Held]) -> Option<usize> {
    (1..operands.len()).find(|&arg| operands[arg].layout.is_some()).filter(|_| !filters_rows(selection, operands))
}

/// Likewise for an assignment to a matrix in blocks, with one list.
pub fn assigned_through_blocks(selection: Selection, operands: &[Held]) -> Option<usize> {
    let suits = operands[0].layout.is_some() && selection != Selection::Grid(Index::Listed, Index::Listed);
    (2..operands.len()).find(|&arg| operands[arg].layout.is_some()).filter(|_| suits)
}
