//! The derivative of one statement. Most rules are in `stdlib/derivatives.marlin`; those here need their operator's indices.

use super::Reverse;
use super::activity::follows;
use super::control::Ending;
use crate::base::facts::{Constant, Element};
use crate::base::types::Type;
use crate::check::value::Val;
use crate::ops::{
    Axis, Cell, Conduct, Formula, Index, IntOp, Op, Reduction, Seal, Selection, Term, Update, snake_case,
};
use crate::program::{Apply, Block, Jump, ValueId};

impl Reverse<'_, '_> {
    pub(super) fn apply(&mut self, apply: &Apply) -> Option<()> {
        let Some(g) = self.slopes.remove(&apply.result) else { return Some(()) };
        self.checker.site = apply.site;
        let operands: Vec<ValueId> = apply.args.iter().map(|arg| arg.value).collect();
        if apply.op.is(Conduct::SizedByFile) {
            return self.refuse("a file that the function may have written itself");
        }
        if let Some((root, operand)) = self.squared_root(apply) {
            let slope =
                if root == Op::Cell(Cell::Sqrt) { g } else { self.helper("squared_norm", &[g, self.value(operand)])? };
            return self.credit(operand, slope);
        }
        if let Op::Map(formula) = &apply.op {
            return self.map(formula, &operands, g);
        }
        let args: Vec<ValueId> = operands.iter().map(|&operand| self.value(operand)).collect();
        // The last operand first, so that a derivative is read before it is changed in place.
        for (position, &operand) in operands.iter().enumerate().rev() {
            if !follows(&apply.op, position) || !self.activity.active.contains(&operand) {
                continue;
            }
            if matches!(apply.op, Op::Select(_) | Op::Element | Op::ListGet | Op::Field(_)) {
                self.credit_part(apply, operand, g, &args[1..])?;
                continue;
            }
            let mut slope = self.by_operand(apply, position, g, &args)?;
            // The target of an assignment is not broadcast, and summing would copy it in each round of a loop.
            if matches!((&apply.op, position), (Op::Cell(_) | Op::Fill, _) | (Op::Assign(..), 1..)) {
                slope = self.summed_into(slope, args[position])?;
            }
            self.credit(operand, slope)?;
        }
        Some(())
    }

    /// The root or norm that a statement squares. The square has a slope at 0, which the two steps apart would lose.
    fn squared_root(&self, Apply { op, args, result, .. }: &Apply) -> Option<(Op, ValueId)> {
        let program = &self.checker.program;
        let is_square = match op {
            Op::Cell(Cell::Power) => program.constant(args[1].value) == Some(&Constant::Float(2.0)),
            Op::Cell(Cell::Multiply) => args[0].value == args[1].value,
            _ => false,
        };
        let root = args.first().filter(|_| is_square)?.value;
        // A loop carries only the derivatives by what it reads itself.
        self.activity.as_root(root).filter(|_| program.values[root].depth == program.values[*result].depth)
    }

    fn emit(&mut self, op: Op, leading: &[ValueId], rest: &[ValueId], ty: Type) -> Option<ValueId> {
        self.checker.emit(op, &[leading, rest].concat(), ty)
    }

    /// Undoes broadcasting.
    fn summed_into(&mut self, slope: ValueId, operand: ValueId) -> Option<ValueId> {
        match (self.checker.is_matrix(slope), self.checker.is_matrix(operand)) {
            (true, true) => self.emit(Op::SumLike, &[slope, operand], &[], Type::Matrix),
            (true, false) => self.helper("over_all", &[slope]),
            _ => Some(slope),
        }
    }

    /// Adds `g` to the derivative by the part of `whole` that a statement picks.
    fn credit_part(&mut self, apply: &Apply, whole: ValueId, g: ValueId, indices: &[ValueId]) -> Option<()> {
        let depth = |value: ValueId| self.checker.program.values[value].depth;
        // A derivative by the item alone would be made, and added to the List's, in every round.
        let is_taken_each_round =
            |[list, _]: &[ValueId; 2]| depth(*list) < depth(whole) && depth(whole) == depth(apply.result);
        let (owner, total) = match self.activity.as_item(whole).filter(is_taken_each_round) {
            Some([list, index]) => {
                let (totals, index) = (self.slope_or_zero(list)?, self.value(index));
                let earlier = self.item(totals, index)?;
                let item = self.added_at(&apply.op, earlier, g, indices)?;
                (list, self.emit(Op::ListSet, &[totals, item, index], &[], self.ty(totals))?)
            }
            None => {
                let earlier = self.slope_or_zero(whole)?;
                (whole, self.added_at(&apply.op, earlier, g, indices)?)
            }
        };
        self.slopes.insert(owner, total);
        Some(())
    }

