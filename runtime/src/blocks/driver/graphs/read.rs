//! `read_graph` on the nodes. Each numbers the labels of its own lines, and the driver, which keeps the labels, tells it
//! what those numbers are in the whole graph.

use std::sync::Arc;

use super::super::dispatch::Dispatch;
use super::super::errands::{int, stack_of};
use crate::base::Result;
use crate::blocks::wire;
use crate::blocks::worker::Routine;
use crate::formats::Listing;
use crate::formats::parts::{EdgeReading, LabelsOfPart, Union};
use crate::graph::check_vertex_count;
use crate::memory;
use crate::primitives::Entry;
use crate::value::Value;

impl Dispatch<'_> {
    pub fn read_graph(&mut self, whole: &Entry, args: &mut [Value]) -> Result<Value> {
        // Where the parts fail or disagree, the whole decides, and has the line numbers for a message.
        let mut attempt = None;
        if let Some(listing) = Listing::if_there(args[0].text())?
            && let Ok(Some(reading)) = EdgeReading::of(args, &listing, self.cluster.is_remote)
            && self.cluster.spreads(reading.likely_bytes().min(self.cluster.large[1]))
        {
            let fits = 3.0 * reading.likely_bytes() < memory::available() as f64;
            attempt = match listing.unless_changed(self.read_graph_in_parts(reading)) {
                Err(fault) if !fits => return Err(fault),
                other => other.unwrap_or_default(),
            };
            self.context.check_cancelled()?;
            self.abandon();
        }
        match attempt {
            Some(graph) => self.whole_if_small(graph),
            None if self.cluster.is_active() => {
                whole.run(self.context, args).and_then(|graph| self.spread_graph(graph))
            }
            None => whole.run(self.context, args),
        }
    }

    /// `None` if only the whole text can tell what the labels are.
    fn read_graph_in_parts(&mut self, mut reading: EdgeReading) -> Result<Option<Value>> {
        let (parts, nodes) = (reading.divide(self.cluster)?, self.cluster.nodes);
        let (edges, labels, union) = loop {
            let errands = parts.iter().enumerate().map(|(number, part)| Ok((number % nodes, part.map(int).into())));
            self.keeps = vec![self.keeper_of(&reading.files)];
            let made = self.errands(Routine::ReadEdges(reading.clone().into()), errands);
            self.keeps.clear();
            let ([edges, labels], mut union) = (made?, Union::default());
            reading.check_count(self.take_remarks::<usize>()?.into_iter().sum())?;
            for own in &labels {
                union.add(self.labels_in(own)?)?;
            }
            if !reading.learns_from(&union) {
                break (edges, labels, union);
            }
        };
        let Some((all, vertices)) = reading.labels_of(union)?.filter(|found| found.1 > 0) else { return Ok(None) };
        check_vertex_count(vertices)?;
        let (directed, repeats) = reading.direction_and_repeats()?;
        let is_weighted =
            edges.iter().any(|edges| edges.shape().is_some_and(|shape| shape.cols == 3 && shape.rows > 0));
        let (mut parts, mut renumbered) = (edges.into_iter().zip(labels).enumerate().peekable(), Vec::new());
        while parts.peek().is_some() {
            let mut errands = Vec::new();
            for (number, (edges, own)) in parts.by_ref().take(nodes) {
                let numbers = self.labels_in(&own)?.numbers_in(&all)?;
                errands
                    .push(Ok((number % nodes, vec![edges, numbers, Value::Bool(!directed), Value::Bool(is_weighted)])));
            }
            renumbered.extend(self.errands(Routine::Renumber, errands).map(|[edges]| edges)?);
        }
        let (edges, path) = (stack_of(&std::mem::take(&mut renumbered))?, reading.files[0].path.display());
        let graph = self.graph_of_edges(edges, vertices, directed, Arc::new(all), repeats);
        graph.map(Some).map_err(|fault| fault.within(format!("cannot `read_graph` {path}")))
    }

    fn labels_in(&mut self, block: &Value) -> Result<LabelsOfPart> {
        let bytes = self.gather(block)?.into_dense()?;
        wire::decode(bytemuck::cast_slice(bytes.as_slice::<f64>()))
    }
}
