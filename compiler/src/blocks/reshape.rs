//! `reshape` on blocks. Each tile of the result is one run of the elements, as they follow each other row by row.

use super::Request;
use super::schedule::{Kernel, Operand, Schedule, Target};
use crate::base::facts::Shape;
use crate::layout::{Layout, Window, rescaled, whole_rows};

pub fn schedule(request: &Request, shape: Shape) -> Option<Schedule> {
    let own = request.shape(0);
    let operands = |tile: &Window| {
        let [rows, cols] = &tile.0;
        let place = |row: usize, col: usize| {
            let position = row as u128 * shape.cols as u128 + col as u128;
            [position / own.cols as u128, position % own.cols as u128].map(|index| index as usize)
        };
        let ([top, left], [bottom, right]) = (place(rows.start, cols.start), place(rows.end - 1, cols.end));
        let windows = if top == bottom {
            vec![[top..top + 1, left..right]]
        } else {
            let full = top + usize::from(left > 0);
            vec![[top..full, left..own.cols], [full..bottom, 0..own.cols], [bottom..bottom + 1, 0..right]]
        };
        let parts =
            windows.into_iter().map(Window).filter(|part| part.cells() > 0.0).map(|part| Operand::Part(0, part));
        tile.size().map(|length| Operand::Int(length as i64)).into_iter().chain(parts).collect()
    };
    let layout = layout_for(request, request.operands[0].layout?, &shape);
    Some(Schedule::for_each_tile(Kernel::Reflow, Target::tiles(request.cluster, shape, layout), operands))
}

/// Strips follow the operand's, so that little moves. If they can end where rows of both do, nothing is copied.
fn layout_for(request: &Request, layout: &Layout, shape: &Shape) -> Layout {
    let (cluster, common) = (request.cluster, num_integer::gcd(layout.size()[0], shape.rows));
    let (strips, row_bytes) = (whole_rows(layout, shape.cols), shape.bytes() / shape.rows as f64);
    let is_fine = |count: usize| {
        count >= layout.tiles.len().min(cluster.nodes).max(2) && shape.bytes() / count as f64 <= cluster.strip_bytes()
    };
    if row_bytes > cluster.strip_bytes() {
        return cluster.dealt(shape, [shape.rows, (row_bytes / cluster.strip_bytes()).ceil() as usize]);
    }
    if !is_fine(2 * strips.tiles.len()) {
        return cluster.row_strips(shape);
    }
    rescaled(&strips, shape.rows, if is_fine(common) { shape.rows / common } else { 1 })
}
