//! Chooses a product's strategy and split by the time that each would take, and lays out its calls.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::schedule::{Call, Kernel, Merge, Operand, Schedule, Target};
use super::{Held, Placement, Request};
use crate::base::facts::Shape;
use crate::layout::split::{self, Choice, Split, Steering};
use crate::layout::{Cluster, DRIVER, Grid, Layout, Strategy, Window, even_cuts, ranges};
use crate::ops::{Op, cost};

/// For the driver to submit one task.
const TASK_SECONDS: f64 = 5e-5;
/// What does not fit a node's memory goes to its disk and back at this many bytes a second.
const SPILL_RATE: f64 = 250e6;
/// How many of the most promising splits are laid out in full.
const FINALISTS: usize = 6;
/// Blocks this wide are multiplied where they lie. Narrower ones are first copied together.
const WIDE_BAND: usize = 512;
/// A block of the result is added up in slices of at least this size, each on a node of its own.
const SLICE_BYTES: f64 = 4e6;

/// `op` is one of the products. The left operand of [`Op::Cross`] is transposed in the schedule's calls.
pub fn place(request: &Request, op: &Op) -> Placement {
    let is_cross = *op == Op::Cross;
    let left_layout = request.operands[0].layout.map(|layout| layout.transposed_if(is_cross));
    let left = if is_cross { request.shape(0).transposed() } else { request.shape(0) };
    let operands =
        [Held { shape: Some(left), layout: left_layout.as_ref(), constant: None }, request.operands[1].clone()];
    let shapes = [left, request.shape(1)];
    let product = Product {
        cluster: request.cluster,
        operands: &operands,
        sizes: [left.rows, left.cols, shapes[1].cols],
        result: cost::product_shape(&shapes[0], &shapes[1]),
        seconds: request.cluster.rates.seconds(cost::product_effort(&request.cluster.rates, &shapes[0], &shapes[1]))
            / request.cluster.cores as f64,
        shapes,
        wants_rows: request.wants_rows,
    };
    let constants: Vec<_> = request.operands[2..].iter().map(|held| held.constant.as_ref()).collect();
    let mut steering =
        if *op == Op::SteeredProduct { Steering::of(&constants).unwrap_or_default() } else { Steering::default() };
    if steering.split.is_none() {
        steering.strategy = steering.strategy.or(request.cluster.forced.multiply);
    }
    let Some((mut schedule, choice)) = product.choose(steering) else { return Placement::Driver };
    let factor =
        if *op != Op::SteeredProduct && request.operands.len() > 2 { Operand::Scalar(2) } else { Operand::Int(1) };
    for call in &mut schedule.calls {
        if let (Operand::Part(_, window), true) = (&mut call.operands[0], is_cross) {
            *window = window.transposed();
        }
        call.operands.extend([factor.clone(), Operand::Int(is_cross.into())]);
    }
    Placement::Product(schedule, choice)
}

struct Product<'a> {
    cluster: &'a Cluster,
    operands: &'a [Held<'a>; 2],
    shapes: [Shape; 2],
    /// m, k and n.
    sizes: [usize; 3],
    result: Shape,
    /// On one node.
    seconds: f64,
    wants_rows: bool,
}

/// The ranges of one dimension that one part of a split covers.
type Part = Vec<Range<usize>>;

/// The most parts of k that can go to one node without leaving any node with more parts than it would have anyway.
fn terms_together([mb, kb, nb]: Split, nodes: usize) -> usize {
    num_integer::gcd(kb, (mb * kb * nb).div_ceil(nodes))
}

