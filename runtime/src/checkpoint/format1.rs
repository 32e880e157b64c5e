//! Format 1, frozen: its records, and a reader that checks what it finds. `docs/large.md` describes the layout.
//!
//! These types are the format, down to the order of their fields and variants. They are copies, so that the types of a
//! running program can change.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::Duration;

use bytemuck::Pod;
use flate2::CrcReader;
use marlin_compiler::{facts, fault, layout};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{damaged, failure};
use crate::base::Result;
use crate::graph::{self, Adjacency};
use crate::matrix::{Csr, Dense, Matrix, Pattern, Sparse};
use crate::memory::Array;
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
    /// And the number of its buffers. A dense matrix has one, row by row, with a mask as f64. A sparse one has the row
    /// starts, the columns and the values as 64-bit numbers, and then the numbers of the stored rows if those are not all.
    Matrix(Header, usize),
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
pub struct Header {
    /// As stored.
    pub size: [usize; 2],
    pub element: Element,
    /// Whether the matrix is the transpose of what is stored.
    pub transposed: bool,
}

#[derive(Serialize, Deserialize)]
pub enum Element {
    Mask,
    F32,
    F64,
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

trait Bytes: Read + Seek {}

impl<T: Read + Seek> Bytes for T {}

pub struct Reader {
    file: Box<dyn Bytes>,
    length: u64,
}

fn require(holds: bool) -> Result<()> {
    if holds { Ok(()) } else { Err(damaged()) }
}

fn ascends_below<T: Copy + Ord>(items: &[T], end: T) -> bool {
    items.is_sorted_by(|a, b| a < b) && items.last().is_none_or(|&last| last < end)
}

/// Whether `starts` cuts the items into `count` lists, each of them ascending and below `end`.
fn are_lists<T: Copy + Ord>(starts: &[usize], items: &[T], count: usize, end: T) -> bool {
    (starts.len().checked_sub(1), starts.first(), starts.last()) == (Some(count), Some(&0), Some(&items.len()))
        && starts
            .array_windows()
            .all(|&[start, next]| items.get(start..next).is_some_and(|list| ascends_below(list, end)))
}

impl Reader {
    /// Finds the checksum right before it reads anything else.
    pub fn open(path: &Path) -> Result<(Reader, Opening)> {
        let (mut file, mut first_line, mut sum) =
            (BufReader::new(File::open(path).map_err(failure)?), [0; FIRST_LINE.len()], [0; 4]);
        let length = file.get_ref().metadata().map_err(failure)?.len().saturating_sub(sum.len() as u64);
        let mut body = CrcReader::new((&mut file).take(length));
        body.read_exact(&mut first_line).and_then(|()| io::copy(&mut body, &mut io::sink())).map_err(|_| damaged())?;
        let found = body.crc().sum();
        file.read_exact(&mut sum).map_err(|_| damaged())?;
        require(found == u32::from_le_bytes(sum))?;
        if first_line != *FIRST_LINE {
            return Err(fault!("its format is that of a later version of Marlin"));
        }
        let mut reader = Reader { file: Box::new(file), length };
        reader.go_to(FIRST_LINE.len() as u64)?;
        reader.record().map(|opening| (reader, opening))
    }

    /// For records that are not in a file of their own.
    pub fn over(bytes: Vec<u8>) -> Reader {
        Reader { length: bytes.len() as u64, file: Box::new(io::Cursor::new(bytes)) }
    }

    pub fn place(&mut self) -> Result<u64> {
        self.file.stream_position().map_err(failure)
    }

    pub fn go_to(&mut self, place: u64) -> Result<()> {
        self.file.seek(SeekFrom::Start(place)).map(drop).map_err(failure)
    }

    fn buffer<T: Pod>(&mut self) -> Result<Array<T>> {
        let mut length = [0; 8];
        self.file.read_exact(&mut length).map_err(|_| damaged())?;
        let length = u64::from_le_bytes(length);
        require(length <= self.length && length.is_multiple_of(size_of::<T>() as u64))?;
        let mut items = Array::<T>::scratch(length as usize / size_of::<T>())?;
        self.file.read_exact(bytemuck::cast_slice_mut(&mut items)).map_err(|_| damaged())?;
        Ok(items)
    }

