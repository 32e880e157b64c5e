//! A matrix as a header and plain buffers, which other processes and other languages can use where they lie.

use marlin_compiler::facts::Element;
use marlin_compiler::fault;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::base::Result;
use crate::matrix::{Csr, Dense, Matrix, Pattern, Sparse, with_real};
use crate::memory::{Held, Loan};

/// A dense matrix has one buffer, row by row. A sparse one has the row starts, the columns and the values as
/// 64-bit numbers, and then the numbers of the stored rows if those are not all.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Header {
    /// As stored.
    pub size: [usize; 2],
    pub element: Element,
    /// Whether the matrix is the transpose of what is stored.
    pub transposed: bool,
}

pub struct Packed {
    pub header: Header,
    stored: Matrix,
}

impl Packed {
    /// Copies only a dense window whose elements lie apart.
    pub fn of(matrix: Matrix) -> Result<Packed> {
        let transposed = match &matrix {
            Matrix::Dense(dense) => !dense.is_row_major() && dense.strides()[0] == 1,
            Matrix::Sparse(sparse) => sparse.as_stored().1,
        };
        let stored = match if transposed { matrix.transposed() } else { matrix } {
            Matrix::Dense(dense) => dense.row_major()?.into(),
            sparse => sparse,
        };
        Ok(Packed { header: Header { size: stored.shape().size(), element: stored.element(), transposed }, stored })
    }

    pub fn buffers(&self) -> Vec<&[u8]> {
        match &self.stored {
            Matrix::Dense(dense) => {
                vec![with_real!(dense.precision(), T => bytemuck::cast_slice(dense.as_slice::<T>()))]
            }
            Matrix::Sparse(sparse) => {
                let Csr { pattern, values } = sparse.as_stored().0;
                let always = [
                    bytemuck::cast_slice(&pattern.starts),
                    bytemuck::cast_slice(&pattern.columns),
                    bytemuck::cast_slice(values),
                ];
                always.into_iter().chain(pattern.row_ids.iter().map(|ids| bytemuck::cast_slice(ids))).collect()
            }
        }
    }
}

/// The matrix reads the buffers where they are, and never writes to them. A sparse one's must be as [`Csr`] says.
pub fn unpack(Header { size: [rows, cols], element, transposed }: Header, buffers: &[Loan]) -> Result<Matrix> {
    let stored: Matrix = match buffers {
        [elements] => with_real!(element.precision(), T => Dense::from_array(rows, cols, Held::<T>::lent(elements)?))
            .relabelled(element)
            .into(),
        [starts, columns, values, rest @ ..] => {
            let row_ids = rest.first().map(Held::lent).transpose()?;
            let pattern = Pattern { rows, cols, row_ids, starts: Held::lent(starts)?, columns: Held::lent(columns)? };
            Sparse::new(Csr { pattern: pattern.into(), values: Held::lent(values)? }, element).into()
        }
        _ => return Err(fault!("a block is damaged")),
    };
    Ok(if transposed { stored.transposed() } else { stored })
}

/// For tasks and their reports, which only the same version of Marlin can read back.
pub fn encode(message: &impl Serialize) -> Result<Vec<u8>> {
    postcard::to_stdvec(message).map_err(|error| fault!("cannot encode a task: {error}"))
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(|error| {
        fault!("cannot decode a task: {error}").help("install the same version of Marlin on every node")
    })
}
