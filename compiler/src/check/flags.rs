//! Finds the indices that are numbers in form, but that a script means as masks: `x[1 - mask]`, or zeros with some ones put in.
//!
//! A loop can bring a later assignment round to an index, so this looks at the whole program, which is then checked again.

use marlin_grammar::Span;
use rustc_hash::FxHashMap;

use super::{Checker, Instance};
use crate::base::facts::Element;
use crate::base::types::Type;
use crate::ops::{Cell, Flags, Formula, Numbers, Op, Reduction, Term, Update};
use crate::program::{Apply, Block, Jump, Program, Statement, ValueId};

/// The numbers that are told apart.
const SMALL: [f64; 7] = [0.0, 1.0, 2.0, 3.0, 4.0, -1.0, -2.0];
/// In a set of them, a bit each; the last bit stands for all others.
const ZERO_AND_ONE: u8 = 0b11;
const OTHERS: u8 = 1 << SMALL.len();

/// Where the numbers of a value come from. For a List or a tuple, those of all its items.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Makeup {
    numbers: u8,
    has_truths: bool,
    has_marks: bool,
    has_data: bool,
    has_positions: bool,
}

impl Makeup {
    const NONE: Makeup =
        Makeup { numbers: 0, has_truths: false, has_marks: false, has_data: false, has_positions: false };
    const TRUTHS: Makeup = Makeup { numbers: ZERO_AND_ONE, has_truths: true, ..Self::NONE };
    const MARKS: Makeup = Makeup { has_marks: true, ..Self::NONE };
    const DATA: Makeup = Makeup { numbers: OTHERS, has_data: true, ..Self::NONE };
    const POSITIONS: Makeup = Makeup { numbers: OTHERS, has_positions: true, ..Self::NONE };

    fn of(number: f64) -> Makeup {
        Makeup { numbers: 1 << SMALL.iter().position(|&small| small == number).unwrap_or(SMALL.len()), ..Self::NONE }
    }

    fn or(self, other: Makeup) -> Makeup {
        Makeup {
            numbers: self.numbers | other.numbers,
            has_truths: self.has_truths || other.has_truths,
            has_marks: self.has_marks || other.has_marks,
            has_data: self.has_data || other.has_data,
            has_positions: self.has_positions || other.has_positions,
        }
    }

    fn is_binary(self) -> bool {
        self.numbers & !ZERO_AND_ONE == 0
    }

    /// Whether it is written out, and holds more than 0 and 1.
    fn is_literal_position(self) -> bool {
        !self.is_binary() && self == Makeup { numbers: self.numbers, ..Self::NONE }
    }

    fn small_numbers(self) -> impl Iterator<Item = f64> + Clone {
        (0..SMALL.len()).filter(move |bit| self.numbers >> bit & 1 == 1).map(|bit| SMALL[bit])
    }

    fn of_cell(cell: Cell, args: &[Makeup]) -> Makeup {
        let (a, b) = (args[0], args[args.len() - 1]);
        match cell {
            _ if cell.is_predicate() => Self::TRUTHS,
            Cell::Floor => Self::POSITIONS,
            Cell::Round | Cell::Ceil | Cell::Sign if a.numbers & OTHERS != 0 => {
                Makeup { numbers: u8::MAX, ..a.or(Self::DATA) }
            }
            Cell::Where if [args[1], b].iter().any(|own| own.is_literal_position()) && !args[1].or(b).has_data => {
                Self::POSITIONS
            }
            Cell::Where => Makeup { has_truths: true, ..args[1].or(b) },
            Cell::Multiply | Cell::Add if [a, b].iter().any(|own| own.is_literal_position()) && !a.or(b).has_data => {
                Self::POSITIONS
            }
            _ if a.or(b).numbers & OTHERS != 0 => Makeup { numbers: u8::MAX, ..a.or(b) },
            _ => {
                let pairs = a.small_numbers().flat_map(|a| b.small_numbers().map(move |b| (a, b)));
                pairs.fold(Makeup { numbers: 0, ..a.or(b) }, |all, (a, b)| all.or(Self::of(cell.apply(a, b, 0.0))))
            }
        }
    }

