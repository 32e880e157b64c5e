//! The first half of a compiled piece: its early scalars, its lengths, and every check that needs no element.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{InstBuilder, Value};
use marlin_compiler::ops::{Axis, Index};

use super::Unroller;
use crate::machine::compiled::frame::Field;
use crate::machine::direct::measure::axis_of;
use crate::machine::direct::piece::{Id, Kind, Look, Size, Span};
use crate::machine::scalar::Word;
use crate::windows::line::LONGEST_LINE;

impl Unroller<'_, '_, '_> {
    pub(super) fn expect(&mut self, test: IntCC, value: Value, number: usize) {
        let holds = self.emitter.builder.ins().icmp_imm_s(test, value, number as i64);
        self.emitter.leave_when(holds, false);
    }

    fn expect_word(&mut self, word: Word, number: usize) {
        if self.emitter.known(word).is_none() {
            let value = self.emitter.read(word);
            self.expect(IntCC::Equal, value, number);
        }
    }

    /// Of a vector.
    pub(super) fn length(&mut self, id: Id) -> Value {
        self.lengths[id].unwrap_or_else(|| self.emitter.whole(self.form.places[id].cells()))
    }

    /// Gives the one length of those of the nodes that are not single elements. A plan may broadcast a length of 1.
    fn common_length(&mut self, nodes: impl IntoIterator<Item = Id>) -> Option<Value> {
        let form = self.form;
        let lengths: Vec<Value> =
            nodes.into_iter().filter(|&id| form.places[id].size != [1, 1]).map(|id| self.length(id)).collect();
        let (&first, others) = lengths.split_first()?;
        for &other in others.iter().filter(|&&other| other != first) {
            let differ = self.emitter.builder.ins().icmp(IntCC::NotEqual, first, other);
            self.emitter.leave_when(differ, true);
        }
        Some(first)
    }

    fn within_reach(&mut self, length: Value) -> Value {
        self.expect(IntCC::UnsignedLessThanOrEqual, length, LONGEST_LINE);
        length
    }

    /// Gives the length, if that varies.
    fn check_span(&mut self, view: Id, of: Id, axis: usize) -> Option<Value> {
        let Span::Plain(index, [first, length]) = self.form.spans(view)[axis] else { return None };
        let (place, side) = (&self.form.places[view], self.form.places[of].size[axis]);
        let start = self.emitter.read(first);
        if self.form.long[view].is_none_or(|long| !long.varies || long.axis != axis) {
            match index {
                Index::From => self.expect_word(first, place.corner[axis]),
                Index::Range => self.expect_word(length, place.size[axis]),
                _ => {}
            }
            if self.emitter.known(first).is_none() {
                self.expect(IntCC::UnsignedLessThanOrEqual, start, side - place.size[axis]);
            }
            return None;
        }
        self.expect(IntCC::UnsignedLessThanOrEqual, start, side);
        let side = self.emitter.whole(side);
        let rest = self.emitter.builder.ins().isub(side, start);
        let length = if index == Index::From { rest } else { self.emitter.read(length) };
        let fits = self.emitter.builder.ins().icmp(IntCC::UnsignedLessThanOrEqual, length, rest);
        self.emitter.leave_when(fits, false);
        Some(self.within_reach(length))
    }

    pub(super) fn check(&mut self, id: Id) -> Option<()> {
        let (form, node) = (self.form, &self.form.piece.nodes[id]);
        let mut length = None;
        match node.kind {
            Kind::Early(scalar) => self.emitter.scalar(scalar)?,
            Kind::Side { of, axis, to } => {
                let varying = self.lengths[of].filter(|_| form.axis(of) == Some(axis));
                let side = varying.unwrap_or_else(|| self.emitter.whole(form.places[of].size[axis]));
                self.emitter.write(to, side);
            }
            Kind::Expect(word, Some(other)) => self.emitter.expect_equal(word, other),
            Kind::Expect(word, None) => self.expect_word(word, 1),
            Kind::View { of, look: Look::OrientedLike(model) } if form.varies(id) => {
                length = self.common_length([of, model])
            }
            Kind::View { of, .. } => {
                length = self.check_span(id, of, 0).or(self.check_span(id, of, 1)).or(self.lengths[of])
            }
            Kind::Cell { size: Size::Given(sides), .. } => {
                for (axis, word) in sides.into_iter().enumerate() {
                    if form.varies(id) && form.axis(id) == Some(axis) {
                        let given = self.emitter.read(word);
                        length = Some(self.within_reach(given));
                    } else {
                        self.expect_word(word, form.places[id].size[axis]);
                    }
                }
            }
            Kind::Cell { size, .. } if form.varies(id) => {
                let model = if let Size::Like(model) = size { Some(model) } else { None };
                length = self.common_length(node.kind.operands().into_iter().chain(model));
            }
            Kind::Gather { of, listed } if form.varies(id) => {
                length = self.lengths[listed.index];
                if listed.is_in_doubt {
                    self.expect(IntCC::NotEqual, length?, form.places[of].size[axis_of(listed, form.places[of].size)]);
                }
            }
            Kind::Reduce { of, reduction, axis: Axis::All, .. }
                if form.varies(of) && !reduction.is_defined_for_nothing() =>
            {
                self.expect(IntCC::NotEqual, self.lengths[of]?, 0);
            }
            Kind::Assign { part, value, .. } => {
                if form.varies(part) {
                    self.common_length([part].into_iter().chain(value.node()));
                }
                if let Kind::Input { cell } = form.piece.nodes[node.origin].kind {
                    let is_writable = self.emitter.field(cell, Field::IsWritable);
                    self.emitter.leave_when(is_writable, false);
                }
            }
            _ => {}
        }
        self.lengths.push(length);
        Some(())
    }
}
