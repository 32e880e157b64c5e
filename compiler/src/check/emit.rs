//! Adds values and statements to the program, folding constants and reusing what is already computed.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Checker;
use super::value::Val;
use crate::base::facts::{Constant, Facts};
use crate::base::types::Type;
use crate::fault;
use crate::ops::{Conduct, IntOp, Op, infer};
use crate::program::{Apply, Block, Statement, ValueId, ValueInfo};

type Key = (Op, SmallVec<[ValueId; 3]>);

/// Results that are at hand wherever the checker now is.
#[derive(Default)]
pub struct Computed {
    results: FxHashMap<Key, ValueId>,
    /// In order, so that those of a block can be forgotten at its end.
    keys: Vec<Key>,
}

/// What goes on once a nested block has ended.
pub struct Outer {
    block: Block,
    dead: bool,
    known: usize,
}

impl<'a> Checker<'a> {
    /// A value that control flow sets, so that any enclosing loop may change it.
    pub(super) fn new_value(&mut self, ty: Type, facts: Facts) -> ValueId {
        let (facts, depth) = (facts.or_type(&ty), self.loop_depth);
        self.program.values.push(ValueInfo { ty, facts, origin: self.site, name: None, depth, varies_to: depth });
        self.program.values.len() - 1
    }

    pub(super) fn constant(&mut self, constant: Constant) -> ValueId {
        if let Some(&known) = self.constants.get(&constant) {
            return known;
        }
        let value = self.new_constant(constant.clone());
        self.constants.insert(constant, value);
        value
    }

    pub(super) fn new_constant(&mut self, constant: Constant) -> ValueId {
        let value = self.new_value(constant.ty(), Facts::Constant(constant));
        let info = &mut self.program.values[value];
        (info.depth, info.varies_to) = (0, 0);
        value
    }

    pub(super) fn int(&mut self, value: i64) -> ValueId {
        self.constant(Constant::Int(value))
    }

    pub(super) fn known_int(&self, value: ValueId) -> Option<i64> {
        self.program.constant(value)?.int()
    }

    pub(super) fn push(&mut self, statement: Statement) {
        if !self.dead {
            self.block.statements.push(statement);
        }
    }

    /// Builds a nested block.
    pub(super) fn in_block<T>(&mut self, dead: bool, build: impl FnOnce(&mut Self) -> T) -> (Block, T) {
        let outer = self.enter_block(Block::default(), dead);
        let result = build(self);
        (self.leave_block(outer), result)
    }

    pub(super) fn enter_block(&mut self, start: Block, dead: bool) -> Outer {
        let outer = Outer {
            block: std::mem::replace(&mut self.block, start),
            dead: self.dead,
            known: self.computed.keys.len(),
        };
        self.dead |= dead;
        outer
    }

    pub(super) fn leave_block(&mut self, outer: Outer) -> Block {
        for key in self.computed.keys.drain(outer.known..) {
            self.computed.results.remove(&key);
        }
        self.dead = outer.dead;
        std::mem::replace(&mut self.block, outer.block)
    }

    /// So that no value without a name is needed beyond this point.
    pub(super) fn forget_computed(&mut self) {
        self.computed.results.clear();
        self.sums.clear();
    }

    /// Applies an operator. `None` means that an error has been reported.
    pub(super) fn emit(&mut self, op: Op, args: &[ValueId], ty: Type) -> Option<ValueId> {
        if let Some(function) =
            self.frame.pure_for.clone().filter(|_| op == Op::Now || op.is(Conduct::Visible) && op != Op::Assert)
        {
            let fault = fault!("a function given to `{function}` must have no effects").help("use a `for` loop");
            return self.fail_here(fault).data();
        }
        let (given, args) = (args, &self.adapted(&op, args)[..]);
        let facts: SmallVec<[&Facts; 4]> = args.iter().map(|&arg| self.facts(arg)).collect();
        let inferred = infer(&op, &facts);
        drop(facts);
        match inferred {
            Ok(inferred) => {
                let facts = self.facts_on_disk(&op, args).unwrap_or(inferred.facts);
                Some(self.define(op, args, ty, facts))
            }
            Err(_) if self.dead => Some(self.define(op, args, ty, Facts::Unknown)),
            Err(fault) => {
                let shapes: Vec<_> = given.iter().filter_map(|&arg| Some((arg, *self.facts(arg).matrix()?))).collect();
                self.errors.push(self.program.diagnose(fault, self.site, &shapes));
                // An assignment of something unknown leaves a var with a shape that it would not have.
                if self.uncalled.unknowns == 0 {
                    self.last_error_holds_for_any_call();
                }
                None
            }
        }
    }

    /// Applies an operator whose shape rule accepts all operands.
    pub(super) fn emit_total(&mut self, op: Op, args: &[ValueId], ty: Type) -> ValueId {
        self.emit(op, args, ty.clone()).unwrap_or_else(|| self.new_value(ty, Facts::Unknown))
    }

    pub(super) fn emit_value(&mut self, op: Op, args: &[ValueId], ty: Type) -> Val<'a> {
        self.emit(op, args, ty).map_or(Val::Poison, |result| self.unpack(result))
    }

    pub(super) fn emit_int(&mut self, op: IntOp, a: ValueId, b: ValueId) -> ValueId {
        match (op, self.sums.get(&a)) {
            (IntOp::Subtract, Some(&[first, second])) if first == b => return second,
            (IntOp::Subtract, Some(&[first, second])) if second == b => return first,
            _ => {}
        }
        let result = self.emit_total(Op::Int(op), &[a, b], if op.is_comparison() { Type::Bool } else { Type::Int });
        if op == IntOp::Add
            && self.known_int(result).is_none()
            && [a, b].iter().all(|&part| *self.ty(part) == Type::Int)
        {
            self.sums.insert(result, [a, b]);
        }
        result
    }

    fn define(&mut self, op: Op, args: &[ValueId], ty: Type, facts: Facts) -> ValueId {
        if let Facts::Constant(constant) = facts {
            return self.constant(constant);
        }
        if op == Op::Now && std::mem::take(&mut self.has_factors) {
            self.computed.results.retain(|key, _| key.0 != Op::Factor);
        }
        self.has_factors |= op == Op::Factor;
        // Matrices are shared only within a plan: holding one from further back would cost memory, or force
        // it into being. Factors are worth it. So is a product under `grad`, whose derivative would also be taken twice.
        let on_scalars = ty.is_scalar() && args.iter().all(|&arg| self.ty(arg).is_scalar()) && !op.is(Conduct::Effect);
        let is_differentiated = op == Op::Product && self.grad_depth > 0;
        let key = (on_scalars || is_differentiated || matches!(op, Op::Rows | Op::Cols | Op::Factor))
            .then(|| (op.clone(), args.into()));
        if let Some(&known) = key.as_ref().and_then(|key| self.computed.results.get(key)) {
            return known;
        }
        let result = self.new_value(ty, facts);
        if !op.is(Conduct::Effect) {
            let varies_to = args.iter().map(|&arg| self.program.values[arg].varies_to).max();
            self.program.values[result].varies_to = varies_to.unwrap_or(0);
        }
        self.note_if_adaptable(&op, args, result);
        if let Some(key) = key {
            self.computed.results.insert(key.clone(), result);
            self.computed.keys.push(key);
        }
        let args = args.iter().map(|&arg| arg.into()).collect();
        self.push(Statement::Apply(Apply { op, args, result, result_unused: false, site: self.site }));
        result
    }
}
