//! Values as the checker sees them. Tuples and functions exist only here.

use std::rc::Rc;
use std::sync::Arc;

use marlin_grammar::Span;
use marlin_grammar::ast::Function;

use super::Checker;
use super::scope::{Scope, Slot};
use crate::base::facts::Constant;
use crate::base::types::{Fields, Type};
use crate::fault;
use crate::ops::Op;
use crate::program::ValueId;

#[derive(Clone)]
pub enum Val<'a> {
    /// What loops and `print` give, and what stands for a standard function's argument that was left out.
    Nothing,
    Data(ValueId),
    Tuple(Vec<Val<'a>>, Fields),
    Closure(Rc<Closure<'a>>),
    Primitive(Arc<str>),
    /// Control has left through `return`, `break` or `continue`.
    Never,
    /// An error has been reported.
    Poison,
}

pub struct Closure<'a> {
    pub name: Option<Arc<str>>,
    pub function: &'a Function,
    pub scope: Scope,
    /// The first slot that was declared after it.
    pub limit: Slot,
}

impl Val<'_> {
    /// `None` for what cannot exist at run time.
    pub fn ty(&self, of_data: &impl Fn(ValueId) -> Type) -> Option<Type> {
        match self {
            Val::Nothing => Some(Type::Nothing),
            Val::Data(value) => Some(of_data(*value)),
            Val::Tuple(items, fields) => {
                Some(Type::Tuple(items.iter().map(|item| item.ty(of_data)).collect::<Option<_>>()?, fields.clone()))
            }
            _ => None,
        }
    }

    pub fn data(&self) -> Option<ValueId> {
        if let Val::Data(value) = self { Some(*value) } else { None }
    }

    pub fn is_function(&self) -> bool {
        matches!(self, Val::Closure(_) | Val::Primitive(_))
    }

    /// Whether nothing more should be reported about it.
    pub fn is_void(&self) -> bool {
        match self {
            Val::Tuple(items, _) => items.iter().any(Val::is_void),
            _ => matches!(self, Val::Poison | Val::Never),
        }
    }

    /// The same form of other run-time values, which `number` gives in order.
    pub fn renumbered(&self, number: &mut impl FnMut(ValueId) -> ValueId) -> Self {
        match self {
            Val::Data(value) => Val::Data(number(*value)),
            Val::Tuple(items, fields) => {
                Val::Tuple(items.iter().map(|item| item.renumbered(number)).collect(), fields.clone())
            }
            other => other.clone(),
        }
    }

    /// The run-time values that it consists of.
    pub fn leaves(&self) -> Vec<ValueId> {
        match self {
            Val::Tuple(items, _) => items.iter().flat_map(Val::leaves).collect(),
            _ => self.data().into_iter().collect(),
        }
    }
}

impl From<Option<ValueId>> for Val<'_> {
    fn from(value: Option<ValueId>) -> Self {
        value.map_or(Val::Poison, Val::Data)
    }
}

impl<'a> Checker<'a> {
    pub(super) fn type_of(&self, value: &Val) -> Option<Type> {
        value.ty(&|data| self.ty(data).clone())
    }

    pub(super) fn describe(&self, value: &Val) -> String {
        match self.type_of(value) {
            Some(ty) => ty.described(),
            None if value.is_function() => "a function".into(),
            None if matches!(value, Val::Tuple(_, Some(_))) => "a record that holds a function".into(),
            None => "a tuple that holds a function".into(),
        }
    }

    /// Reports that `value` is not what is `needed`.
    pub(super) fn mismatch(&mut self, span: Span, value: &Val, needed: &str, help: Option<&str>) -> Option<ValueId> {
        if !value.is_void() {
            let help = help.or(value.is_function().then_some("to call it, give its arguments in parentheses"));
            let fault = fault!("{needed}, but this is {}", self.describe(value));
            self.fail(span, fault.help_if(help.is_some(), help.unwrap_or_default()));
            self.last_error_holds_for_any_call();
        }
        None
    }

