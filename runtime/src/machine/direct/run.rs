//! Goes through a schedule: finds memory for the nodes, runs the steps, and stores the results.

use marlin_compiler::diagnostic::Fault;
use marlin_compiler::facts::Element;
use marlin_compiler::program::SiteId;
use smallvec::SmallVec;

use super::measure::Place;
use super::piece::{Id, Kind, Piece};
use super::schedule::{Pass, Schedule, Step};
use crate::base::{Context, Result, parallel};
use crate::matrix::{Dense, Matrix};
use crate::memory::Array;
use crate::value::Value;
use crate::windows::Window;

/// Scratch space of up to this many f64s is kept for the next run.
const KEPT_SCRATCH: usize = 1 << 18;
/// So are a few matrices of up to this many bytes, since allocating takes longer than small work does.
const LARGEST_SPARE: usize = 1 << 17;
const MOST_SPARES: usize = 8;
/// From this many elements on, an update that overlaps its operands is worth writing into a second matrix.
const LEAST_SECOND_MATRIX: usize = 2048;
const LINE: usize = 8;

#[derive(Default)]
pub struct Memory {
    temporaries: Array<f64>,
    /// For one step's own use.
    aside: Array<f64>,
    spares: Vec<Dense>,
    /// Whether it keeps spares of any size, for a short while.
    is_passing: bool,
    /// The matrices that this run has made.
    made: Vec<(Id, Option<Dense>)>,
}

fn at_least(scratch: &mut Array<f64>, len: usize) -> Result<*mut f64> {
    if scratch.len() < len {
        *scratch = Array::default();
        *scratch = Array::scratch(if len < KEPT_SCRATCH { len.next_power_of_two() } else { len })?;
    }
    Ok(scratch.as_mut_ptr())
}

impl Memory {
    pub fn passing() -> Memory {
        Memory { is_passing: true, ..Memory::default() }
    }

    #[inline]
    fn matrix(&mut self, [rows, cols]: [usize; 2], element: Element) -> Result<Dense> {
        // A vector that shrinks from round to round goes on in the same few buffers.
        let bytes = rows.saturating_mul(cols).saturating_mul(element.precision().bytes());
        let fits = |room: usize| bytes <= room && room - bytes <= bytes / 4;
        let suits = |spare: &Dense| spare.precision() == element.precision() && spare.own_bytes().is_some_and(fits);
        match self.spares.iter().rposition(suits) {
            Some(position) => Ok(self.spares.swap_remove(position).recast(rows, cols, element)),
            None => Dense::scratch(rows, cols, element),
        }
    }

    #[inline]
    fn recycle(&mut self, value: Value) {
        if let Value::Matrix(Matrix::Dense(dense)) = value
            && dense.own_bytes().is_some_and(|bytes| bytes <= LARGEST_SPARE || self.is_passing)
        {
            if self.spares.len() == MOST_SPARES {
                self.spares.remove(0);
            }
            self.spares.push(dense);
        }
    }
}

/// While it lasts, each computed node's window is valid, and its size is the one that was measured.
pub struct Run<'a> {
    pub context: &'a Context<'a>,
    pub piece: &'a Piece,
    pub places: &'a mut [Place],
    pub words: &'a mut [u64],
    pub cells: &'a mut [Value],
    pub memory: &'a mut Memory,
}

