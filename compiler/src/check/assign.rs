//! Binding names, and assigning to vars and to their parts.

use marlin_grammar::Span;
use marlin_grammar::ast::{Expr, ExprKind, Name, Operator, Pattern};

use super::Checker;
use super::index::Indices;
use super::scope::Slot;
use super::value::Val;
use crate::base::facts::Constant;
use crate::base::types::Type;
use crate::fault;
use crate::ops::{Index, Op, Selection, Update};
use crate::program::ValueId;

enum Step<'a> {
    Index(Indices),
    Field(&'a Name),
}

/// What is being assigned.
struct Assigned<'a> {
    operator: Option<Operator>,
    value: Val<'a>,
    value_span: Span,
    target_span: Span,
}

impl Assigned<'_> {
    fn span(&self) -> Span {
        self.target_span.to(self.value_span)
    }
}

impl<'a> Checker<'a> {
    pub(super) fn bind_pattern(&mut self, pattern: &Pattern, value: Val<'a>, mutable: bool) {
        match pattern {
            Pattern::Name(name) if &*name.text == "_" => {}
            Pattern::Name(name) if mutable => self.bind_var(name, value),
            Pattern::Name(name) => {
                self.give_name(name, &value);
                self.bind(&name.text, value, None);
            }
            Pattern::Tuple(parts, span) => {
                for (part, item) in parts.iter().zip(self.items(*span, value, parts.len())) {
                    self.bind_pattern(part, item, mutable);
                }
            }
        }
    }

    pub(super) fn give_name(&mut self, name: &Name, value: &Val) {
        self.note(name.span, value);
        if let Some(value) = value.data().filter(|_| !self.is_standard(name.span)) {
            self.program.values[value].name.get_or_insert_with(|| name.text.clone());
        }
    }

    fn bind_var(&mut self, name: &Name, value: Val<'a>) {
        let instance = (self.frame.chain, name.span);
        let value = match (self.type_of(&value), self.var_types.get(&instance).cloned()) {
            (Some(ty), Some(wider)) if ty.widens_to(&wider) => self.widen_parts(&value, &wider),
            (Some(_), _) => value,
            (None, _) => self.mismatch(name.span, &value, "a var must hold a value", Some("bind it with `val`")).into(),
        };
        self.give_name(name, &value);
        self.bind(&name.text, value, Some(instance));
    }

    /// The items of a tuple that must have `count` of them.
    fn items(&mut self, span: Span, tuple: Val<'a>, count: usize) -> Vec<Val<'a>> {
        match tuple {
            Val::Tuple(items, None) if items.len() == count => items,
            other => {
                self.mismatch(span, &other, &format!("{count} names need a tuple of {count} values"), None);
                vec![Val::Poison; count]
            }
        }
    }

    pub(super) fn assign(&mut self, target: &'a Expr, operator: Option<Operator>, value: Val<'a>, value_span: Span) {
        if let ExprKind::Tuple(targets) = &target.kind {
            for (target, item) in targets.iter().zip(self.items(target.span, value, targets.len())) {
                self.assign(target, operator, item, value_span);
            }
            return;
        }
        let (base, path) = self.path_to(target, target.span);
        // What is wrong with the target's name has been reported with the other names.
        let (ExprKind::Name(name), Some(path)) = (&base.kind, path) else { return };
        let own_var = |&slot: &Slot| self.bindings[slot].var.is_some() && slot >= self.frame.first_slot;
        let Some(slot) = self.scope.lookup(&name.text).filter(own_var) else { return };
        if self.is_outside_edge_loop(slot) {
            let indices =
                path.into_iter().map(|step| if let Step::Index(indices) = step { Some(indices) } else { None });
            let Some(path) = indices.collect::<Option<Vec<_>>>() else {
                let fault =
                    fault!("a `push` cannot update a record's field").help("put that vector in a var of its own");
                return drop(self.fail(target.span, fault));
            };
            return self.update_at_an_end(slot, name, &path, operator, &value, target.span.to(value_span));
        }
        let assigned = Assigned { operator, value, value_span, target_span: target.span };
        let new = self.updated(self.bindings[slot].value.clone(), &path, &assigned);
        self.set_var(slot, name, new, assigned.span());
    }

    /// What a target is a part of, and the way from there to the part.
    fn path_to(&mut self, target: &'a Expr, span: Span) -> (&'a Expr, Option<Vec<Step<'a>>>) {
        let (base, path, step) = match (&target.kind, target.as_field()) {
            (ExprKind::Index(inner, subscripts), _) => {
                let (base, path) = self.path_to(inner, span);
                (base, path, self.indices(subscripts, span).map(Step::Index))
            }
            (_, Some((record, name))) => {
                let (base, path) = self.path_to(record, span);
                (base, path, Some(Step::Field(name)))
            }
            _ => return (target, Some(Vec::new())),
        };
        (base, path.zip(step).map(|(path, step)| path.into_iter().chain([step]).collect()))
    }

    /// After an error the var keeps its old value, so that its later uses are still checked.
    fn set_var(&mut self, slot: Slot, name: &Name, new: Val<'a>, span: Span) {
        let (Some(ty), Some(instance)) = (self.type_of(&self.bindings[slot].value), self.bindings[slot].var) else {
            return;
        };
        match self.type_of(&new).and_then(|new| new.common(&ty)) {
            _ if new.is_void() => {}
            Some(common) if common == ty => {
                self.enter_site(span, &[]);
                self.give_name(name, &new);
                self.bindings[slot].value = self.widen_parts(&new, &ty);
            }
            Some(wider)
                if ty != Type::Bool
                    && self.var_types.get(&instance).is_none_or(|known| *known != wider && known.widens_to(&wider)) =>
            {
                self.var_types.insert(instance, wider);
                self.var_types_changed = true;
            }
            Some(_) if self.var_types_changed => {}
            _ => {
                let (text, new) = (&name.text, self.describe(&new));
                let help = match (&ty, new.as_str()) {
                    (Type::Int | Type::Float, "a Matrix") => {
                        "start it as a matrix, or reduce this with `sum` or `scalar`"
                    }
                    _ => "a var keeps its type; use a new name for this value",
                };
                self.fail(span, fault!("`{text}` is {}, so it cannot be assigned {new}", ty.described()).help(help));
            }
        }
    }

    /// `old` with the part that `path` leads to changed.
    fn updated(&mut self, old: Val<'a>, path: &[Step], assigned: &Assigned<'a>) -> Val<'a> {
        let Some((step, rest)) = path.split_first() else {
            let Some(operator) = assigned.operator else { return assigned.value.clone() };
            let right = (assigned.value_span, &assigned.value);
            return self.binary(operator, (assigned.target_span, &old), right, assigned.span());
        };
        let indices = match step {
            Step::Index(indices) => indices,
            Step::Field(name) => return self.updated_record(old, name, rest, assigned),
        };
        self.enter_indexing(assigned.span(), &[(assigned.value_span, &assigned.value)], indices);
        match self.type_of(&old) {
            Some(Type::Matrix) => self.updated_matrix(&old, indices, rest, assigned),
            Some(Type::List(item)) if indices.selection == Selection::Along(Index::One) => {
                self.updated_list(&old, &item, indices, rest, assigned).into()
            }
            _ => self.cannot_index(assigned.target_span, &old),
        }
    }

