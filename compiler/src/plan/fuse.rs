//! Divides the DAG into steps, and orders them.
//!
//! Each node gets a level that rises along every edge that a row pipeline cannot cross. Connected nodes
//! of one level can then share a pass over their rows, and no step can come to depend on itself.

use petgraph::unionfind::UnionFind;
use rustc_hash::FxHashMap;

use super::Options;
use super::dag::{Dag, NodeId};
use super::roles::{Role, checks_positions, is_heavy, role};
use crate::ops::{Conduct, Op};

/// The nodes of one step, in order.
pub struct Group {
    pub nodes: Vec<NodeId>,
    pub is_stage: bool,
}

pub fn groups(dag: &Dag, reach: &[usize], options: Options) -> Vec<Group> {
    let roles: Vec<_> = dag.ids().map(|id| role(dag, id, options)).collect();
    let most_rows = roles.iter().flatten().map(|role| role.rows).max().unwrap_or(0);
    let mut fusion = Fusion { dag, reach, roles, most_rows, waits_for: Vec::new(), level: vec![0; dag.node_count()] };
    fusion.waits_for = fusion.ordering();
    let mut sets = UnionFind::new(dag.node_count());
    if options.optimize {
        fusion.place_early();
        fusion.delay_where_it_pays();
        fusion.delay_repeats();
        fusion.join(&mut sets);
    }
    fusion.in_order(&sets.into_labeling())
}

struct Fusion<'a> {
    dag: &'a Dag,
    reach: &'a [usize],
    roles: Vec<Option<Role>>,
    most_rows: usize,
    /// For each node, those that must run before it although they are not its operands.
    waits_for: Vec<Vec<NodeId>>,
    level: Vec<usize>,
}

