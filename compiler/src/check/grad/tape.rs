//! What a loop keeps for the way back.
//!
//! Each round keeps what it carries in. A matrix or a List that is only updated and looked into would then be copied in every
//! round, so the parts that are read from it are noted instead. On the way back its last value stands in, for its sizes.

use super::Reverse;
use super::activity::draws;
use crate::base::facts::Facts;
use crate::base::types::Type;
use crate::ops::{Cell, Op};
use crate::program::{Apply, Block, Jump, Label, Operand, Program, Statement, ValueId};

/// The values that a loop leaves behind.
pub struct Tape {
    /// Lists with an item for each round: the random position if it draws or keeps nothing, each of what is `kept`,
    /// and the length of each List of `notes`.
    pub rounds: Vec<ValueId>,
    /// The template's carried values that each round keeps.
    kept: Vec<ValueId>,
    /// The other carried values, each with its last value.
    updated: Vec<(ValueId, ValueId)>,
    /// For the result of each statement that updates or reads those, the List of its notes, if it makes any.
    notes: Vec<(ValueId, Option<ValueId>)>,
}

/// The statements that update or read a carried value, if nothing else uses it and none of them is in a nested block.
fn updates_and_reads(
    body: &Block,
    carried: ValueId,
    position: usize,
    [start, after]: [Label; 2],
) -> Option<Vec<&Apply>> {
    let (mut versions, mut users, mut passed) = (vec![carried], Vec::new(), 0);
    let mut is_passed_whole = |exit: &Option<Jump>, latest: ValueId| {
        let Some(exit) = exit.as_ref().filter(|exit| [start, after].contains(&exit.label)) else { return true };
        passed += 1;
        let mut places = (0..exit.values.len()).filter(|&place| exit.values[place].value == latest);
        places.next().is_some_and(|place| exit.label == after || place == position)
    };
    let mut all_fit = true;
    for statement in &body.statements {
        let latest = versions[versions.len() - 1];
        for block in statement.blocks() {
            block.for_each_block(&mut |block| all_fit &= is_passed_whole(&block.exit, latest));
        }
        if let Statement::Apply(apply) = statement
            && apply.args.first().is_some_and(|arg| arg.value == latest)
        {
            match apply.op {
                Op::Assign(..) | Op::SetElement | Op::ListAppend => versions.push(apply.result),
                Op::Select(_) | Op::Element | Op::ListGet | Op::ListLength | Op::Rows | Op::Cols => {}
                _ => return None,
            }
            users.push(apply);
        }
    }
    all_fit &= is_passed_whole(&body.exit, versions[versions.len() - 1]);
    let uses = body.reads().iter().filter(|value| versions.contains(value)).count();
    (all_fit && versions.len() > 1 && uses == users.len() + passed).then_some(users)
}

/// Whether a carried Float is only added to and passed on, as a loss is. No derivative then looks at it.
fn is_only_a_total(program: &Program, body: &Block, carried: ValueId, labels: [Label; 2]) -> bool {
    let (mut versions, mut harmless) = (vec![carried], 0);
    for Apply { op, args, result, .. } in body.statements.iter().flat_map(Statement::applies) {
        let uses = args.iter().filter(|arg| versions.contains(&arg.value)).count();
        if uses > 0 && matches!(op, Op::Cell(Cell::Add | Cell::Subtract)) && *program.ty(*result) == Type::Float {
            versions.push(*result);
            harmless += uses;
        }
    }
    body.for_each_block(&mut |block| {
        let passed = block.exit.iter().filter(|exit| labels.contains(&exit.label)).flat_map(|exit| &exit.values);
        harmless += passed.filter(|given| versions.contains(&given.value)).count();
    });
    *program.ty(carried) == Type::Float
        && body.reads().iter().filter(|value| versions.contains(value)).count() == harmless
}

impl Reverse<'_, '_> {
    /// The type of the note that a statement makes: what it reads, or where it appends.
    fn type_of_note(&self, apply: &Apply) -> Option<Type> {
        match apply.op {
            Op::Assign(..) | Op::SetElement => None,
            Op::ListAppend => Some(Type::Int),
            _ => Some(self.ty(apply.result)),
        }
    }

