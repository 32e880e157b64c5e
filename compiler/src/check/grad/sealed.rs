//! Code that derivatives do not enter, such as an iteration whose steps say nothing about how its answer moves.
//!
//! Standard modules write `_without_derivative(() => e)` for a constant, and `_self_adjoint(f, x)` for `f(x)`, where `f` is linear
//! and symmetric, so that it is its own derivative rule. `_refusing_grad(name, () => e)` is an error if a derivative must pass.
//! Each is one statement until the outermost `grad` copies it.

use std::rc::Rc;

use super::Reverse;
use crate::base::facts::Facts;
use crate::check::Checker;
use crate::check::call::Arg;
use crate::check::value::Val;
use crate::ops::{Op, Seal};
use crate::program::{Block, ValueId};

pub struct Sealed {
    body: Block,
    /// Its argument, if it has one, and what it reads from outside.
    inputs: Vec<ValueId>,
    result: ValueId,
}

impl<'a> Checker<'a> {
    pub(in crate::check) fn seal(&mut self, seal: Seal, function: &Arg<'a>, argument: Option<&Arg<'a>>) -> Val<'a> {
        let (span, given) = (function.span, argument.and_then(|argument| argument.value.data()));
        let call = |checker: &mut Self, argument: Option<ValueId>| {
            let args = argument.map(|value| Arg { name: None, value: Val::Data(value), span });
            checker.call(&function.value, args.into_iter().collect(), span)
        };
        if self.grad_depth == 0 {
            return call(self, given);
        }
        let first_own = self.program.values.len();
        // On the way back it gets a derivative, of which only the type is sure to be the same.
        let stand_in = given.map(|given| self.new_value(self.ty(given).clone(), Facts::Unknown));
        let (body, result) = self.in_block(false, |checker| {
            let result = call(checker, stand_in);
            checker.pack(span, &result)
        });
        let Some(result) = result else { return Val::Poison };
        let mut outer = [body.reads(), vec![result]].concat();
        outer.retain(|&value| value < first_own && self.program.constant(value).is_none());
        outer.sort_unstable();
        outer.dedup();
        let number = self.sealed.len();
        self.sealed.push(Rc::new(Sealed { body, inputs: stand_in.into_iter().chain(outer.clone()).collect(), result }));
        let args: Vec<ValueId> = given.into_iter().chain(outer).collect();
        let value = self.emit_sealed(number, seal, &args);
        self.unpack(value)
    }

    fn emit_sealed(&mut self, number: usize, seal: Seal, args: &[ValueId]) -> ValueId {
        let result = self.sealed[number].result;
        let value = self.emit_total(Op::Sealed(number, seal), args, self.ty(result).clone());
        if self.program.constant(result).is_none() {
            self.program.values[value].facts = self.facts(result).clone();
        }
        value
    }
}

impl Reverse<'_, '_> {
    /// Sealed code on these operands, which is spelled out unless another `grad` has yet to pass over it.
    pub(super) fn run_sealed(&mut self, number: usize, seal: &Seal, args: &[ValueId]) -> Option<ValueId> {
        if self.checker.grad_depth > 0 {
            return Some(self.checker.emit_sealed(number, seal.clone(), args));
        }
        let sealed = self.checker.sealed[number].clone();
        let outer =
            std::mem::replace(&mut self.values, sealed.inputs.iter().copied().zip(args.iter().copied()).collect());
        let copied = sealed.body.statements.iter().try_for_each(|statement| self.copy(statement));
        let result = self.value(sealed.result);
        self.values = outer;
        copied.map(|()| result)
    }
}
