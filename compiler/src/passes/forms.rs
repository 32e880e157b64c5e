//! Finds what one plan can pass on to later ones: the matrices that may stay unbuilt, and orthonormal factors.

use rustc_hash::FxHashMap;

use crate::base::structure::Structure;
use crate::base::types::Type;
use crate::ops::Op;
use crate::program::{Apply, Block, Label, Program, Statement, ValueId, Wait};

pub fn mark(program: &mut Program) {
    let (candidates, passed_on, merges, tuples, structures) = Default::default();
    let mut walk = Walk { program, clock: 0, candidates, passed_on, merges, tuples, structures };
    walk.block(&program.body);
    let Walk { mut candidates, passed_on, structures, .. } = walk;
    for &(given, receiver) in passed_on.iter().rev() {
        match (candidates.get(&receiver).map(|own| own.wait), candidates.get_mut(&given)) {
            (Some(wait), Some(given)) => given.wait = given.wait.min(wait),
            _ => drop(candidates.remove(&given)),
        }
    }
    // A checkpoint saves only matrices.
    candidates.retain(|_, _| !program.is_resumable);
    program.may_wait = candidates.into_iter().map(|(value, candidate)| (value, candidate.wait)).collect();
    program.structures = structures;
}

struct Candidate {
    /// The walk's at its definition.
    clock: usize,
    wait: Wait,
}

struct Walk<'a> {
    program: &'a Program,
    /// It rises with each `now()` that may have run.
    clock: usize,
    candidates: FxHashMap<ValueId, Candidate>,
    /// Each value that leaves a branch or a function, and the value that it becomes.
    passed_on: Vec<(ValueId, ValueId)>,
    /// The labels after the enclosing branches and functions.
    merges: Vec<Label>,
    tuples: FxHashMap<ValueId, &'static [Structure]>,
    structures: FxHashMap<ValueId, Structure>,
}

impl Walk<'_> {
    fn define(&mut self, value: ValueId) {
        if *self.program.ty(value) == Type::Matrix {
            self.candidates.insert(value, Candidate { clock: self.clock, wait: Wait::Freely });
        }
    }

    fn read(&mut self, value: ValueId, may_be_unbuilt: bool) {
        if !may_be_unbuilt {
            self.candidates.remove(&value);
        } else if let Some(candidate) = self.candidates.get_mut(&value).filter(|own| own.clock != self.clock) {
            candidate.wait = Wait::IfItHasNoRoom;
        }
    }

    fn apply(&mut self, apply: &Apply) {
        let is_planned = matches!(
            apply.op,
            Op::Product
                | Op::ZeroWinsProduct
                | Op::Transpose
                | Op::Cell(_)
                | Op::Reduce(..)
                | Op::Factor
                | Op::Diagonal
        ) || matches!(
            apply.op,
            Op::Convert(_) | Op::Densify | Op::Map(_) | Op::OrientLike | Op::PrecisionLike | Op::SumLike
        ) || ["kron", "det", "logdet"].iter().any(|name| apply.op.calls(name));
        if !matches!(apply.op, Op::Rows | Op::Cols) {
            apply.args.iter().for_each(|arg| self.read(arg.value, is_planned));
        }
        self.clock += usize::from(apply.op == Op::Now);
        match apply.op {
            Op::Call(primitive) if matches!(self.program.ty(apply.result), Type::Tuple(..)) => {
                let facts: Vec<_> = apply.args.iter().map(|arg| &self.program.values[arg.value].facts).collect();
                self.tuples.insert(apply.result, (primitive.structure)(&facts));
            }
            Op::Field(position) => {
                let known = self.tuples.get(&apply.args[0].value).and_then(|items| items.get(position));
                self.structures.extend(known.filter(|known| known.orthonormal).map(|&known| (apply.result, known)));
            }
            _ if is_planned || matches!(apply.op, Op::Fill | Op::Inverse) => self.define(apply.result),
            _ => {}
        }
    }

    fn block(&mut self, block: &Block) {
        for statement in &block.statements {
            statement.applies().iter().for_each(|apply| self.apply(apply));
            match statement {
                Statement::If { after, .. } | Statement::Region { after, .. } => {
                    self.merges.push(*after);
                    statement.blocks().for_each(|inner| self.block(inner));
                    self.merges.pop();
                    self.program.receivers[*after].iter().for_each(|&receiver| self.define(receiver));
                }
                Statement::Loop { enter, body, .. } => {
                    enter.values.iter().for_each(|given| self.read(given.value, false));
                    self.rounds(body);
                }
                Statement::Collect(collect) => self.rounds(&collect.body),
                Statement::Push(push) => {
                    push.operands.iter().chain(&push.frontier).for_each(|operand| self.read(operand.value, false))
                }
                _ => {}
            }
        }
        if let Some(exit) = &block.exit {
            let is_merge = self.merges.contains(&exit.label);
            exit.values.iter().for_each(|given| self.read(given.value, is_merge));
            let receivers = self.program.receivers[exit.label].iter().copied();
            self.passed_on.extend(exit.values.iter().map(|given| given.value).zip(receivers).filter(|_| is_merge));
        }
    }

    /// A `now()` anywhere in a round comes before all of the next.
    fn rounds(&mut self, body: &Block) {
        self.clock += usize::from(super::segments::reads_the_clock(body));
        self.block(body);
    }
}
