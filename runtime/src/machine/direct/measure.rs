//! Works out each node's size for the values at hand, and checks all that needs no element.
//!
//! Whatever is wrong only makes it give up. The planner then meets the same fault, and words it.

use marlin_compiler::ops::{Axis, Index};

use super::piece::{Arg, Id, Kind, Listed, Look, Piece, Size, Span, Waste};
use crate::primitives::arange_length;
use crate::value::Value;
use crate::windows::Window;
use crate::windows::few::{FEW, SMALL_SYSTEM};

/// What one run knows of a node.
#[derive(Clone, Copy, Default)]
pub struct Place {
    pub size: [usize; 2],
    /// Of a view: whether it starts from its operand's transpose, where, and how many positions each step takes.
    pub flips: bool,
    pub corner: [usize; 2],
    pub steps: [isize; 2],
    /// Set once the node has been computed.
    pub window: Window,
    /// Its scratch space, if it has any.
    pub own: Window,
}

impl Place {
    #[inline]
    pub fn cells(&self) -> usize {
        self.size[0].saturating_mul(self.size[1])
    }

    #[inline]
    pub fn seen_in(&self, whole: &Window) -> Window {
        if self.flips { whole.transposed() } else { whole.part(self.corner, self.size, self.steps) }
    }

    #[inline]
    pub fn class(&self) -> Class {
        Class { is_row: self.size[0] == 1, is_column: self.size[1] == 1, is_few: self.cells() <= FEW }
    }
}

/// All that a schedule relies on. Element-wise nodes that feed each other have one size if they have one class.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Class {
    pub is_row: bool,
    pub is_column: bool,
    pub is_few: bool,
}

/// In elements.
#[derive(Clone, Copy, Default)]
pub struct Load {
    /// Of the largest matrix that it makes or goes through.
    pub largest: usize,
    pub total: usize,
    /// Those that it writes in place.
    pub assigned: usize,
    /// The work that a plan would do better, or not at all.
    pub waste: usize,
    /// A hash of the sizes that can change while the inputs' stay.
    pub sizes: usize,
}

impl Load {
    #[inline]
    fn note(&mut self, place: &Place) {
        self.sizes = self.sizes.rotate_left(7).wrapping_add(place.size[0] ^ place.size[1].rotate_left(32));
    }
}

/// The side that a list picks from.
pub fn axis_of(listed: Listed, size: [usize; 2]) -> usize {
    listed.axis.unwrap_or(usize::from(size[1] != 1))
}

pub fn measure(piece: &Piece, cells: &[Value], words: &mut [u64], places: &mut [Place]) -> Option<Load> {
    let mut load = Load::default();
    for (id, node) in piece.nodes.iter().enumerate() {
        let mut measurer = Measurer { piece, words, places, id };
        let (size, waste) = match node.kind {
            Kind::Input { cell } => {
                let size = match &cells[cell] {
                    Value::Matrix(matrix) => matrix.size().into(),
                    other => other.shape()?.size(),
                };
                places[id].size = size;
                (!node.is_sparse || places[id].cells() <= FEW).then_some(())?;
                continue;
            }
            Kind::Early(ref scalar) => {
                scalar.run(words).ok()?;
                continue;
            }
            Kind::View { of, look } => {
                measurer.view(of, look)?;
                load.note(&places[id]);
                // A plan would share it rather than copy it.
                if node.last_reader != usize::MAX || places[id].cells() < places[of].cells() / 8 {
                    continue;
                }
                (places[id].size, places[id].cells())
            }
            _ => measurer.size_and_waste()?,
        };
        places[id].size = size;
        load.note(&places[id]);
        if node.is_live {
            let work = match node.kind {
                Kind::Assign { part, .. } if piece.is_in_place(id) => {
                    load.assigned = load.assigned.saturating_add(places[part].cells());
                    places[part].cells()
                }
                Kind::Scatter { listed, .. } if piece.is_in_place(id) => places[listed.index].cells(),
                Kind::Reduce { of, .. } => places[of].cells(),
                Kind::Product { a, b, .. } => places[id].cells().max(places[a].cells()).max(places[b].cells()),
                _ => places[id].cells(),
            };
            let is_wasted = node.waste == Waste::Always || node.waste == Waste::AsMatrix && !size.contains(&1);
            load.largest = load.largest.max(work);
            load.total = load.total.saturating_add(work);
            load.waste = load.waste.saturating_add(if is_wasted { waste.max(work) } else { waste });
        }
    }
    Some(load)
}

