//! Turns the checked statements of a `push` into a [`Body`]: each `if` becomes guards and choices.

use rustc_hash::FxHashMap;

use crate::base::diagnostic::Fault;
use crate::base::facts::Constant;
use crate::base::types::Type;
use crate::edges::{Action, Body, Combine, Effect, Term, TermId};
use crate::fault;
use crate::ops::{Cell, Conduct, End, Op};
use crate::program::{Apply, Block, Label, Program, SiteId, Statement, ValueId};

const MOST_TERMS: usize = 2000;
/// Past this many, a condition is not taken apart any further.
const MOST_TESTS: usize = 32;

type Guard = Vec<(TermId, bool)>;
type Refusal = (Fault, SiteId);

pub struct Flattened {
    pub body: Body,
    pub operands: Vec<ValueId>,
    /// Work that is the same for every edge, to be done once beforehand.
    pub fixed: Vec<Apply>,
}

/// `edge` is the source, the target and the weight. `vectors` are the updated ones, as they are before the loop.
pub fn flatten(
    program: &Program,
    block: &Block,
    edge: [ValueId; 3],
    vectors: &[(ValueId, Combine)],
    site: SiteId,
) -> Result<Flattened, Refusal> {
    let mut body = Body { vectors: vectors.iter().map(|vector| vector.1).collect(), ..Body::default() };
    let ends =
        [(Term::Vertex(End::Source), Type::Int), (Term::Vertex(End::Target), Type::Int), (Term::Weight, Type::Float)];
    let terms = edge.into_iter().zip(ends.map(|(term, ty)| body.add(term, ty))).collect();
    let done = Flattened { body, operands: vectors.iter().map(|vector| vector.0).collect(), fixed: Vec::new() };
    let mut flattener =
        Flattener { guarded: FxHashMap::default(), program, done, terms, arrivals: FxHashMap::default(), site };
    flattener.block(block, Guard::new())?;
    Ok(flattener.done)
}

struct Flattener<'p> {
    program: &'p Program,
    done: Flattened,
    /// Of the values that are computed inside the loop.
    terms: FxHashMap<ValueId, TermId>,
    /// The terms that are the same for every edge, but stay under their `if` because they can fail.
    guarded: FxHashMap<ValueId, Apply>,
    /// The ways into each label so far, and what they bring.
    arrivals: FxHashMap<Label, Vec<(Guard, Vec<ValueId>)>>,
    /// Of the last statement.
    site: SiteId,
}

