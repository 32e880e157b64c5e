//! Lists of positions that are themselves in blocks. Each position goes to the node that holds its row, and the row
//! comes back.

use marlin_compiler::facts::Element;
use marlin_compiler::layout::ranges;

use super::dispatch::Dispatch;
use super::errands::{Piece, inbox, int, rows_of, stack_of, upright};
use crate::base::Result;
use crate::blocks::worker::{Bound, Routine, Routing};
use crate::matrix::Dense;
use crate::memory::Array;
use crate::tiles::{Blocks, Exchange};
use crate::value::Value;

/// For [`Dispatch::route`], to send each position to the band that holds it.
pub fn bounds_at(cuts: &[usize]) -> Result<Value> {
    let inner = &cuts[1..cuts.len() - 1];
    let bounds = Array::collect(2 * inner.len(), inner.iter().flat_map(|&cut| [cut as f64, 0.0]))?;
    Ok(Dense::from_array(inner.len(), 2, bounds).into())
}

impl Dispatch<'_> {
    /// Groups each piece's rows by the bucket of their first number. `bounds` has the least number and row of each bucket
    /// but the first. Gives the grouped pieces, and where each row has gone if that was asked for.
    pub fn route(
        &mut self,
        pieces: &[Piece],
        bounds: Value,
        routing: Routing,
    ) -> Result<(Vec<Value>, Vec<Value>, Exchange)> {
        let errand = |piece: &Piece| Ok((piece.node, vec![piece.value.clone(), int(piece.rows.start), bounds.clone()]));
        let [grouped, places] = self.errands(Routine::Route(routing), pieces.iter().map(errand))?;
        Ok((grouped, places, Exchange::new(self.take_remarks::<Vec<usize>>()?)))
    }

    pub fn nonzero_positions(&mut self, vector: &Blocks) -> Result<Value> {
        let pieces = self.pieces(&upright(&vector.clone().into()), vector.shape.bytes() / vector.shape.cells());
        let errand = |Piece { node, rows, value }| Ok((node, vec![value, int(rows.start)]));
        let [found] = self.errands(Routine::Find, pieces.into_iter().map(errand))?;
        self.settled(stack_of(&found)?)
    }

    /// A column of the positions that an index in blocks lists or, as a mask, marks.
    pub fn as_positions(&mut self, index: &Value) -> Result<Value> {
        match index.blocks().filter(|index| index.shape.element == Element::Mask) {
            Some(mask) => self.nonzero_positions(mask),
            None => Ok(upright(index)),
        }
    }

    /// The rows of a table that has elements and may be anywhere, for a column of at least one position.
    pub fn looked_up(&mut self, table: &Value, positions: &Value, bound: Bound) -> Result<Value> {
        let row_bytes = table.shape().map_or(0.0, |shape| shape.bytes() / shape.rows as f64).max(8.0);
        let pieces = self.pieces(positions, row_bytes);
        let pick = |table: Value, first: usize, positions: Value| vec![table, int(first), positions];
        let Some(layout) = table.blocks().map(|blocks| &blocks.layout).filter(|layout| layout.bands(0) > 1) else {
            let table = self.shared(table.clone())?;
            let errands = pieces.into_iter().map(|piece| Ok((piece.node, pick(table.clone(), 0, piece.value))));
            return self.errands(Routine::Pick(Some(bound)), errands).and_then(|[rows]| stack_of(&rows));
        };
        let routing = Routing { bound: Some(bound), keeps_places: true, ..Routing::default() };
        let (grouped, places, exchange) = self.route(&pieces, bounds_at(&layout.cuts[0])?, routing)?;
        let mut answers = Vec::new();
        let bands: Vec<_> = ranges(&layout.cuts[0]).zip(layout.tiles.chunks(layout.bands(1))).enumerate().collect();
        // All positions may name one band, so each answers in pieces.
        for bands in bands.chunks(4 * self.cluster.nodes) {
            let (mut errands, mut counts) = (Vec::new(), Vec::new());
            for (number, (band, nodes)) in bands {
                let (asked, own) = (inbox(&exchange, &grouped, *number)?, rows_of(table, band.clone()));
                let shares = self.even_shares(&asked, row_bytes);
                counts.push(shares.len());
                let errand = |share: Blocks| {
                    (nodes[0], pick(own.clone().map_or(Value::Nothing, Value::from), band.start, share.into()))
                };
                errands.extend(shares.into_iter().map(errand).map(Ok));
            }
            let [rows] = self.errands(Routine::Pick(None), errands)?;
            let mut rest = &rows[..];
            for count in counts {
                answers.push(stack_of(rest.split_off(..count).unwrap_or_default())?);
            }
        }
        drop(grouped);
        let replies = exchange.reversed();
        let errand = |(number, (piece, places)): (usize, (&Piece, Value))| {
            Ok((piece.node, pick(inbox(&replies, &answers, number)?, 0, places)))
        };
        let [rows] = self.errands(Routine::Pick(None), pieces.iter().zip(places).enumerate().map(errand))?;
        stack_of(&rows)
    }
}
