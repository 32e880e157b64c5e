//! Finds each value's last use, so that its memory is freed or updated in place, and removes dead code.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::ops::{Conduct, Op};
use crate::program::{Apply, Block, Jump, Label, Operand, Program, Statement, ValueId};

/// The values that may still be read.
type Live = FxHashSet<ValueId>;

pub fn mark(program: &mut Program) {
    let mut body = std::mem::take(&mut program.body);
    let mut lifetimes = Lifetimes { program, live_at: FxHashMap::default(), at_places: BTreeMap::new() };
    lifetimes.block(&mut body, 0);
    let (at_places, mut counts) = (lifetimes.at_places, FxHashMap::<String, usize>::default());
    let mut places = std::mem::take(&mut program.places);
    for (number, live) in at_places {
        let earlier = counts.entry(places.all[number].path.clone()).and_modify(|count| *count += 1).or_insert(0);
        places.all[number].settle(program, &live, *earlier);
    }
    (program.body, program.places) = (body, places);
}

struct Lifetimes<'a> {
    program: &'a Program,
    /// What is live at each label of an enclosing statement, apart from its receivers.
    live_at: FxHashMap<Label, Live>,
    at_places: BTreeMap<usize, Live>,
}

impl Lifetimes<'_> {
    /// Works backwards through a block, and returns what is live at its start.
    fn block(&mut self, block: &mut Block, depth: usize) -> Live {
        let mut live = block.exit.as_mut().map(|exit| self.jump(exit)).unwrap_or_default();
        let mut kept = Vec::with_capacity(block.statements.len());
        while let Some(mut statement) = block.statements.pop() {
            let needed = match &mut statement {
                Statement::Apply(apply) => {
                    if let Op::Place(place) = apply.op {
                        self.at_places.insert(place, live.clone());
                    }
                    self.apply(apply, &mut live)
                }
                Statement::Segment(segment) => {
                    segment.applies.reverse();
                    segment.applies.retain_mut(|apply| self.apply(apply, &mut live));
                    segment.applies.reverse();
                    !segment.applies.is_empty()
                }
                Statement::Push(push) => {
                    kept.extend(self.release(push.results.iter().copied(), &live));
                    push.changed_unused = !live.remove(&push.changed);
                    live.retain(|value| !push.results.contains(value));
                    self.read(&mut push.operands, &mut live);
                    self.read(push.frontier.as_mut_slice(), &mut live);
                    self.read(std::slice::from_mut(&mut push.graph), &mut live);
                    true
                }
                nested => {
                    kept.extend(self.nested(nested, &mut live, depth));
                    true
                }
            };
            kept.extend(needed.then_some(statement));
        }
        block.statements.extend(kept.into_iter().rev());
        live
    }

    fn jump(&self, jump: &mut Jump) -> Live {
        let mut live = self.live_at[&jump.label].clone();
        self.read(&mut jump.values, &mut live);
        live
    }

    fn read(&self, operands: &mut [Operand], live: &mut Live) {
        for operand in operands.iter_mut().rev() {
            operand.last = self.program.constant(operand.value).is_none() && live.insert(operand.value);
        }
    }

    /// Returns whether the statement is needed.
    fn apply(&self, apply: &mut Apply, live: &mut Live) -> bool {
        apply.result_unused = !live.remove(&apply.result);
        if apply.result_unused && !apply.op.is(Conduct::Effect) && !self.awaits_shape_check(apply) {
            return false;
        }
        self.read(&mut apply.args, live);
        true
    }

    /// An unused value is not computed, but sizes that the checker could not know must still agree.
    fn awaits_shape_check(&self, apply: &Apply) -> bool {
        let mut matrices = apply.args.iter().filter_map(|arg| self.program.values[arg.value].facts.matrix());
        let runs_unplanned = apply.op.is(Conduct::Unplanned) || matches!(apply.op, Op::Reduce(..));
        !runs_unplanned && matrices.any(|matrix| matrix.rows.is_none() || matrix.cols.is_none())
    }

    /// Frees those of the values that hold memory and are not live.
    fn release(&self, values: impl IntoIterator<Item = ValueId>, live: &Live) -> Option<Statement> {
        let mut dead: Vec<_> = values.into_iter().filter(|value| !live.contains(value)).collect();
        dead.retain(|&value| !self.program.ty(value).is_scalar());
        dead.sort_unstable();
        (!dead.is_empty()).then_some(Statement::Release(dead))
    }

    fn receivers(&self, label: Label) -> impl Iterator<Item = ValueId> + use<'_> {
        self.program.receivers[label].iter().copied()
    }

    /// Handles a statement with blocks of its own. Returns the release, if any, that must follow it.
    fn nested(&mut self, statement: &mut Statement, live: &mut Live, depth: usize) -> Option<Statement> {
        let (after, results): (_, Vec<_>) = match statement {
            Statement::If { after, .. } | Statement::Region { after, .. } | Statement::Loop { after, .. } => {
                (*after, self.receivers(*after).collect())
            }
            Statement::Collect(collect) => (collect.item, vec![collect.result]),
            _ => return None,
        };
        let live_after = live.clone();
        live.retain(|value| !results.contains(value));
        self.live_at.insert(after, live.clone());
        let mut maybe_dead = results;
        match statement {
            Statement::If { condition, then, otherwise, .. } => {
                let ways = [self.block(then, depth), self.block(otherwise, depth)];
                *live = ways[0].union(&ways[1]).copied().chain([*condition]).collect();
                for (way, own) in [then, otherwise].into_iter().zip(&ways) {
                    way.statements.splice(0..0, self.release(live.iter().copied(), own));
                }
            }
            Statement::Region { body, .. } => *live = self.block(body, depth),
            Statement::Loop { enter, body, course, .. } => {
                let between_rounds = self.live_between_rounds(body, depth);
                self.live_at.insert(enter.label, between_rounds.clone());
                let at_start = self.block(body, depth + 1);
                self.at_places.extend(course.and_then(|course| Some((course.place?, at_start.clone()))));
                body.statements.splice(0..0, self.release(self.receivers(enter.label), &at_start));
                *live = self.jump(enter);
                self.live_at.remove(&enter.label);
            }
            Statement::Collect(collect) => {
                live.extend(self.live_between_rounds(&collect.body, depth));
                live.insert(collect.count);
                maybe_dead.extend(live.iter());
                self.live_at.insert(after, live.clone());
                self.block(&mut collect.body, depth + 1);
            }
            _ => {}
        }
        self.live_at.remove(&after);
        self.release(maybe_dead, &live_after)
    }

    /// What a loop's body reads from outside, and what is live wherever it can leave to.
    fn live_between_rounds(&self, body: &Block, depth: usize) -> Live {
        let (mut live, mut read) = (Live::default(), body.reads());
        body.for_each_block(&mut |block| {
            live.extend(block.exit.iter().filter_map(|exit| self.live_at.get(&exit.label)).flatten());
        });
        read.retain(|&value| self.program.values[value].depth <= depth && self.program.constant(value).is_none());
        live.extend(read);
        live
    }
}
