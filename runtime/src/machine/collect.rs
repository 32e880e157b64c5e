//! The loops behind `list`, `stack` and the general forms of `map` and `outer`.

use std::ops::Range;
use std::time::{Duration, Instant};

use marlin_compiler::blocks::is_worth_gathering;
use marlin_compiler::facts::{Element, Shape};
use marlin_compiler::fault;
use marlin_compiler::layout::{DRIVER, Layout, Window, even_cuts, ranges};
use marlin_compiler::program::{Collection, Operand};
use marlin_compiler::types::Type;

use super::caller::ROUND_SECONDS;
use super::code::{Address, Collecting, Instruction, Strip};
use super::{Flow, Machine};
use crate::base::{Result, parallel};
use crate::blocks::driver::stack_of;
use crate::kernels::join::join;
use crate::kernels::random::Keys;
use crate::matrix::{Dense, Matrix};
use crate::memory;
use crate::value::{List, Value};

/// Rounds run on this thread for this long, which shows whether the rest are worth sharing out.
const TRIAL: Duration = Duration::from_micros(500);

/// The rows of this many rounds at a time wait to be joined, each as a matrix of its own.
const BATCH: usize = 1 << 15;

/// The result of a `stack` that goes to the nodes as it is made.
pub struct Strips {
    layout: Layout,
    placed: Vec<Value>,
}

impl Strips {
    /// The rows that come next, and their node.
    fn next(&self) -> Option<(Range<usize>, usize)> {
        self.layout.iter().nth(self.placed.len()).map(|(Window([rows, _]), &node)| (rows, node))
    }
}