    /// A total with `g` added to the part that an operator picks.
    fn added_at(&mut self, op: &Op, total: ValueId, g: ValueId, indices: &[ValueId]) -> Option<ValueId> {
        let ty = self.ty(total);
        match *op {
            Op::Select(selection) => {
                let total = self.emit(Op::Densify, &[total], &[], Type::Matrix)?;
                self.emit(Op::Assign(selection, Update::Add), &[total, g], indices, ty)
            }
            Op::Element => {
                let old = self.emit(Op::Element, &[total], indices, Type::Float)?;
                let new = self.sum(old, g)?;
                self.emit(Op::SetElement, &[total, new], indices, ty)
            }
            Op::Field(position) => {
                let Type::Tuple(types, fields) = ty else { return None };
                let mut items: Vec<ValueId> =
                    (0..types.len()).map(|field| self.field(total, field)).collect::<Option<_>>()?;
                items[position] = self.sum(items[position], g)?;
                self.tuple(&items, fields)
            }
            _ => {
                let old = self.item(total, indices[0])?;
                let new = self.sum(old, g)?;
                self.emit(Op::ListSet, &[total, new], indices, ty)
            }
        }
    }

    fn by_operand(&mut self, apply: &Apply, position: usize, g: ValueId, args: &[ValueId]) -> Option<ValueId> {
        let (zero, ty) = (self.checker.constant(Constant::Float(0.0)), self.ty(g));
        let name = match (&apply.op, position) {
            (Op::Cast(_) | Op::Convert(_) | Op::PrecisionLike | Op::Densify | Op::Sparsify | Op::Fill, _) => {
                return Some(g);
            }
            (Op::Cache | Op::Partition | Op::Gather | Op::Assign(_, Update::Add | Update::Subtract), 0) => {
                return Some(g);
            }
            (Op::Pack, _) => return self.field(g, position),
            (Op::Join { row_lengths, .. }, _) => return self.joined_item(row_lengths, position, g, args),
            (Op::Assign(..) | Op::SetElement, 0) => return self.emit(apply.op.clone(), &[g, zero], &args[2..], ty),
            (&Op::Assign(selection, update), _) => return self.assigned(selection, update, g, &args[2..]),
            (Op::SetElement, _) => return self.emit(Op::Element, &[g], &args[2..], Type::Float),
            (Op::ListSet | Op::ListAppend, _) => return self.listed(apply, position, g, args),
            (&Op::Reduce(reduction, axis), _) => {
                return self.reduced(reduction, axis, [g, self.value(apply.result), args[0], args[1]]);
            }
            (Op::Cell(Cell::ZeroWinsMultiply), _) => "multiply".into(),
            (Op::Cell(Cell::ZeroWinsDivide), _) => "divide".into(),
            (Op::Cell(cell), _) => snake_case(cell),
            (Op::Choose, _) => "where".into(),
            (Op::Sealed(_, Seal::Refused(function)), _) => return self.refuse(&format!("`{function}`")),
            (Op::Sealed(number, seal), _) => return self.run_sealed(*number, seal, &[&[g], &args[1..]].concat()),
            (Op::SteeredProduct | Op::ZeroWinsProduct, _) => "product".into(),
            (Op::Call(primitive), _) => primitive.name.into(),
            (op, _) => snake_case(op),
        };
        let Some(rule) = self.rule(&format!("{name}_{position}")) else {
            return self.refuse(&format!("`{}`", apply.op.name()));
        };
        let operands = if apply.op == Op::SteeredProduct { &args[..2] } else { args };
        let given = [g, self.value(apply.result)].into_iter().chain(operands.iter().copied());
        let given: Vec<Val> = given.map(|value| self.checker.unpack(value)).collect();
        self.call(&rule, given)
    }

    fn reduced(&mut self, reduction: Reduction, axis: Axis, args: [ValueId; 4]) -> Option<ValueId> {
        let rule = self.rule(&format!("reduce_{}", reduction.name()))?;
        let [total, count] = ["over", "count"].map(|helper| self.rule(&format!("{helper}_{}", snake_case(&axis))));
        self.call(&rule, args.map(Val::Data).into_iter().chain([total?, count?]))
    }

