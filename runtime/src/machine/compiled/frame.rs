//! The memory that a compiled loop works in: where its matrices lie, and the small ones that it makes itself.

use std::ops::Range;

use marlin_compiler::facts::{Element, Precision};
use marlin_compiler::types::Type;
use rustc_hash::FxHashMap;

use super::Situation;
use super::unroll::{Form, forms_of};
use crate::base::Result;
use crate::machine::code::{Address, Instruction};
use crate::machine::direct::piece::{Content, Kind};
use crate::matrix::{Dense, Matrix};
use crate::value::Value;
use crate::windows::Window;
use crate::windows::few::FEW;
use crate::windows::line::LineFormula;

/// Compiling takes a few microseconds for each operation.
const MOST_OPERATIONS: usize = 4000;
const WORDS_PER_LINE: usize = 8;

/// The words of a view. Strides count bytes. One that the code cannot handle has no rows, so that its checks fail.
#[derive(Clone, Copy)]
pub enum Field {
    Address,
    Rows,
    Cols,
    RowStride,
    ColStride,
    /// For a single index.
    Length,
    Step,
    IsWritable,
    /// Whether it is no mask, which takes only 0 and 1.
    TakesAnyNumber,
}

const FIELDS: usize = Field::TakesAnyNumber as usize + 1;

/// The word before a held matrix's elements.
#[derive(Clone, Copy)]
pub enum State {
    Gone,
    AsInItsCell,
    Changed,
}

/// A matrix that stays in its cell.
#[derive(Clone, Copy, PartialEq)]
pub struct Viewed {
    pub cell: usize,
    pub position: usize,
    pub element: Element,
    /// Whether the row stride, the column stride and the step are one element.
    pub is_unit: [bool; 3],
    /// Its size and strides, if the code relies on them.
    pub exactly: Option<([usize; 2], [isize; 2])>,
}

/// A small matrix that lies in the frame, row by row in f64, while the code runs.
#[derive(Clone, Copy, PartialEq)]
pub struct Held {
    pub position: usize,
    pub size: [usize; 2],
    pub content: Content,
}

#[derive(Default)]
pub struct Frame {
    /// The first is the address of the cells.
    words: usize,
    pub viewed: Vec<Viewed>,
    pub held: FxHashMap<usize, Held>,
    /// The segments that are spelled out.
    pub unrolled: Vec<Address>,
    /// For each inner loop whose plans may keep results, the word that says whether it has started or ended.
    pub boundaries: Vec<(usize, usize)>,
    #[expect(clippy::vec_box, reason = "the code holds their addresses")]
    formulas: Vec<Box<LineFormula>>,
    /// The scratch space that the formulas share.
    scratch: Range<usize>,
}

fn fields_of(dense: &Dense) -> [u64; FIELDS] {
    let (rows, cols) = (dense.rows(), dense.cols());
    let [row_stride, col_stride] = dense.strides().map(|stride| stride * dense.precision().bytes());
    let (length, step) = match (rows, cols) {
        (_, 1) => (rows, row_stride),
        (1, _) => (cols, col_stride),
        _ => (0, 0),
    };
    let (is_writable, takes_any_number) = (dense.is_sole_owner().into(), usize::from(dense.element() != Element::Mask));
    [dense.address() as usize, rows, cols, row_stride, col_stride, length, step, is_writable, takes_any_number]
        .map(|field| field as u64)
}

impl Viewed {
    fn of(cell: usize, position: usize, value: &Value, is_exact: bool) -> Viewed {
        let Value::Matrix(Matrix::Dense(dense)) = value else {
            return Viewed { cell, position, element: Element::F64, is_unit: [false; 3], exactly: None };
        };
        let (fields, window) = (fields_of(dense), Window::of(dense));
        let is_unit = [Field::RowStride, Field::ColStride, Field::Step]
            .map(|field| fields[field as usize] == dense.precision().bytes() as u64);
        Viewed {
            cell,
            position,
            element: dense.element(),
            is_unit,
            exactly: is_exact.then_some((window.size, window.strides)),
        }
    }

    fn suits(&self, value: &Value) -> bool {
        let now = Viewed::of(self.cell, self.position, value, self.exactly.is_some());
        // Code for a mask looks at what it stores, and so can go on once the mask has become a matrix of numbers.
        let was_mask = self.exactly.is_none() && (self.element, now.element) == (Element::Mask, Element::F64);
        (now.element == self.element || was_mask)
            && now.exactly == self.exactly
            && (0..3).all(|stride| now.is_unit[stride] || !self.is_unit[stride])
    }
}

