//! Turns as many of a segment's statements as it can into a piece.

use marlin_compiler::facts::{Constant, Element, Facts, MatrixFacts, Precision};
use marlin_compiler::ops::{
    Axis, Cell, Flags, Formula, Index, Op, Part, Reduction, Selection, Term, Update, cheaper_form, infer,
    working_element,
};
use marlin_compiler::program::{Apply, Program, Segment, SiteId, ValueId};
use marlin_compiler::types::Type;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::piece::{Arg, Content, Id, Kind, Listed, Look, Node, Piece, Size, Span, Waste};
use super::{liveness, stands_alone};
use crate::machine::code::Code;
use crate::machine::scalar::{Scalar, Word};
use crate::primitives::is_arange;
use crate::value::Value;

/// Scheduling takes time that grows faster than a piece does.
const MOST_NODES: usize = 400;

pub fn translate(program: &Program, code: &Code, cells: &[Value], segment: &Segment, start: usize) -> Piece {
    let up_to = |end: usize| {
        let (piece, named, known, late, in_doubt) = Default::default();
        let mut translator =
            Translator { program, code, cells, segment, piece, named, known, late, in_doubt, site: 0, waits: false };
        translator.piece.end = start;
        while translator.piece.end < end && translator.add(&segment.applies[translator.piece.end]).is_some() {
            translator.piece.end += 1;
        }
        translator
    };
    let furthest = up_to(segment.applies.len());
    let applies = &segment.applies[start..furthest.piece.end];
    let next = segment.applies.get(furthest.piece.end);
    // Before an operator that only a plan can run, the plan should also have all that it could rewrite with it.
    let is_update = |apply: &Apply| matches!(apply.op, Op::Assign(..));
    let after_updates = start + applies.iter().rposition(is_update).map_or(0, |last| last + 1);
    let mut end = if furthest.waits || next.is_none_or(stands_alone) { furthest.piece.end } else { after_updates };
    let mut translator = up_to(end);
    if !translator.finish(start) {
        (end, translator) = (after_updates, up_to(after_updates));
        if !translator.finish(start) {
            translator = up_to(start);
        }
    }
    let is_cut_short = end > after_updates && end < segment.applies.len() && !furthest.waits;
    Piece { expects: furthest.piece.expects, is_cut_short, ..translator.piece }
}

struct Translator<'a> {
    program: &'a Program,
    code: &'a Code,
    cells: &'a [Value],
    segment: &'a Segment,
    piece: Piece,
    named: FxHashMap<ValueId, Id>,
    known: FxHashMap<(Kind, Element), Id>,
    /// The words that depend on elements.
    late: FxHashSet<Word>,
    /// The indices that [`Listed::is_in_doubt`] is about.
    in_doubt: FxHashSet<ValueId>,
    site: SiteId,
    /// Whether the statement that ends the piece only needs what the piece computes.
    waits: bool,
}

