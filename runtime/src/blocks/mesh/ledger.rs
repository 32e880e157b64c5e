//! The driver's record of where each block is and how it was made. A block that is needed and is nowhere is made
//! again, by the same steps that made it at first.

use std::collections::{BTreeMap, VecDeque};
use std::sync::mpsc::Sender;
use std::sync::{Arc, OnceLock};

use marlin_compiler::diagnostic::Fault;
use marlin_compiler::fault;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::link::{Name, Order, Trouble};
use crate::base::Result;
use crate::blocks::Report;
use crate::blocks::spill::Kept;

/// An order, and the matrix that goes with it.
pub type Letter = (Order, Option<Kept>);

/// All that it takes to make a task's outputs. It keeps the recipes of the inputs, but not their blocks.
pub struct Recipe {
    pub number: u64,
    pub task: Vec<u8>,
    pub inputs: Vec<Source>,
    pub outputs: usize,
    pub node: usize,
    /// Of its first run, with the node that ran it.
    pub report: OnceLock<(usize, Report)>,
    /// Of any run.
    pub fault: OnceLock<Fault>,
}

#[derive(Clone)]
pub enum Source {
    /// A matrix of the driver's, with its number.
    Gift(u64, Kept),
    Output(Arc<Recipe>, usize),
}

impl Source {
    pub fn name(&self) -> Name {
        match self {
            Source::Gift(number, _) => Name(*number, 0),
            Source::Output(recipe, output) => Name(recipe.number, *output),
        }
    }
}

impl Recipe {
    /// The blocks that must stay while it runs.
    fn names(&self) -> impl Iterator<Item = Name> {
        self.inputs.iter().map(Source::name).chain((0..self.outputs).map(|output| Name(self.number, output)))
    }
}

#[derive(Default)]
struct Record {
    claims: usize,
    /// The node that made it.
    home: Option<usize>,
    /// All nodes that may have it.
    holders: SmallVec<[usize; 2]>,
}

struct Run {
    recipe: Arc<Recipe>,
    /// `None` while it waits for an input.
    node: Option<usize>,
    /// The runs that wait for it.
    waiting: Vec<u64>,
}

pub struct Ledger {
    /// `None` for a node that is lost.
    post: Vec<Option<Sender<Letter>>>,
    /// The node that does each one's work.
    stand_ins: Vec<usize>,
    blocks: FxHashMap<Name, Record>,
    runs: BTreeMap<u64, Run>,
    /// The runs that may have become ready.
    due: VecDeque<u64>,
    /// The nodes that have been lost since someone last looked.
    pub losses: Vec<usize>,
}

impl Ledger {
    pub fn new(post: Vec<Sender<Letter>>) -> Ledger {
        let (blocks, runs, due, losses) = Default::default();
        Ledger {
            stand_ins: (0..post.len()).collect(),
            post: post.into_iter().map(Some).collect(),
            blocks,
            runs,
            due,
            losses,
        }
    }

    fn send(&self, node: usize, letter: Letter) {
        // A node that takes no more letters is about to be lost.
        self.post[node].iter().zip([letter]).for_each(|(post, letter)| drop(post.send(letter)));
    }

    pub fn claim(&mut self, name: Name) {
        self.blocks.entry(name).or_default().claims += 1;
    }

    /// With its last claim, a block is freed on all nodes.
    pub fn release(&mut self, name: Name) {
        let Some(record) = self.blocks.get_mut(&name) else { return };
        record.claims -= 1;
        if record.claims == 0 {
            let holders = self.blocks.remove(&name).into_iter().flat_map(|record| record.holders);
            holders.for_each(|node| self.send(node, (Order::Forget(name), None)));
        }
    }

    /// Gives whether the node had not had it.
    fn note_holder(&mut self, name: Name, node: usize) -> bool {
        let holders = &mut self.blocks.entry(name).or_default().holders;
        let is_new = !holders.contains(&node);
        holders.extend(is_new.then_some(node));
        is_new
    }

    /// Nothing is sent before [`Ledger::advance`].
    pub fn start(&mut self, recipe: &Arc<Recipe>) {
        if !self.runs.contains_key(&recipe.number) {
            recipe.names().for_each(|name| self.claim(name));
            self.runs.insert(recipe.number, Run { recipe: recipe.clone(), node: None, waiting: Vec::new() });
            self.due.push_back(recipe.number);
        }
    }

