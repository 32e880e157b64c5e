//! A `push` over a graph in parts: rows go to the parts that read them, each part runs the loop, and the updates go to
//! the strips of their vertices. From a small frontier, only its own edges take part, and only what they touch moves.

use std::sync::atomic::Ordering;

use marlin_compiler::edges::{Body, Choice, Combine, EdgeOptions, Role};
use marlin_compiler::layout::Window;
use marlin_compiler::ops::End;

use super::super::dispatch::Dispatch;
use super::super::errands::{column, inbox, int, read_as, row_count, rows_of, stack_of, transposed_if, upright};
use super::super::lookup::bounds_at;
use super::build::placed;
use super::gathered_bytes;
use crate::base::Result;
use crate::blocks::worker::{Bound, Routine, Routing};
use crate::graph::kept;
use crate::graph::part::Part;
use crate::memory;
use crate::push::on_part::PartLoop;
use crate::push::{self, Outcome};
use crate::value::{Parts, PlacedEdges, Value};

/// A frontier is small if fewer than one edge in this many leave it. Picking out more costs more than it saves.
const SMALL_SHARE: usize = 32;
/// The rounds of tasks in one pass.
const ROUNDS: f64 = 4.0;
/// For one core to put an edge of a part back into a whole graph.
const GATHERING_SECONDS: f64 = 3e-8;

pub struct Pass<'a> {
    pub body: &'a Body,
    pub frontier: Option<&'a Value>,
    pub wants_changed: bool,
    pub options: EdgeOptions,
}

pub struct Pushed {
    pub changed: Value,
    /// That of the first part that has run.
    pub choice: Option<Choice>,
}

/// The vertices and their updates that one strip gets for one vector, from each end.
pub(super) type Updates = [Option<[Value; 2]>; 2];

fn strip_of(graph: &Parts, matrix: &Value, strip: usize) -> [Value; 2] {
    let Window([rows, _]) = graph.layout.window_of(strip);
    [rows_of(matrix, rows.clone()).map_or(Value::Nothing, Value::from), int(rows.start)]
}