    /// By the value of an assignment. Where an index repeats, only the last value counts.
    fn assigned(&mut self, selection: Selection, update: Update, g: ValueId, indices: &[ValueId]) -> Option<ValueId> {
        let part = self.emit(Op::Select(selection), &[g], indices, Type::Matrix)?;
        let (rows, cols) = selection.indices(1);
        match update {
            Update::Subtract => self.checker.cell(Cell::Negate, &[part]),
            Update::Replace if [rows, cols].contains(&Index::Listed) => {
                let (numbers, blank) = (self.helper("numbered_like", &[part])?, self.helper("zeros_like", &[g])?);
                let blank = self.emit(Op::Convert(Element::F64), &[blank], &[], Type::Matrix)?;
                let written = self.emit(Op::Assign(selection, update), &[blank, numbers], indices, Type::Matrix)?;
                let kept = self.emit(Op::Select(selection), &[written], indices, Type::Matrix)?;
                let is_last = self.checker.cell(Cell::Equal, &[kept, numbers])?;
                self.checker.cell(Cell::ZeroWinsMultiply, &[part, is_last])
            }
            _ => Some(part),
        }
    }

    fn listed(&mut self, apply: &Apply, position: usize, g: ValueId, args: &[ValueId]) -> Option<ValueId> {
        let keeps_length = self.replayed.contains_key(&apply.result);
        let index = match apply.op {
            Op::ListSet => args[2],
            _ if keeps_length => self.noted(apply.result)?,
            _ => self.emit(Op::ListLength, &args[..1], &[], Type::Int)?,
        };
        match (position, &apply.op) {
            (1, _) => self.item(g, index),
            _ if keeps_length => Some(g),
            (_, Op::ListAppend) => self.list(index, |this, earlier| this.item(g, earlier)),
            // The statement that emptied the place clears its derivative.
            _ if self.activity.emptied.contains(&apply.args[0].value) => Some(g),
            _ => {
                let old = self.item(args[0], index)?;
                let zero = self.zero_like(old)?;
                self.emit(Op::ListSet, &[g, zero, index], &[], self.ty(g))
            }
        }
    }

    fn joined_item(
        &mut self,
        row_lengths: &[usize],
        position: usize,
        g: ValueId,
        items: &[ValueId],
    ) -> Option<ValueId> {
        let length = |this: &mut Self, op: Op, item: ValueId| {
            if this.checker.is_matrix(item) {
                this.emit(op, &[item], &[], Type::Int)
            } else {
                Some(this.checker.int(1))
            }
        };
        let total = |this: &mut Self, op: Op, positions: &[usize]| {
            let zero = this.checker.int(0);
            positions.iter().try_fold(zero, |sum, &at| {
                length(this, op.clone(), items[at]).map(|more| this.checker.emit_int(IntOp::Add, sum, more))
            })
        };
        let firsts = row_lengths.iter().scan(0, |next, length| Some(std::mem::replace(next, *next + length)));
        let mut above: Vec<usize> = firsts.take_while(|&first| first <= position).collect();
        let beside: Vec<usize> = (above.pop()?..position).collect();
        let (top, left) = (total(self, Op::Rows, &above)?, total(self, Op::Cols, &beside)?);
        if !self.checker.is_matrix(items[position]) {
            return self.emit(Op::Element, &[g, top, left], &[], Type::Float);
        }
        let (height, width) = (length(self, Op::Rows, items[position])?, length(self, Op::Cols, items[position])?);
        self.emit(
            Op::Select(Selection::Grid(Index::Range, Index::Range)),
            &[g, top, height, left, width],
            &[],
            Type::Matrix,
        )
    }

    /// Spells the formula out as a template of its own.
    fn map(&mut self, formula: &Formula, operands: &[ValueId], g: ValueId) -> Option<()> {
        let (template, result) = self.nested(Block::default(), false, |this| {
            let mut terms: Vec<ValueId> = Vec::new();
            for term in &formula.terms {
                terms.push(match term {
                    Term::Stream(input, _) => this.emit(Op::Densify, &[operands[*input]], &[], Type::Matrix)?,
                    Term::Scalar(input) => operands[formula.stream_count() + input],
                    Term::Apply(cell, args, _) => {
                        this.checker.cell(*cell, &args.iter().map(|&arg| terms[arg]).collect::<Vec<_>>())?
                    }
                });
            }
            // The function may ignore an argument, which must still lend its shape.
            let whole = this.helper("zeros_like", &operands[..1])?;
            this.checker.cell(Cell::Add, &[terms[formula.outputs[0].term], whole])
        });
        self.activity.spread(&self.checker.program, &template);
        let exit = Jump { label: self.checker.new_label(Vec::new()), values: vec![result?.into()] };
        self.through(&template.statements, Some(&exit), &[(exit.label, Ending::Seeds(vec![Some(g)]))])
    }
}
