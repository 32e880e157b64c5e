//! Derivatives as values: their types, their zeros and their sums. One by a List or a tuple is a List or a tuple.

use super::Reverse;
use crate::base::facts::{Constant, Facts};
use crate::base::types::{Fields, Type};
use crate::check::call::Arg;
use crate::check::value::Val;
use crate::ops::{Cell, Op};
use crate::program::{Block, Collect, Collection, Jump, Statement, ValueId};

/// The type that an argument is widened to, if it can have a derivative.
pub fn type_for(ty: &Type) -> Option<Type> {
    Some(type_of_slope(ty)).filter(|slope| ty.widens_to(slope))
}

/// A graph has the derivative by its weights. A part that has none gets a Float that is never looked at.
pub fn type_of_slope(ty: &Type) -> Type {
    match ty {
        Type::Matrix | Type::Graph => Type::Matrix,
        Type::List(item) => Type::List(type_of_slope(item).into()),
        Type::Tuple(items, fields) => Type::Tuple(items.iter().map(type_of_slope).collect(), fields.clone()),
        _ => Type::Float,
    }
}

impl<'a> Reverse<'_, 'a> {
    pub(super) fn rule(&self, name: &str) -> Option<Val<'a>> {
        self.rules.lookup(name).map(|slot| self.checker.bindings[slot].value.clone())
    }

    pub(super) fn call(&mut self, function: &Val<'a>, args: impl IntoIterator<Item = Val<'a>>) -> Option<ValueId> {
        // A place inside a standard module leaves the site at the statement that is being differentiated.
        let Val::Closure(closure) = function else { return None };
        let span = closure.function.body.span;
        self.checker
            .call(function, args.into_iter().map(|value| Arg { name: None, value, span }).collect(), span)
            .data()
    }

    pub(super) fn helper(&mut self, name: &str, args: &[ValueId]) -> Option<ValueId> {
        self.call(&self.rule(name)?, args.iter().copied().map(Val::Data))
    }

    /// The List of what `item` gives for each index.
    pub(super) fn list(
        &mut self,
        count: ValueId,
        item: impl FnOnce(&mut Self, ValueId) -> Option<ValueId>,
    ) -> Option<ValueId> {
        let (body, made) = self.nested(Block::default(), true, |this| {
            let index = this.checker.new_value(Type::Int, Facts::Unknown);
            let item = item(this, index)?;
            Some((index, item, this.checker.new_value(this.ty(item), Facts::Unknown)))
        });
        let (index, value, receiver) = made?;
        let (item, result) = (
            self.checker.new_label(vec![receiver]),
            self.checker.new_value(Type::List(self.ty(value).into()), Facts::Unknown),
        );
        let body = Block { exit: Some(Jump { label: item, values: vec![value.into()] }), ..body };
        self.checker.push(Statement::Collect(Collect {
            kind: Collection::List,
            count,
            index,
            body,
            item,
            result,
            site: self.checker.site,
        }));
        Some(result)
    }

    pub(super) fn item(&mut self, list: ValueId, index: ValueId) -> Option<ValueId> {
        let Type::List(item) = self.ty(list) else { return None };
        self.checker.emit(Op::ListGet, &[list, index], (*item).clone())
    }

    pub(super) fn field(&mut self, tuple: ValueId, position: usize) -> Option<ValueId> {
        let Type::Tuple(items, _) = self.ty(tuple) else { return None };
        self.checker.emit(Op::Field(position), &[tuple], items[position].clone())
    }

    pub(super) fn tuple(&mut self, items: &[ValueId], fields: Fields) -> Option<ValueId> {
        self.checker.emit(Op::Pack, items, Type::Tuple(items.iter().map(|&item| self.ty(item)).collect(), fields))
    }

    /// Applies `leaf` to the matching numbers and matrices of values of one structure.
    fn each_part<const N: usize>(
        &mut self,
        values: [ValueId; N],
        leaf: fn(&mut Self, [ValueId; N]) -> Option<ValueId>,
    ) -> Option<ValueId> {
        let inner = |this: &mut Self, part: &dyn Fn(&mut Self, ValueId) -> Option<ValueId>| {
            let parts: Vec<ValueId> = values.iter().map(|&value| part(this, value)).collect::<Option<_>>()?;
            this.each_part(parts.try_into().ok()?, leaf)
        };
        match self.ty(values[0]) {
            Type::List(_) => {
                let length = self.checker.emit(Op::ListLength, &values[..1], Type::Int)?;
                self.list(length, |this, index| inner(this, &|this, list| this.item(list, index)))
            }
            Type::Tuple(types, fields) => {
                let items = (0..types.len()).map(|position| inner(self, &|this, tuple| this.field(tuple, position)));
                let items: Vec<ValueId> = items.collect::<Option<_>>()?;
                self.tuple(&items, fields)
            }
            _ => leaf(self, values),
        }
    }

    pub(super) fn zero_like(&mut self, value: ValueId) -> Option<ValueId> {
        self.each_part([value], |this, [like]| match this.ty(like) {
            Type::Matrix => this.helper("zeros_like", &[like]),
            Type::Graph => this.helper("zeros_like_weights", &[like]),
            _ => Some(this.checker.constant(Constant::Float(0.0))),
        })
    }

    pub(super) fn sum(&mut self, a: ValueId, b: ValueId) -> Option<ValueId> {
        self.each_part([a, b], |this, terms| this.checker.cell(Cell::Add, &terms))
    }

    /// As `grad` gives it: dense, and in its argument's precision.
    pub(super) fn finished(&mut self, slope: ValueId, like: ValueId) -> Option<ValueId> {
        self.each_part([slope, like], |this, both| {
            if this.checker.is_matrix(both[0]) { this.helper("shaped_like", &both) } else { Some(both[0]) }
        })
    }

    pub(super) fn slope_or_zero(&mut self, template: ValueId) -> Option<ValueId> {
        match self.slopes.get(&template) {
            Some(&slope) => Some(slope),
            None if self.outline(template).is_some() => self.helper("no_entries_like", &[self.value(template)]),
            None => self.zero_like(self.value(template)),
        }
    }

    fn outline(&self, template: ValueId) -> Option<(&'static str, Vec<ValueId>)> {
        self.activity.outline(&self.checker.program, template, self.checker.grad_depth == 0)
    }

    /// Adds to the derivative by a value of the template, if that needs one.
    pub(super) fn credit(&mut self, template: ValueId, slope: ValueId) -> Option<()> {
        let template = self.activity.owner(template);
        if self.activity.active.contains(&template) {
            let mut slope = self.checker.widen(slope, &type_of_slope(&self.ty(template)));
            // A sum over a loop's rounds is stored, and would be dense.
            if self.checker.program.values[template].depth < self.checker.loop_depth
                && let Some((rule, operands)) = self.outline(template)
            {
                let args: Vec<_> = [slope].into_iter().chain(operands.iter().map(|&own| self.value(own))).collect();
                slope = self.helper(rule, &args)?;
            }
            let total = self.slopes.get(&template).copied().map_or(Some(slope), |earlier| self.sum(earlier, slope))?;
            self.slopes.insert(template, total);
        }
        Some(())
    }
}
