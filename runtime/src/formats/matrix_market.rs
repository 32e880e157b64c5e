//! Matrix Market files, in every real field and symmetry.

use std::io::Read;

use marlin_compiler::facts::{Element, Shape};
use marlin_compiler::fault;

use super::Strips;
use super::input::{Input, io_fault};
use super::lines::{at_line, line_end, number, parse_each, quoted, whole_number};
use super::output::{Output, push_number, write_lines};
use crate::base::Result;
use crate::kernels::sparse::Entries;
use crate::matrix::{Dense, Matrix};
use crate::memory::Array;

pub struct Header<'t> {
    pub rows: usize,
    pub cols: usize,
    /// The number of entries listed; `None` for an array.
    pub entries: Option<usize>,
    pub has_values: bool,
    /// What an entry is multiplied by across the diagonal, if only one triangle is listed.
    pub mirror: Option<f64>,
    pub body: &'t str,
}

pub fn header(text: &str) -> Result<Header<'_>> {
    let mut lines = text.split(char::from(line_end(text))).map(str::trim).filter(|line| !line.is_empty());
    let banner = lines.next().unwrap_or("").to_lowercase();
    let ["%%matrixmarket" | "%matrixmarket", "matrix", layout, field, symmetry] =
        banner.split_whitespace().collect::<Vec<_>>()[..]
    else {
        return Err(fault!("line 1 is not a banner like `%%MatrixMarket matrix coordinate real general`"));
    };
    let unknown = |word: &str| Err(fault!("line 1: {} is not a word that the banner can hold there", quoted(word)));
    let has_values = match field {
        "complex" => return Err(fault!("it holds complex numbers, and Marlin's matrices are real")),
        "real" | "double" | "integer" | "unsigned-integer" => true,
        "pattern" if layout == "coordinate" => false,
        _ => return unknown(field),
    };
    let mirror = match symmetry {
        "general" => None,
        "symmetric" | "hermitian" => Some(1.0),
        "skew-symmetric" => Some(-1.0),
        _ => return unknown(symmetry),
    };
    let line = lines
        .find(|line| !line.starts_with('%'))
        .ok_or_else(|| fault!("the file is truncated: it ends before the sizes"))?;
    let sizes = line
        .split_whitespace()
        .map(whole_number)
        .collect::<Result<Vec<_>>>()
        .map_err(|fault| at_line(fault, text, line))?;
    let (rows, cols, entries) = match (layout, &sizes[..]) {
        ("coordinate", &[rows, cols, entries]) => (rows, cols, Some(entries)),
        ("array", &[rows, cols]) => (rows, cols, None),
        ("coordinate" | "array", _) => {
            return Err(at_line(fault!("{} is not the line of sizes", quoted(line)), text, line));
        }
        _ => return unknown(layout),
    };
    if mirror.is_some() && rows != cols {
        return Err(at_line(fault!("a {symmetry} matrix must be square, but this is {rows}×{cols}"), text, line));
    }
    let body = &text[line.as_ptr().addr() - text.as_ptr().addr() + line.len()..];
    Ok(Header { rows, cols, entries, has_values, mirror, body })
}

pub fn shape(input: Input) -> Result<Shape> {
    let mut start = Vec::new();
    input.reader.take(1 << 20).read_to_end(&mut start).map_err(io_fault)?;
    let text = encoding_rs::UTF_8.decode(&start).0;
    let Header { rows, cols, entries, mirror, .. } = header(&text)?;
    let stored = entries.map(|entries| entries as f64 * if mirror.is_some() { 2.0 } else { 1.0 });
    let density = stored.map_or(1.0, |stored| (stored / rows as f64 / cols as f64).min(1.0));
    Ok(Shape { rows, cols, element: Element::F64, sparse: entries.is_some(), density })
}

pub fn expect_count(found: usize, promised: u128) -> Result<()> {
    if found as u128 == promised {
        return Ok(());
    }
    Err(fault!("the file is truncated or corrupt: its header promises {promised} entries, but it has {found}"))
}

pub fn read(text: &str) -> Result<Matrix> {
    let header = header(text)?;
    header.entries.map_or_else(|| read_array(text, &header), |promised| read_coordinates(text, &header, promised))
}

#[derive(Default)]
struct Part {
    entries: Entries,
    listed: usize,
    /// Whether an entry was listed below the diagonal, and above it.
    sides: [bool; 2],
}

/// The entries of a run of lines.
pub struct Listing {
    pub matrix: Matrix,
    pub listed: usize,
    pub sides: [bool; 2],
}

/// What follows the header, and the number of entries that it promises unless it is an array's.
pub fn body_of(head: &str) -> Result<(&str, Option<usize>)> {
    header(head).map(|header| (header.body, header.entries))
}

/// Reads some of the lines of the file that starts with `head`.
pub fn read_lines(head: &str, lines: &str) -> Result<Listing> {
    let header = Header { body: lines, ..header(head)? };
    let Part { entries, listed, sides } = listed_entries(lines, &header)?;
    Ok(Listing { matrix: entries.into_sparse(header.rows, header.cols, Element::F64)?.into(), listed, sides })
}

