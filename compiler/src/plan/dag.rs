//! The expression DAG. Nodes are only ever added, operands first, so their order is topological, and
//! among effects it is the program's. A pass builds a new DAG from the live nodes of the last one.

use std::ops::Index;
use std::sync::Arc;

use petgraph::Direction;
use petgraph::graph::{DiGraph, NodeIndex};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::rescue::{Rescue, Risks};
use super::{Recipe, wide};
use crate::base::effort::Effort;
use crate::base::facts::{Constant, Element, Facts, Shape};
use crate::ops::{Axis, Cell, Conduct, Op, Reduction, cost, infer};
use crate::program::{SiteId, ValueId};

pub type NodeId = NodeIndex;
pub type Args = SmallVec<[NodeId; 3]>;

#[derive(Clone, Debug)]
pub struct Node {
    pub op: Op,
    pub args: Args,
    pub facts: Facts,
    /// `None` for what is not a matrix, or is one whose size depends on data.
    pub shape: Option<Shape>,
    pub site: SiteId,
    /// Whether it is the same in every round of the innermost loop.
    pub invariant: bool,
    /// Whether it is a scalar that may move across a product.
    pub moderate: bool,
    /// Whether it is a large matrix that is made, strip by strip if need be, from far smaller ones.
    pub(super) is_wide: bool,
    /// Whether it is made, strip by strip, from batches that it spells out at length, such as an image's patches.
    pub(super) is_unfolded: bool,
    /// Whether it is made once more for its users, and so must be made beside them.
    pub(super) is_repeat: bool,
    /// Whether nothing reads what is above its diagonal.
    pub(super) is_half: bool,
    /// How it may fail to give what the script's own formula would.
    pub(super) risks: Risks,
    /// The most nodes with risks on a path that leads here, since the last rescue.
    pub(super) exposure: usize,
    /// The program's value that it stands for, which may have a name.
    pub value: Option<ValueId>,
}

#[derive(Debug, Default)]
pub struct Dag {
    /// Edges lead from operands to their users.
    graph: DiGraph<Node, ()>,
    /// `None` if equal expressions are to stay apart.
    existing: Option<FxHashMap<(Op, Args), NodeId>>,
    /// What the rest of the program reads.
    pub outputs: Vec<(NodeId, ValueId)>,
    /// The rules that have changed it, and where.
    pub rewrites: Vec<(SiteId, &'static str)>,
    /// By the number in [`Op::Rescue`].
    pub rescues: Vec<Arc<Rescue>>,
    /// By the number in [`Op::Unbuilt`].
    pub recipes: Vec<Arc<Recipe>>,
    /// The nodes that guarded rules have made, each with a Float that is 0 if it can be trusted.
    pub(super) doubts: Vec<(NodeId, NodeId)>,
    /// The formulas in which zeros should have won against inf and nan.
    pub(super) must_be_finite: Vec<NodeId>,
    /// The site of the nodes that are added next.
    pub site: SiteId,
}

impl Index<NodeId> for Dag {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.graph[id]
    }
}

impl Dag {
    pub(super) fn new(shares_equal_expressions: bool) -> Self {
        Dag { existing: shares_equal_expressions.then(FxHashMap::default), ..Dag::default() }
    }

    pub fn node_count(&self) -> usize {
        self.graph.node_count()
    }

    pub fn ids(&self) -> impl DoubleEndedIterator<Item = NodeId> + use<> {
        self.graph.node_indices()
    }

    /// A user appears once for each operand that is this node.
    pub fn users(&self, id: NodeId) -> impl Iterator<Item = NodeId> {
        self.graph.neighbors_directed(id, Direction::Outgoing)
    }

    pub fn is_leaf(&self, id: NodeId) -> bool {
        matches!(self[id].op, Op::Load(_) | Op::Constant(_))
    }

    pub fn output_flags(&self) -> Vec<bool> {
        let mut flags = vec![false; self.node_count()];
        self.outputs.iter().for_each(|(id, _)| flags[id.index()] = true);
        flags
    }

    /// The shape of a matrix that has a user: only the last node of a plan can lack one.
    pub fn shape(&self, id: NodeId) -> Shape {
        self[id].shape.expect("a matrix with a user has a known shape")
    }

    pub fn float(&self, id: NodeId) -> Option<f64> {
        self[id].facts.constant()?.float()
    }

    /// Of a primitive that works on strips.
    pub fn settings(&self, id: NodeId) -> Vec<usize> {
        self[id].args.iter().filter_map(|&arg| Some(self[arg].facts.constant()?.int()? as usize)).collect()
    }

    /// The operands of a node, if it has this operator.
    pub fn operands_of<const N: usize>(&self, id: NodeId, op: &Op) -> Option<[NodeId; N]> {
        if self[id].op == *op { self[id].args[..].try_into().ok() } else { None }
    }

    pub fn operand_facts(&self, args: &[NodeId]) -> SmallVec<[&Facts; 4]> {
        args.iter().map(|&arg| &self[arg].facts).collect()
    }

