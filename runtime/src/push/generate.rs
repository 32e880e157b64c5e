//! The one generator of edge loops. The outer loop goes over vertices, and the inner one over each vertex's edges:
//! those that leave it when pushing, and those that enter it when pulling.
//!
//! The code relies on the lists of neighbours and the frontier being inside the graph, on each operand with
//! `Access::Rows` having a row for each vertex and at least one column, and on the sizes that each [`Sink`] states.
//! It checks every other index.

use std::mem::offset_of;

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::{Block, InstBuilder, MemFlagsData, Type, Value, types};
use cranelift_frontend::{FunctionBuilder, Variable};
use marlin_compiler::edges::{Action, Body, Combine, Effect, TermId};

use super::frame::{self, Word};
use super::listed::Update;
use super::scatter;
use super::spec::{Sink, Spec};
use crate::cells::native::{self, NativeFunction};

/// The function takes a frame and a range of the outer loop. It gives 0, or one more than the action whose check failed.
pub fn compile(body: &Body, spec: &Spec) -> Option<NativeFunction> {
    NativeFunction::compile(|builder, [frame, from, to]| {
        let word =
            |position: usize| builder.ins().load(types::I64, MemFlagsData::trusted(), frame, 8 * position as i32);
        let words: Vec<Value> = (0..frame::of_operand(body.vectors.len(), spec.accesses.len())).map(word).collect();
        let cursor = builder.declare_var(types::I64);
        builder.def_var(cursor, words[Word::Cursor as usize]);
        Generator {
            builder,
            body,
            spec,
            frame,
            words,
            cursor,
            known: vec![None; body.terms.len()],
            ends: [from; 2],
            edge: from,
        }
        .loops(from, to);
    })
}

pub struct Generator<'a, 'b> {
    pub builder: &'a mut FunctionBuilder<'b>,
    pub body: &'a Body,
    pub spec: &'a Spec,
    frame: Value,
    pub words: Vec<Value>,
    cursor: Variable,
    /// The terms that have been computed on the way to the present block, each with whether it has failed if it can.
    pub known: Vec<Option<(Value, Option<Value>)>>,
    /// The source and the target, in the loop's numbering.
    pub ends: [Value; 2],
    pub edge: Value,
}

impl Generator<'_, '_> {
    pub fn word(&self, word: Word) -> Value {
        self.words[word as usize]
    }

    pub fn address(&mut self, base: Value, index: Value, ty: Type) -> Value {
        let offset = self.builder.ins().imul_imm_s(index, i64::from(ty.bytes()));
        self.builder.ins().iadd(base, offset)
    }

    /// A 32-bit number is widened.
    pub fn load(&mut self, base: Value, index: Value, ty: Type) -> Value {
        let address = self.address(base, index, ty);
        match ty {
            types::I32 => self.builder.ins().uload32(MemFlagsData::trusted(), address, 0),
            _ => self.builder.ins().load(ty, MemFlagsData::trusted(), address, 0),
        }
    }

    /// Goes on in a new block if the value has this truth, and else jumps.
    fn go_on_if(&mut self, value: Value, holds: bool, otherwise: Block) {
        let next = self.builder.create_block();
        let (on_true, on_false) = if holds { (next, otherwise) } else { (otherwise, next) };
        self.builder.ins().brif(value, on_true, &[], on_false, &[]);
        self.builder.switch_to_block(next);
    }

    fn fall_into(&mut self, block: Block) {
        self.builder.ins().jump(block, &[]);
        self.builder.switch_to_block(block);
    }

    /// A loop over a range that is not empty. `round` gets the counter, and the block that starts the next round.
    fn count(&mut self, from: Value, to: Value, done: Block, round: impl FnOnce(&mut Self, Value, Block)) {
        let (counter, head, next) =
            (self.builder.declare_var(types::I64), self.builder.create_block(), self.builder.create_block());
        self.builder.def_var(counter, from);
        self.fall_into(head);
        let (position, known) = (self.builder.use_var(counter), self.known.clone());
        round(self, position, next);
        self.known = known;
        self.fall_into(next);
        let following = self.builder.ins().iadd_imm_s(position, 1);
        self.builder.def_var(counter, following);
        let goes_on = self.builder.ins().icmp(IntCC::UnsignedLessThan, following, to);
        self.builder.ins().brif(goes_on, head, &[], done, &[]);
        self.builder.switch_to_block(done);
    }

