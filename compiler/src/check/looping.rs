//! `for` and `while`, and the loops behind `list` and `stack`.

use marlin_grammar::Span;
use marlin_grammar::ast::{Expr, Pattern, Sequence};

use super::Checker;
use super::scope::Slot;
use super::value::Val;
use crate::base::facts::{Constant, Facts, MatrixFacts};
use crate::base::types::Type;
use crate::fault;
use crate::ops::{IntOp, Op};
use crate::program::{Block, Collect, Collection, Course, Jump, Statement, ValueId};

/// Where `break` and `continue` go.
#[derive(Clone)]
pub struct LoopTargets<'a> {
    pub leave: usize,
    pub repeat: usize,
    /// The counter of the next round, if the loop has one.
    pub next: Val<'a>,
}

/// What decides whether there is another round.
enum Driver<'a> {
    While(&'a Expr),
    /// With `items`, the loop's variable is the item at the counter.
    Count {
        pattern: &'a Pattern,
        start: ValueId,
        end: ValueId,
        step: ValueId,
        items: Option<ValueId>,
    },
    /// The head of a `for` that has an error.
    Broken(&'a Pattern),
}

impl<'a> Checker<'a> {
    pub(super) fn while_expr(&mut self, whole: &'a Expr, condition: &'a Expr, body: &'a Expr) -> Val<'a> {
        self.looping(whole, &Driver::While(condition), body)
    }

    pub(super) fn for_expr(
        &mut self,
        whole: &'a Expr,
        pattern: &'a Pattern,
        over: &'a Sequence,
        body: &'a Expr,
    ) -> Val<'a> {
        let held = self.held_count();
        let driver = self.counter(pattern, over).unwrap_or(Driver::Broken(pattern));
        self.drop_held(held);
        if let Driver::Count { end, step, items, .. } = driver {
            for (role, value) in [(".end", Some(end)), (".step", Some(step)), (".items", items)] {
                self.hold_result(whole.span, role, &value.into());
            }
        }
        self.looping(whole, &driver, body)
    }

    fn counter(&mut self, pattern: &'a Pattern, over: &'a Sequence) -> Option<Driver<'a>> {
        let (zero, one) = (self.int(0), self.int(1));
        match over {
            Sequence::Range { start, end, step } => {
                let (start, end) = (self.bound(start), self.bound(end));
                let step = step.as_ref().map_or(Some(one), |step| self.step(step));
                Some(Driver::Count { pattern, start: start?, end: end?, step: step?, items: None })
            }
            Sequence::Items(sequence) => {
                let value = self.operand(sequence);
                self.enter_site(sequence.span, &[(sequence.span, &value)]);
                let (items, length) = match self.type_of(&value) {
                    Some(Type::Matrix) => (self.emit(Op::AsColumn, &value.leaves(), Type::Matrix)?, Op::Rows),
                    Some(Type::List(_)) => (value.data()?, Op::ListLength),
                    _ => {
                        let needed = "a loop runs over a range, a vector or a List";
                        self.mismatch(sequence.span, &value, needed, Some("to count, write `for i in 0..n`"));
                        return None;
                    }
                };
                let end = self.emit(length, &[items], Type::Int)?;
                Some(Driver::Count { pattern, start: zero, end, step: one, items: Some(items) })
            }
        }
    }

    fn bound(&mut self, bound: &'a Expr) -> Option<ValueId> {
        let value = self.operand(bound);
        self.enter_site(bound.span, &[]);
        self.expect(bound.span, &value, &Type::Int, &|| "each part of a loop's range".into())
    }

    fn step(&mut self, step: &'a Expr) -> Option<ValueId> {
        let step = self.bound(step)?;
        self.expect_to_move(step, "a loop's step cannot be 0").map(|()| step)
    }

    pub(super) fn expect_to_move(&mut self, step: ValueId, complaint: &str) -> Option<()> {
        let zero = self.int(0);
        let moves = self.emit_int(IntOp::NotEqual, step, zero);
        let message = self.constant(Constant::String(complaint.into()));
        self.emit(Op::Assert, &[moves, message], Type::Nothing).map(drop)
    }

    fn is_before(&mut self, counter: ValueId, end: ValueId, step: ValueId) -> ValueId {
        if let Some(step) = self.known_int(step) {
            return self.emit_int(if step > 0 { IntOp::Less } else { IntOp::Greater }, counter, end);
        }
        let zero = self.int(0);
        let tests = [(IntOp::Greater, step, zero), (IntOp::Less, counter, end), (IntOp::Greater, counter, end)];
        let tests = tests.map(|(test, a, b)| self.emit_int(test, a, b));
        self.emit_total(Op::Choose, &tests, Type::Bool)
    }

    /// Checks the body on the guess that carried matrices keep their shapes, and again each time that proves wrong.
    fn looping(&mut self, whole: &'a Expr, driver: &Driver<'a>, body: &'a Expr) -> Val<'a> {
        let vars = self.assigned_vars(whole);
        let entry = self.var_values(&vars);
        let returns = |checker: &Self| checker.frame.return_target.map(|target| checker.targets[target].arrivals.len());
        let (errors, returns_before) = (self.errors.len(), returns(self));
        loop {
            let leave = self.open_target(vars.clone());
            let repeat = self.open_target(vars.clone());
            self.loop_depth += 1;
            let (counter, receivers) = self.carry(whole.span, driver, &vars, &entry);
            let (block, place) =
                self.in_block(false, |checker| checker.round(driver, counter, [whole, body], leave, repeat));
            self.loop_depth -= 1;
            let (repeat, leave) = (self.close_target(), self.close_target());

            let carried = &receivers[usize::from(counter.is_some())..];
            let mut settled = true;
            for arrival in repeat.arrivals.iter().filter(|arrival| arrival.live) {
                for (position, (&receiver, next)) in
                    carried.iter().zip(arrival.vars.iter().flat_map(Val::leaves)).enumerate()
                {
                    let (Some(&guess), Some(next)) = (self.facts(receiver).matrix(), self.facts(next).matrix()) else {
                        continue;
                    };
                    let holds = guess.join(next);
                    settled &= holds == guess;
                    let key = ((self.frame.chain, whole.span), position);
                    self.loop_facts.entry(key).and_modify(|known| *known = known.join(&holds)).or_insert(holds);
                }
            }
            if settled || self.effort.gave_up {
                let range =
                    if let Driver::Count { start, end, step, .. } = *driver { Some([start, end, step]) } else { None };
                let line = if self.is_standard(whole.span) {
                    self.program.script_line(self.site, &self.sources)
                } else {
                    self.sources.line(whole.span)
                };
                let values = range
                    .map(|range| range[0])
                    .into_iter()
                    .chain(entry.iter().flat_map(Val::leaves))
                    .map(Into::into)
                    .collect();
                self.program.receivers[repeat.label] = receivers;
                self.push(Statement::Loop {
                    enter: Jump { label: repeat.label, values },
                    body: block,
                    after: leave.label,
                    course: Some(Course { line, range, place }),
                });
                return self.meet(leave, "loop");
            }
            self.errors.truncate(errors);
            if let Some((target, count)) = self.frame.return_target.zip(returns_before) {
                self.targets[target].arrivals.truncate(count);
            }
        }
    }

    /// Gives the vars their values at the start of a round. Returns the counter, and all receivers.
    fn carry(
        &mut self,
        span: Span,
        driver: &Driver,
        vars: &[Slot],
        entry: &[Val<'a>],
    ) -> (Option<ValueId>, Vec<ValueId>) {
        let counter = matches!(driver, Driver::Count { .. }).then(|| self.new_value(Type::Int, Facts::Unknown));
        let mut carried = Vec::new();
        for (&slot, value) in vars.iter().zip(entry) {
            self.bindings[slot].value = self.receive(self.type_of(value), vec![value], &mut carried);
        }
        for (position, &receiver) in carried.iter().enumerate() {
            if let Some(&known) = self.loop_facts.get(&((self.frame.chain, span), position)) {
                self.program.values[receiver].facts = self.facts(receiver).join(&known.into());
            }
        }
        (counter, counter.into_iter().chain(carried).collect())
    }

    /// Gives the place at its start.
    fn round(
        &mut self,
        driver: &Driver<'a>,
        counter: Option<ValueId>,
        [whole, body]: [&'a Expr; 2],
        leave: usize,
        repeat: usize,
    ) -> Option<usize> {
        let scope = self.scope.child(self.bindings.len());
        self.in_scope(scope, |checker| {
            checker.hold_result(whole.span, ".counter", &counter.into());
            let place = checker.place_at_loop(whole.span);
            let next = checker.start_round(driver, counter, leave, body.span);
            checker.hold_result(whole.span, ".next", &next);
            let outer = checker.frame.innermost_loop.replace(LoopTargets { leave, repeat, next: next.clone() });
            if !matches!(checker.without_value(body), Val::Never) {
                checker.jump(repeat, next, body.span);
            }
            checker.frame.innermost_loop = outer;
            place
        })
    }

    /// Leaves if the loop is over, and otherwise binds its variable. Returns the next round's counter.
    fn start_round(&mut self, driver: &Driver<'a>, counter: Option<ValueId>, leave: usize, span: Span) -> Val<'a> {
        match (driver, counter) {
            (Driver::While(condition), _) => {
                let goes_on = self.condition(condition);
                self.leave_unless(goes_on, leave, span);
                Val::Nothing
            }
            (&Driver::Count { pattern, start, end, step, items }, Some(counter)) => {
                let known = [start, end, step].map(|part| self.known_int(part));
                let is_empty = matches!(known, [Some(start), Some(end), Some(step)] if end.cmp(&start) != step.cmp(&0));
                let goes_on =
                    if is_empty { self.constant(Constant::Bool(false)) } else { self.is_before(counter, end, step) };
                self.leave_unless(goes_on, leave, span);
                let item = match items.map(|items| (items, self.ty(items).clone())) {
                    Some((list, Type::List(item))) => self.emit_value(Op::ListGet, &[list, counter], (*item).clone()),
                    Some((vector, _)) => self.emit_value(Op::Element, &[vector, counter], Type::Float),
                    None => Val::Data(counter),
                };
                self.bind_pattern(pattern, item, false);
                Val::Data(self.emit_int(IntOp::Advance, counter, step))
            }
            (Driver::Broken(pattern) | Driver::Count { pattern, .. }, _) => {
                let unknown = self.new_value(Type::Bool, Facts::Unknown);
                self.leave_unless(unknown, leave, span);
                self.bind_pattern(pattern, Val::Poison, false);
                Val::Nothing
            }
        }
    }

    fn leave_unless(&mut self, condition: ValueId, leave: usize, span: Span) {
        match self.known_int(condition) {
            Some(0) => drop(self.jump(leave, Val::Nothing, span)),
            Some(_) => {}
            None => {
                let (otherwise, _) = self.in_block(false, |checker| checker.jump(leave, Val::Nothing, span));
                let after = self.new_label(Vec::new());
                let then = Block { statements: Vec::new(), exit: Some(Jump { label: after, values: Vec::new() }) };
                self.push(Statement::If { condition, then, otherwise, after });
            }
        }
    }

    /// Calls `function` with each index below `count`, and gathers the results.
    pub(super) fn collect(
        &mut self,
        kind: Collection,
        count: ValueId,
        span: Span,
        function: impl FnOnce(&mut Self, ValueId) -> Val<'a>,
    ) -> Option<ValueId> {
        let site = self.site;
        self.loop_depth += 1;
        self.trail.collecting += 1;
        let index = self.new_value(Type::Int, Facts::Unknown);
        let (mut body, item) = self.in_block(self.known_int(count) == Some(0), |checker| {
            let item = function(checker, index);
            match kind {
                _ if matches!(item, Val::Nothing) => checker.fail_here(fault!("the function must give a value")).data(),
                Collection::Rows => checker.number(span, &item, "what the function gives"),
                Collection::List => checker.pack(span, &item),
            }
        });
        let receiver = item.map(|item| self.new_value(self.ty(item).clone(), Facts::Unknown));
        self.loop_depth -= 1;
        self.trail.collecting -= 1;
        if item.is_none() && kind == Collection::Rows {
            // The error may rest on a wrong guess at an enclosing loop's shapes, which only going on can show.
            return Some(self.new_value(Type::Matrix, Facts::Unknown));
        }
        let (item, label) = (item?, self.new_label(vec![receiver?]));
        body.exit = (self.known_int(count) != Some(0)).then(|| Jump { label, values: vec![item.into()] });
        let result = match kind {
            Collection::List => self.new_value(Type::List(self.ty(item).clone().into()), Facts::Unknown),
            Collection::Rows => {
                let cols = self.facts(item).matrix().map_or(Some(1), |row| row.cols);
                let rows = self.known_int(count).and_then(|count| count.try_into().ok());
                self.new_value(Type::Matrix, MatrixFacts::UNKNOWN.sized(rows, cols).into())
            }
        };
        self.push(Statement::Collect(Collect { kind, count, index, body, item: label, result, site }));
        Some(result)
    }
}
