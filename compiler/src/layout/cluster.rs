//! The machines that a plan is made for, and how matrices are dealt out to them.

use std::ops::Range;

use super::grid::{Grid, Layout};
use crate::base::effort::Rates;
use crate::base::facts::Shape;

/// From this many bytes on, a matrix does not belong on the driver.
pub const LARGE_BYTES: f64 = 48e6;
/// A result of up to this many bytes goes back to the driver, where work on it costs no tasks.
pub const TINY_BYTES: f64 = 1e6;
/// The node that the driver shares.
pub const DRIVER: usize = 0;

/// Strips are dealt out in turn, several to a node, so that a range of rows keeps every node busy.
const STRIPS_PER_NODE: usize = 16;
const STRIP_BYTES: Range<f64> = 4e6..128e6;
/// A product runs at full speed on strips with this many elements in a column, since it prepares its other operand for each.
const TALL_STRIP: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strategy {
    Local,
    Broadcast,
    Rmm,
    Cpmm,
    Crmm,
}

impl Strategy {
    pub const NAMES: [(Strategy, &str); 5] = [
        (Self::Local, "local"),
        (Self::Broadcast, "broadcast"),
        (Self::Rmm, "rmm"),
        (Self::Cpmm, "cpmm"),
        (Self::Crmm, "crmm"),
    ];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize].1
    }

    pub fn named(name: &str) -> Option<Strategy> {
        Self::NAMES.iter().find(|entry| entry.1 == name).map(|entry| entry.0)
    }
}

/// What a user insists on, in place of the cost model's choice.
#[derive(Clone, Copy, Debug, Default)]
pub struct Forced {
    /// Every matrix is cut into up to this many blocks a side.
    pub split: Option<usize>,
    pub multiply: Option<Strategy>,
}

#[derive(Clone, Copy, Debug)]
pub struct Cluster {
    /// Each runs one task at a time, on all its cores.
    pub nodes: usize,
    pub cores: usize,
    pub driver_cores: usize,
    pub rates: Rates,
    /// The bytes of blocks that one node can hold.
    pub memory: f64,
    /// Whether the nodes are other processes.
    pub is_remote: bool,
    /// The least and the most bytes of a new matrix that is cut into blocks. A larger one has room nowhere.
    pub large: [f64; 2],
    pub forced: Forced,
}

impl Cluster {
    pub const USUAL_MEMORY: f64 = 32e9;

    pub fn remote(nodes: usize, cores: usize, memory: f64) -> Cluster {
        Cluster {
            nodes,
            cores,
            driver_cores: cores,
            rates: Rates::USUAL,
            memory,
            is_remote: true,
            large: [LARGE_BYTES, f64::INFINITY],
            forced: Forced::default(),
        }
    }

    /// This process. To stay within its budget it runs one task at a time, unless threads must stand in for nodes.
    pub fn embedded(threads: usize, forced: Forced, budget: f64, large: [f64; 2]) -> Cluster {
        let (nodes, cores) =
            if forced.split.is_some() || forced.multiply.is_some() { (threads.max(2), 1) } else { (1, threads) };
        Cluster { is_remote: false, large, forced, ..Cluster::remote(nodes, cores, budget / 2.0) }
    }

    /// Whether a step may need a block plan although all its operands are on the driver.
    pub fn is_active(&self) -> bool {
        self.is_remote || self.forced.split.is_some() || self.forced.multiply.is_some()
    }

    /// Whether a new matrix of this size is cut into blocks.
    pub fn spreads(&self, bytes: f64) -> bool {
        bytes > 0.0 && (self.forced.split.is_some() || (self.large[0]..=self.large[1]).contains(&bytes))
    }

    /// Whether a result of this size goes back to the driver.
    pub fn brings_back(&self, bytes: f64) -> bool {
        self.forced.split.is_none() && bytes <= TINY_BYTES
    }

    /// The most that one task should read and write, so that data larger than the nodes' memory can pass through.
    pub fn task_bytes(&self) -> f64 {
        (self.memory / 3.0).min(4e9)
    }

    /// How many of these bytes cross between nodes if each is as likely to go to any.
    pub fn exchanged(&self, bytes: f64) -> f64 {
        bytes * (1.0 - 1.0 / self.nodes as f64)
    }

    /// The most for one strip.
    pub fn strip_bytes(&self) -> f64 {
        STRIP_BYTES.end.min(self.task_bytes() / 4.0)
    }

    /// How many strips to make of this many bytes.
    pub fn strip_count(&self, bytes: f64, length: usize) -> usize {
        self.strips_of(bytes, length, 1.0)
    }

    fn strips_along(&self, shape: &Shape, length: usize) -> usize {
        self.strips_of(shape.bytes(), length, if shape.sparse { shape.density } else { 1.0 })
    }

    fn strips_of(&self, bytes: f64, length: usize, density: f64) -> usize {
        if let Some(split) = self.forced.split {
            return split.min(length);
        }
        let fine =
            ((bytes / STRIP_BYTES.start) as usize).min((length as f64 * density) as usize / TALL_STRIP) / self.nodes;
        let needed = (bytes / self.strip_bytes() / self.nodes as f64).ceil() as usize;
        (self.nodes * fine.min(STRIPS_PER_NODE).max(needed).max(1)).min(length)
    }

    /// The layout of a matrix that has no reason for another: strips of rows, or of columns if it is very wide.
    pub fn natural(&self, shape: &Shape) -> Layout {
        let strips = |length: usize| self.strips_along(shape, length);
        self.dealt(
            shape,
            match self.forced.split {
                Some(split) => [split, split],
                None if shape.cols / 16 >= shape.rows => [1, strips(shape.cols)],
                None => [strips(shape.rows), 1],
            },
        )
    }

    /// How a graph in parts is expected to divide its vertices. The run goes by their edges.
    pub fn vertex_strips(&self, vertices: usize) -> Layout {
        self.dealt_at([even_cuts(0..vertices, self.forced.split.unwrap_or(self.nodes)), vec![0, 1]])
    }

    /// Whether a vector of this size that comes from a graph in parts stays in blocks.
    pub fn keeps_by_vertex(&self, bytes: f64) -> bool {
        if self.is_remote { !self.brings_back(bytes) } else { self.spreads(bytes) }
    }

    pub fn row_strips(&self, shape: &Shape) -> Layout {
        self.dealt(shape, [self.strips_along(shape, shape.rows), 1])
    }

    /// Up to this many nearly equal blocks a side.
    pub fn dealt(&self, shape: &Shape, counts: [usize; 2]) -> Layout {
        self.dealt_at([even_cuts(0..shape.rows, counts[0]), even_cuts(0..shape.cols, counts[1])])
    }

    pub fn dealt_at(&self, cuts: [Vec<usize>; 2]) -> Layout {
        let mut turns = (0..self.nodes).cycle();
        Grid::of(cuts, |_| turns.next().unwrap_or(DRIVER))
    }
}

/// The bounds of up to `count` nearly equal parts of a range, none of them empty.
pub fn even_cuts(range: Range<usize>, count: usize) -> Vec<usize> {
    let count = count.min(range.len()).max(1);
    (0..=count).map(|part| range.start + (range.len() as u128 * part as u128 / count as u128) as usize).collect()
}
