//! Writes a running program's values into the files of format 2.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;

use marlin_compiler::fault;
use marlin_compiler::types::Type;
use serde::Serialize;

use super::folder::file_name;
use super::format2::{Labels, Saved, Spot, Tile};
use crate::base::{Context, Result};
use crate::blocks::driver::{Driver, StoredTile};
use crate::blocks::stored::{self, Checksum, write_list};
use crate::formats::io_fault;
use crate::graph::{self, Adjacency};
use crate::tiles::Blocks;
use crate::value::Value;

/// Smaller values share files, since a List may hold very many.
pub const LARGE_BYTES: f64 = 1e6;
const SHARED_FILE_BYTES: usize = 8 << 20;

pub struct Saver<'a> {
    pub context: &'a Context<'a>,
    pub driver: &'a Driver,
    pub folder: &'a Path,
    /// Random for each save.
    pub mark: String,
    pub count: usize,
    pub files: &'a mut BTreeMap<String, Checksum>,
    /// The name and the bytes of a file of small values that is not written yet.
    pub shared: Option<(String, Vec<u8>)>,
}

/// About what saving it writes.
pub fn bytes_of(value: &Value) -> f64 {
    match value {
        Value::List(_) | Value::Tuple(_) => value.items().iter().map(bytes_of).sum(),
        Value::Graph(_) | Value::Parts(_) => value.outline().facts.shape().bytes(),
        _ => 16.0 + value.bytes(),
    }
}

/// Only the type knows the names of the fields of a record inside a List.
pub fn with_fields(saved: Saved, ty: &Type) -> Saved {
    match (saved, ty) {
        (Saved::List(items), Type::List(ty)) => {
            Saved::List(items.into_iter().map(|item| with_fields(item, ty)).collect())
        }
        (Saved::Tuple(items), Type::Tuple(types, fields)) => {
            let items = items.into_iter().zip(&**types).map(|(item, ty)| with_fields(item, ty)).collect();
            match fields {
                Some(names) => Saved::Record { fields: names.iter().map(ToString::to_string).collect(), items },
                None => Saved::Tuple(items),
            }
        }
        (other, _) => other,
    }
}

impl Saver<'_> {
    fn new_name(&mut self) -> String {
        self.count += 1;
        file_name(&self.mark, self.count)
    }

    fn file<T>(&mut self, name: &str, fill: impl FnOnce(&mut dyn Write) -> Result<T>) -> Result<T> {
        let (made, checksum) = stored::write_file(self.context, &self.folder.join(name), fill)?;
        self.files.insert(name.into(), checksum);
        Ok(made)
    }

    pub fn flush(&mut self) -> Result<()> {
        self.shared
            .take()
            .map_or(Ok(()), |(name, bytes)| self.file(&name, |out| out.write_all(&bytes).map_err(io_fault)))
    }

    fn arrays<T>(&mut self, bytes: f64, fill: impl FnOnce(&mut dyn Write) -> Result<T>) -> Result<(Spot, T)> {
        self.context.check_cancelled()?;
        if bytes >= LARGE_BYTES {
            let file = self.new_name();
            return self.file(&file, fill).map(|made| (Spot { file, start: 0 }, made));
        }
        if self.shared.as_ref().is_some_and(|shared| shared.1.len() > SHARED_FILE_BYTES) {
            self.flush()?;
        }
        let shared = self.shared.take().unwrap_or_else(|| (self.new_name(), Vec::new()));
        let (file, bytes) = self.shared.insert(shared);
        Ok((Spot { file: file.clone(), start: bytes.len() as u64 }, fill(bytes)?))
    }

    pub fn value(&mut self, value: &Value) -> Result<Saved> {
        Ok(match value {
            Value::Nothing => Saved::Nothing,
            &Value::Bool(value) => Saved::Bool(value),
            &Value::Int(value) => Saved::Int(value),
            Value::Float(value) => Saved::Float(format!("{value:?}")),
            Value::String(text) => Saved::String(text.to_string()),
            Value::Matrix(_) | Value::Renumbered(_) | Value::Truths(_) => {
                let mut plain = value.clone();
                plain.make_plain()?;
                let (at, form) = self.arrays(plain.bytes(), |out| stored::write_matrix(out, plain.take_matrix()))?;
                Saved::Matrix { at, form }
            }
            Value::Blocks(blocks) => self.blocks(blocks)?,
            Value::List(items) => Saved::List(items.iter().map(|item| self.value(item)).collect::<Result<_>>()?),
            Value::Tuple(items) => Saved::Tuple(items.iter().map(|item| self.value(item)).collect::<Result<_>>()?),
            Value::Factors(factors) => {
                Saved::Factors(self.value(factors.original.get().expect("a resumable run keeps it"))?.into())
            }
            Value::Graph(graph) => {
                let (Adjacency { starts, targets, weights }, directed, labels) = graph.parts();
                let (at, ()) = self.arrays(bytes_of(value), |out| {
                    write_list::<u64>(out, starts).and_then(|()| write_list::<u32>(out, targets))?;
                    weights.iter().try_for_each(|weights| write_list::<f64>(out, weights))
                })?;
                Saved::Graph { at, directed, weighted: weights.is_some(), labels: self.labels(labels)? }
            }
            Value::Parts(graph) => Saved::Parts {
                edges: self.value(&self.driver.edges_of(self.context, graph)?)?.into(),
                cuts: graph.layout.cuts[0].clone(),
                directed: graph.directed,
                labels: self.labels(&graph.labels)?,
            },
            Value::Unbuilt(_) => unreachable!("a resumable run builds every matrix"),
        })
    }

    fn blocks(&mut self, blocks: &Blocks) -> Result<Saved> {
        let names: Vec<String> = blocks.layout().tiles.iter().map(|_| self.new_name()).collect();
        let stored =
            self.driver.store(self.context, blocks, names.iter().map(|name| self.folder.join(name)).collect())?;
        let tile = |(file, StoredTile { form, checksum, node, .. }): (String, StoredTile)| {
            self.files.insert(file.clone(), checksum);
            Tile { file, form, node }
        };
        Ok(Saved::Blocks {
            cuts: blocks.layout().cuts.clone(),
            tiles: names.into_iter().zip(stored).map(tile).collect(),
        })
    }

    fn json(&mut self, list: &impl Serialize) -> Result<Spot> {
        let text = serde_json::to_vec(list).map_err(|error| fault!("{error}"))?;
        Ok(self.arrays(text.len() as f64, |out| write_list::<u8>(out, &text))?.0)
    }

    fn labels(&mut self, labels: &graph::Labels) -> Result<Labels> {
        Ok(match labels {
            &graph::Labels::CountedFrom(first) => Labels::CountedFrom(first),
            graph::Labels::Numbers(numbers) => {
                Labels::Numbers(self.arrays(8.0 * numbers.len() as f64, |out| write_list::<i64>(out, numbers))?.0)
            }
            graph::Labels::Huge(numbers) => Labels::HugeNumbers(self.json(numbers)?),
            graph::Labels::Names(names) => Labels::Names(self.json(names)?),
        })
    }
}