    fn appended(&mut self, list: ValueId, item: ValueId) -> Option<ValueId> {
        self.checker.emit(Op::ListAppend, &[list, item], self.ty(list))
    }

    pub(super) fn copy_with_tape(
        &mut self,
        template: &Statement,
        enter: &Jump,
        body: &Block,
        after: Label,
    ) -> Option<Tape> {
        let (mut kept, mut updated, mut users) = (Vec::new(), Vec::new(), Vec::new());
        for (position, &carried) in self.checker.program.receivers[enter.label].iter().enumerate() {
            match updates_and_reads(body, carried, position, [enter.label, after]) {
                Some(own) => {
                    updated.push(carried);
                    users.extend(own);
                }
                None if is_only_a_total(&self.checker.program, body, carried, [enter.label, after]) => {
                    updated.push(carried)
                }
                None => kept.push(carried),
            }
        }
        let noting: Vec<_> = users.iter().filter_map(|user| Some((user.result, self.type_of_note(user)?))).collect();
        // The length of the first List is the number of rounds.
        let has_position = draws(template) || kept.is_empty();
        let fields = has_position.then_some(Type::Int).into_iter().chain(kept.iter().map(|&value| self.ty(value)));
        let fields: Vec<Type> = fields.chain(noting.iter().map(|_| Type::Int)).collect();
        let (first_notes, items) = (fields.len(), fields.iter().chain(noting.iter().map(|note| &note.1)));
        let list_types: Vec<Type> = items.map(|item| Type::List(item.clone().into())).collect();

        let mut values = self.operands(&enter.values);
        for ty in &list_types {
            values.push(self.checker.emit(Op::EmptyList, &[], ty.clone())?.into());
        }
        let after = self.label(after);
        let whole_lists = self.add_receivers(after, list_types.clone());
        let last_values = self.add_receivers(after, updated.iter().map(|&value| self.ty(value)).collect());
        let (mut block, copied) = self.nested(Block::default(), true, |this| {
            let start = this.label(enter.label);
            let mut lists = this.add_receivers(start, list_types);
            let mut fields = Vec::from_iter(
                has_position.then(|| this.random_position(template).unwrap_or_else(|| this.checker.int(0))),
            );
            fields.extend(kept.iter().map(|&value| this.value(value)));
            for &notes in &lists[first_notes..] {
                fields.push(this.checker.emit(Op::ListLength, &[notes], Type::Int)?);
            }
            for (list, field) in lists.iter_mut().zip(fields) {
                *list = this.appended(*list, field)?;
            }
            let latest = updated.iter().map(|&value| this.value(value)).collect();
            let noting: Vec<_> = noting.iter().map(|note| note.0).collect();
            Some((start, this.copy_round(body, &noting, Extras { start, after, lists, latest })?))
        });
        let (label, exit) = copied?;
        block.exit = exit;
        self.checker.push(Statement::Loop { enter: Jump { label, values }, body: block, after, course: None });
        let list_of =
            |result| noting.iter().position(|note| note.0 == result).map(|number| whole_lists[first_notes + number]);
        let notes = users.iter().map(|user| (user.result, list_of(user.result))).collect();
        Some(Tape {
            rounds: whole_lists[..first_notes].to_vec(),
            kept,
            updated: updated.into_iter().zip(last_values).collect(),
            notes,
        })
    }

    fn add_receivers(&mut self, label: Label, types: Vec<Type>) -> Vec<ValueId> {
        let added: Vec<_> = types.into_iter().map(|ty| self.checker.new_value(ty, Facts::Unknown)).collect();
        self.checker.program.receivers[label].extend(&added);
        added
    }

