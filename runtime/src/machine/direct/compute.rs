//! The work of each node that is not part of a sweep.

use std::mem::MaybeUninit;

use marlin_algebra::Region;
use marlin_compiler::facts::{Element, Precision};
use marlin_compiler::ops::{Axis, Cell, Flags, Reduction};

use super::measure::axis_of;
use super::piece::{Arg, Id, Kind, Listed};
use super::run::Run;
use crate::base::{Context, Result};
use crate::kernels::{positions, product};
use crate::linalg::{self, Form};
use crate::matrix::{Dense, Matrix, Real, with_real};
use crate::windows::few::{self, FEW};
use crate::windows::{Window, listed};

fn positions_in(size: [usize; 2]) -> impl Iterator<Item = (usize, usize)> {
    (0..size[0]).flat_map(move |row| (0..size[1]).map(move |col| (row, col)))
}

impl Run<'_> {
    #[inline]
    pub(super) fn compute(&mut self, id: Id) -> Result<()> {
        let (own, window) = (self.places[id].window, |id: Id| self.places[id].window);
        // SAFETY: the operands have been computed, `measure` has checked that all sizes fit, and the node's own memory is
        // apart from theirs. An update's is the piece's alone, and its operands have been copied out of it.
        unsafe {
            match self.piece.nodes[id].kind {
                Kind::View { of, .. } => self.places[id].window = self.places[id].seen_in(&window(of)),
                Kind::Late(ref scalar) => scalar.run(self.words).map_err(|failure| failure.0)?,
                Kind::Read { of, to } => self.words[to] = window(of).get(0, 0).to_bits(),
                Kind::Input { cell } => {
                    positions_in(own.size)
                        .for_each(|(row, col)| own.set(row, col, self.cells[cell].matrix().get(row, col)));
                }
                Kind::Arange(bounds) => {
                    let [start, _, step] = bounds.map(|word| f64::from_bits(self.words[word]));
                    (0..own.size[0]).for_each(|row| own.set(row, 0, start + row as f64 * step));
                }
                Kind::Diag { of } => {
                    // A sparse matrix has no -0.
                    let element = |row, col| if row == col { window(of).get(row, 0) + 0.0 } else { 0.0 };
                    positions_in(own.size).for_each(|(row, col)| own.set(row, col, element(row, col)));
                }
                Kind::Join { ref row_lengths, ref items } => self.join(row_lengths, items, &own),
                Kind::Gather { of, listed } => {
                    let ([source, own], noun) = self.along(listed, [window(of), own])?;
                    listed::gather(source, &window(listed.index), noun, own)?;
                }
                Kind::Scatter { target, part, listed, update, value } => {
                    let (index, value, part) =
                        (window(listed.index), window(value), self.changed_part(id, target, part));
                    let ([part, value], noun) = self.along(listed, [part, value])?;
                    listed::scatter(part, &index, noun, update, value.broadcast([index.size[0], part.size[1]]))?;
                }
                Kind::Assign { target, part, value } => {
                    let (part, value) = (self.changed_part(id, target, part), value.number(self.words));
                    positions_in(part.size).for_each(|(row, col)| part.set(row, col, value));
                }
                Kind::Reduce { of, reduction, axis: Axis::All, to } => {
                    self.words[to] = self.reduce(reduction, window(of))?.to_bits()
                }
                Kind::Reduce { of, reduction, axis, .. } => {
                    self.reduce_lines(reduction, window(of), axis == Axis::EachRow, own)?
                }
                Kind::SumLike { of, .. } if window(of).size == own.size => own.copy_from(&window(of)),
                Kind::SumLike { of, axis, .. } => self.reduce_lines(Reduction::Sum, window(of), axis == 1, own)?,
                Kind::Product { a, b, times } => {
                    with_real!(own.precision, T => multiply::<T>(self.context, times, &window(a), &window(b), &own)?);
                }
                Kind::Solve { a, sides } => {
                    let (a, sides) = (window(a), sides.map(window));
                    if !few::solve(&a, sides.as_ref(), &own) {
                        own.copy_from(&Window::of(&solved_with_care(self.context, &a, sides.as_ref())?));
                    }
                }
                Kind::Early(_) | Kind::Side { .. } | Kind::Expect(..) | Kind::Cell { .. } => {}
            }
        }
        Ok(())
    }

    /// The windows turned so that the list picks rows of the first, and what the script calls those.
    fn along(&self, listed: Listed, windows: [Window; 2]) -> Result<([Window; 2], &'static str)> {
        let (axis, index) = (axis_of(listed, windows[0].size), self.places[listed.index].window);
        if listed.is_in_doubt && Flags::fits_as_mask(index.size[0], windows[0].size[axis]) {
            // SAFETY: the index has been computed.
            positions::refuse_flags(Flags::Data, &unsafe { matrix_like(&index) }?)?;
        }
        Ok(if axis == 0 { (windows, "row") } else { (windows.map(|window| window.transposed()), "column") })
    }

    /// # Safety
    /// As in [`Run::compute`].
    unsafe fn join(&self, row_lengths: &[usize], mut items: &[Arg], whole: &Window) {
        let mut top = 0;
        for &length in row_lengths {
            let (mut left, mut height) = (0, 0);
            for &item in items.split_off(..length).unwrap_or_default() {
                let size = item.node().map_or([1, 1], |id| self.places[id].size);
                // SAFETY: promised by the caller.
                unsafe {
                    match item {
                        Arg::Node(id) => whole.part([top, left], size, [1, 1]).copy_from(&self.places[id].window),
                        number => whole.set(top, left, number.number(self.words)),
                    }
                }
                (left, height) = (left + size[1], size[0]);
            }
            top += height;
        }
    }

    /// # Safety
    /// As in [`Run::compute`].
    #[inline]
    unsafe fn reduce(&mut self, reduction: Reduction, mut items: Window) -> Result<f64> {
        let mut on_stack = MaybeUninit::<[f64; FEW]>::uninit();
        let is_packed =
            items.has_plain_rows() && (items.size[0] == 1 || items.strides[0] == 8 * items.size[1] as isize);
        // SAFETY: promised by the caller; the packed elements are written before they are read.
        unsafe {
            if items.precision != Precision::F64 || !is_packed {
                let mut packed = Window::by_rows(on_stack.as_mut_ptr().cast(), items.size, Precision::F64);
                if items.cells() > FEW {
                    packed = self.aside(&packed)?;
                }
                packed.copy_from(&items);
                items = packed;
            }
            Ok(few::reduce(reduction, std::slice::from_raw_parts(items.address.cast(), items.cells())))
        }
    }

    /// # Safety
    /// As in [`Run::compute`].
    unsafe fn reduce_lines(&mut self, reduction: Reduction, of: Window, by_rows: bool, results: Window) -> Result<()> {
        let [of, results] = [of, results].map(|window| if by_rows { window } else { window.transposed() });
        for row in 0..of.size[0] {
            // SAFETY: promised by the caller.
            unsafe { results.set(row, 0, self.reduce(reduction, of.part([row, 0], [1, of.size[1]], [1, 1]))?) };
        }
        Ok(())
    }
}

