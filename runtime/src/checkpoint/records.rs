//! Values to the records of format 1, in which a compiled model is stored, and back.

use std::io::Write;

use bytemuck::Pod;
use serde::Serialize;

use super::format1::{Constant, Item, Labels, Reader, Record};
use super::rebuild::factors_of;
use crate::base::{Context, Result};
use crate::blocks::driver::Driver;
use crate::blocks::stored::Form;
use crate::blocks::wire::{self, Packed};
use crate::formats::io_fault;
use crate::graph::{self, Adjacency, Graph};
use crate::matrix::Matrix;
use crate::value::Value;

pub fn to_bytes(context: &Context, driver: &Driver, values: &[Value]) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut saver = Saver { context, driver, out: &mut bytes };
    values.iter().try_for_each(|value| saver.value(value)).map(|()| bytes)
}

pub fn from_bytes(context: &Context, driver: &Driver, bytes: Vec<u8>, count: usize) -> Result<Vec<Value>> {
    Loader { context, driver, reader: Reader::over(bytes) }.values(count)
}

struct Saver<'a> {
    context: &'a Context<'a>,
    driver: &'a Driver,
    out: &'a mut dyn Write,
}

impl Saver<'_> {
    fn buffer<T: Pod>(&mut self, items: &[T]) -> Result<()> {
        self.context.check_cancelled()?;
        [&(size_of_val(items) as u64).to_le_bytes(), bytemuck::cast_slice(items)]
            .into_iter()
            .try_for_each(|bytes| self.out.write_all(bytes))
            .map_err(io_fault)
    }

    fn record(&mut self, record: &impl Serialize) -> Result<()> {
        self.buffer(&wire::encode(record)?)
    }

    fn matrix(&mut self, matrix: Matrix) -> Result<()> {
        let packed = Packed::of(matrix)?.widened()?;
        self.record(&Record::Matrix(Form::of(&packed)))?;
        packed.buffers().into_iter().try_for_each(|buffer| self.buffer(buffer))
    }

    fn value(&mut self, value: &Value) -> Result<()> {
        let constant = |constant| (Record::Constant(constant), &[][..]);
        let (record, inside) = match value {
            Value::Matrix(_) | Value::Renumbered(_) | Value::Truths(_) => {
                let mut plain = value.clone();
                return plain.make_plain().and_then(|()| self.matrix(plain.take_matrix()));
            }
            Value::Blocks(blocks) => {
                let layout = blocks.layout().clone();
                self.record(&Record::Blocks(layout.cuts, layout.tiles))?;
                return self.driver.for_each_tile(self.context, blocks, |tile| self.matrix(tile));
            }
            Value::Graph(graph) => return self.graph(graph),
            Value::Parts(parts) => return self.graph(&*self.driver.whole_graph(self.context, parts)?),
            Value::List(items) => (Record::List(items.len()), &items[..]),
            Value::Tuple(items) => (Record::Tuple(items.len()), &items[..]),
            Value::Factors(factors) => {
                (Record::Factors, std::slice::from_ref(factors.original.get().expect("a resumable run keeps it")))
            }
            Value::Unbuilt(_) => unreachable!("a resumable run builds every matrix"),
            Value::Nothing => constant(Constant::Nothing),
            &Value::Bool(value) => constant(Constant::Bool(value)),
            &Value::Int(value) => constant(Constant::Int(value)),
            &Value::Float(value) => constant(Constant::Float(value)),
            Value::String(text) => constant(Constant::String(text.to_string())),
        };
        self.record(&record)?;
        inside.iter().try_for_each(|item| self.value(item))
    }

    fn graph(&mut self, graph: &Graph) -> Result<()> {
        let (Adjacency { starts, targets, weights }, directed, labels) = graph.parts();
        let labels = match labels {
            &graph::Labels::CountedFrom(first) => Labels::CountedFrom(first),
            graph::Labels::Numbers(numbers) => Labels::Numbers(numbers.to_vec()),
            graph::Labels::Huge(numbers) => Labels::Huge(numbers.clone()),
            graph::Labels::Names(names) => Labels::Names(names.clone()),
        };
        self.record(&Record::Graph { directed, is_weighted: weights.is_some(), labels })?;
        self.buffer(starts).and_then(|()| self.buffer(targets))?;
        weights.iter().try_for_each(|weights| self.buffer(weights))
    }
}

pub struct Loader<'a> {
    pub context: &'a Context<'a>,
    pub driver: &'a Driver,
    pub reader: Reader,
}

impl Loader<'_> {
    fn values(&mut self, count: usize) -> Result<Vec<Value>> {
        (0..count).map(|_| self.value()).collect()
    }

    pub fn value(&mut self) -> Result<Value> {
        Ok(match self.reader.item()? {
            Item::Whole(graph @ Value::Graph(_)) => self.driver.spread_graph(self.context, graph)?,
            Item::Whole(value) => value,
            Item::Blocks(layout) => self.driver.of_tiles(self.context, &layout, |size| self.reader.tile(size))?,
            Item::List(count) => Value::List(self.values(count)?.into()),
            Item::Tuple(count) => Value::Tuple(self.values(count)?.into()),
            Item::Factors => factors_of(self.context, self.driver, self.value()?)?,
        })
    }
}