    fn updated_record(&mut self, old: Val<'a>, name: &Name, rest: &[Step], assigned: &Assigned<'a>) -> Val<'a> {
        let Val::Tuple(mut items, Some(names)) = old else {
            let needed = "only a var, a selection from one, or a field of a record can be assigned";
            return self.mismatch(assigned.target_span, &old, needed, None).into();
        };
        let Some(position) = names.iter().position(|own| *own == name.text) else { return self.no_field(&names, name) };
        items[position] = self.updated(items[position].clone(), rest, assigned);
        Val::Tuple(items, Some(names))
    }

    fn updated_matrix(&mut self, old: &Val<'a>, indices: &Indices, rest: &[Step], assigned: &Assigned<'a>) -> Val<'a> {
        let direct = match assigned.operator {
            _ if !rest.is_empty() => None,
            None => Some(Update::Replace),
            Some(_) if indices.picks_one_element() => None,
            Some(Operator::Add) => Some(Update::Add),
            Some(Operator::Subtract) => Some(Update::Subtract),
            Some(_) => None,
        };
        let site = self.site;
        let given = if direct.is_some() {
            assigned.value.clone()
        } else {
            let part = self.select(assigned.target_span, old, indices);
            self.updated(part, rest, assigned)
        };
        self.site = site;
        let Some(given) = self.number(assigned.value_span, &given, "what is assigned to a matrix") else {
            return Val::Poison;
        };
        let op = if indices.picks_one_element() && !self.is_matrix(given) {
            Op::SetElement
        } else {
            Op::Assign(indices.selection, direct.unwrap_or(Update::Replace))
        };
        let leading = [old.leaves(), self.floats(&[given])].concat();
        self.emit_indexing(op, &leading, indices).into()
    }

    fn updated_list(
        &mut self,
        old: &Val<'a>,
        item_type: &Type,
        indices: &Indices,
        rest: &[Step],
        assigned: &Assigned<'a>,
    ) -> Option<ValueId> {
        let (mut list, site) = (old.data()?, self.site);
        let mut item = assigned.value.clone();
        if assigned.operator.is_some() || !rest.is_empty() {
            item = self.select(assigned.target_span, old, indices);
            if !item_type.is_scalar() {
                // The List lets go of the item, so that the item can change in place.
                let emptied = indices.after(&[list, self.constant(Constant::Nothing)]);
                list = self.emit(Op::ListSet, &emptied, self.ty(list).clone())?;
            }
            item = self.updated(item, rest, assigned);
            self.site = site;
        }
        let [list, item] = self.list_and_item(list, assigned.value_span, &item)?;
        self.emit(Op::ListSet, &indices.after(&[list, item]), self.ty(list).clone())
    }

    /// A List and a new item for it, both widened so that the item belongs.
    pub(super) fn list_and_item(&mut self, list: ValueId, span: Span, item: &Val) -> Option<[ValueId; 2]> {
        let Type::List(held) = self.ty(list).clone() else { return None };
        let Some(common) = self.type_of(item).and_then(|ty| ty.common(&held)) else {
            self.mismatch(
                span,
                item,
                &format!("each item of this List must be {}", held.described()),
                Some("an empty List of matrices is `list(0, i => zeros(0, 0))`"),
            );
            return None;
        };
        let item = self.pack(span, item)?;
        Some([self.widen(list, &Type::List(common.clone().into())), self.widen(item, &common)])
    }
}
