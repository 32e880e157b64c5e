//! Turns a function of Floats, as given to `map` or `outer`, into a formula on whole matrices.

use rustc_hash::FxHashMap;

use super::Checker;
use super::call::Arg;
use super::value::Val;
use crate::base::facts::{Element, Facts, Precision};
use crate::base::types::Type;
use crate::ops::{Cell, Conduct, Formula, FormulaOutput, IntOp, Op, Term};
use crate::program::{Apply, Block, Program, Statement, ValueId};

impl<'a> Checker<'a> {
    /// `function` on each element of the matrices, or `fallback()` if it is more than a formula.
    pub(super) fn lift(&mut self, function: &Arg<'a>, fallback: &Arg<'a>, matrices: &[Arg<'a>]) -> Val<'a> {
        let span = function.span;
        let elements: Vec<_> = matrices.iter().map(|_| self.new_value(Type::Float, Facts::Unknown)).collect();
        let args = elements.iter().map(|&element| Arg { name: None, value: Val::Data(element), span }).collect();
        let (body, result) = self.in_block(false, |checker| checker.call_pure(&function.value, args, span));
        let Some(result) = result.data().filter(|&result| self.ty(result).is_scalar()) else {
            return self.mismatch(span, &result, "what the function gives must be a number", None).into();
        };
        let mut lifter = Lifter::new(&self.program);
        for (input, &element) in elements.iter().enumerate() {
            let term = lifter.formula.push(Term::Stream(input, Precision::F64));
            lifter.varying.insert(element, term);
        }
        if lifter.block(&body, false).is_none() {
            return self.call(&fallback.value, Vec::new(), span);
        }
        let element = if *self.ty(result) == Type::Bool { Element::Mask } else { Element::F64 };
        let term = lifter.term(result);
        let Lifter { mut formula, scalars, fixed, .. } = lifter;
        formula.outputs.push(FormulaOutput { term, element });
        fixed.into_iter().for_each(|apply| self.push(Statement::Apply(apply)));
        let operands =
            [matrices.iter().flat_map(|matrix| matrix.value.leaves()).collect(), self.floats(&scalars)].concat();
        self.emit(Op::Map(formula.into()), &operands, Type::Matrix).into()
    }
}

struct Lifter<'p> {
    program: &'p Program,
    formula: Formula,
    /// The term of each value that differs from element to element.
    varying: FxHashMap<ValueId, usize>,
    scalars: Vec<ValueId>,
    /// Work that is the same for every element, to be done once beforehand.
    fixed: Vec<Apply>,
}

impl<'p> Lifter<'p> {
    fn new(program: &'p Program) -> Self {
        let (formula, varying, scalars, fixed) = Default::default();
        Lifter { program, formula, varying, scalars, fixed }
    }

    fn term(&mut self, value: ValueId) -> usize {
        self.varying.get(&value).copied().unwrap_or_else(|| {
            self.scalars.push(value);
            self.formula.push(Term::Scalar(self.scalars.len() - 1))
        })
    }

    fn define(&mut self, result: ValueId, cell: Cell, args: impl IntoIterator<Item = ValueId>) {
        let args = args.into_iter().map(|arg| self.term(arg)).collect();
        let term = self.formula.push(Term::Apply(cell, args, Precision::F64));
        self.varying.insert(result, term);
    }

    /// Both ways of an `if` are computed for every element, so nothing `in_branch` may be able to fail.
    fn block(&mut self, block: &Block, in_branch: bool) -> Option<()> {
        for statement in &block.statements {
            match statement {
                Statement::Apply(apply) => self.apply(apply, in_branch)?,
                Statement::If { condition, then, otherwise, after } => {
                    let [a, b] = [then, otherwise].map(|way| way.exit.as_ref().filter(|exit| exit.label == *after));
                    self.block(then, true)?;
                    self.block(otherwise, true)?;
                    for (&receiver, (a, b)) in
                        self.program.receivers[*after].iter().zip(a?.values.iter().zip(&b?.values))
                    {
                        self.program.ty(receiver).is_scalar().then_some(())?;
                        self.define(receiver, Cell::Where, [*condition, a.value, b.value]);
                    }
                }
                _ => return None,
            }
        }
        Some(())
    }

    fn apply(&mut self, apply: &Apply, in_branch: bool) -> Option<()> {
        let args = || apply.args.iter().map(|arg| arg.value);
        if !args().any(|arg| self.varying.contains_key(&arg)) {
            let on_scalars = args().all(|arg| self.program.ty(arg).is_scalar());
            let harmless = !apply.op.is(Conduct::Effect) && (!in_branch || on_scalars && apply.op.is(Conduct::Total));
            return harmless.then(|| self.fixed.push(apply.clone()));
        }
        let cell = match apply.op {
            _ if !self.program.ty(apply.result).is_scalar() => return None,
            Op::Cell(cell) => cell,
            Op::Choose => Cell::Where,
            Op::Cast(Type::Float) => Cell::Copy,
            // Floats could not stand in for large Ints, but they can for Bools.
            Op::Int(test @ (IntOp::Equal | IntOp::NotEqual))
                if args().any(|arg| *self.program.ty(arg) == Type::Bool) =>
            {
                test.on_floats()
            }
            _ => return None,
        };
        self.define(apply.result, cell, args());
        Some(())
    }
}