struct Measurer<'a> {
    piece: &'a Piece,
    words: &'a mut [u64],
    places: &'a mut [Place],
    id: Id,
}

#[inline]
fn fits(small: [usize; 2], large: [usize; 2]) -> bool {
    (small[0] == large[0] || small[0] == 1) && (small[1] == large[1] || small[1] == 1)
}

impl Measurer<'_> {
    #[inline]
    fn size(&self, arg: Arg) -> [usize; 2] {
        arg.node().map_or([1, 1], |id| self.places[id].size)
    }

    /// The first position, the count and the step.
    #[inline]
    fn span(&self, span: Span, side: usize) -> Option<(usize, usize, isize)> {
        let (first, count) = match span {
            Span::All => (0, side),
            Span::Plain(index, words) => {
                // A negative number becomes one that is too large.
                let [first, length] = words.map(|word| self.words[word] as usize);
                let rest = side.checked_sub(first)?;
                let count = if index == Index::One {
                    1
                } else if index == Index::Range {
                    length
                } else {
                    rest
                };
                (count <= rest).then_some((first, count))?
            }
            Span::Stepped(arange) => {
                let (Kind::Arange(bounds), count @ 1..) = (&self.piece.nodes[arange].kind, self.places[arange].size[0])
                else {
                    return Some((0, 0, 1));
                };
                let [first, _, step] = bounds.map(|word| f64::from_bits(self.words[word]));
                let (last, step) = (first + (count - 1) as f64 * step, if count > 1 { step } else { 1.0 });
                let is_inside = |end: f64| (0.0..side as f64).contains(&end);
                let is_whole = |number: f64| number as isize as f64 == number;
                let is_sound = is_inside(first) && is_inside(last) && is_whole(first) && is_whole(step);
                return is_sound.then_some((first as usize, count, step as isize));
            }
        };
        Some((first, count, 1))
    }

    #[inline]
    fn view(&mut self, of: Id, look: Look) -> Option<()> {
        let whole @ [rows, cols] = self.places[of].size;
        let is_vector = rows == 1 || cols == 1;
        let (down, across) = match look {
            Look::Grid(down, across) => (down, across),
            Look::Along(span) if cols == 1 => (span, Span::All),
            Look::Along(span) => (rows == 1).then_some((Span::All, span))?,
            _ => {
                let flips = match look {
                    Look::AsColumn => is_vector.then_some(cols != 1)?,
                    Look::OrientedLike(model) if self.places[model].size == whole => false,
                    Look::OrientedLike(model) => {
                        (is_vector && self.places[model].size == [cols, rows]).then_some(true)?
                    }
                    Look::Square => (rows == cols).then_some(false)?,
                    _ => true,
                };
                let place = &mut self.places[self.id];
                (place.flips, place.corner, place.steps) = (flips, [0; 2], [1; 2]);
                place.size = if flips { [cols, rows] } else { whole };
                return Some(());
            }
        };
        let (down, across) = (self.span(down, rows)?, self.span(across, cols)?);
        let place = &mut self.places[self.id];
        (place.corner, place.size, place.steps) = ([down.0, across.0], [down.1, across.1], [down.2, across.2]);
        Some(())
    }

    fn picked(&self, of: Id, listed: Listed) -> [usize; 2] {
        let mut size = self.places[of].size;
        size[axis_of(listed, size)] = self.places[listed.index].size[0];
        size
    }

    fn joined(&self, row_lengths: &[usize], mut items: &[Arg]) -> Option<[usize; 2]> {
        let (mut height, mut width) = (0usize, None);
        for &length in row_lengths {
            let line = items.split_off(..length)?;
            let rows = self.size(*line.first()?)[0];
            let widen =
                |cols: usize, &item: &Arg| cols.checked_add(Some(self.size(item)).filter(|size| size[0] == rows)?[1]);
            let cols = line.iter().try_fold(0, widen)?;
            (*width.get_or_insert(cols) == cols).then_some(())?;
            height = height.checked_add(rows)?;
        }
        Some([height, width?])
    }

    #[inline]
    fn size_and_waste(&mut self) -> Option<([usize; 2], usize)> {
        let size_of = |id: Id| self.places[id].size;
        let all_waste = |size: [usize; 2]| (size, size[0].saturating_mul(size[1]));
        let (size, waste) = match self.piece.nodes[self.id].kind {
            Kind::Input { .. } | Kind::Early(_) | Kind::View { .. } | Kind::Late(_) | Kind::Read { .. } => ([0; 2], 0),
            Kind::Side { of, axis, to } => {
                self.words[to] = size_of(of)[axis] as u64;
                ([0; 2], 0)
            }
            Kind::Expect(word, other) => other
                .map_or(self.words[word] != 0, |other| self.words[word] == self.words[other])
                .then_some(([0; 2], 0))?,
            Kind::Cell { ref args, size, .. } => {
                let mut widest = self.size(args[0]);
                for other in args[1..].iter().map(|&arg| self.size(arg)) {
                    widest = if fits(other, widest) { widest } else { fits(widest, other).then_some(other)? };
                }
                let size = match size {
                    Size::OfOperands => return Some((widest, 0)),
                    Size::Like(model) => size_of(model),
                    Size::Across(row) => [widest[0], size_of(row)[1]],
                    Size::Given(sides) => sides.map(|word| self.words[word] as usize),
                };
                fits(widest, size).then_some((size, 0))?
            }
            Kind::Arange(bounds) => {
                let [start, end, step] = bounds.map(|word| f64::from_bits(self.words[word]));
                ([arange_length(start, end, step).ok()?, 1], 0)
            }
            Kind::Diag { of } => (size_of(of)[0] <= FEW.isqrt()).then(|| all_waste([size_of(of)[0]; 2]))?,
            Kind::Join { ref row_lengths, ref items } => (self.joined(row_lengths, items)?, 0),
            // A plan shares large ones among the threads.
            Kind::Gather { of, listed } => (self.picked(of, listed), all_waste(self.picked(of, listed)).1 / 8),
            Kind::Reduce { of, axis, reduction, .. } => {
                let ([rows, cols], cells) = all_waste(size_of(of));
                (cells > 0 || axis == Axis::All && reduction.is_defined_for_nothing()).then_some(())?;
                match axis {
                    Axis::All => ([0; 2], 0),
                    Axis::EachRow => ([rows, 1], cells.saturating_add(rows.saturating_mul(16))),
                    Axis::EachColumn => ([1, cols], cells.saturating_mul(4).saturating_add(cols.saturating_mul(16))),
                }
            }
            Kind::SumLike { of, model, axis } => {
                let (mut size, wanted) = (size_of(of), size_of(model)[axis]);
                let (is_kept, cells) = (std::mem::replace(&mut size[axis], wanted) == wanted, self.places[of].cells());
                (is_kept || wanted == 1).then_some((size, if is_kept { 0 } else { cells.saturating_mul(4) }))?
            }
            Kind::Product { a, b, .. } => {
                let ([rows, inner], [others, cols]) = (size_of(a), size_of(b));
                let is_thin = [rows, inner, cols].contains(&1);
                let waste = if is_thin { 0 } else { all_waste([rows, cols]).1.saturating_mul(inner) / 16 };
                (inner == others).then_some(([rows, cols], waste))?
            }
            Kind::Solve { a, sides } => {
                let size = size_of(sides.unwrap_or(a));
                let is_small = size.iter().all(|side| (1..=SMALL_SYSTEM).contains(side));
                (is_small && size[0] == size_of(a)[0]).then_some((size, 0))?
            }
            Kind::Assign { target, part, value } => {
                fits(self.size(value), size_of(part)).then_some((size_of(target), 0))?
            }
            Kind::Scatter { target, part, listed, value, .. } => {
                let (picked, cells) = all_waste(self.picked(part, listed));
                fits(size_of(value), picked).then_some((size_of(target), cells / 8))?
            }
        };
        size.iter().all(|&side| side <= 1 << f64::MANTISSA_DIGITS).then_some((size, waste))
    }
}
