//! Copies a template's statements into the program.

use super::Reverse;
use super::activity::draws;
use crate::base::types::Type;
use crate::ops::{Conduct, Op};
use crate::program::{Apply, Block, Collect, Jump, Label, Operand, Push, Statement, ValueId};

impl Reverse<'_, '_> {
    /// A new value for one that control flow sets.
    pub(super) fn fresh(&mut self, template: ValueId) -> ValueId {
        let info = &self.checker.program.values[template];
        let (ty, facts, origin, name) = (info.ty.clone(), info.facts.clone(), info.origin, info.name.clone());
        let value = self.checker.new_value(ty, facts);
        let info = &mut self.checker.program.values[value];
        (info.origin, info.name) = (origin, name);
        self.values.insert(template, value);
        value
    }

    pub(super) fn label(&mut self, template: Label) -> Label {
        let receivers =
            self.checker.program.receivers[template].clone().into_iter().map(|receiver| self.fresh(receiver)).collect();
        let label = self.checker.new_label(receivers);
        self.labels.insert(template, label);
        label
    }

    pub(super) fn operands(&self, template: &[Operand]) -> Vec<Operand> {
        template.iter().map(|operand| self.value(operand.value).into()).collect()
    }

    /// Builds a block, in a loop if `repeats`.
    pub(super) fn nested<T>(&mut self, start: Block, repeats: bool, build: impl FnOnce(&mut Self) -> T) -> (Block, T) {
        let outer = self.checker.enter_block(start, false);
        self.checker.loop_depth += usize::from(repeats);
        let result = build(self);
        self.checker.loop_depth -= usize::from(repeats);
        (self.checker.leave_block(outer), result)
    }

    fn copy_block(&mut self, template: &Block) -> Option<Block> {
        let (mut block, copied) = self.nested(Block::default(), false, |this| {
            template.statements.iter().try_for_each(|statement| this.copy(statement))
        });
        block.exit = self.copy_exit(template);
        copied.map(|()| block)
    }

    pub(super) fn copy_exit(&self, template: &Block) -> Option<Jump> {
        let exit = template.exit.as_ref()?;
        Some(Jump { label: self.labels[&exit.label], values: self.operands(&exit.values) })
    }

    fn copy_apply(&mut self, Apply { op, args, result, site, .. }: &Apply) -> Option<()> {
        if self.is_replay && op.is(Conduct::SizedByFile) && self.activity.writes_files {
            self.checker.site = *site;
            return self.refuse("a `read` in a loop or a branch of a function that also writes files");
        }
        if self.replayed.contains_key(result) {
            self.checker.site = *site;
            let known = if op.is(Conduct::InPlace) { self.value(args[0].value) } else { self.noted(*result)? };
            self.values.insert(*result, known);
        } else if !(self.is_replay && (op.is(Conduct::Visible) || matches!(op, Op::ExpectSize(_)))) {
            self.checker.site = *site;
            let args: Vec<ValueId> = args.iter().map(|arg| self.value(arg.value)).collect();
            let copy = match *op {
                Op::Sealed(number, ref seal) => self.run_sealed(number, seal, &args),
                _ => self.checker.emit(op.clone(), &args, self.ty(*result)),
            }?;
            let name = self.checker.program.values[*result].name.clone();
            let own = &mut self.checker.program.values[copy].name;
            *own = own.take().or(name);
            self.values.insert(*result, copy);
        }
        Some(())
    }

    pub(super) fn copy(&mut self, template: &Statement) -> Option<()> {
        let statement = match template {
            Statement::Apply(apply) => return self.copy_apply(apply),
            Statement::If { condition, then, otherwise, after } => {
                let (condition, after) = (self.value(*condition), self.label(*after));
                match self.checker.known_int(condition) {
                    Some(holds) => {
                        Statement::Region { body: self.copy_block(if holds != 0 { then } else { otherwise })?, after }
                    }
                    None => Statement::If {
                        condition,
                        then: self.copy_block(then)?,
                        otherwise: self.copy_block(otherwise)?,
                        after,
                    },
                }
            }
            // With no `grad` left to pass over it, straight code joins the segment around it.
            Statement::Region { body: Block { statements, exit: Some(exit) }, after }
                if self.checker.grad_depth == 0
                    && exit.label == *after
                    && statements.iter().all(|inner| matches!(inner, Statement::Apply(_))) =>
            {
                statements.iter().try_for_each(|inner| self.copy(inner))?;
                self.take_as_given(exit);
                return Some(());
            }
            Statement::Region { body, after } => {
                let after = self.label(*after);
                Statement::Region { body: self.copy_block(body)?, after }
            }
            Statement::Loop { enter, body, after, .. } => {
                let (values, after) = (self.operands(&enter.values), self.label(*after));
                self.checker.loop_depth += 1;
                let (label, body) = (self.label(enter.label), self.copy_block(body));
                self.checker.loop_depth -= 1;
                Statement::Loop { enter: Jump { label, values }, body: body?, after, course: None }
            }
            Statement::Collect(collect) => {
                self.checker.loop_depth += 1;
                let (index, item, body) =
                    (self.fresh(collect.index), self.label(collect.item), self.copy_block(&collect.body));
                self.checker.loop_depth -= 1;
                Statement::Collect(Collect {
                    count: self.value(collect.count),
                    index,
                    body: body?,
                    item,
                    result: self.fresh(collect.result),
                    ..*collect
                })
            }
            Statement::Push(push) => {
                let (graph, frontier) =
                    (self.value(push.graph.value).into(), self.operands(push.frontier.as_slice()).pop());
                let (operands, results) =
                    (self.operands(&push.operands), push.results.iter().map(|&result| self.fresh(result)).collect());
                Statement::Push(
                    Push {
                        body: push.body.clone(),
                        graph,
                        frontier,
                        operands,
                        results,
                        changed: self.fresh(push.changed),
                        ..**push
                    }
                    .into(),
                )
            }
            Statement::Segment(_) | Statement::Release(_) => unreachable!("passes have not run yet"),
        };
        self.checker.push(statement);
        Some(())
    }

    /// How many random calls have been made, if the statement makes any.
    pub(super) fn random_position(&mut self, statement: &Statement) -> Option<ValueId> {
        draws(statement).then(|| self.checker.emit_total(Op::RandomPosition, &[], Type::Int))
    }
}
