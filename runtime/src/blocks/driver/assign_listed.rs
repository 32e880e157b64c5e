//! Assignment through a list of positions, or a mask, that is itself in blocks. Each position goes with its row of the
//! value to the nodes that hold its row of the matrix.

use std::ops::Range;

use marlin_compiler::layout::{Grid, Window, even_cuts, ranges};
use marlin_compiler::ops::{Index, Selection, Update};

use super::dispatch::Dispatch;
use super::errands::{Piece, inbox, int, row_count, rows_of, transposed_if};
use super::execute::as_blocks;
use super::lookup::bounds_at;
use crate::base::Result;
use crate::blocks::worker::{Bound, Routine, Routing};
use crate::kernels::assign::check_fit;
use crate::kernels::positions::Positions;
use crate::tiles::Blocks;
use crate::value::{Value, positions_of};

/// What has come for one band of rows, in the list's order.
struct Delivered {
    positions: Value,
    /// A row for each position, or one row or number for all.
    value: Value,
}

/// These rows and columns of a value, along each side that is not broadcast.
fn share_of(value: &Value, places: Window) -> Value {
    as_blocks(value).map_or_else(|| value.clone(), |own| own.window(&places.broadcast_from(own.shape.size())).into())
}

impl Dispatch<'_> {
    /// `args` are the matrix, the value and the indices. The one with the number `listed` is in blocks, and the other is no list.
    pub fn assign_by_blocks(
        &mut self,
        blocks: &Blocks,
        selection: Selection,
        update: Update,
        args: &[Value],
        listed: usize,
    ) -> Result<Value> {
        let (rows, cols) = selection.indices(blocks.shape.cols);
        let across = cols == Index::Listed;
        let unlisted = if across { Selection::Grid(rows, Index::All) } else { Selection::Grid(Index::All, cols) };
        let others = [&args[2..listed], &args[listed + 1..]].concat();
        let mut positions = positions_of(blocks.size(), unlisted, &others)?;
        let index = self.as_positions(&args[listed])?;
        let other = &positions[usize::from(!across)];
        if index.blocks().is_none() || other.len() == 0 {
            let mut indices = args[2..].to_vec();
            indices[listed - 2] = self.gather(&index)?.into();
            return self.assign(blocks, selection, update, args[1].clone(), &indices);
        }
        let cols = other.at(0)..other.at(0) + other.len();
        let (target, value) = (blocks.clone().transposed_if(across), transposed_if(args[1].clone(), across));
        let bound = if across { Bound::Columns(target.shape.rows) } else { Bound::Rows(target.shape.rows) };
        positions[usize::from(across)] = Positions::Range(0..row_count(&index));
        let fit = check_fit(args[1].shape().map_or([1, 1], |shape| shape.size()), &positions);
        let delivered = self.delivered(&target, &index, &value, bound, fit)?;
        self.put(&target, cols, update, &delivered).map(|changed| changed.transposed_if(across).into())
    }

    /// A position that is out of bounds is reported before a value that does not `fit`, as on one machine.
    fn delivered(
        &mut self,
        target: &Blocks,
        index: &Value,
        value: &Value,
        bound: Bound,
        fit: Result<()>,
    ) -> Result<Vec<Delivered>> {
        let has_rows = row_count(value) > 1;
        let width = value.shape().filter(|_| has_rows).map_or(0.0, |shape| shape.bytes() / shape.rows as f64);
        let pieces = self.pieces(index, 16.0 + width);
        let routing = Routing { bound: Some(bound), adds_positions: has_rows, ..Routing::default() };
        let (grouped, _, exchange) = self.route(&pieces, bounds_at(&target.layout.cuts[0])?, routing)?;
        fit?;
        let in_order = |(piece, grouped): (&Piece, &Value)| {
            let own = rows_of(value, piece.rows.clone()).map_or(Value::Nothing, Value::from);
            let sources = share_of(grouped, Window([0..piece.rows.len(), 1..2]));
            Ok((piece.node, vec![own, int(piece.rows.start), sources]))
        };
        let [rows] =
            self.errands(Routine::Pick(None), pieces.iter().zip(&grouped).filter(|_| has_rows).map(in_order))?;
        let for_band = |band: usize| {
            let value = if has_rows { inbox(&exchange, &rows, band)? } else { value.clone() };
            Ok(Delivered { positions: inbox(&exchange, &grouped, band)?, value })
        };
        (0..target.layout.bands(0)).map(for_band).collect()
    }

    /// All positions may name one band, so each tile takes them in shares, one in each round.
    fn put(&mut self, target: &Blocks, cols: Range<usize>, update: Update, delivered: &[Delivered]) -> Result<Blocks> {
        let (layout, mut changed) = (&target.layout, target.clone());
        let shares = |own: &Delivered| {
            let bytes = 16.0 * row_count(&own.positions) as f64 + own.value.shape().map_or(0.0, |shape| shape.bytes());
            let count = (bytes / self.cluster.strip_bytes() / 2.0).ceil() as usize;
            ranges(&even_cuts(0..row_count(&own.positions), count)).filter(|share| !share.is_empty()).collect()
        };
        let shares: Vec<Vec<Range<usize>>> = delivered.iter().map(shares).collect();
        for round in 0..shares.iter().map(Vec::len).max().unwrap_or(0) {
            let (mut numbers, mut errands) = (Vec::new(), Vec::new());
            for ((rows, own), shares) in ranges(&layout.cuts[0]).zip(delivered).zip(&shares) {
                let Some(share) = shares.get(round) else { continue };
                for part in ranges(&layout.cuts_within(1, &cols)) {
                    let band = layout.band_of(1, part.start);
                    let tile = Window([rows.clone(), layout.cuts[1][band]..layout.cuts[1][band + 1]]);
                    let places = Window([share.clone(), part.start - cols.start..part.end - cols.start]);
                    let args = vec![
                        changed.window(&tile).into(),
                        int(rows.start),
                        share_of(&own.positions, places.with(1, 0..1)),
                        int(part.start - tile.0[1].start),
                        int(part.len()),
                        share_of(&own.value, places),
                    ];
                    numbers.push(layout.number_at(tile.corner()));
                    errands.push(Ok((layout.tiles[numbers[numbers.len() - 1]], args)));
                }
            }
            let [made] = self.errands(Routine::Put(update), errands)?;
            let (mut tiles, mut element) = (changed.grid.tiles.clone(), changed.shape.element);
            for (number, new) in numbers.into_iter().zip(made.iter().filter_map(Value::blocks)) {
                // A mask stops being one if any tile does.
                (tiles[number], element) = (new.grid.tiles[0].clone(), element.max(new.shape.element));
            }
            changed = Blocks::new(Grid { cuts: changed.grid.cuts.clone(), tiles }, element, changed.shape.sparse);
        }
        Ok(changed)
    }
}