fn has_size(value: &Value, size: [usize; 2]) -> bool {
    matches!(value, Value::Matrix(matrix) if matrix.size() == size.into())
}

impl Held {
    fn suits(&self, value: &Value) -> bool {
        // It goes back row by row, and later sums would round differently if it had not come so.
        let is_turned = matches!(value, Value::Matrix(Matrix::Dense(dense)) if !dense.is_row_major());
        matches!(value, Value::Nothing)
            || !is_turned && Content::of(value) == self.content && has_size(value, self.size)
    }
}

impl Frame {
    pub fn for_loop(situation: Situation, number: usize) -> Frame {
        let (code, mut frame, mut operations) = (situation.code, Frame { words: 1, ..Frame::default() }, 0);
        let instructions = || code.loops[number].body.clone().map(|address| (address, &code.instructions[address]));
        let mut unrolled = Vec::new();
        for (address, instruction) in instructions() {
            let Instruction::Segment(segment) = instruction else { continue };
            let Some(pieces) = forms_of(situation, segment) else { continue };
            let cost: usize = pieces.iter().map(|form| form.operations).sum();
            if operations + cost <= MOST_OPERATIONS {
                operations += cost;
                pieces.iter().for_each(|form| frame.hold_results(form));
                unrolled.push((address, pieces));
            }
        }
        let moves =
            instructions().flat_map(|(_, own)| if let Instruction::Transfer(moves) = own { &moves[..] } else { &[] });
        let links: Vec<[usize; 2]> = moves
            .filter(|pair| *situation.program.ty(pair.1) == Type::Matrix)
            .flat_map(|&(from, to)| {
                [[from.value, to], [to, from.value]].map(|pair| pair.map(|value| code.cell_of[value]))
            })
            .collect();
        while let Some(&[from, to]) =
            links.iter().find(|[from, to]| frame.held.contains_key(from) && !frame.held.contains_key(to))
        {
            frame.hold(to, frame.held[&from].size, frame.held[&from].content);
        }
        for (address, pieces) in unrolled {
            if pieces.iter().all(|form| frame.has_places_for(form, situation.cells)) {
                frame.unrolled.push(address);
            }
        }
        frame
    }

    fn reserve(&mut self, words: usize) -> usize {
        self.words += words;
        self.words - words
    }

    pub fn reserve_aligned(&mut self, words: usize) -> usize {
        self.words = self.words.next_multiple_of(WORDS_PER_LINE);
        self.reserve(words)
    }

    /// Gives where the formula now is, and the position of its scratch space.
    pub fn keep(&mut self, formula: LineFormula) -> (*const LineFormula, usize) {
        if self.scratch.len() < formula.scratch() {
            self.scratch = self.reserve_aligned(formula.scratch())..self.words;
        }
        self.formulas.push(formula.into());
        (&raw const *self.formulas[self.formulas.len() - 1], self.scratch.start)
    }

