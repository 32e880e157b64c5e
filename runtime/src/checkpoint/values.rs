//! Values as records, each followed by its raw buffers or by the values inside it.

use std::io::{Read, Write};
use std::sync::Arc;

use bytemuck::Pod;
use marlin_compiler::blocks::Layout;
use marlin_compiler::facts::Constant;
use marlin_compiler::ops::Op;
use marlin_compiler::plan::Work;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{damaged, failure};
use crate::blocks::driver::{Driver, Step};
use crate::blocks::wire::{self, Header, Packed};
use crate::graph::{Adjacency, Graph, Labels};
use crate::matrix::Matrix;
use crate::memory::{Array, Loan};
use crate::value::Value;
use crate::{Context, Result, apply};

/// The order of the variants is part of the format.
#[derive(Serialize, Deserialize)]
enum Record {
    Constant(Constant),
    /// And the number of its buffers.
    Matrix(Header, usize),
    Blocks(Layout),
    List(usize),
    Tuple(usize),
    /// The matrix follows, and is factored again.
    Factors,
    Graph {
        directed: bool,
        is_weighted: bool,
        labels: SavedLabels,
    },
}

#[derive(Serialize, Deserialize)]
enum SavedLabels {
    CountedFrom(i64),
    Numbers(Vec<i64>),
    Huge(Vec<i128>),
    Names(Vec<String>),
}

pub struct Saver<'a> {
    pub context: &'a Context<'a>,
    pub driver: &'a Driver,
    pub out: &'a mut dyn Write,
}

impl Saver<'_> {
    fn buffer<T: Pod>(&mut self, items: &[T]) -> Result<()> {
        self.context.check_cancelled()?;
        [&(size_of_val(items) as u64).to_le_bytes(), bytemuck::cast_slice(items)]
            .into_iter()
            .try_for_each(|bytes| self.out.write_all(bytes))
            .map_err(failure)
    }

    pub fn record(&mut self, record: &impl Serialize) -> Result<()> {
        self.buffer(&wire::encode(record)?)
    }

    fn matrix(&mut self, matrix: Matrix) -> Result<()> {
        let packed = Packed::of(matrix)?;
        self.record(&Record::Matrix(packed.header, packed.buffers().len()))?;
        packed.buffers().into_iter().try_for_each(|buffer| self.buffer(buffer))
    }

    pub fn value(&mut self, value: &Value) -> Result<()> {
        let (record, inside) = match value {
            Value::Matrix(_) | Value::Renumbered(_) => {
                let mut plain = value.clone();
                return plain.restore_order().and_then(|()| self.matrix(plain.take_matrix()));
            }
            Value::Blocks(blocks) => {
                self.record(&Record::Blocks(blocks.layout().clone()))?;
                return self.driver.for_each_tile(self.context, blocks, |tile| self.matrix(tile));
            }
            Value::Graph(graph) => return self.graph(graph),
            Value::List(items) => (Record::List(items.len()), &items[..]),
            Value::Tuple(items) => (Record::Tuple(items.len()), &items[..]),
            Value::Factors(factors) => {
                (Record::Factors, std::slice::from_ref(factors.original.get().expect("a resumable run keeps it")))
            }
            _ => (Record::Constant(value.constant().unwrap_or(Constant::Nothing)), &[][..]),
        };
        self.record(&record)?;
        inside.iter().try_for_each(|item| self.value(item))
    }

    fn graph(&mut self, graph: &Graph) -> Result<()> {
        let (Adjacency { starts, targets, weights }, directed, labels) = graph.parts();
        let labels = match labels {
            &Labels::CountedFrom(first) => SavedLabels::CountedFrom(first),
            Labels::Numbers(numbers) => SavedLabels::Numbers(numbers.to_vec()),
            Labels::Huge(numbers) => SavedLabels::Huge(numbers.clone()),
            Labels::Names(names) => SavedLabels::Names(names.clone()),
        };
        self.record(&Record::Graph { directed, is_weighted: weights.is_some(), labels })?;
        self.buffer(starts).and_then(|()| self.buffer(targets))?;
        weights.iter().try_for_each(|weights| self.buffer(weights))
    }
}

pub struct Loader<'a> {
    pub context: &'a Context<'a>,
    pub driver: &'a Driver,
    pub input: &'a mut dyn Read,
}

/// Aligned for any element.
#[derive(Debug)]
struct Buffer(Array<u64>, usize);

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        &bytemuck::cast_slice(&self.0)[..self.1]
    }
}

impl Loader<'_> {
    fn buffer(&mut self) -> Result<Buffer> {
        let mut length = [0; 8];
        self.input.read_exact(&mut length).map_err(failure)?;
        let length = u64::from_le_bytes(length) as usize;
        let mut words = Array::<u64>::scratch(length.div_ceil(8))?;
        self.input.read_exact(&mut bytemuck::cast_slice_mut(&mut words)[..length]).map_err(failure)?;
        Ok(Buffer(words, length))
    }

    fn array<T: Pod>(&mut self) -> Result<Array<T>> {
        Array::copy_of(bytemuck::try_cast_slice(self.buffer()?.as_ref()).map_err(|_| damaged())?)
    }

    pub fn record<T: DeserializeOwned>(&mut self) -> Result<T> {
        wire::decode(self.buffer()?.as_ref()).map_err(|_| damaged())
    }

    pub fn value(&mut self) -> Result<Value> {
        Ok(match self.record()? {
            Record::Constant(constant) => (&constant).into(),
            Record::Matrix(header, count) => {
                let buffers = (0..count).map(|_| Ok(Arc::new(self.buffer()?) as Loan)).collect::<Result<Vec<_>>>()?;
                wire::unpack(header, &buffers)?.into()
            }
            Record::Blocks(layout) => {
                self.driver.of_tiles(self.context, &layout, || Ok(self.value()?.take_matrix()))?
            }
            Record::List(count) => Value::List((0..count).map(|_| self.value()).collect::<Result<Vec<_>>>()?.into()),
            Record::Tuple(count) => Value::Tuple((0..count).map(|_| self.value()).collect::<Result<_>>()?),
            Record::Factors => {
                let (original, work) = (self.value()?, Work::Apply(Op::Factor));
                let (mut args, step) = (
                    [original.clone()],
                    Step { work: &work, results: &[original.shape()], wants_rows: false, reuse: None },
                );
                let factors = match self.driver.run(self.context, step, &mut args)? {
                    Some(mut results) => results.swap_remove(0),
                    None => apply::apply(self.context, &Op::Factor, &mut args)?,
                };
                factors.factors().original.get_or_init(|| original);
                factors
            }
            Record::Graph { directed, is_weighted, labels } => {
                let lists = Adjacency {
                    starts: self.array()?,
                    targets: self.array()?,
                    weights: is_weighted.then(|| self.array()).transpose()?,
                };
                let labels = match labels {
                    SavedLabels::CountedFrom(first) => Labels::CountedFrom(first),
                    SavedLabels::Numbers(numbers) => Labels::Numbers(Array::copy_of(&numbers)?),
                    SavedLabels::Huge(numbers) => Labels::Huge(numbers),
                    SavedLabels::Names(names) => Labels::Names(names),
                };
                Value::Graph(Graph::new(lists.into(), directed, labels.into()).into())
            }
        })
    }
}
