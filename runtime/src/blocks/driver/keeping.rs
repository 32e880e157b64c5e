//! Has the nodes write their own tiles into the files of a checkpoint, and read them back.

use std::any::Any;
use std::path::PathBuf;
use std::sync::Arc;

use marlin_compiler::blocks::Kernel;
use marlin_compiler::layout::{Grid, Layout, Window, even_cuts, ranges};

use super::Driver;
use super::dispatch::Dispatch;
use super::errands::stacked;
use crate::base::{Context, Result};
use crate::blocks::stored::{self, Checksum, Form, damaged};
use crate::blocks::worker::{Routine, Work};
use crate::graph::{Labels, Repeats};
use crate::storage;
use crate::tiles::Blocks;
use crate::value::{Parts, Value};

/// A matrix that has a file to itself.
pub struct StoredTile {
    pub path: PathBuf,
    pub form: Form,
    pub checksum: Checksum,
    pub node: usize,
}

impl Driver {
    /// `paths` names a new file for each tile, row by row.
    pub fn store(&self, context: &Context, blocks: &Blocks, paths: Vec<PathBuf>) -> Result<Vec<StoredTile>> {
        let mut dispatch = Dispatch::new(self, context);
        let tiles =
            || blocks.layout.iter().map(|(tile, node)| (node % self.cluster.nodes, blocks.window(&tile).into()));
        let errands = tiles()
            .zip(&paths)
            .map(|((node, tile), path)| Ok((Routine::Store(path.clone()).into(), (node, vec![tile]))));
        let on_nodes = dispatch.varied_errands(0, errands).and_then(|_| dispatch.take_remarks());
        // A node may lack the folder, or have one of its own under that name.
        let is_seen = |path: &PathBuf| storage::is_remote(path) || path.is_file();
        let written: Vec<(Form, Checksum)> =
            if self.cluster.is_remote && !(on_nodes.is_ok() && paths.iter().all(is_seen)) {
                dispatch.wait_out();
                let write = |((_, tile), path): ((usize, Value), &PathBuf)| {
                    let tile = dispatch.gather(&tile)?;
                    stored::write_file(context, path, |out| stored::write_matrix(out, tile))
                };
                tiles().zip(&paths).map(write).collect::<Result<_>>()?
            } else {
                on_nodes?
            };
        let tile = |((path, (form, checksum)), (node, _))| StoredTile { path, form, checksum, node };
        Ok(paths.into_iter().zip(written).zip(tiles()).map(tile).collect())
    }

    /// Unless it is to lie `as_saved`, it goes where a new matrix of its size would. The files must stay while `keeper` does.
    pub fn restore(
        &self,
        context: &Context,
        tiles: &Grid<StoredTile>,
        as_saved: bool,
        keeper: Arc<dyn Any + Send + Sync>,
    ) -> Result<Value> {
        let (mut dispatch, nodes) = (Dispatch::new(self, context), self.cluster.nodes);
        let verify = |tile: &StoredTile| {
            Ok((Routine::Verify(tile.path.clone(), tile.checksum).into(), (tile.node % nodes, Vec::new())))
        };
        let are_seen = dispatch.varied_errands(0, tiles.tiles.iter().map(verify)).is_ok();
        if !are_seen {
            dispatch.wait_out();
            tiles.tiles.iter().try_for_each(|tile| stored::verify(&tile.path, tile.checksum))?;
        }
        // Dense tiles that are too large for these nodes are read in strips.
        let strips = |tile: &StoredTile| {
            let count = (tile.checksum.bytes as f64 / self.cluster.strip_bytes()).ceil() as usize;
            let (whole, axis) = (Window::whole(tile.form.size()), usize::from(tile.form.transposed));
            let cuts = even_cuts(0..whole.size()[axis], if as_saved || tile.form.arrays > 1 { 1 } else { count });
            ranges(&cuts).map(|strip| whole.with(axis, strip)).collect::<Vec<_>>()
        };
        let mut turns = (0..nodes).cycle();
        let pieces = tiles.tiles.iter().flat_map(|tile| strips(tile).into_iter().map(move |strip| (tile, strip)));
        let errand = |(tile, strip): (&StoredTile, Window)| {
            let node = if as_saved { tile.node % nodes } else { turns.next().unwrap_or(0) };
            Ok(match are_seen {
                true => (Routine::Restore(tile.path.clone(), tile.form, strip).into(), (node, Vec::new())),
                false => {
                    let strip = stored::read_matrix(&tile.path, tile.form, &strip)?;
                    (Work::Kernel(Kernel::Copy), (node, vec![strip.into()]))
                }
            })
        };
        dispatch.keeps = vec![keeper];
        let mut made = dispatch.varied_errands(1, pieces.map(errand))?.swap_remove(0).into_iter();
        dispatch.keeps.clear();
        let mut whole_tile = |tile: &StoredTile| {
            let grids = made.by_ref().take(strips(tile).len()).map(|strip| Some(strip.blocks()?.grid.clone()));
            Ok(Grid::joined(usize::from(tile.form.transposed), grids.collect::<Option<_>>().ok_or_else(damaged)?))
        };
        let first = tiles.tiles[0].form;
        let band = |band: &[StoredTile]| {
            let grid = Grid::joined(1, band.iter().map(&mut whole_tile).collect::<Result<_>>()?);
            Ok(Some(Blocks::new(grid, first.element(), first.arrays > 1)))
        };
        let matrix = stacked(tiles.tiles.chunks(tiles.bands(1)).map(band).collect::<Result<Vec<_>>>()?)?;
        if as_saved { Ok(matrix) } else { dispatch.placed(matrix) }
    }

    /// A row for each edge, on the node that has it.
    pub fn edges_of(&self, context: &Context, graph: &Parts) -> Result<Value> {
        Dispatch::new(self, context).edges_of(graph, [true, false])
    }

    /// The reverse of that. Without a `layout` of its vertices, it is cut to suit these nodes, or comes to the driver.
    pub fn graph_of_edges(
        &self,
        context: &Context,
        edges: Value,
        (vertices, directed, labels): (usize, bool, Arc<Labels>),
        layout: Option<Layout>,
    ) -> Result<Value> {
        let (mut dispatch, repeats) = (Dispatch::new(self, context), Repeats::Min);
        match layout {
            Some(layout) => dispatch.graph_cut_at(layout, edges, directed, labels, repeats),
            None => {
                let graph = dispatch.graph_of_edges(edges, vertices, directed, labels, repeats)?;
                dispatch.whole_if_small(graph)
            }
        }
    }

    /// `args` are the operands of `write`.
    pub fn write(&self, context: &Context, args: &[Value]) -> Result<()> {
        Dispatch::new(self, context).write(args)
    }
}