    pub fn flops(&self, id: NodeId) -> f64 {
        let node = &self[id];
        let mut shapes: SmallVec<[_; 4]> = node.args.iter().map(|&arg| self[arg].shape).collect();
        match node.args.first().map(|&first| (first, &self[first].op)) {
            Some((_, Op::Decompose(_))) => return 0.0,
            Some((factors, Op::Factor)) => {
                shapes[0].iter_mut().for_each(|shape| shape.density = self.held(factors) / shape.cells().max(1.0))
            }
            _ => {}
        }
        let symmetric = node.is_half || node.op == Op::Cross && node.args[0] == node.args[1];
        cost::flops(&node.op, &shapes, node.shape) * if symmetric { 0.5 } else { 1.0 }
    }

    /// The elements that a value holds. Factors hold about as many as they are made from.
    pub fn held(&self, id: NodeId) -> f64 {
        match self[id].op {
            Op::Factor | Op::Decompose(_) => self[id].args.iter().map(|&arg| self.held(arg)).sum(),
            _ => self[id].shape.map_or(0.0, |shape| shape.stored()),
        }
    }

    /// A node's own work, without the traffic that fusion may spare it.
    pub fn arithmetic(&self, id: NodeId) -> Effort {
        let cell = super::roles::as_cell(self, id);
        Effort::arithmetic(self.flops(id) * cell.map_or(1.0, |(cell, ..)| cell.flops()))
    }

    /// Reading or writing a node's value once.
    pub fn pass(&self, id: NodeId) -> Effort {
        self[id].shape.as_ref().map(Effort::pass).unwrap_or_default()
    }

    pub(super) fn node_mut(&mut self, id: NodeId) -> &mut Node {
        &mut self.graph[id]
    }

    pub(super) fn note(&mut self, rule: &'static str) {
        self.rewrites.push((self.site, rule));
    }

    /// Adds a node whose facts are known.
    pub(super) fn insert(&mut self, op: Op, args: &[NodeId], facts: Facts) -> NodeId {
        let (op, args) = match &facts {
            Facts::Constant(constant) => (Op::Constant(constant.clone()), &[][..]),
            _ => (op, args),
        };
        let is_single_fill = op == Op::Fill && facts.matrix().is_some_and(|own| own.element == Some(Element::F32));
        let key = (self.existing.is_some() && !op.is(Conduct::Effect) && !is_single_fill)
            .then(|| (op.clone(), Args::from(args)));
        let exposure = if let Op::Rescue(_) = op { 0 } else { self.exposure_of(args) };
        if let Some(&id) = key.as_ref().and_then(|key| self.existing.as_ref()?.get(key)) {
            self.graph[id].exposure = self[id].exposure.max(exposure);
            return id;
        }
        let invariant = !op.is(Conduct::Effect) && args.iter().all(|&arg| self[arg].invariant);
        let moderate = facts.constant().and_then(Constant::float).is_some_and(super::is_moderate);
        let shape = facts.matrix().and_then(|matrix| matrix.shape());
        let is_wide = shape.is_some_and(|shape| wide::is_wide(self, &op, args, &shape));
        let is_unfolded = shape.is_some_and(|shape| wide::is_unfolded(self, &op, args, &shape));
        let id = self.graph.add_node(Node {
            op,
            args: args.into(),
            facts,
            shape,
            site: self.site,
            invariant,
            moderate,
            is_wide,
            is_unfolded,
            is_repeat: false,
            is_half: false,
            risks: Risks::NONE,
            exposure,
            value: None,
        });
        for &arg in args {
            self.graph.add_edge(arg, id, ());
        }
        if let Some((key, existing)) = key.zip(self.existing.as_mut()) {
            existing.insert(key, id);
        }
        id
    }

    pub(super) fn exposure_of(&self, args: &[NodeId]) -> usize {
        args.iter().map(|&arg| self[arg].exposure).max().unwrap_or(0)
    }

    /// Adds a node on a pass's behalf.
    pub(super) fn add(&mut self, op: Op, args: &[NodeId]) -> NodeId {
        let inferred = infer(&op, &self.operand_facts(args));
        let facts = inferred.unwrap_or_else(|fault| panic!("a pass built a bad {op:?}: {}", fault.message())).facts;
        self.insert(op, args, facts)
    }

    pub(super) fn constant(&mut self, constant: Constant) -> NodeId {
        self.insert(Op::Constant(constant.clone()), &[], Facts::Constant(constant))
    }

    pub(super) fn number(&mut self, value: f64) -> NodeId {
        self.constant(Constant::Float(value))
    }

    pub(super) fn cell(&mut self, cell: Cell, args: &[NodeId]) -> NodeId {
        self.add(Op::Cell(cell), args)
    }

    pub(super) fn reduced(&mut self, reduction: Reduction, axis: Axis, matrix: NodeId) -> NodeId {
        let skip_nan = self.constant(Constant::Bool(false));
        self.add(Op::Reduce(reduction, axis), &[matrix, skip_nan])
    }

    /// From now on, equal expressions stay apart.
    pub(super) fn stop_sharing(&mut self) {
        self.existing = None;
    }