    fn record<T: DeserializeOwned>(&mut self) -> Result<T> {
        postcard::from_bytes(&self.buffer::<u8>()?).map_err(|_| damaged())
    }

    pub fn item(&mut self) -> Result<Item> {
        Ok(Item::Whole(match self.record()? {
            Record::Constant(Constant::Nothing) => Value::Nothing,
            Record::Constant(Constant::Bool(value)) => Value::Bool(value),
            Record::Constant(Constant::Int(value)) => Value::Int(value),
            Record::Constant(Constant::Float(value)) => Value::Float(value),
            Record::Constant(Constant::String(text)) => Value::String(text.into()),
            Record::Matrix(header, buffers) => self.matrix(header, buffers)?.into(),
            Record::Graph { directed, is_weighted, labels } => self.graph(directed, is_weighted, labels)?,
            Record::Blocks(cuts, tiles) => {
                require(cuts.iter().all(|cuts| cuts.len() > 1 && cuts[0] == 0 && ascends_below(cuts, usize::MAX)))?;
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

    fn matrix(&mut self, Header { size: [rows, cols], element, transposed }: Header, buffers: usize) -> Result<Matrix> {
        let element = match element {
            Element::Mask => facts::Element::Mask,
            Element::F32 => facts::Element::F32,
            Element::F64 => facts::Element::F64,
        };
        let stored: Matrix = match buffers {
            1 if element == facts::Element::F32 => self.dense::<f32>(rows, cols)?.into(),
            1 => self.dense::<f64>(rows, cols)?.converted(element)?.into(),
            3 | 4 => {
                let (starts, columns, values) = (self.buffer()?, self.buffer()?, self.buffer::<f64>()?);
                let row_ids = (buffers == 4).then(|| self.buffer()).transpose()?;
                require(
                    row_ids.as_deref().is_none_or(|ids| ascends_below(ids, rows)) && values.len() == columns.len(),
                )?;
                require(are_lists(&starts, &columns, row_ids.as_ref().map_or(rows, |ids| ids.len()), cols))?;
                Sparse::new(Csr::new(Pattern::new(rows, cols, starts, columns).with_row_ids(row_ids), values), element)
                    .into()
            }
            _ => return Err(damaged()),
        };
        Ok(if transposed { stored.transposed() } else { stored })
    }

    fn dense<T: crate::matrix::Real>(&mut self, rows: usize, cols: usize) -> Result<Dense> {
        let elements = self.buffer::<T>()?;
        require(rows.checked_mul(cols) == Some(elements.len())).map(|()| Dense::from_array(rows, cols, elements))
    }

    fn graph(&mut self, directed: bool, is_weighted: bool, labels: Labels) -> Result<Value> {
        let (starts, targets) = (self.buffer::<usize>()?, self.buffer::<u32>()?);
        let (weights, vertices) = (is_weighted.then(|| self.buffer()).transpose()?, starts.len().saturating_sub(1));
        require(u32::try_from(vertices).is_ok_and(|end| are_lists(&starts, &targets, vertices, end)))?;
        let (count, labels) = match labels {
            Labels::CountedFrom(first) => (vertices, graph::Labels::CountedFrom(first)),
            Labels::Numbers(numbers) => (numbers.len(), graph::Labels::Numbers(Array::copy_of(&numbers)?)),
            Labels::Huge(numbers) => (numbers.len(), graph::Labels::Huge(numbers)),
            Labels::Names(names) => (names.len(), graph::Labels::Names(names)),
        };
        require(count == vertices && weights.as_ref().is_none_or(|weights| weights.len() == targets.len()))?;
        Ok(Value::Graph(
            graph::Graph::new(Adjacency::new(starts, targets, weights).into(), directed, labels.into()).into(),
        ))
    }
}
