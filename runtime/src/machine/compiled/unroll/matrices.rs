//! Work on the matrices of a compiled piece that are too large for registers, as calls of the wide kernels.

use marlin_compiler::ops::Cell;

use super::{Elements, LONGEST_SPELLED_OUT, Memory, Unroller};
use crate::machine::direct::measure::Place;
use crate::machine::direct::piece::{Arg, Id, Kind};

/// The two passes of a call, to its room and from there, pay from this many elements on.
const FEWEST_CALLED: usize = 4 * LONGEST_SPELLED_OUT;

impl Unroller<'_, '_, '_> {
    pub(super) fn by_rows(&self, memory: Memory) -> Memory {
        Memory { strides: [8 * self.form.places[memory.owner].size[1] as isize, 8], ..memory }
    }

    /// Whether a matrix is in memory, row after row.
    pub(super) fn lies_as_a_line(&self, id: Id) -> bool {
        let Place { size: [rows, cols], .. } = self.form.places[id];
        rows * cols >= FEWEST_CALLED
            && rows.min(cols) > 1
            && self.nodes[id].memory.is_some_and(|own| own.strides == [8 * cols as isize, 8])
    }

    /// Whether a call has written it, and no update changes it in place.
    pub(super) fn is_own_room(&self, id: Id) -> bool {
        let nodes = &self.form.piece.nodes;
        let is_called = |owner: Id| matches!(nodes[owner].kind, Kind::Cell { .. } | Kind::Product { .. });
        self.nodes[id].items.is_none()
            && self.nodes[id].memory.is_some_and(|own| is_called(own.owner))
            && nodes.iter().all(|node| node.kind.target().is_none())
    }

    /// Whether element-wise work can take its matrices as one line each.
    pub(super) fn is_one_line(&self, id: Id, args: &[Arg]) -> bool {
        let mut matrices = args.iter().filter_map(|arg| arg.node()).peekable();
        matrices.peek().is_some()
            && matrices.all(|own| self.form.places[own].size == self.form.places[id].size && self.lies_as_a_line(own))
    }

    pub(super) fn called_product(&mut self, id: Id, operands: [Id; 2], times: Cell) -> Option<Elements> {
        let room = self.room(id);
        let result = self.by_rows(room);
        let [a, b] = [self.memory(operands[0])?, self.memory(operands[1])?];
        let sizes = [operands[0], operands[1], id].map(|own| self.form.places[own].size);
        self.emitter.multiply_in_memory(
            times,
            [0, 1, 2].map(|own| ([a, b, result][own].address, sizes[own], [a, b, result][own].strides)),
        );
        Some(Elements { memory: Some(result), items: None })
    }
}
