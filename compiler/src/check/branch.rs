//! Places where paths of control meet, and `if`.

use marlin_grammar::Span;
use marlin_grammar::ast::{self, Expr};

use super::Checker;
use super::scope::Slot;
use super::value::Val;
use crate::base::facts::Facts;
use crate::base::types::Type;
use crate::fault;
use crate::program::{Block, Jump, Label, Statement, ValueId};

/// A meeting place that is still open to jumps.
pub struct Target<'a> {
    pub label: Label,
    /// The vars that may differ from one arrival to another.
    vars: Vec<Slot>,
    pub arrivals: Vec<Arrival<'a>>,
}

pub struct Arrival<'a> {
    value: Val<'a>,
    pub vars: Vec<Val<'a>>,
    /// A path that is known not to run has a say in types only.
    pub live: bool,
    span: Span,
}

impl<'a> Checker<'a> {
    /// The vars of this function that `expr` may assign.
    pub(super) fn assigned_vars(&self, expr: &Expr) -> Vec<Slot> {
        let mut slots = Vec::new();
        expr.for_each_statement(&mut |statement| {
            if let ast::Statement::Assign { target, .. } = statement {
                slots.extend(target.assigned_names().iter().filter_map(|name| self.scope.lookup(&name.text)));
            }
        });
        slots.retain(|&slot| {
            slot >= self.frame.first_slot && self.bindings[slot].var.is_some() && !self.is_outside_edge_loop(slot)
        });
        slots.sort_unstable();
        slots.dedup();
        slots
    }

