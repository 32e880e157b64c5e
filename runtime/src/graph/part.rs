//! The edges that leave one strip of a graph's vertices, as a node holds them.
//!
//! A part numbers its sources and its targets for itself, so that its size follows its edges alone. The targets are by
//! falling in-degree, as RADAR wants them.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::adjacency::sort_list;
use super::order::by_falling_key;
use super::{Adjacency, Edges};
use crate::base::Result;
use crate::matrix::{Dense, Sparse};
use crate::memory::{Array, Held};

pub struct Part {
    /// As many as there are sources or targets, whichever is more.
    pub lists: Adjacency,
    /// The vertices that its edges leave, and those that they enter: two ascending columns.
    pub ends: [Dense; 2],
    /// Where in that second column each of its own targets is.
    pub ranks: Held<u32>,
}

/// What the driver knows of a part.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Summary {
    pub edges: usize,
    pub self_loops: usize,
    pub is_weighted: bool,
    pub weight_range: [f64; 2],
    /// How many of its targets lie in each strip.
    pub targets: Vec<usize>,
}

impl Part {
    pub const MATRICES: usize = 6;
    /// Which of those are its ends.
    pub const ENDS: [usize; 2] = [0, 1];

    /// From some of the lists, whose targets are below `vertices`. `source` tells whose list each is, and ascends.
    pub fn of(lists: &Adjacency, rows: Range<usize>, source: impl Fn(usize) -> usize, vertices: usize) -> Result<Part> {
        let targets = &lists.targets[lists.starts[rows.start]..lists.starts[rows.end]];
        // The bits of 64 vertices, and how many are set before them.
        let mut words = Array::<[u64; 2]>::zeroed(vertices.div_ceil(64))?;
        targets.iter().for_each(|&target| words[target as usize / 64][0] |= 1 << (target % 64));
        let count = words.iter_mut().fold(0, |total, [bits, before]| {
            *before = total;
            total + u64::from(bits.count_ones())
        }) as usize;
        let rank = |target: u32| {
            let [bits, before] = words[target as usize / 64];
            before as usize + (bits & ((1 << (target % 64)) - 1)).count_ones() as usize
        };
        let (mut degrees, mut receivers) = (Array::<u32>::zeroed(count)?, Array::<f64>::scratch(count)?);
        targets.iter().for_each(|&target| degrees[rank(target)] += 1);
        receivers
            .iter_mut()
            .zip(super::members(words.iter().map(|word| word[0])))
            .for_each(|(slot, vertex)| *slot = vertex.into());
        let (ranks, mut own_numbers) = (by_falling_key(0..count as u32, |rank| degrees[rank] as usize)?, degrees);
        ranks.iter().zip(0..).for_each(|(&rank, own)| own_numbers[rank as usize] = own);

        let rows = Array::collect(rows.len().min(targets.len()), rows.filter(|&row| lists.degree(row) > 0))?;
        let degrees = (0..rows.len().max(count)).map(|own| rows.get(own).map_or(0, |&row| lists.degree(row)));
        let own = Adjacency::filled(degrees, lists.weights.is_some(), |space, own, targets, weights| {
            let Some(&row) = rows.get(own) else { return Ok(()) };
            targets.iter_mut().zip(lists.neighbours(row)).for_each(|(slot, &target)| *slot = own_numbers[rank(target)]);
            weights.iter_mut().zip(lists.edges_of(row)).for_each(|(weight, edge)| *weight = edge.1);
            sort_list(space, targets, weights)
        })?;
        let sources = Array::collect(rows.len(), rows.iter().map(|&row| source(row) as f64))?;
        Ok(Part { lists: own, ends: [sources, receivers].map(Dense::column), ranks: ranks.into() })
    }

    pub fn sources(&self) -> &[f64] {
        self.ends[0].as_slice()
    }

    /// The vertex that one of its own targets is.
    pub fn receiver(&self, target: u32) -> u32 {
        self.ends[1].as_slice::<f64>()[self.ranks[target as usize] as usize] as u32
    }

    pub fn summary(&self, cuts: &[usize]) -> Summary {
        let receivers = self.ends[1].as_slice::<f64>();
        let rank = |vertex: f64| receivers.partition_point(|&receiver| receiver < vertex);
        let has_loop = |&(own, &source): &(usize, &f64)| {
            self.lists.neighbours(own).iter().any(|&target| self.receiver(target) == source as u32)
        };
        Summary {
            edges: self.lists.edges(),
            self_loops: self.sources().iter().enumerate().filter(has_loop).count(),
            is_weighted: self.lists.weights.is_some(),
            weight_range: self.lists.weight_range(),
            targets: cuts.array_windows().map(|&[start, end]| rank(end as f64) - rank(start as f64)).collect(),
        }
    }

    /// In the form in which blocks are stored and sent.
    pub fn to_matrices(&self) -> Result<[Dense; Part::MATRICES]> {
        let (Adjacency { starts, targets, weights }, [sources, receivers]) = (&self.lists, self.ends.clone());
        let weights = Dense::holding(weights.as_deref().unwrap_or_default())?;
        Ok([
            sources,
            receivers,
            Dense::holding(&self.ranks)?,
            Dense::holding(starts)?,
            Dense::holding(targets)?,
            weights,
        ])
    }

    /// It reads them where they are.
    pub fn of_matrices(
        [sources, receivers, ranks, starts, targets, weights]: [&Dense; Part::MATRICES],
    ) -> Result<Part> {
        let starts = starts.held::<usize>(starts.cells())?;
        let edges = starts[starts.len() - 1];
        let weights = (weights.cells() > 0).then(|| weights.held(edges)).transpose()?;
        let lists = Adjacency { starts, targets: targets.held(edges)?, weights };
        Ok(Part { lists, ranks: ranks.held(receivers.cells())?, ends: [sources.clone(), receivers.clone()] })
    }

    /// These rows of the graph's matrix, which include all its sources.
    pub fn to_rows(&self, rows: Range<usize>, cols: usize) -> Result<Sparse> {
        Adjacency::of_distinct(rows.len(), &FromRow(std::slice::from_ref(self), rows.start as u32))?.to_matrix(cols)
    }
}

impl Edges for Part {
    fn is_weighted(&self) -> bool {
        self.lists.weights.is_some()
    }

    fn pieces(&self) -> usize {
        1
    }

    fn for_each(&self, _: usize, mut visit: impl FnMut(u32, u32, f64)) {
        for (own, &source) in self.sources().iter().enumerate() {
            self.lists.edges_of(own).for_each(|(target, weight)| visit(source as u32, self.receiver(target), weight));
        }
    }
}

/// The edges of several parts, with their sources counted from this one.
pub struct FromRow<'a>(pub &'a [Part], pub u32);

impl Edges for FromRow<'_> {
    fn is_weighted(&self) -> bool {
        self.0.iter().any(Part::is_weighted)
    }

    fn pieces(&self) -> usize {
        self.0.len()
    }

    fn for_each(&self, piece: usize, mut visit: impl FnMut(u32, u32, f64)) {
        self.0[piece].for_each(0, |source, target, weight| visit(source - self.1, target, weight));
    }
}