    /// Its part of some scratch space, from the start of a cache line on.
    #[inline]
    pub fn within<'a>(&self, space: &'a mut Vec<u64>) -> &'a mut [u64] {
        space.resize(space.len().max(self.words + WORDS_PER_LINE), 0);
        let skipped = space.as_ptr().addr().wrapping_neg() / 8 % WORDS_PER_LINE;
        &mut space[skipped..]
    }

    fn hold(&mut self, cell: usize, size: [usize; 2], content: Content) {
        if !self.held.contains_key(&cell) && size[0].saturating_mul(size[1]) <= FEW {
            let position = self.reserve(1 + size[0] * size[1]);
            self.held.insert(cell, Held { position, size, content });
        }
    }

    /// Each matrix that goes into a piece or comes out: its cell, its size, its content, and whether it can stay in the cell.
    fn traffic(form: &Form) -> impl Iterator<Item = (usize, [usize; 2], Content, bool)> {
        let piece = form.piece;
        let stays = |&(id, cell): &(usize, usize)| piece.nodes[piece.nodes[id].origin].kind == Kind::Input { cell };
        let is_kept = move |cell: usize| {
            !piece.spent.contains(&cell) || piece.outputs.iter().any(|own| own.1 == cell && stays(own))
        };
        let inputs =
            piece.inputs.iter().map(move |&(id, cell, _)| (id, cell, is_kept(cell) && !piece.nodes[id].is_sparse));
        inputs.chain(piece.outputs.iter().map(move |output| (output.0, output.1, stays(output)))).map(
            |(id, cell, stays)| {
                let node = &piece.nodes[id];
                (
                    cell,
                    form.places[id].size,
                    if node.is_sparse { Content::Sparse(node.element) } else { Content::Dense(node.element) },
                    stays,
                )
            },
        )
    }

    fn hold_results(&mut self, form: &Form) {
        Self::traffic(form).filter(|own| !own.3).for_each(|(cell, size, content, _)| self.hold(cell, size, content));
    }

    fn has_places_for(&mut self, form: &Form, cells: &[Value]) -> bool {
        Self::traffic(form).all(|(cell, size, content, stays)| match self.held.get(&cell) {
            Some(held) => (held.size, held.content) == (size, content),
            None => {
                let is_there = stays && Content::of(&cells[cell]) == content && has_size(&cells[cell], size);
                is_there && self.view(cell, cells, true).exactly.is_some()
            }
        })
    }

    /// Views that are relied on exactly must be asked for first.
    pub fn view(&mut self, cell: usize, cells: &[Value], is_exact: bool) -> Viewed {
        self.viewed.iter().find(|known| known.cell == cell).copied().unwrap_or_else(|| {
            let viewed = Viewed::of(cell, self.reserve(FIELDS), &cells[cell], is_exact);
            self.viewed.push(viewed);
            viewed
        })
    }

    pub fn boundary(&mut self, number: usize) -> usize {
        self.boundaries.iter().find(|known| known.0 == number).map(|known| known.1).unwrap_or_else(|| {
            let position = self.reserve(1);
            self.boundaries.push((number, position));
            position
        })
    }

    pub fn is_outdated(&self, cells: &[Value]) -> bool {
        let differs = |viewed: &Viewed| {
            matches!(cells[viewed.cell], Value::Matrix(Matrix::Dense(_))) && !viewed.suits(&cells[viewed.cell])
        };
        self.viewed.iter().any(differs) || self.held.iter().any(|(&cell, held)| !held.suits(&cells[cell]))
    }

    /// `None` if a cell does not hold what the code relies on.
    #[inline]
    pub fn fill(&self, cells: &mut [Value], space: &mut [u64]) -> Option<()> {
        for viewed in &self.viewed {
            let fields = match &cells[viewed.cell] {
                value @ Value::Matrix(Matrix::Dense(dense)) if viewed.suits(value) => fields_of(dense),
                _ => viewed.exactly.is_none().then_some([0; FIELDS])?,
            };
            space[viewed.position..][..FIELDS].copy_from_slice(&fields);
        }
        for (&cell, held) in &self.held {
            held.suits(&cells[cell]).then_some(())?;
            space[held.position] = State::Gone as u64;
            if let Value::Matrix(matrix) = &cells[cell] {
                space[held.position] = State::AsInItsCell as u64;
                let [rows, cols] = held.size;
                (0..rows * cols)
                    .for_each(|at| space[held.position + 1 + at] = matrix.get(at / cols, at % cols).to_bits());
            }
        }
        self.boundaries.iter().for_each(|&(_, position)| space[position] = 0);
        space[0] = cells.as_mut_ptr() as u64;
        Some(())
    }

    #[inline]
    pub fn empty(&self, cells: &mut [Value], space: &mut [u64], crossed: impl FnMut(usize)) -> Result<()> {
        self.boundaries.iter().filter(|own| space[own.1] != 0).map(|own| own.0).for_each(crossed);
        for (&cell, &Held { position, size, content }) in &self.held {
            if space[position] == State::Gone as u64 {
                cells[cell] = Value::Nothing;
            } else if let (true, Content::Dense(element)) = (space[position] == State::Changed as u64, content) {
                let matrix = Dense::scratch(size[0], size[1], element)?;
                let elements = Window::by_rows(space[position + 1..].as_mut_ptr().cast(), size, Precision::F64);
                // SAFETY: the frame has room for a matrix of this size, and the new one is apart from it.
                unsafe { Window::of(&matrix).copy_from(&elements) };
                cells[cell] = Matrix::from(matrix).into();
            }
        }
        Ok(())
    }
}
