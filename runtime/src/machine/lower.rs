//! Flattens a program into instructions.

use std::ops::Range;

use marlin_compiler::ops::{Conduct, IntOp, Op};
use marlin_compiler::program::{Apply, Block, Collect, Collection, Jump, Label, Program, Statement, ValueId};
use marlin_compiler::types::Type;
use rustc_hash::FxHashMap;

use super::code::{Address, Code, Collecting, Counter, Instruction, Loop, Strip};
use super::rounds::Rounds;
use super::scalar::{Scalar, Word};
use super::{independence, relayout, uniform};

const NO_CELL: usize = usize::MAX;
/// Each loop is gone over for every one around it, so longer ones would slow the start down.
const LONGEST_STUDIED: usize = 2000;

pub fn lower(program: &Program) -> Code {
    let code =
        Code { word_count: program.values.len(), cell_of: vec![NO_CELL; program.values.len()], ..Code::default() };
    let mut lowering = Lowering {
        program,
        code,
        waiting: FxHashMap::default(),
        open_loops: Vec::new(),
        carried: FxHashMap::default(),
    };
    lowering.block(&program.body);
    lowering.emit(Instruction::Return);
    for value in (0..program.values.len()).filter(|&value| !program.ty(value).is_scalar()) {
        lowering.cell(value);
    }
    let Lowering { mut code, carried, .. } = lowering;
    // Threads that share rounds must all find a matrix laid out the same way.
    let mut shared_until = 0;
    for number in 0..code.loops.len() {
        let Range { start, end } = code.loops[number].body;
        if let Instruction::Collect { after, .. } = code.instructions[start] {
            shared_until = shared_until.max(after);
        }
        let Some(rounds) = (end - start <= LONGEST_STUDIED).then(|| Rounds::of(program, &code, number)).flatten()
        else {
            continue;
        };
        let swept = if start < shared_until { Vec::new() } else { relayout::swept(&rounds) };
        let is_stack = matches!(code.instructions[..start], [.., Instruction::StartColumn { .. }, _, _]);
        let independent = independence::prove(&rounds, &carried[&number], is_stack);
        shared_until = shared_until.max(if independent.is_some() { end } else { 0 });
        let (uniform, own) = (uniform::uniform(&rounds), &mut code.loops[number]);
        (own.swept, own.independent, own.uniform) = (swept, independent, uniform);
        for instruction in code.instructions[start..end].iter().filter(|_| own.independent.is_some()) {
            if let Instruction::Segment(segment) = instruction {
                code.independent_around.entry(segment.id).or_default().push(number);
            }
        }
    }
    code
}

/// Whether rounds need neither random keys of their own nor anything that an ordinary loop would not share out.
fn is_plain(body: &Block) -> bool {
    let (mut is_plain, mut length) = (true, 0);
    body.for_each_block(&mut |block| {
        for statement in &block.statements {
            length += 1 + statement.applies().len();
            is_plain &= !matches!(statement, Statement::Collect(_) | Statement::Push(_))
                && statement.applies().iter().all(|apply| independence::is_quiet(&apply.op));
        }
    });
    is_plain && length <= LONGEST_STUDIED / 8
}

struct Lowering<'a> {
    program: &'a Program,
    code: Code,
    /// The jumps to each label that has no address yet.
    waiting: FxHashMap<Label, Vec<Address>>,
    /// Each enclosing loop's label, which a `Collect` lacks, and its number.
    open_loops: Vec<(Option<Label>, usize)>,
    /// What each counted loop carries beside its counter.
    carried: FxHashMap<usize, Vec<ValueId>>,
}

struct Counted<'a> {
    counter: Counter,
    test: Scalar,
    leaving: &'a Block,
    work: [&'a [Statement]; 2],
    repeat: Option<&'a Jump>,
}

