//! Takes checks out of an innermost loop.
//!
//! An Int that moves evenly with the counter is in range in every round if it is so in the first and the last. One test
//! before the loop chooses between a version that relies on that, and the plain one, which checks as it goes.

use std::ops::Range;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{InstBuilder, Value, types};
use cranelift_frontend::Variable;
use rustc_hash::{FxHashMap, FxHashSet};

use super::emit::Emitter;
use super::frame::Field;
use crate::cells::native;
use crate::machine::code::{Address, Instruction};
use crate::machine::rounds::{Access, Linear, Rounds, Use};
use crate::machine::scalar::{Scalar, Word};

#[derive(Default)]
pub struct Proofs {
    pub body: Range<Address>,
    /// Whether it is one cheap pass along a line, inside another loop. It then need not look whether the run is cancelled.
    pub is_short: bool,
    /// The Ints that cannot overflow.
    pub in_range: FxHashSet<Word>,
    /// The indices that are the same in every round.
    pub fixed: FxHashSet<Word>,
    /// Each instruction's indices that are inside its matrix. The matrices that the loop sets elements of are writable.
    pub inside: FxHashSet<(Address, Word)>,
    /// Where the element of each instruction is, if all its indices move evenly.
    pub places: FxHashMap<Address, Place>,
    /// The pointers that move on after each round, and by how much.
    pub pointers: Vec<(Variable, Value)>,
    /// The loads of what the last round has stored, and those stores, which pass it on in a register.
    pub passed_on: FxHashMap<Address, Variable>,
}

#[derive(Clone, Copy)]
pub enum Place {
    /// `base + per_count * counter + offset`, in bytes.
    Counted {
        base: Value,
        counter: Word,
        per_count: i64,
        offset: i64,
    },
    Pointer(Variable),
}

struct Prover<'a> {
    rounds: Rounds<'a>,
    proofs: Proofs,
    /// Each Int in the first and in the last round.
    ends: FxHashMap<Word, [Value; 2]>,
    conditions: Vec<Value>,
}

impl Emitter<'_, '_> {
    /// Goes to the start of a round, from outside the loop.
    pub fn enter_loop(&mut self, number: usize) {
        let (program, code) = (self.situation.program, self.situation.code);
        let body = code.loops[number].body.clone();
        let plain = self.start_of(number);
        let is_scalar = |rounds: &Rounds| {
            rounds.instructions().all(|(_, own)| !matches!(own, Instruction::Boundary { .. } | Instruction::Segment(_)))
        };
        let Some(rounds) = Rounds::of(program, code, number).filter(is_scalar) else {
            self.builder.ins().jump(plain, &[]);
            return;
        };
        let counter = rounds.counter;
        let (first, limit) = (self.read(counter.word), self.read(counter.limit));
        let last = self.builder.ins().iadd_imm_s(limit, -counter.step.signum());
        let [low, high] = if counter.step > 0 { [first, limit] } else { [limit, first] };
        let conditions = vec![self.builder.ins().icmp(IntCC::SignedLessThan, low, high)];
        let is_cheap = |(_, own): (_, &Instruction)| !matches!(own, Instruction::Scalar(Scalar::Float { cell, .. }) if !cell.is_arithmetic());
        let goes_along = |access: &Access| matches!(access.kind, Use::Part { single, .. } if single.into_iter().flatten().any(|word| rounds.per_count(word).is_some_and(|rate| rate != 0)));
        let is_short =
            number != self.number && rounds.instructions().all(is_cheap) && rounds.accesses().iter().any(goes_along);
        let proofs = Proofs { body: body.clone(), is_short, ..Proofs::default() };
        let mut prover =
            Prover { rounds, proofs, ends: [(counter.word, [first, last])].into_iter().collect(), conditions };
        prover.prove(self);
        self.branch_unless(&prover.conditions, plain);
        self.builder.set_cold_block(plain);
        prover.pass_on_stores(self);
        prover.place_elements(self);
        if prover.proofs.passed_on.is_empty() {
            self.run_as_line(&prover.rounds, &prover.ends);
        }

        if is_short {
            self.note_progress();
        }
        let address = self.address;
        self.proofs = Some(prover.proofs);
        let start = self.start_of(number);
        self.builder.ins().jump(start, &[]);
        self.stretch(body);
        (self.proofs, self.address) = (None, address);
    }
}