impl Run<'_> {
    /// The schedule must be the piece's, for the classes of its places.
    pub fn through(mut self, schedule: &mut Schedule) -> std::result::Result<(), (Fault, SiteId)> {
        let nodes = &self.piece.nodes;
        let last_site = nodes.last().map_or(0, |node| node.site);
        self.find_memory(schedule).map_err(|fault| (fault, last_site))?;
        for step in &mut schedule.steps {
            match *step {
                Step::Node(id) => self.compute(id).map_err(|fault| (fault, nodes[id].site))?,
                Step::Alias(id, of) => self.places[id].window = self.places[of].window,
                Step::Detach(id) => self.detach(id),
                Step::CopyTarget(id) => self.copy_target(id),
                Step::Sweep(ref mut pass) => self.sweep(pass).map_err(|fault| (fault, nodes[pass.sized_as].site))?,
            }
        }
        self.store().map_err(|fault| (fault, last_site))
    }

    fn find_memory(&mut self, schedule: &Schedule) -> Result<()> {
        let (nodes, places) = (&self.piece.nodes, &mut *self.places);
        for &(id, cell, is_changed) in &self.piece.inputs {
            self.cells[cell].widen_truths()?;
            if let Value::Matrix(Matrix::Dense(dense)) = &mut self.cells[cell] {
                if is_changed {
                    dense.make_own()?;
                }
                places[id].window = Window::of(dense);
            }
        }
        self.memory.made.clear();
        for &id in &schedule.lasting {
            let matrix = self.memory.matrix(places[id].size, nodes[id].element)?;
            places[id].window = Window::of(&matrix);
            self.memory.made.push((id, Some(matrix)));
        }
        let room = |place: &Place| place.cells().next_multiple_of(LINE);
        let mut next =
            at_least(&mut self.memory.temporaries, schedule.temporaries.iter().map(|&id| room(&places[id])).sum())?;
        for &id in &schedule.temporaries {
            let place = &mut places[id];
            place.own = Window::by_rows(next.cast(), place.size, nodes[id].element.precision());
            (place.window, next) = (place.own, next.wrapping_add(room(place)));
        }
        Ok(())
    }

    /// Memory like a window's, which is valid until this is called again.
    pub(super) fn aside(&mut self, like: &Window) -> Result<Window> {
        Ok(Window::by_rows(at_least(&mut self.memory.aside, like.cells())?.cast(), like.size, like.precision))
    }

    fn detach(&mut self, id: Id) {
        let place = &mut self.places[id];
        // SAFETY: the node's own memory has its size, and is used for nothing else.
        unsafe { place.own.copy_from(&place.window) };
        place.window = place.own;
    }

    fn copy_target(&mut self, update: Id) {
        let target = self.piece.nodes[update].kind.target().unwrap_or(update);
        // SAFETY: as in `detach`.
        unsafe { self.places[update].window.copy_from(&self.places[target].window) };
    }

    /// The part of an update's memory that it changes.
    pub(super) fn changed_part(&mut self, update: Id, target: Id, part: Id) -> Window {
        if self.piece.is_in_place(update) {
            self.places[update].window = self.places[target].window;
        }
        self.places[part].seen_in(&self.places[update].window)
    }

    #[inline]
    fn sweep(&mut self, pass: &mut Pass) -> Result<()> {
        let size = self.places[pass.sized_as].size;
        let (mut windows, mut scalars) = (SmallVec::<[Window; 8]>::new(), SmallVec::<[f64; 8]>::new());
        pass.streams.iter().for_each(|&id| windows.push(self.places[id].window.broadcast(size)));
        pass.outputs.iter().for_each(|&id| windows.push(self.places[id].window));
        pass.scalars.iter().for_each(|arg| scalars.push(arg.number(self.words)));
        let end = pass.ends_in.map(|id| (id, &self.piece.nodes[id].kind));
        if let Some((update, &Kind::Assign { target, part, .. })) = end {
            windows.push(self.changed_part(update, target, part));
            return self.update(pass, update, part, &mut windows, &scalars);
        }
        // SAFETY: the streams have been broadcast to the size, and each output has memory of its own.
        let summary = unsafe { pass.sweep.run(self.context, size, &mut windows, &scalars)? };
        if let Some((_, &Kind::Reduce { reduction, to, .. })) = end {
            self.words[to] = summary.finish(reduction).to_bits();
        }
        Ok(())
    }

    /// Sweeps into the last of the windows, as if all were read before anything is written.
    fn update(&mut self, pass: &mut Pass, update: Id, part: Id, windows: &mut [Window], scalars: &[f64]) -> Result<()> {
        let (last, whole) = (windows.len() - 1, self.places[update].window);
        let changed = windows[last];
        let is_in_the_way = |&&at: &&usize| !windows[at].is_same_as(&changed) && windows[at].meets(&changed, &whole);
        let mut in_the_way = pass.overlapping.iter().filter(|_| changed.cells() > 0).filter(is_in_the_way).copied();
        let (first, second) = (in_the_way.next(), in_the_way.next());
        let origin = self.piece.nodes[update].origin;
        let is_most =
            changed.cells() >= LEAST_SECOND_MATRIX.max(whole.cells() / 2) && self.places[part].steps == [1, 1];
        // SAFETY: the piece alone holds the memory that it updates. In each case, no stream that is in the way is read
        // from the memory that the sweep writes.
        unsafe {
            match (first, second) {
                (None, _) => {}
                (Some(only), None) if !is_most || windows[only].strides.iter().any(|&stride| stride <= 0) => {
                    let stream = self.places[pass.streams[only]].window;
                    let copy = self.aside(&stream)?;
                    copy.copy_from(&stream);
                    windows[only] = copy.broadcast(changed.size);
                }
                _ if is_most && self.matrix_of(origin).is_some() => {
                    let (element, [rows, cols]) = (self.piece.nodes[update].element, whole.size);
                    let second = match whole.has_plain_rows() {
                        true => self.memory.matrix([rows, cols], element)?,
                        false => self.memory.matrix([cols, rows], element)?.transposed(),
                    };
                    self.places[update].window = Window::of(&second);
                    windows[last] = self.places[part].seen_in(&Window::of(&second));
                    let (new, part) = (Window::of(&second), &self.places[part]);
                    pass.sweep.run_with(self.context, changed.size, windows, scalars, &|share, shares| {
                        copy_frame(&whole, &new, part, share, shares)
                    })?;
                    let old = self.matrix_of(origin).map(|matrix| std::mem::replace(matrix, second));
                    old.into_iter().for_each(|old| self.memory.recycle(Matrix::from(old).into()));
                    return Ok(());
                }
                _ => {
                    let result = self.aside(&changed)?;
                    windows[last] = result;
                    pass.sweep.run(self.context, changed.size, windows, scalars)?;
                    changed.copy_from(&result);
                    return Ok(());
                }
            }
            pass.sweep.run(self.context, changed.size, windows, scalars).map(drop)
        }
    }

    /// The matrix that a node owns, unless it lies in scratch space.
    fn matrix_of(&mut self, id: Id) -> Option<&mut Dense> {
        match self.piece.nodes[id].kind {
            Kind::Input { cell } => match &mut self.cells[cell] {
                Value::Matrix(Matrix::Dense(dense)) => Some(dense),
                _ => None,
            },
            _ => self.memory.made.iter_mut().find(|made| made.0 == id)?.1.as_mut(),
        }
    }

    fn store(&mut self) -> Result<()> {
        let piece = self.piece;
        // Views are copied first, while all memory is still where their windows say.
        for &(id, _) in &piece.outputs {
            if self.matrix_of(piece.nodes[id].origin).is_none() {
                let matrix = self.memory.matrix(self.places[id].size, piece.nodes[id].element)?;
                // SAFETY: the new matrix has the window's size.
                unsafe { Window::of(&matrix).copy_from(&self.places[id].window) };
                self.memory.made.push((piece.nodes[id].origin, Some(matrix)));
            }
        }
        let mut results = SmallVec::<[(usize, Option<Dense>); 4]>::new();
        for (position, &(id, cell)) in piece.outputs.iter().enumerate() {
            let origin = piece.nodes[id].origin;
            let is_shared = piece.outputs[position + 1..].iter().any(|later| later.0 == id);
            match piece.nodes[origin].kind {
                Kind::Input { cell: own } if own == cell => {}
                Kind::Input { .. } => results.push((cell, self.matrix_of(origin).cloned())),
                _ if is_shared => results.push((cell, self.matrix_of(origin).cloned())),
                _ => results.push((
                    cell,
                    self.memory.made.iter_mut().find(|made| made.0 == origin).and_then(|made| made.1.take()),
                )),
            }
        }
        for cell in piece.released() {
            self.memory.recycle(std::mem::take(&mut self.cells[cell]));
        }
        for (cell, result) in results {
            let result = result.map_or(Value::Nothing, |dense| Matrix::from(dense).into());
            self.memory.recycle(std::mem::replace(&mut self.cells[cell], result));
        }
        for scratch in [&mut self.memory.temporaries, &mut self.memory.aside] {
            if scratch.len() > KEPT_SCRATCH {
                *scratch = Array::default();
            }
        }
        Ok(())
    }
}

/// Copies one share of all but a part: the lines that the same thread has just written.
///
/// # Safety
/// As for [`Window::copy_from`]. The part must have steps of 1.
unsafe fn copy_frame(from: &Window, to: &Window, part: &Place, share: usize, shares: usize) {
    let ([top, left], [height, width], [rows, cols]) = (part.corner, part.size, from.size);
    let (bottom, right) = (top + height, left + width);
    let sides = [
        ([0, 0], [top, cols]),
        ([bottom, 0], [rows - bottom, cols]),
        ([top, 0], [height, left]),
        ([top, right], [height, cols - right]),
    ];
    let axis = usize::from(!from.has_plain_rows());
    let lines = parallel::even_range(from.size[axis], shares, share);
    for (mut corner, mut size) in sides {
        let end = (corner[axis] + size[axis]).min(lines.end);
        corner[axis] = corner[axis].max(lines.start);
        size[axis] = end.saturating_sub(corner[axis]);
        // SAFETY: promised by the caller.
        unsafe { to.part(corner, size, [1, 1]).copy_from(&from.part(corner, size, [1, 1])) };
    }
}
