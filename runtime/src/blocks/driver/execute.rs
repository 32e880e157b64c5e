//! Runs a schedule: batches each node's calls into tasks, and adds up the shares of its results in a fixed tree.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;

use marlin_compiler::blocks::{Call, Kernel, Merge, Operand, Schedule, Target};
use marlin_compiler::facts::{Constant, Element};
use marlin_compiler::layout::{DRIVER, Window};
use rustc_hash::FxHashMap;

use super::delivery::{Delivery, Reuse};
use super::dispatch::Dispatch;
use super::draft::Draft;
use super::held;
use crate::base::Result;
use crate::blocks::worker::{Argument, Finish, Work};
use crate::tiles::{Block, Blocks, Tile};
use crate::value::Value;

/// The most shares that one task adds up.
const FAN_IN: usize = 8;

/// The shares of each tile of a result.
type Shares = Vec<Vec<Arc<Block>>>;

/// What a schedule's calls do, where that is not its kernel.
pub struct Instead {
    pub work: Work,
    pub keeps: Vec<Arc<dyn Any + Send + Sync>>,
}

/// A task that is still taking calls.
struct Batch {
    draft: Draft,
    arguments: FxHashMap<Operand, usize>,
    slots: FxHashMap<(usize, Window), usize>,
    /// The result and the tile that each output is a share of.
    outputs: Vec<(usize, usize)>,
    bytes: f64,
}

