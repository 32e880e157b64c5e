//! Orders a piece's work for one class of sizes, and fuses its element-wise nodes into sweeps.
//!
//! An element-wise node waits until something needs it. Before an update in place, all that still depends on the old
//! elements is computed or copied.

use marlin_compiler::facts::Precision;
use marlin_compiler::ops::{Axis, Cell, Formula, FormulaOutput, Reduction, Term};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::measure::Class;
use super::piece::{Arg, Id, Kind, Piece};
use crate::windows::Sweep;

/// With up to three operands each, so many terms have fewer streams than a sweep takes.
const MOST_TERMS: usize = 30;

pub struct Schedule {
    pub classes: Vec<Class>,
    pub steps: Vec<Step>,
    /// The nodes that need memory only while the piece runs.
    pub temporaries: Vec<Id>,
    /// The nodes that get a matrix of their own.
    pub lasting: Vec<Id>,
}

pub enum Step {
    /// Does the node's own work.
    Node(Id),
    /// The node has the same elements as its operand.
    Alias(Id, Id),
    /// Copies a view out of memory that is about to change.
    Detach(Id),
    /// Gives an update a copy of its target to change.
    CopyTarget(Id),
    Sweep(Box<Pass>),
}

pub struct Pass {
    pub sweep: Sweep,
    /// The node whose size it has.
    pub sized_as: Id,
    pub streams: Vec<Id>,
    pub scalars: Vec<Arg>,
    pub outputs: Vec<Id>,
    /// The update or the reduction that takes its last term.
    pub ends_in: Option<Id>,
    /// The positions of the streams that lie in the memory that it updates.
    pub overlapping: Vec<usize>,
}

pub fn schedule(piece: &Piece, classes: Vec<Class>) -> Schedule {
    let count = piece.nodes.len();
    let mut readers = vec![0; count];
    let operands = piece.nodes.iter().filter(|node| node.is_live).flat_map(|node| node.kind.operands());
    operands.chain(piece.outputs.iter().map(|output| output.0)).for_each(|id| readers[id] += 1);
    let schedule = Schedule { classes, steps: Vec::new(), temporaries: Vec::new(), lasting: Vec::new() };
    let mut scheduler = Scheduler { piece, schedule, readers, owners: vec![None; count] };
    (0..count).filter(|&id| piece.nodes[id].is_live).for_each(|id| scheduler.node(id));
    piece.outputs.iter().rev().for_each(|&(id, _)| scheduler.force(id));
    scheduler.schedule
}

struct Scheduler<'a> {
    piece: &'a Piece,
    schedule: Schedule,
    /// How many reads of each node are still to come.
    readers: Vec<usize>,
    /// For each node that has been computed, the one whose memory it lies in.
    owners: Vec<Option<Id>>,
}

