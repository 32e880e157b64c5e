//! Keeps short the history that an engine holds in order to make lost blocks again.
//!
//! That history holds on to every matrix that the driver sent to its tasks, and a lost block takes as long to make again
//! as it took at first. So a block with a long history is saved, and replaced by one that a task without inputs loads.

use std::any::Any;
use std::sync::Arc;

use marlin_compiler::blocks::Kernel;
use marlin_compiler::layout::Window;
use rustc_hash::FxHashSet;

use super::dispatch::Dispatch;
use super::draft::Draft;
use crate::base::Result;
use crate::blocks::worker::Work;
use crate::storage::{self, Temporary};
use crate::tiles::{Ancestry, Block, Input, Tile};
use crate::value::Value;

const DEEPEST: usize = 200;
/// Beyond this, a history may pin a few times the bytes that saving it would write.
const PINNED_BYTES: f64 = 64e6;

/// The most loop state whose history is cut through the driver's node.
pub const MOST_BYTES_THROUGH_DRIVER: f64 = 1e9;

/// Of the outputs of a task.
pub fn of(draft: &Draft) -> Arc<Ancestry> {
    let parents: Vec<Arc<Ancestry>> = draft.inputs.iter().map(|input| input.state().ancestry.clone()).collect();
    let (sent, made): (Vec<_>, Vec<_>) = parents.iter().partition(|parent| parent.depth == 0);
    Arc::new(Ancestry {
        depth: 1 + made.iter().map(|parent| parent.depth).max().unwrap_or(0),
        pinned: sent.iter().map(|parent| parent.pinned).sum::<f64>()
            + made.iter().map(|parent| parent.pinned).fold(0.0, f64::max),
        made: draft.made,
        keeps: parents
            .iter()
            .map(|parent| parent.clone() as Arc<dyn Any + Send + Sync>)
            .chain(draft.keeps.clone())
            .collect(),
    })
}

fn is_long(ancestry: &Ancestry) -> bool {
    ancestry.depth >= DEEPEST || ancestry.depth > 1 && ancestry.pinned > PINNED_BYTES + 4.0 * ancestry.made
}

impl Dispatch<'_> {
    pub fn cut_long_lineage<'v>(&mut self, args: impl IntoIterator<Item = &'v Value>) -> Result<()> {
        let mut seen = FxHashSet::default();
        let blocks =
            args.into_iter().filter_map(Value::blocks).flat_map(|blocks| &blocks.grid.tiles).map(|tile| &tile.block);
        let long: Vec<&Arc<Block>> =
            blocks.filter(|block| is_long(&block.state().ancestry) && seen.insert(Arc::as_ptr(block))).collect();
        if long.is_empty() {
            return Ok(());
        }
        let fresh = match self.driver.engine.scratch() {
            Some(scratch) => self.through_storage(&long, scratch)?,
            None => long.iter().map(|block| self.through_driver(block)).collect::<Result<_>>()?,
        };
        for (old, new) in long.into_iter().zip(fresh) {
            std::mem::swap(&mut *old.state(), &mut *new.state());
        }
        Ok(())
    }

    fn on_whole(&self, block: &Arc<Block>, work: Work) -> Draft {
        let (shape, mut draft) = (block.shape(), self.draft(block.node, work));
        let slot = matches!(draft.task.work, Work::Kernel(_)).then(|| draft.slot(None));
        draft.call_on(&Tile::alone(block.clone(), shape.size()), shape.element, shape.sparse, slot);
        slot.into_iter().for_each(|slot| draft.output(slot, None, None));
        draft
    }

    fn through_storage(&mut self, blocks: &[&Arc<Block>], scratch: &std::path::Path) -> Result<Vec<Arc<Block>>> {
        let file = |_| Temporary(scratch.join(format!("marlin-block-{}", storage::fresh_name())));
        let files: Vec<_> = blocks.iter().map(file).collect();
        self.submit(
            blocks.iter().zip(&files).map(|(block, file)| self.on_whole(block, Work::Save(file.0.clone()))).collect(),
        )?;
        self.settle()?;
        let loading = |(block, file): (&&Arc<Block>, Temporary)| {
            let mut draft = self.draft(block.node, Work::Load(file.0.clone()));
            let slot = draft.slot(None);
            draft.call(Window::whole(block.shape().size()), Vec::new(), vec![slot]);
            draft.output(slot, None, None);
            draft.keeps.push(Arc::new(file));
            draft
        };
        let loaded = self.submit(blocks.iter().zip(files).map(loading).collect())?;
        self.settle()?;
        Ok(loaded.into_iter().flatten().collect())
    }

    /// The driver's node then keeps a copy, from which the block goes back to its own.
    fn through_driver(&mut self, block: &Arc<Block>) -> Result<Arc<Block>> {
        let copying = || Work::Kernel(Kernel::Copy);
        let matrix = self.run_here(self.on_whole(block, copying()))?.swap_remove(0);
        let mut draft =
            self.on_whole(&Block::sent(block.shape(), Input::Stored(self.driver.engine.put(matrix)?)), copying());
        draft.node = block.node;
        let copy = self.submit(vec![draft])?.swap_remove(0).swap_remove(0);
        self.settle().map(|()| copy)
    }
}