impl Dispatch<'_> {
    /// The first operands are the updated vectors, which are replaced by their new values.
    pub fn push(&mut self, graph: &Parts, pass: Pass, operands: &mut [Value]) -> Outcome<Pushed> {
        let (vertices, count) = (graph.layout.size()[0], pass.body.vectors.len());
        let mut are_rows = Vec::new();
        for vector in &mut operands[..count] {
            let shape = vector.shape().expect("only matrices are updated");
            push::check_vertex_vector(shape, vertices)?;
            *vector = read_as(std::mem::take(vector), shape.element.numeric())?;
            are_rows.push(shape.cols != 1);
        }
        let pushed = self.pass(graph, pass, operands)?;
        for (vector, is_row) in operands.iter_mut().zip(are_rows) {
            *vector = self.by_vertex(transposed_if(std::mem::take(vector), is_row))?;
        }
        Ok(Pushed { changed: self.by_vertex(pushed.changed)?, ..pushed })
    }

    /// Leaves the vectors as columns in blocks.
    pub(super) fn pass(&mut self, graph: &Parts, pass: Pass, operands: &mut [Value]) -> Outcome<Pushed> {
        let (Pass { body, frontier, wants_changed, options }, vertices) = (pass, graph.layout.size()[0]);
        let (few, chosen) = match frontier {
            Some(frontier) => self.frontier(graph, frontier)?,
            None => (None, Vec::new()),
        };
        let edges = few.as_ref().unwrap_or(&graph.edges);
        let is_read_by_vertex = |(operand, value)| push::is_read_by_vertex(body, operand, value, vertices);
        let (own, roles) = body.for_parts(&operands.iter().enumerate().map(is_read_by_vertex).collect::<Vec<_>>());
        let given = roles.iter().map(|&role| self.given(graph, edges, role, operands)).collect::<Result<Vec<_>>>()?;
        let errands = edges.parts.iter().enumerate().map(|(number, part)| {
            let head = [chosen.get(number).cloned().unwrap_or_default(), int(graph.layout.cuts[0][part.strip])];
            Ok(part.errand(graph, head.into_iter().chain(given.iter().map(|given| given[number].clone()))))
        });
        let (outputs, routine) =
            (own.vectors.len(), Routine::Pass(PartLoop { body: own, roles: roles.clone(), options }.into()));
        let made = self.errands_with(outputs, routine.into(), errands)?;
        drop(given);
        let choices = self.take_remarks::<Outcome<Choice>>()?.into_iter().collect::<Outcome<Vec<_>>>()?;

        let updates = |strip: usize, vector: usize| -> Result<Updates> {
            let at =
                |end: End| roles.iter().position(|&role| role == Role::Updates(vector, end)).map(|role| &made[role]);
            let own = at(End::Source).zip(edges.parts.binary_search_by_key(&strip, |part| part.strip).ok());
            let own = own.map(|(made, part)| [edges.parts[part].matrices[Part::ENDS[0]].clone(), made[part].clone()]);
            let received = at(End::Target).filter(|_| row_count(&edges.targets[strip]) > 0);
            let received = received.map(|made| inbox(&edges.exchange, made, strip)).transpose()?;
            Ok([own, received.map(|updates| [edges.targets[strip].clone(), updates])])
        };
        let changed = self.merge(graph, &body.vectors, &mut operands[..body.vectors.len()], wants_changed, updates)?;
        Ok(Pushed { changed, choice: choices.first().copied() })
    }

    /// What each part is given for one operand of its loop.
    fn given(&mut self, graph: &Parts, edges: &PlacedEdges, role: Role, operands: &[Value]) -> Result<Vec<Value>> {
        let for_all = |value: Value| vec![value; edges.parts.len()];
        Ok(match role {
            Role::Updates(..) | Role::Vertices(_) => for_all(Value::Nothing),
            Role::Whole(operand) => for_all(self.shared(operands[operand].clone())?),
            Role::Rows(operand, End::Source) => {
                edges.parts.iter().map(|part| strip_of(graph, &operands[operand], part.strip)[0].clone()).collect()
            }
            Role::Rows(operand, End::Target) => {
                let errand = |(strip, targets): (usize, &Value)| {
                    let args =
                        || [&strip_of(graph, &operands[operand], strip)[..], std::slice::from_ref(targets)].concat();
                    Ok((row_count(targets) > 0).then(|| (graph.layout.tiles[strip], args())))
                };
                let answers =
                    self.some_errands(1, Routine::Pick(None), edges.targets.iter().enumerate().map(errand))?;
                let replies = edges.exchange.reversed();
                (0..edges.parts.len()).map(|part| inbox(&replies, &answers[0], part)).collect::<Result<_>>()?
            }
        })
    }

    /// Gives the vertices that have changed, if they are wanted. A strip without updates stays as it is.
    pub(super) fn merge(
        &mut self,
        graph: &Parts,
        combines: &[Combine],
        vectors: &mut [Value],
        wants_changed: bool,
        updates: impl Fn(usize, usize) -> Result<Updates>,
    ) -> Result<Value> {
        let columns: Vec<Value> = vectors.iter().map(upright).collect();
        let errand = |(strip, &node): (usize, &usize)| {
            let (mut args, mut is_needed) = (vec![int(graph.layout.cuts[0][strip]), Value::Bool(wants_changed)], false);
            for (vector, old) in columns.iter().enumerate() {
                let updates = updates(strip, vector)?;
                is_needed |= old.blocks().is_none() || updates.iter().any(Option::is_some);
                args.push(strip_of(graph, old, strip)[0].clone());
                args.extend(updates.into_iter().flat_map(Option::unwrap_or_default));
            }
            Ok(is_needed.then_some((node, args)))
        };
        let errands = graph.layout.tiles.iter().enumerate().map(errand);
        let made = self.some_errands(vectors.len() + 1, Routine::Merge(combines.to_vec()), errands)?;
        for ((vector, old), new) in vectors.iter_mut().zip(&columns).zip(&made) {
            let strip = |(strip, new): (usize, &Value)| new.given().unwrap_or(&strip_of(graph, old, strip)[0]).clone();
            *vector = stack_of(&new.iter().enumerate().map(strip).collect::<Vec<_>>())?;
        }
        stack_of(&made[vectors.len()])
    }

    /// For a small frontier, parts with only its edges. For any other, each part's own numbers of its vertices.
    fn frontier(&mut self, graph: &Parts, frontier: &Value) -> Result<(Option<PlacedEdges>, Vec<Value>)> {
        let (vertices, shape) = (graph.layout.size()[0], frontier.shape().expect("a frontier is a matrix"));
        let (is_mask, frontier) = (push::is_mask(shape, vertices)?, upright(frontier));
        let pieces = if is_mask { Vec::new() } else { self.pieces(&frontier, 8.0) };
        let routing = Routing { bound: Some(Bound::Frontier(vertices)), ..Routing::default() };
        let (grouped, _, exchange) = self.route(&pieces, bounds_at(&graph.layout.cuts[0])?, routing)?;
        let errands = graph.edges.parts.iter().map(|part| {
            let own = if is_mask {
                strip_of(graph, &frontier, part.strip)
            } else {
                [inbox(&exchange, &grouped, part.strip)?, int(0)]
            };
            Ok(part.errand(graph, own))
        });
        let [chosen] = self.errands(Routine::Choose, errands)?;
        let counts: Vec<usize> = self.take_remarks()?;
        // A forced split is for tests, whose small graphs should go both ways.
        let share = if self.cluster.forced.split.is_some() { 3 } else { SMALL_SHARE };
        if counts.iter().sum::<usize>() * share >= graph.outline().facts.edges {
            return Ok((None, chosen));
        }
        graph.short_passes.fetch_add(1, Ordering::Relaxed);
        let active = || graph.edges.parts.iter().zip(&chosen).filter(|(_, chosen)| row_count(chosen) > 0);
        let cuts = column(&graph.layout.cuts[0])?;
        let errands = active().map(|(part, chosen)| Ok(part.errand(graph, [chosen.clone(), cuts.clone()])));
        let parts =
            self.built(Routine::PartOfFrontier, active().map(|(part, _)| part.strip), errands, &graph.labels)?;
        Ok((Some(placed(parts, &graph.layout)?), Vec::new()))
    }

    /// A search of a road map takes thousands of short passes. Once those have taken as long as gathering the graph
    /// would, and if it fits well, the driver gets a copy on which to go on by itself.
    pub fn gather_for_short_passes(&mut self, graph: &Parts) -> Result<()> {
        let (facts, rates, bytes) = (graph.outline().facts, self.cluster.rates, gathered_bytes(graph));
        let copying = 16.0 * facts.vertices as f64 / self.cluster.nodes as f64 / rates.bandwidth;
        let spent = graph.short_passes.load(Ordering::Relaxed) as f64 * (ROUNDS * rates.round_seconds + copying);
        let gathering =
            bytes / rates.network + GATHERING_SECONDS * facts.edges as f64 / self.cluster.driver_cores as f64;
        if spent > gathering && self.cluster.forced.split.is_none() && 2.0 * bytes < memory::available() as f64 {
            kept(&graph.whole, || self.whole_graph(graph))?;
        }
        Ok(())
    }
}