    fn of_formula(formula: &Formula, args: &[Makeup]) -> Makeup {
        let mut terms: Vec<Makeup> = Vec::new();
        for term in &formula.terms {
            terms.push(match term {
                Term::Stream(input, _) => args[*input],
                Term::Scalar(input) => args[formula.stream_count() + input],
                Term::Apply(cell, own, _) => {
                    Self::of_cell(*cell, &own.iter().map(|&term| terms[term]).collect::<Vec<_>>())
                }
            });
        }
        terms[formula.outputs[0].term]
    }

    fn flags(self) -> Option<Flags> {
        let is_binary = self.is_binary();
        match self {
            Makeup { has_positions: true, .. } => None,
            Makeup { has_data: true, .. } => Some(Flags::Data),
            Makeup { has_truths: true, .. } if is_binary => Some(Flags::Truths),
            Makeup { has_marks: true, .. } if is_binary => Some(Flags::Marks),
            Makeup { has_truths: true, numbers, .. } if numbers & OTHERS != 0 => Some(Flags::Data),
            Makeup { has_truths: true, numbers, .. } if numbers & ZERO_AND_ONE == ZERO_AND_ONE => Some(Flags::Counts),
            _ => None,
        }
    }
}

#[derive(Default)]
pub struct Indexing {
    /// What earlier checks of this script have found.
    pub known: FxHashMap<Instance, Flags>,
    met: Vec<(Instance, ValueId)>,
    /// The Floats that stand for `true` and `false`.
    pub truths: FxHashMap<bool, ValueId>,
    /// Of the values that a REPL's last input has kept.
    pub inputs: Vec<Makeup>,
}

impl Indexing {
    pub fn knowing(known: FxHashMap<Instance, Flags>) -> Indexing {
        Indexing { known, ..Indexing::default() }
    }
}

impl Checker<'_> {
    /// A vector as an index or a frontier, for a dimension whose size `size` gives.
    pub(super) fn as_index(
        &mut self,
        span: Span,
        index: ValueId,
        size: impl FnOnce(&mut Self) -> ValueId,
    ) -> Option<ValueId> {
        if self.is_standard(span) || is_mask(&self.program, index) {
            return Some(index);
        }
        let instance = (self.frame.chain, span);
        let Some(&flags) = self.indexing.known.get(&instance) else {
            self.indexing.met.push((instance, index));
            return Some(index);
        };
        let size = size(self);
        self.emit(Op::AsIndex(flags), &[index, size], Type::Matrix)
    }

    /// Gives whether it has found any further index that may be meant as a mask.
    pub(super) fn find_flags(&mut self) -> bool {
        let (met, known) = (std::mem::take(&mut self.indexing.met), self.indexing.known.len());
        if !met.is_empty() {
            let makeups = self.makeups();
            self.indexing
                .known
                .extend(met.into_iter().filter_map(|(place, index)| Some((place, makeups[index].flags()?))));
        }
        self.indexing.known.len() > known
    }

    /// Of every value.
    pub(super) fn makeups(&self) -> Vec<Makeup> {
        let program = &self.program;
        let fixed = |value: ValueId| match (program.constant(value), program.ty(value)) {
            (_, Type::Bool) => Makeup::TRUTHS,
            _ if is_mask(program, value) || self.indexing.truths.values().any(|&own| own == value) => Makeup::TRUTHS,
            (Some(constant), _) => constant.float().map_or(Makeup::NONE, Makeup::of),
            _ => Makeup::NONE,
        };
        let makeups = (0..program.values.len()).map(fixed).collect();
        let mut flow = Flow { program, inputs: &self.indexing.inputs, makeups, has_changed: true };
        while std::mem::take(&mut flow.has_changed) {
            flow.block(&self.block);
        }
        flow.makeups
    }
}

fn is_mask(program: &Program, value: ValueId) -> bool {
    program.values[value].facts.matrix().is_some_and(|matrix| matrix.element == Some(Element::Mask))
}

struct Flow<'a> {
    program: &'a Program,
    inputs: &'a [Makeup],
    makeups: Vec<Makeup>,
    has_changed: bool,
}

