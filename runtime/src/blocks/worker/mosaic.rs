//! An operand that is put together from windows on a task's inputs.

use marlin_compiler::facts::Element;
use marlin_compiler::layout::{Grid, Window};
use serde::{Deserialize, Serialize};

use crate::base::Result;
use crate::kernels::join::join;
use crate::kernels::positions::Positions;
use crate::kernels::sparse;
use crate::matrix::Matrix;
use crate::value::Value;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Piece {
    pub input: usize,
    /// In the input as it is; `None` for all of it.
    pub window: Option<Window>,
    pub transposed: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Mosaic {
    pub pieces: Grid<Piece>,
    pub element: Element,
    pub sparse: bool,
}

pub fn window_of(matrix: &Matrix, Window([rows, cols]): &Window) -> Result<Matrix> {
    Ok(match matrix {
        _ if (rows.len(), cols.len()) == matrix.size() => matrix.clone(),
        Matrix::Dense(dense) => dense.clone().window(rows.clone(), cols.clone()).into(),
        Matrix::Sparse(sparse) => {
            sparse::select(sparse, &Positions::Range(rows.clone()), &Positions::Range(cols.clone()))?.into()
        }
    })
}

impl Piece {
    pub fn cut_from(&self, input: &Matrix) -> Result<Matrix> {
        let part = self.window.as_ref().map_or_else(|| Ok(input.clone()), |window| window_of(input, window))?;
        Ok(if self.transposed { part.transposed() } else { part })
    }
}

pub type Fetch<'a> = &'a dyn Fn(usize) -> Result<Matrix>;

/// A view on a spilled block holds whole pages of it, which may have megabytes. So more than this many are copied.
const MOST_VIEWS: usize = 16;

/// Each input that is at hand, and how many pieces are still to be cut from it.
pub struct Inputs<'a> {
    fetch: Fetch<'a>,
    held: Vec<(Option<Matrix>, usize)>,
}

impl<'a> Inputs<'a> {
    pub fn new<'m>(count: usize, fetch: Fetch<'a>, mosaics: impl Iterator<Item = &'m Mosaic>) -> Self {
        let mut held = vec![(None, 0); count];
        mosaics.flat_map(|mosaic| &mosaic.pieces.tiles).for_each(|piece| held[piece.input].1 += 1);
        Inputs { fetch, held }
    }

    pub fn pieces_of(&mut self, mosaic: &Mosaic) -> Result<Vec<Matrix>> {
        let cut = |piece: &Piece| {
            let (held, uses) = &mut self.held[piece.input];
            let input = held.take().map_or_else(|| (self.fetch)(piece.input), Ok)?;
            *uses -= 1;
            *held = (*uses > 0).then(|| input.clone());
            let part = piece.cut_from(&input)?;
            if piece.window.is_some() && mosaic.pieces.tiles.len() > MOST_VIEWS { part.detached() } else { Ok(part) }
        };
        mosaic.pieces.tiles.iter().map(cut).collect()
    }
}

/// A product runs at full speed with an inner size of this.
const DEEP_STRIP: usize = 512;

impl Mosaic {
    /// Whether a product may as well take its strips of rows one by one, without a copy.
    pub fn has_deep_strips(&self) -> bool {
        let cuts = &self.pieces.cuts[0];
        !self.sparse
            && self.pieces.bands(1) == 1
            && cuts.len() > 2
            && cuts.windows(2).all(|cut| cut[1] - cut[0] >= DEEP_STRIP)
    }

    pub fn strips(&self, pieces: Vec<Matrix>) -> Result<Value> {
        let strip = |piece: Matrix| Ok(Matrix::from(piece.into_dense()?.converted(self.element)?).into());
        Ok(Value::List(pieces.into_iter().map(strip).collect::<Result<Vec<_>>>()?.into()))
    }

    pub fn assemble(&self, pieces: Vec<Matrix>) -> Result<Matrix> {
        // Joined as they are stored, the pieces need no transposing.
        let is_flipped = self.pieces.tiles.iter().all(|piece| piece.transposed);
        let item = |piece: &Matrix| {
            let part = if is_flipped { piece.clone().transposed() } else { piece.clone() };
            let part = if part.is_sparse() && !self.sparse { part.into_dense()?.into() } else { part };
            part.converted(self.element).map(Value::from)
        };
        let [down, across] = [0, 1].map(|axis| self.pieces.bands(axis));
        let number = |position: usize| if is_flipped { position % down * across + position / down } else { position };
        let mut items =
            (0..down * across).map(|position| item(&pieces[number(position)])).collect::<Result<Vec<_>>>()?;
        let joined = match (items.len(), is_flipped) {
            (1, _) => items[0].take_matrix(),
            (_, true) => join(&vec![down; across], true, &items)?,
            (_, false) => join(&vec![across; down], true, &items)?,
        };
        Ok(if is_flipped { joined.transposed() } else { joined })
    }
}
