//! The loops behind `list`, `stack` and the general forms of `map` and `outer`.

use std::ops::Range;
use std::time::{Duration, Instant};

use marlin_compiler::facts::Element;
use marlin_compiler::fault;
use marlin_compiler::program::{Collection, Operand};
use marlin_compiler::types::Type;

use super::caller::ROUND_SECONDS;
use super::code::{Address, Collecting, Instruction};
use super::{Flow, Machine};
use crate::base::{Result, parallel};
use crate::kernels::join::join;
use crate::kernels::random::Keys;
use crate::matrix::{Dense, Matrix};
use crate::memory::Reservation;
use crate::value::{List, Value};

/// Rounds run on this thread for this long, which shows whether the rest are worth sharing out.
const TRIAL: Duration = Duration::from_micros(500);

/// What can be moved in the time that a task takes.
const BYTES_PER_TASK: f64 = 5e5;

impl Machine<'_> {
    fn count_of(&self, collect: &Collecting) -> Flow<usize> {
        let count = self.words[collect.count] as i64;
        usize::try_from(count)
            .map_err(|_| self.stop(fault!("a count cannot be negative, but this is {count}"), collect.site))
    }

    pub(super) fn start_column(&mut self, collect: &Collecting, number: usize) -> Flow<()> {
        let count = self.count_of(collect)?;
        let column = Dense::scratch(count, 1, Element::F64).map_err(|fault| self.stop(fault, collect.site))?;
        self.gather_tables(self.code.loops[number].body.clone(), count);
        // Every `stack` takes a key, whether its rounds draw or not.
        self.keys.next_key();
        self.store(collect.result, Matrix::from(column).into());
        self.words[collect.index] = 0;
        Ok(())
    }

    pub(super) fn collect(&mut self, collect: &Collecting, instructions: Range<Address>) -> Flow<()> {
        let count = self.count_of(collect)?;
        let room =
            Reservation::checked(count as f64 * size_of::<Value>() as f64, || format!("gathering {count} items"));
        let room = room.map_err(|fault| self.stop(fault, collect.site))?;
        self.gather_tables(instructions.clone(), count);
        let body = instructions.start;
        let result = match collect.kind {
            Collection::List => {
                drop(room);
                Value::List(self.rounds_in_order(collect, body, 0..count, List::default())?)
            }
            Collection::Rows => {
                let rows = self.independent_rounds(collect, body, count)?;
                self.stacked(collect, &rows).map_err(|fault| self.stop(fault, collect.site))?.into()
            }
        };
        self.store(collect.result, result);
        Ok(())
    }

    fn rounds_in_order(
        &mut self,
        collect: &Collecting,
        body: Address,
        rounds: Range<usize>,
        mut list: List,
    ) -> Flow<List> {
        for round in rounds.clone() {
            if !self.affords(ROUND_SECONDS) {
                return self.on_pool(|machine| machine.rounds_in_order(collect, body, round..rounds.end, list));
            }
            let item = self.round(collect, body, round)?;
            list.push(item).map_err(|fault| self.stop(fault, collect.site))?;
        }
        Ok(list)
    }

    /// Brings the matrices whose elements the rounds look up, where that is cheaper than a task for each lookup.
    fn gather_tables(&mut self, instructions: Range<Address>, rounds: usize) {
        for instruction in &self.code.instructions[instructions] {
            if let Instruction::Element { cell, .. } = *instruction
                && self.cells[cell]
                    .blocks()
                    .is_some_and(|blocks| blocks.shape().bytes() < rounds as f64 * BYTES_PER_TASK)
            {
                // One that does not fit stays where it is.
                let mut table = self.cells[cell].clone();
                if self.driver.bring(&self.context, &mut table).is_ok() {
                    self.cells[cell] = table;
                }
            }
        }
    }

    fn round(&mut self, collect: &Collecting, body: Address, round: usize) -> Flow<Value> {
        self.context.check_cancelled().map_err(|fault| self.stop(fault, collect.site))?;
        self.words[collect.index] = round as u64;
        self.interpret(body)?;
        let mut item = self.load(Operand { value: collect.item, last: true });
        item.make_plain().map_err(|fault| self.stop(fault, collect.site))?;
        if collect.kind == Collection::Rows && item.blocks().is_some() {
            self.driver.bring(&self.context, &mut item).map_err(|fault| self.stop(fault, collect.site))?;
        }
        Ok(item)
    }

    /// Each round has random keys of its own and one thread, so it does not matter where it runs.
    fn independent_rounds(&mut self, collect: &Collecting, body: Address, count: usize) -> Flow<Vec<Value>> {
        let key = self.keys.next_key();
        let run = |machine: &mut Machine, rounds: Range<usize>| -> Flow<Vec<Value>> {
            let seeded_round = |round| {
                machine.keys = Keys::of_round(key, round);
                machine.round(collect, body, round)
            };
            rounds.map(seeded_round).collect()
        };
        let (keys, threads, started) = (self.keys, std::mem::replace(&mut self.context.threads, 1), Instant::now());
        let had_company = std::mem::replace(&mut self.edge_loops.have_company, true);
        let mut items = Vec::with_capacity(count);
        // The first round prepares what all share, such as a sparse transpose, so the others find it whenever they run.
        while items.len() < count
            && (items.is_empty() || self.affords(ROUND_SECONDS) && (threads == 1 || started.elapsed() < TRIAL))
        {
            let batch = if self.caller.is_some() { 1 } else { items.len() + 1 };
            items.extend(run(self, items.len()..count.min(items.len() + batch))?);
        }
        (self.keys, self.context.threads) = (keys, threads);
        if items.len() < count {
            let shares = parallel::even_ranges(count - items.len(), (count - items.len()).min(4 * threads));
            let tasks: Vec<_> = shares
                .into_iter()
                .map(|share| (self.fork(), share.start + items.len()..share.end + items.len()))
                .collect();
            let mut results: Vec<Flow<Vec<Value>>> = tasks.iter().map(|_| Ok(Vec::new())).collect();
            let tasks = tasks.into_iter().zip(&mut results).collect();
            let share = |((mut machine, rounds), result): ((Machine, _), &mut _)| *result = run(&mut machine, rounds);
            self.on_pool(|_| {
                parallel::for_each(tasks, share);
                Ok(())
            })?;
            for result in results {
                items.extend(result?);
            }
        }
        self.edge_loops.have_company = had_company;
        Ok(items)
    }

    fn stacked(&self, collect: &Collecting, rows: &[Value]) -> Result<Matrix> {
        let Some(Value::Matrix(first)) = rows.first() else {
            let cols = self.program.values[collect.result].facts.matrix().and_then(|facts| facts.cols).unwrap_or(0);
            let is_truth = *self.program.ty(collect.item) == Type::Bool;
            let mut result = Dense::scratch(rows.len(), cols, if is_truth { Element::Mask } else { Element::F64 })?;
            result.as_mut_slice::<f64>().iter_mut().zip(rows).for_each(|(slot, item)| *slot = item.float());
            return Ok(result.into());
        };
        match rows.iter().map(|row| row.matrix().size()).enumerate().find(|(_, size)| *size != (1, first.cols())) {
            None => join(&vec![1; rows.len()], true, rows),
            Some((round, (1, cols))) => Err(fault!("row {round} has {cols} columns, but row 0 has {}", first.cols())),
            Some((round, (rows, cols))) => {
                Err(fault!("the function must give one row, but for {round} it gives {rows}×{cols}")
                    .help_if(cols == 1, "add `.t`"))
            }
        }
    }
}
