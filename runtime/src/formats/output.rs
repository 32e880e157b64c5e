//! Replacing a file so that it appears whole or not at all, and numbers as text.

use std::fmt::Write as _;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;

use super::input::{io_fault, is_gzip};
use super::links::Target;
use crate::base::{Context, Draft, Result, parallel};
use crate::matrix::Matrix;
use crate::storage::{self, ObjectWriter, Receipt, Upload};

pub type Output<'a> = dyn Write + Send + 'a;

pub fn replace(context: &Context, path: &Path, fill: impl FnOnce(&mut Output) -> Result<()>) -> Result<()> {
    if storage::is_remote(path) {
        let fill = |out: &mut ObjectWriter| fill_file(context, out, is_gzip(path), fill);
        return ObjectWriter::replace(context.cancel, path, fill).map_err(io_fault)?;
    }
    replace_by_draft(context, path, |mut file, _| fill_file(context, &mut file, is_gzip(path), fill))
}

/// Sends an object that cannot be seen until the driver completes it.
pub fn stage(context: &Context, upload: &Upload, fill: impl FnOnce(&mut Output) -> Result<()>) -> Result<Receipt> {
    ObjectWriter::stage(upload, |out| fill_file(context, out, is_gzip(&upload.path), fill)).map_err(io_fault)?
}

/// `fill` gets the draft and its path; or the file itself, if that is a pipe, a device or already open.
pub fn replace_by_draft(context: &Context, path: &Path, fill: impl FnOnce(&File, &Path) -> Result<()>) -> Result<()> {
    let target = match Target::of(path).map_err(io_fault)? {
        Target::Stream(stream) => return fill(&stream, path),
        Target::Path(target) => target,
    };
    let old = std::fs::metadata(&target).ok();
    if old.is_some() {
        // Renaming would get round a file's lack of write permission.
        let existing = File::options().write(true).open(&target).map_err(io_fault)?;
        if old.as_ref().is_some_and(|old| !old.is_file()) {
            return fill(&existing, &target);
        }
    }
    let (draft, file) = Draft::beside(context.cancel, &target, |path| File::create_new(path)).map_err(io_fault)?;
    old.map_or(Ok(()), |old| file.set_permissions(old.permissions())).map_err(io_fault)?;
    fill(&file, &draft.path)?;
    file.sync_all().and_then(|()| draft.commit(|path| std::fs::rename(path, &target))).map_err(io_fault)
}

fn fill_file(
    context: &Context,
    file: &mut Output,
    gzip: bool,
    fill: impl FnOnce(&mut Output) -> Result<()>,
) -> Result<()> {
    let mut out = BufWriter::with_capacity(1 << 20, Cancellable { context, file });
    if gzip {
        let mut packer = BufWriter::new(GzEncoder::new(&mut out, Compression::default()));
        fill(&mut packer)?;
        packer.into_inner().map_err(io::Error::from).and_then(GzEncoder::finish).map_err(io_fault)?;
    } else {
        fill(&mut out)?;
    }
    out.flush().map_err(io_fault)
}

/// Fails once the run is cancelled, so that the draft is removed.
struct Cancellable<'a, 'b> {
    context: &'a Context<'a>,
    file: &'a mut Output<'b>,
}

impl Write for Cancellable<'_, '_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.context.check_cancelled().map_err(|fault| io::Error::other(fault.message()))?;
        self.file.write(&bytes[..bytes.len().min(1 << 22)])
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

/// The shortest text that reads back exactly, without a point for a whole number.
pub fn push_number(text: &mut String, number: f64) {
    // Writing to a String cannot fail.
    let _ = match number {
        _ if number.is_nan() => write!(text, "nan"),
        // These give the same text as the standard library, in a third of the time.
        _ if number != 0.0 && number.abs() < 1e15 && number as i64 as f64 == number => {
            text.write_str(itoa::Buffer::new().format(number as i64))
        }
        _ if (1e-4..1e15).contains(&number.abs()) => text.write_str(ryu::Buffer::new().format_finite(number)),
        _ if number.to_bits() == 0 => text.write_char('0'),
        _ if number.fract() == 0.0 && number.abs() < 1e19 => write!(text, "{number:.0}"),
        _ => write!(text, "{number:?}"),
    };
}

pub fn push_row(text: &mut String, matrix: &Matrix, row: usize, separator: char) {
    for col in 0..matrix.cols() {
        text.extend((col > 0).then_some(separator));
        push_number(text, matrix.get(row, col));
    }
}

/// Writes `count` lines of about `numbers` numbers each, which `line` composes on all threads.
pub fn write_lines(
    out: &mut Output,
    count: usize,
    numbers: usize,
    line: impl Fn(&mut String, usize) + Sync,
) -> Result<()> {
    let per_task = parallel::rows_per_task(numbers);
    let per_batch = 4 * rayon::current_num_threads() * per_task;
    for batch in (0..count).step_by(per_batch) {
        let texts = parallel::map((batch..count.min(batch + per_batch)).step_by(per_task).collect(), |first| {
            let mut text = String::new();
            for position in first..count.min(first + per_task) {
                line(&mut text, position);
                text.push('\n');
            }
            Ok(text)
        })?;
        texts.iter().try_for_each(|text| out.write_all(text.as_bytes())).map_err(io_fault)?;
    }
    Ok(())
}