impl Flow<'_> {
    fn add(&mut self, value: ValueId, more: Makeup) {
        if *self.program.ty(value) != Type::Bool && !is_mask(self.program, value) {
            self.has_changed |= self.makeups[value].or(more) != self.makeups[value];
            self.makeups[value] = self.makeups[value].or(more);
        }
    }

    fn jump(&mut self, jump: &Jump) {
        for (given, &receiver) in jump.values.iter().zip(&self.program.receivers[jump.label]) {
            self.add(receiver, self.makeups[given.value]);
        }
    }

    fn block(&mut self, block: &Block) {
        for statement in &block.statements {
            match statement {
                Statement::Apply(apply) => self.add(apply.result, self.result_of(apply)),
                Statement::Loop { enter, .. } => self.jump(enter),
                Statement::Collect(collect) => {
                    self.add(collect.index, Makeup::POSITIONS);
                    for &item in &self.program.receivers[collect.item] {
                        self.add(collect.result, self.makeups[item].or(Makeup::MARKS));
                    }
                }
                Statement::Push(push) => {
                    self.add(push.changed, Makeup::POSITIONS);
                    for (&result, old) in push.results.iter().zip(&push.operands) {
                        self.add(result, self.makeups[old.value].or(Makeup::DATA));
                    }
                }
                _ => {}
            }
            statement.blocks().for_each(|inner| self.block(inner));
        }
        block.exit.iter().for_each(|exit| self.jump(exit));
    }

    fn result_of(&self, Apply { op, args, result, .. }: &Apply) -> Makeup {
        use Op::*;
        let is_number = |position: usize| {
            self.program.constant(args[position].value).is_some() && !self.makeups[args[position].value].has_truths
        };
        // `1 * mask` and `mask + 1` are how a script asks for numbers.
        if matches!(op, Cell(self::Cell::Multiply | self::Cell::Add)) && (is_number(0) || is_number(1)) {
            return Makeup::POSITIONS;
        }
        let puts_a_number = args.len() > 1 && is_number(1);
        let has_matrix = args.iter().any(|arg| *self.program.ty(arg.value) == Type::Matrix);
        let args: Vec<Makeup> = args.iter().map(|arg| self.makeups[arg.value]).collect();
        let all = || args.iter().fold(Makeup::NONE, |all, &arg| all.or(arg));
        match op {
            Cell(cell) => Makeup::of_cell(*cell, &args),
            Choose => Makeup::of_cell(self::Cell::Where, &args),
            Map(formula) => Makeup::of_formula(formula, &args),
            Input(number) if *number < self.inputs.len() => self.inputs[*number],
            Cast(_) | Element | Select(_) | ListGet | Field(_) | Reduce(Reduction::Min | Reduction::Max, _) => args[0],
            Transpose | AsColumn | OrientLike | Spread | Diagonal | Cache | Partition | Gather => args[0],
            PrecisionLike | Densify | Sparsify => args[0],
            Convert(_) => args[0].or(Makeup::DATA),
            Diag => args[0].or(Makeup::of(0.0)).or(Makeup::MARKS),
            Fill => args[2],
            // As in `[zeros(a, 1); ones(b, 1)]`.
            Join { .. } if has_matrix && !all().has_truths => all().or(Makeup::DATA),
            Join { .. } | Pack | ListAppend | EmptyList => all(),
            ListSet => args[0].or(args[1]),
            // A 2 that is put into a mask is meant as a number.
            SetElement | Assign(_, Update::Replace) if puts_a_number && args[1].numbers & !ZERO_AND_ONE != 0 => {
                Makeup::POSITIONS
            }
            SetElement | Assign(_, Update::Replace) => args[0].or(args[1]).or(Makeup::MARKS),
            Assign(..) => args[0].or(args[1]).or(Makeup::DATA),
            OneHot => Makeup { numbers: ZERO_AND_ONE, ..Makeup::MARKS },
            Reduce(Reduction::Argmin | Reduction::Argmax, _) => Makeup::POSITIONS,
            _ if *self.program.ty(*result) == Type::Int => Makeup::POSITIONS,
            Call(primitive) => match primitive.numbers {
                Numbers::Data => Makeup::DATA,
                Numbers::Positions => Makeup::POSITIONS,
                Numbers::Moved => args[0],
                Numbers::MovedOrZero => args[0].or(Makeup::of(0.0)),
                Numbers::Derived => Makeup { has_positions: args[0].has_positions, ..Makeup::DATA },
            },
            _ => Makeup::DATA,
        }
    }
}