/// # Safety
/// As for [`few::multiply`]. No operand may run backwards.
#[inline]
unsafe fn multiply<T: Real>(context: &Context, times: Cell, a: &Window, b: &Window, result: &Window) -> Result<()> {
    // SAFETY: promised by the caller.
    unsafe {
        if [a, b, result].iter().all(|matrix| matrix.cells() <= FEW) {
            few::multiply::<T>(times, a, b, result);
            return Ok(());
        }
        product::product_into(context, a.view::<T>(), b.view(), 1.0, Region::All, result.view_mut())?;
        if times != Cell::Multiply && result.view::<T>().iter().any(|element| element.wide().is_nan()) {
            few::multiply::<T>(times, a, b, result);
        }
    }
    Ok(())
}

/// # Safety
/// The window must be valid, and hold f64s.
#[cold]
unsafe fn matrix_like(window: &Window) -> Result<Matrix> {
    let copy = Dense::scratch(window.size[0], window.size[1], Element::F64)?;
    // SAFETY: promised by the caller.
    unsafe { Window::of(&copy).copy_from(window) };
    Ok(copy.into())
}

/// # Safety
/// As for [`matrix_like`].
#[cold]
unsafe fn solved_with_care(context: &Context, a: &Window, sides: Option<&Window>) -> Result<Dense> {
    // SAFETY: promised by the caller.
    unsafe {
        let factors = linalg::factor(context, matrix_like(a)?)?;
        sides.map_or_else(|| factors.inverse(context), |sides| factors.solve(context, matrix_like(sides)?, Form::Plain))
    }
}
