//! Lexical scopes. They map names to slots; whoever walks the tree keeps what the slots hold.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// Slots are numbered in the order of declaration.
pub type Slot = usize;

#[derive(Clone, Default)]
pub struct Scope(Rc<Level>);

#[derive(Default)]
struct Level {
    /// The enclosing scope, and the first of its slots that was declared too late to be seen from here.
    parent: Option<(Scope, Slot)>,
    names: RefCell<FxHashMap<Arc<str>, SmallVec<[Slot; 1]>>>,
}

impl Scope {
    /// An inner scope that sees this one's slots below `limit`.
    pub fn child(&self, limit: Slot) -> Scope {
        Scope(Rc::new(Level { parent: Some((self.clone(), limit)), names: RefCell::default() }))
    }

    pub fn declare(&self, name: &Arc<str>, slot: Slot) {
        self.0.names.borrow_mut().entry(name.clone()).or_default().push(slot);
    }

    fn levels(&self) -> impl Iterator<Item = (&Level, Slot)> {
        std::iter::successors(Some((&*self.0, Slot::MAX)), |&(level, _)| {
            level.parent.as_ref().map(|(scope, limit)| (&*scope.0, *limit))
        })
    }

    /// The nearest visible binding of `name` that `accept` agrees to.
    pub fn find(&self, name: &str, accept: impl Fn(Slot) -> bool) -> Option<Slot> {
        self.levels().find_map(|(level, limit)| {
            level.names.borrow().get(name)?.iter().copied().rfind(|&slot| slot < limit && accept(slot))
        })
    }

    /// Every visible binding of `name`, nearest first.
    pub fn meanings(&self, name: &str) -> impl Iterator<Item = Slot> {
        let next = |hidden: Slot| self.find(name, |slot| slot < hidden);
        std::iter::successors(self.lookup(name), move |&hidden| next(hidden))
    }

    pub fn lookup(&self, name: &str) -> Option<Slot> {
        self.find(name, |_| true)
    }

    /// One new level on top of `base`, with what each name from slot `first` on now means, as a value and in a call.
    pub fn flattened(&self, first: Slot, base: &Scope, is_function: impl Fn(Slot) -> bool) -> Scope {
        let flat = base.child(first);
        for name in self.visible_names() {
            let meanings = [self.find(&name, &is_function), self.lookup(&name)].into_iter().flatten();
            meanings.filter(|&slot| slot >= first).for_each(|slot| flat.declare(&name, slot));
        }
        flat
    }

    pub fn declares(&self, name: &str) -> bool {
        self.0.names.borrow().contains_key(name)
    }

    pub fn visible_names(&self) -> Vec<Arc<str>> {
        let mut visible = Vec::new();
        for (level, limit) in self.levels() {
            let names = level.names.borrow();
            visible.extend(names.iter().filter(|(_, slots)| slots[0] < limit).map(|(name, _)| name.clone()));
        }
        visible
    }
}
