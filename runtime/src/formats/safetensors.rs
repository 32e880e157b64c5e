//! `.safetensors` files, in which most pretrained networks are published.

use std::cmp::Reverse;
use std::io::{self, Read, Seek, SeekFrom};

use marlin_compiler::diagnostic::Fault;
use marlin_compiler::facts::Element;
use marlin_compiler::fault;
use npyz::{Endianness, TypeChar};
use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};

use super::coding::{Coding, as_matrix};
use super::input::{self, Input, io_fault};
use super::named::{Leaf, chosen};
use super::output::Output;
use crate::base::Result;
use crate::matrix::{Dense, with_real};
use crate::storage::Source;
use crate::value::Value;

/// The format's own limit.
const LONGEST_HEADER: u64 = 100_000_000;

fn corrupt(what: impl std::fmt::Display) -> Fault {
    fault!("it is truncated, corrupt or no `.safetensors` file: {what}")
}

/// Leaves the reader at the first array, and also gives that position.
fn header(input: &mut Input) -> Result<(Metadata, u64)> {
    let (mut prefix, mut text) = ([0; 8], Vec::new());
    input.reader.read_exact(&mut prefix).map_err(io_fault)?;
    let length = u64::from_le_bytes(prefix);
    if length > LONGEST_HEADER.min(input.length.unwrap_or(u64::MAX)) {
        return Err(corrupt(format!("its header claims {length} bytes")));
    }
    input.reader.by_ref().take(length).read_to_end(&mut text).map_err(io_fault)?;
    let (metadata, start): (Metadata, _) = (serde_json::from_slice(&text).map_err(corrupt)?, 8 + length);
    match input.length {
        Some(whole) if whole.checked_sub(start) != Some(metadata.data_len() as u64) => {
            Err(corrupt("its length is not the one that its header gives"))
        }
        _ => Ok((metadata, start)),
    }
}

fn sorted_names(metadata: &Metadata) -> Vec<String> {
    let mut names = metadata.offset_keys();
    names.sort_unstable();
    names
}

pub fn names(path: &Source) -> Result<Vec<String>> {
    Ok(sorted_names(&header(&mut input::open(path)?)?.0))
}

fn coding(dtype: Dtype) -> Option<Coding> {
    let kind = match dtype {
        Dtype::BF16 => return Some(Coding::BFLOAT16),
        Dtype::BOOL => TypeChar::Bool,
        Dtype::I8 | Dtype::I16 | Dtype::I32 | Dtype::I64 => TypeChar::Int,
        Dtype::U8 | Dtype::U16 | Dtype::U32 | Dtype::U64 => TypeChar::Uint,
        Dtype::F16 | Dtype::F32 | Dtype::F64 => TypeChar::Float,
        _ => return None,
    };
    Coding::of(kind, dtype.bitsize() / 8, Endianness::Little)
}

pub fn read(path: &Source, name: Option<&str>) -> Result<Dense> {
    let mut input = input::open(path)?;
    let (metadata, start) = header(&mut input)?;
    let names = sorted_names(&metadata);
    let name = chosen(&names, name, "array")?;
    let TensorInfo { dtype, shape, data_offsets: (offset, end) } = metadata.info(name).expect("it is among the names");
    let coding = coding(*dtype)
        .ok_or_else(|| fault!("`{name}` holds the type `{dtype}`, which is not a kind of number that Marlin reads"))?;
    let (rows, cols) = as_matrix(&shape.iter().map(|&size| size as u64).collect::<Vec<_>>())?;
    let mut dense = Dense::scratch(rows, cols, coding.element)?;
    let mut fill =
        |reader: &mut dyn Read| with_real!(dense.precision(), T => coding.fill(reader, dense.as_mut_slice::<T>()));
    let filled = match input.length {
        Some(_) => path.open().and_then(|mut file| {
            file.expect(Some(start + *offset as u64..start + *end as u64));
            file.seek(SeekFrom::Start(start + *offset as u64)).and_then(|_| fill(&mut file))
        }),
        // Reading on to the end is what makes gzip verify its checksum.
        None => io::copy(&mut input.reader.by_ref().take(*offset as u64), &mut io::sink())
            .and_then(|_| fill(&mut input.reader))
            .and_then(|()| io::copy(&mut input.reader, &mut io::sink()).map(drop)),
    };
    filled.map(|()| dense).map_err(io_fault)
}

fn described(value: &Value) -> (Dtype, Vec<usize>) {
    match value {
        Value::Bool(_) => (Dtype::BOOL, Vec::new()),
        Value::Int(_) => (Dtype::I64, Vec::new()),
        Value::Float(_) => (Dtype::F64, Vec::new()),
        matrix => {
            let shape = matrix.matrix().shape();
            let dtype = match shape.element {
                Element::Mask => Dtype::BOOL,
                Element::F32 => Dtype::F32,
                Element::F64 => Dtype::F64,
            };
            (dtype, shape.size().into())
        }
    }
}

pub fn write(out: &mut Output, leaves: &[Leaf]) -> Result<()> {
    if leaves.iter().any(|leaf| leaf.name == "__metadata__") {
        return Err(fault!("the format keeps the name `__metadata__` for itself"));
    }
    // With the widest first, and the header padded, each array is aligned for readers that map the file.
    let (mut leaves, mut end): (Vec<&Leaf>, usize) = (leaves.iter().collect(), 0);
    leaves.sort_by_key(|leaf| Reverse(described(leaf.value).0.bitsize()));
    let placed = |leaf: &&Leaf| {
        let ((dtype, shape), start) = (described(leaf.value), end);
        end = shape.iter().fold(dtype.bitsize() / 8, |bytes, size| bytes.saturating_mul(*size)).saturating_add(start);
        (leaf.name.clone(), TensorInfo { dtype, shape, data_offsets: (start, end) })
    };
    let metadata = Metadata::new(None, leaves.iter().map(placed).collect()).map_err(|error| fault!("{error}"))?;
    let mut text = serde_json::to_vec(&metadata).map_err(|error| fault!("{error}"))?;
    text.resize(text.len().next_multiple_of(8), b' ');
    out.write_all(&[&(text.len() as u64).to_le_bytes()[..], &text].concat()).map_err(io_fault)?;
    leaves.iter().try_for_each(|leaf| leaf.write_elements(out))
}
