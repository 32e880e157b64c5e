//! What an `import` brings into scope. It never takes a name from the file's own bindings, or from another of the user's files.

use std::sync::Arc;

use marlin_grammar::ast::Name;
use marlin_grammar::{FileId, Span};
use rustc_hash::FxHashMap;

use super::Checker;
use super::scope::{Scope, Slot};
use super::value::Val;
use crate::base::facts::Constant;
use crate::base::types::Type;
use crate::fault;
use crate::ops::Op;

/// For each binding that an import has made, the imported files that define its name, and whether they are standard modules.
pub type Origins = FxHashMap<Slot, (Vec<Arc<str>>, bool)>;

impl<'a> Checker<'a> {
    pub(super) fn import(&mut self, span: Span) {
        let Some(&file) = self.modules.imports.get(&span) else { return };
        let (inside, origin) = (self.module_scope(file), Arc::<str>::from(&*self.sources.get(file).name));
        for Name { text: name, span: defined_at } in self.modules.exports(file) {
            let (built_in, is_function) =
                (self.prelude_scope.lookup(name), |slot: Slot| self.bindings[slot].value.is_function());
            let meanings = [self.scope.find(name, is_function), self.scope.lookup(name)];
            let earlier = self.scope.find(name, |slot| self.origins.contains_key(&slot));
            // A standard module gives way, or each function that it gains would break the libraries that have their own.
            let is_standard = self.is_standard(*defined_at);
            let mut origins = match earlier.map(|slot| &self.origins[&slot]) {
                Some((_, false)) if is_standard => continue,
                Some((origins, was_standard)) if *was_standard == is_standard => origins.clone(),
                _ => Vec::new(),
            };
            origins.extend((!origins.contains(&origin)).then(|| origin.clone()));
            self.origins.insert(self.bindings.len(), (origins, is_standard));
            self.bind(name, self.exported(&inside, name), None);
            for slot in meanings
                .into_iter()
                .flatten()
                .filter(|slot| Some(*slot) != built_in && !self.origins.contains_key(slot))
            {
                self.scope.declare(name, slot);
            }
            // Refusing this would let each new built-in function break the libraries that have their own.
            if built_in.is_some() && meanings[0] == built_in {
                let message = format!("`{name}` of {origin} takes the place of the built-in `{name}`");
                self.enter_site(span, &[]);
                let message = self.constant(Constant::String(message.into()));
                self.emit(Op::Warn, &[message], Type::Nothing);
            }
        }
    }

    pub(super) fn exported(&self, inside: &Scope, name: &str) -> Val<'a> {
        inside.lookup(name).map_or(Val::Poison, |slot| self.bindings[slot].value.clone())
    }

    /// Reports the use of a name that several imports define, and gives whether it is one.
    pub(super) fn refuse_clash(&mut self, name: &Name, slot: Slot) -> bool {
        let Some([first, second, ..]) = self.origins.get(&slot).map(|origins| &origins.0[..]) else { return false };
        let fault = fault!("`{}` is defined both in {first} and in {second}", name.text).help(format!(
            "rename one of them, or choose one between the imports: `val {0} = {0}` after the first keeps that one",
            name.text
        ));
        self.fail(name.span, fault);
        self.last_error_holds_for_any_call();
        true
    }

    /// A module is checked when it is first needed.
    pub(super) fn module_scope(&mut self, file: FileId) -> Scope {
        if !self.module_scopes.contains_key(&file) {
            let inside = self.prelude_scope.child(self.bindings.len());
            self.in_scope(inside.clone(), |checker| checker.statements(checker.modules.statements(file)));
            self.module_scopes.insert(file, inside);
        }
        self.module_scopes[&file].clone()
    }
}
