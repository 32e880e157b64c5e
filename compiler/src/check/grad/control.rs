//! Takes derivatives back through blocks, branches and loops.

use super::activity::{draws, leaves_early};
use super::tape::Tape;
use super::{Reverse, slopes};
use crate::base::facts::Facts;
use crate::base::types::Type;
use crate::ops::{Index, IntOp, Op, Selection};
use crate::program::{Block, Collect, Collection, Jump, Label, Statement, ValueId};

/// What lies beyond a label.
#[derive(Clone)]
pub enum Ending<'t> {
    /// The derivatives by its receivers.
    Seeds(Vec<Option<ValueId>>),
    /// The rest of a block, which only some ways through an `if` reach.
    Rest(&'t [Statement], Option<&'t Jump>),
}

/// What the way back through a statement needs.
enum Kept {
    Tape(Tape),
    /// As it was before the statement, if that draws.
    RandomPosition(Option<ValueId>),
}

type Endings<'t> = [(Label, Ending<'t>)];

impl Reverse<'_, '_> {
    /// Copies the statements, and then takes the derivatives back from wherever they end.
    pub(super) fn through<'t>(
        &mut self,
        statements: &'t [Statement],
        exit: Option<&'t Jump>,
        endings: &Endings<'t>,
    ) -> Option<()> {
        // Each way through an `if` that may leave early gets its own copy of what follows, so those copies can multiply.
        if self.checker.is_too_large() {
            return self.refuse("this many ways through `if`s with `break`, `continue` or `return`");
        }
        let straight = statements.iter().position(leaves_early).unwrap_or(statements.len());
        let kept =
            statements[..straight].iter().map(|statement| self.forward(statement)).collect::<Option<Vec<_>>>()?;
        match (&statements[straight..], exit) {
            ([Statement::If { condition, then, otherwise, after }, rest @ ..], _) => {
                let endings = [endings, &[(*after, Ending::Rest(rest, exit))]].concat();
                self.either(*condition, [then, otherwise], &endings)?;
            }
            ([_, ..], _) => return self.refuse("a `return` from inside a loop"),
            ([], Some(exit)) => self.leave(exit, endings)?,
            ([], None) => {}
        }
        let was_replay = std::mem::replace(&mut self.is_replay, true);
        let done = statements[..straight]
            .iter()
            .zip(kept)
            .rev()
            .try_for_each(|(statement, kept)| self.backward(statement, kept));
        self.is_replay = was_replay;
        done
    }

    fn leave(&mut self, exit: &Jump, endings: &Endings) -> Option<()> {
        let seeds = match endings.iter().rfind(|ending| ending.0 == exit.label)?.1.clone() {
            Ending::Seeds(seeds) => seeds,
            Ending::Rest(rest, end) => {
                self.take_as_given(exit);
                self.through(rest, end, endings)?;
                self.take_slopes(exit.label)
            }
        };
        exit.values
            .iter()
            .zip(seeds)
            .try_for_each(|(given, seed)| seed.map_or(Some(()), |seed| self.credit(given.value, seed)))
    }

    /// Lets a jump's values stand for its receivers.
    pub(super) fn take_as_given(&mut self, jump: &Jump) {
        for (receiver, given) in self.checker.program.receivers[jump.label].clone().into_iter().zip(&jump.values) {
            let widened = self.checker.widen(self.value(given.value), &self.ty(receiver));
            self.values.insert(receiver, widened);
        }
    }

    fn take_slopes(&mut self, label: Label) -> Vec<Option<ValueId>> {
        self.checker.program.receivers[label].iter().map(|receiver| self.slopes.remove(receiver)).collect()
    }

    fn forward(&mut self, statement: &Statement) -> Option<Kept> {
        match statement {
            Statement::Loop { enter, body, after, .. }
                if self.checker.program.receivers[*after].iter().any(|value| self.activity.active.contains(value)) =>
            {
                self.copy_with_tape(statement, enter, body, *after).map(Kept::Tape)
            }
            _ => {
                let position = self.random_position(statement);
                self.copy(statement).map(|()| Kept::RandomPosition(position))
            }
        }
    }

    fn backward(&mut self, statement: &Statement, kept: Kept) -> Option<()> {
        let seeds = match statement {
            Statement::Apply(apply) => return self.apply(apply),
            Statement::If { after, .. } | Statement::Region { after, .. } | Statement::Loop { after, .. } => {
                self.take_slopes(*after)
            }
            Statement::Collect(collect) => vec![self.slopes.remove(&collect.result)],
            Statement::Push(push) if push.results.iter().any(|result| self.slopes.contains_key(result)) => {
                self.checker.site = push.site;
                return self.refuse("`push`; a product with `adjacency(G)` may do the same");
            }
            _ => Vec::new(),
        };
        if seeds.iter().all(Option::is_none) {
            return Some(());
        }
        // What is computed again must draw the same numbers, and later calls must not notice.
        let now = self.random_position(statement);
        if let Kept::RandomPosition(before) = kept {
            self.rewind(before);
        }
        match statement {
            Statement::If { condition, then, otherwise, after } => {
                self.either(*condition, [then, otherwise], &[(*after, Ending::Seeds(seeds))])
            }
            Statement::Region { body, after } => {
                self.through(&body.statements, body.exit.as_ref(), &[(*after, Ending::Seeds(seeds))])
            }
            Statement::Loop { enter, body, after, .. } => {
                let Kept::Tape(tape) = &kept else { return None };
                self.rounds(statement, enter, body, (*after, Ending::Seeds(seeds)), tape)
            }
            Statement::Collect(collect) => self.items(statement, collect, seeds[0]?),
            _ => Some(()),
        }?;
        self.rewind(now);
        Some(())
    }

    pub(super) fn rewind(&mut self, position: Option<ValueId>) {
        position.map(|position| self.checker.emit(Op::RandomPosition, &[position], Type::Int));
    }

    fn either<'t>(&mut self, condition: ValueId, ways: [&'t Block; 2], endings: &Endings<'t>) -> Option<()> {
        let condition = self.value(condition);
        if let Some(holds) = self.checker.known_int(condition) {
            let way = ways[usize::from(holds == 0)];
            return self.through(&way.statements, way.exit.as_ref(), endings);
        }
        let before = self.slopes.clone();
        let [(then, a), (otherwise, b)] = ways.map(|way| {
            self.slopes = before.clone();
            self.nested(Block::default(), false, |this| {
                this.through(&way.statements, way.exit.as_ref(), endings).map(|()| std::mem::take(&mut this.slopes))
            })
        });
        let (a, b) = (a?, b?);
        let mut changed: Vec<ValueId> = a
            .iter()
            .chain(&b)
            .filter(|(value, slope)| before.get(value) != Some(slope))
            .map(|(value, _)| *value)
            .collect();
        changed.sort_unstable();
        changed.dedup();
        let after = self.checker.new_label(Vec::new());
        let [then, otherwise] = [(then, a), (otherwise, b)].map(|(way, slopes)| {
            self.slopes = slopes;
            let (way, values) = self.nested(way, false, |this| this.slopes_as_operands(&changed));
            Some(Block { exit: Some(Jump { label: after, values: values? }), ..way })
        });
        self.checker.push(Statement::If { condition, then: then?, otherwise: otherwise?, after });
        self.checker.program.receivers[after] = self.receive_slopes(&changed);
        Some(())
    }

    fn slopes_as_operands(&mut self, values: &[ValueId]) -> Option<Vec<crate::program::Operand>> {
        values.iter().map(|&value| self.slope_or_zero(value).map(Into::into)).collect()
    }

    /// Gives each value a derivative that a jump sets.
    fn receive_slopes(&mut self, values: &[ValueId]) -> Vec<ValueId> {
        let receive = |&value: &ValueId| {
            let receiver = self.checker.new_value(slopes::type_of_slope(&self.ty(value)), Facts::Unknown);
            self.slopes.insert(value, receiver);
            receiver
        };
        values.iter().map(receive).collect()
    }

    /// The active values from outside a loop that it reads.
    fn outer_values(&self, statement: &Statement, inner: ValueId) -> Vec<ValueId> {
        let values = &self.checker.program.values;
        self.activity
            .read_in(statement)
            .into_iter()
            .filter(|&value| values[value].depth < values[inner].depth)
            .collect()
    }

    /// A loop that counts from `first` by `step` until it meets `end`, and carries the derivatives by `values`.
    fn repeat(
        &mut self,
        [first, end, step]: [ValueId; 3],
        values: &[ValueId],
        round: impl FnOnce(&mut Self, ValueId) -> Option<()>,
    ) -> Option<()> {
        let entry = [vec![first.into()], self.slopes_as_operands(values)?].concat();
        let (start, after) = (self.checker.new_label(Vec::new()), self.checker.new_label(Vec::new()));
        let (body, exit) = self.nested(Block::default(), true, |this| {
            let counter = this.checker.new_value(Type::Int, Facts::Unknown);
            this.checker.program.receivers[start] = [vec![counter], this.receive_slopes(values)].concat();
            let (condition, goes_on) =
                (this.checker.emit_int(IntOp::Equal, counter, end), this.checker.new_label(Vec::new()));
            let [then, otherwise] = [(after, this.slopes_as_operands(values)?), (goes_on, Vec::new())]
                .map(|(label, values)| Block { statements: Vec::new(), exit: Some(Jump { label, values }) });
            this.checker.push(Statement::If { condition, then, otherwise, after: goes_on });
            round(this, counter)?;
            let next = this.checker.emit_int(IntOp::Advance, counter, step);
            Some(Jump { label: start, values: [vec![next.into()], this.slopes_as_operands(values)?].concat() })
        });
        self.checker.push(Statement::Loop {
            enter: Jump { label: start, values: entry },
            body: Block { exit: Some(exit?), ..body },
            after,
            course: None,
        });
        self.checker.program.receivers[after] = self.receive_slopes(values);
        Some(())
    }

    /// Goes through the rounds on the tape, last first.
    fn rounds<'t>(
        &mut self,
        statement: &Statement,
        enter: &Jump,
        body: &'t Block,
        after: (Label, Ending<'t>),
        tape: &Tape,
    ) -> Option<()> {
        let carried = self.checker.program.receivers[enter.label].clone();
        let active: Vec<ValueId> =
            carried.iter().copied().filter(|value| self.activity.active.contains(value)).collect();
        let values = [self.outer_values(statement, *carried.first()?), active].concat();
        let (length, back) = (self.checker.emit(Op::ListLength, &tape.rounds[..1], Type::Int)?, self.checker.int(-1));
        let last = self.checker.emit_int(IntOp::Add, length, back);
        // The last round leaves the loop and looks at none of these, but they need their types.
        self.take_as_given(enter);
        self.repeat([last, back, back], &values, |this, round| {
            let next_round = (enter.label, Ending::Seeds(this.take_slopes(enter.label)));
            this.in_round(statement, tape, round, |this| {
                this.through(&body.statements, body.exit.as_ref(), &[next_round, after])
            })
        })?;
        self.cut_back(tape, enter)?;
        let seeds = self.take_slopes(enter.label);
        self.leave(enter, &[(enter.label, Ending::Seeds(seeds))])
    }

    fn items(&mut self, statement: &Statement, collect: &Collect, slope: ValueId) -> Option<()> {
        self.checker.site = collect.site;
        if collect.kind == Collection::Rows && draws(statement) {
            return self.refuse("rows that draw their own random numbers");
        }
        let item_type = slopes::type_of_slope(&self.ty(self.checker.program.receivers[collect.item][0]));
        let (zero, one, values) =
            (self.checker.int(0), self.checker.int(1), self.outer_values(statement, collect.index));
        self.repeat([zero, self.value(collect.count), one], &values, |this, index| {
            this.values.insert(collect.index, index);
            let seed = match (collect.kind, &item_type) {
                (Collection::List, _) => this.checker.emit(Op::ListGet, &[slope, index], item_type.clone()),
                (_, Type::Float) => this.checker.emit(Op::Element, &[slope, index, zero], Type::Float),
                _ => this.checker.emit(
                    Op::Select(Selection::Grid(Index::One, Index::All)),
                    &[slope, index],
                    Type::Matrix,
                ),
            }?;
            this.through(
                &collect.body.statements,
                collect.body.exit.as_ref(),
                &[(collect.item, Ending::Seeds(vec![Some(seed)]))],
            )
        })
    }
}
