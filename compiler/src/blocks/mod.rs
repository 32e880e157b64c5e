//! Block plans: where each step of a plan runs, given where its operands are.
//!
//! A run asks before each step, and the forecast asks with the layouts that the earlier answers gave.

mod pipeline;
mod product;
mod rearrange;
mod reshape;
mod schedule;
mod tiles;

pub use pipeline::narrowed;
pub use rearrange::{Destination, Rearrangement, assigned_through_blocks, filters_rows, listed_in_blocks};
pub use schedule::{Call, Kernel, Merge, Operand, SUMMARY_WIDTH, Schedule, Target, Traffic};

use crate::base::facts::{Constant, Shape};
use crate::layout::{Choice, Cluster, DRIVER, Grid, Layout, Method, TINY_BYTES, Window};
use crate::ops::{BlockForm, Kind, Op, Primitive};
use crate::plan::Work;

/// What the planner knows of an operand.
#[derive(Clone, Debug, Default)]
pub struct Held<'a> {
    /// `None` for what is not a matrix.
    pub shape: Option<Shape>,
    /// `None` for what is on the driver. For a graph in parts, that of a vector with an element for each vertex.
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
    /// That of the latest graph in parts. New matrices with a row for each of its vertices go where those lie.
    pub vertices: Option<&'a Layout>,
}

#[derive(Debug)]
pub enum Placement {
    /// On the driver, which first gathers the operands that are elsewhere.
    Driver,
    Tasks(Schedule),
    Product(Schedule, Choice),
    Rearranged(Rearrangement),
    /// Work that takes several rounds of tasks, such as a factorization. Its result is expected in this layout.
    InRounds(Method, Option<Layout>),
}

/// `None` if the first operand is gathered. Sparse factors are made on the driver, where they stay sparse.
fn in_rounds(request: &Request, op: &Op) -> Option<Placement> {
    let Held { shape: Some(a), layout: in_blocks, .. } = *request.operands.first()? else { return None };
    let method = match op {
        Op::Factor | Op::Solve | Op::SolveTransposed | Op::Inverse if !a.sparse => Method::Panels,
        Op::Call(Primitive { on_blocks: BlockForm::Rounds(method), .. }) => {
            let count = request.operands.get(1).and_then(|held| held.constant.as_ref()?.int());
            method(&a, count.map(|count| count as usize))?
        }
        _ => return None,
    };
    let keeps_blocks = matches!(method, Method::Panels | Method::Exchange | Method::Passes);
    // A small sparse vector may have a large dense result.
    let grows = matches!(method, Method::Exchange | Method::Passes) && a.sparse;
    let is_large = |shape: Shape| !shape.sparse && request.cluster.spreads(shape.bytes());
    (in_blocks.is_some() || grows && request.results[0].is_some_and(is_large)).then_some(())?;
    let stays = |shape: &Shape| *op == Op::Factor || keeps_blocks && !request.cluster.brings_back(shape.bytes());
    let own = || request.operands[0].layout.cloned();
    let layout = match request.results[0] {
        Some(shape) if method == Method::Passes && !a.sparse && stays(&shape) => own(),
        None if keeps_blocks && matches!(op, Op::Call(Primitive { result: Kind::Matrix, .. })) => own(),
        shape => shape.filter(stays).map(|shape| request.cluster.natural(&shape)),
    };
    Some(Placement::InRounds(method, layout))
}

fn on_parts(request: &Request, result: Kind) -> Placement {
    let (cluster, Held { shape, layout, .. }) = (request.cluster, &request.operands[0]);
    let Some(layout) = layout.cloned().or_else(|| Some(cluster.natural(&cluster.forced.split.and(*shape)?))) else {
        return Placement::Driver;
    };
    let layout = match (result, request.results[0]) {
        (Kind::Graph, _) => Some(cluster.vertex_strips(layout.size()[0])),
        (Kind::Matrix, Some(shape)) if shape.sparse => Some(cluster.natural(&shape)),
        (Kind::Matrix, _) => cluster.keeps_by_vertex(8.0 * layout.size()[0] as f64).then_some(layout),
        _ => None,
    };
    Placement::InRounds(Method::Parts, layout)
}

pub fn place(request: &Request) -> Placement {
    let is_empty = |shape: &Shape| shape.cells() == 0.0;
    let has_empty = request
        .matrices()
        .map(|(shape, _)| shape)
        .chain(request.results.iter().flatten().copied())
        .any(|shape| is_empty(&shape));
    let schedule = match request.work {
        Work::Apply(op) if let Some(rearrangement) = rearrange::place(request, op) => {
            return Placement::Rearranged(rearrangement);
        }
        _ if has_empty => None,
        Work::Apply(Op::Call(primitive @ Primitive { on_blocks: BlockForm::OnParts, .. })) => {
            return on_parts(request, primitive.result);
        }
        Work::Apply(op @ (Op::Product | Op::Cross | Op::SteeredProduct)) => return product::place(request, op),
        Work::Apply(op) if let Some(placement) = in_rounds(request, op) => return placement,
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
                self.beside_vertices(shape).or_else(|| is_spread.then(|| self.cluster.natural(shape)))
            }
        }
    }

    fn beside_vertices(&self, shape: &Shape) -> Option<Layout> {
        let strip_bytes = |layout: &Layout| shape.bytes() / layout.tiles.len() as f64;
        let suits =
            |layout: &&Layout| layout.size()[0] == shape.rows && strip_bytes(layout) <= self.cluster.strip_bytes();
        let layout = self.vertices.filter(|_| self.cluster.is_remote && shape.bytes() > TINY_BYTES).filter(suits)?;
        Some(Grid { cuts: [layout.cuts[0].clone(), vec![0, shape.cols]], tiles: layout.tiles.clone() })
    }
}

/// The bytes that a gather moves.
pub fn bytes_to_driver(shape: &Shape, layout: &Layout) -> f64 {
    let elsewhere: f64 = layout.iter().filter(|(_, node)| **node != DRIVER).map(|(tile, _)| tile.cells()).sum();
    shape.bytes() * elsewhere / Window::whole(layout.size()).cells()
}

/// Whether a matrix comes to the driver for this many rounds that look up its elements, rather than a task going out for each.
pub fn is_worth_gathering(bytes: f64, rounds: usize) -> bool {
    /// What can be moved in the time that a task takes.
    const BYTES_PER_TASK: f64 = 5e5;
    bytes < rounds as f64 * BYTES_PER_TASK
}
