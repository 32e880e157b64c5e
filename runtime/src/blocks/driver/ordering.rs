//! `sort`, `argsort`, `unique` and `quantile` of a matrix in blocks.
//!
//! A sample gives the bounds of buckets of about equal size. Each strip groups its elements by bucket, and each bucket is
//! then sorted on one node.

use marlin_compiler::facts::Element;

use super::dispatch::Dispatch;
use super::errands::{Piece, inbox, int, primitive, read_as, row_count, stack_of, transposed_if};
use crate::base::Result;
use crate::blocks::worker::{Routine, Routing};
use crate::kernels::order::rank;
use crate::kernels::ranks::{RANK_BITS, Ranks};
use crate::matrix::Dense;
use crate::memory::Array;
use crate::primitives::Sorting;
use crate::tiles::Blocks;
use crate::value::Value;

/// With this many, a bucket seldom has more than one and a half times its share.
const SAMPLES_PER_BUCKET: usize = 64;

impl Dispatch<'_> {
    pub fn sorted(&mut self, sorting: Sorting, matrix: &Blocks, descending: bool) -> Result<Value> {
        let (is_row, element) = (sorting != Sorting::Distinct && matrix.shape.cols > 1, matrix.shape.element.numeric());
        let vector = if sorting == Sorting::Distinct {
            let tiles = matrix.layout.iter().map(|(tile, &node)| Ok((node, vec![matrix.window(&tile).into()])));
            let [distinct] = self.errands(primitive("unique"), tiles)?;
            stack_of(&distinct)?
        } else {
            matrix.transposed_if(is_row).into()
        };
        let (work, element, row_bytes) = match sorting {
            Sorting::Values => (primitive("sort"), element, 8.0),
            Sorting::Positions => (Routine::SortedPositions.into(), Element::F64, 16.0),
            Sorting::Distinct => (primitive("unique"), element, 8.0),
        };
        let (pieces, length) = (self.pieces(&vector, row_bytes), row_count(&vector));
        let mut sample = self.sample(&pieces, self.cluster.strip_count(row_bytes * length as f64, length))?;
        let buckets = sample.len().div_ceil(SAMPLES_PER_BUCKET).max(self.cluster.forced.split.unwrap_or(1).min(length));
        sample.sort_by_key(|&[number, position]| (rank(number, descending), position as u64));
        // Positions part equal elements, so that those cannot overfill a bucket. `unique` needs them together.
        let bound = |bucket: usize| match sample[bucket * sample.len() / buckets] {
            [number, _] if sorting == Sorting::Distinct => [number, 0.0],
            both => both,
        };
        let bounds = Dense::from_array(buckets - 1, 2, Array::collect(2 * buckets - 2, (1..buckets).flat_map(bound))?);
        let routing = Routing { descending, adds_positions: sorting == Sorting::Positions, ..Routing::default() };
        let (grouped, _, exchange) = self.route(&pieces, bounds.into(), routing)?;
        drop((pieces, vector));
        let nodes = self.cluster.nodes;
        let bucket = |number| {
            let elements = read_as(inbox(&exchange, &grouped, number)?, element)?;
            Ok((number % nodes, vec![elements, Value::Bool(descending)]))
        };
        let [sorted] = self.errands(work, (0..buckets).map(bucket))?;
        self.settled(transposed_if(stack_of(&sorted)?, is_row))
    }

    /// Enough numbers of the first column for this many buckets, each with its row.
    pub fn sample(&mut self, pieces: &[Piece], buckets: usize) -> Result<Vec<[f64; 2]>> {
        let rows = pieces.last().map_or(1, |piece| piece.rows.end) as u128;
        let taken = |row: usize| (row as u128 * rows.min((buckets * SAMPLES_PER_BUCKET) as u128) / rows) as usize;
        let errand = |Piece { node, rows, value }: &Piece| {
            Ok((*node, vec![value.clone(), int(rows.start), int(taken(rows.end) - taken(rows.start))]))
        };
        let [] = self.errands(Routine::Sample, pieces.iter().map(errand))?;
        Ok(self.take_remarks::<Vec<[f64; 2]>>()?.concat())
    }

    /// The elements at two places of the ascending order. Each pass over the blocks finds some more of their bits.
    pub fn ranked(&mut self, matrix: &Blocks, places: [f64; 2]) -> Result<[f64; 2]> {
        let mut searches = places.map(Ranks::at);
        for known in (0..u64::BITS).step_by(RANK_BITS as usize) {
            let prefixes = searches.map(|search| Value::Int(search.prefix as i64));
            let tile = |(tile, &node)| {
                Ok((node, [&[matrix.window(&tile).into(), int(known as usize)], &prefixes[..]].concat()))
            };
            let mut totals = Array::<f64>::zeroed(2 << RANK_BITS)?;
            for tiles in matrix.layout.iter().collect::<Vec<_>>().chunks(4 * self.cluster.nodes) {
                let [counts] = self.errands(Routine::CountRanks, tiles.iter().cloned().map(tile))?;
                for counts in self.collected(&counts)?.as_slice::<f64>().chunks(totals.len()) {
                    totals.iter_mut().zip(counts).for_each(|(total, count)| *total += count);
                }
            }
            searches
                .iter_mut()
                .zip(totals.chunks(1 << RANK_BITS))
                .for_each(|(search, counts)| search.narrow(known, counts));
        }
        Ok(searches.map(Ranks::number))
    }
}
