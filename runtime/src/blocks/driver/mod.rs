//! Runs the steps whose operands or results are in blocks. It holds handles, and never a large matrix.

mod assign;
mod assign_listed;
mod delivery;
mod dispatch;
mod draft;
mod errands;
mod execute;
mod factored;
mod graphs;
mod keeping;
mod largest;
mod lineage;
mod lookup;
mod nodes;
mod ordering;
mod panels;
mod read;
mod rearrange;
mod running;
mod select;
mod tall;
mod transfer;
mod write;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use marlin_compiler::blocks::{self, Held, Placement, Request};
use marlin_compiler::diagnostic::Fault;
use marlin_compiler::facts::Shape;
use marlin_compiler::layout::{Cluster, Layout, Method, TINY_BYTES};
use marlin_compiler::ops::{BlockForm, Op, Primitive};
use marlin_compiler::plan::Work;

use super::Engine;
use crate::base::{Context, Progress, Result};
use crate::graph::Graph;
use crate::matrix::Matrix;
use crate::push::Outcome;
use crate::tiles::Blocks;
use crate::value::{Parts, Value};
pub use delivery::{Reuse, Sent};
use dispatch::Dispatch;
pub use errands::stack_of;
pub use graphs::{Pass, Pushed};
pub use keeping::StoredTile;
pub use lineage::MOST_BYTES_THROUGH_DRIVER;
pub use read::ReadFiles;

pub struct Driver {
    engine: Arc<dyn Engine>,
    pub cluster: Cluster,
    progress: Arc<Progress>,
    gathers_stats: bool,
    files: Arc<ReadFiles>,
    /// Until a step has needed blocks, none is an operand, and steps need not come here.
    is_in_use: AtomicBool,
    /// The bytes that have crossed between nodes: estimated, and measured.
    moved: Mutex<[f64; 2]>,
    latest_graph: Mutex<Weak<Parts>>,
}

/// What a plan says of a step, apart from its operands.
pub struct Step<'a> {
    pub work: &'a Work,
    pub results: &'a [Option<Shape>],
    pub wants_rows: bool,
    pub reuse: Option<Reuse<'a>>,
}

/// What one run's driver works with.
pub struct Setup {
    pub engine: Arc<dyn Engine>,
    pub cluster: Cluster,
    pub progress: Arc<Progress>,
    pub gathers_stats: bool,
    pub files: Arc<ReadFiles>,
    /// Whether an earlier run may have left values in blocks.
    pub has_blocks: bool,
}

impl Driver {
    pub fn new(Setup { engine, cluster, progress, gathers_stats, files, has_blocks }: Setup) -> Driver {
        let is_in_use = (has_blocks || cluster.is_active()).into();
        Driver {
            engine,
            cluster,
            progress,
            gathers_stats,
            files,
            is_in_use,
            moved: Mutex::default(),
            latest_graph: Mutex::default(),
        }
    }

    /// Whether [`Driver::run`] must see a step. `op` is `None` for a stage.
    #[inline]
    pub fn is_needed_for(&self, op: Option<&Op>) -> bool {
        matches!(op, Some(Op::SteeredProduct | Op::Partition | Op::Call(Primitive { on_blocks: BlockForm::Reads, .. })))
            || self.is_in_use.load(Ordering::Relaxed)
    }

