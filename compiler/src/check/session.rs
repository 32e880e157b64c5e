//! What the inputs of a REPL keep for each other.

use std::sync::Arc;

use marlin_grammar::Span;
use marlin_grammar::ast::{Expr, Statement};
use rustc_hash::{FxHashMap, FxHashSet};

use super::expr::Text;
use super::flags::Makeup;
use super::imports::Origins;
use super::scope::{Scope, Slot};
use super::value::Val;
use super::{Binding, Checker, Request};
use crate::base::facts::{Constant, Facts};
use crate::base::types::Type;
use crate::ops::Op;
use crate::program::ValueId;

/// The bindings after an input. In them, a value's number is its position among those that the run has kept.
#[derive(Clone, Default)]
pub struct Environment<'a> {
    bindings: Vec<Binding<'a>>,
    scope: Scope,
    prelude_scope: Scope,
    /// The first slot that is not the prelude's.
    first_own: Slot,
    origins: Origins,
    types: Vec<Type>,
    makeups: Vec<Makeup>,
    /// The kept values that have no precision of their own.
    adaptable: Vec<usize>,
}

/// What the next input starts from, and a description of the last value.
pub type Ending<'a> = (Environment<'a>, Option<String>);

/// How one input is to be checked.
pub struct Input {
    pub request: Request,
    /// Of the values that the last input has kept.
    pub kept: Vec<Facts>,
    /// Whether an expression that stands alone is printed. In a script it is an error.
    pub shows_values: bool,
}

/// A name that the user has bound.
pub struct Named {
    pub name: Arc<str>,
    pub is_var: bool,
    /// `None` for a function.
    pub ty: Option<Type>,
    /// The kept value that it is, unless it is a tuple or a function.
    pub kept: Option<usize>,
    /// Where a function's body is.
    pub body: Option<Span>,
    /// A function's parameters, each with whether it has a default.
    pub parameters: Vec<(Arc<str>, bool)>,
}

impl Environment<'_> {
    fn is_fresh(&self) -> bool {
        self.bindings.is_empty()
    }

    fn type_of(&self, value: &Val) -> Option<Type> {
        value.ty(&|kept| self.types[kept].clone())
    }

    /// The type of each kept value, and its keys: `name.binding.part`, which do not depend on the compiler's numbering.
    pub fn kept(&self) -> Vec<(Type, Vec<String>)> {
        let mut kept: Vec<_> = self.types.iter().map(|ty| (ty.clone(), Vec::new())).collect();
        let mut counts: FxHashMap<&str, usize> = FxHashMap::default();
        for Binding { name, value, .. } in self.bindings.iter().filter(|binding| !binding.value.leaves().is_empty()) {
            let count = counts.entry(name).or_default();
            for (part, number) in value.leaves().into_iter().enumerate() {
                kept[number].1.push(format!("{name}.{count}.{part}"));
            }
            *count += 1;
        }
        kept
    }

    /// In the order of their binding.
    pub fn names(&self) -> Vec<Named> {
        let mut slots: Vec<(Slot, Arc<str>)> =
            self.scope.visible_names().into_iter().filter_map(|name| Some((self.scope.lookup(&name)?, name))).collect();
        slots.sort_unstable();
        slots.dedup();
        let named = |(slot, name): (Slot, Arc<str>)| {
            let Binding { value, var, .. } = &self.bindings[slot];
            let function = if let Val::Closure(closure) = value { Some(closure.function) } else { None };
            let parameters = function.iter().flat_map(|function| &function.parameters);
            let parameters = parameters.map(|own| (own.name.text.clone(), own.default.is_some())).collect();
            let body = function.map(|function| function.body.span);
            Named { name, is_var: var.is_some(), ty: self.type_of(value), kept: value.data(), body, parameters }
        };
        slots.into_iter().filter(|(slot, _)| *slot >= self.first_own).map(named).collect()
    }
}

