//! A matrix as a header and plain buffers, which other processes and other languages can use where they lie.

use std::io::{self, Read, Write};

use bytemuck::Pod;
use marlin_compiler::facts::Element;
use marlin_compiler::fault;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::base::Result;
use crate::matrix::{Csr, Dense, Matrix, Pattern, Sparse, Width, is_narrow, with_real};
use crate::memory::{Array, Held, Loan};

/// A dense matrix has one buffer, row by row. A sparse one has the row starts, the columns and the values, and then the
/// numbers of the stored rows if those are not all. Columns and values take 32 or 64 bits, as their lengths show; the others take 64.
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

pub fn is_stored_transposed(matrix: &Matrix) -> bool {
    match matrix {
        Matrix::Dense(dense) => !dense.is_row_major() && dense.strides()[0] == 1,
        Matrix::Sparse(sparse) => sparse.as_stored().1,
    }
}

impl Packed {
    /// Copies only a dense window whose elements lie apart.
    pub fn of(matrix: Matrix) -> Result<Packed> {
        let transposed = is_stored_transposed(&matrix);
        let stored = match if transposed { matrix.transposed() } else { matrix } {
            Matrix::Dense(dense) => dense.row_major()?.into(),
            sparse => sparse,
        };
        Ok(Packed { header: Header { size: stored.shape().size(), element: stored.element(), transposed }, stored })
    }

    /// With 64 bits for each column and value, as the formats that users keep have them.
    pub fn widened(self) -> Result<Packed> {
        let Matrix::Sparse(sparse) = &self.stored else { return Ok(self) };
        let Csr { pattern, values } = sparse.as_stored().0;
        let pattern = pattern.with_columns(pattern.columns.all().widened()?.into())?;
        let stored = Sparse::new(Csr::new(pattern, values.all().widened()?), sparse.element()).into();
        Ok(Packed { stored, ..self })
    }

    pub fn buffers(&self) -> Vec<&[u8]> {
        match &self.stored {
            Matrix::Dense(dense) => {
                vec![with_real!(dense.precision(), T => bytemuck::cast_slice(dense.as_slice::<T>()))]
            }
            Matrix::Sparse(sparse) => {
                let Csr { pattern, values } = sparse.as_stored().0;
                let always =
                    [bytemuck::cast_slice(&pattern.starts), pattern.columns.all().bytes(), values.all().bytes()];
                always.into_iter().chain(pattern.row_ids.iter().map(|ids| bytemuck::cast_slice(ids))).collect()
            }
        }
    }
}

pub trait Buffer: Sized {
    fn bytes(&self) -> usize;
    fn held<T: Pod>(self) -> Result<Held<T>>;

    fn of_count<N: Pod, W: Pod>(self, count: usize) -> Result<Width<Held<N>, Held<W>>> {
        if self.bytes() == count * size_of::<N>() {
            self.held().map(Width::Narrow)
        } else {
            self.held().map(Width::Wide)
        }
    }
}

/// The matrix reads it where it is, and never writes to it.
impl Buffer for &Loan {
    fn bytes(&self) -> usize {
        (***self).as_ref().len()
    }

    fn held<T: Pod>(self) -> Result<Held<T>> {
        Held::lent(self)
    }
}

impl Buffer for Array<u8> {
    fn bytes(&self) -> usize {
        self.len()
    }

    fn held<T: Pod>(self) -> Result<Held<T>> {
        Ok(self.into_cast().into())
    }
}

/// A sparse matrix's buffers must be as [`Csr`] says.
pub fn unpack(header: Header, buffers: impl IntoIterator<Item = impl Buffer>) -> Result<Matrix> {
    let (Header { size: [rows, cols], element, transposed }, mut buffers) = (header, buffers.into_iter().fuse());
    let stored: Matrix = match [(); 4].map(|()| buffers.next()) {
        [Some(elements), None, ..] => {
            with_real!(element.precision(), T => Dense::from_array(rows, cols, elements.held::<T>()?))
                .relabelled(element)
                .into()
        }
        [Some(starts), Some(columns), Some(values), row_ids] => {
            let row_ids = row_ids.map(Buffer::held).transpose()?;
            let starts = starts.held::<usize>()?;
            let count = starts.last().copied().unwrap_or(0);
            let columns =
                if count == 0 && !is_narrow(cols) { Width::Wide(columns.held()?) } else { columns.of_count(count)? };
            let values = if columns.is_narrow() { values.of_count(count)? } else { Width::Wide(values.held()?) };
            Sparse::new(Csr::new(Pattern { rows, cols, row_ids, starts, columns }, values), element).into()
        }
        _ => return Err(fault!("a block is damaged")),
    };
    Ok(if transposed { stored.transposed() } else { stored })
}

/// Its length comes first.
pub fn send(output: &mut impl Write, message: &impl Serialize) -> io::Result<()> {
    let bytes = postcard::to_stdvec(message).map_err(io::Error::other)?;
    output.write_all(&(bytes.len() as u64).to_le_bytes()).and_then(|()| output.write_all(&bytes))
}

pub fn receive<T: DeserializeOwned>(input: &mut impl Read) -> io::Result<T> {
    let (mut length, mut bytes) = ([0; 8], Vec::new());
    input.read_exact(&mut length)?;
    input.take(u64::from_le_bytes(length)).read_to_end(&mut bytes)?;
    postcard::from_bytes(&bytes).map_err(io::Error::other)
}

/// What comes before a matrix's buffers: its header and their lengths, or why there is no matrix.
type Index = Result<(Header, Vec<usize>)>;

pub fn send_matrix(output: &mut impl Write, packed: Result<Packed>) -> io::Result<()> {
    let buffers = packed.as_ref().map(Packed::buffers).unwrap_or_default();
    let lengths = buffers.iter().map(|buffer| buffer.len()).collect();
    let index: Index = packed.as_ref().map(|packed| (packed.header, lengths)).map_err(Clone::clone);
    send(output, &index).and_then(|()| buffers.iter().try_for_each(|buffer| output.write_all(buffer)))
}

/// After a fault, such as a lack of memory, the input is still at the next message.
pub fn receive_matrix(input: &mut impl Read) -> io::Result<Result<Matrix>> {
    let (header, lengths) = match receive::<Index>(input)? {
        Ok(index) => index,
        Err(fault) => return Ok(Err(fault)),
    };
    let buffer = |length: usize| match Array::<u8>::scratch(length) {
        Ok(mut bytes) => input.read_exact(&mut bytes).map(|()| Ok(bytes)),
        Err(fault) => io::copy(&mut input.take(length as u64), &mut io::sink()).map(|_| Err(fault)),
    };
    let buffers = lengths.into_iter().map(buffer).collect::<io::Result<Vec<_>>>()?;
    Ok(buffers.into_iter().collect::<Result<Vec<_>>>().and_then(|buffers| unpack(header, buffers)))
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
