//! An operand that is put together from windows on a task's inputs.

use marlin_compiler::blocks::{Grid, Window};
use marlin_compiler::facts::Element;
use serde::{Deserialize, Serialize};

use crate::kernels::join::join;
use crate::kernels::positions::Positions;
use crate::matrix::Matrix;
use crate::value::Value;
use crate::{Result, sparse};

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

/// A product runs at full speed with an inner size of this.
const DEEP_STRIP: usize = 512;

impl Mosaic {
    /// Its strips of rows as a List, if it is dense and a product may as well take them one by one, without a copy.
    pub fn deep_strips(&self, inputs: &[Matrix]) -> Result<Option<Value>> {
        let cuts = &self.pieces.cuts[0];
        if self.sparse
            || self.pieces.bands(1) > 1
            || cuts.len() == 2
            || cuts.windows(2).any(|cut| cut[1] - cut[0] < DEEP_STRIP)
        {
            return Ok(None);
        }
        let strip = |piece: &Piece| {
            Ok(Matrix::from(piece.cut_from(&inputs[piece.input])?.into_dense()?.converted(self.element)?).into())
        };
        Ok(Some(Value::List(self.pieces.tiles.iter().map(strip).collect::<Result<Vec<_>>>()?.into())))
    }

    pub fn assemble(&self, inputs: &[Matrix]) -> Result<Matrix> {
        // Joined as they are stored, the pieces need no transposing.
        let is_flipped = self.pieces.tiles.iter().all(|piece| piece.transposed);
        let item = |piece: &Piece| {
            let part = Piece { transposed: piece.transposed && !is_flipped, ..piece.clone() }
                .cut_from(&inputs[piece.input])?;
            let part = if part.is_sparse() && !self.sparse { part.into_dense()?.into() } else { part };
            part.converted(self.element).map(Value::from)
        };
        let [down, across] = [0, 1].map(|axis| self.pieces.bands(axis));
        let number = |position: usize| if is_flipped { position % down * across + position / down } else { position };
        let mut items = (0..down * across)
            .map(|position| item(&self.pieces.tiles[number(position)]))
            .collect::<Result<Vec<_>>>()?;
        let joined = match (items.len(), is_flipped) {
            (1, _) => items[0].take_matrix(),
            (_, true) => join(&vec![down; across], true, &items)?,
            (_, false) => join(&vec![across; down], true, &items)?,
        };
        Ok(if is_flipped { joined.transposed() } else { joined })
    }
}
