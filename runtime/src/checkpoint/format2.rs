//! Format 2, frozen: the manifest. These types are the format, down to their names. `docs/checkpoints.md` describes it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use marlin_compiler::fault;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::base::Result;
use crate::blocks::stored::{Checksum, Form, damaged, require};

const FORMAT: u32 = 2;

#[derive(Serialize, Deserialize)]
struct Envelope<'a> {
    format: u32,
    /// Of the text of `state`.
    #[serde(default)]
    crc32: u32,
    #[serde(borrow, default)]
    state: Option<&'a RawValue>,
}

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    /// Random, so that a run knows its own manifest.
    pub run: String,
    #[serde(flatten)]
    pub identity: Identity,
    #[serde(flatten)]
    pub position: Position,
    pub inputs: Vec<Input>,
    pub files: BTreeMap<String, Checksum>,
    pub values: Vec<Entry>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Identity {
    /// A hash of each top-level statement.
    pub script: Vec<String>,
    pub params: BTreeMap<String, String>,
    pub seed: u64,
    pub generator: String,
    /// What changes only rounding.
    pub settings: BTreeMap<String, String>,
}

#[derive(Serialize, Deserialize)]
pub struct Position {
    pub place: String,
    pub random_calls: u64,
    /// What `now()` has come to.
    pub seconds: f64,
}

/// A file or an object as it was when the run read it.
#[derive(Serialize, Deserialize)]
pub struct Input {
    pub path: PathBuf,
    pub bytes: u64,
    /// In nanoseconds since 1970.
    pub modified: u64,
    pub tag: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Entry {
    pub keys: Vec<String>,
    pub value: Saved,
}

/// Where a series of arrays starts.
#[derive(Clone, Serialize, Deserialize)]
pub struct Spot {
    pub file: String,
    pub start: u64,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Saved {
    Nothing,
    Bool(bool),
    Int(i64),
    /// As text, since JSON has no nan.
    Float(String),
    String(String),
    Matrix {
        at: Spot,
        form: Form,
    },
    /// The bounds of the bands down and across, and the tiles row by row.
    Blocks {
        cuts: [Vec<usize>; 2],
        tiles: Vec<Tile>,
    },
    List(Vec<Saved>),
    Tuple(Vec<Saved>),
    Record {
        fields: Vec<String>,
        items: Vec<Saved>,
    },
    /// The matrix that was factored.
    Factors(Box<Saved>),
    /// Its arrays are the starts, the 32-bit targets and any weights.
    Graph {
        at: Spot,
        directed: bool,
        weighted: bool,
        labels: Labels,
    },
    /// `edges` has a source, a target and perhaps a weight in each row. `cuts` are the bounds of the parts' vertices.
    Parts {
        edges: Box<Saved>,
        cuts: Vec<usize>,
        directed: bool,
        labels: Labels,
    },
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Tile {
    pub file: String,
    pub form: Form,
    pub node: usize,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Labels {
    CountedFrom(i64),
    Numbers(Spot),
    /// These two are the bytes of a JSON list.
    HugeNumbers(Spot),
    Names(Spot),
}

fn crc32(text: &str) -> u32 {
    let mut sum = flate2::Crc::new();
    sum.update(text.as_bytes());
    sum.sum()
}

impl Manifest {
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let state = serde_json::value::to_raw_value(self).map_err(|error| fault!("{error}"))?;
        let envelope = Envelope { format: FORMAT, crc32: crc32(state.get()), state: Some(&state) };
        serde_json::to_vec(&envelope).map_err(|error| fault!("{error}"))
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Manifest> {
        let Envelope { format, crc32: sum, state } = serde_json::from_slice(bytes).map_err(|_| damaged())?;
        if format > FORMAT {
            return Err(fault!("its format, {format}, is that of a later version of Marlin"));
        }
        let state = state.ok_or_else(damaged)?.get();
        require(format == FORMAT && crc32(state) == sum)?;
        serde_json::from_str(state).map_err(|_| damaged())
    }
}

impl Saved {
    pub fn add_files_to<'a>(&'a self, files: &mut Vec<&'a String>) {
        match self {
            Saved::Matrix { at, .. } | Saved::Graph { at, .. } => files.push(&at.file),
            Saved::Blocks { tiles, .. } => files.extend(tiles.iter().map(|tile| &tile.file)),
            Saved::List(items) | Saved::Tuple(items) | Saved::Record { items, .. } => {
                items.iter().for_each(|item| item.add_files_to(files))
            }
            Saved::Factors(inner) | Saved::Parts { edges: inner, .. } => inner.add_files_to(files),
            _ => {}
        }
        if let Saved::Graph { labels, .. } | Saved::Parts { labels, .. } = self
            && let Labels::Numbers(at) | Labels::HugeNumbers(at) | Labels::Names(at) = labels
        {
            files.push(&at.file);
        }
    }
}
