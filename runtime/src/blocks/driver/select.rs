//! Selections from a matrix in blocks. Listed rows are picked on the nodes that hold them, and only those move.

use std::ops::Range;

use marlin_compiler::blocks::{self, Call, Kernel, Operand, Schedule, Target};
use marlin_compiler::facts::Shape;
use marlin_compiler::layout::{Grid, TINY_BYTES, Window, ranges};
use marlin_compiler::ops::{Index, Op, Selection};

use super::dispatch::Dispatch;
use super::errands::{column, transposed_if};
use super::held;
use crate::base::Result;
use crate::blocks::empty;
use crate::blocks::worker::Bound;
use crate::kernels::positions::Positions;
use crate::kernels::select::{Sharing, select};
use crate::tiles::Blocks;
use crate::value::{Value, positions_of};

/// A list of positions, sorted by the bands that hold them. Within a band they keep their order.
pub struct Grouped {
    /// The place in the list of each sorted position.
    pub order: Vec<usize>,
    /// Each sorted position, counted from the start of its band.
    pub within: Vec<usize>,
    /// Each band that is named, with its range among the sorted positions.
    pub groups: Vec<(usize, Range<usize>)>,
}

impl Grouped {
    pub fn of(positions: &[usize], cuts: &[usize]) -> Grouped {
        let bands: Vec<usize> =
            positions.iter().map(|&position| cuts.partition_point(|&cut| cut <= position) - 1).collect();
        let mut order: Vec<usize> = (0..positions.len()).collect();
        order.sort_by_key(|&place| bands[place]);
        let within = order.iter().map(|&place| positions[place] - cuts[bands[place]]).collect();
        let mut end = 0;
        let group = |places: &[usize]| {
            end += places.len();
            (bands[places[0]], end - places.len()..end)
        };
        Grouped { groups: order.chunk_by(|&a, &b| bands[a] == bands[b]).map(group).collect(), order, within }
    }
}

fn listed_along(axis: usize) -> Selection {
    if axis == 0 { Selection::Grid(Index::Listed, Index::All) } else { Selection::Grid(Index::All, Index::Listed) }
}