fn entry(line: &str, has_values: bool) -> Result<(usize, usize, f64)> {
    let mut words = line.split_ascii_whitespace();
    match ([(); 4].map(|()| words.next()), has_values) {
        ([Some(row), Some(col), Some(value), None], true) => {
            Ok((whole_number(row)?, whole_number(col)?, number(value)?))
        }
        ([Some(row), Some(col), None, _], false) => Ok((whole_number(row)?, whole_number(col)?, 1.0)),
        _ => Err(fault!("{} is not an entry of {} numbers", quoted(line), 2 + usize::from(has_values))),
    }
}

/// In one pass over a line as programs write it.
fn plain_entry(line: &[u8]) -> Option<(usize, usize, f64)> {
    let (mut indices, mut rest) = ([0; 2], line);
    for index in &mut indices {
        let mut digits = 0;
        while let Some(digit @ b'0'..=b'9') = rest.get(digits).filter(|_| digits < 18) {
            (*index, digits) = (10 * *index + usize::from(digit - b'0'), digits + 1);
        }
        rest = rest[digits..].strip_prefix(b" ").filter(|_| digits > 0)?;
    }
    Some((indices[0], indices[1], fast_float2::parse(rest).ok()?))
}

fn listed_entries(text: &str, header: &Header) -> Result<Part> {
    let Header { rows, cols, .. } = *header;
    let parts = parse_each(text, header.body, |part: &mut Part, line| {
        if line.starts_with('%') {
            return Ok(());
        }
        let (row, col, value) = plain_entry(line.as_bytes())
            .filter(|_| header.has_values)
            .map_or_else(|| entry(line, header.has_values), Ok)?;
        if !(1..=rows).contains(&row) || !(1..=cols).contains(&col) {
            return Err(fault!("the entry at {row}, {col} is outside the {rows}×{cols} matrix")
                .help("this format counts from 1"));
        }
        if header.mirror == Some(-1.0) && row == col && value != 0.0 {
            return Err(fault!("a skew-symmetric matrix cannot have an entry on its diagonal"));
        }
        part.listed += 1;
        if let Some(sign) = header.mirror.filter(|_| row != col) {
            part.sides[usize::from(row < col)] = true;
            part.entries.push(col - 1, row - 1, sign * value)?;
        }
        part.entries.push(row - 1, col - 1, value)
    })?;
    parts.into_iter().try_fold(Part::default(), |mut all, part| {
        all.entries.append(&part.entries)?;
        Ok(Part {
            listed: all.listed + part.listed,
            sides: [0, 1].map(|side| all.sides[side] || part.sides[side]),
            ..all
        })
    })
}

fn read_coordinates(text: &str, header @ &Header { rows, cols, .. }: &Header, promised: usize) -> Result<Matrix> {
    let Part { entries, listed, sides } = listed_entries(text, header)?;
    expect_count(listed, promised as u128)?;
    if sides == [true; 2] && entries.has_repeats()? {
        return Err(fault!(
            "it is marked symmetric, but lists entries on both sides of the diagonal, which would count twice"
        )
        .help("mark it `general` in line 1, or list one triangle"));
    }
    Ok(entries.into_sparse(rows, cols, Element::F64)?.into())
}

/// Column by column, and of a symmetric matrix only from the diagonal down.
fn read_array(text: &str, &Header { rows, cols, mirror, body, .. }: &Header) -> Result<Matrix> {
    let parts = parse_each(text, body, |values: &mut Array<f64>, line| {
        line.split_ascii_whitespace().filter(|_| !line.starts_with('%')).try_for_each(|word| values.push(number(word)?))
    })?;
    let skipped = usize::from(mirror == Some(-1.0));
    let side = rows.saturating_sub(skipped) as u128;
    expect_count(
        parts.iter().map(|part| part.len()).sum(),
        mirror.map_or(rows as u128 * cols as u128, |_| side * (side + 1) / 2),
    )?;
    let mut dense = Dense::zeros(rows, cols, Element::F64)?;
    let positions = (0..cols).flat_map(|col| (mirror.map_or(0, |_| col + skipped)..rows).map(move |row| (row, col)));
    let mut view = dense.view_mut::<f64>();
    for (&value, (row, col)) in parts.iter().flat_map(|part| part.iter()).zip(positions) {
        if let Some(sign) = mirror {
            view[[col, row]] = sign * value;
        }
        view[[row, col]] = value;
    }
    Ok(dense.into())
}

pub fn write(out: &mut Output, strips: &dyn Strips) -> Result<()> {
    let Shape { rows, cols, sparse, .. } = strips.shape();
    if !sparse {
        writeln!(out, "%%MatrixMarket matrix array real general\n{rows} {cols}").map_err(io_fault)?;
        return strips.visit(1, &mut |_, matrix| {
            write_lines(out, rows * matrix.cols(), 1, |line, position| {
                push_number(line, matrix.get(position % rows, position / rows))
            })
        });
    }
    writeln!(out, "%%MatrixMarket matrix coordinate real general\n{rows} {cols} {}", strips.nonzeros()?)
        .map_err(io_fault)?;
    strips.visit(0, &mut |first, matrix| {
        let sparse = matrix.to_sparse()?;
        let csr = sparse.by_rows()?;
        write_lines(out, csr.nnz(), 3, |line, entry| {
            let row = csr.pattern.row_in(csr.pattern.starts.partition_point(|&start| start <= entry) - 1);
            for index in [first + row, csr.pattern.columns.all().at(entry)] {
                line.push_str(itoa::Buffer::new().format(index + 1));
                line.push(' ');
            }
            push_number(line, csr.values.all().at(entry));
        })
    })
}