    fn loops(&mut self, from: Value, to: Value) {
        let (done, has_work) =
            (self.builder.create_block(), self.builder.ins().icmp(IntCC::UnsignedLessThan, from, to));
        self.go_on_if(has_work, true, done);
        self.count(from, to, done, |this, place, next| {
            let vertex = if this.spec.has_list { this.load(this.word(Word::List), place, types::I32) } else { place };
            this.vertex(vertex, next);
        });
        let (cursor, success) = (self.builder.use_var(self.cursor), self.builder.ins().iconst(types::I64, 0));
        self.builder.ins().store(MemFlagsData::trusted(), cursor, self.frame, 8 * Word::Cursor as i32);
        self.builder.ins().return_(&[success]);
    }

    fn vertex(&mut self, vertex: Value, skip: Block) {
        let (body, outer) = (self.body, self.spec.outer);
        self.ends[outer as usize] = vertex;
        let actions: Vec<(usize, &Action)> = body
            .actions
            .iter()
            .enumerate()
            .filter(|(_, action)| !matches!(action.effect, Effect::Check(term, _) if self.is_proved(term)))
            .collect();
        if let (true, [(_, only)]) = (self.spec.skips_edges, &actions[..]) {
            return self.without_edges(vertex, only);
        }
        // A test that every action shares, and that this end decides, spares a look at any of its edges.
        let shared = |test: &&(TermId, bool)| {
            body.level(test.0).is_known_at(outer) && actions.iter().all(|(_, action)| action.guard.contains(test))
        };
        let passed: Vec<(TermId, bool)> =
            actions.iter().take(1).flat_map(|(_, action)| &action.guard).filter(shared).copied().collect();
        self.guard(passed.iter(), skip);
        let following = self.builder.ins().iadd_imm_s(vertex, 1);
        let [first, last] = [vertex, following].map(|vertex| self.load(self.word(Word::Starts), vertex, types::I64));
        let has_edges = self.builder.ins().icmp(IntCC::UnsignedLessThan, first, last);
        self.go_on_if(has_edges, true, skip);
        (0..body.terms.len()).filter(|&term| body.level(term).is_known_at(outer)).for_each(|term| _ = self.term(term));

        if let [(_, only)] = actions[..]
            && only.guard.iter().all(|test| passed.contains(test))
            && let Some((sums, value)) = self.scattered(only)
        {
            let args = [sums, self.word(Word::Targets), self.word(Word::Edges), first, last, value];
            native::call(self.builder, scatter::add as *const (), &args, types::I64);
            return;
        }

        // The updates at this end meet in a register.
        let mut total_of = |(vector, combine): (usize, &Combine)| {
            body.updates(vector, outer).then(|| {
                let (total, identity) =
                    (self.builder.declare_var(types::F64), self.builder.ins().f64const(combine.identity()));
                self.builder.def_var(total, identity);
                total
            })
        };
        let totals: Vec<Option<Variable>> = body.vectors.iter().enumerate().map(&mut total_of).collect();
        let done = self.builder.create_block();
        self.count(first, last, done, |this, edge, next| {
            let other = this.load(this.word(Word::Targets), edge, types::I32);
            (this.edge, this.ends[1 - outer as usize]) = (edge, other);
            if this.spec.has_bitmap {
                let word = this.builder.ins().ushr_imm_u(other, 6);
                let word = this.load(this.word(Word::Bitmap), word, types::I64);
                let shifted = this.builder.ins().ushr(word, other);
                let is_member = this.builder.ins().band_imm_u(shifted, 1);
                this.go_on_if(is_member, true, next);
            }
            actions.iter().for_each(|&(number, action)| this.action(number, action, &passed, &totals, done));
        });
        for (vector, total) in totals.into_iter().enumerate().filter_map(|(vector, total)| Some((vector, total?))) {
            let (total, after) = (self.builder.use_var(total), self.builder.create_block());
            let bits = self.builder.ins().bitcast(types::I64, MemFlagsData::new(), total);
            let counts =
                self.builder.ins().icmp_imm_s(IntCC::NotEqual, bits, body.vectors[vector].identity().to_bits() as i64);
            self.go_on_if(counts, true, after);
            self.record(vector, vertex, total);
            self.fall_into(after);
        }
    }

