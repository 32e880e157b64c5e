//! Degrees, components and distances of a graph in parts, by rounds of `push`.

use marlin_compiler::edges::{Body, Combine, EdgeOptions};
use marlin_compiler::facts::Element;
use marlin_compiler::layout::{Grid, Window};
use marlin_compiler::ops::End;

use super::super::dispatch::Dispatch;
use super::super::errands::{column, inbox, int, row_count, stack_of};
use super::super::lookup::bounds_at;
use super::Pass;
use crate::base::Result;
use crate::blocks::worker::{Bound, Routine, Routing};
use crate::graph::{distances, kept};
use crate::matrix::Dense;
use crate::memory::CACHE_BYTES;
use crate::tiles::Blocks;
use crate::value::{Parts, Value};

impl Dispatch<'_> {
    fn filled(&mut self, graph: &Parts, number: f64) -> Result<Vec<Value>> {
        let errands =
            graph.layout.iter().map(|(strip, &node)| Ok((node, vec![int(strip.size()[0]), Value::Float(number)])));
        self.errands(Routine::Fill, errands).map(|[strips]| strips)
    }

    /// Runs a body whose only operand is the vector, and gives the vertices at which that has changed.
    fn update(&mut self, graph: &Parts, body: &Body, vector: &mut Value, frontier: Option<&Value>) -> Result<Value> {
        let options = EdgeOptions { cache_bytes: *CACHE_BYTES, ..EdgeOptions::default() };
        let pass = Pass { body, frontier, wants_changed: body.vectors[0] != Combine::Add, options };
        self.pass(graph, pass, std::slice::from_mut(vector))
            .map(|pushed| pushed.changed)
            .map_err(|failure| failure.fault)
    }

    pub(super) fn degrees(&mut self, graph: &Parts, end: End) -> Result<Value> {
        let count = || {
            let mut degrees = stack_of(&self.filled(graph, 0.0)?)?;
            self.update(graph, &Body::of_degrees(end), &mut degrees, None)?;
            self.by_vertex(degrees)
        };
        kept(&graph.degrees[end as usize], count).cloned()
    }

    /// Bellman and Ford's rounds end at the very sums that Dijkstra's algorithm finds.
    pub(super) fn distances(&mut self, graph: &Parts, source: u32) -> Result<Value> {
        let (body, mut frontier) = (Body::of_distances(), column(&[source as usize])?);
        let mut found = [stack_of(&self.filled(graph, f64::INFINITY)?)?];
        let (start, own) = ([frontier.clone(), column(&[0])?], graph.layout.band_of(0, source as usize));
        self.merge(graph, &body.vectors, &mut found, false, |strip, _| {
            Ok([(strip == own).then(|| start.clone()), None])
        })?;
        let [mut found] = found;
        while row_count(&frontier) > 0 {
            self.gather_for_short_passes(graph)?;
            if let Some(whole) = graph.whole.get() {
                return Ok(Dense::column(distances::from_source(self.context, &whole.out, source)?).into());
            }
            frontier = self.update(graph, &body, &mut found, Some(&frontier))?;
        }
        self.by_vertex(found)
    }

    /// Each vertex names a lower one of its component. A round takes the least name among a vertex's neighbours, tells it
    /// to the vertex that it named before, and lets names jump ahead, so that rounds grow with the logarithm of the size.
    /// This follows Zhang, Azad and Hu, "FastSV", SIAM PP 2020.
    pub(super) fn components(&mut self, graph: &Parts) -> Result<Value> {
        let ones = self.filled(graph, 1.0)?.into_iter().zip(graph.layout.iter());
        let [numbers] = self.errands(
            Routine::Find,
            ones.map(|(ones, (strip, &node))| Ok((node, vec![ones, int(strip.corner()[0])]))),
        )?;
        let (body, mut names, bound) =
            (Body::of_least_neighbours(), stack_of(&numbers)?, Bound::Rows(graph.layout.size()[0]));
        drop(numbers);
        loop {
            let before = names.clone();
            let changed = self.update(graph, &body, &mut names, None)?;
            if row_count(&changed) == 0 {
                return self.by_vertex(names);
            }
            let grids =
                [&before, &names].into_iter().filter_map(|vector| Some(vector.blocks()?.grid.clone())).collect();
            let both = Blocks::new(Grid::joined(1, grids), Element::F64, false).into();
            let pairs = self.looked_up(&both, &changed, bound)?;
            self.lower(graph, &mut names, &pairs)?;
            for _ in 0..2 {
                names = self.looked_up(&names, &names, bound)?;
            }
        }
    }

    /// Lowers the vector, at each pair's first number, to its second.
    fn lower(&mut self, graph: &Parts, vector: &mut Value, pairs: &Value) -> Result<()> {
        let (grouped, _, exchange) =
            self.route(&self.pieces(pairs, 16.0), bounds_at(&graph.layout.cuts[0])?, Routing::default())?;
        // Most may name one strip, which then takes them in turns.
        let shares = |strip| Ok(self.even_shares(&inbox(&exchange, &grouped, strip)?, 16.0));
        let shares = (0..graph.layout.tiles.len()).map(shares).collect::<Result<Vec<_>>>()?;
        for turn in 0..shares.iter().map(Vec::len).max().unwrap_or(0) {
            let columns =
                |pairs: &Blocks| [0, 1].map(|col| pairs.window(&Window([0..pairs.shape.rows, col..col + 1])).into());
            let updates = |strip: usize, _| Ok([shares[strip].get(turn).map(columns), None]);
            self.merge(graph, &[Combine::Min], std::slice::from_mut(vector), false, updates)?;
        }
        Ok(())
    }
}