    pub(super) fn var_values(&self, vars: &[Slot]) -> Vec<Val<'a>> {
        vars.iter().map(|&slot| self.bindings[slot].value.clone()).collect()
    }

    pub(super) fn set_var_values(&mut self, vars: &[Slot], values: &[Val<'a>]) {
        for (&slot, value) in vars.iter().zip(values) {
            self.bindings[slot].value = value.clone();
        }
    }

    pub(super) fn new_label(&mut self, receivers: Vec<ValueId>) -> Label {
        self.program.receivers.push(receivers);
        self.program.receivers.len() - 1
    }

    /// Opens a meeting place, and gives its position among the open ones.
    pub(super) fn open_target(&mut self, vars: Vec<Slot>) -> usize {
        let label = self.new_label(Vec::new());
        self.targets.push(Target { label, vars, arrivals: Vec::new() });
        self.targets.len() - 1
    }

    pub(super) fn close_target(&mut self) -> Target<'a> {
        self.targets.pop().expect("targets are closed in the order of their opening")
    }

    pub(super) fn jump(&mut self, target: usize, value: Val<'a>, span: Span) -> Val<'a> {
        if matches!(value, Val::Never) {
            return Val::Never;
        }
        let vars = self.var_values(&self.targets[target].vars);
        self.count_steps(vars.iter().map(|var| self.parts(var)).sum());
        if !self.dead {
            let values = [&value].into_iter().chain(&vars).flat_map(Val::leaves).map(Into::into).collect();
            self.block.exit = Some(Jump { label: self.targets[target].label, values });
        }
        self.targets[target].arrivals.push(Arrival { value, vars, live: !self.dead, span });
        self.dead = true;
        Val::Never
    }

    /// Goes on after a meeting place, with the value and the vars that arrive there.
    pub(super) fn meet(&mut self, target: Target<'a>, what: &str) -> Val<'a> {
        let Some(first) = target.arrivals.first() else {
            self.dead = true;
            return Val::Never;
        };
        let live: Vec<_> = target.arrivals.iter().filter(|arrival| arrival.live).collect();
        self.dead |= live.is_empty();
        let mut receivers = Vec::new();
        let ty = self.common_type(&target.arrivals, what);
        let value = self.receive(ty, live.iter().map(|arrival| &arrival.value).collect(), &mut receivers);
        for (position, &slot) in target.vars.iter().enumerate() {
            let given = live.iter().map(|arrival| &arrival.vars[position]).collect();
            self.bindings[slot].value = self.receive(self.type_of(&first.vars[position]), given, &mut receivers);
        }
        self.program.receivers[target.label] = receivers;
        value
    }

    /// Goes on in line with a block that is the only way into its meeting place.
    pub(super) fn inline(&mut self, block: Block, target: Target<'a>, what: &str) -> Val<'a> {
        block.statements.into_iter().for_each(|statement| self.push(statement));
        let Some(only) = target.arrivals.iter().find(|arrival| arrival.live) else {
            if !self.dead {
                self.block.exit = block.exit;
            }
            return self.meet(target, what);
        };
        self.set_var_values(&target.vars, &only.vars);
        if target.arrivals.iter().all(|arrival| arrival.value.is_function()) {
            return only.value.clone();
        }
        self.common_type(&target.arrivals, what).map_or(Val::Poison, |ty| self.widen_parts(&only.value, &ty))
    }

    fn common_type(&mut self, arrivals: &[Arrival<'a>], what: &str) -> Option<Type> {
        let mut common: Option<Type> = None;
        // A way with an error must not hide the others: their shapes may show that the error rests on a wrong guess.
        for Arrival { value, span, .. } in arrivals.iter().filter(|arrival| !arrival.value.is_void()) {
            let fault = match (self.type_of(value), &common) {
                (None, _) => fault!("which function is used must be known before the run")
                    .help("move the choice inside one function: `x => if c { f(x) } else { g(x) }`"),
                (Some(ty), Some(earlier)) if ty.common(earlier).is_none() => {
                    fault!("this {what} gives {}, but an earlier one gives {}", ty.described(), earlier.described())
                }
                (Some(ty), earlier) => {
                    common = ty.common(earlier.as_ref().unwrap_or(&ty));
                    continue;
                }
            };
            self.fail(*span, fault);
            return None;
        }
        common
    }

    /// Makes the values that take what the live paths give.
    pub(super) fn receive(&mut self, ty: Option<Type>, given: Vec<&Val<'a>>, receivers: &mut Vec<ValueId>) -> Val<'a> {
        match ty {
            None => Val::Poison,
            Some(Type::Nothing) => Val::Nothing,
            Some(Type::Tuple(types, fields)) => {
                let item = |(position, ty): (usize, &Type)| {
                    let items = given.iter().filter_map(|tuple| match tuple {
                        Val::Tuple(items, _) => items.get(position),
                        _ => None,
                    });
                    self.receive(Some(ty.clone()), items.collect(), receivers)
                };
                Val::Tuple(types.iter().enumerate().map(item).collect(), fields)
            }
            Some(ty) => {
                let matrices = given.iter().filter_map(|value| self.facts(value.data()?).matrix().copied());
                let facts = matrices.reduce(|a, b| a.join(&b)).map_or(Facts::Unknown, Facts::Matrix);
                let receiver = self.new_value(ty, facts);
                if let Some(first) = given.first().and_then(|value| value.data()) {
                    let info = &self.program.values[first];
                    let (origin, name) = (info.origin, info.name.clone());
                    let info = &mut self.program.values[receiver];
                    (info.origin, info.name) = (origin, name);
                }
                receivers.push(receiver);
                Val::Data(receiver)
            }
        }
    }

    /// A Bool that steers control. After an error it is an unknown one, so that both ways are still checked.
    pub(super) fn condition(&mut self, condition: &'a Expr) -> ValueId {
        let value = self.operand(condition);
        let checked = self.expect(condition.span, &value, &Type::Bool, &|| "a condition".into());
        checked.unwrap_or_else(|| self.new_value(Type::Bool, Facts::Unknown))
    }

    pub(super) fn if_expr(
        &mut self,
        whole: &'a Expr,
        condition: &'a Expr,
        then: &'a Expr,
        otherwise: Option<&'a Expr>,
    ) -> Val<'a> {
        let condition = self.condition(condition);
        self.branch(condition, self.assigned_vars(whole), whole.span, &|checker, holds| match (holds, otherwise) {
            (true, None) => (checker.without_value(then), then.span),
            (true, Some(_)) => (checker.expr(then), then.span),
            (false, Some(otherwise)) => (checker.expr(otherwise), otherwise.span),
            (false, None) => (Val::Nothing, whole.span),
        })
    }

    /// Checks both ways of a choice; `arm` gives the value of the way on which the condition holds or does not.
    pub(super) fn branch(
        &mut self,
        condition: ValueId,
        vars: Vec<Slot>,
        span: Span,
        arm: &dyn Fn(&mut Self, bool) -> (Val<'a>, Span),
    ) -> Val<'a> {
        let known = self.known_int(condition).map(|holds| holds != 0);
        let before = self.var_values(&vars);
        let target = self.open_target(vars.clone());
        let [then, otherwise] = [true, false].map(|holds| {
            self.set_var_values(&vars, &before);
            let build = |checker: &mut Self| {
                let (value, span) = arm(checker, holds);
                checker.jump(target, value, span)
            };
            self.in_block(known == Some(!holds), build).0
        });
        let target = self.close_target();
        self.enter_site(span, &[]);
        match known {
            Some(holds) => self.inline(if holds { then } else { otherwise }, target, "branch"),
            None => {
                self.push(Statement::If { condition, then, otherwise, after: target.label });
                self.meet(target, "branch")
            }
        }
    }
}