impl Flattener<'_> {
    fn refuse<T>(&self, what: &str) -> Result<T, Refusal> {
        let help = "the body is scalar code: `val`, `if`, arithmetic, calls, and elements such as `x[u]` or `X[v, 0]`";
        Err((fault!("the body of a `push` cannot {what}").help(help), self.site))
    }

    fn operand(&mut self, value: ValueId) -> usize {
        let operands = &mut self.done.operands;
        operands.iter().position(|&known| known == value).unwrap_or_else(|| {
            operands.push(value);
            operands.len() - 1
        })
    }

    fn term(&mut self, value: ValueId) -> TermId {
        self.terms.get(&value).copied().unwrap_or_else(|| {
            let term =
                self.program.constant(value).cloned().map_or_else(|| Term::Scalar(self.operand(value)), Term::Constant);
            self.done.body.add(term, self.program.ty(value).clone())
        })
    }

    fn add(&mut self, op: Op, args: &[TermId], ty: Type) -> TermId {
        self.done.body.add(Term::Apply(op, args.into()), ty)
    }

    fn truth(&mut self, holds: bool) -> TermId {
        self.done.body.add(Term::Constant(Constant::Bool(holds)), Type::Bool)
    }

    fn as_term(&mut self, guard: &[(TermId, bool)]) -> TermId {
        let never = self.truth(false);
        match guard {
            [] => self.truth(true),
            [(only, true)] => *only,
            [(test, holds), rest @ ..] => {
                let rest = self.as_term(rest);
                self.add(Op::Choose, &if *holds { [*test, rest, never] } else { [*test, never, rest] }, Type::Bool)
            }
        }
    }

    /// `a && b` becomes two tests, of which one may depend on a single end.
    fn narrowed(&mut self, mut guard: Guard, test: TermId, holds: bool) -> Guard {
        let never = self.truth(false);
        match &self.done.body.terms[test].0 {
            Term::Apply(Op::Choose, args) if holds && args[2] == never && guard.len() < MOST_TESTS => {
                let (first, second) = (args[0], args[1]);
                let guard = self.narrowed(guard, first, true);
                self.narrowed(guard, second, true)
            }
            _ => {
                guard.push((test, holds));
                guard
            }
        }
    }

    fn block(&mut self, block: &Block, mut guard: Guard) -> Result<(), Refusal> {
        for statement in &block.statements {
            let after = match statement {
                Statement::Apply(apply) => {
                    self.apply(apply, &guard)?;
                    continue;
                }
                Statement::If { condition, then, otherwise, after } => {
                    let test = self.term(*condition);
                    for (way, holds) in [(then, true), (otherwise, false)] {
                        let narrowed = self.narrowed(guard.clone(), test, holds);
                        self.block(way, narrowed)?;
                    }
                    *after
                }
                Statement::Region { body, after } => self.block(body, guard.clone()).map(|()| *after)?,
                _ => return self.refuse("hold a loop"),
            };
            let arrivals = self.arrivals.remove(&after).unwrap_or_default();
            if arrivals.is_empty() {
                return Ok(());
            }
            self.receive(after, &arrivals, guard.len())?;
            // A `return` inside an `if` has taken some edges elsewhere.
            if matches!(statement, Statement::If { .. })
                && self.arrivals.values().flatten().any(|way| way.0.starts_with(&guard))
            {
                let (always, mut any) = (self.truth(true), self.truth(false));
                for (way, _) in &arrivals {
                    let taken = self.as_term(&way[guard.len()..]);
                    any = self.add(Op::Choose, &[taken, always, any], Type::Bool);
                }
                guard.push((any, true));
            }
        }
        if let Some(exit) = &block.exit {
            self.arrivals
                .entry(exit.label)
                .or_default()
                .push((guard, exit.values.iter().map(|operand| operand.value).collect()));
        }
        Ok(())
    }

    /// The first `shared` tests of all the ways' guards are the same.
    fn receive(&mut self, label: Label, arrivals: &[(Guard, Vec<ValueId>)], shared: usize) -> Result<(), Refusal> {
        for (position, &receiver) in self.program.receivers[label].iter().enumerate() {
            let ty = self.program.ty(receiver);
            if !ty.is_scalar() {
                return self.refuse(&format!("choose {} with an `if`", ty.described()));
            }
            let mut chosen = None;
            // A way that an earlier error has spoilt brings no values.
            for (guard, values) in arrivals.iter().rev().filter(|way| position < way.1.len()) {
                let mut given = self.term(values[position]);
                if *ty == Type::Float && self.program.ty(values[position]) != ty {
                    given = self.add(Op::Cast(Type::Float), &[given], Type::Float);
                }
                chosen = Some(chosen.map_or(given, |otherwise| {
                    let taken = self.as_term(&guard[shared..]);
                    self.add(Op::Choose, &[taken, given, otherwise], ty.clone())
                }));
            }
            self.terms.extend(chosen.map(|term| (receiver, term)));
        }
        Ok(())
    }

    fn apply(&mut self, apply: &Apply, guard: &Guard) -> Result<(), Refusal> {
        self.site = apply.site;
        let (args, ty) = (apply.args.iter().map(|arg| arg.value).collect::<Vec<_>>(), self.program.ty(apply.result));
        let is_invariant = args.iter().all(|arg| !self.terms.contains_key(arg) || self.guarded.contains_key(arg));
        let is_fixed = !args.iter().any(|arg| self.terms.contains_key(arg));
        let on_scalars =
            |from: usize| ty.is_scalar() && args[from..].iter().all(|&arg| self.program.ty(arg).is_scalar());
        let is_scalar_code = match apply.op {
            Op::EdgeUpdate(vector, at) => return self.update(vector, at, args[0], guard.clone()),
            Op::Cell(_) | Op::Int(_) | Op::Choose | Op::Cast(_) | Op::ToIndex => on_scalars(0),
            Op::Element => !self.terms.contains_key(&args[0]),
            Op::ExpectSize(_) => false,
            _ if apply.op.is(Conduct::Effect) => {
                return self.refuse("print, assert, draw random numbers, or use files or the clock");
            }
            _ => false,
        };
        if is_invariant && !is_scalar_code || is_fixed && (guard.is_empty() || apply.op.is(Conduct::Total)) {
            self.hoist(apply.clone());
            return Ok(());
        }
        self.guarded.extend(is_invariant.then(|| (apply.result, apply.clone())));
        if !is_scalar_code {
            return self.refuse("make a matrix, a List or a String for each edge, or index a List by it");
        }
        let term = match apply.op {
            Op::Element => Term::Element(self.operand(args[0]), args[1..].iter().map(|&arg| self.term(arg)).collect()),
            _ => Term::Apply(apply.op.clone(), args.iter().map(|&arg| self.term(arg)).collect()),
        };
        let term = self.done.body.add(term, ty.clone());
        self.terms.insert(apply.result, term);
        if !apply.op.is(Conduct::Total) {
            self.done.body.actions.push(Action { guard: guard.clone(), effect: Effect::Check(term, apply.site) });
        }
        if self.done.body.terms.len() > MOST_TERMS {
            self.refuse(&format!("have more than {MOST_TERMS} operations"))
        } else {
            Ok(())
        }
    }

    fn hoist(&mut self, apply: Apply) {
        for arg in &apply.args {
            self.guarded.remove(&arg.value).into_iter().for_each(|needed| self.hoist(needed));
        }
        self.terms.remove(&apply.result);
        self.done.fixed.push(apply);
    }

    fn update(&mut self, vector: usize, at: End, value: ValueId, mut guard: Guard) -> Result<(), Refusal> {
        let (value, combine) = (self.term(value), self.done.body.vectors[vector]);
        // Most candidates for a minimum lose against the old value, and then need not be recorded.
        if combine != Combine::Add {
            let vertex = self.done.body.add(Term::Vertex(at), Type::Int);
            let old = self.done.body.add(Term::Element(vector, [vertex].into_iter().collect()), Type::Float);
            let loses = if combine == Combine::Min { Cell::GreaterOrEqual } else { Cell::LessOrEqual };
            guard.push((self.add(Op::Cell(loses), &[value, old], Type::Bool), false));
        }
        self.done.body.actions.push(Action { guard, effect: Effect::Update { vector, at, value } });
        Ok(())
    }
}
