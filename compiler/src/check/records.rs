//! Records, and the functions that take any nesting of records, tuples and Lists.

use std::sync::Arc;

use marlin_grammar::Span;
use marlin_grammar::ast::{Expr, Name};

use super::call::Arg;
use super::value::Val;
use super::{Checker, hints};
use crate::base::diagnostic::quoted_list;
use crate::base::facts::Constant;
use crate::base::types::Type;
use crate::fault;
use crate::ops::{Cell, Op};
use crate::program::{Collection, ValueId};

/// What is done to the parts of forms.
#[derive(Clone, Copy)]
struct Walk<'w, 'a> {
    leaf: &'w Val<'a>,
    /// With this, each part gives a tuple, and so does the whole. It is called for Lists, with both functions first.
    lists: Option<&'w Val<'a>>,
}

impl<'a> Checker<'a> {
    pub(super) fn record(&mut self, fields: &'a [(Name, Expr)]) -> Val<'a> {
        let items = fields.iter().map(|(_, value)| self.operand(value)).collect();
        Val::Tuple(items, Some(fields.iter().map(|(name, _)| name.text.clone()).collect()))
    }

    /// The field that `owner.name` reads, or `None` if the name is a function's.
    pub(super) fn after_dot(&mut self, owner: &Val<'a>, name: &Name, has_arguments: bool) -> Option<Val<'a>> {
        let is_function = self.scope.find(&name.text, |slot| self.bindings[slot].value.is_function()).is_some();
        match owner {
            Val::Tuple(items, Some(names)) => match names.iter().position(|own| *own == name.text) {
                Some(position) => {
                    self.note_field(name.span, &items[position]);
                    Some(items[position].clone())
                }
                None => (!is_function).then(|| self.no_field(names, name)),
            },
            // It might have been a record.
            _ if owner.is_void() && !(is_function && has_arguments) => Some(Val::Poison),
            _ if self.scope.lookup(&name.text).is_some() || self.is_standard(name.span) => None,
            _ => {
                let defined_later = self.modules.exports(name.span.file).any(|def| def.text == name.text);
                Some(self.fail(name.span, hints::unknown_name(&name.text, defined_later, &self.scope.visible_names())))
            }
        }
    }

    pub(super) fn no_field(&mut self, names: &[Arc<str>], name: &Name) -> Val<'a> {
        let help = format!("it has {}", quoted_list(names.iter().map(|name| &**name)));
        self.fail(name.span, fault!("this record has no field `{}`", name.text).help(help))
    }

    /// A running record is a plain tuple, until it is shown or leaves the script.
    pub(super) fn with_field_names(&mut self, value: ValueId) -> ValueId {
        let ty = self.ty(value).clone();
        if ty.has_record() { self.emit_total(Op::Cast(ty.clone()), &[value], ty) } else { value }
    }

    /// `List(a, b, ...)`
    pub(super) fn listed(&mut self, items: &[Arg<'a>], span: Span) -> Option<ValueId> {
        let Some(first) = items.first().filter(|_| items.iter().all(|item| item.name.is_none())) else {
            let fault = fault!("`List` takes one item or more, without names");
            return self.fail_here(fault.help("an empty List of matrices is `list(0, i => zeros(0, 0))`")).data();
        };
        let none = self.int(0);
        let empty = self.collect(Collection::List, none, span, |_, _| first.value.clone())?;
        items.iter().try_fold(empty, |list, item| {
            let operands = self.list_and_item(list, item.span, &item.value)?;
            self.emit(Op::ListAppend, &operands, self.ty(operands[0]).clone())
        })
    }

    /// `each(f, a, b, ...)`
    pub(super) fn each(&mut self, args: &[Arg<'a>], span: Span) -> Val<'a> {
        match args {
            [function, forms @ ..]
                if function.value.is_function() && !forms.is_empty() && args.iter().all(|arg| arg.name.is_none()) =>
            {
                self.on_leaves(Walk { leaf: &function.value, lists: None }, forms.to_vec(), span)
            }
            _ => self.fail_here(
                fault!("`each` takes a function and then its arguments, without names")
                    .help("write `each((W, dW) => W - 0.1 * dW, weights, slopes)`"),
            ),
        }
    }

    /// `_update_each(leaf, lists, a, b, ...)`: a tuple of forms, from a function that gives a tuple for each leaf.
    pub(super) fn update_each(&mut self, [leaf, lists]: [&Arg<'a>; 2], forms: &[Arg<'a>], span: Span) -> Val<'a> {
        self.on_leaves(Walk { leaf: &leaf.value, lists: Some(&lists.value) }, forms.to_vec(), span)
    }

    /// `_sum_each(leaf, lists, form)`. `lists` is called as for `_update_each`.
    pub(super) fn sum_each(&mut self, [leaf, lists]: [&Arg<'a>; 2], form: Arg<'a>, span: Span) -> Option<ValueId> {
        let total = match &form.value {
            Val::Tuple(items, _) => {
                let zero = self.constant(Constant::Float(0.0));
                return items.iter().try_fold(zero, |total, item| {
                    let more = self.sum_each([leaf, lists], Arg { value: item.clone(), ..form.clone() }, span)?;
                    self.cell(Cell::Add, &[total, more])
                });
            }
            list if matches!(self.type_of(list), Some(Type::List(_))) => {
                self.call(&lists.value, vec![leaf.clone(), lists.clone(), form], span)
            }
            _ => self.call(&leaf.value, vec![form], span),
        };
        self.expect(leaf.span, &total, &Type::Float, &|| "what `f` gives".into())
    }

    fn on_leaves(&mut self, walk: Walk<'_, 'a>, forms: Vec<Arg<'a>>, span: Span) -> Val<'a> {
        let is_list = |form: &Val| matches!(self.type_of(form), Some(Type::List(_)));
        let differs = |other: &&Arg| match (&forms[0].value, &other.value) {
            (Val::Tuple(a, fields), Val::Tuple(b, others)) => a.len() != b.len() || fields != others,
            (Val::Tuple(..), _) | (_, Val::Tuple(..)) => true,
            (first, other) => is_list(first) != is_list(other),
        };
        if let Some(other) = forms.iter().find(differs) {
            let needed = format!("the forms must match: the first has {} here", self.describe(&forms[0].value));
            return self.mismatch(other.span, &other.value, &needed, None).into();
        }
        match &forms[0].value {
            Val::Tuple(first, fields) => {
                let item = |position: usize| {
                    let part = |form: &Arg<'a>| match &form.value {
                        Val::Tuple(items, _) => Arg { value: items[position].clone(), ..form.clone() },
                        _ => form.clone(),
                    };
                    self.on_leaves(walk, forms.iter().map(part).collect(), span)
                };
                let items: Vec<Val> = (0..first.len()).map(item).collect();
                let (Some(_), Some(Val::Tuple(parts, _))) = (walk.lists, items.first()) else {
                    return if walk.lists.is_some() { Val::Poison } else { Val::Tuple(items, fields.clone()) };
                };
                let form = |part: usize| {
                    let of = |item: &Val<'a>| {
                        if let Val::Tuple(parts, _) = item { parts[part].clone() } else { Val::Poison }
                    };
                    Val::Tuple(items.iter().map(of).collect(), fields.clone())
                };
                Val::Tuple((0..parts.len()).map(form).collect(), None)
            }
            first if is_list(first) => self.on_items(walk, &forms, span).unwrap_or(Val::Poison),
            _ => match self.call(walk.leaf, forms, span) {
                Val::Nothing => self.fail_here(fault!("the function must give a value")),
                result => result,
            },
        }
    }

    fn on_items(&mut self, walk: Walk<'_, 'a>, lists: &[Arg<'a>], span: Span) -> Option<Val<'a>> {
        let length = |list: &Arg| self.emit(Op::ListLength, &[list.value.data()?], Type::Int);
        let lengths: Vec<ValueId> = lists.iter().map(length).collect::<Option<_>>()?;
        for &length in &lengths[1..] {
            let complaint =
                Op::ExpectSize("the forms must match: this List must have {} items, as the first has".into());
            self.emit(complaint, &[length, lengths[0]], Type::Nothing)?;
        }
        if let Some(on_lists) = walk.lists {
            let functions = [walk.leaf, on_lists].map(|value| Arg { name: None, value: value.clone(), span });
            return Some(self.call(on_lists, [&functions, lists].concat(), span));
        }
        let list = self.collect(Collection::List, lengths[0], span, |checker, index| {
            let item = |list: &Arg<'a>| {
                let Type::List(item) = checker.type_of(&list.value)? else { return None };
                let value = checker.emit_value(Op::ListGet, &[list.value.data()?, index], (*item).clone());
                Some(Arg { value, ..list.clone() })
            };
            lists
                .iter()
                .map(item)
                .collect::<Option<_>>()
                .map_or(Val::Poison, |items| checker.on_leaves(walk, items, span))
        });
        list.map(Val::Data)
    }
}
