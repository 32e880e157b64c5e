//! A step as calls of one kernel on parts of its operands, each on a node. Both engines run the same schedule,
//! and its traffic is counted from it.

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use super::Held;
use crate::base::facts::Shape;
use crate::layout::{Cluster, DRIVER, Grid, Layout, Window};
use crate::ops::{Axis, Op, Reduction};
use crate::plan::stage::Stage;

/// A sum of up to this many bytes, such as a gradient, is finished on the driver.
pub(super) const SMALL_SUM_BYTES: f64 = 8e6;
/// The numbers that stand for one element of an unfinished reduction.
pub const SUMMARY_WIDTH: usize = 3;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Kernel {
    /// Gives its operand.
    Copy,
    Apply(Op),
    /// The runtime's primitive of this name, for the call's region.
    Primitive(String),
    /// The call's rows of a diagonal matrix, from its part of the vector.
    Diag,
    /// `(rows, cols, parts...)`: the parts' elements, one after another, in that shape.
    Reflow,
    /// Narrowed to the call's region.
    Stage(Box<Stage>),
    /// `(A, B, factor, whether to transpose A)`
    Product,
    /// `(A, skip_nan)`
    Summarize(Reduction, Axis),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Operand {
    /// A part of the step's operand with this number.
    Part(usize, Window),
    /// The step's operand with this number, which is not a matrix.
    Scalar(usize),
    Int(i64),
}

#[derive(Clone, Debug)]
pub struct Call {
    pub node: usize,
    /// Where in the whole of the work this call lies.
    pub region: Window,
    pub operands: Vec<Operand>,
    /// The part of each result that it gives, or gives a share of. That is always whole tiles.
    pub targets: Vec<Window>,
}

/// How the shares of one tile become one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Merge {
    Add,
    Summaries(Reduction),
}

#[derive(Clone, Debug)]
pub struct Target {
    /// `None` for a scalar.
    pub shape: Option<Shape>,
    pub layout: Layout,
    /// `None` if each tile comes from one call.
    pub merge: Option<Merge>,
    pub goes_to_driver: bool,
}

impl Target {
    /// It stays on the nodes, however small it is.
    pub fn kept(shape: Shape, layout: Layout) -> Target {
        Target { shape: Some(shape), layout, merge: None, goes_to_driver: false }
    }

    pub fn tiles(cluster: &Cluster, shape: Shape, layout: Layout) -> Target {
        Target { goes_to_driver: cluster.brings_back(shape.bytes()), ..Target::kept(shape, layout) }
    }

    /// `layout` is used unless the result is small.
    pub fn merged(cluster: &Cluster, shape: Option<Shape>, merge: Merge, layout: Layout) -> Target {
        let goes_to_driver =
            shape.is_none_or(|shape| cluster.forced.split.is_none() && shape.bytes() <= SMALL_SUM_BYTES);
        let layout = if goes_to_driver { layout.map(|_| DRIVER) } else { layout };
        Target { shape, layout, merge: Some(merge), goes_to_driver }
    }

    pub fn scalar(cluster: &Cluster, reduction: Reduction) -> Target {
        Target::merged(cluster, None, Merge::Summaries(reduction), Grid::single([1, 1], DRIVER))
    }

    /// The estimated bytes for each element of one share.
    pub fn bytes_per_cell(&self) -> f64 {
        match (self.merge, self.shape) {
            (Some(Merge::Summaries(_)), _) | (_, None) => 8.0 * SUMMARY_WIDTH as f64,
            (_, Some(shape)) => shape.bytes() / shape.cells(),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Schedule {
    pub kernel: Kernel,
    pub calls: Vec<Call>,
    pub results: Vec<Target>,
}

/// The bytes that cross between nodes, counted once for each node that receives them.
#[derive(Clone, Debug, Default)]
pub struct Traffic {
    pub by_operand: Vec<f64>,
    pub by_result: Vec<f64>,
    /// The most that one node sends, or receives.
    pub busiest: f64,
}

impl Traffic {
    pub fn total(&self) -> f64 {
        self.by_operand.iter().chain(&self.by_result).sum()
    }
}

impl Schedule {
    /// One call for each tile of the only result.
    pub fn for_each_tile(kernel: Kernel, target: Target, operands: impl Fn(&Window) -> Vec<Operand>) -> Schedule {
        let call = |(tile, &node): (Window, &usize)| Call {
            node,
            operands: operands(&tile),
            targets: vec![tile.clone()],
            region: tile,
        };
        Schedule { kernel, calls: target.layout.iter().map(call).collect(), results: vec![target] }
    }

    /// Gives the only operand another layout.
    pub fn copying(target: Target) -> Schedule {
        Schedule::for_each_tile(Kernel::Copy, target, |tile| vec![Operand::Part(0, tile.clone())])
    }

    pub fn traffic(&self, operands: &[Held]) -> Traffic {
        let mut loads: FxHashMap<usize, [f64; 2]> = FxHashMap::default();
        let mut send = |from: usize, to: usize, bytes: f64| {
            if from == to {
                return 0.0;
            }
            loads.entry(from).or_default()[0] += bytes;
            loads.entry(to).or_default()[1] += bytes;
            bytes
        };
        let (mut by_operand, mut by_result) = (vec![0.0; operands.len()], vec![0.0; self.results.len()]);
        let (mut fetched, mut shares) = (FxHashSet::default(), FxHashSet::default());
        let on_driver: Vec<_> =
            operands.iter().map(|held| held.shape.map(|shape| Grid::single(shape.size(), DRIVER))).collect();
        for call in &self.calls {
            for operand in call.operands.iter().filter(|&operand| fetched.insert((call.node, operand))) {
                let Operand::Part(arg, window) = operand else { continue };
                let held = &operands[*arg];
                let Some((shape, layout)) = held.shape.zip(held.layout.or(on_driver[*arg].as_ref())) else { continue };
                for (number, part) in layout.overlaps(window) {
                    by_operand[*arg] +=
                        send(layout.tiles[number], call.node, shape.bytes() * part.cells() / shape.cells());
                }
            }
            for (result, (target, window)) in self.results.iter().zip(&call.targets).enumerate() {
                for (number, part) in
                    target.layout.overlaps(window).filter(|tile| shares.insert((call.node, result, tile.0)))
                {
                    let home = if target.goes_to_driver { DRIVER } else { target.layout.tiles[number] };
                    by_result[result] += send(call.node, home, target.bytes_per_cell() * part.cells());
                }
            }
        }
        Traffic { by_operand, by_result, busiest: loads.values().flatten().copied().fold(0.0, f64::max) }
    }
}
