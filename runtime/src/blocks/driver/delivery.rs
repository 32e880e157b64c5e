//! Gets the parts of operands ready for the nodes that need them. A node fetches whole blocks straight from their
//! holders; where it needs only a part of one, the holder first cuts that slice out.

use std::collections::BTreeMap;
use std::sync::Arc;

use marlin_compiler::blocks::Kernel;
use marlin_compiler::layout::{Grid, Tile as _, Window};
use rustc_hash::FxHashMap;

use super::dispatch::Dispatch;
use crate::base::Result;
use crate::blocks::worker::{Piece, Work};
use crate::tiles::{Block, Blocks, Input, Tile};

/// A smaller matrix travels with each task that needs it.
const STORED_BYTES: f64 = 1e5;

/// The parts that have been stored or cut out, by an operand's key and their window in it.
#[derive(Default)]
pub struct Sent(FxHashMap<(usize, Window), Part>);

struct Part {
    tile: Tile,
    is_used: bool,
}

impl Sent {
    /// Drops the parts that this round has not needed, so that shifting ranges do not pile them up.
    pub fn end_round(&mut self) {
        self.0.retain(|_, part| std::mem::take(&mut part.is_used));
    }

    fn add(&mut self, key: (usize, Window), tile: Tile) {
        self.0.insert(key, Part { tile, is_used: true });
    }
}

/// Lets the operands that a loop does not change be placed once.
pub struct Reuse<'a> {
    pub sent: &'a mut Sent,
    /// For each such operand, a number that stands for it in all steps.
    pub keys: Vec<Option<usize>>,
    /// Whether an earlier round has run.
    pub is_warm: bool,
}

pub struct Delivery<'a> {
    /// `None` for what is not a matrix.
    pub operands: Vec<Option<Blocks>>,
    reuse: Option<Reuse<'a>>,
    own: Sent,
    /// The operands of which a part had to be stored or cut out.
    fresh: Vec<usize>,
}

/// A part of an operand, and the node that needs it.
pub type Need<'a> = (usize, &'a Window, usize);

impl<'a> Delivery<'a> {
    pub fn new(operands: Vec<Option<Blocks>>, reuse: Option<Reuse<'a>>) -> Self {
        Delivery { operands, reuse, own: Sent::default(), fresh: Vec::new() }
    }

    pub fn operand(&self, arg: usize) -> &Blocks {
        self.operands[arg].as_ref().expect("a schedule takes parts only of matrices")
    }

    pub fn is_in_place(&self, arg: usize) -> bool {
        self.reuse.as_ref().is_some_and(|reuse| reuse.is_warm && reuse.keys[arg].is_some())
            && !self.fresh.contains(&arg)
    }

    fn entry(&mut self, arg: usize, part: Window) -> (&mut Sent, (usize, Window)) {
        match self.reuse.as_mut().and_then(|reuse| Some((reuse.keys[arg]?, &mut *reuse.sent))) {
            Some((key, sent)) => (sent, (key, part)),
            None => (&mut self.own, (arg, part)),
        }
    }

    /// The tiles of a window, each with its own window in the operand and whether the node can use it as it is.
    fn pieces(&self, (arg, window, node): Need) -> Vec<(Tile, Window, bool)> {
        let grid = &self.operand(arg).grid;
        let piece = |(number, part): (usize, Window)| {
            let tile = grid.tiles[number].part(&part.seen_from(grid.window_of(number).corner()));
            let is_ready = tile.block.at_hand().is_none() && (tile.is_whole || tile.block.node == node);
            (tile, part, is_ready)
        };
        grid.overlaps(window).map(piece).collect()
    }

    /// Stores or slices what the needs call for. With `stays_here`, they are the driver's own.
    pub fn prepare<'n>(
        &mut self,
        dispatch: &mut Dispatch,
        needs: impl Iterator<Item = Need<'n>>,
        stays_here: bool,
    ) -> Result<()> {
        let mut slices: BTreeMap<usize, Vec<(usize, Window, Tile)>> = BTreeMap::new();
        let mut fresh = Vec::new();
        for need @ (arg, ..) in needs {
            for (tile, part, _) in self.pieces(need).into_iter().filter(|piece| !piece.2) {
                let is_kept = self.reuse.as_ref().is_some_and(|reuse| reuse.keys[arg].is_some());
                let (sent, key) = self.entry(arg, part.clone());
                if let Some(known) = sent.0.get_mut(&key) {
                    known.is_used = true;
                    continue;
                }
                fresh.push(arg);
                let Some(matrix) = tile.block.at_hand() else {
                    sent.add(key, tile.clone());
                    slices.entry(tile.block.node).or_default().push((arg, part, tile));
                    continue;
                };
                let matrix = Piece { input: 0, window: Some(tile.window.clone()), transposed: tile.transposed }
                    .cut_from(&matrix)?;
                let shape = matrix.exact_shape();
                let is_stored = !stays_here && shape.bytes() >= STORED_BYTES;
                let content =
                    if is_stored { Input::Stored(dispatch.driver.engine.put(matrix)?) } else { Input::Inline(matrix) };
                let block = Block::sent(shape, content);
                if is_kept && is_stored {
                    // The loop holds it anyway, however many tasks use it.
                    block.state().ancestry = Arc::default();
                }
                sent.add(key, Tile::whole(block, tile.size()));
            }
        }
        self.fresh = fresh;
        self.cut_out(dispatch, slices)
    }

    fn cut_out(&mut self, dispatch: &mut Dispatch, slices: BTreeMap<usize, Vec<(usize, Window, Tile)>>) -> Result<()> {
        let mut drafts = Vec::new();
        for (&node, slices) in &slices {
            let mut held = f64::INFINITY;
            for (.., tile) in slices {
                if held > dispatch.cluster.task_bytes() / 2.0 {
                    drafts.push(dispatch.draft(node, Work::Kernel(Kernel::Copy)));
                    held = 0.0;
                }
                let Some(draft) = drafts.last_mut() else { continue };
                let (shape, inputs, slot) = (tile.block.shape(), draft.inputs.len(), draft.slot(None));
                draft.call_on(&Grid::single(tile.size(), tile.clone()), shape.element, shape.sparse, Some(slot));
                draft.output(slot, None, None);
                draft.made += shape.bytes() * tile.window.cells() / shape.cells();
                held += shape.bytes() * (draft.inputs.len() - inputs) as f64;
            }
        }
        for ((arg, part, tile), block) in
            slices.into_values().flatten().zip(dispatch.submit(drafts)?.into_iter().flatten())
        {
            let (sent, key) = self.entry(arg, part);
            sent.add(key, Tile::whole(block, tile.size()));
        }
        Ok(())
    }

    /// The tiles for a need that has been prepared.
    pub fn tiles(&mut self, need @ (arg, window, _): Need) -> Grid<Tile> {
        let corner = window.corner();
        let cuts = [0, 1].map(|axis| {
            self.operand(arg).grid.cuts_within(axis, &window.0[axis]).iter().map(|cut| cut - corner[axis]).collect()
        });
        let mut ready = Vec::new();
        for (tile, part, is_ready) in self.pieces(need) {
            let (sent, key) = self.entry(arg, part);
            ready.push(if is_ready { tile } else { sent.0[&key].tile.clone() });
        }
        Grid { cuts, tiles: ready }
    }
}