impl Dispatch<'_> {
    pub fn run(&mut self, schedule: Schedule, args: &[Value], reuse: Option<Reuse>) -> Result<Vec<Value>> {
        let tiles = self.run_for_tiles(&schedule, None, args, reuse)?;
        self.results(&schedule, tiles)
    }

    /// For a schedule with one result.
    pub fn make(&mut self, schedule: Schedule, args: &[Value]) -> Result<Value> {
        Ok(self.run(schedule, args, None)?.swap_remove(0))
    }

    pub fn results(&mut self, schedule: &Schedule, tiles: Vec<Vec<Option<Tile>>>) -> Result<Vec<Value>> {
        let result = |(target, tiles): (&Target, Vec<Option<Tile>>)| {
            let mut value = Blocks::of_tiles(tiles.into_iter().flatten().collect(), target.layout.bands(1))?;
            if target.goes_to_driver {
                value = self.gather_uncounted(&value)?.into();
            }
            Ok(if target.shape.is_none() { Value::Float(value.matrix().get(0, 0)) } else { value })
        };
        schedule.results.iter().zip(tiles).map(result).collect()
    }

    /// Gives the finished tiles of each result, with `None` for one that no call makes.
    pub fn run_for_tiles(
        &mut self,
        schedule: &Schedule,
        instead: Option<Instead>,
        args: &[Value],
        reuse: Option<Reuse>,
    ) -> Result<Vec<Vec<Option<Tile>>>> {
        self.cut_long_lineage(args)?;
        let mut delivery = Delivery::new(args.iter().map(as_blocks).collect(), reuse);
        let needs = schedule.calls.iter().flat_map(|call| {
            call.operands.iter().filter_map(|operand| {
                if let Operand::Part(arg, window) = operand { Some((*arg, window, call.node)) } else { None }
            })
        });
        delivery.prepare(self, needs, false)?;
        if self.driver.gathers_stats {
            let mut traffic = schedule.traffic(&held(args));
            (0..args.len()).filter(|&arg| delivery.is_in_place(arg)).for_each(|arg| traffic.by_operand[arg] = 0.0);
            self.count_moved([traffic.total(), 0.0]);
        }
        let instead =
            instead.unwrap_or_else(|| Instead { work: Work::Kernel(schedule.kernel.clone()), keeps: Vec::new() });
        let (drafts, outputs): (Vec<_>, Vec<_>) = self
            .batches(schedule, &instead, args, &mut delivery)
            .into_iter()
            .map(|batch| (batch.draft, batch.outputs))
            .unzip();
        let mut shares: Vec<Shares> =
            schedule.results.iter().map(|target| vec![Vec::new(); target.layout.tiles.len()]).collect();
        for ((result, tile), block) in outputs.into_iter().flatten().zip(self.submit(drafts)?.into_iter().flatten()) {
            shares[result][tile].push(block);
        }
        for (target, shares) in schedule.results.iter().zip(&mut shares) {
            self.add_up(target, shares)?;
        }
        self.settle()?;
        let tile =
            |mut shares: Vec<Arc<Block>>| shares.pop().map(|block| Tile::whole(block.clone(), block.shape().size()));
        Ok(shares.into_iter().map(|shares| shares.into_iter().map(tile).collect()).collect())
    }

    fn batches(&self, schedule: &Schedule, instead: &Instead, args: &[Value], delivery: &mut Delivery) -> Vec<Batch> {
        let (mut open, mut full) = (BTreeMap::<usize, Batch>::new(), Vec::new());
        for call in &schedule.calls {
            let fresh = || {
                let mut draft = self.draft(call.node, instead.work.clone());
                draft.keeps = instead.keeps.clone();
                Batch {
                    draft,
                    arguments: FxHashMap::default(),
                    slots: FxHashMap::default(),
                    outputs: Vec::new(),
                    bytes: 0.0,
                }
            };
            let batch = open.entry(call.node).or_insert_with(fresh);
            // The embedded engine holds an input only while a call needs it, so one more term of the same dense sums costs nothing.
            let is_another_term = |(result, window): (usize, &Window)| {
                schedule.results[result].shape.is_none_or(|shape| !shape.sparse)
                    && batch.slots.contains_key(&(result, window.clone()))
            };
            let is_free = !self.cluster.is_remote
                && !call.targets.is_empty()
                && call.targets.iter().enumerate().all(is_another_term);
            if !is_free
                && batch.bytes > 0.0
                && batch.bytes + batch.bytes_for(call, schedule, delivery) > self.cluster.task_bytes()
            {
                full.push(std::mem::replace(batch, fresh()));
            }
            batch.add(call, schedule, args, delivery);
        }
        full.into_iter().chain(open.into_values()).collect()
    }

    /// Leaves one share of each tile. Each node first adds up its own, so that it sends one.
    fn add_up(&mut self, target: &Target, shares: &mut Shares) -> Result<()> {
        let Some(merge) = target.merge else { return Ok(()) };
        let element = target.shape.map_or(Element::F64, |shape| shape.element);
        let is_done = |(tile, shares): (usize, &Vec<Arc<Block>>)| {
            merge == Merge::Add
                && shares.len() == 1
                && (target.goes_to_driver || shares[0].node == target.layout.tiles[tile])
        };
        let mut open: Vec<usize> =
            shares.iter().enumerate().filter(|&tile| !is_done(tile)).map(|tile| tile.0).collect();
        while !open.is_empty() {
            let (mut drafts, mut places) = (Vec::new(), Vec::new());
            for tile in std::mem::take(&mut open) {
                let (window, mut all) = (target.layout.window_of(tile), std::mem::take(&mut shares[tile]));
                let bytes = target.bytes_per_cell() * window.cells();
                let fan_in = ((self.cluster.task_bytes() / bytes) as usize).clamp(2, FAN_IN);
                all.sort_by_key(|share| share.node);
                let home = target.layout.tiles[tile];
                let groups: Vec<&[Arc<Block>]> = if all.windows(2).any(|pair| pair[0].node == pair[1].node) {
                    all.chunk_by(|a, b| a.node == b.node).flat_map(|own| own.chunks(fan_in)).collect()
                } else {
                    all.chunks(fan_in).collect()
                };
                let is_last =
                    groups.len() == 1 && (all[0].node == home || all.len() == 1 || all[0].node != all[1].node);
                open.extend((!is_last).then_some(tile));
                for group in groups {
                    if group.len() == 1 && !is_last {
                        shares[tile].push(group[0].clone());
                        continue;
                    }
                    let node =
                        if is_last || group.iter().any(|share| share.node == home) { home } else { group[0].node };
                    let mut draft = self.draft(node, Work::Kernel(Kernel::Copy));
                    let slot = draft.slot(Some(merge));
                    let (stored_as, sparse, finish) = match merge {
                        Merge::Add => (element, target.shape.is_some_and(|shape| shape.sparse), None),
                        Merge::Summaries(reduction) => {
                            (Element::F64, false, Some(Finish { reduction, size: window.size(), element }))
                        }
                    };
                    for share in group {
                        let whole = Tile::alone(share.clone(), window.size());
                        draft.call_on(&whole, stored_as, sparse, Some(slot));
                    }
                    draft.output(slot, None, finish.filter(|_| is_last));
                    draft.made = bytes;
                    if is_last && target.goes_to_driver && node == DRIVER {
                        shares[tile].extend(self.run_here(draft)?.into_iter().map(Block::on_driver));
                    } else {
                        places.push((tile, shares[tile].len()));
                        shares[tile].push(group[0].clone());
                        drafts.push(draft);
                    }
                }
            }
            for ((tile, place), sum) in places.into_iter().zip(self.submit(drafts)?.into_iter().flatten()) {
                shares[tile][place] = sum;
            }
        }
        Ok(())
    }
}