    /// The node with this operator and these operands, if there is one.
    pub(super) fn find(&self, op: Op, args: &[NodeId]) -> Option<NodeId> {
        self.existing.as_ref()?.get(&(op, args.into())).copied()
    }

    pub(super) fn size(&mut self, size: usize) -> NodeId {
        self.constant(Constant::Int(size as i64))
    }

    pub(super) fn transposed(&mut self, id: NodeId) -> NodeId {
        self.operands_of(id, &Op::Transpose).map_or_else(|| self.add(Op::Transpose, &[id]), |[inner]| inner)
    }

    /// What a node is the transpose of, or else the node itself; and which of the two.
    pub(super) fn untransposed(&self, id: NodeId) -> (NodeId, bool) {
        self.operands_of(id, &Op::Transpose).map_or((id, false), |[inner]| (inner, true))
    }

    /// Whether it is the product of a small matrix with so many vectors that an inverse is best made: a product is several
    /// times as fast as a solve there, and fuses.
    pub(super) fn repays_an_inverse(product: &Node, side: usize) -> bool {
        const SMALL: usize = 64;
        let cells = product.shape.filter(|_| product.op == Op::Product).map_or(0.0, |shape| shape.cells());
        side <= SMALL && cells >= (SMALL * SMALL * side) as f64
    }

    /// Which operand of a product is an inverse, or the transpose of one, and will be a solve.
    pub(super) fn side_of_inverse(&self, id: NodeId) -> Option<usize> {
        let operands: [NodeId; 2] = self.operands_of(id, &Op::Product)?;
        let side = operands.iter().position(|&operand| self[self.untransposed(operand).0].op == Op::Inverse)?;
        (!Dag::repays_an_inverse(&self[id], self.shape(operands[side]).rows)).then_some(side)
    }

    /// Adds a node of an earlier DAG, with new operands.
    pub(super) fn copy(&mut self, node: &Node, args: &[NodeId]) -> NodeId {
        let id = self.insert(node.op.clone(), args, node.facts.clone());
        self.node_mut(id).is_repeat = node.is_repeat;
        if let Op::Load(_) = self[id].op {
            let copy = self.node_mut(id);
            (copy.invariant, copy.moderate) = (node.invariant, node.moderate);
        }
        id
    }

    /// How many live nodes read each node. Outputs and effects count as read by very many.
    pub(super) fn use_counts(&self) -> Vec<u32> {
        let mut uses: Vec<u32> =
            self.output_flags().into_iter().map(|output| if output { Self::KEPT } else { 0 }).collect();
        for id in self.ids().rev() {
            let node = &self[id];
            if node.op.is(Conduct::Effect) {
                uses[id.index()] = Self::KEPT;
            }
            if uses[id.index()] > 0 {
                let is_first =
                    |&(position, arg): &(usize, &NodeId)| node.args.len() > 3 || !node.args[..position].contains(arg);
                node.args.iter().enumerate().filter(is_first).for_each(|(_, arg)| uses[arg.index()] += 1);
            }
        }
        uses
    }

    /// The use count of a node that is computed whatever becomes of its users.
    pub(super) const KEPT: u32 = 1 << 30;

    /// Builds a new DAG. `translate` gets each live node with its new operands, and gives what stands for it.
    pub(super) fn rebuild(&self, mut translate: impl FnMut(&mut Dag, Old) -> NodeId) -> Dag {
        let (rewrites, rescues, recipes) = (self.rewrites.clone(), self.rescues.clone(), self.recipes.clone());
        let mut new = Dag { rewrites, rescues, recipes, ..Dag::new(self.existing.is_some()) };
        new.graph.reserve_nodes(self.node_count());
        new.graph.reserve_edges(self.graph.edge_count());
        new.existing.iter_mut().for_each(|existing| existing.reserve(self.node_count()));
        let uses = self.use_counts();
        let mut translated = vec![NodeId::end(); self.node_count()];
        for id in self.ids().filter(|id| uses[id.index()] > 0) {
            let node = &self[id];
            let args: Args = node.args.iter().map(|arg| translated[arg.index()]).collect();
            new.site = node.site;
            let result = translate(&mut new, Old { id, node, args: &args, uses: &uses, translated: &translated });
            debug_assert!(
                node.shape.is_none_or(|shape| new[result].shape.is_some_and(|new| new.same_kind(&shape))),
                "a pass turned {node:?} into {:?}",
                new[result]
            );
            new.graph[result].value = new[result].value.or(node.value);
            translated[id.index()] = result;
        }
        new.outputs = self.outputs.iter().map(|&(id, value)| (translated[id.index()], value)).collect();
        new
    }

    pub(super) fn without_dead_nodes(self) -> Dag {
        if self.use_counts().contains(&0) { self.rebuild(|new, old| new.copy(old.node, old.args)) } else { self }
    }
}

/// A node that is being carried over into a new DAG.
#[derive(Clone, Copy)]
pub(super) struct Old<'a> {
    pub id: NodeId,
    pub node: &'a Node,
    /// Its operands in the new DAG.
    pub args: &'a [NodeId],
    /// The use count of each old node.
    pub uses: &'a [u32],
    /// What stands for each earlier old node.
    pub translated: &'a [NodeId],
}
