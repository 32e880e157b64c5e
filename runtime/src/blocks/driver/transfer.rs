//! Moves whole matrices: from the driver into blocks, into another layout, and back.

use std::sync::Arc;

use marlin_compiler::blocks::{self, Kernel, Schedule, Target};
use marlin_compiler::facts::Shape;
use marlin_compiler::layout::{DRIVER, Layout, Window, ranges};

use super::delivery::Delivery;
use super::dispatch::Dispatch;
use crate::base::Result;
use crate::blocks::worker::Work;
use crate::graph::kept;
use crate::kernels::join::join;
use crate::matrix::{Dense, Matrix};
use crate::memory;
use crate::tiles::Blocks;
use crate::value::Value;

impl Dispatch<'_> {
    /// Cuts a matrix on the driver into blocks, if it is one that belongs on the nodes.
    pub fn spread(&mut self, value: Value) -> Result<Value> {
        match &value {
            Value::Matrix(matrix) if self.cluster.spreads(matrix.exact_shape().bytes()) => {
                self.laid_out(&value, self.cluster.natural(&matrix.exact_shape()))
            }
            _ => Ok(value),
        }
    }

    pub fn laid_out(&mut self, matrix: &Value, layout: Layout) -> Result<Value> {
        let target = Target::kept(matrix.shape().expect("only a matrix has a layout"), layout);
        self.make(Schedule::copying(target), std::slice::from_ref(matrix))
    }

    /// Brings a small result back to the driver.
    pub fn settled(&mut self, value: Value) -> Result<Value> {
        match value.blocks() {
            Some(blocks) if self.cluster.brings_back(blocks.shape.bytes()) => Ok(self.gather(&value)?.into()),
            _ => Ok(value),
        }
    }

    /// Gathers every matrix and graph in a value.
    pub fn bring(&mut self, value: &mut Value) -> Result<()> {
        match value {
            Value::Blocks(blocks) => {
                let Shape { rows, cols, .. } = blocks.shape;
                memory::ensure_room(blocks.shape.bytes(), || {
                    format!("this has no block form, and gathering its {rows}×{cols} operand")
                })?;
                *value = self.gather(value)?.into();
            }
            Value::Parts(graph) => *value = Value::Graph(kept(&graph.whole, || self.whole_graph(graph))?.clone()),
            Value::List(items) => items.items_mut()?.iter_mut().try_for_each(|item| self.bring(item))?,
            Value::Tuple(tuple) => Arc::make_mut(&mut tuple.items).iter_mut().try_for_each(|item| self.bring(item))?,
            _ => {}
        }
        Ok(())
    }

    pub fn gather(&mut self, value: &Value) -> Result<Matrix> {
        if let Some(blocks) = value.blocks() {
            self.count_moved([blocks::bytes_to_driver(&blocks.shape, &blocks.layout), 0.0]);
        }
        self.gather_uncounted(value)
    }

    /// Fetches one band at a time of a large matrix, since the driver's node may not hold it twice.
    pub fn gather_uncounted(&mut self, value: &Value) -> Result<Matrix> {
        let Some(blocks) = value.blocks() else { return Ok(value.matrix().clone()) };
        let Shape { rows, cols, element, sparse, .. } = blocks.shape;
        let whole = Window::whole([rows, cols]);
        if blocks.shape.bytes() <= self.cluster.task_bytes() {
            return self.fetch(blocks, &whole);
        }
        let axis = usize::from(blocks.layout.bands(0) == 1);
        let bands = ranges(&blocks.layout.cuts[axis]).map(|band| whole.with(axis, band));
        if sparse {
            let parts = bands.map(|band| self.fetch(blocks, &band).map(Value::from)).collect::<Result<Vec<_>>>()?;
            return join(&if axis == 0 { vec![1; parts.len()] } else { vec![parts.len()] }, true, &parts);
        }
        let mut result = Dense::scratch(rows, cols, element)?;
        for band in bands {
            result.copy_into_window(band.corner().into(), &self.fetch(blocks, &band)?.into_dense()?);
        }
        Ok(result.into())
    }

    fn fetch(&mut self, blocks: &Blocks, window: &Window) -> Result<Matrix> {
        let mut delivery = Delivery::new(vec![Some(blocks.window(window))], None);
        let need = (0, &Window::whole(window.size()), DRIVER);
        delivery.prepare(self, [need].into_iter(), true)?;
        let mut draft = self.draft(DRIVER, Work::Kernel(Kernel::Copy));
        let slot = draft.slot(None);
        draft.call_on(&delivery.tiles(need), blocks.shape.element, blocks.shape.sparse, Some(slot));
        draft.output(slot, None, None);
        let matrix = self.run_here(draft)?.swap_remove(0);
        self.settle().map(|()| matrix)
    }
}