    /// Lists the update in any case, and keeps it if it counts, since a branch on that could not be foreseen.
    fn without_edges(&mut self, vertex: Value, action: &Action) {
        let Effect::Update { vector, value, .. } = action.effect else { return };
        let mut counts = self.builder.ins().iconst(types::I8, 1);
        if !self.spec.has_list {
            let following = self.builder.ins().iadd_imm_s(vertex, 1);
            let [first, last] =
                [vertex, following].map(|vertex| self.load(self.word(Word::Starts), vertex, types::I64));
            counts = self.builder.ins().icmp(IntCC::UnsignedLessThan, first, last);
        }
        for &(test, holds) in &action.guard {
            let test = self.term(test).0;
            let passes = self.builder.ins().icmp_imm_s(if holds { IntCC::NotEqual } else { IntCC::Equal }, test, 0);
            counts = self.builder.ins().band(counts, passes);
        }
        let (value, cursor) = (self.term(value).0, self.builder.use_var(self.cursor));
        self.record(vector, vertex, value);
        let following = self.builder.use_var(self.cursor);
        let next = self.builder.ins().select(counts, following, cursor);
        self.builder.def_var(self.cursor, next);
    }

    /// The accumulator and the number, if [`scatter::add`] can stand in for an inner loop that has only this action.
    fn scattered(&mut self, action: &Action) -> Option<(Value, Value)> {
        let Effect::Update { vector, at, value } = action.effect else { return None };
        let word = [Sink::Own, Sink::Copy].iter().position(|&sink| sink == self.spec.sinks[vector])?;
        let is_same_for_all = at != self.spec.outer && self.body.level(value).is_known_at(self.spec.outer);
        (self.spec.looks_ahead && is_same_for_all && self.body.vectors[vector] == Combine::Add)
            .then(|| (self.words[frame::of_vector(vector) + word], self.term(value).0))
    }