impl<'a> Checker<'a> {
    pub(super) fn input(&mut self, earlier: &Environment<'a>, input: &Input) -> Ending<'a> {
        if earlier.is_fresh() {
            self.start();
        } else {
            self.restore(earlier, &input.kept);
        }
        let first_own = self.first_own;
        // Its own level, which is dropped if the input fails.
        self.scope =
            self.scope.flattened(first_own, &self.prelude_scope, |slot| self.bindings[slot].value.is_function());
        let mut described = None;
        for statement in self.modules.statements(self.sources.script()) {
            match statement {
                Statement::Expr(expr) if input.shows_values && !expr.ends_in_push() => {
                    described = self.show_value(expr)
                }
                other => drop(self.statement(other, false)),
            }
        }
        self.site = 0;
        self.refuse_unknown_params();
        self.hand_over_outputs();
        (self.keep(first_own), described)
    }

    /// Gives a description of the value.
    fn show_value(&mut self, expr: &'a Expr) -> Option<String> {
        let value = self.expr(expr);
        if value.is_void() || matches!(value, Val::Nothing) {
            return None;
        }
        let shape = value
            .data()
            .and_then(|value| self.facts(value).matrix())
            .map_or(String::new(), |shape| format!(" {}", shape.described()));
        let description = self.type_of(&value).map_or("Function".into(), |ty| format!("{ty}{shape}"));
        self.enter_site(expr.span, &[]);
        let shown = if self.type_of(&value).is_some() {
            value
        } else {
            Val::Data(self.constant(Constant::String(self.describe(&value).into())))
        };
        let mut text = Text::default();
        let matrix = shown.data().filter(|&value| self.is_matrix(value));
        if let Some(matrix) = matrix {
            let form = [(Op::Rows, Type::Int), (Op::Cols, Type::Int), (Op::IsSparse, Type::Bool)]
                .map(|(op, ty)| self.emit_total(op, &[matrix], ty));
            let heading = self.emit_value(Op::Heading, &form, Type::String);
            self.show(&mut text, expr.span, &heading, None);
        }
        self.show(&mut text, expr.span, &shown, None);
        let line = self.finish_text(text)?;
        let as_table = matrix.map(|_| self.constant(Constant::Bool(true)));
        self.emit(Op::Print, &[&[line], as_table.as_slice()].concat(), Type::Nothing);
        Some(description)
    }

    /// The run's input with this number, unless the facts say all of it.
    pub(super) fn given_input(&mut self, number: usize, ty: &Type, facts: &Facts) -> ValueId {
        facts.constant().cloned().map(|constant| self.constant(constant)).unwrap_or_else(|| {
            let input = self.emit_total(Op::Input(number), &[], ty.clone());
            self.program.values[input].facts = facts.clone().or_type(ty);
            input
        })
    }

    pub(super) fn restore(&mut self, earlier: &Environment<'a>, kept: &[Facts]) {
        let input = |(number, (ty, facts))| self.given_input(number, ty, facts);
        let values: Vec<ValueId> = earlier.types.iter().zip(kept).enumerate().map(input).collect();
        for Binding { name, value, var } in &earlier.bindings {
            let mut value = value.renumbered(&mut |kept| values[kept]);
            // A var becomes a Float when an input first assigns it one.
            if let Some(wider) = var.and_then(|instance| self.var_types.get(&instance)).cloned() {
                value = self.widen_parts(&value, &wider);
            }
            self.bindings.push(Binding { name: name.clone(), value, var: *var });
        }
        (self.scope, self.prelude_scope) = (earlier.scope.clone(), earlier.prelude_scope.clone());
        (self.first_own, self.origins) = (earlier.first_own, earlier.origins.clone());
        self.indexing.inputs = earlier.makeups.clone();
        self.adaptable.extend(earlier.adaptable.iter().map(|&kept| values[kept]));
    }

    /// Has the run keep every value that a later input can reach.
    fn keep(&mut self, first_own: Slot) -> Environment<'a> {
        let is_function = |slot: Slot| self.bindings[slot].value.is_function();
        let meanings = |scope: &Scope, name: &str| [scope.lookup(name), scope.find(name, is_function)];
        let roots = [&self.scope, &self.prelude_scope]
            .map(|scope| scope.visible_names().iter().flat_map(|name| meanings(scope, name)).collect::<Vec<_>>());
        let (mut pending, mut reached): (Vec<Slot>, _) =
            (roots.into_iter().flatten().flatten().collect(), FxHashSet::default());
        while let Some(slot) = pending.pop() {
            let mut values = Vec::from_iter(reached.insert(slot).then_some(&self.bindings[slot].value));
            while let Some(value) = values.pop() {
                match value {
                    Val::Tuple(items, _) => values.extend(items),
                    // Any word in a function may be a name that it uses.
                    Val::Closure(closure) => {
                        let (function, scope) = (closure.function, closure.scope.child(closure.limit));
                        let parts = function
                            .parameters
                            .iter()
                            .filter_map(|parameter| parameter.default.as_ref())
                            .chain([&*function.body]);
                        let words = parts.flat_map(|part| {
                            self.sources
                                .text(part.span)
                                .split(|c: char| c.is_ascii() && !c.is_alphanumeric() && c != '_')
                        });
                        pending.extend(
                            words.filter(|word| !word.is_empty()).flat_map(|word| meanings(&scope, word)).flatten(),
                        );
                    }
                    _ => {}
                }
            }
        }
        let (mut kept, mut numbers) = (Vec::new(), FxHashMap::default());
        let mut number = |value: ValueId| {
            *numbers.entry(value).or_insert_with(|| {
                kept.push(value);
                kept.len() - 1
            })
        };
        let binding = |(slot, Binding { name, value, var }): (Slot, &Binding<'a>)| Binding {
            name: name.clone(),
            value: if reached.contains(&slot) { value.renumbered(&mut number) } else { Val::Poison },
            var: *var,
        };
        let bindings = self.bindings.iter().enumerate().map(binding).collect();
        self.emit(Op::Keep, &kept, Type::Nothing);
        let types = kept.iter().map(|&value| self.ty(value).clone()).collect();
        let (scope, prelude_scope, all) = (self.scope.clone(), self.prelude_scope.clone(), self.makeups());
        let makeups = kept.iter().map(|&value| all[value]).collect();
        let adaptable = (0..kept.len()).filter(|&number| self.adaptable.contains(&kept[number])).collect();
        Environment {
            bindings,
            scope,
            prelude_scope,
            first_own,
            origins: self.origins.clone(),
            types,
            makeups,
            adaptable,
        }
    }
}