    /// The bytes that have crossed between nodes since the last call: estimated, and measured.
    pub fn take_moved(&self) -> [f64; 2] {
        std::mem::take(&mut self.moved.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub fn take_warnings(&self) -> Vec<Fault> {
        self.engine.take_warnings()
    }

    /// Gives `None` for a step that is to run on the driver, whose operands are then all there.
    pub fn run(&self, context: &Context, step: Step, args: &mut [Value]) -> Result<Option<Vec<Value>>> {
        let Step { work, results, wants_rows, reuse } = step;
        let mut dispatch = Dispatch::new(self, context);
        if let (Work::Apply(op), Some(Value::Factors(factors))) = (work, args.first())
            && let Some(solved) = dispatch.solve(op, &factors.place, args.get(1))?
        {
            return Ok(Some(vec![solved]));
        }
        let graph = self.latest_graph.lock().unwrap_or_else(PoisonError::into_inner).upgrade();
        let vertices = graph.as_ref().filter(|graph| graph.whole.get().is_none()).map(|graph| &graph.layout);
        let placement = blocks::place(&Request {
            cluster: &self.cluster,
            work,
            operands: &held(args),
            results,
            wants_rows,
            vertices,
        });
        match (placement, work) {
            (Placement::Tasks(schedule) | Placement::Product(schedule, _), _) => {
                dispatch.run(schedule, args, reuse).map(Some)
            }
            (Placement::InRounds(method, _), Work::Apply(Op::Call(primitive))) => {
                if let (Method::Exchange | Method::Passes, Value::Matrix(small)) = (method, &args[0]) {
                    args[0] = dispatch.laid_out(&args[0], Layout::single(small.shape().size(), 0))?;
                }
                Ok(Some(vec![dispatch.call(primitive, args)?]))
            }
            (Placement::InRounds(..), _) => {
                Ok(Some(vec![dispatch.factor(args[0].blocks().expect("it is in blocks"))?.into()]))
            }
            (Placement::Rearranged(rearrangement), Work::Apply(op)) => {
                Ok(dispatch.rearrange(op, args, rearrangement)?.map(|result| vec![result]))
            }
            _ => args.iter_mut().try_for_each(|arg| dispatch.bring(arg)).map(|()| None),
        }
    }

    /// Cuts a matrix into blocks, if it is one that belongs on the nodes.
    pub fn spread(&self, context: &Context, value: Value) -> Result<Value> {
        if self.cluster.is_active() { Dispatch::new(self, context).spread(value) } else { Ok(value) }
    }

    /// The same for a graph.
    pub fn spread_graph(&self, context: &Context, graph: Value) -> Result<Value> {
        Dispatch::new(self, context).spread_graph(graph)
    }

    pub fn whole_graph(&self, context: &Context, graph: &Parts) -> Result<Arc<Graph>> {
        Dispatch::new(self, context).whole_graph(graph)
    }

    /// From now on, new vectors with an element for each of its vertices go where those lie.
    fn follow(&self, graph: &Arc<Parts>) {
        *self.latest_graph.lock().unwrap_or_else(PoisonError::into_inner) = Arc::downgrade(graph);
    }

    /// Gives `None` for a pass that is to run on the driver, which then has the graph and the operands.
    pub fn push(
        &self,
        context: &Context,
        graph: &mut Value,
        pass: Pass,
        operands: &mut [Value],
    ) -> Outcome<Option<Pushed>> {
        let mut dispatch = Dispatch::new(self, context);
        if let Value::Parts(parts) = graph {
            dispatch.gather_for_short_passes(parts)?;
            if pass.frontier.is_none() || parts.whole.get().is_none() {
                self.follow(parts);
                operands.iter_mut().try_for_each(Value::make_plain)?;
                return dispatch.push(parts, pass, operands).map(Some);
            }
        }
        Ok([graph].into_iter().chain(operands).try_for_each(|value| dispatch.bring(value)).map(|()| None)?)
    }

    /// Hands a strip of a matrix to its node.
    pub fn place(&self, context: &Context, strip: Matrix, node: usize) -> Result<Value> {
        Dispatch::new(self, context).copied_to([Ok((node, strip.into()))]).map(|mut copies| copies.swap_remove(0))
    }

    /// Calls `visit` with each tile, row by row.
    pub fn for_each_tile(
        &self,
        context: &Context,
        blocks: &Blocks,
        mut visit: impl FnMut(Matrix) -> Result<()>,
    ) -> Result<()> {
        let mut dispatch = Dispatch::new(self, context);
        blocks.layout.iter().try_for_each(|(tile, _)| visit(dispatch.gather_uncounted(&blocks.window(&tile).into())?))
    }

    /// The reverse of that.
    pub fn of_tiles(
        &self,
        context: &Context,
        layout: &Layout,
        mut next: impl FnMut([usize; 2]) -> Result<Matrix>,
    ) -> Result<Value> {
        let (mut dispatch, mut tiles) = (Dispatch::new(self, context), Vec::new());
        for (window, &node) in layout.iter() {
            let matrix = next(window.size())?;
            let placed = dispatch.laid_out(&matrix.clone().into(), Layout::single(matrix.shape().size(), node))?;
            tiles.extend(placed.blocks().map(|blocks| blocks.grid.tiles[0].clone()));
        }
        Blocks::of_tiles(tiles, layout.bands(1))
    }

    /// Makes a value a matrix on the driver, if it is in blocks.
    pub fn bring(&self, context: &Context, value: &mut Value) -> Result<()> {
        Dispatch::new(self, context).bring(value)
    }

    /// Runs an operator on one element of a matrix in blocks. A small matrix comes to the driver for good instead,
    /// since a loop over its elements is likely to follow; then this gives `None`.
    pub fn on_element(&self, context: &Context, op: Op, matrix: &mut Value, others: &[Value]) -> Result<Option<Value>> {
        if matrix.shape().is_none_or(|shape| shape.bytes() <= TINY_BYTES) {
            return self.bring(context, matrix).map(|()| None);
        }
        let step = Step { work: &Work::Apply(op), results: &[None], wants_rows: false, reuse: None };
        Ok(self
            .run(context, step, &mut [std::slice::from_ref(matrix), others].concat())?
            .and_then(|mut results| results.pop()))
    }
}

fn held(args: &[Value]) -> Vec<Held<'_>> {
    args.iter()
        .map(|arg| Held {
            shape: arg.shape(),
            layout: arg.blocks().map(|blocks| &blocks.layout).or(arg.parts().map(|graph| &graph.layout)),
            constant: arg.constant(),
        })
        .collect()
}