impl Lowering<'_> {
    fn emit(&mut self, instruction: Instruction) -> Address {
        self.code.instructions.push(instruction);
        self.code.instructions.len() - 1
    }

    fn cell(&mut self, value: ValueId) -> usize {
        if self.code.cell_of[value] == NO_CELL {
            self.code.cell_of[value] = self.code.cell_count;
            self.code.cell_count += 1;
        }
        self.code.cell_of[value]
    }

    /// Makes the jump at `from` lead to the next instruction.
    fn land(&mut self, from: Address) {
        let here = self.code.instructions.len();
        if let Instruction::Jump(to) | Instruction::JumpIf { to, .. } | Instruction::Collect { after: to, .. } =
            &mut self.code.instructions[from]
        {
            *to = here;
        }
    }

    fn place(&mut self, label: Label) {
        self.waiting.remove(&label).into_iter().flatten().for_each(|from| self.land(from));
    }

    fn block(&mut self, block: &Block) {
        self.block_before(block, None);
    }

    /// `next` is the label that directly follows, to which no jump is needed.
    fn block_before(&mut self, block: &Block, next: Option<Label>) {
        self.statements(&block.statements, block.exit.as_ref(), next);
    }

    fn statements(&mut self, statements: &[Statement], exit: Option<&Jump>, next: Option<Label>) {
        statements.iter().for_each(|statement| self.statement(statement));
        let Some(exit) = exit else { return };
        self.pass(exit);
        if let Some(&(_, number)) = self.open_loops.iter().find(|open| open.0 == Some(exit.label)) {
            self.emit(Instruction::Repeat(number));
        } else if next != Some(exit.label) {
            let from = self.emit(Instruction::Jump(0));
            self.waiting.entry(exit.label).or_default().push(from);
        }
    }

    fn statement(&mut self, statement: &Statement) {
        match statement {
            Statement::Apply(apply) => self.apply(apply),
            Statement::Segment(segment) => {
                for (loops, &(_, number)) in (1..=segment.reach).zip(self.open_loops.iter().rev()) {
                    self.code.loops[number].segments.push((segment.id, loops));
                }
                segment.applies.iter().for_each(|apply| self.update_in_its_cell(apply));
                self.emit(Instruction::Segment(segment.clone().into()));
            }
            Statement::Push(push) => drop(self.emit(Instruction::Push(push.clone()))),
            Statement::Release(values) => values.iter().for_each(|&value| self.release(value)),
            Statement::If { condition, then, otherwise, after } => {
                let is_idle = |way: &Block| {
                    way.statements.is_empty()
                        && way.exit.as_ref().is_some_and(|exit| exit.label == *after && exit.values.is_empty())
                };
                let skip = self.emit(Instruction::JumpIf { condition: *condition, holds: is_idle(then), to: 0 });
                if is_idle(then) {
                    self.waiting.entry(*after).or_default().push(skip);
                } else {
                    self.block(then);
                    self.land(skip);
                }
                self.block_before(otherwise, Some(*after));
                self.place(*after);
            }
            Statement::Region { body, after } => {
                self.block_before(body, Some(*after));
                self.place(*after);
            }
            Statement::Loop { enter, body, after, course } => {
                let number = self.code.loops.len();
                self.pass(enter);
                self.code.carried.extend(&self.program.receivers[enter.label]);
                let counted = course.and_then(|course| self.counted(enter, body, course.range?));
                // A `return` leaves without passing the end, so the start must forget too.
                let start = self.emit(Instruction::Boundary { number, is_start: true }) + 1;
                let place = course.and_then(|course| course.place);
                let course = course
                    .filter(|_| self.open_loops.iter().all(|open| open.0.is_none()))
                    .zip(Some(self.program.receivers[enter.label].first().copied()));
                self.code.loops.push(Loop { body: start..start, course, place, ..Loop::default() });
                self.open_loops.push((Some(enter.label), number));
                match counted {
                    Some(counted) => self.counted_rounds(number, counted),
                    None => self.block(body),
                }
                self.open_loops.pop();
                self.place(*after);
                self.code.loops[number].body.end = self.emit(Instruction::Boundary { number, is_start: false });
            }
            Statement::Collect(collect) => {
                let Collect { kind, count, index, result, site, .. } = *collect;
                let head =
                    Collecting { kind, count, index, item: self.program.receivers[collect.item][0], result, site };
                if kind == Collection::Rows && self.program.ty(head.item).is_scalar() && is_plain(&collect.body) {
                    return self.column(collect, head);
                }
                let number = self.code.loops.len();
                let start = self.emit(Instruction::Boundary { number, is_start: true }) + 1;
                self.code.loops.push(Loop { body: start..start, ..Loop::default() });
                self.emit(Instruction::Collect { collect: head, after: 0 });
                self.open_loops.push((None, number));
                self.block_before(&collect.body, Some(collect.item));
                self.open_loops.pop();
                self.emit(Instruction::Return);
                self.land(start);
                self.emit(Instruction::Boundary { number, is_start: false });
            }
        }
    }

    /// The parts of a `for` whose rounds start with its test, for which it sets a limit.
    fn counted<'b>(&mut self, enter: &Jump, body: &'b Block, [_, end, step]: [ValueId; 3]) -> Option<Counted<'b>> {
        let (&word, carried) = self.program.receivers[enter.label].split_first()?;
        let step = self.program.constant(step)?.int().filter(|&step| step != 0)?;
        let [Statement::Apply(test), Statement::If { condition, then, otherwise, after }, work @ ..] =
            &body.statements[..]
        else {
            return None;
        };
        let Some(Scalar::Int { op: op @ (IntOp::Less | IntOp::Greater), a, b, to, site }) =
            Scalar::of(self.program, test)
        else {
            return None;
        };
        let goes_on = then.exit.as_ref().is_some_and(|exit| exit.label == *after && exit.values.is_empty());
        (goes_on && [a, b, to] == [word, end, *condition] && (op == IntOp::Less) == (step > 0)).then_some(())?;
        let limit = self.spare_word();
        self.emit(Instruction::Scalar(Scalar::Copy { from: end, to: limit }));
        self.carried.insert(self.code.loops.len(), carried.to_vec());
        let (counter, test) = (
            Counter { depth: self.program.values[word].depth, word, limit, end, step, exit: 0, first_work: 0 },
            Scalar::Int { op, a, b: limit, to, site },
        );
        Some(Counted { counter, test, leaving: otherwise, work: [&then.statements, work], repeat: body.exit.as_ref() })
    }

    fn counted_rounds(&mut self, number: usize, Counted { counter, test, leaving, work, repeat }: Counted) {
        self.emit(Instruction::Scalar(test));
        let skip = self.emit(Instruction::JumpIf { condition: test.words().1, holds: true, to: 0 });
        let exit = self.emit(Instruction::EndOfRounds(number));
        self.block(leaving);
        self.land(skip);
        self.code.loops[number].counter = Some(Counter { exit, first_work: self.code.instructions.len(), ..counter });
        self.statements(work[0], None, None);
        self.statements(work[1], repeat, None);
    }

    fn spare_word(&mut self) -> Word {
        self.code.word_count += 1;
        self.code.word_count - 1
    }

    /// A `stack` of numbers as a counted loop, which can be compiled.
    fn column(&mut self, collect: &Collect, head: Collecting) {
        let Collecting { index, item, result, site, .. } = head;
        let (number, cell, limit, goes_on) =
            (self.code.loops.len(), self.cell(result), self.spare_word(), self.spare_word());
        let strip = Strip { first: self.spare_word(), place: self.spare_word(), limit };
        let Strip { first, place, .. } = strip;
        self.emit(Instruction::StartColumn { collect: head, strip, number });
        let start = self.emit(Instruction::Boundary { number, is_start: true }) + 1;
        self.emit(Instruction::Scalar(Scalar::Int { op: IntOp::Less, a: place, b: limit, to: goes_on, site }));
        self.emit(Instruction::JumpIf { condition: goes_on, holds: true, to: start + 4 });
        let (exit, leave) = (self.emit(Instruction::EndOfRounds(number)), self.emit(Instruction::Jump(0)));
        let counter = Some(Counter {
            depth: self.program.values[index].depth,
            word: place,
            limit,
            end: limit,
            step: 1,
            exit,
            first_work: leave + 1,
        });
        self.code.loops.push(Loop { body: start..start, counter, ..Loop::default() });
        self.carried.insert(number, vec![result]);

        self.emit(Instruction::Scalar(Scalar::Int { op: IntOp::Add, a: place, b: first, to: index, site }));
        self.open_loops.push((None, number));
        self.block_before(&collect.body, Some(collect.item));
        self.open_loops.pop();
        let mut value = item;
        if *self.program.ty(item) != Type::Float {
            value = self.spare_word();
            self.emit(Instruction::Scalar(Scalar::ToFloat { from: item, to: value }));
        }
        self.emit(Instruction::SetElement { cell, first: place, second: None, value, site });
        self.emit(Instruction::Scalar(Scalar::Next(place)));
        self.emit(Instruction::Repeat(number));
        self.land(leave);
        self.code.loops[number].body.end = self.emit(Instruction::Boundary { number, is_start: false });
        self.emit(Instruction::EndColumn { collect: head, strip, again: start - 1 });
    }

    fn release(&mut self, value: ValueId) {
        let cell = self.cell(value);
        self.emit(Instruction::Release(cell));
    }

    /// Sets a jump's receivers, as if all at once.
    fn pass(&mut self, jump: &Jump) {
        let program = self.program;
        let pairs = jump.values.iter().copied().zip(program.receivers[jump.label].iter().copied());
        let (mut words, mut others): (Vec<_>, Vec<_>) = pairs.partition(|pair| program.ty(pair.1).is_scalar());
        words.retain(|(from, to)| from.value != *to);
        let mut copies = Vec::new();
        for &(from, to) in &words {
            let (widens, mut from) =
                (program.ty(from.value) != program.ty(to) && *program.ty(to) == Type::Float, from.value);
            if words.iter().any(|other| other.1 == from) {
                let spare = self.spare_word();
                self.emit(Instruction::Scalar(Scalar::Copy { from: std::mem::replace(&mut from, spare), to: spare }));
            }
            copies.push(if widens {
                Instruction::Scalar(Scalar::ToFloat { from, to })
            } else {
                Instruction::Scalar(Scalar::Copy { from, to })
            });
        }
        self.code.instructions.extend(copies);
        let mut staying = Vec::new();
        others.retain(|&(from, to)| {
            if from.last && self.code.cell_of[to] == NO_CELL {
                self.code.cell_of[to] = self.cell(from.value);
            }
            let stays = self.cell(from.value) == self.cell(to) && program.ty(from.value) == program.ty(to);
            staying.extend(stays.then_some(from.value));
            !stays
        });
        // A value that stays in its cell for one receiver must not be taken out of it for another.
        others.iter_mut().for_each(|(from, _)| from.last &= !staying.contains(&from.value));
        if !others.is_empty() {
            self.emit(Instruction::Transfer(others));
        }
    }

    /// What is changed at its last use stays where it is.
    fn update_in_its_cell(&mut self, apply: &Apply) {
        let Some(first) = apply.args.first().filter(|first| first.last) else { return };
        let grows = matches!(apply.op, Op::Join { .. } | Op::Format(_)) && self.code.carried.contains(&first.value);
        if (apply.op.is(Conduct::InPlace) || grows) && self.program.ty(first.value) == self.program.ty(apply.result) {
            self.code.cell_of[apply.result] = self.cell(apply.args[0].value);
        }
    }

    fn apply(&mut self, apply: &Apply) {
        let (to, site) = (apply.result, apply.site);
        let arg = |position: usize| apply.args.get(position).map(|arg| arg.value);
        let [a, b, c] = [0, 1, 2].map(|position| arg(position).or(arg(0)).unwrap_or(to));
        let instruction = match (Scalar::of(self.program, apply), &apply.op) {
            (Some(scalar), _) => Instruction::Scalar(scalar),
            (_, Op::Element) if !apply.args[0].last => {
                Instruction::Element { cell: self.cell(a), first: b, second: arg(2), to, site }
            }
            (_, Op::SetElement) if apply.args[0].last => {
                Instruction::SetElement { cell: self.cell(a), first: c, second: arg(3), value: b, site }
            }
            _ => Instruction::Apply(apply.clone().into()),
        };
        self.update_in_its_cell(apply);
        self.emit(instruction);
    }
}
