//! Cuts a text file into runs of lines, and reads its head or one run.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;

use encoding_rs::{Encoding, UTF_8};
use marlin_compiler::blocks::{even_cuts, ranges};

use crate::formats::arguments::ReadOptions;
use crate::formats::input;

/// The start of a text file that is read to find out its layout has this many lines.
const HEAD_LINES: usize = 400;

pub fn head_bytes(path: &Path, options: &ReadOptions) -> io::Result<Vec<u8>> {
    let (mut reader, mut head) = (BufReader::new(File::open(path)?).take(1 << 28), Vec::new());
    (0..HEAD_LINES + options.skip.unwrap_or(0).min(1 << 28))
        .try_for_each(|_| reader.read_until(b'\n', &mut head).map(drop))?;
    Ok(head)
}

pub fn head_text(path: &Path, options: &ReadOptions) -> io::Result<String> {
    Ok(input::decode(&head_bytes(path, options)?, options.encoding).into_owned())
}

/// The encoding of a file that starts with these bytes.
pub fn encoding_of(head: &[u8], options: &ReadOptions) -> &'static Encoding {
    Encoding::for_bom(head).map(|found| found.0).or(options.encoding).unwrap_or(UTF_8)
}

/// Where in the bytes of a file's head the line starts from which on they decode to `body`.
pub fn start_of(body: &str, head: &[u8]) -> usize {
    let line_feed = memchr::memrchr_iter(b'\n', head).nth(body.matches('\n').count());
    line_feed.map_or(Encoding::for_bom(head).map_or(0, |found| found.1), |end| end + 1)
}

/// Cuts a range of bytes into about this many runs of whole lines.
pub fn line_ranges(
    path: &Path,
    bytes: Range<usize>,
    count: usize,
    minds_quotes: bool,
) -> io::Result<Vec<Range<usize>>> {
    let (mut reader, mut cuts) = (BufReader::new(File::open(path)?), even_cuts(bytes, count));
    let (last, mut position, mut is_quoted, mut line) = (cuts.len() - 1, cuts[0], false, Vec::new());
    for cut in &mut cuts[1..last] {
        position = if minds_quotes { position } else { *cut };
        reader.seek(SeekFrom::Start(position as u64))?;
        // Blank lines stay with the run before them, since only the last run knows that they may end the file.
        let is_blank = |line: &[u8]| line.iter().all(|byte| b" \r\n\x1a".contains(byte));
        line.clear();
        while reader.read_until(b'\n', &mut line)? > 0 && (position <= *cut || is_quoted || is_blank(&line)) {
            is_quoted ^= minds_quotes && memchr::memchr_iter(b'"', &line).count() % 2 == 1;
            position += line.len();
            line.clear();
        }
        *cut = position;
    }
    Ok(ranges(&cuts).filter(|range| !range.is_empty()).collect())
}

pub fn text_in(path: &Path, range: &Range<usize>, options: &ReadOptions) -> io::Result<String> {
    let (mut file, mut bytes) = (File::open(path)?, vec![0; range.len()]);
    file.seek(SeekFrom::Start(range.start as u64))?;
    file.read_exact(&mut bytes)?;
    Ok(encoding_of(&head_bytes(path, options)?, options).decode_without_bom_handling(&bytes).0.into_owned())
}