impl Product<'_> {
    /// `None` for the driver.
    fn choose(&self, Steering { strategy, split }: Steering) -> Option<(Schedule, Choice)> {
        let is_distributed = self.operands.iter().any(|held| held.layout.is_some());
        let is_free = strategy.is_none() && split.is_none() && self.cluster.forced.split.is_none();
        let is_local = strategy == Some(Strategy::Local) || strategy.is_none() && split == Some([1; 3]);
        let stays_whole = !is_distributed && !self.cluster.is_remote && !self.cluster.spreads(self.result.bytes());
        if is_local || is_free && stays_whole {
            return None;
        }
        let holders: Vec<usize> = self.operands.iter().filter_map(|held| Some(held.layout?.holders().len())).collect();
        let splits = match split {
            Some(split) => vec![split::fitted(split, self.sizes)],
            None => split::candidates(self.cluster, strategy, self.sizes, &holders),
        };
        let mut ranked: Vec<(f64, Split)> =
            splits.into_iter().map(|split| (self.seconds_at_best(split), split)).collect();
        ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (mut least, mut best) = (if is_free { self.seconds_on_driver() } else { f64::INFINITY }, None);
        for (at_best, split) in ranked.into_iter().take(FINALISTS) {
            if at_best < least {
                let schedule = self.lay_out(split);
                let seconds = self.seconds_with(split, schedule.traffic(self.operands).busiest);
                if seconds < least {
                    let strategy = strategy.unwrap_or(split::strategy_of(split));
                    (least, best) = (seconds, Some((schedule, Choice { strategy, split })));
                }
            }
        }
        // On one machine, blocks that only this product asked for would slow down everything after it.
        if let Some((schedule, _)) = &mut best {
            schedule.results[0].goes_to_driver |= stays_whole;
        }
        best
    }

    fn seconds_on_driver(&self) -> f64 {
        let distributed =
            (0..2).filter(|&side| self.operands[side].layout.is_some()).map(|side| self.shapes[side].bytes());
        let held = self.shapes.iter().map(Shape::bytes).fold(self.cluster.large[0], f64::max);
        if distributed.clone().any(|bytes| bytes >= self.cluster.large[0]) || self.result.bytes() > held {
            return f64::INFINITY;
        }
        self.seconds * self.cluster.cores as f64 / self.cluster.driver_cores as f64
            + distributed
                .map(|bytes| self.cluster.rates.round_seconds + bytes / self.cluster.rates.network)
                .sum::<f64>()
    }

    /// The bytes of A, B and C that one part works on.
    fn bytes_per_part(&self, [mb, kb, nb]: Split) -> [f64; 3] {
        let [a, b] = self.shapes.map(|shape| shape.bytes());
        [a / (mb * kb) as f64, b / (kb * nb) as f64, self.share_bytes(kb) / (mb * nb) as f64]
    }

    /// The bytes of one of the `kb` terms of the result, which for sparse operands is smaller than their sum.
    fn share_bytes(&self, kb: usize) -> f64 {
        let [a, b] = self.shapes;
        cost::product_shape(&Shape { cols: a.cols.div_ceil(kb), ..a }, &b).bytes()
    }

    /// If every node already held as much as it could of what it needs.
    fn seconds_at_best(&self, split: Split) -> f64 {
        let [a, b, c] = self.bytes_per_part(split);
        let own = |side: usize| match self.operands[side].layout {
            Some(layout) => self.shapes[side].bytes() / layout.tiles.len().min(self.cluster.nodes) as f64,
            None => 0.0,
        };
        self.seconds_with(split, (a - own(0)).max(0.0) + (b - own(1)).max(0.0) + c * (1.0 - 1.0 / split[1] as f64))
    }

    fn seconds_with(&self, split @ [mb, kb, nb]: Split, busiest_bytes: f64) -> f64 {
        let (parts, cluster) = (mb * kb * nb, self.cluster);
        let turns = parts.div_ceil(cluster.nodes) as f64;
        let [a, b, c] = self.bytes_per_part(split);
        let regrouping = if self.wants_rows && nb > 1 { self.result.bytes() / parts as f64 } else { 0.0 };
        let adding = if kb > 1 { self.cluster.rates.round_seconds + 3.0 * c / cluster.rates.bandwidth } else { 0.0 };
        let spilling = (turns * (a + b + c) - cluster.memory).max(0.0) / SPILL_RATE;
        let overhead = self.cluster.rates.round_seconds + TASK_SECONDS * parts as f64;
        self.seconds * turns / parts as f64
            + (busiest_bytes + regrouping) / cluster.rates.network
            + adding
            + spilling
            + overhead
    }

    /// The layouts that cut a dimension, with the axis on which they do, the larger operand's first.
    fn layouts_along(&self, dimension: usize) -> Vec<(&Layout, usize)> {
        let mut sides: Vec<usize> = (0..2).filter(|&side| (side..side + 2).contains(&dimension)).collect();
        sides.sort_by(|&a, &b| self.shapes[b].bytes().total_cmp(&self.shapes[a].bytes()));
        let along = sides.into_iter().filter_map(|side| Some((self.operands[side].layout?, dimension - side)));
        along.filter(|(layout, axis)| layout.bands(*axis) > 1).collect()
    }

    /// Where an operand's strips lie on as many nodes as there are parts, each part is one node's, so that they stay.
    fn divide(&self, dimension: usize, count: usize) -> Vec<Part> {
        let layouts = self.layouts_along(dimension);
        if let Some((layout, axis)) = layouts.first().filter(|(layout, axis)| layout.bands(1 - axis) == 1)
            && let holders = layout.holders()
            && holders.len() == count
        {
            let mut parts = vec![Part::new(); count];
            for (strip, node) in ranges(&layout.cuts[*axis]).zip(&layout.tiles) {
                parts[holders.partition_point(|holder| holder < node)].push(strip);
            }
            return parts;
        }
        // Adding up sparse results costs more than copying their operands together.
        let follows_bands = dimension != 1 || !self.shapes.iter().any(|shape| shape.sparse);
        let part = |range: Range<usize>| match layouts.first() {
            Some((layout, axis)) if follows_bands && self.sizes[dimension] / layout.bands(*axis) >= WIDE_BAND => {
                ranges(&layout.cuts_within(*axis, &range)).collect()
            }
            _ => vec![range],
        };
        ranges(&even_cuts(0..self.sizes[dimension], count)).map(part).collect()
    }

    /// Cuts the ranges further, until the operands and the result of one call fit a task.
    fn bound_calls(&self, parts: &mut [Vec<Part>; 3]) {
        let longest = |parts: &Vec<Part>| parts.iter().flatten().map(Range::len).max().unwrap_or(1);
        let mut lengths = [0, 1, 2].map(|dimension| longest(&parts[dimension]));
        let matrices = [(self.shapes[0], [0, 1]), (self.shapes[1], [1, 2]), (self.result, [0, 2])];
        for (shape, [first, second]) in matrices {
            let per_cell = shape.bytes() / shape.cells();
            while per_cell * lengths[first] as f64 * lengths[second] as f64
                > (self.cluster.task_bytes() / 2.0).max(per_cell)
            {
                let longer = if lengths[first] >= lengths[second] { first } else { second };
                lengths[longer] = lengths[longer].div_ceil(2);
            }
        }
        for (parts, length) in parts.iter_mut().zip(lengths) {
            for part in parts {
                let cuts = part.iter().map(|range| even_cuts(range.clone(), range.len().div_ceil(length)));
                *part = cuts.flat_map(|cuts| ranges(&cuts).collect::<Part>()).collect();
            }
        }
    }

    /// Gives a part to the node that holds most of what it needs, among those that have had fewer than `most`.
    fn node_for(&self, parts: [&Part; 3], loads: &mut [usize], most: usize) -> usize {
        let mut held: FxHashMap<usize, f64> = FxHashMap::default();
        for (side, shape) in self.shapes.iter().enumerate() {
            let Some(layout) = self.operands[side].layout else { continue };
            for (rows, cols) in parts[side].iter().flat_map(|rows| parts[side + 1].iter().map(move |cols| (rows, cols)))
            {
                for (node, cells) in layout.shares(&Window([rows.clone(), cols.clone()])) {
                    *held.entry(node).or_default() += cells * shape.bytes() / shape.cells();
                }
            }
        }
        let fewest = loads.iter().copied().min().unwrap_or(0);
        let free = held.into_iter().filter(|&(node, _)| loads[node] < most.max(fewest + 1));
        let best = free.max_by(|a, b| a.1.total_cmp(&b.1).then(b.0.cmp(&a.0))).map(|(node, _)| node);
        let node = best.or_else(|| loads.iter().position(|&load| load == fewest)).unwrap_or(DRIVER);
        loads[node] += 1;
        node
    }

    fn lay_out(&self, split: Split) -> Schedule {
        let mut parts = [0, 1, 2].map(|dimension| self.divide(dimension, split[dimension]));
        self.bound_calls(&mut parts);
        let (mut calls, mut loads) = (Vec::new(), vec![0; self.cluster.nodes]);
        // A node that has several parts takes terms of the same block, which it then need not send.
        let together = if self.cluster.forced.split.is_some() { 1 } else { terms_together(split, self.cluster.nodes) };
        let most = split.iter().product::<usize>() / together / self.cluster.nodes;
        // The nodes that have a term of each block of the result, by the block's corner.
        let mut makers: FxHashMap<[usize; 2], Vec<usize>> = FxHashMap::default();
        for (m_part, n_part) in parts[0].iter().flat_map(|m_part| parts[2].iter().map(move |n_part| (m_part, n_part))) {
            for k_parts in parts[1].chunks(together) {
                let k_part = &k_parts.concat();
                let node = self.node_for([m_part, k_part, n_part], &mut loads, most);
                for block in m_part.iter().flat_map(|m| n_part.iter().map(move |n| Window([m.clone(), n.clone()]))) {
                    makers.entry(block.corner()).or_default().push(node);
                    calls.extend(k_part.iter().map(|k| Call {
                        node,
                        operands: vec![
                            Operand::Part(0, block.with(1, k.clone())),
                            Operand::Part(1, block.with(0, k.clone())),
                        ],
                        targets: vec![block.clone()],
                        region: block.clone(),
                    }));
                }
            }
        }
        let terms = parts[1].len().div_ceil(together);
        let layout = self.result_layout(&parts, terms, &makers);
        let mut target = match terms {
            1 => Target { merge: Some(Merge::Add), ..Target::tiles(self.cluster, self.result, layout) },
            _ => Target::merged(self.cluster, Some(self.result), Merge::Add, layout),
        };
        if terms > 1 && self.result.sparse {
            let density = self.result.density * self.share_bytes(terms) / self.result.bytes().max(f64::MIN_POSITIVE);
            target.shape = Some(Shape { density, ..self.result });
        }
        Schedule { kernel: Kernel::Product, calls, results: vec![target] }
    }

    /// Each node with a term of a block adds up one slice of it, so that none has to receive all the terms.
    fn result_layout(
        &self,
        parts: &[Vec<Part>; 3],
        terms: usize,
        makers: &FxHashMap<[usize; 2], Vec<usize>>,
    ) -> Layout {
        let cuts = [0, 2].map(|dimension| {
            let mut cuts: Vec<usize> = parts[dimension].iter().flatten().map(|range| range.end).chain([0]).collect();
            cuts.sort_unstable();
            cuts
        });
        let blocks = Grid::of(cuts, |block| &makers[&block.corner()]);
        let block_bytes = self.result.bytes() / blocks.tiles.len() as f64;
        let slices =
            terms.min(if self.cluster.forced.split.is_some() { 2 } else { (block_bytes / SLICE_BYTES) as usize });
        let axis = usize::from(self.result.cols / 16 >= self.result.rows);
        let mut cuts = blocks.cuts.clone();
        cuts[axis] =
            [0].into_iter().chain(ranges(&cuts[axis]).flat_map(|band| even_cuts(band, slices).split_off(1))).collect();
        let mut turns = vec![0; blocks.tiles.len()];
        Grid::of(cuts, |slice| {
            let block = blocks.number_at(slice.corner());
            turns[block] += 1;
            blocks.tiles[block][(block + turns[block] - 1) % blocks.tiles[block].len()]
        })
    }
}
