//! Which of a template's values depend on the arguments, and so need a derivative.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::base::facts::Constant;
use crate::base::types::Type;
use crate::ops::{Cell, Conduct, Op, Reduction, Seal};
use crate::program::{Apply, Block, Label, Program, Statement, ValueId};

#[derive(Default)]
pub struct Activity {
    pub active: FxHashSet<ValueId>,
    /// The matrix that each of the factors was made from, which gets their derivative.
    factored: FxHashMap<ValueId, ValueId>,
    /// The Lists that have let go of an item for a moment, while it is updated.
    pub emptied: FxHashSet<ValueId>,
    /// The statement that gives each result.
    made_by: FxHashMap<ValueId, Apply>,
    pub writes_files: bool,
    /// Whether an active value is written to a file, from which any `read` may then take it.
    leaks: bool,
}

/// Whether a small change of this operand can change the result.
pub fn follows(op: &Op, position: usize) -> bool {
    use Op::*;
    match op {
        Cell(cell) if cell.is_predicate() => false,
        Cell(self::Cell::Sign | self::Cell::Floor | self::Cell::Ceil | self::Cell::Round | self::Cell::FloorDivide) => {
            false
        }
        Cell(self::Cell::Where) | Choose => position > 0,
        Reduce(Reduction::Argmin | Reduction::Argmax | Reduction::Count, _) | OneHot => false,
        Select(_) | Element | OrientLike | ChancesLike | PrecisionLike | SumLike | Spread => position == 0,
        Assign(..) | SetElement => position < 2,
        Call(primitive) => primitive.derivative.follows(position),
        Sealed(_, Seal::Constant) => false,
        Sealed(_, Seal::Linear) => position == 0,
        AsIndex(_) => false,
        _ => true,
    }
}

fn has_slope(ty: &Type) -> bool {
    match ty {
        Type::List(item) => has_slope(item),
        Type::Tuple(items, _) => items.iter().any(has_slope),
        _ => matches!(ty, Type::Float | Type::Matrix | Type::Factors | Type::Graph),
    }
}

impl Activity {
    pub fn of(program: &Program, template: &Block, inputs: &[ValueId]) -> Activity {
        let mut activity = Activity { active: inputs.iter().copied().collect(), ..Activity::default() };
        activity.spread(program, template);
        activity
    }

    /// Goes on until a loop's later rounds add nothing.
    pub fn spread(&mut self, program: &Program, template: &Block) {
        let mut known = (usize::MAX, false);
        while known != (self.active.len(), self.leaks) {
            known = (self.active.len(), self.leaks);
            self.block(program, template);
        }
    }

    /// The value whose derivative stands for an operand's.
    pub fn owner(&self, operand: ValueId) -> ValueId {
        self.factored.get(&operand).copied().unwrap_or(operand)
    }

    /// The operator and the operand of a square root, an absolute value or a norm.
    pub fn as_root(&self, value: ValueId) -> Option<(Op, ValueId)> {
        let Apply { op, args, .. } = self.made_by.get(&value)?;
        matches!(op, Op::Cell(Cell::Sqrt | Cell::Abs) | Op::Reduce(Reduction::Norm, _))
            .then(|| (op.clone(), args[0].value))
    }

    /// The List and the index that an item was taken from.
    pub fn as_item(&self, value: ValueId) -> Option<[ValueId; 2]> {
        let Apply { op, args, .. } = self.made_by.get(&value)?;
        (*op == Op::ListGet).then(|| [args[0].value, args[1].value])
    }

    /// If a matrix has its entries in fixed places, the rule that keeps only those of a derivative, and its other operands.
    pub fn outline(
        &self,
        program: &Program,
        value: ValueId,
        is_outermost: bool,
    ) -> Option<(&'static str, Vec<ValueId>)> {
        program.values[value].facts.matrix().filter(|matrix| matrix.sparse != Some(false))?;
        let Apply { op, args, .. } = self.made_by.get(&value)?;
        let is_fixed_and_sparse = |value: &ValueId| {
            !self.active.contains(value)
                && program.values[*value].facts.matrix().is_some_and(|matrix| matrix.sparse == Some(true))
        };
        let factors = match op {
            Op::Call(primitive) if primitive.name == "from_entries" => {
                return Some(("within_entries", vec![args[0].value, args[1].value]));
            }
            // An enclosing `grad` may move the factor's zeros.
            _ if !is_outermost => return None,
            Op::Cell(Cell::Multiply) => &args[..],
            Op::Cell(Cell::Divide) => &args[..1],
            _ => return None,
        };
        factors.iter().map(|arg| arg.value).find(is_fixed_and_sparse).map(|factor| ("within_factor", vec![factor]))
    }

