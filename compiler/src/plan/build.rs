//! Builds the DAG of as many of a segment's statements as have known shapes.

use rustc_hash::FxHashMap;

use super::dag::{Args, Dag, NodeId};
use super::{End, Guard, Inputs, Options, is_moderate};
use crate::base::diagnostic::Fault;
use crate::base::facts::Facts;
use crate::base::types::Type;
use crate::ops::{Cell, Op, infer};
use crate::program::{Apply, Operand, Program, Segment, ValueId};

/// What a plan has beside its DAG.
#[derive(Clone)]
pub struct Built {
    pub guards: Vec<Guard>,
    pub inputs: Vec<Operand>,
    pub end: End,
}

pub fn build(
    program: &Program,
    segment: &Segment,
    start: usize,
    inputs: &dyn Inputs,
    options: Options,
) -> (Dag, Built) {
    let (nodes, guards) = Default::default();
    let mut builder = Builder { program, inputs, depth: segment.depth, dag: Dag::new(options.optimize), nodes, guards };
    let mut end = End::Resume(segment.applies.len());
    let mut covered = &segment.applies[start..];
    for (position, apply) in segment.applies.iter().enumerate().skip(start) {
        let next = match builder.add(apply) {
            Ok(Some(id)) if builder.dag[id].facts.is_complete() || apply.result_unused => continue,
            Ok(Some(_)) => position + 1,
            Ok(None) => position,
            Err(fault) => {
                let shape = |arg: &Operand| Some((arg.value, *builder.dag[builder.nodes[&arg.value]].facts.matrix()?));
                let shapes: Vec<_> = apply.args.iter().filter_map(shape).collect();
                end = End::Fail(program.diagnose(fault, apply.site, &shapes));
                covered = &segment.applies[start..position];
                break;
            }
        };
        (end, covered) = (End::Resume(next), &segment.applies[start..next]);
        break;
    }
    builder.finish(covered, end)
}

struct Builder<'a> {
    program: &'a Program,
    inputs: &'a dyn Inputs,
    depth: usize,
    dag: Dag,
    nodes: FxHashMap<ValueId, NodeId>,
    guards: Vec<Guard>,
}

impl Builder<'_> {
    /// Gives `None` if the result's shape depends on a scalar that this plan has yet to compute.
    fn add(&mut self, apply: &Apply) -> Result<Option<NodeId>, Fault> {
        self.dag.site = apply.site;
        let args: Args = apply.args.iter().map(|arg| self.node(arg.value)).collect();
        let facts = loop {
            let inferred = infer(&apply.op, &self.dag.operand_facts(&args))?;
            if inferred.wanted.is_empty() {
                break inferred.facts.or_type(self.program.ty(apply.result));
            }
            if !inferred.wanted.iter().all(|&position| self.pin(args[position])) {
                return Ok(None);
            }
        };
        if let Op::Product | Op::ZeroWinsProduct = apply.op {
            args.iter().for_each(|&arg| self.examine_factors(arg));
        }
        if let (Op::Cell(Cell::Add | Cell::Subtract), &[_, change]) = (&apply.op, &args[..])
            && self.dag[change].args.iter().any(|&arg| self.is_update(arg))
        {
            self.examine_factors(change);
        }
        let count = self.dag.node_count();
        let id = self.dag.insert(apply.op.clone(), &args, facts);
        if id.index() < count && self.dag.flops(id) > 0.0 {
            self.dag.note("common subexpression");
        }
        self.dag.node_mut(id).value.get_or_insert(apply.result);
        self.nodes.insert(apply.result, id);
        Ok(Some(id))
    }

    fn node(&mut self, value: ValueId) -> NodeId {
        if let Some(&known) = self.nodes.get(&value) {
            return known;
        }
        let info = &self.program.values[value];
        let may_be_unbuilt = self.program.may_wait.contains_key(&value);
        let recipe = may_be_unbuilt.then(|| self.inputs.recipe(value)).flatten();
        self.guards.extend(may_be_unbuilt.then(|| Guard::Recipe(value, recipe.clone())));
        let facts = match &info.facts {
            _ if recipe.is_some() => Facts::Unknown,
            facts if matches!(facts, Facts::Matrix(_) | Facts::Tuple(_)) || info.ty == Type::Graph => {
                let facts = self.inputs.facts(value);
                self.guards.push(Guard::Facts(value, facts.clone()));
                facts
            }
            other => other.clone(),
        };
        let id = self.dag.insert(Op::Load(value), &[], facts);
        let node = self.dag.node_mut(id);
        (node.invariant, node.value) = (info.varies_to < self.depth || info.facts.constant().is_some(), Some(value));
        let id = recipe.map_or(id, |recipe| recipe.spell_out(&mut self.dag, id));
        self.nodes.insert(value, id);
        id
    }

    /// Whether it is the result of an assignment, as `grad` hands that out.
    fn is_update(&self, mut id: NodeId) -> bool {
        while let Op::PrecisionLike | Op::Densify = self.dag[id].op {
            id = self.dag[id].args[0];
        }
        matches!(self.dag[id].op, Op::Assign(..))
    }

    /// Makes the plan rely on the present value of a scalar input.
    fn pin(&mut self, id: NodeId) -> bool {
        let Op::Load(value) = self.dag[id].op else { return false };
        let facts = self.inputs.facts(value);
        self.guards.push(Guard::Facts(value, facts.clone()));
        let node = self.dag.node_mut(id);
        (node.facts, node.invariant) = (facts, true);
        node.facts.constant().is_some()
    }

    /// Finds out whether the scalar inputs that scale a product's operand, or an update, may move across it.
    fn examine_factors(&mut self, mut operand: NodeId) {
        while let Op::Transpose | Op::Cell(Cell::Multiply | Cell::Divide | Cell::Negate) = self.dag[operand].op {
            let (matrices, scalars): (Args, Args) =
                self.dag[operand].args.iter().copied().partition(|&arg| self.dag[arg].shape.is_some());
            let [inner] = matrices[..] else { return };
            for scalar in scalars {
                if let Op::Load(value) = self.dag[scalar].op {
                    let factor = self.inputs.facts(value).constant().and_then(|constant| constant.float());
                    let moderate = factor.is_none_or(is_moderate);
                    self.guards.push(Guard::Moderate(value, moderate));
                    self.dag.node_mut(scalar).moderate = moderate;
                }
            }
            operand = inner;
        }
    }

    fn finish(mut self, covered: &[Apply], end: End) -> (Dag, Built) {
        // Whether each value that the statements touch is dead after them.
        let mut dead: FxHashMap<ValueId, bool> = FxHashMap::default();
        let mut inputs = Vec::new();
        for apply in covered {
            for arg in apply.args.iter().filter(|arg| self.program.constant(arg.value).is_none()) {
                if dead.insert(arg.value, arg.last).is_none() {
                    inputs.push(arg.value);
                }
            }
            dead.insert(apply.result, apply.result_unused);
        }
        if let End::Resume(_) = end {
            let needed = covered.iter().map(|apply| apply.result).filter(|result| !dead[result]);
            self.dag.outputs = needed.map(|result| (self.nodes[&result], result)).collect();
        }
        let inputs = inputs.into_iter().map(|value| Operand { value, last: dead[&value] }).collect();
        (self.dag, Built { guards: self.guards, inputs, end })
    }
}
