//! `grad`: reverse mode on the checked program, before any planning, so that derivatives are optimized like all else.
//!
//! The function is checked once, as a *template*. A copy of it gives the value, and then each of its statements, last
//! first, adds to the derivatives by its operands. What a branch or a round of a loop computed is gone by then, so it
//! is computed again; a loop keeps only what it carries from round to round.

mod activity;
mod control;
mod copy;
mod rules;
mod sealed;
mod slopes;
mod tape;

use marlin_grammar::Span;
use rustc_hash::FxHashMap;

use super::Checker;
use super::call::Arg;
use super::scope::Scope;
use super::value::Val;
use crate::base::facts::{Constant, Facts};
use crate::base::types::Type;
use crate::fault;
use crate::program::{Block, Jump, Label, Statement, ValueId};
use activity::Activity;
use control::Ending;

pub(super) use sealed::Sealed;

/// The derivative by each value of the template that has one so far.
type Slopes = FxHashMap<ValueId, ValueId>;

struct Reverse<'c, 'a> {
    checker: &'c mut Checker<'a>,
    /// The scope of `stdlib/derivatives.marlin`.
    rules: Scope,
    activity: Activity,
    /// What stands for each of the template's values and labels in the latest copy.
    values: FxHashMap<ValueId, ValueId>,
    labels: FxHashMap<Label, Label>,
    slopes: Slopes,
    /// Whether what is being copied has run before, so that its effects must not happen again.
    is_replay: bool,
    /// The results of the statements that a replay leaves out, each with the List and the index of its note, if it has one.
    replayed: FxHashMap<ValueId, Option<[ValueId; 2]>>,
}

impl<'a> Checker<'a> {
    pub(super) fn grad(&mut self, args: &[Arg<'a>], span: Span) -> Val<'a> {
        let (Some((function, given @ [_, ..])), true) = (args.split_first(), args.iter().all(|arg| arg.name.is_none()))
        else {
            return self.fail_here(
                fault!("`grad` takes a function and then its arguments, without names")
                    .help("write `val (loss, dW) = grad(W => ..., W)`"),
            );
        };
        let Some(forms) = given.iter().map(|arg| self.differentiable(arg)).collect::<Option<Vec<_>>>() else {
            return Val::Poison;
        };
        // Each field of a record has a derivative of its own, so that one which changes leaves the others alone.
        let actual: Vec<ValueId> = forms.iter().flat_map(Val::leaves).collect();
        let formed = |leaves: &[ValueId]| {
            let mut leaves = leaves.iter().copied();
            forms.iter().map(|form| form.renumbered(&mut |own| leaves.next().unwrap_or(own))).collect::<Vec<_>>()
        };
        // Values of their own keep the arguments apart from the same values where the function sees them from outside.
        let stand_in = |&value: &ValueId| {
            let facts =
                Some(self.facts(value).clone()).filter(|facts| facts.constant().is_none()).unwrap_or(Facts::Unknown);
            self.new_value(self.ty(value).clone(), facts)
        };
        let inputs: Vec<ValueId> = actual.iter().map(stand_in).collect();
        let gaps = self.gaps();
        self.grad_depth += 1;
        let (template, result) = self.in_block(false, |checker| {
            let arg = |(value, arg): (Val<'a>, &Arg)| Arg { name: None, value, span: arg.span };
            let args = formed(&inputs).into_iter().zip(given).map(arg).collect();
            let result = checker.call(&function.value, args, span);
            match checker.type_of(&result) {
                Some(ty) if ty.is_scalar() => result.data().map(|result| checker.widen(result, &Type::Float)),
                _ => {
                    let help = Some("reduce it with `sum` or `mean`; a 1×1 matrix becomes a number with `scalar`");
                    checker.mismatch(function.span, &result, "the function given to `grad` must give a Float", help)
                }
            }
        });
        self.grad_depth -= 1;
        let Some(result) = result.filter(|_| self.gaps() == gaps) else { return Val::Poison };
        let (site, end, seed) = (self.site, self.new_label(Vec::new()), self.constant(Constant::Float(1.0)));
        let activity = Activity::of(&self.program, &template, &inputs);
        let (values, (labels, slopes, replayed)) = (inputs.iter().copied().zip(actual).collect(), Default::default());
        let rules = self.modules.derivatives.map(|file| self.module_scope(file)).unwrap_or_default();
        let mut reverse =
            Reverse { checker: self, rules, activity, values, labels, slopes, is_replay: false, replayed };
        let exit = Jump { label: end, values: vec![result.into()] };
        let outcome = reverse
            .through(&template.statements, Some(&exit), &[(end, Ending::Seeds(vec![Some(seed)]))])
            .and_then(|()| {
                reverse.checker.site = site;
                let value = Val::Data(reverse.value(result));
                let slope = |&input: &ValueId| {
                    let (slope, like) = (reverse.slope_or_zero(input)?, reverse.value(input));
                    reverse.finished(slope, like)
                };
                let slopes: Vec<ValueId> = inputs.iter().map(slope).collect::<Option<_>>()?;
                Some([vec![value], formed(&slopes)].concat())
            });
        outcome.map_or(Val::Poison, |items| Val::Tuple(items, None))
    }

    /// `_recomputing(() => e)`: nothing inside `e` is kept for the way back, unless one plan has both ways.
    /// `_apart` is the same, and outside `grad` has plans of its own, so that its changing sizes leave those around it alone.
    pub(super) fn recomputing(&mut self, function: &Arg<'a>, is_apart: bool) -> Val<'a> {
        let call = |checker: &mut Self| checker.call(&function.value, Vec::new(), function.span);
        if self.grad_depth == 0 && !is_apart {
            return call(self);
        }
        let (body, result) = self.in_block(false, call);
        let Some(result) = result.data() else { return Val::Poison };
        let receiver = self.new_value(self.ty(result).clone(), self.facts(result).clone());
        let after = self.new_label(vec![receiver]);
        let exit = Some(Jump { label: after, values: vec![result.into()] });
        self.push(Statement::Region { body: Block { exit, ..body }, after });
        Val::Data(receiver)
    }

    fn differentiable(&mut self, arg: &Arg<'a>) -> Option<Val<'a>> {
        let Some(ty) = self.type_of(&arg.value).as_ref().and_then(slopes::type_for) else {
            let needed = "`grad` needs Floats, matrices, or Lists, tuples or records of those";
            return self.mismatch(arg.span, &arg.value, needed, None).map(Val::Data);
        };
        Some(self.widen_parts(&arg.value, &ty))
    }
}

impl Reverse<'_, '_> {
    /// What is not the template's own stands for itself.
    fn value(&self, template: ValueId) -> ValueId {
        self.values.get(&template).copied().unwrap_or(template)
    }

    fn ty(&self, value: ValueId) -> Type {
        self.checker.ty(value).clone()
    }

    fn refuse<T>(&mut self, what: &str) -> Option<T> {
        let help = "compute this outside the function, if the derivative need not pass through it";
        self.checker.fail_here(fault!("`grad` cannot pass through {what}").help(help));
        None
    }
}
