//! Decides how a piece can be compiled: which of its nodes are spelled out, and which are vectors for a call to go along.

use marlin_compiler::facts::Element;
use marlin_compiler::ops::{Axis, Flags, Index};
use marlin_compiler::program::Program;

use crate::machine::compiled::small_kernels::is_called;
use crate::machine::direct::Known;
use crate::machine::direct::measure::{Place, axis_of};
use crate::machine::direct::piece::{Id, Kind, Look, Piece, Size, Span};
use crate::machine::scalar::{Scalar, Word};
use crate::windows::few::FEW;
use crate::windows::line::LONGEST_LINE;

/// A longer vector takes a call less time than its elements one by one.
pub const LONGEST_SPELLED_OUT: usize = 16;
/// So many vectors of the greatest length are still work that runs without a plan.
const MOST_VECTORS: usize = 32;
const OPERATIONS_PER_CALL: usize = 20;

#[derive(Clone, Copy, PartialEq)]
pub struct Long {
    pub axis: usize,
    pub varies: bool,
}

pub struct Form<'a> {
    pub piece: &'a Piece,
    /// As last measured, except that a length that varies is 2.
    pub places: Vec<Place>,
    pub long: Vec<Option<Long>>,
    /// About how many instructions it takes.
    pub operations: usize,
    /// Whether it writes more than can be taken back. Nothing can be left to the interpreter after that.
    pub commits: bool,
}