impl Machine<'_> {
    fn count_of(&self, collect: &Collecting) -> Flow<usize> {
        let count = self.words[collect.count] as i64;
        usize::try_from(count)
            .map_err(|_| self.stop(fault!("a count cannot be negative, but this is {count}"), collect.site))
    }

    /// `None` if a result of this shape stays whole.
    fn strips_for(&self, shape: Shape) -> Option<Strips> {
        let cluster = &self.driver.cluster;
        let is_spread = cluster.spreads(shape.bytes()) && !self.edge_loops.have_company && self.caller.is_none();
        is_spread.then(|| Strips { layout: cluster.row_strips(&shape), placed: Vec::new() })
    }

    /// Gives the whole once this was its last strip.
    fn hand_over(&self, strips: &mut Strips, strip: Matrix) -> Result<Option<Value>> {
        let node = strips.next().map_or(DRIVER, |next| next.1);
        strips.placed.push(self.driver.place(&self.context, strip, node)?);
        strips.next().is_none().then(|| stack_of(&strips.placed)).transpose()
    }

    pub(super) fn start_column(&mut self, collect: &Collecting, strip: Strip, number: usize) -> Flow<()> {
        let count = self.count_of(collect)?;
        self.column =
            self.strips_for(Shape { rows: count, cols: 1, element: Element::F64, sparse: false, density: 1.0 });
        self.start_strip(collect, strip, self.column.as_ref().and_then(Strips::next).map_or(0..count, |next| next.0))?;
        self.gather_tables(self.code.loops[number].body.clone(), count);
        // Every `stack` takes a key, whether its rounds draw or not.
        self.keys.next_key();
        Ok(())
    }

    fn start_strip(&mut self, collect: &Collecting, strip: Strip, rows: Range<usize>) -> Flow<()> {
        let column = Dense::scratch(rows.len(), 1, Element::F64).map_err(|fault| self.stop(fault, collect.site))?;
        self.store(collect.result, column.into());
        (self.words[strip.first], self.words[strip.place], self.words[strip.limit]) =
            (rows.start as u64, 0, rows.len() as u64);
        Ok(())
    }

    /// Gives whether the column is complete.
    pub(super) fn end_column(&mut self, collect: &Collecting, strip: Strip) -> Flow<bool> {
        let mut filled = self.load(Operand { value: collect.result, last: true });
        if *self.program.ty(collect.item) == Type::Bool {
            filled = filled.dense().clone().relabelled(Element::Mask).into();
        }
        if let Some(mut strips) = self.column.take() {
            let whole =
                self.hand_over(&mut strips, filled.take_matrix()).map_err(|fault| self.stop(fault, collect.site))?;
            if let Some((rows, _)) = strips.next() {
                self.column = Some(strips);
                return self.start_strip(collect, strip, rows).map(|()| false);
            }
            filled = whole.unwrap_or_default();
        }
        self.store(collect.result, filled);
        Ok(true)
    }

    pub(super) fn collect(&mut self, collect: &Collecting, instructions: Range<Address>) -> Flow<()> {
        let (count, body) = (self.count_of(collect)?, instructions.start);
        if collect.kind == Collection::List {
            memory::ensure_room(count as f64 * size_of::<Value>() as f64, || format!("gathering {count} items"))
                .map_err(|fault| self.stop(fault, collect.site))?;
        }
        self.gather_tables(instructions, count);
        let result = match collect.kind {
            Collection::List => Value::List(self.rounds_in_order(collect, body, 0..count, List::default())?),
            Collection::Rows => self.stack(collect, body, count)?,
        };
        self.store(collect.result, result);
        Ok(())
    }

    fn stack(&mut self, collect: &Collecting, body: Address, count: usize) -> Flow<Value> {
        let (key, site) = (self.keys.next_key(), collect.site);
        // The first round tells the size of the whole. It also prepares what all share, such as a sparse transpose.
        let mut waiting = self.independent_rounds(collect, body, key, 0..count.min(1))?;
        let first = self.stacked(collect, &waiting, 0, None).map_err(|fault| self.stop(fault, site))?.exact_shape();
        let shape = Shape { rows: count, ..first };
        let mut strips = self.strips_for(shape);
        if strips.is_none() {
            memory::ensure_room(shape.bytes(), || format!("gathering {count} items"))
                .map_err(|fault| self.stop(fault, site))?;
        }
        loop {
            let rows = strips.as_ref().and_then(Strips::next).map_or(0..count, |next| next.0);
            let mut batches = Vec::new();
            for batch in ranges(&even_cuts(rows.clone(), rows.len().div_ceil(BATCH))) {
                waiting.extend(self.independent_rounds(collect, body, key, batch.start + waiting.len()..batch.end)?);
                let joined = self.stacked(collect, &std::mem::take(&mut waiting), batch.start, Some(shape.cols));
                batches.push(Value::from(joined.map_err(|fault| self.stop(fault, site))?));
            }
            let strip = if let [only] = &mut batches[..] {
                Ok(only.take_matrix())
            } else {
                join(&vec![1; batches.len()], true, &batches)
            };
            let whole = strip.and_then(|strip| match &mut strips {
                Some(strips) => self.hand_over(strips, strip),
                None => Ok(Some(strip.into())),
            });
            if let Some(whole) = whole.map_err(|fault| self.stop(fault, site))? {
                return Ok(whole);
            }
        }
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
                && self.cells[cell].blocks().is_some_and(|blocks| is_worth_gathering(blocks.shape().bytes(), rounds))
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
    fn independent_rounds(
        &mut self,
        collect: &Collecting,
        body: Address,
        key: i64,
        rounds: Range<usize>,
    ) -> Flow<Vec<Value>> {
        let (first, count) = (rounds.start, rounds.len());
        let run = |machine: &mut Machine, rounds: Range<usize>| -> Flow<Vec<Value>> {
            let seeded_round = |round| {
                machine.keys = Keys::of_round(key, round);
                machine.round(collect, body, round)
            };
            (first + rounds.start..first + rounds.end).map(seeded_round).collect()
        };
        let (keys, threads, started) = (self.keys, std::mem::replace(&mut self.context.threads, 1), Instant::now());
        let had_company = std::mem::replace(&mut self.edge_loops.have_company, true);
        let mut items = Vec::with_capacity(count);
        while items.len() < count
            && (first == 0 || self.affords(ROUND_SECONDS) && (threads == 1 || started.elapsed() < TRIAL))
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

    /// The rows of the rounds from `start` on. `width` is that of row 0, if that is not among them.
    fn stacked(&self, collect: &Collecting, rows: &[Value], start: usize, width: Option<usize>) -> Result<Matrix> {
        let Some(Value::Matrix(first)) = rows.first() else {
            let cols = self.program.values[collect.result].facts.matrix().and_then(|facts| facts.cols).unwrap_or(0);
            let is_truth = *self.program.ty(collect.item) == Type::Bool;
            let mut result = Dense::scratch(rows.len(), cols, if is_truth { Element::Mask } else { Element::F64 })?;
            result.as_mut_slice::<f64>().iter_mut().zip(rows).for_each(|(slot, item)| *slot = item.float());
            return Ok(result.into());
        };
        let width = width.unwrap_or(first.cols());
        match (start..).zip(rows.iter().map(|row| row.matrix().size())).find(|(_, size)| *size != (1, width)) {
            None => join(&vec![1; rows.len()], true, rows),
            Some((round, (1, cols))) => Err(fault!("row {round} has {cols} columns, but row 0 has {width}")),
            Some((round, (rows, cols))) => {
                Err(fault!("the function must give one row, but for {round} it gives {rows}×{cols}")
                    .help_if(cols == 1, "add `.t`"))
            }
        }
    }
}
