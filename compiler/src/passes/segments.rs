//! Gathers straight-line matrix work into segments, and moves ahead of each the cheap work that it can.
//!
//! Scalars that are computed first are there to be looked at when the segment is planned, and a loop
//! without matrix work never meets the planner.

use rustc_hash::FxHashSet;

use crate::base::types::Type;
use crate::ops::{Conduct, Op};
use crate::program::{Apply, Block, Program, Segment, Statement, ValueId};

pub fn form(program: &mut Program, is_resumable: bool) {
    let is_barrier = |op: &Op| if is_resumable { op.ends_resumable_segment() } else { op.is(Conduct::Barrier) };
    let mut body = std::mem::take(&mut program.body);
    form_in(program, &is_barrier, &mut body, 0, 0);
    program.body = body;
}

fn form_in(program: &mut Program, is_barrier: &dyn Fn(&Op) -> bool, block: &mut Block, depth: usize, reach: usize) {
    let mut open = Open::default();
    for statement in std::mem::take(&mut block.statements) {
        match statement {
            Statement::Apply(apply) if !is_barrier(&apply.op) => {
                if open.lets_ahead(&apply, program) {
                    block.statements.push(Statement::Apply(apply));
                } else {
                    open.add(apply);
                }
            }
            mut other => {
                block.statements.extend(open.close(program, depth, reach));
                match &mut other {
                    Statement::If { then, otherwise, .. } => {
                        form_in(program, is_barrier, then, depth, reach);
                        form_in(program, is_barrier, otherwise, depth, reach);
                    }
                    Statement::Region { body, .. } => form_in(program, is_barrier, body, depth, reach),
                    Statement::Loop { body, .. } => form_in_rounds(program, is_barrier, body, depth, reach),
                    Statement::Collect(collect) => form_in_rounds(program, is_barrier, &mut collect.body, depth, reach),
                    _ => {}
                }
                block.statements.push(other);
            }
        }
    }
    block.statements.extend(open.close(program, depth, reach));
}

fn form_in_rounds(
    program: &mut Program,
    is_barrier: &dyn Fn(&Op) -> bool,
    body: &mut Block,
    depth: usize,
    reach: usize,
) {
    let reach = if reads_the_clock(body) { 0 } else { reach + 1 };
    form_in(program, is_barrier, body, depth + 1, reach);
}

/// Work must not move across `now()`, not even into an earlier round.
pub(super) fn reads_the_clock(body: &Block) -> bool {
    body.applies(&Op::Now)
}

#[derive(Default)]
struct Open {
    applies: Vec<Apply>,
    defined: FxHashSet<ValueId>,
    has_visible_effect: bool,
    has_random_call: bool,
}

impl Open {
    fn lets_ahead(&self, apply: &Apply, program: &Program) -> bool {
        let on_matrices = apply
            .args
            .iter()
            .map(|arg| arg.value)
            .chain([apply.result])
            .any(|value| matches!(program.ty(value), Type::Matrix | Type::Factors));
        match apply.op {
            _ if on_matrices && !apply.op.is(Conduct::Unplanned) => false,
            _ if self.applies.is_empty() => true,
            _ if apply.args.iter().any(|arg| self.defined.contains(&arg.value)) => false,
            Op::RandomKey => !self.has_random_call,
            // An update that overtook a reader of the old value would have to copy it.
            _ if apply.op.is(Conduct::Visible) || apply.op.is(Conduct::InPlace) => false,
            _ => !self.has_visible_effect || apply.op.is(Conduct::Total),
        }
    }

    fn add(&mut self, apply: Apply) {
        self.defined.insert(apply.result);
        self.has_visible_effect |= apply.op.is(Conduct::Visible);
        self.has_random_call |= apply.op == Op::RandomKey;
        self.applies.push(apply);
    }

    fn close(&mut self, program: &mut Program, depth: usize, reach: usize) -> Option<Statement> {
        let applies = std::mem::take(self).applies;
        if applies.is_empty() {
            return None;
        }
        program.segment_count += 1;
        Some(Statement::Segment(Segment { id: program.segment_count - 1, applies, depth, reach }))
    }
}
