//! Makes values of the files of format 2, for these threads, this memory and these nodes.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use marlin_compiler::layout::Grid;
use serde::de::DeserializeOwned;

use super::folder::is_file_name;
use super::format2::{Labels, Saved, Spot, Tile};
use super::rebuild::{factors_of, graph_from, require_labels_for};
use super::saving::LARGE_BYTES;
use crate::base::{Context, Result};
use crate::blocks::driver::{Driver, StoredTile};
use crate::blocks::stored::{self, ArrayFile, Arrays, Checksum, are_cuts, damaged, require};
use crate::graph;
use crate::value::{Tuple, Value};

pub struct Loader<'a> {
    context: &'a Context<'a>,
    driver: &'a Driver,
    folder: &'a Path,
    files: &'a BTreeMap<String, Checksum>,
    /// Whether each matrix is to lie where it lay, which is what gives the same bits.
    as_saved: bool,
    /// The files from which tasks may make blocks again, while they hold this.
    pub lent: Vec<(Weak<()>, Vec<String>)>,
    verified: BTreeSet<String>,
    open: Option<(String, ArrayFile)>,
}

impl<'a> Loader<'a> {
    pub fn new(
        context: &'a Context<'a>,
        driver: &'a Driver,
        folder: &'a Path,
        files: &'a BTreeMap<String, Checksum>,
        as_saved: bool,
    ) -> Self {
        Loader { context, driver, folder, files, as_saved, lent: Vec::new(), verified: BTreeSet::new(), open: None }
    }

    fn file(&self, name: &str) -> Result<(PathBuf, Checksum)> {
        let checksum = self.files.get(name).filter(|_| is_file_name(name)).ok_or_else(damaged)?;
        Ok((self.folder.join(name), *checksum))
    }

    fn arrays(&mut self, Spot { file, start }: &Spot) -> Result<&mut ArrayFile> {
        self.context.check_cancelled()?;
        let (path, checksum) = self.file(file)?;
        if self.verified.insert(file.clone()) {
            stored::verify(&path, checksum)?;
        }
        let open = self.open.take().filter(|open| open.0 == *file);
        let open = open.map_or_else(|| ArrayFile::open(&path).map(|arrays| (file.clone(), arrays)), Ok)?;
        self.open.insert(open).1.at(*start)
    }

    fn values(&mut self, items: &[Saved]) -> Result<Vec<Value>> {
        items.iter().map(|item| self.value(item)).collect()
    }

    pub fn value(&mut self, saved: &Saved) -> Result<Value> {
        let (context, driver) = (self.context, self.driver);
        Ok(match saved {
            Saved::Nothing => Value::Nothing,
            &Saved::Bool(value) => Value::Bool(value),
            &Saved::Int(value) => Value::Int(value),
            Saved::Float(text) => Value::Float(text.parse().map_err(|_| damaged())?),
            Saved::String(text) => Value::String(text.clone().into()),
            Saved::Matrix { at, form } => {
                let bytes = 8.0 * form.size[0] as f64 * form.size[1] as f64;
                // It has a file to itself then, whatever its precision, and may no longer fit the driver.
                if !self.as_saved && form.arrays == 1 && bytes >= 2.0 * LARGE_BYTES && driver.cluster.spreads(bytes) {
                    let tile = Tile { file: at.file.clone(), form: *form, node: 0 };
                    return self.blocks(&form.size().map(|size| vec![0, size]), &[tile]);
                }
                let matrix = self.arrays(at)?.matrix(*form)?.into();
                if self.as_saved { matrix } else { driver.spread(context, matrix)? }
            }
            Saved::Blocks { cuts, tiles } => self.blocks(cuts, tiles)?,
            Saved::List(items) => Value::List(self.values(items)?.into()),
            Saved::Tuple(items) => Value::Tuple(self.values(items)?.into()),
            Saved::Record { fields, items } => {
                require(
                    fields.len() == items.len() && !fields.iter().any(|field| field.contains(std::path::is_separator)),
                )?;
                let fields = Some(fields.iter().map(|field| field.as_str().into()).collect());
                Value::Tuple(Tuple { fields, ..self.values(items)?.into() })
            }
            Saved::Factors(original) => factors_of(context, driver, self.value(original)?)?,
            Saved::Graph { at, directed, weighted, labels } => {
                let labels = self.labels(labels)?;
                let graph = graph_from(self.arrays(at)?, *directed, *weighted, labels)?;
                if self.as_saved { graph } else { driver.spread_graph(context, graph)? }
            }
            Saved::Parts { edges, cuts, directed, labels } => {
                require(are_cuts(cuts))?;
                let (labels, vertices, edges) = (self.labels(labels)?, cuts[cuts.len() - 1], self.value(edges)?);
                require_labels_for(&labels, vertices)?;
                require(edges.shape().is_some_and(|shape| shape.rows == 0 || matches!(shape.cols, 2 | 3)))?;
                let layout = self.as_saved.then(|| driver.cluster.dealt_at([cuts.clone(), vec![0, 1]]));
                driver.graph_of_edges(context, edges, (vertices, *directed, labels.into()), layout)?
            }
        })
    }

    fn blocks(&mut self, cuts: &[Vec<usize>; 2], tiles: &[Tile]) -> Result<Value> {
        require(cuts.iter().all(|cuts| are_cuts(cuts)) && (cuts[0].len() - 1) * (cuts[1].len() - 1) == tiles.len())?;
        let stored = |Tile { file, form, node }: &Tile| {
            self.file(file).map(|(path, checksum)| StoredTile { path, form: *form, checksum, node: *node })
        };
        let grid = Grid { cuts: cuts.clone(), tiles: tiles.iter().map(stored).collect::<Result<_>>()? };
        require(grid.iter().all(|(window, tile)| window.size() == tile.form.size()))?;
        let keeper = Arc::new(());
        self.lent.push((Arc::downgrade(&keeper), tiles.iter().map(|tile| tile.file.clone()).collect()));
        self.driver.restore(self.context, &grid, self.as_saved, keeper)
    }

    fn json<T: DeserializeOwned>(&mut self, at: &Spot) -> Result<T> {
        serde_json::from_slice(&self.arrays(at)?.next::<u8>()?).map_err(|_| damaged())
    }

    fn labels(&mut self, labels: &Labels) -> Result<graph::Labels> {
        Ok(match labels {
            &Labels::CountedFrom(first) => graph::Labels::CountedFrom(first),
            Labels::Numbers(at) => graph::Labels::Numbers(self.arrays(at)?.next()?),
            Labels::HugeNumbers(at) => graph::Labels::Huge(self.json(at)?),
            Labels::Names(at) => graph::Labels::Names(self.json(at)?),
        })
    }
}