impl Fusion<'_> {
    fn streamed(&self, id: NodeId) -> impl Iterator<Item = NodeId> {
        let flags = self.roles[id.index()].iter().flat_map(|role| &role.streamed);
        self.dag[id].args.iter().zip(flags).filter(|(_, streamed)| **streamed).map(|(arg, _)| *arg)
    }

    /// Whether `user` can take `operand`'s rows as they are made.
    fn can_pipe(&self, operand: NodeId, user: NodeId) -> bool {
        let (Some(from), Some(to)) = (&self.roles[operand.index()], &self.roles[user.index()]) else { return false };
        let always_streamed =
            self.dag[user].args.iter().zip(&to.streamed).all(|(&arg, &streamed)| arg != operand || streamed);
        from.yields_rows && always_streamed && self.reach[operand.index()] == self.reach[user.index()]
    }

    /// Keeps errors in their place among the effects, and updates after the readers of the old value.
    fn ordering(&self) -> Vec<Vec<NodeId>> {
        let mut waits_for = vec![Vec::new(); self.dag.node_count()];
        let (mut last_effect, mut fallible) = (None, Vec::new());
        for id in self.dag.ids() {
            let (op, waits) = (&self.dag[id].op, &mut waits_for[id.index()]);
            if op.is(Conduct::Effect) {
                waits.extend(last_effect.replace(id).into_iter().chain(fallible.drain(..)));
            } else if !op.is(Conduct::Total) && (self.roles[id.index()].is_none() || checks_positions(op)) {
                waits.extend(last_effect);
                fallible.push(id);
            }
            if op.is(Conduct::InPlace) {
                let mut holders = vec![self.dag[id].args[0]];
                while let Some(holder) = holders.pop() {
                    for reader in self.dag.users(holder).filter(|&reader| reader < id) {
                        waits.push(reader);
                        let is_view = matches!(&self.dag[reader].op, op @ (Op::Transpose | Op::Call(_)) if op.is(Conduct::View))
                            || matches!(self.dag[reader].op, Op::Select(_));
                        holders.extend((is_view && self.dag[reader].args[0] == holder).then_some(reader));
                    }
                }
            }
        }
        waits_for
    }

    /// Each node that must run no later than this one, and by how many levels it must be earlier.
    fn predecessors(&self, id: NodeId) -> impl Iterator<Item = (NodeId, usize)> {
        let operands = self.dag[id].args.iter().map(move |&arg| (arg, usize::from(!self.can_pipe(arg, id))));
        operands.chain(self.waits_for[id.index()].iter().map(|&earlier| (earlier, 1)))
    }

    /// Work on the longest matrices stands only on widely spaced levels. Small work, such as preparing a
    /// product's other operand, then fits between those, and never splits a pass over the data.
    fn level_step(&self, id: NodeId) -> usize {
        let is_long = self.roles[id.index()].as_ref().is_some_and(|role| role.rows >= self.most_rows / 2);
        if is_long { self.dag.node_count() } else { 1 }
    }

    fn place_early(&mut self) {
        for id in self.dag.ids() {
            let earliest = self.predecessors(id).map(|(earlier, gap)| self.level[earlier.index()] + gap).max();
            self.level[id.index()] = earliest.unwrap_or(0).next_multiple_of(self.level_step(id));
        }
    }

    /// Moves a node to a later level if that saves more memory traffic than it causes.
    fn delay_where_it_pays(&mut self) {
        // Looking at every reader of a widely used matrix, for each of them, would take quadratic time.
        const READERS_CONSIDERED: usize = 32;
        let mut latest = vec![usize::MAX; self.dag.node_count()];
        for id in self.dag.ids().rev() {
            let (own, limit) = (self.level[id.index()], latest[id.index()]);
            let this = &*self;
            let readers = |arg| {
                let streams = move |&user: &NodeId| user != id && this.streamed(user).any(|other| other == arg);
                this.dag.users(arg).take(READERS_CONSIDERED).filter(streams).map(|user| this.level[user.index()])
            };
            let traffic_at = |level: usize| {
                let feeds = |user: NodeId| self.level[user.index()] == level && self.can_pipe(id, user);
                let passes = usize::from(!self.dag.users(id).all(feeds)) + usize::from(!self.dag.users(id).any(feeds));
                let reading = |arg: NodeId| match self.can_pipe(arg, id) {
                    // An operand that nothing else reads can move along.
                    true if self.dag.users(arg).all(|user| user == id) => 0.0,
                    true if self.level[arg.index()] == level => 0.0,
                    _ if readers(arg).any(|other| other == level) => 0.0,
                    piped => self.dag.shape(arg).bytes() * if piped { 2.0 } else { 1.0 },
                };
                passes as f64 * self.dag[id].shape.map_or(0.0, |shape| shape.bytes())
                    + self.streamed(id).map(reading).sum::<f64>()
            };
            if self.roles[id.index()].is_some() {
                let last = (limit != usize::MAX).then(|| limit - limit % self.level_step(id));
                let later =
                    self.streamed(id).flat_map(readers).chain(last).filter(|&level| own < level && level <= limit);
                let costs = [own].into_iter().chain(later).map(|level| (traffic_at(level), level));
                self.level[id.index()] = costs.min_by(|a, b| a.0.total_cmp(&b.0)).map_or(own, |best| best.1);
            }
            for (earlier, gap) in self.predecessors(id) {
                latest[earlier.index()] = latest[earlier.index()].min(self.level[id.index()] - gap);
            }
        }
    }

    fn delay_repeats(&mut self) {
        for id in self.dag.ids().rev().filter(|&id| self.dag[id].is_repeat) {
            let latest =
                self.dag.users(id).map(|user| self.level[user.index()] - usize::from(!self.can_pipe(id, user))).min();
            self.level[id.index()] = latest.unwrap_or(0).max(self.level[id.index()]);
        }
    }

    /// Joins the nodes of one level that pass rows to each other, or read the same rows.
    fn join(&self, sets: &mut UnionFind<usize>) {
        let mut first_reader = FxHashMap::default();
        for id in self.dag.ids() {
            let level = self.level[id.index()];
            for arg in self.streamed(id) {
                let key = (arg, level, self.reach[id.index()]);
                if !is_heavy(self.dag, id) {
                    sets.union(*first_reader.entry(key).or_insert(id.index()), id.index());
                }
                if self.level[arg.index()] == level {
                    sets.union(arg.index(), id.index());
                }
            }
        }
    }

    /// Orders the groups by demand: effects and outputs in program order, each after what it needs.
    fn in_order(&self, set_of: &[usize]) -> Vec<Group> {
        let mut members = vec![Vec::new(); self.dag.node_count()];
        self.dag.ids().filter(|&id| !self.dag.is_leaf(id)).for_each(|id| members[set_of[id.index()]].push(id));
        let outputs = self.dag.output_flags();
        let roots = self.dag.ids().rev().filter(|&id| outputs[id.index()] || self.dag[id].op.is(Conduct::Effect));
        // Each entry says whether the set's predecessors have been dealt with.
        let mut pending: Vec<(usize, bool)> = roots.map(|id| (set_of[id.index()], false)).collect();
        let mut entered = vec![false; self.dag.node_count()];
        let mut groups = Vec::new();
        while let Some((set, ready)) = pending.pop() {
            if ready {
                let nodes = std::mem::take(&mut members[set]);
                groups.push(Group { is_stage: self.roles[nodes[0].index()].is_some(), nodes });
            } else if !members[set].is_empty() && !std::mem::replace(&mut entered[set], true) {
                let mut needed: Vec<_> =
                    members[set].iter().flat_map(|&id| self.predecessors(id)).map(|need| need.0).collect();
                needed.sort_unstable();
                pending.push((set, true));
                pending.extend(needed.iter().rev().map(|earlier| (set_of[earlier.index()], false)));
            }
        }
        groups
    }
}