impl Scheduler<'_> {
    fn as_cell(&self, id: Id) -> Option<(Cell, SmallVec<[Arg; 3]>, Precision)> {
        let node = &self.piece.nodes[id];
        match node.kind {
            Kind::Cell { cell, ref args, precision, .. } => Some((cell, args.clone(), precision)),
            Kind::Product { a, b, times }
                if self.schedule.classes[a].is_column && !self.schedule.classes[id].is_few =>
            {
                Some((times, [Arg::Node(a), Arg::Node(b)][..].into(), node.element.precision()))
            }
            _ => None,
        }
    }

    fn is_waiting(&self, id: Id) -> bool {
        self.owners[id].is_none() && self.as_cell(id).is_some()
    }

    fn allocate(&mut self, id: Id) {
        let lasts = self.piece.outputs.iter().any(|output| self.piece.nodes[output.0].origin == id);
        let is_view = matches!(self.piece.nodes[id].kind, Kind::View { .. });
        if lasts && !is_view { &mut self.schedule.lasting } else { &mut self.schedule.temporaries }.push(id);
        self.owners[id] = Some(id);
    }

    fn has_read(&mut self, id: Id) {
        self.piece.nodes[id].kind.operands().into_iter().for_each(|operand| self.readers[operand] -= 1);
    }

    fn node(&mut self, id: Id) {
        let (node, classes) = (&self.piece.nodes[id], &self.schedule.classes);
        match node.kind {
            _ if self.is_waiting(id) => return,
            Kind::Assign { target, part, value } => return self.assign(id, target, part, value),
            Kind::Reduce { of, reduction, axis: Axis::All, .. } if !classes[of].is_few => {
                let pass = self.pass(Arg::Node(of), of, Some((id, Some(reduction))));
                return self.schedule.steps.push(Step::Sweep(pass.into()));
            }
            _ => node.kind.operands().into_iter().for_each(|operand| self.force(operand)),
        }
        let classes = &self.schedule.classes;
        let mut step = Step::Node(id);
        match node.kind {
            Kind::Input { .. } if !node.is_sparse => return self.owners[id] = Some(id),
            Kind::View { of, .. } => self.owners[id] = self.owners[of],
            // An update needs memory of its own.
            Kind::SumLike { of, axis, .. }
                if [classes[of].is_row == classes[id].is_row, classes[of].is_column == classes[id].is_column][axis]
                    && !self.piece.nodes.iter().any(|other| other.kind.target() == Some(id)) =>
            {
                (self.owners[id], step) = (self.owners[of], Step::Alias(id, of));
            }
            // It reads its other operands while it writes, so they count as still to be read.
            Kind::Scatter { target, .. } => {
                self.compute_dependents(id, None);
                self.take_over(id, target);
            }
            _ if node.kind.late_word().is_some() => {}
            _ => self.allocate(id),
        }
        self.has_read(id);
        self.schedule.steps.push(step);
    }

    fn force(&mut self, id: Id) {
        if self.is_waiting(id) {
            let pass = self.pass(Arg::Node(id), id, None);
            self.schedule.steps.push(Step::Sweep(pass.into()));
        }
    }

    fn assign(&mut self, id: Id, target: Id, part: Id, value: Arg) {
        self.force(target);
        self.compute_dependents(id, value.node());
        if value.node().is_none() && self.schedule.classes[part].is_few {
            self.has_read(id);
            self.take_over(id, target);
            return self.schedule.steps.push(Step::Node(id));
        }
        let mut pass = self.pass(value, part, Some((id, None)));
        if self.piece.is_in_place(id) {
            pass.overlapping =
                (0..pass.streams.len()).filter(|&at| self.owners[pass.streams[at]] == self.owners[target]).collect();
        }
        let before = self.schedule.steps.len();
        self.take_over(id, target);
        let is_detached = |stream: Id| {
            self.schedule.steps[before..].iter().any(|step| matches!(step, Step::Detach(view) if *view == stream))
        };
        pass.overlapping.retain(|&at| !is_detached(pass.streams[at]));
        self.schedule.steps.push(Step::Sweep(pass.into()));
    }

    /// Computes the waiting nodes that read what an update overwrites, except those that its own value is made of.
    fn compute_dependents(&mut self, update: Id, value: Option<Id>) {
        let Some(target) = self.piece.nodes[update].kind.target().filter(|_| self.piece.is_in_place(update)) else {
            return;
        };
        let (mut depends, mut is_part) = (vec![false; update], vec![false; update]);
        value.into_iter().for_each(|value| is_part[value] = true);
        let operands = |id: Id| self.piece.nodes[id].kind.operands();
        for id in 0..update {
            let waits_on_it = || self.is_waiting(id) && operands(id).iter().any(|&operand| depends[operand]);
            depends[id] = self.owners[id] == self.owners[target] || waits_on_it();
        }
        for id in (0..update).rev().filter(|&id| self.is_waiting(id) && self.readers[id] > 0) {
            operands(id).into_iter().for_each(|operand| is_part[operand] |= is_part[id]);
        }
        for id in (0..update).rev().filter(|&id| depends[id] && !is_part[id]) {
            if self.readers[id] > 0 {
                self.force(id);
            }
        }
    }

    /// Gives an update its memory: the target's, once no view needs that, or else a copy.
    fn take_over(&mut self, update: Id, target: Id) {
        if !self.piece.is_in_place(update) {
            self.allocate(update);
            return self.schedule.steps.push(Step::CopyTarget(update));
        }
        let owner = self.owners[target];
        for view in (0..update).filter(|&id| id != target) {
            if self.owners[view] == owner && self.readers[view] > 0 {
                self.schedule.temporaries.push(view);
                self.owners[view] = Some(view);
                self.schedule.steps.push(Step::Detach(view));
            }
        }
        self.owners[update] = owner;
    }

    /// The waiting nodes that can be computed in one sweep with `root`, in order. It computes what else they need.
    fn members(&mut self, root: Id, sized_as: Id) -> Vec<Id> {
        loop {
            let (mut members, mut needed, mut apart) = (Vec::new(), vec![root], None);
            for id in (0..=root).rev().filter(|&id| self.is_waiting(id)) {
                if !needed.contains(&id) {
                    continue;
                }
                if self.schedule.classes[id] != self.schedule.classes[sized_as] || members.len() == MOST_TERMS {
                    apart = Some(id);
                    break;
                }
                members.push(id);
                needed.extend(self.piece.nodes[id].kind.operands());
            }
            let Some(apart) = apart else { return members.into_iter().rev().collect() };
            self.force(apart);
        }
    }

    /// `ends_in` is the node that takes the value, with its reduction unless it is an update.
    fn pass(&mut self, value: Arg, sized_as: Id, ends_in: Option<(Id, Option<Reduction>)>) -> Pass {
        let members = value.node().map(|root| self.members(root, sized_as)).unwrap_or_default();
        members.iter().chain(ends_in.as_ref().map(|end| &end.0)).for_each(|&id| self.has_read(id));
        let nodes = &self.piece.nodes;
        let (mut formula, mut streams, mut scalars, mut outputs) = (Formula::default(), vec![], vec![], vec![]);
        let mut terms: FxHashMap<Arg, usize> = FxHashMap::default();
        let mut term_of = |arg: Arg, formula: &mut Formula, terms: &mut FxHashMap<Arg, usize>| {
            *terms.entry(arg).or_insert_with(|| match arg {
                Arg::Node(id) => {
                    streams.push(id);
                    formula.push(Term::Stream(streams.len() - 1, nodes[id].element.precision()))
                }
                number => {
                    scalars.push(number);
                    formula.push(Term::Scalar(scalars.len() - 1))
                }
            })
        };
        for &id in &members {
            let Some((cell, args, precision)) = self.as_cell(id) else { continue };
            let operands = args.iter().map(|&arg| term_of(arg, &mut formula, &mut terms)).collect();
            let term = formula.push(Term::Apply(cell, operands, precision));
            terms.insert(Arg::Node(id), term);
            if self.readers[id] > 0 {
                formula.outputs.push(FormulaOutput { term, element: nodes[id].element });
                outputs.push(id);
                self.allocate(id);
            }
        }
        if let Some((end, reduction)) = ends_in {
            let element = nodes[if reduction.is_some() { sized_as } else { end }].element;
            let mut term = term_of(value, &mut formula, &mut terms);
            if members.is_empty() {
                term = formula.push(Term::Apply(Cell::Copy, [term][..].into(), element.precision()));
            }
            formula.outputs.push(FormulaOutput { term, element });
        }
        let sweep = Sweep::new(formula, ends_in.and_then(|end| end.1));
        Pass { sweep, sized_as, streams, scalars, outputs, ends_in: ends_in.map(|end| end.0), overlapping: Vec::new() }
    }
}