    fn pass(&mut self, program: &Program, from: impl IntoIterator<Item = ValueId>, to: ValueId) {
        if has_slope(program.ty(to)) && from.into_iter().any(|value| self.active.contains(&value)) {
            self.active.insert(to);
        }
    }

    fn jump(&mut self, program: &Program, label: Label, values: &[crate::program::Operand]) {
        values
            .iter()
            .zip(&program.receivers[label])
            .for_each(|(given, &receiver)| self.pass(program, [given.value], receiver));
    }

    fn apply(&mut self, program: &Program, apply: &Apply) {
        let Apply { op, args, result, .. } = apply;
        self.factored.extend((*op == Op::Factor).then(|| (*result, args[0].value)));
        self.made_by.entry(*result).or_insert_with(|| apply.clone());
        self.emptied.extend(
            (*op == Op::ListSet && program.constant(args[1].value) == Some(&Constant::Nothing)).then_some(result),
        );
        self.pass(
            program,
            (0..args.len()).filter(|&position| follows(op, position)).map(|position| args[position].value),
            *result,
        );
        self.writes_files |= op.is(Conduct::WritesFile);
        self.leaks |= op.is(Conduct::WritesFile) && self.active.contains(&args[1].value);
        self.active.extend((self.leaks && op.is(Conduct::SizedByFile)).then_some(result));
    }

    fn block(&mut self, program: &Program, block: &Block) {
        for statement in &block.statements {
            match statement {
                Statement::Apply(apply) => self.apply(program, apply),
                Statement::Loop { enter, .. } => self.jump(program, enter.label, &enter.values),
                Statement::Push(push) => {
                    let weights = push.body.reads_weights().then_some(&push.graph);
                    let read = || push.operands.iter().chain(weights).map(|operand| operand.value);
                    push.results.iter().for_each(|&result| self.pass(program, read(), result));
                }
                _ => {}
            }
            statement.blocks().for_each(|inner| self.block(program, inner));
            if let Statement::Collect(collect) = statement {
                self.pass(program, program.receivers[collect.item].iter().copied(), collect.result);
            }
        }
        block.exit.iter().for_each(|exit| self.jump(program, exit.label, &exit.values));
    }

    /// The active values that a statement's blocks read. Those that they define themselves are among them.
    pub fn read_in(&self, statement: &Statement) -> Vec<ValueId> {
        let owners = statement.blocks().flat_map(Block::reads).map(|value| self.owner(value));
        let mut read: Vec<ValueId> = owners.filter(|value| self.active.contains(value)).collect();
        read.sort_unstable();
        read.dedup();
        read
    }
}

/// Whether anything inside a statement draws random numbers.
pub fn draws(statement: &Statement) -> bool {
    statement.blocks().any(|block| block.applies(&Op::RandomKey))
}

/// Whether control can leave a statement other than at its end.
pub fn leaves_early(statement: &Statement) -> bool {
    let own_labels = |statement: &Statement| match statement {
        Statement::If { after, .. } | Statement::Region { after, .. } => vec![*after],
        Statement::Loop { enter, after, .. } => vec![enter.label, *after],
        Statement::Collect(collect) => vec![collect.item],
        _ => Vec::new(),
    };
    let (mut own, mut exits) = (own_labels(statement), Vec::new());
    for block in statement.blocks() {
        block.for_each_block(&mut |block| {
            own.extend(block.statements.iter().flat_map(own_labels));
            exits.extend(block.exit.iter().map(|exit| exit.label));
        });
    }
    exits.iter().any(|label| !own.contains(label))
}
