//! Checks the functions that nothing calls, as in a library, for what would be wrong in any call.

use std::rc::Rc;

use marlin_grammar::Span;
use rustc_hash::FxHashSet;

use super::call::{Sizes, named_type};
use super::value::{Closure, Val};
use super::{Checker, Frame};
use crate::base::facts::Facts;

#[derive(Default)]
pub struct Uncalled<'a> {
    functions: Vec<Rc<Closure<'a>>>,
    /// The bodies of all that have been met, and of those that have been checked.
    met: FxHashSet<Span>,
    checked: FxHashSet<Span>,
    /// How often a name has stood for something that only a call could tell.
    pub unknowns: usize,
    /// The positions of the errors that do not rest on what is unknown.
    certain: FxHashSet<usize>,
}

impl<'a> Uncalled<'a> {
    pub fn meet(&mut self, function: &Rc<Closure<'a>>) {
        if self.met.insert(function.function.body.span) {
            self.functions.push(function.clone());
        }
    }

    /// Gives whether that is news.
    pub fn note_call(&mut self, function: &Closure) -> bool {
        self.checked.insert(function.function.body.span)
    }
}

impl<'a> Checker<'a> {
    pub(super) fn last_error_holds_for_any_call(&mut self) {
        self.uncalled.certain.insert(self.errors.len() - 1);
    }

    /// How many errors and unknowns there have been. A block that has added to them may lack statements.
    pub(super) fn gaps(&self) -> usize {
        self.errors.len() + self.uncalled.unknowns
    }

    /// Comes last, since it forgets the script's values. It adds nothing to the program.
    pub(super) fn check_uncalled(&mut self) {
        let program = &self.program;
        let (sizes, earlier) =
            ([program.values.len(), program.sites.len(), program.receivers.len()], self.errors.len());
        // They may depend on params, or change before a call.
        let outer_values = self.bindings[self.first_own..].iter_mut().filter(|binding| !binding.value.is_function());
        outer_values.for_each(|binding| binding.value = Val::Poison);
        // The last first, since those call the earlier ones.
        while let Some(function) = self.uncalled.functions.pop() {
            if self.uncalled.note_call(&function) {
                self.uncalled.unknowns = 0;
                self.in_block(false, |checker| checker.check_alone(&function));
            }
        }
        let errors = std::mem::take(&mut self.errors).into_iter().enumerate();
        let holds = |position: &usize| *position < earlier || self.uncalled.certain.contains(position);
        self.errors = errors.filter(|(position, _)| holds(position)).map(|(_, error)| error).collect();
        self.program.values.truncate(sizes[0]);
        self.program.sites.truncate(sizes[1]);
        self.program.receivers.truncate(sizes[2]);
    }

    fn check_alone(&mut self, closure: &Closure<'a>) {
        self.frame = Frame { first_slot: self.bindings.len(), ..Frame::default() };
        self.in_scope(closure.scope.child(closure.limit), |checker| {
            let mut sizes = Sizes::new();
            for parameter in &closure.function.parameters {
                parameter.default.iter().for_each(|default| drop(checker.expr(default)));
                let ty = parameter.annotation.as_ref().and_then(|annotation| named_type(&annotation.type_name.text));
                let value = ty.map(|ty| checker.new_value(ty, Facts::Unknown)).into();
                let value = checker.annotated(parameter, value, parameter.name.span, &String::new, &mut sizes);
                checker.note(parameter.name.span, &value);
                checker.bind(&parameter.name.text, value, None);
            }
            checker.function_body(&closure.function.body);
        });
    }
}
