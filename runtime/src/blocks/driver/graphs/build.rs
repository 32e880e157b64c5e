//! Cuts a graph's vertices into strips, and has each strip's part made: from a matrix, from edges, or from a whole graph.

use std::sync::Arc;

use marlin_compiler::layout::{Layout, Window, ranges};

use super::super::dispatch::Dispatch;
use super::super::errands::{Errand, column, inbox, int, row_count, rows_of};
use super::super::lookup::bounds_at;
use crate::base::Result;
use crate::blocks::worker::{Built, Routine, Routing};
use crate::graph::part::Part;
use crate::graph::{Labels, Repeats, check_vertex_count};
use crate::tiles::Exchange;
use crate::value::{Parts, PlacedEdges, PlacedPart, Value};

/// What an edge or a vertex takes at most while its part is being made.
const BUILDING_BYTES: f64 = 48.0;
/// For each part, when the edges' sources are sampled. Parts should be more even than the buckets of a sort.
const SAMPLED_BUCKETS: usize = 64;

impl Dispatch<'_> {
    /// Each part exchanges the vertices that it touches, so there are as few as the nodes and their memory allow.
    fn part_count(&self, vertices: usize, edges: f64) -> usize {
        let turns =
            (BUILDING_BYTES * (edges + vertices as f64) / self.cluster.task_bytes() / self.cluster.nodes as f64).ceil();
        self.cluster.forced.split.unwrap_or(self.cluster.nodes * turns as usize)
    }

    /// `marks` are ascending vertices, each with how many edges leave those before it. The last is past all vertices.
    fn vertex_strips(&self, marks: &[(usize, f64)]) -> Layout {
        let (vertices, edges) = marks[marks.len() - 1];
        let (count, work) = (self.part_count(vertices, edges), |&(vertex, edges): &(usize, f64)| vertex as f64 + edges);
        let cut = |part: usize| {
            let wanted = (vertices as f64 + edges) * part as f64 / count as f64;
            let after = marks.partition_point(|mark| work(mark) < wanted).min(marks.len() - 1);
            let (before, after) = (after.checked_sub(1).map_or((0, 0.0), |before| marks[before]), marks[after]);
            before.0
                + ((after.0 - before.0) as f64 * (wanted - work(&before)) / (work(&after) - work(&before))) as usize
        };
        let mut cuts: Vec<usize> = [0].into_iter().chain((1..count).map(cut)).chain([vertices]).collect();
        cuts.dedup();
        self.cluster.dealt_at([cuts, vec![0, 1]])
    }

    pub fn graph_of(&mut self, matrix: Value) -> Result<Value> {
        let matrix = self.spread(matrix)?;
        let blocks = matrix.blocks().expect("only a matrix in blocks gives a graph in parts");
        check_vertex_count(blocks.shape.rows)?;
        let bands = blocks.grid.tiles.chunks(blocks.layout.bands(1)).scan(0.0, |edges, band| {
            *edges += band.iter().map(|tile| tile.stored()).sum::<f64>();
            Some(*edges)
        });
        let layout = self.vertex_strips(&blocks.layout.cuts[0][1..].iter().copied().zip(bands).collect::<Vec<_>>());
        let cuts = column(&layout.cuts[0])?;
        let errand = |(Window([rows, _]), &node): (Window, &usize)| {
            Ok((
                node,
                vec![rows_of(&matrix, rows.clone()).map_or(Value::Nothing, Value::from), int(rows.start), cuts.clone()],
            ))
        };
        let (strips, labels) = (0..layout.tiles.len(), Arc::new(Labels::CountedFrom(0)));
        let parts = self.built(Routine::PartOfMatrix, strips, layout.iter().map(errand), &labels)?;
        self.in_parts(parts, layout, true, labels)
    }

    /// An undirected graph's edges are listed both ways.
    pub fn graph_of_edges(
        &mut self,
        edges: Value,
        vertices: usize,
        directed: bool,
        labels: Arc<Labels>,
        repeats: Repeats,
    ) -> Result<Value> {
        let (pieces, count) = (self.pieces(&edges, 24.0), row_count(&edges) as f64);
        let mut sample = self.sample(&pieces, SAMPLED_BUCKETS * self.part_count(vertices, count))?;
        sample.sort_by(|a, b| a[0].total_cmp(&b[0]));
        let marks = sample
            .iter()
            .zip(0..)
            .map(|(pair, before)| (pair[0] as usize, count * f64::from(before) / sample.len() as f64));
        let layout = self.vertex_strips(&marks.chain([(vertices, count)]).collect::<Vec<_>>());
        drop(pieces);
        self.graph_cut_at(layout, edges, directed, labels, repeats)
    }

    pub fn graph_cut_at(
        &mut self,
        layout: Layout,
        edges: Value,
        directed: bool,
        labels: Arc<Labels>,
        repeats: Repeats,
    ) -> Result<Value> {
        let pieces = self.pieces(&edges, 24.0);
        let (grouped, _, exchange) = self.route(&pieces, bounds_at(&layout.cuts[0])?, Routing::default())?;
        drop((pieces, edges));
        let cuts = column(&layout.cuts[0])?;
        let errand = |(strip, (Window([rows, _]), &node)): (usize, (Window, &usize))| {
            Ok((node, vec![inbox(&exchange, &grouped, strip)?, int(rows.start), cuts.clone(), int(rows.len())]))
        };
        let errands = layout.iter().enumerate().map(errand);
        let parts = self.built(Routine::PartOfEdges(repeats), 0..layout.tiles.len(), errands, &labels)?;
        self.in_parts(parts, layout, directed, labels)
    }

    /// Cuts a graph on the driver into parts, if its matrix would be in blocks.
    pub fn spread_graph(&mut self, value: Value) -> Result<Value> {
        let facts = value.outline().facts;
        let Value::Graph(graph) = &value else { return Ok(value) };
        if facts.vertices == 0 || !self.cluster.spreads(facts.shape().bytes()) {
            return Ok(value);
        }
        let ends = graph.out.balanced(self.part_count(facts.vertices, facts.edges as f64));
        let layout = self
            .vertex_strips(&ends.iter().map(|rows| (rows.end, graph.out.starts[rows.end] as f64)).collect::<Vec<_>>());
        let mut parts = Vec::new();
        for (strip, rows) in ranges(&layout.cuts[0]).enumerate() {
            let part = Part::of(&graph.out, rows, |row| row, facts.vertices)?;
            let matrices =
                self.copied_to(part.to_matrices()?.map(|matrix| Ok((layout.tiles[strip], matrix.into()))))?;
            parts.push(PlacedPart { strip, matrices, summary: part.summary(&layout.cuts[0]) });
        }
        self.in_parts(parts, layout, graph.directed, graph.labels.clone())
    }

    /// Runs a routine that makes the parts of these strips.
    pub(super) fn built(
        &mut self,
        routine: Routine,
        strips: impl Iterator<Item = usize>,
        errands: impl Iterator<Item = Result<Errand>>,
        labels: &Labels,
    ) -> Result<Vec<PlacedPart>> {
        let made: [_; Part::MATRICES] = self.errands(routine, errands)?;
        let part = |(number, (strip, built)): (usize, (usize, Built))| {
            let (summary, matrices) =
                (built.map_err(|clash| clash.fault(labels))?, made.iter().map(|all| all[number].clone()));
            Ok(PlacedPart { strip, matrices: matrices.collect(), summary })
        };
        strips.zip(self.take_remarks()?).enumerate().map(part).collect()
    }

    fn in_parts(
        &mut self,
        parts: Vec<PlacedPart>,
        layout: Layout,
        directed: bool,
        labels: Arc<Labels>,
    ) -> Result<Value> {
        let mut edges = placed(parts, &layout)?;
        // They go to their strips once, and not in each pass.
        edges.targets = self.copied_to(layout.tiles.iter().copied().zip(edges.targets).map(Ok))?;
        let (degrees, whole, short_passes) = Default::default();
        let graph = Arc::new(Parts { layout, edges, directed, labels, degrees, whole, short_passes });
        self.driver.follow(&graph);
        Ok(Value::Parts(graph))
    }
}

pub(super) fn placed(mut parts: Vec<PlacedPart>, layout: &Layout) -> Result<PlacedEdges> {
    parts.retain(|part| part.summary.edges > 0);
    let exchange = Exchange::new(parts.iter().map(|part| part.summary.targets.iter().copied()));
    let own: Vec<Value> = parts.iter().map(|part| part.matrices[Part::ENDS[1]].clone()).collect();
    let targets = (0..layout.tiles.len()).map(|strip| inbox(&exchange, &own, strip)).collect::<Result<_>>()?;
    Ok(PlacedEdges { parts, exchange, targets })
}