    fn guard<'t>(&mut self, tests: impl Iterator<Item = &'t (TermId, bool)>, otherwise: Block) {
        for &(test, holds) in tests {
            let value = self.term(test).0;
            self.go_on_if(value, holds, otherwise);
        }
    }

    fn action(
        &mut self,
        number: usize,
        action: &Action,
        passed: &[(TermId, bool)],
        totals: &[Option<Variable>],
        vertex_done: Block,
    ) {
        let (after, known) = (self.builder.create_block(), self.known.clone());
        let mut tests = action.guard.iter().filter(|test| !passed.contains(test)).peekable();
        let is_guarded = tests.peek().is_some();
        self.guard(tests, after);
        match action.effect {
            Effect::Check(term, _) => self.check(number, term),
            Effect::Update { vector, at, value } => {
                let value = self.term(value).0;
                match totals[vector].filter(|_| at == self.spec.outer) {
                    Some(total) => {
                        let old = self.builder.use_var(total);
                        let new = self.combined(vector, old, value);
                        self.builder.def_var(total, new);
                    }
                    None => self.record(vector, self.ends[at as usize], value),
                }
            }
        }
        self.builder.ins().jump(if self.spec.stops_early { vertex_done } else { after }, &[]);
        self.builder.switch_to_block(after);
        if is_guarded || self.spec.stops_early {
            self.known = known;
        }
    }

    fn check(&mut self, number: usize, term: TermId) {
        let Some(failed) = self.term(term).1 else { return };
        let fine = self.builder.create_block();
        self.go_on_if(failed, true, fine);
        self.builder.current_block().into_iter().for_each(|block| self.builder.set_cold_block(block));
        let known = self.known.clone();
        for (position, &input) in self.body.terms[term].0.inputs().iter().enumerate() {
            let value = self.wide(input);
            self.builder.ins().store(
                MemFlagsData::trusted(),
                value,
                self.frame,
                8 * (Word::Failed as usize + position) as i32,
            );
        }
        self.known = known;
        let status = self.builder.ins().iconst(types::I64, number as i64 + 1);
        self.builder.ins().return_(&[status]);
        self.builder.switch_to_block(fine);
    }

    /// As [`Combine::apply`].
    fn combined(&mut self, vector: usize, old: Value, given: Value) -> Value {
        let test = match self.body.vectors[vector] {
            Combine::Add => return self.builder.ins().fadd(old, given),
            Combine::Min => FloatCC::LessThan,
            Combine::Max => FloatCC::GreaterThan,
        };
        let (wins, is_nan) =
            (self.builder.ins().fcmp(test, given, old), self.builder.ins().fcmp(FloatCC::Unordered, given, given));
        let replaces = self.builder.ins().bor(wins, is_nan);
        self.builder.ins().select(replaces, given, old)
    }

    fn record(&mut self, vector: usize, vertex: Value, value: Value) {
        let (flags, [shared, own]) =
            (MemFlagsData::trusted(), [0, 1].map(|word| self.words[frame::of_vector(vector) + word]));
        let place = match self.spec.sinks[vector] {
            Sink::List => {
                let (cursor, number) =
                    (self.builder.use_var(self.cursor), self.builder.ins().iconst(types::I32, vector as i64));
                self.builder.ins().istore32(flags, vertex, cursor, offset_of!(Update, vertex) as i32);
                self.builder.ins().store(flags, number, cursor, offset_of!(Update, vector) as i32);
                self.builder.ins().store(flags, value, cursor, offset_of!(Update, value) as i32);
                let next = self.builder.ins().iadd_imm_s(cursor, size_of::<Update>() as i64);
                return self.builder.def_var(self.cursor, next);
            }
            Sink::Own => return self.update(vector, shared, vertex, value),
            Sink::Copy => return self.update(vector, own, vertex, value),
            Sink::Atomic => return self.update_atomically(vector, shared, vertex, value),
            Sink::FirstHubs => vertex,
            Sink::ListedHubs => self.load(self.word(Word::Position), vertex, types::I32),
        };
        let (other, after, hubs) = (self.builder.create_block(), self.builder.create_block(), self.word(Word::Hubs));
        let is_hub = self.builder.ins().icmp(IntCC::UnsignedLessThan, place, hubs);
        self.go_on_if(is_hub, true, other);
        self.update(vector, own, place, value);
        self.builder.ins().jump(after, &[]);
        self.builder.switch_to_block(other);
        self.update_atomically(vector, shared, vertex, value);
        self.fall_into(after);
    }

    fn update(&mut self, vector: usize, accumulator: Value, place: Value, value: Value) {
        let address = self.address(accumulator, place, types::F64);
        let old = self.builder.ins().load(types::F64, MemFlagsData::trusted(), address, 0);
        let new = self.combined(vector, old, value);
        self.builder.ins().store(MemFlagsData::trusted(), new, address, 0);
    }

    fn update_atomically(&mut self, vector: usize, accumulator: Value, place: Value, value: Value) {
        let (flags, address, retry) =
            (MemFlagsData::trusted(), self.address(accumulator, place, types::F64), self.builder.create_block());
        self.fall_into(retry);
        let old_bits = self.builder.ins().atomic_load(types::I64, flags, address);
        let old = self.builder.ins().bitcast(types::F64, MemFlagsData::new(), old_bits);
        let new = self.combined(vector, old, value);
        let new_bits = self.builder.ins().bitcast(types::I64, MemFlagsData::new(), new);
        let found = self.builder.ins().atomic_cas(flags, address, old_bits, new_bits);
        let has_won = self.builder.ins().icmp(IntCC::Equal, found, old_bits);
        self.go_on_if(has_won, true, retry);
    }
}
