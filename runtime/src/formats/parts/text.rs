//! Cuts a text file into runs of lines, and reads its head or one run.

use std::borrow::Cow;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;

use encoding_rs::{Encoding, UTF_8};
use marlin_compiler::layout::{even_cuts, ranges};

use crate::base::Result;
use crate::formats::BLANK_AT_END;
use crate::formats::arguments::ReadOptions;
use crate::formats::input::{self, io_fault};
use crate::storage::Source;

/// The start of a text file that is read to find out its layout has this many lines.
const HEAD_LINES: usize = 400;

/// The first lines of a file.
pub struct Head {
    bytes: Vec<u8>,
    encoding: &'static Encoding,
}

impl Head {
    pub fn of(path: &Source, options: &ReadOptions) -> Result<Head> {
        let (mut reader, mut bytes) = (BufReader::new(input::open(path)?.reader).take(1 << 28), Vec::new());
        (0..HEAD_LINES + options.skip.unwrap_or(0).min(1 << 28))
            .try_for_each(|_| reader.read_until(b'\n', &mut bytes).map(drop))
            .map_err(io_fault)?;
        let encoding = Encoding::for_bom(&bytes).map(|found| found.0).or(options.encoding).unwrap_or(UTF_8);
        Ok(Head { bytes, encoding })
    }

    pub fn text(&self) -> Cow<'_, str> {
        input::decode(&self.bytes, Some(self.encoding))
    }

    /// Only where a line feed is a byte of its own can the next line be found from any byte.
    pub fn allows_cuts(&self) -> bool {
        self.encoding.is_ascii_compatible() && self.bytes.contains(&b'\n')
    }

    /// The byte at which the line starts from which on the text is `body`.
    pub fn start_of(&self, body: &str) -> usize {
        let line_feed = memchr::memrchr_iter(b'\n', &self.bytes).nth(body.matches('\n').count());
        line_feed.map_or(Encoding::for_bom(&self.bytes).map_or(0, |found| found.1), |end| end + 1)
    }

    /// Works on the text of a range of the file's bytes.
    pub fn with_lines<T>(
        &self,
        path: &Source,
        range: &Range<usize>,
        work: impl FnOnce(&str) -> Result<T>,
    ) -> Result<T> {
        let (mut file, mut bytes) = (path.open().map_err(io_fault)?, vec![0; range.len()]);
        file.expect(Some(range.start as u64..range.end as u64));
        file.read_at(range.start as u64, &mut bytes).map_err(io_fault)?;
        work(&self.encoding.decode_without_bom_handling(&bytes).0)
            .map_err(|fault| fault.within(format!("counting from byte {}", range.start)))
    }
}

/// Cuts a range of bytes into about this many runs of whole lines.
pub fn line_ranges(
    path: &Source,
    bytes: Range<usize>,
    count: usize,
    minds_quotes: bool,
) -> io::Result<Vec<Range<usize>>> {
    let (mut reader, mut cuts) = (BufReader::new(path.open()?), even_cuts(bytes, count));
    let (last, mut position, mut is_quoted, mut line) = (cuts.len() - 1, cuts[0], false, Vec::new());
    for cut in &mut cuts[1..last] {
        position = if minds_quotes { position } else { *cut };
        reader.seek(SeekFrom::Start(position as u64))?;
        // Blank lines stay with the run before them, since only the last run knows that they may end the file.
        let is_blank = |line: &[u8]| line.iter().all(|&byte| BLANK_AT_END.contains(&byte.into()));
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
