//! Block plans: where each step of a plan runs, given where its operands are.
//!
//! A run asks before each step, and `explain` asks with the layouts that the earlier answers gave.

mod cluster;
mod grid;
mod pipeline;
mod product;
mod schedule;
mod split;
mod tiles;

pub use cluster::{Cluster, DRIVER, Forced, LARGE_BYTES, Strategy, TINY_BYTES, even_cuts};
pub use grid::{Grid, Layout, Tile, Window, ranges};
pub use pipeline::narrowed;
pub use schedule::{Call, Kernel, Merge, Operand, SUMMARY_WIDTH, Schedule, Target, Traffic};
pub use split::{Choice, Steering, counts_of_blocks};

use crate::facts::{Constant, Element, Shape};
use crate::ops::{Index, Op, Selection, lanczos};
use crate::plan::Work;

/// What the planner knows of an operand.
#[derive(Clone, Debug, Default)]
pub struct Held<'a> {
    /// `None` for what is not a matrix.
    pub shape: Option<Shape>,
    /// `None` for what is on the driver.
    pub layout: Option<&'a Layout>,
    pub constant: Option<Constant>,
}

/// A step that is about to run.
pub struct Request<'a> {
    pub cluster: &'a Cluster,
    pub work: &'a Work,
    pub operands: &'a [Held<'a>],
    /// `None` for what is not a matrix, or is one whose size depends on data.
    pub results: &'a [Option<Shape>],
    /// Whether a later step needs whole rows of the result.
    pub wants_rows: bool,
}

#[derive(Debug)]
pub enum Placement {
    /// On the driver, which first gathers the operands that are elsewhere.
    Driver,
    Tasks(Schedule),
    Product(Schedule, Choice),
    /// The operator moves or looks at parts of matrices, as its indices or its file decide when it runs.
    Rearranged,
    /// A factorization, or a solve with one, which takes many rounds of tasks.
    Factored(Method),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Method {
    Panels,
    /// Strips of a tall matrix are reduced to triangles, and stacks of those again.
    Tree,
    /// Block Lanczos, with the products on blocks.
    Iteration,
}

impl Method {
    /// `None` if the first operand is gathered. Sparse factors are made on the driver, where they stay sparse.
    fn of(request: &Request, op: &Op) -> Option<Method> {
        let a = request.operands.first().filter(|held| held.layout.is_some())?.shape?;
        let (long, short) = (a.rows.max(a.cols), a.rows.min(a.cols));
        match op {
            Op::Cholesky | Op::Lu if long == short => Some(Method::Panels),
            Op::Factor | Op::Det | Op::LogDet | Op::Solve | Op::SolveTransposed | Op::Inverse if !a.sparse => {
                Some(Method::Panels)
            }
            Op::Svd if request.operands.len() > 1 && lanczos::pays(&a, request.int(1) as usize) => {
                Some(Method::Iteration)
            }
            Op::Svd if long >= 2 * short => Some(Method::Tree),
            Op::Qr | Op::LeastSquares if a.rows >= 2 * a.cols && (!a.sparse || *op == Op::Qr) => Some(Method::Tree),
            _ => None,
        }
    }

    pub fn description(self) -> &'static str {
        ["by panels", "by a reduction tree", "by iteration on blocks"][self as usize]
    }
}

pub fn place(request: &Request) -> Placement {
    let is_empty = |shape: &Shape| shape.cells() == 0.0;
    let has_empty = request
        .matrices()
        .map(|(shape, _)| shape)
        .chain(request.results.iter().flatten().copied())
        .any(|shape| is_empty(&shape));
    let schedule = match request.work {
        Work::Apply(op) if op.rearranges() => return Placement::Rearranged,
        _ if has_empty => None,
        Work::Apply(op @ (Op::Product | Op::Cross | Op::SteeredProduct)) => return product::place(request, op),
        Work::Apply(op) if let Some(method) = Method::of(request, op) => return Placement::Factored(method),
        Work::Apply(op) => tiles::schedule(request, op),
        Work::Stage(stage) => pipeline::schedule(request, stage),
    };
    schedule.map_or(Placement::Driver, Placement::Tasks)
}

impl Request<'_> {
    fn shape(&self, arg: usize) -> Shape {
        self.operands[arg].shape.expect("the operator's shape rule has seen a matrix here")
    }

    /// An Int that only the run can tell counts as 0.
    fn int(&self, arg: usize) -> i64 {
        self.operands[arg].constant.as_ref().and_then(Constant::int).unwrap_or(0)
    }

    fn matrices(&self) -> impl Iterator<Item = (Shape, Option<&Layout>)> {
        self.operands.iter().filter_map(|held| Some((held.shape?, held.layout)))
    }

    /// The layout in which to go through a matrix of this shape, or `None` to stay on the driver. It follows the
    /// largest of the `aligned` operands, whose bands are the matrix's wherever their sizes agree.
    fn layout_for(&self, shape: &Shape, aligned: impl IntoIterator<Item = usize>) -> Option<Layout> {
        let aligned: Vec<(Shape, Option<&Layout>)> = aligned
            .into_iter()
            .filter_map(|arg| Some((self.operands[arg].shape?, self.operands[arg].layout)))
            .collect();
        let made = self.results.iter().flatten().map(Shape::bytes).fold(0.0, f64::max);
        let outgrows = |bytes: f64| self.cluster.spreads(made) && made > 4.0 * bytes;
        let agrees = |own: &Shape, axis: usize| own.size()[axis] == shape.size()[axis];
        let candidates = aligned.iter().filter_map(|(own, layout)| Some((own, (*layout)?)));
        let leader = candidates
            .filter(|(own, layout)| {
                (0..2).any(|axis| agrees(own, axis) && layout.bands(axis) > 1) || own.size() == shape.size()
            })
            .max_by(|a, b| a.0.bytes().total_cmp(&b.0.bytes()));
        match leader {
            Some((own, layout)) if own.size() == shape.size() && !outgrows(own.bytes()) => Some(layout.clone()),
            Some((own, layout)) if !outgrows(own.bytes()) && self.cluster.forced.split.is_none() => {
                let cuts =
                    [0, 1].map(
                        |axis| if agrees(own, axis) { layout.cuts[axis].clone() } else { vec![0, shape.size()[axis]] },
                    );
                Some(Grid { cuts, tiles: layout.tiles.clone() })
            }
            _ => {
                let read: f64 = aligned.iter().map(|(own, _)| own.bytes()).sum();
                let is_spread = leader.is_some() || self.cluster.forced.split.is_some() || outgrows(read);
                is_spread.then(|| self.cluster.natural(shape))
            }
        }
    }
}

/// The layout for a join: that of its largest distributed item, if that item's strips run right across it.
pub fn layout_of_join(cluster: &Cluster, shape: &Shape, items: &[Held]) -> Layout {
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

/// The bytes that a gather moves.
pub fn bytes_to_driver(shape: &Shape, layout: &Layout) -> f64 {
    let elsewhere: f64 = layout.iter().filter(|(_, node)| **node != DRIVER).map(|(tile, _)| tile.cells()).sum();
    shape.bytes() * elsewhere / shape.cells()
}
