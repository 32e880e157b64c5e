//! The machine's main loop.

use std::sync::atomic::Ordering;
use std::time::Instant;

use marlin_compiler::ops::{Conduct, Op};
use marlin_compiler::program::{Apply, Operand, ValueId};
use smallvec::SmallVec;

use super::caller::ROUND_SECONDS;
use super::code::{Address, Instruction};
use super::hot_loop::Heat;
use super::scalar::Word;
use super::stats::Measure;
use super::{Flow, Machine, Stop};
use crate::kernels::{assign, select};
use crate::matrix::Matrix;
use crate::memory;
use crate::value::Value;
use crate::value::truths::Truths;

impl Machine<'_> {
    fn int(&self, word: Word) -> i64 {
        self.words[word] as i64
    }

    fn float(&self, word: Word) -> f64 {
        f64::from_bits(self.words[word])
    }

    /// Runs from an address until a `Return`.
    pub(super) fn interpret(&mut self, mut next: Address) -> Flow<()> {
        let code = self.code;
        loop {
            next += 1;
            match code.instructions[next - 1] {
                Instruction::Scalar(ref scalar) => {
                    scalar.run(&mut self.words).map_err(|(fault, site)| self.stop(fault, site))?
                }
                Instruction::Element { cell, .. } | Instruction::SetElement { cell, .. }
                    if !matches!(self.cells[cell], Value::Matrix(_)) =>
                {
                    next -= usize::from(!self.element_elsewhere(&code.instructions[next - 1])?);
                }
                Instruction::Element { cell, first, second, to, site } => {
                    let element =
                        select::element(self.cells[cell].matrix(), self.int(first), second.map(|word| self.int(word)));
                    self.words[to] = element.map_err(|fault| self.stop(fault, site))?.to_bits();
                }
                Instruction::SetElement { cell, first, second, value, site } => {
                    let (first, second, value) =
                        (self.int(first), second.map(|word| self.int(word)), self.float(value));
                    assign::set_element(self.cells[cell].matrix_mut(), first, second, value)
                        .map_err(|fault| self.stop(fault, site))?;
                }
                Instruction::Apply(ref apply) if self.caller.is_some() && !self.may_apply_here(&apply.op) => {
                    return self.move_on(next - 1);
                }
                Instruction::Apply(ref apply) if let Op::Place(place) = apply.op => self.pass_place(place)?,
                Instruction::Apply(ref apply) if let Some(done) = self.by_shortcut(apply) => done?,
                Instruction::Apply(ref apply) => self.mind_files(apply).and_then(|()| self.run_apply(apply))?,
                Instruction::Segment(ref segment) => {
                    if let Some(rest) = self.run_segment(segment, 0)? {
                        return self.on_pool(|machine| {
                            machine.run_segment(segment, rest).and_then(|_| machine.interpret(next))
                        });
                    }
                }
                Instruction::Push(_) if self.caller.is_some() => return self.move_on(next - 1),
                Instruction::Push(ref push) => self.push(push)?,
                Instruction::Transfer(ref moves) => self.transfer(moves),
                Instruction::Release(cell) => self.cells[cell] = Value::Nothing,
                Instruction::Jump(to) => next = to,
                Instruction::JumpIf { condition, holds, to } if (self.int(condition) != 0) == holds => next = to,
                Instruction::JumpIf { .. } => {}
                // Compiled loops could not be interrupted on the caller's thread.
                Instruction::Repeat(number) if self.caller.is_some() => match self.affords(ROUND_SECONDS) {
                    true => next = code.loops[number].body.start,
                    false => return self.move_on(next - 1),
                },
                Instruction::Repeat(number) => {
                    self.context.check_cancelled().map_err(|_| Stop::Cancelled)?;
                    self.save_if_due(code.loops[number].place)?;
                    self.count_round(number);
                    if self.paces[number].may_run_in_parts {
                        self.paces[number].may_run_in_parts = self.run_in_parts(number)?;
                        next -= 1;
                        continue;
                    }
                    next = self.shared_or_next_round(number)?;
                }
                Instruction::EndOfRounds(number) if self.sharing == Some(number) => return Ok(()),
                Instruction::EndOfRounds(_) => {}
                Instruction::Boundary { number, is_start } => {
                    self.cross_boundary(number, is_start);
                    if is_start && !code.loops[number].swept.is_empty() {
                        self.lay_out_for(number);
                    }
                    if is_start && self.caller.is_none() && matches!(self.loops[number], Heat::Compiled { .. }) {
                        next = self.shared_or_next_round(number)?;
                    }
                }
                Instruction::Collect { collect, after } => {
                    self.collect(&collect, next..after)?;
                    if !self.affords(0.0) {
                        return self.move_on(after);
                    }
                    next = after;
                }
                Instruction::StartColumn { collect, strip, number } => self.start_column(&collect, strip, number)?,
                Instruction::EndColumn { collect, strip, again } => {
                    next = if self.end_column(&collect, strip)? { next } else { again }
                }
                Instruction::Return => return Ok(()),
            }
        }
    }

    /// At the start or the end of a loop.
    #[inline]
    pub(super) fn cross_boundary(&mut self, number: usize, is_start: bool) {
        let own = &self.code.loops[number];
        self.plans.forget_for(own);
        self.paces[number].is_fresh = own.independent.is_some();
        self.paces[number].may_run_in_parts = own.uniform.is_some();
        if let Some((course, _)) = own.course.filter(|_| self.world.is_some()) {
            self.progress.line.store(if is_start { course.line } else { 0 }, Ordering::Relaxed);
            self.progress.rounds_done.store(0, Ordering::Relaxed);
            self.progress
                .rounds
                .store(course.range.map_or(0, |range| self.rounds_until(range[1], range)), Ordering::Relaxed);
        }
    }

    #[inline]
    fn shared_or_next_round(&mut self, number: usize) -> Flow<Address> {
        if self.paces[number].is_fresh {
            self.share_rounds(number)?;
        }
        self.next_round(number)
    }

    /// Goes on from an address, on the runtime's threads.
    #[cold]
    fn move_on(&mut self, address: Address) -> Flow<()> {
        self.on_pool(|machine| machine.interpret(address))
    }

    pub(super) fn may_apply_here(&mut self, op: &Op) -> bool {
        !op.is(Conduct::Threaded) && !self.driver.is_needed_for(Some(op)) && self.affords(ROUND_SECONDS)
    }

    fn rounds_until(&self, position: Word, [start, _, step]: [Word; 3]) -> usize {
        ((self.int(position) as f64 - self.int(start) as f64) / self.int(step) as f64).ceil() as usize
    }

    #[inline]
    fn count_round(&self, number: usize) {
        if self.progress.is_watched.load(Ordering::Relaxed)
            && let (Some((course, counter)), Some(_)) = (self.code.loops[number].course, &self.world)
        {
            let done = &self.progress.rounds_done;
            let counted = counter.zip(course.range).map(|(counter, range)| self.rounds_until(counter, range));
            done.store(counted.unwrap_or(done.load(Ordering::Relaxed) + 1), Ordering::Relaxed);
        }
    }

    /// Returns whether the instruction is done. If not, its matrix is now on the driver, in the script's order.
    #[cold]
    fn element_elsewhere(&mut self, instruction: &Instruction) -> Flow<bool> {
        let (op, cell, value, first, second, site) = match *instruction {
            Instruction::Element { cell, first, second, site, .. } => (Op::Element, cell, None, first, second, site),
            Instruction::SetElement { cell, first, second, value, site } => {
                (Op::SetElement, cell, Some(value), first, second, site)
            }
            _ => return Ok(false),
        };
        if self.cells[cell].blocks().is_none() {
            return self.cells[cell].make_plain().map(|()| false).map_err(|fault| self.stop(fault, site));
        }
        let indices = [first].into_iter().chain(second).map(|word| Value::Int(self.int(word)));
        let others: Vec<Value> = value.map(|word| Value::Float(self.float(word))).into_iter().chain(indices).collect();
        let result = self.driver.on_element(&self.context, op, &mut self.cells[cell], &others);
        match (result.map_err(|fault| self.stop(fault, site))?, instruction) {
            (Some(element), &Instruction::Element { to, .. }) => self.words[to] = element.float().to_bits(),
            (Some(changed), _) => self.cells[cell] = changed,
            (None, _) => return Ok(false),
        }
        Ok(true)
    }

    pub(super) fn run_apply(&mut self, apply: &Apply) -> Flow<()> {
        // Threads would contend for the count of a matrix's holders.
        if let (Op::Rows | Op::Cols, &[Operand { value, last: false }]) = (&apply.op, &apply.args[..])
            && let Value::Matrix(matrix) = &self.cells[self.code.cell_of[value]]
        {
            self.words[apply.result] = if apply.op == Op::Rows { matrix.rows() } else { matrix.cols() } as u64;
            return Ok(());
        }
        if !matches!(apply.op, Op::Rows | Op::Cols) {
            apply.args.iter().try_for_each(|arg| self.widen_truths(arg.value, apply.site))?;
        }
        let mut args = SmallVec::<[Value; 3]>::new();
        apply.args.iter().for_each(|&arg| args.push(self.load(arg)));
        let is_timed = self.stats.is_some()
            && (apply.op.is(Conduct::Threaded)
                || matches!(apply.op, Op::Input(_) | Op::Output(_)) && self.driver.cluster.is_remote);
        let started = is_timed.then(|| (Instant::now(), memory::take_peak()));
        let mut result = self.apply_anywhere(&apply.op, &mut args, apply.site)?;
        if let Value::Matrix(Matrix::Dense(dense)) = &result
            && apply.op.is(Conduct::SizedByFile)
            && let Some(truths) = Truths::of(dense)
        {
            result = Value::Truths(truths);
        }
        if let (Some((started, _)), Some(stats)) = (started, &mut self.stats) {
            let (time, peak_bytes) = (started.elapsed(), memory::take_peak());
            let result_bytes = [0.0, result.bytes()];
            let between_nodes = self.driver.take_moved();
            stats.record(
                vec![apply.site],
                Measure { runs: 1, time, peak_bytes, result_bytes, between_nodes, ..Measure::default() },
            );
        }
        if !apply.result_unused {
            self.store(apply.result, result);
        }
        Ok(())
    }

    fn transfer(&mut self, moves: &[(Operand, ValueId)]) {
        let values: SmallVec<[Value; 4]> = moves.iter().map(|&(from, _)| self.load(from)).collect();
        for (value, &(from, to)) in values.into_iter().zip(moves) {
            let ty = self.program.ty(to);
            self.store(to, if self.program.ty(from.value) == ty { value } else { value.widened(ty) });
        }
    }
}