    /// Copies a loop's body into the present block, and gives its exit. `noting` has the results of the statements with notes.
    fn copy_round(&mut self, body: &Block, noting: &[ValueId], mut extras: Extras) -> Option<Option<Jump>> {
        for statement in &body.statements {
            let first_new = self.checker.block.statements.len();
            let Statement::Apply(apply) = statement else {
                self.copy(statement)?;
                self.checker.block.statements[first_new..].iter_mut().for_each(|new| extras.pass_in(new));
                continue;
            };
            let target = apply.args.first().map(|arg| self.value(arg.value));
            let first_notes = extras.lists.len() - noting.len();
            let list = noting.iter().position(|&result| result == apply.result).map(|number| first_notes + number);
            let length = match list {
                Some(_) if apply.op == Op::ListAppend => self.checker.emit(Op::ListLength, &[target?], Type::Int),
                _ => None,
            };
            self.copy(statement)?;
            if let Some(list) = list {
                extras.lists[list] = self.appended(extras.lists[list], length.unwrap_or(self.value(apply.result)))?;
            }
            if matches!(apply.op, Op::Assign(..) | Op::SetElement | Op::ListAppend) {
                let newer = self.value(apply.result);
                extras.latest.iter_mut().filter(|latest| Some(**latest) == target).for_each(|latest| *latest = newer);
            }
        }
        let mut exit = self.copy_exit(body);
        exit.iter_mut().for_each(|exit| extras.pass(exit));
        Some(exit)
    }

    /// Runs `replay` with the template's values as they were in one round.
    pub(super) fn in_round(
        &mut self,
        template: &Statement,
        tape: &Tape,
        round: ValueId,
        replay: impl FnOnce(&mut Self) -> Option<()>,
    ) -> Option<()> {
        let mut fields = tape.rounds[usize::from(draws(template) || tape.kept.is_empty())..].iter().copied();
        let position = draws(template).then(|| self.item(tape.rounds[0], round)).flatten();
        self.rewind(position);
        for &carried in &tape.kept {
            let kept = self.item(fields.next()?, round)?;
            self.values.insert(carried, kept);
        }
        self.values.extend(tape.updated.iter().copied());
        for &(result, notes) in &tape.notes {
            let place = match notes {
                Some(notes) => Some([notes, self.item(fields.next()?, round)?]),
                None => None,
            };
            self.replayed.insert(result, place);
        }
        let outcome = replay(self);
        tape.notes.iter().for_each(|(result, _)| _ = self.replayed.remove(result));
        outcome
    }

    /// What a statement has noted in the round that is being replayed.
    pub(super) fn noted(&mut self, result: ValueId) -> Option<ValueId> {
        let [notes, index] = (*self.replayed.get(&result)?)?;
        self.item(notes, index)
    }

    /// The derivative by a List that has only grown keeps its last length in all rounds. This cuts it to the first.
    pub(super) fn cut_back(&mut self, tape: &Tape, enter: &Jump) -> Option<()> {
        for (carried, given) in self.checker.program.receivers[enter.label].clone().into_iter().zip(&enter.values) {
            if let (Type::List(_), Some(&slope)) = (self.ty(carried), self.slopes.get(&carried))
                && !tape.kept.contains(&carried)
            {
                let length = self.checker.emit(Op::ListLength, &[self.value(given.value)], Type::Int)?;
                let shorter = self.list(length, |this, index| this.item(slope, index))?;
                self.slopes.insert(carried, shorter);
            }
        }
        Some(())
    }
}

/// What a loop with a tape passes on, beside its own values.
struct Extras {
    start: Label,
    after: Label,
    lists: Vec<ValueId>,
    /// The present value of each that is updated, for when the loop ends.
    latest: Vec<ValueId>,
}

impl Extras {
    fn pass(&self, jump: &mut Jump) {
        if [self.start, self.after].contains(&jump.label) {
            let last_values = self.latest.iter().filter(|_| jump.label == self.after);
            jump.values.extend(self.lists.iter().chain(last_values).map(|&value| Operand::from(value)));
        }
    }

    fn pass_in(&self, statement: &mut Statement) {
        for block in statement.blocks_mut() {
            block.statements.iter_mut().for_each(|inner| self.pass_in(inner));
            block.exit.iter_mut().for_each(|exit| self.pass(exit));
        }
    }
}
