//! Assignment to a selection of a matrix in blocks. Only the tiles that it touches are made anew.

use std::ops::Range;

use marlin_compiler::blocks::{Call, Kernel, Operand, Schedule, Target};
use marlin_compiler::layout::{Grid, Window, ranges};
use marlin_compiler::ops::{Index, Op, Selection, Update};

use super::dispatch::Dispatch;
use super::errands::column;
use super::select::Grouped;
use crate::base::Result;
use crate::kernels::assign::check_fit;
use crate::kernels::positions::Positions;
use crate::tiles::Blocks;
use crate::value::{Value, positions_of};

/// The share of a selection, along one axis, that falls into one band.
struct Share {
    band: Range<usize>,
    /// Its places in the value.
    places: Range<usize>,
    index: Vec<Operand>,
}

impl Dispatch<'_> {
    pub fn assign(
        &mut self,
        blocks: &Blocks,
        selection: Selection,
        update: Update,
        value: Value,
        indices: &[Value],
    ) -> Result<Value> {
        let positions = positions_of(blocks.size(), selection, indices)?;
        let value_size = value.shape().map(|shape| shape.size());
        check_fit(value_size.unwrap_or([1, 1]), &positions)?;
        if positions.iter().any(|positions| positions.len() == 0) {
            return Ok(blocks.clone().into());
        }
        let mut args = vec![blocks.clone().into(), value];
        let [rows, cols] =
            [self.shares(blocks, 0, &positions[0], &mut args)?, self.shares(blocks, 1, &positions[1], &mut args)?];
        let call = |(rows, cols): (&Share, &Share)| {
            let (tile, places) =
                (Window([rows.band.clone(), cols.band.clone()]), Window([rows.places.clone(), cols.places.clone()]));
            let given = value_size.map_or(Operand::Scalar(1), |size| Operand::Part(1, places.broadcast_from(size)));
            Call {
                node: blocks.layout.tiles[blocks.layout.number_at(tile.corner())],
                operands: [&[Operand::Part(0, tile.clone()), given], &rows.index[..], &cols.index[..]].concat(),
                targets: vec![tile.clone()],
                region: tile,
            }
        };
        let [down, across] =
            positions.map(|positions| if let Positions::Listed(_) = positions { Index::Listed } else { Index::Range });
        let schedule = Schedule {
            kernel: Kernel::Apply(Op::Assign(Selection::Grid(down, across), update)),
            calls: rows.iter().flat_map(|rows| cols.iter().map(move |cols| (rows, cols))).map(call).collect(),
            results: vec![Target::kept(blocks.shape, blocks.layout.clone())],
        };
        let changed = self.run_for_tiles(&schedule, None, &args, None)?.swap_remove(0);
        // A mask stops being one if any tile does.
        let element =
            changed.iter().flatten().map(|tile| tile.block.shape().element).max().unwrap_or(blocks.shape.element);
        let tiles =
            changed.into_iter().zip(&blocks.grid.tiles).map(|(new, old)| new.unwrap_or_else(|| old.clone())).collect();
        Ok(Blocks::new(Grid { cuts: blocks.grid.cuts.clone(), tiles }, element, blocks.shape.sparse).into())
    }

    /// For listed positions, puts the value (`args[1]`) in the order of the bands, and adds the index to `args`.
    fn shares(
        &mut self,
        blocks: &Blocks,
        axis: usize,
        positions: &Positions,
        args: &mut Vec<Value>,
    ) -> Result<Vec<Share>> {
        let cuts = &blocks.layout.cuts[axis];
        let band = |number: usize| cuts[number]..cuts[number + 1];
        match positions {
            Positions::Range(range) => {
                let share = |part: Range<usize>| {
                    let band = band(blocks.layout.band_of(axis, part.start));
                    let index = [part.start - band.start, part.len()].map(|int| Operand::Int(int as i64)).into();
                    Share { band, places: part.start - range.start..part.end - range.start, index }
                };
                Ok(ranges(&blocks.layout.cuts_within(axis, range)).map(share).collect())
            }
            Positions::Listed(list) => {
                let Grouped { order, within, groups } = Grouped::of(list, cuts);
                if !order.is_sorted() && args[1].shape().is_some_and(|shape| shape.size()[axis] > 1) {
                    args[1] = self.pick_along(&args[1], axis, &order)?;
                }
                args.push(column(&within)?);
                let share = |(number, places): (usize, Range<usize>)| {
                    let index = vec![Operand::Part(args.len() - 1, Window([places.clone(), 0..1]))];
                    Share { band: band(number), places, index }
                };
                Ok(groups.into_iter().map(share).collect())
            }
        }
    }
}