impl Dispatch<'_> {
    /// `args` are the matrix and its indices.
    pub fn select(&mut self, blocks: &Blocks, selection: Selection, args: &[Value]) -> Result<Value> {
        if blocks::filters_rows(selection, &held(args)) {
            let target = Target::kept(blocks.shape, blocks.layout.clone());
            let operands = |tile: &Window| vec![Operand::Part(0, tile.clone()), Operand::Part(1, tile.with(1, 0..1))];
            self.make(Schedule::for_each_tile(Kernel::Apply(Op::Select(selection)), target, operands), args)
        } else {
            self.picked(blocks, positions_of(blocks.size(), selection, &args[1..])?)
        }
    }

    /// `args` are the matrix, which may be anywhere, and its indices, of which the one with the number `listed` is in blocks.
    pub fn select_by_blocks(&mut self, selection: Selection, args: &[Value], listed: usize) -> Result<Value> {
        let shape = args[0].shape().expect("only a matrix is indexed");
        let (rows, cols) = selection.indices(shape.cols);
        let axis = usize::from(listed > rows.operand_count());
        let others = [&args[1..listed], &args[listed + 1..]].concat();
        let unlisted = if axis == 0 { Selection::Grid(Index::All, cols) } else { Selection::Grid(rows, Index::All) };
        let positions = positions_of((shape.rows, shape.cols), unlisted, &others)?;
        let table = match args[0].blocks() {
            Some(blocks) => self.picked(blocks, positions)?,
            None => select(args[0].matrix(), positions, Sharing::AlsoContiguousParts)?.into(),
        };
        let index = self.as_positions(&args[listed])?;
        let size = table.shape().map_or([0; 2], |shape| shape.size());
        if index.blocks().is_none() || size.contains(&0) {
            let positions = positions_of(size.into(), listed_along(axis), &[self.gather(&index)?.into()])?;
            return match table.blocks() {
                Some(blocks) => self.picked(blocks, positions),
                None => Ok(select(table.matrix(), positions, Sharing::LargePartsOnly)?.into()),
            };
        }
        let bound = if axis == 0 { Bound::Rows(size[0]) } else { Bound::Columns(size[1]) };
        self.looked_up(&transposed_if(table, axis == 1), &index, bound).map(|rows| transposed_if(rows, axis == 1))
    }

    pub fn picked(&mut self, blocks: &Blocks, positions: [Positions; 2]) -> Result<Value> {
        let size = [positions[0].len(), positions[1].len()];
        if size.contains(&0) {
            return empty(size, blocks.shape.element, blocks.shape.sparse);
        }
        let range = |axis: usize| match &positions[axis] {
            Positions::Range(range) => range.clone(),
            Positions::Listed(_) => 0..blocks.shape.size()[axis],
        };
        let mut part = Value::from(blocks.window(&Window([range(0), range(1)])));
        for (axis, positions) in positions.iter().enumerate() {
            if let Positions::Listed(list) = positions {
                part = self.pick_along(&part, axis, list)?;
            }
        }
        Ok(part)
    }

    /// The matrix may be anywhere. There is at least one position.
    pub fn pick_along(&mut self, matrix: &Value, axis: usize, positions: &[usize]) -> Result<Value> {
        let Some(blocks) = matrix.blocks() else {
            let picked = positions_of(matrix.matrix().size(), listed_along(axis), &[column(positions)?])?;
            return Ok(select(matrix.matrix(), picked, Sharing::LargePartsOnly)?.into());
        };
        let Grouped { order, within, groups } = Grouped::of(positions, &blocks.layout.cuts[axis]);
        let cuts = &blocks.layout.cuts[axis];
        let runs: Vec<_> = groups.iter().map(|(band, places)| (cuts[*band]..cuts[band + 1], places.clone())).collect();
        let grouped = self.pick_within(blocks, axis, &runs, &within, None)?;
        if order.is_sorted() {
            return Ok(grouped);
        }
        let mut sorted_place = vec![0; order.len()];
        order.iter().enumerate().for_each(|(sorted, &place)| sorted_place[place] = sorted);
        match grouped.blocks() {
            Some(grouped) if grouped.shape.bytes() > 8.0 * TINY_BYTES || self.cluster.forced.split.is_some() => {
                self.shuffle(grouped, axis, &sorted_place)
            }
            _ => {
                let gathered = self.gather(&grouped)?.into();
                self.pick_along(&gathered, axis, &sorted_place)
            }
        }
    }

    /// Applies a permutation under which what one band gives to a new strip lies together, and so moves as one slice.
    fn shuffle(&mut self, blocks: &Blocks, axis: usize, sources: &[usize]) -> Result<Value> {
        let strips = self.cluster.row_strips(&if axis == 0 { blocks.shape } else { blocks.shape.transposed() });
        let whole = Window::whole(blocks.shape.size());
        let (mut slices, mut within) = (Vec::new(), vec![0; sources.len()]);
        for strip in ranges(&strips.cuts[0]) {
            let Grouped { order, groups, .. } = Grouped::of(&sources[strip.clone()], &blocks.layout.cuts[axis]);
            for (_, places) in groups {
                let first = sources[strip.start + order[places.start]];
                slices.push(blocks.grid.window(&whole.with(axis, first..first + places.len())));
            }
            order.iter().enumerate().for_each(|(sorted, &place)| within[strip.start + place] = sorted);
        }
        let runs: Vec<_> = ranges(&strips.cuts[0]).map(|strip| (strip.clone(), strip)).collect();
        self.pick_within(&blocks.regridded(Grid::joined(axis, slices)), axis, &runs, &within, Some(&strips.tiles))
    }

    /// Each run is a range of the matrix, and the places in `within` of the positions to pick from it. It is picked
    /// on its node in `nodes`, or else where it lies.
    fn pick_within(
        &mut self,
        blocks: &Blocks,
        axis: usize,
        runs: &[(Range<usize>, Range<usize>)],
        within: &[usize],
        nodes: Option<&[usize]>,
    ) -> Result<Value> {
        let mut cuts = blocks.layout.cuts.clone();
        cuts[axis] = [0].into_iter().chain(runs.iter().map(|run| run.1.end)).collect();
        let mut calls = Vec::new();
        let layout = Grid::of(cuts, |tile| {
            let run = runs.partition_point(|run| run.1.start < tile.0[axis].start);
            let source = tile.with(axis, runs[run].0.clone());
            let node = nodes.map_or(blocks.layout.tiles[blocks.layout.number_at(source.corner())], |nodes| nodes[run]);
            let operands = vec![Operand::Part(0, source), Operand::Part(1, Window([runs[run].1.clone(), 0..1]))];
            calls.push(Call { node, operands, targets: vec![tile.clone()], region: tile });
            node
        });
        let [rows, cols] = layout.size();
        let target = Target::kept(Shape { rows, cols, ..blocks.shape }, layout);
        let schedule = Schedule { kernel: Kernel::Apply(Op::Select(listed_along(axis))), calls, results: vec![target] };
        self.make(schedule, &[blocks.clone().into(), column(within)?])
    }
}