    /// The node that has a claimed output. If none has, it is now being made.
    pub fn locate(&mut self, recipe: &Arc<Recipe>, output: usize) -> Result<Option<usize>> {
        let home = self.blocks.get(&Name(recipe.number, output)).and_then(|record| record.home);
        if home.is_none() {
            recipe.fault.get().cloned().map_or(Ok(()), Err)?;
            self.start(recipe);
        }
        Ok(home)
    }

    /// Sends off each run whose inputs exist.
    pub fn advance(&mut self) {
        while let Some(number) = self.due.pop_front() {
            let recipe = self.runs[&number].recipe.clone();
            if let Err(fault) = self.try_to_send(&recipe) {
                self.finish(number, Err(fault));
            }
        }
    }

    fn try_to_send(&mut self, recipe: &Recipe) -> Result<()> {
        let node = self.stand_ins[recipe.node];
        if self.post[node].is_none() {
            return Err(fault!("every node of the cluster has been lost"));
        }
        let (mut inputs, mut awaited) = (Vec::with_capacity(recipe.inputs.len()), None);
        for input in &recipe.inputs {
            let home =
                if let Source::Output(maker, output) = input { self.locate(maker, *output)? } else { Some(node) };
            home.map_or_else(|| awaited = Some(input.name().0), |home| inputs.push((input.name(), home)));
        }
        if let Some(run) = awaited.and_then(|maker| self.runs.get_mut(&maker)) {
            run.waiting.push(recipe.number);
            return Ok(());
        }
        for input in &recipe.inputs {
            if let (true, Source::Gift(_, kept)) = (self.note_holder(input.name(), node), input) {
                self.send(node, (Order::Keep(input.name()), Some(kept.clone())));
            }
        }
        (0..recipe.outputs).for_each(|output| _ = self.note_holder(Name(recipe.number, output), node));
        self.send(node, (Order::Run { number: recipe.number, task: recipe.task.clone(), inputs }, None));
        self.runs.entry(recipe.number).and_modify(|run| run.node = Some(node));
        Ok(())
    }

    fn finish(&mut self, number: u64, outcome: Result<(usize, Report)>) {
        let Some(Run { recipe, waiting, .. }) = self.runs.remove(&number) else { return };
        match outcome {
            Ok((node, report)) => {
                (0..recipe.outputs)
                    .for_each(|output| self.blocks.entry(Name(number, output)).or_default().home = Some(node));
                drop(recipe.report.set((node, report)));
            }
            Err(fault) => drop(recipe.fault.set(fault)),
        }
        recipe.names().for_each(|name| self.release(name));
        self.due.extend(waiting);
    }

    /// What a node says once it has been given up is ignored.
    pub fn hear(&mut self, node: usize, number: u64, outcome: std::result::Result<Report, Trouble>) {
        let Some(run) = self.runs.get_mut(&number).filter(|run| run.node == Some(node)) else { return };
        match outcome {
            Ok(report) => self.finish(number, Ok((node, report))),
            Err(Trouble::Fault(fault)) => self.finish(number, Err(fault)),
            Err(Trouble::Unreachable(holder)) => {
                run.node = None;
                self.due.push_back(number);
                self.lose(holder);
            }
        }
    }

    /// Its work goes to the nodes with the least. Plans stay as they are, and so do the results.
    pub fn lose(&mut self, lost: usize) {
        if self.post[lost].take().is_none() {
            return;
        }
        self.losses.push(lost);
        for node in 0..self.post.len() {
            let load = |other: &usize| self.stand_ins.iter().filter(|&stand_in| stand_in == other).count();
            let survivors = (0..self.post.len()).filter(|&other| self.post[other].is_some());
            if self.stand_ins[node] == lost {
                self.stand_ins[node] = survivors.min_by_key(load).unwrap_or(lost);
            }
        }
        self.blocks.values_mut().for_each(|record| _ = record.home.take_if(|home| *home == lost));
        for (&number, run) in self.runs.iter_mut().filter(|(_, run)| run.node == Some(lost)) {
            run.node = None;
            self.due.push_back(number);
        }
    }

    /// Ends the connections.
    pub fn close(&mut self) {
        self.post.fill(None);
    }
}