impl Translator<'_> {
    fn push(&mut self, kind: Kind, element: Element) -> Id {
        let nodes = &mut self.piece.nodes;
        self.late.extend(kind.late_word());
        *self.known.entry((kind.clone(), element)).or_insert_with(|| {
            let (site, waste) = (self.site, Waste::Never);
            nodes.push(Node {
                kind,
                element,
                site,
                is_sparse: false,
                is_live: false,
                last_reader: 0,
                origin: nodes.len(),
                waste,
            });
            nodes.len() - 1
        })
    }

    fn element(&self, id: Id) -> Element {
        self.piece.nodes[id].element
    }

    fn any_matrix(&mut self, value: ValueId) -> Option<Id> {
        if let Some(&id) = self.named.get(&value) {
            return Some(id);
        }
        let cell = *self.code.cell_of.get(value).filter(|_| *self.program.ty(value) == Type::Matrix)?;
        let content = Content::of(&self.cells[cell]);
        self.piece.expects.push((cell, content));
        let (Content::Dense(element) | Content::Sparse(element)) = content else { return None };
        let id = self.push(Kind::Input { cell }, element);
        self.piece.nodes[id].is_sparse = content != Content::Dense(element);
        self.named.insert(value, id);
        Some(id)
    }

    fn matrix(&mut self, value: ValueId) -> Option<Id> {
        self.any_matrix(value).filter(|&id| !self.piece.nodes[id].is_sparse)
    }

    fn number(&self, value: ValueId) -> Option<Arg> {
        match (self.program.constant(value).and_then(Constant::float), self.program.ty(value)) {
            (Some(known), _) => Some(Arg::Number(known.to_bits())),
            (None, Type::Float) => Some(Arg::Float(value)),
            (None, ty) => ty.is_scalar().then_some(Arg::Whole(value)),
        }
    }

    fn arg(&mut self, value: ValueId) -> Option<Arg> {
        self.number(value).or_else(|| self.matrix(value).map(Arg::Node))
    }

    /// A word that sizes or places something, and so is needed before any element is.
    fn early(&mut self, word: Word) -> Option<Word> {
        self.waits = self.late.contains(&word);
        (!self.waits).then_some(word)
    }

    fn sizing(&mut self, word: Word) -> Option<Word> {
        self.piece.changes_size |= self.program.values[word].varies_to > 0;
        self.early(word)
    }

    fn facts(&self, arg: Arg) -> Facts {
        arg.node().map_or(Facts::Unknown, |id| MatrixFacts::dense(None, None, Some(self.element(id))).into())
    }

    /// The element that an operator gives for dense operands.
    fn element_of(&self, op: &Op, args: &[Arg]) -> Option<Element> {
        let facts: Vec<Facts> = args.iter().map(|&arg| self.facts(arg)).collect();
        infer(op, &facts.iter().collect::<Vec<_>>())
            .ok()?
            .facts
            .matrix()
            .map_or(Some(Element::F64), |made| made.element)
    }

    fn view(&mut self, of: Id, look: Look) -> Id {
        self.push(Kind::View { of, look }, self.element(of))
    }

    fn copy(&mut self, arg: Arg, element: Element, size: Size) -> Id {
        let args = [arg][..].into();
        self.push(Kind::Cell { cell: Cell::Copy, args, precision: element.precision(), size }, element)
    }

    fn converted(&mut self, id: Id, element: Element) -> Id {
        if self.element(id) == element { id } else { self.copy(Arg::Node(id), element, Size::OfOperands) }
    }

    fn in_precision(&mut self, id: Id, element: Element) -> Id {
        if self.element(id).precision() == element.precision() { id } else { self.converted(id, element) }
    }

    fn cell(&mut self, cell: Cell, args: &[Arg]) -> Option<Id> {
        let mut args: SmallVec<[Arg; 3]> = args.into();
        // Converted to f32, a tiny condition could become zero.
        if cell == Cell::Where && args[0].node().is_none_or(|id| self.element(id) != Element::Mask) {
            args[0] = Arg::Node(self.cell(Cell::NotEqual, &[args[0], Arg::Number(0)])?);
        }
        let element = self.element_of(&Op::Cell(cell), &args)?;
        if let [Arg::Node(x), Arg::Number(number)] = args[..] {
            let mut make = |cell: Cell, parts: &[Part<Id>]| {
                let arg = |part: &Part<Id>| match *part {
                    Part::Made(id) => Arg::Node(id),
                    Part::Number(value) => Arg::Number(value.to_bits()),
                };
                self.cell(cell, &parts.iter().map(arg).collect::<Vec<_>>())
            };
            if let Some(cheaper) = cheaper_form(cell, x, f64::from_bits(number), true, &mut make) {
                return Some(self.converted(cheaper, element));
            }
        }
        let facts: Vec<Facts> = args.iter().map(|&arg| self.facts(arg)).collect();
        let precision = working_element(cell, &facts.iter().collect::<Vec<_>>())?.precision();
        let element =
            if args.iter().all(|arg| arg.node().is_none()) && cell.is_predicate() { Element::Mask } else { element };
        Some(self.push(Kind::Cell { cell, args, precision, size: Size::OfOperands }, element))
    }

    /// Of sparse operands, it takes only what `A + c * eye(n)` needs.
    fn cell_of_values(&mut self, cell: Cell, values: &[ValueId]) -> Option<Id> {
        let arg = |&value: &ValueId| self.number(value).or_else(|| self.any_matrix(value).map(Arg::Node));
        let args: Vec<Arg> = values.iter().map(arg).collect::<Option<_>>()?;
        let (sparse, dense): (Vec<Id>, Vec<Id>) =
            args.iter().filter_map(|arg| arg.node()).partition(|&id| self.piece.nodes[id].is_sparse);
        match (cell, &sparse[..], dense.len()) {
            (_, [], _) | (Cell::Add | Cell::Subtract, [_], 1) => self.cell(cell, &args),
            (Cell::Multiply, &[scaled], 0) => {
                let product = self.cell(cell, &args)?;
                let id = self.cell(Cell::Where, &[Arg::Node(scaled), Arg::Node(product), Arg::Number(0)])?;
                self.piece.nodes[id].is_sparse = true;
                Some(id)
            }
            _ => None,
        }
    }

    fn map(&mut self, op: &Op, formula: &Formula, values: &[ValueId]) -> Option<Id> {
        let args: Vec<Arg> = values.iter().map(|&value| self.arg(value)).collect::<Option<_>>()?;
        let mut terms: Vec<Arg> = Vec::new();
        for term in &formula.terms {
            terms.push(match term {
                Term::Stream(input, _) => Arg::Node(self.converted(args[*input].node()?, Element::F64)),
                Term::Scalar(input) => args[formula.stream_count() + input],
                Term::Apply(cell, operands, _) => {
                    Arg::Node(self.cell(*cell, &operands.iter().map(|&term| terms[term]).collect::<Vec<_>>())?)
                }
            });
        }
        Some(self.copy(terms[formula.outputs[0].term], self.element_of(op, &args)?, Size::Like(args[0].node()?)))
    }

    /// The view that a selection's ranges make, and the vector that picks from that view.
    fn part(&mut self, of: Id, selection: Selection, mut operands: &[ValueId]) -> Option<(Id, Option<Listed>)> {
        let mut listed = None;
        let mut span = |index: Index, axis: Option<usize>| {
            let own = operands.split_off(..index.operand_count())?;
            Some(match index {
                Index::All => Span::All,
                Index::One => Span::Plain(index, [self.early(own[0])?; 2]),
                Index::From => Span::Plain(index, [self.sizing(own[0])?; 2]),
                Index::Range => Span::Plain(index, [self.early(own[0])?, self.sizing(own[1])?]),
                Index::Listed => {
                    let vector = self.matrix(own[0]).filter(|&id| self.element(id) != Element::Mask)?;
                    let is_in_doubt = self.in_doubt.contains(&own[0]);
                    if matches!(self.piece.nodes[vector].kind, Kind::Arange(_)) && !is_in_doubt {
                        return Some(Span::Stepped(vector));
                    }
                    let column = self.view(vector, Look::AsColumn);
                    let index = self.converted(column, Element::F64);
                    listed.replace(Listed { index, axis, is_in_doubt }).is_none().then_some(Span::All)?
                }
            })
        };
        let look = match selection {
            Selection::Along(index) => Look::Along(span(index, None)?),
            Selection::Grid(rows, cols) => Look::Grid(span(rows, Some(0))?, span(cols, Some(1))?),
        };
        Some((self.view(of, look), listed))
    }

    fn one_element(&mut self, of: Id, indices: &[ValueId]) -> Option<Id> {
        let selection =
            if indices.len() == 1 { Selection::Along(Index::One) } else { Selection::Grid(Index::One, Index::One) };
        Some(self.part(of, selection, indices)?.0)
    }

    fn assign(
        &mut self,
        target: Id,
        (part, listed): (Id, Option<Listed>),
        update: Update,
        value: ValueId,
    ) -> Option<Id> {
        let (element, mut value) = (self.element(target), self.arg(value)?);
        // Whether a mask stays one would depend on the numbers.
        let is_truth = match value {
            Arg::Node(id) => self.element(id) == Element::Mask,
            Arg::Number(bits) => [0.0, 1.0].map(f64::to_bits).contains(&bits),
            Arg::Whole(word) => *self.program.ty(word) == Type::Bool,
            Arg::Float(_) => false,
        };
        if element == Element::Mask && (update != Update::Replace || !is_truth) {
            return None;
        }
        if let Arg::Node(id) = value {
            value = Arg::Node(self.in_precision(id, element));
        }
        if let Some(listed) = listed {
            // The target itself would change while it is read.
            let value =
                value.node().filter(|&id| id != target).unwrap_or_else(|| self.copy(value, element, Size::OfOperands));
            return Some(self.push(Kind::Scatter { target, part, listed, update, value }, element));
        }
        if update != Update::Replace {
            let cell = if update == Update::Add { Cell::Add } else { Cell::Subtract };
            value = Arg::Node(self.cell(cell, &[Arg::Node(part), value])?);
        }
        Some(self.push(Kind::Assign { target, part, value }, element))
    }

    /// The kernels of products take no operand that runs backwards.
    fn factor(&mut self, value: ValueId, element: Element) -> Option<Id> {
        let id = self.matrix(value)?;
        let (mut seen, mut is_stepped) = (id, false);
        while let Kind::View { of, look } = self.piece.nodes[seen].kind {
            is_stepped |= matches!(
                look,
                Look::Along(Span::Stepped(_)) | Look::Grid(Span::Stepped(_), _) | Look::Grid(_, Span::Stepped(_))
            );
            seen = of;
        }
        Some(if is_stepped {
            self.copy(Arg::Node(id), element, Size::OfOperands)
        } else {
            self.in_precision(id, element)
        })
    }

    /// Whether a view has one position along a side, whatever the sizes.
    fn is_single(&self, id: Id, axis: usize) -> bool {
        match self.piece.nodes[id].kind {
            Kind::View { look: Look::Grid(down, across), .. } => {
                matches!([down, across][axis], Span::Plain(Index::One, _))
            }
            Kind::View { look: Look::Transposed, of } => self.is_single(of, 1 - axis),
            _ => false,
        }
    }

    /// A row of one matrix times a column of another is a sum, for which compiled loops take any length. It passes
    /// through the word of the product itself, which a matrix does not use.
    fn row_times_column(&mut self, row: Id, column: ValueId, to: Word) -> Option<Id> {
        let column = self.matrix(column).filter(|&column| self.is_single(row, 0) && self.is_single(column, 1))?;
        [row, column].iter().all(|&id| self.element(id) == Element::F64).then_some(())?;
        let turned = self.view(row, Look::OrientedLike(column));
        let of = self.cell(Cell::Multiply, &[Arg::Node(turned), Arg::Node(column)])?;
        self.push(Kind::Reduce { of, reduction: Reduction::Sum, axis: Axis::All, to }, Element::F64);
        Some(self.copy(Arg::Float(to), Element::F64, Size::OfOperands))
    }

    fn double(&mut self, value: ValueId) -> Option<Id> {
        self.matrix(value).filter(|&id| self.element(id).precision() == Precision::F64)
    }

    /// `None` for a statement that cannot be part of the piece.
    fn add(&mut self, apply: &Apply) -> Option<()> {
        (self.site, self.waits) = (apply.site, self.piece.nodes.len() > MOST_NODES);
        (!self.waits).then_some(())?;
        let (values, to): (Vec<ValueId>, _) = (apply.args.iter().map(|arg| arg.value).collect(), apply.result);
        let kind = match (Scalar::of(self.program, apply), &apply.op) {
            (Some(scalar), _) if values.iter().any(|value| self.late.contains(value)) => Kind::Late(scalar),
            (Some(scalar), _) => Kind::Early(scalar),
            (_, Op::Rows | Op::Cols) => {
                Kind::Side { of: self.any_matrix(values[0])?, axis: usize::from(apply.op == Op::Cols), to }
            }
            (_, Op::ExpectSize(_)) => Kind::Expect(self.early(values[0])?, Some(self.early(values[1])?)),
            (_, Op::Assert) if self.program.constant(values[1]).is_some() => Kind::Expect(self.early(values[0])?, None),
            (_, Op::Element) => {
                let matrix = self.matrix(values[0])?;
                Kind::Read { of: self.one_element(matrix, &values[1..])?, to }
            }
            (_, &Op::Reduce(reduction, Axis::All)) if self.is_zero(values[1]) => {
                Kind::Reduce { of: self.matrix(values[0])?, reduction, axis: Axis::All, to }
            }
            _ => {
                let (known, id) = (self.piece.nodes.len(), self.making_a_matrix(apply, &values)?);
                self.named.insert(to, id);
                if self.segment.reach > 0 && self.program.values[to].varies_to < self.segment.depth {
                    // A plan would not keep what takes no longer to make than to read.
                    let is_costly =
                        |node: &&mut Node| !matches!(node.kind, Kind::Cell { cell, .. } if cell.cost() <= 1.0);
                    self.piece.nodes[known..].iter_mut().filter(is_costly).for_each(|node| node.waste = Waste::Always);
                }
                return Some(());
            }
        };
        let id = self.push(kind, Element::F64);
        if self.segment.reach > 0 && self.program.values[to].varies_to < self.segment.depth {
            self.piece.nodes[id].waste = Waste::Always;
        }
        Some(())
    }

    fn is_zero(&self, value: ValueId) -> bool {
        self.program.constant(value).and_then(Constant::int) == Some(0)
    }

    fn making_a_matrix(&mut self, apply: &Apply, values: &[ValueId]) -> Option<Id> {
        match apply.op {
            Op::Cell(cell) => return self.cell_of_values(cell, values),
            Op::Map(ref formula) => return self.map(&apply.op, formula, values),
            Op::Fill => {
                let size = Size::Given([self.sizing(values[0])?, self.sizing(values[1])?]);
                return Some(self.copy(self.number(values[2])?, Element::F64, size));
            }
            Op::Call(primitive) if is_arange(primitive) => {
                values.iter().all(|&value| *self.program.ty(value) == Type::Float).then_some(())?;
                let bounds = [self.sizing(values[0])?, self.sizing(values[1])?, self.sizing(values[2])?];
                return Some(self.push(Kind::Arange(bounds), Element::F64));
            }
            // Adding to a matrix's end is done in its own memory.
            Op::Join { .. }
                if apply.args[0].last && !self.named.contains_key(&values[0]) && self.may_grow(values[0]) =>
            {
                return None;
            }
            Op::Join { ref row_lengths, .. } => {
                let items: Vec<Arg> = values.iter().map(|&value| self.arg(value)).collect::<Option<_>>()?;
                let element = self.element_of(&apply.op, &items)?;
                return Some(self.push(Kind::Join { row_lengths: row_lengths.clone(), items }, element));
            }
            _ => {}
        }
        if apply.op == Op::PrecisionLike {
            let [own, model] = [self.any_matrix(values[0])?, self.any_matrix(values[1])?];
            let id = self.converted(own, self.element_of(&apply.op, &[Arg::Node(own), Arg::Node(model)])?);
            // Only a node that is made here may stand for a sparse matrix in another precision.
            let is_sparse = self.piece.nodes[own].is_sparse;
            (id == own || !is_sparse || !matches!(self.piece.nodes[own].kind, Kind::Input { .. })).then_some(())?;
            self.piece.nodes[id].is_sparse = is_sparse;
            return Some(id);
        }
        let first = self.matrix(*values.first()?)?;
        let element = self.element(first);
        Some(match apply.op {
            Op::Densify | Op::Gather => first,
            Op::Transpose => self.view(first, Look::Transposed),
            Op::AsColumn => self.view(first, Look::AsColumn),
            // Class numbers do not fit the view, and so are left to a plan.
            Op::OrientLike | Op::ChancesLike => {
                let model = self.any_matrix(values[1])?;
                self.view(first, Look::OrientedLike(model))
            }
            Op::Spread => {
                let row = self.any_matrix(values[1])?;
                self.copy(Arg::Node(first), element, Size::Across(row))
            }
            Op::Convert(wanted) => self.converted(first, wanted),
            Op::SumLike if element != Element::Mask => {
                let model = self.any_matrix(values[1])?;
                (0..2).fold(first, |of, axis| self.push(Kind::SumLike { of, model, axis }, element))
            }
            Op::AsIndex(Flags::Data) => {
                self.in_doubt.insert(apply.result);
                first
            }
            Op::Diag if self.is_zero(values[1]) => {
                let of = self.view(first, Look::AsColumn);
                let id = self.push(Kind::Diag { of }, element.numeric());
                self.piece.nodes[id].is_sparse = true;
                id
            }
            Op::Select(selection) => match self.part(first, selection, &values[1..])? {
                (of, Some(listed)) => self.push(Kind::Gather { of, listed }, element),
                (view, None) => view,
            },
            Op::Assign(selection, update) => {
                let part = self.part(first, selection, &values[2..])?;
                self.piece.writes_windows |= part.1.is_none();
                self.assign(first, part, update, values[1])?
            }
            Op::SetElement => {
                let part = self.one_element(first, &values[2..])?;
                self.assign(first, (part, None), Update::Replace, values[1])?
            }
            Op::Reduce(reduction, axis) if self.is_zero(values[1]) => {
                let element = self.element_of(&apply.op, &[Arg::Node(first), Arg::Number(0)])?;
                self.push(Kind::Reduce { of: first, reduction, axis, to: 0 }, element)
            }
            Op::Product if let Some(dot) = self.row_times_column(first, values[1], apply.result) => dot,
            Op::Product | Op::ZeroWinsProduct => {
                let second = self.matrix(values[1])?;
                let element = element.max(self.element(second)).numeric();
                let (a, b) = (self.factor(values[0], element)?, self.factor(values[1], element)?);
                let times = if apply.op == Op::Product { Cell::Multiply } else { Cell::ZeroWinsMultiply };
                self.push(Kind::Product { a, b, times }, element)
            }
            Op::Factor => self.double(values[0]).map(|a| self.view(a, Look::Square))?,
            Op::Inverse => self.push(Kind::Solve { a: first, sides: None }, Element::F64),
            Op::Solve | Op::SolveTransposed => {
                let a = if apply.op == Op::Solve { first } else { self.view(first, Look::Transposed) };
                let sides = Some(self.double(values[1])?);
                self.push(Kind::Solve { a, sides }, Element::F64)
            }
            _ => return None,
        })
    }

    fn may_grow(&self, value: ValueId) -> bool {
        self.program.values[value].facts.matrix().is_some_and(|facts| facts.rows.is_none() || facts.cols.is_none())
    }

    /// Settles what goes in and comes out. Gives false if something would come out that the piece does not really make.
    fn finish(&mut self, start: usize) -> bool {
        let applies = &self.segment.applies[start..self.piece.end];
        let operands = || applies.iter().flat_map(|apply| &apply.args);
        let is_dead = |value: ValueId| operands().any(|arg| arg.value == value && arg.last);
        let is_made = |value: ValueId| applies.iter().any(|apply| apply.result == value);
        let spent = operands().filter(|arg| arg.last && self.named.contains_key(&arg.value) && !is_made(arg.value));
        self.piece.spent = spent.map(|arg| self.code.cell_of[arg.value]).collect();
        for apply in applies.iter().filter(|apply| !apply.result_unused && !is_dead(apply.result)) {
            let Some(&id) = self.named.get(&apply.result) else { continue };
            if self.piece.nodes[id].is_sparse
                || *self.program.ty(apply.result) != Type::Matrix
                || self.in_doubt.contains(&apply.result)
            {
                return false;
            }
            self.piece.outputs.push((id, self.code.cell_of[apply.result]));
        }
        liveness::mark(&mut self.piece);
        true
    }
}
