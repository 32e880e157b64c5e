//! A task in the making.

use std::any::Any;
use std::sync::Arc;

use marlin_compiler::blocks::Merge;
use marlin_compiler::facts::Element;
use marlin_compiler::layout::{Grid, Window};
use rustc_hash::FxHashMap;

use crate::blocks::worker::{Argument, Finish, Mosaic, Output, Piece, Task, TaskCall, Work};
use crate::tiles::{Block, Tile};

pub struct Draft {
    pub node: usize,
    pub task: Task,
    pub inputs: Vec<Arc<Block>>,
    /// The position of each input, by its address.
    positions: FxHashMap<usize, usize>,
    /// The estimated bytes of its outputs.
    pub made: f64,
    /// What must last as long as the task may run again.
    pub keeps: Vec<Arc<dyn Any + Send + Sync>>,
}

impl Draft {
    pub fn new(node: usize, work: Work, threads: usize, backend: marlin_algebra::Backend) -> Draft {
        let (arguments, calls, slots, outputs) = Default::default();
        let task = Task { work, threads, backend, arguments, calls, slots, outputs };
        Draft { node, task, inputs: Vec::new(), positions: FxHashMap::default(), made: 0.0, keeps: Vec::new() }
    }

    pub fn argument(&mut self, argument: Argument) -> usize {
        self.task.arguments.push(argument);
        self.task.arguments.len() - 1
    }

    pub fn matrix(&mut self, tiles: &Grid<Tile>, element: Element, sparse: bool) -> usize {
        let pieces = tiles.map(|tile| {
            let input = *self.positions.entry(Arc::as_ptr(&tile.block).addr()).or_insert_with(|| {
                self.inputs.push(tile.block.clone());
                self.inputs.len() - 1
            });
            Piece { input, window: (!tile.is_whole).then(|| tile.window.clone()), transposed: tile.transposed }
        });
        self.argument(Argument::Matrix(Mosaic { pieces, element, sparse }))
    }

    pub fn slot(&mut self, merge: Option<Merge>) -> usize {
        self.task.slots.push(merge);
        self.task.slots.len() - 1
    }

    pub fn call(&mut self, region: Window, arguments: Vec<usize>, slots: Vec<usize>) {
        self.task.calls.push(TaskCall { region, arguments, slots });
    }

    pub fn output(&mut self, slot: usize, window: Option<Window>, finish: Option<Finish>) {
        self.task.outputs.push(Output { slot, window, finish });
    }

    /// Adds a call on whole operands, each of whose results is an output.
    pub fn call_whole(&mut self, arguments: Vec<usize>, results: usize) {
        let slots: Vec<usize> = (0..results).map(|_| self.slot(None)).collect();
        slots.iter().for_each(|&slot| self.output(slot, None, None));
        self.call(Window::whole([1, 1]), arguments, slots);
    }

    /// Adds a call on one operand, whose result goes into a slot.
    pub fn call_on(&mut self, tiles: &Grid<Tile>, element: Element, sparse: bool, slot: Option<usize>) {
        let argument = self.matrix(tiles, element, sparse);
        self.call(Window::whole(tiles.size()), vec![argument], slot.into_iter().collect());
    }
}
