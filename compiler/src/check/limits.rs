//! Bounds on the checker's work, so that no script takes it long. `docs/limits.md` states them.

use marlin_grammar::Span;

use super::Checker;
use super::value::Val;
use crate::base::diagnostic::Fault;
use crate::fault;

/// Functions that call each other twice double in size at every level.
const MOST_STEPS: usize = 3_000_000;
const DEEPEST_NESTING: usize = 20_000;
const DEEPEST_CALL: usize = 200;
/// So do tuples that hold another twice.
const MOST_PARTS: usize = 1000;
const EXPANDED: &str = "every call is expanded in place; repeat work with a loop instead";

/// It carries over when the checker starts afresh.
#[derive(Clone, Copy, Default)]
pub struct Effort {
    steps: usize,
    nesting: usize,
    pub gave_up: bool,
}

impl<'a> Checker<'a> {
    /// Checks an expression, unless a limit has been passed.
    pub(super) fn within_limits(&mut self, span: Span, check: impl FnOnce(&mut Self) -> Val<'a>) -> Val<'a> {
        if self.effort.nesting > DEEPEST_NESTING {
            self.give_up(
                span,
                fault!("the script is nested over {DEEPEST_NESTING} deep once its calls are expanded").help(EXPANDED),
            );
        } else if self.effort.steps > MOST_STEPS {
            self.give_up(
                span,
                fault!("the script is too large: it has over {MOST_STEPS} expressions once its calls are expanded")
                    .help(EXPANDED),
            );
        } else if self.frame.call_depth > DEEPEST_CALL {
            self.give_up(span, fault!("calls are nested too deeply; functions cannot be recursive").help(EXPANDED));
        }
        if self.effort.gave_up {
            return Val::Poison;
        }
        self.effort.nesting += 1;
        let value = check(self);
        self.effort.nesting -= 1;
        let parts = self.parts(&value);
        self.count_steps(parts);
        if parts > MOST_PARTS {
            let fault = fault!("the type of this value has more than {MOST_PARTS} parts");
            self.give_up(span, fault.help("keep many values of one type in a single List"));
            return Val::Poison;
        }
        value
    }

    pub(super) fn count_steps(&mut self, steps: usize) {
        self.effort.steps += steps;
    }

    /// Whether so much has been made that nothing more should be.
    pub(super) fn is_too_large(&self) -> bool {
        self.program.values.len() > MOST_STEPS
    }

    pub(super) fn parts(&self, value: &Val) -> usize {
        match value {
            Val::Tuple(items, _) => 1 + items.iter().map(|item| self.parts(item)).sum::<usize>(),
            _ => value.data().map_or(1, |data| self.ty(data).parts()),
        }
    }

    /// Reports the first limit that is passed, and stops all further checking.
    fn give_up(&mut self, span: Span, fault: Fault) {
        if !std::mem::replace(&mut self.effort.gave_up, true) {
            self.fail(span, fault);
        }
    }
}