    /// `value` widened to `ty`. If it cannot be, the error says that `who` needs that type.
    pub(super) fn expect(&mut self, span: Span, value: &Val, ty: &Type, who: &dyn Fn() -> String) -> Option<ValueId> {
        let found = value.data().map(|value| self.ty(value).clone());
        if let Some(value) = value.data().filter(|&value| self.ty(value).widens_to(ty)) {
            return Some(self.widen(value, ty));
        }
        let help = match (found, ty) {
            (Some(Type::Float), Type::Int) => {
                Some("convert it with `int(x)`; `/`, `floor`, reductions, elements, and vars ever given one are Floats")
            }
            (Some(Type::Matrix), Type::Bool) => {
                Some("reduce a mask with `any` or `all`, or pick elements with `where`")
            }
            (Some(Type::Matrix), Type::Int | Type::Float) => Some("a 1×1 matrix becomes a number with `scalar(M)`"),
            (None, Type::Bool) if matches!(value, Val::Tuple(_, Some(_))) => Some("compare with `==`"),
            (Some(Type::Int | Type::Float), Type::Bool) => Some("compare it, as in `x != 0`"),
            (Some(Type::Int | Type::Float), Type::Matrix) => Some("`[x]` is a 1×1 matrix"),
            _ => None,
        };
        self.mismatch(span, value, &format!("{} must be {}", who(), ty.described()), help)
    }

    pub(super) fn widen(&mut self, value: ValueId, ty: &Type) -> ValueId {
        if let (Some(&Constant::Bool(truth)), Type::Float) = (self.program.constant(value), ty) {
            // Apart from the numbers 0 and 1, so that what is made from it can still select as a mask.
            let known = self.indexing.truths.get(&truth).copied();
            let float = known.unwrap_or_else(|| self.new_constant(Constant::Float(truth.into())));
            return *self.indexing.truths.entry(truth).or_insert(float);
        }
        if self.ty(value) == ty { value } else { self.emit_total(Op::Cast(ty.clone()), &[value], ty.clone()) }
    }

    /// Widens each part of a value to the matching part of `ty`.
    pub(super) fn widen_parts(&mut self, value: &Val<'a>, ty: &Type) -> Val<'a> {
        match (value, ty) {
            (Val::Tuple(items, fields), Type::Tuple(types, _)) => Val::Tuple(
                items.iter().zip(types.iter()).map(|(item, ty)| self.widen_parts(item, ty)).collect(),
                fields.clone(),
            ),
            (Val::Data(value), _) => Val::Data(self.widen(*value, ty)),
            _ => value.clone(),
        }
    }

    /// Makes one run-time value of anything that has a type.
    pub(super) fn pack(&mut self, span: Span, value: &Val) -> Option<ValueId> {
        match value {
            Val::Data(value) => Some(*value),
            Val::Nothing => Some(self.constant(Constant::Nothing)),
            Val::Tuple(items, _) => {
                let parts: Vec<_> = items.iter().map(|item| self.pack(span, item)).collect::<Option<_>>()?;
                let ty = self.type_of(value)?;
                Some(self.emit_total(Op::Pack, &parts, ty))
            }
            _ => self.mismatch(span, value, "a value is needed", Some("functions exist only while compiling")),
        }
    }

    pub(super) fn unpack(&mut self, value: ValueId) -> Val<'a> {
        match self.ty(value).clone() {
            Type::Nothing => Val::Nothing,
            Type::Tuple(types, fields) => {
                let field = |(position, ty): (usize, &Type)| {
                    let field = self.emit_total(Op::Field(position), &[value], ty.clone());
                    self.unpack(field)
                };
                Val::Tuple(types.iter().enumerate().map(field).collect(), fields)
            }
            _ => Val::Data(value),
        }
    }
}