/// `None` for what is not a matrix, or is an empty one.
pub fn as_blocks(value: &Value) -> Option<Blocks> {
    match value {
        Value::Blocks(blocks) => Some(Blocks::clone(blocks)),
        Value::Matrix(matrix) if matrix.shape().cells() > 0.0 => Some(Blocks::on_driver(matrix)),
        _ => None,
    }
}

impl Batch {
    /// What a call would add to the bytes that the task reads and writes.
    fn bytes_for(&self, call: &Call, schedule: &Schedule, delivery: &Delivery) -> f64 {
        let read =
            call.operands.iter().filter(|operand| !self.arguments.contains_key(operand)).map(|operand| match operand {
                Operand::Part(arg, window) => {
                    let shape = delivery.operand(*arg).shape;
                    shape.bytes() * window.cells() / shape.cells()
                }
                _ => 0.0,
            });
        let fresh = call
            .targets
            .iter()
            .enumerate()
            .filter(|&(result, window)| !self.slots.contains_key(&(result, window.clone())));
        read.chain(fresh.map(|(result, window)| schedule.results[result].bytes_per_cell() * window.cells())).sum()
    }

    fn add(&mut self, call: &Call, schedule: &Schedule, args: &[Value], delivery: &mut Delivery) {
        self.bytes += self.bytes_for(call, schedule, delivery);
        let draft = &mut self.draft;
        let mut argument = |operand: &Operand| {
            *self.arguments.entry(operand.clone()).or_insert_with(|| match operand {
                Operand::Part(arg, window) => {
                    let shape = delivery.operand(*arg).shape;
                    draft.matrix(&delivery.tiles((*arg, window, call.node)), shape.element, shape.sparse)
                }
                Operand::Scalar(arg) => {
                    draft.argument(Argument::Scalar(args[*arg].constant().unwrap_or(Constant::Nothing)))
                }
                Operand::Int(int) => draft.argument(Argument::Scalar(Constant::Int(*int))),
            })
        };
        let arguments = call.operands.iter().map(&mut argument).collect();
        let mut slots = Vec::new();
        for (result, (window, target)) in call.targets.iter().zip(&schedule.results).enumerate() {
            slots.push(*self.slots.entry((result, window.clone())).or_insert_with(|| {
                let slot = draft.slot(target.merge);
                for (tile, part) in target.layout.overlaps(window) {
                    draft.output(slot, (part != *window).then(|| part.seen_from(window.corner())), None);
                    self.outputs.push((result, tile));
                }
                draft.made += target.bytes_per_cell() * window.cells();
                slot
            }));
        }
        draft.call(call.region.clone(), arguments, slots);
    }
}
