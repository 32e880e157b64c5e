//! Format 1, frozen: its records, and a reader that checks what it finds. `docs/checkpoints.md` describes the layout.
//!
//! These types are the format, down to the order of their fields and variants. They are copies, so that the types of a
//! running program can change.

use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::Duration;

use bytemuck::Pod;
use flate2::CrcReader;
use marlin_compiler::layout;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::rebuild::graph_from;
use crate::base::Result;
use crate::blocks::stored::{Arrays, Form, are_cuts, damaged, require};
use crate::formats::io_fault;
use crate::graph;
use crate::matrix::Matrix;
use crate::memory::Array;
use crate::storage::Source;
use crate::value::Value;

pub const FIRST_LINE: &[u8; 20] = b"marlin checkpoint 1\n";

/// The first record.
#[derive(Serialize, Deserialize)]
pub struct Opening {
    pub fingerprint: u64,
    pub inputs: Vec<Input>,
    pub position: Position,
    /// How many values follow, apart from those inside others.
    pub values: usize,
}

/// A file as it was when the run read it.
#[derive(Serialize, Deserialize)]
pub struct Input {
    pub path: PathBuf,
    pub real: PathBuf,
    pub length: u64,
    /// In nanoseconds since 1970.
    pub modified: u128,
}

/// Where a run is, apart from its matrices and other values that are not scalars.
#[derive(Debug, Serialize, Deserialize)]
pub struct Position {
    pub address: usize,
    pub words: Vec<u64>,
    pub random_calls: u64,
    pub elapsed: Duration,
}

#[derive(Serialize, Deserialize)]
pub enum Record {
    Constant(Constant),
    /// A dense matrix has one, row by row, with a mask as f64. A sparse one has the row
    /// starts, the columns and the values as 64-bit numbers, and then the numbers of the stored rows if those are not all.
    Matrix(Form),
    /// The bounds of the bands down and across, and the node of each tile. The tiles follow, row by row.
    Blocks([Vec<usize>; 2], Vec<usize>),
    List(usize),
    Tuple(usize),
    /// The matrix that was factored follows.
    Factors,
    /// Buffers with the starts, the 32-bit targets and any weights follow.
    Graph {
        directed: bool,
        is_weighted: bool,
        labels: Labels,
    },
}

#[derive(Serialize, Deserialize)]
pub enum Constant {
    Nothing,
    Bool(bool),
    Int(i64),
    Float(f64),
    String(String),
}

#[derive(Serialize, Deserialize)]
pub enum Labels {
    CountedFrom(i64),
    Numbers(Vec<i64>),
    Huge(Vec<i128>),
    Names(Vec<String>),
}

/// A value, or the head of one whose parts come next.
pub enum Item {
    Whole(Value),
    Blocks(layout::Layout),
    List(usize),
    Tuple(usize),
    Factors,
}

pub struct Reader {
    file: Box<dyn Read>,
    length: u64,
}

impl Reader {
    /// Finds the checksum right before it reads anything else.
    pub fn open(path: &Path) -> Result<(Reader, Opening)> {
        let (mut file, mut first_line, mut sum) =
            (BufReader::new(Source::at(path).open().map_err(io_fault)?), [0; FIRST_LINE.len()], [0; 4]);
        let length = file.get_ref().length().map_err(io_fault)?.unwrap_or(0).saturating_sub(sum.len() as u64);
        let mut body = CrcReader::new((&mut file).take(length));
        body.read_exact(&mut first_line).and_then(|()| io::copy(&mut body, &mut io::sink())).map_err(|_| damaged())?;
        let found = body.crc().sum();
        file.read_exact(&mut sum).map_err(|_| damaged())?;
        require(found == u32::from_le_bytes(sum) && first_line == *FIRST_LINE)?;
        file.seek(SeekFrom::Start(FIRST_LINE.len() as u64)).map_err(io_fault)?;
        let mut reader = Reader { file: Box::new(file), length };
        reader.record().map(|opening| (reader, opening))
    }

    /// For records that are not in a file of their own.
    pub fn over(bytes: Vec<u8>) -> Reader {
        Reader { length: bytes.len() as u64, file: Box::new(io::Cursor::new(bytes)) }
    }

    fn record<T: DeserializeOwned>(&mut self) -> Result<T> {
        postcard::from_bytes(&self.next::<u8>()?).map_err(|_| damaged())
    }

    pub fn item(&mut self) -> Result<Item> {
        Ok(Item::Whole(match self.record()? {
            Record::Constant(Constant::Nothing) => Value::Nothing,
            Record::Constant(Constant::Bool(value)) => Value::Bool(value),
            Record::Constant(Constant::Int(value)) => Value::Int(value),
            Record::Constant(Constant::Float(value)) => Value::Float(value),
            Record::Constant(Constant::String(text)) => Value::String(text.into()),
            Record::Matrix(form) => self.matrix(form)?.into(),
            Record::Graph { directed, is_weighted, labels } => self.graph(directed, is_weighted, labels)?,
            Record::Blocks(cuts, tiles) => {
                require(cuts.iter().all(|cuts| are_cuts(cuts)))?;
                require((cuts[0].len() - 1).checked_mul(cuts[1].len() - 1) == Some(tiles.len()))?;
                return Ok(Item::Blocks(layout::Layout { cuts, tiles }));
            }
            Record::List(count) => return Ok(Item::List(count)),
            Record::Tuple(count) => return Ok(Item::Tuple(count)),
            Record::Factors => return Ok(Item::Factors),
        }))
    }

    /// The next tile of a matrix in blocks.
    pub fn tile(&mut self, size: [usize; 2]) -> Result<Matrix> {
        match self.item()? {
            Item::Whole(Value::Matrix(tile)) if tile.shape().size() == size => Ok(tile),
            _ => Err(damaged()),
        }
    }

    fn graph(&mut self, directed: bool, is_weighted: bool, labels: Labels) -> Result<Value> {
        let labels = match labels {
            Labels::CountedFrom(first) => graph::Labels::CountedFrom(first),
            Labels::Numbers(numbers) => graph::Labels::Numbers(Array::copy_of(&numbers)?),
            Labels::Huge(numbers) => graph::Labels::Huge(numbers),
            Labels::Names(names) => graph::Labels::Names(names),
        };
        graph_from(self, directed, is_weighted, labels)
    }
}

impl Arrays for Reader {
    fn next<T: Pod>(&mut self) -> Result<Array<T>> {
        let mut length = [0; 8];
        self.file.read_exact(&mut length).map_err(|_| damaged())?;
        let length = u64::from_le_bytes(length);
        require(length <= self.length && length.is_multiple_of(size_of::<T>() as u64))?;
        let mut items = Array::<T>::scratch(length as usize / size_of::<T>())?;
        self.file.read_exact(bytemuck::cast_slice_mut(&mut items)).map_err(|_| damaged())?;
        Ok(items)
    }
}