impl Prover<'_> {
    fn prove(&mut self, emitter: &mut Emitter) {
        for (address, instruction) in self.rounds.instructions() {
            match *instruction {
                Instruction::Scalar(Scalar::Int { to, .. }) if self.rounds.moves(to).is_some() => {
                    _ = self.ends_of(emitter, to);
                }
                Instruction::Element { cell, first, second, .. }
                | Instruction::SetElement { cell, first, second, .. } => {
                    if matches!(instruction, Instruction::SetElement { .. }) {
                        self.conditions.push(emitter.field(cell, Field::IsWritable));
                    }
                    let indices = Field::of_indices(first, second);
                    let is_even = |word: Word| self.rounds.moves(word).is_some();
                    let even: Vec<_> = indices.into_iter().filter(|index| is_even(index.0)).collect();
                    for (word, side, _) in even {
                        let side = emitter.field(cell, side);
                        for end in self.ends_of(emitter, word) {
                            self.conditions.push(emitter.builder.ins().icmp(IntCC::UnsignedLessThan, end, side));
                        }
                        self.proofs.inside.insert((address, word));
                        self.proofs.fixed.extend((self.rounds.moves(word) == Some(false)).then_some(word));
                    }
                }
                _ => {}
            }
        }
    }

    fn ends_of(&mut self, emitter: &mut Emitter, word: Word) -> [Value; 2] {
        if let Some(&known) = self.ends.get(&word) {
            return known;
        }
        let ends = match self.rounds.writer(word) {
            Some(&Instruction::Scalar(Scalar::Int { op, a, b, .. })) => {
                let (a, b) = (self.ends_of(emitter, a), self.ends_of(emitter, b));
                self.proofs.in_range.insert(word);
                let mut at = |end: usize| {
                    let (result, overflowed) = native::int(emitter.builder, op, a[end], b[end]);
                    let fits = |overflowed| emitter.builder.ins().icmp_imm_s(IntCC::Equal, overflowed, 0);
                    self.conditions.extend(overflowed.map(fits));
                    result
                };
                let first = at(0);
                [first, if a[0] == a[1] && b[0] == b[1] { first } else { at(1) }]
            }
            _ => [emitter.read(word); 2],
        };
        self.ends.insert(word, ends);
        ends
    }

    /// Takes the multiplications of addresses out of the loop. Neighbours along a row share their base.
    fn place_elements(&mut self, emitter: &mut Emitter) {
        let (rounds, mut bases) = (&self.rounds, Vec::new());
        for (address, instruction) in rounds.instructions() {
            let (Instruction::Element { cell, first, second, .. }
            | Instruction::SetElement { cell, first, second, .. }) = *instruction
            else {
                continue;
            };
            let indices = Field::of_indices(first, second);
            let rate = |index: &(Word, Field, Field)| rounds.per_count(index.0).filter(|rate| rate.abs() < 1 << 20);
            let Some(rates) = indices.iter().map(rate).collect::<Option<Vec<i64>>>() else { continue };
            let start =
                emitter.address_in(cell, indices.iter().map(|&(word, _, stride)| (self.ends[&word][0], stride)));
            let moving = || indices.iter().zip(&rates).filter(|pair| *pair.1 != 0);
            let place = if moving().all(|(index, _)| emitter.is_unit(cell, index.2)) {
                let width = emitter.element_in(cell).precision().bytes() as i64;
                let (counter, per_count) = (rounds.counter.word, width * rates.iter().sum::<i64>());
                let passed = emitter.builder.ins().imul_imm_s(self.ends[&counter][0], per_count);
                let own = emitter.builder.ins().isub(start, passed);
                let mut forms: Option<Vec<Linear>> = indices.iter().map(|index| rounds.linear(index.0)).collect();
                let moving_forms =
                    forms.iter_mut().flatten().filter(|form| form.per_count != 0 && form.constant.abs() < 1 << 20);
                let shift: i64 = moving_forms.map(|form| width * std::mem::take(&mut form.constant)).sum();
                let known =
                    bases.iter().find(|known: &&(_, Value, i64)| forms.is_some() && known.0 == (cell, forms.clone()));
                let (base, offset) = known.map_or((own, 0), |known| (known.1, shift - known.2));
                bases.push(((cell, forms), own, shift));
                Place::Counted { base, counter, per_count, offset }
            } else {
                let mut step = emitter.whole(0);
                for (index, rate) in moving() {
                    let stride = emitter.field(cell, index.2);
                    let distance = emitter.builder.ins().imul_imm_s(stride, rate.wrapping_mul(rounds.counter.step));
                    step = emitter.builder.ins().iadd(step, distance);
                }
                let pointer = emitter.builder.declare_var(types::I64);
                emitter.builder.def_var(pointer, start);
                self.proofs.pointers.push((pointer, step));
                Place::Pointer(pointer)
            };
            self.proofs.places.insert(address, place);
        }
    }

    /// A recurrence through memory would wait for each store to become a load again.
    fn pass_on_stores(&mut self, emitter: &mut Emitter) {
        let (rounds, accesses) = (&self.rounds, self.rounds.accesses());
        let indices = |access: &Access| match rounds.code.instructions[access.address] {
            Instruction::Element { first, second, .. } | Instruction::SetElement { first, second, .. } => {
                Some((first, second))
            }
            _ => None,
        };
        let position = |access: &Access, step: i64| {
            let (first, second) = indices(access)?;
            [first].into_iter().chain(second).map(|word| rounds.linear(word)?.after(step)).collect::<Option<Vec<_>>>()
        };
        let changes = |access: &Access| !matches!(access.kind, Use::Part { writes: false, .. } | Use::Operand(_));
        for store in accesses.iter().filter(|access| changes(access)) {
            let others = || accesses.iter().filter(|other| other.cell == store.cell && other.address != store.address);
            let skips = |(address, instruction): (Address, &Instruction)| match *instruction {
                _ if address < rounds.counter.first_work || address > store.address => false,
                Instruction::Jump(to) | Instruction::JumpIf { to, .. } => {
                    to > store.address && self.proofs.body.contains(&to)
                }
                Instruction::Repeat(_) => true,
                _ => false,
            };
            let Some(stored) = position(store, 0) else { continue };
            if others().any(changes) || rounds.instructions().any(skips) {
                continue;
            }
            let is_fed = |load: &&Access| {
                load.address < store.address && position(load, rounds.counter.step).as_ref() == Some(&stored)
            };
            let loads: Vec<&Access> = others().filter(is_fed).collect();
            let Some((first, second)) = loads.first().and_then(|load| indices(load)) else { continue };
            let indices =
                Field::of_indices(first, second).into_iter().map(|(word, _, stride)| (self.ends[&word][0], stride));
            let address = emitter.address_in(store.cell, indices);
            let (value, variable) =
                (emitter.load_element(store.cell, address), emitter.builder.declare_var(types::F64));
            emitter.builder.def_var(variable, value);
            self.proofs.passed_on.extend(loads.iter().chain([&store]).map(|access| (access.address, variable)));
        }
    }
}
