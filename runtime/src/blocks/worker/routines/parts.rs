//! Routines that make a graph's parts, and take them apart.

use std::ops::Range;
use std::sync::OnceLock;

use marlin_compiler::facts::Element;
use marlin_compiler::fault;

use crate::base::Result;
use crate::graph::part::{Part, Summary};
use crate::graph::{Adjacency, Clash, Edges, Repeats};
use crate::kernels::positions;
use crate::matrix::{Dense, Matrix};
use crate::memory::Array;
use crate::value::Value;

/// Only the driver has the labels with which to name a clash.
pub type Built = std::result::Result<Summary, Clash>;

/// A row for each edge.
struct Listed {
    rows: Dense,
    first: u32,
}

impl Edges for Listed {
    fn is_weighted(&self) -> bool {
        self.rows.cols() == 3
    }

    fn pieces(&self) -> usize {
        self.rows.rows().div_ceil(Listed::PIECE)
    }

    fn for_each(&self, piece: usize, mut visit: impl FnMut(u32, u32, f64)) {
        for edge in
            self.rows.as_slice::<f64>().chunks_exact(self.rows.cols()).skip(piece * Listed::PIECE).take(Listed::PIECE)
        {
            visit(edge[0] as u32 - self.first, edge[1] as u32, edge.get(2).copied().unwrap_or(1.0));
        }
    }
}

impl Listed {
    const PIECE: usize = 1 << 16;
}

/// `source` tells whose list each is.
pub fn of_lists(lists: &Adjacency, source: impl Fn(usize) -> usize, cuts: &Matrix) -> Result<(Vec<Matrix>, Built)> {
    let cuts: Vec<usize> = (0..cuts.rows()).map(|row| cuts.get(row, 0) as usize).collect();
    let part = Part::of(lists, 0..lists.vertices(), source, cuts[cuts.len() - 1])?;
    Ok((part.to_matrices()?.map(Matrix::from).into(), Ok(part.summary(&cuts))))
}

pub fn of_edges(
    edges: &Matrix,
    sources: Range<usize>,
    cuts: &Matrix,
    repeats: Repeats,
) -> Result<(Vec<Matrix>, Built)> {
    let (edges, first_clash) = (Listed { rows: edges.to_f64()?, first: sources.start as u32 }, OnceLock::new());
    let clashes = |clash: Clash| {
        first_clash.get_or_init(|| Clash { source: sources.start + clash.source, ..clash });
        fault!("an edge has two weights")
    };
    match (Adjacency::of_edges(sources.len(), &edges, false, repeats, &clashes), first_clash.into_inner()) {
        (_, Some(clash)) => Ok((vec![Dense::zeros(0, 1, Element::F64)?.into(); Part::MATRICES], Err(clash))),
        (lists, None) => of_lists(&lists?, |row| sources.start + row, cuts),
    }
}

/// A part with only the edges of the chosen sources, so that a pass costs what those cost.
pub fn of_frontier(part: &Part, chosen: &Matrix, cuts: &Matrix) -> Result<(Vec<Matrix>, Built)> {
    let chosen = positions::listed(chosen, part.sources().len(), "row")?;
    let degrees = chosen.iter().map(|&source| part.lists.degree(source));
    let lists = Adjacency::filled(degrees, part.lists.weights.is_some(), |(), row, targets, weights| {
        let own = part.lists.neighbours(chosen[row]);
        targets.iter_mut().zip(own).for_each(|(target, &own)| *target = part.receiver(own));
        weights.iter_mut().zip(part.lists.edges_of(chosen[row])).for_each(|(weight, edge)| *weight = edge.1);
        Ok(())
    })?;
    of_lists(&lists, |row| part.sources()[chosen[row]] as usize, cuts)
}

/// The part's own numbers of the sources that are in a frontier, ascending; and how many edges leave them.
pub fn choose(part: &Part, frontier: &Matrix, first: usize) -> Result<(Vec<Matrix>, usize)> {
    let is_mask = frontier.element() == Element::Mask;
    let mut vertices =
        if is_mask { positions::of_nonzeros(frontier, first)? } else { frontier.clone().into_own_f64()? };
    let vertices = vertices.as_mut_slice::<f64>();
    vertices.sort_unstable_by(f64::total_cmp);
    let (sources, mut next) = (part.sources(), 0);
    let own_number = |&vertex: &f64| {
        // No more sources lie between two than vertices do.
        let reach = sources.get(next).map_or(0, |source| (vertex - source).max(0.0) as usize);
        next += sources[next..sources.len().min(next + reach)].partition_point(|&source| source < vertex);
        (sources.get(next) == Some(&vertex)).then(|| {
            next += 1;
            next as f64 - 1.0
        })
    };
    let chosen = Array::collect(vertices.len(), vertices.iter().filter_map(own_number))?;
    let edges = chosen.iter().map(|&source| part.lists.degree(source as usize)).sum();
    Ok((vec![Dense::column(chosen).into()], edges))
}

/// A row for each edge as it is, or reversed, or both, in which case a self-loop has one.
pub fn listed(edges: &impl Edges, [forwards, backwards]: [bool; 2], is_weighted: bool) -> Result<Matrix> {
    let for_each = |visit: &mut dyn FnMut([f64; 3])| {
        for piece in 0..edges.pieces() {
            edges.for_each(piece, |source, target, weight| {
                if forwards {
                    visit([source.into(), target.into(), weight]);
                }
                if backwards && (source != target || !forwards) {
                    visit([target.into(), source.into(), weight]);
                }
            });
        }
    };
    let (mut count, width) = (0, 2 + usize::from(is_weighted || edges.is_weighted()));
    for_each(&mut |_| count += 1);
    let mut all = Dense::scratch(count, width, Element::F64)?;
    let mut rows = all.as_mut_slice::<f64>().chunks_exact_mut(width);
    for_each(&mut |edge| rows.next().into_iter().flatten().zip(edge).for_each(|(slot, number)| *slot = number));
    Ok(all.into())
}

pub fn renumbered(edges: &Matrix, numbers: &Value, both_ways: bool, is_weighted: bool) -> Result<Matrix> {
    let mut rows = edges.clone().into_own_f64()?;
    let (width, table) = (rows.cols(), numbers.shape().map(|_| numbers.dense().as_slice::<f64>()));
    for end in rows.as_mut_slice::<f64>().chunks_exact_mut(width).flat_map(|edge| &mut edge[..2]) {
        *end = table.map_or_else(|| *end + numbers.float(), |table| table[*end as usize]);
    }
    if !both_ways && is_weighted == (width == 3) {
        return Ok(rows.into());
    }
    listed(&Listed { rows, first: 0 }, [true, both_ways], is_weighted)
}