impl<'a> Form<'a> {
    pub fn of(program: &Program, known: &'a Known, may_call: bool) -> Option<Form<'a>> {
        let attempt = |longest: usize| {
            let mut form = Form {
                piece: &known.piece,
                places: known.places.clone(),
                long: Vec::new(),
                operations: 0,
                commits: false,
            };
            let varies = |word: Word| known.has_varied && program.constant(word).is_none();
            (0..known.piece.nodes.len()).try_for_each(|id| form.add(id, longest, &varies))?;
            let vectors = form.long.iter().flatten();
            let is_within_reach = may_call && vectors.clone().count() <= MOST_VECTORS;
            let has_varying = vectors.clone().any(|long| long.varies);
            (vectors.count() == 0 || is_within_reach && (!has_varying || known.piece.changes_size)).then_some(form)
        };
        attempt(LONGEST_SPELLED_OUT).or_else(|| attempt(usize::MAX))
    }

    pub fn varies(&self, id: Id) -> bool {
        self.long[id].is_some_and(|long| long.varies)
    }

    pub fn spans(&self, view: Id) -> [Span; 2] {
        match self.piece.nodes[view].kind {
            Kind::View { look: Look::Grid(down, across), .. } => [down, across],
            Kind::View { look: Look::Along(span), of } if self.places[of].size[1] == 1 => [span, Span::All],
            Kind::View { look: Look::Along(span), .. } => [Span::All, span],
            _ => [Span::All; 2],
        }
    }

    /// The side along which a node lies, unless it is no vector or a single element.
    pub fn axis(&self, id: Id) -> Option<usize> {
        match self.places[id].size {
            [1, 1] => None,
            size => size.iter().position(|&side| side == 1).map(|short| 1 - short),
        }
    }

    fn lies_along(&self, axis: usize, operand: Id) -> bool {
        self.places[operand].size == [1, 1] || self.axis(operand) == Some(axis)
    }

    /// The side of a node whose length varies, if it has one. `None` if it cannot be compiled.
    fn varying_side(&mut self, id: Id, varies: &dyn Fn(Word) -> bool) -> Option<Option<usize>> {
        let (kind, size) = (&self.piece.nodes[id].kind, self.places[id].size);
        let only = |sides: [bool; 2]| match sides {
            [false, false] => Some(None),
            [true, true] => None,
            [down, _] => (size[usize::from(down)] == 1).then_some(Some(usize::from(!down))),
        };
        let varying = kind.operands().into_iter().find(|&operand| self.varies(operand));
        match (kind, varying) {
            (&Kind::View { of, look }, _)
                if varying.is_some() || matches!(look, Look::OrientedLike(model) if self.varies(model)) =>
            {
                let axis = match look {
                    Look::Transposed => 1 - self.axis(of)?,
                    Look::AsColumn => 0,
                    Look::OrientedLike(model) => self.axis(model)?,
                    _ => return None,
                };
                self.places[id].flips = axis != self.axis(of)?;
                Some(Some(axis))
            }
            (Kind::View { .. }, _) => only(self.spans(id).map(|span| match span {
                Span::Plain(Index::Range | Index::From, [_, length]) => varies(length),
                _ => false,
            })),
            (Kind::Cell { size: Size::Given(sides), .. }, _) => only(sides.map(varies)),
            (Kind::Cell { size: Size::Across(row), .. }, _) => {
                (varying.is_none() && !self.varies(*row)).then_some(None)
            }
            (Kind::Cell { size, .. }, _) => {
                let model = if let Size::Like(model) = *size { Some(model) } else { varying };
                let Some(model) = model.filter(|&model| self.varies(model)) else {
                    return varying.is_none().then_some(None);
                };
                let axis = self.axis(model)?;
                kind.operands().into_iter().all(|operand| self.lies_along(axis, operand)).then_some(Some(axis))
            }
            (&Kind::Gather { of, listed }, Some(_)) if !self.varies(of) => {
                let axis = axis_of(listed, self.places[of].size);
                only([axis == 0, axis == 1])
            }
            (&Kind::Assign { target, part, value }, _) if self.varies(part) && !self.varies(target) => {
                let axis = self.axis(part)?;
                value.node().is_none_or(|value| self.lies_along(axis, value)).then_some(None)
            }
            (&Kind::SumLike { of, model, .. }, _) if self.varies(of) || self.varies(model) => None,
            (Kind::Reduce { axis: Axis::All, .. }, _) | (_, None) => Some(None),
            _ => None,
        }
    }

    fn add(&mut self, id: Id, longest: usize, varies: &dyn Fn(Word) -> bool) -> Option<()> {
        let (piece, node) = (self.piece, &self.piece.nodes[id]);
        let varying = self.varying_side(id, varies).filter(|_| node.element != Element::F32)?;
        varying.into_iter().for_each(|axis| self.places[id].size = if axis == 0 { [2, 1] } else { [1, 2] });
        let fixed = self.axis(id).filter(|_| self.places[id].cells() > longest);
        self.long.push(varying.or(fixed).map(|axis| Long { axis, varies: varying.is_some() }));

        let few = |id: Id| Some(self.places[id].cells()).filter(|&cells| cells <= FEW && !self.varies(id));
        let call = |id: Id| (self.places[id].cells() <= LONGEST_LINE).then_some(OPERATIONS_PER_CALL);
        let operands = || node.kind.operands().into_iter().map(few).sum::<Option<usize>>();
        let is_in_an_input = piece.inputs.iter().any(|input| input.0 == node.origin);
        let may_fail = matches!(
            node.kind,
            Kind::Gather { .. } | Kind::Solve { .. } | Kind::Late(Scalar::Int { .. } | Scalar::ToInt { .. })
        );
        (!self.commits || !may_fail).then_some(())?;
        let mut commits = false;
        let own = match node.kind {
            Kind::Arange(_) | Kind::Scatter { .. } => return None,
            Kind::Gather { of, listed } => {
                let side = self.places[of].size[axis_of(listed, self.places[of].size)];
                let is_in_doubt = listed.is_in_doubt && Flags::fits_as_mask(self.places[listed.index].size[0], side);
                (!is_in_doubt || self.varies(id)).then_some(())?;
                if self.is_gathered_by_call(id) { call(id)? } else { 4 * few(id)? }
            }
            Kind::Input { .. } => 1,
            // What an update would overwrite while it is still needed is copied first.
            Kind::View { .. }
                if piece.nodes[id..node.last_reader.min(piece.nodes.len())]
                    .iter()
                    .any(|later| later.kind.target().is_some()) =>
            {
                if self.long[id].is_some() {
                    call(id)?
                } else {
                    few(id)?
                }
            }
            Kind::View { .. } => 1,
            Kind::Assign { part, .. } if self.long[part].is_some() => {
                commits = true;
                call(part).filter(|_| is_in_an_input)?
            }
            Kind::Assign { part, .. } if is_in_an_input => 2 * few(part)?,
            Kind::Cell { .. } if self.long[id].is_some() => call(id)? / 4,
            Kind::Reduce { of, axis: Axis::All, .. } if self.long[of].is_some() => call(of)?,
            Kind::Product { a, .. } if !is_called(self.places[id].size, self.places[a].size[1]) => {
                operands()? + 2 * few(id)? * self.places[a].size[1]
            }
            _ => 1 + few(id)? + operands()? / 2,
        };
        let as_output = if node.last_reader == usize::MAX && !is_in_an_input { few(id)? } else { 0 };
        self.operations += own + as_output;
        self.commits |= commits;
        Some(())
    }

    pub fn is_gathered_by_call(&self, id: Id) -> bool {
        let Kind::Gather { of, listed } = self.piece.nodes[id].kind else { return false };
        self.long[id].is_some_and(|long| long.axis == axis_of(listed, self.places[of].size))
    }
}
